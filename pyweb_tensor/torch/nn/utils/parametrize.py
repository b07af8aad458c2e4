"""Tensors of a module that are computed from others whenever they are read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from pyweb_tensor import torch
from pyweb_tensor._src.transforms.effects import Table
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch._parameter import Parameter
from pyweb_tensor.torch._tensors import Tensor
from pyweb_tensor.torch.nn.modules.container import ModuleDict, ModuleList
from pyweb_tensor.torch.nn.modules.module import Module

_cache: ContextVar[dict[Module, Any] | None] = ContextVar("parametrizations", default=None)


@contextmanager
def cached() -> Iterator[None]:
    """In this block, each parametrized tensor is computed once."""
    token = _cache.set({} if (outer := _cache.get()) is None else outer)
    try:
        yield
    finally:
        _cache.reset(token)


class ParametrizationList(ModuleList):
    """The `original` of a tensor, or `original0`, `original1`..., and the modules that use it."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        super().__init__(modules)
        self.unsafe, before = unsafe, (original.shape, original.dtype)
        sources = self._pw_inverse(original, is_needed=False)
        self.is_tensor = isinstance(sources, Tensor)
        self.ntensors = 1 if self.is_tensor else len(sources)
        is_parameter = isinstance(original, Parameter)
        if self.is_tensor:
            original.data = sources
            _register(self, "original", original)
        for at, source in enumerate(() if self.is_tensor else sources):
            source = source.detach().clone()
            source = Parameter(source, original.requires_grad) if is_parameter else source
            _register(self, f"original{at}", source)
        if not unsafe:
            _check(self(), *before)

    def _pw_sources(self) -> list[Any]:
        names = [""] if self.is_tensor else range(self.ntensors)
        return [getattr(self, f"original{name}") for name in names]

    def _pw_inverse(self, value: Any, is_needed: bool) -> Any:
        with torch.no_grad():
            for module in reversed(self):
                try:
                    value = getattr(module, "right_inverse", _no_inverse)(value)
                except NotImplementedError:
                    if is_needed:
                        raise
        return value

    def right_inverse(self, value: Tensor) -> None:
        """Set the originals so that they give `value`."""
        found = self._pw_inverse(value, is_needed=True)
        for source, new in zip(
            self._pw_sources(), [found] if self.is_tensor else found, strict=True
        ):
            source.data = new

    def forward(self) -> Any:
        first, *others = self
        value = first(*self._pw_sources())
        for module in others:
            value = module(value)
        return value

    def _pw_value(self) -> Any:
        if (known := _cache.get()) is None:
            return self()
        if self not in known:
            known[self] = self()
        return known[self]


def _no_inverse(value: Any) -> Any:
    raise NotImplementedError("to assign to a tensor, its parametrizations need right_inverse")


def _register(module: Module, name: str, tensor: Tensor) -> None:
    if isinstance(tensor, Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)


def _check(value: Tensor, shape: Any, dtype: Any) -> None:
    if (value.shape, value.dtype) != (shape, dtype):
        raise ValueError(
            f"a parametrization turns {dtype} {shape} into {value.dtype} {value.shape}; "
            "pass unsafe=True if that is meant"
        )


def register_parametrization(
    module: Any, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> Any:
    """Make a parameter or a buffer the result of a module that is applied to it."""
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            value = getattr(module, tensor_name)
            _check(parametrization(value), value.shape, value.dtype)
        module.parametrizations[tensor_name].append(parametrization).unsafe |= unsafe
        return module
    if tensor_name not in module._parameters and tensor_name not in module._buffers:
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {tensor_name!r}")
    steps = ParametrizationList([parametrization], getattr(module, tensor_name), unsafe)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations, module._pw_computed = ModuleDict(), Table()
    module.parametrizations[tensor_name] = module._pw_computed[tensor_name] = steps
    return module


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether this tensor of the module, or else any, is parametrized."""
    names = vars(module).get("_pw_computed", ())
    return bool(names) if tensor_name is None else tensor_name in names


def remove_parametrizations(module: Any, tensor_name: str, leave_parametrized: bool = True) -> Any:
    """Make a tensor plain again, with the value that it has, or else with its original's."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{type(module).__name__} has no parametrization of {tensor_name!r}")
    steps = module.parametrizations[tensor_name]
    if steps.is_tensor:
        tensor = steps.original
        if leave_parametrized:
            tensor.data = steps().detach()
    elif leave_parametrized:
        tensor = Parameter(value.detach()) if (value := steps()).requires_grad else value
    else:
        raise ValueError(f"{tensor_name!r} has several originals; pass leave_parametrized=True")
    del module.parametrizations[tensor_name], module._pw_computed[tensor_name]
    if not is_parametrized(module):
        del module.parametrizations, module._pw_computed
    _register(module, tensor_name, tensor)
    return module


def type_before_parametrizations(module: Module) -> type:
    """The module's class, which no parametrization changes."""
    return type(module)


__getattr__ = partial(missing, "torch.nn.utils.parametrize")
