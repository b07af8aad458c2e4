"""Writing and accumulating at computed positions: int32, and skipped if outside the base.

A position counts elements of the flat base or, given the shape of a `row`, whole rows of it.
"""

from collections.abc import Callable
from math import prod
from typing import Any

from pyweb_tensor._src.graph.dtypes import float32, int32, int64, uint64
from pyweb_tensor._src.graph.functions import views
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.elementwise import clip
from pyweb_tensor._src.graph.functions.scans import chunk_bytes, in_whole_words
from pyweb_tensor._src.graph.node import Composite, Node, apply, binary, cast, regardless_of
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.routines import (
    ACCUMULATE_ATOMIC,
    ACCUMULATE_SORTED,
    ACCUMULATE_UNSORTED,
    ALWAYS_STORED,
    ARGSORT,
    FEW_POSITIONS,
    SCATTER,
)
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.view import View

# Wider rows have few positions to sort. And atomic floats take time and memory for all of the base.
MAX_ATOMIC_WIDTH = 8
SMALL_BASE = 2**16
_ATOMIC_OPS = (ops.ADD, ops.MAXIMUM, ops.MINIMUM)


def _by_sorting(base: Node, positions: Node, values: Node, arg: tuple[Any, int]) -> Node:
    order = apply(ARGSORT, (positions,), positions.shape, int32)
    return apply(ACCUMULATE_SORTED, (base, positions, values, order), base.shape, base.dtype, arg)


def _unsorted(base: Node, positions: Node, values: Node, arg: tuple[Any, int]) -> Node | None:
    combine, width = arg
    if base.dtype is float32:
        is_dense = base.size <= max(2 * positions.size * width, SMALL_BASE)
        has_atomics = combine in _ATOMIC_OPS and is_dense and width <= MAX_ATOMIC_WIDTH
    else:
        has_atomics = combine is ops.ADD and base.dtype in (int64, uint64)
    if positions.size > FEW_POSITIONS and not has_atomics:
        return None
    return apply(ACCUMULATE_UNSORTED, (base, positions, values), base.shape, base.dtype, arg)


# (base, 1-D positions, values), in place. arg: (combine, width).
ACCUMULATE = Composite("accumulate", _by_sorting, fused_lowering=_unsorted)
ACCUMULATE.in_place = True
ALWAYS_STORED.add(ACCUMULATE)


def fitted(values: Node, shape: Shape) -> Node:
    """The values broadcast to `shape` as an assignment does, which drops leading axes of size 1."""
    return views.broadcast_to(views.assignable(values, shape), shape)


def scatter(
    base: Node, positions: Node, values: Node, are_distinct: bool = False, row: Shape = ()
) -> Node:
    """`base` with the values written at the positions. Where one repeats, the last value stays."""

    def written(part: Node, places: Node, values: Node, width: int) -> Node:
        return apply(SCATTER, (part, places, values), part.shape, part.dtype, (are_distinct, width))

    return _in_pieces(written, base, positions, cast(values, base.dtype), row)


def accumulate_at(
    combine: ops.Elementwise, base: Node, positions: Node, values: Node, row: Shape = ()
) -> Node:
    """`base` with each value, in its dtype, combined into the element at its position.

    `combine` is as for `scan`. The result is the same on every run.
    """
    combine, dtype = in_whole_words(combine, base.dtype)
    is_atomic = dtype._compute_type in "ui" and combine in _ATOMIC_OPS

    def accumulated(part: Node, places: Node, values: Node, width: int) -> Node:
        if is_atomic:
            sources = (part, _of_elements(places, (width,), part.size), values)
            return apply(ACCUMULATE_ATOMIC, sources, part.shape, dtype, combine)
        sources = (part, views.flattened(places), values)
        return apply(ACCUMULATE, sources, part.shape, dtype, (combine, width))

    values = cast(cast(values, base.dtype), dtype)
    return cast(_in_pieces(accumulated, cast(base, dtype), positions, values, row), base.dtype)


def _of_elements(positions: Node, row: Shape, size: int) -> Node:
    """The positions of each row's elements, in a base of `size` elements."""
    if row == (1,):
        return positions
    rows = views.reshape(clip(positions, -1, size // prod(row)), positions.shape + (1,) * len(row))
    return binary(ops.ADD, binary(ops.MULTIPLY, rows, prod(row)), iota(row))


def _in_pieces(
    change: Callable[[Node, Node, Node, int], Node],
    base: Node,
    positions: Node,
    values: Node,
    row: Shape,
) -> Node:
    """`change(base, positions, values, width)`, on as much at a time as the device can bind.

    It gets either a 0-d value, or a row for each position.
    """
    every, width = fitted(values, positions.shape + row), prod(row)
    if not every.size:
        return regardless_of(base, values)
    values = views.reshape(values, ()) if values.size == 1 else every
    step = chunk_bytes("assignment", base, positions, values) // max(base.dtype.itemsize, 4)
    if width > step:
        positions, width = _of_elements(positions, row, base.size), 1
    step -= step % width

    def piece(x: Node, start: int, count: int = step) -> View:
        return View((min(count, x.size - start),), (1,), start)

    for first in range(0, every.size, step):
        places, some = positions, values
        if every.size > step:
            places = views.view_of(positions, piece(positions, first // width, step // width))
            some = views.view_of(values, piece(values, first)) if values.shape else values
        if 0 < base.size <= step:
            base = change(base, places, some, width)
            continue
        for start in range(0, base.size, step):
            part = views.view_of(base, piece(base, start))
            part = change(part, binary(ops.SUBTRACT, places, start // width), some, width)
            base = views.update(base, piece(base, start), part)
    return base
