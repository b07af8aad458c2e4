"""Averages of a model's weights over training."""

import math
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import partial
from typing import Any

from pyweb_tensor._src.graph.modes import tracking
from pyweb_tensor.optim import Optimizer
from pyweb_tensor.optim.lr_scheduler import LRScheduler, PerGroup
from pyweb_tensor.torch import nn
from pyweb_tensor.torch._conversions import tensor
from pyweb_tensor.torch._names import missing

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

Average = Callable[[Any, Any, Any], Any]  # Of the mean so far, the new value and their count.


def _plain_mean(mean: Any, value: Any, count: Any) -> Any:
    return mean + (value - mean) / (count + 1)


def _moving_mean(decay: float, mean: Any, value: Any, count: Any) -> Any:
    return decay * mean + (1 - decay) * value


def _in_place(average: Average, means: Any, values: Any, count: Any) -> None:
    with tracking(False):
        for mean, value in zip(means, values, strict=True):
            mean.copy_(average(mean, value, count))


def get_swa_avg_fn() -> Average:
    """An `avg_fn` that weighs all models alike."""
    return _plain_mean


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """An `avg_fn` for an exponential moving average."""
    if not 0 <= decay <= 1:
        raise ValueError(f"decay has to be from 0 to 1, got {decay}")
    return partial(_moving_mean, decay)


def get_swa_multi_avg_fn() -> Average:
    """`get_swa_avg_fn`, in place on lists."""
    return partial(_in_place, _plain_mean)


def get_ema_multi_avg_fn(decay: float = 0.999) -> Average:
    """`get_ema_avg_fn`, in place on lists."""
    return partial(_in_place, get_ema_avg_fn(decay))


class AveragedModel(nn.Module):
    """A copy of a model, whose weights are the average of those that `update_parameters` saw."""

    def __init__(
        self,
        model: Any,
        device: Any = None,
        avg_fn: Average | None = None,
        multi_avg_fn: Average | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn and multi_avg_fn:
            raise ValueError("AveragedModel: give avg_fn or multi_avg_fn, not both")
        self.module = deepcopy(model) if device is None else deepcopy(model).to(device)
        self.register_buffer("n_averaged", tensor(0, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def update_parameters(self, model: Any) -> None:
        """Take in a model's weights. It reads nothing, so it replays under `jit`."""
        count: Any = self.n_averaged
        means, values = (
            [
                x.detach()
                for x in (*each.parameters(), *(each.buffers() if self.use_buffers else ()))
            ]
            for each in (self.module, model)
        )
        average = self.multi_avg_fn or partial(_in_place, self.avg_fn or _plain_mean)
        with tracking(False):
            average(means, values, count)
            for mean, value in zip(means, values, strict=True):
                mean.copy_(value.where(count == 0, mean))
            if not self.use_buffers:
                for ours, theirs in zip(self.module.buffers(), model.buffers(), strict=True):
                    ours.copy_(theirs)
            count.add_(1)


def update_bn(loader: Iterable[Any], model: Any, device: Any = None) -> None:
    """Set each batch norm's statistics to their means over a pass through the data."""
    kind = nn.modules.batchnorm._BatchNorm
    momenta = {layer: layer.momentum for layer in model.modules() if isinstance(layer, kind)}
    if not momenta:
        return
    was_training = model.training
    try:
        model.train()
        for layer in momenta:
            layer.reset_running_stats()
            layer.momentum = None
        with tracking(False):
            for batch in loader:
                inputs = batch[0] if isinstance(batch, (list, tuple)) else batch
                model(inputs if device is None else inputs.to(device))
    finally:
        for layer, momentum in momenta.items():
            layer.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Moves each rate to `swa_lr` over `anneal_epochs` steps, and keeps it there."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: PerGroup,
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        self._require(anneal_strategy in ("cos", "linear"), "'cos' or 'linear'", anneal_strategy)
        self._require(anneal_epochs >= 0, "anneal_epochs >= 0", anneal_epochs)
        rates = self._each(optimizer, "swa_lr", swa_lr)
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["swa_lr"] = rate
        self._anneal_strategy, self.anneal_epochs = anneal_strategy, anneal_epochs
        super().__init__(optimizer, last_epoch)

    def _left(self, step: int) -> float:
        done = min(max(step / self.anneal_epochs, 0), 1) if self.anneal_epochs else 1
        return (1 + math.cos(math.pi * done)) / 2 if self._anneal_strategy == "cos" else 1 - done

    def get_lr(self) -> list[float]:
        before, now = self._left(self._step_count - 2), self._left(self._step_count - 1)
        share = now / before if before else 0
        groups = self.optimizer.param_groups
        return [group["swa_lr"] + (group["lr"] - group["swa_lr"]) * share for group in groups]


__getattr__ = partial(missing, "torch.optim.swa_utils")
