"""`Tensor`, put together from the classes that hold its methods, and its typed constructors."""

# mypy: disable-error-code="override, assignment"

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from pyweb_tensor._src.graph.dtypes import as_dtype, defaults
from pyweb_tensor._src.graph.node import constant
from pyweb_tensor._src.graph.shapes import as_shape
from pyweb_tensor._src.tensor.dialects import add_dialect
from pyweb_tensor._src.tensor.handle import layout_of, node_of, to_node
from pyweb_tensor._src.tensor.tensor import Tensor as PlainTensor
from pyweb_tensor._src.transforms.stand_ins import StandIn
from pyweb_tensor.torch import _dtypes
from pyweb_tensor.torch._base import Size, TensorBase, created, wrap
from pyweb_tensor.torch._gradients import Gradients
from pyweb_tensor.torch._interop import Interop, as_numbers
from pyweb_tensor.torch._methods import Methods
from pyweb_tensor.torch._random_methods import RandomMethods
from pyweb_tensor.torch._sharing import Sharing
from pyweb_tensor.torch._storages import TypedStorage


class Named(type):
    """A class that prints under PyTorch's name, though pickle has to find it under its own."""

    def __repr__(cls) -> str:
        name = vars(cls).get("_public_name")
        return f"<class '{name}'>" if name else super().__repr__()


class Tensor(Interop, Sharing, Gradients, Methods, RandomMethods, metaclass=Named):
    """A `pw.Tensor` with PyTorch's meanings. It is made from data, or from sizes for zeros."""

    _public_name = "torch.Tensor"

    def __new__(cls, *data: Any, dtype: Any = None, device: Any = None) -> Self:
        made: Tensor
        if len(data) == 1 and isinstance(data[0], TypedStorage):
            data = (data[0]._elements(),)
        if len(data) == 1 and isinstance(data[0], PlainTensor) and type(data[0]) is not StandIn:
            made = (
                data[0].as_subclass(Tensor)
                if isinstance(data[0], Tensor)
                else wrap(node_of(data[0]))
            )
            made = made.to(dtype=dtype, device=device)
        else:
            plain = defaults.of_torch.real if dtype is None else as_dtype(dtype)
            if len(data) != 1 or isinstance(data[0], (int, np.integer, Size)):
                value = constant(
                    0, plain, as_shape("Tensor", data[0] if len(data) == 1 else data or 0)
                )
            else:
                value = defaults.of_torch.call(to_node, as_numbers(data[0])[0], plain)
            made = created(value, device or "cpu")
        return made if type(made) is cls else made.as_subclass(cls)

    def __init__(self, *data: Any, **options: Any) -> None:
        """`__new__` has done the work, which is where PyTorch's subclasses expect it."""

    def new(self, *data: Any, device: Any = None) -> Any:
        """The old way to make a tensor of this one's dtype and device, from data or sizes."""
        return Tensor(*data, dtype=self.dtype, device=device or self.device)

    def as_subclass(self, cls: Any) -> Any:
        """A view of the whole tensor, of another class."""
        view = self._viewed(layout_of(self))
        twin = _blank(cls)
        twin._base, twin._view, twin._via = view._base, view._view, getattr(view, "_via", None)
        return twin

    @staticmethod
    def _make_subclass(cls: Any, data: Any, require_grad: bool = False) -> Any:
        """A leaf of this class, which shares the elements of `data`."""
        made = _blank(cls)
        made._base, made._node = None, constant(0, node_of(data).dtype)
        made._share(data)
        return made.requires_grad_(require_grad)

    def type(self, dtype: Any = None, non_blocking: bool = False) -> Any:
        """Its type's name; or the tensor in a dtype, or in a type such as `FloatTensor`."""
        if dtype is None:
            name = _TYPE_NAMES.get(self.dtype, str(self.dtype.name).title())
            return f"torch.{'' if self.is_cpu else self.device.type + '.'}{name}Tensor"
        if dtype is Tensor:
            dtype = TYPES[f"torch.{_TYPE_NAMES[_dtypes.get_default_dtype()]}Tensor"]
        if isinstance(dtype, str):
            if dtype not in TYPES:
                raise ValueError(f"type: there is no type {dtype!r}; use one of {[*TYPES]}")
            dtype = TYPES[dtype]
        if isinstance(dtype, _Typed):
            return self.to("cuda" if dtype.is_cuda else "cpu", dtype.dtype)
        return self.to(dtype=dtype)

    def to_sparse(self) -> Any:
        """The elements that are not zero, and their places."""
        from pyweb_tensor.torch.sparse import to_sparse

        return to_sparse(self)

    def _compressed(self, layout: _dtypes.layout, blocksize: Sequence[int] = ()) -> Any:
        from pyweb_tensor.torch._compressed import compressed

        return compressed(self, layout, blocksize)

    def to_sparse_csr(self) -> Any:
        """The matrix with compressed rows."""
        return self._compressed(_dtypes.sparse_csr)

    def to_sparse_csc(self) -> Any:
        """The matrix with compressed columns."""
        return self._compressed(_dtypes.sparse_csc)

    def to_sparse_bsr(self, blocksize: Sequence[int]) -> Any:
        """The matrix with compressed rows of blocks."""
        return self._compressed(_dtypes.sparse_bsr, blocksize)

    def to_sparse_bsc(self, blocksize: Sequence[int]) -> Any:
        """The matrix with compressed columns of blocks."""
        return self._compressed(_dtypes.sparse_bsc, blocksize)

    def __format__(self, spec: str) -> str:
        is_number = not self.ndim and not self.is_meta and type(self) is Tensor
        return (
            format(self.item(), spec)
            if is_number or (spec and self.numel() == 1)
            else object.__format__(self, spec)
        )

    def __repr__(self) -> str:
        from pyweb_tensor.torch._printing import text_of

        return text_of(self)

    def __str__(self) -> str:
        return repr(self)


def _blank(cls: Any) -> Any:
    if hasattr(cls, "__torch_function__"):
        raise NotImplementedError(f"{cls.__name__}: no op here would call its __torch_function__")
    return object.__new__(cls)


add_dialect(Tensor)
TensorBase._dialect = Tensor


class _Typed(Named):
    """The class of `FloatTensor` and the like, whose instances are the tensors of one dtype."""

    dtype: _dtypes.dtype
    is_cuda: bool

    def __call__(cls, *data: Any, device: Any = None) -> Any:
        return Tensor(*data, dtype=cls.dtype, device=device or ("cuda" if cls.is_cuda else None))

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, Tensor) and x.dtype is cls.dtype and x.is_cuda == cls.is_cuda


_TYPE_NAMES = {
    _dtypes.bool: "Bool", _dtypes.uint8: "Byte", _dtypes.int8: "Char", _dtypes.int16: "Short",
    _dtypes.int32: "Int", _dtypes.int64: "Long", _dtypes.float16: "Half",
    _dtypes.bfloat16: "BFloat16", _dtypes.float32: "Float", _dtypes.float64: "Double",
    _dtypes.complex64: "ComplexFloat", _dtypes.complex128: "ComplexDouble",
}  # fmt: skip


def _typed(path: str, dtype: _dtypes.dtype) -> Any:
    members = {"_public_name": path, "dtype": dtype, "is_cuda": ".cuda." in path}
    return _Typed(path.rpartition(".")[2], (), members | {"__doc__": f"A tensor of {dtype}."})


TYPES = {
    (path := f"{package}.{name}Tensor"): _typed(path, dtype)
    for package in ("torch", "torch.cuda")
    for dtype, name in _TYPE_NAMES.items()
}
BFloat16Tensor = TYPES["torch.BFloat16Tensor"]
BoolTensor = TYPES["torch.BoolTensor"]
ByteTensor = TYPES["torch.ByteTensor"]
CharTensor = TYPES["torch.CharTensor"]
DoubleTensor = TYPES["torch.DoubleTensor"]
FloatTensor = TYPES["torch.FloatTensor"]
HalfTensor = TYPES["torch.HalfTensor"]
IntTensor = TYPES["torch.IntTensor"]
LongTensor = TYPES["torch.LongTensor"]
ShortTensor = TYPES["torch.ShortTensor"]
