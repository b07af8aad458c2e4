"""Layers that make an image smaller or larger."""

from typing import Any

from pyweb_tensor.nn._activations import Settings
from pyweb_tensor.nn.functional import _pooling as pooling
from pyweb_tensor.nn.functional._pooling import interpolate

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "MaxPool1d",
    "MaxPool2d",
    "Upsample",
]


class _Pool(Settings):
    def __init__(self, kernel_size: Any, stride: Any, padding: Any, **others: Any) -> None:
        stride = kernel_size if stride is None else stride
        super().__init__(kernel_size=kernel_size, stride=stride, padding=padding, **others)


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        others = {"dilation": dilation, "ceil_mode": ceil_mode, "return_indices": return_indices}
        super().__init__(kernel_size, stride, padding, **others)


class MaxPool1d(_MaxPool):
    """The maximum of each window of `(batch, channels, length)`."""

    _function = staticmethod(pooling.max_pool1d)


class MaxPool2d(_MaxPool):
    """The maximum of each window of `(batch, channels, height, width)`."""

    _function = staticmethod(pooling.max_pool2d)


class AvgPool1d(_Pool):
    """The mean of each window of `(batch, channels, length)`."""

    _function = staticmethod(pooling.avg_pool1d)

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        others = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
        super().__init__(kernel_size, stride, padding, **others)


class AvgPool2d(_Pool):
    """The mean of each window of `(batch, channels, height, width)`."""

    _function = staticmethod(pooling.avg_pool2d)

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        others = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
        super().__init__(kernel_size, stride, padding, **others, divisor_override=divisor_override)


class _AdaptiveAvgPool(Settings):
    def __init__(self, output_size: Any) -> None:
        super().__init__(output_size=output_size)


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """The means of `output_size` bins that cover the length."""

    _function = staticmethod(pooling.adaptive_avg_pool1d)


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """The means of a grid of bins that cover the image."""

    _function = staticmethod(pooling.adaptive_avg_pool2d)


class _AdaptiveMaxPool(Settings):
    def __init__(self, output_size: Any, return_indices: bool = False) -> None:
        super().__init__(output_size=output_size, return_indices=return_indices)


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """The maxima of `output_size` bins that cover the length."""

    _function = staticmethod(pooling.adaptive_max_pool1d)


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """The maxima of a grid of bins that cover the image."""

    _function = staticmethod(pooling.adaptive_max_pool2d)


class Upsample(Settings):
    """`functional.interpolate` as a layer."""

    _function = staticmethod(interpolate)

    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        others = {"align_corners": align_corners, "recompute_scale_factor": recompute_scale_factor}
        super().__init__(size=size, scale_factor=scale_factor, mode=mode, **others)
