"""The common part of `torch.linalg`."""

from typing import Any

from pyweb_tensor import linalg
from pyweb_tensor.handle.dialects import keeps_dialect
from pyweb_tensor.torch.names import missing

_SAME = "cholesky det eigh eigvalsh inv matrix_power multi_dot pinv qr slogdet svd svdvals"

__all__ = ["matrix_norm", "norm", "solve", "vector_norm"]
__all__ += _SAME.split()


@keeps_dialect
def solve(A: Any, B: Any) -> Any:
    """`X` such that `A @ X = B`. `B` is a batch of vectors if its shape is `A.shape[:-1]`."""
    if B.shape == A.shape[:-1]:
        return linalg.solve(A, B[..., None])[..., 0]
    return linalg.solve(A, B)


@keeps_dialect
def norm(A: Any, ord: Any = None, dim: Any = None, keepdim: bool = False) -> Any:
    """A vector norm along one dimension, or a matrix norm along two."""
    return linalg.norm(A, ord, dim, keepdim)


@keeps_dialect
def vector_norm(x: Any, ord: float = 2, dim: Any = None, keepdim: bool = False) -> Any:
    """The norm of the elements along some dimensions, or all."""
    return linalg.vector_norm(x, axis=dim, keepdims=keepdim, ord=ord)


@keeps_dialect
def matrix_norm(A: Any, ord: Any = "fro", dim: Any = (-2, -1), keepdim: bool = False) -> Any:
    """The norm of each matrix."""
    return linalg.norm(A, ord, dim, keepdim)


def __getattr__(name: str) -> Any:
    if name not in _SAME.split():
        missing("torch.linalg", name)
    return keeps_dialect(getattr(linalg, name))
