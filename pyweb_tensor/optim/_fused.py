"""The base of optimizers whose step is a few in-place kernels, with run-time scalars.

Each takes PyTorch's `foreach`, `fused` and `capturable`, which choose among ways to compute the
same step. Here there is one way, which is fused, and which `jit` can replay.
"""

from array import array
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from pyweb_tensor._src.api import devices
from pyweb_tensor._src.graph.dtypes import DType, float32, real_dtype, working
from pyweb_tensor._src.graph.errors import DeviceError, DTypeError, JitError
from pyweb_tensor._src.graph.modes import is_recording, open_recordings, refuse_in_jit, tracking
from pyweb_tensor._src.graph.node import (
    Composite,
    Node,
    binary,
    cast,
    common_device,
    constant,
    imag,
    real,
)
from pyweb_tensor._src.graph.primitives.elementwise import COMPLEX
from pyweb_tensor._src.graph.primitives.movement import CONST
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.tensor.dialects import Spelled, in_dialect_of
from pyweb_tensor._src.tensor.differentiation import MANY_PARAMETERS
from pyweb_tensor._src.tensor.handle import base_of, layout_of, node_of, owner_of, ties, write
from pyweb_tensor._src.tensor.tensor import Tensor, lasting, new_array, wrap
from pyweb_tensor._src.transforms.effects import depends_on, each_time, unforeseen, weakly
from pyweb_tensor.optim._optimizer import Closure, Optimizer, Params, Settings, copied

NOT_NEGATIVE = (
    "lr",
    "eps",
    "weight_decay",
    "momentum",
    "alpha",
    "lr_decay",
    "initial_accumulator_value",
    "momentum_decay",
)

Nodes = dict[str, Node]
Numbers = tuple[float, ...]


def formula(function: Callable[..., Tensor]) -> Callable[..., Node]:
    """An elementwise function of tensors as one node, of the first one's shape and dtype."""

    def define(*args: Any) -> Node:
        result = function(*(wrap(cast(x, working(args[0].dtype))) for x in args[:-1]))
        return cast(node_of(result), args[0].dtype)

    op = Composite(function.__name__.strip("_"), define)

    def build(x: Node, y: Node, *others: Node) -> Node:
        device = x.device if x.device is y.device else common_device("step", x.device, y.device)
        node = Node(op, (), x.shape, x.dtype, device, max(x.depth, y.depth) + 1)
        node.srcs = x, y, *others  # Only now, since a step is never on the tape.
        return node

    return build


def sign_of(group: Settings) -> float:
    return -1 if group["maximize"] else 1


class Count(int):
    """A count of steps. In PyTorch it is a tensor, so programs ask for its `item()`."""

    __slots__ = ()

    item = int.__int__


class Fused(Optimizer):
    """Parameters with the same dtype and step count form a bucket, which shares its numbers."""

    _counts_steps: ClassVar[bool] = True
    _scalars: ClassVar[tuple[str, ...]] = ()  # Other numbers in the state.
    _outputs: ClassVar[tuple[str, ...]] = ()  # State that this step's parameter does not need.
    _kinds: ClassVar[str] = "fc"
    _is_elementwise: ClassVar[bool] = True  # Then `_update` reads no setting, only its numbers.

    def __init__(self, params: Params, **defaults: Any) -> None:
        super().__init__(params, defaults)

    def _slots(self, group: Settings) -> tuple[str, ...]:
        """The names of the tensors in each parameter's state."""
        raise NotImplementedError

    def _shapes(self, slots: tuple[str, ...], shape: Shape) -> dict[str, Shape]:
        """The tensors in the state of a parameter with this shape."""
        return dict.fromkeys(slots, shape)

    def _first_value(self, group: Settings, name: str) -> Any:
        return 0

    def _numbers(self, group: Settings, step: int, state: Settings) -> Numbers:
        """The scalars of an update. It advances the state's `_scalars`, and touches no tensor.

        Without a count, `step` only tells the first from the rest.
        """
        raise NotImplementedError

    def _update(
        self, group: Settings, param: Node, grad: Node, state: Nodes, *numbers: Node
    ) -> Node:
        """The next value of a parameter. Those of its state replace the ones in `state`."""
        raise NotImplementedError

    def step(self, closure: Closure = None) -> Any:
        """Update each parameter that has a gradient. Returns what `closure`, called first, does."""
        with tracking(True):
            loss = closure() if closure else None
        self.state._is_fused = True
        if open_recordings:
            self._params()
        with tracking(False):
            buckets = [bucket for group in self.param_groups for bucket in self._buckets(group)]
            pending = [bucket for bucket in buckets if not self._advance(*bucket)]
        # The state is held, so the parameters' kernels store it too.
        params = [param for _, members, _ in pending for param in members]
        devices.eval(params + [self.state._get(p)[name] for name in self._outputs for p in params])
        backlog.publish()
        return loss

    def _buckets(self, group: Settings) -> list[tuple[Settings, list[Tensor], bool]]:
        params = [p for p in group["params"] if p.grad is not None and 0 not in layout_of(p).shape]
        settings = {**group}
        slots = self._slots(settings)
        buckets = defaultdict(list)
        turns: dict[int, int] = {}  # A parameter that is listed twice steps twice.
        for param in params:
            dtype = base_of(param)._node.dtype
            if dtype.kind not in self._kinds:
                raise DTypeError(f"{type(self).__name__}: cannot optimize a {dtype} tensor")
            state = self.state._get(param)
            if isinstance(state.get("step"), Tensor):
                state["step"] = Count(state["step"])
            is_new = bool(slots) and slots[0] not in state
            turn = turns[id(param)] = turns.get(id(param), -1) + 1
            progress = state.get("step"), *map(state.get, self._scalars)
            buckets[working(dtype), progress, turn, is_new].append(param)
        if is_recording():
            current, keys = weakly(dict.copy, group), [*map(id, params)]
            depends_on(partial(weakly(type(self)._structure, self), current, keys))
            if isinstance(settings["lr"], Tensor):
                refuse_in_jit("a learning rate is a tensor; a number can change just as freely")
            for key in unforeseen(group):
                if self._slots(settings | {key: 0}) != self._slots(settings | {key: 1}):
                    refuse_in_jit(
                        f"a schedule may turn {key} on or off before the optimizer's step; step "
                        "the schedule last, or outside the function"
                    )
        return [(group, members, key[-1] and not key[-2]) for key, members in buckets.items()]

    def _structure(self, settings: Callable[[], Settings], keys: list[int]) -> Any:
        """What a recording depends on: the state's tensors, and which step counts are equal."""
        steps = [state.get("step") for state in self.state._of(keys)]
        return self._slots(settings()), [*map(steps.index, steps)]

    def _advance(self, group: Settings, params: list[Tensor], is_new: bool) -> bool:
        """Give the tensors their next values. Tells whether the work has been started already."""
        slots, dtype = self._slots({**group}), real_dtype(working(node_of(params[0]).dtype))
        count, keys, current = 0 if is_new else 1, [*map(id, params)], weakly(dict.copy, group)

        def tick(self: Fused) -> tuple[int, ...]:
            nonlocal count
            count += 1
            settings, states = current(), self.state._of(keys)
            settings["lr"] = float(settings["lr"])
            fits = self._slots(settings) == slots
            if self._counts_steps:
                count = Count(states[0].get("step", 0) + 1)
                for state in states:
                    fits &= state.get("step", 0) + 1 == count
                    state["step"] = count
            if not fits:
                raise JitError("jit: the function changes what state its optimizer keeps")
            numbers = self._numbers(settings, count, states[0])
            for name in self._scalars:
                for state in states:
                    state[name] = states[0][name]
            return _bits(numbers, dtype)

        words = each_time(weakly(tick, self))
        if is_new and len(params) >= MANY_PARAMETERS and not open_recordings:
            # Once the first state is stored, this update has the plan of all later ones.
            with suppress(DeviceError, MemoryError):  # The update's own flush raises them.
                devices.eval([self._state_of(group, param, slots) for param in params])
            is_new = False
        is_usual = self._is_elementwise and not (is_new or open_recordings)
        if is_usual and self._launch(group, params, slots, words, dtype):
            return True
        numbers = [Node(CONST, (), (), dtype, None, 0, None, bits) for bits in words]
        for param in params:
            state, old = self._state_of(group, param, slots), node_of(param)
            nodes = {name: node_of(tensor) for name, tensor in state.items()}
            update = self._update_parts if old.dtype.kind == "c" else self._update
            _assign(param, update(group, old, node_of(param.grad), nodes, *numbers))
            for name, tensor in state.items():
                _assign(tensor, nodes[name])
        return False

    def _state_of(
        self, group: Settings, param: Tensor, slots: tuple[str, ...]
    ) -> dict[str, Tensor]:
        """The tensors in a parameter's state, which are made if they are missing."""
        state, shapes = self.state._get(param), self._shapes(slots, layout_of(param).shape)
        for name in shapes:
            if name not in state:
                state[name] = self._started(group, param, name, shapes[name])
        return {name: state[name] for name in shapes}

    def _launch(
        self,
        group: Settings,
        params: list[Tensor],
        slots: tuple[str, ...],
        words: tuple[int, ...],
        dtype: DType,
    ) -> bool:
        """The quick way to update a bucket. False if it does not apply."""
        from pyweb_tensor.optim._planned import launched  # Late, for a quick import.

        def update(olds: list[Node], grads: list[Node], numbers: list[Node]) -> list[Node]:
            news, count = [*olds], len(grads)
            for at, grad in enumerate(grads):
                state = dict(zip(slots, olds[at + count :: count], strict=True))
                step = self._update_parts if grad.dtype.kind == "c" else self._update
                news[at] = step(group, olds[at], grad, state, *numbers)
                news[at + count :: count] = [state[name] for name in slots]
            return news

        states = [*map(self.state._get, params)]
        kept: list[Any] = [state.get(name) for name in slots for state in states]
        if not all(issubclass(kind, Tensor) for kind in {*map(type, kept)}):
            return False
        grads = [param._grad for param in params]
        return launched((type(self), slots, len(words)), update, params + kept, grads, words, dtype)

    def _started(self, group: Settings, param: Tensor, name: str, shape: Shape) -> Tensor:
        like, value = node_of(param), self._first_value(group, name)
        value = value * (1 + 1j) if like.dtype.kind == "c" else value
        first = lasting(new_array(constant(value, working(like.dtype), shape, like.device)))
        return in_dialect_of(first, param)

    def _update_parts(
        self, group: Settings, param: Node, grad: Node, state: Nodes, *numbers: Node
    ) -> Node:
        """A complex parameter is a pair of real ones."""
        values, states = [], []
        for part in (real, imag):
            states.append({name: part(value) for name, value in state.items()})
            values.append(self._update(group, part(param), part(grad), states[-1], *numbers))
        state.update({name: binary(COMPLEX, *(each[name] for each in states)) for name in state})
        return binary(COMPLEX, *values)

    def _check(self, group: Settings) -> None:
        if group.get("differentiable"):
            raise NotImplementedError(
                f"{type(self).__name__}: differentiable=True is not supported; for a gradient "
                "through a step, write the update with ops"
            )
        for key in NOT_NEGATIVE:
            value = group.get(key, 0)
            if key == "eps" and isinstance(self.defaults.get(key), (tuple, list)):
                continue
            is_number = isinstance(value, Real) or (key == "lr" and isinstance(value, Tensor))
            self._require(is_number and float(value) >= 0, key, "a number, at least 0", value)
        betas = group.get("betas", (0, 0))
        fits = len(betas) == 2 and all(isinstance(x, Real) and 0 <= float(x) < 1 for x in betas)
        self._require(fits, "betas", "two numbers in [0, 1)", betas)

    def _require(self, holds: bool, key: str, wanted: str, found: Any) -> None:
        if not holds:
            raise ValueError(f"{type(self).__name__}: {key} has to be {wanted}; got {found!r}")

    def _saved(self, state: Settings, param: Tensor) -> Settings:
        """Beside PyTorch's tensors, the numbers are tensors too."""
        saved = dict(state)
        if "step" in saved:
            saved["step"] = int(saved["step"])
        if param._dialect and not isinstance(param, Spelled):
            for name in saved.keys() & {"step", *self._scalars}:
                saved[name] = in_dialect_of(Tensor(np.array(saved[name], np.float32)), param)
        return saved

    def _restored(self, state: Settings, param: Tensor, group: Settings) -> Settings:
        dtype: DType = working(node_of(param).dtype)
        copy: Settings = {}
        for key, value in state.items():
            if key == "step" or key in self._scalars:
                copy[key] = Count(value) if key == "step" else float(value)
            elif value is not None:
                copy[key] = copied(value, param, dtype)
        for name, wanted in self._shapes(self._slots(group), param.shape).items() if copy else ():
            if (shape := getattr(copy.get(name), "shape", None)) != wanted:
                raise ValueError(
                    f"load_state_dict: {name} has shape {shape}, and its parameter needs {wanted}"
                )
        return copy


def _bits(numbers: Numbers, dtype: DType) -> tuple[int, ...]:
    """`to_bits` of each, all at once. The dtype is float32 or float64."""
    floats, words = "fI" if dtype is float32 else "dQ"
    return tuple(array(words, array(floats, numbers).tobytes()))


def _assign(tensor: Tensor, value: Node) -> None:
    """`tensor[...] = value` for a node that nothing else has, without a further node."""
    if tensor._base is None and id(tensor) not in ties:
        owner = owner_of(tensor) if open_recordings else tensor
        value.tape, owner._node = owner._node.tape, value
    else:
        write(tensor, layout_of(tensor), value)
