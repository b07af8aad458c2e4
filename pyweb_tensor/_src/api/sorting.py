"""Sorting, searching and sets."""

from collections.abc import Callable, Iterable
from math import prod
from typing import Any, Literal, NamedTuple, overload

from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions import gather, reductions, sorting, views
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.elementwise import compare, relu
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.scans import scan
from pyweb_tensor._src.graph.functions.scatter import scatter
from pyweb_tensor._src.graph.node import Node, binary, cast, constant, imag, real, unary, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import as_axis, as_ints
from pyweb_tensor._src.graph.view import View
from pyweb_tensor._src.runtime.eager import flatnonzero
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.pairing import compared, paired
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike

# Sorting, and searching in sorted values. Every sort is stable, and puts NaN last.

_Sort = Callable[[Node, bool], Node]  # Takes rows, and whether to descend.
_KINDS = ("quicksort", "mergesort", "heapsort", "stable")


def _along(name: str, routine: _Sort, x: Node, axis: int | None, descending: bool) -> Node:
    if axis is None:
        return routine(views.flattened(x), descending)
    axis = as_axis(name, axis, x.shape)
    return sorting.swap_last(routine(sorting.swap_last(x, axis), descending), axis)


def _check_options(name: str, kind: Any, kinds: tuple[str, ...], order: Any) -> None:
    # NumPy knows a sort by its first letter.
    if kind is not None and str(kind)[:1].lower() not in [known[0] for known in kinds]:
        raise ValueError(f"{name}: kind has to be one of {kinds}, got {kind!r}")
    if order is not None:
        raise ValueError(f"{name}: tensors have no fields to order by, got {order!r}; use lexsort")


def _tensor(x: Node) -> Tensor:
    return wrap(views.copy(x))


def _indices(positions: Node) -> Tensor:
    return _tensor(cast(positions, dtypes.defaults.integer))


def sort(
    x: ArrayLike,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Tensor:
    """A sorted copy, along an axis or flattened. NaN is last in both directions.

    Complex values go by their real parts, and then their imaginary ones. Every `kind` is stable.
    """
    _check_options("sort", kind, _KINDS, order)
    return _tensor(_along("sort", sorting.sort, node(x), axis, descending))


def argsort(
    x: ArrayLike,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Tensor:
    """The indices that sort along an axis. Equal values keep their order, in both directions."""
    _check_options("argsort", kind, _KINDS, order)
    values = node(x)
    values = views.reshape(values, values.shape or (1,))
    return _indices(_along("argsort", sorting.argsort, values, axis, descending))


def sort_complex(a: ArrayLike) -> Tensor:
    """The values as complex numbers, sorted along the last axis."""
    values = as_tensor(a)
    return sort(values).astype(dtypes.complex_dtype(values.dtype))


def _partitioned(name: str, routine: _Sort, x: Node, kth: Any, axis: int | None) -> Node:
    length = x.size if axis is None else x.shape[as_axis(name, axis, x.shape)]
    for k in as_ints(name, kth):
        if x.size and not -length <= k < length:
            raise ValueError(f"{name}: kth {k} is out of range for {length} elements")
    return _along(name, routine, x, axis, False)


def partition(
    a: ArrayLike,
    kth: ArrayLike,
    axis: int | None = -1,
    kind: str = "introselect",
    order: None = None,
) -> Tensor:
    """A copy with element `kth` in its sorted place, the smaller ones before it. It is sorted."""
    _check_options("partition", kind, ("introselect",), order)
    return _tensor(_partitioned("partition", sorting.sort, node(a), kth, axis))


def argpartition(
    a: ArrayLike,
    kth: ArrayLike,
    axis: int | None = -1,
    kind: str = "introselect",
    order: None = None,
) -> Tensor:
    """The indices that `partition` the values, which here are those that sort them."""
    _check_options("argpartition", kind, ("introselect",), order)
    return _indices(_partitioned("argpartition", sorting.argsort, node(a), kth, axis))


def lexsort(keys: Iterable[ArrayLike], axis: int = -1) -> Tensor:
    """The indices that sort by the last key, with ties broken by the one before it, and so on."""
    columns = [node(key) for key in keys]
    if not columns:
        raise TypeError("lexsort: needs at least one key")
    shape = columns[0].shape
    if any(column.shape != shape for column in columns):
        shapes = [column.shape for column in columns]
        raise ShapeError(f"lexsort: the keys have shapes {shapes}; all must be the same")
    axis = as_axis("lexsort", axis, shape or (1,))
    order = sorting.lexsort(
        [sorting.swap_last(views.reshape(c, shape or (1,)), axis) for c in columns]
    )
    return _indices(views.reshape(sorting.swap_last(order, axis), shape))


def searchsorted(
    x1: ArrayLike, x2: ArrayLike, /, side: str = "left", sorter: ArrayLike | None = None
) -> Tensor:
    """Where each of `x2` would go in the sorted 1-D `x1`: before equal values, or to their right.

    `sorter` has the indices that sort `x1`, if it is not sorted itself.
    """
    table, values = compared(x1, x2)
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: side has to be 'left' or 'right', got {side!r}")
    if len(table.shape) != 1:
        raise ShapeError(f"searchsorted: the sorted values have to be 1-D, got {table.shape}")
    if sorter is not None:
        order = node(sorter)
        if order.shape != table.shape:
            raise ShapeError(f"searchsorted: sorter has shape {order.shape}, not {table.shape}")
        table = gather.take(table, order, 0)
    return _indices(sorting.search(table, values, side))


def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Tensor:
    """The number of each value's bin. The edges rise or fall; `right` closes bins on the right."""
    values, edges = compared(x, bins)
    if "c" in (values.dtype.kind, edges.dtype.kind):
        raise DTypeError("digitize is not defined for complex values; use abs() or .real first")
    if len(edges.shape) != 1:
        raise ShapeError(f"digitize: bins has to be 1-D, got shape {edges.shape}")
    side, count = "left" if right else "right", edges.size
    if count < 2:
        return _indices(sorting.search(edges, values, side))
    keys = unary(ops.ORDER_KEY, edges)
    earlier, later = (views.view_of(keys, View((count - 1,), (1,), start)) for start in (0, 1))
    rises = reductions.any_(binary(ops.LESS, earlier, later), None, False)
    falls = reductions.any_(binary(ops.LESS, later, earlier), None, False)
    rising = where(falls, views.flipped(edges, 0), edges)
    found = sorting.search(rising, values, side)
    found = reductions.guard(
        where(falls, binary(ops.SUBTRACT, count, found), found),
        binary(ops.BITWISE_AND, rises, falls),
        lambda _: ValueError("digitize: bins must be monotonically increasing or decreasing"),
    )
    return _indices(found)


# Finding equal values by sorting them.


def _differ(a: Node, b: Node) -> Node:
    """Like `a != b`, but NaNs are equal, and no subnormal passes for zero."""
    if a.dtype.kind != "c":
        return binary(ops.NOT_EQUAL, unary(ops.ORDER_KEY, a), unary(ops.ORDER_KEY, b))
    either = binary(ops.BITWISE_OR, _differ(real(a), real(b)), _differ(imag(a), imag(b)))
    return where(binary(ops.BITWISE_AND, unary(ops.ISNAN, a), unary(ops.ISNAN, b)), False, either)


@composite(1)
def _run_starts(rows: Node) -> Node:
    """Whether each element of sorted rows is the first of its value."""
    column = iota(rows.shape[-1:], rows.device)
    previous = sorting.pick_in_rows(rows, relu(binary(ops.SUBTRACT, column, 1)))
    return binary(ops.BITWISE_OR, binary(ops.EQUAL, column, 0), _differ(rows, previous))


@composite(2)
def _run_numbers(starts: Node, order: Node) -> Node:
    """The run that each element is in, counting from 0, at its place before `order` sorted it."""
    counted = scan(ops.ADD, cast(starts, dtypes.int32), len(starts.shape) - 1)
    places = (
        sorting.pick_in_rows(iota(order.shape, order.device), order) if order.shape[:-1] else order
    )
    return scatter(counted, places, counted - 1, are_distinct=True)


@composite(2)
def _run_lengths(starts: Node, end: Node) -> Node:
    following = iota(starts.shape, starts.device) + 1
    ends = sorting.pick(starts, following.apply(ops.MINIMUM, starts.size - 1))
    return where(following < starts.size, ends, end) - starts


def _column_keys(x: Node) -> Node:
    """One number for each column of a matrix, which orders as the column does from the top down.

    Each round ranks every row and packs pairs of ranks, so a tall matrix takes few sorts.
    """
    count, length = x.shape
    wide = dtypes.uint32 if length <= 2**16 else dtypes.uint64
    if not x.size:
        return constant(0, dtypes.uint32, (length,), x.device)
    while count > 1:
        order = sorting.argsort(x)
        ranks = cast(_run_numbers(_run_starts(sorting.pick_in_rows(x, order)), order), wide)
        if count % 2:
            ranks = views.concatenate("unique", [ranks, constant(0, wide, (1, length))], 0)
        count = (count + 1) // 2
        major, minor = (
            views.view_of(ranks, View((count, length), (2 * length, 1), start))
            for start in (0, length)
        )
        x = binary(ops.ADD, binary(ops.MULTIPLY, major, length), minor)
    return views.reshape(x, (length,))


def _membership(x: Node, among: Node) -> Node:
    if not among.size:
        return constant(False, dtypes.bool_, x.shape, x.device)
    table = sorting.sort(views.flattened(among))
    dtype = sorting.exact_dtype(x.dtype, table.dtype)
    if dtype.kind == "f" and "f" not in (x.dtype.kind, table.dtype.kind):
        # No dtype holds both uint64 and signed values, and the negative ones cannot match.
        after = sorting.search(
            cast(relu(table), dtypes.uint64), cast(relu(x), dtypes.uint64), "right"
        )
    else:
        x, table = cast(x, dtype), cast(table, dtype)
        after = sorting.search(table, x, "right")
    return compare(ops.EQUAL, x, sorting.pick(table, relu(binary(ops.SUBTRACT, after, 1))))


# Distinct values and sets. Results are sorted, and finding their size takes a blocking read.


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


def _slice_keys(x: Node, axis: int) -> tuple[Node, Node]:
    """For each slice along an axis: a key that orders it, and whether it has a NaN."""
    others = [dim for dim in range(len(x.shape)) if dim != axis]
    moved = views.permuted(x, [*others, axis])
    columns = views.reshape(moved, (prod(moved.shape[:-1]), moved.shape[-1]))
    return _column_keys(columns), reductions.any_(unary(ops.ISNAN, columns), 0, False)


@overload
def unique(
    ar: ArrayLike, return_index: Literal[False] = ..., return_inverse: Literal[False] = ...,
    return_counts: Literal[False] = ..., axis: int | None = ..., *, equal_nan: bool = ...,
    sorted: bool = ...,
) -> Tensor: ...  # fmt: skip
@overload
def unique(
    ar: ArrayLike, return_index: bool = ..., return_inverse: bool = ..., return_counts: bool = ...,
    axis: int | None = ..., *, equal_nan: bool = ..., sorted: bool = ...,
) -> tuple[Tensor, ...]: ...  # fmt: skip
def unique(
    ar: ArrayLike,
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
    keys, has_nan = _slice_keys(values, axis or 0) if by_slices else (views.flattened(values), None)
    if by_slices or return_index or return_inverse:
        order = sorting.argsort(keys)
        ranked = sorting.pick(keys, order)
    else:
        ranked = sorting.sort(keys)
    is_first = _run_starts(ranked)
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
        inverse = _run_numbers(is_first, order)
        results.append(_indices(inverse if by_slices else views.reshape(inverse, values.shape)))
    if return_counts:
        results.append(_indices(_run_lengths(starts, constant(keys.size, dtypes.int32))))
    return tuple(results) if len(results) > 1 else results[0]


def unique_all(x: ArrayLike, /) -> UniqueAllResult:
    """`values`, `indices`, `inverse_indices` and `counts`, as in `unique`. NaNs are distinct."""
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def unique_counts(x: ArrayLike, /) -> UniqueCountsResult:
    """The distinct `values` and their `counts`. NaNs are distinct."""
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: ArrayLike, /) -> UniqueInverseResult:
    """The distinct `values`, and the `inverse_indices` that rebuild `x`. NaNs are distinct."""
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: ArrayLike, /) -> Tensor:
    """The distinct values. NaNs are distinct."""
    return unique(x, equal_nan=False)


def isin(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Tensor:
    """Whether each of `x1` occurs in `x2`. It needs no read, and always works by sorting."""
    if kind not in (None, "sort", "table"):
        raise ValueError(f"isin: kind has to be None, 'sort' or 'table', got {kind!r}")
    found = _membership(*compared(x1, x2))
    return _tensor(unary(ops.INVERT, found) if invert else found)


def _distinct(x: Node, assume_unique: bool = False) -> Node:
    return views.flattened(x) if assume_unique else node(unique(_tensor(x)))


def _missing(x: Node, among: Node) -> Node:
    return sorting.pick(x, flatnonzero(unary(ops.INVERT, _membership(x, among))))


def union1d(ar1: ArrayLike, ar2: ArrayLike) -> Tensor:
    """The distinct values that are in either."""
    return _tensor(
        _distinct(views.concatenate("union1d", [views.flattened(x) for x in paired(ar1, ar2)], 0))
    )


@overload
def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = ..., return_indices: Literal[False] = ...
) -> Tensor: ...
@overload
def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = ..., return_indices: bool = ...
) -> tuple[Tensor, Tensor, Tensor]: ...
def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """The distinct values that are in both; on request, with where they first occur in each."""
    first, second = map(views.flattened, paired(ar1, ar2))
    values, places = map(node, unique(_tensor(first), return_index=True))
    kept = flatnonzero(_membership(values, second))
    values = sorting.pick(values, kept)
    common = _tensor(cast(values, dtypes.promote(first.dtype, second.dtype)))
    if not return_indices:
        return common
    order = sorting.argsort(second)
    in_second = sorting.pick(order, sorting.search(sorting.pick(second, order), values, "left"))
    return common, _indices(sorting.pick(places, kept)), _indices(in_second)


def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Tensor:
    """The distinct values of `ar1` that are not in `ar2`. With `assume_unique`, in their order."""
    first, second = paired(ar1, ar2)
    return _tensor(_missing(_distinct(first, assume_unique), second))


def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Tensor:
    """The distinct values that are in just one of the two."""
    first, second = (_distinct(x, assume_unique) for x in paired(ar1, ar2))
    both = views.concatenate("setxor1d", [_missing(first, second), _missing(second, first)], 0)
    return _tensor(sorting.sort(both))
