"""Texts to vectors."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.io.sources import ModelSource
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.nn import functional as F
from pyweb_tensor.pipelines._config import (
    Config,
    batches,
    length_bucket,
    power_of_two,
    read_config,
    read_json,
)
from pyweb_tensor.pipelines._tokenizer.tokenizer import Tokenizer, check_ids

# One vector for a text, from those of its tokens, as sentence-transformers' files say.

# Of hidden states (batch, length, width), and whether each is a token's (batch, length, 1).
POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda x, _: x[:, 0],
    "mean": lambda x, is_token: pw.where(is_token, x, 0).sum(1) / is_token.sum(1).clip(1),
    "max": lambda x, is_token: pw.where(is_token, x, -pw.inf).max(1),
}
OLD_MODES = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}
# Once part of a file name.
FAMILIES = ("bert", "roberta", "distilbert", "camembert", "xlm-roberta")
# The settings of the Transformer module that are not implemented, each with the value that is off.
PLAIN_ENCODER = {
    **{f"{part}_args": {} for part in ("model", "tokenizer", "config")},
    **{f"{part}_kwargs": {} for part in ("model", "processor", "config", "processing")},
    **dict.fromkeys(["query_length", "document_length", "query_expansion"]),
    "tokenizer_name_or_path": None,
    "transformer_task": "feature-extraction",
    "module_output_name": "token_embeddings",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
}


class Recipe(NamedTuple):
    """The defaults are those that sentence-transformers gives a bare encoder."""

    pooling: str = "mean"
    normalize: bool = False
    max_length: int | None = None
    lower_case: bool = False
    prompts: dict[str, str] = {}  # noqa: RUF012 (never changed)
    default_prompt: str | None = None
    is_stated: bool = False  # Whether the files or the caller asked for this pooling.

    def pool(self, hidden: Tensor, ids: Tensor) -> Tensor:
        x = POOLINGS[self.pooling](hidden.astype(pw.float32, copy=False), (ids >= 0)[..., None])
        return F.normalize(x, dim=-1) if self.normalize else x


def load_recipe(source: ModelSource, mode: str | None) -> Steps[Recipe]:
    """A `mode` of pooling overrides the files'."""
    listed = yield from read_json(source, "modules.json", None)
    if listed is None:
        return Recipe(mode or "mean", is_stated=mode is not None)
    if not isinstance(listed, list):
        raise FormatError(f"modules.json of {source.name} has to hold a list")
    modules = [Config(module, "modules.json") for module in listed]
    kinds = [re.sub(r"^sentence_transformers\.(\w+\.)*", "", module["type"]) for module in modules]
    is_usual = kinds in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])
    if not is_usual or modules[0].get("path"):
        raise NotImplementedError(
            f"modules.json has the modules {', '.join(kinds)}; only a Transformer in the top "
            "folder, then Pooling, then perhaps Normalize are supported"
        )
    pooling = yield from read_config(source, f"{modules[1]['path']}/config.json", required=True)
    for family in FAMILIES:
        encoder = yield from read_config(source, f"sentence_{family}_config.json")
        if encoder.values:
            break
    usage = yield from read_config(source, "config_sentence_transformers.json")
    pooling.require(include_prompt=True)
    encoder.require(**PLAIN_ENCODER)
    usage.require(truncate_dim=None, model_type="SentenceTransformer")
    return Recipe(
        mode or _mode(pooling),
        "Normalize" in kinds,
        encoder.get("max_seq_length"),
        encoder.get("do_lower_case", False),
        usage.get("prompts", {}),
        usage.get("default_prompt_name"),
        is_stated=True,
    )


def _mode(config: Config) -> str:
    """Older files have a flag for each mode. Several modes at once are not implemented."""
    flags = [key for key in config.values if key.startswith("pooling_mode_") and config[key]]
    on = [key.removeprefix("pooling_mode_") for key in flags]
    modes = config.get("pooling_mode", [OLD_MODES.get(x, x) for x in on] or "mean")
    mode = modes if isinstance(modes, str) else "+".join(modes)
    return str(Config({"pooling_mode": mode}, config.name).choice("pooling_mode", POOLINGS))


class FeatureExtraction:
    """The `"feature-extraction"` pipeline. Texts are cut to `max_length` tokens."""

    def __init__(
        self, model: Any, encode: Callable[[Any], Tensor], tokenizer: Tokenizer, recipe: Recipe
    ) -> None:
        self._model = model
        self._tokenizer = tokenizer
        limit = recipe.max_length or tokenizer.config.get("model_max_length", model.max_length)
        self.max_length: int = int(min(limit, model.max_length))
        self._encode, self._recipe = encode, recipe

    def __call__(
        self, texts: str | Iterable[str], *, prompt_name: str | None = None, batch_size: int = 32
    ) -> Tensor:
        """A float32 row for each text, or one vector for a string. It does not wait for the GPU.

        Args:
            texts: A string, or several.
            prompt_name: Which of the model's own prompts goes before each text, such as `"query"`.
            batch_size: How many texts go through the model at once.
        """
        if isinstance(texts, str):
            return self([texts], prompt_name=prompt_name, batch_size=batch_size)[0]
        if isinstance(texts, (bytes, Mapping)) or not isinstance(texts, Iterable):
            raise TypeError(f"embed: expected a string or several, got a {type(texts).__name__}")
        prompt = self._prompt(prompt_name)
        rows = [self._ids(prompt, text) for text in texts]
        order = sorted(range(len(rows)), key=lambda at: -len(rows[at]))  # For the least padding.
        if len(rows) <= batch_size:
            order.sort()
        parts = [
            self._run([rows[at] for at in part]) for part in batches("embed", order, batch_size)
        ]
        if len(parts) > 1:
            return pw.concatenate(parts)[np.argsort(order).astype(np.int32)]
        return parts[0] if parts else pw.zeros((0, self._model.width), pw.float32)

    def _prompt(self, name: str | None) -> str:
        prompts, name = self._recipe.prompts, name or self._recipe.default_prompt
        if name is not None and name not in prompts:
            raise ValueError(f"embed: no prompt is named {name!r}; the model has {list(prompts)}")
        return "" if name is None else prompts[name]

    def _ids(self, prompt: str, text: str) -> list[int]:
        if not isinstance(text, str):
            raise TypeError(f"embed: expected strings, got a {type(text).__name__}")
        ids = self._tokenizer.truncated(prompt + text, self.max_length)
        check_ids(ids, self._model.vocab_size)
        return ids

    def _run(self, rows: list[list[int]]) -> Tensor:
        length = min(length_bucket(max(1, *map(len, rows))), self.max_length)
        ids = np.full((power_of_two(len(rows)), length), -1, np.int32)
        ids[len(rows) :, 0] = 0  # So that the rows of padding have something to attend to.
        for at, row in enumerate(rows):
            ids[at, : len(row)] = row
        return self._encode(ids)[: len(rows)]


# A text encoder that has been exported to ONNX.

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
