"""Normalization."""

from collections.abc import Sequence
from typing import Any, ClassVar

from pyweb_tensor._src.api.creation import Place
from pyweb_tensor._src.graph.dtypes import int64, working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.notes import note_running
from pyweb_tensor._src.graph.shapes import as_ints
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, as_any_tensor
from pyweb_tensor._src.tensor.typing import ArrayLike, DTypeLike, ShapeLike
from pyweb_tensor.nn._module import Settings


class _Norm(Settings):
    def extra_repr(self) -> str:
        return self._pw_shown.format_map(
            vars(self) | {"bias": self._parameters.get("bias") is not None}
        )

    def __init__(
        self,
        shape: ShapeLike,
        weight: bool,
        bias: bool | None,
        device: Place,
        dtype: DTypeLike | None,
    ) -> None:
        super().__init__()
        self.register_parameter("weight", self._pw_blank(shape, device, dtype) if weight else None)
        if bias is not None:
            self.register_parameter(
                "bias", self._pw_blank(shape, device, dtype) if weight and bias else None
            )

    def reset_parameters(self) -> None:
        """Return to a scale of 1 and no shift."""
        if self.weight is not None:
            self._pw_nn.init.ones_(self.weight)
        if getattr(self, "bias", None) is not None:
            self._pw_nn.init.zeros_(self.bias)


class LayerNorm(_Norm):
    """Brings the last axes to mean 0 and variance 1, then scales and shifts."""

    _pw_shown = (
        "{normalized_shape}, eps={eps}, elementwise_affine={elementwise_affine}, bias={bias}"
    )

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
        super().__init__(shape, elementwise_affine, bool(bias), device, dtype)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine
        self.reset_parameters()

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.layer_norm(
            input, self.normalized_shape, self.weight, self.bias, self.eps
        )


class RMSNorm(_Norm):
    """Brings the last axes to a mean square of 1, then scales."""

    _pw_shown = "{normalized_shape}, eps={eps}, elementwise_affine={elementwise_affine}"

    def __init__(
        self,
        normalized_shape: ShapeLike,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        shape = as_ints("RMSNorm", normalized_shape)
        super().__init__(shape, elementwise_affine, None, device, dtype)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine
        self.reset_parameters()

    def forward(self, x: ArrayLike) -> Any:
        return self._pw_nn.functional.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Norm):
    """Standardizes each group of channels of each sample, then scales and shifts each channel."""

    _pw_shown = "{num_groups}, {num_channels}, eps={eps}, affine={affine}, bias={bias}"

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
        super().__init__(num_channels, affine, bool(bias), device, dtype)
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine
        self.reset_parameters()

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.group_norm(
            input, self.num_groups, self.weight, self.bias, self.eps
        )


class RunningNorm(_Norm):
    """A norm of each channel that can keep running statistics."""

    _version = 2
    _pw_ranks: ClassVar[Sequence[int]] = range(2, 9)
    _pw_shown = (
        "{num_features}, eps={eps}, momentum={momentum}, affine={affine}, bias={bias}, "
        "track_running_stats={track_running_stats}"
    )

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
        super().__init__(num_features, affine, bool(bias), device, dtype)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        for name, start in {
            "running_mean": self._pw_zeros(num_features, device, dtype),
            "running_var": self._pw_zeros(num_features, device, dtype),
            "num_batches_tracked": self._pw_zeros((), device, int64),
        }.items():
            self.register_buffer(name, start if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.track_running_stats:
            self.running_mean[...], self.running_var[...] = 0, 1
            self.num_batches_tracked[...] = 0

    def reset_parameters(self) -> None:
        """Forget the batches seen so far, and return to a scale of 1 and no shift."""
        self.reset_running_stats()
        super().reset_parameters()

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._pw_ranks:
            name, ranks = type(self).__name__, " or ".join(map(str, self._pw_ranks))
            raise ShapeError(f"{name}: expected {ranks} axes, got shape {input.shape}")

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, local_metadata: Any, *args: Any, **options: Any
    ) -> None:
        if local_metadata.get("version", 1) < 2 and self.track_running_stats:
            count = self.num_batches_tracked  # Early checkpoints have none.
            if getattr(count, "is_meta", False):
                count = self._pw_zeros((), "cpu", int64)
            state_dict.setdefault(f"{prefix}num_batches_tracked", count)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *args, **options)


class BatchNorm(RunningNorm):
    def forward(self, input: ArrayLike) -> Any:
        x = as_any_tensor(input)
        self._check_input_dim(x)
        training = self.training or self.running_mean is None
        momentum: Any = self.momentum
        running = (self.running_mean, self.running_var)
        counter = self.num_batches_tracked if self.training and self.track_running_stats else None
        if counter is not None:
            count = counter + 1
            momentum = 1 / Tensor(count, working(node(x).dtype)) if momentum is None else momentum
        elif self.training and not self.track_running_stats:
            running = (None, None)
        settings = training, 0.0 if momentum is None else momentum, self.eps
        result = self._pw_nn.functional.batch_norm(x, *running, self.weight, self.bias, *settings)
        if counter is not None:
            counter[...] = count
            note_running(counter, *[x for x in running if x is not None])
        return result


class BatchNorm1d(BatchNorm):
    """Standardizes each channel of `(batch, channels)` or `(batch, channels, length)`.

    After `eval()` it uses the running statistics from training.
    """

    _pw_ranks = 2, 3


class BatchNorm2d(BatchNorm):
    """Standardizes each channel of `(batch, channels, height, width)`, as `BatchNorm1d` does."""

    _pw_ranks = (4,)
