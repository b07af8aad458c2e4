"""Small vectors and matrices: tuples of Python's numbers or, in a kernel, of run-time ones."""

import operator
from collections.abc import Callable, Iterable
from functools import reduce
from math import prod
from typing import Any, Self

import numpy as np

from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.kernel_lang.arrays import Array
from pyweb_tensor._src.kernel_lang.numbers import is_number


def _operators(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    def forward(self: "Vector | Matrix", other: Any) -> Any:
        return type(self)(map(function, self, self._matching(other)))

    def reflected(self: "Vector | Matrix", other: Any) -> Any:
        return type(self)(map(function, self._matching(other), self))

    return forward, reflected


class Small(tuple[Any, ...]):
    """A tuple with the arithmetic of an array."""

    __slots__ = ()
    __array_ufunc__ = None

    __add__, __radd__ = _operators(operator.add)
    __sub__, __rsub__ = _operators(operator.sub)
    __mul__, __rmul__ = _operators(operator.mul)
    __truediv__, __rtruediv__ = _operators(operator.truediv)
    __floordiv__, __rfloordiv__ = _operators(operator.floordiv)
    __mod__, __rmod__ = _operators(operator.mod)
    __pow__, __rpow__ = _operators(operator.pow)

    def __neg__(self) -> Self:
        return type(self)(-x for x in self)

    def __abs__(self) -> Self:
        return type(self)(map(abs, self))

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return (len(self), *(self[0].shape if self and isinstance(self[0], Small) else ()))

    @property
    def size(self) -> int:
        """The number of elements."""
        return prod(self.shape)


class Vector(Small):
    """Numbers named `.x`, `.y`, `.z`, `.w`, or several as `.xy`."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        names = "xyzw"[: len(self)]
        if not set(name) <= set(names):
            raise AttributeError(f"a vector of {len(self)} has no .{name}; use one of {names}")
        picked = Vector(self[names.index(letter)] for letter in name)
        return picked if len(name) > 1 else picked[0]

    def _matching(self, other: Any) -> "Vector":
        return vector(len(self), [other])

    def dot(self, other: Any) -> Any:
        """The sum of the products, or the product with a matrix."""
        if isinstance(other, Matrix):
            return other.T @ self
        return reduce(operator.add, self * other)

    __matmul__ = dot

    def cross(self, other: Any) -> "Vector":
        """The cross product of two vectors of 3."""
        a, b = vector(3, [self]), vector(3, [other])
        crossed: Vector = a.yzx * b.zxy - a.zxy * b.yzx
        return crossed

    def length(self) -> Any:
        """The Euclidean length."""
        return self.dot(self) ** 0.5

    def normalize(self) -> "Vector":
        """The same direction, with length 1."""
        unit: Vector = self * self.dot(self) ** -0.5
        return unit


class Matrix(Small):
    """Rows. It multiplies column vectors, so a 4 x 4 one has its translation in the last column."""

    __slots__ = ()

    def _matching(self, other: Any) -> tuple[Any, ...]:
        if not is_number(other):
            raise TypeError("a matrix's arithmetic is with numbers; use @ for a product, or loop")
        return (other,) * len(self)

    @property
    def T(self) -> "Matrix":
        """The transpose."""
        return Matrix(vector(len(self), column) for column in zip(*self._rows(), strict=True))

    def dot(self, other: Any) -> Any:
        """The product with a vector or a matrix."""
        if isinstance(other, Matrix):
            return Matrix(row @ other for row in self._rows())
        if is_number(other):
            return self * other
        column = vector(self.shape[1], [other])
        return Vector(row.dot(column) for row in self._rows())

    __matmul__ = dot

    def _rows(self) -> "Matrix":
        if len(self.shape) != 2:
            raise ShapeError(f"this needs a matrix, and got shape {self.shape}; index it first")
        return self

    def transform_point(self, point: Any) -> Vector:
        """A point of 3, moved by the whole matrix and divided by the `w` that results."""
        moved = self @ (*vector(3, [point]), 1)
        projected: Vector = moved.xyz / moved.w
        return projected

    def transform_direction(self, direction: Any) -> Vector:
        """A direction of 3, which the translation does not move."""
        given = vector(3, [direction])
        return Vector(row.xyz.dot(given) for row in self[:3])


def array_of(items: Iterable[Any]) -> Vector | Matrix:
    found = tuple(items)
    return Matrix(found) if found and isinstance(found[0], tuple) else Vector(found)


def _items(part: Any, count: int) -> list[Any]:
    """The elements of a sequence. `count` is for a tensor, whose length a kernel may not know."""
    if isinstance(part, Array):
        return part.items(count)
    return list(part if isinstance(part, tuple) else np.asarray(part).tolist())


def vector(size: int, parts: Iterable[Any]) -> Vector:
    """From numbers and sequences of them, or from one number for every element."""
    given = [x.item() if isinstance(x, np.generic) else x for x in parts]
    if len(given) == 1 and is_number(given[0]):
        return Vector(given * size)
    room = size - len(given) + 1
    items = [x for part in given for x in ([part] if is_number(part) else _items(part, room))]
    items = [x.item() if isinstance(x, np.generic) else x for x in items]
    if not all(map(is_number, items)):
        raise ShapeError("a vector holds numbers, and got rows; index them, or multiply with @")
    if len(items) != size:
        raise ShapeError(f"a vector of {size} needs {size} numbers, or one; got {len(items)} items")
    return Vector(items)


def matrix(rows: Any) -> Matrix:
    given = [] if is_number(rows) else _items(rows, 4)
    if len(given) != 4 or any(map(is_number, given)):
        raise ShapeError("mat4 needs 4 rows of 4 numbers; pass an array of shape (4, 4)")
    return Matrix(vector(4, [row]) for row in given)
