"""Lists and dicts whose items count as parts of a model."""

from typing import Any

from pyweb_tensor import nn
from pyweb_tensor.torch.nn.modules.module import Module


class ModuleDict(nn.ModuleDict, Module): ...


class ModuleList(nn.ModuleList, Module): ...


class ParameterDict(nn.ParameterDict, Module):
    def _pw_summary(self, param: Any) -> str:
        return super()._pw_summary(param).replace(str(param.dtype), param.type(), 1)


class ParameterList(nn.ParameterList, Module): ...


class Sequential(nn.Sequential, Module): ...


class Container(Module):
    """A module whose children are given by name."""

    def __init__(self, **kwargs: Module) -> None:
        super().__init__()
        for name, module in kwargs.items():
            self.add_module(name, module)
