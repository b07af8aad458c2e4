"""Laying the windows of an image side by side, and adding them back. Each is the other's gradient.

Columns are `(..., channels * elements of a window, windows)`.
"""

from math import prod

from pyweb_tensor._src.graph.dtypes import bool_, working
from pyweb_tensor._src.graph.functions.convolution import Slide, windows
from pyweb_tensor._src.graph.functions.elementwise import clip
from pyweb_tensor._src.graph.functions.gather import gather
from pyweb_tensor._src.graph.functions.ranges import coordinate
from pyweb_tensor._src.graph.functions.reductions import reduce_axes
from pyweb_tensor._src.graph.functions.views import reshape, view_of
from pyweb_tensor._src.graph.node import Composite, Node, apply, cast, constant, where
from pyweb_tensor._src.graph.primitives.elementwise import FLOOR_DIVIDE
from pyweb_tensor._src.graph.primitives.reductions import MAX, SUM
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.sizes import ceil_div
from pyweb_tensor._src.graph.view import dense


def _columns(image: Shape, slides: tuple[Slide, ...]) -> Shape:
    *lead, channels = image[: -len(slides)]
    return *lead, channels * prod(s.window for s in slides), prod(s.results for s in slides)


def _image(columns: Shape, slides: tuple[Slide, ...]) -> Shape:
    return *columns[:-2], columns[-2] // prod(s.window for s in slides), *(s.side for s in slides)


def _unfolded(x: Node, slides: tuple[Slide, ...]) -> Node:
    padded, view = windows(x, slides)
    axes, rank = list(range(len(view.shape))), len(slides)
    order = axes[: -2 * rank] + axes[-rank:] + axes[-2 * rank : -rank]
    return reshape(view_of(padded, view.permute(order)), _columns(x.shape, slides))


def _folded(columns: Node, slides: tuple[Slide, ...]) -> Node:
    """Each element sums what the windows that cover it hold for it, so nothing is scattered."""
    rank, image = len(slides), _image(columns.shape, slides)
    plane = dense((*(s.window for s in slides), *(s.results for s in slides)))
    steps = plane.strides
    tries = tuple(min(slide.window, ceil_div(slide.span, slide.stride)) for slide in slides)
    space = (prod(image[:-rank]), *image[-rank:], *tries)
    position = coordinate(space, 0) * prod(plane.shape)
    is_covered = constant(True, bool_)
    for axis, slide in enumerate(slides):
        at, turn = coordinate(space, 1 + axis) + slide.before, coordinate(space, 1 + rank + axis)
        if tries[axis] == slide.window:
            tap, window = turn, (at - turn * slide.dilation).apply(FLOOR_DIVIDE, slide.stride)
        else:
            window = at.apply(FLOOR_DIVIDE, slide.stride) - turn
            tap = (at - window * slide.stride).apply(FLOOR_DIVIDE, slide.dilation)
        tap, window = clip(tap, 0, slide.window - 1), clip(window, -1, slide.results)
        is_covered &= at.equals(window * slide.stride + tap * slide.dilation)
        is_covered &= (window > -1) & (window < slide.results)
        position += tap * steps[axis] + clip(window, 0, slide.results - 1) * steps[rank + axis]
    terms = cast(where(is_covered, gather(columns, position), False), working(columns.dtype))
    axes = tuple(range(1 + rank, len(space)))
    total = reduce_axes(MAX if terms.dtype is bool_ else SUM, terms, axes, False)
    return reshape(cast(total, columns.dtype), image)


UNFOLD = Composite("unfold", _unfolded, lambda y, _: (fold, y.arg))
FOLD = Composite("fold", _folded, lambda y, _: (unfold, y.arg))


def unfold(x: Node, slides: tuple[Slide, ...]) -> Node:
    return apply(UNFOLD, (x,), _columns(x.shape, slides), x.dtype, slides)


def fold(columns: Node, slides: tuple[Slide, ...]) -> Node:
    return apply(FOLD, (columns,), _image(columns.shape, slides), columns.dtype, slides)
