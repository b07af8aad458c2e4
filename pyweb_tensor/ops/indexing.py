"""Routines that scan, and that write at computed positions.

Each comment gives the sources and `arg`. A position counts rows of `width` elements in the flat
base, and is skipped if outside it. `combine` is an associative and commutative elementwise op.
"""

from typing import Any

import numpy as np

from pyweb_tensor.core.dtypes import Array
from pyweb_tensor.ops.elementwise import ADD, KEPT, Elementwise
from pyweb_tensor.ops.movement import BUFFER, UPDATE
from pyweb_tensor.ops.routines import Routine

SORTING_COST = 32  # Of one position, in elements copied.


def _widened(x: Array, combine: Elementwise) -> Array:
    """A copy in which a long sum loses no more than it does in a tree."""
    is_inexact = combine is ADD and x.dtype.kind in "fc"
    return x.astype(np.result_type(x, np.float64) if is_inexact else x.dtype)


def _scan(x: Array, arg: tuple[Any, int, tuple[int, ...]]) -> Any:
    combine, axis, shape = arg
    wide = _widened(x, combine).reshape(shape)
    return combine.reference.accumulate(wide, axis, wide.dtype)


def _inside(rows: Array, positions: Array, values: Array) -> tuple[Array, Array]:
    positions = positions.reshape(-1)
    kept = (positions >= 0) & (positions < len(rows))
    every = values.reshape(positions.size, -1) if values.size > 1 else values.reshape(())
    return positions[kept], np.broadcast_to(every, (positions.size, rows.shape[1]))[kept]


def _scatter(base: Array, positions: Array, values: Array, arg: tuple[bool, int]) -> Array:
    rows = base.reshape(-1, arg[1])
    positions, values = _inside(rows, positions, values)
    rows[positions] = values
    return base


def _accumulate(
    base: Array, positions: Array, values: Array, combine: Any, width: int = 1
) -> Array:
    rows = base.reshape(-1, width)
    positions, values = _inside(rows, positions, values)
    changed: Any = slice(None)
    if positions.size * SORTING_COST < base.size:
        changed, positions = np.unique(positions, return_inverse=True)
    totals = _widened(rows[changed], combine)
    combine.reference.at(totals, positions, values.astype(totals.dtype))
    rows[changed] = totals
    return base


def _accumulate_sorted(
    base: Array, positions: Array, values: Array, _: Array, arg: tuple[Any, int]
) -> Array:
    return _accumulate(base, positions, values, *arg)


# (x,). arg: (combine, axis, shape). In that shape, each element is combined with those before it.
SCAN = Routine("scan", "scan", _scan)
# (counts,), the running count of a mask. Gives the positions at which it rises.
COMPACT = Routine("compact", "scan", lambda counts, _: np.flatnonzero(np.diff(counts, prepend=0)))
# (base, positions, values), of any dtype, with one value or a row for each position.
# arg: (whether the positions are known to differ, width). Of those that do not, the last wins.
SCATTER = Routine("scatter", "scatter", _scatter, in_place=True)
# The same sources, with 32-bit integer values and a width of 1. arg: ADD, MAXIMUM or MINIMUM.
ACCUMULATE_ATOMIC = Routine("accumulate_atomic", "scatter", _accumulate, in_place=True)
# (base, positions, values, order), where `order` sorts the positions. arg: (combine, width).
ACCUMULATE_SORTED = Routine("accumulate_sorted", "scatter", _accumulate_sorted, in_place=True)

# The ops whose results never fuse away, so that a view of one can have a run-time offset.
ALWAYS_STORED = frozenset((BUFFER, UPDATE, KEPT, SCATTER, ACCUMULATE_ATOMIC, ACCUMULATE_SORTED))
