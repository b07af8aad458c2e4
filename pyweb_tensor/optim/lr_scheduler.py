"""Learning-rate schedules. Their `step` works inside a jitted function as well as outside."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from itertools import pairwise
from typing import Any

from pyweb_tensor._src.graph.symbolic import is_symbolic
from pyweb_tensor._src.transforms.effects import each_time, weakly
from pyweb_tensor.optim._optimizer import Optimizer, Settings

__all__ = [
    "ConstantLR",
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "OneCycleLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]

PerGroup = float | Sequence[float]


class LRScheduler:
    """The base of schedules. A subclass defines `get_lr`, in terms of `last_epoch`."""

    _unsaved: tuple[str, ...] = ("optimizer",)

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = optimizer
        for group in self._groups(optimizer):
            if last_epoch != -1 and "initial_lr" not in group:
                raise KeyError(
                    "last_epoch: no 'initial_lr' to resume from; load the optimizer first"
                )
            group.setdefault("initial_lr", group["lr"])
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch, self._step_count = last_epoch, 0
        self._advance()

    def get_lr(self) -> list[float]:
        """Each group's rate for `last_epoch`. Only `step` should call this."""
        raise NotImplementedError(f"{type(self).__name__} has to define get_lr()")

    def get_last_lr(self) -> list[float]:
        """Each group's rate, as the last `step` set it."""
        return list(each_time(weakly(lambda self: tuple(self._last_lr), self)))

    def step(self) -> None:
        """Move on by one epoch or batch. Call it after the optimizer's `step`."""
        each_time(weakly(type(self)._advance, self))

    def state_dict(self) -> Settings:
        """The settings and the position, without the optimizer's."""
        return deepcopy({k: v for k, v in vars(self).items() if k not in self._unsaved})

    def load_state_dict(self, state_dict: Settings) -> None:
        """Return to a position. The rates themselves are in the optimizer's `state_dict`."""
        ours = self.state_dict()
        if missing := [key for key in ours if key not in state_dict]:
            raise ValueError(
                f"load_state_dict: the state lacks {missing}, so it is not from "
                f"{type(self).__name__}"
            )
        groups = len(state_dict["_last_lr"])
        self._require(groups == len(self._last_lr), "a state with as many groups", groups)
        vars(self).update(deepcopy({k: v for k, v in state_dict.items() if k not in self._unsaved}))

    def _advance(self) -> None:
        self.last_epoch += 1
        self._step_count += 1
        self._set(self.get_lr())

    def _restart(self) -> None:
        self._set(self.base_lrs)
        self.last_epoch, self._step_count = -1, 0
        self._advance()

    def _set(self, rates: Iterable[float]) -> None:
        self._last_lr: list[float] = list(rates)
        for group, rate in zip(self.optimizer.param_groups, self._last_lr, strict=False):
            group["lr"] = rate

    def _scaled(self, factor: float) -> list[float]:
        """Scaling the present rates lets several schedules act on one optimizer."""
        return [group["lr"] * factor for group in self.optimizer.param_groups]

    def _groups(self, optimizer: Optimizer) -> list[Settings]:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{type(optimizer).__name__} is not an Optimizer")
        return optimizer.param_groups

    def _each(self, optimizer: Optimizer, name: str, value: Any) -> list[Any]:
        count = len(self._groups(optimizer))
        values = list(value) if isinstance(value, (list, tuple)) else [value] * count
        self._require(len(values) == count, f"one {name} for each of {count} groups", value)
        return values

    def _require(self, holds: bool, wanted: str, found: Any) -> None:
        if not holds:
            raise ValueError(f"{type(self).__name__}: expected {wanted}, got {found!r}")


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` steps."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self._require(step_size > 0, "step_size > 0", step_size)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        is_due = self.last_epoch and not self.last_epoch % self.step_size
        return self._scaled(self.gamma if is_due else 1)


class MultiStepLR(LRScheduler):
    """Multiplies the rate by `gamma` at each milestone."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones: dict[int, int] = Counter(milestones)
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma ** self.milestones.get(self.last_epoch, 0))


class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma if self._step_count > 1 else 1)


class LambdaLR(LRScheduler):
    """The initial rate times `lr_lambda(step)`. The functions are not part of its state."""

    _unsaved = ("optimizer", "lr_lambdas")

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = self._each(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [base * float(factor(self.last_epoch)) for base, factor in pairs]


class ConstantLR(LRScheduler):
    """The rate times `factor` for the first `total_iters` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self._require(0 < factor <= 1, "0 < factor <= 1", factor)
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        changes = {self.total_iters: 1 / self.factor, 0: self.factor}
        return self._scaled(changes.get(self.last_epoch, 1))


class LinearLR(LRScheduler):
    """The rate times a factor that moves evenly over `total_iters` steps, as for a warm-up."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self._require(0 < start_factor <= 1, "0 < start_factor <= 1", start_factor)
        self._require(0 <= end_factor <= 1, "0 <= end_factor <= 1", end_factor)
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch == 0:
            return self._scaled(self.start_factor)
        if self._step_count == 1 or self.last_epoch > self.total_iters:
            return self._scaled(1)
        rise = self.end_factor - self.start_factor
        before = self.start_factor * self.total_iters + rise * (self.last_epoch - 1)
        return self._scaled(1 + rise / before)


class CosineAnnealingLR(LRScheduler):
    """Half a cosine wave from the initial rate down to `eta_min`, over `T_max` steps."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self._require(T_max > 0, "T_max > 0", T_max)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        rates, floor = self._scaled(1), self.eta_min
        if self._step_count == 1:
            return rates
        before, now = (_cosine(at / self.T_max) for at in (self.last_epoch - 1, self.last_epoch))
        if (self.last_epoch - 1) % (2 * self.T_max) == self.T_max:  # Nothing is left to scale.
            return [r + (base - floor) * now for r, base in zip(rates, self.base_lrs, strict=True)]
        return [floor + (rate - floor) * now / before for rate in rates]


def _cosine(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2


class OneCycleLR(LRScheduler):
    """Up to `max_lr` and then far down, with momentum moving the other way. Step it each batch."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        total = (epochs or 0) * (steps_per_epoch or 0) if total_steps is None else total_steps
        self._require(total > 0, "total_steps > 0, or else epochs and steps_per_epoch", total_steps)
        self._require(0 <= pct_start <= 1, "0 <= pct_start <= 1", pct_start)
        self._require(anneal_strategy in ("cos", "linear"), "'cos' or 'linear'", anneal_strategy)
        self.total_steps, self._anneal_func_type = total, anneal_strategy
        self.cycle_momentum = cycle_momentum
        peak = pct_start * total - 1
        points = [(0.0, "initial_lr", "max_momentum"), (peak, "max_lr", "base_momentum")]
        points += [(2 * peak, "initial_lr", "max_momentum")] * three_phase
        points.append((total - 1, "min_lr", "max_momentum"))
        self._schedule_phases: list[Settings] = [
            {"end_step": b[0], "start_lr": a[1], "end_lr": b[1]}
            | {"start_momentum": a[2], "end_momentum": b[2]}
            for a, b in pairwise(points)
        ]
        given = {"max_lr": max_lr}
        if cycle_momentum:
            has_momentum = bool({"momentum", "betas"} & self._groups(optimizer)[0].keys())
            self._require(has_momentum, "an optimizer with momentum or betas", optimizer.defaults)
            given |= {"base_momentum": base_momentum, "max_momentum": max_momentum}
        columns = {name: self._each(optimizer, name, value) for name, value in given.items()}
        for at, group in enumerate(optimizer.param_groups if last_epoch == -1 else ()):
            group.update({name: values[at] for name, values in columns.items()})
            group["initial_lr"] = group["max_lr"] / div_factor
            group["min_lr"] = group["initial_lr"] / final_div_factor
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        at, start = self.last_epoch, 0.0
        self._require(at <= self.total_steps, f"at most {self.total_steps} steps", at)
        for phase in self._schedule_phases:
            if at <= phase["end_step"] or phase is self._schedule_phases[-1]:
                break
            start = phase["end_step"]
        progress = (at - start) / (phase["end_step"] - start or 1)
        left = _cosine(progress) if self._anneal_func_type == "cos" else 1 - progress

        def value(group: Settings, name: str) -> float:
            first, last = group[phase[f"start_{name}"]], group[phase[f"end_{name}"]]
            return float(last + (first - last) * left)

        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            if "betas" in group:
                group["betas"] = value(group, "momentum"), group["betas"][1]
            else:
                group["momentum"] = value(group, "momentum")
        return [value(group, "lr") for group in self.optimizer.param_groups]


class SequentialLR(LRScheduler):
    """One schedule after another. Each starts from the initial rate at its milestone."""

    _unsaved = ("optimizer", "_schedulers")

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        wanted = f"one milestone fewer than the {len(schedulers)} schedulers"
        self._require(len(milestones) == len(schedulers) - 1, wanted, milestones)
        for part in schedulers:
            fits = part.optimizer is optimizer and not isinstance(part, ReduceLROnPlateau)
            self._require(fits, "schedulers of this optimizer that need no metric", part)
        self.optimizer, self._schedulers = optimizer, list(schedulers)
        self._milestones = list(milestones)
        self._restart()
        self.last_epoch = last_epoch + 1

    def state_dict(self) -> Settings:
        return super().state_dict() | {"_schedulers": [s.state_dict() for s in self._schedulers]}

    def load_state_dict(self, state_dict: Settings) -> None:
        parts = state_dict.get("_schedulers", ())
        count = len(self._schedulers)
        self._require(len(parts) == count, f"the state of {count} schedulers", len(parts))
        super().load_state_dict(state_dict)
        for scheduler, part in zip(self._schedulers, parts, strict=True):
            scheduler.load_state_dict(part)

    def _restart(self) -> None:
        self.last_epoch = 0
        self._schedulers[0]._restart()
        self._last_lr = self._schedulers[0]._last_lr

    def _advance(self) -> None:
        self.last_epoch += 1
        scheduler = self._schedulers[bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in self._milestones:
            scheduler._restart()
        else:
            scheduler.step()
        self._last_lr = scheduler._last_lr


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has stalled for more than `patience` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: PerGroup = 0,
        eps: float = 1e-8,
    ) -> None:
        self._require(factor < 1, "factor < 1", factor)
        self._require(mode in ("min", "max"), "mode 'min' or 'max'", mode)
        self._require(threshold_mode in ("rel", "abs"), "'rel' or 'abs'", threshold_mode)
        self.min_lrs = self._each(optimizer, "min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, (list, tuple)) else min_lr
        self.optimizer, self.mode, self.factor, self.patience = optimizer, mode, factor, patience
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.cooldown, self.eps = cooldown, eps
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = self._scaled(1)

    def step(self, metrics: Any) -> None:  # type: ignore[override]
        """Take the latest value of the metric. A tensor is read, which `jit` cannot replay."""
        each_time(
            weakly(type(self)._observe, self), metrics if is_symbolic(metrics) else float(metrics)
        )

    def _observe(self, metric: float) -> None:
        self.last_epoch += 1
        margin = self.threshold if self.mode == "max" else -self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        self.num_bad_epochs += 1
        if metric > bar if self.mode == "max" else metric < bar:
            self.best, self.num_bad_epochs = metric, 0
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
            self.num_bad_epochs = 0
        rates = self._scaled(1)
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            floors = self.min_lrs if self.default_min_lr is None else self.default_min_lr
            for at, floor in enumerate(self._each(self.optimizer, "min_lr", floors)):
                lower = max(rates[at] * self.factor, floor)
                rates[at] = lower if rates[at] - lower > self.eps else rates[at]
        self._set(rates)
