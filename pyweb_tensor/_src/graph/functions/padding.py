"""Reading past the ends of an axis. A roll or a pad fuses into the kernel that uses it."""

from typing import Any

from pyweb_tensor._src.graph.dtypes import int32
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.gather import gather
from pyweb_tensor._src.graph.functions.ranges import coordinate
from pyweb_tensor._src.graph.functions.views import Widths, padded_shape, underlying, view_of
from pyweb_tensor._src.graph.node import Composite, Node, apply, binary, constant, where
from pyweb_tensor._src.graph.notes import note_reader
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.view import View, view_from


def _in_range(at: Node, size: int, mode: str) -> Node:
    """The coordinate in `range(size)` that stands for one outside it."""
    if mode == "roll":
        return where(at < 0, at + size, at)
    if mode == "edge" or size == 1:
        return binary(ops.MINIMUM, binary(ops.MAXIMUM, at, 0), size - 1)
    if mode == "wrap":
        return binary(ops.REMAINDER, at, size)
    period, mirror = (2 * size - 2,) * 2 if mode == "reflect" else (2 * size, 2 * size - 1)
    at = binary(ops.REMAINDER, at, period)
    return binary(ops.MINIMUM, at, mirror - at)


def _shifted(table: Node, offset: Node, *rest: Any) -> Node:
    *shifts, (mode, source, shape, axes) = rest
    strides = tuple(0 if axis in axes else step for axis, step in enumerate(source.strides))
    lowest, _ = View(shape, strides).span()
    unmoved = view_of(iota((table.size,)), View(shape, strides, -lowest))
    position = unmoved + lowest + offset
    for axis, shift in zip(axes, shifts, strict=True):
        at = coordinate(shape, axis) - shift
        at = _in_range(at, source.shape[axis], mode)
        position += at * source.strides[axis]
    return gather(table, position)


# (table, offset, *shifts). The numbers are sources, so that a loop over them plans once.
SHIFTED = Composite("shifted", _shifted)


def _shift(x: Node, mode: str, shape: Shape, shifts: dict[int, int]) -> Node:
    if not shifts:
        return x
    table, view = underlying(x)
    numbers = [constant(number, int32) for number in (view.offset, *shifts.values())]
    arg = (mode, view_from((view.shape, view.strides, 0)), shape, tuple(shifts))
    return note_reader(apply(SHIFTED, (table, *numbers), shape, x.dtype, arg), table)


def roll(x: Node, shifts: dict[int, int]) -> Node:
    """`x` with each axis that is a key of `shifts` rotated."""
    if 0 in x.shape:
        return x
    return _shift(x, "roll", x.shape, {axis: by % x.shape[axis] for axis, by in shifts.items()})


def extend(x: Node, widths: Widths, mode: str) -> Node:
    """`x` padded with its own elements: `"edge"`, `"wrap"`, `"reflect"` or `"symmetric"`."""
    shifts = {axis: ends[0] for axis, ends in enumerate(widths) if any(ends)}
    return _shift(x, mode, padded_shape(x.shape, widths), shifts)
