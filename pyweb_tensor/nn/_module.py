"""The base class of layers and models.

Libraries use its private attributes, so those have PyTorch's names and meanings. Any other private
name in a module starts with `_pw_`, which leaves the rest to its subclasses.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeVar

from pyweb_tensor._src.api.creation import Place, zeros
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import DTypeError
from pyweb_tensor._src.graph.modes import open_recordings, refuse_in_jit, tracking
from pyweb_tensor._src.tensor.device import Device
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.tensor.typing import DTypeLike, ShapeLike
from pyweb_tensor._src.transforms.effects import Table, depends_on, edits
from pyweb_tensor.nn import _hooks
from pyweb_tensor.nn._hooks import Hook, RemovableHandle, register
from pyweb_tensor.nn._parameter import Parameter as Parameter, converted, rebind
from pyweb_tensor.nn._state import Stateful

M = TypeVar("M", bound="Module")

_TABLES = ("_parameters", "_buffers", "_modules")
_HOOK_TABLES = (
    "_backward_pre_hooks", "_backward_hooks", "_forward_hooks", "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called", "_forward_pre_hooks", "_forward_pre_hooks_with_kwargs",
    "_state_dict_hooks", "_state_dict_pre_hooks", "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
)  # fmt: skip


class Module(Stateful):
    """A part of a model. Subclass it, assign layers and parameters to it, and write `forward`."""

    training = True  # Whether layers such as dropout behave as in training.
    call_super_init = False
    _compiled_call_impl: Callable[..., Any] | None = None
    _is_full_backward_hook: bool | None = None
    _forward_pre_hooks: Table
    _forward_pre_hooks_with_kwargs: Table
    _forward_hooks: Table
    _forward_hooks_with_kwargs: Table
    _forward_hooks_always_called: Table
    _backward_pre_hooks: Table
    _backward_hooks: Table

    # A layer gets its functions, tensors and inner layers through these, so that one that also
    # derives from `torch.nn.Module` gets PyTorch's.
    _pw_nn: Any = sys.modules["pyweb_tensor.nn"]

    def _pw_zeros(self, shape: ShapeLike, device: Place, dtype: DTypeLike | None) -> Any:
        return zeros(shape, dtype=dtype, device=device)

    def _pw_blank(self, shape: ShapeLike, device: Place, dtype: DTypeLike | None) -> Any:
        """A parameter before it is initialised."""
        return self._pw_nn.Parameter(self._pw_zeros(shape, device, dtype))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(f"{type(self).__name__}() takes no arguments")
        own = vars(self)
        own.update({table: Table() for table in _TABLES + _HOOK_TABLES})
        own.update(training=True, _non_persistent_buffers_set=set())
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    def _forward_unimplemented(self, *input: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no forward method; define one")

    forward: Callable[..., Any] = _forward_unimplemented

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        if self._compiled_call_impl:
            return self._compiled_call_impl(*args, **options)
        if open_recordings:
            depends_on(_hooks.global_ids)
        if (
            self._forward_pre_hooks
            or self._forward_hooks
            or self._backward_pre_hooks
            or self._backward_hooks
            or _hooks.global_forward_pre
            or _hooks.global_forward
            or _hooks.global_backward_pre
            or _hooks.global_backward
        ):
            return _hooks.call_with_hooks(self, args, options)
        return self.forward(*args, **options)

    def _call_impl(self, /, *args: Any, **options: Any) -> Any:
        depends_on(_hooks.global_ids)
        return _hooks.call_with_hooks(self, args, options)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled_call_impl"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = vars(self)
        own.update(state)
        own.setdefault("_non_persistent_buffers_set", set())
        for table in _TABLES + _HOOK_TABLES:  # PyTorch's pickles have other dicts, or lack some.
            if not isinstance(own.get(table), Table):
                own[table] = Table(own.get(table, ()))

    def __getattr__(self, name: str) -> Any:
        own = vars(self)
        if "_modules" not in own:
            raise AttributeError(f"no attribute {name!r}; call super().__init__() first")
        for table in _TABLES:
            if name in own[table]:
                return own[table][name]
        if name in own.get("_pw_computed", ()):
            return own["_pw_computed"][name]._pw_value()
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        own = vars(self)
        if name in own.get("_pw_computed", ()):
            own["_pw_computed"][name].right_inverse(value)
        elif isinstance(value, Parameter) or name in own.get("_parameters", ()):
            _make_room(self, name, "_parameters")
            self.register_parameter(name, value)
        elif isinstance(value, Module) or name in own.get("_modules", ()):
            _make_room(self, name, "_modules")
            _store(self, "_modules", name, value, Module)
        elif isinstance(value, Tensor) and "_is_buffer" in getattr(value, "__dict__", ()):
            _make_room(self, name, "_buffers")
            self.register_buffer(name, value, vars(value)["persistent"])
        elif name in own.get("_buffers", ()):
            self.register_buffer(name, value, name not in self._non_persistent_buffers_set)
        else:
            if own.get(name, own) is not value:
                edits.note()
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        for table in _TABLES:
            if name in vars(self)[table]:
                del vars(self)[table][name]
                self._non_persistent_buffers_set.discard(name)
                return
        edits.note()
        super().__delattr__(name)

    def __dir__(self) -> list[str]:
        names = [*super().__dir__(), *self._parameters, *self._buffers, *self._modules]
        return [name for name in names if name.isidentifier()]

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter, as assigning it to an attribute does."""
        _check_name(self, "_parameters", name)
        _store(self, "_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add state that is not learned. It is in `state_dict` if it is `persistent`."""
        _check_name(self, "_buffers", name)
        _store(self, "_buffers", name, tensor, Tensor)
        unsaved = self._non_persistent_buffers_set
        (unsaved.discard if persistent else unsaved.add)(name)

    def add_module(self, name: str, module: "Module | None") -> None:
        """Add a child, as assigning it to an attribute does."""
        _check_name(self, "_modules", name)
        _store(self, "_modules", name, module, Module)

    register_module = add_module

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. It may return other arguments."""
        named = self._forward_pre_hooks_with_kwargs, with_kwargs
        return register(self._forward_pre_hooks, hook, prepend, named)

    def register_forward_hook(
        self,
        hook: Hook,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call `hook(module, args, result)` after `forward`. It may return another result."""
        named = self._forward_hooks_with_kwargs, with_kwargs
        always = self._forward_hooks_always_called, always_call
        return register(self._forward_hooks, hook, prepend, named, always)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_output)` before the module's gradient. It may return another."""
        return register(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` after it. It may return a `grad_input`."""
        return register(self._backward_hooks, hook, prepend)

    def get_submodule(self, target: str) -> "Module":
        """The module at a dotted path, such as `"blocks.0.attention"`."""
        found = self
        for name in target.split(".") if target else ():
            if not isinstance(found := getattr(found, name), Module):
                raise AttributeError(f"{name!r} in {target!r} is not a Module")
        return found

    def set_submodule(self, target: str, module: "Module", strict: bool = False) -> None:
        """Put a module at a dotted path. If `strict`, one has to be there already."""
        if not target or not isinstance(module, Module):
            raise ValueError(
                f"set_submodule: needs a path and a Module, got {target!r}, {module!r}"
            )
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            parent.get_submodule(name)
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        path, _, name = target.rpartition(".")
        if not isinstance(found := getattr(self.get_submodule(path), name), Parameter):
            raise AttributeError(f"{target!r} is not a Parameter")
        return found

    def get_buffer(self, target: str) -> Any:
        """The buffer at a dotted path."""
        path, _, name = target.rpartition(".")
        if name not in (buffers := self.get_submodule(path)._buffers):
            raise AttributeError(f"{target!r} is not a buffer")
        return buffers[name]

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        """The modules directly inside this one, with their names."""
        return _present(self._modules.items(), True)

    def named_modules(
        self, memo: set["Module"] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, "Module"]]:
        """This module and all those inside it, with their dotted paths."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _joined(prefix, name), remove_duplicate)

    def _named_members(
        self,
        get_members_fn: Callable[["Module"], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        inside = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate)
        seen = set()
        for path, module in inside if recurse else [(prefix, self)]:
            for name, member in get_members_fn(module):
                if member is not None and not (remove_duplicate and id(member) in seen):
                    seen.add(id(member))
                    yield f"{path}.{name}" if path else name, member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters, with their dotted paths."""
        where = prefix, recurse, remove_duplicate
        return self._named_members(lambda module: module._parameters.items(), *where)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers, with their dotted paths."""
        where = prefix, recurse, remove_duplicate
        return self._named_members(lambda module: module._buffers.items(), *where)

    def children(self) -> Iterator["Module"]:
        """The modules directly inside this one."""
        return (module for _, module in self.named_children())

    def modules(self, remove_duplicate: bool = True) -> Iterator["Module"]:
        """This module and all those inside it."""
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters, each once, for an optimizer."""
        return (param for _, param in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers, each once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[["Module"], Any]) -> Self:
        """Call `fn` on every module inside this one, and then on this one."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Set `training` here and in every module inside."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode has to be True or False, got {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """The same as `train(False)`."""
        return self.train(False)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients of the parameters, or fill them with zeros."""
        for param in self.parameters():
            if set_to_none:
                param.grad = None
            elif param.grad is not None:
                param.grad.detach()[...] = 0

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze the parameters, or thaw them."""
        for param in self.parameters():
            param.requires_grad_(requires_grad)
        return self

    def _apply(self, fn: Callable[[Any], Any], recurse: bool = True) -> Self:
        """Replace each tensor by `fn` of it. Parameters keep their identity."""
        for child in self.children() if recurse else ():
            child._apply(fn)
        with tracking(False):
            for _, param in _present(self._parameters.items(), True):
                grad = param.grad
                if (moved := fn(param)) is not param:
                    refuse_in_jit("it converts a module; do that before the call")
                    rebind(param, moved)
                    param.grad = None if grad is None else fn(grad)
        for name, buffer in list(_present(self._buffers.items(), False)):
            if (moved := fn(buffer)) is not buffer:
                refuse_in_jit("it converts a module; do that before the call")
                self._buffers[name] = moved
        return self

    def to(self, device: Any = None, dtype: Any = None, non_blocking: bool = False) -> Self:
        """Move to a device, a float dtype or those of a tensor. Parameters keep their identity."""
        if isinstance(device, Tensor):
            device, dtype = device.device, device.dtype
        elif dtype is None and not (device is None or _is_device(device)):
            device, dtype = None, device
        dtype = dtypes.optional_dtype(dtype)
        if dtype is not None and dtype.kind not in "fc":
            raise DTypeError(f"to: a module takes only float dtypes, got {dtype}")
        return self._apply(lambda x: converted(x, device, dtype if x.dtype.kind in "fc" else None))

    def half(self) -> Self:
        """Convert every float to float16."""
        return _with_floats(self, dtypes.float16)

    def bfloat16(self) -> Self:
        """Convert every float to bfloat16."""
        return _with_floats(self, dtypes.bfloat16)

    def float(self) -> Self:
        """Convert every float to float32."""
        return _with_floats(self, dtypes.float32)

    def double(self) -> Self:
        """Convert every float to float64, which a GPU emulates slowly."""
        return _with_floats(self, dtypes.float64)

    def _get_name(self) -> str:
        return "Parametrized" * bool(vars(self).get("_pw_computed")) + type(self).__name__

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ""

    def __repr__(self) -> str:
        return described(self, [f"({name}): {child!r}" for name, child in self._modules.items()])


class Settings(Module):
    """A layer whose `repr` shows its attributes by a template, and `inplace` if that is set."""

    _pw_shown = ""

    def extra_repr(self) -> str:
        shown = self._pw_shown.format_map(vars(self) | self._parameters | self._buffers)
        if vars(self).get("inplace") and "inplace" not in shown:
            return f"{shown}, inplace=True".removeprefix(", ")
        return shown


def unusual(layer: Module, **usual: Any) -> str:
    """For `extra_repr`: each of these settings that the layer has, with another value."""
    own = vars(layer) | {name: x is not None for name, x in layer._parameters.items()}
    return "".join(f", {k}={own[k]}" for k, value in usual.items() if own.get(k, value) != value)


def described(module: Module, children: list[str]) -> str:
    """A module's `repr`, from those of its children."""
    extra = module.extra_repr()
    lines = [line for text in (extra, *children) if text for line in text.split("\n")]
    if len(lines) > 1 or children:
        extra = "".join(f"\n  {line}" for line in lines) + "\n"
    return f"{module._get_name()}({extra})"


def _with_floats(module: M, dtype: dtypes.DType) -> M:
    return module._apply(lambda x: converted(x, None, dtype if x.dtype.kind == "f" else None))


def _make_room(module: Module, name: str, home: str) -> None:
    """Take a name from everywhere but the table that is to hold it."""
    own = vars(module)
    if "_modules" not in own:
        raise AttributeError(f"cannot assign {name!r}; call super().__init__() first")
    if name not in own[home] and (name in own or any(name in own[table] for table in _TABLES)):
        Module.__delattr__(module, name)


def _check_name(module: Module, table: str, name: str) -> None:
    if table not in vars(module):
        raise AttributeError(f"cannot assign {name!r}; call super().__init__() first")
    if not isinstance(name, str):
        raise TypeError(f"the name of a module's member has to be a string, got {name!r}")
    if not name or "." in name:
        raise KeyError(f"the name of a module's member cannot be empty or have a '.': {name!r}")
    if name not in vars(module)[table] and hasattr(module, name):
        raise KeyError(f"attribute {name!r} already exists")


def _store(module: Module, table: str, name: str, value: Any, kind: type) -> None:
    if value is not None and not isinstance(value, kind):
        raise TypeError(
            f"cannot assign a {type(value).__name__} to {name!r}, which takes a "
            f"{kind.__name__} or None"
        )
    for hook in _hooks.global_registration[table].values():
        if (changed := hook(module, name, value)) is not None:
            value = changed
    vars(module)[table][name] = value


def _is_device(value: Any) -> bool:
    if not isinstance(value, str):
        return isinstance(value, Device)
    try:
        dtypes.as_dtype(value)
    except DTypeError:
        return True
    return False


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _present(named: Iterable[tuple[str, Any]], once: bool) -> Iterator[tuple[str, Any]]:
    seen = set()
    for name, item in named:
        if item is not None and not (once and id(item) in seen):
            seen.add(id(item))
            yield name, item
