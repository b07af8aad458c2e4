"""Methods for writing a formula as a chain, such as `a.add(b).relu().softmax()`."""

from collections.abc import Sequence
from typing import Any, Self

from pyweb_tensor.graph import elementwise, reductions
from pyweb_tensor.graph.elementwise import binary, unary
from pyweb_tensor.handle.base import node_of, operand
from pyweb_tensor.handle.subscripts import Subscripts
from pyweb_tensor.ops import elementwise as ops


class Chaining(Subscripts):
    __slots__ = ()

    def add(self, other: Any) -> Self:
        """`self + other`."""
        return self.__add__(other)

    def sub(self, other: Any) -> Self:
        """`self - other`."""
        return self.__sub__(other)

    def mul(self, other: Any) -> Self:
        """`self * other`."""
        return self.__mul__(other)

    def div(self, other: Any) -> Self:
        """`self / other`."""
        return self.__truediv__(other)

    def pow(self, other: Any) -> Self:
        """`self ** other`."""
        return self.__pow__(other)

    def matmul(self, other: Any) -> Self:
        """`self @ other`."""
        return self.__matmul__(other)

    def maximum(self, other: Any) -> Self:
        """The larger of each pair, or NaN if either is."""
        return self._wrap(binary(ops.MAXIMUM, node_of(self), operand(other, self)))

    def minimum(self, other: Any) -> Self:
        """The smaller of each pair, or NaN if either is."""
        return self._wrap(binary(ops.MINIMUM, node_of(self), operand(other, self)))

    def neg(self) -> Self:
        """`-self`."""
        return self._wrap(unary(ops.NEGATIVE, node_of(self)))

    def abs(self) -> Self:
        """The absolute values."""
        return self._wrap(unary(ops.ABSOLUTE, node_of(self)))

    def floor(self) -> Self:
        """Each value rounded down."""
        return self._wrap(unary(ops.FLOOR, node_of(self)))

    def ceil(self) -> Self:
        """Each value rounded up."""
        return self._wrap(unary(ops.CEIL, node_of(self)))

    def exp(self) -> Self:
        """The exponential."""
        return self._wrap(unary(ops.EXP, node_of(self)))

    def log(self) -> Self:
        """The natural logarithm."""
        return self._wrap(unary(ops.LOG, node_of(self)))

    def sqrt(self) -> Self:
        """The square root."""
        return self._wrap(unary(ops.SQRT, node_of(self)))

    def sin(self) -> Self:
        """The sine."""
        return self._wrap(unary(ops.SIN, node_of(self)))

    def cos(self) -> Self:
        """The cosine."""
        return self._wrap(unary(ops.COS, node_of(self)))

    def tanh(self) -> Self:
        """The hyperbolic tangent."""
        return self._wrap(unary(ops.TANH, node_of(self)))

    def sigmoid(self) -> Self:
        """`1 / (1 + exp(-self))`."""
        return self._wrap(unary(ops.SIGMOID, node_of(self)))

    def relu(self) -> Self:
        """`maximum(self, 0)`."""
        return self._wrap(elementwise.relu(node_of(self)))

    def softmax(self, axis: int | Sequence[int] | None = -1) -> Self:
        """Exponentials that sum to 1 along an axis, computed without overflow."""
        return self._wrap(reductions.softmax(node_of(self), axis))
