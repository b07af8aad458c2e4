"""The routines of BLAS, each written once for both precisions."""

import math
from operator import index
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.errors import ShapeError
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

# Level 1: vectors.


def swap(call: Call, n: int, x: Any, incx: int, y: Any, incy: int) -> None:
    """Exchange `x` and `y`."""
    x, y = call.vector("x", x, n, incx), call.vector("y", y, n, incy)
    call.launch(_exchange, x, y)


def scal(call: Call, n: int, alpha: Any, x: Any, incx: int) -> None:
    """`x = alpha * x`. An increment under 1 does nothing."""
    x = _forwards(call, x, n, incx)
    call.store(x, call.scalar("alpha", alpha) * x)


def copy(call: Call, n: int, x: Any, incx: int, y: Any, incy: int) -> None:
    """`y = x`."""
    x, y = call.vector("x", x, n, incx, may_repeat=True), call.vector("y", y, n, incy)
    call.store(y, x)


def axpy(call: Call, n: int, alpha: Any, x: Any, incx: int, y: Any, incy: int) -> None:
    """`y = alpha * x + y`."""
    x, y = call.vector("x", x, n, incx, may_repeat=True), call.vector("y", y, n, incy)
    if not is_zero(alpha := call.scalar("alpha", alpha)):
        call.store(y, combined(alpha, x, 1, y))


def dot(call: Call, n: int, x: Any, incx: int, y: Any, incy: int) -> Any:
    """The sum of `x * y`."""
    x = call.vector("x", x, n, incx, may_repeat=True)
    return call.result(x @ call.vector("y", y, n, incy, may_repeat=True))


def nrm2(call: Call, n: int, x: Any, incx: int) -> Any:
    """The Euclidean norm, which overflows only if the result does."""
    x = call.vector("x", x, n, incx, may_repeat=True)
    largest, limits = abs(x).max(initial=0), pw.finfo(call.dtype)
    # The scale's reciprocal has to be a normal number too.
    scale = pw.clip(pw.nan_to_num(largest), limits.smallest_normal, 1 / limits.smallest_normal)
    return call.result(pw.sqrt(pw.square(x * (1 / scale)).sum()) * scale)


def asum(call: Call, n: int, x: Any, incx: int) -> Any:
    """The sum of the magnitudes. An increment under 1 gives 0."""
    return call.result(abs(_forwards(call, x, n, incx)).sum())


def iamax(call: Call, n: int, x: Any, incx: int) -> Any:
    """The position, from 1, of the first NaN or largest magnitude. With no elements, it is 0."""
    x = _forwards(call, x, n, incx)
    return call.result(abs(x).argmax() + 1 if x.size else pw.zeros((), pw.int32, device=x.device))


def rot(call: Call, n: int, x: Any, incx: int, y: Any, incy: int, c: Any, s: Any) -> None:
    """`x, y = c * x + s * y, c * y - s * x`."""
    x, y = call.vector("x", x, n, incx), call.vector("y", y, n, incy)
    c, s = call.scalar("c", c), call.scalar("s", s)
    call.launch(_mix, x, y, c, s, -s, c)


def rotm(call: Call, n: int, x: Any, incx: int, y: Any, incy: int, param: Any) -> None:
    """Apply the modified rotation `param = [flag, h11, h21, h12, h22]`, read on the host."""
    x, y = call.vector("x", x, n, incx), call.vector("y", y, n, incy)
    if np.shape(param) != (5,):
        raise ShapeError(f"{call.name}: param has shape {np.shape(param)}; it needs 5 numbers")
    flag, h11, h21, h12, h22 = np.asarray(param, float).tolist()
    if flag == -2:
        return
    if flag == 0:
        h11 = h22 = 1.0
    elif flag == 1:
        h21, h12 = -1.0, 1.0
    elif flag != -1:
        raise ValueError(f"{call.name}: the flag param[0] is {flag}; use -2, -1, 0 or 1")
    call.launch(_mix, x, y, h11, h12, h21, h22)


# As two expressions, each of these would need a copy of the vector that the other overwrites.


@pw.kernel
def _exchange(x: Any, y: Any) -> None:
    i = pw.global_id(0)
    if i < x.shape[0]:
        x[i], y[i] = y[i], x[i]


@pw.kernel
def _mix(x: Any, y: Any, h11: float, h12: float, h21: float, h22: float) -> None:
    i = pw.global_id(0)
    if i < x.shape[0]:
        a, b = x[i], y[i]
        x[i], y[i] = h11 * a + h12 * b, h21 * a + h22 * b


def _forwards(call: Call, x: Any, n: int, incx: int) -> Tensor:
    return call.vector("x", x, n if incx > 0 else 0, max(incx, 1))


# Making rotations. They are a few numbers each, so they are worked out on the host.

# `rotmg` keeps each weight between the square of this and its reciprocal.
RESCALE = 4096.0


def rotg(call: Call, a: Any, b: Any) -> tuple[Any, Any, Any, Any]:
    """`(r, z, c, s)` of the rotation that turns `(a, b)` into `(r, 0)`."""
    a, b = _numbers(call, a, b)
    if b == 0:
        r, z, c, s = a, 0.0, 1.0, 0.0
    else:
        r = math.copysign(math.hypot(a, b), a if abs(a) > abs(b) else b)
        c, s = a / r, b / r
        z = s if abs(a) > abs(b) else 1 / c if c else 1.0
    r, z, c, s = np.array([r, z, c, s], call.dtype.dtype)
    return r, z, c, s


def rotmg(call: Call, d1: Any, d2: Any, x1: Any, y1: Any) -> tuple[Any, Any, Any, Any]:
    """`(d1, d2, x1, param)` of the modified rotation that clears `y1` under weights `d1`, `d2`."""
    d1, d2, x1, y1 = _numbers(call, d1, d2, x1, y1)
    along, across = d1 * x1 * x1, d2 * y1 * y1
    flag, rows = -1, [[0.0, 0.0], [0.0, 0.0]]
    if d1 >= 0 and d2 * y1 == 0:
        flag = -2
    elif d1 < 0 or (across < 0 and abs(along) <= abs(across)):
        d1 = d2 = x1 = 0.0
    elif abs(along) > abs(across):
        flag, rows, growth = 0, [[1, d2 * y1 / (d1 * x1)], [-y1 / x1, 1]], 1 + across / along
        d1, d2, x1 = d1 / growth, d2 / growth, x1 * growth
    else:
        flag, rows, growth = 1, [[d1 * x1 / (d2 * y1), 1], [-1, x1 / y1]], 1 + along / across
        d1, d2, x1 = d2 / growth, d1 / growth, y1 * growth

    h, scales = np.array(rows), np.array([_scale(d1), _scale(d2)])
    if flag >= 0 and (scales != 1).any():
        flag, h, x1 = -1, h * scales[:, None], x1 * scales[0]
        d1, d2 = d1 / scales[0] ** 2, d2 / scales[1] ** 2
    elif flag >= 0:
        h[np.eye(2) != flag] = 0  # The flag implies these entries.
    d1, d2, x1 = np.array([d1, d2, x1], call.dtype.dtype)
    return d1, d2, x1, np.array([flag, *h.T.flat], call.dtype.dtype)


def _scale(weight: float) -> float:
    """The power of `RESCALE` whose square brings the weight into range."""
    scale, size = 1.0, abs(weight)
    while 0 < size <= RESCALE**-2:
        scale, size = scale / RESCALE, size * RESCALE**2
    while RESCALE**2 <= size < math.inf:
        scale, size = scale * RESCALE, size / RESCALE**2
    return scale


def _numbers(call: Call, *values: Any) -> list[float]:
    return [float(call.dtype.dtype.type(float(value))) for value in values]


# Level 2: a matrix and vectors.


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


# Level 3: matrices. Each formula is the transpose of BLAS's, as the operands are.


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
