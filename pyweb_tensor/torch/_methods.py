"""The methods of all the topics, with Python's operators and those that only a tensor has."""

# mypy: disable-error-code="override, assignment"

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import float32
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.power import power
from pyweb_tensor._src.graph.functions.products import autocast_matmul as matrix_product
from pyweb_tensor._src.graph.node import Node, binary
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.symbolic import SymbolicScalar
from pyweb_tensor._src.tensor.dialects import is_on_cuda
from pyweb_tensor._src.tensor.handle import Handle, node_of, to_node
from pyweb_tensor.torch._base import Size as Size, TensorBase  # Released pickles have `Size` here.
from pyweb_tensor.torch._creation import copied, empty, empty_strided, full, like_self, ones, zeros
from pyweb_tensor.torch._devices import device
from pyweb_tensor.torch._matrices import MatrixMethods
from pyweb_tensor.torch._ops import (
    indexing,
    joining,
    pointwise,
    products,
    shapes,
)
from pyweb_tensor.torch._ops.indexing import IndexingMethods
from pyweb_tensor.torch._ops.joining import JoiningMethods
from pyweb_tensor.torch._ops.pointwise import PointwiseMethods
from pyweb_tensor.torch._ops.products import ProductMethods
from pyweb_tensor.torch._ops.reductions import ReductionMethods
from pyweb_tensor.torch._ops.shapes import ShapeMethods
from pyweb_tensor.torch._ops.sorting import SortingMethods
from pyweb_tensor.torch._ops.spectral import SpectralMethods
from pyweb_tensor.torch._ops.table import Number, Tensor, in_place, op

_OPERANDS = (Handle, int, float, complex, np.generic, np.ndarray, SymbolicScalar)

Operator = Callable[[Tensor, Any], Tensor]


def _operator(function: Operator, build: Callable[[Any, Any], Node] | None = None) -> Operator:
    """`build` gives the same for float32, which has no promotion to look at, in fewer calls."""

    def method(self: Tensor, other: Any) -> Tensor:
        if build and (a := node_of(self)).dtype is float32:
            b = node_of(other) if isinstance(other, Handle) else other
            if b.dtype is float32 if type(b) is Node else type(b) in numbers:
                result = self._wrap_on_cpu(build(a, b))
                if device._is_cuda_used and (
                    is_on_cuda(self) or (type(b) is Node and is_on_cuda(other))
                ):
                    result._on_cuda = True
                return result
        return function(self, other) if isinstance(other, _OPERANDS) else NotImplemented

    numbers = () if build is matrix_product else (float, int)
    return method


def _reflected(function: Operator, primitive: ops.Elementwise | None = None) -> Operator:
    def method(self: Tensor, other: Any) -> Tensor:
        if primitive and type(other) in (float, int) and (x := node_of(self)).dtype is float32:
            wrap = self._wrap if device._is_cuda_used else self._wrap_on_cpu
            return wrap(binary(primitive, x.like(other), x))
        if isinstance(other, np.ndarray):
            other = self._wrap(to_node(other))
        return function(other, self) if isinstance(other, _OPERANDS) else NotImplemented

    return method


def _augmented(function: Operator) -> Operator:
    return _operator(in_place(function))


class Methods(
    PointwiseMethods,
    ReductionMethods,
    ShapeMethods,
    JoiningMethods,
    IndexingMethods,
    SortingMethods,
    ProductMethods,
    SpectralMethods,
    MatrixMethods,
):
    __slots__ = ()

    __add__ = _operator(pointwise.add, partial(binary, ops.ADD))
    __sub__ = _operator(pointwise.sub, partial(binary, ops.SUBTRACT))
    __mul__ = _operator(pointwise.mul, partial(binary, ops.MULTIPLY))
    __truediv__ = _operator(pointwise.div, partial(binary, ops.DIVIDE))
    __pow__ = _operator(pointwise.pow, power)
    __matmul__ = _operator(products.matmul, matrix_product)
    __floordiv__, __mod__ = _operator(pointwise.floor_divide), _operator(pointwise.remainder)
    __and__, __or__ = _operator(pointwise.bitwise_and), _operator(pointwise.bitwise_or)
    __xor__ = _operator(pointwise.bitwise_xor)
    __lshift__ = _operator(pointwise.bitwise_left_shift)
    __rshift__ = _operator(pointwise.bitwise_right_shift)

    __radd__ = _reflected(pointwise.add, ops.ADD)
    __rsub__ = _reflected(pointwise.sub, ops.SUBTRACT)
    __rmul__ = _reflected(pointwise.mul, ops.MULTIPLY)
    __rtruediv__ = _reflected(pointwise.div, ops.DIVIDE)
    __rpow__, __rmatmul__ = _reflected(pointwise.pow), _reflected(products.matmul)
    __rfloordiv__, __rmod__ = _reflected(pointwise.floor_divide), _reflected(pointwise.remainder)
    __rand__, __ror__ = _reflected(pointwise.bitwise_and), _reflected(pointwise.bitwise_or)
    __rxor__ = _reflected(pointwise.bitwise_xor)
    __rlshift__ = _reflected(pointwise.bitwise_left_shift)
    __rrshift__ = _reflected(pointwise.bitwise_right_shift)

    __iadd__, __isub__ = _augmented(pointwise.add), _augmented(pointwise.sub)
    __imul__, __itruediv__ = _augmented(pointwise.mul), _augmented(pointwise.div)
    __ifloordiv__, __imod__ = _augmented(pointwise.floor_divide), _augmented(pointwise.remainder)
    __iand__, __ior__ = _augmented(pointwise.bitwise_and), _augmented(pointwise.bitwise_or)
    __ixor__, __ipow__ = _augmented(pointwise.bitwise_xor), _augmented(pointwise.pow)
    __ilshift__ = _augmented(pointwise.bitwise_left_shift)
    __irshift__ = _augmented(pointwise.bitwise_right_shift)
    __imatmul__ = __matmul__  # PyTorch makes a new tensor.

    __eq__, __ne__ = _operator(pointwise.eq), _operator(pointwise.ne)
    __lt__, __le__ = _operator(pointwise.lt), _operator(pointwise.le)
    __gt__, __ge__ = _operator(pointwise.gt), _operator(pointwise.ge)
    __hash__ = TensorBase.__hash__

    __neg__, __pos__, __abs__ = pointwise.neg, pointwise.positive, pointwise.abs
    __invert__ = pointwise.bitwise_not
    __getitem__, __setitem__ = indexing.getitem, indexing.setitem

    def __reversed__(self) -> Any:
        return joining.flip(self, 0) if self.ndim else self

    @property
    def T(self) -> Self:
        """A view with the dimensions reversed."""
        return super().T

    @property
    def mT(self) -> Any:
        """A view with the last two dimensions swapped."""
        if self.ndim == 1:
            raise ShapeError("mT: needs a matrix or a batch of them, got a vector; use .T")
        return shapes.transpose(self, -2, -1) if self.ndim else self

    @property
    def H(self) -> Any:
        """The conjugate transpose of a matrix."""
        if self.ndim > 2:
            raise ShapeError(f"H: needs a matrix, got shape {self.shape}; use .mH")
        return shapes.adjoint(self)

    mH = property(shapes.adjoint)
    imag = property(shapes.imag, TensorBase.imag.fset)  # type: ignore[attr-defined]

    # Methods whose arguments differ from those of their functions.

    def where(self, condition: Tensor, other: Tensor | Number) -> Any:
        """This tensor where `condition` holds, and `other` elsewhere."""
        return pointwise.where(condition, self, other)

    def split(self, split_size: Any, dim: int = 0) -> tuple[Any, ...]:
        """Views of one size, or of the listed sizes."""
        return shapes.split(self, split_size, dim)

    def polygamma(self, n: int) -> Any:
        """The derivative of order `n` of `digamma`."""
        return pointwise.polygamma(n, self)

    polygamma_ = in_place(op(polygamma))

    def hardshrink(self, lambd: float = 0.5) -> Any:
        """`nn.functional.hardshrink`."""
        return pw.nn.functional.hardshrink(self, lambd)

    def prelu(self, weight: Tensor) -> Any:
        """`nn.functional.prelu`."""
        return pw.nn.functional.prelu(self, weight)

    def apply_(self, callable: Callable[[Any], Any]) -> Self:
        """Replace each element by what a Python function gives for it. It waits for the device."""
        return self.map_(self, lambda x, _: callable(x))

    def map_(self, tensor: Tensor, callable: Callable[[Any, Any], Any]) -> Self:
        """`apply_`, for a function that also takes the element of another tensor."""
        if self.requires_grad or tensor.requires_grad:
            raise RuntimeError("map_: a Python function has no gradient; use .detach() first")
        rows = (x.expand_as(self).flatten().tolist() for x in (self, tensor))
        return self.copy_(self.new_tensor([*map(callable, *rows)]).view(self.shape))

    new_empty = like_self(empty, "empty")
    new_empty_strided = like_self(empty_strided, "empty_strided")
    new_full = like_self(full, "full")
    new_ones = like_self(ones, "ones")
    new_tensor = like_self(copied, "tensor")
    new_zeros = like_self(zeros, "zeros")
