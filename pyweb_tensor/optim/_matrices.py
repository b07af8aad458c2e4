"""The optimizers that look at a parameter's rows and columns."""

import numpy as np

from pyweb_tensor._src.graph.dtypes import bfloat16, float32, working
from pyweb_tensor._src.graph.functions.views import copy
from pyweb_tensor._src.graph.node import Node, cast
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor.optim._fused import Fused, Nodes, Numbers, sign_of
from pyweb_tensor.optim._optimizer import Params, Settings, settings_of


def _tensors(*nodes: Node) -> list[Tensor]:
    return [wrap(copy(cast(x, working(x.dtype)))) for x in nodes]


def _root_mean_square(x: Tensor) -> Tensor:
    return (x * x).mean().sqrt()


class Adafactor(Fused):
    """Steps relative to a parameter's size. A matrix keeps variances by row and column."""

    _kinds = "f"
    _is_elementwise = False

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, **settings_of(locals()))

    def _check(self, group: Settings) -> None:
        super()._check(group)
        decay, eps = group["beta2_decay"], group["eps"]
        self._require(decay <= 0, "beta2_decay", "at most 0", decay)
        self._require(min(eps[0] or 0, eps[1]) >= 0, "eps", "two numbers, at least 0", eps)
        self._require(group["d"] >= 1, "d", "at least 1", group["d"])

    def _slots(self, group: Settings) -> tuple[str, ...]:
        return ()

    def _shapes(self, slots: tuple[str, ...], shape: Shape) -> dict[str, Shape]:
        if len(shape) < 2:
            return {"variance": shape}
        return {"row_var": (*shape[:-1], 1), "col_var": (*shape[:-2], 1, shape[-1])}

    def _numbers(self, group: Settings, step: int, state: Settings) -> Numbers:
        lr, (floor, least_size) = group["lr"], group["eps"]
        rate, kept = sign_of(group) * min(lr, step**-0.5), 1 - lr * group["weight_decay"]
        return step ** group["beta2_decay"], rate, kept, least_size, group["d"], floor or 0

    def _update(
        self, group: Settings, param: Node, grad: Node, state: Nodes, *numbers: Node
    ) -> Node:
        x, g, taken, rate, kept, least_size, limit, floor = _tensors(param, grad, *numbers)
        if group["eps"][0] is None:
            floor += 2**-7 if param.dtype is bfloat16 else float(np.finfo(param.dtype.dtype).eps)

        def averaged(name: str, square: Tensor) -> Tensor:
            mean = wrap(state[name]) * (1 - taken) + square * taken
            state[name] = node_of(mean)
            return mean

        if x.ndim < 2:
            variance = averaged("variance", g * g)
        else:
            rows = averaged("row_var", (g * g).mean(-1, keepdims=True))
            columns = averaged("col_var", (g * g).mean(-2, keepdims=True))
            variance = rows * columns / rows.mean(-2, keepdims=True).maximum(floor)
        direction = g / variance.maximum(floor * floor).sqrt()
        size = _root_mean_square(x).maximum(least_size) * rate
        size = size / (_root_mean_square(direction) / limit).maximum(1)
        return cast(node_of(x * kept - size * direction), param.dtype)


def _short(x: Tensor) -> Tensor:
    """Rounded to bfloat16, in which Muon is defined."""
    return x.astype(bfloat16).astype(float32)


class Muon(Fused):
    """Momentum that Newton-Schulz steps make nearly orthogonal. It takes only matrices."""

    _counts_steps = False
    _kinds = "f"
    _is_elementwise = False

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        super().__init__(params, **settings_of(locals()))

    def _check(self, group: Settings) -> None:
        super()._check(group)
        known, name = (None, "original", "match_rms_adamw"), group["adjust_lr_fn"]
        self._require(name in known, "adjust_lr_fn", f"one of {known}", name)
        for param in group["params"]:
            if isinstance(param, Tensor):
                self._require(param.ndim == 2, "each parameter", "a matrix", param.shape)

    def _slots(self, group: Settings) -> tuple[str, ...]:
        return ("momentum_buffer",)

    def _numbers(self, group: Settings, step: int, state: Settings) -> Numbers:
        lr, momentum = group["lr"], group["momentum"]
        ahead, kept = momentum if group["nesterov"] else 1, 1 - lr * group["weight_decay"]
        return lr, kept, momentum, ahead, group["eps"], *group["ns_coefficients"]

    def _update(
        self, group: Settings, param: Node, grad: Node, state: Nodes, *numbers: Node
    ) -> Node:
        x, g, rate, kept, momentum, ahead, eps, a, b, c = _tensors(param, grad, *numbers)
        mean = wrap(state["momentum_buffer"]) * momentum + g * (1 - momentum)
        state["momentum_buffer"] = node_of(mean)
        rows, columns = x.shape
        y = _short(mean * ahead + g * (1 - ahead))
        y = y.T if rows > columns else y
        y = _short(y / _short((y * y).sum().sqrt()).maximum(eps))
        for _ in range(group["ns_steps"]):
            gram = _short(y @ y.T)
            y = _short(a * y + _short(b * gram + c * (gram @ gram)) @ y)
        if group["adjust_lr_fn"] == "match_rms_adamw":
            rate = rate * (0.2 * max(rows, columns) ** 0.5)
        else:
            rate = rate * max(1, rows / columns) ** 0.5
        return cast(node_of(x * kept - rate * (y.T if rows > columns else y)), param.dtype)
