"""A step as one in-place kernel for each parameter, with every number a run-time value."""

from collections import defaultdict
from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar

from pyweb_tensor.api.devices import eval as start
from pyweb_tensor.core.dtypes import DType, working
from pyweb_tensor.core.effects import depends_on, each_time
from pyweb_tensor.core.encoding import to_bits
from pyweb_tensor.core.errors import DTypeError, JitError
from pyweb_tensor.core.modes import modes, open_recordings, tracking
from pyweb_tensor.core.node import Composite, Node
from pyweb_tensor.engine.backlog import backlog
from pyweb_tensor.engine.devices import common_device
from pyweb_tensor.graph.creation import constant
from pyweb_tensor.graph.elementwise import cast
from pyweb_tensor.handle.base import layout_of, node_of, owner_of, write
from pyweb_tensor.handle.dialects import in_dialect_of
from pyweb_tensor.handle.tensor import Tensor, lasting, new_array, wrap
from pyweb_tensor.ops.movement import CONST
from pyweb_tensor.optim.optimizer import Optimizer, Settings

Nodes = dict[str, Node]
NOT_NEGATIVE = ("lr", "eps", "weight_decay", "momentum", "alpha")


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
    """Parameters with the same dtype and step count form a cohort, which shares its numbers."""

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
        depends_on(lambda: self.state._version)
        with tracking(False):
            cohorts = [cohort for group in self.param_groups for cohort in self._cohorts(group)]
            for cohort in cohorts:
                self._advance(*cohort)
        # The state is held, so the parameters' kernels store it too.
        start([params for _, params, _ in cohorts])
        backlog.publish()
        return loss

    def _cohorts(self, group: Settings) -> list[tuple[Settings, list[Tensor], bool]]:
        params = [p for p in group["params"] if p.grad is not None and 0 not in p.shape]
        slots = self._slots({**group})
        cohorts = defaultdict(list)
        for param in params:
            if param.dtype.kind not in self._kinds:
                raise DTypeError(f"{type(self).__name__}: cannot optimize a {param.dtype} tensor")
            state = self.state[param]
            is_new = bool(slots) and slots[0] not in state
            cohorts[working(param.dtype), state.get("step"), is_new].append(param)
        if modes.recording:
            depends_on(lambda: self._form(group, params))
        return [(group, members, key[-1]) for key, members in cohorts.items()]

    def _form(self, group: Settings, params: list[Tensor]) -> Any:
        """What a recording depends on: the state's tensors, and which step counts are equal."""
        steps = [state.get("step") for state in self.state._of(params)]
        return self._slots({**group}), [*map(steps.index, steps)]

    def _advance(self, group: Settings, params: list[Tensor], is_new: bool) -> None:
        slots, dtype = self._slots({**group}), working(params[0].dtype)
        count = 0 if is_new else 1

        def tick() -> tuple[int, ...]:
            nonlocal count
            count += 1
            settings = {**group}
            fits = self._slots(settings) == slots
            if self._counts_steps:
                states = self.state._of(params)
                count = states[0].get("step", 0) + 1
                for state in states:
                    fits &= state.get("step", 0) + 1 == count
                    state["step"] = count
            if not fits:
                raise JitError("jit: the function changes what state its optimizer keeps")
            return tuple([to_bits(float(x), dtype) for x in self._numbers(settings, count)])

        numbers = [Node(CONST, (), (), dtype, None, 0, None, bits) for bits in each_time(tick)]
        for param in params:
            state, old = self.state[param], node_of(param)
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
