"""Activations."""

from typing import Any

from pyweb_tensor._src.api.creation import Place
from pyweb_tensor._src.tensor.typing import ArrayLike, DTypeLike
from pyweb_tensor.nn._module import Module, Settings


class InPlace(Settings):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace


class Along(Settings):
    _pw_shown = "dim={dim}"

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim


class ReLU(InPlace):
    """`max(x, 0)`."""

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.relu(input, self.inplace)


class SELU(InPlace):
    """The scaled `ELU` that keeps a mean of 0 and a variance of 1."""

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.selu(input, self.inplace)


class SiLU(InPlace):
    """`x * sigmoid(x)`."""

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.silu(input, self.inplace)


class Mish(InPlace):
    """`x * tanh(softplus(x))`."""

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.mish(input, self.inplace)


class Hardsigmoid(Module):
    """`relu6(x + 3) / 6`."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.hardsigmoid(input, self.inplace)


class Hardswish(Module):
    """`x * hardsigmoid(x)`."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.hardswish(input, self.inplace)


class Sigmoid(Module):
    """`1 / (1 + exp(-x))`."""

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.sigmoid(input)


class LogSigmoid(Module):
    """`log(sigmoid(x))`, without underflow."""

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.logsigmoid(input)


class Tanh(Module):
    """The hyperbolic tangent."""

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.tanh(input)


class Softmax(Along):
    """Exponentials that sum to 1 along `dim`."""

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.softmax(input, self.dim)


class LogSoftmax(Along):
    """`log(softmax(x))`, without underflow."""

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.log_softmax(input, self.dim)


class LeakyReLU(Settings):
    """`x` above zero, and `negative_slope * x` below."""

    _pw_shown = "negative_slope={negative_slope}"

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__()
        self.negative_slope, self.inplace = negative_slope, inplace

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.leaky_relu(input, self.negative_slope, self.inplace)


class ELU(Settings):
    """`x` above zero, and `alpha * (exp(x) - 1)` below."""

    _pw_shown = "alpha={alpha}"

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.elu(input, self.alpha, self.inplace)


class GELU(Settings):
    """`x` times the normal distribution function at `x`, or its `"tanh"` approximation."""

    _pw_shown = "approximate={approximate!r}"

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.gelu(input, approximate=self.approximate)


class Softplus(Settings):
    """`log(1 + exp(beta * x)) / beta`, or `x` where `beta * x` is above `threshold`."""

    _pw_shown = "beta={beta}, threshold={threshold}"

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.softplus(input, self.beta, self.threshold)


class Hardtanh(Settings):
    """`x`, clipped to between `min_val` and `max_val`."""

    _pw_shown = "min_val={min_val}, max_val={max_val}"

    def __init__(
        self,
        min_val: float = -1.0,
        max_val: float = 1.0,
        inplace: bool = False,
        min_value: float | None = None,
        max_value: float | None = None,
    ) -> None:
        super().__init__()
        self.min_val = min_val if min_value is None else min_value
        self.max_val = max_val if max_value is None else max_value
        self.inplace = inplace

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.hardtanh(input, self.min_val, self.max_val, self.inplace)


class ReLU6(Hardtanh):
    """`x`, clipped to between 0 and 6."""

    _pw_shown = ""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(0.0, 6.0, inplace)


class GLU(Settings):
    """The first half along `dim`, times the sigmoid of the second half."""

    _pw_shown = "dim={dim}"

    def __init__(self, dim: int = -1) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.glu(input, self.dim)


class PReLU(Module):
    """`LeakyReLU` with a learned slope, or one for each channel."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = self._pw_blank(num_parameters, device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Give every slope its starting value."""
        self._pw_nn.init.constant_(self.weight, self.init)

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.prelu(input, self.weight)

    def extra_repr(self) -> str:
        return f"num_parameters={self.num_parameters}"
