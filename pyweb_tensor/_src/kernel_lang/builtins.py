"""What a kernel calls: its place in the grid, workgroup memory, atomics and vectors."""

from collections.abc import Callable
from math import prod
from typing import Any, TypeVar

from pyweb_tensor._src.compiler import statements as ir
from pyweb_tensor._src.graph.dtypes import INT_RANGE, as_dtype, bool_, float32, int32
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.sizes import round_up
from pyweb_tensor._src.graph.view import dense
from pyweb_tensor._src.kernel_lang.arrays import (
    Array,
    Layout,
    Matrix,
    Vector,
    atomic,
    matrix,
    vector,
)
from pyweb_tensor._src.kernel_lang.code import Code, RefusalError, current
from pyweb_tensor._src.kernel_lang.numbers import Number, cast, compare, negation
from pyweb_tensor._src.tensor.typing import DTypeLike

F = TypeVar("F", bound=Callable[..., Any])

MAX_THREADS = 256  # In a workgroup. This and the next are what every WebGPU device has.
MAX_SHARED_BYTES = 16384
MAX_GRID = INT_RANGE[int32][1]

# A kernel is compiled for lengths up to one of these, so most index arithmetic is known to fit.
LENGTHS = (2**15, 2**27, MAX_GRID // 2, MAX_GRID)


def length_limit(sizes: tuple[int, ...]) -> int:
    return next((limit for limit in LENGTHS if max(sizes, default=0) <= limit), MAX_GRID)


class Grid:
    """Its parameters are the threads on each axis, and then the workgroups on each."""

    def __init__(self, code: Code, workgroup: tuple[int, ...], longest: int) -> None:
        self.workgroup = workgroup
        self.sizes = [Number(code.parameter(int32), True, (1, longest)) for _ in workgroup]
        self._counts = [Number(code.parameter(int32), True, (1, MAX_GRID)) for _ in workgroup]
        self.local_ids = [Number(code.value(int32), True, (0, n - 1)) for n in workgroup]
        self.group_ids = [Number(code.value(int32), True, (0, longest // n)) for n in workgroup]
        last = min(longest + MAX_THREADS, MAX_GRID) - 1  # The grid may be rounded up.
        self.global_ids = [Number(code.value(int32), True, (0, last)) for _ in workgroup]
        self.neighbours: list[int] = []  # Indices at which the next element is next in memory.

    def start(self, body: ir.Body, is_whole: bool) -> None:
        """Emit the ids. Unless workgroups have to be whole, threads past the grid's edge return."""
        code = current()
        order = sorted(range(len(self.workgroup)), key=lambda axis: -self._votes(body, axis))
        thread, group = (Number(code.value(int32), True, (0, MAX_GRID)) for _ in range(2))
        code.block += [ir.Input(thread.value, ir.THREAD), ir.Input(group.value, ir.GROUP)]
        for axis in order:
            size, count = self.workgroup[axis], self._counts[axis]
            if axis == order[-1]:
                local, place = thread, group
            else:
                local, place = thread % size, group % count
                thread, group = thread // size, group // count
            code.assign(self.local_ids[axis].value, local.value)
            code.assign(self.group_ids[axis].value, place.value)
            first = code.compute(ops.MULTIPLY, place.value, code.constant(size, int32))
            code.assign(self.global_ids[axis].value, code.compute(ops.ADD, first, local.value))
        if not is_whole:
            for position, end in zip(self.global_ids, self.sizes, strict=True):
                outside = cast(negation(compare(ops.LESS, position, end)), bool_)
                code.block.append(ir.If(outside.value, (ir.RETURN,)))

    def _votes(self, body: ir.Body, axis: int) -> int:
        """Threads run side by side along the axis that most often moves along memory."""
        moved = {self.local_ids[axis].value, self.global_ids[axis].value}
        for statement in ir.walk(body):
            if isinstance(statement, ir.Compute) and moved.intersection(statement.args):
                moved.add(statement.value)
        return sum(index in moved for index in self.neighbours)


def _grid() -> Grid:
    found: Grid | None = current().grid
    if found is None:
        raise RefusalError("a vectorized function has no threads; decorate it with @pw.kernel")
    return found


def _along(values: Any, axis: Any, beyond: int) -> Any:
    """One axis's value; `beyond` if the grid lacks the axis, or all of them for None."""
    if axis is None:
        return tuple(values)
    if type(axis) is not int or not 0 <= axis < 3:
        raise RefusalError("the axis has to be a constant; write 0, 1 or 2")
    return values[axis] if axis < len(values) else beyond


def _in_kernels(function: F) -> F:
    """The compiler calls it as it is, with run-time numbers."""
    function._runs_in_kernels = True  # type: ignore[attr-defined]
    return function


@_in_kernels
def global_id(axis: int | None = None) -> Any:
    """This thread's position in the grid. Without an axis, a tuple of them."""
    return _along(_grid().global_ids, axis, 0)


@_in_kernels
def local_id(axis: int | None = None) -> Any:
    """This thread's position in its workgroup."""
    return _along(_grid().local_ids, axis, 0)


@_in_kernels
def workgroup_id(axis: int | None = None) -> Any:
    """The position of this thread's workgroup among the others."""
    return _along(_grid().group_ids, axis, 0)


@_in_kernels
def grid_size(axis: int | None = None) -> Any:
    """The launch's `grid`."""
    return _along(_grid().sizes, axis, 1)


@_in_kernels
def workgroup_size(axis: int | None = None) -> Any:
    """The launch's `workgroup`, which is a constant."""
    return _along(_grid().workgroup, axis, 1)


@_in_kernels
def shared_array(shape: int | tuple[int, ...], dtype: DTypeLike = float32) -> Any:
    """Zeros in workgroup memory, which the threads of one workgroup share."""
    code, _ = current(), _grid()
    shape = shape if isinstance(shape, tuple) else (shape,)
    if not all(type(size) is int and size > 0 for size in shape):
        raise RefusalError("the shape has to be positive constants; set them outside the kernel")
    if code.loops:
        raise RefusalError("workgroup memory cannot be made in a loop; make it before")
    code.memories.append(ir.Memory(as_dtype(dtype), True, prod(shape)))
    total = sum(round_up(m.size * max(m.dtype.itemsize, 4), 16) for m in code.memories)
    if total > MAX_SHARED_BYTES:
        raise RefusalError(
            f"workgroup memory comes to {total} bytes, over the limit of {MAX_SHARED_BYTES}; "
            "use smaller tiles"
        )
    memory, layout = len(code.memories) - 1, Layout(shape, dense(shape).strides)
    if len(shape) > 1:
        code.rows[memory], layout = shape[-1], layout._replace(split=(0,))
    return Array("a shared array", memory, layout)


@_in_kernels
def barrier() -> None:
    """Wait for every thread of the workgroup, and see what they have written."""
    code, _ = current(), _grid()
    code.barriers += 1
    code.block.append(code.place)


@_in_kernels
def atomic_add(array: Any, index: Any, value: Any) -> Any:
    """`array[index] += value` as one step. Like every atomic, it returns the element as it was."""
    return atomic(ops.ADD, array, index, value)


@_in_kernels
def atomic_max(array: Any, index: Any, value: Any) -> Any:
    """Keep the larger of the element and `value`."""
    return atomic(ops.MAXIMUM, array, index, value)


@_in_kernels
def atomic_min(array: Any, index: Any, value: Any) -> Any:
    """Keep the smaller of the element and `value`."""
    return atomic(ops.MINIMUM, array, index, value)


@_in_kernels
def atomic_and(array: Any, index: Any, value: Any) -> Any:
    """`array[index] &= value` as one step."""
    return atomic(ops.BITWISE_AND, array, index, value)


@_in_kernels
def atomic_or(array: Any, index: Any, value: Any) -> Any:
    """`array[index] |= value` as one step."""
    return atomic(ops.BITWISE_OR, array, index, value)


@_in_kernels
def atomic_xor(array: Any, index: Any, value: Any) -> Any:
    """`array[index] ^= value` as one step."""
    return atomic(ops.BITWISE_XOR, array, index, value)


@_in_kernels
def atomic_exchange(array: Any, index: Any, value: Any) -> Any:
    """Replace the element."""
    return atomic(ops.COPY, array, index, value)


@_in_kernels
def atomic_compare_exchange(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Replace the element if it has the bits of `expected`."""
    return atomic(ops.COPY, array, index, value, expected)


@_in_kernels
def vec2(*parts: Any) -> Vector:
    """A vector of 2, inside a kernel or out: from numbers and sequences, or one number for all."""
    return vector(2, parts)


@_in_kernels
def vec3(*parts: Any) -> Vector:
    """A vector of 3, made as `vec2` is."""
    return vector(3, parts)


@_in_kernels
def vec4(*parts: Any) -> Vector:
    """A vector of 4, made as `vec2` is."""
    return vector(4, parts)


@_in_kernels
def mat4(rows: Any) -> Matrix:
    """A 4 x 4 matrix for kernels, with `@`, `transform_point` and `transform_direction`."""
    return matrix(rows)
