"""Laying the windows of an image side by side, and adding them back. Each is the other's gradient.

Columns have the image's leading axes, then the window's, then those of the windows' places.
"""

from math import prod

from pyweb_tensor._src.graph.dtypes import bool_, working
from pyweb_tensor._src.graph.functions.convolution import Slide, windows
from pyweb_tensor._src.graph.functions.elementwise import clip
from pyweb_tensor._src.graph.functions.gather import gather
from pyweb_tensor._src.graph.functions.ranges import coordinate
from pyweb_tensor._src.graph.functions.reductions import reduce_axes
from pyweb_tensor._src.graph.functions.views import copy, reshape, view_of
from pyweb_tensor._src.graph.node import Composite, Node, apply, cast, constant, where
from pyweb_tensor._src.graph.primitives.elementwise import FLOOR_DIVIDE
from pyweb_tensor._src.graph.primitives.reductions import MAX, SUM
from pyweb_tensor._src.graph.sizes import ceil_div
from pyweb_tensor._src.graph.view import dense


def _unfolded(x: Node, slides: tuple[Slide, ...]) -> Node:
    padded, view = windows(x, slides)
    axes, rank = list(range(len(view.shape))), len(slides)
    order = axes[: -2 * rank] + axes[-rank:] + axes[-2 * rank : -rank]
    return copy(view_of(padded, view.permute(order)))


def _folded(columns: Node, slides: tuple[Slide, ...]) -> Node:
    """Each element sums what the windows that cover it hold for it, so nothing is scattered."""
    rank = len(slides)
    lead, steps = columns.shape[: -2 * rank], dense(columns.shape).strides[-2 * rank :]
    sides = tuple(slide.side for slide in slides)
    tries = tuple(min(slide.window, ceil_div(slide.span, slide.stride)) for slide in slides)
    space = (prod(lead), *sides, *tries)
    position = coordinate(space, 0) * prod(columns.shape[len(lead) :])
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
    return reshape(cast(total, columns.dtype), lead + sides)


UNFOLD = Composite("unfold", _unfolded, lambda y, _: (fold, y.arg))
FOLD = Composite("fold", _folded, lambda y, _: (unfold, y.arg))


def unfold(x: Node, slides: tuple[Slide, ...]) -> Node:
    window, places = [slide.window for slide in slides], [slide.results for slide in slides]
    return apply(UNFOLD, (x,), (*x.shape[: -len(slides)], *window, *places), x.dtype, slides)


def fold(columns: Node, slides: tuple[Slide, ...]) -> Node:
    shape = columns.shape[: -2 * len(slides)] + tuple(slide.side for slide in slides)
    return apply(FOLD, (columns,), shape, columns.dtype, slides)
