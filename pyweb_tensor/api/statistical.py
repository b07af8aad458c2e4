"""Reductions. `axis` is an int, a tuple of them, or `None` for all the axes.

As in NumPy, `where` selects the elements that count, `initial` is one more of them, and `out`
receives the result.
"""

from typing import Any

from pyweb_tensor.core.dtypes import optional_dtype
from pyweb_tensor.graph import elementwise, masked, moments, reductions
from pyweb_tensor.handle.base import node
from pyweb_tensor.handle.pairing import beside, taken_as
from pyweb_tensor.handle.reducing import lost_degrees, selection, start
from pyweb_tensor.handle.tensor import Axes, Tensor, deliver
from pyweb_tensor.ops.elementwise import SUBTRACT

__all__ = ["all", "amax", "amin", "any", "max", "mean", "min", "prod", "ptp", "std", "sum", "var"]


def sum(
    x: Any,
    /,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The sum. bool and the small integers sum in 32 bits."""
    values = taken_as(x, dtype)
    mask, dtype = selection("sum", values, where), optional_dtype(dtype)
    total = masked.accumulate("sum", values, axis, keepdims, dtype, mask, start(initial))
    return deliver("sum", total, out)


def prod(
    x: Any,
    /,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The product. bool and the small integers multiply in 32 bits."""
    values = taken_as(x, dtype)
    mask, dtype = selection("prod", values, where), optional_dtype(dtype)
    total = masked.accumulate("prod", values, axis, keepdims, dtype, mask, start(initial))
    return deliver("prod", total, out)


def mean(
    x: Any,
    /,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Tensor:
    """The mean. That of integers has the default float dtype."""
    values = taken_as(x, dtype)
    mask = selection("mean", values, where)
    return deliver("mean", moments.mean(values, axis, keepdims, optional_dtype(dtype), mask), out)


def var(
    x: Any,
    /,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> Tensor:
    """The squared distances from the mean, summed and divided by their number less `ddof`."""
    values = taken_as(x, dtype)
    mask, lost = selection("var", values, where), lost_degrees("var", ddof, correction)
    center = None if mean is None else beside(mean, values.dtype)
    found = moments.spread("var", values, axis, keepdims, optional_dtype(dtype), mask, lost, center)
    return deliver("var", found, out)


def std(
    x: Any,
    /,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> Tensor:
    """The standard deviation, which is the square root of `var`."""
    values = taken_as(x, dtype)
    mask, lost = selection("std", values, where), lost_degrees("std", ddof, correction)
    center = None if mean is None else beside(mean, values.dtype)
    found = moments.spread("std", values, axis, keepdims, optional_dtype(dtype), mask, lost, center)
    return deliver("std", found, out)


def max(
    x: Any,
    /,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The largest value, or NaN if any is. Complex values compare as they sort."""
    values = node(x)
    mask = selection("max", values, where)
    return deliver("max", masked.extreme("max", values, axis, keepdims, mask, start(initial)), out)


def min(
    x: Any,
    /,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The smallest value, or NaN if any is. Complex values compare as they sort."""
    values = node(x)
    mask = selection("min", values, where)
    return deliver("min", masked.extreme("min", values, axis, keepdims, mask, start(initial)), out)


amax = max
amin = min


def ptp(a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Tensor:
    """The largest value less the smallest, in the same dtype."""
    values = node(a)
    highest = reductions.max_(values, axis, keepdims)
    lowest = reductions.min_(values, axis, keepdims)
    return deliver("ptp", elementwise.binary(SUBTRACT, highest, lowest), out)


def all(
    x: Any, /, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Tensor:
    """Whether every value is nonzero."""
    values = node(x)
    if mask := selection("all", values, where):
        values = elementwise.where(mask, values, True)
    return deliver("all", reductions.all_(values, axis, keepdims), out)


def any(
    x: Any, /, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Tensor:
    """Whether some value is nonzero."""
    values = node(x)
    if mask := selection("any", values, where):
        values = elementwise.where(mask, values, False)
    return deliver("any", reductions.any_(values, axis, keepdims), out)
