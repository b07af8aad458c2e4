"""One vector for a text, from those of its tokens, as sentence-transformers' files say."""

import re
from collections.abc import Callable
from typing import NamedTuple

import pyweb_tensor as pw
from pyweb_tensor.backends.steps import Steps
from pyweb_tensor.core.errors import FormatError
from pyweb_tensor.handle.tensor import Tensor
from pyweb_tensor.io.sources import ModelSource
from pyweb_tensor.models.config import Config
from pyweb_tensor.models.files import read_config, read_json
from pyweb_tensor.nn import functional as F

# Of hidden states (batch, length, width), and whether each is a token's (batch, length, 1).
POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda x, _: x[:, 0],
    "mean": lambda x, is_token: pw.where(is_token, x, 0).sum(1) / is_token.sum(1).clip(1),
    "max": lambda x, is_token: pw.where(is_token, x, -pw.inf).max(1),
}
OLD_MODES = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}
FAMILIES = (
    "bert",
    "roberta",
    "distilbert",
    "camembert",
    "xlm-roberta",
)  # Once part of a file name.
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
