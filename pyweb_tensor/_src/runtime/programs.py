"""Running a plan that has loops or branches, a piece at a time."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from pyweb_tensor._src.backends.base import Backend, Range
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.pool import Buffer
from pyweb_tensor._src.backends.program import SHORT_PIECES, Piece, Program
from pyweb_tensor._src.backends.steps import Steps, run_blocking
from pyweb_tensor._src.compiler.flow import Repeat, steps_in
from pyweb_tensor._src.compiler.ir import Plan
from pyweb_tensor._src.compiler.memory import copy_words
from pyweb_tensor._src.compiler.work import Versions, Work
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import CannotBlockError

MIN_SHARE = 1 / 32  # What the least piece counts as, which bounds the submits in flight.


class Flow:
    """The executable of a plan with control flow. The run-time values in `fixed` never change."""

    def __init__(self, backend: Backend, plan: Plan, fixed: Mapping[int, int]) -> None:
        self._backend, self._plan = backend, plan
        loops = [step for step in steps_in(plan.flow) if isinstance(step, Repeat)]
        self._reaches = {at: step * loop.turns for loop in loops for at, step in loop.counters}
        self._fixed = {at: value for at, value in fixed.items() if at not in self._reaches}
        self._program = self._compile({})
        self._versions = Versions([Work(0, tuple(self._program.bounds))], self._compile)

    def program(self, values: Mapping[int, int]) -> Program:
        if not self._versions.bounds:
            return self._program
        largest = {at: values[at] + max(reach, 0) for at, reach in self._reaches.items()}
        return self._versions.choose({**values, **largest})

    def _compile(self, values: Mapping[int, int]) -> Program:
        backend, fixed = self._backend, self._fixed
        program = backend.compile_flow(self._plan, values)
        if fixed:
            link = program.link
            program.link = lambda block: backend.bake(link(block), fixed)
        return program

    @cached_property
    def backups(self) -> Plan:
        """A plan that copies each input that this one overwrites to a slot after all of its own."""
        plan, limit = self._plan, self._backend.target.max_chunk_bytes
        slots = [plan.inputs.index(record) for record in plan.overwritten]
        kernels = [
            kernel
            for to, slot in enumerate(slots, len(plan.capacities))
            for kernel in copy_words(slot, to, plan.capacities[slot], limit)
        ]
        capacities = plan.capacities + tuple(plan.capacities[slot] for slot in slots)
        return Plan(tuple(kernels), capacities, plan.inputs, (), ())


def run_at_once(
    backend: Backend,
    program: Program,
    buffers: Sequence[Buffer],
    values: Mapping[int, int],
    uploads: Sequence[tuple[Buffer, Array]],
) -> int:
    """As `Backend.run`, for a program that is not long."""
    number = run_blocking(play(backend, program, buffers, values, uploads))
    assert number is not None
    return number


def play(
    backend: Backend,
    program: Program,
    buffers: Sequence[Buffer],
    values: Mapping[int, int],
    uploads: Sequence[tuple[Buffer, Array]] = (),
    generation: int | None = None,
    number: int = 0,
) -> Steps[int | None]:
    """Run every piece, and give the last submit's number. `number` is that of one to build on.

    A long program lets the device catch up now and then, so an interrupt leaves little behind.
    Gives None if the device has meanwhile forgotten the shaders of this `generation`.
    """
    walk = program.walk(values, backend.timings is not None)
    flags, unconfirmed = None, 0.0
    while True:
        try:
            step = walk.send(flags)
        except StopIteration:
            return number
        if isinstance(step, Piece):
            with lock:
                _check(backend, number)
                if generation not in (None, backend.generation):
                    return None
                number = backend.run(step.executable, buffers, step.values, uploads)
            flags, uploads = None, ()
            unconfirmed += max(step.share, MIN_SHARE)
            if program.is_long and unconfirmed > SHORT_PIECES:
                unconfirmed = 0
                with suppress(CannotBlockError):
                    yield from backend.confirm()
        else:
            data = yield from backend.read([Range(buffers[slot], 0, 4) for slot in step])
            _check(backend, number)
            flags, unconfirmed = data.view(np.int32).tolist(), 0


def _check(backend: Backend, number: int) -> None:
    """Later submits would succeed, on stale data."""
    for submits, error in backend.failures:
        if number in submits:
            raise backend.report(error)
