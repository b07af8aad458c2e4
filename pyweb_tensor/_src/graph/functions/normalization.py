"""What the norm layers share. The gradient keeps only the input, its mean and its variance."""

from functools import lru_cache
from math import prod

from pyweb_tensor._src.graph.dtypes import working
from pyweb_tensor._src.graph.functions.reductions import reduce_axes
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.functions.views import pad_with_zeros
from pyweb_tensor._src.graph.modes import modes
from pyweb_tensor._src.graph.node import Composite, Node, apply, cast, constant
from pyweb_tensor._src.graph.primitives import VJP
from pyweb_tensor._src.graph.primitives.elementwise import POWER, SQRT
from pyweb_tensor._src.graph.primitives.reductions import SUM
from pyweb_tensor._src.graph.shapes import Shape


def _average(x: Node, axes: Shape) -> Node:
    return reduce_axes(SUM, x, axes) / prod(x.shape[axis] for axis in axes)


def _variance(x: Node, mean: Node, axes: Shape) -> Node:
    """It ends with the sum, which a row kernel can store while it goes on to use it."""
    deviation, share = x - mean, 1 / prod(x.shape[axis] or 1 for axis in axes)
    return reduce_axes(SUM, deviation * deviation * share, axes)


MEAN = Composite("mean", _average)
VARIANCE = Composite("variance", _variance)


@lru_cache(maxsize=256)
def _reduced(shape: Shape, axes: Shape) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def moments(x: Node, axes: Shape, is_centred: bool) -> tuple[Node, Node]:
    """The mean, or else zero, and the mean square of the distance from it."""
    shape = _reduced(x.shape, axes)
    mean = apply(MEAN, (x,), shape, x.dtype, axes) if is_centred else constant(0, x.dtype)
    return mean, apply(VARIANCE, (x, mean), shape, x.dtype, axes)


def scale_of(variance: Node, eps: Node) -> Node:
    return 1 / (variance + eps).apply(SQRT)


def _standard(x: Node, mean: Node, variance: Node, eps: Node) -> tuple[Node, Node]:
    """The standardized values, and the factor that made them so."""
    scale = scale_of(variance, eps)
    return (x - mean) * scale, scale


def _define(x: Node, weight: Node, mean: Node, variance: Node, eps: Node, _: Shape) -> Node:
    return _standard(x, mean, variance, eps)[0] * weight


def _by_input(
    g: Node, x: Node, weight: Node, mean: Node, variance: Node, eps: Node, axes: Shape
) -> Node:
    weighted, (standard, scale) = g * weight, _standard(x, mean, variance, eps)
    if axes:
        along = standard * _average(weighted * standard, axes)
        weighted -= along + _average(weighted, axes) if mean.shape else along
    return weighted * scale


def _by_weight(g: Node, x: Node, _: Node, mean: Node, variance: Node, eps: Node, __: Shape) -> Node:
    return g * _standard(x, mean, variance, eps)[0]


def _rule(node: Node, at: int) -> VJP:
    return _gradient, GRADIENTS[at], node.arg, *node.srcs


def _gradient(g: Node, op: Composite, axes: Shape, *srcs: Node) -> Node:
    x, weight, mean, variance, eps = srcs
    if modes.tracks_gradients and axes:  # A higher order has to see how these depend on `x`.
        mean, variance = moments(x, axes, bool(mean.shape))
    return apply(op, (g, x, weight, mean, variance, eps), x.shape, x.dtype, axes)


STANDARDIZE = Composite("standardize", _define, _rule)
GRADIENTS = Composite("standardize by input", _by_input), Composite("by weight", _by_weight)


def standardize(x: Node, weight: Node, mean: Node, variance: Node, axes: Shape, eps: float) -> Node:
    """`(x - mean) / sqrt(variance + eps) * weight`.

    The moments are untracked. They are those of `x` over `axes`, or fixed if there are no axes.
    """
    srcs = x, weight, mean, variance, constant(eps, x.dtype)
    return apply(STANDARDIZE, srcs, x.shape, x.dtype, axes)


def local_response(x: Node, before: int, size: int, alpha: float, beta: float, k: float) -> Node:
    """`x / (k + alpha * m) ** beta`, where `m` is the mean square of `size` channels.

    They start `before` each element's own, along axis 1, and count as zero beyond the ends.
    """
    wide, channels = cast(x, working(x.dtype)), x.shape[1]
    widths = [(0, 0), (before, size - 1 - before), *[(0, 0)] * (len(x.shape) - 2)]
    padded = pad_with_zeros(wide, widths)
    first, *others = (span(padded, 1, at, at + channels) for at in range(size))
    total = sum((near * near for near in others), first * first)
    return cast(wide / (total * (alpha / size) + k).apply(POWER, beta), x.dtype)
