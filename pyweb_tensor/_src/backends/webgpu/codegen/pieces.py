"""Cutting long work into dispatches and submits that are each short.

Windows resets a GPU that spends two seconds on one submit, which loses every tensor. Workgroups
never wait for each other, so any run of them can be a dispatch of its own, with the same results.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyweb_tensor._src.backends.webgpu.codegen.launch import (
    FIRST_GROUP,
    GRID_X,
    GROUPS,
    Launch,
    grid_for,
)
from pyweb_tensor._src.backends.webgpu.codegen.tiling import CORES
from pyweb_tensor._src.compiler import work
from pyweb_tensor._src.graph.sizes import ceil_div, round_up

DISPATCH_WORK = work.MILLISECOND // 200  # Of one that does nothing.
WAVE = 2 * CORES  # The workgroups that run side by side. Fewer take as long.
MIN_GROUPS = 8  # The same on the smallest GPUs.


class Section(NamedTuple):
    """The dispatches of one submit."""

    dispatches: range
    work: float


def work_of(launch: Launch) -> float:
    """A dispatch that cannot fill the GPU counts as one that does, as far as the limit."""
    each = launch.work.amount / launch.groups
    return DISPATCH_WORK + max(launch.work.amount, min(each * WAVE, work.MAX_WORK))


def cut(launch: Launch) -> Iterator[Launch]:
    """Dispatches that together do the work of `launch`, each within the limit if it can be."""
    if launch.work.amount <= work.MAX_WORK or not launch.is_divisible:
        yield launch
        return
    groups = launch.params[GROUPS]
    each = launch.work.amount / groups
    most = max(int(work.MAX_WORK / each), MIN_GROUPS)
    unit = WAVE if most >= WAVE else 1  # Whole waves leave no core idle at the end.
    size = round_up(ceil_div(groups, ceil_div(groups, most // unit * unit)), unit)
    first = 0
    while first < groups:
        across, rows = grid = grid_for(min(size, groups - first))
        params = launch.params.copy()
        params[GRID_X], params[FIRST_GROUP] = across, first
        share = launch.work._replace(amount=each * min(across * rows, groups - first))
        yield launch._replace(grid=grid, params=params, work=share)
        first += across * rows


def sections(launches: Sequence[Launch]) -> list[Section]:
    """The submits for these dispatches, of which there is always one."""
    found, first, total = [], 0, 0.0
    for at, amount in enumerate(map(work_of, launches)):
        if at > first and total + amount > work.MAX_WORK:
            found.append(Section(range(first, at), total))
            first, total = at, 0.0
        total += amount
    return [*found, Section(range(first, len(launches)), total)]
