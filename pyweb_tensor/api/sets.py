"""Distinct values and sets. Results are sorted, and finding their size takes a blocking read."""

from math import prod
from typing import Any, NamedTuple

from pyweb_tensor.core.dtypes import defaults, int32
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.promotion import promote
from pyweb_tensor.core.shapes import as_axis
from pyweb_tensor.core.view import View
from pyweb_tensor.graph import gather, reductions, sets, sorting
from pyweb_tensor.graph.creation import constant
from pyweb_tensor.graph.elementwise import binary, cast, unary
from pyweb_tensor.graph.scans import flatnonzero
from pyweb_tensor.graph.views import concatenate, flattened, permuted, reshape, view_of
from pyweb_tensor.handle.base import node
from pyweb_tensor.handle.pairing import compared, paired
from pyweb_tensor.handle.tensor import Tensor, deliver
from pyweb_tensor.ops import elementwise as ops

__all__ = [
    "intersect1d",
    "isin",
    "setdiff1d",
    "setxor1d",
    "union1d",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]


class UniqueAllResult(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCountsResult(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverseResult(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def _tensor(x: Node) -> Tensor:
    return deliver("unique", x, None)


def _indices(x: Node) -> Tensor:
    return _tensor(cast(x, defaults.integer))


def _slice_keys(x: Node, axis: int) -> tuple[Node, Node]:
    """For each slice along an axis: a key that orders it, and whether it has a NaN."""
    others = [dim for dim in range(len(x.shape)) if dim != axis]
    moved = permuted(x, [*others, axis])
    columns = reshape(moved, (prod(moved.shape[:-1]), moved.shape[-1]))
    return sets.column_keys(columns), reductions.any_(unary(ops.ISNAN, columns), 0, False)


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct values, or the distinct slices along an axis, always sorted.

    On request they come in a tuple with where each first occurs, the indices that rebuild `ar`
    from them, and how often each occurs. Slices that have a NaN are all distinct.
    """
    values = node(ar)
    if axis is not None:
        axis = as_axis("unique", axis, values.shape)
    by_slices = axis is not None and len(values.shape) > 1
    keys, has_nan = _slice_keys(values, axis or 0) if by_slices else (flattened(values), None)
    if by_slices or return_index or return_inverse:
        order = sorting.argsort(keys)
        ranked = sorting.pick(keys, order)
    else:
        ranked = sorting.sort(keys)
    is_first = sets.run_starts(ranked)
    if has_nan:
        is_first = binary(ops.BITWISE_OR, is_first, sorting.pick(has_nan, order))
    elif not equal_nan:
        is_first = binary(ops.BITWISE_OR, is_first, unary(ops.ISNAN, ranked))
    starts = flatnonzero(is_first)

    if by_slices:
        results = [_tensor(gather.take(values, sorting.pick(order, starts), axis or 0))]
    else:
        results = [_tensor(sorting.pick(ranked, starts))]
    if return_index:
        results.append(_indices(sorting.pick(order, starts)))
    if return_inverse:
        inverse = sets.run_numbers(is_first, order)
        results.append(_indices(inverse if by_slices else reshape(inverse, values.shape)))
    if return_counts:
        edges = concatenate("unique", [starts, constant(keys.size, int32, (1,))], 0)
        ends = view_of(edges, View(starts.shape, (1,), 1))
        results.append(_indices(binary(ops.SUBTRACT, ends, starts)))
    return tuple(results) if len(results) > 1 else results[0]


def unique_all(x: Any, /) -> UniqueAllResult:
    """`values`, `indices`, `inverse_indices` and `counts`, as in `unique`. NaNs are distinct."""
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def unique_counts(x: Any, /) -> UniqueCountsResult:
    """The distinct `values` and their `counts`. NaNs are distinct."""
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: Any, /) -> UniqueInverseResult:
    """The distinct `values`, and the `inverse_indices` that rebuild `x`. NaNs are distinct."""
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: Any, /) -> Tensor:
    """The distinct values. NaNs are distinct."""
    values: Tensor = unique(x, equal_nan=False)
    return values


def isin(
    x1: Any,
    x2: Any,
    /,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Tensor:
    """Whether each of `x1` occurs in `x2`. It needs no read, and always works by sorting."""
    if kind not in (None, "sort", "table"):
        raise ValueError(f"isin: kind has to be None, 'sort' or 'table', got {kind!r}")
    found = sets.isin(*compared(x1, x2))
    return _tensor(unary(ops.INVERT, found) if invert else found)


def _distinct(x: Node, assume_unique: bool = False) -> Node:
    return flattened(x) if assume_unique else node(unique(_tensor(x)))


def _missing(x: Node, among: Node) -> Node:
    return sorting.pick(x, flatnonzero(unary(ops.INVERT, sets.isin(x, among))))


def union1d(ar1: Any, ar2: Any) -> Tensor:
    """The distinct values that are in either."""
    return _tensor(_distinct(concatenate("union1d", [flattened(x) for x in paired(ar1, ar2)], 0)))


def intersect1d(
    ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """The distinct values that are in both; on request, with where they first occur in each."""
    first, second = map(flattened, paired(ar1, ar2))
    values, places = map(node, unique(_tensor(first), return_index=True))
    kept = flatnonzero(sets.isin(values, second))
    values = sorting.pick(values, kept)
    common = _tensor(cast(values, promote(first.dtype, second.dtype)))
    if not return_indices:
        return common
    order = sorting.argsort(second)
    in_second = sorting.pick(order, sorting.search(sorting.pick(second, order), values, "left"))
    return common, _indices(sorting.pick(places, kept)), _indices(in_second)


def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Tensor:
    """The distinct values of `ar1` that are not in `ar2`. With `assume_unique`, in their order."""
    first, second = paired(ar1, ar2)
    return _tensor(_missing(_distinct(first, assume_unique), second))


def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Tensor:
    """The distinct values that are in just one of the two."""
    first, second = (_distinct(x, assume_unique) for x in paired(ar1, ar2))
    both = concatenate("setxor1d", [_missing(first, second), _missing(second, first)], 0)
    return _tensor(sorting.sort(both))
