"""Primitives that do not fuse, such as a sort, because their results are not local."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import DeviceError
from pyweb_tensor._src.graph.primitives import Op
from pyweb_tensor._src.graph.primitives.elementwise import ADD, KEPT, Elementwise
from pyweb_tensor._src.graph.primitives.movement import BUFFER, UPDATE


class Routine(Op):
    """An op that takes whole row-major arrays from memory, and stores one result.

    None of them is empty, and their dtypes have at least 4 bytes unless it only moves their bits.
    `reference(*arrays, arg)` gives the result on `"cpu"`, and must not change the arrays. A code
    generator has a module for each `family` of routines.

    One that works `in_place` starts with its first source in the result's buffer. The plan copies
    that source only if something else can still see it. Its reference may change that one.
    """

    def __init__(
        self, name: str, family: str, reference: Callable[..., Any], *, in_place: bool = False
    ) -> None:
        super().__init__(name)
        self.family = family
        self.reference = reference
        self.in_place = in_place


class CustomCall(Routine):
    """A routine that changes several arrays in place, such as a user's kernel.

    Its node has an `Invocation` as `arg`, and no value of its own: `RESULT` nodes have those.
    `reference(arrays, scalars, setting)` changes the arrays on `"cpu"`; the scalars come as bits.
    """


class Invocation(NamedTuple):
    """A custom call's sources are the arrays that it writes, those it only reads, and scalars."""

    writes: int
    arrays: int  # Written or not.
    setting: Hashable


# (custom call,). arg: which of the arrays that it writes this is, afterwards.
# If the custom call can fail, its flag is a second source, and the value is a `Guard` on that.
RESULT = Op("result")


def in_place_writes(graph: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    """For nodes or records, each source that one changes in place, after that one's position."""
    ops = {node.op for node in graph}
    writing = {UPDATE, *(op for op in ops if op.in_place)}
    custom_calls = {op for op in ops if isinstance(op, CustomCall)}
    for at, node in enumerate(graph):
        if node.op in custom_calls:
            yield from ((at, src) for src in node.srcs[: node.arg.writes])
        elif node.op in writing:
            yield at, node.srcs[0]


# Routines that scan, and that write at computed positions.
# Each comment gives the sources and `arg`. A position counts rows of `width` elements in the flat
# base, and is skipped if outside it. `combine` is an associative and commutative elementwise op.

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


def _accumulate_rows(base: Array, positions: Array, values: Array, *rest: Any) -> Array:
    return _accumulate(base, positions, values, *rest[-1])


# (x,). arg: (combine, axis, shape). In that shape, each element is combined with those before it.
SCAN = Routine("scan", "scan", _scan)
# (counts,), the running count of a mask. Gives the positions at which it rises.
COMPACT = Routine("compact", "scan", lambda counts, _: np.flatnonzero(np.diff(counts, prepend=0)))
# (base, positions, values), of any dtype, with one value or a row for each position.
# arg: (whether the positions are known to differ, width). Of those that do not, the last wins.
SCATTER = Routine("scatter", "scatter", _scatter, in_place=True)
# The same sources, with 32-bit integer values and a width of 1. arg: ADD, MAXIMUM or MINIMUM.
ACCUMULATE_ATOMIC = Routine("accumulate_atomic", "accumulation", _accumulate, in_place=True)
# (base, positions, values, order), where `order` sorts the positions. arg: (combine, width).
ACCUMULATE_SORTED = Routine("accumulate_sorted", "accumulation", _accumulate_rows, in_place=True)
# (base, positions, values). arg: (combine, width). It takes up to `FEW_POSITIONS` of anything, or
# any number for a sum of 64-bit integers or a sum or an extreme of float32.
ACCUMULATE_UNSORTED = Routine(
    "accumulate_unsorted", "accumulation", _accumulate_rows, in_place=True
)
FEW_POSITIONS = 1024

# The ops whose results never fuse away, so that a view of one can have a run-time offset.
# A composite that always ends in such an op adds itself.
ALWAYS_STORED = {BUFFER, UPDATE, KEPT, SCATTER, ACCUMULATE_ATOMIC}


# Routines that put values in order: NaN last, the zeros equal, and complex ones as NumPy does.

# (rows,). A stable sort along the last axis.
SORT = Routine("sort", "sorting", lambda rows, _: np.sort(rows, kind="stable"))
# (rows,). Where each element of the sorted rows was in its row, as int32.
ARGSORT = Routine("argsort", "sorting", lambda rows, _: np.argsort(rows, kind="stable"))
# (rows,). arg: a count, up to `MAX_SMALLEST`. Gives so many leading columns of `ARGSORT`.
SMALLEST = Routine(
    "smallest", "sorting", lambda rows, count: ARGSORT.reference(rows, None)[..., :count]
)
MAX_SMALLEST = 512  # Well under a GPU's tile, so that each round leaves fewer.
# (sorted 1-D table, values of the same dtype). arg: "left" or "right". Gives int32.
SEARCH = Routine("searchsorted", "sorting", np.searchsorted)


class Dispatch(NamedTuple):
    """The setting of `SHADER`, the custom call that runs a user's WGSL."""

    entry: str
    source: str
    interface: str  # For the command DEFINE.
    workgroups: tuple[int, ...]


def refuse(*_: Any) -> NoReturn:
    raise DeviceError(
        "wgsl: WGSL runs only on the device 'webgpu'; call `await pw.init('webgpu')` before making "
        "the tensors, or write the kernel with @pw.kernel, which runs on every device"
    )


SHADER = CustomCall("wgsl", "custom_calls", refuse)

# Its setting is a plan, whose slots are the call's arrays and whose run-time values are its
# scalars. The compiler writes it out, so no back end meets it.
SUBPLAN = CustomCall("subplan", "", refuse)


class Control(CustomCall):
    """A loop or a branch: see `graph/control.py`. It becomes a `SUBPLAN` when it is planned."""
