"""Timing launches of pyweb_tensor, with their dispatches counted and their kernels profiled."""

import math
import time
from collections import defaultdict
from collections.abc import Callable

import pyweb_tensor as pw
from benchmarks.protocol import Job, Result
from benchmarks.workers.timing import measure

PROFILED_LAUNCHES = 50


async def time_launches(job: Job, task: str, launch: Callable[[], object]) -> Result:
    start = time.perf_counter()
    launch()
    await pw.synchronize_async()
    first_ms = (time.perf_counter() - start) * 1000
    # The first launch also prepares weights, and the first batches may try other variants.
    before = pw.stats().dispatches
    timing = await measure(job, launch, pw.synchronize_async, lambda: pw.init(tune=True))
    timed = pw.stats().dispatches - before
    launch()
    each = pw.stats().dispatches - before - timed
    if each == 0 or timed < each * timing.launches:
        raise RuntimeError(
            f"work was cached or dropped: one launch makes {each} dispatches, "
            f"but {timing.launches} made {timed}"
        )
    kernels_ms = await profile(
        launch, min(PROFILED_LAUNCHES, math.ceil(job["batch_ms"] / timing.ms))
    )
    figures = {"ms": timing.ms, "first_ms": first_ms, "dispatches": each}
    if kernels_ms:
        figures["gpu_ms"] = sum(kernels_ms.values())
    return Result(
        task=task,
        variant="",
        batches_ms=timing.batches_ms,
        figures=figures,
        kernels_ms=kernels_ms,
    )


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
