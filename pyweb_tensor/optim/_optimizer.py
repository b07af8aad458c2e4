"""The base of optimizers, and the algorithms."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from functools import partial
from itertools import repeat
from numbers import Real
from operator import itemgetter
from typing import Any, ClassVar

from pyweb_tensor._src.api import devices
from pyweb_tensor._src.graph.dtypes import DType, to_bits, working
from pyweb_tensor._src.graph.errors import DTypeError, JitError
from pyweb_tensor._src.graph.modes import is_recording, jit_recording, open_recordings, tracking
from pyweb_tensor._src.graph.node import Composite, Node, cast, common_device, constant, where
from pyweb_tensor._src.graph.primitives.movement import CONST
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.tensor.dialects import in_dialect_of
from pyweb_tensor._src.tensor.handle import base_of, layout_of, node_of, owner_of, write
from pyweb_tensor._src.tensor.tensor import Tensor, lasting, new_array, wrap
from pyweb_tensor._src.transforms.effects import (
    ParameterGroup,
    depends_on,
    each_time,
    latest,
    weakly,
)

NOT_NEGATIVE = ("lr", "eps", "weight_decay", "momentum", "alpha")


Settings = dict[str, Any]


class Group(ParameterGroup):
    """Parameters and their settings, which a jitted function may read and assign."""

    def __getitem__(self, key: str) -> Any:
        if key == "params" or not is_recording() or key not in self:
            return super().__getitem__(key)
        return (latest if key == "lr" else depends_on)(partial(weakly(dict.__getitem__, self), key))

    def __setitem__(self, key: str, value: Any) -> None:
        each_time(weakly(dict.__setitem__, self), key, value)

    def get(self, key: str, default: Any = None) -> Any:
        is_here = depends_on(partial(weakly(dict.__contains__, self), key))
        return self[key] if is_here else default


class States(MutableMapping[Tensor, Settings]):
    """Each parameter's state, empty at first. Tensors have no hash, so it goes by identity."""

    def __init__(self) -> None:
        self._items: dict[int, tuple[Tensor, Settings]] = {}
        self._version = object()  # Replaced by each change that makes `jit` record again.
        self._is_fused = False  # Its optimizer counts steps in a replay too.

    def _of(self, keys: list[int]) -> list[Settings]:
        """The states of parameters that have one, by their ids, quickly enough for a replay."""
        return [*map(itemgetter(1), map(self._items.__getitem__, keys))]

    def __getitem__(self, param: Tensor) -> Settings:
        if recording := open_recordings and jit_recording():
            if self._is_fused:
                recording.refuse("it reads an optimizer's state; do that outside the function")
            recording.watch.name("_items")
        return self._get(param)

    def _get(self, param: Tensor) -> Settings:
        return (self._items.get(id(param)) or self._items.setdefault(id(param), (param, {})))[1]

    def __setitem__(self, param: Tensor, state: Settings) -> None:
        self._items[id(param)] = param, state
        self._version = object()

    def __delitem__(self, param: Tensor) -> None:
        del self._items[id(param)]
        self._version = object()

    def __contains__(self, param: object) -> bool:
        return id(param) in self._items

    def __iter__(self) -> Iterator[Tensor]:
        return iter([param for param, _ in self._items.values()])

    def __len__(self) -> int:
        return len(self._items)

    def __reduce__(self) -> tuple[Any, ...]:
        return States, (), None, None, iter(self._items.values())


# Tensors, alone or with their names, or groups of them with settings of their own.
Params = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[Settings]


class Optimizer:
    """The base of optimizers. `params` holds tensors, or dicts of "params" and their settings."""

    def __init__(self, params: Params, defaults: Settings) -> None:
        self.defaults = defaults
        self.state = States()
        self.param_groups: list[Settings] = []
        if isinstance(params, Tensor):
            raise TypeError("optimizer: params has to be an iterable of tensors; put it in a list")
        groups = _ordered(params)
        if not groups:
            raise ValueError("optimizer got an empty parameter list")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Settings) -> None:
        """Optimize more parameters. Settings that the group lacks take the defaults."""
        given = param_group["params"]
        params = [given] if isinstance(given, Tensor) else _ordered(given)
        group = Group({"params": params} | self.defaults | param_group, params=params)
        if params and isinstance(params[0], tuple):
            group.update(param_names=[name for name, _ in params])
            params[:] = [param for _, param in params]
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"optimizer: can only optimize tensors, got {type(param).__name__}")
            if not param.is_leaf:
                raise ValueError("optimizer: can't optimize a non-leaf tensor; .detach() it first")
        every = [*self._params(), *params]
        if len(set(map(id, every))) < len(every):
            raise ValueError("optimizer: some parameters appear more than once; list each once")
        self._check(group)
        self.param_groups.append(group)
        self.state._version = object()

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients, or else fill them with zeros."""
        for param in self._params():
            if set_to_none:
                param.grad = None
            elif param.grad is not None:
                param.grad = param.grad.detach()
                param.grad[...] = 0

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. Returns what `closure`, called first, does."""
        raise NotImplementedError(f"{type(self).__name__} has to define step()")

    def state_dict(self) -> Settings:
        """The settings and the state, with parameters numbered. Its tensors follow later steps."""
        numbers = {id(param): at for at, param in enumerate(self._params())}
        return {
            "state": {numbers[id(p)]: dict(state) for p, state in self.state.items() if state},
            "param_groups": [
                group | {"params": [numbers[id(param)] for param in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Settings) -> None:
        """Copy in a `state_dict`. One that does not fit raises before anything has changed."""
        if not {"state", "param_groups"} <= state_dict.keys():
            raise ValueError(f"load_state_dict: not an optimizer's keys: {list(state_dict)}")
        saved = state_dict["param_groups"]
        theirs, ours = ([len(g["params"]) for g in groups] for groups in (saved, self.param_groups))
        if theirs != ours:
            raise ValueError(
                f"load_state_dict: the state has groups of {theirs} parameters, and the "
                f"optimizer has {ours}"
            )
        states = States()
        for new, group in zip(saved, self.param_groups, strict=True):
            if missing := [key for key in self.defaults if key not in new]:
                raise ValueError(
                    f"load_state_dict: the state lacks {missing}, so it is not from "
                    f"{type(self).__name__}"
                )
            self._check(new)
            for number, param in zip(new["params"], group["params"], strict=True):
                if state := state_dict["state"].get(number):
                    states[param] = self._restored(state, param, new)
        for new, group in zip(saved, self.param_groups, strict=True):
            params = group["params"]
            group.clear()
            group.update(new, params=params)
        self.state = states

    def _restored(self, state: Settings, param: Tensor, group: Settings) -> Settings:
        """A copy of one parameter's saved state, on that parameter's device."""
        copy = dict(state)
        for key, value in state.items():
            if key == "step":
                copy[key] = int(value)
            elif getattr(value, "shape", None) is not None:
                with tracking(False):
                    tensor = Tensor(value)
                    dtype = working(node_of(param).dtype) if tensor.dtype.kind == "f" else None
                    copy[key] = in_dialect_of(Tensor(tensor.to_device(param.device), dtype), param)
        return copy

    def _check(self, group: Settings) -> None:
        """Raise for settings that are out of range."""

    def _params(self) -> list[Tensor]:
        params = [param for group in self.param_groups for param in group["params"]]
        if recording := open_recordings and jit_recording():
            recording.note_reached(params)
            depends_on(weakly(Optimizer._layout, self))
        return params

    def _layout(self) -> Any:
        """What a recording of any optimizer depends on."""
        params: Iterable[Any] = map(dict.get, self.param_groups, repeat("params"))
        return self.state._version, [*map(len, params)]

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for at, group in enumerate(self.param_groups):
            lines.append(f"Parameter Group {at}")
            lines += [f"    {key}: {group[key]}" for key in sorted(group) if key != "params"]
        return "\n".join([*lines, ")"])


def _ordered(items: Iterable[Any]) -> list[Any]:
    if isinstance(items, (set, frozenset)):
        raise TypeError("optimizer: a set's order changes between runs; pass a list")
    return list(items)


# SGD, Adam, AdamW and RMSprop.
# Each takes PyTorch's `foreach` and `fused`, which choose among ways to compute the same step. Here
# there is one way, and it is fused: one in-place kernel a parameter, with run-time scalars.

Nodes = dict[str, Node]


def formula(function: Callable[..., Tensor]) -> Callable[..., Node]:
    """An elementwise function of tensors as one node, of the first one's shape and dtype."""

    def define(*args: Any) -> Node:
        result = function(*(wrap(cast(x, working(args[0].dtype))) for x in args[:-1]))
        return cast(node_of(result), args[0].dtype)

    op = Composite(function.__name__.strip("_"), define)

    def build(x: Node, y: Node, *others: Node) -> Node:
        device = x.device if x.device is y.device else common_device("step", x.device, y.device)
        return Node(op, (x, y, *others), x.shape, x.dtype, device, max(x.depth, y.depth) + 1)

    return build


class Fused(Optimizer):
    """Parameters with the same dtype and step count form a bucket, which shares its numbers."""

    _counts_steps: ClassVar[bool] = True
    _kinds: ClassVar[str] = "f"

    def _slots(self, group: Settings) -> tuple[str, ...]:
        """The names of the tensors in each parameter's state."""
        raise NotImplementedError

    def _numbers(self, group: Settings, step: int) -> tuple[float, ...]:
        """The scalars of an update. Without a count, `step` only tells the first from the rest."""
        raise NotImplementedError

    def _update(self, param: Node, grad: Node, state: Nodes, *numbers: Node) -> Node:
        """The next value of a parameter. Those of its state replace the ones in `state`."""
        raise NotImplementedError

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. Returns what `closure`, called first, does."""
        with tracking(True):
            loss = closure() if closure else None
        self.state._is_fused = True
        if open_recordings:
            self._params()
        with tracking(False):
            buckets = [bucket for group in self.param_groups for bucket in self._buckets(group)]
            for bucket in buckets:
                self._advance(*bucket)
        # The state is held, so the parameters' kernels store it too.
        devices.eval([params for _, params, _ in buckets])
        backlog.publish()
        return loss

    def _buckets(self, group: Settings) -> list[tuple[Settings, list[Tensor], bool]]:
        params = [p for p in group["params"] if p.grad is not None and 0 not in p.shape]
        slots = self._slots({**group})
        buckets = defaultdict(list)
        for param in params:
            dtype = base_of(param)._node.dtype
            if dtype.kind not in self._kinds:
                raise DTypeError(f"{type(self).__name__}: cannot optimize a {dtype} tensor")
            state = self.state._get(param)
            is_new = bool(slots) and slots[0] not in state
            buckets[working(dtype), state.get("step"), is_new].append(param)
        if is_recording():
            settings, keys = weakly(dict.copy, group), [*map(id, params)]
            depends_on(partial(weakly(type(self)._structure, self), settings, keys))
        return [(group, members, key[-1]) for key, members in buckets.items()]

    def _structure(self, settings: Callable[[], Settings], keys: list[int]) -> Any:
        """What a recording depends on: the state's tensors, and which step counts are equal."""
        steps = [state.get("step") for state in self.state._of(keys)]
        return self._slots(settings()), [*map(steps.index, steps)]

    def _advance(self, group: Settings, params: list[Tensor], is_new: bool) -> None:
        slots, dtype = self._slots({**group}), working(node_of(params[0]).dtype)
        count, keys, current = 0 if is_new else 1, [*map(id, params)], weakly(dict.copy, group)

        def tick(self: Fused) -> tuple[int, ...]:
            nonlocal count
            count += 1
            settings = current()
            fits = self._slots(settings) == slots
            if self._counts_steps:
                states = self.state._of(keys)
                count = states[0].get("step", 0) + 1
                for state in states:
                    fits &= state.get("step", 0) + 1 == count
                    state["step"] = count
            if not fits:
                raise JitError("jit: the function changes what state its optimizer keeps")
            return tuple([to_bits(float(x), dtype) for x in self._numbers(settings, count)])

        words = each_time(weakly(tick, self))
        numbers = [Node(CONST, (), (), dtype, None, 0, None, bits) for bits in words]
        for param in params:
            state, old = self.state._get(param), node_of(param)
            for name in slots:
                if name not in state:
                    state[name] = in_dialect_of(_zeros(old, dtype), param)
            nodes = {name: node_of(state[name]) for name in slots}
            assert param.grad is not None
            _assign(param, self._update(old, node_of(param.grad), nodes, *numbers))
            for name in slots:
                _assign(state[name], nodes[name])

    def _check(self, group: Settings) -> None:
        for key in NOT_NEGATIVE:
            value = group.get(key, 0)
            if not isinstance(value, Real) or not float(value) >= 0:
                raise ValueError(
                    f"{type(self).__name__}: {key} has to be a number, at least 0; got {value!r}"
                )

    def _restored(self, state: Settings, param: Tensor, group: Settings) -> Settings:
        copy = super()._restored({k: v for k, v in state.items() if v is not None}, param, group)
        for name in self._slots(group) if copy else ():
            if (shape := getattr(copy.get(name), "shape", None)) != param.shape:
                raise ValueError(
                    f"load_state_dict: {name} has shape {shape}, and its parameter {param.shape}"
                )
        return copy


def _zeros(like: Node, dtype: DType) -> Tensor:
    return lasting(new_array(constant(0, dtype, like.shape, like.device)))


def _assign(tensor: Tensor, value: Node) -> None:
    """`tensor[...] = value` for a node that nothing else has, without a further node."""
    if tensor._base is None:
        owner = owner_of(tensor) if open_recordings else tensor
        value.tape, owner._node = owner._node.tape, value
    else:
        write(tensor, layout_of(tensor), value)


@formula
def _decayed(grad: Tensor, param: Tensor, sign: Tensor, decay: Tensor) -> Tensor:
    """Without decay, an infinite parameter stays out of it."""
    return sign * grad + decay * wrap(where(node_of(decay != 0), node_of(param), 0))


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


def _sign(group: Settings) -> float:
    return -1 if group["maximize"] else 1


class SGD(Fused):
    """Stochastic gradient descent, with momentum if that is not 0."""

    _counts_steps = False
    _kinds = "fc"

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
        fused: bool | None = None,
    ) -> None:
        defaults = {"lr": lr, "momentum": momentum, "dampening": dampening}
        defaults |= {"weight_decay": weight_decay, "nesterov": nesterov, "maximize": maximize}
        super().__init__(params, defaults)

    def _check(self, group: Settings) -> None:
        super()._check(group)
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError("SGD: Nesterov momentum requires a momentum and zero dampening")

    def _slots(self, group: Settings) -> tuple[str, ...]:
        return ("momentum_buffer",) if group["momentum"] else ()

    def _numbers(self, group: Settings, step: int) -> tuple[float, ...]:
        momentum, taken = group["momentum"], 1 if step == 1 else 1 - group["dampening"]
        mix = (momentum, 1) if group["nesterov"] else (1, 0)
        return _sign(group), group["weight_decay"], group["lr"], momentum, taken, *mix

    def _update(self, param: Node, grad: Node, state: Nodes, *numbers: Node) -> Node:
        sign, decay, rate, momentum, taken, *mix = numbers
        grad = _decayed(grad, param, sign, decay)
        if state:
            state["momentum_buffer"] = _blend(state["momentum_buffer"], grad, momentum, taken)
            grad = _blend(state["momentum_buffer"], grad, *mix)
        return _descend(param, grad, rate)


class Adam(Fused):
    """Steps scaled by running means of the gradient and of its square."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        defaults |= {"amsgrad": amsgrad, "maximize": maximize}
        super().__init__(params, defaults | {"decoupled_weight_decay": decoupled_weight_decay})

    def _check(self, group: Settings) -> None:
        super()._check(group)
        if len(betas := group["betas"]) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"{type(self).__name__}: betas are two numbers in [0, 1), got {betas}")

    def _slots(self, group: Settings) -> tuple[str, ...]:
        return ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")[: 3 if group["amsgrad"] else 2]

    def _numbers(self, group: Settings, step: int) -> tuple[float, ...]:
        lr, (first, second), decay, kept = group["lr"], group["betas"], group["weight_decay"], 1
        if group["decoupled_weight_decay"]:
            decay, kept = 0, 1 - lr * decay
        last = kept, lr / (1 - first**step), (1 - second**step) ** -0.5, group["eps"]
        return _sign(group), decay, first, 1 - first, second, 1 - second, *last

    def _update(self, param: Node, grad: Node, state: Nodes, *numbers: Node) -> Node:
        grad = _decayed(grad, param, *numbers[:2])
        state["exp_avg"] = mean = _blend(state["exp_avg"], grad, *numbers[2:4])
        state["exp_avg_sq"] = square = _blend_square(state["exp_avg_sq"], grad, *numbers[4:6])
        if "max_exp_avg_sq" in state:
            state["max_exp_avg_sq"] = square = _larger(state["max_exp_avg_sq"], square)
        return _adam(param, mean, square, *numbers[6:])


class AdamW(Adam):
    """Adam, with a weight decay that shrinks the parameters and stays out of the means."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        settings = lr, betas, eps, weight_decay, amsgrad
        super().__init__(params, *settings, maximize=maximize, decoupled_weight_decay=True)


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
        *,
        maximize: bool = False,
        foreach: bool | None = None,
    ) -> None:
        defaults = {"lr": lr, "momentum": momentum, "alpha": alpha, "eps": eps}
        defaults |= {"centered": centered, "weight_decay": weight_decay, "maximize": maximize}
        super().__init__(params, defaults)

    def _slots(self, group: Settings) -> tuple[str, ...]:
        slots = ("square_avg", "momentum_buffer") if group["momentum"] else ("square_avg",)
        return (*slots, "grad_avg") if group["centered"] else slots

    def _numbers(self, group: Settings, step: int) -> tuple[float, ...]:
        first = _sign(group), group["weight_decay"], group["eps"], group["lr"]
        return *first, group["momentum"], 1, group["alpha"], 1 - group["alpha"]

    def _update(self, param: Node, grad: Node, state: Nodes, *numbers: Node) -> Node:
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
