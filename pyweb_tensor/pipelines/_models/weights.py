"""Where a layer gets its tensors: a checkpoint with `transformers`' names, or seeded noise."""

import math
import re
from collections.abc import MutableMapping
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.runtime.reading import read
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor

OLD_NAMES = {".gamma": ".weight", ".beta": ".bias"}
EMBEDDINGS = ("wte.weight", "embed_tokens.weight")

# What `transformers` computes for itself or only trains with, so that no answer depends on it.
UNUSED = re.compile(
    r"(.*\.)?(position_ids|token_type_ids|inv_freq|num_batches_tracked|mask_token)"
    r"|h\.\d+\.attn\.(masked_)?bias|(pooler|multiple_choice_head|v_head)\..*"
)
PRETRAINING_HEAD = re.compile(r"(cls|lm_head|vocab_(transform|layer_norm|projector))\..*")
TASK_HEAD = re.compile(r"(classifier|pre_classifier|qa_outputs)\..*")


class Weights:
    """Takes each tensor out of `tensors`, so that its memory goes once a layer has converted it.

    A name may start with `prefix`, as those of a model with a head do. Matrices get `dtype`.
    """

    def __init__(self, tensors: MutableMapping[str, Any], prefix: str, dtype: DType) -> None:
        self.dtype = dtype
        self._tensors = tensors
        self._names = {key: _modern(key.removeprefix(f"{prefix}.")) for key in tensors}
        self._keys = {name: key for key, name in self._names.items()}

    def __contains__(self, name: str) -> bool:
        return name in self._keys

    def take(self, name: str, *shape: int) -> Tensor:
        if name not in self:
            raise FormatError(f"the weights have no {name!r}, which config.json calls for")
        found = pw.asarray(self._tensors.pop(self._keys.pop(name)))
        if found.shape != shape or found.dtype.kind != "f":
            raise FormatError(
                f"the weight {name!r} is {found.dtype} of shape {found.shape}, but config.json "
                f"calls for floats of shape {shape}"
            )
        return found

    def refuse_rest(self, is_encoder: bool, drops_head: bool) -> None:
        """A weight that no layer took is a part of the model that would be missing."""
        spare = [UNUSED, *[PRETRAINING_HEAD] * is_encoder, *[TASK_HEAD] * drops_head]
        rest = [
            key for key in self._tensors if not any(x.fullmatch(self._names[key]) for x in spare)
        ]
        if not rest:
            return
        listed = ", ".join(map(repr, rest[:3])) + f" and {len(rest) - 3} more" * (len(rest) > 3)
        advice = "the architecture in config.json has no place for that, so answers would be wrong"
        if is_encoder and all(TASK_HEAD.fullmatch(self._names[key]) for key in rest):
            advice = (
                "a head that scores or labels texts is not supported; to embed with the encoder "
                'alone, pass pooling="mean" or "cls"'
            )
        raise NotImplementedError(f"the weights have {listed}: {advice}")


class RandomWeights(Weights):
    """Values that keep activations of about unit size, for timing a model with no download."""

    def __init__(self, seed: int, dtype: DType) -> None:
        super().__init__({}, "", dtype)
        self._rng = pw.random.default_rng(seed)

    def take(self, name: str, *shape: int) -> Tensor:
        noise: Tensor = self._rng.random(shape, dtype=pw.float32) - 0.5
        if len(shape) > 1:
            return noise * math.sqrt(12 / math.prod(shape[1:]))
        return noise * 0.1 + name.endswith(("weight", "running_var"))


def drop_repeated_head(tensors: MutableMapping[str, Tensor]) -> Steps[None]:
    """Some files hold a tied embedding twice, and the device needs it once."""
    head = tensors.get("lm_head.weight")
    words = next((x for name, x in tensors.items() if name.endswith(EMBEDDINGS)), None)
    if head is None or words is None or head.shape != words.shape:
        return
    if (yield from read(node_of((head == words).all()))):
        del tensors["lm_head.weight"]


def stored(x: Tensor, dtype: DType) -> Tensor:
    """`x` in a dense buffer on the device, and holding on to nothing that it was made from."""
    x = x.astype(dtype)
    pw.eval(x)
    return x


def _modern(name: str) -> str:
    stem, dot, last = name.rpartition(".")
    return stem + OLD_NAMES.get(dot + last, dot + last)
