"""pyweb_tensor on the whole programs and the single calls."""

from collections.abc import Callable
from typing import Any

import pyweb_tensor as pw
from benchmarks import unchanged
from benchmarks.calls import timing
from benchmarks.protocol import Job, Measurement
from benchmarks.results import COMPILED
from benchmarks.work import Work
from benchmarks.workers.launches import wait, warm_batches, watch_memory
from benchmarks.workers.tasks import Timer
from benchmarks.workers.timing import Batches, time_once

SETTLING_ROUNDS = 2


async def prepare_training_loop(job: Job, task: str, work: Work) -> Timer:
    from pyweb_tensor import torch

    peak = watch_memory()
    step = work.run(torch, compile=torch.compile) if job["library"] == COMPILED else work.run(torch)

    async def first_losses() -> list[float]:
        return unchanged.first_losses(step)

    if job["cold"]:
        return lambda: time_once(first_losses)
    losses = await first_losses()
    return _timer(await warm_batches(job, task, step), losses, peak_bytes=peak())


async def prepare_simulation(job: Job, task: str, work: Work) -> Timer:
    import pyweb_tensor.numpy

    step: Callable[[], Any] = work.run(pyweb_tensor.numpy)
    samples, state = unchanged.first_state(work, step), None

    def launch() -> None:
        nonlocal state
        state = step()

    async def finish() -> None:
        if isinstance(state, pw.Tensor):
            pw.eval(state)
        await wait()

    batches = await warm_batches(job, task, launch, finish)
    # A batch of a new length ends in a new plan, whose making hides that the batch is too short.
    for _ in range(0 if job["small"] else SETTLING_ROUNDS):
        await batches.warm_up()
    return _timer(batches, samples)


async def prepare_call(job: Job, task: str, work: Work) -> Timer:
    launch, samples = work.run(timing.ours)
    return _timer(await warm_batches(job, task, launch), samples)


def _timer(batches: Batches, samples: list[Any], **figures: float) -> Timer:
    """Steps differ, and some are fused with the next, so their dispatches are a mean."""

    async def timer() -> Measurement:
        before, batches.launches = pw.stats().dispatches, 0
        measurement = await batches.measure(samples, **figures)
        measurement["figures"]["dispatches"] = (pw.stats().dispatches - before) / batches.launches
        return measurement

    return timer
