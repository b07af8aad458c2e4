"""Sorting and searching along the last axis. Positions are int32."""

from collections.abc import Sequence

import numpy as np

from pyweb_tensor._src.graph.dtypes import HALVES, DType, as_dtype, float32, int32, promote, uint32
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.functions.views import permuted, view_of
from pyweb_tensor._src.graph.node import Node, apply, binary, cast, common_device, constant, unary
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.movement import GATHER
from pyweb_tensor._src.graph.primitives.routines import (
    ARGSORT,
    MAX_SMALLEST,
    SEARCH,
    SMALLEST,
    SORT,
)
from pyweb_tensor._src.graph.view import View, dense


def swap_last(x: Node, axis: int) -> Node:
    """`x` with `axis` and the last axis exchanged."""
    order = list(range(len(x.shape)))
    if axis == order[-1]:
        return x
    order[axis], order[-1] = order[-1], axis
    return permuted(x, order)


def pick(table: Node, positions: Node) -> Node:
    """`table.flat[positions]`, for int32 positions that are known to be in range."""
    return apply(GATHER, (table, positions), positions.shape, table.dtype, (0, table.size))


@composite(2)
def pick_in_rows(rows: Node, positions: Node) -> Node:
    """Each row's elements at its own positions. Leading axes of `positions` may be extra."""
    if len(rows.shape) > 1:
        starts = View((*rows.shape[:-1], 1), dense(rows.shape).strides)
        positions = binary(ops.ADD, positions, view_of(iota((rows.size,), rows.device), starts))
    return pick(rows, positions)


def _widened(x: Node) -> Node:
    if x.dtype.itemsize >= 4:
        return x
    return cast(x, float32 if x.dtype in HALVES else int32)


def _mirrored(x: Node) -> Node:
    """Values in the opposite order, with NaN still last. Doing it twice restores every bit."""
    return unary(ops.NEGATIVE if x.dtype.kind in "fc" else ops.INVERT, x)


def sort(x: Node, descending: bool = False) -> Node:
    if x.shape[-1] == 1:
        return x
    if descending:
        return _mirrored(sort(_mirrored(x)))
    rows = _widened(x)
    return cast(apply(SORT, (rows,), x.shape, rows.dtype), x.dtype)


def argsort(x: Node, descending: bool = False, count: int | None = None) -> Node:
    """With a `count`, only so many leading positions of each row."""
    keys = _mirrored(x) if descending else x
    if x.dtype.kind != "c" and x.dtype is not uint32:
        keys = unary(ops.ORDER_KEY, keys)  # Cheap to compare, and dtypes share its shaders.
    if count is not None and count < x.shape[-1] and count <= MAX_SMALLEST:
        return apply(SMALLEST, (keys,), (*x.shape[:-1], count), int32, count)
    order = apply(ARGSORT, (keys,), x.shape, int32)
    return order if count is None else span(order, len(x.shape) - 1, 0, min(count, x.shape[-1]))


def lexsort(keys: Sequence[Node]) -> Node:
    """The order by the last key, with ties broken by the one before it, and so on."""
    order = argsort(keys[0])
    for key in keys[1:]:
        order = pick_in_rows(order, argsort(pick_in_rows(key, order)))
    return order


def exact_dtype(a: DType, b: DType) -> DType:
    """The dtype to compare in: NumPy's, since float32 would merge integers above 2**24."""
    if (a.kind in "iu" and a.itemsize >= 4) or (b.kind in "iu" and b.itemsize >= 4):
        return as_dtype(np.promote_types(a.dtype, b.dtype))
    return promote(a, b)


def search(table: Node, values: Node, side: str) -> Node:
    """Where each value would go in a sorted 1-D table."""
    if not table.size:
        device = common_device("searchsorted", table.device, values.device)
        return constant(0, int32, values.shape, device)
    dtype = exact_dtype(table.dtype, values.dtype)
    sources = [_widened(cast(x, dtype)) for x in (table, values)]
    return apply(SEARCH, sources, values.shape, int32, side)
