"""`Parameter`."""

from copy import deepcopy
from typing import Any, Self

from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor.nn._module import Parameter as PlainParameter
from pyweb_tensor.torch._base import created
from pyweb_tensor.torch._conversions import as_tensor
from pyweb_tensor.torch._tensors import Tensor


class Parameter(Tensor, PlainParameter):
    """A leaf that shares the elements of `data`, and that a module lists in `parameters()`.

    Ops on it and views of it give plain tensors.
    """

    _public_name = "torch.nn.parameter.Parameter"
    _result_class = Tensor
    _wrap_on_cpu = Tensor._wrap_on_cpu

    def __new__(cls, data: Any = None, requires_grad: bool = True) -> Self:
        given = Tensor() if data is None else as_tensor(data)
        made: Self = Tensor._make_subclass(cls, given, requires_grad)
        return made

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        values = created(node_of(self), self.device)
        twin: Self = Tensor._make_subclass(type(self), values, self.requires_grad)
        memo[id(self)] = twin
        vars(twin).update(deepcopy(vars(self), memo))
        return twin

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"
