"""The timing loop. timing.mjs is the same loop for the JavaScript libraries."""

import math
import statistics
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from benchmarks.protocol import Job

# Aim a little over the minimum, so that jitter does not spoil batches.
HEADROOM = 1.1
WARM_UP_BATCHES = 3


@dataclass(frozen=True)
class Timing:
    first_ms: float
    batches_ms: list[float]
    launches: int

    @property
    def ms(self) -> float:
        return statistics.median(self.batches_ms)


async def measure(
    job: Job,
    launch: Callable[[], object],
    wait: Callable[[], Awaitable[None]],
    settle: Callable[[], Awaitable[object]] | None = None,
) -> Timing:
    """Time batches of launches, each ended by one wait.

    Batches that are too short only warm up, and so do the first few of the others: V8 takes
    that long to optimise the code that they run. `settle` is awaited after each of those.
    """
    launches = 0

    async def run_batch(count: int) -> float:
        nonlocal launches
        launches += count
        start = time.perf_counter()
        for _ in range(count):
            launch()
        await wait()
        return (time.perf_counter() - start) * 1000

    first_ms = await run_batch(1)
    batches_ms: list[float] = []
    count = 1
    while len(batches_ms) < WARM_UP_BATCHES + job["batches"]:
        elapsed = await run_batch(count)
        if settle and len(batches_ms) < WARM_UP_BATCHES:
            await settle()
        if elapsed >= job["batch_ms"]:
            batches_ms.append(elapsed / count)
        else:
            count = math.ceil(count * HEADROOM * job["batch_ms"] / elapsed)
    return Timing(first_ms, batches_ms[WARM_UP_BATCHES:], launches)
