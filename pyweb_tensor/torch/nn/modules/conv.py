"""Convolutions."""

from typing import Any

from pyweb_tensor import nn
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.tensor.typing import ShapeLike
from pyweb_tensor.nn import (
    _conv,
)
from pyweb_tensor.torch._tensors import Tensor
from pyweb_tensor.torch.nn.modules.lazy import LazyModuleMixin, forget_shapes
from pyweb_tensor.torch.nn.modules.module import Module


class _ConvNd(_conv.ConvNd, Module): ...


class _ConvTransposeNd(_ConvNd): ...


class Conv1d(nn.Conv1d, _ConvNd): ...


class Conv2d(nn.Conv2d, _ConvNd): ...


class Conv3d(_conv.Conv, _ConvNd):
    """A convolution of `(batch, in_channels, depth, height, width)`."""

    _pw_rank = 3


class ConvTranspose1d(_conv.ConvTranspose, _ConvTransposeNd):
    """The gradient of `Conv1d` as a layer."""

    _pw_rank = 1


class ConvTranspose2d(nn.ConvTranspose2d, _ConvTransposeNd): ...


class ConvTranspose3d(_conv.ConvTranspose, _ConvTransposeNd):
    """The gradient of `Conv3d` as a layer."""

    _pw_rank = 3


class _LazyConvXdMixin(LazyModuleMixin, _ConvNd):
    """Takes `in_channels` from the first input."""

    def initialize_parameters(self, input: Tensor, *args: Any, **kwargs: Any) -> None:
        """Give the parameters their shapes and starting values, unless they have been loaded."""
        rank, groups, name = len(self.kernel_size), self.groups, type(self).__name__
        if input.ndim - rank not in (1, 2) or input.shape[-rank - 1] % groups:
            raise ShapeError(f"{name}: cannot take an input {input.shape} in {groups} group(s)")
        self.in_channels = input.shape[-rank - 1]
        if self.has_uninitialized_params():
            first, second = (self.out_channels, self.in_channels)[:: -1 if self.transposed else 1]
            self.weight.materialize((first, second // groups, *self.kernel_size))
            if self.bias is not None:
                self.bias.materialize((self.out_channels,))
            self.reset_parameters()


class _LazyConv(_LazyConvXdMixin):
    def __init__(
        self,
        out_channels: int,
        kernel_size: ShapeLike,
        stride: ShapeLike = 1,
        padding: ShapeLike | str = 0,
        dilation: ShapeLike = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        settings: Any = kernel_size, stride, padding, dilation, groups, bias, padding_mode
        super().__init__(0, out_channels, *settings, device=device, dtype=dtype)
        forget_shapes(self)


class _LazyConvTranspose(_LazyConvXdMixin):
    def __init__(
        self,
        out_channels: int,
        kernel_size: ShapeLike,
        stride: ShapeLike = 1,
        padding: ShapeLike = 0,
        output_padding: ShapeLike = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: ShapeLike = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        settings: Any = kernel_size, stride, padding, output_padding, groups, bias, dilation
        super().__init__(0, out_channels, *settings, padding_mode, device=device, dtype=dtype)
        forget_shapes(self)


class LazyConv1d(_LazyConv, Conv1d):
    cls_to_become = Conv1d


class LazyConv2d(_LazyConv, Conv2d):
    cls_to_become = Conv2d


class LazyConv3d(_LazyConv, Conv3d):
    cls_to_become = Conv3d


class LazyConvTranspose1d(_LazyConvTranspose, ConvTranspose1d):
    cls_to_become = ConvTranspose1d


class LazyConvTranspose2d(_LazyConvTranspose, ConvTranspose2d):
    cls_to_become = ConvTranspose2d


class LazyConvTranspose3d(_LazyConvTranspose, ConvTranspose3d):
    cls_to_become = ConvTranspose3d
