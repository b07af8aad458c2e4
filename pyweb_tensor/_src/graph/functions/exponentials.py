"""Sums of exponentials that do not overflow."""

from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.reductions import max_, sum_
from pyweb_tensor._src.graph.functions.views import reshape, untracked
from pyweb_tensor._src.graph.node import Node, cast, real, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import Shape


def _peak(x: Node, axes: Shape) -> Node:
    """What to subtract from exponents: the largest along `axes`, or 0 if that is infinite."""
    top = (max_ if x.size else sum_)(untracked(real(x)), axes, True)
    return where(top.apply(ops.ISINF), 0, top)


def shifted_sum(x: Node, weights: Node | None, axes: Shape, keepdims: bool) -> tuple[Node, Node]:
    """The sum of `weights * exp(x - top)`, and `top`."""
    top = _peak(x, axes)
    terms = (x - top).apply(ops.EXP)
    total = sum_(terms * weights if weights else terms, axes, keepdims)
    return total, reshape(top, total.shape)


@composite(1)
def log_sum_exp(x: Node, axes: Shape, keepdims: bool) -> Node:
    total, top = shifted_sum(x, None, axes, keepdims)
    return total.apply(ops.LOG) + top


@composite(1)
def precise_log_sum_exp(x: Node, axes: Shape, keepdims: bool) -> Node:
    """Of reals. The largest term is left out of the sum, so the others keep their digits."""
    top = _peak(x, axes)
    ones = cast(x.equals(top), x.dtype)
    rest = sum_((x - top).apply(ops.EXP) - ones, axes, keepdims) + (sum_(ones, axes, keepdims) - 1)
    return rest.apply(ops.LOG1P) + reshape(top, rest.shape)
