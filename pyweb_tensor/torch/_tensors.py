"""The tensor with PyTorch's meanings."""

# mypy: disable-error-code="override, assignment"

import re
from collections.abc import Coroutine
from functools import partial
from typing import Any
from weakref import WeakValueDictionary, ref

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import Array, as_dtype, defaults
from pyweb_tensor._src.graph.functions.views import copy, untracked
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.graph.view import Detached
from pyweb_tensor._src.tensor import readback
from pyweb_tensor._src.tensor.device import Device
from pyweb_tensor._src.tensor.dialects import add_dialect
from pyweb_tensor._src.tensor.handle import base_of, layout_of, node_of, owner_of
from pyweb_tensor._src.transforms.effects import depends_on
from pyweb_tensor.nn import init
from pyweb_tensor.torch import cuda
from pyweb_tensor.torch._arithmetic import Arithmetic
from pyweb_tensor.torch._methods import Methods, Size
from pyweb_tensor.torch._names import missing

# Methods that are the function of `pw` with that name. The first lot also work in place.
_ELEMENTWISE = """
    acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_not bitwise_or bitwise_xor cosh
    deg2rad exp2 expm1 floor_divide fmod hypot log1p log2 log10 logical_and logical_not logical_or
    logical_xor rad2deg remainder sinh square tan trunc
"""
_OTHERS = "allclose broadcast_to isclose isfinite isinf isnan kron logaddexp moveaxis outer"
BORROWED = {name: name for name in f"{_ELEMENTWISE} {_OTHERS}".split()} | {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "movedim": "moveaxis",
}
_CASTS = {
    "bool": pw.bool,
    "byte": pw.uint8,
    "char": pw.int8,
    "short": pw.int16,
    "int": pw.int32,
    "long": pw.int64,
    "half": pw.float16,
    "bfloat16": pw.bfloat16,
    "float": pw.float32,
    "double": pw.float64,
}
# Those that also work in place, with `_` after the name.
_IN_PLACE = frozenset(
    f"""{_ELEMENTWISE} abs add addcdiv addcmul ceil clamp clip cos cumsum div exp floor lerp log
    masked_fill mul nan_to_num neg pow reciprocal relu round rsqrt scatter scatter_add sigmoid sign
    sin sqrt sub tanh tril triu""".split()
)
# What `data` has given out. Assigning to `data` must leave those with the values that they had.
_data_views: WeakValueDictionary[int, "Tensor"] = WeakValueDictionary()


def _data_views_of(owner: Any) -> list[Any]:
    return [view for view in _data_views.values() if view._base is owner]


class Tensor(Arithmetic, Methods):
    """A `pw.Tensor` with PyTorch's meanings."""

    __slots__ = ()

    _is_scalar = False  # In-place operators change a 0-d tensor too.
    __hash__ = object.__hash__

    def __init__(self, *data: Any, dtype: Any = None) -> None:
        if len(data) == 1 and isinstance(data[0], pw.Tensor):
            dtype = dtype or data[0].dtype
        if len(data) != 1 or isinstance(data[0], (int, np.integer, Size)):
            data = (pw.zeros(data[0] if len(data) == 1 else data or 0),)
        super().__init__(data[0], dtype or defaults.real)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in BORROWED:
            return partial(defaults.of_torch.call, getattr(pw, BORROWED[name]), self)
        if name in _CASTS:
            return partial(self.to, _CASTS[name])
        if name.endswith("_") and name[:-1] in _IN_PLACE:
            method = getattr(self, name[:-1])
            return lambda *args, **options: self._receive(name, node_of(method(*args, **options)))
        missing("torch.Tensor", name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *BORROWED, *_CASTS, *(f"{name}_" for name in _IN_PLACE)]

    @property
    def data(self) -> Any:
        """A view through which no gradient flows. To await the values, use `numpy_async`."""
        view = self._viewed(Detached(*layout_of(self)))
        _data_views[id(view)] = view
        return view

    @data.setter
    def data(self, value: "Tensor") -> None:
        if not isinstance(value, pw.Tensor):
            raise TypeError(f"data: has to be a tensor, got a {type(value).__name__}")
        if value._base is base_of(self) and layout_of(value) == layout_of(self):
            return  # `x.data -= y` has already written.
        fits = (value.shape, value.dtype) == (self.shape, self.dtype)
        if not fits and (is_recording() or not self.is_leaf):
            raise RuntimeError("data: only a leaf, outside jit, can get another shape or dtype")
        if is_recording():  # A replay could not part the tensor from a view taken before the call.
            weak = ref(self)
            depends_on(lambda: not is_recording() and bool(_data_views_of(weak())))
        if earlier := _data_views_of(self):
            before = self.detach().copy()
            for view in earlier:
                view._base = before
        if fits:
            self.data[...] = value.detach()
            return
        is_tracked = self.requires_grad
        self._base, self._node, self.grad = None, copy(untracked(node_of(value))), None
        self.requires_grad_(is_tracked)

    def numpy_async(self) -> Coroutine[Any, Any, Array]:
        """Await the values as a NumPy array. This works on every host."""
        return super().data()

    @property
    def grad_fn(self) -> Any:
        """`None` for a leaf, or else an object that stands for the op which made it."""
        return None if self.is_leaf else owner_of(self)._node.tape

    @property
    def device(self) -> cuda.device:
        return cuda.device(super().device)

    @property
    def is_cuda(self) -> bool:
        """Whether it is on a GPU."""
        return self.device.type == "cuda"

    def is_floating_point(self) -> bool:
        """Whether the dtype is a real float."""
        return self.dtype.kind == "f"

    def to(
        self,
        *targets: Any,
        dtype: Any = None,
        device: Any = None,
        non_blocking: bool = False,
        copy: bool = False,
    ) -> Any:
        """The tensor in a dtype, on a device, or with those of another. Itself, if it matches."""
        for target in targets:
            if isinstance(target, pw.Tensor):
                dtype, device = target.dtype, target.device
            elif isinstance(target, (str, Device)) or type(target) is int:
                device = target
            elif target is not None:
                dtype = as_dtype(target)
        place = cuda.checked(device)
        moved = self if place is None else self.to_device(place)
        return moved.astype(dtype or self.dtype, copy=copy)

    def cpu(self) -> Any:
        """The tensor itself: `numpy` and `item` read from any device."""
        return self

    def cuda(self, device: Any = None, non_blocking: bool = False) -> Any:
        """The tensor on the GPU."""
        return self.to("cuda" if device is None else device)

    def type(self, dtype: Any) -> Any:
        """The tensor in a dtype, or in that of a constructor such as `FloatTensor`."""
        return self.to(dtype=getattr(dtype, "keywords", {}).get("dtype", dtype))

    def type_as(self, other: pw.Tensor) -> Any:
        """The tensor with the dtype and device of `other`."""
        return self.to(other)

    def clone(self) -> Any:
        """A copy, through which gradients flow."""
        return self.copy()

    def new_full(self, size: Any, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Any:
        """One value throughout, by default with this tensor's dtype and device."""
        place = cuda.checked(device) or self.device
        return self._wrap(node_of(pw.full(size, fill_value, dtype or self.dtype, device=place)))

    def new_zeros(self, *size: Any, **options: Any) -> Any:
        """`new_full` of zeros."""
        return self.new_full(size[0] if len(size) == 1 else size, 0, **options)

    def new_ones(self, *size: Any, **options: Any) -> Any:
        """`new_full` of ones."""
        return self.new_zeros(*size, **options).fill_(1)

    def copy_(self, src: Any, non_blocking: bool = False) -> Any:
        """Write `src`, broadcast and converted, to every element."""
        self[...] = src
        return self

    def fill_(self, value: Any) -> Any:
        """Set every element to `value`."""
        return self.copy_(value)

    def zero_(self) -> Any:
        """Set every element to zero."""
        return self.copy_(0)

    def normal_(self, mean: float = 0, std: float = 1, *, generator: Any = None) -> Any:
        """Fill with normal values."""
        return self.copy_(init.normal_(pw.empty_like(self), mean, std, generator))

    def uniform_(self, a: float = 0, b: float = 1, *, generator: Any = None) -> Any:
        """Fill with uniform values between `a` and `b`."""
        return self.copy_(init.uniform_(pw.empty_like(self), a, b, generator))

    def add(self, other: Any, *, alpha: Any = None) -> Any:
        """`self + alpha * other`."""
        return self + (other if alpha is None else alpha * other)

    def sub(self, other: Any, *, alpha: Any = None) -> Any:
        """`self - alpha * other`."""
        return self - (other if alpha is None else alpha * other)

    def div(self, other: Any, *, rounding_mode: str | None = None) -> Any:
        """`self / other`, which `"floor"` rounds down and `"trunc"` towards zero."""
        if rounding_mode not in (None, "floor", "trunc"):
            raise ValueError(f"div: rounding_mode is {rounding_mode!r}; use 'floor' or 'trunc'")
        if rounding_mode == "floor":
            return self // other
        if rounding_mode and pw.result_type(self, other).kind != "f":
            return (self - self.fmod(other)) // other
        return (self / other).trunc() if rounding_mode else self / other

    def addcmul(self, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Any:
        """`self + value * tensor1 * tensor2`."""
        return self + value * tensor1 * tensor2

    def addcdiv(self, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Any:
        """`self + value * tensor1 / tensor2`."""
        return self + value * tensor1 / tensor2

    def lerp(self, end: Any, weight: Any) -> Any:
        """`self + weight * (end - self)`."""
        return self + weight * (end - self)

    def rsqrt(self) -> Any:
        """`1 / sqrt(self)`."""
        return 1 / self.sqrt()

    def reciprocal(self) -> Any:
        """`1 / self`, in floats."""
        return 1 / self

    def sign(self) -> Any:
        """-1, 0 or 1. That of NaN is 0."""
        return pw.sign(self.masked_fill(self.isnan(), 0))

    def nan_to_num(self, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
        """The values with NaN and the infinities replaced."""
        return pw.nan_to_num(self, nan=0.0 if nan is None else nan, posinf=posinf, neginf=neginf)

    def clamp(self, min: Any = None, max: Any = None) -> Any:
        """The values limited to a range."""
        return pw.clip(self, min, max)

    def where(self, condition: Any, other: Any) -> Any:
        """This tensor where `condition` holds, and `other` elsewhere."""
        return pw.where(condition, self, other)

    def equal(self, other: Any) -> bool:
        """Whether the shapes and all the values are the same. It waits for the device."""
        return bool(pw.array_equal(self, other))

    def _product(self, name: str, other: Any, *ranks: int) -> Any:
        if (self.ndim, other.ndim) != ranks:
            raise pw.ShapeError(
                f"{name}: needs {ranks} dimensions, got {self.shape} and {other.shape}; use matmul"
            )
        return self @ other

    def dot(self, other: Any) -> Any:
        """The product of two vectors."""
        return self._product("dot", other, 1, 1)

    def mv(self, vec: Any) -> Any:
        """The product of a matrix and a vector."""
        return self._product("mv", vec, 2, 1)

    def mm(self, mat2: Any) -> Any:
        """The product of two matrices."""
        return self._product("mm", mat2, 2, 2)

    def bmm(self, mat2: Any) -> Any:
        """The products of two batches of matrices."""
        return self._product("bmm", mat2, 3, 3)

    def trace(self) -> Any:
        """The sum along a matrix's diagonal."""
        if self.ndim != 2:
            raise pw.ShapeError(f"trace: needs a matrix, got {self.shape}")
        return self.diagonal().sum()

    def put(self, *args: Any, **options: Any) -> Any:
        """NumPy's writes in place and PyTorch's does not, so this one raises."""
        missing("torch.Tensor", "put")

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
            text += f", dtype=torch.{self.dtype}"
        if self.requires_grad:
            text += ", requires_grad=True" if self.is_leaf else ", grad_fn=<Backward>"
        return f"tensor({text})"

    def __str__(self) -> str:
        return repr(self)


add_dialect(Tensor)
