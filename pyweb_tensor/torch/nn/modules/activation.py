"""Activations, and attention."""

from typing import Any

from pyweb_tensor import nn
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor.nn import (
    _activations,
)
from pyweb_tensor.torch._tensors import Tensor
from pyweb_tensor.torch.nn import functional as F
from pyweb_tensor.torch.nn.modules.module import Layer, Module


class ELU(nn.ELU, Module): ...


class GELU(nn.GELU, Module): ...


class GLU(nn.GLU, Module): ...


class Hardsigmoid(nn.Hardsigmoid, Module): ...


class Hardswish(nn.Hardswish, Module): ...


class Hardtanh(nn.Hardtanh, Module): ...


class LeakyReLU(nn.LeakyReLU, Module): ...


class LogSigmoid(nn.LogSigmoid, Module): ...


class LogSoftmax(nn.LogSoftmax, Module): ...


class Mish(nn.Mish, Module): ...


class PReLU(nn.PReLU, Module): ...


class ReLU(nn.ReLU, Module): ...


class ReLU6(nn.ReLU6, Hardtanh): ...


class SELU(nn.SELU, Module): ...


class SiLU(nn.SiLU, Module): ...


class Sigmoid(nn.Sigmoid, Module): ...


class Softmax(nn.Softmax, Module): ...


class Softplus(nn.Softplus, Module): ...


class Tanh(nn.Tanh, Module): ...


class MultiheadAttention(nn.MultiheadAttention, Module):
    def _pw_projection(self, *args: Any) -> Any:
        from pyweb_tensor.torch.nn.modules.linear import NonDynamicallyQuantizableLinear

        return NonDynamicallyQuantizableLinear(*args)


class CELU(Layer):
    """`x` above zero, and `alpha * (exp(x / alpha) - 1)` below."""

    _pw_shown = "alpha={alpha}"

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: Tensor) -> Any:
        return F.celu(input, self.alpha, self.inplace)


class Hardshrink(Layer):
    """Zero within `lambd` of zero, and `x` elsewhere."""

    _pw_shown = "{lambd}"

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    def forward(self, input: Tensor) -> Any:
        return F.hardshrink(input, self.lambd)


class Softshrink(Layer):
    """`x`, moved towards zero by at most `lambd`."""

    _pw_shown = "{lambd}"

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    def forward(self, input: Tensor) -> Any:
        return F.softshrink(input, self.lambd)


class RReLU(Layer):
    """`LeakyReLU` with a random slope for each element, or their mean after `eval()`."""

    _pw_shown = "lower={lower}, upper={upper}"

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, inplace: bool = False) -> None:
        super().__init__()
        self.lower, self.upper, self.inplace = lower, upper, inplace

    def forward(self, input: Tensor) -> Any:
        return F.rrelu(input, self.lower, self.upper, self.training, self.inplace)


class Threshold(Layer):
    """`x` above `threshold`, and `value` elsewhere."""

    _pw_shown = "threshold={threshold}, value={value}"

    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        super().__init__()
        self.threshold, self.value, self.inplace = threshold, value, inplace

    def forward(self, input: Tensor) -> Any:
        return F.threshold(input, self.threshold, self.value, self.inplace)


class Softmin(_activations.Along, Module):
    """`Softmax` of `-x`."""

    def forward(self, input: Tensor) -> Any:
        return F.softmin(input, self.dim)


class Softsign(Module):
    """`x / (1 + abs(x))`."""

    def forward(self, input: Tensor) -> Any:
        return F.softsign(input)


class Tanhshrink(Module):
    """`x - tanh(x)`."""

    def forward(self, input: Tensor) -> Any:
        return F.tanhshrink(input)


class Softmax2d(Module):
    """`Softmax` over the channels of an image."""

    def forward(self, input: Tensor) -> Any:
        if input.ndim not in (3, 4):
            raise ShapeError(f"Softmax2d: expected 3 or 4 axes, got shape {input.shape}")
        return F.softmax(input, -3)
