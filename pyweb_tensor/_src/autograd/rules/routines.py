"""Gradients of scans, sorts, indexed writes and linear systems."""

from math import prod

from pyweb_tensor._src.graph.dtypes import int32
from pyweb_tensor._src.graph.functions.creation import constant, iota
from pyweb_tensor._src.graph.functions.elementwise import apply, binary, cast, clip
from pyweb_tensor._src.graph.functions.formulas import Term, where
from pyweb_tensor._src.graph.functions.gather import take_unchecked
from pyweb_tensor._src.graph.functions.products import matmul
from pyweb_tensor._src.graph.functions.reductions import max_
from pyweb_tensor._src.graph.functions.scans import scan, span
from pyweb_tensor._src.graph.functions.scatter import accumulate_at, scatter
from pyweb_tensor._src.graph.functions.sorting import argsort, pick_in_rows, swap_last
from pyweb_tensor._src.graph.functions.views import (
    concatenate,
    flattened,
    pad_with_zeros,
    reshape,
    view_of,
)
from pyweb_tensor._src.graph.node import VJP, Node, Rule
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.graph.primitives.linalg import SOLVE
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.view import View, dense


def flipped(x: Node, axis: int) -> Node:
    strides = list(dense(x.shape).strides)
    strides[axis] *= -1
    return view_of(x, View(x.shape, tuple(strides), (1 - x.shape[axis]) * strides[axis]))


def products_before(x: Node, axis: int) -> Node:
    ones = constant(1, x.dtype, span(x, axis, 0, 1).shape)
    moved = concatenate("prod", [ones, span(x, axis, 0, x.shape[axis] - 1)], axis)
    return scan(ops.MULTIPLY, moved, axis)


def is_at(x: Term, extreme: Term) -> Term:
    return x.equals(extreme) | x.apply(ops.ISNAN)


def _scan(node: Node, at: int) -> VJP:
    (combine, axis, _), x = node.arg, node.srcs[0]
    if combine is ops.ADD:
        return _sums_after, axis, x.shape
    return (_through_products, axis, x) if combine is ops.MULTIPLY else (_to_leaders, axis, x, node)


def _sums_after(g: Node, axis: int, shape: Shape) -> Node:
    return reshape(flipped(scan(ops.ADD, flipped(g, axis), axis), axis), shape)


def _through_products(g: Node, axis: int, x: Node) -> Node:
    """Solves `total[i] = g[i] + x[i + 1] * total[i + 1]` by doubling, with no division by `x`."""
    size, factors = g.shape[axis], reshape(x, g.shape)

    def ahead(y: Term, step: int) -> Term:
        widths = [(0, step * (dim == axis)) for dim in range(len(g.shape))]
        return Term(pad_with_zeros(span(y.node, axis, step, size), widths))

    total, link = Term(g), ahead(Term(factors), 1)
    for level in range((size - 1).bit_length()):
        total, link = total + link * ahead(total, 2**level), link * ahead(link, 2**level)
    return reshape(binary(ops.MULTIPLY, total.node, products_before(factors, axis)), x.shape)


def _to_leaders(g: Node, axis: int, x: Node, result: Node) -> Node:
    """A running extreme comes from the latest element that equals it."""
    leads = is_at(Term(reshape(x, g.shape)), Term(result))
    places = scan(ops.MAXIMUM, where(leads, Term(iota(g.shape)), 0).node, axis)
    return accumulate_at(ops.ADD, constant(0, g.dtype, x.shape, x.device), places, g)


def _unsorted(g: Node, x: Node) -> Node:
    places = pick_in_rows(iota(x.shape), argsort(x))
    return scatter(constant(0, g.dtype, x.shape, x.device), places, g, are_distinct=True)


def _rows_at(x: Node, positions: Node, width: int) -> Term:
    """A matrix with the row of `x` at each position, or zeros for one that is outside."""
    count, places = x.size // width, flattened(positions)
    inside = clip(places, 0, count - 1)
    rows = take_unchecked(reshape(x, (count, width)), inside, 0)
    return where(Term(reshape(binary(ops.EQUAL, inside, places), (places.size, 1))), Term(rows), 0)


def _as_values(rows: Term, shape: Shape) -> Node:
    return reshape(rows.node, shape) if prod(shape) == rows.node.size else rows.node


def _scatter(node: Node, at: int) -> VJP:
    _, positions, values = node.srcs
    return (_written, positions, *node.arg, values.shape) if at else (_erased, positions, *node.arg)


def _erased(g: Node, positions: Node, are_distinct: bool, width: int) -> Node:
    return scatter(g, positions, constant(0, g.dtype), are_distinct, (width,))


def _written(g: Node, positions: Node, are_distinct: bool, width: int, shape: Shape) -> Node:
    rows = _rows_at(g, positions, width)
    if not are_distinct:
        last = _last_with_same(positions, g.size // width)
        rows = where(last.equals(Term(iota((positions.size, 1)))), rows, 0)
    return _as_values(rows, shape)


def _last_with_same(positions: Node, limit: int) -> Term:
    """For each of some positions below `limit`, the index of the last that equals it."""
    count = positions.size
    if count * count <= limit:
        same = binary(ops.EQUAL, reshape(positions, (count, 1)), flattened(positions))
        return Term(max_(where(Term(same), Term(iota((count,))), 0).node, 1, True))
    last = scatter(constant(0, int32, (limit,)), positions, iota(positions.shape))
    return _rows_at(last, positions, 1)


def _accumulate(node: Node, at: int) -> VJP:
    (base, positions, values, _), (combine, width) = node.srcs, node.arg
    if combine is not ops.ADD:
        return _combined, at, combine, width, base, positions, values
    return (_written, positions, True, width, values.shape) if at else (reshape, base.shape)


def _combined(
    g: Node, at: int, combine: Elementwise, width: int, base: Node, positions: Node, values: Node
) -> Node:
    flat = flattened(positions)
    old, new = Term(base), Term(reshape(values, (flat.size, width)) if values.shape else values)

    def into(op: Elementwise, start: Term, items: Term) -> Term:
        return Term(accumulate_at(op, start.node, flat, items.node, (width,)))

    def picked(x: Term) -> Term:
        return _rows_at(x.node, flat, width)

    def counted(mask: Term) -> Term:
        return Term(cast(mask.node, g.dtype))

    if combine is not ops.MULTIPLY:  # Ties share the gradient.
        best = into(combine, old, new)
        stays, wins = is_at(old, best), is_at(new, picked(best))
        share = Term(g) / into(ops.ADD, counted(stays), counted(wins))
        found = where(wins, picked(share), 0) if at else where(stays, share, 0)
    elif at:  # Zero factors are set aside. One of them counts as itself, for the second order.
        is_zero, none = new.equals(0), Term(constant(0, g.dtype, g.shape))
        safe, zero, count = where(is_zero, 1, new), where(is_zero, new, 0), counted(is_zero)
        zeros, others = (picked(into(ops.ADD, none, own)) - own for own in (zero, count))
        factor = where(others.equals(0), 1, where(others.equals(1), zeros, 0))
        found = picked(into(combine, old * Term(g), safe)) / safe * factor
    else:
        found = into(combine, Term(g), new)
    return _as_values(found, values.shape) if at else found.node


def _through_solve(g: Node, system: Node, solved: Node) -> Node:
    """Only the solution counts, since what takes the matrix's place is of no use."""
    last, (size, width) = len(g.shape) - 1, g.shape[-2:]
    matrix = swap_last(span(system, last, 0, size), last - 1)
    dual = concatenate("solve", [matrix, span(g, last, size, width)], last)
    by_b = span(apply(SOLVE, (dual,), g.shape, g.dtype), last, size, width)
    by_a = matmul((-Term(by_b)).node, swap_last(span(solved, last, size, width), last - 1))
    return concatenate("solve", [by_a, by_b], last)


RULES: dict[str, Rule] = {
    "scan": _scan,
    "sort": lambda node, at: (_unsorted, node.srcs[0]),
    "scatter": _scatter,
    "accumulate_sorted": _accumulate,
    "solve": lambda node, at: (_through_solve, node.srcs[0], node),
}
