"""PyTorch's linear algebra, on `pw.linalg`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import _umath_linalg

import pyweb_tensor as pw
from pyweb_tensor import linalg
from pyweb_tensor._src.api.gradients import custom_gradient
from pyweb_tensor._src.graph.dtypes import complex_dtype
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.node import regardless_of
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.interop import note_fallback
from pyweb_tensor._src.tensor.tensor import as_tensor as plain, wrap as plain_wrap
from pyweb_tensor.linalg import _equations, _exponential, _gradients, _operands, _triangular
from pyweb_tensor.torch import _factors, return_types
from pyweb_tensor.torch._factors import identity_like, matrices
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch._ops import joining, products, shapes
from pyweb_tensor.torch._ops.products import matmul
from pyweb_tensor.torch._ops.reductions import vector_norm
from pyweb_tensor.torch._ops.table import (
    Dims,
    DTypeArg,
    LinAlgError,
    Number,
    Tensor,
    as_dims,
    floats,
    function,
    op,
    same_dtype,
    wrap,
)

__all__ = [
    "LinAlgError", "cholesky", "cholesky_ex", "cond", "cross", "det", "diagonal", "eig", "eigh",
    "eigvals", "eigvalsh", "householder_product", "inv", "inv_ex", "lstsq", "lu", "lu_factor",
    "lu_factor_ex", "lu_solve", "matmul", "matrix_exp", "matrix_norm", "matrix_power",
    "matrix_rank", "multi_dot", "norm", "pinv", "qr", "slogdet", "solve", "solve_ex",
    "solve_triangular", "svd", "svdvals", "tensorinv", "tensorsolve", "vander", "vecdot",
    "vector_norm",
]  # fmt: skip


def _no_faults(A: Tensor) -> Tensor:
    return A.new_zeros(A.shape[:-2], dtype=pw.int32)


def _first(faults: Tensor) -> Tensor:
    """LAPACK's `info`: the position of the first fault, counting from 1, or else 0."""
    padded = joining.cat([faults.new_zeros(*faults.shape[:-1], 1), faults], -1)
    return padded.int().argmax(-1).int()


# Norms and other properties.


@op
def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DTypeArg = None,
) -> Tensor:
    """The norm of each matrix."""
    x = wrap(floats("matrix_norm", input, dtype))
    if x.ndim < 2 or len(dim) != 2 or ord not in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise ShapeError(f"matrix_norm: there is no norm {ord!r} of {x.shape} along {dim}")
    return linalg.norm(x, ord, as_dims("matrix_norm", dim, x.ndim), keepdim)


@op
def norm(
    input: Tensor,
    ord: float | str | None = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeArg = None,
) -> Tensor:
    """A vector norm along one dimension, or a matrix norm along two."""
    dims = as_dims("norm", dim, input.ndim)
    if ord is not None and (len(dims) > 1 or isinstance(ord, str)):
        return matrix_norm(input, ord, dims, keepdim, dtype=dtype)
    return vector_norm(input, 2 if ord is None else ord, dim, keepdim, dtype=dtype)


@op
def det(A: Tensor) -> Tensor:
    """The determinant of each matrix."""
    return linalg.det(matrices("det", A))


@op
def slogdet(A: Tensor) -> return_types.linalg_slogdet:
    """The sign of each determinant, and the logarithm of its size."""
    return return_types.linalg_slogdet(*linalg.slogdet(matrices("slogdet", A)))


@op
def cond(input: Tensor, p: float | str | None = None) -> Tensor:
    """The condition number of each matrix in the norm `p`, by default 2."""
    if p in (None, 2, -2) or not input.requires_grad:
        return linalg.cond(matrices("cond", input), p)
    return matrix_norm(input, p) * matrix_norm(inv(input), p)


def _threshold(A: Tensor, sizes: Tensor, atol: Number, rtol: Number) -> Tensor:
    """Singular values up to it count as zero."""
    if not sizes.size(-1):
        return 0
    atol, eps = sizes.new_tensor(0 if atol is None else atol), pw.finfo(sizes.dtype).eps
    default = (atol <= 0).to(sizes) * (max(A.shape[-2:]) * float(eps))
    share = default if rtol is None else sizes.new_tensor(rtol)
    return (share * sizes.detach().amax(-1)).maximum(atol).unsqueeze(-1)


@op
def matrix_rank(
    input: Tensor,
    tol: Number = None,
    hermitian: bool = False,
    *,
    atol: Number = None,
    rtol: Number = None,
) -> Tensor:
    """How many singular values exceed `atol`, and `rtol` times the largest."""
    A = matrices("matrix_rank", input).detach()
    sizes = eigvalsh(A).abs() if hermitian else svdvals(A)
    atol, rtol = (atol, rtol) if tol is None else (tol, 0)
    return (sizes > _threshold(A, sizes, atol, rtol)).sum(-1)


@op
def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """A view of a diagonal of each matrix."""
    return shapes.diagonal(A, offset, dim1, dim2)


# Factorizations.


@op
def cholesky(input: Tensor, *, upper: bool = False) -> Tensor:
    """The triangular factor of each positive definite matrix."""
    return linalg.cholesky(matrices("cholesky", input), upper=upper)


@custom_gradient(lambda g, result, a, upper: _gradients.cholesky(g[0], result[0], a, upper))
def _unchecked_cholesky(a: pw.Tensor, upper: bool) -> tuple[pw.Tensor, ...]:
    return tuple(
        map(plain_wrap, _equations._cholesky(_operands.square_matrices("cholesky", a), upper))
    )


@op
def cholesky_ex(
    input: Tensor, *, upper: bool = False, check_errors: bool = False
) -> return_types.linalg_cholesky_ex:
    """`cholesky`, and the order of the first leading minor that is not positive, or else 0."""
    if check_errors:
        return return_types.linalg_cholesky_ex(cholesky(input, upper=upper), _no_faults(input))
    found = _unchecked_cholesky(plain(matrices("cholesky_ex", input)), bool(upper))
    factor, faults = (wrap(node_of(x)) for x in found)
    if _operands.may_wait() and faults.any():  # A device need not say where it met the fault.
        half = input.detach().mH.tril() if upper else input.detach().tril()
        pivots = _factors.lu(half + half.tril(-1).mH, pivot=False)[0].diagonal(0, -2, -1)
        faults = ~(pivots.real > 0) & faults.any(-1, True) | (
            faults & (pivots.real > 0).all(-1, True)
        )
    return return_types.linalg_cholesky_ex(factor, _first(faults))


@op
def qr(A: Tensor, mode: str = "reduced") -> return_types.linalg_qr:
    """`Q` and `R`, such that `A = Q @ R`. With `mode="r"`, `Q` is empty."""
    if mode not in ("reduced", "complete", "r"):
        raise ShapeError(f"qr: mode is {mode!r}; use 'reduced', 'complete' or 'r'")
    found = linalg.qr(matrices("qr", A), mode)
    return return_types.linalg_qr((A.new_empty(0), found) if mode == "r" else found)


@op
def householder_product(input: Tensor, tau: Tensor) -> Tensor:
    """The leading columns of the product of the reflections that `geqrf` gives."""
    if not matrices("householder_product", input).size(-2) >= input.size(-1) >= tau.size(-1):
        raise ShapeError(f"householder_product: {tau.shape} does not fit shape {input.shape}")
    return _factors.reflected(input, tau, identity_like(input))


@op
def lu_factor_ex(
    A: Tensor, *, pivot: bool = True, check_errors: bool = False
) -> return_types.linalg_lu_factor_ex:
    """`lu_factor`, and the position of the first zero pivot, or else 0."""
    packed, swaps = _factors.lu(matrices("lu_factor", A), pivot)
    info = _first(packed.diagonal(0, -2, -1) == 0)
    if check_errors and info.any():
        raise LinAlgError(f"lu_factor: a pivot is zero, at {info.tolist()}; use lu_factor_ex")
    return return_types.linalg_lu_factor_ex(packed, swaps, info)


@op
def lu_factor(A: Tensor, *, pivot: bool = True) -> return_types.linalg_lu_factor:
    """`L` and `U` in one matrix, and the row that each step swapped in, counting from 1."""
    return return_types.linalg_lu_factor(lu_factor_ex(A, pivot=pivot, check_errors=True)[:2])


@op
def lu(A: Tensor, *, pivot: bool = True) -> return_types.linalg_lu:
    """`P`, `L` and `U`, such that `A = P @ L @ U`."""
    packed, swaps = _factors.lu(matrices("lu", A), pivot)
    order = _factors.permutation(packed, swaps) if pivot else A.new_empty(0)
    return return_types.linalg_lu(order, *_factors.triangles(packed))


@op
def eigh(input: Tensor, UPLO: str = "L") -> return_types.linalg_eigh:
    """The ascending eigenvalues of each Hermitian matrix, and its eigenvectors as columns."""
    return return_types.linalg_eigh(linalg.eigh(matrices("eigh", input), UPLO))


@op
def eigvalsh(input: Tensor, UPLO: str = "L") -> Tensor:
    """The ascending eigenvalues of each Hermitian matrix."""
    return linalg.eigvalsh(matrices("eigvalsh", input), UPLO)


def _through_eig(g: Any, result: Any, a: Any) -> Any:
    values, vectors = result
    left = _operands.adjoint(vectors)
    inner = left @ g[1]
    inner = inner - left @ (vectors * pw.diagonal(inner, 0, -2, -1).real[..., None, :])
    inner = _gradients._across(inner, values.conj()) + _gradients._eye(inner) * g[0][..., None, :]
    found = linalg.solve(left, inner @ left)
    return found if a.dtype.kind == "c" else found.real


@custom_gradient(_through_eig)
def _tracked_eig(a: pw.Tensor) -> tuple[pw.Tensor, ...]:
    """`np.linalg.eig` widens float32, and its eigenvectors then often have other signs."""
    square = plain_wrap(_operands.square_matrices("eig", a.detach()))
    note_fallback("linalg.eig")
    host, dtype = square.numpy(), complex_dtype(square.dtype)
    if not np.isfinite(host).all():
        raise LinAlgError("linalg.eig: the matrix has infinities or NaN; use torch.nan_to_num")
    loop = "D->DD" if host.dtype.kind == "c" else "d->DD" if host.itemsize == 8 else "f->FF"
    with np.errstate(all="ignore"):
        found = _umath_linalg.eig(host, signature=loop)
    if np.isnan(found[0]).any():
        raise LinAlgError("linalg.eig: the iteration did not converge; try .double()")
    return tuple(pw.tensor(part, dtype, device=a.device) for part in found)


@op
def eig(input: Tensor) -> return_types.linalg_eig:
    """The complex eigenvalues and right eigenvectors of each matrix. It runs on the host."""
    return return_types.linalg_eig(*map(node_of, _tracked_eig(plain(matrices("eig", input)))))


@op
def eigvals(input: Tensor) -> Tensor:
    """The complex eigenvalues of each matrix. It runs on the host."""
    return eig(input).eigenvalues


@op
def svd(A: Tensor, full_matrices: bool = True, *, driver: None = None) -> return_types.linalg_svd:
    """`U`, `S` and `Vh`, such that `A = (U * S) @ Vh` if they are not full."""
    return return_types.linalg_svd(linalg.svd(matrices("svd", A), full_matrices))


@op
def svdvals(A: Tensor, *, driver: None = None) -> Tensor:
    """The descending singular values of each matrix."""
    return linalg.svdvals(matrices("svdvals", A))


# Equations and inverses.


@op
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """`X` such that `A @ X = B`, or `X @ A = B`. `B` is vectors if its shape is `A.shape[:-1]`."""
    same_dtype("solve", matrices("solve", A), B)
    if B.ndim == 1 or B.shape == A.shape[:-1]:
        if not left:
            raise ShapeError(f"solve: left=False needs matrices, and B has shape {B.shape}")
        return linalg.solve(A, B[..., None])[..., 0]
    return linalg.solve(A, B) if left else linalg.solve(A.mT, B.mT).mT


@op
def solve_ex(
    A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False
) -> return_types.linalg_solve_ex:
    """`solve`, with NaN for a singular matrix, and the position of its zero pivot, or else 0."""
    try:
        return return_types.linalg_solve_ex(solve(A, B, left=left), _no_faults(A))
    except LinAlgError:
        if check_errors:
            raise
    info = lu_factor_ex(A.detach()).info
    is_regular = info[..., None, None] == 0
    found = solve(A.where(is_regular, identity_like(A)), B, left=left)
    is_kept = is_regular[..., 0] if found.ndim < A.ndim else is_regular
    return return_types.linalg_solve_ex(found.where(is_kept, math.nan), info)


@op
def inv(A: Tensor) -> Tensor:
    """The inverse of each matrix."""
    return linalg.inv(matrices("inv", A))


@op
def inv_ex(A: Tensor, *, check_errors: bool = False) -> return_types.linalg_inv_ex:
    """`inv`, with what `solve_ex` gives for a singular matrix."""
    ones = identity_like(matrices("inv_ex", A))
    return return_types.linalg_inv_ex(solve_ex(A, ones, check_errors=check_errors))


@op
def solve_triangular(
    input: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """`solve`, for which only one triangle of the matrix is read."""
    A, B = matrices("solve_triangular", input), matrices("solve_triangular", B)
    same_dtype("solve_triangular", A, B)
    if not left:
        return solve_triangular(A.mT, B.mT, upper=not upper, unitriangular=unitriangular).mT
    if A.size(-1) != A.size(-2) or A.size(-1) != B.size(-2):
        raise ShapeError(f"solve_triangular: cannot solve {A.shape} for {B.shape}")
    return _factors.in_floats(_triangular.solve_triangular, A, B, not upper, bool(unitriangular))


@op
def lu_solve(
    LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    """`solve`, from what `lu_factor` gives."""
    if not left:
        return lu_solve(LU, pivots, B.mH, adjoint=not adjoint).mH
    LU, B = matrices("lu_solve", LU), matrices("lu_solve", B)
    same_dtype("lu_solve", LU, B)
    if LU.shape[-2:] != (B.size(-2),) * 2 or pivots.shape != LU.shape[:-1]:
        raise ShapeError(f"lu_solve: cannot solve {LU.shape} and {pivots.shape} for {B.shape}")
    return _factors.in_floats(_triangular.lu_solve, LU, pivots - 1, B, bool(adjoint))


@op
def pinv(
    input: Tensor,
    rcond: Number = None,
    hermitian: bool = False,
    *,
    atol: Number = None,
    rtol: Number = None,
) -> Tensor:
    """The pseudo-inverse, for the singular values that `matrix_rank` counts."""
    if rcond is not None and rtol is not None:
        raise ValueError("pinv: give either rcond or rtol, not both")
    A, share = matrices("pinv", input), rtol if rcond is None else rcond
    if atol is not None and A.numel():
        sizes = eigvalsh(A.detach()).abs() if hermitian else svdvals(A.detach())
        share = (_threshold(A, sizes, atol, share)[..., 0] / sizes.amax(-1)).nan_to_num()
    if hermitian and A.requires_grad:  # PyTorch's gradient is that of a general matrix.
        A, hermitian = (A - A.detach()) + _operands.hermitian_from("pinv", A.detach(), "L"), False
    return linalg.pinv(A, hermitian=hermitian, rtol=share)


@op
def lstsq(
    input: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None
) -> return_types.linalg_lstsq:
    """The least-squares solution of least norm. `driver` only says which other results to give."""
    if driver not in (None, "gels", "gelsy", "gelsd", "gelss"):
        raise ShapeError(f"lstsq: there is no driver {driver!r}")
    A = matrices("lstsq", input)
    is_vector = b.ndim == 1 or b.shape == A.shape[:-1]
    B = b.unsqueeze(-1) if is_vector else b
    A = A.expand(*shapes.broadcast_shapes(A.shape[:-2], B.shape[:-2]), -1, -1)
    X, rank = pinv(A, rcond) @ B, matrix_rank(A, rtol=rcond)
    residuals = sizes = A.real.new_empty(0)
    if driver in ("gelsd", "gelss"):
        sizes = svdvals(A.detach())
    if driver not in (None, "gelsy") and A.size(-2) > A.size(-1) and (rank == A.size(-1)).all():
        residuals = (A @ X - B).abs().square().sum(-2)
    rank = rank.new_empty(0) if driver == "gels" else rank
    return return_types.linalg_lstsq(X.squeeze(-1) if is_vector else X, residuals, rank, sizes)


@op
def tensorinv(A: Tensor, ind: int = 2) -> Tensor:
    """The inverse of `A` under `tensordot(_, A, ind)`."""
    return linalg.tensorinv(A, ind)


@op
def tensorsolve(A: Tensor, B: Tensor, dims: Sequence[int] | None = None) -> Tensor:
    """The `X` of `tensordot(A, X, X.ndim) = B`, once `dims` of `A` have been moved to the end."""
    return linalg.tensorsolve(A, B, dims)


# Products and functions of matrices.


@op
def matrix_power(input: Tensor, n: int) -> Tensor:
    """Each matrix to an integer power."""
    return regardless_of(node_of(linalg.matrix_power(input, n)), node_of(input))


@op
def matrix_exp(A: Tensor) -> Tensor:
    """The exponential of each matrix, by scaling and squaring. It waits for the device."""
    if matrices("matrix_exp", A).size(-1) != A.size(-2):
        raise ShapeError(f"matrix_exp: needs square matrices, got shape {A.shape}")
    return _factors.in_floats(_exponential.expm, A)


@function
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """The product of several matrices, in the cheapest order."""
    if len(tensors) < 2:
        raise ShapeError(f"multi_dot: needs at least 2 tensors, got {len(tensors)}")
    return linalg.multi_dot(tensors)


@op
def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross product along a dimension."""
    return products.cross(input, other, dim)


@op
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """The sums of `conj(x) * y` along a dimension."""
    floats("vecdot", x)
    return (x.conj() * y).sum(dim)


@op
def vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """A row of `N` increasing powers for each element of the vectors."""
    x = shapes.atleast_1d(x)
    count = x.size(-1) if N is None else N
    return joining.vander(x.flatten(), count, increasing=True).view(*x.shape, count)


__getattr__ = partial(missing, "torch.linalg")
