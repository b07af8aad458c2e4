"""What distributions do alike with their parameters."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from numbers import Number
from typing import Any

import pyweb_tensor.torch as torch
from pyweb_tensor._src.graph.symbolic import plain
from pyweb_tensor.torch._names import missing

euler_constant = 0.5772156649015329


class lazy_property(cached_property[Any]):
    """A value that is computed at first use. It has gradients even if that is under `no_grad`."""

    def __init__(self, wrapped: Callable[[Any], Any]) -> None:
        super().__init__(torch.enable_grad()(wrapped))


def broadcast_all(*values: Any) -> tuple[Any, ...]:
    """Tensors of one shape. Numbers get the dtype and the device of the first tensor."""
    if not all(torch.is_tensor(x) or isinstance(plain(x), Number) for x in values):
        kinds = ", ".join(type(x).__name__ for x in values)
        raise ValueError(f"a distribution's parameters have to be numbers or tensors, got {kinds}")
    like = next(filter(torch.is_tensor, values), None)
    dtype, device = (torch.get_default_dtype(), None) if like is None else (like.dtype, like.device)
    tensors = [
        x if torch.is_tensor(x) else torch.tensor(x, dtype=dtype, device=device) for x in values
    ]
    return tuple(torch.broadcast_tensors(*tensors))


def clamp_probs(probs: Any) -> Any:
    """Probabilities, kept a rounding error away from 0 and 1."""
    eps = torch.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def logits_to_probs(logits: Any, is_binary: bool = False) -> Any:
    """Probabilities, from log odds or from unnormalized logarithms along the last dimension."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Any, is_binary: bool = False) -> Any:
    """The inverse of `logits_to_probs`, which stays finite."""
    probs = clamp_probs(probs)
    return probs.log() - (-probs).log1p() if is_binary else probs.log()


def tril_matrix_to_vec(mat: Any, diag: int = 0) -> Any:
    """The lower triangle of each matrix, row by row."""
    rows, columns = torch.tril_indices(*mat.shape[-2:], diag)
    return mat[..., rows, columns]


def vec_to_tril_matrix(vec: Any, diag: int = 0) -> Any:
    """The inverse of `tril_matrix_to_vec`, for the main diagonal or one below it."""
    count = vec.shape[-1]
    side = (math.isqrt(8 * count + 1) - 1) // 2
    if diag > 0 or side * (side + 1) // 2 != count:
        raise ValueError(f"vec_to_tril_matrix: {count} values fill no triangle with diag={diag}")
    matrix = vec.new_zeros((*vec.shape[:-1], side - diag, side - diag))
    rows, columns = torch.tril_indices(side - diag, side - diag, diag)
    matrix[..., rows, columns] = vec
    return matrix


def _sum_rightmost(value: Any, dim: int) -> Any:
    return value.sum(tuple(range(-dim, 0))) if dim else value


def _standard_normal(shape: Any, dtype: Any, device: Any) -> Any:
    return torch.randn(shape, dtype=dtype, device=device)


def softplus(x: Any) -> Any:
    """`log(1 + exp(x))`."""
    return torch.logaddexp(x, torch.zeros_like(x))


def log_beta(a: Any, b: Any) -> Any:
    """The logarithm of the beta function."""
    return a.lgamma() + b.lgamma() - (a + b).lgamma()


def log_diagonal(matrix: Any) -> Any:
    """The logarithms of each matrix's diagonal."""
    return matrix.diagonal(0, -2, -1).log()


__getattr__ = partial(missing, "torch.distributions.utils")
