"""Learning-rate schedules. Their `step` works inside a jitted function as well as outside."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from itertools import pairwise
from types import FunctionType
from typing import Any

from pyweb_tensor._src.graph.modes import open_recordings
from pyweb_tensor._src.graph.symbolic import is_symbolic
from pyweb_tensor._src.transforms.effects import each_time, note_unforeseen, weakly
from pyweb_tensor._src.transforms.purity import is_ours
from pyweb_tensor.optim._optimizer import Optimizer, Settings

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]

PerGroup = float | Sequence[float]
Factor = Callable[[int], float]

# What a saved state may lack, since older releases of either library had none.
OPTIONAL = {
    "_get_lr_called_within_step",
    "_is_initial",
    "lr_lambdas",
    "mode_worse",
    "use_beta1",
}


def _number(rate: Any) -> Any:
    return rate if isinstance(rate, (int, float)) else float(rate)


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
            group.setdefault("initial_lr", _number(group["lr"]))
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch, self._step_count = last_epoch, 0
        self._is_initial, self._get_lr_called_within_step = True, False
        self.step()
        self._is_initial = False

    def get_lr(self) -> list[float]:
        """Each group's rate for `last_epoch`. Only `step` should call this."""
        raise NotImplementedError(f"{type(self).__name__} has to define get_lr()")

    def get_last_lr(self) -> list[float]:
        """Each group's rate, as the last `step` set it."""
        return list(each_time(weakly(lambda self: tuple(self._last_lr), self)))

    def step(self, epoch: Any = None) -> None:
        """Move on by one epoch or batch, or else to `epoch`. Call it after the optimizer's."""
        if open_recordings:
            for group in filter(self._may_switch_momentum, self.optimizer.param_groups):
                note_unforeseen(group, "momentum")
        each_time(weakly(type(self)._advance, self), epoch)

    def _may_switch_momentum(self, group: Settings) -> bool:
        """Whether it may move it to or from zero. A program's own schedule may do anything."""
        return (
            not is_ours(type(self).__module__)
            or any(dict.get(group, key) == 0 for key in ("base_momentum", "max_momentum"))
            or any(x._may_switch_momentum(group) for x in getattr(self, "_schedulers", ()))
        )

    def state_dict(self) -> Settings:
        """The settings and the position, without the optimizer's."""
        return self._copied(vars(self))

    def _copied(self, state: Settings) -> Settings:
        kept = (item for item in state.items() if item[0] not in self._unsaved)
        return {k: copy(v) if isinstance(v, (list, dict)) else v for k, v in kept}

    def load_state_dict(self, state_dict: Settings) -> None:
        """Return to a position. The rates themselves are in the optimizer's `state_dict`."""
        ours = self.state_dict().keys() - OPTIONAL
        if missing := sorted(ours - state_dict.keys()):
            raise ValueError(
                f"load_state_dict: the state lacks {missing}, so it is not from "
                f"{type(self).__name__}"
            )
        groups = len(state_dict.get("_last_lr", self.optimizer.param_groups))
        self._require(groups == len(self.optimizer.param_groups), "as many groups", groups)
        vars(self).update(self._copied(state_dict))

    def _advance(self, epoch: Any = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._step_count += 1
        self._get_lr_called_within_step = True
        try:
            self._set(self.get_lr() if epoch is None else self._get_closed_form_lr())
        finally:
            self._get_lr_called_within_step = False

    def _get_closed_form_lr(self) -> list[float]:
        """The rates for `last_epoch`, whatever they are now."""
        return self.get_lr()

    def _from_base(self, factor: float) -> list[float]:
        return [base * factor for base in self.base_lrs]

    def _restart(self) -> None:
        self._set(self.base_lrs)
        self.last_epoch, self._step_count = -1, 0
        self._advance()

    def _set(self, rates: Iterable[float]) -> None:
        self._last_lr: list[float] = [*map(_number, rates)]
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


_LRScheduler = LRScheduler  # Its name before PyTorch 2, which many subclasses use.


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

    def _get_closed_form_lr(self) -> list[float]:
        return self._from_base(self.gamma ** (self.last_epoch // self.step_size))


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

    def _get_closed_form_lr(self) -> list[float]:
        passed = sum(count for at, count in self.milestones.items() if at <= self.last_epoch)
        return self._from_base(self.gamma**passed)


class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma if self._step_count > 1 else 1)

    def _get_closed_form_lr(self) -> list[float]:
        return self._from_base(self.gamma**self.last_epoch)


def _saved_function(function: Any) -> Settings | None:
    """The attributes of a callable object. A plain function has no state."""
    return None if isinstance(function, FunctionType) else dict(getattr(function, "__dict__", {}))


def _restore_function(function: Any, saved: Settings | None) -> None:
    if saved:
        vars(function).update(saved)


class _ByFunction(LRScheduler):
    _unsaved = ("optimizer", "lr_lambdas")

    def __init__(
        self, optimizer: Optimizer, lr_lambda: Factor | Sequence[Factor], last_epoch: int = -1
    ) -> None:
        self.lr_lambdas = self._each(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> Settings:
        return super().state_dict() | {"lr_lambdas": [*map(_saved_function, self.lr_lambdas)]}

    def load_state_dict(self, state_dict: Settings) -> None:
        super().load_state_dict(state_dict)
        for pair in zip(self.lr_lambdas, state_dict.get("lr_lambdas", ()), strict=False):
            _restore_function(*pair)


class MultiplicativeLR(_ByFunction):
    """Multiplies the rate by `lr_lambda(step)` at every step."""

    def get_lr(self) -> list[float]:
        if self._step_count == 1:
            return self._scaled(1)
        pairs = zip(self._scaled(1), self.lr_lambdas, strict=True)
        return [rate * float(factor(self.last_epoch)) for rate, factor in pairs]


class LambdaLR(_ByFunction):
    """The initial rate times `lr_lambda(step)`. The functions are not part of its state."""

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

    def _get_closed_form_lr(self) -> list[float]:
        return self._from_base(self.factor if self.last_epoch < self.total_iters else 1)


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

    def _get_closed_form_lr(self) -> list[float]:
        done = min(self.last_epoch / self.total_iters, 1)
        return self._from_base(self.start_factor + (self.end_factor - self.start_factor) * done)


class PolynomialLR(LRScheduler):
    """Down to 0 over `total_iters` steps, as a power of the share of them that is left."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        left = self.total_iters - self.last_epoch
        is_over = self._step_count == 1 or left < 0
        return self._scaled(1 if is_over else (left / (left + 1)) ** self.power)

    def _get_closed_form_lr(self) -> list[float]:
        return self._from_base(max(1 - self.last_epoch / self.total_iters, 0) ** self.power)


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

    def _get_closed_form_lr(self) -> list[float]:
        return _annealed(self.base_lrs, self.eta_min, self.last_epoch / self.T_max)


def _cosine(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2


def _annealed(bases: list[float], floor: float, progress: float) -> list[float]:
    return [floor + (base - floor) * _cosine(progress) for base in bases]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Cosine falls that restart: the first takes `T_0` steps, and each next `T_mult` times more.

    `step` takes an epoch with a fraction too.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        self._require(isinstance(T_0, int) and T_0 > 0, "an integer T_0 > 0", T_0)
        self._require(isinstance(T_mult, int) and T_mult > 0, "an integer T_mult > 0", T_mult)
        self.T_0, self.T_i, self.T_mult, self.eta_min = T_0, T_0, T_mult, eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return _annealed(self.base_lrs, self.eta_min, self.T_cur / self.T_i)

    def _advance(self, epoch: Any = None) -> None:
        if epoch is None and self.last_epoch < 0:
            epoch = 0
        if epoch is None:
            self.last_epoch += 1
            self.T_cur += 1
            if self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur % self.T_i, self.T_i * self.T_mult
        else:
            self._require(epoch >= 0, "epoch >= 0", epoch)
            self.last_epoch, self.T_i = math.floor(epoch), self.T_0
            self.T_cur = epoch % self.T_0 if self.T_mult == 1 else epoch
            while self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self._set(self.get_lr())


class _WithMomentum(LRScheduler):
    """A schedule that may also move an optimizer's momentum, or its first beta."""

    def _find_momentum(self, optimizer: Optimizer) -> None:
        keys = self._groups(optimizer)[0].keys() & {"momentum", "betas"}
        self._require(bool(keys), "an optimizer with momentum or betas", optimizer.defaults)
        self.use_beta1 = "betas" in keys

    def _set_momenta(self, values: Iterable[float]) -> None:
        for group, value in zip(self.optimizer.param_groups, values, strict=False):
            if self.use_beta1:
                group["betas"] = value, *group["betas"][1:]
            else:
                group["momentum"] = value


class CyclicLR(_WithMomentum):
    """Triangular waves between `base_lr` and `max_lr`, with momentum moving the other way."""

    _unsaved = ("optimizer", "_scale_fn_custom")

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: PerGroup,
        max_lr: PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.8,
        max_momentum: PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        modes = "triangular", "triangular2", "exp_range"
        self._require(scale_fn is not None or mode in modes, f"a scale_fn or one of {modes}", mode)
        self.max_lrs = self._each(optimizer, "max_lr", max_lr)
        down = step_size_up if step_size_down is None else step_size_down
        self.total_size = float(step_size_up + down)
        self.step_ratio = step_size_up / self.total_size
        self.mode, self.gamma, self._scale_fn_custom = mode, gamma, scale_fn
        if scale_fn is None:
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        self.scale_mode, self.cycle_momentum = scale_mode, cycle_momentum
        columns = {"lr": self._each(optimizer, "base_lr", base_lr)}
        if cycle_momentum:
            self._find_momentum(optimizer)
            self.base_momentums = self._each(optimizer, "base_momentum", base_momentum)
            self.max_momentums = self._each(optimizer, "max_momentum", max_momentum)
            columns |= {"max_momentum": self.max_momentums, "base_momentum": self.base_momentums}
        for at, group in enumerate(optimizer.param_groups if last_epoch == -1 else ()):
            group.update({name: values[at] for name, values in columns.items()})
        super().__init__(optimizer, last_epoch)
        self.base_lrs = columns["lr"]

    def scale_fn(self, x: float) -> float:
        """The height of the wave in a cycle or at a step, as a share of the first."""
        if self._scale_fn_custom:
            return self._scale_fn_custom(x)
        if self.mode == "triangular":
            return 1.0
        return float(0.5 ** (x - 1) if self.mode == "triangular2" else self.gamma**x)

    def get_lr(self) -> list[float]:
        cycles, at = divmod(self.last_epoch / self.total_size, 1)
        height = at / self.step_ratio if at <= self.step_ratio else (1 - at) / (1 - self.step_ratio)
        height *= self.scale_fn(int(cycles) + 1 if self.scale_mode == "cycle" else self.last_epoch)

        def moved(starts: list[float], ends: list[float]) -> list[float]:
            return [a + (b - a) * height for a, b in zip(starts, ends, strict=True)]

        if self.cycle_momentum:
            self._set_momenta(moved(self.max_momentums, self.base_momentums))
        return moved(self.base_lrs, self.max_lrs)

    def state_dict(self) -> Settings:
        function = self._scale_fn_custom
        return super().state_dict() | {"_scale_fn_custom": function and _saved_function(function)}

    def load_state_dict(self, state_dict: Settings) -> None:
        super().load_state_dict(state_dict)
        _restore_function(self._scale_fn_custom, state_dict["_scale_fn_custom"])


class OneCycleLR(_WithMomentum):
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
            self._find_momentum(optimizer)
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

        if self.cycle_momentum:
            self._set_momenta(value(group, "momentum") for group in self.optimizer.param_groups)
        return [value(group, "lr") for group in self.optimizer.param_groups]


class _Combined(LRScheduler):
    """A schedule that is made of others."""

    _unsaved = ("optimizer", "_schedulers")

    def _take(self, optimizer: Optimizer, schedulers: Sequence[LRScheduler]) -> None:
        for part in schedulers:
            fits = part.optimizer is optimizer and not isinstance(part, ReduceLROnPlateau)
            self._require(fits, "schedulers of this optimizer that need no metric", part)
        self.optimizer, self._schedulers = optimizer, list(schedulers)

    def state_dict(self) -> Settings:
        return super().state_dict() | {"_schedulers": [s.state_dict() for s in self._schedulers]}

    def load_state_dict(self, state_dict: Settings) -> None:
        parts = state_dict.get("_schedulers", ())
        count = len(self._schedulers)
        self._require(len(parts) == count, f"the state of {count} schedulers", len(parts))
        super().load_state_dict(state_dict)
        for scheduler, part in zip(self._schedulers, parts, strict=True):
            scheduler.load_state_dict(part)


class ChainedScheduler(_Combined):
    """Several schedules that all act at each step."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        self._require(len(schedulers) > 0, "at least one scheduler", schedulers)
        self._take(optimizer or schedulers[0].optimizer, schedulers)
        self._last_lr = self._scaled(1)

    def _restart(self) -> None:
        self._schedulers[0]._restart()
        for scheduler in self._schedulers[1:]:
            scheduler.last_epoch, scheduler._step_count = -1, 0
            scheduler._advance()
        self._last_lr = self._scaled(1)

    def _advance(self, epoch: Any = None) -> None:
        self._require(epoch is None, "no epoch", epoch)
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = self._scaled(1)


class SequentialLR(_Combined):
    """One schedule after another. Each starts from the initial rate at its milestone."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        wanted = f"one milestone fewer than the {len(schedulers)} schedulers"
        self._require(len(milestones) == len(schedulers) - 1, wanted, milestones)
        self._take(optimizer, schedulers)
        self._milestones = list(milestones)
        self._restart()
        self.last_epoch = last_epoch + 1

    def _restart(self) -> None:
        self.last_epoch = 0
        self._schedulers[0]._restart()
        self._last_lr = self._schedulers[0]._last_lr

    def _advance(self, epoch: Any = None) -> None:
        self._require(epoch is None, "no epoch", epoch)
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
        self.best = self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = self._scaled(1)

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take the latest value of the metric. A tensor is read, which `jit` cannot replay."""
        metric = metrics if is_symbolic(metrics) else float(metrics)
        each_time(weakly(type(self)._observe, self), metric, epoch)

    def _observe(self, metric: float, epoch: int | None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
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
