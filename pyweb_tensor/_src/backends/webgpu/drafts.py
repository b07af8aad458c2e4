"""Starting a plan on drafts of its products, and replacing them once it has run a few times.

A driver takes several times as long over a tiled product's shader as over its draft, and a model
has dozens of them. The two add their terms in the same order.
"""

import asyncio
from collections import Counter
from math import inf
from time import perf_counter
from typing import TypeAlias

from pyweb_tensor._src.backends.webgpu.codegen.launch import Launch
from pyweb_tensor._src.backends.webgpu.codegen.schedule import (
    Draft,
    FlashAttention,
    Schedule,
    Tiles,
    choose,
)
from pyweb_tensor._src.backends.webgpu.queue import Watch
from pyweb_tensor._src.backends.webgpu.revising import Reviser
from pyweb_tensor._src.compiler import work
from pyweb_tensor._src.compiler.ir import Kernel, reductions

RUNS_BEFORE_REPLACING = 3  # Of a plan.
MAX_SHARED_RUNS = 16  # Of a draft in any plans, as a program whose shapes change repeats none.
MAX_UNATTENDED_RUNS = 16  # With no turn of the event loop, in which the replacing could go on.
MAX_WAITING = 64
SAME_STEP_SECONDS = 1.0  # A plan that follows a drafted one so soon is a part of the same model.

Kind: TypeAlias = tuple[str, Schedule]  # A draft's shader, and the schedule that it stands for.


def draft_of(
    reviser: Reviser, kernel: Kernel, capacities: tuple[int, ...], schedule: Schedule
) -> Launch | None:
    """None if the schedule has no draft."""
    if isinstance(schedule, FlashAttention) and schedule.unrolled:
        return reviser.describe(kernel, capacities, schedule._replace(unrolled=False))
    if not isinstance(schedule, Tiles) or kernel.code[reductions(kernel.code)[0]].dtype.kind != "f":
        return None
    launch = reviser.describe(kernel, capacities, Draft())
    share_bits = (schedule.depth // schedule.slices).bit_length() - 1
    return launch._replace(params=[*launch.params, schedule.slices, share_bits])


class Drafts:
    def __init__(self, reviser: Reviser) -> None:
        self._reviser = reviser
        self._waiting: dict[Watch, dict[int, Kind]] = {}  # The drafts of each, by kernel.
        self._due: dict[Watch, None] = {}
        self._runs: Counter[Kind] = Counter()
        self._compiled: set[Kind] = set()  # In full.
        self._unattended = 0
        self._last_drafted = -inf
        self._task: asyncio.Future[None] | None = None

    def launches(self, watch: Watch) -> dict[int, Launch]:
        """The drafts that a new plan is to start with, by kernel."""
        drafts, kinds = {}, {}
        for at, kernel in watch.products.items():
            if watch.schedules[at]:
                continue
            schedule = choose(kernel, subgroups=False)
            draft = draft_of(self._reviser, kernel, watch.capacities, schedule)
            is_short = draft and draft.work.amount < work.MAX_WORK
            if draft and is_short and (kind := (draft.source, schedule)) not in self._compiled:
                drafts[at], kinds[at] = draft, kind
        # One shader is a short wait, and a product by itself is often there to be timed.
        least = 1 if perf_counter() < self._last_drafted + SAME_STEP_SECONDS else 2
        if len({*kinds.values()}) < least or len(self._waiting) >= MAX_WAITING:
            self._compiled.update(kinds.values())
            return {}
        self._waiting[watch] = kinds
        watch.has_drafts, self._last_drafted = True, perf_counter()
        return drafts

    def note_run(self, watch: Watch) -> None:
        kinds = {*self._waiting[watch].values()}
        self._runs.update(kinds)
        self._unattended += 1
        if self._unattended == 1:
            asyncio.get_event_loop().call_soon(self._attend)
        shared_runs = max(map(self._runs.__getitem__, kinds))
        if self._unattended >= MAX_UNATTENDED_RUNS:
            self.replace_now()
        elif watch.runs >= RUNS_BEFORE_REPLACING or shared_runs >= MAX_SHARED_RUNS:
            self._start([watch])

    def replace_now(self) -> None:
        """The next plan to run then waits for the shaders."""
        self._unattended = 0
        for watch, kinds in list(self._waiting.items()):
            self._replace(watch, {at: self._full(watch, at) for at in kinds})

    async def finish(self, watches: list[Watch] | None = None) -> None:
        """Wait until these plans, or all, have no drafts."""
        self._start([w for w in (self._waiting if watches is None else watches) if w.has_drafts])
        if self._task:
            await asyncio.shield(self._task)

    def _attend(self) -> None:
        self._unattended = 0

    def _start(self, watches: list[Watch]) -> None:
        self._due |= dict.fromkeys(watches)
        if self._due and (self._task is None or self._task.done()):
            self._task = asyncio.ensure_future(self._work())

    async def _work(self) -> None:
        reviser = self._reviser
        while self._due and not reviser.backend.lost:
            compiling: dict[str, asyncio.Future[None]] = {}
            found: dict[Watch, dict[int, Launch]] = {watch: {} for watch in self._due}
            for watch, launches in found.items():
                for at in self._waiting.get(watch, ()):
                    async with reviser.piece():
                        launch = launches[at] = self._full(watch, at)
                        if launch.source not in compiling:
                            compiling[launch.source] = asyncio.ensure_future(
                                reviser.compile(launch)
                            )
            await asyncio.gather(*compiling.values())
            for watch, launches in found.items():
                if watch.has_drafts and not reviser.backend.lost:
                    self._replace(watch, launches)

    def _full(self, watch: Watch, at: int) -> Launch:
        return self._reviser.describe(watch.products[at], watch.capacities, None)

    def _replace(self, watch: Watch, launches: dict[int, Launch]) -> None:
        self._reviser.revise(watch, launches)
        watch.has_drafts = False
        self._due.pop(watch, None)
        self._compiled.update(self._waiting.pop(watch).values())
