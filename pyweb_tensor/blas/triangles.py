"""Symmetric and triangular matrices, of which only one triangle is stored."""

from typing import Any

import pyweb_tensor as pw
from pyweb_tensor.blas.operands import Call
from pyweb_tensor.handle.tensor import Tensor
from pyweb_tensor.linalg.hermitian import hermitian_from

# Larger systems are halved, so that products do most of the work.
BLOCK = 256


def stored_part(call: Call, uplo: str, n: int) -> Tensor:
    """Which elements of an n x n matrix's transpose `uplo` names."""
    steps = pw.arange(n)
    is_upper = call.option("uplo", uplo, "UL") == "U"
    return steps[:, None] >= steps if is_upper else steps[:, None] <= steps


def symmetric(call: Call, uplo: str, a: Any, n: int, lda: int) -> Tensor:
    stored = call.matrix("a", a, n, n, lda).T
    return hermitian_from(call.name, stored, call.option("uplo", uplo, "UL"))


def triangular(
    call: Call, uplo: str, trans: str, diag: str, a: Any, n: int, lda: int
) -> tuple[Tensor, bool]:
    """`op(A)` itself, and whether it is upper triangular."""
    a = pw.where(stored_part(call, uplo, n), call.matrix("a", a, n, n, lda), 0)
    if call.option("diag", diag, "UN") == "U":
        a = pw.where(pw.eye(n, dtype=pw.bool), 1, a)
    is_transposed = call.is_transposed("trans", trans)
    return a if is_transposed else a.T, (call.option("uplo", uplo, "UL") == "U") != is_transposed


def solved(a: Tensor, is_upper: bool, b: Tensor) -> Tensor:
    """The `x` of `a @ x = b`. Elimination finds nothing to do in an upper triangle."""
    if not is_upper:
        return solved(a[::-1, ::-1], True, b[::-1])[::-1]
    if len(a) <= BLOCK:
        return pw.linalg.solve(a, b)
    half = len(a) // 2
    last = solved(a[half:, half:], True, b[half:])
    return pw.concat([solved(a[:half, :half], True, b[:half] - a[:half, half:] @ last), last])
