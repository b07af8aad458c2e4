"""The linear algebra that is in `torch` itself, and among a tensor's methods."""

# mypy: disable-error-code="override, assignment"

from __future__ import annotations

from types import ModuleType
from typing import Any

from pyweb_tensor.torch import _factors, return_types
from pyweb_tensor.torch._base import TensorBase
from pyweb_tensor.torch._factors import identity_like, matrices
from pyweb_tensor.torch._ops.table import Tensor, op

__all__ = [
    "chain_matmul", "cholesky", "cholesky_inverse", "cholesky_solve", "det", "geqrf", "inverse",
    "lobpcg", "logdet", "lu", "lu_solve", "lu_unpack", "matrix_exp", "matrix_power", "orgqr",
    "ormqr", "pca_lowrank", "pinverse", "qr", "slogdet", "svd", "svd_lowrank", "triangular_solve",
]  # fmt: skip


def _linalg() -> ModuleType:
    import pyweb_tensor.torch.linalg as linalg  # Late: few programs need it.

    return linalg


@op
def det(input: Tensor) -> Tensor:
    """`linalg.det`."""
    return _linalg().det(input)


@op
def slogdet(input: Tensor) -> return_types.slogdet:
    """`linalg.slogdet`."""
    return return_types.slogdet(_linalg().slogdet(input))


def lobpcg(
    A: Any,
    k: int | None = None,
    B: Any = None,
    X: Tensor | None = None,
    n: int | None = None,
    iK: Any = None,
    niter: int | None = None,
    tol: float | None = None,
    largest: bool | None = None,
    method: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The `k` largest or smallest solutions of `A @ x = value * B @ x`, for symmetric matrices.

    They come from `linalg.eigh` of the dense matrix, so the iteration's settings change nothing.
    """
    linalg, count = _linalg(), k or (1 if X is None else X.shape[-1])
    A, B = (x.to_dense() if hasattr(x, "to_dense") else x for x in (A, B))
    if not 0 < count <= A.shape[-1]:
        raise ValueError(f"lobpcg: k is {count}, for a matrix of {A.shape[-1]} rows")
    if B is None:
        values, vectors = linalg.eigh(A)
    else:
        whiten = linalg.inv(linalg.cholesky(B))
        values, vectors = linalg.eigh(whiten @ A @ whiten.mT)
        vectors = whiten.mT @ vectors
    if largest is None or largest:
        values, vectors = values.flip(-1), vectors.flip(-1)
    return values[..., :count], vectors[..., :count]


@op
def logdet(input: Tensor) -> Tensor:
    """The logarithm of each determinant: NaN for a negative one."""
    sign, size = slogdet(input)
    return size + (sign.log() if sign.is_complex() else sign.detach().log())


@op
def inverse(input: Tensor) -> Tensor:
    """`linalg.inv`."""
    return _linalg().inv(input)


@op
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """`linalg.pinv`."""
    return _linalg().pinv(input, rcond)


@op
def matrix_power(input: Tensor, n: int) -> Tensor:
    """`linalg.matrix_power`."""
    return _linalg().matrix_power(input, n)


@op
def matrix_exp(input: Tensor) -> Tensor:
    """`linalg.matrix_exp`."""
    return _linalg().matrix_exp(input)


@op
def chain_matmul(*matrices: Tensor) -> Tensor:
    """`linalg.multi_dot`."""
    return _linalg().multi_dot(matrices) if len(matrices) > 1 else matrices[0].clone()


@op
def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    """`linalg.cholesky`."""
    return _linalg().cholesky(input, upper=upper)


@op
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """The solution for the right-hand sides `input`, from the matrix's Cholesky factor."""
    lower, solve = input2.mH if upper else input2, _linalg().solve_triangular

    def solved(b: Tensor) -> Tensor:
        return solve(lower.mH, solve(lower, b, upper=False), upper=True)

    if not lower.requires_grad:
        return solved(input)
    # These are zeros, through which the triangle that is not read gets PyTorch's gradient.
    change = (lower - lower.detach()).triu(1) @ lower.tril().mH
    return solved(input - (change + change.mH) @ solved(input))


@op
def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    """The inverse of a matrix, from its Cholesky factor."""
    return cholesky_solve(identity_like(matrices("cholesky_inverse", input)), input, upper)


@op
def triangular_solve(
    input: Tensor,
    A: Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
) -> return_types.triangular_solve:
    """`linalg.solve_triangular` with the right-hand sides first, and a copy of the matrix."""
    found = _linalg().solve_triangular(
        A.mT if transpose else A, input, upper=upper != transpose, unitriangular=unitriangular
    )
    return return_types.triangular_solve(found, A.expand(*found.shape[:-2], -1, -1).clone())


@op
def qr(input: Tensor, some: bool = True) -> return_types.qr:
    """`linalg.qr`, which is complete unless `some`."""
    return return_types.qr(_linalg().qr(input, "reduced" if some else "complete"))


@op
def geqrf(input: Tensor) -> return_types.geqrf:
    """QR as Householder's reflections, in LAPACK's form."""
    return return_types.geqrf(_factors.householder(matrices("geqrf", input)))


@op
def orgqr(input: Tensor, input2: Tensor) -> Tensor:
    """`linalg.householder_product`."""
    return _linalg().householder_product(input, input2)


@op
def ormqr(
    input: Tensor, input2: Tensor, input3: Tensor, left: bool = True, transpose: bool = False
) -> Tensor:
    """`input3`, multiplied by the `Q` that `geqrf` gives, or by its adjoint."""
    if left:
        return _factors.reflected(input, input2, input3, transpose)
    return _factors.reflected(input, input2, input3.mH, not transpose).mH


@op
def lu(A: Tensor, pivot: bool = True, get_infos: bool = False) -> tuple[Tensor, ...]:
    """`linalg.lu_factor`, or with `get_infos`, `linalg.lu_factor_ex`."""
    return tuple(_linalg().lu_factor_ex(A, pivot=pivot))[: 3 if get_infos else 2]


@op
def lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    """`linalg.lu_solve`, with the right-hand sides first."""
    return _linalg().lu_solve(LU_data, LU_pivots, input)


@op
def lu_unpack(
    LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> return_types.lu_unpack:
    """`P`, `L` and `U` from what `linalg.lu_factor` gives. Those not asked for are empty."""
    none = matrices("lu_unpack", LU_data).new_empty(0)
    order = _factors.permutation(LU_data, LU_pivots) if unpack_pivots else none
    return return_types.lu_unpack(
        order, *(_factors.triangles(LU_data) if unpack_data else (none, none))
    )


@op
def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> return_types.svd:
    """`U`, `S` and `V`, such that `input = (U * S) @ V.mH`. Without `compute_uv` two are zeros."""
    if compute_uv:
        u, s, vh = _linalg().svd(input, not some)
        return return_types.svd(u, s, vh.mH)
    u, v = (input.new_zeros(*input.shape[:-2], n, n) for n in input.shape[-2:])
    return return_types.svd(u, _linalg().svdvals(input), v)


@op
def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The leading `q` columns of `svd(A - M)`. They are exact, so `niter` is not needed."""
    u, s, v = svd(A if M is None else A - M)
    count = 6 if q is None else q
    return u[..., :count], s[..., :count], v[..., :count]


@op
def pca_lowrank(
    A: Tensor, q: int | None = None, center: bool = True, niter: int = 2
) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of the rows, by default less their mean."""
    if q is not None and not 0 <= q <= min(A.shape[-2:]):
        raise ValueError(f"pca_lowrank: cannot take q={q} components of shape {A.shape}")
    return svd_lowrank(A, q, niter, A.mean(-2, True) if center else None)


class MatrixMethods(TensorBase):
    __slots__ = ()

    cholesky = cholesky
    cholesky_inverse = cholesky_inverse
    cholesky_solve = cholesky_solve
    det = det
    geqrf = geqrf
    inverse = inverse
    logdet = logdet
    lu = lu
    lu_solve = lu_solve
    matrix_exp = matrix_exp
    matrix_power = matrix_power
    orgqr = orgqr
    ormqr = ormqr
    pinverse = pinverse
    qr = qr
    slogdet = slogdet
    svd = svd
    triangular_solve = triangular_solve
