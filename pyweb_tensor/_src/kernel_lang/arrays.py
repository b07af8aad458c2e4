"""A kernel's arguments as its code sees them: tensors, workgroup memory, vectors and matrices."""

import operator
from collections.abc import Callable, Iterable
from functools import reduce
from inspect import BoundArguments, Signature
from math import prod
from types import MethodType
from typing import Any, NamedTuple, Self

import numpy as np

from pyweb_tensor._src.compiler import statements as ir
from pyweb_tensor._src.graph.dtypes import (
    DType,
    as_dtype,
    bool_,
    complex_dtype,
    has_python_dtype,
    int32,
    uint32,
)
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.graph.symbolic import fixed
from pyweb_tensor._src.kernel_lang.code import Block, RangeTest, RefusalError, current
from pyweb_tensor._src.kernel_lang.numbers import (
    Number,
    as_index,
    cast,
    compare,
    describe,
    int_dtype,
    is_number,
    like,
    select,
    span_of,
    stored,
    wrap,
)
from pyweb_tensor._src.tensor.handle import Handle

MAX_TENSORS = 7  # With a flag or a result, what every WebGPU device can bind.
MAX_KNOWN = 256
MAX_TABLE = 1024
_CHANGEABLE = object()

# Tensors and workgroup memory as a kernel sees them: indexing, bounds checks and atomics.


def checked(index: Any, size: Any, what: str) -> tuple[Any, Any]:
    """An index counted from the start, and whether it is in range. Failing that is reported."""
    code = current()
    index = as_index(index)
    if span_of(index)[0] < 0:
        is_negative = compare(ops.LESS, index, 0)
        if isinstance(is_negative, Number):
            code.range_tests[is_negative.value] = RangeTest(index.value, usually=False)
        index = as_index(select(is_negative, _exactly(ops.ADD, index, size), index))
    low, high = span_of(index)
    at, end = cast(index, int32), cast(size, int32)
    if low >= 0 and (high < end.span[0] or (at.value, end.value) in code.facts):
        return index, True
    inside = code.compute(ops.LESS, cast(at, uint32).value, cast(end, uint32).value)
    code.range_tests[inside] = RangeTest(at.value, (end.value,))
    code.require(inside, IndexError, f"an index is out of bounds for {what}; test it first")
    return index, Number(inside)


def _exactly(op: Elementwise, a: Any, b: Any) -> Any:
    """A sum or product that cannot leave int32 unless a check has failed."""
    neutral = 0 if op is ops.ADD else 1
    if isinstance(a, int) and isinstance(b, int):
        return a + b if op is ops.ADD else a * b
    for x, other in ((a, b), (b, a)):
        if isinstance(x, int) and op is ops.MULTIPLY and not x:
            return 0
        if isinstance(x, int) and x == neutral:
            return other
    return Number(current().compute(op, cast(a, int32).value, cast(b, int32).value), True)


class Layout(NamedTuple):
    """Each number is an int, or a run-time one."""

    shape: tuple[Any, ...]
    strides: tuple[Any, ...]
    offset: Any = 0
    is_inside: Any = True  # Whether the indices that led to it were in range.
    split: tuple[Any, ...] = ()  # In whole rows of a known length: the row so far, then the column.


class Array:
    def __init__(self, name: str, memory: int, layout: Layout, first_axis: int = 0) -> None:
        self.name = name
        self.memory = memory
        self.layout = layout
        self.shape = layout.shape
        self.ndim = len(layout.shape)
        self.dtype: DType = current().memories[memory].dtype
        self._first_axis = first_axis

    @property
    def size(self) -> Any:
        return prod(self.shape)

    @property
    def T(self) -> "Array":
        turned = self.layout._replace(
            shape=self.shape[::-1], strides=self.layout.strides[::-1], split=()
        )
        return Array(f"{self.name}.T", self.memory, turned)

    def at(self, key: Any) -> "Array":
        """The view at some leading indices."""
        indices = key if isinstance(key, tuple) else (key,)
        if len(indices) > self.ndim:
            raise RefusalError(
                f"{self.name} has {self.ndim} axes here, and got {len(indices)} indices; use fewer"
            )
        shape, strides, offset, is_inside, split = self.layout
        for axis, given in enumerate(indices):
            if isinstance(given, slice):
                raise RefusalError("a kernel cannot slice a tensor; pass it the slice, or loop")
            what = f"axis {self._first_axis + axis} of {self.name}"
            index, is_in_range = checked(scalar(given), shape[axis], what)
            if is_in_range is not True:
                is_inside = is_in_range if is_inside is True else is_inside & is_in_range
            offset = _exactly(ops.ADD, offset, _exactly(ops.MULTIPLY, index, strides[axis]))
            if split and axis == self.ndim - 1:
                split = (*split, index)
            elif split:
                split = (_exactly(ops.ADD, _exactly(ops.MULTIPLY, split[0], shape[axis]), index),)
            if isinstance(index, Number) and isinstance(strides[axis], int) and strides[axis] == 1:
                current().grid.neighbours.append(index.value)
        rest = Layout(shape[len(indices) :], strides[len(indices) :], offset, is_inside, split)
        return Array(self.name, self.memory, rest, self._first_axis + len(indices))

    def get(self, key: Any) -> Any:
        view = self.at(key)
        if view.ndim:
            return view
        code = current()
        _, _, offset, is_inside, split = view.layout
        position, *parts = (cast(select(is_inside, n, 0), int32).value for n in (offset, *split))
        value = code.value(self.dtype)
        code.block.append(ir.Load(value, self.memory, position, tuple(parts)))
        return Number(value)

    def items(self, count: int | None = None) -> list[Any]:
        """The elements along the first axis. Where their number is not known, it has to be so."""
        if not self.ndim:
            return [self.get(())]
        if isinstance(self.shape[0], int):
            count = self.shape[0]
        elif count is None:
            raise RefusalError(f"this needs a number, and {self.name} has axes left; index them")
        else:
            agrees = compare(ops.EQUAL, self.shape[0], count).value
            current().require(
                agrees, ValueError, f"{self.name} does not have {count} elements here"
            )
        return [self.get(at) for at in range(count)]

    def set(self, key: Any, value: Any) -> None:
        view, value = self.at(key), scalar(value)
        if not view.ndim:
            source = stored(value, self.dtype).value
            position, *parts = (
                cast(n, int32).value for n in (view.layout.offset, *view.layout.split)
            )
            view._write(ir.Store(self.memory, position, source, tuple(parts)))
            return
        if isinstance(value, Array):
            value = tuple(value.items())
        size = view.shape[0]
        if _rank(value) < view.ndim and isinstance(size, int):  # It broadcasts.
            value = (value,) * size
        if _rank(value) != view.ndim or (isinstance(size, int) and size != len(value)):
            raise RefusalError(f"{describe(value)} does not fill this; give an index for each axis")
        view.items(len(value))
        for at, item in enumerate(value):
            view.set(at, item)

    def update(
        self, op: Elementwise, key: Any, operand: Any, expected: Any = None
    ) -> Number | None:
        """An atomic change. Gives the element as it was."""
        code, view, dtype = current(), self.at(key), self.dtype
        if view.ndim:
            raise RefusalError(f"an atomic changes one element; give all {self.ndim} indices")
        is_wide_sum = op is ops.ADD and dtype._compute_type in "IU"
        if dtype not in op.results or (dtype.itemsize > 4 and not is_wide_sum):
            raise RefusalError(
                f"GPUs have no such atomic for {dtype}; use a tensor of int32, uint32 or float32"
            )
        given = _operand(operand, dtype).settled()
        wanted = None if expected is None else _operand(expected, dtype).value
        position, before = cast(view.layout.offset, int32).value, code.variable(dtype)
        code.assign(before, code.constant(0, dtype))
        old = code.value(dtype)
        atomic = ir.Atomic(old, op, self.memory, position, given.value, wanted)
        view._write(atomic, ir.Compute(before, ops.COPY, (old,)))
        found = Number(code.read(before))
        if op is ops.ADD and dtype.kind == "i":
            stored(found + given, dtype).settled()  # For its check.
        return None if is_wide_sum else found

    def _write(self, *statements: ir.Statement) -> None:
        code = current()
        code.memories[self.memory] = code.memories[self.memory]._replace(is_written=True)
        body: Block = list(statements)
        if self.layout.is_inside is not True:
            body = [ir.If(cast(self.layout.is_inside, bool_).value, statements)]
        code.block += body


def _operand(x: Any, dtype: DType) -> Number:
    """An atomic's. It wraps into any unsigned dtype."""
    return (wrap if dtype.kind == "u" else stored)(scalar(x), dtype)


def _rank(x: Any) -> int:
    if isinstance(x, tuple):
        return 1 + max(map(_rank, x), default=0)
    return x.ndim if isinstance(x, Array) else 0


def scalar(x: Any) -> Any:
    """A 0-d tensor as its number; anything else as it is."""
    return x.get(()) if isinstance(x, Array) and not x.ndim else x


def atomic(op: Elementwise, array: Any, index: Any, operand: Any, expected: Any = None) -> Any:
    current()
    if not isinstance(array, Array):
        raise RefusalError(
            f"an atomic cannot change {describe(array)}; pass the tensor, then the index"
        )
    return array.update(op, index, operand, expected)


# Small vectors and matrices: tuples of Python's numbers or, in a kernel, of run-time ones.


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


# A call's arguments: the kind of each, which selects the code, and the values that it runs on.


class Scalar(NamedTuple):
    dtype: DType | type  # `float` or `complex` if that is up to the other arguments.
    is_weak: bool


class Group(NamedTuple):
    """A tuple, a vector or a matrix."""

    kind: type
    items: tuple[Any, ...]


class Fixed(NamedTuple):
    """Something that is compiled in, such as None, a function or a method's `self`."""

    identity: int  # 0 if an equal value will do.
    value: Any

    def __hash__(self) -> int:
        return self.identity or hash(self.value)


FLOAT, COMPLEX = Scalar(float, True), Scalar(complex, True)
INT, BOOL = Scalar(int32, True), Scalar(bool_, True)


def kind_of(x: Any, numbers: list[Any]) -> Any:
    """The kind of anything but a tensor. Its numbers are added to `numbers`."""
    if isinstance(x, np.generic) and not has_python_dtype(x):
        numbers.append(x.item())
        return Scalar(as_dtype(x.dtype), False)
    if isinstance(x, (int, float, complex, np.generic)):
        numbers.append(x := x.item() if isinstance(x, np.generic) else x)
        if isinstance(x, int):
            return BOOL if isinstance(x, bool) else Scalar(int_dtype(x), True)
        return FLOAT if isinstance(x, float) else COMPLEX
    if isinstance(x, (tuple, list)):
        items = tuple([kind_of(item, numbers) for item in x])
        return Group(type(x) if isinstance(x, tuple) else tuple, items)
    if x is None or isinstance(x, (str, MethodType)):
        return Fixed(0, x)
    if not isinstance(x, Handle) and (callable(x) or hasattr(x, "__dict__")):
        return Fixed(id(x), x)
    raise DTypeError(
        f"a kernel cannot take a {type(x).__name__} here; pass each tensor as an argument of its "
        "own, beside numbers, tuples of them, vectors and matrices"
    )


def bound(name: str, declared: Signature, args: Any, options: dict[str, Any]) -> BoundArguments:
    try:
        return declared.bind(*args, **options)
    except TypeError as error:
        raise TypeError(f"{name}: {error}; it takes {declared}") from None


def dtypes_in(kinds: Any) -> list[DType]:
    found = []
    for kind in kinds:
        if isinstance(kind, Group):
            found += dtypes_in(kind.items)
        elif isinstance(dtype := getattr(kind, "dtype", None), DType):
            found.append(dtype)
    return found


def remember(known: dict[Any, Any], key: Any, value: Any) -> Any:
    """Keep what was made for one kind of arguments, in place of the oldest if there are many."""
    if len(known) >= MAX_KNOWN:
        del known[next(iter(known))]
    known[key] = value
    return value


def declare(kind: Any) -> Any:
    """What the function sees of an argument: a parameter for each of its numbers."""
    code = current()
    if isinstance(kind, Fixed):
        return kind.value
    if isinstance(kind, Group):
        return tuple.__new__(kind.kind, map(declare, kind.items))
    dtype = {float: code.real, complex: complex_dtype(code.real)}.get(kind.dtype, kind.dtype)
    return Number(code.parameter(dtype), kind.is_weak)


# What a function takes from outside itself. It is compiled in, and checked at every call.


class Captures:
    def __init__(self) -> None:
        # By source: how to get it again, with what; the object if it cannot change; its contents.
        self._taken: dict[Any, tuple[Callable[..., Any], tuple[Any, ...], Any, Any]] = {}

    def watch(self, get: Callable[..., Any], holder: Any, key: Any) -> Any:
        found = get(holder, key)
        kept = _CHANGEABLE if _can_change(found) else found
        self._taken[id(holder), key] = get, (holder, key), kept, _contents(found)
        return found

    def are_current(self) -> bool:
        try:
            for get, where, kept, contents in self._taken.values():
                found = get(*where)
                if found is not kept and _contents(found) != contents:
                    return False
        except (LookupError, AttributeError, ValueError):
            return False
        return True

    def hold_in_recording(self) -> None:
        """Have `jit` record again once one changes. Python never runs the code that reads them."""
        from pyweb_tensor._src.transforms.effects import depends_on  # Only `jit` has loaded it.

        depends_on(self.are_current)


def _can_change(x: Any) -> bool:
    return isinstance(x, (list, np.ndarray)) or (isinstance(x, tuple) and any(map(_can_change, x)))


def _contents(x: Any) -> Any:
    """Equal only for values that compile alike, so 1 differs from 1.0, and 0.0 from -0.0."""
    if isinstance(x, (np.ndarray, np.generic)):
        return x.dtype, x.shape, x.tobytes()
    if isinstance(x, MethodType):  # A new object at each look.
        return x.__func__, _contents(x.__self__)
    if isinstance(x, (list, tuple)):
        return type(x), [*map(_contents, x)]
    return repr(fixed(x)) if isinstance(x, (int, float, complex, str, range)) else (id(x), [x])


def constant(x: Any) -> Any:
    """An object from outside, as a kernel sees it."""
    if isinstance(x, Handle):
        raise RefusalError("a tensor cannot be captured; pass it to a pw.kernel as an argument")
    if isinstance(x, (np.ndarray, np.generic)) and not x.ndim:
        is_weak = has_python_dtype(x) or x.dtype.kind == "b"
        return x.item() if is_weak else cast(x.item(), as_dtype(x.dtype))
    if isinstance(x, (np.ndarray, list, tuple)):
        if (x.size if isinstance(x, np.ndarray) else len(x)) > MAX_TABLE:
            raise RefusalError(
                f"this is over the limit of {MAX_TABLE} captured numbers; pass it as a tensor"
            )
        if isinstance(x, np.ndarray):
            return array_of(map(constant, x))
        return like(x if isinstance(x, tuple) else (), map(constant, x))
    return next((kind(x) for kind in (bool, int, float) if isinstance(x, kind)), x)
