"""Evenly spaced values, computed on the device from each element's index."""

import math

from pyweb_tensor._src.graph.dtypes import (
    DType,
    bool_,
    float32,
    float64,
    int32,
    real_dtype,
    to_bits,
    uint32,
    uint64,
)
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.views import view_of
from pyweb_tensor._src.graph.node import Node, NodeDevice, Operand, binary, cast, constant, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.view import View


def coordinate(shape: Shape, axis: int, device: NodeDevice | None = None) -> Node:
    """Each element's position along one axis."""
    strides = tuple(int(at == axis) for at in range(len(shape)))
    return view_of(iota((shape[axis],), device), View(shape, strides))


def integers(start: int, step: int, count: int, dtype: DType, device: NodeDevice | None) -> Node:
    """As in NumPy, `dtype` has to hold the first two, and the later ones wrap."""
    for value in (start, start + step)[:count]:
        to_bits(value, dtype)
    index = iota((count,), device)
    if (start, step) != (0, 1):
        word = uint64 if dtype.itemsize == 8 else uint32
        modulus = 1 << 8 * word.itemsize
        scaled = binary(ops.MULTIPLY, cast(index, word), constant(step % modulus, word))
        index = binary(ops.ADD, scaled, constant(start % modulus, word))
    return cast(index, dtype)


def floats(start: float, step: float, index: Node, last: int, dtype: DType) -> Node:
    """`start + step * index`: in float64 if `dtype` is that precise, and else in float32.

    `last` is the index of the range's end, which may be left out without changing other values.
    """
    if real_dtype(dtype) is float64:
        values = binary(ops.ADD, binary(ops.MULTIPLY, cast(index, float64), step), start)
    else:
        values = _nearly_rounded(start, step, index, last)
    return set_at(values, index, 0, start)


def _nearly_rounded(start: float, step: float, index: Node, last: int) -> Node:
    """Nearly what rounding the float64 values would give, although it is computed in float32.

    Counting from the element nearest zero avoids cancellation, and a step in two parts, the first
    short enough to multiply exactly, keeps the step's rounding error from growing.
    """
    crossing = -start / step if step else 0.0
    anchor = round(min(max(crossing, 0), max(last, 0))) if math.isfinite(crossing) else 0
    coarse = step
    if math.isfinite(step):
        fraction, exponent = math.frexp(step)
        coarse = math.ldexp(math.trunc(fraction * 2**12), exponent - 12)
    steps = cast(binary(ops.SUBTRACT, index, anchor), float32)
    fine = binary(ops.ADD, binary(ops.MULTIPLY, steps, step - coarse), start + anchor * step)
    return binary(ops.ADD, binary(ops.MULTIPLY, steps, coarse), fine)


def set_at(values: Node, index: Node, position: int, exact: Operand) -> Node:
    """`values`, with `exact` where `index` is `position`."""
    return where(binary(ops.EQUAL, index, position), exact, values)


def linspace(
    start: float, stop: float, count: int, endpoint: bool, dtype: DType, device: NodeDevice | None
) -> Node:
    intervals = count - 1 if endpoint else count
    step = (stop - start) / intervals if intervals > 0 else 0.0
    index = iota((count,), device)
    values = floats(start, step, index, intervals, dtype)
    return set_at(values, index, intervals, stop) if intervals > 0 else values


@composite(1)
def _beside_diagonal(
    diagonal: Node, compare: ops.Elementwise, rows: int, columns: int, dtype: DType
) -> Node:
    """How many places above the main diagonal each element is, compared with `diagonal`."""
    above = coordinate((rows, columns), 1) - coordinate((rows, columns), 0)
    return cast(binary(compare, above, diagonal), dtype)


def eye(rows: int, columns: int, diagonal: int, dtype: DType, device: NodeDevice | None) -> Node:
    limited = constant(min(max(diagonal, -rows), columns), int32, (), device)
    return _beside_diagonal(limited, ops.EQUAL, rows, columns, dtype)


def lower_triangle(rows: int, columns: int, diagonal: int, device: NodeDevice | None) -> Node:
    """Whether each element of a matrix is on or below a diagonal."""
    limited = constant(min(max(diagonal, -rows), columns), int32, (), device)
    return _beside_diagonal(limited, ops.LESS_EQUAL, rows, columns, bool_)
