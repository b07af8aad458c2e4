"""Timing launches of pyweb_tensor, with their dispatches counted and their kernels profiled."""

import gc
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any

import js

import pyweb_tensor as pw
from benchmarks.protocol import Job, Measurement
from benchmarks.workers.tasks import Timer
from benchmarks.workers.timing import Batches

PROFILED_LAUNCHES = 50
RUNS_BEFORE_TUNING = 10


async def wait() -> None:
    """With Chromium prompted, as it is for every library: see gpu.mjs."""
    stop = js.promptChromium()
    try:
        await pw.synchronize_async()
    finally:
        stop()


def watch_memory() -> Callable[[], int]:
    """Gives the peak from now on, without the tensors of other rows."""
    gc.collect()
    unrelated = pw.stats().live_bytes
    pw.reset_peak_bytes()
    return lambda: pw.stats().peak_bytes - unrelated


async def warm_batches(
    job: Job, task: str, launch: Callable[[], object], end: Callable[[], Awaitable[None]] = wait
) -> Batches:
    """Batches whose shaders are compiled, and whose tuning has ended."""
    batches = Batches(job, task, launch, end)
    if "timestamp-query" in pw.default_device().features and not job["small"]:
        await batches.run(RUNS_BEFORE_TUNING)
        await pw.init(tune=True)
    await batches.warm_up()
    await pw.init(tune=True)
    return batches


async def launch_timer(
    job: Job, task: str, launch: Callable[[], object], sample: Callable[[], list[Any]]
) -> Timer:
    """For launches that all do the same work."""
    batches = await warm_batches(job, task, launch)
    before = pw.stats().dispatches
    await batches.run(1)
    each, samples = pw.stats().dispatches - before, sample()

    async def timer() -> Measurement:
        before, batches.launches = pw.stats().dispatches, 0
        measurement = await batches.measure(samples, dispatches=each)
        timed = pw.stats().dispatches - before
        if each == 0 or timed < each * batches.launches:
            raise RuntimeError(
                f"work was cached or dropped: one launch makes {each} dispatches, "
                f"but {batches.launches} made {timed}"
            )
        count = math.ceil(job["rows"][task]["batch_ms"] / measurement["figures"]["ms"])
        if kernels_ms := await profile(launch, min(PROFILED_LAUNCHES, count)):
            measurement["kernels_ms"] = kernels_ms
            measurement["figures"]["gpu_ms"] = sum(kernels_ms.values())
        return measurement

    return timer


def with_figures(timer: Timer, **figures: float) -> Timer:
    async def fuller() -> Measurement:
        measurement = await timer()
        measurement["figures"] |= figures
        return measurement

    return fuller


async def profile(launch: Callable[[], object], launches: int) -> dict[str, float]:
    """Mean GPU milliseconds a launch for each kernel; empty on a device with no timestamps."""
    if "timestamp-query" not in pw.default_device().features:
        return {}
    async with pw.profile() as recorded:
        for _ in range(launches):
            launch()
    totals: dict[str, float] = defaultdict(float)
    for kernel in recorded.kernels:
        totals[kernel.name] += kernel.milliseconds / launches
    return dict(totals)
