"""The base class of layers and models."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self, TypeVar

from pyweb_tensor.core.dtypes import as_dtype, bfloat16, float16, float32, float64, optional_dtype
from pyweb_tensor.core.edits import Table
from pyweb_tensor.core.effects import get_flag, set_flag
from pyweb_tensor.core.errors import DTypeError
from pyweb_tensor.handle.device import Device
from pyweb_tensor.handle.tensor import Tensor
from pyweb_tensor.nn import state
from pyweb_tensor.nn.hooks import RemovableHandle
from pyweb_tensor.nn.parameter import Parameter

__all__ = ["Module"]

T = TypeVar("T")
_TABLES = ("_parameters", "_buffers", "_modules")


class Module:
    """A part of a model. Subclass it, assign layers and parameters to it, and write `forward`."""

    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Any]
    _unsaved: set[str]
    _pre_hooks: list[RemovableHandle]
    _hooks: list[RemovableHandle]

    def __init__(self) -> None:
        vars(self).update({table: Table() for table in _TABLES})
        vars(self).update(_unsaved=set(), _pre_hooks=[], _hooks=[], _training=True)

    def _no_forward(self, *args: Any, **options: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no forward method; define one")

    forward: Callable[..., Any] = _no_forward

    def __call__(self, *args: Any, **options: Any) -> Any:
        for hook in tuple(self._pre_hooks):
            args, options = hook._before(self, args, options)
        result = self.forward(*args, **options)
        for hook in tuple(self._hooks):
            result = hook._after(self, args, options, result)
        return result

    def __getattr__(self, name: str) -> Any:
        own = vars(self)
        if "_modules" not in own:
            raise AttributeError(f"no attribute {name!r}; call super().__init__() first")
        for table in _TABLES:
            if name in own[table]:
                return own[table][name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        own = vars(self)
        if isinstance(value, (Parameter, Module)):
            if "_modules" not in own:
                raise AttributeError(f"cannot assign {name!r}; call super().__init__() first")
            home = self._parameters if isinstance(value, Parameter) else self._modules
            for table in (own, self._buffers, self._modules):
                if table is not home:
                    table.pop(name, None)
        if isinstance(value, Parameter) or name in own.get("_parameters", ()):
            self.register_parameter(name, value)
        elif isinstance(value, Module) or name in own.get("_modules", ()):
            self.add_module(name, value)
        elif name in own.get("_buffers", ()):
            self.register_buffer(name, value, name not in self._unsaved)
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        for table in _TABLES:
            if name in vars(self)[table]:
                del vars(self)[table][name]
                return
        object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        names = [*super().__dir__(), *self._parameters, *self._buffers, *self._modules]
        return [name for name in names if name.isidentifier()]

    def _parts_for_jit(self) -> list[Any]:
        """`jit` records again when any of these is replaced, added or removed."""
        members = *self._parameters.values(), *self._buffers.values(), *self._modules.values()
        return [x for x in (*members, *self._pre_hooks, *self._hooks) if x is not None]

    def _register(self, table: dict[str, Any], name: str, value: Any, kind: type) -> None:
        if value is not None and not isinstance(value, kind):
            raise TypeError(
                f"cannot assign a {type(value).__name__} to {name!r}, which takes a "
                f"{kind.__name__} or None"
            )
        if not isinstance(name, str):
            raise TypeError(f"the name of a {kind.__name__} has to be a string, got {name!r}")
        if not name or "." in name:
            raise KeyError(f"the name of a {kind.__name__} cannot be empty or have a '.': {name!r}")
        if name not in table and hasattr(self, name):
            raise KeyError(f"attribute {name!r} already exists")
        table[name] = value

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter, as assigning it to an attribute does."""
        self._register(self._parameters, name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add state that is not learned. It is in `state_dict` if it is `persistent`."""
        self._register(self._buffers, name, tensor, Tensor)
        (self._unsaved.discard if persistent else self._unsaved.add)(name)

    def add_module(self, name: str, module: "Module | None") -> None:
        """Add a child, as assigning it to an attribute does."""
        self._register(self._modules, name, module, Module)

    register_module = add_module

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. It may return other arguments."""
        return RemovableHandle(self._pre_hooks, hook, prepend, with_kwargs)

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args, result)` after `forward`. It may return another result."""
        return RemovableHandle(self._hooks, hook, prepend, with_kwargs)

    def get_submodule(self, target: str) -> "Module":
        """The module at a dotted path, such as `"blocks.0.attention"`."""
        found = self
        for name in target.split(".") if target else ():
            if not isinstance(found := getattr(found, name), Module):
                raise AttributeError(f"{name!r} in {target!r} is not a Module")
        return found

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        """The modules directly inside this one, with their names."""
        return _present(self._modules.items(), True)

    def named_modules(
        self, *, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, "Module"]]:
        """This module and all those inside it, with their dotted paths."""
        return _present(self._walk(prefix), remove_duplicate)

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters, with their dotted paths."""
        return _present(self._members("_parameters", prefix, recurse), remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers, with their dotted paths."""
        return _present(self._members("_buffers", prefix, recurse), remove_duplicate)

    def _walk(self, path: str) -> Iterator[tuple[str, "Module"]]:
        yield path, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child._walk(_joined(path, name))

    def _members(self, table: str, prefix: str, recurse: bool) -> Iterator[tuple[str, Any]]:
        for path, module in self._walk(prefix) if recurse else [(prefix, self)]:
            for name, member in vars(module)[table].items():
                yield _joined(path, name), member

    def children(self) -> Iterator["Module"]:
        """The modules directly inside this one."""
        return (module for _, module in self.named_children())

    def modules(self) -> Iterator["Module"]:
        """This module and all those inside it."""
        return (module for _, module in self.named_modules())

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

    @property
    def training(self) -> bool:
        """Whether layers such as dropout behave as in training."""
        return bool(get_flag(self, "_training"))

    @training.setter
    def training(self, mode: bool) -> None:
        set_flag(self, "_training", mode)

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

    def to(self, device: Any = None, dtype: Any = None, non_blocking: bool = False) -> Self:
        """Move to a device, a float dtype or those of a tensor. Parameters keep their identity."""
        if isinstance(device, Tensor):
            device, dtype = device.device, device.dtype
        elif dtype is None and not (device is None or _is_device(device)):
            device, dtype = None, device
        dtype = optional_dtype(dtype)
        if dtype is not None and dtype.kind not in "fc":
            raise DTypeError(f"to: a module takes only float dtypes, got {dtype}")
        for tensor in (*self.parameters(), *self.buffers()):
            state.convert(tensor, dtype, device)
        return self

    def half(self) -> Self:
        """Convert every float to float16."""
        return self.to(dtype=float16)

    def bfloat16(self) -> Self:
        """Convert every float to bfloat16."""
        return self.to(dtype=bfloat16)

    def float(self) -> Self:
        """Convert every float to float32."""
        return self.to(dtype=float32)

    def double(self) -> Self:
        """Convert every float to float64, which a GPU emulates slowly."""
        return self.to(dtype=float64)

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> dict[str, Tensor]:
        """The parameters and persistent buffers by path, as views that follow later training."""
        found: dict[str, Tensor] = OrderedDict()
        for path, module in self._walk(""):
            saved = {k: v for k, v in module._buffers.items() if k not in module._unsaved}
            for name, tensor in (*module._parameters.items(), *saved.items()):
                if tensor is not None:
                    found[prefix + _joined(path, name)] = tensor if keep_vars else tensor.detach()
        return found

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> state.IncompatibleKeys:
        """Copy in tensors or arrays. A wrong key or shape raises before anything has changed."""
        targets = Module.state_dict(self, keep_vars=True)
        return state.load(type(self).__name__, targets, state_dict, strict)

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ""

    def __repr__(self) -> str:
        extra = self.extra_repr()
        lines = extra.splitlines()
        for name, child in self._modules.items():
            lines += f"({name}): {child!r}".splitlines()
        if len(lines) > 1 or self._modules:
            extra = "".join(f"\n  {line}" for line in lines) + "\n"
        return f"{type(self).__name__}({extra})"


def _is_device(value: Any) -> bool:
    if not isinstance(value, str):
        return isinstance(value, Device)
    try:
        as_dtype(value)
    except DTypeError:
        return True
    return False


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _present(named: Iterable[tuple[str, T | None]], once: bool) -> Iterator[tuple[str, T]]:
    seen = set()
    for name, item in named:
        if item is not None and not (once and id(item) in seen):
            seen.add(id(item))
            yield name, item
