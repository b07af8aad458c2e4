"""`pyweb-tensor bench`: times a few operations against NumPy, and checks their results."""

import asyncio
import math
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import pyweb_tensor as pw

BATCH_SECONDS = 0.1
LONGEST_BATCH = 50


@dataclass(frozen=True)
class Case:
    name: str
    on_tensors: Callable[[Any, Any], Any]
    on_arrays: Callable[[Any, Any], Any]
    work: int  # Floating-point operations or bytes moved, as `unit` says.
    unit: str


def numpy_softmax(a: Any, _: Any) -> Any:
    exponentials = np.exp(a - a.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def make_cases(size: int) -> list[Case]:
    nbytes = 4 * size * size
    return [
        Case("matmul", lambda a, b: a @ b, np.matmul, 2 * size**3, "GFLOP/s"),
        Case(
            "tanh(a * b + a)",
            lambda a, b: (a * b + a).tanh(),
            lambda a, b: np.tanh(a * b + a),
            3 * nbytes,
            "GB/s",
        ),
        Case("softmax", lambda a, _: a.softmax(), numpy_softmax, 2 * nbytes, "GB/s"),
        Case("sum", lambda a, _: a.sum(), lambda a, _: a.sum(), nbytes, "GB/s"),
    ]


async def time_tensors(case: Case, a: pw.Tensor, b: pw.Tensor) -> float:
    """Seconds for one run: the best of three batches, each waited for to its end."""

    async def batch(runs: int) -> float:
        start = time.perf_counter()
        for _ in range(runs):
            pw.eval(case.on_tensors(a, b))
        await pw.synchronize_async()
        return (time.perf_counter() - start) / runs

    runs = math.ceil(BATCH_SECONDS / max(await batch(1), BATCH_SECONDS / LONGEST_BATCH))
    return min([await batch(runs) for _ in range(3)])


def time_arrays(case: Case, a: Any, b: Any) -> tuple[Any, float]:
    """NumPy's result, and the mean seconds for one run."""
    start = time.perf_counter()
    runs = 0
    while True:
        result = case.on_arrays(a, b)
        runs += 1
        if (elapsed := time.perf_counter() - start) > BATCH_SECONDS:
            return result, elapsed / runs


async def main(size: int | None) -> None:
    device = await pw.init()
    size = size or (256 if device.is_software else 1024)
    print(f"{device.name} ({device.kind}), float32 matrices of {size} x {size}\n")
    print(f"{'':<16}{'ms':>10}{'rate':>10}{'':<8}{'NumPy ms':>10}{'speed-up':>10}")
    a, b = np.random.default_rng(0).random((2, size, size), dtype=np.float32)
    tensors = pw.tensor(a), pw.tensor(b)
    for case in make_cases(size):
        expected, numpy_seconds = time_arrays(case, a, b)
        actual = await case.on_tensors(*tensors).data()  # This also compiles the kernel.
        np.testing.assert_allclose(actual, expected, rtol=1e-4, err_msg=case.name)
        seconds = await time_tensors(case, *tensors)
        print(
            f"{case.name:<16}{seconds * 1e3:>10.3f}{case.work / seconds / 1e9:>10.2f} "
            f"{case.unit:<7}{numpy_seconds * 1e3:>10.3f}{numpy_seconds / seconds:>9.2f}x"
        )
    print("\nEvery result agrees with NumPy.")


if __name__ == "__main__":
    warnings.formatwarning = lambda text, *_, **__: f"Warning: {text}\n"
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else None))
