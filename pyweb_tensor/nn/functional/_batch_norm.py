"""Batch norm in training. Its three gradients share two sums, so they are found together."""

from math import prod
from typing import Any

from pyweb_tensor._src.autograd.tape import TapeNode, link_to
from pyweb_tensor._src.graph.functions.normalization import moments, scale_of
from pyweb_tensor._src.graph.functions.reductions import reduce_axes
from pyweb_tensor._src.graph.functions.views import reshape
from pyweb_tensor._src.graph.modes import modes, tracking
from pyweb_tensor._src.graph.node import Composite, Node, apply, constant
from pyweb_tensor._src.graph.primitives.reductions import SUM
from pyweb_tensor._src.graph.shapes import Shape


def _others(x: Node) -> Shape:
    """All axes but that of the channels."""
    return 0, *range(2, len(x.shape))


def _laid(values: Node, mean: Node) -> Node:
    """A value for each channel, or one for all, ready to broadcast."""
    return reshape(values, mean.shape) if values.shape else values


def _define(x: Node, weight: Node, bias: Node, mean: Node, scale: Node, _: None) -> Node:
    return (x - mean) * scale * _laid(weight, mean) + _laid(bias, mean)


def _by_weight(g: Node, x: Node, mean: Node, scale: Node, _: None) -> Node:
    return reduce_axes(SUM, g * ((x - mean) * scale), _others(x), False)


def _by_input(g: Node, x: Node, mean: Node, scale: Node, *others: Any) -> Node:
    weight, by_weight, by_bias = (_laid(values, mean) for values in others[:-1])
    share = 1 / prod(x.shape[axis] for axis in _others(x))
    return (g - ((x - mean) * scale * by_weight + by_bias) * share) * (scale * weight)


_SCALE = Composite("scale", lambda variance, eps, _: scale_of(variance, eps))
_BATCH_NORM = Composite("batch norm", _define)
_BY_WEIGHT = Composite("batch norm by weight", _by_weight)
_BY_INPUT = Composite("batch norm by input", _by_input)


def _statistics(x: Node, eps: Node) -> tuple[Node, Node, Node]:
    mean, variance = moments(x, _others(x), True)
    return mean, variance, apply(_SCALE, (variance, eps), mean.shape, x.dtype)


def _gradients(
    g: Node, x: Node, weight: Node, mean: Node, scale: Node, eps: Node
) -> dict[int, Node]:
    if modes.tracks_gradients:  # A higher order has to see how these depend on `x`.
        mean, _, scale = _statistics(x, eps)
    by_bias = reduce_axes(SUM, g, _others(x), False)
    by_weight = apply(_BY_WEIGHT, (g, x, mean, scale), by_bias.shape, x.dtype)
    by_input = apply(_BY_INPUT, (g, x, mean, scale, weight, by_weight, by_bias), x.shape, x.dtype)
    return {0: by_input, 1: by_weight, 2: by_bias}


def by_own_statistics(
    x: Node, weight: Node | None, bias: Node | None, eps: float
) -> tuple[Node, Node, Node]:
    """The result, and the mean and variance, which are untracked. All have the dtype of `x`."""
    srcs = x, weight or constant(1, x.dtype), bias or constant(0, x.dtype)
    margin = constant(eps, x.dtype)
    with tracking(False):
        mean, variance, scale = _statistics(x, margin)
        result = apply(_BATCH_NORM, (*srcs, mean, scale), x.shape, x.dtype)
    edges = [(link_to(src), (dict.get, at)) for at, src in enumerate(srcs) if src.tape]
    if edges and modes.tracks_gradients:
        vjp = _gradients, x, srcs[1], mean, scale, margin
        result.tape = TapeNode(result, ((TapeNode(result, tuple(edges)), vjp),))
    return result, mean, variance
