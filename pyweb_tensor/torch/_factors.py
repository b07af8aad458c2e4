"""LU and QR in LAPACK's packed forms, a column at a time, from ops that have gradients."""

from __future__ import annotations

from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor.torch._creation import arange, eye
from pyweb_tensor.torch._ops.joining import stack
from pyweb_tensor.torch._ops.table import Tensor, floats


def matrices(name: str, A: Tensor) -> Tensor:
    """The argument, if it is a matrix of floats or a batch of them."""
    if len(floats(name, A).shape) < 2:
        raise ShapeError(f"{name}: needs at least 2 dimensions, got shape {tuple(A.shape)}")
    return A


def identity_like(A: Tensor) -> Tensor:
    return eye(*A.shape[-2:], dtype=A.dtype, device=A.device).expand(A.shape)


def _places(A: Tensor, dim: int) -> Tensor:
    return arange(A.size(dim), device=A.device).int()


def _joined(scalars: list[Tensor], A: Tensor) -> Tensor:
    return stack(scalars, -1) if scalars else A.new_empty(*A.shape[:-2], 0)


def _swapped(A: Tensor, k: int, other: Tensor) -> Tensor:
    """Each matrix with row `k` and its `other` row exchanged."""
    rows, other = _places(A, -2), other.unsqueeze(-1)
    order = other.where(rows == k, rows.masked_fill(rows == other, k))
    return A.take_along_dim(order.unsqueeze(-1), -2)


def lu(A: Tensor, pivot: bool) -> tuple[Tensor, Tensor]:
    """`L` below the diagonal and `U` from it up, and the swaps, counting from 1."""
    rows, columns, swaps = _places(A, -2).unsqueeze(-1), _places(A, -1), []
    for k in range(min(A.shape[-2:])):
        below = A.detach()[..., k : None if pivot else k + 1, k]
        sizes = below.real.abs() + below.imag.abs() if A.is_complex() else below.abs()
        swaps.append(sizes.argmax(-1).int() + k)
        A = _swapped(A, k, swaps[-1])
        corner, row = A[..., k, k, None, None], A[..., k, None, :]
        factors = A[..., k, None] / corner.where(corner != 0, 1)
        A = factors.where(columns == k, A - factors * row).where((rows > k) & (columns >= k), A)
    return A if swaps else A.clone(), _joined(swaps, A).int() + 1


def triangles(packed: Tensor) -> tuple[Tensor, Tensor]:
    size = min(packed.shape[-2:])
    left = packed[..., :size]
    return left.tril(-1) + identity_like(left), packed[..., :size, :].triu()


def permutation(packed: Tensor, swaps: Tensor) -> Tensor:
    """The `P` of `A = P @ L @ U`."""
    order = identity_like(packed.new_empty(*swaps.shape[:-1], packed.size(-2), packed.size(-2)))
    for k in range(swaps.size(-1)):
        order = _swapped(order, k, swaps[..., k] - 1)
    return order.mT.clone()


def _reflection(packed: Tensor, k: int) -> Tensor:
    rows = _places(packed, -2).unsqueeze(-1)
    return packed[..., k, None].where(rows > k, (rows == k).to(packed))


def householder(A: Tensor) -> tuple[Tensor, Tensor]:
    """`R` from the diagonal up and the reflections below it, and their factors."""
    rows, columns, taus = _places(A, -2).unsqueeze(-1), _places(A, -1), []
    for k in range(min(A.shape[-2:])):
        column, corner = A[..., k, None], A[..., k, k, None, None]
        is_done = (column[..., k + 1 :, :] == 0).all(-2, True) & (corner == corner.real)
        beta = -column[..., k:, :].norm(2, -2, True).copysign(corner.real)
        tau = ((beta - corner) / beta).masked_fill(is_done, 0)
        column = (column / (corner - beta)).where(rows > k, beta.where(rows == k, column))
        A = column.where((columns == k) & ~is_done, A)
        v = _reflection(A, k)
        A = (A - tau.conj() * v * (v.mH @ A)).where(columns > k, A)
        taus.append(tau[..., 0, 0])
    return A if taus else A.clone(), _joined(taus, A)


def reflected(packed: Tensor, tau: Tensor, B: Tensor, adjoint: bool = False) -> Tensor:
    """`Q @ B` or `Q.mH @ B`, where `Q` is the product of the reflections."""
    steps = range(tau.size(-1))
    for k in steps if adjoint else reversed(steps):
        v, factor = _reflection(packed, k), tau[..., k, None, None]
        B = B - (factor.conj() if adjoint else factor) * v * (v.mH @ B)
    return B.clone()
