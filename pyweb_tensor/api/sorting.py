"""Sorting, and searching in sorted values. Every sort is stable, and puts NaN last."""

from collections.abc import Callable
from typing import Any

from pyweb_tensor.core.dtypes import complex_dtype, defaults
from pyweb_tensor.core.errors import DTypeError, ShapeError
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.shapes import as_axis, as_ints
from pyweb_tensor.core.view import View
from pyweb_tensor.graph import gather, reductions, sorting
from pyweb_tensor.graph.elementwise import binary, cast, unary, where
from pyweb_tensor.graph.guarded import guard
from pyweb_tensor.graph.views import flattened, reshape, view_of
from pyweb_tensor.handle.base import node
from pyweb_tensor.handle.pairing import compared
from pyweb_tensor.handle.tensor import Tensor, as_tensor, deliver
from pyweb_tensor.ops import elementwise as ops

__all__ = [
    "argpartition",
    "argsort",
    "digitize",
    "lexsort",
    "partition",
    "searchsorted",
    "sort",
    "sort_complex",
]

_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")


def _along(
    name: str, routine: Callable[[Node, bool], Node], x: Node, axis: int | None, descending: bool
) -> Node:
    if axis is None:
        return routine(flattened(x), descending)
    axis = as_axis(name, axis, x.shape)
    return sorting.swap_last(routine(sorting.swap_last(x, axis), descending), axis)


def _check_options(name: str, kind: Any, kinds: tuple[str | None, ...], order: Any) -> None:
    if kind not in kinds:
        raise ValueError(f"{name}: kind has to be one of {kinds}, got {kind!r}")
    if order is not None:
        raise ValueError(f"{name}: tensors have no fields to order by, got {order!r}; use lexsort")


def _indices(name: str, positions: Node) -> Tensor:
    return deliver(name, cast(positions, defaults.integer), None)


def sort(
    x: Any,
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
    return deliver("sort", _along("sort", sorting.sort, node(x), axis, descending), None)


def argsort(
    x: Any,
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
    values = reshape(values, values.shape or (1,))
    return _indices("argsort", _along("argsort", sorting.argsort, values, axis, descending))


def sort_complex(a: Any) -> Tensor:
    """The values as complex numbers, sorted along the last axis."""
    values = as_tensor(a)
    return sort(values).astype(complex_dtype(values.dtype))


def _check_partition(name: str, x: Node, kth: Any, axis: int | None) -> None:
    length = x.size if axis is None else x.shape[as_axis(name, axis, x.shape)]
    for k in as_ints(name, kth):
        if x.size and not -length <= k < length:
            raise ValueError(f"{name}: kth {k} is out of range for {length} elements")


def partition(
    a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Tensor:
    """A copy with element `kth` in its sorted place, the smaller ones before it. It is sorted."""
    values = node(a)
    _check_options("partition", kind, ("introselect",), order)
    _check_partition("partition", values, kth, axis)
    return deliver("partition", _along("partition", sorting.sort, values, axis, False), None)


def argpartition(
    a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Tensor:
    """The indices that `partition` the values, which here are those that sort them."""
    values = node(a)
    _check_options("argpartition", kind, ("introselect",), order)
    _check_partition("argpartition", values, kth, axis)
    return _indices("argpartition", _along("argpartition", sorting.argsort, values, axis, False))


def lexsort(keys: Any, axis: int = -1) -> Tensor:
    """The indices that sort by the last key, with ties broken by the one before it, and so on."""
    columns = [node(key) for key in keys]
    if not columns:
        raise TypeError("lexsort: needs at least one key")
    shape = columns[0].shape
    if any(column.shape != shape for column in columns):
        shapes = [column.shape for column in columns]
        raise ShapeError(f"lexsort: the keys have shapes {shapes}; all must be the same")
    axis = as_axis("lexsort", axis, shape or (1,))
    order = sorting.lexsort([sorting.swap_last(reshape(c, shape or (1,)), axis) for c in columns])
    return _indices("lexsort", reshape(sorting.swap_last(order, axis), shape))


def searchsorted(x1: Any, x2: Any, /, side: str = "left", sorter: Any = None) -> Tensor:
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
    return _indices("searchsorted", sorting.search(table, values, side))


def digitize(x: Any, bins: Any, right: bool = False) -> Tensor:
    """The number of each value's bin. The edges rise or fall; `right` closes bins on the right."""
    values, edges = compared(x, bins)
    if "c" in (values.dtype.kind, edges.dtype.kind):
        raise DTypeError("digitize is not defined for complex values; use abs() or .real first")
    if len(edges.shape) != 1:
        raise ShapeError(f"digitize: bins has to be 1-D, got shape {edges.shape}")
    side, count = "left" if right else "right", edges.size
    if count < 2:
        return _indices("digitize", sorting.search(edges, values, side))
    keys = unary(ops.ORDER_KEY, edges)
    earlier, later = (view_of(keys, View((count - 1,), (1,), start)) for start in (0, 1))
    rises = reductions.any_(binary(ops.LESS, earlier, later), None, False)
    falls = reductions.any_(binary(ops.LESS, later, earlier), None, False)
    rising = where(falls, view_of(edges, View((count,), (-1,), count - 1)), edges)
    found = sorting.search(rising, values, side)
    found = guard(
        where(falls, binary(ops.SUBTRACT, count, found), found),
        binary(ops.BITWISE_AND, rises, falls),
        lambda _: ValueError("digitize: bins must be monotonically increasing or decreasing"),
    )
    return _indices("digitize", found)
