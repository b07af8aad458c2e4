"""A text encoder that has been exported to ONNX."""

from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.pipelines._embedding import Recipe
from pyweb_tensor.pipelines._models.config import Config

INPUTS = ("input_ids", "attention_mask", "token_type_ids")
POOLED = "sentence_embedding"
HIDDEN = ("last_hidden_state", "token_embeddings")
USUAL_POSITIONS = 512


class ExportedEncoder:
    """From token ids `(batch, length)`, padded at the end with -1, to a vector for each row."""

    def __init__(self, session: Any, config: Config, recipe: Recipe, is_own_recipe: bool) -> None:
        """With `is_own_recipe`, pooling in the graph itself is preferred."""
        ports = {port.name: port for port in session.get_inputs()}
        if not set(INPUTS[:2]) <= set(ports) <= set(INPUTS):
            raise NotImplementedError(
                f"a text encoder takes {', '.join(INPUTS)}, or the first two, but this model takes "
                f"{', '.join(ports)}; run it with pw.onnx.InferenceSession"
            )
        outputs = {port.name: port for port in session.get_outputs()}
        wanted = [POOLED] * is_own_recipe + [*HIDDEN]
        self._output = next((name for name in wanted if name in outputs), None)
        if self._output is None:
            raise NotImplementedError(
                f"a text encoder gives one of {', '.join(wanted)}, but this model gives "
                f"{', '.join(outputs)}; run it with pw.onnx.InferenceSession"
            )
        self.session = session
        self._dtypes = {name: port.type[len("tensor(") : -1] for name, port in ports.items()}
        self._pool = pw.jit(recipe.pool)
        self._pad_id = config.get("pad_token_id", 0)
        self.vocab_size = config.get("vocab_size", 2**31)
        self.width = config.get("hidden_size", 0)
        positions = config.get("max_position_embeddings", USUAL_POSITIONS)
        self.max_length = positions - 2 if positions % 8 == 2 else positions  # RoBERTa's 514.

    def __call__(self, ids: Array) -> Tensor:
        values = np.where(ids < 0, self._pad_id, ids), ids >= 0, np.zeros_like(ids)
        given = dict(zip(INPUTS, values, strict=True))
        feed = {name: given[name].astype(dtype) for name, dtype in self._dtypes.items()}
        [result] = self.session.run([self._output], feed)
        pooled: Tensor = result if self._output == POOLED else self._pool(result, pw.asarray(ids))
        return pooled.astype(pw.float32, copy=False)
