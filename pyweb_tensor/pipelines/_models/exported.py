"""A language model that is an ONNX graph, as onnxruntime-genai's builder makes them."""

from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.onnx._cache import find_cache
from pyweb_tensor.onnx._model import DTYPES, Model
from pyweb_tensor.pipelines._config import Config
from pyweb_tensor.pipelines._models.layers import LanguageModel, stored


def from_genai(genai: Config) -> Config:
    """The settings of genai_config.json, under the names that `transformers` has for them."""
    model, search = (Config(genai.get(key, {}), genai.name) for key in ("model", "search"))
    decoder = Config(model["decoder"], genai.name)
    names = {"type": "model_type", "context_length": "max_position_embeddings"}
    merged = Config(search.values | model.values | decoder.values, genai.name)
    return merged.renamed(names | {"head_size": "head_dim"})


class ExportedDecoder(LanguageModel):
    """The graph ends in the head, so its hidden states are the logits."""

    def __init__(self, model: Model, config: Config) -> None:
        super().__init__()
        graph, self.session = model.graph, pw.onnx.InferenceSession(model)
        ports = {port.name: port for port in graph.inputs if port.name not in graph.initializers}
        cache = find_cache(graph)
        rest = set(ports) - {cache.mask, *cache.presents, "position_ids"} if cache else None
        if not cache or rest != {"input_ids"} or "logits" not in [p.name for p in graph.outputs]:
            raise NotImplementedError(
                "pipeline: to generate, an ONNX model has to go from input_ids and an attention "
                "mask to logits, with its cache in GroupQueryAttention, as those of "
                "onnxruntime-genai's builder do; run any other with pw.onnx"
            )
        self.mask_name, self.presents = cache.mask, cache.presents
        self.dtypes = {name: DTYPES[port.element or 0] for name, port in ports.items()}
        self.rows = [_row(ports[name].shape, config) for name in self.presents]
        self.max_length = config["max_position_embeddings"]
        self._vocab_size: int = config["vocab_size"]

    @property
    def vocab_size(self) -> int:
        return self._vocab_size

    def new_cache(self, capacity: int) -> list[Tensor]:
        return [
            pw.zeros((1, heads, capacity, width), self.dtypes[name])
            for name, (heads, width) in zip(self.presents, self.rows, strict=True)
        ]

    def resize(self, cache: list[Tensor], capacity: int) -> None:
        for at, part in enumerate(cache):
            if missing := capacity - part.shape[2]:
                widths = [(0, 0), (0, 0), (0, max(missing, 0)), (0, 0)]
                cache[at] = stored(pw.pad(part[:, :, :capacity], widths), part.dtype)

    def forward(self, ids: Tensor, start: int, cache: list[Tensor]) -> Tensor:
        rows = {
            "input_ids": ids,
            "position_ids": pw.arange(len(ids)) + start,
            self.mask_name: pw.arange(cache[0].shape[2]) < start + len(ids),
        }
        feed = {k: row[None].astype(self.dtypes[k]) for k, row in rows.items() if k in self.dtypes}
        feed |= dict(zip(self.presents, cache, strict=True))
        logits, *presents = self.session.run(["logits", *self.presents.values()], feed)
        for part, present in zip(cache, presents, strict=True):
            part[...] = present
        return pw.asarray(logits[0])

    def logits(self, hidden: Tensor) -> Tensor:
        return hidden.astype(pw.float32, copy=False)


def _row(shape: Any, config: Config) -> tuple[int, int]:
    """The heads of keys and the width of each. A graph may leave them to its settings."""
    _, heads, _, width = shape or [None] * 4
    return (
        heads if isinstance(heads, int) else config["num_key_value_heads"],
        width if isinstance(width, int) else _head_dim(config),
    )


def _head_dim(config: Config) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])
