"""Choosing an architecture by a config's `model_type`, and building it."""

from collections.abc import Mapping, MutableMapping
from importlib import import_module
from typing import Any, NamedTuple

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import DType, as_dtype
from pyweb_tensor._src.graph.errors import DTypeError
from pyweb_tensor.pipelines._models.config import Config
from pyweb_tensor.pipelines._models.weights import RandomWeights, Weights


class Architecture(NamedTuple):
    task: str
    model: str  # The class, in the module of that name in lower case.
    prefix: str  # What a checkpoint with a head puts before the names of the rest.


EMBED, GENERATE, CLASSIFY = "feature-extraction", "text-generation", "image-classification"
ARCHITECTURES = {
    "bert": Architecture(EMBED, "Bert", "bert"),
    "camembert": Architecture(EMBED, "Bert", "roberta"),
    "distilbert": Architecture(EMBED, "Bert", "distilbert"),
    "mpnet": Architecture(EMBED, "Bert", "mpnet"),
    "roberta": Architecture(EMBED, "Bert", "roberta"),
    "xlm-roberta": Architecture(EMBED, "Bert", "roberta"),
    "gpt2": Architecture(GENERATE, "GPT2", "transformer"),
    "llama": Architecture(GENERATE, "Llama", "model"),
    "mistral": Architecture(GENERATE, "Llama", "model"),
    "qwen2": Architecture(GENERATE, "Llama", "model"),
    "qwen3": Architecture(GENERATE, "Llama", "model"),
    "resnet": Architecture(CLASSIFY, "ResNet", "resnet"),
    "vit": Architecture(CLASSIFY, "ViT", "vit"),
}
UNSUPPORTED = (
    *("auto_map", "quantization_config", "pruned_heads", "add_cross_attention"),
    *("per_layer_config", "attention_chunk_size", "kv_sharing_modes", "prefix"),
)


def architecture(config: Config, task: str | None = None) -> Architecture:
    """The one that a config names. It has to do `task`, if that is given."""
    known = [kind for kind, found in ARCHITECTURES.items() if task in (None, found.task)]
    kind = config.get("model_type")
    if kind not in known:
        names = [kind, *config.get("architectures", []), config.get("architecture")]
        advice = f"{task or 'pipeline'} supports {', '.join(known)}"
        if kind in ARCHITECTURES:
            advice = f"it is a model for {ARCHITECTURES[kind].task}"
        named = " / ".join(str(name) for name in names if name) or "that config.json does not name"
        raise NotImplementedError(f"the architecture {named} is not supported; {advice}")
    for key in UNSUPPORTED:
        if config.get(key):
            raise config.refusal(key)
    config.require(is_causal=ARCHITECTURES[kind].task == GENERATE)
    config.require(transformers_weights="model.safetensors")
    return ARCHITECTURES[kind]


def precision(dtype: Any) -> DType:
    found = as_dtype(dtype)
    if found not in (pw.float32, pw.float16, pw.bfloat16):
        raise DTypeError(f"pipeline: dtype has to be float32, float16 or bfloat16, got {found}")
    return found


def build(
    config: Config | Mapping[str, Any],
    tensors: MutableMapping[str, Any] | None = None,
    dtype: Any = "float32",
    seed: int = 0,
    drops_head: bool = False,
) -> Any:
    """A model from the weights in `tensors`, which it takes out, or else from random ones.

    With `drops_head`, an encoder may leave the head of another task unused.
    """
    config = config if isinstance(config, Config) else Config(config)
    task, name, prefix = architecture(config)
    dtype = precision(dtype)
    weights = RandomWeights(seed, dtype) if tensors is None else Weights(tensors, prefix, dtype)
    model = getattr(import_module(f"{__package__}.{name.lower()}"), name)(config, weights)
    weights.refuse_rest(task == EMBED, drops_head)
    return model.eval()
