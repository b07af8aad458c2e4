"""What all optimizers share: parameter groups, and state that can be saved."""

from collections.abc import Callable, Iterable, Iterator, MutableMapping
from functools import partial
from typing import Any

from pyweb_tensor._src.graph.dtypes import working
from pyweb_tensor._src.graph.modes import modes, tracking
from pyweb_tensor._src.tensor.dialects import in_dialect_of
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.transforms.effects import depends_on, each_time, latest

__all__ = ["Optimizer"]

Settings = dict[str, Any]


class Group(Settings):
    """Parameters and their settings, which a jitted function may read and assign."""

    def __getitem__(self, key: str) -> Any:
        if not modes.recording or key == "params":
            return super().__getitem__(key)
        return (latest if key == "lr" else depends_on)(partial(super().__getitem__, key))

    def __setitem__(self, key: str, value: Any) -> None:
        each_time(super().__setitem__, key, value)


class States(MutableMapping[Tensor, Settings]):
    """Each parameter's state, empty at first. Tensors have no hash, so it goes by identity."""

    def __init__(self) -> None:
        self._items: dict[int, tuple[Tensor, Settings]] = {}
        self._version = object()  # Replaced by each change that makes `jit` record again.

    def _of(self, params: list[Tensor]) -> list[Settings]:
        """The states of parameters that have one, quickly enough for a replay."""
        return [self._items[id(param)][1] for param in params]

    def __getitem__(self, param: Tensor) -> Settings:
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


class Optimizer:
    """The base of optimizers. `params` holds tensors, or dicts of "params" and their settings."""

    def __init__(self, params: Iterable[Any], defaults: Settings) -> None:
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
                    dtype = working(param.dtype) if tensor.dtype.kind == "f" else None
                    copy[key] = in_dialect_of(Tensor(tensor.to_device(param.device), dtype), param)
        return copy

    def _check(self, group: Settings) -> None:
        """Raise for settings that are out of range."""

    def _params(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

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
