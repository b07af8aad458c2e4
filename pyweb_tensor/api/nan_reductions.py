"""Reductions that leave out NaN. Those with nothing left give NaN, without a warning."""

from math import nan
from typing import Any

from pyweb_tensor.core.dtypes import optional_dtype
from pyweb_tensor.core.node import Node
from pyweb_tensor.graph import elementwise, masked, moments, reductions
from pyweb_tensor.graph.guarded import guard
from pyweb_tensor.handle.base import node, operand
from pyweb_tensor.handle.pairing import beside, taken_as
from pyweb_tensor.handle.reducing import lost_degrees, selection, start
from pyweb_tensor.handle.tensor import Axes, Tensor, deliver
from pyweb_tensor.ops.elementwise import INVERT, ISNAN

__all__ = [
    "nanargmax",
    "nanargmin",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
]


def _known(name: str, x: Node, where: Any = True) -> Node | None:
    """The mask of the selected values that are not NaN, unless that has to be all of them."""
    mask = selection(name, x, where)
    if x.dtype.kind not in "fc":
        return mask
    known = elementwise.unary(INVERT, elementwise.unary(ISNAN, x))
    return elementwise.where(mask, known, False) if mask else known


def _losing(name: str, x: Node, known: Node) -> Node:
    """`x`, with values that cannot win in place of its NaNs."""
    return elementwise.where(known, x, masked.end_of(x.dtype, name.endswith("min")))


def _extreme(name: str, x: Node, axis: Axes, keepdims: bool, initial: Any, where: Any) -> Node:
    known = _known(name, x, where)
    if known and initial is not None and x.dtype.kind in "fc":
        first = elementwise.cast(operand(initial), x.dtype)
        is_number = elementwise.unary(INVERT, elementwise.unary(ISNAN, first))
        found = masked.extreme(name, x, axis, keepdims, known, _losing(name, first, is_number))
        has_any = elementwise.where(is_number, True, reductions.any_(known, axis, keepdims))
        return elementwise.where(has_any, found, nan)
    if not known or initial is not None or where is not True:
        return masked.extreme(name, x, axis, keepdims, known, start(initial))
    found = masked.extreme(name, _losing(name, x, known), axis, keepdims, None, None)
    return elementwise.where(reductions.any_(known, axis, keepdims), found, nan)


def _position(name: str, x: Node, axis: int | None, keepdims: bool) -> Node:
    find = reductions.argmax if name.endswith("max") else reductions.argmin
    known = _known(name, x)
    if not known:
        return find(x, axis, keepdims)
    return guard(
        find(_losing(name, x, known), axis, keepdims),
        elementwise.unary(INVERT, reductions.any_(known, axis, keepdims)),
        lambda _: ValueError(f"{name}: All-NaN slice encountered"),
    )


def nansum(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The sum, with NaN as zero."""
    values = taken_as(a, dtype)
    mask, dtype = _known("nansum", values, where), optional_dtype(dtype)
    total = masked.accumulate("nansum", values, axis, keepdims, dtype, mask, start(initial))
    return deliver("nansum", total, out)


def nanprod(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The product, with NaN as one."""
    values = taken_as(a, dtype)
    mask, dtype = _known("nanprod", values, where), optional_dtype(dtype)
    total = masked.accumulate("nanprod", values, axis, keepdims, dtype, mask, start(initial))
    return deliver("nanprod", total, out)


def nanmean(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Tensor:
    """The mean of the values that are not NaN."""
    values = taken_as(a, dtype)
    mask = _known("nanmean", values, where)
    return deliver(
        "nanmean", moments.mean(values, axis, keepdims, optional_dtype(dtype), mask), out
    )


def nanvar(
    a: Any,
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
    """The variance of the values that are not NaN."""
    values = taken_as(a, dtype)
    mask, lost = _known("nanvar", values, where), lost_degrees("nanvar", ddof, correction)
    center = None if mean is None else beside(mean, values.dtype)
    found = moments.spread(
        "nanvar", values, axis, keepdims, optional_dtype(dtype), mask, lost, center
    )
    return deliver("nanvar", found, out)


def nanstd(
    a: Any,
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
    """The standard deviation of the values that are not NaN."""
    values = taken_as(a, dtype)
    mask, lost = _known("nanstd", values, where), lost_degrees("nanstd", ddof, correction)
    center = None if mean is None else beside(mean, values.dtype)
    found = moments.spread(
        "nanstd", values, axis, keepdims, optional_dtype(dtype), mask, lost, center
    )
    return deliver("nanstd", found, out)


def nanmax(
    a: Any,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The largest value that is not NaN."""
    return deliver("nanmax", _extreme("nanmax", node(a), axis, keepdims, initial, where), out)


def nanmin(
    a: Any,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The smallest value that is not NaN."""
    return deliver("nanmin", _extreme("nanmin", node(a), axis, keepdims, initial, where), out)


def nanargmax(
    a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False
) -> Tensor:
    """The first position of `nanmax`. If all are NaN, reading it raises `ValueError`."""
    return deliver("nanargmax", _position("nanargmax", node(a), axis, keepdims), out)


def nanargmin(
    a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False
) -> Tensor:
    """The first position of `nanmin`. If all are NaN, reading it raises `ValueError`."""
    return deliver("nanargmin", _position("nanargmin", node(a), axis, keepdims), out)
