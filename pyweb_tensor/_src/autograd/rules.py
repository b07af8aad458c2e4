"""The gradient rules that are written on functions of nodes, and so cannot be on their ops."""

from functools import lru_cache
from math import prod

from pyweb_tensor._src.autograd.cotangents import Patch, Scattered, unview
from pyweb_tensor._src.graph.dtypes import int32
from pyweb_tensor._src.graph.functions.convolution import CORRELATE, correlate
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.elementwise import clip
from pyweb_tensor._src.graph.functions.gather import take_unchecked
from pyweb_tensor._src.graph.functions.products import contract, matmul
from pyweb_tensor._src.graph.functions.reductions import SOFTMAX, is_at, max_, reduction_space, sum_
from pyweb_tensor._src.graph.functions.scans import scan, span
from pyweb_tensor._src.graph.functions.scatter import ACCUMULATE, accumulate_at, scatter
from pyweb_tensor._src.graph.functions.sorting import argsort, pick_in_rows, swap_last
from pyweb_tensor._src.graph.functions.views import (
    CONCATENATE,
    concatenate,
    flattened,
    flipped,
    pad_with_zeros,
    reshape,
    update,
    view_of,
)
from pyweb_tensor._src.graph.modes import open_recordings
from pyweb_tensor._src.graph.node import Node, apply, binary, cast, constant, where
from pyweb_tensor._src.graph.primitives import VJP, Op, Rule, elementwise as ops
from pyweb_tensor._src.graph.primitives.linalg import SOLVE
from pyweb_tensor._src.graph.primitives.movement import GATHER, PAD, UPDATE, VIEW, Padding
from pyweb_tensor._src.graph.primitives.reductions import DOT, MAX, MIN, PROD, SUM, ReductionSpace
from pyweb_tensor._src.graph.primitives.routines import SCAN, SCATTER, SORT
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.view import View, dense, view_from

# Ops that move elements.


def _strides_of(node: Node) -> View:
    view: View = node.arg
    return view_from((view.shape, view.strides, view.offset + node.value))


def _view(node: Node, at: int) -> VJP:
    return unview, _strides_of(node), node.srcs[0].shape


def _update(node: Node, at: int) -> VJP:
    return view_of if at else _erased, _strides_of(node)


def _erased(g: Node, view: View) -> Node:
    return update(g, view, constant(0, g.dtype))


def _concatenate(node: Node, at: int) -> VJP:
    return view_of, node.arg[at]


def _pad(node: Node, at: int) -> VJP:
    return _unpadded, node.arg, node.srcs[0].shape


def _unpadded(g: Node, padding: Padding, shape: Shape) -> Node | list[Patch]:
    strides = dense(g.shape).strides
    start = sum(width * stride for width, stride in zip(padding.widths, strides, strict=True))
    return unview(view_of(g, View(padding.view.shape, strides, start)), padding.view, shape)


def _gather(node: Node, at: int) -> VJP:
    return _scattered, node.srcs[1], node.arg[0]


def _scattered(g: Node, positions: Node, start: int) -> Scattered:
    return Scattered(_add_at, binary(ops.ADD, positions, start) if start else positions, g)


def _add_at(total: Node | None, positions: Node, g: Node, shape: Shape) -> Node:
    return accumulate_at(ops.ADD, total or constant(0, g.dtype, shape, g.device), positions, g)


# Reductions and matrix products.


def _by_result(space: ReductionSpace) -> View:
    """At each point of the reduction's space, the result that it goes into."""
    return View(space.outer + space.inner, dense(space.outer).strides + (0,) * len(space.inner))


def _sum(node: Node, at: int) -> VJP:
    return _sum_vjp, node.arg, node.srcs[0].shape


def _sum_vjp(g: Node, space: ReductionSpace, shape: Shape) -> Node | list[Patch]:
    return unview(view_of(g, _by_result(space)), space.views[0], shape)


def _products_of_others(g: Node, space: ReductionSpace, x: Node) -> Node | list[Patch]:
    """From both ends, since dividing the whole product would fail at a zero."""
    rows = reshape(view_of(x, space.views[0]), (g.size, prod(space.inner)))
    before, after = _products_before(rows, 1), flipped(_products_before(flipped(rows, 1), 1), 1)
    found = before * after * reshape(g, (g.size, 1))
    return unview(found, space.views[0], x.shape)


def _extreme(node: Node, at: int) -> VJP:
    return _shared_by_ties, node.arg, node.srcs[0], node


def _shared_by_ties(g: Node, space: ReductionSpace, x: Node, result: Node) -> Node | list[Patch]:
    seen, by_result = view_of(x, space.views[0]), _by_result(space)
    is_best = is_at(seen, view_of(result, by_result))
    inner = tuple(range(len(space.outer), len(seen.shape)))
    share = binary(ops.DIVIDE, view_of(g, by_result), sum_(cast(is_best, g.dtype), inner, True))
    return unview(where(is_best, share, 0), space.views[0], x.shape)


def _dot(node: Node, at: int) -> VJP:
    return _contracted, node.arg, at, node.srcs[1 - at], node.srcs[at].shape


def _contracted(
    g: Node, space: ReductionSpace, at: int, other: Node, shape: Shape
) -> Node | list[Patch]:
    # An offset may be symbolic, and to hash it would specialize the recording.
    arg, place = (_transposed.__wrapped__ if open_recordings else _transposed)(space, at)
    return unview(contract(cast(g, other.dtype), other, arg, arg.outer), place, shape)


@lru_cache(maxsize=256)
def _transposed(space: ReductionSpace, at: int) -> tuple[ReductionSpace, View]:
    """The product that keeps the dimensions which an operand spans, and their place in that."""
    own = space.views[at]
    dims = [dim for dim, size in enumerate(own.shape) if size > 1]
    kept = sorted((dim for dim in dims if own.strides[dim]), key=lambda d: -abs(own.strides[d]))
    summed = [dim for dim in dims if not own.strides[dim]]
    views = [view.permute(kept + summed) for view in (_by_result(space), space.views[1 - at])]
    outer, inner = views[0].shape[: len(kept)], views[0].shape[len(kept) :]
    arg = reduction_space(outer, inner, *((view.strides, view.offset) for view in views))
    return arg, own.permute(kept)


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


# Scans, sorts, indexed writes and linear systems.


def _products_before(x: Node, axis: int) -> Node:
    ones = constant(1, x.dtype, span(x, axis, 0, 1).shape)
    moved = concatenate("prod", [ones, span(x, axis, 0, x.shape[axis] - 1)], axis)
    return scan(ops.MULTIPLY, moved, axis)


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

    def ahead(y: Node, step: int) -> Node:
        widths = [(0, step * (dim == axis)) for dim in range(len(g.shape))]
        return pad_with_zeros(span(y, axis, step, size), widths)

    total, link = g, ahead(factors, 1)
    for level in range((size - 1).bit_length()):
        total, link = total + link * ahead(total, 2**level), link * ahead(link, 2**level)
    return reshape(binary(ops.MULTIPLY, total, _products_before(factors, axis)), x.shape)


def _to_leaders(g: Node, axis: int, x: Node, result: Node) -> Node:
    """A running extreme comes from the latest element that equals it."""
    leads = is_at(reshape(x, g.shape), result)
    places = scan(ops.MAXIMUM, where(leads, iota(g.shape), 0), axis)
    return accumulate_at(ops.ADD, constant(0, g.dtype, x.shape, x.device), places, g)


def _unsorted(g: Node, x: Node) -> Node:
    places = pick_in_rows(iota(x.shape), argsort(x))
    return scatter(constant(0, g.dtype, x.shape, x.device), places, g, are_distinct=True)


def _rows_at(x: Node, positions: Node, width: int) -> Node:
    """A matrix with the row of `x` at each position, or zeros for one that is outside."""
    count, places = x.size // width, flattened(positions)
    inside = clip(places, 0, count - 1)
    rows = take_unchecked(reshape(x, (count, width)), inside, 0)
    return where(reshape(binary(ops.EQUAL, inside, places), (places.size, 1)), rows, 0)


def _as_values(rows: Node, shape: Shape) -> Node:
    return reshape(rows, shape) if prod(shape) == rows.size else rows


def _scatter(node: Node, at: int) -> VJP:
    _, positions, values = node.srcs
    return (
        (_written, positions, *node.arg, values.shape) if at else (_erased_at, positions, *node.arg)
    )


def _erased_at(g: Node, positions: Node, are_distinct: bool, width: int) -> Node:
    return scatter(g, positions, constant(0, g.dtype), are_distinct, (width,))


def _written(g: Node, positions: Node, are_distinct: bool, width: int, shape: Shape) -> Node:
    rows = _rows_at(g, positions, width)
    if not are_distinct:
        last = _last_with_same(positions, g.size // width)
        rows = where(last.equals(iota((positions.size, 1))), rows, 0)
    return _as_values(rows, shape)


def _last_with_same(positions: Node, limit: int) -> Node:
    """For each of some positions below `limit`, the index of the last that equals it."""
    count = positions.size
    if count * count <= limit:
        same = binary(ops.EQUAL, reshape(positions, (count, 1)), flattened(positions))
        return max_(where(same, iota((count,)), 0), 1, True)
    last = scatter(constant(0, int32, (limit,)), positions, iota(positions.shape))
    return _rows_at(last, positions, 1)


def _accumulate(node: Node, at: int) -> VJP:
    (base, positions, values, *_), (combine, width) = node.srcs, node.arg
    if combine is not ops.ADD:
        return _combined, at, combine, width, base, positions, values
    return (_written, positions, True, width, values.shape) if at else (reshape, base.shape)


def _combined(
    g: Node,
    at: int,
    combine: ops.Elementwise,
    width: int,
    base: Node,
    positions: Node,
    values: Node,
) -> Node:
    flat = flattened(positions)
    old, new = base, reshape(values, (flat.size, width)) if values.shape else values

    def into(op: ops.Elementwise, start: Node, items: Node) -> Node:
        return accumulate_at(op, start, flat, items, (width,))

    def picked(x: Node) -> Node:
        return _rows_at(x, flat, width)

    def counted(mask: Node) -> Node:
        return cast(mask, g.dtype)

    if combine is not ops.MULTIPLY:  # Ties share the gradient.
        best = into(combine, old, new)
        stays, wins = is_at(old, best), is_at(new, picked(best))
        share = g / into(ops.ADD, counted(stays), counted(wins))
        found = where(wins, picked(share), 0) if at else where(stays, share, 0)
    elif at:  # Zero factors are set aside. One of them counts as itself, for the second order.
        is_zero, none = new.equals(0), constant(0, g.dtype, g.shape)
        safe, zero, count = where(is_zero, 1, new), where(is_zero, new, 0), counted(is_zero)
        zeros, others = (picked(into(ops.ADD, none, own)) - own for own in (zero, count))
        factor = where(others.equals(0), 1, where(others.equals(1), zeros, 0))
        found = picked(into(combine, old * g, safe)) / safe * factor
    else:
        found = into(combine, g, new)
    return _as_values(found, values.shape) if at else found


def _through_solve(g: Node, system: Node, solved: Node) -> Node:
    """Only the solution counts, since what takes the matrix's place is of no use."""
    last, (size, width) = len(g.shape) - 1, g.shape[-2:]
    matrix = swap_last(span(system, last, 0, size), last - 1)
    dual = concatenate("solve", [matrix, span(g, last, size, width)], last)
    by_b = span(apply(SOLVE, (dual,), g.shape, g.dtype), last, size, width)
    by_a = matmul(-by_b, swap_last(span(solved, last, size, width), last - 1))
    return concatenate("solve", [by_a, by_b], last)


RULES: dict[Op, Rule] = {
    VIEW: _view,
    UPDATE: _update,
    CONCATENATE: _concatenate,
    PAD: _pad,
    GATHER: _gather,
    SUM: _sum,
    PROD: lambda node, at: (_products_of_others, node.arg, node.srcs[0]),
    MAX: _extreme,
    MIN: _extreme,
    DOT: _dot,
    CORRELATE: _correlate,
    SOFTMAX: _softmax,
    SCAN: _scan,
    SORT: lambda node, at: (_unsorted, node.srcs[0]),
    SCATTER: _scatter,
    ACCUMULATE: _accumulate,
    SOLVE: lambda node, at: (_through_solve, node.srcs[0], node),
}
