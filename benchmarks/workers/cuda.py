"""The card's own libraries, such as cuBLAS and cuDNN, through PyTorch and CuPy, in true float32.

python -m benchmarks.workers.cuda RUNNER_URL
"""

import asyncio
import gc
import importlib
import json
import sys
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from benchmarks import data, rows, training, unchanged
from benchmarks.calls import timing
from benchmarks.inference import Inference
from benchmarks.protocol import Job, Measurement
from benchmarks.work import Work
from benchmarks.workers.tasks import Timer, serve
from benchmarks.workers.timing import Batches

STAMPED_LAUNCHES = 20
HEAD_START_CYCLES = 10_000_000


async def wait() -> None:
    """This waits for CuPy's work too."""
    torch.cuda.synchronize()


async def prepare(job: Job, task: str) -> dict[str, Timer]:
    work = rows.all_rows(job["small"])[task]
    figures: dict[str, float] = {}
    if isinstance(work, training.Training):
        return await prepare_training(job, task, work)
    if work.op == "training_loop":
        launch, samples, figures["peak_bytes"] = first_steps(
            lambda: work.run(torch), unchanged.FIRST_STEPS
        )
    elif work.op == "simulation":
        cupy = importlib.import_module("cupy")
        launch = work.run(cupy)
        samples = unchanged.first_state(work, launch, cupy.asnumpy)
    elif work.op == "call":
        launch, samples = work.run(timing.cuda)
    else:
        return {"": await prepare_row(job, task, work)}
    return {"": await Batches(job, task, launch, wait).timer(samples, **figures)}


async def prepare_row(job: Job, task: str, work: Work) -> Timer:
    inputs = [torch.from_numpy(x) for x in data.read_inputs(Path(job["inputs"]), work)]
    if work.transfer != "upload":
        inputs = [x.cuda() for x in inputs]
    library: Any = torch
    if isinstance(work, Inference):
        from benchmarks.exports import open_model

        library = open_model(work, work.folder(Path(job["inputs"]))).cuda().requires_grad_(False)
    output: Any = None

    def launch() -> None:
        nonlocal output
        output = None
        output = work.run(library, *((x.cuda() for x in inputs) if work.transfer else inputs))
        if work.transfer == "readback":
            output = output.cpu()

    batches = Batches(job, task, launch, wait)
    await batches.run(1)
    await batches.warm_up()
    samples = data.samples_of(output, work)

    async def timer() -> Measurement:
        measurement = await batches.measure(samples)
        if library is torch:
            measurement["figures"]["gpu_ms"] = gpu_time(launch)
        return measurement

    return timer


def gpu_time(launch: Callable[[], Any]) -> float:
    """Milliseconds a launch between two events. A busy card lets Python queue them all first."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
    torch.cuda._sleep(HEAD_START_CYCLES)  # type: ignore[no-untyped-call]
    start.record()
    for _ in range(STAMPED_LAUNCHES):
        launch()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / STAMPED_LAUNCHES


def first_steps(
    set_up: Callable[[], Callable[[], Any]], count: int
) -> tuple[Callable[[], Any], list[float], int]:
    """A step of training, its first losses, and the most memory that those took."""
    # cuDNN's search and cuBLAS's lasting workspaces are no part of the step's memory.
    set_up()()
    gc.collect()
    unrelated = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    step = set_up()
    losses = [float(step()) for _ in range(count)]
    return step, losses, torch.cuda.max_memory_allocated() - unrelated


async def prepare_training(job: Job, task: str, work: training.Training) -> dict[str, Timer]:
    """The eager step with its memory, and the same step as a CUDA graph."""
    arrays = data.read_inputs(Path(job["inputs"]), work)

    def fresh_step(**options: bool) -> Callable[[], Any]:
        step, examples = training.make_step(torch, work, arrays, "cuda", fused=True, **options)
        return lambda: step(*examples)

    launch, losses, peak = first_steps(fresh_step, training.CHECKED_STEPS)
    eager = await Batches(job, task, launch, wait).timer(losses, peak_bytes=peak)

    step, graph = fresh_step(capturable=True), torch.cuda.CUDAGraph()
    stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    await wait()
    with torch.cuda.stream(stream):  # Adam's state has to exist before the capture.
        first = step().item()
    with torch.cuda.graph(graph, stream=stream):
        loss = step()

    def replay(_keeps_its_tensors: object = step) -> Any:
        graph.replay()
        return loss

    losses = [first, *(replay().item() for _ in range(training.CHECKED_STEPS - 1))]
    return {"eager": eager, "graph": await Batches(job, task, replay, wait).timer(losses)}


def main(url: str) -> None:
    if not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} finds no CUDA device")
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    runner = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    async def exchange(answer: str) -> str:
        return str(runner.open(f"{url}next", answer.encode()).read().decode())

    about = f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}"
    asyncio.run(serve(json.load(runner.open(f"{url}job.json")), exchange, about, prepare))


if __name__ == "__main__":
    main(sys.argv[1])
