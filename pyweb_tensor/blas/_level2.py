"""Level 2: a matrix and vectors."""

from typing import Any

import pyweb_tensor as pw
from pyweb_tensor.blas._operands import Call, combined, solved, symmetric, triangular


def gemv(
    call: Call, trans: str, m: int, n: int, alpha: Any, a: Any, lda: int,
    x: Any, incx: int, beta: Any, y: Any, incy: int,
) -> None:  # fmt: skip
    """`y = alpha * op(A) @ x + beta * y`, for an m x n matrix."""
    call.check_sizes(m=m, n=n)
    a = call.matrix("a", a, m, n, lda)
    a = a if call.is_transposed("trans", trans) else a.T
    x, y = call.vector("x", x, a.shape[1], incx), call.vector("y", y, a.shape[0], incy)
    alpha, beta = call.scalar("alpha", alpha), call.scalar("beta", beta)
    if m and n:
        call.store(y, combined(alpha, a @ x, beta, y))


def ger(
    call: Call, m: int, n: int, alpha: Any, x: Any, incx: int, y: Any, incy: int, a: Any, lda: int
) -> None:
    """`A = alpha * outer(x, y) + A`."""
    call.check_sizes(m=m, n=n)
    x, y = call.vector("x", x, m, incx), call.vector("y", y, n, incy)
    a = call.matrix("a", a, m, n, lda)
    call.store(a, combined(call.scalar("alpha", alpha), pw.outer(y, x), 1, a))


def symv(
    call: Call, uplo: str, n: int, alpha: Any, a: Any, lda: int,
    x: Any, incx: int, beta: Any, y: Any, incy: int,
) -> None:  # fmt: skip
    """`y = alpha * A @ x + beta * y`, for a symmetric matrix."""
    call.check_sizes(n=n)
    a = symmetric(call, uplo, a, n, lda)
    x, y = call.vector("x", x, n, incx), call.vector("y", y, n, incy)
    call.store(y, combined(call.scalar("alpha", alpha), a @ x, call.scalar("beta", beta), y))


def trmv(
    call: Call, uplo: str, trans: str, diag: str, n: int, a: Any, lda: int, x: Any, incx: int
) -> None:
    """`x = op(A) @ x`, for a triangular matrix."""
    call.check_sizes(n=n)
    a, _ = triangular(call, uplo, trans, diag, a, n, lda)
    x = call.vector("x", x, n, incx)
    call.store(x, a @ x)


def trsv(
    call: Call, uplo: str, trans: str, diag: str, n: int, a: Any, lda: int, x: Any, incx: int
) -> None:
    """`x = inv(op(A)) @ x`, for a triangular matrix. A singular one raises `LinAlgError`."""
    call.check_sizes(n=n)
    a, is_upper = triangular(call, uplo, trans, diag, a, n, lda)
    x = call.vector("x", x, n, incx)
    call.store(x, solved(a, is_upper, x))
