"""The arguments that many functions share, with SciPy's classes of error."""

import warnings
from collections.abc import Callable, Iterable
from operator import index
from typing import Any, TypeAlias

import numpy as np

from pyweb_tensor._src.graph.dtypes import (
    DType,
    as_dtype,
    complex_dtype,
    float32,
    int32,
    pw_spelling,
)
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.scans import chunk_bytes
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.graph.node import Node, cast
from pyweb_tensor._src.graph.primitives.movement import EMPTY
from pyweb_tensor._src.graph.shapes import Shape, with_length
from pyweb_tensor._src.graph.sizes import ceil_div
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, new_array

Output: TypeAlias = Any  # None, a dtype, or the tensor or NumPy array to write to.
PerAxis: TypeAlias = Any  # One value for all axes, or a sequence with one for each.

MODES = (
    "reflect",
    "constant",
    "nearest",
    "mirror",
    "wrap",
    "grid-mirror",
    "grid-constant",
    "grid-wrap",
)
_ARRAYS = (Tensor, np.ndarray)


def checked_mode(mode: Any) -> str:
    if not isinstance(mode, str) and isinstance(mode, Iterable):
        raise RuntimeError(f"this filter takes one mode for all axes, and got {mode}")
    if mode not in MODES:
        raise RuntimeError(f"{mode!r} is no boundary mode; use one of {', '.join(MODES)}")
    return "reflect" if mode == "grid-mirror" else str(mode)


def per_axis(name: str, given: PerAxis, count: int) -> list[Any]:
    if isinstance(given, _ARRAYS):
        given = given.tolist()
    if isinstance(given, (str, int, float)) or not isinstance(given, Iterable):
        return [given] * count
    if len(values := list(given)) != count:
        raise RuntimeError(f"{name} has {len(values)} values for {count} axes; give 1 or {count}")
    return values


def per_axes(count: int, **given: PerAxis) -> Iterable[tuple[Any, ...]]:
    """For each axis, its value of each of the arguments."""
    return zip(*[per_axis(name, value, count) for name, value in given.items()], strict=True)


def checked_axis(axis: int, ndim: int) -> int:
    if not -ndim <= index(axis) < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return index(axis) % ndim


def checked_axes(axes: PerAxis, ndim: int) -> list[int]:
    if axes is None:
        return [*range(ndim)]
    given = axes if isinstance(axes, Iterable) else [axes]
    found = [checked_axis(axis, ndim) for axis in given]
    if len(set(found)) < len(found):
        raise ValueError(f"axes {axes} has one twice; name each once")
    return found


def real_input(input: Any) -> Node:
    x = node(input)
    if x.dtype.kind == "c":
        raise TypeError(f"this needs real numbers, and got {x.dtype}; take .real or abs() first")
    return x


def output_dtype(output: Output, shape: Shape, default: DType, is_complex: bool = False) -> DType:
    """The dtype of a result of this shape, once `output` has been checked."""
    if output is None:
        return complex_dtype(default) if is_complex else default
    if isinstance(output, _ARRAYS):
        if output.shape != shape:
            raise RuntimeError(f"output has shape {output.shape}, and the result has {shape}")
        dtype = as_dtype(output.dtype)
        if is_complex and dtype.kind != "c":
            raise RuntimeError(f"output is {dtype}, and the result complex; give a complex one")
        return dtype
    dtype = as_dtype(output)
    if is_complex and dtype.kind != "c":
        warnings.warn(f"output={dtype} cannot hold the result, which stays complex", stacklevel=2)
        return as_dtype(np.promote_types(dtype.dtype, np.complex64))
    return dtype


def delivered(result: Node | Tensor, output: Output) -> Any:
    """The result, which has the dtype of `output`: in that if it is an array, or else a new one."""
    tensor = result if isinstance(result, Tensor) else new_array(result)
    if not isinstance(output, _ARRAYS):
        return tensor
    output[...] = tensor if isinstance(output, Tensor) else tensor.numpy()
    return output


def can_be_read(x: Tensor) -> bool:
    """Whether a result that SciPy gives as Python's numbers loses nothing by becoming those."""
    return not (is_recording() or x.requires_grad)


def places(shape: Shape, dtype: DType) -> list[Tensor]:
    """`np.indices(shape, sparse=True)`, which can join tensors on any device."""
    lines = [with_length((1,) * len(shape), axis, size) for axis, size in enumerate(shape)]
    return [new_array(cast(iota(line), dtype)) for line in lines]


def unfilled(shape: Shape, dtype: DType) -> Tensor:
    """For a kernel that writes every element. `pw.empty` would first take a pass to clear it."""
    return new_array(Node(EMPTY, (), shape, dtype, None, 0))


def bound_count(x: Node, size: int, itemsize: int) -> int:
    """Into how many parts to cut an array for a kernel on `x`'s device, which binds each whole.

    A part gets half a binding, which leaves room for a margin.
    """
    limit = chunk_bytes("ndimage", x)
    return 1 if size * itemsize <= limit else ceil_div(size * itemsize, limit // 2)


def parts(length: int, count: int) -> list[range]:
    """At most `count` ranges that cover an axis. All but the last are equally long."""
    step = ceil_div(length, count)
    return [range(start, min(start + step, length)) for start in range(0, length, step)]


def launch(kernel: Callable[..., None], *args: Any, grid: int) -> None:
    """Run a kernel with Python's integers in 32 bits, which NumPy's spelling would make 64."""
    pw_spelling(int32, float32).call(kernel, *args, grid=grid)
