"""Reductions of the elements that a mask selects, means and variances, and bins."""

import math
from math import inf, prod
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import (
    INT_RANGE,
    Array,
    DType,
    Scalar,
    bool_,
    floating,
    int32,
    real_dtype,
    uint32,
    uint64,
    working,
)
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions import reductions
from pyweb_tensor._src.graph.functions.creation import check_size, stored
from pyweb_tensor._src.graph.functions.elementwise import logical
from pyweb_tensor._src.graph.functions.scatter import accumulate_at
from pyweb_tensor._src.graph.functions.sorting import search
from pyweb_tensor._src.graph.functions.views import broadcast_to, reshape, stack, view_of
from pyweb_tensor._src.graph.node import (
    Composite,
    Node,
    Operand,
    binary,
    broadcasting,
    cast,
    constant,
    imag,
    real,
    unary,
    where,
)
from pyweb_tensor._src.graph.primitives import elementwise as ops, elementwise_rule
from pyweb_tensor._src.graph.shapes import Shape, as_axes, broadcast_shapes
from pyweb_tensor._src.graph.view import dense

# Reductions with NumPy's `where` and `initial`.


def mask_for(name: str, x: Node, mask: Node) -> Node:
    """A `where` argument, checked and in the shape of `x`."""
    if mask.dtype is not bool_:
        raise DTypeError(f"{name}: where has to be bool, got {mask.dtype}")
    if broadcast_shapes(name, x.shape, mask.shape) != x.shape:
        raise ShapeError(f"{name}: where has shape {mask.shape}, and the values {x.shape}")
    return broadcast_to(mask, x.shape)


def _start(name: str, initial: Operand, dtype: DType) -> Node:
    start = cast(initial, dtype)
    if start.shape:
        raise ShapeError(f"{name}: initial has to be a scalar, got shape {start.shape}")
    return start


def accumulate(
    name: str,
    x: Node,
    axis: Any,
    keepdims: bool,
    dtype: DType | None,
    mask: Node | None,
    initial: Operand | None,
) -> Node:
    """The sum if `name` ends in "sum", or else the product."""
    adds = name.endswith("sum")
    if mask:
        x = where(mask, x, not adds)
    total = (reductions.sum_ if adds else reductions.prod_)(x, axis, keepdims, dtype)
    if initial is None:
        return total
    return binary(ops.ADD if adds else ops.MULTIPLY, total, _start(name, initial, total.dtype))


def end_of(dtype: DType, is_top: bool) -> Scalar:
    """The highest or the lowest value that a dtype has."""
    if dtype.kind in "iu":
        return INT_RANGE[dtype][is_top]
    far = inf if is_top else -inf
    return is_top if dtype is bool_ else complex(far, far) if dtype.kind == "c" else far


def extreme(
    name: str, x: Node, axis: Any, keepdims: bool, mask: Node | None, initial: Operand | None
) -> Node:
    """The largest value if `name` ends in "max", or else the smallest."""
    is_max = name.endswith("max")
    reduce = reductions.max_ if is_max else reductions.min_
    if initial is None:
        if mask:
            raise ValueError(f"{name}: where needs an initial value, for when it selects nothing")
        return reduce(x, axis, keepdims)
    start = _start(name, initial, x.dtype)
    if any(x.shape[dim] == 0 for dim in as_axes(name, axis, x.shape)):
        return broadcast_to(start, reductions.any_(x, axis, keepdims).shape)
    found = reduce(where(mask, x, start) if mask else x, axis, keepdims)
    if x.dtype.kind != "c":
        return binary(ops.MAXIMUM if is_max else ops.MINIMUM, found, start)
    return reduce(stack([found, broadcast_to(start, found.shape)], 0), 0, False)


# Means and variances, of all the elements or of those that a mask selects.

# A square root whose gradient at zero is zero.
DEVIATION = Composite(
    "deviation",
    lambda x, _: unary(ops.SQRT, x),
    elementwise_rule(lambda g, out: ops.divide_or_zero(g, out * 2)),
)


def _float_dtype(name: str, x: Node, dtype: DType | None) -> DType:
    dtype = dtype or floating(x.dtype)
    if dtype.kind not in "fc":
        raise DTypeError(f"{name}: dtype has to be a float, got {dtype}; convert the result")
    return dtype


def laid_along(name: str, weights: Node, axis: Any, shape: Shape) -> Node:
    """Weights for all of `shape`, or for just the reduced axes, made ready to broadcast."""
    if weights.shape == shape:
        return weights
    if axis is None:
        raise TypeError(f"{name}: weights of shape {weights.shape} need an axis of {shape}")
    axes = as_axes(name, axis, shape)
    if weights.shape != tuple(shape[dim] for dim in axes):
        raise ShapeError(f"{name}: weights of shape {weights.shape} miss axes {axes} of {shape}")
    in_order = dense(weights.shape).permute([axes.index(dim) for dim in sorted(axes)])
    laid = tuple(size if dim in axes else 1 for dim, size in enumerate(shape))
    return reshape(view_of(weights, in_order), laid)


def mean(x: Node, axis: Any, keepdims: bool, dtype: DType | None, mask: Node | None) -> Node:
    """`mask` is a bool of the same shape as `x`, here and below."""
    if mask is None:
        return reductions.mean(x, axis, keepdims, dtype)
    dtype = _float_dtype("mean", x, dtype)
    total = reductions.sum_(where(mask, x, False), axis, keepdims, working(dtype))
    count = cast(reductions.sum_(mask, axis, keepdims), total.dtype)
    return cast(binary(ops.DIVIDE, total, count), dtype)


def above_lowest(x: Node, axis: Any, mask: Node | None = None) -> Node:
    """Wide integers less their minimum, since close ones would round to the same float."""
    if x.dtype.kind not in "iu" or x.dtype.itemsize < 4 or not x.size:
        return x
    lowest = reductions.min_(where(mask, x, INT_RANGE[x.dtype][1]) if mask else x, axis, True)
    return cast(binary(ops.SUBTRACT, x, lowest), uint32 if x.dtype.itemsize == 4 else uint64)


def variance(
    name: str,
    x: Node,
    axis: Any,
    keepdims: bool,
    dtype: DType | None,
    mask: Node | None,
    ddof: float,
    center: Node | None,
) -> Node:
    """The variance, or its root if `name` ends in "std". Two passes, so that nothing cancels."""
    axes = as_axes(name, axis, x.shape)
    dtype = real_dtype(_float_dtype(name, x, dtype))
    part = working(dtype)
    if center is None:
        x = above_lowest(x, axes, mask)

    squares = None
    for component in (real, imag) if x.dtype.kind == "c" else (real,):
        values = cast(component(x), part)
        middle = cast(component(center), part) if center else mean(values, axes, True, part, mask)
        deviation = binary(ops.SUBTRACT, values, middle)
        square = binary(ops.MULTIPLY, deviation, deviation)
        squares = binary(ops.ADD, squares, square) if squares else square
    assert squares

    if mask is None:
        freedom = max(prod(x.shape[dim] for dim in axes) - ddof, 0)
        result = binary(ops.DIVIDE, reductions.sum_(squares, axes, keepdims), freedom)
    else:
        left = binary(ops.SUBTRACT, cast(reductions.sum_(mask, axes, keepdims), part), ddof)
        total = reductions.sum_(where(mask, squares, 0), axes, keepdims)
        result = binary(ops.DIVIDE, total, binary(ops.MAXIMUM, left, 0))
        if name.startswith("nan"):
            result = where(binary(ops.LESS, 0, left), result, float("nan"))
    return cast(broadcasting(DEVIATION, (result,), part) if name.endswith("std") else result, dtype)


# Sorting values into bins, and totalling each bin.


def bins_of(x: Node, edges: Array) -> Node:
    """Each value's bin: -1 below the first, and the number of bins above the last or for NaN.

    The edges are first moved to values that the dtype of `x` has, so a comparison is exact
    without a wider type.
    """
    if x.dtype.kind == "f":
        x = cast(x, working(x.dtype))
        starts = _float_starts(edges, x.dtype)
    else:
        x = cast(x, int32) if x.dtype.itemsize < 4 else x
        starts = _integer_starts(edges, x.dtype)
    return binary(ops.SUBTRACT, search(stored(starts), x, "right"), 1)


def cells_of(coordinates: list[Node], all_edges: list[Array]) -> Node:
    """Each point's flat position in a grid of bins, or -1 outside it."""
    cells, is_inside = constant(0, int32), constant(True, bool_)
    for x, edges in zip(coordinates, all_edges, strict=True):
        bins, count = bins_of(x, edges), len(edges) - 1
        cells = binary(ops.ADD, binary(ops.MULTIPLY, cells, count), bins)
        for bound in (binary(ops.LESS, -1, bins), binary(ops.LESS, bins, count)):
            is_inside = logical(ops.BITWISE_AND, is_inside, bound)
    return where(is_inside, cells, -1)


def _float_starts(edges: Array, dtype: DType) -> Array:
    """The least value in each bin, and then the least beyond the last bin."""
    with np.errstate(over="ignore"):
        starts = edges.astype(dtype.dtype)
        is_short = starts < edges
        is_short[-1] = starts[-1] <= edges[-1]
        starts[is_short] = np.nextafter(starts[is_short], np.inf)
    if edges[-1] == np.inf:
        starts[-1] = np.nan  # The one value that sorts later.
    return starts


def _integer_starts(edges: Array, dtype: DType) -> Array:
    """As for floats, less those that no value of the dtype reaches."""
    low, high = INT_RANGE[dtype]
    *inner, last = (min(max(edge, low - 1), high + 1) for edge in edges.tolist())
    starts = [*map(math.ceil, inner), math.floor(last) + 1]
    return np.array([max(start, low) for start in starts if start <= high], dtype.dtype)


def totals(bins: Node, count: int, weights: Node | None) -> Node:
    """For each of `count` bins, the sum of its weights, or else how many values it has as int32."""
    amounts = weights or constant(1, int32)
    check_size((count,), amounts.dtype.itemsize, bins.device)
    return accumulate_at(ops.ADD, constant(0, amounts.dtype, (count,), bins.device), bins, amounts)
