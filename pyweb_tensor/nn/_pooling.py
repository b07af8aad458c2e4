"""Pooling, and upsampling."""

from typing import Any

from pyweb_tensor._src.graph.shapes import as_ints
from pyweb_tensor._src.tensor.typing import ArrayLike, ShapeLike
from pyweb_tensor.nn._module import Module, Settings

WINDOW = "kernel_size={kernel_size}, stride={stride}, padding={padding}"


class MaxPool(Settings):
    _pw_shown = WINDOW + ", dilation={dilation}, ceil_mode={ceil_mode}"

    def __init__(
        self,
        kernel_size: ShapeLike,
        stride: ShapeLike | None = None,
        padding: ShapeLike = 0,
        dilation: ShapeLike = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.padding = kernel_size, padding
        self.stride = kernel_size if stride is None else stride
        self.dilation, self.return_indices, self.ceil_mode = dilation, return_indices, ceil_mode

    def forward(self, input: ArrayLike) -> Any:
        pool = getattr(self._pw_nn.functional, f"max_pool{self._pw_rank}d")
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return pool(input, *window, ceil_mode=self.ceil_mode, return_indices=self.return_indices)


class MaxPool1d(MaxPool):
    """The maximum of each window of `(batch, channels, length)`."""

    _pw_rank = 1


class MaxPool2d(MaxPool):
    """The maximum of each window of `(batch, channels, height, width)`."""

    _pw_rank = 2


class AvgPool(Settings):
    _pw_shown = WINDOW

    def __init__(
        self,
        kernel_size: ShapeLike,
        stride: ShapeLike | None = None,
        padding: ShapeLike = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.padding = kernel_size, padding
        self.stride = kernel_size if stride is None else stride
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad
        self.divisor_override = divisor_override

    def forward(self, input: ArrayLike) -> Any:
        pool = getattr(self._pw_nn.functional, f"avg_pool{self._pw_rank}d")
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad
        return pool(input, *window, *([self.divisor_override] if self._pw_rank > 1 else []))


class AvgPool1d(AvgPool):
    """The mean of each window of `(batch, channels, length)`."""

    _pw_rank = 1

    def __init__(
        self,
        kernel_size: ShapeLike,
        stride: ShapeLike | None = None,
        padding: ShapeLike = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        window = kernel_size, kernel_size if stride is None else stride, padding
        size, step, margin = (as_ints("AvgPool1d", each) for each in window)
        super().__init__(size, step, margin, ceil_mode, count_include_pad)


class AvgPool2d(AvgPool):
    """The mean of each window of `(batch, channels, height, width)`."""

    _pw_rank = 2


class AdaptiveAvgPool(Settings):
    _pw_shown = "output_size={output_size}"

    def __init__(self, output_size: Any) -> None:
        super().__init__()
        self.output_size = output_size


class AdaptiveAvgPool1d(AdaptiveAvgPool):
    """The means of `output_size` bins that cover the length."""

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(AdaptiveAvgPool):
    """The means of a grid of bins that cover the image."""

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.adaptive_avg_pool2d(input, self.output_size)


class AdaptiveMaxPool(Settings):
    _pw_shown = "output_size={output_size}"

    def __init__(self, output_size: Any, return_indices: bool = False) -> None:
        super().__init__()
        self.output_size, self.return_indices = output_size, return_indices


class AdaptiveMaxPool1d(AdaptiveMaxPool):
    """The maxima of `output_size` bins that cover the length."""

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.adaptive_max_pool1d(
            input, self.output_size, self.return_indices
        )


class AdaptiveMaxPool2d(AdaptiveMaxPool):
    """The maxima of a grid of bins that cover the image."""

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.adaptive_max_pool2d(
            input, self.output_size, self.return_indices
        )


class Upsample(Module):
    """`functional.interpolate` as a layer."""

    def __init__(
        self,
        size: ShapeLike | None = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.size, self.mode, self.align_corners = size, mode, align_corners
        self.recompute_scale_factor = recompute_scale_factor
        if isinstance(scale_factor, (tuple, list)):
            self.scale_factor: Any = tuple(map(float, scale_factor))
        else:
            self.scale_factor = float(scale_factor) if scale_factor else None

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.interpolate(
            input,
            self.size,
            self.scale_factor,
            self.mode,
            self.align_corners,
            self.recompute_scale_factor,
        )

    def extra_repr(self) -> str:
        name = "size" if self.scale_factor is None else "scale_factor"
        return f"{name}={getattr(self, name)!r}, mode={self.mode!r}"
