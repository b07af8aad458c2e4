"""Scaled sums. As in the reference, a term whose factor is zero is not read."""

from typing import Any

import pyweb_tensor as pw
from pyweb_tensor.handle.tensor import Tensor


def is_zero(scalar: Any) -> bool:
    """Whether it is known here to be zero."""
    return not isinstance(scalar, Tensor) and scalar == 0


def scaled(factor: Any, x: Tensor) -> Tensor:
    """A factor of zero gives zero, whatever is in `x`."""
    if isinstance(factor, Tensor):
        return pw.where(factor == 0, 0, factor * x)
    return pw.zeros_like(x) if factor == 0 else x if factor == 1 else x * factor


def combined(alpha: Any, x: Tensor, beta: Any, y: Tensor) -> Tensor:
    """`alpha * x + beta * y`, which does not read a term whose factor is zero."""
    if is_zero(alpha) or is_zero(beta):
        return scaled(beta, y) if is_zero(alpha) else scaled(alpha, x)
    return scaled(alpha, x) + scaled(beta, y)
