"""Pooling."""

from typing import Any, ClassVar

from pyweb_tensor import nn
from pyweb_tensor._src.tensor.typing import ShapeLike
from pyweb_tensor.nn import (
    _pooling,
)
from pyweb_tensor.torch._tensors import Tensor
from pyweb_tensor.torch.nn import functional as F
from pyweb_tensor.torch.nn.modules.module import Layer, Module
from pyweb_tensor.torch.nn.modules.utils import _ntuple


class _MaxPoolNd(_pooling.MaxPool, Module): ...


class MaxPool1d(nn.MaxPool1d, _MaxPoolNd): ...


class MaxPool2d(nn.MaxPool2d, _MaxPoolNd): ...


class MaxPool3d(_MaxPoolNd):
    _pw_rank = 3


class _AvgPoolNd(_pooling.AvgPool, Module): ...


class AvgPool1d(nn.AvgPool1d, _AvgPoolNd): ...


class AvgPool2d(nn.AvgPool2d, _AvgPoolNd): ...


class AvgPool3d(_AvgPoolNd):
    _pw_rank = 3


class _AdaptiveAvgPoolNd(_pooling.AdaptiveAvgPool, Module): ...


class AdaptiveAvgPool1d(nn.AdaptiveAvgPool1d, _AdaptiveAvgPoolNd): ...


class AdaptiveAvgPool2d(nn.AdaptiveAvgPool2d, _AdaptiveAvgPoolNd): ...


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    def forward(self, input: Tensor) -> Any:
        return F.adaptive_avg_pool3d(input, self.output_size)


class _AdaptiveMaxPoolNd(_pooling.AdaptiveMaxPool, Module): ...


class AdaptiveMaxPool1d(nn.AdaptiveMaxPool1d, _AdaptiveMaxPoolNd): ...


class AdaptiveMaxPool2d(nn.AdaptiveMaxPool2d, _AdaptiveMaxPoolNd): ...


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    def forward(self, input: Tensor) -> Any:
        return F.adaptive_max_pool3d(input, self.output_size, self.return_indices)


class _LPPoolNd(Layer):
    """The norm of each window."""

    _pw_shown = (
        "norm_type={norm_type}, kernel_size={kernel_size}, stride={stride}, ceil_mode={ceil_mode}"
    )

    def __init__(
        self,
        norm_type: float,
        kernel_size: ShapeLike,
        stride: ShapeLike | None = None,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.norm_type, self.kernel_size, self.stride = norm_type, kernel_size, stride
        self.ceil_mode = ceil_mode


class LPPool1d(_LPPoolNd):
    def forward(self, input: Tensor) -> Any:
        return F.lp_pool1d(input, self.norm_type, self.kernel_size, self.stride, self.ceil_mode)


class LPPool2d(_LPPoolNd):
    def forward(self, input: Tensor) -> Any:
        return F.lp_pool2d(input, self.norm_type, self.kernel_size, self.stride, self.ceil_mode)


class LPPool3d(_LPPoolNd):
    def forward(self, input: Tensor) -> Any:
        return F.lp_pool3d(input, self.norm_type, self.kernel_size, self.stride, self.ceil_mode)


class _MaxUnpoolNd(Layer):
    """Puts maxima back where a max pool found them, among zeros."""

    _pw_shown = _pooling.WINDOW
    _pw_rank: ClassVar[int]

    def __init__(
        self, kernel_size: ShapeLike, stride: ShapeLike | None = None, padding: ShapeLike = 0
    ) -> None:
        super().__init__()
        window = kernel_size, kernel_size if stride is None else stride, padding
        self.kernel_size, self.stride, self.padding = map(_ntuple(self._pw_rank), window)

    def forward(self, input: Tensor, indices: Tensor, output_size: Any = None) -> Any:
        unpool = getattr(F, f"max_unpool{self._pw_rank}d")
        return unpool(input, indices, self.kernel_size, self.stride, self.padding, output_size)


class MaxUnpool1d(_MaxUnpoolNd):
    _pw_rank = 1


class MaxUnpool2d(_MaxUnpoolNd):
    _pw_rank = 2


class MaxUnpool3d(_MaxUnpoolNd):
    _pw_rank = 3


class _FractionalMaxPool(Module):
    """The maxima of windows that are a random number of steps apart."""

    _pw_rank: ClassVar[int]

    def __init__(
        self,
        kernel_size: ShapeLike,
        output_size: Any = None,
        output_ratio: Any = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> None:
        super().__init__()
        if (output_size is None) == (output_ratio is None):
            raise ValueError(f"{type(self).__name__}: give one of output_size and output_ratio")
        self.kernel_size, self.output_size, self.output_ratio = (
            None if size is None else _ntuple(self._pw_rank)(size)
            for size in (kernel_size, output_size, output_ratio)
        )
        self.return_indices = return_indices
        self.register_buffer("_random_samples", _random_samples)

    def forward(self, input: Tensor) -> Any:
        pool = getattr(F, f"fractional_max_pool{self._pw_rank}d")
        sizes = self.kernel_size, self.output_size, self.output_ratio
        return pool(input, *sizes, self.return_indices, _random_samples=self._random_samples)


class FractionalMaxPool2d(_FractionalMaxPool):
    _pw_rank = 2


class FractionalMaxPool3d(_FractionalMaxPool):
    _pw_rank = 3
