"""`Parameter`, and moving a module's tensors so that optimizers still hold the right ones."""

from functools import singledispatch
from typing import Any, ClassVar, Self

from pyweb_tensor._src.api.creation import zeros
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.functions.views import copy, untracked
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.view import View
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor
from pyweb_tensor._src.tensor.typing import ArrayLike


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


@singledispatch
def converted(tensor: Any, device: Any, dtype: DType | None) -> Any:
    """The tensor on a device and in a dtype, where those are given. Itself, if it matches."""
    moved = tensor if device is None else Tensor.to_device(tensor, device)
    return moved if dtype is None or moved.dtype == dtype else Tensor(moved.detach(), dtype)


@singledispatch
def rebind(tensor: Any, value: Any) -> None:
    """Give a leaf another's values, dtype and device."""
    is_tracked = tensor.requires_grad
    tensor._base, tensor._node = None, copy(untracked(node_of(value)))
    tensor.requires_grad_(is_tracked)
