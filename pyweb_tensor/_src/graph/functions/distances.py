"""Minkowski's distances between the rows of two stacks of matrices.

A node that two kernels use is stored. So each reduction here, and each gradient, takes the
differences anew, and none of them is ever in memory.
"""

from pyweb_tensor._src.graph.functions.reductions import sum_
from pyweb_tensor._src.graph.functions.views import reshape
from pyweb_tensor._src.graph.node import Composite, Node, apply, where
from pyweb_tensor._src.graph.primitives import VJP, elementwise as ops
from pyweb_tensor._src.graph.primitives.real_functions import sqrt


def _differences(a: Node, b: Node) -> Node:
    *batch, _, width = a.shape
    return reshape(a, (*batch, a.shape[-2], 1, width)) - reshape(b, (*batch, 1, b.shape[-2], width))


def _powers(d: Node, p: float) -> Node:
    return d * d if p == 2 else abs(d) if p == 1 else abs(d).apply(ops.POWER, p)


def _define(a: Node, b: Node, *rest: Node | float) -> Node:
    *weights, p = rest
    assert not isinstance(p, Node)
    terms = _powers(_differences(a, b), p)
    return sum_(terms * weights[0] if weights else terms, -1, False)


def _gradient(g: Node, at: int, p: float, a: Node, b: Node, *weights: Node) -> Node:
    d, g = _differences(a, b), reshape(g, (*g.shape, 1))
    if at == 2:
        return sum_(g * _powers(d, p), tuple(range(len(d.shape) - 1)), False)
    safe = where(d.equals(0), 1, d)
    slopes = d if p == 2 else where(d.equals(0), 0, _powers(safe, p) / safe)
    total = sum_(g * slopes, -2 - at, False) * (-p if at else p)
    return total * weights[0] if weights else total


def _rule(node: Node, at: int) -> VJP:
    return _gradient, at, node.arg, *node.srcs


_POWER_SUMS = Composite("power sums", _define, _rule)


def power_sums(a: Node, b: Node, p: float, weights: Node | None = None) -> Node:
    """Of `weights * abs(u - v)**p`. The stacks have one batch shape, and all one real dtype."""
    sources = (a, b, weights) if weights else (a, b)
    if not (a.size and b.size):
        return _define(*sources, p)
    return apply(_POWER_SUMS, sources, (*a.shape[:-1], b.shape[-2]), a.dtype, p)


def root(total: Node, p: float) -> Node:
    """Its gradient at zero is zero, as for a point's distance from itself."""
    if p == 1:
        return total
    safe = where(total.equals(0), 1, total) if total.tape else total
    found = sqrt(safe) if p == 2 else safe.apply(ops.POWER, 1 / p)
    return where(total.equals(0), 0, found) if total.tape else found
