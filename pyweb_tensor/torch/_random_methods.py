"""The methods of a tensor that draw random numbers."""

from typing import Any

import pyweb_tensor as pw
from pyweb_tensor.torch._base import TensorBase


class RandomMethods(TensorBase):
    __slots__ = ()

    def normal_(self, mean: float = 0, std: float = 1, *, generator: Any = None) -> Any:
        """Fill with normal values."""
        return self.copy_(pw.nn.init.normal_(pw.empty_like(self), mean, std, generator))

    def uniform_(self, a: float = 0, b: float = 1, *, generator: Any = None) -> Any:
        """Fill with uniform values between `a` and `b`."""
        return self.copy_(pw.nn.init.uniform_(pw.empty_like(self), a, b, generator))
