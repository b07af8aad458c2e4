"""The part of `Module` that gives its state as a dict and takes it back, as PyTorch's does."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from pyweb_tensor._src.backends.meta import META
from pyweb_tensor._src.graph.modes import tracking
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.transforms.effects import Model, Table
from pyweb_tensor.nn._hooks import Hook, RemovableHandle, register
from pyweb_tensor.nn._parameter import Parameter

EXTRA_STATE = "_extra_state"


class IncompatibleKeys(NamedTuple):
    """What `load_state_dict` did not find, and what it did not use."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if self.missing_keys or self.unexpected_keys:
            return f"_IncompatibleKeys(missing_keys={self[0]}, unexpected_keys={self[1]})"
        return "<All keys matched successfully>"


class Stateful(Model):
    _version = 1
    _pw_nn: Any

    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]
    _state_dict_pre_hooks: Table
    _state_dict_hooks: Table
    _load_state_dict_pre_hooks: Table
    _load_state_dict_post_hooks: Table

    def get_extra_state(self) -> Any:
        """Override it, and `set_extra_state`, to put any other value in `state_dict`."""
        raise RuntimeError(f"{type(self).__name__} does not define get_extra_state")

    def set_extra_state(self, state: Any) -> None:
        """Take back what `get_extra_state` gave."""
        raise RuntimeError(f"{type(self).__name__} does not define set_extra_state")

    def state_dict(
        self, *args: Any, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """The parameters and persistent buffers by path, as views that follow later training."""
        given: Any = (*args, *(destination, prefix, keep_vars)[len(args) :])
        destination, prefix, keep_vars = given
        if destination is None:
            destination = OrderedDict()
            destination._metadata = OrderedDict()
        metadata = {"version": self._version}
        if hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]] = metadata
        for hook in _hooks_of(self, "_state_dict_pre_hooks"):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                inner = f"{prefix}{name}."
                child.state_dict(destination=destination, prefix=inner, keep_vars=keep_vars)
        for hook in _hooks_of(self, "_state_dict_hooks"):
            if (changed := hook(self, destination, prefix, metadata)) is not None:
                destination = changed
        return destination  # type: ignore[no-any-return]

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, tensor in _saved(self):
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if type(self).get_extra_state is not Stateful.get_extra_state:
            destination[prefix + EXTRA_STATE] = self.get_extra_state()

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy in tensors or arrays, or with `assign` use them. An error changes nothing."""
        before = [*_snapshots(self)]
        try:
            return load(self, state_dict, strict, assign)
        except Exception:
            with tracking(False):
                for module, name, tensor, values in before:
                    setattr(module, name, tensor)
                    if node_of(tensor) is not values:
                        tensor[...] = Tensor._wrap(values)
            raise

    def _load_from_state_dict(
        self,
        state_dict: Any,
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        reports = missing_keys, unexpected_keys, error_msgs
        for hook in _hooks_of(self, "_load_state_dict_pre_hooks"):
            hook(state_dict, prefix, local_metadata, strict, *reports)
        own = dict(_saved(self))
        if type(self).set_extra_state is not Stateful.set_extra_state:
            own[EXTRA_STATE] = None
        for name, target in own.items():
            if (key := prefix + name) not in state_dict:
                missing_keys += [key] * strict
            elif target is None:
                self.set_extra_state(state_dict[key])
            else:
                assign = local_metadata.get("assign_to_params_buffers", False)
                error_msgs += _take(self, name, target, key, state_dict[key], assign)
        for key in state_dict if strict else ():
            name, dot, _ = key[len(prefix) :].partition(".")
            if key.startswith(prefix) and name not in (self._modules if dot else own):
                unexpected_keys.append(key)

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, prefix, keep_vars)` before `state_dict`."""
        return register(vars(self)["_state_dict_pre_hooks"], hook)

    def register_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, state_dict, prefix, metadata)` after `state_dict`, to change it."""
        return register(vars(self)["_state_dict_hooks"], hook)

    _register_state_dict_hook = register_state_dict_post_hook

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Before loading, call `hook` with the module and `_load_from_state_dict`'s arguments."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def _register_load_state_dict_pre_hook(
        self, hook: Hook, with_module: bool = False
    ) -> RemovableHandle:
        hooks = vars(self)["_load_state_dict_pre_hooks"]
        return register(hooks, partial(hook, self) if with_module else hook)

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, incompatible_keys)` after loading. It may change the two lists."""
        return register(vars(self)["_load_state_dict_post_hooks"], hook)


def _hooks_of(module: Stateful, table: str) -> list[Hook]:
    """By a string, since `jit` checks each attribute that a method names. No call runs these."""
    return list(vars(module)[table].values())


def _saved(module: Stateful) -> Iterator[tuple[str, Any]]:
    for name, tensor in (*module._parameters.items(), *module._buffers.items()):
        is_saved = name in module._parameters or name not in module._non_persistent_buffers_set
        if tensor is not None and is_saved:
            yield name, tensor


def _snapshots(model: Any) -> Iterator[tuple[Any, ...]]:
    for module in model.modules():
        for name, tensor in _saved(module):
            yield module, name, tensor, node_of(tensor)


def _take(module: Any, name: str, target: Any, key: str, given: Any, assign: bool) -> list[str]:
    """Load one tensor. Gives what is wrong with it."""
    try:
        value = given if isinstance(given, Tensor) else Tensor(given, node_of(target).dtype)
    except (TypeError, ValueError) as error:
        return [f"{key} is not a tensor of numbers: {error}"]
    if not target.shape and value.shape == (1,):
        value = value[0]
    if value.shape != target.shape:
        shapes = f"the state has shape {value.shape}, and the model has {target.shape}"
        return [f"size mismatch for {key}: {shapes}"]
    if assign and name in module._parameters:
        value = value if isinstance(value, Parameter) else module._pw_nn.Parameter(value, False)
        setattr(module, name, value.requires_grad_(target.requires_grad))
    elif assign:
        setattr(module, name, value)
    elif node_of(target).device is not META:
        if node_of(value).device is META:
            return [f"{key} is on 'meta', so it has no values to copy"]
        with tracking(False):
            target[...] = Tensor(value, node_of(target).dtype).to_device(target.device)
    return []


def load(model: Stateful, given: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    """Load what fits, and then raise for the rest."""
    if not isinstance(given, Mapping):
        raise TypeError(f"load_state_dict: expected a dict, got a {type(given).__name__}")
    metadata, keys = getattr(given, "_metadata", None) or {}, IncompatibleKeys([], [])
    faults: list[str] = []

    def visit(module: Any, state: Any, prefix: str) -> None:
        local = {**metadata.get(prefix[:-1], {}), "assign_to_params_buffers": assign}
        module._load_from_state_dict(state, prefix, local, True, *keys, faults)
        for name, child in module._modules.items():
            if child is not None:
                inner = f"{prefix}{name}."
                visit(child, {k: v for k, v in state.items() if k.startswith(inner)}, inner)
        for hook in _hooks_of(module, "_load_state_dict_post_hooks"):
            hook(module, keys)

    state: Any = OrderedDict(given)  # Hooks may change it.
    state._metadata = metadata
    visit(model, state, "")
    for kind, names in ("Unexpected", keys[1]), ("Missing", keys[0]):
        if strict and names:
            listed = ", ".join(f'"{name}"' for name in names)
            faults.insert(0, f"{kind} key(s) in state_dict: {listed}. ")
    if faults:
        heading = f"Error(s) in loading state_dict for {type(model).__name__}:"
        raise RuntimeError("\n\t".join([heading, *faults]))
    return keys
