"""Dropout, which does nothing after `eval()`, and layers that change at most a shape."""

import math
from typing import Any

from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.shapes import as_axis, as_ints
from pyweb_tensor._src.tensor.tensor import Tensor, as_any_tensor
from pyweb_tensor._src.tensor.typing import ArrayLike, ShapeLike
from pyweb_tensor.nn._module import Module
from pyweb_tensor.nn.functional._layers import check_probability


class DropoutNd(Module):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        check_probability(p)
        self.p, self.inplace = p, inplace

    def extra_repr(self) -> str:
        return f"p={self.p}, inplace={self.inplace}"


class Dropout(DropoutNd):
    """Zeroes each element with probability `p`, and scales the rest to keep the mean."""

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.dropout(input, self.p, self.training, self.inplace)


class Dropout1d(DropoutNd):
    """Dropout of whole channels of `(batch, channels, length)`."""

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.dropout1d(input, self.p, self.training, self.inplace)


class Dropout2d(DropoutNd):
    """Dropout of whole channels of `(batch, channels, height, width)`."""

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.dropout2d(input, self.p, self.training, self.inplace)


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

    def forward(self, input: ArrayLike) -> Any:
        return input


class Flatten(Module):
    """Makes one axis of those from `start_dim` to `end_dim`, both included."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: ArrayLike) -> Any:
        return flatten("Flatten", as_any_tensor(input), self.start_dim, self.end_dim)

    def extra_repr(self) -> str:
        return f"start_dim={self.start_dim}, end_dim={self.end_dim}"


class Unflatten(Module):
    """Splits an axis into several. One of the sizes may be -1."""

    def __init__(self, dim: int, unflattened_size: ShapeLike) -> None:
        super().__init__()
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, input: ArrayLike) -> Any:
        x = as_any_tensor(input)
        axis = as_axis("Unflatten", self.dim, x.shape)
        return x.reshape(
            (*x.shape[:axis], *as_ints("Unflatten", self.unflattened_size), *x.shape[axis + 1 :])
        )

    def extra_repr(self) -> str:
        return f"dim={self.dim}, unflattened_size={self.unflattened_size}"
