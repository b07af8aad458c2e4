"""Dropout."""

from typing import Any

from pyweb_tensor import nn
from pyweb_tensor.nn import (
    _wrappers,
)
from pyweb_tensor.torch._tensors import Tensor
from pyweb_tensor.torch.nn import functional as F
from pyweb_tensor.torch.nn.modules.module import Module


class _DropoutNd(_wrappers.DropoutNd, Module): ...


class Dropout(nn.Dropout, _DropoutNd): ...


class Dropout1d(nn.Dropout1d, _DropoutNd): ...


class Dropout2d(nn.Dropout2d, _DropoutNd): ...


class Dropout3d(_DropoutNd):
    """Dropout of whole channels of a volume."""

    def forward(self, input: Tensor) -> Any:
        return F.dropout3d(input, self.p, self.training, self.inplace)


class AlphaDropout(_DropoutNd):
    """Dropout that keeps the mean and the variance after `SELU`."""

    def forward(self, input: Tensor) -> Any:
        return F.alpha_dropout(input, self.p, self.training)


class FeatureAlphaDropout(_DropoutNd):
    """`AlphaDropout` of whole channels."""

    def forward(self, input: Tensor) -> Any:
        return F.feature_alpha_dropout(input, self.p, self.training)
