"""Loss layers. Each `reduction` is `"mean"`, `"sum"` or `"none"`."""

from typing import Any

from pyweb_tensor._src.tensor.tensor import as_any_tensor
from pyweb_tensor.nn._activations import Settings
from pyweb_tensor.nn.functional import _losses as losses

__all__ = [
    "BCELoss",
    "BCEWithLogitsLoss",
    "CosineSimilarity",
    "CrossEntropyLoss",
    "HuberLoss",
    "KLDivLoss",
    "L1Loss",
    "MSELoss",
    "NLLLoss",
    "SmoothL1Loss",
]


class _Loss(Settings):
    def _keep(self, name: str, weights: Any) -> None:
        self.register_buffer(name, None if weights is None else as_any_tensor(weights))

    def forward(self, input: Any, target: Any) -> Any:  # type: ignore[override]
        options = {name: getattr(self, name) for name in (*self._names, *self._buffers)}
        return type(self)._function(input, target, **options)


class _Plain(_Loss):
    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)


class MSELoss(_Plain):
    """The squared difference."""

    _function = losses.mse_loss


class L1Loss(_Plain):
    """The absolute difference."""

    _function = losses.l1_loss


class SmoothL1Loss(_Loss):
    """The absolute difference less `beta / 2`, rounded off to a parabola within `beta` of zero."""

    _function = losses.smooth_l1_loss

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction=reduction, beta=beta)


class HuberLoss(_Loss):
    """Half the squared difference up to `delta`, and linear from there."""

    _function = losses.huber_loss

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction, delta=delta)


class KLDivLoss(_Loss):
    """`target * (log(target) - input)`. The reduction `"batchmean"` gives the true divergence."""

    _function = losses.kl_div

    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(reduction=reduction, log_target=log_target)


class CrossEntropyLoss(_Loss):
    """The cross-entropy of logits `(batch, classes, ...)` with classes, or with probabilities."""

    _function = losses.cross_entropy

    def __init__(
        self,
        weight: Any = None,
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

    _function = losses.nll_loss

    def __init__(
        self, weight: Any = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(ignore_index=ignore_index, reduction=reduction)
        self._keep("weight", weight)


class BCELoss(_Loss):
    """The cross-entropy of probabilities. Each logarithm is at least -100."""

    _function = losses.binary_cross_entropy

    def __init__(self, weight: Any = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self._keep("weight", weight)


class BCEWithLogitsLoss(_Loss):
    """`BCELoss` of `sigmoid(input)`, accurate for large logits too."""

    _function = losses.binary_cross_entropy_with_logits

    def __init__(
        self, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
    ) -> None:
        super().__init__(reduction=reduction)
        self._keep("weight", weight)
        self._keep("pos_weight", pos_weight)


class CosineSimilarity(_Loss):
    """The cosine of the angle between vectors along `dim`."""

    _function = losses.cosine_similarity

    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        super().__init__(dim=dim, eps=eps)

    def forward(self, x1: Any, x2: Any) -> Any:  # type: ignore[override]
        return super().forward(x1, x2)
