"""Where a layer gets its tensors: a checkpoint with `transformers`' names, or seeded noise."""

import math
from collections.abc import MutableMapping
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor.backends.steps import Steps
from pyweb_tensor.core.dtypes import DType
from pyweb_tensor.core.errors import FormatError
from pyweb_tensor.engine.reading import read
from pyweb_tensor.handle.base import node_of
from pyweb_tensor.handle.tensor import Tensor

OLD_NAMES = {".gamma": ".weight", ".beta": ".bias"}
EMBEDDINGS = ("wte.weight", "embed_tokens.weight")


class Weights:
    """Takes each tensor out of `tensors`, so that its memory goes once a layer has converted it.

    A name may start with `prefix`, as those of a model with a head do. Matrices get `dtype`.
    """

    def __init__(self, tensors: MutableMapping[str, Any], prefix: str, dtype: DType) -> None:
        self.dtype = dtype
        self._tensors = tensors
        self._keys = {_modern(key.removeprefix(f"{prefix}.")): key for key in tensors}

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
