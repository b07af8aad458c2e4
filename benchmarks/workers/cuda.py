"""The card's own libraries, such as cuBLAS and cuDNN, through PyTorch, in true float32."""

import asyncio
import gc
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from benchmarks import data, rows, training
from benchmarks.inference import Inference
from benchmarks.protocol import Job, Result, emit
from benchmarks.workers.tasks import run_tasks
from benchmarks.workers.timing import measure

STAMPED_LAUNCHES = 20
HEAD_START_CYCLES = 10_000_000


async def wait() -> None:
    torch.cuda.synchronize()


async def time_row(job: Job, task: str) -> Result:
    work = rows.all_rows(job["small"])[task]
    if isinstance(work, training.Training):
        return await time_training(job, task, work)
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

    timing = await measure(job, launch, wait)
    figures = {"ms": timing.ms, "first_ms": timing.first_ms}
    if library is torch:
        figures["gpu_ms"] = gpu_time(launch)
    return Result(
        task=task,
        variant="",
        samples=data.samples_of(output, work),
        batches_ms=timing.batches_ms,
        figures=figures,
    )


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


async def time_training(job: Job, task: str, work: training.Training) -> Result:
    """Report the eager step with its memory, and return the same step as a CUDA graph."""
    arrays = data.read_inputs(Path(job["inputs"]), work)

    def fresh_step(**options: bool) -> Callable[[], Any]:
        step, examples = training.make_step(torch, work, arrays, "cuda", fused=True, **options)
        return lambda: step(*examples)

    async def result(variant: str, losses: list[Any], launch: Callable[[], Any]) -> Result:
        while len(losses) < training.CHECKED_STEPS:
            losses.append(launch().item())
        timing = await measure(job, launch, wait)
        figures = {"ms": timing.ms}
        return Result(
            task=task,
            variant=variant,
            samples=losses,
            batches_ms=timing.batches_ms,
            figures=figures,
        )

    # cuDNN's search and cuBLAS's lasting workspaces are no part of the step's memory.
    fresh_step()()
    gc.collect()
    unrelated = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    eager = await result("eager", [], fresh_step())
    eager["figures"]["peak_bytes"] = torch.cuda.max_memory_allocated() - unrelated
    emit(result=eager)

    step, graph = fresh_step(capturable=True), torch.cuda.CUDAGraph()
    stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    await wait()
    with torch.cuda.stream(stream):  # Adam's state has to exist before the capture.
        first = step().item()
    with torch.cuda.graph(graph, stream=stream):
        loss = step()

    def replay() -> Any:
        graph.replay()
        return loss

    return await result("graph", [first], replay)


def main(job: Job) -> None:
    if not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} finds no CUDA device")
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    emit(about=f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}")
    asyncio.run(run_tasks(job, time_row))


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
