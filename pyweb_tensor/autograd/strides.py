"""The gradient of reading through strides: adding back through the same strides."""

from math import prod

from pyweb_tensor.autograd.sums import Patch
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.shapes import Shape
from pyweb_tensor.core.view import View, dense
from pyweb_tensor.graph.creation import constant
from pyweb_tensor.graph.gather import positions
from pyweb_tensor.graph.reductions import sum_
from pyweb_tensor.graph.scatter import accumulate_at
from pyweb_tensor.graph.views import reshape, view_of
from pyweb_tensor.ops.elementwise import ADD

MAX_PATCHES = 32  # Windows that overlap more are summed by position.


def unview(g: Node, view: View, shape: Shape) -> Node | list[Patch]:
    """The gradient of an array of `shape`, from that of a view of it."""
    if view.is_dense and g.size == prod(shape):
        return reshape(g, shape)
    g = reshape(g, view.shape)
    repeated = tuple(a for a, size in enumerate(view.shape) if size > 1 and not view.strides[a])
    if repeated:
        g = sum_(g, repeated, True)
    axes = [axis for axis, size in enumerate(g.shape) if size > 1]
    axes.sort(key=lambda axis: -abs(view.strides[axis]))
    view, own = view.permute(axes), dense(g.shape).permute(axes)
    if view.covers(prod(shape)):
        return reshape(view_of(g, _ascending(own, view)), shape)
    pieces = _without_overlap(view, own)
    if pieces is None:
        zeros = constant(0, g.dtype, shape, g.device)
        return accumulate_at(ADD, zeros, positions(view, []), view_of(g, own))
    return [Patch(place, view_of(g, part)) for place, part in pieces]


def _ascending(own: View, view: View) -> View:
    """`own`, reversed along the axes on which `view` runs backwards."""
    strides, offset = list(own.strides), own.offset
    for axis, stride in enumerate(view.strides):
        if stride < 0:
            offset += strides[axis] * (own.shape[axis] - 1)
            strides[axis] *= -1
    return View(own.shape, tuple(strides), offset)


def _without_overlap(view: View, own: View) -> list[tuple[View, View]] | None:
    """Both views in matching pieces, by going along short axes one position at a time."""
    pieces = [(view, own)]
    while (axis := _overlapping_axis(pieces[0][0])) is not None:
        count = pieces[0][0].shape[axis]
        if len(pieces) * count > MAX_PATCHES:
            return None
        pieces = [(_at(a, axis, i), _at(b, axis, i)) for a, b in pieces for i in range(count)]
    return pieces


def _overlapping_axis(view: View) -> int | None:
    reach = 0
    for axis in reversed(range(len(view.shape))):
        if abs(view.strides[axis]) <= reach:
            return axis if view.shape[axis] < view.shape[axis + 1] else axis + 1
        reach += abs(view.strides[axis]) * (view.shape[axis] - 1)
    return None


def _at(view: View, axis: int, position: int) -> View:
    rest = view.permute([other for other in range(len(view.shape)) if other != axis])
    return rest._replace(offset=view.offset + position * view.strides[axis])
