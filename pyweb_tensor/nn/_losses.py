"""Losses. Each `reduction` is `"mean"`, `"sum"` or `"none"`."""

from typing import Any

from pyweb_tensor._src.tensor.tensor import as_any_tensor
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.nn._module import Module
from pyweb_tensor.nn.functional._losses import reduction_of


class Loss(Module):
    """`size_average` and `reduce` are PyTorch's earlier way to choose a reduction."""

    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__()
        self.reduction = reduction_of(size_average, reduce, reduction)


class WeightedLoss(Loss):
    def __init__(
        self,
        weight: ArrayLike | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.register_buffer("weight", None if weight is None else as_any_tensor(weight))


class MSELoss(Loss):
    """The squared difference."""

    def forward(self, input: ArrayLike, target: ArrayLike) -> Any:
        return self._pw_nn.functional.mse_loss(input, target, reduction=self.reduction)


class L1Loss(Loss):
    """The absolute difference."""

    def forward(self, input: ArrayLike, target: ArrayLike) -> Any:
        return self._pw_nn.functional.l1_loss(input, target, reduction=self.reduction)


class SmoothL1Loss(Loss):
    """The absolute difference less `beta / 2`, rounded off to a parabola within `beta` of zero."""

    def __init__(
        self,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        beta: float = 1.0,
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.beta = beta

    def forward(self, input: ArrayLike, target: ArrayLike) -> Any:
        return self._pw_nn.functional.smooth_l1_loss(
            input, target, reduction=self.reduction, beta=self.beta
        )


class HuberLoss(Loss):
    """Half the squared difference up to `delta`, and linear from there."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.delta = delta

    def forward(self, input: ArrayLike, target: ArrayLike) -> Any:
        return self._pw_nn.functional.huber_loss(input, target, self.reduction, self.delta)


class KLDivLoss(Loss):
    """`target * (log(target) - input)`. The reduction `"batchmean"` gives the true divergence."""

    def __init__(
        self,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        log_target: bool = False,
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.log_target = log_target

    def forward(self, input: ArrayLike, target: ArrayLike) -> Any:
        return self._pw_nn.functional.kl_div(
            input, target, reduction=self.reduction, log_target=self.log_target
        )


class CrossEntropyLoss(WeightedLoss):
    """The cross-entropy of logits `(batch, classes, ...)` with classes, or with probabilities."""

    def __init__(
        self,
        weight: ArrayLike | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing

    def forward(self, input: ArrayLike, target: ArrayLike) -> Any:
        return self._pw_nn.functional.cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


class NLLLoss(WeightedLoss):
    """`CrossEntropyLoss` for an input that holds log-probabilities."""

    def __init__(
        self,
        weight: ArrayLike | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.ignore_index = ignore_index

    def forward(self, input: ArrayLike, target: ArrayLike) -> Any:
        return self._pw_nn.functional.nll_loss(
            input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction
        )


class BCELoss(WeightedLoss):
    """The cross-entropy of probabilities. Each logarithm is at least -100."""

    def forward(self, input: ArrayLike, target: ArrayLike) -> Any:
        return self._pw_nn.functional.binary_cross_entropy(
            input, target, self.weight, reduction=self.reduction
        )


class BCEWithLogitsLoss(WeightedLoss):
    """`BCELoss` of `sigmoid(input)`, accurate for large logits too."""

    def __init__(
        self,
        weight: ArrayLike | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        pos_weight: ArrayLike | None = None,
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.register_buffer(
            "pos_weight", None if pos_weight is None else as_any_tensor(pos_weight)
        )

    def forward(self, input: ArrayLike, target: ArrayLike) -> Any:
        return self._pw_nn.functional.binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


class CosineSimilarity(Module):
    """The cosine of the angle between vectors along `dim`."""

    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        super().__init__()
        self.dim, self.eps = dim, eps

    def forward(self, x1: ArrayLike, x2: ArrayLike) -> Any:
        return self._pw_nn.functional.cosine_similarity(x1, x2, self.dim, self.eps)
