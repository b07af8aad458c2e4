"""Cutting a plan's control flow into pieces that a device plays with no Python in between.

A piece is an ordinary executable, whose command list may have two more commands. Each back end has
its own numbers for them, and lengths and places are in words:

- REPEAT turns, length, count, and (place, step) so many times. It plays the `length` words that
  follow, and after each turn adds every step to the word at its place among them.
- WHEN slot, value, length. It skips `length` words, unless the slot's first word has that value.
"""

from array import array
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from functools import cache
from math import inf
from typing import Any, NamedTuple, Protocol, TypeAlias

from pyweb_tensor._src.compiler.flow import Block, Repeat, Step, When, While, steps_in

WORD = 0xFFFFFFFF
SHORT_PIECES = 16  # A program of no more than these is submitted all at once.
FIRST_BATCH = 4  # The turns of a `While` before the first look at its flags.

Patch: TypeAlias = tuple[int, int, int]  # (word, the record whose value adds to it, its shift)


class Commands(Protocol):
    """Those of one kernel or dispatch."""

    @property
    def words(self) -> "array[int]": ...

    @property
    def patches(self) -> list[Patch]: ...


class Piece(NamedTuple):
    executable: Any
    values: Mapping[int, int]
    share: float  # Its work, as a part of what a piece should have at most.


# Gives pieces to run, and the slots of flags, for which it is sent their values.
Walk: TypeAlias = Generator[Piece | tuple[int, ...], Any, None]


class Program:
    """A plan with control flow, compiled for a device.

    `shares` has the work of each kernel as a part of a piece's. It is infinite for one that cannot
    be in a command list. `link` makes the executable for a block that is within a piece's work, or
    is a single range.
    """

    def __init__(
        self,
        flow: Block,
        shares: Sequence[float],
        link: Callable[[Block], Any],
        temporaries: tuple[int, ...] = (),
        bounds: Sequence[int] = (),
        plays_branches: bool = False,
    ) -> None:
        self.flow = flow
        self.link = link
        self.temporaries = temporaries  # The capacities of the slots after the plan's own.
        self.bounds = bounds  # The records of the run-time values that `shares` depend on.
        self._shares = shares
        self._plays_branches = plays_branches
        self._executables: dict[Block, Any] = {}
        self._share = cache(self._measure)
        self._groups = cache(self._group)
        # Whether running it has to wait for the device, or takes long enough to be interrupted.
        self.is_long = self._share(flow) > SHORT_PIECES

    def walk(self, values: Mapping[int, int], is_timed: bool) -> Walk:
        """A profile times each kernel, so for that no piece is more than a range."""
        return self._walk(self.flow, values, is_timed)

    def _measure(self, block: Block) -> float:
        """Infinite unless one command list can express the block."""
        for step in steps_in(block):
            if isinstance(step, While) or (isinstance(step, When) and not self._plays_branches):
                return inf
        return total(block, self._shares)

    def _group(self, block: Block) -> list[Block]:
        """Runs of steps that each fit a piece, and between them the single steps that do not."""
        groups: list[Block] = []
        for step in block:
            if groups and self._share((*groups[-1], step)) <= 1:
                groups[-1] += (step,)
            else:
                groups.append((step,))
        return groups

    def _piece(self, block: Block, values: Mapping[int, int]) -> Piece:
        if block not in self._executables:
            self._executables[block] = self.link(block)
        return Piece(self._executables[block], values, self._share(block))

    def _walk(self, block: Block, values: Mapping[int, int], is_timed: bool) -> Walk:
        for group in [(step,) for step in block] if is_timed else self._groups(block):
            step = group[0]
            if (self._share(group) <= 1 and not is_timed) or isinstance(step, range):
                yield self._piece(group, values)
            elif isinstance(step, When):
                if (yield (step.flag,)) == [step.value]:
                    yield from self._walk(step.body, values, is_timed)
            elif isinstance(step, Repeat):
                yield from self._repeat(step, values, is_timed)
            else:
                yield from self._while(step, values, is_timed)

    def _batch(self, body: Block, is_timed: bool) -> int:
        """How many turns fit a piece."""
        return 0 if is_timed else int(1 / self._share(body))

    def _repeat(self, loop: Repeat, values: Mapping[int, int], is_timed: bool) -> Walk:
        batch = self._batch(loop.body, is_timed)
        for turn in range(0, loop.turns, batch or 1):
            now = {**values, **{at: values[at] + turn * step & WORD for at, step in loop.counters}}
            if batch:
                yield self._piece((loop._replace(turns=min(batch, loop.turns - turn)),), now)
            else:
                yield from self._walk(loop.body, now, is_timed)

    def _while(self, loop: While, values: Mapping[int, int], is_timed: bool) -> Walk:
        """Batches double, so the turns after the end are about as many as those before, at most."""
        most = self._batch(loop.body, is_timed)
        batch = min(FIRST_BATCH, most)
        while True:
            if batch:
                yield self._piece((Repeat(batch, loop.body),), values)
            else:
                yield from self._walk(loop.body, values, is_timed)
            if not all(flag % 2 for flag in (yield loop.flags)):
                return
            batch = min(2 * batch, most)


def total(block: Block, amounts: Sequence[float]) -> float:
    """The sum over each run of a kernel, if every branch is taken and each `While` has one turn."""
    return sum(_total(step, amounts) for step in block)


def _total(step: Step, amounts: Sequence[float]) -> float:
    if isinstance(step, range):
        return sum(amounts[step.start : step.stop])
    return total(step.body, amounts) * (step.turns if isinstance(step, Repeat) else 1)


def encode(
    block: Block, kernels: Sequence[Commands], repeat: int, when: int = -1
) -> tuple["array[int]", list[Patch]]:
    """The command list of a block, given the numbers of its two commands."""

    def parts(step: Step) -> Iterator[tuple[Sequence[int], list[Patch]]]:
        if isinstance(step, range):
            yield from ((kernels[at].words, kernels[at].patches) for at in step)
            return
        body, patches = encode(step.body, kernels, repeat, when)
        if isinstance(step, When):
            yield (when, step.flag, step.value, len(body)), []
        else:
            assert isinstance(step, Repeat)
            steps = dict(step.counters)
            moving = [(at, steps[record] & WORD) for at, record, _ in patches if record in steps]
            yield (repeat, step.turns, len(body), len(moving), *sum(moving, ())), []
        yield body, patches

    words: array[int] = array("I")
    every: list[Patch] = []
    for step in block:
        for own, patches in parts(step):
            every += [(len(words) + at, record, shift) for at, record, shift in patches]
            words.extend(own)
    return words, every
