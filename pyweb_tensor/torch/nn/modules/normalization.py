"""Normalization that keeps no running statistics."""

from typing import Any

from pyweb_tensor import nn
from pyweb_tensor.torch._tensors import Tensor
from pyweb_tensor.torch.nn import functional as F
from pyweb_tensor.torch.nn.modules.module import Layer, Module


class GroupNorm(nn.GroupNorm, Module): ...


class LayerNorm(nn.LayerNorm, Module): ...


class RMSNorm(nn.RMSNorm, Module): ...


class LocalResponseNorm(Layer):
    """Divides by a power of the mean square of `size` neighbouring channels."""

    _pw_shown = "{size}, alpha={alpha}, beta={beta}, k={k}"

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size, self.alpha, self.beta = size, alpha, beta
        self.k = k

    def forward(self, input: Tensor) -> Any:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k)
