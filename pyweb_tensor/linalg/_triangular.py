"""Triangular systems and LU in LAPACK's packed form, for PyTorch's and SciPy's spellings.

The operands are plain tensors of one floating dtype, whose shapes the callers have checked.
"""

from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.api.gradients import custom_gradient
from pyweb_tensor._src.graph.dtypes import int32
from pyweb_tensor._src.graph.functions import views
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.elementwise import clip
from pyweb_tensor._src.graph.functions.gather import gather
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.ranges import eye
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.node import Node, apply, cast, real, where
from pyweb_tensor._src.graph.primitives.triangular import LU, SUBSTITUTE
from pyweb_tensor._src.graph.shapes import broadcast_shapes
from pyweb_tensor._src.graph.view import View
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor.linalg._operands import adjoint


@composite(2)
def _substituted(a: Node, b: Node, is_lower: bool, is_unit: bool) -> Node:
    batch = broadcast_shapes("solve_triangular, batch axes", a.shape[:-2], b.shape[:-2])
    size, rows = a.shape[-1], len(batch)
    if is_unit:
        a = where(eye(size, size, 0, pw.bool, None), 1, a)
    a, b = (views.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
    if not b.size:
        return views.copy(b)
    if is_lower:  # With its rows and columns reversed, the triangle is an upper one.
        a, b = views.flipped(views.flipped(a, rows), rows + 1), views.flipped(b, rows)
    system = views.concatenate("solve_triangular", (a, b), -1)
    solved = apply(SUBSTITUTE, (system,), system.shape, system.dtype)
    x = span(solved, rows + 1, size, system.shape[-1])
    return views.copy(views.flipped(x, rows) if is_lower else x)


def _through_triangle(g: Any, x: Any, a: Any, b: Any, is_lower: bool, is_unit: bool) -> Any:
    by_b = solve_triangular(adjoint(a), g, not is_lower, is_unit)
    by_a = -by_b @ adjoint(x)
    return pw.tril(by_a, -int(is_unit)) if is_lower else pw.triu(by_a, int(is_unit)), by_b


@custom_gradient(_through_triangle)
def solve_triangular(a: Tensor, b: Tensor, is_lower: bool, is_unit: bool) -> Tensor:
    """The `x` of `a @ x = b`, from one triangle of `a`. With `is_unit`, its diagonal is ones."""
    return wrap(_substituted(node_of(a), node_of(b), is_lower, is_unit))


def _through_lu(g: Any, result: Any, a: Any, pivots: bool) -> Any:
    (g, _), (packed, swaps), k = g, result, min(a.shape[-2:])
    turned, by_square = adjoint(packed[..., :k, :k]), g[..., :k, :k]

    def by_lower(x: Any) -> Any:
        return solve_triangular(turned, x, False, True)

    def by_upper(x: Any) -> Any:
        return solve_triangular(turned.mT, x.mT, False, False).mT

    # What lies beside or below the square part is itself the solution of a triangular system.
    if is_wide := a.shape[-1] > k:
        rest = by_lower(g[..., k:])
        by_square = by_square - pw.tril(rest @ adjoint(packed[..., k:]), -1)
    else:
        rest = by_upper(g[..., k:, :])
        by_square = by_square - pw.triu(adjoint(packed[..., k:, :]) @ rest)
    by_l, by_u = pw.tril(by_square, -1), pw.triu(by_square)
    inner = pw.tril(by_l + pw.triu(turned, 1) @ by_l, -1) + pw.triu(by_u @ pw.tril(turned))
    found = pw.concatenate([by_upper(by_lower(inner)), rest], -1 if is_wide else -2)
    return swap_rows(found, swaps, backwards=True)


@custom_gradient(_through_lu)
def lu_factor(a: Tensor, pivots: bool) -> tuple[Tensor, Tensor]:
    """`L` below the diagonal and `U` from it up, and the row that each step swapped in."""
    steps = min(a.shape[-2:])
    if not a.size:
        return a.copy(), pw.zeros((*a.shape[:-2], steps), int32, device=a.device)
    extended = views.pad_with_zeros(node_of(a), ((0, 0),) * (a.ndim - 2) + ((0, 1), (0, 0)))
    found = wrap(apply(LU, (extended,), extended.shape, extended.dtype, pivots))
    return found[..., :-1, :].copy(), wrap(cast(real(node_of(found[..., -1, :steps])), int32))


@composite(1)
def _row_order(swaps: Node, size: int, backwards: bool) -> Node:
    """Each swap is a permutation of the rows. Neighbours are composed until one is left."""
    batch, steps = swaps.shape[:-1], swaps.shape[-1]
    count = 1 << (steps - 1).bit_length()
    widths = ((0, 0),) * len(batch) + ((0, count - steps),)
    rows, step = iota((size,)), iota((count, 1))
    other = views.reshape(
        views.pad_with_zeros(clip(swaps, 0, size - 1), widths), (*batch, count, 1)
    )
    swapped = where(rows.equals(step), other, where(rows.equals(other), step, rows))
    orders = where(step < steps, swapped, rows)
    while orders.shape[-2] > 1:
        pairs = orders.size // (2 * size)
        inner, outer = (0, size) if backwards else (size, 0)
        places = views.view_of(orders, View((pairs, size), (2 * size, 1), inner))
        composed = gather(orders, iota((pairs, 1)) * (2 * size) + outer + places)
        orders = views.reshape(composed, (*batch, orders.shape[-2] // 2, size))
    return views.reshape(orders, (*batch, size, 1))


def swap_rows(x: Tensor, swaps: Tensor, backwards: bool = False) -> Tensor:
    """`P.T @ x` for the `P` of `A = P @ L @ U`, or `backwards`, `P @ x`."""
    if not swaps.size:
        return x.copy()
    order = wrap(_row_order(cast(node_of(swaps), int32), x.shape[-2], backwards))
    rank = max(x.ndim, order.ndim)
    x, order = (wrap(views.with_rank(node_of(each), rank)) for each in (x, order))
    return pw.take_along_axis(x, order, -2)


def lu_solve(packed: Tensor, swaps: Tensor, b: Tensor, is_adjoint: bool = False) -> Tensor:
    """The `x` of `A @ x = b` or of `A^H @ x = b`, from what `lu_factor` gives for `A`."""
    if is_adjoint:
        half = solve_triangular(adjoint(packed), b, True, False)
        return swap_rows(solve_triangular(adjoint(packed), half, False, True), swaps, True)
    half = solve_triangular(packed, swap_rows(b, swaps), True, True)
    return solve_triangular(packed, half, False, False)
