"""Reductions and scans. `axis` is an int, a tuple of them, or `None` for all the axes."""

from math import nan
from typing import Any

from pyweb_tensor._src.graph import node as graph
from pyweb_tensor._src.graph.dtypes import optional_dtype, promote
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions import reductions, statistics, views
from pyweb_tensor._src.graph.functions.reductions import accumulator, guard
from pyweb_tensor._src.graph.functions.scans import scan
from pyweb_tensor._src.graph.functions.statistics import mask_for
from pyweb_tensor._src.graph.node import Node, Operand, binary, cast, constant, unary, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.elementwise import INVERT, ISNAN, SUBTRACT
from pyweb_tensor._src.graph.shapes import as_axis
from pyweb_tensor._src.tensor.handle import node, operand
from pyweb_tensor._src.tensor.pairing import beside, taken_as
from pyweb_tensor._src.tensor.tensor import Tensor, deliver
from pyweb_tensor._src.tensor.typing import ArrayLike, Axes, DTypeLike

# The arguments that reductions share.


def _selected(name: str, x: Node, where: Any) -> Node | None:
    """The mask that `where` stands for, unless it selects everything."""
    return None if where is True else mask_for(name, x, node(where))


def _initial(initial: Any) -> Operand | None:
    return None if initial is None else operand(initial)


def _variance(
    name: str, x: Any, axis: Axes, dtype: Any, out: Any, ddof: float, keepdims: bool,
    where: Any, mean: Any, correction: float | None,
) -> Tensor:  # fmt: skip
    """NumPy's `ddof` and the standard's `correction` are two names for one number."""
    if correction is not None and ddof != 0:
        raise ValueError(f"{name}: give ddof or correction, not both")
    values, ddof = taken_as(x, dtype), float(ddof if correction is None else correction)
    mask = (_known if name.startswith("nan") else _selected)(name, values, where)
    center = None if mean is None else beside(mean, values.dtype)
    target = optional_dtype(dtype)
    found = statistics.variance(name, values, axis, keepdims, target, mask, ddof, center)
    return deliver(name, found, out)


# As in NumPy, `where` selects the elements that count, `initial` is one more of them, and `out`
# receives the result.


def sum(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The sum. bool and the small integers sum in 32 bits."""
    values = taken_as(x, dtype)
    mask, dtype = _selected("sum", values, where), optional_dtype(dtype)
    total = statistics.accumulate("sum", values, axis, keepdims, dtype, mask, _initial(initial))
    return deliver("sum", total, out)


def prod(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The product. bool and the small integers multiply in 32 bits."""
    values = taken_as(x, dtype)
    mask, dtype = _selected("prod", values, where), optional_dtype(dtype)
    total = statistics.accumulate("prod", values, axis, keepdims, dtype, mask, _initial(initial))
    return deliver("prod", total, out)


def mean(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Tensor:
    """The mean. That of integers has the default float dtype."""
    values = taken_as(x, dtype)
    mask = _selected("mean", values, where)
    return deliver(
        "mean", statistics.mean(values, axis, keepdims, optional_dtype(dtype), mask), out
    )


def var(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float | None = None,
) -> Tensor:
    """The squared distances from the mean, summed and divided by their number less `ddof`."""
    return _variance("var", x, axis, dtype, out, ddof, keepdims, where, mean, correction)


def std(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float | None = None,
) -> Tensor:
    """The standard deviation, which is the square root of `var`."""
    return _variance("std", x, axis, dtype, out, ddof, keepdims, where, mean, correction)


def max(
    x: ArrayLike,
    /,
    axis: Axes = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The largest value, or NaN if any is. Complex values compare as they sort."""
    values = node(x)
    mask = _selected("max", values, where)
    return deliver(
        "max", statistics.extreme("max", values, axis, keepdims, mask, _initial(initial)), out
    )


def min(
    x: ArrayLike,
    /,
    axis: Axes = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The smallest value, or NaN if any is. Complex values compare as they sort."""
    values = node(x)
    mask = _selected("min", values, where)
    return deliver(
        "min", statistics.extreme("min", values, axis, keepdims, mask, _initial(initial)), out
    )


amax = max
amin = min


def ptp(
    a: ArrayLike, axis: Axes = None, out: Tensor | None = None, keepdims: bool = False
) -> Tensor:
    """The largest value less the smallest, in the same dtype."""
    values = node(a)
    highest = reductions.max_(values, axis, keepdims)
    lowest = reductions.min_(values, axis, keepdims)
    return deliver("ptp", binary(SUBTRACT, highest, lowest), out)


def all(
    x: ArrayLike,
    /,
    axis: Axes = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Tensor:
    """Whether every value is nonzero."""
    values = node(x)
    if mask := _selected("all", values, where):
        values = graph.where(mask, values, True)
    return deliver("all", reductions.all_(values, axis, keepdims), out)


def any(
    x: ArrayLike,
    /,
    axis: Axes = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Tensor:
    """Whether some value is nonzero."""
    values = node(x)
    if mask := _selected("any", values, where):
        values = graph.where(mask, values, False)
    return deliver("any", reductions.any_(values, axis, keepdims), out)


# Reductions that leave out NaN. Those with nothing left give NaN, without a warning.


def _known(name: str, x: Node, where: Any = True) -> Node | None:
    """The mask of the selected values that are not NaN, unless that has to be all of them."""
    mask = _selected(name, x, where)
    if x.dtype.kind not in "fc":
        return mask
    known = unary(INVERT, unary(ISNAN, x))
    return graph.where(mask, known, False) if mask else known


def _losing(name: str, x: Node, known: Node) -> Node:
    """`x`, with values that cannot win in place of its NaNs."""
    return graph.where(known, x, statistics.end_of(x.dtype, name.endswith("min")))


def _extreme(name: str, x: Node, axis: Axes, keepdims: bool, initial: Any, where: Any) -> Node:
    known = _known(name, x, where)
    if known and initial is not None and x.dtype.kind in "fc":
        first = cast(operand(initial), x.dtype)
        is_number = unary(INVERT, unary(ISNAN, first))
        found = statistics.extreme(name, x, axis, keepdims, known, _losing(name, first, is_number))
        has_any = graph.where(is_number, True, reductions.any_(known, axis, keepdims))
        return graph.where(has_any, found, nan)
    if not known or initial is not None or where is not True:
        return statistics.extreme(name, x, axis, keepdims, known, _initial(initial))
    found = statistics.extreme(name, _losing(name, x, known), axis, keepdims, None, None)
    return graph.where(reductions.any_(known, axis, keepdims), found, nan)


def _position(name: str, x: Node, axis: int | None, keepdims: bool) -> Node:
    find = reductions.argmax if name.endswith("max") else reductions.argmin
    known = _known(name, x)
    if not known:
        return find(x, axis, keepdims)
    return guard(
        find(_losing(name, x, known), axis, keepdims),
        unary(INVERT, reductions.any_(known, axis, keepdims)),
        lambda _: ValueError(f"{name}: All-NaN slice encountered"),
    )


def nansum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The sum, with NaN as zero."""
    values = taken_as(a, dtype)
    mask, dtype = _known("nansum", values, where), optional_dtype(dtype)
    total = statistics.accumulate("nansum", values, axis, keepdims, dtype, mask, _initial(initial))
    return deliver("nansum", total, out)


def nanprod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The product, with NaN as one."""
    values = taken_as(a, dtype)
    mask, dtype = _known("nanprod", values, where), optional_dtype(dtype)
    total = statistics.accumulate("nanprod", values, axis, keepdims, dtype, mask, _initial(initial))
    return deliver("nanprod", total, out)


def nanmean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Tensor:
    """The mean of the values that are not NaN."""
    values = taken_as(a, dtype)
    mask = _known("nanmean", values, where)
    return deliver(
        "nanmean", statistics.mean(values, axis, keepdims, optional_dtype(dtype), mask), out
    )


def nanvar(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float | None = None,
) -> Tensor:
    """The variance of the values that are not NaN."""
    return _variance("nanvar", a, axis, dtype, out, ddof, keepdims, where, mean, correction)


def nanstd(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float | None = None,
) -> Tensor:
    """The standard deviation of the values that are not NaN."""
    return _variance("nanstd", a, axis, dtype, out, ddof, keepdims, where, mean, correction)


def nanmax(
    a: ArrayLike,
    axis: Axes = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The largest value that is not NaN."""
    return deliver("nanmax", _extreme("nanmax", node(a), axis, keepdims, initial, where), out)


def nanmin(
    a: ArrayLike,
    axis: Axes = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The smallest value that is not NaN."""
    return deliver("nanmin", _extreme("nanmin", node(a), axis, keepdims, initial, where), out)


def nanargmax(
    a: ArrayLike, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """The first position of `nanmax`. If all are NaN, reading it raises `ValueError`."""
    return deliver("nanargmax", _position("nanargmax", node(a), axis, keepdims), out)


def nanargmin(
    a: ArrayLike, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """The first position of `nanmin`. If all are NaN, reading it raises `ValueError`."""
    return deliver("nanargmin", _position("nanargmin", node(a), axis, keepdims), out)


# Running sums and products. Small integers widen, as they do in `sum`.


def _running(
    name: str, a: Any, axis: int | None, dtype: Any, out: Any, include_initial: bool = False
) -> Tensor:
    x, is_product = taken_as(a, dtype), name.endswith("prod")
    if name.startswith("cumulative") and axis is None and len(x.shape) > 1:
        raise ShapeError(f"{name}: shape {x.shape} has several axes; pass axis=")
    if name.startswith("nan") and x.dtype.kind in "fc":
        x = where(unary(ops.ISNAN, x), is_product, x)
    if axis is None or not x.shape:
        x = views.flattened(x)
    axis = as_axis(name, axis or 0, x.shape)
    wanted = optional_dtype(dtype) or accumulator(x.dtype)
    if dtype is None and isinstance(out, Tensor):
        wanted = promote(wanted, out.dtype)
    result = scan(ops.MULTIPLY if is_product else ops.ADD, cast(x, wanted), axis)
    if include_initial:
        shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        result = views.concatenate(name, [constant(is_product, result.dtype, shape), result], axis)
    return deliver(name, result, out)


def cumsum(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Tensor | None = None
) -> Tensor:
    """The running sum along an axis, or of the flattened tensor."""
    return _running("cumsum", a, axis, dtype, out)


def cumprod(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Tensor | None = None
) -> Tensor:
    """The running product along an axis, or of the flattened tensor."""
    return _running("cumprod", a, axis, dtype, out)


def nancumsum(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Tensor | None = None
) -> Tensor:
    """`cumsum`, with NaN counted as zero."""
    return _running("nancumsum", a, axis, dtype, out)


def nancumprod(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Tensor | None = None
) -> Tensor:
    """`cumprod`, with NaN counted as one."""
    return _running("nancumprod", a, axis, dtype, out)


def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running sum along an axis. With `include_initial`, it starts with a zero."""
    return _running("cumulative_sum", x, axis, dtype, out, include_initial)


def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running product along an axis. With `include_initial`, it starts with a one."""
    return _running("cumulative_prod", x, axis, dtype, out, include_initial)
