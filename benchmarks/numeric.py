"""The kinds of work from NumPy's wider surface, and the same work in other dtypes."""

from dataclasses import replace
from importlib import import_module
from math import sqrt
from typing import Any

import numpy as np

from benchmarks.work import Floats, Work, matmul

TOLERANCES = {"float32": 1e-3, "float64": 1e-11, "uint8": 0.0, "int32": 0.0, "int64": 0.0}


def sort(n: int) -> Work:
    def run(library: Any, a: Any) -> Any:
        return a.msort() if library.__name__ == "torch" else library.sort(a)

    # Neighbours differ by about 1 / n, so only an exact comparison sees the order.
    return Work("sort", inputs=((n,),), output=(n,), run=run, tolerance=0)


def cumsum(n: int) -> Work:
    return Work("cumsum", inputs=((n,),), output=(n,), run=lambda _library, a: a.cumsum(0))


def fft(n: int) -> Work:
    return Work(
        "fft",
        inputs=((n, 2),),
        output=(n, 2),
        run=lambda library, a: library.fft.fft(a),
        dtype="complex64",
    )


def fft2(n: int) -> Work:
    return Work(
        "fft2",
        inputs=((n, n, 2),),
        output=(n, n, 2),
        run=lambda library, a: library.fft.fft2(a),
        dtype="complex64",
        tolerance=5e-3,  # Some peers form each phase in float32, and lose that much.
    )


def solve(n: int) -> Work:
    """One right-hand side. A heavy antidiagonal conditions the matrix, and forces row swaps."""

    def adjust(a: Floats, _b: Floats) -> None:
        a[np.arange(n), np.arange(n)[::-1]] += sqrt(n)

    return Work(
        "solve",
        inputs=((n, n), (n,)),
        output=(n,),
        run=lambda library, a, b: library.linalg.solve(a, b),
        flops=2 * n**3 // 3,
        adjust=adjust,
    )


def cholesky(n: int) -> Work:
    def adjust(a: Floats) -> None:
        a[...] = (a + a.T) / 2
        a[np.arange(n), np.arange(n)] += sqrt(n)

    return Work(
        "cholesky",
        inputs=((n, n),),
        output=(n, n),
        run=lambda library, a: library.linalg.cholesky(a),
        flops=n**3 // 3,
        adjust=adjust,
    )


def normal(n: int) -> Work:
    generators: dict[Any, Any] = {}

    def run(library: Any) -> Any:
        if library.__name__ == "torch":
            return library.randn(n, device="cuda")
        if library not in generators:
            generators[library] = library.random.default_rng(0)
        return generators[library].standard_normal(n, dtype=library.float32)

    return Work("normal", inputs=(), output=(n,), run=run, is_random=True)


def image(call: str, n: int, dtype: str) -> Work:
    """A call of `scipy.ndimage` on a square picture `a`, which gives one of the same dtype."""

    def run(library: Any, a: Any) -> Any:
        module = "scipy.ndimage" if library is np else "pyweb_tensor.scipy.ndimage"
        return eval(f"ndimage.{call}", {"ndimage": import_module(module), "a": a})

    tolerance = TOLERANCES[dtype]
    return Work(
        "ndimage", inputs=((n, n),), output=(n, n), run=run, dtype=dtype, tolerance=tolerance
    )


def add(n: int) -> Work:
    return Work("add", inputs=((n,), (n,)), output=(n,), run=lambda _library, a, b: a + b)


def exp_chain(n: int) -> Work:
    return Work(
        "exp_chain",
        inputs=((n,), (n,)),
        output=(n,),
        run=lambda library, a, b: library.exp(a * b + a) * 0.5 - b,
    )


def total(n: int) -> Work:
    return Work("sum", inputs=((n,),), output=(), run=lambda _library, a: a.sum(dtype=a.dtype))


def stencil(n: int) -> Work:
    """A step of Jacobi's method on five points, written with slices."""

    def run(_library: Any, a: Any) -> Any:
        return 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])

    return Work("stencil", inputs=((n, n),), output=(n - 2, n - 2), run=run)


def square_product(n: int) -> Work:
    def expected(index: tuple[int, int], a: Any, b: Any) -> Any:
        return (a[index[0]] @ b[:, index[1]]).item()  # In the operands' dtype, so integers wrap.

    return replace(matmul(n, n, n), expected=expected)


def in_dtype(work: Work, dtype: str) -> Work:
    return replace(work, dtype=dtype, tolerance=min(work.tolerance, TOLERANCES[dtype]))
