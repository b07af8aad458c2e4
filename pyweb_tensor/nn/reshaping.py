"""Layers that change at most a shape."""

import math
from typing import Any

from pyweb_tensor.core.errors import ShapeError
from pyweb_tensor.core.shapes import as_axis, as_ints
from pyweb_tensor.handle.tensor import Tensor, as_any_tensor
from pyweb_tensor.nn.module import Module

__all__ = ["Flatten", "Identity", "Unflatten"]


def flatten(name: str, x: Tensor, start_dim: int, end_dim: int) -> Tensor:
    shape = x.shape or (1,)
    start, end = as_axis(name, start_dim, shape), as_axis(name, end_dim, shape)
    if start > end:
        raise ShapeError(f"{name}: start_dim {start} is after end_dim {end} of {x.shape}")
    return x.reshape((*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Flatten(Module):
    """Makes one axis of those from `start_dim` to `end_dim`, both included."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Any) -> Tensor:
        return flatten("Flatten", as_any_tensor(input), self.start_dim, self.end_dim)

    def extra_repr(self) -> str:
        return f"start_dim={self.start_dim}, end_dim={self.end_dim}"


class Unflatten(Module):
    """Splits an axis into several. One of the sizes may be -1."""

    def __init__(self, dim: int, unflattened_size: Any) -> None:
        super().__init__()
        self.dim, self.unflattened_size = dim, as_ints("Unflatten", unflattened_size)

    def forward(self, input: Any) -> Tensor:
        x = as_any_tensor(input)
        axis = as_axis("Unflatten", self.dim, x.shape)
        return x.reshape(x.shape[:axis] + self.unflattened_size + x.shape[axis + 1 :])

    def extra_repr(self) -> str:
        return f"dim={self.dim}, unflattened_size={self.unflattened_size}"
