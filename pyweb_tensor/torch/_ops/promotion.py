"""The dtypes that ops compute in. The spelling that they run under has the rules of promotion."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pyweb_tensor._src.graph.dtypes import (
    INT_RANGE,
    DType,
    defaults,
    float32,
    floating,
    int32,
    int64,
    working,
)
from pyweb_tensor._src.graph.node import Node, Operand, cast, constant, result_dtype
from pyweb_tensor._src.graph.primitives.casts import CAST
from pyweb_tensor._src.tensor.handle import operand
from pyweb_tensor.torch import _dtypes
from pyweb_tensor.torch._ops.table import Number, Tensor, function

__all__ = [
    "result_type",
]  # fmt: skip


@function
def result_type(tensor: Tensor | Number, other: Tensor | Number) -> _dtypes.dtype:
    """The dtype of `tensor + other`."""
    return _dtypes.NAMED[result_dtype(operand(tensor), operand(other))]


def converted(x: Operand, dtype: DType) -> Node:
    """`cast`, in which a Python int wraps around."""
    if isinstance(x, Node):
        return x if x.dtype is dtype else cast(x, dtype)
    if dtype.kind in "iu" and dtype.itemsize < 8 and isinstance(x, int):
        low, high = INT_RANGE[dtype]
        x = (x - low) % (high - low + 1) + low
    return constant(x, dtype)


def elementwise(build: Callable[..., Node], *inputs: Any, in_floats: bool = False) -> Node:
    """A function of promoted operands. Half types work in float32, where numbers meet them."""
    operands = [x if type(x) is Node else operand(x) for x in inputs]
    dtype = result_dtype(*operands)
    if in_floats and dtype.kind not in "fc":
        dtype = defaults.of_torch.real
    if dtype.kind != "f" or dtype.itemsize > 2:
        return build(*[converted(x, dtype) for x in operands])
    narrow = [cast(x, dtype) if isinstance(x, Node) and x.shape else x for x in operands]
    result = build(*[cast(x, float32) for x in narrow])
    return cast(result, dtype) if result.dtype is float32 else result


def widened(x: Node) -> Node:
    """Floats in the dtype of intermediate results."""
    return cast(x, working(floating(x.dtype)))


def as_long(x: Node) -> Node:
    """Positions or counts as int64. A cast of the result starts again from the narrow `x`."""
    return cast(x, int64)


def narrowed(x: Node) -> Node:
    """The int32 node behind a pending result of `as_long`, or else `x` itself."""
    srcs = x.srcs
    return srcs[0] if x.op is CAST[int64] and srcs and srcs[0].dtype is int32 else x
