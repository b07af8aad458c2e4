"""Layers with weights: dense layers, embeddings, convolutions and normalization."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

from pyweb_tensor._src.api.creation import Place, ones, zeros
from pyweb_tensor._src.graph.dtypes import int64, working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.convolution import per_axis
from pyweb_tensor._src.graph.shapes import as_ints
from pyweb_tensor._src.tensor.tensor import Tensor, as_any_tensor, as_tensor
from pyweb_tensor._src.tensor.typing import ArrayLike, DTypeLike, ShapeLike
from pyweb_tensor.nn import functional as F, init
from pyweb_tensor.nn._module import Module, Parameter, blank
from pyweb_tensor.nn.functional._layers import padding_row
from pyweb_tensor.nn.functional._rearranging import BORDERS

__all__ = [
    "BatchNorm1d", "BatchNorm2d", "Conv1d", "Conv2d", "ConvTranspose2d", "Embedding", "GroupNorm",
    "LayerNorm", "Linear", "RMSNorm",
]  # fmt: skip


def reset_by_fan_in(weight: Parameter, bias: Parameter | None) -> None:
    """PyTorch's start for dense and convolutional layers."""
    fan_in = math.prod(weight.shape[1:])
    bound = 1 / math.sqrt(fan_in) if fan_in else 0
    init.uniform_(weight, -bound, bound)
    if bias is not None:
        init.uniform_(bias, -bound, bound)


class Linear(Module):
    """`input @ weight.T + bias`, over the last axis."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.weight = blank((out_features, in_features), device, dtype)
        self.register_parameter("bias", blank(out_features, device, dtype) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        reset_by_fan_in(self.weight, self.bias)

    def forward(self, input: ArrayLike) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"


class Embedding(Module):
    """A vector for each index. The one at `padding_idx` starts as zeros and is not learned."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = padding_row(padding_idx, num_embeddings)
        self.weight = blank((num_embeddings, embedding_dim), device, dtype)
        self.reset_parameters()

    @classmethod
    def from_pretrained(
        cls, embeddings: ArrayLike, freeze: bool = True, padding_idx: int | None = None
    ) -> Self:
        """A layer with a copy of this matrix."""
        table = as_tensor(embeddings)
        if table.ndim != 2:
            raise ShapeError(f"from_pretrained: needs a matrix, got shape {table.shape}")
        layer = cls(table.shape[0], table.shape[1], padding_idx)
        layer.weight = Parameter(table, not freeze)
        return layer

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx] = 0

    def forward(self, input: ArrayLike) -> Tensor:
        return F.embedding(input, self.weight, self.padding_idx)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}"


class _Conv(Module):
    _rank: ClassVar[int] = 2
    transposed: ClassVar[bool] = False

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
        super().__init__()
        name, rank = type(self).__name__, self._rank
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{name}: groups={groups} has to divide {in_channels} and {out_channels} channels"
            )
        modes = ["zeros", *(() if self.transposed else BORDERS)]
        if padding_mode not in modes:
            raise ValueError(f"{name}: padding_mode has to be in {modes}, got {padding_mode!r}")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.groups, self.padding_mode = groups, padding_mode
        self.kernel_size = per_axis(f"{name}: kernel_size", kernel_size, rank, 1)
        self.stride = per_axis(f"{name}: stride", stride, rank, 1)
        self.dilation = per_axis(f"{name}: dilation", dilation, rank, 1)
        if not isinstance(padding, str):
            padding = per_axis(f"{name}: padding", padding, rank, 0)
        elif self.transposed or not (
            padding == "valid" or (padding, max(self.stride)) == ("same", 1)
        ):
            raise ValueError(f"{name}: cannot take padding={padding!r} with stride={stride}")
        self.padding: Any = padding  # A size for each side, "same" or "valid".
        first, second = (
            (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        )
        self.weight = blank((first, second // groups, *self.kernel_size), device, dtype)
        self.register_parameter("bias", blank(out_channels, device, dtype) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        reset_by_fan_in(self.weight, self.bias)

    def _reach(self, axis: int) -> int:
        return self.dilation[axis] * (self.kernel_size[axis] - 1)

    def _convolve(self, function: Callable[..., Tensor], input: ArrayLike) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros" and padding != "valid":
            widths = []
            for axis in reversed(range(self._rank)):
                total = self._reach(axis) if padding == "same" else 2 * padding[axis]
                widths += [total // 2, total - total // 2]
            input, padding = F.pad(input, widths, self.padding_mode), 0
        return function(
            input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )

    def extra_repr(self) -> str:
        zeros, ones = (0,) * self._rank, (1,) * self._rank
        usual = {"padding": zeros, "dilation": ones, "output_padding": zeros, "groups": 1}
        usual |= {"bias": True, "padding_mode": "zeros"}
        own = vars(self) | {"bias": self.bias is not None}
        names = ["kernel_size", "stride", *(k for k, v in usual.items() if own.get(k, v) != v)]
        settings = ", ".join(f"{name}={own[name]}" for name in names)
        return f"{self.in_channels}, {self.out_channels}, {settings}"


class Conv1d(_Conv):
    """A convolution of `(batch, in_channels, length)`."""

    _rank = 1

    def forward(self, input: ArrayLike) -> Tensor:
        return self._convolve(F.conv1d, input)


class Conv2d(_Conv):
    """A convolution of `(batch, in_channels, height, width)`."""

    def forward(self, input: ArrayLike) -> Tensor:
        return self._convolve(F.conv2d, input)


class ConvTranspose2d(_Conv):
    """The gradient of `Conv2d` as a layer. A stride makes the image larger."""

    transposed = True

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
        window = kernel_size, stride, padding, dilation
        super().__init__(
            in_channels, out_channels, *window, groups, bias, padding_mode, device, dtype
        )
        self.output_padding = per_axis("ConvTranspose2d: output_padding", output_padding, 2, 0)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = list(self.output_padding)
        for axis in (-2, -1) if output_size is not None else ():
            least = (input.shape[axis] - 1) * self.stride[axis] + self._reach(axis) + 1
            extra[axis] = as_ints("output_size", output_size)[axis] - least + 2 * self.padding[axis]
            if not 0 <= extra[axis] < self.stride[axis]:
                raise ShapeError(f"ConvTranspose2d: input {input.shape} cannot give {output_size}")
        return F.conv_transpose2d(
            input,
            self.weight,
            self.bias,
            self.stride,
            self.padding,
            extra,
            self.groups,
            self.dilation,
        )


class _Norm(Module):
    def __init__(
        self, shape: ShapeLike, weight: bool, bias: bool, device: Place, dtype: DTypeLike | None
    ) -> None:
        super().__init__()
        self.register_parameter("weight", blank(shape, device, dtype) if weight else None)
        self.register_parameter("bias", blank(shape, device, dtype) if weight and bias else None)
        _Norm.reset_parameters(self)

    def reset_parameters(self) -> None:
        """Return to a scale of 1 and no shift."""
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)


class _OverLastAxes(_Norm):
    def extra_repr(self) -> str:
        affine = f"elementwise_affine={self.elementwise_affine}"
        return f"{self.normalized_shape}, eps={self.eps}, {affine}"


class LayerNorm(_OverLastAxes):
    """Brings the last axes to mean 0 and variance 1, then scales and shifts."""

    def __init__(
        self,
        normalized_shape: ShapeLike,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        shape = as_ints("LayerNorm", normalized_shape)
        super().__init__(shape, elementwise_affine, bias, device, dtype)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine

    def forward(self, input: ArrayLike) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_OverLastAxes):
    """Brings the last axes to a mean square of 1, then scales."""

    def __init__(
        self,
        normalized_shape: ShapeLike,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        shape = as_ints("RMSNorm", normalized_shape)
        super().__init__(shape, elementwise_affine, False, device, dtype)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine

    def forward(self, x: ArrayLike) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Norm):
    """Standardizes each group of channels of each sample, then scales and shifts each channel."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Place = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(
                f"GroupNorm: {num_groups} groups do not divide {num_channels} channels"
            )
        super().__init__(num_channels, affine, bias, device, dtype)
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine

    def forward(self, input: ArrayLike) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.num_groups}, {self.num_channels}, eps={self.eps}, affine={self.affine}"


class _BatchNorm(_Norm):
    _ranks: ClassVar[tuple[int, ...]]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Place = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, affine, bias, device, dtype)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        for name, start in {
            "running_mean": zeros(num_features, dtype=dtype, device=device),
            "running_var": ones(num_features, dtype=dtype, device=device),
            "num_batches_tracked": zeros((), dtype=int64, device=device),
        }.items():
            self.register_buffer(name, start if track_running_stats else None)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.track_running_stats:
            init.zeros_(self.running_mean)
            init.ones_(self.running_var)
            init.zeros_(self.num_batches_tracked)

    def reset_parameters(self) -> None:
        """Forget the batches seen so far, and return to a scale of 1 and no shift."""
        self.reset_running_stats()
        super().reset_parameters()

    def forward(self, input: ArrayLike) -> Tensor:
        x = as_any_tensor(input)
        if x.ndim not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise ShapeError(f"{type(self).__name__}: expected {ranks} axes, got shape {x.shape}")
        training, momentum = self.training or self.running_mean is None, self.momentum
        running = (self.running_mean, self.running_var)
        is_tracking = training and self.track_running_stats
        if is_tracking:
            count = self.num_batches_tracked + 1
            momentum = 1 / count.astype(working(x.dtype)) if momentum is None else momentum
        elif training:
            running = (None, None)
        result = F.batch_norm(x, *running, self.weight, self.bias, training, momentum, self.eps)
        if is_tracking:
            self.num_batches_tracked[...] = count
        return result

    def extra_repr(self) -> str:
        names = "eps", "momentum", "affine", "track_running_stats"
        return ", ".join([str(self.num_features), *(f"{k}={getattr(self, k)}" for k in names)])


class BatchNorm1d(_BatchNorm):
    """Standardizes each channel of `(batch, channels)` or `(batch, channels, length)`.

    After `eval()` it uses the running statistics from training.
    """

    _ranks = 2, 3


class BatchNorm2d(_BatchNorm):
    """Standardizes each channel of `(batch, channels, height, width)`, as `BatchNorm1d` does."""

    _ranks = (4,)
