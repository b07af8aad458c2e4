"""Gradients of reductions and matrix products."""

from math import prod

from pyweb_tensor._src.autograd.cotangents import Patch, unview
from pyweb_tensor._src.autograd.rules.routines import flipped, is_at, products_before
from pyweb_tensor._src.graph.functions.convolution import correlate
from pyweb_tensor._src.graph.functions.elementwise import binary, cast, where
from pyweb_tensor._src.graph.functions.formulas import Term
from pyweb_tensor._src.graph.functions.products import contract
from pyweb_tensor._src.graph.functions.reductions import make_fold, sum_
from pyweb_tensor._src.graph.functions.views import reshape, view_of
from pyweb_tensor._src.graph.node import VJP, Node, Rule
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.reductions import ReductionSpace
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.view import View, dense


def _by_result(fold: ReductionSpace) -> View:
    """At each point of the fold's space, the result that it goes into."""
    return View(fold.outer + fold.inner, dense(fold.outer).strides + (0,) * len(fold.inner))


def _sum(node: Node, at: int) -> VJP:
    return _spread, node.arg, node.srcs[0].shape


def _spread(g: Node, fold: ReductionSpace, shape: Shape) -> Node | list[Patch]:
    return unview(view_of(g, _by_result(fold)), fold.views[0], shape)


def _products_of_others(g: Node, fold: ReductionSpace, x: Node) -> Node | list[Patch]:
    """From both ends, since dividing the whole product would fail at a zero."""
    rows = reshape(view_of(x, fold.views[0]), (g.size, prod(fold.inner)))
    before, after = products_before(rows, 1), flipped(products_before(flipped(rows, 1), 1), 1)
    found = Term(before) * Term(after) * Term(reshape(g, (g.size, 1)))
    return unview(found.node, fold.views[0], x.shape)


def _extreme(node: Node, at: int) -> VJP:
    return _shared_by_ties, node.arg, node.srcs[0], node


def _shared_by_ties(g: Node, fold: ReductionSpace, x: Node, result: Node) -> Node | list[Patch]:
    seen, spread = view_of(x, fold.views[0]), _by_result(fold)
    is_best = is_at(Term(seen), Term(view_of(result, spread))).node
    inner = tuple(range(len(fold.outer), len(seen.shape)))
    share = binary(ops.DIVIDE, view_of(g, spread), sum_(cast(is_best, g.dtype), inner, True))
    return unview(where(is_best, share, 0), fold.views[0], x.shape)


def _dot(node: Node, at: int) -> VJP:
    return _contracted, node.arg, at, node.srcs[1 - at], node.srcs[at].shape


def _contracted(
    g: Node, fold: ReductionSpace, at: int, other: Node, shape: Shape
) -> Node | list[Patch]:
    """Another product over the same space, which keeps the dimensions that the operand spans."""
    own = fold.views[at]
    dims = [dim for dim, size in enumerate(own.shape) if size > 1]
    kept = sorted((dim for dim in dims if own.strides[dim]), key=lambda d: -abs(own.strides[d]))
    summed = [dim for dim in dims if not own.strides[dim]]
    views = [view.permute(kept + summed) for view in (_by_result(fold), fold.views[1 - at])]
    outer, inner = views[0].shape[: len(kept)], views[0].shape[len(kept) :]
    arg = make_fold(outer, inner, *((view.strides, view.offset) for view in views))
    return unview(contract(cast(g, other.dtype), other, arg, outer), own.permute(kept), shape)


def _correlate(node: Node, at: int) -> VJP:
    return _correlated, at, node.arg[0], node.srcs[1 - at], node.srcs[at].size


def _correlated(g: Node, at: int, lead: int, other: Node, size: int) -> Node:
    if at:
        return correlate(other, g, lead, size)
    return correlate(g, flipped(other, 0), other.size - 1 - lead, size)


def _softmax(node: Node, at: int) -> VJP:
    return _through_softmax, node.arg, node


def _through_softmax(g: Node, axes: Shape, y: Node) -> Node:
    mean = sum_(binary(ops.MULTIPLY, g, y), axes, True)
    return binary(ops.MULTIPLY, y, binary(ops.SUBTRACT, g, mean))


RULES: dict[str, Rule] = {
    "sum": _sum,
    "prod": lambda node, at: (_products_of_others, node.arg, node.srcs[0]),
    "correlate": _correlate,
    "max": _extreme,
    "min": _extreme,
    "dot": _dot,
    "softmax": _softmax,
}
