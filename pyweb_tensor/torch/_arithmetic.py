"""Arithmetic under PyTorch's promotion, in which int64 does not turn float32 into float64."""

# mypy: disable-error-code="override, assignment"

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeAlias

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import defaults
from pyweb_tensor._src.graph.functions.power import power
from pyweb_tensor._src.graph.node import Node, binary, unary
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.torch._base import TensorBase, created
from pyweb_tensor.torch._names import missing

Method: TypeAlias = Callable[..., Any]


def _operator(name: str, build: Callable[..., Node] | None = None) -> Method:
    """The method of `Tensor` under PyTorch's rules.

    They agree on floats of one dtype, which therefore skip them. `build` spares a call.
    """
    inherited = getattr(Tensor, name)

    @wraps(inherited)
    def method(self: Tensor, other: Any) -> Any:
        if (a := node_of(self)).dtype.kind == "f" and a.dtype.itemsize > 2:
            b = node_of(other) if isinstance(other, Tensor) else other
            if b.dtype is a.dtype if type(b) is Node else type(b) in (int, float):
                return self._wrap(build(a, b)) if build else inherited(self, other)
        return defaults.of_torch.call(inherited, self, other)

    return method


def _function(op: ops.Elementwise) -> Method:
    def method(self: Tensor) -> Any:
        x = node_of(self)
        return self._wrap(
            unary(op, x) if x.dtype.kind == "f" else defaults.of_torch.call(unary, op, x)
        )

    method.__doc__ = getattr(Tensor, op.name).__doc__
    return method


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
# Those that also work in place, with `_` after the name.
_IN_PLACE = frozenset(
    f"""{_ELEMENTWISE} abs add addcdiv addcmul ceil clamp clip cos cumsum div exp floor lerp log
    masked_fill mul nan_to_num neg pow reciprocal relu round rsqrt scatter scatter_add sigmoid sign
    sin sqrt sub tanh tril triu""".split()
)


class Arithmetic(TensorBase):
    __slots__ = ()

    __add__ = _operator("__add__", partial(binary, ops.ADD))
    __sub__ = _operator("__sub__", partial(binary, ops.SUBTRACT))
    __mul__ = _operator("__mul__", partial(binary, ops.MULTIPLY))
    __rmul__ = _operator("__rmul__", partial(binary, ops.MULTIPLY))
    __truediv__ = _operator("__truediv__", partial(binary, ops.DIVIDE))
    __pow__ = _operator("__pow__", power)
    exp, log, sqrt = _function(ops.EXP), _function(ops.LOG), _function(ops.SQRT)
    sin, cos = _function(ops.SIN), _function(ops.COS)
    tanh, sigmoid = _function(ops.TANH), _function(ops.SIGMOID)

    def __getattr__(self, name: str) -> Any:
        if name in BORROWED:
            return partial(defaults.of_torch.call, getattr(pw, BORROWED[name]), self)
        if name.endswith("_") and name[:-1] in _IN_PLACE:
            method = getattr(self, name[:-1])
            return lambda *args, **options: self._receive(name, node_of(method(*args, **options)))
        missing("torch.Tensor", name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *BORROWED, *(f"{name}_" for name in _IN_PLACE)]

    def new_full(self, size: Any, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Any:
        """One value throughout, by default with this tensor's dtype and device."""
        place = self.device if device is None else device
        return created(node_of(pw.full(size, fill_value, dtype or self.dtype)), place)

    def new_zeros(self, *size: Any, **options: Any) -> Any:
        """`new_full` of zeros."""
        return self.new_full(size[0] if len(size) == 1 else size, 0, **options)

    def new_ones(self, *size: Any, **options: Any) -> Any:
        """`new_full` of ones."""
        return self.new_zeros(*size, **options).fill_(1)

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


_OTHERS = """
    __radd__ __iadd__ __rsub__ __isub__ __imul__ __rtruediv__ __itruediv__ __floordiv__
    __rfloordiv__ __ifloordiv__ __mod__ __rmod__ __imod__ __rpow__ __ipow__
    __eq__ __ne__ __lt__ __le__ __gt__ __ge__ maximum minimum
"""
for _name in _OTHERS.split():
    setattr(Arithmetic, _name, _operator(_name))
