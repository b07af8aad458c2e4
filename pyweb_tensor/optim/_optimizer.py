"""The base of optimizers: groups of parameters, their state, and hooks."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from functools import partial, wraps
from itertools import repeat
from typing import Any

from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.errors import warn
from pyweb_tensor._src.graph.modes import is_recording, jit_recording, open_recordings, tracking
from pyweb_tensor._src.tensor.dialects import in_dialect_of
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor
from pyweb_tensor._src.transforms.effects import (
    ParameterGroup,
    depends_on,
    weakly,
)

Settings = dict[str, Any]
Closure = Callable[[], Any] | None
Hook = Callable[..., Any]

# Settings that a saved state may lack, since older releases of either library had none.
OPTIONAL = {
    "foreach",
    "fused",
    "capturable",
    "differentiable",
    "maximize",
    "decoupled_weight_decay",
}

_before_every_step: dict[int, Hook] = {}
_after_every_step: dict[int, Hook] = {}


class Group(ParameterGroup):
    """Parameters and their settings, which a jitted function may read and assign."""

    def __getitem__(self, key: str) -> Any:
        if key == "params" or not is_recording() or key not in self:
            return super().__getitem__(key)
        return self.read_setting(key)

    def __setitem__(self, key: str, value: Any) -> None:
        self.assign_setting(key, value)

    def get(self, key: str, default: Any = None) -> Any:
        is_here = depends_on(partial(weakly(dict.__contains__, self), key))
        return self[key] if is_here else default


def _key(param: Any) -> Any:
    return id(param) if isinstance(param, Tensor) else (param,)


class States(MutableMapping[Any, Settings]):
    """Each parameter's state, empty at first. Tensors have no hash, so they go by identity."""

    def __init__(self, states: Any = ()) -> None:
        self._items: dict[Any, tuple[Any, Settings]] = {}
        self._version = object()  # Replaced by each change that makes `jit` record again.
        self._is_fused = False  # Its optimizer counts steps in a replay too.
        self.update(states)

    def _of(self, keys: list[int]) -> list[Settings]:
        """The states of parameters that have one, by their ids, quickly enough for a replay."""
        items = self._items
        return [items[key][1] for key in keys]

    def __getitem__(self, param: Any) -> Settings:
        if recording := open_recordings and jit_recording():
            if self._is_fused:
                recording.refuse("it reads an optimizer's state; do that outside the function")
            recording.watch.name("_items")
        return self._items.setdefault(_key(param), (param, {}))[1]

    def _get(self, param: Tensor) -> Settings:
        return (self._items.get(id(param)) or self._items.setdefault(id(param), (param, {})))[1]

    def get(self, param: Any, default: Any = None) -> Any:
        return self[param] if param in self else default  # noqa: SIM401

    def setdefault(self, param: Any, default: Any = None) -> Any:
        if param not in self:
            self[param] = default
        return self[param]

    def __setitem__(self, param: Any, state: Settings) -> None:
        self._items[_key(param)] = param, state
        self._version = object()

    def __delitem__(self, param: Any) -> None:
        del self._items[_key(param)]
        self._version = object()

    def __contains__(self, param: object) -> bool:
        return _key(param) in self._items

    def __repr__(self) -> str:
        return f"{{{', '.join(f'{key!r}: {state!r}' for key, state in self._items.values())}}}"

    def __iter__(self) -> Iterator[Any]:
        return iter([param for param, _ in self._items.values()])

    def __len__(self) -> int:
        return len(self._items)

    def __reduce__(self) -> tuple[Any, ...]:
        return States, (), None, None, iter(self._items.values())


required: object = object()  # As a default, it makes every group give the setting.

# Tensors, alone or with their names, or groups of them with settings of their own.
Params = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[Settings]


def _register(hooks: dict[int, Hook], hook: Hook, prepend: bool = False) -> Any:
    from pyweb_tensor.nn._hooks import register

    return register(hooks, hook, prepend)


def register_optimizer_step_pre_hook(hook: Hook) -> Any:
    """As `Optimizer.register_step_pre_hook`, for every optimizer."""
    return _register(_before_every_step, hook)


def register_optimizer_step_post_hook(hook: Hook) -> Any:
    """As `Optimizer.register_step_post_hook`, for every optimizer."""
    return _register(_after_every_step, hook)


def _with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(step)
    def call(*args: Any, **options: Any) -> Any:
        self = args[0]
        has_hooks = self._hooks or _before_every_step or _after_every_step
        if not has_hooks or type(self).step is not call:  # A subclass's step has run them.
            return step(*args, **options)
        for hook in (*_before_every_step.values(), *self._hooks_of("before step")):
            if (changed := hook(self, args, options)) is not None:
                args, options = changed
        result = step(*args, **options)
        for hook in (*self._hooks_of("after step"), *_after_every_step.values()):
            hook(self, args, options)
        return result

    return call


class Optimizer:
    """The base of optimizers. `params` holds tensors, or dicts of "params" and their settings."""

    _hooks: dict[str, dict[int, Hook]] | None = None  # By when they run.

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "step" in vars(cls):
            cls.step = _with_hooks(cls.step)  # type: ignore[method-assign]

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

    def __setattr__(self, name: str, value: Any) -> None:
        """`optimizer.state = defaultdict(dict)` is a common way to start afresh."""
        is_dict = name == "state" and isinstance(value, dict)
        super().__setattr__(name, States(value) if is_dict else value)

    def __getstate__(self) -> Settings:
        return {name: value for name, value in vars(self).items() if name != "_hooks"}

    def __setstate__(self, state: Settings) -> None:
        for name, value in state.items():
            setattr(self, name, value)

    def add_param_group(self, param_group: Settings) -> None:
        """Optimize more parameters. Settings that the group lacks take the defaults."""
        if not isinstance(param_group, dict):
            raise TypeError(
                f"optimizer: a group has to be a dict, got {type(param_group).__name__}"
            )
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
        if missing := [key for key, value in group.items() if value is required]:
            raise ValueError(f"optimizer: a group of parameters has no value for {missing}")
        keys = set(map(id, params))
        if not keys.isdisjoint(map(id, self._params())):
            raise ValueError("optimizer: some parameters appear in more than one parameter group")
        if len(keys) < len(params):
            warn("optimizer: a group lists a parameter more than once, so it steps as often")
        self._check(group)
        self.param_groups.append(group)
        self.state._version = object()

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients, or else fill them with zeros."""
        for param in self._params():
            if set_to_none and not open_recordings:
                param._grad = None
            elif set_to_none:
                param.grad = None
            elif param.grad is not None:
                param.grad = param.grad.detach()
                param.grad[...] = 0

    def step(self, closure: Closure = None) -> Any:
        """Update each parameter that has a gradient. Returns what `closure`, called first, does."""
        raise NotImplementedError(f"{type(self).__name__} has to define step()")

    def register_step_pre_hook(self, hook: Hook) -> Any:
        """Call `hook(optimizer, args, kwargs)` before each step. It may return others."""
        return self._add_hook("before step", hook)

    def register_step_post_hook(self, hook: Hook) -> Any:
        """Call `hook(optimizer, args, kwargs)` after each step."""
        return self._add_hook("after step", hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> Any:
        """Call `hook(optimizer)` at the start of `state_dict`."""
        return self._add_hook("before saving", hook, prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> Any:
        """Call `hook(optimizer, state_dict)` on the result. It may return another."""
        return self._add_hook("after saving", hook, prepend)

    def register_load_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> Any:
        """Call `hook(optimizer, state_dict)` before loading. It may return another."""
        return self._add_hook("before loading", hook, prepend)

    def register_load_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> Any:
        """Call `hook(optimizer)` after loading."""
        return self._add_hook("after loading", hook, prepend)

    def _add_hook(self, when: str, hook: Hook, prepend: bool = False) -> Any:
        self._hooks = self._hooks or {}
        return _register(self._hooks.setdefault(when, OrderedDict()), hook, prepend)

    def _hooks_of(self, when: str) -> list[Hook]:
        return list((self._hooks or {}).get(when, {}).values())

    def _through_hooks(self, when: str, state_dict: Settings) -> Settings:
        for hook in self._hooks_of(when):
            changed = hook(self, state_dict)
            state_dict = state_dict if changed is None else changed
        return state_dict

    def state_dict(self) -> Settings:
        """The settings and the state, with parameters numbered. Its tensors follow later steps."""
        for hook in self._hooks_of("before saving"):
            hook(self)
        numbers = {id(param): at for at, param in reversed([*enumerate(self._params())])}
        states = {}
        for key, state in self.state.items():
            if not isinstance(key, Tensor):
                states[key] = state
            elif state:
                states[numbers[id(key)]] = self._saved(state, key)
        groups = [
            group | {"params": [numbers[id(param)] for param in group["params"]]}
            for group in self.param_groups
        ]
        return self._through_hooks("after saving", {"state": states, "param_groups": groups})

    def load_state_dict(self, state_dict: Settings) -> None:
        """Copy in a `state_dict`. One that does not fit raises before anything has changed."""
        state_dict = self._through_hooks("before loading", dict(state_dict))
        if not {"state", "param_groups"} <= state_dict.keys():
            raise ValueError(f"load_state_dict: not an optimizer's keys: {list(state_dict)}")
        saved = state_dict["param_groups"]
        theirs, ours = ([len(g["params"]) for g in groups] for groups in (saved, self.param_groups))
        if theirs != ours:
            raise ValueError(
                f"load_state_dict: the state has groups of {theirs} parameters, and the "
                f"optimizer has {ours}"
            )
        numbers = {number for group in saved for number in group["params"]}
        states = States({k: v for k, v in state_dict["state"].items() if k not in numbers})
        groups = [self._completed(group) for group in saved]
        for new, group in zip(groups, self.param_groups, strict=True):
            for number, param in zip(new["params"], group["params"], strict=True):
                if state := state_dict["state"].get(number):
                    states[param] = self._restored(state, param, new)
        for new, group in zip(groups, self.param_groups, strict=True):
            params = group["params"]
            if "param_names" in group:
                new.setdefault("param_names", group["param_names"])
            group.clear()
            group.update(new, params=params)
        self.__setstate__({"state": states, "param_groups": self.param_groups})
        for hook in self._hooks_of("after loading"):
            hook(self)

    def _completed(self, saved: Settings) -> Settings:
        """A saved group, checked. A subclass's `__setstate__` supplies what else it lacks."""
        group = saved | {k: x for k, x in self.defaults.items() if k in OPTIONAL and k not in saved}
        missing = [key for key in self.defaults if key not in group]
        if missing and type(self).__setstate__ is Optimizer.__setstate__:
            raise ValueError(
                f"load_state_dict: the state lacks {missing}, so it is not from "
                f"{type(self).__name__}"
            )
        self._check(self.defaults | group)
        return group

    def _saved(self, state: Settings, param: Tensor) -> Settings:
        return dict(state)

    def _restored(self, state: Settings, param: Tensor, group: Settings) -> Settings:
        """A copy of one parameter's saved state, on that parameter's device."""
        dtype = node_of(param).dtype
        return {k: copied(v, param, None if k == "step" else dtype) for k, v in state.items()}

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
        tables = _before_every_step, _after_every_step, *(self._hooks or {}).values()
        return self.state._version, [*map(len, params)], [*map(tuple, tables)]

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for at, group in enumerate(self.param_groups):
            lines.append(f"Parameter Group {at}")
            lines += [f"    {key}: {group[key]}" for key in sorted(group) if key != "params"]
        return "\n".join([*lines, ")"])


def settings_of(arguments: Settings) -> Settings:
    """The defaults, from the `locals()` at the start of an optimizer's `__init__`."""
    return {k: v for k, v in arguments.items() if k not in ("self", "params", "__class__")}


def copied(value: Any, param: Tensor, dtype: DType | None) -> Any:
    """A part of a state, with tensors like the parameter. Floats get `dtype`, if there is one."""
    if isinstance(value, dict):
        return {key: copied(item, param, dtype) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(copied(item, param, dtype) for item in value)
    if getattr(value, "shape", None) is None:
        return value
    with tracking(False):
        tensor = Tensor(value).to_device(as_tensor(param).device)
        is_cast = dtype and tensor.dtype.kind == dtype.kind
        return in_dialect_of(Tensor(tensor, dtype if is_cast else None), param)


def _ordered(items: Iterable[Any]) -> list[Any]:
    if isinstance(items, (set, frozenset)):
        raise TypeError("optimizer: a set's order changes between runs; pass a list")
    return list(items)
