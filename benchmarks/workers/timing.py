"""The timing loop. timing.mjs is the same loop for the JavaScript libraries."""

import math
import statistics
import time
from collections.abc import Awaitable, Callable
from typing import Any

from benchmarks.protocol import Job, Measurement
from benchmarks.workers.tasks import Timer

# Aim a little over the minimum, so that jitter does not spoil batches.
HEADROOM = 1.15
WARM_UP_BATCHES = 3
TIMED_BATCHES = 3
# Slow work gets fewer batches: two, once they have lasted as long as this many should,
PATIENCE_BATCHES = 10
SLOW_MS = 500  # and one, if a launch takes this long.


async def nothing() -> None:
    """The wait for work that is done when its call returns."""


class Batches:
    """Runs batches of launches, each ended by one wait."""

    def __init__(
        self,
        job: Job,
        task: str,
        launch: Callable[[], object],
        wait: Callable[[], Awaitable[None]] = nothing,
    ) -> None:
        self.launches = 0
        self._launch, self._wait = launch, wait
        self._least_ms, self._count = job["rows"][task]["batch_ms"], 1
        self._wake_ms = job["rows"][task]["wake_ms"]

    async def run(self, count: int) -> float:
        """The milliseconds of one batch."""
        self.launches += count
        start = time.perf_counter()
        for _ in range(count):
            self._launch()
        await self._wait()
        return (time.perf_counter() - start) * 1000

    async def warm_up(self) -> None:
        """V8 takes a few batches to optimise the code that they run."""
        await self._take(WARM_UP_BATCHES)

    async def measure(self, samples: list[Any], **figures: float) -> Measurement:
        """The first batch does not count, unless it is so slow that it is the only one."""
        left_ms = self._wake_ms
        while left_ms > 0:
            left_ms -= await self.run(self._count)
        first, *rest = await self._take(1 + TIMED_BATCHES)
        batches_ms = rest or [first]
        figures = {"ms": statistics.median(batches_ms), **figures}
        return Measurement(figures=figures, batches_ms=batches_ms, samples=samples)

    async def timer(self, samples: list[Any], **figures: float) -> Timer:
        await self.warm_up()
        return lambda: self.measure(samples, **figures)

    async def _take(self, batches: int) -> list[float]:
        """Milliseconds a launch, in each batch. One that is too short only sets the next's size."""
        found: list[float] = []
        while len(found) < batches:
            elapsed = await self.run(self._count)
            if elapsed < self._least_ms:
                self._count = math.ceil(
                    self._count * HEADROOM * self._least_ms / max(elapsed, 0.01)
                )
                continue
            found.append(elapsed / self._count)
            is_long = sum(found) * self._count > PATIENCE_BATCHES * self._least_ms
            if found[-1] > SLOW_MS or (is_long and len(found) > 1):
                break
        return found


async def time_once(run: Callable[[], Awaitable[list[Any]]]) -> Measurement:
    """For a cold start. `run` gives the samples."""
    start = time.perf_counter()
    samples = await run()
    return Measurement(figures={"ms": (time.perf_counter() - start) * 1000}, samples=samples)
