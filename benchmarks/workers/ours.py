"""pyweb_tensor, through its public API. Runs in Pyodide."""

import gc
import sys
import warnings
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pyweb_tensor as pw
from benchmarks import data, rows, training, transforms
from benchmarks.inference import Inference
from benchmarks.protocol import Job, Measurement
from benchmarks.results import AUTO, OUR_CPU, THREADS, WASM
from benchmarks.work import Work
from benchmarks.workers import our_programs
from benchmarks.workers.launches import launch_timer, wait, watch_memory, with_figures
from benchmarks.workers.our_decoding import prepare_decoding
from benchmarks.workers.our_models import prepare_model
from benchmarks.workers.scaling import prepare_scaling
from benchmarks.workers.tasks import Exchange, Timer, known, serve
from benchmarks.workers.timing import Batches

Preparer = Callable[[Job, str, Work], Awaitable[Timer]]
DEVICES: dict[str, dict[str, Any]] = {
    AUTO: {},
    WASM: {"kind": "wasm", "threads": 1},
    THREADS: {"kind": "wasm"},
    OUR_CPU: {"kind": "cpu"},
}


async def main(job: Job, exchange: Exchange, browser: str) -> None:
    options = DEVICES.get(job["library"], {"kind": "webgpu", "portable": job["portable"]})
    device = await pw.init(**options)
    warnings.filterwarnings("ignore", ".* emulate 64-bit floats")
    versions = f"Python {sys.version.split()[0]}, NumPy {np.__version__}, {browser}"
    about = f"{pw.__version__} ({versions}) on {device.name}"
    await serve(job, exchange, about, prepare, fatal=(pw.DeviceLostError,))


async def prepare(job: Job, task: str) -> dict[str, Timer]:
    work = rows.all_rows(job["small"])[task]
    if isinstance(work, Inference):
        return await prepare_model(job, task, work)
    by_row: dict[str, Preparer] = {
        transforms.FORI: prepare_fori_loop,
        rows.LONG_TRAINING: prepare_long_training,
        **dict.fromkeys(rows.TRAINING_STEPS, prepare_training),
        **dict.fromkeys(rows.memory_rows(job["small"]), prepare_memory),
        **dict.fromkeys(rows.thread_rows(job["small"]), prepare_threads),
    }
    by_op: dict[str, Preparer] = {
        rows.SCALING: prepare_scaling,
        "training_loop": our_programs.prepare_training_loop,
        "simulation": our_programs.prepare_simulation,
        "generate": prepare_decoding,
        "call": our_programs.prepare_call,
    }
    preparer = by_row.get(task) or by_op.get(work.op, prepare_row)
    return {"": await preparer(job, task, work)}


async def upload(job: Job, work: Work) -> list[pw.Tensor]:
    tensors = [pw.tensor(array) for array in data.read_inputs(Path(job["inputs"]), work)]
    pw.eval(*tensors)
    await wait()
    return tensors


async def prepare_row(job: Job, task: str, work: Work) -> Timer:
    inputs = await upload(job, work)
    arrays = data.read_inputs(Path(job["inputs"]), work) if work.transfer == "upload" else []
    fresh = await upload(job, work) if work.accumulates else []
    output: Any = None

    def launch() -> None:
        nonlocal output
        output = None  # Frees its buffer for the next result, as every other worker does.
        output = work.run(pw, *(map(pw.tensor, arrays) if arrays else inputs))
        if work.transfer == "readback":
            output = output.numpy()
        else:
            pw.eval(output)

    return await launch_timer(
        job, task, launch, lambda: data.samples_of(work.run(pw, *fresh) if fresh else output, work)
    )


async def prepare_threads(job: Job, task: str, work: Work) -> Timer:
    """The number of threads is the device's, so the row is prepared in its turn."""

    async def timer() -> Measurement:
        await pw.init("wasm", threads=work.options["threads"])
        return await (await prepare_row(job, task, work))()

    return timer


async def prepare_fori_loop(job: Job, task: str, work: Work) -> Timer:
    """Also its memory and tracing time, and those of a hundredth of its turns."""
    turns, [grid] = work.options["turns"], await upload(job, work)
    timer, traces = await prepare_row(job, task, work), {}
    for prefix, count in ("", turns), ("short_", max(turns // 100, 2)):
        trace = partial(transforms.on_device, count, pw, grid)
        peak = watch_memory()
        await trace().data()
        timer = with_figures(timer, **{f"{prefix}peak_bytes": peak()})
        traces[f"{prefix}trace_ms"] = await Batches(job, task, trace).timer([])

    async def with_traces() -> Measurement:
        measurement = await timer()
        figures = measurement["figures"]
        figures["us_per_turn"] = figures["ms"] * 1000 / turns
        for name, trace_timer in traces.items():
            figures[name] = (await trace_timer())["figures"]["ms"]
        return measurement

    return with_traces


def start_training(job: Job, work: Work) -> tuple[Callable[[], Any], list[Any]]:
    """A jitted step that has been taken a few times, and the losses of those."""
    assert isinstance(work, training.Training)
    step, examples = training.make_step(pw, work, data.read_inputs(Path(job["inputs"]), work))
    launch = partial(pw.jit(step), *examples)
    return launch, [launch().item() for _ in range(training.CHECKED_STEPS)]


async def prepare_training(job: Job, task: str, work: Work) -> Timer:
    peak = watch_memory()
    launch, losses = start_training(job, work)
    return with_figures(await launch_timer(job, task, launch, lambda: losses), peak_bytes=peak())


async def prepare_long_training(job: Job, _task: str, work: Work) -> Timer:
    """What is held after a tenth of the steps, and after them all."""
    pw.empty_cache()
    launch, losses = start_training(job, work)
    steps = rows.LONG_STEPS // (100 if job["small"] else 1)
    figures: dict[str, float] = {"steps": steps}
    for moment, count in (("early", steps // 10), ("late", steps - steps // 10)):
        for _ in range(count):
            loss = launch()
        if not (last := await loss.item_async()) < losses[-1]:
            raise RuntimeError(f"the loss went from {losses[-1]} to {last}")
        await pw.init(tune=True)
        gc.collect()
        figures[f"{moment}_bytes"] = pw.stats().live_bytes + pw.stats().pooled_bytes
        figures[f"{moment}_objects"] = len(gc.get_objects())
    return known(Measurement(samples=losses, figures=figures))


async def prepare_memory(job: Job, _task: str, work: Work) -> Timer:
    """The most GPU memory that a row holds at once, its inputs included."""
    pw.empty_cache()
    peak = watch_memory()
    inputs = await upload(job, work)
    pw.reset_peak_bytes()
    output = work.run(pw, *inputs)
    pw.eval(output)
    await wait()
    figures: dict[str, float] = {"peak_bytes": peak(), "needed_bytes": work.traffic}
    return known(Measurement(samples=data.samples_of(output, work), figures=figures))
