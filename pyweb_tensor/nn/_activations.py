"""Layers with no parameters of their own: activations, dropout and reshaping."""

import math
from collections.abc import Callable
from typing import Any

from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.shapes import as_axis, as_ints
from pyweb_tensor._src.tensor.tensor import Tensor, as_any_tensor
from pyweb_tensor.nn import init
from pyweb_tensor.nn._module import Module
from pyweb_tensor.nn._parameter import blank
from pyweb_tensor.nn.functional import _activations as activations
from pyweb_tensor.nn.functional._layers import check_probability, dropout, dropout1d, dropout2d

__all__ = [
    "ELU",
    "GELU",
    "GLU",
    "SELU",
    "Dropout",
    "Dropout1d",
    "Dropout2d",
    "Flatten",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "Identity",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Mish",
    "PReLU",
    "ReLU",
    "ReLU6",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
    "Unflatten",
]

# The base of layers that hold only the settings of a function.


class Settings(Module):
    """Calls `_function` with its input and, by name, the attributes that `__init__` was given."""

    _function: Callable[..., Any]

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        vars(self).update(settings, _names=tuple(settings))

    def forward(self, input: Any) -> Any:
        return type(self)._function(input, **{name: getattr(self, name) for name in self._names})

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._names)


# Activation layers.


class _Plain(Settings):
    def __init__(self) -> None:
        super().__init__()


class _InPlace(Settings):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__(inplace=inplace)


class _Along(Settings):
    def __init__(self, dim: int | None = None) -> None:
        super().__init__(dim=dim)


class ReLU(_InPlace):
    """`max(x, 0)`."""

    _function = activations.relu


class ReLU6(_InPlace):
    """`x`, clipped to between 0 and 6."""

    _function = activations.relu6


class SELU(_InPlace):
    """The scaled `ELU` that keeps a mean of 0 and a variance of 1."""

    _function = activations.selu


class SiLU(_InPlace):
    """`x * sigmoid(x)`."""

    _function = activations.silu


class Mish(_InPlace):
    """`x * tanh(softplus(x))`."""

    _function = activations.mish


class Hardsigmoid(_InPlace):
    """`relu6(x + 3) / 6`."""

    _function = activations.hardsigmoid


class Hardswish(_InPlace):
    """`x * hardsigmoid(x)`."""

    _function = activations.hardswish


class Sigmoid(_Plain):
    """`1 / (1 + exp(-x))`."""

    _function = activations.sigmoid


class LogSigmoid(_Plain):
    """`log(sigmoid(x))`, without underflow."""

    _function = activations.logsigmoid


class Tanh(_Plain):
    """The hyperbolic tangent."""

    _function = activations.tanh


class Softmax(_Along):
    """Exponentials that sum to 1 along `dim`."""

    _function = activations.softmax


class LogSoftmax(_Along):
    """`log(softmax(x))`, without underflow."""

    _function = activations.log_softmax


class LeakyReLU(Settings):
    """`x` above zero, and `negative_slope * x` below."""

    _function = activations.leaky_relu

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(negative_slope=negative_slope, inplace=inplace)


class ELU(Settings):
    """`x` above zero, and `alpha * (exp(x) - 1)` below."""

    _function = activations.elu

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(alpha=alpha, inplace=inplace)


class GELU(Settings):
    """`x` times the normal distribution function at `x`, or its `"tanh"` approximation."""

    _function = activations.gelu

    def __init__(self, approximate: str = "none") -> None:
        super().__init__(approximate=approximate)


class Softplus(Settings):
    """`log(1 + exp(beta * x)) / beta`, or `x` where `beta * x` is above `threshold`."""

    _function = activations.softplus

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__(beta=beta, threshold=threshold)


class Hardtanh(Settings):
    """`x`, clipped to between `min_val` and `max_val`."""

    _function = activations.hardtanh

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__(min_val=min_val, max_val=max_val, inplace=inplace)


class GLU(Settings):
    """The first half along `dim`, times the sigmoid of the second half."""

    _function = activations.glu

    def __init__(self, dim: int = -1) -> None:
        super().__init__(dim=dim)


class PReLU(Module):
    """`LeakyReLU` with a learned slope, or one for each channel."""

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = blank(num_parameters, device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Give every slope its starting value."""
        init.constant_(self.weight, self.init)

    def forward(self, input: Any) -> Tensor:
        return activations.prelu(input, self.weight)

    def extra_repr(self) -> str:
        return f"num_parameters={self.num_parameters}"


# Dropout layers. They do nothing after `eval()`.


class _Dropout(Module):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        check_probability(p)
        self.p, self.inplace = p, inplace

    def extra_repr(self) -> str:
        return f"p={self.p}, inplace={self.inplace}"


class Dropout(_Dropout):
    """Zeroes each element with probability `p`, and scales the rest to keep the mean."""

    def forward(self, input: Any) -> Tensor:
        return dropout(input, self.p, self.training, self.inplace)


class Dropout1d(_Dropout):
    """Dropout of whole channels of `(batch, channels, length)`."""

    def forward(self, input: Any) -> Tensor:
        return dropout1d(input, self.p, self.training, self.inplace)


class Dropout2d(_Dropout):
    """Dropout of whole channels of `(batch, channels, height, width)`."""

    def forward(self, input: Any) -> Tensor:
        return dropout2d(input, self.p, self.training, self.inplace)


# Layers that change at most a shape.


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
