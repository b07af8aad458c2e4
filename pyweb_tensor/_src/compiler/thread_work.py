"""Estimating the work of one thread of a Python kernel or a vectorized function.

The integers that do not depend on memory are worked out for a few threads. They tell how often a
loop turns, and how far apart the loads of neighbouring threads are.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pyweb_tensor._src.compiler import statements as ir
from pyweb_tensor._src.compiler.work import LINE, SCATTERED, Work, arithmetic
from pyweb_tensor._src.graph.dtypes import Array, bool_, from_bits, uint32, words
from pyweb_tensor._src.graph.primitives.casts import CAST
from pyweb_tensor._src.graph.primitives.elementwise import (
    COPY,
    FLOOR_DIVIDE,
    LESS,
    LESS_EQUAL,
    REMAINDER,
)

# A loop that the data can end early may have a bound that it is never meant to reach.
MAX_BREAKABLE_TURNS = 2**16
TURN = 9  # The least for one turn, as wgpu adds a counter to each loop. Other work hides it.
BY_CONSTANT = 4  # To divide a word by a constant, which compilers do by multiplying.
CACHED = 4  # The work of a load or a store that a cache serves, or workgroup memory.


class Known(NamedTuple):
    samples: Array  # In the first thread, the second and the last.
    records: frozenset[int] = frozenset()  # The run-time values that went into it.


def thread_work(
    function: ir.Function,
    fixed: Mapping[int, int],
    records: Mapping[int, int],
    values: Mapping[int, int],
    groups: int = 1,
) -> Work:
    """`fixed` has the value of some int32 parameters, and `records` the record of some others.

    A run-time value that is not in `values` yet counts as one.
    """
    inputs = {
        ir.THREAD: Known(np.array([0, 1, function.threads - 1], np.int32)),
        ir.GROUP: Known(np.array([0, 0, groups - 1], np.int32)),
    }
    inputs |= {number: Known(np.full(3, value, np.int32)) for number, value in fixed.items()}
    for number, record in records.items():
        dtype = function.parameters[number]
        if dtype.kind in "iu":
            bits = values.get(record, 1) % 2 ** (32 * words(dtype))
            inputs[number] = Known(np.full(3, from_bits(bits, dtype)), frozenset([record]))
    walk = _Walk(function, inputs)
    with np.errstate(all="ignore"):
        return Work(walk.block(function.body), tuple(sorted(walk.bounds)))


class _Walk:
    def __init__(self, function: ir.Function, inputs: dict[int, Known]) -> None:
        self.bounds: set[int] = set()
        self._function = function
        self._inputs = inputs
        self._constants: set[int] = set()
        self._known: dict[int, Known | None] = {
            value: Known(np.zeros(3, function.dtypes[value].dtype))
            for value in function.variables
            if function.dtypes[value].kind in "iub"
        }

    def block(self, body: ir.Body) -> float:
        return sum(map(self._statement, body))

    def _statement(self, statement: ir.Statement) -> float:
        dtypes, known = self._function.dtypes, self._known
        match statement:
            case ir.Constant(value, bits) if dtypes[value].kind in "iub":
                known[value] = Known(np.full(3, from_bits(bits, dtypes[value])))
                self._constants.add(value)
            case ir.Input(value, number):
                known[value] = self._inputs.get(number)
            case ir.Compute(value, op, args):
                known[value] = self._compute(statement)
                if op is CAST[uint32] and args[0] in self._constants:
                    self._constants.add(value)
                is_division = op in (FLOOR_DIVIDE, REMAINDER) and words(dtypes[value]) == 1
                if is_division and args[1] in self._constants:
                    return BY_CONSTANT
                operands = (dtypes[value], dtypes[args[-1]])
                return 0 if op is COPY else max(arithmetic(op, dtype) for dtype in operands)
            case ir.Load(value):
                known[value] = None
                return self._access(statement)
            case ir.Store():
                return self._access(statement)
            case ir.Atomic(value):
                known[value] = None
                return SCATTERED
            case ir.If(condition, body, _) if condition in self._function.presumed:
                return self.block(body)
            case ir.If(_, body, otherwise):
                return self._if(body, otherwise)
            case ir.For():
                return self._for(statement)
            case ir.Loop(body):
                return self._while(body)
        return 0

    def _if(self, body: ir.Body, otherwise: ir.Body) -> float:
        """Neighbouring threads may go both ways. What either arm leaves unknown is so."""
        work = self.block(body)
        computed = [s.value for s in ir.walk(body) if isinstance(s, ir.Compute)]
        unknown = [value for value in computed if not self._known.get(value)]
        work += self.block(otherwise)
        self._known |= dict.fromkeys(unknown)
        return work

    def _compute(self, statement: ir.Compute) -> Known | None:
        if statement.value in self._function.presumed:
            return Known(np.ones(3, bool))
        dtype = self._function.dtypes[statement.value]
        operands = [found for arg in statement.args if (found := self._known.get(arg))]
        if dtype.kind not in "iub" or len(operands) < len(statement.args):
            return None
        samples = statement.op.reference(*(operand.samples for operand in operands))
        records = frozenset[int]().union(*(operand.records for operand in operands))
        return Known(samples.astype(dtype.dtype), records)

    def _access(self, access: ir.Load | ir.Store) -> float:
        dtype, _, is_in_workgroup = self._function.arrays[access.array]
        if is_in_workgroup:
            return CACHED / 2 * words(dtype)
        if not (position := self._known.get(access.position)):
            return LINE
        gap = abs(int(position.samples[1]) - int(position.samples[0]))
        return min(CACHED * gap * words(dtype), LINE) or 1

    def _for(self, loop: ir.For) -> float:
        start, stop = self._known.get(loop.start), self._known.get(loop.stop)
        turns = self._function.turns
        self._known[loop.value] = start
        if start and stop:
            counts = np.maximum(stop.samples.astype(np.int64) - start.samples, 0)
            records = start.records | stop.records
            self.bounds |= records
            self._known[loop.value] = Known(start.samples + counts // 2, records)
            turns = int(counts.max())
        work = max(self.block(loop.body), TURN)
        return work * self._finish(loop.body, turns)

    def _while(self, body: ir.Body) -> float:
        """Its turns are known if its test compares integers that close in at a steady rate."""
        if _always_leaves(body):  # A function that returns early.
            return self.block(body)
        tests = self._tests(body)
        gaps: list[list[Known | None]] = []
        for _ in range(3):
            work = max(self.block(body), TURN)
            gaps.append(list(map(self._gap, tests)))
        counts = []
        for first, second, third in zip(*gaps, strict=True):
            if first and second and third:
                step = first.samples - second.samples
                if step.all() and (step == second.samples - third.samples).all():
                    self.bounds |= third.records
                    counts.append(int(abs(first.samples // step).max()) + 1)
        return work * self._finish(body, min(counts, default=self._function.turns))

    def _tests(self, body: ir.Body) -> list[ir.Compute]:
        """The comparisons that decide whether a loop ends, if nothing goes wrong."""
        wanted, tests = set(_exits(body)) - self._function.presumed, []
        for statement in reversed([*ir.walk(body)]):
            if isinstance(statement, ir.Compute) and statement.value in wanted:
                if statement.op in (LESS, LESS_EQUAL):
                    tests.append(statement)
                elif self._function.dtypes[statement.args[-1]] is bool_:
                    wanted.update(statement.args)
        return tests

    def _gap(self, test: ir.Compute) -> Known | None:
        low, high = map(self._known.get, test.args)
        if not (low and high):
            return None
        gap = high.samples.astype(np.int64) - low.samples.astype(np.int64)
        return Known(gap, low.records | high.records)

    def _finish(self, body: ir.Body, turns: int) -> int:
        """The turns to count for a loop. What it has set is not known after it."""
        if not all(map(self._known.get, _exits(body))):
            turns = min(turns, MAX_BREAKABLE_TURNS)
        for statement in ir.walk(body):
            if isinstance(statement, ir.Compute):
                self._known[statement.value] = None
        return turns


def _exits(body: ir.Body) -> list[int]:
    """The conditions on which a loop with this body is left, by its own `break` or a `return`."""
    found = []
    for statement in body:
        if isinstance(statement, ir.If):
            arms = statement.body + statement.otherwise
            if (inner := _exits(arms)) or ir.BREAK in arms or ir.RETURN in arms:
                found += [statement.condition, *inner]
    return found


def _always_leaves(body: ir.Body) -> bool:
    last = body[-1] if body else None
    if isinstance(last, ir.If):
        return _always_leaves(last.body) and _always_leaves(last.otherwise)
    return last in (ir.BREAK, ir.RETURN)
