"""Rewriting a graph's records before they are fused: common subexpressions.

Only work that takes a pass of its own is shared. Elementwise work is cheaper to do again than to
store, and a kernel already computes each of its own values once.
"""

from typing import Any

from pyweb_tensor._src.compiler.ir import Record
from pyweb_tensor._src.graph.primitives.elementwise import KEPT, Elementwise
from pyweb_tensor._src.graph.primitives.movement import GATHER, IOTA, PAD, VIEW
from pyweb_tensor._src.graph.primitives.reductions import Reduction
from pyweb_tensor._src.graph.primitives.routines import CustomCall, Routine

# A result is kept for a repeat only if it is small or that comes soon, unlike a checkpoint's.
SMALL_RESULT = 2**10
SOON = 32  # Records.


def without_repeats(records: list[Record]) -> list[Record]:
    """The records, with each user of a repeated reduction or routine moved to the first of them.

    They keep their numbers. Fusion drops those that nothing uses any more.
    """
    costly = [(x.op, x.shape) for x in records if _takes_a_pass(x)]
    if len({*costly}) == len(costly):
        return records
    firsts: dict[Any, int] = {}
    equal: list[int] = []  # For each record, the first that has the same value.
    used: list[int] = []  # And the one that its users take.
    rewritten = []
    for at, record in enumerate(records):
        op, shape, dtype, arg, srcs, held, wanted, shift = record
        is_shared, first = _takes_a_pass(record), at
        if (
            is_shared
            or op in (VIEW, PAD, IOTA, GATHER)
            or (isinstance(op, Elementwise) and op is not KEPT)
        ):
            first = firsts.setdefault((op, shape, dtype, arg, shift, *[equal[x] for x in srcs]), at)
        equal.append(first)
        is_cheap = at - first <= SOON or record.size <= SMALL_RESULT
        used.append(first if is_shared and is_cheap and not (held or wanted) else at)
        moved = tuple([used[src] for src in srcs])
        rewritten.append(record if moved == srcs else record._replace(srcs=moved))
    return rewritten


def _takes_a_pass(record: Record) -> bool:
    op = record.op
    if isinstance(op, Routine):
        return not (op.in_place or isinstance(op, CustomCall))
    return isinstance(op, Reduction)
