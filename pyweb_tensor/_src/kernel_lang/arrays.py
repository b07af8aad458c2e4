"""Tensors and workgroup memory as a kernel sees them: indexing, bounds checks and atomics."""

from math import prod
from typing import Any, NamedTuple

from pyweb_tensor._src.compiler import statements as ir
from pyweb_tensor._src.graph.dtypes import DType, bool_, int32, uint32
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.kernel_lang.code import Block, RefusalError, current
from pyweb_tensor._src.kernel_lang.numbers import (
    Number,
    adapt,
    as_index,
    cast,
    compare,
    describe,
    select,
    span_of,
)


def checked(index: Any, size: Any, what: str) -> tuple[Any, Any]:
    """An index counted from the start, and whether it is in range. Failing that is reported."""
    code = current()
    index = as_index(index)
    if span_of(index)[0] < 0:
        index = as_index(select(compare(ops.LESS, index, 0), _exactly(ops.ADD, index, size), index))
    low, high = span_of(index)
    at, end = cast(index, int32), cast(size, int32)
    if low >= 0 and (high < end.span[0] or (at.value, end.value) in code.facts):
        return index, True
    inside = code.compute(ops.LESS, cast(at, uint32).value, cast(end, uint32).value)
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
            convert = adapt if self.dtype.itemsize < 4 else cast  # Python's ints wrap at 32 bits.
            source = convert(value, self.dtype).value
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
        source = cast(scalar(operand), dtype).value
        wanted = None if expected is None else cast(scalar(expected), dtype).value
        position, before = cast(view.layout.offset, int32).value, code.variable(dtype)
        code.assign(before, code.constant(0, dtype))
        old = code.value(dtype)
        atomic = ir.Atomic(old, op, self.memory, position, source, wanted)
        view._write(atomic, ir.Compute(before, ops.COPY, (old,)))
        return None if is_wide_sum else Number(code.read(before))

    def _write(self, *statements: ir.Statement) -> None:
        code = current()
        code.memories[self.memory] = code.memories[self.memory]._replace(is_written=True)
        body: Block = list(statements)
        if self.layout.is_inside is not True:
            body = [ir.If(cast(self.layout.is_inside, bool_).value, statements)]
        code.block += body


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
