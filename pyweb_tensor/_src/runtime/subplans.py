"""Assembling the planned bodies of a loop or a branch into one subplan, with its arrays."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from pyweb_tensor._src.compiler.flow import Assembly, Block
from pyweb_tensor._src.compiler.ir import NO_SHIFT, Plan
from pyweb_tensor._src.graph import control
from pyweb_tensor._src.graph.control import blank, type_of
from pyweb_tensor._src.graph.dtypes import uint8, uint32
from pyweb_tensor._src.graph.functions import views
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.primitives.movement import (
    BUFFER,
    CONST,
    EMPTY,
    IOTA,
    PAD,
    VIEW,
)
from pyweb_tensor._src.graph.primitives.routines import SUBPLAN, Invocation


class Counter(NamedTuple):
    """The `value` of a node of a body that moves on with each turn."""

    first: int
    step: int


class Planned(NamedTuple):
    plan: Plan
    slots: dict[Node, int]  # Of the inputs.
    results: list[int]  # The slot of each output.
    # By record: a number, a `Counter`, the scalar outside that has it, or None for no offset.
    values: dict[int, Any]


# Plans the outputs from these stored inputs, of which it may overwrite only the last argument's.
Planner: TypeAlias = Callable[[list[Node], list[Node], Collection[Node]], Planned]


class Subplan:
    """Gathers the arrays and the scalars of a `SUBPLAN`. It has slots once all arrays are known."""

    def __init__(self, scalars: Collection[Node]) -> None:
        self.written: list[Node] = []
        self.read: list[Node] = []
        self.counters: list[tuple[int, int]] = []
        self.outside: dict[Node, Node] = {}  # By a body's stored input, the array that it is.
        self._given = scalars
        self._scalars: list[Node] = []
        self._assembly = Assembly()

    def input(self, x: Node) -> Node:
        """What stands for a source in a body."""
        if x in self._given:
            return Node(CONST, (), x.shape, x.dtype, None, 0, None, x)
        return self._stored(x) if x.size else x.zeros()

    def _stored(self, x: Node) -> Node:
        inner = Node(BUFFER, (), x.shape, x.dtype, None, 0)
        self.outside[inner] = x
        return inner

    def planned(self, planner: Planner, outputs: list[Node], spare: Collection[Node]) -> Planned:
        """Each output gets a buffer of its own."""
        unstored = (BUFFER, CONST, EMPTY, IOTA, PAD, VIEW)
        own = [
            views.untracked(y, always_new=True) if y.op in unstored or y in outputs[:at] else y
            for at, y in enumerate(outputs)
        ]
        return planner(own, [*self.outside], spare)

    def arrays_for(self, planned: Planned, known: Mapping[int, Node]) -> list[Node | None]:
        """The array in each slot, or None for an input that is not used."""
        used = {a.buffer for k in planned.plan.kernels for a in (*k.loads, *k.written)}
        arrays = {slot: self.outside[x] for x, slot in planned.slots.items() if slot in used}
        self.read += [x for x in arrays.values() if x not in self.written and x not in self.read]
        arrays |= known
        for slot in sorted(used - arrays.keys()):
            arrays[slot] = blank((planned.plan.capacities[slot],), uint8)
            self.written.append(arrays[slot])
        return [arrays.get(slot) for slot in range(len(planned.plan.capacities))]

    def slot_of(self, array: Node | None) -> int:
        return [*self.written, *self.read].index(array) if array else -1

    def add(
        self, planned: Planned, arrays: Sequence[Node | None], turn: int = 0, period: int = 0
    ) -> Block:
        """The body as it is at one turn. Its counters move on by `period` turns at a time."""
        records = {}
        for record, value in planned.values.items():
            if value is None:
                records[record] = NO_SHIFT
                continue
            records[record] = len(self._scalars)
            if isinstance(value, Counter):
                self.counters.append((len(self._scalars), period * value.step))
                value = value.first + turn * value.step
            if not isinstance(value, Node):
                value = Node(CONST, (), (), uint32, None, 0, None, int(value))
            self._scalars.append(value)
        return self._assembly.add(planned.plan, [*map(self.slot_of, arrays)], records)

    def call(self, flow: Block) -> dict[Node, Node]:
        """What each written array is afterwards."""
        arrays = [*self.written, *self.read]
        plan = Plan(tuple(self._assembly.kernels), (), (), (), (), flow)
        invocation = Invocation(len(self.written), len(arrays), plan)
        types = [*map(type_of, self.written)]
        results = control.call(SUBPLAN, invocation, [*arrays, *self._scalars], types)
        return dict(zip(self.written, results, strict=True))


class Loop(Subplan):
    def __init__(self, scalars: Collection[Node]) -> None:
        super().__init__(scalars)
        self.swaps = False
        self._carries: list[Node] = []

    def carry(self, start: Node) -> Node:
        """What stands in the body for an array that each turn replaces."""
        self.written.append(start)
        self._carries.append(self._stored(start))
        return self._carries[-1]

    def plan(self, planner: Planner, following: list[Node]) -> None:
        """Plan the next value of each carry. Each is back in its first slot after two turns."""
        spare = set(self._carries)
        while True:
            planned = self.planned(planner, following, spare)
            first_slots = [planned.slots[x] for x in self._carries]
            moves = dict(zip(first_slots, planned.results, strict=True))
            in_long_cycle = {to for slot, to in moves.items() if moves.get(to, slot) != slot}
            if not in_long_cycle:
                break
            spare -= {x for x in self._carries if planned.slots[x] in in_long_cycle}
        known = dict(zip(first_slots, self.written, strict=True))
        for slot, to in moves.items():
            if to not in known:
                known[to] = blank(*type_of(known[slot]))
                self.written.append(known[to])
        moves |= {to: slot for slot, to in moves.items()}
        self._planned, self._first_slots = planned, first_slots
        self._arrays = self.arrays_for(planned, known)
        self._swapped = [self._arrays[moves.get(at, at)] for at in range(len(self._arrays))]
        self.swaps = self._swapped != self._arrays

    def turn(self, number: int, period: int = 0) -> Block:
        arrays = self._swapped if number % 2 else self._arrays
        return self.add(self._planned, arrays, number, period)

    def finish(self, flow: Block) -> list[list[Node]]:
        """The carries after an even number of turns, and after an odd one."""
        after: dict[Any, Node] = self.call(flow)
        return [
            [after[side[at]] for at in self._first_slots] for side in (self._arrays, self._swapped)
        ]
