"""The BLAS rows, which only pyweb_tensor runs. Each writes to its last input."""

from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks import work
from benchmarks.work import Work


def saxpy(n: int) -> Work:
    def run(pw: Any, x: Any, y: Any) -> Any:
        pw.blas.saxpy(n, 0.5, x, 1, y, 1)
        return y

    return Work(
        "saxpy",
        inputs=((n,), (n,)),
        output=(n,),
        expected=lambda index, x, y: 0.5 * float(x[index]) + float(y[index]),
        run=run,
        accumulates=True,
    )


def sdot(n: int) -> Work:
    return Work(
        "sdot",
        inputs=((n,), (n,)),
        output=(),
        expected=lambda _index, x, y: float(x.astype(np.float64) @ y),
        run=lambda pw, x, y: pw.blas.sdot(n, x, 1, y, 1),
    )


def sgemv(n: int, trans: str) -> Work:
    def run(pw: Any, a: Any, x: Any, y: Any) -> Any:
        pw.blas.sgemv(trans, n, n, 1.0, a, n, x, 1, 0.0, y, 1)
        return y

    def expected(index: work.Shape, a: work.Floats, x: work.Floats, _y: work.Floats) -> float:
        return float((a if trans == "T" else a.T)[index[0]] @ x.astype(np.float64))

    return Work("sgemv", inputs=((n, n), (n,), (n,)), output=(n,), expected=expected, run=run)


def sgemm(n: int) -> Work:
    """Column-major `B A` has the memory of row-major `a @ b`."""

    def run(pw: Any, a: Any, b: Any, c: Any) -> Any:
        pw.blas.sgemm("N", "N", n, n, n, 1.0, b, n, a, n, 0.0, c, n)
        return c

    return replace(
        work.matmul(n, n, n),
        inputs=((n, n),) * 3,
        run=run,
        expected=lambda index, a, b, _c: float(a[index[0]].astype(np.float64) @ b[:, index[1]]),
    )
