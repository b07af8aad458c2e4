"""Convolutions."""

from collections.abc import Sequence
from typing import Any, ClassVar

from pyweb_tensor._src.api.creation import Place
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.convolution import per_axis
from pyweb_tensor._src.graph.shapes import as_ints
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.tensor.typing import ArrayLike, DTypeLike, ShapeLike
from pyweb_tensor.nn._linear import reset_by_fan_in
from pyweb_tensor.nn._module import Module, unusual
from pyweb_tensor.nn.functional._rearranging import BORDERS


class ConvNd(Module):
    """The weights and settings of any convolution. Each size has a value for every axis."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, ...],
        stride: tuple[int, ...],
        padding: Any,
        dilation: tuple[int, ...],
        transposed: bool,
        output_padding: tuple[int, ...],
        groups: int,
        bias: bool,
        padding_mode: str,
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{name}: groups={groups} has to divide {in_channels} and {out_channels} channels"
            )
        modes = ["zeros", *(() if transposed else BORDERS)]
        if padding_mode not in modes:
            raise ValueError(f"{name}: padding_mode has to be in {modes}, got {padding_mode!r}")
        if isinstance(padding, str) and (
            transposed or not (padding == "valid" or (padding, max(stride)) == ("same", 1))
        ):
            raise ValueError(f"{name}: cannot take padding={padding!r} with stride={stride}")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size, self.stride, self.dilation = kernel_size, stride, dilation
        self.padding, self.padding_mode = padding, padding_mode  # Sizes, "same" or "valid".
        self.transposed, self.output_padding, self.groups = transposed, output_padding, groups
        self._reversed_padding_repeated_twice = _margins(self)
        first, second = (in_channels, out_channels) if transposed else (out_channels, in_channels)
        self.weight = self._pw_blank((first, second // groups, *kernel_size), device, dtype)
        offsets = self._pw_blank(out_channels, device, dtype) if bias else None
        self.register_parameter("bias", offsets)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        reset_by_fan_in(self)

    def extra_repr(self) -> str:
        zeros, ones = (0,) * len(self.stride), (1,) * len(self.stride)
        sizes = unusual(self, kernel_size=None, stride=None, padding=zeros, dilation=ones)
        others = unusual(self, output_padding=zeros, groups=1, bias=True, padding_mode="zeros")
        return f"{self.in_channels}, {self.out_channels}{sizes}{others}"


def _reach(layer: ConvNd, axis: int) -> int:
    return layer.dilation[axis] * (layer.kernel_size[axis] - 1)


def _margins(layer: ConvNd) -> tuple[int, ...]:
    """The padding as `functional.pad` takes it."""
    if isinstance(layer.padding, str):
        axes = range(len(layer.kernel_size))
        totals = [_reach(layer, axis) if layer.padding == "same" else 0 for axis in axes]
    else:
        totals = [2 * size for size in layer.padding]
    return tuple(side for total in reversed(totals) for side in (total // 2, total - total // 2))


def _window(layer: Any, kernel_size: Any, stride: Any, padding: Any, dilation: Any) -> list[Any]:
    name, rank = type(layer).__name__, layer._pw_rank
    return [
        per_axis(f"{name}: kernel_size", kernel_size, rank, 1),
        per_axis(f"{name}: stride", stride, rank, 1),
        padding if isinstance(padding, str) else per_axis(f"{name}: padding", padding, rank, 0),
        per_axis(f"{name}: dilation", dilation, rank, 1),
    ]


class Conv(ConvNd):
    _pw_rank: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: ShapeLike,
        stride: ShapeLike = 1,
        padding: ShapeLike | str = 0,
        dilation: ShapeLike = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        settings = _window(self, kernel_size, stride, padding, dilation)
        settings += False, (0,) * self._pw_rank, groups, bias, padding_mode, device, dtype
        super().__init__(in_channels, out_channels, *settings)

    def _conv_forward(self, input: ArrayLike, weight: Any, bias: Any) -> Any:
        F, padding = self._pw_nn.functional, self.padding
        if self.padding_mode != "zeros":
            widths = self._reversed_padding_repeated_twice
            input, padding = F.pad(input, widths, self.padding_mode), 0
        convolve = getattr(F, f"conv{self._pw_rank}d")
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: ArrayLike) -> Any:
        return self._conv_forward(input, self.weight, self.bias)


class ConvTranspose(ConvNd):
    _pw_rank: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: ShapeLike,
        stride: ShapeLike = 1,
        padding: ShapeLike = 0,
        output_padding: ShapeLike = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: ShapeLike = 1,
        padding_mode: str = "zeros",
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        extra = per_axis("output_padding", output_padding, self._pw_rank, 0)
        settings = _window(self, kernel_size, stride, padding, dilation)
        settings += True, extra, groups, bias, padding_mode, device, dtype
        super().__init__(in_channels, out_channels, *settings)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Any:
        extra = list(self.output_padding)
        for axis in range(-self._pw_rank, 0) if output_size is not None else ():
            least = (input.shape[axis] - 1) * self.stride[axis] + _reach(self, axis) + 1
            extra[axis] = as_ints("output_size", output_size)[axis] - least + 2 * self.padding[axis]
            if not 0 <= extra[axis] < self.stride[axis]:
                name = type(self).__name__
                raise ShapeError(f"{name}: input {input.shape} cannot give {output_size}")
        convolve = getattr(self._pw_nn.functional, f"conv_transpose{self._pw_rank}d")
        window = self.stride, self.padding, extra, self.groups, self.dilation
        return convolve(input, self.weight, self.bias, *window)


class Conv1d(Conv):
    """A convolution of `(batch, in_channels, length)`."""

    _pw_rank = 1


class Conv2d(Conv):
    """A convolution of `(batch, in_channels, height, width)`."""

    _pw_rank = 2


class ConvTranspose2d(ConvTranspose):
    """The gradient of `Conv2d` as a layer. A stride makes the image larger."""

    _pw_rank = 2
