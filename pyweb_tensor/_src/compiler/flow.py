"""The control flow of a plan: which of its kernels run, and how often.

A flag is the first word of a slot, which a kernel has written.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from pyweb_tensor._src.compiler.ir import NO_SHIFT, Call, Kernel, Plan
from pyweb_tensor._src.graph.primitives.routines import SUBPLAN


class Repeat(NamedTuple):
    """Each counter is a run-time value, by its record, and what every turn adds to it.

    That is how a turn finds its rows and its index, with no kernel to count.
    """

    turns: int
    body: "Block"
    counters: tuple[tuple[int, int], ...] = ()


class When(NamedTuple):
    """Runs its body if the flag has this value beforehand."""

    flag: int
    value: int
    body: "Block"


class While(NamedTuple):
    """Repeats its body as long as all the flags are odd. Further turns would change nothing."""

    flags: tuple[int, ...]
    body: "Block"


Step: TypeAlias = range | Repeat | When | While  # A range is of kernels, which run in order.
Block: TypeAlias = tuple[Step, ...]


def steps_in(block: Block) -> Iterator[Step]:
    """At any depth."""
    for step in block:
        yield step
        if not isinstance(step, range):
            yield from steps_in(step.body)


def sequence(steps: Sequence[Step]) -> Block:
    """The steps, with no empty range and no two that could be one."""
    joined: list[Step] = []
    for step in steps:
        if isinstance(step, range) and joined and isinstance(last := joined[-1], range):
            joined[-1] = range(last.start, step.stop)
        elif step:
            joined.append(step)
    return tuple(joined)


class Assembly:
    """Collects the kernels of several plans, to run as parts of one."""

    def __init__(self) -> None:
        self.kernels: list[Kernel | Call] = []

    def add(self, plan: Plan, slots: Sequence[int], values: Mapping[int, int]) -> Block:
        """The plan's flow, with its slots and the records of its run-time values renumbered."""
        first = len(self.kernels)
        self.kernels += [_renumbered(kernel.rebound(slots), values) for kernel in plan.kernels]

        def moved(step: Step) -> Step:
            if isinstance(step, range):
                return range(first + step.start, first + step.stop)
            body = tuple(map(moved, step.body))
            if isinstance(step, When):
                return When(slots[step.flag], step.value, body)
            if isinstance(step, While):
                return While(tuple(slots[flag] for flag in step.flags), body)
            return Repeat(step.turns, body, tuple((values[at], n) for at, n in step.counters))

        return sequence([*map(moved, plan.flow or (range(len(plan.kernels)),))])


def _renumbered(kernel: Kernel | Call, values: Mapping[int, int]) -> Kernel | Call:
    scalars = tuple(values[record] for record in kernel.scalars)
    if isinstance(kernel, Call):
        return kernel._replace(scalars=scalars)
    accesses = tuple(
        access if access.shift == NO_SHIFT else access._replace(shift=values[access.shift])
        for access in kernel.accesses
    )
    return kernel._replace(accesses=accesses, scalars=scalars)


def inline(plan: Plan) -> Plan:
    """The plan with its subplans written out."""
    assembly = Assembly()
    steps: list[Step] = []
    for kernel in plan.kernels:
        if isinstance(kernel, Call) and kernel.op is SUBPLAN:
            slots = [array.buffer for array in kernel.sources]
            steps += assembly.add(kernel.arg, slots, dict(enumerate(kernel.scalars)))
        else:
            steps.append(range(len(assembly.kernels), len(assembly.kernels) + 1))
            assembly.kernels.append(kernel)
    return plan._replace(kernels=tuple(assembly.kernels), flow=sequence(steps))


def without(plan: Plan, dropped: Collection[int]) -> Plan:
    """The plan without some of its kernels."""

    def moved(step: Step) -> Step:
        if isinstance(step, range):
            return range(
                *(end - sum(at < end for at in dropped) for end in (step.start, step.stop))
            )
        return step._replace(body=sequence([*map(moved, step.body)]))

    kernels = tuple(kernel for at, kernel in enumerate(plan.kernels) if at not in dropped)
    return plan._replace(kernels=kernels, flow=sequence([*map(moved, plan.flow)]))


def format_block(block: Block) -> Iterator[str]:
    for step in block:
        if isinstance(step, range):
            yield f"kernels {step[0]} to {step[-1]}" if len(step) > 1 else f"kernel {step[0]}"
            continue
        if isinstance(step, Repeat):
            yield f"repeat {step.turns} times:"
        elif isinstance(step, When):
            yield f"if buffer{step.flag}[0] == {step.value}:"
        else:
            yield f"while buffer{step.flags[0]}[0] is odd:"
        yield from (f"  {line}" for line in format_block(step.body))
