"""The maximum of each window, and weighted sums along an axis."""

from math import inf, prod

from pyweb_tensor._src.graph.dtypes import INT_RANGE, bool_, int32, uint32
from pyweb_tensor._src.graph.functions.convolution import Slide, window_view, windows
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.gather import gather, take_unchecked
from pyweb_tensor._src.graph.functions.products import contract
from pyweb_tensor._src.graph.functions.reductions import reduce_axes, reduction_space
from pyweb_tensor._src.graph.functions.views import reshape, view_of
from pyweb_tensor._src.graph.node import Composite, Node, apply, cast, constant, where
from pyweb_tensor._src.graph.primitives import VJP, elementwise as ops
from pyweb_tensor._src.graph.primitives.reductions import MAX, MIN, SUM
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.sizes import ceil_div
from pyweb_tensor._src.graph.view import View, dense

Slides = tuple[Slide, ...]


def _index(shape: Shape, strides: Shape, offset: int = 0) -> Node:
    """`offset + dot(i, strides)` for each index `i`. It has to stay at or above zero."""
    view = View(shape, strides, offset)
    return view_of(iota((view.span()[1] + 2,)), view)


def _spread_over(x: Node, count: int) -> Node:
    """`x` with `count` more axes, ready to broadcast."""
    return reshape(x, x.shape + (1,) * count)


def _last(x: Node, count: int) -> Shape:
    return tuple(range(len(x.shape)))[-count:]


def _unless_padding(values: Node, slides: Slides, other: float) -> Node:
    if not any(slide.before or slide.after for slide in slides):
        return values
    image = constant(True, bool_, tuple(slide.side for slide in slides))
    return where(view_of(*windows(image, slides)), values, other)


def _maximum(x: Node, slides: Slides) -> Node:
    lowest = INT_RANGE[x.dtype][0] if x.dtype in INT_RANGE else -inf
    values = _unless_padding(view_of(*windows(x, slides)), slides, lowest)
    return reduce_axes(MAX, values, _last(values, len(slides)), False)


def _winners(x: Node, best: Node, slides: Slides) -> Node:
    """The flat position in `x` of each window's first maximum."""
    values, nowhere = view_of(*windows(x, slides)), INT_RANGE[int32][1]
    wins = values.equals(_spread_over(best, len(slides))) | values.apply(ops.ISNAN)
    view = window_view(x.shape, slides, [0] * len(slides))
    places = where(wins, _index(view.shape, view.strides) + view.offset, nowhere)
    return reduce_axes(
        MIN, _unless_padding(places, slides, nowhere), _last(wins, len(slides)), False
    )


def _to_winners(g: Node, places: Node, arg: tuple[Shape, Slides]) -> Node:
    """Each element looks at the windows that cover it, and takes from those that it has won."""
    image, slides = arg
    rank, lead = len(slides), len(image) - len(slides)
    shape = image + tuple(ceil_div(slide.span, slide.stride) for slide in slides)
    steps = dense(g.shape).strides

    def coordinate(axis: int, offset: int = 0) -> Node:
        unit = tuple(int(dim == axis) for dim in range(len(shape)))
        return cast(_index(shape, unit, offset), uint32)

    window, conditions = _index(shape, steps[:lead] + (0,) * 2 * rank), []
    for axis, slide in enumerate(slides, lead):
        at = coordinate(axis, slide.before).apply(ops.FLOOR_DIVIDE, slide.stride)
        if shape[axis + rank] > 1:
            at -= coordinate(axis + rank)  # Below zero it wraps to a large number.
            conditions.append(at < slide.results)
        window += cast(at.apply(ops.MINIMUM, slide.results - 1), int32) * steps[axis]
    wins = gather(places, window).equals(_index(shape, dense(image).strides + (0,) * rank))
    for condition in conditions:
        wins &= condition
    shares = where(wins, gather(g, window), 0)
    return reduce_axes(SUM, shares, _last(shares, rank), False)


def _max_rule(node: Node, at: int) -> VJP:
    return _through_maximum, node.srcs[0], node, node.arg


def _through_maximum(g: Node, x: Node, best: Node, slides: Slides) -> Node:
    return apply(TO_WINNERS, (g, winners(x, best, slides)), x.shape, g.dtype, (x.shape, slides))


MAX_POOL = Composite("max_pool", _maximum, _max_rule)
WINNERS = Composite("winners", _winners)
TO_WINNERS = Composite("to_winners", _to_winners)


def max_pool(x: Node, slides: Slides) -> Node:
    shape = x.shape[: -len(slides)] + tuple(slide.results for slide in slides)
    return apply(MAX_POOL, (x,), shape, x.dtype, slides)


def winners(x: Node, best: Node, slides: Slides) -> Node:
    return apply(WINNERS, (x, best), best.shape, int32, slides)


def _resampled(x: Node, places: Node, weights: Node, axis: int) -> Node:
    shares = _spread_over(weights, len(x.shape) - axis - 1)
    terms = where(shares.equals(0), 0, take_unchecked(x, places, axis) * shares)
    return reduce_axes(SUM, terms, (axis + 1,), False)


def _resample_rule(node: Node, at: int) -> VJP:
    return _through_resampling, *node.srcs[1:], node.arg, node.srcs[0].shape


def _through_resampling(g: Node, places: Node, weights: Node, axis: int, shape: Shape) -> Node:
    """A product with the weights as a full matrix, which needs no scatter."""
    side, results, rest = shape[axis], g.shape[axis], prod(shape[axis + 1 :])
    is_read = _spread_over(places, 1).equals(iota((side,)))
    matrix = reduce_axes(SUM, where(is_read, _spread_over(weights, 1), 0), (1,), False)
    outer = prod(shape[:axis]), side, rest
    arg = reduction_space(
        outer, (results,), ((results * rest, 0, 1, rest), 0), ((0, 1, 0, side), 0)
    )
    return contract(g, matrix, arg, shape)


MAX_MATRIX = 2**24  # Of weights. Beyond it, as for a long signal, the gradient is a scatter.
RESAMPLE = Composite("resample", _resampled, _resample_rule)


def resample(x: Node, places: Node, weights: Node, axis: int) -> Node:
    """Along an axis, result `i` is the sum over `k` of `x[places[i, k]] * weights[i, k]`."""
    if x.tape and x.shape[axis] * places.shape[0] > MAX_MATRIX:
        return _resampled(x, places, weights, axis)
    shape = (*x.shape[:axis], places.shape[0], *x.shape[axis + 1 :])
    return apply(RESAMPLE, (x, places, weights), shape, x.dtype, axis)
