"""Dense layers."""

import math
from typing import Any

from pyweb_tensor import nn
from pyweb_tensor.torch._tensors import Tensor
from pyweb_tensor.torch.nn import functional as F, init
from pyweb_tensor.torch.nn.modules.lazy import LazyModuleMixin, forget_shapes
from pyweb_tensor.torch.nn.modules.module import Module


class Identity(nn.Identity, Module): ...


class Linear(nn.Linear, Module): ...


class NonDynamicallyQuantizableLinear(Linear):
    """The class of an attention layer's last projection."""


class Bilinear(Module):
    """`input1 @ weight[k] @ input2 + bias[k]` for each output `k`."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.in1_features, self.in2_features = in1_features, in2_features
        self.out_features = out_features
        self.weight = self._pw_blank((out_features, in1_features, in2_features), device, dtype)
        self.register_parameter(
            "bias", self._pw_blank(out_features, device, dtype) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        bound = 1 / math.sqrt(self.in1_features)
        for param in self.parameters():
            init.uniform_(param, -bound, bound)

    def forward(self, input1: Tensor, input2: Tensor) -> Any:
        return F.bilinear(input1, input2, self.weight, self.bias)

    def extra_repr(self) -> str:
        inputs = f"in1_features={self.in1_features}, in2_features={self.in2_features}"
        return f"{inputs}, out_features={self.out_features}, bias={self.bias is not None}"


class LazyLinear(LazyModuleMixin, Linear):
    """A `Linear` that takes `in_features` from its first input."""

    cls_to_become = Linear

    def __init__(
        self, out_features: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(0, out_features, bias, device, dtype)
        forget_shapes(self)

    def initialize_parameters(self, input: Tensor) -> None:
        """Give the parameters their shapes and starting values, unless they have been loaded."""
        if self.has_uninitialized_params():
            self.weight.materialize((self.out_features, input.shape[-1]))
            if self.bias is not None:
                self.bias.materialize((self.out_features,))
            self.reset_parameters()
        self.in_features = self.weight.shape[1]
