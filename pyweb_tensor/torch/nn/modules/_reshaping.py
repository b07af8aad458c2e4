"""Layers that move elements or resample them."""

from typing import Any

from pyweb_tensor import nn
from pyweb_tensor._src.tensor.typing import ShapeLike
from pyweb_tensor.torch._tensors import Tensor
from pyweb_tensor.torch.nn import functional as F
from pyweb_tensor.torch.nn.modules.module import Layer, Module


class Flatten(nn.Flatten, Module): ...


class Unflatten(nn.Unflatten, Module): ...


class Upsample(nn.Upsample, Module): ...


class UpsamplingNearest2d(Upsample):
    """`Upsample` in the mode `"nearest"`."""

    def __init__(self, size: ShapeLike | None = None, scale_factor: Any = None) -> None:
        super().__init__(size, scale_factor, "nearest")


class UpsamplingBilinear2d(Upsample):
    """`Upsample` in the mode `"bilinear"`, with the corners aligned."""

    def __init__(self, size: ShapeLike | None = None, scale_factor: Any = None) -> None:
        super().__init__(size, scale_factor, "bilinear", True)


class PixelShuffle(Layer):
    """Turns channels into blocks of pixels."""

    _pw_shown = "upscale_factor={upscale_factor}"

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor

    def forward(self, input: Tensor) -> Any:
        return F.pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(Layer):
    """Turns blocks of pixels into channels."""

    _pw_shown = "downscale_factor={downscale_factor}"

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = downscale_factor

    def forward(self, input: Tensor) -> Any:
        return F.pixel_unshuffle(input, self.downscale_factor)


class ChannelShuffle(Layer):
    """Interleaves groups of channels."""

    _pw_shown = "groups={groups}"

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = groups

    def forward(self, input: Tensor) -> Any:
        return F.channel_shuffle(input, self.groups)


class Unfold(Layer):
    """Each window of an image, as a column."""

    _pw_shown = "kernel_size={kernel_size}, dilation={dilation}, padding={padding}, stride={stride}"

    def __init__(
        self,
        kernel_size: ShapeLike,
        dilation: ShapeLike = 1,
        padding: ShapeLike = 0,
        stride: ShapeLike = 1,
    ) -> None:
        super().__init__()
        self.kernel_size, self.dilation, self.padding = kernel_size, dilation, padding
        self.stride = stride

    def forward(self, input: Tensor) -> Any:
        return F.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)


class Fold(Layer):
    """Adds columns into the windows of an image."""

    _pw_shown = "output_size={output_size}, " + Unfold._pw_shown

    def __init__(
        self,
        output_size: ShapeLike,
        kernel_size: ShapeLike,
        dilation: ShapeLike = 1,
        padding: ShapeLike = 0,
        stride: ShapeLike = 1,
    ) -> None:
        super().__init__()
        self.output_size, self.kernel_size, self.dilation = output_size, kernel_size, dilation
        self.padding, self.stride = padding, stride

    def forward(self, input: Tensor) -> Any:
        return F.fold(
            input, self.output_size, self.kernel_size, self.dilation, self.padding, self.stride
        )
