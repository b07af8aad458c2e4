"""pyweb_tensor, through its public API. Runs in Pyodide."""

import gc
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pyweb_tensor as pw
from benchmarks import data, rows, training, transforms
from benchmarks.inference import Inference
from benchmarks.protocol import Job, Result, emit
from benchmarks.work import Work
from benchmarks.workers.launches import time_launches
from benchmarks.workers.our_models import time_model
from benchmarks.workers.scaling import growth
from benchmarks.workers.tasks import run_tasks
from benchmarks.workers.timing import measure

TINY_STEPS = 1000
OPS_PER_TINY_STEP = 2


async def main(job: Job) -> None:
    device = await pw.init("webgpu", portable=job["portable"])
    warnings.filterwarnings("ignore", ".* emulate 64-bit floats")
    python = sys.version.split()[0]
    emit(about=f"{pw.__version__} (Python {python}, NumPy {np.__version__}) on {device.name}")
    await run_tasks(job, run_task, fatal=(pw.DeviceLostError,))


async def run_task(job: Job, task: str) -> Result:
    gc.collect()
    pw.empty_cache()
    if task == rows.TINY_OP:
        return await tiny_op(job)
    if task == rows.SCALING:
        return growth(job)
    if task == rows.CHAIN_MEMORY or task in rows.memory_rows(job["small"]):
        return await memory(job, task)
    if task in (transforms.FORI, transforms.PLAIN):
        return await time_loop(job, task)
    if task == rows.LONG_TRAINING:
        return await long_training(job, task)
    if task in rows.TRAINING_STEPS:
        return await time_training(job, task)
    if isinstance(work := rows.all_rows(job["small"])[task], Inference):
        return await time_model(job, task, work)
    return await time_row(job, task)


async def upload(job: Job, work: Work) -> list[pw.Tensor]:
    tensors = [pw.tensor(array) for array in data.read_inputs(Path(job["inputs"]), work)]
    pw.eval(*tensors)
    await pw.synchronize_async()
    return tensors


async def time_row(job: Job, task: str) -> Result:
    work = rows.all_rows(job["small"])[task]
    inputs = await upload(job, work)
    arrays = data.read_inputs(Path(job["inputs"]), work) if work.transfer == "upload" else []
    output: Any = None

    def launch() -> None:
        nonlocal output
        output = None  # Frees its buffer for the next result, as every other worker does.
        output = work.run(pw, *(map(pw.tensor, arrays) if arrays else inputs))
        if work.transfer == "readback":
            output = output.numpy()
        else:
            pw.eval(output)

    result = await time_launches(job, task, launch)
    if work.accumulates:
        output = work.run(pw, *await upload(job, work))
    result["samples"] = data.samples_of(output, work)
    return result


async def time_loop(job: Job, task: str) -> Result:
    """For `fori_loop` also its memory and tracing time, and those of a hundredth of its turns."""
    work, result = rows.all_rows(job["small"])[task], await time_row(job, task)
    turns, figures = work.options["turns"], result["figures"]
    figures["us_per_turn"] = figures["ms"] * 1000 / turns
    if task == transforms.FORI:
        [grid] = await upload(job, work)
        for prefix, count in ("", turns), ("short_", max(turns // 100, 2)):
            trace = partial(transforms.on_device, count, pw, grid)
            figures[f"{prefix}trace_ms"] = (await measure(job, trace, pw.synchronize_async)).ms
            unrelated = pw.stats().live_bytes
            pw.reset_peak_bytes()
            await trace().data()
            figures[f"{prefix}peak_bytes"] = pw.stats().peak_bytes - unrelated
    return result


def start_training(job: Job, task: str) -> tuple[Callable[[], Any], list[Any]]:
    """A jitted step that has been taken a few times, and the losses of those."""
    work = rows.training_rows(job["small"])[task]
    step, examples = training.make_step(pw, work, data.read_inputs(Path(job["inputs"]), work))
    launch = partial(pw.jit(step), *examples)
    return launch, [launch().item() for _ in range(training.CHECKED_STEPS)]


async def time_training(job: Job, task: str) -> Result:
    unrelated = pw.stats().live_bytes
    pw.reset_peak_bytes()
    start = time.perf_counter()
    launch, losses = start_training(job, task)
    first_ms = (time.perf_counter() - start) * 1000
    result = await time_launches(job, task, launch)
    result["figures"].update(first_ms=first_ms, peak_bytes=pw.stats().peak_bytes - unrelated)
    result["samples"] = losses
    return result


async def long_training(job: Job, task: str) -> Result:
    """What is held after a tenth of the steps, and after them all."""
    launch, losses = start_training(job, task)
    steps = rows.LONG_STEPS // (100 if job["small"] else 1)
    figures: dict[str, float] = {"steps": steps}
    for moment, count in (("early", steps // 10), ("late", steps - steps // 10)):
        for _ in range(count):
            loss = launch()
        if not (last := await loss.item_async()) < losses[-1]:
            raise RuntimeError(f"the loss went from {losses[-1]} to {last}")
        gc.collect()
        figures[f"{moment}_bytes"] = pw.stats().live_bytes + pw.stats().pooled_bytes
        figures[f"{moment}_objects"] = len(gc.get_objects())
    return Result(task=task, variant="", samples=losses, figures=figures)


async def tiny_op(job: Job) -> Result:
    """The cost of one eager op on 8 elements, the flush and the read included."""
    host = np.linspace(1, 2, 8, dtype=np.float32)
    device = pw.tensor(host)

    def recurrence(x: Any) -> Any:
        y = x
        for _ in range(TINY_STEPS):
            y = y * 0.5 + x
        return np.asarray(y)

    async def already_done() -> None:
        """The blocking read leaves nothing to wait for."""

    np.testing.assert_allclose(recurrence(device), recurrence(host), rtol=1e-6)
    before = pw.stats().dispatches
    ours = await measure(job, lambda: recurrence(device), already_done)
    dispatches = (pw.stats().dispatches - before) / ours.launches
    numpy = await measure(job, lambda: recurrence(host), already_done)
    microseconds_per_op = 1000 / (TINY_STEPS * OPS_PER_TINY_STEP)
    figures = {
        "us_per_op": ours.ms * microseconds_per_op,
        "numpy_us_per_op": numpy.ms * microseconds_per_op,
        "dispatches": dispatches,
    }
    return Result(task=rows.TINY_OP, variant="", batches_ms=ours.batches_ms, figures=figures)


async def memory(job: Job, task: str) -> Result:
    """The most GPU memory that a row holds at once, its inputs included."""
    work = rows.all_rows(job["small"])["chain" if task == rows.CHAIN_MEMORY else task]
    unrelated = pw.stats().live_bytes
    inputs = await upload(job, work)
    pw.reset_peak_bytes()
    output = work.run(pw, *inputs)
    pw.eval(output)
    await pw.synchronize_async()
    figures: dict[str, float] = {
        "peak_bytes": pw.stats().peak_bytes - unrelated,
        "needed_bytes": work.traffic,
    }
    return Result(task=task, variant="", samples=data.samples_of(output, work), figures=figures)
