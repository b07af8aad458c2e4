"""PyTorch's functions that are not also methods."""

from collections.abc import Sequence
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import defaults
from pyweb_tensor._src.tensor.dialects import recast
from pyweb_tensor.torch._creation import as_tensor
from pyweb_tensor.torch._names import numpy_keywords, unpacked
from pyweb_tensor.torch._tensors import Tensor

__all__ = [
    "cat",
    "compile",
    "concat",
    "concatenate",
    "get_default_dtype",
    "is_tensor",
    "meshgrid",
    "stack",
    "where",
]


@numpy_keywords
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Any:
    """The tensors joined along a dimension. Any of shape `(0,)` only count towards the dtype."""
    kept = [x for x in tensors if x.shape != (0,)] or tensors
    return recast(pw.concatenate(kept, dim, dtype=pw.result_type(*tensors)), Tensor)


concat = concatenate = cat


@numpy_keywords
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Any:
    """The tensors joined along a new dimension."""
    return recast(pw.stack(tensors, dim), Tensor)


def where(condition: Tensor, input: Any = None, other: Any = None) -> Any:
    """`input` where `condition` holds and `other` elsewhere; or without them, where it holds."""
    if input is None and other is None:
        return as_tensor(condition).nonzero(as_tuple=True)
    if type(input) is int and type(other) is int:
        input = as_tensor(input)
    return pw.where(as_tensor(condition), input, other)


def meshgrid(*tensors: Any, indexing: str = "ij") -> Any:
    """A grid of coordinates for each vector."""
    return pw.meshgrid(*unpacked(tensors), indexing=indexing)


def is_tensor(obj: Any) -> bool:
    """Whether it is a `Tensor`."""
    return isinstance(obj, Tensor)


def get_default_dtype() -> pw.DType:
    """The dtype of Python's floats."""
    return defaults.real


def compile(model: Any = None, **hints: Any) -> Any:
    """`model` itself, whose ops are fused anyway.

    `pw.jit` also removes Python's time, but freezes Python's values, so it has to be asked for.
    """
    return (lambda model: model) if model is None else model
