"""`Tensor`, put together from the classes that hold its methods, and its typed constructors."""

# mypy: disable-error-code="override, assignment"

import re
from functools import partial
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import defaults, optional_dtype
from pyweb_tensor._src.tensor import readback
from pyweb_tensor._src.tensor.dialects import add_dialect
from pyweb_tensor._src.tensor.handle import node_of, owner_of
from pyweb_tensor.torch import _dtypes
from pyweb_tensor.torch._arithmetic import Arithmetic
from pyweb_tensor.torch._base import Size, TensorBase
from pyweb_tensor.torch._methods import Methods
from pyweb_tensor.torch._random_methods import RandomMethods


class Tensor(Arithmetic, Methods, RandomMethods):
    """A `pw.Tensor` with PyTorch's meanings."""

    def __init__(self, *data: Any, dtype: Any = None) -> None:
        if len(data) == 1 and isinstance(data[0], pw.Tensor):
            dtype = dtype or data[0].dtype
        if len(data) != 1 or isinstance(data[0], (int, np.integer, Size)):
            data = (pw.zeros(data[0] if len(data) == 1 else data or 0),)
        super().__init__(data[0], optional_dtype(dtype) or defaults.of_torch.real)

    @property
    def grad_fn(self) -> Any:
        """`None` for a leaf, or else an object that stands for the op which made it."""
        return None if self.is_leaf else owner_of(self)._node.tape

    def type(self, dtype: Any) -> Any:
        """The tensor in a dtype, or in that of a constructor such as `FloatTensor`."""
        return self.to(dtype=getattr(dtype, "keywords", {}).get("dtype", dtype))

    def __copy__(self) -> Any:
        return self.detach().requires_grad_(self.requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return super().__deepcopy__(memo) if self.is_leaf else self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        _, (values, dtype), state = super().__reduce__()
        return partial(Tensor, dtype=dtype), (values,), state

    def __format__(self, spec: str) -> str:
        return super().__format__(spec) if self.ndim else format(self.item(), spec)

    def __repr__(self) -> str:
        with np.printoptions(precision=4, floatmode="fixed", linewidth=80):
            text = readback.elements(node_of(self), ", ", "tensor(")
        if not re.search(r"\.(?!0000(?!e))\d", text):
            text = text.replace(".0000", ".")
        if self.dtype not in (defaults.real, pw.int64, pw.bool):
            text += f", dtype={self.dtype}"
        if self.requires_grad:
            text += ", requires_grad=True" if self.is_leaf else ", grad_fn=<Backward>"
        return f"tensor({text})"

    def __str__(self) -> str:
        return repr(self)


add_dialect(Tensor)
TensorBase._dialect = Tensor

BFloat16Tensor = partial(Tensor, dtype=_dtypes.bfloat16)
BoolTensor = partial(Tensor, dtype=_dtypes.bool)
ByteTensor = partial(Tensor, dtype=_dtypes.uint8)
CharTensor = partial(Tensor, dtype=_dtypes.int8)
DoubleTensor = partial(Tensor, dtype=_dtypes.double)
FloatTensor = partial(Tensor, dtype=_dtypes.float)
HalfTensor = partial(Tensor, dtype=_dtypes.half)
IntTensor = partial(Tensor, dtype=_dtypes.int)
LongTensor = partial(Tensor, dtype=_dtypes.long)
ShortTensor = partial(Tensor, dtype=_dtypes.short)
