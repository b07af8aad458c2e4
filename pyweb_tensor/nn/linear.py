"""The dense layer."""

import math
from typing import Any

from pyweb_tensor.handle.tensor import Tensor
from pyweb_tensor.nn import init
from pyweb_tensor.nn.functional.dense import linear
from pyweb_tensor.nn.module import Module
from pyweb_tensor.nn.parameter import Parameter, blank

__all__ = ["Linear"]


def reset_by_fan_in(weight: Parameter, bias: Parameter | None) -> None:
    """PyTorch's start for dense and convolutional layers."""
    fan_in = math.prod(weight.shape[1:])
    bound = 1 / math.sqrt(fan_in) if fan_in else 0
    init.uniform_(weight, -bound, bound)
    if bias is not None:
        init.uniform_(bias, -bound, bound)


class Linear(Module):
    """`input @ weight.T + bias`, over the last axis."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.weight = blank((out_features, in_features), device, dtype)
        self.register_parameter("bias", blank(out_features, device, dtype) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        reset_by_fan_in(self.weight, self.bias)

    def forward(self, input: Any) -> Tensor:
        return linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"
