"""GPU kernels written in Python."""

from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType
from typing import Any, TypeVar

from pyweb_tensor._src.graph.dtypes import as_dtype, float32
from pyweb_tensor._src.graph.errors import KernelError
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.kernel_lang import grid
from pyweb_tensor._src.kernel_lang.arrays import atomic
from pyweb_tensor._src.kernel_lang.launching import Kernel
from pyweb_tensor._src.kernel_lang.library import undecorated
from pyweb_tensor._src.kernel_lang.vectorizing import VectorizedFunction
from pyweb_tensor._src.kernel_lang.vectors import Matrix, Vector, matrix, vector

F = TypeVar("F", bound=Callable[..., Any])


def vectorize(
    pyfunc: Callable[..., Any] | None = None,
    otypes: str | Sequence[Any] | None = None,
    *,
    fastmath: bool = False,
) -> Any:
    """Compile a function of numbers into an op that broadcasts and fuses like a built-in.

    It returns a number or a tuple of them, converted to `otypes` if those are given.
    `fastmath` trades the accuracy of float32 functions, and care for NaN, for speed.
    """
    if pyfunc is None:
        return partial(vectorize, otypes=otypes, fastmath=fastmath)
    dtypes = None if otypes is None else [as_dtype(otype) for otype in otypes]
    return VectorizedFunction(_python("vectorize", pyfunc), dtypes, fastmath)


def kernel(
    function: Callable[..., None] | None = None,
    /,
    *,
    workgroup: int | Sequence[int] | None = None,
    fastmath: bool = False,
) -> Any:
    """Compile a function that every thread of a grid runs, and that writes to its tensors.

    Launch it as `function(*args, grid=threads, workgroup=None)`, each an int or up to 3 of them.
    """
    if function is None:
        return partial(kernel, workgroup=workgroup, fastmath=fastmath)
    group = tuple(workgroup) if isinstance(workgroup, Sequence) else workgroup
    return Kernel(_python("kernel", function), group, fastmath)


def _python(name: str, function: Any) -> FunctionType:
    if isinstance(function := undecorated(function), VectorizedFunction):
        return function._function
    if not isinstance(function, FunctionType):
        raise KernelError(
            f"{name}: {function!r} has no Python source; wrap it in a def or a lambda"
        )
    return function


def _in_kernels(function: F) -> F:
    """The compiler calls it as it is, with run-time numbers."""
    function._runs_in_kernels = True  # type: ignore[attr-defined]
    return function


@_in_kernels
def global_id(axis: int | None = None) -> Any:
    """This thread's position in the grid. Without an axis, a tuple of them."""
    return grid.along(grid.grid().global_ids, axis, 0)


@_in_kernels
def local_id(axis: int | None = None) -> Any:
    """This thread's position in its workgroup."""
    return grid.along(grid.grid().local_ids, axis, 0)


@_in_kernels
def workgroup_id(axis: int | None = None) -> Any:
    """The position of this thread's workgroup among the others."""
    return grid.along(grid.grid().group_ids, axis, 0)


@_in_kernels
def grid_size(axis: int | None = None) -> Any:
    """The launch's `grid`."""
    return grid.along(grid.grid().sizes, axis, 1)


@_in_kernels
def workgroup_size(axis: int | None = None) -> Any:
    """The launch's `workgroup`, which is a constant."""
    return grid.along(grid.grid().workgroup, axis, 1)


@_in_kernels
def shared_array(shape: int | tuple[int, ...], dtype: Any = float32) -> Any:
    """Zeros in workgroup memory, which the threads of one workgroup share."""
    return grid.shared_array(shape, as_dtype(dtype))


@_in_kernels
def barrier() -> None:
    """Wait for every thread of the workgroup, and see what they have written."""
    grid.barrier()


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
