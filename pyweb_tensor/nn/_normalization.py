"""Norm layers."""

from typing import Any, ClassVar

from pyweb_tensor._src.api.creation import ones, zeros
from pyweb_tensor._src.graph.dtypes import int64, working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.shapes import as_ints
from pyweb_tensor._src.tensor.tensor import Tensor, as_any_tensor
from pyweb_tensor.nn import init
from pyweb_tensor.nn._module import Module
from pyweb_tensor.nn._parameter import blank
from pyweb_tensor.nn.functional._normalization import batch_norm, group_norm, layer_norm, rms_norm

__all__ = ["BatchNorm1d", "BatchNorm2d", "GroupNorm", "LayerNorm", "RMSNorm"]


class _Norm(Module):
    def __init__(self, shape: Any, weight: bool, bias: bool, device: Any, dtype: Any) -> None:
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
        normalized_shape: Any,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        shape = as_ints("LayerNorm", normalized_shape)
        super().__init__(shape, elementwise_affine, bias, device, dtype)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine

    def forward(self, input: Any) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_OverLastAxes):
    """Brings the last axes to a mean square of 1, then scales."""

    def __init__(
        self,
        normalized_shape: Any,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        shape = as_ints("RMSNorm", normalized_shape)
        super().__init__(shape, elementwise_affine, False, device, dtype)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine

    def forward(self, x: Any) -> Tensor:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Norm):
    """Standardizes each group of channels of each sample, then scales and shifts each channel."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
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

    def forward(self, input: Any) -> Tensor:
        return group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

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
        device: Any = None,
        dtype: Any = None,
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

    def forward(self, input: Any) -> Tensor:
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
        result = batch_norm(x, *running, self.weight, self.bias, training, momentum, self.eps)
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
