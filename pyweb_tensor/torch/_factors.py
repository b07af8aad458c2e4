"""LU and QR in LAPACK's packed forms. QR goes a column at a time, by ops that have gradients."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.tensor.dialects import keeps_dialect
from pyweb_tensor.linalg import _triangular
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


def in_floats(function: Callable[..., Any], *args: Any) -> Any:
    """A function of `pw.linalg`'s own, for which half types are widened."""
    given = [x.float() if getattr(x, "itemsize", 4) < 4 else x for x in args]
    return keeps_dialect(function)(*given).to(args[0].dtype)


def lu(A: Tensor, pivot: bool) -> tuple[Tensor, Tensor]:
    """`L` below the diagonal and `U` from it up, and the swaps, counting from 1."""
    wide = A.float() if A.itemsize < 4 else A
    packed: Any
    packed, swaps = keeps_dialect(_triangular.lu_factor)(wide, bool(pivot))
    return packed.to(A.dtype), swaps + 1


def triangles(packed: Tensor) -> tuple[Tensor, Tensor]:
    size = min(packed.shape[-2:])
    left = packed[..., :size]
    return left.tril(-1) + identity_like(left), packed[..., :size, :].triu()


def permutation(packed: Tensor, swaps: Tensor) -> Tensor:
    """The `P` of `A = P @ L @ U`."""
    order = identity_like(packed.new_empty(*swaps.shape[:-1], packed.size(-2), packed.size(-2)))
    return in_floats(_triangular.swap_rows, order, swaps - 1, True)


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
