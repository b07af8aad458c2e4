"""Planning a loop or a branch: its body is planned once, and becomes a subplan with control flow.

A carry is overwritten where it is if the body allows. Otherwise it has two buffers, and the
subplan has the body twice, with their roles swapped, so that nothing is copied between turns.
"""

from collections.abc import Collection
from math import prod
from typing import Any, TypeAlias

from pyweb_tensor._src.compiler.flow import Block, Repeat, When, While, sequence
from pyweb_tensor._src.compiler.ir import Target
from pyweb_tensor._src.graph import control
from pyweb_tensor._src.graph.control import blank
from pyweb_tensor._src.graph.dtypes import int32
from pyweb_tensor._src.graph.functions import views
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.graphs import Graph
from pyweb_tensor._src.graph.node import Node, cast, constant, next_serial, where
from pyweb_tensor._src.graph.primitives.elementwise import COPY
from pyweb_tensor._src.graph.primitives.movement import (
    BUFFER,
    CONST,
    EMPTY,
    UPDATE,
    VIEW,
)
from pyweb_tensor._src.graph.sizes import round_up
from pyweb_tensor._src.graph.view import View, dense
from pyweb_tensor._src.runtime.subplans import Counter, Loop, Planner, Subplan
from pyweb_tensor._src.runtime.trace import trace

ROW_ALIGNMENT = 4  # In elements. A run-time offset is a multiple of this.

# The values of a `While`'s flag, which is odd while the loop goes on.
ON_FIRST, ON_SECOND = 0, 2  # Which of their two buffers the carries are in.
FLAG = ((ROW_ALIGNMENT,), int32)


# Where a node goes in a body's order: just before or just after the one with some serial.
Places: TypeAlias = dict[Node, tuple[int, int]]


class Lowering:
    """Turns one call into nodes that the compiler takes. `scalars` are its `CONST` sources."""

    def __init__(self, target: Target, planner: Planner, scalars: Collection[Node]) -> None:
        self._target = target
        self._planner = planner
        self._scalars = scalars

    def results(self, setting: Any, srcs: list[Node], wanted: Collection[int]) -> dict[int, Node]:
        """By position, at least those that are wanted. No two are the same node."""
        if isinstance(setting, control.Scan):
            return self._scan(setting, srcs, wanted)
        if isinstance(setting, control.While):
            return self._while(setting.body, srcs, wanted)
        return self._cond(setting, srcs, sorted(wanted))

    def _scan(
        self, scan: control.Scan, srcs: list[Node], wanted: Collection[int]
    ) -> dict[int, Node]:
        """In segments, if a stack is larger than one binding reaches."""
        body, carries, arrays, length, reverse = scan
        types = control.output_types(body)
        kept, used = _live(body, carries, wanted, first=1)
        rows = [body.inputs[at] for at in used if carries < at <= carries + arrays]
        rows += [types[at] for at in kept if at >= carries]
        widest = max([_pitch(shape) * dtype.itemsize for shape, dtype in rows], default=0)
        size = length
        if self._target.needs_chunks(widest * length):
            size = max(self._target.max_chunk_bytes // 2 // widest, 1)
        state, parts = srcs[:carries], []
        for first in range(0, length, size)[:: -1 if reverse else 1]:
            turns = range(first, min(first + size, length))
            xs = [span(x, 0, turns.start, turns.stop) for x in srcs[carries : carries + arrays]]
            given = [*state, *xs, *srcs[carries + arrays :]]
            run = self._repeated if len(turns) > 1 else _once
            parts.append(run(scan, given, turns[:: -1 if reverse else 1], kept))
            state = [parts[-1].get(at, x) for at, x in enumerate(state)]
        parts = parts[:: -1 if reverse else 1]
        return {
            at: state[at] if at < carries else _joined([part[at] for part in parts]) for at in kept
        }

    def _repeated(
        self, scan: control.Scan, srcs: list[Node], turns: range, kept: list[int]
    ) -> dict[int, Node]:
        body, carries, arrays, _, _ = scan
        count, start = len(turns), turns[0] - min(turns[0], turns[-1])
        loop = Loop(self._scalars)
        inputs = [Node(CONST, (), (), int32, None, 0, None, Counter(turns.start, turns.step))]
        inputs += [loop.carry(x) if at in kept else x for at, x in enumerate(srcs[:carries])]
        stacks = [loop.input(_with_pitch(x)) for x in srcs[carries : carries + arrays]]
        rows = [blank(*each) for each in body.inputs[1 + carries : 1 + carries + arrays]]
        outputs = body.apply([*inputs, *rows, *map(loop.input, srcs[carries + arrays :])])

        def offset(row: Node) -> Counter:
            return Counter(start * _pitch(row.shape), turns.step * _pitch(row.shape))

        for row, stack in zip(rows, stacks, strict=True):  # Only now, or views would look through.
            row.op, row.srcs, row.arg, row.value = VIEW, (stack,), dense(row.shape), offset(row)
        following, places = [outputs[at] for at in kept if at < carries], Places()
        for y in [outputs[at] for at in kept if at >= carries]:
            shape = y.shape if _pitch(y.shape) == y.size else (_pitch(y.shape),)
            stack = loop.carry(blank((count, *shape), y.dtype))
            following.append(_stored_in_row(y, stack, offset(y), places))
        _reorder(following, places)
        loop.plan(self._planner, following)

        period = 1 + loop.swaps
        turn = sequence([step for at in range(period) for step in loop.turn(at, period)])
        flow: Block = (Repeat(count // period, turn, tuple(loop.counters)),) if turn else ()
        if count % period:
            flow += loop.turn(count - 1, period)
        found = dict(zip(kept, loop.finish(flow)[count % period], strict=True))
        return {
            at: y if at < carries else _without_pitch(y, outputs[at].shape)
            for at, y in found.items()
        }

    def _while(self, body: Graph, srcs: list[Node], wanted: Collection[int]) -> dict[int, Node]:
        carries = len(body.outputs)
        live, used = _live(body, carries, {0, *wanted})
        kept = [at for at in live if at or at in wanted or at in used]
        loop = Loop(self._scalars)
        inputs = [loop.carry(x) if at in kept else x for at, x in enumerate(srcs[:carries])]
        outputs = body.apply([*inputs, *map(loop.input, srcs[carries:])])
        start = views.broadcast_to(cast(srcs[0], int32), FLAG[0])
        side = Node(CONST, (), (), int32, None, 0, None, Counter(ON_SECOND, ON_FIRST - ON_SECOND))
        flag = views.update(loop.carry(start), View((), ()), cast(outputs[0], int32) + side)
        loop.plan(self._planner, [*[outputs[at] for at in kept], flag])

        slot = loop.slot_of(start)
        turns: Block
        if loop.swaps:
            turns = When(slot, ON_FIRST + 1, loop.turn(0)), When(slot, ON_SECOND + 1, loop.turn(1))
        else:
            turns = (When(slot, ON_FIRST + 1, loop.turn(1)),)
        (*firsts, flag), (*seconds, _) = loop.finish((While((slot,), turns),))
        has_swapped = views.view_of(flag, View((), ())).equals(ON_SECOND)
        return {
            at: first if first is second else where(has_swapped, second, first)
            for at, first, second in zip(kept, firsts, seconds, strict=True)
        }

    def _cond(self, cond: control.Cond, srcs: list[Node], wanted: list[int]) -> dict[int, Node]:
        subplan, types = Subplan(self._scalars), control.output_types(cond.if_true)
        inputs = [*map(subplan.input, srcs[1:])]
        results = [blank(*types[at]) for at in wanted]
        subplan.written += results
        branches = []
        for branch in cond:
            outputs = branch.apply(inputs)
            planned = subplan.planned(self._planner, [outputs[at] for at in wanted], ())
            own = dict(zip(planned.results, results, strict=True))
            branches.append((planned, subplan.arrays_for(planned, own)))
        subplan.read.append(flag := cast(srcs[0], int32))
        flow = tuple(
            When(subplan.slot_of(flag), value, subplan.add(planned, arrays))
            for value, (planned, arrays) in enumerate(branches)
        )
        after = subplan.call(flow)
        return {at: after[result] for at, result in zip(wanted, results, strict=True)}


def _live(
    body: Graph, carries: int, wanted: Collection[int], first: int = 0
) -> tuple[list[int], set[int]]:
    """The outputs and inputs that the wanted outputs need. The carries start at input `first`."""
    types, count = control.output_types(body), len(body.inputs)
    kept, reached, pending = set(wanted), set(), [body.outputs[at] for at in wanted]
    while pending:
        if (value := pending.pop()) in reached:
            continue
        reached.add(value)
        if value >= count:
            pending += body.steps[value - count].srcs
        elif first <= value < first + carries:
            kept.add(value - first)
            pending.append(body.outputs[value - first])
    return sorted(at for at in kept if 0 not in types[at][0]), {at for at in reached if at < count}


def _once(scan: control.Scan, srcs: list[Node], turns: range, kept: list[int]) -> dict[int, Node]:
    inputs = [constant(turns.start, int32), *srcs]
    outputs = scan.body.apply(
        [views.reshape(x, shape) for x, (shape, _) in zip(inputs, scan.body.inputs, strict=True)]
    )
    outputs[scan.carries :] = [views.reshape(y, (1, *y.shape)) for y in outputs[scan.carries :]]
    return {at: views.untracked(outputs[at], always_new=True) for at in kept}


def _joined(parts: list[Node]) -> Node:
    return parts[0] if len(parts) == 1 else views.concatenate("scan", parts, 0)


def _pitch(row: tuple[int, ...]) -> int:
    return round_up(prod(row), ROW_ALIGNMENT)


def _with_pitch(stack: Node) -> Node:
    width = prod(stack.shape[1:])
    if not width % ROW_ALIGNMENT:
        return stack
    rows = views.reshape(stack, (stack.shape[0], width))
    return views.pad_with_zeros(rows, [(0, 0), (0, -width % ROW_ALIGNMENT)])


def _without_pitch(stack: Node, row: tuple[int, ...]) -> Node:
    if stack.shape[1:] == row:
        return stack
    return views.view_of(stack, View((stack.shape[0], *row), (stack.shape[1], *dense(row).strides)))


def _stored_in_row(y: Node, stack: Node, row: Counter, places: Places) -> Node:
    """The stack with `y` in this turn's row. `places` gains the place of each write.

    A value that is put together from parts is built in the row, and read from there.
    """
    whole, parts = y, []
    while whole.op is COPY or _is_reshape(whole):
        whole = whole.srcs[0]
    base = whole
    while base.op is UPDATE:
        parts.append(base)
        base = base.srcs[0]
    if base.op is not EMPTY or not parts:
        stack = Node(UPDATE, (stack, y), stack.shape, y.dtype, None, 0, dense(y.shape), row)
        places[stack] = y.serial, 1
        return stack
    for part in reversed(parts):
        view = part.arg._replace(offset=part.arg.offset + part.value)
        stack = Node(UPDATE, (stack, part.srcs[1]), stack.shape, y.dtype, None, 0, view, row)
        places[stack] = part.serial, -1
    whole.op, whole.srcs, whole.arg, whole.value = VIEW, (stack,), dense(whole.shape), row
    return stack


def _is_reshape(x: Node) -> bool:
    return x.op is VIEW and x.size == x.srcs[0].size and x.arg.is_dense


def _reorder(outputs: list[Node], places: Places) -> None:
    """Put each write to a stack right after its value, whose kernel then makes it too."""

    def place(node: Node) -> tuple[int, int]:
        if node.op is BUFFER:
            return -1, 0
        return places.get(node, (node.serial, 0))

    for node in sorted(trace(outputs)[0], key=place):
        node.serial = next_serial()
