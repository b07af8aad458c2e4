"""The optimizers that treat each element alone, in one kernel a parameter."""

from typing import Any

from pyweb_tensor._src.graph.node import Node, where
from pyweb_tensor._src.tensor.handle import node_of, operand
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor.optim._fused import Count, Fused, Nodes, Numbers, formula, sign_of
from pyweb_tensor.optim._optimizer import Params, Settings, settings_of

Pair = tuple[float, float]


def _choose(condition: Tensor, a: Tensor | float, b: Tensor | float) -> Tensor:
    return wrap(where(node_of(condition), operand(a), operand(b)))


@formula
def _decayed(grad: Tensor, param: Tensor, sign: Tensor, decay: Tensor) -> Tensor:
    """Without decay, an infinite parameter stays out of it."""
    return sign * grad + decay * _choose(decay != 0, param, 0)


@formula
def _blend(a: Tensor, b: Tensor, of_a: Tensor, of_b: Tensor) -> Tensor:
    return a * of_a + b * of_b


@formula
def _blend_square(a: Tensor, b: Tensor, of_a: Tensor, of_b: Tensor) -> Tensor:
    return a * of_a + of_b * b * b


@formula
def _descend(param: Tensor, direction: Tensor, rate: Tensor) -> Tensor:
    return param - rate * direction


@formula
def _larger(a: Tensor, b: Tensor) -> Tensor:
    return a.maximum(b)


@formula
def _adam(param: Tensor, mean: Tensor, square: Tensor, *numbers: Tensor) -> Tensor:
    kept, rate, unbias, eps = numbers
    return param * kept - rate * (mean / (square.sqrt() * unbias + eps))


@formula
def _variance(square: Tensor, mean: Tensor) -> Tensor:
    return square - mean * mean


@formula
def _normalized(square: Tensor, grad: Tensor, eps: Tensor) -> Tensor:
    return grad / (square.sqrt() + eps)


@formula
def _adadelta(square: Tensor, grad: Tensor, deltas: Tensor, eps: Tensor) -> Tensor:
    return (deltas + eps).sqrt() / (square + eps).sqrt() * grad


@formula
def _infinity_norm(norm: Tensor, grad: Tensor, beta: Tensor, eps: Tensor) -> Tensor:
    return (norm * beta).maximum(abs(grad) + eps)


@formula
def _quotient(a: Tensor, b: Tensor) -> Tensor:
    return a / b


@formula
def _toward(a: Tensor, b: Tensor, weight: Tensor) -> Tensor:
    return _choose(weight == 1, b, a + (b - a) * weight)


@formula
def _resized(size: Tensor, grad: Tensor, before: Tensor, *numbers: Tensor) -> Tensor:
    sign, shrink, grow, low, high = numbers
    trend = sign * grad * before
    return (size * _choose(trend > 0, grow, _choose(trend < 0, shrink, 1))).clip(low, high)


@formula
def _unless_turned(before: Tensor, grad: Tensor, sign: Tensor) -> Tensor:
    return _choose(sign * grad * before < 0, 0, sign * grad)


@formula
def _descend_by_sign(param: Tensor, grad: Tensor, size: Tensor) -> Tensor:
    return param - _choose(grad > 0, size, _choose(grad < 0, -size, 0))


class SGD(Fused):
    """Stochastic gradient descent, with momentum if that is not 0."""

    _counts_steps = False

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, **settings_of(locals()))

    def _check(self, group: Settings) -> None:
        super()._check(group)
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError("SGD: Nesterov momentum requires a momentum and zero dampening")

    def _slots(self, group: Settings) -> tuple[str, ...]:
        return ("momentum_buffer",) if group["momentum"] else ()

    def _numbers(self, group: Settings, step: int, state: Settings) -> Numbers:
        momentum, taken = group["momentum"], 1 if step == 1 else 1 - group["dampening"]
        mix = (momentum, 1) if group["nesterov"] else (1, 0)
        return sign_of(group), group["weight_decay"], group["lr"], momentum, taken, *mix

    def _update(
        self, group: Settings, param: Node, grad: Node, state: Nodes, *numbers: Node
    ) -> Node:
        sign, decay, rate, momentum, taken, *mix = numbers
        grad = _decayed(grad, param, sign, decay)
        if state:
            state["momentum_buffer"] = _blend(state["momentum_buffer"], grad, momentum, taken)
            grad = _blend(state["momentum_buffer"], grad, *mix)
        return _descend(param, grad, rate)


class Moments(Fused):
    """The base of those that keep running means of the gradient and of its square."""

    def _slots(self, group: Settings) -> tuple[str, ...]:
        return ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")[: 3 if group.get("amsgrad") else 2]

    def _numbers(self, group: Settings, step: int, state: Settings) -> Numbers:
        (first, second), decay, kept = group["betas"], group["weight_decay"], 1
        if group["decoupled_weight_decay"]:
            decay, kept = 0, 1 - group["lr"] * decay
        means = first, 1 - first, second, 1 - second
        return sign_of(group), decay, *means, kept, *self._scales(group, step, state)

    def _scales(self, group: Settings, step: int, state: Settings) -> Numbers:
        """The rate, the factor of the root, and epsilon; then any mix of mean and gradient."""
        first, second = group["betas"]
        return group["lr"] / (1 - first**step), (1 - second**step) ** -0.5, group["eps"]

    def _update(
        self, group: Settings, param: Node, grad: Node, state: Nodes, *numbers: Node
    ) -> Node:
        grad = _decayed(grad, param, *numbers[:2])
        state["exp_avg"] = mean = _blend(state["exp_avg"], grad, *numbers[2:4])
        state["exp_avg_sq"] = square = _blend_square(state["exp_avg_sq"], grad, *numbers[4:6])
        if "max_exp_avg_sq" in state:
            state["max_exp_avg_sq"] = square = _larger(state["max_exp_avg_sq"], square)
        if mix := numbers[10:]:
            mean = _blend(mean, grad, *mix)
        return _adam(param, mean, square, *numbers[6:10])


class Adam(Moments):
    """Steps scaled by running means of the gradient and of its square."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(params, **settings_of(locals()))


class AdamW(Adam):
    """Adam, with a weight decay that shrinks the parameters and stays out of the means."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, **settings_of(locals()), decoupled_weight_decay=True)

    def _completed(self, saved: Settings) -> Settings:
        return super()._completed(saved | {"decoupled_weight_decay": True})


class RMSprop(Fused):
    """Steps scaled by the gradient's running root mean square, or deviation if `centered`."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, **settings_of(locals()))

    def _slots(self, group: Settings) -> tuple[str, ...]:
        slots = ("square_avg", "momentum_buffer") if group["momentum"] else ("square_avg",)
        return (*slots, "grad_avg") if group["centered"] else slots

    def _numbers(self, group: Settings, step: int, state: Settings) -> Numbers:
        first = sign_of(group), group["weight_decay"], group["eps"], group["lr"]
        return *first, group["momentum"], 1, group["alpha"], 1 - group["alpha"]

    def _update(
        self, group: Settings, param: Node, grad: Node, state: Nodes, *numbers: Node
    ) -> Node:
        sign, decay, eps, rate, momentum, one, *mix = numbers
        grad = _decayed(grad, param, sign, decay)
        state["square_avg"] = square = _blend_square(state["square_avg"], grad, *mix)
        if "grad_avg" in state:
            state["grad_avg"] = _blend(state["grad_avg"], grad, *mix)
            square = _variance(square, state["grad_avg"])
        grad = _normalized(square, grad, eps)
        if "momentum_buffer" in state:
            state["momentum_buffer"] = grad = _blend(state["momentum_buffer"], grad, momentum, one)
        return _descend(param, grad, rate)


class NAdam(Moments):
    """Adam with Nesterov's momentum, which grows over the steps."""

    _scalars = ("mu_product",)

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, **settings_of(locals()))

    def _scales(self, group: Settings, step: int, state: Settings) -> Numbers:
        (first, second), decay = group["betas"], group["momentum_decay"]
        now, later = (first * (1 - 0.5 * 0.96 ** (at * decay)) for at in (step, step + 1))
        state["mu_product"] = product = state.get("mu_product", 1.0) * now
        mix = later / (1 - product * later), (1 - now) / (1 - product)
        return group["lr"], (1 - second**step) ** -0.5, group["eps"], *mix


class RAdam(Moments):
    """Adam that takes plain momentum steps until its variance is known well enough."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, **settings_of(locals()))

    def _scales(self, group: Settings, step: int, state: Settings) -> Numbers:
        first, second = group["betas"]
        rate, bias, limit = group["lr"] / (1 - first**step), 1 - second**step, 2 / (1 - second) - 1
        length = limit - 2 * step * second**step / bias
        if length <= 5:
            return rate, 0, 1
        rectified = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
        return rate * (rectified * bias) ** 0.5, 1, group["eps"]


class Adamax(Fused):
    """Adam with a decaying maximum of the gradient in place of its root mean square."""

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, **settings_of(locals()))

    def _slots(self, group: Settings) -> tuple[str, ...]:
        return "exp_avg", "exp_inf"

    def _numbers(self, group: Settings, step: int, state: Settings) -> Numbers:
        first, second = group["betas"]
        last = second, group["eps"], group["lr"] / (1 - first**step)
        return sign_of(group), group["weight_decay"], first, 1 - first, *last

    def _update(
        self, group: Settings, param: Node, grad: Node, state: Nodes, *numbers: Node
    ) -> Node:
        grad = _decayed(grad, param, *numbers[:2])
        state["exp_avg"] = mean = _blend(state["exp_avg"], grad, *numbers[2:4])
        state["exp_inf"] = norm = _infinity_norm(state["exp_inf"], grad, *numbers[4:6])
        return _descend(param, _quotient(mean, norm), numbers[6])


class Adagrad(Fused):
    """Steps scaled by the root of the sum of all squared gradients so far."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, **settings_of(locals()))
        for group in self.param_groups:
            for param in group["params"]:
                total = self._started(group, param, "sum", tuple(param.shape))
                self.state[param] = {"step": Count(0), "sum": total}

    def _slots(self, group: Settings) -> tuple[str, ...]:
        return ("sum",)

    def _first_value(self, group: Settings, name: str) -> Any:
        return group["initial_accumulator_value"]

    def _numbers(self, group: Settings, step: int, state: Settings) -> Numbers:
        rate = group["lr"] / (1 + (step - 1) * group["lr_decay"])
        return sign_of(group), group["weight_decay"], 1, group["eps"], rate

    def _update(
        self, group: Settings, param: Node, grad: Node, state: Nodes, *numbers: Node
    ) -> Node:
        sign, decay, one, eps, rate = numbers
        grad = _decayed(grad, param, sign, decay)
        state["sum"] = total = _blend_square(state["sum"], grad, one, one)
        return _descend(param, _normalized(total, grad, eps), rate)


class Adadelta(Fused):
    """Steps scaled by the ratio of the root mean squares of past steps and of gradients."""

    _outputs = ("acc_delta",)

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, **settings_of(locals()))

    def _check(self, group: Settings) -> None:
        super()._check(group)
        self._require(0 <= group["rho"] <= 1, "rho", "from 0 to 1", group["rho"])

    def _slots(self, group: Settings) -> tuple[str, ...]:
        return "square_avg", "acc_delta"

    def _numbers(self, group: Settings, step: int, state: Settings) -> Numbers:
        mix = group["rho"], 1 - group["rho"]
        return sign_of(group), group["weight_decay"], group["eps"], group["lr"], *mix

    def _update(
        self, group: Settings, param: Node, grad: Node, state: Nodes, *numbers: Node
    ) -> Node:
        sign, decay, eps, rate, *mix = numbers
        grad = _decayed(grad, param, sign, decay)
        state["square_avg"] = square = _blend_square(state["square_avg"], grad, *mix)
        delta = _adadelta(square, grad, state["acc_delta"], eps)
        state["acc_delta"] = _blend_square(state["acc_delta"], delta, *mix)
        return _descend(param, delta, rate)


class ASGD(Fused):
    """SGD with a falling rate. From step `t0` on, the state's "ax" averages the parameter."""

    _scalars = ("eta", "mu")
    _outputs = ("ax",)

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, **settings_of(locals()))

    def _slots(self, group: Settings) -> tuple[str, ...]:
        return ("ax",)

    def _numbers(self, group: Settings, step: int, state: Settings) -> Numbers:
        lr, lambd = group["lr"], group["lambd"]
        eta, mu = (state["eta"], state["mu"]) if "eta" in state else (lr, 1.0)
        state["eta"] = lr / (1 + lambd * lr * step) ** group["alpha"]
        state["mu"] = 1 / max(1, step - group["t0"])
        return sign_of(group), group["weight_decay"], 1 - lambd * eta, -eta, mu

    def _update(
        self, group: Settings, param: Node, grad: Node, state: Nodes, *numbers: Node
    ) -> Node:
        param = _blend(param, _decayed(grad, param, *numbers[:2]), *numbers[2:4])
        state["ax"] = _toward(state["ax"], param, numbers[4])
        return param


class Rprop(Fused):
    """A step size for each element, which grows while the gradient keeps its sign."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        etas: Pair = (0.5, 1.2),
        step_sizes: Pair = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, **settings_of(locals()))

    def _check(self, group: Settings) -> None:
        super()._check(group)
        etas = group["etas"]
        self._require(0 < etas[0] < 1 < etas[1], "etas", "one in (0, 1) and one above 1", etas)

    def _slots(self, group: Settings) -> tuple[str, ...]:
        return "prev", "step_size"

    def _first_value(self, group: Settings, name: str) -> Any:
        return float(dict.__getitem__(group, "lr")) if name == "step_size" else 0

    def _numbers(self, group: Settings, step: int, state: Settings) -> Numbers:
        return sign_of(group), *group["etas"], *group["step_sizes"]

    def _update(
        self, group: Settings, param: Node, grad: Node, state: Nodes, *numbers: Node
    ) -> Node:
        state["step_size"] = size = _resized(state["step_size"], grad, state["prev"], *numbers)
        state["prev"] = grad = _unless_turned(state["prev"], grad, numbers[0])
        return _descend_by_sign(param, grad, size)
