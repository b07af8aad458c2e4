"""The common part of `torch.linalg`."""

from functools import partial
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor import linalg
from pyweb_tensor.linalg import (
    cholesky,
    det,
    eigh,
    eigvalsh,
    inv,
    matrix_power,
    multi_dot,
    slogdet,
    svdvals,
)
from pyweb_tensor.linalg._decompositions import QRResult
from pyweb_tensor.torch._names import missing

__all__ = [
    "cholesky", "det", "eigh", "eigvalsh", "inv", "matrix_norm", "matrix_power", "multi_dot",
    "norm", "pinv", "qr", "slogdet", "solve", "svd", "svdvals", "vector_norm",
]  # fmt: skip


def solve(A: Any, B: Any) -> Any:
    """`X` such that `A @ X = B`. `B` is a batch of vectors if its shape is `A.shape[:-1]`."""
    if B.shape == A.shape[:-1]:
        return linalg.solve(A, B[..., None])[..., 0]
    return linalg.solve(A, B)


def pinv(A: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    """The pseudo-inverse. Singular values up to `rtol` (`max(M, N) * eps`) of the largest are 0."""
    if rcond is not None and rtol is not None:
        raise ValueError("pinv: give either rcond or rtol, not both")
    return linalg.pinv(A, hermitian=hermitian, rtol=rtol if rcond is None else rcond)


def qr(A: Any, mode: str = "reduced") -> Any:
    """`Q` and `R`, such that `A = Q @ R`. With `mode="r"`, `Q` is empty."""
    found = linalg.qr(A, mode)
    return QRResult(pw.zeros_like(found, shape=0), found) if mode == "r" else found


def svd(A: Any, full_matrices: bool = True) -> Any:
    """`U`, `S` and `Vh`, such that `A = (U * S) @ Vh` if they are not full."""
    return linalg.svd(A, full_matrices)


def norm(A: Any, ord: Any = None, dim: Any = None, keepdim: bool = False) -> Any:
    """A vector norm along one dimension, or a matrix norm along two."""
    return linalg.norm(A, ord, dim, keepdim)


def vector_norm(x: Any, ord: float = 2, dim: Any = None, keepdim: bool = False) -> Any:
    """The norm of the elements along some dimensions, or all."""
    return linalg.vector_norm(x, axis=dim, keepdims=keepdim, ord=ord)


def matrix_norm(A: Any, ord: Any = "fro", dim: Any = (-2, -1), keepdim: bool = False) -> Any:
    """The norm of each matrix."""
    return linalg.norm(A, ord, dim, keepdim)


__getattr__ = partial(missing, "torch.linalg")
