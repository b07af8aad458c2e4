"""Following views: which element of which node a kernel wants at each point of its space."""

from functools import lru_cache
from typing import NamedTuple

from pyweb_tensor.compiler.ir import NO_SHIFT
from pyweb_tensor.compiler.program import Record
from pyweb_tensor.core import view as views
from pyweb_tensor.core.shapes import Shape
from pyweb_tensor.core.view import View, dense
from pyweb_tensor.ops.movement import PAD, VIEW

# A model repeats a few shapes many times. A plan's offsets are plain ints, so they can be keys.
compose = lru_cache(maxsize=1024)(views.compose)


class Ref(NamedTuple):
    """An element of `node`, affine in a kernel's coordinates.

    Trailing zero strides are left out, so a ref stays valid when the space gains dimensions.
    """

    node: int
    strides: tuple[int, ...]
    offset: int
    shift: int = NO_SHIFT
    stored: bool = False  # The node has to come from memory.
    bounds: tuple[tuple[View, int], ...] = ()  # Zero unless each coordinate is in range(limit).
    extent: int = 1

    def view(self, shape: Shape) -> View:
        return View(shape, self.strides + (0,) * (len(shape) - len(self.strides)), self.offset)


def refer(node: int, view: View, shift: int = NO_SHIFT) -> Ref:
    strides = view.strides
    while strides and not strides[-1]:
        strides = strides[:-1]
    return Ref(node, strides, view.offset, shift)


def resolve(records: list[Record], node: int, view: View) -> Ref:
    """The ref to `view` of `node`, through as many views and paddings as strides can express."""
    shift = NO_SHIFT
    record = records[node]
    while record.op is VIEW:
        inner = compose(view, record.arg)
        if inner is None:
            return refer(node, view)._replace(stored=True)
        node, view, shift = record.srcs[0], inner, record.shift
        record = records[node]
    if record.op is PAD:
        return _through_padding(records, record, view) or refer(node, view)._replace(stored=True)
    return refer(node, view, shift)


def _through_padding(records: list[Record], record: Record, view: View) -> Ref | None:
    (source, widths), node, shift = record.arg, record.srcs[0], NO_SHIFT
    if records[node].op is VIEW and (inner := compose(source, records[node].arg)):
        source, node, shift = inner, records[node].srcs[0], records[node].shift
    before = sum(width * stride for width, stride in zip(widths, source.strides, strict=True))
    data = compose(view, View(record.shape, source.strides, source.offset - before))
    if data is None:
        return None
    bounds = []
    for axis, width in enumerate(widths):
        if width:
            unit = tuple(int(other == axis) for other in range(len(widths)))
            coordinate = compose(view, View(record.shape, unit, -width))
            if coordinate is None:
                return None
            bounds.append((coordinate, source.shape[axis]))
    return refer(node, data, shift)._replace(stored=True, bounds=tuple(bounds))


def broadcast_operand(records: list[Record], node: int, shape: Shape, view: View) -> Ref | None:
    """The ref to `view` of `node` broadcast to `shape`."""
    if records[node].shape == shape:
        return resolve(records, node, view)
    inner = _broadcast(view, records[node].shape, shape)
    return inner and resolve(records, node, inner)


@lru_cache(maxsize=1024)
def _broadcast(view: View, own: Shape, shape: Shape) -> View | None:
    return compose(view, dense(own).broadcast(shape))
