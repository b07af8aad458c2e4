"""Sorting, order statistics, searching and counting. Sorts are stable, with NaN the largest."""

# mypy: disable-error-code="override, assignment"

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from operator import index
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import float32, float64, int32
from pyweb_tensor._src.graph.errors import AxisError, DTypeError, ShapeError
from pyweb_tensor._src.graph.functions import reductions, sorting
from pyweb_tensor._src.graph.functions.elementwise import clip
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.ranges import coordinate
from pyweb_tensor._src.graph.functions.scans import scan, span
from pyweb_tensor._src.graph.functions.scatter import accumulate_at
from pyweb_tensor._src.graph.functions.views import reshape, untracked
from pyweb_tensor._src.graph.node import Node, cast, constant, result_dtype, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.runtime.eager import extremes
from pyweb_tensor._src.tensor.handle import node_of, operand
from pyweb_tensor.torch import return_types
from pyweb_tensor.torch._base import TensorBase
from pyweb_tensor.torch._ops.indexing import pick_along
from pyweb_tensor.torch._ops.joining import cat
from pyweb_tensor.torch._ops.promotion import as_long, narrowed, widened
from pyweb_tensor.torch._ops.reductions import found_at
from pyweb_tensor.torch._ops.table import (
    Number,
    Tensor,
    along,
    as_dim,
    floats,
    function,
    named,
    op,
    ranked,
    seen,
    wrap,
)

__all__ = [
    "argsort", "bincount", "bucketize", "histc", "histogram", "histogramdd", "isin", "kthvalue",
    "median", "mode", "msort", "nanmedian", "nanquantile", "quantile", "searchsorted", "sort",
    "topk", "unique", "unique_consecutive",
]  # fmt: skip


def _order(name: str, x: Node, at: int, descending: bool = False, count: int | None = None) -> Node:
    if x.dtype.kind == "c":
        raise DTypeError(f"{name}: complex numbers have no order; use .abs() or .real first")
    return _positions_in_order(narrowed(x), at, bool(descending), count)


@composite(1)
def _positions_in_order(x: Node, at: int, descending: bool, count: int | None) -> Node:
    keys = sorting.swap_last(x, at).apply(ops.ORDER_KEY)
    return sorting.swap_last(sorting.argsort(~keys if descending else keys, count=count), at)


def _filled(name: str, input: Tensor, dim: int) -> tuple[Node, int]:
    x, at = along(name, input, dim)
    if not x.shape[at]:
        raise AxisError(f"{name}: shape {x.shape} has no elements along dim {dim}")
    return x, at


@op
def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False
) -> Tensor:
    """The positions that sort the values."""
    order = _order("argsort", *along("argsort", input, dim), descending)
    return as_long(reshape(order, (*input.shape,)))


@op
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False
) -> return_types.sort:
    """The sorted values, and where each was."""
    order = _order("sort", *along("sort", input, dim), descending)
    return return_types.sort(*found_at(input, dim, order))


@op
def msort(input: Tensor) -> Tensor:
    """The values, sorted along the first dimension."""
    return sort(input, 0).values


@op
def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> return_types.topk:
    """The `k` largest or smallest values, always in order, and where each is."""
    x, at = along("topk", input, dim)
    if not 0 <= k <= x.shape[at]:
        raise ShapeError(f"topk: k is {k}, out of range for a dimension of size {x.shape[at]}")
    if k == 1 and largest:
        return return_types.topk(*found_at(input, dim, reductions.argmax(x, at, True)))
    places = _order("topk", x, at, largest, index(k))
    return return_types.topk(*found_at(input, dim, places))


@op
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> return_types.kthvalue:
    """The `k`-th smallest value, counting from 1, and where it is."""
    x, at = _filled("kthvalue", input, dim)
    if not 1 <= k <= x.shape[at]:
        raise ShapeError(f"kthvalue: k is {k}, out of range for a dimension of size {x.shape[at]}")
    places = span(_order("kthvalue", x, at, count=index(k)), at, k - 1, k)
    return return_types.kthvalue(*found_at(input, dim, places, keepdim))


def _middle(name: str, input: Tensor, dim: int | None, keepdim: bool) -> Any:
    if dim is None:
        if not input.numel():
            return input.new_full((), float("nan") if input.is_floating_point() else 0)
        flat = input.flatten()
        value = wrap(_middle(name, flat.detach(), 0, False)[0])
        # The maximum of the values that equal it, which then share its gradient.
        is_same = (flat == value) | (flat.isnan() & value.isnan())
        return flat.where(is_same, -float("inf")).amax() if input.requires_grad else value
    x, at = _filled(name, input, dim)
    order, is_nan = _order(name, x, at), x.apply(ops.ISNAN)
    count = reductions.sum_(~is_nan, at, True, int32)
    rank = clip(count - 1, 0, None).apply(ops.RIGHT_SHIFT, 1)
    if name == "median":  # The first NaN, if there is one.
        rank = where(count < x.shape[at], count, rank)
    return getattr(return_types, name)(*found_at(input, dim, pick_along(order, rank, at), keepdim))


@op
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower middle value; along a dimension, with its position."""
    return _middle("median", input, dim, keepdim)


@op
def nanmedian(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """`median` of the values that are not NaN."""
    return _middle("nanmedian", input, dim, keepdim)


@op
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> return_types.mode:
    """The smallest of the commonest values, and its last position."""
    x, at = _filled("mode", input, dim)
    order, place = _order("mode", x, at), coordinate(x.shape, at, x.device)
    ranked_values = pick_along(untracked(x), order, at)
    repeats = ranked_values.equals(pick_along(ranked_values, clip(place - 1, 0, None), at))
    run = place - scan(ops.MAXIMUM, where(repeats, 0, place), at)
    last = pick_along(order, reductions.argmax(run, at, True), at)
    return return_types.mode(*found_at(input, dim, last, keepdim))


def _quantiles(name: str, doc: str) -> Callable[..., Tensor]:
    def define(
        input: Tensor,
        q: Tensor | float,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        interpolation: str = "linear",
    ) -> Tensor:
        floats(name, input, kinds="f")
        rounding = {"lower": "floor", "higher": "ceil", "nearest": "round"}.get(interpolation)
        if not rounding and interpolation not in ("linear", "midpoint"):
            raise ShapeError(f"{name}: there is no interpolation {interpolation!r}")
        shares = wrap(cast(operand(q), node_of(input).dtype))
        ranked(name, shares, 0, 1)
        if not input.numel() or (not isinstance(q, pw.Tensor) and not 0 <= q <= 1):
            raise ShapeError(f"{name}: needs elements and q in [0, 1], got {input.shape} and {q}")
        at = as_dim(name, dim or 0, input.ndim)
        rows = input.flatten() if dim is None or not input.ndim else input.movedim(at, -1)
        rows, count = sort(rows).values, (~rows.isnan()).sum(-1, True)
        ranks = shares.flatten() * (count - 1).clamp(0)
        if name == "quantile":
            ranks = ranks.where(count == rows.size(-1), rows.size(-1) - 1)
        found = rows.gather(-1, getattr(ranks, rounding or "floor")().int())
        if not rounding:
            weight = ranks - ranks.floor() if interpolation == "linear" else 0.5
            found = found.lerp(rows.gather(-1, ranks.ceil().int()), weight)
        kept = [*input.shape] if dim is not None else [1] * input.ndim
        kept[at : at + 1] = [1] * bool(input.ndim)
        return found.movedim(-1, 0).reshape(
            shares.shape + (tuple(kept) if keepdim else rows.shape[:-1])
        )

    return op(named(define, name, doc))


quantile = _quantiles("quantile", "The values below which the shares `q` of the elements are.")
nanquantile = _quantiles("nanquantile", "`quantile` of the values that are not NaN.")


@op
def searchsorted(
    sorted_sequence: Tensor,
    input: Tensor | Number,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go in a sorted vector, or in its own row of sorted rows."""
    if side not in (None, "left", "right") or (right and side == "left"):
        raise ShapeError(f"searchsorted: cannot search with side={side!r} and right={right}")
    right = right or side == "right"
    table = node_of(sorted_sequence if sorter is None else sorted_sequence.gather(-1, sorter))
    dtype = result_dtype(table, operand(input))
    table, values = cast(untracked(table), dtype), untracked(cast(operand(input), dtype))
    if len(table.shape) == 1:
        found = sorting.search(table, values, "right" if right else "left")
    elif not table.shape or table.shape[:-1] != values.shape[:-1]:
        raise ShapeError(f"searchsorted: rows of {table.shape} do not fit {values.shape}")
    else:
        rows = reshape(table, (*table.shape[:-1], 1, table.shape[-1])).apply(ops.ORDER_KEY)
        keys = reshape(values, (*values.shape, 1)).apply(ops.ORDER_KEY)
        found = reductions.sum_(rows <= keys if right else rows < keys, -1, False, int32)
    return found if out_int32 else as_long(found)


@function
def bucketize(
    input: Tensor | Number, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """The bucket of each value."""
    ranked("bucketize", boundaries, 1)
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


@function
def isin(
    elements: Tensor | Number,
    test_elements: Tensor | Number,
    *,
    assume_unique: bool = False,
    invert: bool = False,
) -> Tensor:
    """Whether each element is among the test elements."""
    a, b = operand(elements), operand(test_elements)
    dtype = result_dtype(a, b)
    found, wanted = (wrap(untracked(cast(x, dtype))) for x in (a, b))
    return pw.isin(found, wanted, invert=invert)


@op
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct values, always in order. It waits for the device."""
    x = input.detach()
    found: Any = pw.unique(x, False, return_inverse, return_counts, dim, equal_nan=False)
    if not isinstance(found, tuple):
        return found
    parts = [*found]
    if return_inverse:
        parts[1] = parts[1].reshape(input.shape if dim is None else -1)
    return tuple(parts)


@op
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """The first of each run of equal values. It waits for the device."""
    x, at = (input.detach().flatten(), 0) if dim is None else (input.detach(), dim)
    rows = x.movedim(at, 0)
    differs = (rows[1:] != rows[:-1]).unsqueeze(-1).flatten(1).any(1)
    is_first = cat([differs.new_ones(min(len(rows), 1)), differs])
    starts = is_first.nonzero()[:, 0]
    parts = [x.index_select(at, starts)]
    if return_inverse:
        parts.append((is_first.cumsum(0) - 1).reshape(input.shape if dim is None else len(rows)))
    if return_counts:
        parts.append(cat([starts, starts.new_full((1,), len(rows))]).diff())
    return tuple(parts) if len(parts) > 1 else parts[0]


@op
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each integer occurs, or the sum of its weights. It waits for the device."""
    if input.dtype.kind not in "iu" or input.ndim != 1 or minlength < 0:
        raise ShapeError(f"bincount: needs a vector of integers, got {input.dtype} {input.shape}")
    least, most = extremes(node_of(input)) if len(input) else (0, -1)
    if least < 0:
        raise ShapeError(f"bincount: only takes integers from 0 up, got {least}")
    size = max(int(most) + 1, minlength)
    if weights is None or not len(input):
        ones = input.new_ones((), dtype=int32).expand(len(input))
        return ones.new_zeros(size).index_add(0, input, ones).long()
    weights = weights.detach().to(weights.dtype if weights.dtype == float32 else float64)
    return weights.new_zeros(size).index_add(0, input, weights)


@op
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """The counts in equal bins from `min` to `max`, or if those are equal, over the data."""
    x = widened(untracked(floats("histc", input, kinds="fiu")))
    if min == max and x.size:
        min, max = extremes(x).tolist()
    low, high = (min - 1, max + 1) if min == max else (min, max)
    if bins < 1 or not -math.inf < low < high < math.inf:
        raise ShapeError(f"histc: cannot cut the range from {min} to {max} into {bins} bins")
    inside = (x <= high) & (x.like(low) <= x)
    return cast(_counts(inside, (x - low) * bins / (high - low), index(bins)), node_of(input).dtype)


@composite(2)
def _counts(is_inside: Node, places: Node, bins: int) -> Node:
    found = where(is_inside, clip(cast(places, int32), 0, bins - 1), -1)
    zeros = constant(0, int32, (bins,), places.device)
    return accumulate_at(ops.ADD, zeros, found, constant(1, int32))


@op
def histogram(
    input: Tensor,
    bins: int | Tensor = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> return_types.histogram:
    """The counts in each bin, and the edges of the bins."""
    floats("histogram", input, kinds="f")
    found = pw.histogram(input.detach(), bins, range, density, weight)
    return return_types.histogram(*[x.to(input.dtype) for x in map(seen, found)])


@op
def histogramdd(
    input: Tensor,
    bins: Any,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> return_types.histogramdd:
    """`histogram` of the points along the last dimension."""
    floats("histogramdd", input, kinds="f")
    spans = None if range is None else [*zip(range[::2], range[1::2], strict=True)]
    weights = None if weight is None else weight.flatten()
    counts, edges = pw.histogramdd(input.detach().flatten(0, -2), bins, spans, density, weights)
    return return_types.histogramdd(
        seen(counts).to(input.dtype), tuple(seen(x).to(input.dtype) for x in edges)
    )


class SortingMethods(TensorBase):
    __slots__ = ()

    argsort = argsort
    bincount = bincount
    histc = histc
    histogram = histogram
    kthvalue = kthvalue
    median = median
    mode = mode
    msort = msort
    nanmedian = nanmedian
    nanquantile = nanquantile
    quantile = quantile
    sort = sort
    topk = topk
    unique = unique
    unique_consecutive = unique_consecutive
