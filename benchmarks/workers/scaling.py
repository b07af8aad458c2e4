"""How time and memory grow with the length of a graph, the number of tensors and their size.

Each case does work in proportion to `n`, and returns a number that it can be checked by.
"""

import gc
import math
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np

import pyweb_tensor as pw
from benchmarks.protocol import Job, Result
from benchmarks.rows import SCALING, SCALING_FACTOR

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


def _cost(case: Callable[[int], float], n: int) -> dict[str, float]:
    """Each run has a size of its own, so that none finds its plan cached."""
    gc.collect()
    unrelated = pw.stats().live_bytes
    pw.reset_peak_bytes()
    start = time.perf_counter()
    found = case(n)
    ms = (time.perf_counter() - start) * 1000
    if not math.isclose(found, n, rel_tol=1e-3):
        raise RuntimeError(f"{case.__name__}({n}) gave {found}")
    gpu_bytes = pw.stats().peak_bytes - unrelated
    tracemalloc.start()
    case(n + 1)
    host_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"time": ms, "GPU memory": gpu_bytes, "host memory": host_bytes}


def growth(job: Job) -> Result:
    """For each case and each cost, its figure at ten times the size over that at the usual."""
    figures: dict[str, float] = {}
    for name, (case, usual) in CASES.items():
        n = usual // 10 + 1 if job["small"] else usual
        for size in (n, SCALING_FACTOR * n):  # Compiles the shaders.
            case(size + 4)
        before, after = _cost(case, n), _cost(case, SCALING_FACTOR * n)
        figures |= {f"{name}: {cost}": after[cost] / before[cost] for cost in before}
    return Result(task=SCALING, variant="", figures=figures)
