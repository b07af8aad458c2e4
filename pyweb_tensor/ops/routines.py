"""Primitives that do not fuse, such as a sort, because their results are not local."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from pyweb_tensor.core.node import Op
from pyweb_tensor.ops.movement import UPDATE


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


class Procedure(Routine):
    """A routine that changes several arrays in place, such as a user's kernel.

    Its node has an `Invocation` as `arg`, and no value of its own: `RESULT` nodes have those.
    `reference(arrays, scalars, setting)` changes the arrays on `"cpu"`; the scalars come as bits.
    """


class Invocation(NamedTuple):
    """A procedure's sources are the arrays that it writes, those it only reads, and scalars."""

    writes: int
    arrays: int  # Written or not.
    setting: Hashable


# (procedure,). arg: which of the arrays that it writes this is, afterwards.
# If the procedure can fail, its flag is a second source, and the value is a `Guard` on that.
RESULT = Op("result")


def in_place_writes(graph: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    """For nodes or records, each source that one changes in place, after that one's position."""
    ops = {node.op for node in graph}
    writing = {UPDATE, *(op for op in ops if isinstance(op, Routine) and op.in_place)}
    procedures = {op for op in ops if isinstance(op, Procedure)}
    for at, node in enumerate(graph):
        if node.op in procedures:
            yield from ((at, src) for src in node.srcs[: node.arg.writes])
        elif node.op in writing:
            yield at, node.srcs[0]
