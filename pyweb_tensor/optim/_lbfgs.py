"""L-BFGS, and its line search (Nocedal and Wright, Numerical Optimization, 3.5 and 7.2)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.api.joining import concatenate, stack
from pyweb_tensor._src.graph.errors import DTypeError
from pyweb_tensor._src.graph.modes import refuse_in_jit, tracking
from pyweb_tensor._src.graph.pytree import map_leaves
from pyweb_tensor._src.tensor.dialects import in_dialect_of
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor
from pyweb_tensor.optim._optimizer import Closure, Optimizer, Params, Settings, settings_of

SUFFICIENT_DECREASE = 1e-4
CURVATURE = 0.9
MIN_BRACKET = 1e-9
MIN_CURVATURE = 1e-10  # A pair with less is left out of the history.


class Point(NamedTuple):
    """The loss, its gradient and its slope, at a distance along the search direction."""

    at: float
    loss: float
    slope: float
    grad: Tensor


def _read(*scalars: Tensor) -> Any:
    """Several numbers in one wait for the device."""
    return stack(scalars).tolist()


def _cubic_minimum(a: Point, b: Point, low: float, high: float) -> float:
    """Where, within bounds, the cubic with these losses and slopes is least."""
    a, b = (a, b) if a.at <= b.at else (b, a)
    with np.errstate(all="ignore"):
        first = a.slope + b.slope - 3 * np.float64(a.loss - b.loss) / (a.at - b.at)
        second = np.sqrt(first**2 - a.slope * b.slope)
        least = b.at - (b.at - a.at) * (b.slope + second - first) / (b.slope - a.slope + 2 * second)
    return (low + high) / 2 if np.isnan(least) else min(max(float(least), low), high)


def _strong_wolfe(
    look: Callable[[float], Point], start: Point, guess: float, scale: float, budget: int
) -> Point:
    """A point with enough decrease and a flat enough slope, or the best that `budget` finds."""

    def is_too_high(point: Point) -> bool:
        return point.loss > start.loss + SUFFICIENT_DECREASE * point.at * start.slope

    def is_flat(point: Point) -> bool:
        return abs(point.slope) <= -CURVATURE * start.slope

    before, point, used = start, look(guess), 0
    while used < budget:  # Go further until a minimum is enclosed.
        if is_too_high(point) or (used > 1 and point.loss >= before.loss):
            break
        if is_flat(point):
            return point
        if point.slope >= 0:
            break
        bounds = point.at + 0.01 * (point.at - before.at), point.at * 10
        before, point, used = point, look(_cubic_minimum(before, point, *bounds)), used + 1
    else:
        before = start
    best, other = (before, point) if before.loss <= point.loss else (point, before)
    was_at_edge = False
    for _ in range(budget - used):
        low, high = sorted((best.at, other.at))
        if (high - low) * scale < MIN_BRACKET:
            break
        at, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        is_at_edge = min(high - at, at - low) < margin
        if is_at_edge and (was_at_edge or not low < at < high):
            at, is_at_edge = high - margin if high - at < at - low else low + margin, False
        point, was_at_edge = look(at), is_at_edge
        if is_too_high(point) or point.loss >= best.loss:
            best, other = (best, point) if best.loss <= point.loss else (point, best)
        elif is_flat(point):
            return point
        else:
            best, other = point, best if point.slope * (other.at - best.at) >= 0 else other
    return best


def _direction(state: Settings, grad: Tensor, history_size: int) -> Tensor:
    """The quasi-Newton step, once the last one has joined the history."""
    if "d" not in state:
        state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
        return -grad
    change, step = grad - state["prev_flat_grad"], state["d"] * state["t"]
    curvature = change @ step
    if float(curvature) > MIN_CURVATURE:
        for name, value in (("old_dirs", change), ("old_stps", step), ("ro", 1 / curvature)):
            state[name] = [*state[name], value][-history_size:]
        state["H_diag"] = curvature / (change @ change)
    history = list(zip(state["old_dirs"], state["old_stps"], state["ro"], strict=True))
    direction: Tensor = -grad
    weights = []
    for change, step, inverse in reversed(history):
        weights.append((step @ direction) * inverse)
        direction = direction - weights[-1] * change
    direction = direction * state["H_diag"]
    for change, step, inverse in history:
        direction = direction + (weights.pop() - (change @ direction) * inverse) * step
    return as_tensor(direction)


class LBFGS(Optimizer):
    """A quasi-Newton method for one group. It branches on the loss, so call it outside `jit`."""

    def __init__(
        self,
        params: Params,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        super().__init__(params, settings_of(locals()))
        if len(self.param_groups) != 1:
            raise ValueError(f"LBFGS: takes one group of parameters, got {len(self.param_groups)}")

    def _check(self, group: Settings) -> None:
        if not group["lr"] >= 0:
            raise ValueError(f"LBFGS: lr has to be at least 0; got {group['lr']!r}")
        if (name := group["line_search_fn"]) not in (None, "strong_wolfe"):
            raise ValueError(
                f"LBFGS: line_search_fn has to be None or 'strong_wolfe'; got {name!r}"
            )

    def step(self, closure: Closure = None) -> Any:
        """Up to `max_iter` iterations. `closure` computes the loss and its gradients anew."""
        if closure is None:
            raise TypeError("LBFGS: step needs a closure that computes the loss and its gradients")
        refuse_in_jit("LBFGS: each step branches on the loss; jit the closure, and not the step")
        params = self._params()
        if any(param.dtype.kind != "f" for param in params):
            raise DTypeError("LBFGS: can only optimize real floating-point tensors")
        saved = self.state[params[0]]
        with tracking(False):
            state = map_leaves(lambda x: as_tensor(x) if isinstance(x, Tensor) else x, saved)
            state = {"func_evals": 0, "n_iter": 0} | state
            loss = self._iterate(closure, params, state)
            saved.update(map_leaves(lambda x: in_dialect_of(x, params[0]), state))
        return loss

    def _iterate(self, closure: Callable[[], Any], params: list[Tensor], state: Settings) -> Any:
        group, values = self.param_groups[0], [*map(as_tensor, params)]
        last_call = state["func_evals"] + group["max_eval"]

        def evaluate() -> tuple[Any, Tensor]:
            with tracking(True):
                result = closure()
            state["func_evals"] += 1
            grads = (None if p.grad is None else as_tensor(p.grad) for p in params)
            pairs = zip(values, grads, strict=True)
            return result, concatenate(
                [(np.zeros_like(x) if g is None else g).ravel() for x, g in pairs]
            )

        def move(at: float) -> None:
            end = 0
            for value, first in zip(values, origin, strict=True):
                end += value.size
                value[...] = first + at * direction[end - value.size : end].reshape(value.shape)

        def look(at: float) -> Point:
            move(at)
            result, found = evaluate()
            return Point(at, _number(result), float(found @ direction), found)

        result, grad = evaluate()
        loss, largest = _number(result), float(abs(grad).max())
        for turn in range(1, group["max_iter"] + 1):
            if largest <= group["tolerance_grad"]:
                break
            direction = _direction(state, grad, group["history_size"])
            slope, scale, total = _read(grad @ direction, abs(direction).max(), abs(grad).sum())
            at = float(group["lr"]) * (1 if state["n_iter"] else min(1, 1 / total))
            state.update(n_iter=state["n_iter"] + 1, d=direction, t=at)
            state.update(prev_flat_grad=grad, prev_loss=loss)
            if slope > -group["tolerance_change"]:
                break
            origin = [value.copy() for value in values]
            if group["line_search_fn"]:
                start, budget = Point(0, loss, slope, grad), last_call - state["func_evals"]
                state["t"], loss, _, grad = _strong_wolfe(look, start, at, scale, budget)
                move(state["t"])
            elif turn < group["max_iter"]:
                _, loss, _, grad = look(at)
            else:
                move(at)
            progress = abs(loss - state["prev_loss"])
            is_stuck = progress < group["tolerance_change"]
            is_stuck |= scale * abs(state["t"]) <= group["tolerance_change"]
            if is_stuck or state["func_evals"] >= last_call:
                break
            largest = float(abs(grad).max())
        return result


def _number(loss: Any) -> float:
    return float(loss.detach() if isinstance(loss, Tensor) else loss)
