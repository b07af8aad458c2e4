"""Level 3: matrices. Each formula is the transpose of BLAS's, as the operands are."""

from operator import index
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.blas._operands import (
    Call,
    combined,
    is_zero,
    scaled,
    solved,
    stored_part,
    symmetric,
    triangular,
)


def gemm(
    call: Call, transa: str, transb: str, m: int, n: int, k: int, alpha: Any, a: Any, lda: int,
    b: Any, ldb: int, beta: Any, c: Any, ldc: int,
) -> None:  # fmt: skip
    """`C = alpha * op(A) @ op(B) + beta * C`, for m x k by k x n. `sgemm` takes half inputs too."""
    call.check_sizes(m=m, n=n, k=k)
    a, b = _factor(call, "a", transa, a, m, k, lda), _factor(call, "b", transb, b, k, n, ldb)
    _accumulate(call, alpha, b, a, beta, call.matrix("c", c, m, n, ldc))


def gemm_strided_batched(
    call: Call, transa: str, transb: str, m: int, n: int, k: int, alpha: Any,
    a: Any, lda: int, stridea: int, b: Any, ldb: int, strideb: int,
    beta: Any, c: Any, ldc: int, stridec: int, batch_count: int,
) -> None:  # fmt: skip
    """`gemm` on matrices that lie a stride apart. A stride of 0 shares `A` or `B` among them."""
    call.check_sizes(m=m, n=n, k=k, batch_count=batch_count)
    call.check_sizes(stridea=stridea, strideb=strideb, stridec=stridec)
    count = index(batch_count)
    a = _factor(call, "a", transa, a, m, k, lda, (count, index(stridea)))
    b = _factor(call, "b", transb, b, k, n, ldb, (count, index(strideb)))
    c = call.matrix("c", c, m, n, ldc, (count, index(stridec)))
    span, is_interleaved = ldc * (n - 1) + m, m <= stridec and stridec * (count - 1) + m <= ldc
    if count > 1 and c.size and stridec < span and not is_interleaved:
        raise ValueError(
            f"{call.name}: with stridec={stridec} the results overlap; use {span} or more"
        )
    _accumulate(call, alpha, b, a, beta, c)


def symm(
    call: Call, side: str, uplo: str, m: int, n: int, alpha: Any, a: Any, lda: int,
    b: Any, ldb: int, beta: Any, c: Any, ldc: int,
) -> None:  # fmt: skip
    """`C = alpha * A @ B + beta * C` for a symmetric `A`; `B @ A` if `side` is "R"."""
    call.check_sizes(m=m, n=n)
    is_left = call.option("side", side, "LR") == "L"
    a = symmetric(call, uplo, a, m if is_left else n, lda)
    b, c = call.matrix("b", b, m, n, ldb), call.matrix("c", c, m, n, ldc)
    _accumulate(call, alpha, *((b, a) if is_left else (a, b)), beta, c)


def syrk(
    call: Call, uplo: str, trans: str, n: int, k: int, alpha: Any, a: Any, lda: int,
    beta: Any, c: Any, ldc: int,
) -> None:  # fmt: skip
    """`C = alpha * op(A) @ op(A).T + beta * C` in one triangle, where `op(A)` is n x k."""
    call.check_sizes(n=n, k=k)
    is_transposed = call.is_transposed("trans", trans)
    a = call.matrix("a", a, k, n, lda).T if is_transposed else call.matrix("a", a, n, k, lda)
    c, alpha = call.matrix("c", c, n, n, ldc), call.scalar("alpha", alpha) if k else 0
    updated = combined(alpha, a.T @ a, call.scalar("beta", beta), c)
    call.store(c, pw.where(stored_part(call, uplo, n), updated, c))


def trmm(
    call: Call, side: str, uplo: str, transa: str, diag: str, m: int, n: int, alpha: Any,
    a: Any, lda: int, b: Any, ldb: int,
) -> None:  # fmt: skip
    """`B = alpha * op(A) @ B` for a triangular `A`; `B @ op(A)` if `side` is "R"."""
    call.check_sizes(m=m, n=n)
    is_left = call.option("side", side, "LR") == "L"
    a, _ = triangular(call, uplo, transa, diag, a, m if is_left else n, lda)
    b = call.matrix("b", b, m, n, ldb)
    call.store(b, scaled(call.scalar("alpha", alpha), b @ a.T if is_left else a.T @ b))


def trsm(
    call: Call, side: str, uplo: str, transa: str, diag: str, m: int, n: int, alpha: Any,
    a: Any, lda: int, b: Any, ldb: int,
) -> None:  # fmt: skip
    """`trmm` with the inverse of `op(A)`. A singular `A` raises `LinAlgError`."""
    call.check_sizes(m=m, n=n)
    is_left = call.option("side", side, "LR") == "L"
    a, is_upper = triangular(call, uplo, transa, diag, a, m if is_left else n, lda)
    x = b = call.matrix("b", b, m, n, ldb)
    if not is_zero(alpha := call.scalar("alpha", alpha)):
        x = solved(a, is_upper, b.T).T if is_left else solved(a.T, not is_upper, b)
    call.store(b, scaled(alpha, x))


def _factor(
    call: Call, label: str, trans: str, data: Any, rows: int, columns: int, ld: int,
    batch: tuple[int, int] | None = None,
) -> Tensor:  # fmt: skip
    """The transpose of `op(A)`, where `op(A)` has these rows and columns."""
    halves = (pw.float16, pw.bfloat16) if call.dtype is pw.float32 else ()
    if call.is_transposed(f"trans{label}", trans):
        matrix = call.matrix(label, data, columns, rows, ld, batch, halves).mT
    else:
        matrix = call.matrix(label, data, rows, columns, ld, batch, halves)
    return matrix.astype(call.dtype, copy=False)


def _accumulate(call: Call, alpha: Any, left: Tensor, right: Tensor, beta: Any, c: Tensor) -> None:
    alpha = call.scalar("alpha", alpha) if left.shape[-1] else 0
    call.store(c, combined(alpha, left @ right, call.scalar("beta", beta), c))
