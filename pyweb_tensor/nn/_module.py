"""The base class of layers and models."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from pyweb_tensor._src.api.creation import Place, zeros
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import DTypeError
from pyweb_tensor._src.graph.functions.views import copy
from pyweb_tensor._src.graph.modes import refuse_in_jit, tracking
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.view import View
from pyweb_tensor._src.tensor.device import Device
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor
from pyweb_tensor._src.tensor.typing import ArrayLike, DTypeLike, ShapeLike
from pyweb_tensor._src.transforms.effects import Items, Model, Table, edits

__all__ = ["Module", "Parameter"]

T = TypeVar("T")
_TABLES = ("_parameters", "_buffers", "_modules")


class Parameter(Tensor):
    """A copy of `data` that a module lists in `parameters()` once it is assigned to an attribute.

    Ops on it and views of it give plain tensors.
    """

    __slots__ = ()

    _plain: ClassVar[type[Tensor]] = Tensor  # The class of those results.

    def __init__(self, data: ArrayLike | None = None, requires_grad: bool = True) -> None:
        Tensor.__init__(self, zeros(0) if data is None else as_tensor(data).detach())
        self.requires_grad_(requires_grad)

    @classmethod
    def _wrap(cls, value: Node) -> Any:
        return cls._plain._wrap(value)

    def _viewed(self, view: View) -> Any:
        tensor: Tensor = super()._viewed(view)
        tensor.__class__ = self._plain
        return tensor

    def __copy__(self) -> Self:
        return type(self)(self, self.requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.detach(), self.requires_grad)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


def blank(shape: ShapeLike, device: Place, dtype: DTypeLike | None) -> Parameter:
    """A layer's parameter before it is initialised."""
    return Parameter(zeros(shape, dtype=dtype, device=device))


# Changing a module's tensors in place, so that optimizers and `jit` still hold the right ones.


class IncompatibleKeys(NamedTuple):
    """What `load_state_dict` did not find, and what it did not use."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if self.missing_keys or self.unexpected_keys:
            return f"IncompatibleKeys(missing_keys={self[0]}, unexpected_keys={self[1]})"
        return "<All keys matched successfully>"


def load(
    owner: str, targets: dict[str, Tensor], given: Mapping[str, Any], strict: bool
) -> IncompatibleKeys:
    """Write every value, or else none."""
    if not isinstance(given, Mapping):
        raise TypeError(f"load_state_dict: expected a dict, got a {type(given).__name__}")
    missing = [key for key in targets if key not in given]
    unexpected = [key for key in given if key not in targets]
    kinds = {"Missing": missing, "Unexpected": unexpected} if strict else {}
    faults = [f"{kind} key(s) in state_dict: {keys}" for kind, keys in kinds.items() if keys]
    writes = []
    with tracking(False):
        for key, target in targets.items():
            if key not in given:
                continue
            try:
                value = Tensor(given[key], target.dtype).to_device(target.device)
            except (TypeError, ValueError) as error:
                faults.append(f"{key} is not a tensor of numbers: {error}")
                continue
            if value.shape != target.shape:
                faults.append(
                    f"size mismatch for {key}: the state has shape {value.shape}, "
                    f"and the model has {target.shape}"
                )
            writes.append((target, value))
        if faults:
            heading = f"Error(s) in loading state_dict for {owner}, which is unchanged:"
            raise RuntimeError("\n\t".join([heading, *faults]))
        for target, value in writes:
            target[...] = value
    return IncompatibleKeys(missing, unexpected)


def convert(tensor: Tensor, dtype: dtypes.DType | None, device: Any) -> None:
    """Move a tensor and its gradient. Only floats change their dtype."""
    present = node_of(tensor).dtype
    if dtype is None or present.kind not in "fc":
        dtype = present
    moved = tensor if device is None else Tensor.to_device(tensor, device)
    if moved is tensor and dtype is present:
        return
    refuse_in_jit("it converts a module; do that before the call")
    is_tracked = tensor.requires_grad and tensor.is_leaf
    with tracking(False):
        value = copy(node_of(Tensor(moved.detach(), dtype)))
    tensor._base, tensor._node = None, value
    tensor.requires_grad_(is_tracked)
    if tensor.grad is not None:
        convert(tensor.grad, dtype, device)


class RemovableHandle:
    """A registered hook. `remove()`, or the end of a `with` block, takes it off its module."""

    def __init__(
        self, hooks: list["RemovableHandle"], hook: Callable[..., Any], first: bool, named: bool
    ) -> None:
        self._hooks, self._hook, self._takes_options = hooks, hook, named
        hooks.insert(0 if first else len(hooks), self)

    def remove(self) -> None:
        """Take the hook off its module, if it is still on."""
        if self in self._hooks:
            self._hooks.remove(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def _before(self, module: Any, args: Any, options: Any) -> Any:
        """The arguments that `forward` is to get."""
        if self._takes_options:
            return self._hook(module, args, options) or (args, options)
        changed = self._hook(module, args)
        if changed is None:
            return args, options
        return changed if isinstance(changed, tuple) else (changed,), options

    def _after(self, module: Any, args: Any, options: Any, result: Any) -> Any:
        """The result that the caller is to get."""
        given = (args, options) if self._takes_options else (args,)
        changed = self._hook(module, *given, result)
        return result if changed is None else changed


class Module(Model):
    """A part of a model. Subclass it, assign layers and parameters to it, and write `forward`."""

    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Any]
    _training: bool
    _unsaved: set[str]
    _pre_hooks: list[RemovableHandle]
    _hooks: list[RemovableHandle]

    def __init__(self) -> None:
        vars(self).update({table: Table() for table in _TABLES})
        vars(self).update(_unsaved=set(), _pre_hooks=Items(), _hooks=Items(), _training=True)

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
            if name != "training" and own.get(name, own) is not value:
                edits.note()
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        for table in _TABLES:
            if name in vars(self)[table]:
                del vars(self)[table][name]
                return
        edits.note()
        object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        names = [*super().__dir__(), *self._parameters, *self._buffers, *self._modules]
        return [name for name in names if name.isidentifier()]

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
        return bool(self._training)

    @training.setter
    def training(self, mode: bool) -> None:
        self._training = mode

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
        dtype = dtypes.optional_dtype(dtype)
        if dtype is not None and dtype.kind not in "fc":
            raise DTypeError(f"to: a module takes only float dtypes, got {dtype}")
        for tensor in (*self.parameters(), *self.buffers()):
            convert(tensor, dtype, device)
        return self

    def half(self) -> Self:
        """Convert every float to float16."""
        return self.to(dtype=dtypes.float16)

    def bfloat16(self) -> Self:
        """Convert every float to bfloat16."""
        return self.to(dtype=dtypes.bfloat16)

    def float(self) -> Self:
        """Convert every float to float32."""
        return self.to(dtype=dtypes.float32)

    def double(self) -> Self:
        """Convert every float to float64, which a GPU emulates slowly."""
        return self.to(dtype=dtypes.float64)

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
    ) -> IncompatibleKeys:
        """Copy in tensors or arrays. A wrong key or shape raises before anything has changed."""
        targets = Module.state_dict(self, keep_vars=True)
        return load(type(self).__name__, targets, state_dict, strict)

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
        dtypes.as_dtype(value)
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
