"""`Module`, and the hooks that apply to every module."""

import sys
from functools import partial
from typing import Any, Self

from pyweb_tensor import nn, torch
from pyweb_tensor._src.graph.dtypes import DType, optional_dtype
from pyweb_tensor._src.graph.node import constant
from pyweb_tensor._src.graph.shapes import as_ints
from pyweb_tensor._src.tensor.device import Device
from pyweb_tensor._src.tensor.tensor import Tensor as PlainTensor
from pyweb_tensor.nn import _hooks
from pyweb_tensor.nn._hooks import Hook, RemovableHandle, register
from pyweb_tensor.nn._module import Settings
from pyweb_tensor.nn._parameter import converted, rebind
from pyweb_tensor.nn._state import EXTRA_STATE, IncompatibleKeys, load
from pyweb_tensor.torch._base import created
from pyweb_tensor.torch._devices import checked
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch._tensors import Tensor

_IncompatibleKeys, _EXTRA_STATE_KEY_SUFFIX = IncompatibleKeys, EXTRA_STATE
_global_forward_pre_hooks, _global_forward_hooks = _hooks.global_forward_pre, _hooks.global_forward
_global_backward_pre_hooks = _hooks.global_backward_pre
_global_backward_hooks = _hooks.global_backward


@converted.register
def _(tensor: Tensor, device: Any, dtype: DType | None) -> Any:
    return tensor.to(device=device, dtype=dtype)


@rebind.register
def _(tensor: Tensor, value: Any) -> None:
    tensor.data = value


class Module(nn.Module):
    """A part of a model. Subclass it, assign layers and parameters to it, and write `forward`."""

    dump_patches = False
    _pw_nn = sys.modules["pyweb_tensor.torch.nn"]

    def _pw_zeros(self, shape: Any, device: Any, dtype: Any) -> Any:
        sizes = as_ints(type(self).__name__, shape)
        if min(sizes, default=0) < 0:
            raise RuntimeError(f"{type(self).__name__}: a size cannot be negative, got {sizes}")
        plain = optional_dtype(dtype or torch.get_default_dtype())
        return created(constant(0, plain, sizes), device)  # type: ignore[arg-type]

    def load_state_dict(
        self, state_dict: Any, strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy in tensors, or with `assign` use them. What fits loads even if the rest raises."""
        return load(self, state_dict, strict, assign)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Move to a device, a float dtype or those of a tensor. Memory formats change no values."""
        device, dtype = kwargs.get("device"), kwargs.get("dtype")
        if unknown := kwargs.keys() - {
            "device",
            "dtype",
            "tensor",
            "non_blocking",
            "memory_format",
        }:
            raise TypeError(f"to: unexpected keyword(s) {sorted(unknown)}")
        for target in (*args, kwargs.get("tensor")):
            if isinstance(target, PlainTensor):
                device, dtype = target.device, target.dtype
            elif target is None or isinstance(target, bool):
                continue
            elif isinstance(target, (str, int, Device)):
                device = target
            else:
                dtype = target
        return super().to(checked(device), dtype)

    def cpu(self) -> Self:
        """Move to `"cpu"`."""
        return self._apply(partial(converted, device=checked("cpu"), dtype=None))

    def cuda(self, device: Any = None) -> Self:
        """Move to `"cuda"`."""
        place = checked("cuda" if device is None else device)
        return self._apply(partial(converted, device=place, dtype=None))

    def type(self, dst_type: Any) -> Self:
        """Convert every tensor, of whatever kind, as `Tensor.type` does."""
        return self._apply(lambda x: x.type(dst_type))

    def to_empty(self, *, device: Any, recurse: bool = True) -> Self:
        """Move to a device without the values, as from `"meta"`."""
        return self._apply(lambda x: self._pw_zeros(x.shape, device, x.dtype), recurse)

    def share_memory(self) -> Self:
        """The module itself: there are no other processes to share it with."""
        return self

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Make calls of this module go through `torch.compile`."""
        self._compiled_call_impl = torch.compile(self._call_impl, *args, **kwargs)

    def register_backward_hook(self, hook: Hook) -> RemovableHandle:
        """`register_full_backward_hook`: `grad_input` is the module's, not that of its last op."""
        return self.register_full_backward_hook(hook)


class Layer(Settings, Module):
    """A module whose `repr` follows a template."""


def register_module_forward_pre_hook(hook: Hook) -> RemovableHandle:
    """`register_forward_pre_hook`, for every module."""
    return register(_hooks.global_forward_pre, hook)


def register_module_forward_hook(
    hook: Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """`register_forward_hook`, for every module."""
    marks = (_hooks.global_with_kwargs, with_kwargs), (_hooks.global_always_called, always_call)
    return register(_hooks.global_forward, hook, False, *marks)


def register_module_full_backward_pre_hook(hook: Hook) -> RemovableHandle:
    """`register_full_backward_pre_hook`, for every module."""
    return register(_hooks.global_backward_pre, hook)


def register_module_full_backward_hook(hook: Hook) -> RemovableHandle:
    """`register_full_backward_hook`, for every module."""
    return register(_hooks.global_backward, hook)


register_module_backward_hook = register_module_full_backward_hook


def register_module_parameter_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, param)` as any parameter is added. It may return another."""
    return register(_hooks.global_registration["_parameters"], hook)


def register_module_buffer_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, buffer)` as any buffer is added. It may return another."""
    return register(_hooks.global_registration["_buffers"], hook)


def register_module_module_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, child)` as any child is added. It may return another."""
    return register(_hooks.global_registration["_modules"], hook)


__getattr__ = partial(missing, "torch.nn.modules.module")
