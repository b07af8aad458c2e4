"""How time and memory grow with the length of a graph, the number of tensors and their size.

Each case does work in proportion to `n`, and returns `n` if it is done right.
"""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np

import pyweb_tensor as pw
from benchmarks.protocol import Job, Measurement
from benchmarks.rows import SCALING_FACTOR
from benchmarks.work import Work
from benchmarks.workers.launches import watch_memory
from benchmarks.workers.tasks import Timer

WIDTH = 8


def _ones() -> pw.Tensor:
    return pw.tensor(np.ones(WIDTH, np.float32))


def _layers(x: Any, n: int) -> Any:
    weight = pw.tensor(np.eye(WIDTH, dtype=np.float32))
    for _ in range(n):
        x = x @ weight + 1
    return x


def eager_graph(n: int) -> float:
    return float(_layers(_ones(), n)[0]) - 1


def jitted_graph(n: int) -> float:
    return float(pw.jit(_layers)(_ones(), n)[0]) - 1


def gradient_graph(n: int) -> float:
    return n * float(pw.grad(lambda x: _layers(x, n).sum())(_ones())[0])


def indexed_graph(n: int) -> float:
    """Every step has an index to check on the device."""

    def shuffle(x: Any, order: Any) -> Any:
        for _ in range(n):
            x = x[order] + 1
        return x

    return float(pw.jit(shuffle)(_ones(), pw.arange(WIDTH)[::-1] + 0)[0]) - 1


def separate_tensors(n: int) -> float:
    tensors = [_ones() + at for at in range(n)]
    pw.eval(tensors)
    return float(tensors[-1][0])


def stacked_tensors(n: int) -> float:
    tensors = [_ones() for _ in range(n)]
    return float(pw.stack(tensors).sum()) / WIDTH


def optimized_tensors(n: int) -> float:
    weights = [pw.nn.Parameter(_ones()) for _ in range(n)]
    optimizer = pw.optim.SGD(weights, lr=0.0, momentum=0.9)

    @pw.jit
    def step() -> Any:
        optimizer.zero_grad()
        loss = pw.stack([weight.mean() for weight in weights]).sum()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return [float(step()) for _ in range(3)][-1]


def data(n: int) -> float:
    x = pw.tensor(np.ones((n, 1024), np.float32))
    return float((pw.softmax(x) + x.cumsum(0)).numpy()[-1, 0])


CASES: dict[str, tuple[Callable[[int], float], int]] = {
    "graph length, eager": (eager_graph, 500),
    "graph length, under jit": (jitted_graph, 40),
    "graph length, with a gradient": (gradient_graph, 40),
    "graph length, with indexing": (indexed_graph, 10),
    "tensor count, evaluated at once": (separate_tensors, 30),
    "tensor count, stacked": (stacked_tensors, 30),
    "tensor count, optimized": (optimized_tensors, 6),
    "data size": (data, 1024),
}


async def prepare_scaling(job: Job, _task: str, _work: Work) -> Timer:
    """For each case and each cost, its figure at ten times the size over that at the usual.

    Each run has a size of its own, so that none finds its plan cached.
    """
    sizes = {name: n // 10 + 1 if job["small"] else n for name, (_, n) in CASES.items()}
    figures: dict[str, float] = {}
    for name, n in sizes.items():
        before, after = (_memory(CASES[name][0], size) for size in (n, SCALING_FACTOR * n))
        figures |= {f"{name}: {cost}": after[cost] / before[cost] for cost in before}

    async def timer() -> Measurement:
        answers = []
        for name, n in sizes.items():
            seconds = []
            for size in (n, SCALING_FACTOR * n):
                start = time.perf_counter()
                answers.append(CASES[name][0](size) / size)
                seconds.append(time.perf_counter() - start)
            figures[f"{name}: time"] = seconds[1] / seconds[0]
        return Measurement(figures=figures, samples=[np.min(answers), np.max(answers)])

    return timer


def _memory(case: Callable[[int], float], n: int) -> dict[str, float]:
    case(n + 4)  # Compiles the shaders.
    peak = watch_memory()
    tracemalloc.start()
    case(n + 1)
    host_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"GPU memory": peak(), "host memory": host_bytes}
