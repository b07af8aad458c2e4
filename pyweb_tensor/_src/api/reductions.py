"""Reductions and scans. `axis` is an int, a tuple of them, or `None` for all the axes."""

import builtins
import math
from functools import partial
from typing import Any

from pyweb_tensor._src.graph import dtypes, node as graph
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions import reductions, views
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.scans import scan
from pyweb_tensor._src.graph.node import (
    Composite,
    Node,
    binary,
    broadcasting,
    cast,
    constant,
    nominal_dtype,
    unary,
)
from pyweb_tensor._src.graph.notes import note_summary
from pyweb_tensor._src.graph.primitives import elementwise as ops, elementwise_rule
from pyweb_tensor._src.graph.shapes import Shape, as_axes, as_axis, broadcast_shapes
from pyweb_tensor._src.tensor.handle import node, operand
from pyweb_tensor._src.tensor.pairing import beside, taken_as
from pyweb_tensor._src.tensor.tensor import Tensor, deliver
from pyweb_tensor._src.tensor.typing import ArrayLike, Axes, DTypeLike

# A square root whose gradient at zero is zero.
DEVIATION = Composite(
    "deviation",
    lambda x, _: unary(ops.SQRT, x),
    elementwise_rule(lambda g, out: ops.divide_or_zero(g, out * 2)),
)


def _selected(name: str, x: Node, where: Any) -> Node | None:
    """The mask of the elements that count, unless all do. A "nan" function leaves out NaN too."""
    mask = None
    if where is not True:
        mask = node(where)
        if mask.dtype is not dtypes.bool_:
            raise DTypeError(f"{name}: where has to be bool, got {mask.dtype}")
        if broadcast_shapes(name, x.shape, mask.shape) != x.shape:
            raise ShapeError(f"{name}: where has shape {mask.shape}, and the values {x.shape}")
        mask = views.broadcast_to(mask, x.shape)
    if not name.startswith("nan") or x.dtype.kind not in "fc":
        return mask
    known = unary(ops.INVERT, unary(ops.ISNAN, x))
    return graph.where(mask, known, False) if mask else known


def _start(name: str, initial: Any, dtype: dtypes.DType) -> Node:
    start = graph.promoted(initial if isinstance(initial, Node) else operand(initial), dtype)
    if start.shape:
        raise ShapeError(f"{name}: initial has to be a scalar, got shape {start.shape}")
    return start


def _inside(dtype: Any, x: Node, out: Any) -> dtypes.DType | None:
    """The dtype to add up in: the one that is asked for, or else one as wide as a 64-bit `out`."""
    if dtype is None and isinstance(out, Tensor) and (target := node(out).dtype) in dtypes.WIDE:
        return dtypes.promote(reductions.accumulator(x.dtype), target)
    return dtypes.optional_dtype(dtype)


def _mean_dtype(dtype: Any, x: Node, out: Any) -> dtypes.DType | None:
    inside = _inside(dtype, x, out)
    return dtypes.floating(inside) if inside and dtype is None else inside


def _total(
    name: str, a: Any, axis: Axes, dtype: Any, out: Any, keepdims: bool, initial: Any, where: Any
) -> Tensor:
    """The sum if `name` ends in "sum", or else the product."""
    x, adds = taken_as(a, dtype), name.endswith("sum")
    if mask := _selected(name, x, where):
        x = graph.where(mask, x, not adds)
    reduce = reductions.sum_ if adds else reductions.prod_
    total = reduce(x, axis, keepdims, _inside(dtype, x, out))
    if initial is not None:
        total = binary(ops.ADD if adds else ops.MULTIPLY, total, _start(name, initial, total.dtype))
    return deliver(name, total, out)


def _extreme(
    name: str, x: Node, axis: Axes, keepdims: bool, mask: Node | None, initial: Any
) -> Node:
    """The largest value if `name` ends in "max", or else the smallest."""
    is_max = name.endswith("max")
    reduce = reductions.max_ if is_max else reductions.min_
    if initial is None:
        if mask:
            raise ValueError(f"{name}: where needs an initial value, for when it selects nothing")
        return reduce(x, axis, keepdims)
    start = _start(name, initial, x.dtype)
    if 0 in [x.shape[dim] for dim in as_axes(name, axis, x.shape)]:
        return views.broadcast_to(start, reductions.any_(x, axis, keepdims).shape)
    found = reduce(graph.where(mask, x, start) if mask else x, axis, keepdims)
    if x.dtype.kind != "c":
        return binary(ops.MAXIMUM if is_max else ops.MINIMUM, found, start)
    return reduce(views.stack([found, views.broadcast_to(start, found.shape)], 0), 0, False)


def _mean(
    x: Node, axis: Any, keepdims: bool, dtype: dtypes.DType | None, mask: Node | None
) -> Node:
    if mask is None:
        return reductions.mean(x, axis, keepdims, dtype)
    dtype = dtype or dtypes.floating(nominal_dtype(x))
    total = reductions.sum_(graph.where(mask, x, False), axis, keepdims, dtypes.working(dtype))
    return reductions.divided(total, reductions.sum_(mask, axis, keepdims, dtypes.int32), dtype)


def above_lowest(x: Node, axis: Any, mask: Node | None = None) -> Node:
    """Wide integers less their minimum, since close ones would round to the same float."""
    if x.dtype.kind not in "iu" or x.dtype.itemsize < 4 or not x.size:
        return x
    lowest = reductions.min_(
        graph.where(mask, x, dtypes.INT_RANGE[x.dtype][1]) if mask else x, axis, True
    )
    return cast(
        binary(ops.SUBTRACT, x, lowest), dtypes.uint32 if x.dtype.itemsize == 4 else dtypes.uint64
    )


@composite(1)
def _plain_variance(x: Node, axes: Shape, keepdims: bool, ddof: float, is_root: bool) -> Node:
    deviation = x - reductions.mean(x, axes, True)
    freedom = builtins.max(math.prod(x.shape[dim] for dim in axes) - ddof, 0)
    result = reductions.sum_(deviation * deviation, axes, keepdims) / freedom
    return broadcasting(DEVIATION, (result,), x.dtype) if is_root else result


def _variance(
    name: str, a: Any, axis: Axes, dtype: Any, out: Any, ddof: float, keepdims: bool,
    where: Any, mean: Any, correction: float | None,
) -> Tensor:  # fmt: skip
    """The variance, or its root if `name` ends in "std". Two passes, so that nothing cancels."""
    if correction is not None and ddof != 0:  # NumPy's name and the standard's, for one number.
        raise ValueError(f"{name}: give ddof or correction, not both")
    x, ddof = taken_as(a, dtype), float(ddof if correction is None else correction)
    mask, center = (
        _selected(name, x, where),
        None if mean is None else beside(mean, nominal_dtype(x)),
    )
    axes = as_axes(name, axis, x.shape)
    asked = dtypes.optional_dtype(dtype)
    dtype = dtypes.real_dtype(_mean_dtype(asked, x, out) or dtypes.floating(nominal_dtype(x)))
    is_root = name.endswith("std")
    if x.dtype is dtype is dtypes.float32 and not (mask or center or asked):
        spread = _plain_variance(x, axes, bool(keepdims), ddof, is_root)
        return deliver(name, note_summary(spread, x), out)
    part = dtypes.working(dtype)
    if dtype.kind != "f":  # As in NumPy, the mean and each square are truncated.
        center, part = center or _mean(graph.real(x), axes, True, dtype, mask), dtypes.float64
    if center is None:
        x = above_lowest(x, axes, mask)

    squares = None
    for component in (graph.real, graph.imag) if x.dtype.kind == "c" else (graph.real,):
        values = cast(component(x), part)
        middle = cast(component(center), part) if center else _mean(values, axes, True, part, mask)
        deviation = binary(ops.SUBTRACT, values, middle)
        square = binary(ops.MULTIPLY, deviation, deviation)
        squares = binary(ops.ADD, squares, square) if squares else square
    assert squares
    if dtype.kind != "f":
        squares = unary(ops.TRUNC, squares)

    if mask is None:
        freedom = builtins.max(math.prod(x.shape[dim] for dim in axes) - ddof, 0)
        result = binary(ops.DIVIDE, reductions.sum_(squares, axes, keepdims), freedom)
    else:
        left = binary(
            ops.SUBTRACT, cast(reductions.sum_(mask, axes, keepdims, dtypes.int32), part), ddof
        )
        total = reductions.sum_(graph.where(mask, squares, 0), axes, keepdims)
        result = binary(ops.DIVIDE, total, binary(ops.MAXIMUM, left, 0))
        if name.startswith("nan"):
            result = graph.where(binary(ops.LESS, 0, left), result, math.nan)
    if is_root:
        result = broadcasting(DEVIATION, (result,), part)
    return deliver(name, cast(result, asked or dtype), out)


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
    """The sum. Integers and bools sum in 64 bits."""
    return _total("sum", x, axis, dtype, out, keepdims, initial, where)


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
    """The product. Integers and bools multiply in 64 bits."""
    return _total("prod", x, axis, dtype, out, keepdims, initial, where)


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
    """The mean. That of 64-bit integers is float64, and that of others the default float."""
    values = taken_as(x, dtype)
    mask = _selected("mean", values, where)
    return deliver(
        "mean", _mean(values, axis, keepdims, _mean_dtype(dtype, values, out), mask), out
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
    return deliver("max", _extreme("max", values, axis, keepdims, mask, initial), out)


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
    return deliver("min", _extreme("min", values, axis, keepdims, mask, initial), out)


amax = max
amin = min


def ptp(
    a: ArrayLike, axis: Axes = None, out: Tensor | None = None, keepdims: bool = False
) -> Tensor:
    """The largest value less the smallest, in the same dtype."""
    values = node(a)
    highest = reductions.max_(values, axis, keepdims)
    lowest = reductions.min_(values, axis, keepdims)
    return deliver("ptp", binary(ops.SUBTRACT, highest, lowest), out)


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


def _end_of(dtype: dtypes.DType, is_top: bool) -> dtypes.Scalar:
    """The highest or the lowest value that a dtype has."""
    if dtype.kind in "iu":
        return dtypes.INT_RANGE[dtype][is_top]
    far = math.inf if is_top else -math.inf
    return is_top if dtype is dtypes.bool_ else complex(far, far) if dtype.kind == "c" else far


def _losing(name: str, x: Node, known: Node) -> Node:
    """`x`, with values that cannot win in place of its NaNs."""
    return graph.where(known, x, _end_of(x.dtype, name.endswith("min")))


def _nan_extreme(name: str, x: Node, axis: Axes, keepdims: bool, initial: Any, where: Any) -> Node:
    known = _selected(name, x, where)
    if known and initial is not None and x.dtype.kind in "fc":
        first = cast(operand(initial), x.dtype)
        is_number = unary(ops.INVERT, unary(ops.ISNAN, first))
        found = _extreme(name, x, axis, keepdims, known, _losing(name, first, is_number))
        has_any = graph.where(is_number, True, reductions.any_(known, axis, keepdims))
        return graph.where(has_any, found, math.nan)
    if not known or initial is not None or where is not True:
        return _extreme(name, x, axis, keepdims, known, initial)
    found = _extreme(name, _losing(name, x, known), axis, keepdims, None, None)
    return graph.where(reductions.any_(known, axis, keepdims), found, math.nan)


def _position(name: str, x: Node, axis: int | None, keepdims: bool) -> Node:
    find = reductions.argmax if name.endswith("max") else reductions.argmin
    known = _selected(name, x, True)
    if not known:
        return find(x, axis, keepdims)
    return reductions.guard(
        find(_losing(name, x, known), axis, keepdims),
        unary(ops.INVERT, reductions.any_(known, axis, keepdims)),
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
    return _total("nansum", a, axis, dtype, out, keepdims, initial, where)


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
    return _total("nanprod", a, axis, dtype, out, keepdims, initial, where)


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
    mask = _selected("nanmean", values, where)
    return deliver(
        "nanmean", _mean(values, axis, keepdims, _mean_dtype(dtype, values, out), mask), out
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
    return deliver("nanmax", _nan_extreme("nanmax", node(a), axis, keepdims, initial, where), out)


def nanmin(
    a: ArrayLike,
    axis: Axes = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The smallest value that is not NaN."""
    return deliver("nanmin", _nan_extreme("nanmin", node(a), axis, keepdims, initial, where), out)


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


# Running sums and products. Integers widen, as they do in `sum`.


def _running(
    name: str, a: Any, axis: int | None, dtype: Any, out: Any, include_initial: bool = False
) -> Tensor:
    x, is_product = taken_as(a, dtype), name.endswith("prod")
    if name.startswith("cumulative") and axis is None and len(x.shape) > 1:
        raise ShapeError(f"{name}: shape {x.shape} has several axes; pass axis=")
    if name.startswith("nan") and x.dtype.kind in "fc":
        x = graph.where(unary(ops.ISNAN, x), is_product, x)
    if axis is None or not x.shape:
        x = views.flattened(x)
    axis = as_axis(name, axis or 0, x.shape)
    wanted = dtypes.optional_dtype(dtype)
    if wanted is None and isinstance(out, Tensor):
        wanted = dtypes.promote(reductions.accumulator(x.dtype), out.dtype)
    op, terms = (ops.MULTIPLY, None) if is_product else (ops.ADD, x.shape[axis])
    result = reductions.totalled(partial(scan, op, axis=axis), x, wanted, terms)
    if include_initial:
        shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        result = views.concatenate(name, [constant(is_product, dtypes.bool_, shape), result], axis)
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
