"""Choosing among a product's schedules by timing them on this device.

Only the products of a plan that has run several times are timed, on zeros, in memory that no tensor
uses. In a browser that happens in the background. Products of about the same shape share a choice.
"""

import asyncio
import json
import logging
import zlib
from collections import deque
from contextlib import suppress
from math import prod
from typing import TYPE_CHECKING, Any, Protocol

from pyweb_tensor._src import __version__
from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.webgpu.codegen.launch import Launch, describe
from pyweb_tensor._src.backends.webgpu.codegen.pieces import work_of
from pyweb_tensor._src.backends.webgpu.codegen.schedule import Schedule
from pyweb_tensor._src.backends.webgpu.codegen.variants import kind_of, variants
from pyweb_tensor._src.backends.webgpu.pipelines import Watch
from pyweb_tensor._src.compiler import work
from pyweb_tensor._src.compiler.ir import REDUCED, Kernel
from pyweb_tensor._src.graph.sizes import MIB

if TYPE_CHECKING:
    from pyweb_tensor._src.backends.webgpu.backend import WebGpuBackend

MAX_TIMED = 64  # Kinds of product in one session.
MAX_KEPT = 1024
MAX_TERMS = 2**34  # A larger product would take a phone many seconds to time.
MAX_SCRATCH_BYTES = 128 * MIB
ENOUGH_MS = 2.0  # Browsers round timestamps to 0.1 ms.
MAX_REPEATS = 256
NEGLIGIBLE_MS = 0.015  # Launching such a kernel takes longer than running it.
CLEAR_WIN = 0.96

logger = logging.getLogger("pyweb_tensor")


class Stopwatch(Protocol):
    async def race(self, race: str) -> Any:
        """The milliseconds of each runner, or none on a failure: see `js_bridge/stopwatch.js`."""

    async def recall(self, name: str) -> str:
        """The note that was last kept under this name, or an empty one."""

    async def keep(self, name: str, note: str) -> None:
        """Store a note for later sessions, if there is anywhere to."""


class Tuner:
    def __init__(self, backend: "WebGpuBackend") -> None:
        self.choices: dict[str, str] = {}  # The `repr` of a schedule, by the kind of product.
        self.timed = 0
        self._task: asyncio.Future[None] | None = None
        self._backend = backend
        self._stopwatch: Stopwatch = backend.driver.stopwatch()
        self._queue: deque[Watch] = deque()
        self._is_working = False
        self._has_recalled = False
        self._compiled: set[str] = set()  # The kinds whose choice is ready to use with no stall.
        device = backend.name, sorted(backend.features), __version__
        self._name = f"{zlib.crc32(repr(device).encode()):08x}.json"

    def choice(self, kernel: Kernel) -> Schedule | None:
        """The schedule that has beaten the default, if one has."""
        chosen = self.choices.get(kind_of(kernel))
        others = self._variants(kernel)[1:] if chosen else []
        return next((schedule for schedule in others if repr(schedule) == chosen), None)

    def take(self, watches: list[Watch]) -> None:
        """Tune these plans: soon in a browser, and now on the desktop."""
        with lock:
            self._queue += watches
            if self._is_working:
                return
            self._is_working = True
        if browser.IN_PYODIDE:
            self._task = asyncio.ensure_future(self._work())
        else:
            with suppress(StopIteration):
                self._work().send(None)

    async def finish(self) -> None:
        if self._task:
            await asyncio.shield(self._task)

    async def _work(self) -> None:
        try:
            if not self._has_recalled:
                self._has_recalled = True
                self.choices = _parse(await self._stopwatch.recall(self._name))
            while self._queue:
                watch, timed = self._queue.popleft(), self.timed
                for kernel in watch.products:
                    await self._tune(kernel, watch.capacities)
                if list(map(self.choice, watch.products)) != watch.schedules:
                    self._backend.recompile(watch)
                if self.timed > timed:
                    newest = dict(list(self.choices.items())[-MAX_KEPT:])
                    await self._stopwatch.keep(self._name, json.dumps(newest))
        finally:
            self._is_working = False

    async def _tune(self, kernel: Kernel, capacities: tuple[int, ...]) -> None:
        backend, kind = self._backend, kind_of(kernel)
        if kind in self._compiled or backend.lost or not backend.tunes:
            return
        self._compiled.add(kind)

        sample = _shortened(kernel)

        def launch(schedule: Schedule) -> Launch:
            limit = backend.target.max_chunk_bytes
            return describe(sample, capacities, limit, backend.features, schedule)

        if kind in self.choices:  # From an earlier session. A race of no repeats only compiles.
            if chosen := self.choice(kernel):
                await self._race([launch(chosen)], 0)
            return
        schedules = self._variants(kernel)
        if len(schedules) < 2 or self.timed >= MAX_TIMED or _terms(sample) > MAX_TERMS:
            return
        repeats, default = 1, launch(schedules[0])
        # A runner's repeats are one submit, which has to stay short even if timestamps are wrong.
        most = min(work.MAX_WORK / max(work_of(launch(one)) for one in schedules), MAX_REPEATS)
        if most < 1:
            return
        while (times := await self._race([default], repeats)) and times[0] < ENOUGH_MS:
            if 4 * repeats > most:
                break
            repeats *= 4
        if times and times[0] / repeats >= NEGLIGIBLE_MS:
            # Each runs twice and counts its better time, as a GPU's clock takes a while to rise.
            both = await self._race([*map(launch, schedules)] * 2, repeats)
            times = list(map(min, both[: len(schedules)], both[len(schedules) :]))
        if times and min(times) > 0:
            best = times.index(min(times)) if min(times) < CLEAR_WIN * times[0] else 0
            self.choices[kind] = repr(schedules[best]) if best else ""
            self.timed += 1
            each = [round(time / repeats, 4) for time in times]
            logger.debug("timed %s at %s ms, and chose %s", kind, each, schedules[best])

    def _variants(self, kernel: Kernel) -> list[Schedule]:
        return variants(kernel, "subgroups" in self._backend.features)

    async def _race(self, launches: list[Launch], repeats: int) -> list[float]:
        sizes = [chunk.size for chunk in launches[0].chunks]
        written, read = sizes[: launches[0].writable], sizes[launches[0].writable :]
        if sum(written) + max(read, default=0) > MAX_SCRATCH_BYTES:
            return []
        runners = [{"code": one.source, "grid": one.grid, "params": one.params} for one in launches]
        race = {"runners": runners, "written": written, "read": read, "repeats": repeats}
        return list(await self._stopwatch.race(json.dumps(race)))


def _terms(kernel: Kernel) -> int:
    """Attention is two products, each of which lacks one of its dimensions."""
    terms = prod(kernel.shape)
    return 2 * terms // kernel.shape[-1] if kernel.is_attention else terms


def _shortened(kernel: Kernel) -> Kernel:
    """A large product with less of k, and still the same shaders."""
    shape, dim = list(kernel.shape), kernel.roles.index(REDUCED)
    while _terms(kernel._replace(shape=tuple(shape))) > MAX_TERMS and shape[dim] >= 1024:
        shape[dim] = shape[dim] // 8 * 4 + shape[dim] % 4
    return kernel._replace(shape=tuple(shape))


def _parse(note: str) -> dict[str, str]:
    """A choice only ever names one of a product's variants, so a damaged note does no harm."""
    with suppress(ValueError):
        if isinstance(choices := json.loads(note), dict):
            return choices
    return {}
