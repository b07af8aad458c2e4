"""Values that are evenly spaced, or have an even ratio."""

import math
from operator import index
from typing import Any, Literal, overload

import numpy as np

from pyweb_tensor.api.creation import Place, tensor
from pyweb_tensor.api.manipulation import moveaxis
from pyweb_tensor.core.dtypes import (
    DType,
    complex_dtype,
    defaults,
    float64,
    floating,
    optional_dtype,
    real_dtype,
    working,
)
from pyweb_tensor.core.errors import DTypeError
from pyweb_tensor.core.namespace import namespace
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.promotion import promote
from pyweb_tensor.core.shapes import as_shape, broadcast_shapes
from pyweb_tensor.graph import ranges, views
from pyweb_tensor.graph.creation import check_size, iota
from pyweb_tensor.graph.elementwise import binary, cast, common_dtype, unary
from pyweb_tensor.handle.base import node, operand
from pyweb_tensor.handle.device import backend_for
from pyweb_tensor.handle.pairing import together
from pyweb_tensor.handle.tensor import Tensor, wrap
from pyweb_tensor.ops import elementwise as ops

__all__ = ["geomspace", "linspace", "logspace"]


@overload
def linspace(
    start: Any, stop: Any, num: int = ..., endpoint: bool = ..., retstep: Literal[False] = ...,
    dtype: Any = ..., axis: int = ..., *, device: Place = ...,
) -> Tensor: ...  # fmt: skip
@overload
def linspace(
    start: Any, stop: Any, num: int = ..., endpoint: bool = ..., retstep: bool = ...,
    dtype: Any = ..., axis: int = ..., *, device: Place = ...,
) -> Any: ...  # fmt: skip
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Place = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`, float32 by default.

    The ends may be tensors, and then the values run along `axis` of the result. With `retstep`,
    the result is a pair of the values and their spacing.
    """
    [count], backend = as_shape("linspace", index(num)), backend_for(device)
    first, last = operand(start), operand(stop)
    natural = floating(common_dtype(first, last))
    target = optional_dtype(dtype) or natural
    if natural.kind == "c" and target.kind != "c":
        raise DTypeError(f"linspace: cannot store complex values in {target}")
    # In float32, some values would be rounded across an integer.
    inside = promote(working(natural), target if target.kind in "fc" else float64)
    check_size((count,), target.itemsize, backend)
    intervals = count - 1 if endpoint else count
    step: Any
    if isinstance(first, Node) or isinstance(last, Node):
        low, high = (wrap(cast(end, inside)) for end in together((start, stop), inside))
        step = (high - low) / (intervals if intervals > 0 else math.nan)
        at = iota((count,) + (1,) * step.ndim, backend)
        values = ranges.pin(node(wrap(cast(at, real_dtype(inside))) * step + low), at, 0, node(low))
        values = ranges.pin(values, at, intervals, node(high)) if intervals > 0 else values
    else:
        step = (last - first) / intervals if intervals > 0 else math.nan
        spacing = count, endpoint, inside, backend
        values = ranges.linspace(float(first.real), float(last.real), *spacing)
        if natural.kind == "c":
            imaginary = ranges.linspace(float(first.imag), float(last.imag), *spacing)
            values = binary(ops.COMPLEX, values, imaginary)
    result = wrap(cast(unary(ops.FLOOR, values) if target.kind in "iu" else values, target))
    result = moveaxis(result, 0, axis) if axis else result
    return (result, step) if retstep else result


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    """`base` to the power of each of `linspace(start, stop, num)`."""
    if _are_numbers(start, stop, base):
        return _rounded(np.logspace(start, stop, num, endpoint, base, axis=axis), dtype)
    first, last, radix = together((start, stop, base), optional_dtype(dtype))
    shape = broadcast_shapes("logspace", first.shape, last.shape, radix.shape)
    exponents = linspace(wrap(views.broadcast_to(first, shape)), wrap(last), num, endpoint)
    return _finished(node((base if _are_numbers(base) else wrap(radix)) ** exponents), dtype, axis)


def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Tensor:
    """`num` values from `start` to `stop`, each a constant multiple of the one before."""
    target = optional_dtype(dtype)
    if _are_numbers(start, stop):
        exact = complex if target and target.kind == "c" else None
        return _rounded(np.geomspace(start, stop, num, endpoint, exact, axis), dtype)
    first, last = together((start, stop), target)
    inside = promote(floating(common_dtype(first, last)), floating(target or first.dtype))
    low, high = wrap(cast(first, working(inside))), wrap(cast(last, working(inside)))
    sign, log = low / abs(low), namespace().log
    values = node(sign * namespace().exp(linspace(log(abs(low)), log(high / sign), num, endpoint)))
    at = iota((num,) + (1,) * (len(values.shape) - 1))
    values = ranges.pin(values, at, num - 1, node(high)) if endpoint else values
    return _finished(ranges.pin(values, at, 0, node(low)), target or inside, axis)


def _are_numbers(*values: Any) -> bool:
    return not any(isinstance(operand(value), Node) for value in values)


def _rounded(table: Any, dtype: Any) -> Tensor:
    """A table that depends only on Python numbers. Powers of ten are exact in it."""
    default: DType = complex_dtype(defaults.real) if table.dtype.kind == "c" else defaults.real
    return tensor(table, default if dtype is None else dtype)


def _finished(values: Node, dtype: Any, axis: int) -> Tensor:
    return moveaxis(wrap(cast(values, optional_dtype(dtype) or values.dtype)), 0, axis)
