"""Layers that wrap one function: activations, dropout, reshaping, pooling and losses."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from pyweb_tensor._src.api.creation import Place
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.shapes import as_axis, as_ints
from pyweb_tensor._src.tensor.tensor import Tensor, as_any_tensor
from pyweb_tensor._src.tensor.typing import ArrayLike, DTypeLike, ShapeLike
from pyweb_tensor.nn import functional as F, init
from pyweb_tensor.nn._module import Module, blank
from pyweb_tensor.nn.functional._layers import check_probability

__all__ = [
    "ELU", "GELU", "GLU", "SELU", "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d", "AvgPool1d", "AvgPool2d", "BCELoss", "BCEWithLogitsLoss",
    "CosineSimilarity", "CrossEntropyLoss", "Dropout", "Dropout1d", "Dropout2d", "Flatten",
    "Hardsigmoid", "Hardswish", "Hardtanh", "HuberLoss", "Identity", "KLDivLoss", "L1Loss",
    "LeakyReLU", "LogSigmoid", "LogSoftmax", "MSELoss", "MaxPool1d", "MaxPool2d", "Mish", "NLLLoss",
    "PReLU", "ReLU", "ReLU6", "SiLU", "Sigmoid", "SmoothL1Loss", "Softmax", "Softplus", "Tanh",
    "Unflatten", "Upsample",
]  # fmt: skip


class Settings(Module):
    """Calls `_function` with its input and, by name, the attributes that `__init__` was given."""

    _function: Callable[..., Any]

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        vars(self).update(settings, _names=tuple(settings))

    def forward(self, input: ArrayLike) -> Any:
        return type(self)._function(input, **{name: getattr(self, name) for name in self._names})

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._names)


class _Plain(Settings):
    def __init__(self) -> None:
        super().__init__()


class _InPlace(Settings):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__(inplace=inplace)


class _Along(Settings):
    def __init__(self, dim: int | None = None) -> None:
        super().__init__(dim=dim)


class ReLU(_InPlace):
    """`max(x, 0)`."""

    _function = F.relu


class ReLU6(_InPlace):
    """`x`, clipped to between 0 and 6."""

    _function = F.relu6


class SELU(_InPlace):
    """The scaled `ELU` that keeps a mean of 0 and a variance of 1."""

    _function = F.selu


class SiLU(_InPlace):
    """`x * sigmoid(x)`."""

    _function = F.silu


class Mish(_InPlace):
    """`x * tanh(softplus(x))`."""

    _function = F.mish


class Hardsigmoid(_InPlace):
    """`relu6(x + 3) / 6`."""

    _function = F.hardsigmoid


class Hardswish(_InPlace):
    """`x * hardsigmoid(x)`."""

    _function = F.hardswish


class Sigmoid(_Plain):
    """`1 / (1 + exp(-x))`."""

    _function = F.sigmoid


class LogSigmoid(_Plain):
    """`log(sigmoid(x))`, without underflow."""

    _function = F.logsigmoid


class Tanh(_Plain):
    """The hyperbolic tangent."""

    _function = F.tanh


class Softmax(_Along):
    """Exponentials that sum to 1 along `dim`."""

    _function = F.softmax


class LogSoftmax(_Along):
    """`log(softmax(x))`, without underflow."""

    _function = F.log_softmax


class LeakyReLU(Settings):
    """`x` above zero, and `negative_slope * x` below."""

    _function = F.leaky_relu

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(negative_slope=negative_slope, inplace=inplace)


class ELU(Settings):
    """`x` above zero, and `alpha * (exp(x) - 1)` below."""

    _function = F.elu

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(alpha=alpha, inplace=inplace)


class GELU(Settings):
    """`x` times the normal distribution function at `x`, or its `"tanh"` approximation."""

    _function = F.gelu

    def __init__(self, approximate: str = "none") -> None:
        super().__init__(approximate=approximate)


class Softplus(Settings):
    """`log(1 + exp(beta * x)) / beta`, or `x` where `beta * x` is above `threshold`."""

    _function = F.softplus

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__(beta=beta, threshold=threshold)


class Hardtanh(Settings):
    """`x`, clipped to between `min_val` and `max_val`."""

    _function = F.hardtanh

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__(min_val=min_val, max_val=max_val, inplace=inplace)


class GLU(Settings):
    """The first half along `dim`, times the sigmoid of the second half."""

    _function = F.glu

    def __init__(self, dim: int = -1) -> None:
        super().__init__(dim=dim)


class PReLU(Module):
    """`LeakyReLU` with a learned slope, or one for each channel."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = blank(num_parameters, device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Give every slope its starting value."""
        init.constant_(self.weight, self.init)

    def forward(self, input: ArrayLike) -> Tensor:
        return F.prelu(input, self.weight)

    def extra_repr(self) -> str:
        return f"num_parameters={self.num_parameters}"


# Dropout layers. They do nothing after `eval()`.


class _Dropout(Module):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        check_probability(p)
        self.p, self.inplace = p, inplace

    def extra_repr(self) -> str:
        return f"p={self.p}, inplace={self.inplace}"


class Dropout(_Dropout):
    """Zeroes each element with probability `p`, and scales the rest to keep the mean."""

    def forward(self, input: ArrayLike) -> Tensor:
        return F.dropout(input, self.p, self.training, self.inplace)


class Dropout1d(_Dropout):
    """Dropout of whole channels of `(batch, channels, length)`."""

    def forward(self, input: ArrayLike) -> Tensor:
        return F.dropout1d(input, self.p, self.training, self.inplace)


class Dropout2d(_Dropout):
    """Dropout of whole channels of `(batch, channels, height, width)`."""

    def forward(self, input: ArrayLike) -> Tensor:
        return F.dropout2d(input, self.p, self.training, self.inplace)


# Layers that change at most a shape.


def flatten(name: str, x: Tensor, start_dim: int, end_dim: int) -> Tensor:
    shape = x.shape or (1,)
    start, end = as_axis(name, start_dim, shape), as_axis(name, end_dim, shape)
    if start > end:
        raise ShapeError(f"{name}: start_dim {start} is after end_dim {end} of {x.shape}")
    return x.reshape((*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: ArrayLike) -> Any:
        return input


class Flatten(Module):
    """Makes one axis of those from `start_dim` to `end_dim`, both included."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: ArrayLike) -> Tensor:
        return flatten("Flatten", as_any_tensor(input), self.start_dim, self.end_dim)

    def extra_repr(self) -> str:
        return f"start_dim={self.start_dim}, end_dim={self.end_dim}"


class Unflatten(Module):
    """Splits an axis into several. One of the sizes may be -1."""

    def __init__(self, dim: int, unflattened_size: ShapeLike) -> None:
        super().__init__()
        self.dim, self.unflattened_size = dim, as_ints("Unflatten", unflattened_size)

    def forward(self, input: ArrayLike) -> Tensor:
        x = as_any_tensor(input)
        axis = as_axis("Unflatten", self.dim, x.shape)
        return x.reshape(x.shape[:axis] + self.unflattened_size + x.shape[axis + 1 :])

    def extra_repr(self) -> str:
        return f"dim={self.dim}, unflattened_size={self.unflattened_size}"


# Layers that make an image smaller or larger.


class _Pool(Settings):
    def __init__(
        self, kernel_size: ShapeLike, stride: ShapeLike | None, padding: ShapeLike, **others: Any
    ) -> None:
        stride = kernel_size if stride is None else stride
        super().__init__(kernel_size=kernel_size, stride=stride, padding=padding, **others)


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: ShapeLike,
        stride: ShapeLike | None = None,
        padding: ShapeLike = 0,
        dilation: ShapeLike = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        others = {"dilation": dilation, "ceil_mode": ceil_mode, "return_indices": return_indices}
        super().__init__(kernel_size, stride, padding, **others)


class MaxPool1d(_MaxPool):
    """The maximum of each window of `(batch, channels, length)`."""

    _function = F.max_pool1d


class MaxPool2d(_MaxPool):
    """The maximum of each window of `(batch, channels, height, width)`."""

    _function = F.max_pool2d


class AvgPool1d(_Pool):
    """The mean of each window of `(batch, channels, length)`."""

    _function = F.avg_pool1d

    def __init__(
        self,
        kernel_size: ShapeLike,
        stride: ShapeLike | None = None,
        padding: ShapeLike = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        others = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
        super().__init__(kernel_size, stride, padding, **others)


class AvgPool2d(_Pool):
    """The mean of each window of `(batch, channels, height, width)`."""

    _function = F.avg_pool2d

    def __init__(
        self,
        kernel_size: ShapeLike,
        stride: ShapeLike | None = None,
        padding: ShapeLike = 0,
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

    _function = F.adaptive_avg_pool1d


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """The means of a grid of bins that cover the image."""

    _function = F.adaptive_avg_pool2d


class _AdaptiveMaxPool(Settings):
    def __init__(self, output_size: Any, return_indices: bool = False) -> None:
        super().__init__(output_size=output_size, return_indices=return_indices)


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """The maxima of `output_size` bins that cover the length."""

    _function = F.adaptive_max_pool1d


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """The maxima of a grid of bins that cover the image."""

    _function = F.adaptive_max_pool2d


class Upsample(Settings):
    """`functional.interpolate` as a layer."""

    _function = F.interpolate

    def __init__(
        self,
        size: ShapeLike | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        others = {"align_corners": align_corners, "recompute_scale_factor": recompute_scale_factor}
        super().__init__(size=size, scale_factor=scale_factor, mode=mode, **others)


# Loss layers. Each `reduction` is `"mean"`, `"sum"` or `"none"`.


class _Loss(Settings):
    def _keep(self, name: str, weights: Any) -> None:
        self.register_buffer(name, None if weights is None else as_any_tensor(weights))

    def forward(self, input: ArrayLike, target: ArrayLike) -> Any:  # type: ignore[override]
        options = {name: getattr(self, name) for name in (*self._names, *self._buffers)}
        return type(self)._function(input, target, **options)


class _Unweighted(_Loss):
    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)


class MSELoss(_Unweighted):
    """The squared difference."""

    _function = F.mse_loss


class L1Loss(_Unweighted):
    """The absolute difference."""

    _function = F.l1_loss


class SmoothL1Loss(_Loss):
    """The absolute difference less `beta / 2`, rounded off to a parabola within `beta` of zero."""

    _function = F.smooth_l1_loss

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction=reduction, beta=beta)


class HuberLoss(_Loss):
    """Half the squared difference up to `delta`, and linear from there."""

    _function = F.huber_loss

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction, delta=delta)


class KLDivLoss(_Loss):
    """`target * (log(target) - input)`. The reduction `"batchmean"` gives the true divergence."""

    _function = F.kl_div

    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(reduction=reduction, log_target=log_target)


class CrossEntropyLoss(_Loss):
    """The cross-entropy of logits `(batch, classes, ...)` with classes, or with probabilities."""

    _function = F.cross_entropy

    def __init__(
        self,
        weight: ArrayLike | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            ignore_index=ignore_index, reduction=reduction, label_smoothing=label_smoothing
        )
        self._keep("weight", weight)


class NLLLoss(_Loss):
    """`CrossEntropyLoss` for an input that holds log-probabilities."""

    _function = F.nll_loss

    def __init__(
        self, weight: ArrayLike | None = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(ignore_index=ignore_index, reduction=reduction)
        self._keep("weight", weight)


class BCELoss(_Loss):
    """The cross-entropy of probabilities. Each logarithm is at least -100."""

    _function = F.binary_cross_entropy

    def __init__(self, weight: ArrayLike | None = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self._keep("weight", weight)


class BCEWithLogitsLoss(_Loss):
    """`BCELoss` of `sigmoid(input)`, accurate for large logits too."""

    _function = F.binary_cross_entropy_with_logits

    def __init__(
        self,
        weight: ArrayLike | None = None,
        *,
        reduction: str = "mean",
        pos_weight: ArrayLike | None = None,
    ) -> None:
        super().__init__(reduction=reduction)
        self._keep("weight", weight)
        self._keep("pos_weight", pos_weight)


class CosineSimilarity(_Loss):
    """The cosine of the angle between vectors along `dim`."""

    _function = F.cosine_similarity

    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        super().__init__(dim=dim, eps=eps)

    def forward(self, x1: ArrayLike, x2: ArrayLike) -> Any:  # type: ignore[override]
        return super().forward(x1, x2)
