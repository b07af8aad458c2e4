"""Giving a plan other shaders while the program runs, without holding the program up."""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from time import perf_counter
from typing import Any, Protocol

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.webgpu.codegen.launch import Launch, describe
from pyweb_tensor._src.backends.webgpu.codegen.schedule import Schedule
from pyweb_tensor._src.backends.webgpu.queue import Queue, Watch
from pyweb_tensor._src.compiler.ir import Kernel

REST = 3  # After a piece of work, the program has this many times as long to itself.
MAX_REST_SECONDS = 0.1
IDLE_SECONDS = 0.5  # With no submit for so long, the program needs no rests.
MIN_WORK_SECONDS = 0.002  # Timers are too coarse to rest after less.


class Stopwatch(Protocol):
    async def compile(self, shader: str) -> None:
        """Have the device compile a shader, so that it is ready when a plan asks for it."""

    async def race(self, race: str) -> Any:
        """The milliseconds in a list, empty on a failure: see `js_bridge/stopwatch.js`."""

    async def recall(self, name: str) -> str:
        """The note that was last kept under this name, or an empty one."""

    async def keep(self, name: str, note: str) -> None:
        """Store a note for later sessions, if there is anywhere to."""


class Reviser:
    """What drafts and tuning share."""

    def __init__(self, queue: Queue) -> None:
        self.backend = queue.backend
        self.stopwatch: Stopwatch = queue.driver.stopwatch()
        self.waiters = 0  # While the program waits for the work, there is nothing to rest for.
        self._queue = queue
        self._worked = 0.0  # Since the last rest.
        self._submits, self._last_busy = 0, 0.0  # The program's, and when they were seen to rise.

    def describe(
        self, kernel: Kernel, capacities: tuple[int, ...], schedule: Schedule | None
    ) -> Launch:
        limit = self.backend.target.max_chunk_bytes
        return describe(kernel, capacities, limit, self.backend.features, schedule)

    async def compile(self, launch: Launch) -> None:
        shader = {"code": launch.source, "written": launch.writable, "all": len(launch.chunks)}
        await self.stopwatch.compile(json.dumps(shader))

    @asynccontextmanager
    async def piece(self) -> AsyncIterator[None]:
        """Around a few milliseconds' work of Python or the GPU, which a busy program waits for."""
        start = perf_counter()
        yield
        self._worked += perf_counter() - start
        if self._worked > MIN_WORK_SECONDS and browser.IN_PYODIDE:
            if self._queue.count > self._submits:
                self._submits, self._last_busy = self._queue.count, start
            is_busy = start - self._last_busy < IDLE_SECONDS and not self.waiters
            rest = min(REST * self._worked, MAX_REST_SECONDS) if is_busy else 0
            self._worked = 0.0
            await asyncio.sleep(rest)

    def revise(self, watch: Watch, launches: Mapping[int, Launch]) -> None:
        """From its next run on, the plan has these launches for the kernels at these positions."""
        with lock:
            for at, launch in launches.items():
                watch.launches[at] = [launch]
            linked = self._queue.link([one for group in watch.launches for one in group])
            watch.revised = self.backend.bake(linked, watch.fixed)
