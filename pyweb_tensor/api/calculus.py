"""Differences and integrals."""

from math import tau
from operator import index
from typing import Any

import numpy as np

from pyweb_tensor.api.joining import concatenate
from pyweb_tensor.api.manipulation import flip, ravel
from pyweb_tensor.core.dtypes import bool_, floating, int32, int64, real_dtype, working
from pyweb_tensor.core.errors import DTypeError, ShapeError
from pyweb_tensor.core.namespace import namespace
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.promotion import promote
from pyweb_tensor.core.shapes import as_axes, as_axis
from pyweb_tensor.graph import reductions, views
from pyweb_tensor.graph.elementwise import cast, common_dtype
from pyweb_tensor.handle.base import node, operand
from pyweb_tensor.handle.pairing import beside, together
from pyweb_tensor.handle.tensor import Axes, Tensor, as_tensor, wrap

__all__ = ["diff", "ediff1d", "gradient", "trapezoid", "unwrap"]


def _cut(x: Tensor, axis: int, start: int | None, stop: int | None = None) -> Tensor:
    return x[(*[slice(None)] * axis, slice(start, stop))]


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    """The differences of neighbours along an axis, taken `n` times; of booleans, `!=`.

    `prepend` and `append` are joined to the ends first.
    """
    x = as_tensor(a)
    axis = as_axis("diff", axis, x.shape)
    if index(n) < 0:
        raise ValueError(f"diff: n has to be 0 or more, got {n}")
    if n and (prepend is not None or append is not None):
        edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        parts = together(part for part in (prepend, x, append) if part is not None)
        x = concatenate([wrap(p if p.shape else views.broadcast_to(p, edge)) for p in parts], axis)
    for _ in range(n):
        later, earlier = _cut(x, axis, 1), _cut(x, axis, 0, -1)
        x = later != earlier if x.dtype is bool_ else later - earlier
    return x


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Tensor:
    """The differences of the flattened elements, between `to_begin` and `to_end`."""
    x = ravel(ary)

    def edge(values: Any) -> list[Tensor]:
        if values is None:
            return []
        found = beside(values, x.dtype)
        if not np.can_cast(found.dtype.dtype, x.dtype.dtype, "same_kind"):
            raise DTypeError(f"ediff1d: cannot join {found.dtype} to differences in {x.dtype}")
        return [wrap(cast(found, x.dtype))]

    return concatenate([*edge(to_begin), x[1:] - x[:-1], *edge(to_end)], None)


def unwrap(p: Any, discont: float | None = None, axis: int = -1, *, period: float = tau) -> Tensor:
    """Phases with whole periods added, so that no step is above `discont` or half a period."""
    given, pw = node(p), namespace()
    axis = as_axis("unwrap", axis, given.shape)
    dtype = common_dtype(given, operand(period))
    x = wrap(cast(given, working(dtype)))
    steps = diff(x, axis=axis)
    limit = period / 2 if discont is None else discont
    # Turns are counted and not added up, so rounding errors do not grow along the axis.
    if dtype.kind == "f":
        turns = pw.ceil(abs(steps) / period - 0.5)
    else:
        turns = abs(steps) // period + (abs(steps) % period > period // 2)
    turns = pw.where(abs(steps) < limit, 0, pw.sign(steps) * turns)
    rest = _cut(x, axis, 1) - period * pw.cumsum(turns, axis)
    return concatenate([_cut(x, axis, 0, 1), rest], axis).astype(dtype, copy=False)


def gradient(f: Any, *varargs: Any, axis: Axes = None, edge_order: int = 1) -> Any:
    """Derivatives by central differences: a tuple with one for each axis, or the only one.

    Args:
        f: The samples.
        varargs: One spacing for every axis, or for each a spacing or a vector of coordinates.
        axis: The axes to differentiate along, if not all.
        edge_order: The order of accuracy, 1 or 2, of the one-sided differences at the ends.
    """
    samples = node(f)
    axes = as_axes("gradient", axis, samples.shape)
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and not node(spacings[0]).shape:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient: got {len(spacings)} spacings for {len(axes)} axes")
    if edge_order not in (1, 2):
        raise ValueError(f"gradient: edge_order has to be 1 or 2, got {edge_order}")
    dtype = floating(samples.dtype)
    results = []
    for along, spacing in zip(axes, spacings, strict=True):
        if samples.shape[along] <= edge_order:
            raise ShapeError(
                f"gradient: axis {along} of shape {samples.shape} needs more than "
                f"edge_order={edge_order} elements"
            )
        y = wrap(cast(samples, working(dtype)))
        gaps = _gaps(spacing, y, along)
        parts = (_uneven if getattr(gaps, "ndim", 0) else _even)(y, gaps, along, edge_order)
        results.append(concatenate([wrap(cast(node(part), dtype)) for part in parts], along))
    return results[0] if len(results) == 1 else tuple(results)


def _gaps(spacing: Any, y: Tensor, axis: int) -> Any:
    """One spacing, or the differences of coordinates in a shape that broadcasts against `y`."""
    given = operand(spacing)
    if not isinstance(given, Node):
        return given
    if not given.shape:
        return wrap(given)
    if given.shape != (y.shape[axis],):
        raise ShapeError(
            f"gradient: coordinates of shape {given.shape} do not fit axis {axis} of {y.shape}"
        )
    _, given = together((y, spacing))
    if given.dtype.kind != "f":  # Differences of large integers are exact before they are rounded.
        given = cast(given, int64 if given.dtype.kind == "u" else promote(given.dtype, int32))
    gaps = cast(node(diff(wrap(given))), real_dtype(y.dtype))
    return wrap(views.reshape(gaps, gaps.shape + (1,) * (y.ndim - axis - 1)))


def _even(y: Tensor, step: Any, axis: int, edge_order: int) -> list[Tensor]:
    """The derivatives at the first element, inside, and at the last."""

    def inwards(x: Tensor) -> Tensor:
        first = _cut(x, axis, 1, 2) - _cut(x, axis, 0, 1)
        if edge_order == 1:
            return first
        return 1.5 * first - 0.5 * (_cut(x, axis, 2, 3) - _cut(x, axis, 1, 2))

    inside = (_cut(y, axis, 2) - _cut(y, axis, 0, -2)) / (2.0 * step)
    return [inwards(y) / step, inside, inwards(flip(y, axis)) / (-1.0 * step)]


def _uneven(y: Tensor, gaps: Tensor, axis: int, edge_order: int) -> list[Tensor]:
    """The same from the slopes between samples: each is that of a parabola through three."""
    slopes = diff(y, axis=axis) / gaps

    def at_start(slope: Tensor, gap: Tensor) -> Tensor:
        first = _cut(slope, axis, 0, 1)
        if edge_order == 1:
            return first
        return first + (first - _cut(slope, axis, 1, 2)) * (gap[:1] / (gap[:1] + gap[1:2]))

    before, after = gaps[:-1], gaps[1:]
    inside = (after * _cut(slopes, axis, 0, -1) + before * _cut(slopes, axis, 1)) / (before + after)
    return [at_start(slopes, gaps), inside, at_start(flip(slopes, axis), gaps[::-1])]


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    """The integral along an axis by the trapezoidal rule, at coordinates `x` or `dx` apart."""
    samples, points = together((y, dx if x is None else x))
    along = as_axis("trapezoid", axis, samples.shape)
    if x is None:
        widths = wrap(points) if isinstance(operand(dx), Node) else dx
    elif len(points.shape) == 1:
        widths = diff(wrap(points))[(..., *[None] * (len(samples.shape) - along - 1))]
    else:
        widths = diff(wrap(points), axis=axis)
    dtype = floating(common_dtype(samples, operand(widths)))
    heights = wrap(cast(samples, working(dtype)))
    areas = widths * (_cut(heights, along, 1) + _cut(heights, along, 0, -1)) * 0.5
    return wrap(cast(reductions.sum_(node(areas), axis, False), dtype))
