"""Modules whose tensors have PyTorch's meanings."""

from functools import cache, wraps
from typing import Any, Self

from pyweb_tensor import nn
from pyweb_tensor._src.tensor.dialects import recast
from pyweb_tensor.torch._devices import checked
from pyweb_tensor.torch._parameter import Parameter as Parameter
from pyweb_tensor.torch._tensors import Tensor


class Module(nn.Module):
    """A part of a model. Members from `pw.nn` take on PyTorch's meanings when they join it."""

    def _register(self, table: dict[str, Any], name: str, value: Any, kind: type) -> None:
        super()._register(table, name, _adopt(value), kind)

    def to(self, device: Any = None, dtype: Any = None, non_blocking: bool = False) -> Self:
        """Move to a device, a float dtype or those of a tensor."""
        return super().to(checked(device) if isinstance(device, (str, int)) else device, dtype)

    def cpu(self) -> Self:
        """The module itself: `numpy` and `save` read from any device."""
        return self

    def cuda(self, device: Any = None) -> Self:
        """Move to the GPU."""
        return self.to("cuda" if device is None else device)


def _adopt(member: Any) -> Any:
    if type(member) is nn.Parameter:
        return Parameter(member, member.requires_grad)
    if isinstance(member, nn.Module) and type(member).__module__.startswith(nn.__name__):
        member.__class__ = counterpart(type(member))  # type: ignore[arg-type]
        for table in (member._parameters, member._buffers, member._modules):
            for name, inner in table.items():
                setattr(member, name, _adopt(inner))
    return recast(member, Tensor)


@cache
def counterpart(layer: Any) -> Any:
    """The subclass of a layer of `pw.nn` that is also a `Module` here."""

    @wraps(layer.__init__)
    def __init__(self: Module, *args: Any, **options: Any) -> None:
        if "device" in options:
            options["device"] = checked(options["device"])
        layer.__init__(self, *args, **options)

    members = {"__init__": __init__, "__module__": __package__, "__doc__": layer.__doc__}
    return Module if layer is nn.Module else type(layer.__name__, (layer, Module), members)
