"""Python's operators."""

from typing import Any, Self

import numpy as np

from pyweb_tensor.core.errors import DTypeError, ShapeError
from pyweb_tensor.core.modes import modes, open_recordings
from pyweb_tensor.core.node import Node
from pyweb_tensor.engine.backlog import backlog
from pyweb_tensor.graph import views
from pyweb_tensor.graph.elementwise import binary, compare, unary
from pyweb_tensor.graph.power import power
from pyweb_tensor.graph.products import matmul
from pyweb_tensor.handle.base import layout_of, node, node_of, operand, write
from pyweb_tensor.handle.readable import Readable
from pyweb_tensor.ops import elementwise as ops
from pyweb_tensor.ops.elementwise import Elementwise
from pyweb_tensor.ops.movement import BUFFER

_REPEATABLE = frozenset((list, tuple, str))  # NumPy's integer scalars repeat these, as ints do.


class Operators(Readable):
    __slots__ = ("_is_array",)

    # Set in a 0-d tensor that NumPy would make an array. Others stand for its immutable scalars.
    _is_array: bool

    @property
    def _is_scalar(self) -> bool:
        return not self.shape and self._base is None and not hasattr(self, "_is_array")

    @classmethod
    def _wrap(cls, value: Node) -> Self:
        """A new owner of `value`."""
        tensor = object.__new__(cls)
        tensor._base = None
        if value.tape is not None:
            value = value.tape.claim(value) if modes.tracks_gradients else views.untracked(value)
        tensor._node = value
        if open_recordings and modes.recording:
            modes.recording.note_made(tensor)
        if value.depth > backlog.max_depth:
            if value.op is BUFFER:  # It is pinned, so this tensor needs a snapshot.
                tensor._node = value = views.copy(value)
            backlog.settle(value)
        return tensor

    def _in_place(self, result: Node) -> Self:
        if self._is_scalar:
            return self._wrap(result)
        return self._receive("in-place operator", result)

    def _receive(self, name: str, result: Node) -> Self:
        """Store an op's result in this tensor, under NumPy's rules for `out`."""
        if result.shape != self.shape:
            raise ShapeError(
                f"{name}: the result has shape {result.shape}, but its target has {self.shape}"
            )
        dtype = self.dtype
        if result.dtype is not dtype and not np.can_cast(
            result.dtype.dtype, dtype.dtype, "same_kind"
        ):
            raise DTypeError(
                f"{name}: cannot store a {result.dtype} result in a tensor of {dtype}; "
                "make a new tensor, or convert with .astype()"
            )
        write(self, layout_of(self), result)
        return self

    def _compare(self, op: Elementwise, other: Any, swap: bool = False) -> Self:
        a, b = node_of(self), operand(other, self)
        return self._wrap(compare(op, b, a) if swap else compare(op, a, b))

    def __add__(self, other: Any) -> Self:
        return self._wrap(binary(ops.ADD, node_of(self), operand(other, self)))

    def __radd__(self, other: Any) -> Self:
        return self._wrap(binary(ops.ADD, operand(other, self), node_of(self)))

    def __iadd__(self, other: Any) -> Self:
        return self._in_place(binary(ops.ADD, node_of(self), operand(other, self)))

    def __sub__(self, other: Any) -> Self:
        return self._wrap(binary(ops.SUBTRACT, node_of(self), operand(other, self)))

    def __rsub__(self, other: Any) -> Self:
        return self._wrap(binary(ops.SUBTRACT, operand(other, self), node_of(self)))

    def __isub__(self, other: Any) -> Self:
        return self._in_place(binary(ops.SUBTRACT, node_of(self), operand(other, self)))

    def __mul__(self, other: Any) -> Self:
        if type(other) in _REPEATABLE and self._is_scalar and self.dtype.kind in "iu":
            return other * int(self)  # type: ignore[no-any-return]
        return self._wrap(binary(ops.MULTIPLY, node_of(self), operand(other, self)))

    def __rmul__(self, other: Any) -> Self:
        if type(other) in _REPEATABLE and self._is_scalar and self.dtype.kind in "iu":
            return self.__mul__(other)
        return self._wrap(binary(ops.MULTIPLY, operand(other, self), node_of(self)))

    def __imul__(self, other: Any) -> Self:
        return self._in_place(binary(ops.MULTIPLY, node_of(self), operand(other, self)))

    def __truediv__(self, other: Any) -> Self:
        return self._wrap(binary(ops.DIVIDE, node_of(self), operand(other, self)))

    def __rtruediv__(self, other: Any) -> Self:
        return self._wrap(binary(ops.DIVIDE, operand(other, self), node_of(self)))

    def __itruediv__(self, other: Any) -> Self:
        return self._in_place(binary(ops.DIVIDE, node_of(self), operand(other, self)))

    def __floordiv__(self, other: Any) -> Self:
        return self._wrap(binary(ops.FLOOR_DIVIDE, node_of(self), operand(other, self)))

    def __rfloordiv__(self, other: Any) -> Self:
        return self._wrap(binary(ops.FLOOR_DIVIDE, operand(other, self), node_of(self)))

    def __ifloordiv__(self, other: Any) -> Self:
        return self._in_place(binary(ops.FLOOR_DIVIDE, node_of(self), operand(other, self)))

    def __mod__(self, other: Any) -> Self:
        return self._wrap(binary(ops.REMAINDER, node_of(self), operand(other, self)))

    def __rmod__(self, other: Any) -> Self:
        return self._wrap(binary(ops.REMAINDER, operand(other, self), node_of(self)))

    def __imod__(self, other: Any) -> Self:
        return self._in_place(binary(ops.REMAINDER, node_of(self), operand(other, self)))

    def __and__(self, other: Any) -> Self:
        return self._wrap(binary(ops.BITWISE_AND, node_of(self), operand(other, self)))

    def __rand__(self, other: Any) -> Self:
        return self._wrap(binary(ops.BITWISE_AND, operand(other, self), node_of(self)))

    def __iand__(self, other: Any) -> Self:
        return self._in_place(binary(ops.BITWISE_AND, node_of(self), operand(other, self)))

    def __or__(self, other: Any) -> Self:
        return self._wrap(binary(ops.BITWISE_OR, node_of(self), operand(other, self)))

    def __ror__(self, other: Any) -> Self:
        return self._wrap(binary(ops.BITWISE_OR, operand(other, self), node_of(self)))

    def __ior__(self, other: Any) -> Self:
        return self._in_place(binary(ops.BITWISE_OR, node_of(self), operand(other, self)))

    def __xor__(self, other: Any) -> Self:
        return self._wrap(binary(ops.BITWISE_XOR, node_of(self), operand(other, self)))

    def __rxor__(self, other: Any) -> Self:
        return self._wrap(binary(ops.BITWISE_XOR, operand(other, self), node_of(self)))

    def __ixor__(self, other: Any) -> Self:
        return self._in_place(binary(ops.BITWISE_XOR, node_of(self), operand(other, self)))

    def __lshift__(self, other: Any) -> Self:
        return self._wrap(binary(ops.LEFT_SHIFT, node_of(self), operand(other, self)))

    def __rlshift__(self, other: Any) -> Self:
        return self._wrap(binary(ops.LEFT_SHIFT, operand(other, self), node_of(self)))

    def __ilshift__(self, other: Any) -> Self:
        return self._in_place(binary(ops.LEFT_SHIFT, node_of(self), operand(other, self)))

    def __rshift__(self, other: Any) -> Self:
        return self._wrap(binary(ops.RIGHT_SHIFT, node_of(self), operand(other, self)))

    def __rrshift__(self, other: Any) -> Self:
        return self._wrap(binary(ops.RIGHT_SHIFT, operand(other, self), node_of(self)))

    def __irshift__(self, other: Any) -> Self:
        return self._in_place(binary(ops.RIGHT_SHIFT, node_of(self), operand(other, self)))

    def __pow__(self, other: Any) -> Self:
        return self._wrap(power(node_of(self), operand(other, self)))

    def __rpow__(self, other: Any) -> Self:
        return self._wrap(power(operand(other, self), node_of(self)))

    def __ipow__(self, other: Any) -> Self:
        return self._in_place(power(node_of(self), operand(other, self)))

    def __matmul__(self, other: Any) -> Self:
        return self._wrap(matmul(node_of(self), node(other, self)))

    def __rmatmul__(self, other: Any) -> Self:
        return self._wrap(matmul(node(other, self), node_of(self)))

    def __imatmul__(self, other: Any) -> Self:
        return self._in_place(matmul(node_of(self), node(other, self)))

    def __divmod__(self, other: Any) -> tuple[Self, Self]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Self, Self]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __neg__(self) -> Self:
        return self._wrap(unary(ops.NEGATIVE, node_of(self)))

    def __pos__(self) -> Self:
        return self._wrap(views.copy(node_of(self)))

    def __abs__(self) -> Self:
        return self._wrap(unary(ops.ABSOLUTE, node_of(self)))

    def __invert__(self) -> Self:
        return self._wrap(unary(ops.INVERT, node_of(self)))

    def __eq__(self, other: Any) -> Self:  # type: ignore[override]
        return NotImplemented if _is_foreign(other) else self._compare(ops.EQUAL, other)

    def __ne__(self, other: Any) -> Self:  # type: ignore[override]
        return NotImplemented if _is_foreign(other) else self._compare(ops.NOT_EQUAL, other)

    def __lt__(self, other: Any) -> Self:
        return self._compare(ops.LESS, other)

    def __le__(self, other: Any) -> Self:
        return self._compare(ops.LESS_EQUAL, other)

    def __gt__(self, other: Any) -> Self:
        return self._compare(ops.LESS, other, swap=True)

    def __ge__(self, other: Any) -> Self:
        return self._compare(ops.LESS_EQUAL, other, swap=True)

    __hash__ = None  # type: ignore[assignment]


def _is_foreign(value: object) -> bool:
    """Whether `==` with it is a question about objects, such as `t == None`, and not numbers."""
    return not isinstance(value, (int, float, complex, list, tuple, range)) and not hasattr(
        value, "__array__"
    )
