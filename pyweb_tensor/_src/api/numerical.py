"""Numerical methods: differences, integrals, convolution, interpolation and polynomials."""

from math import tau
from operator import index
from typing import Any

import numpy as np

from pyweb_tensor._src.api.creation import arange
from pyweb_tensor._src.api.elementwise import sign
from pyweb_tensor._src.api.joining import concatenate, trim_zeros
from pyweb_tensor._src.api.manipulation import flip, ravel
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions import convolution, reductions, sorting, views
from pyweb_tensor._src.graph.functions.composites import unsigned_like
from pyweb_tensor._src.graph.functions.elementwise import clip
from pyweb_tensor._src.graph.node import (
    Node,
    binary,
    cast,
    common_dtype,
    conjugate,
    constant,
    floating_dtype,
    imag,
    nominal_dtype,
    real,
    refuse_tracked,
    unary,
    where,
)
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import as_axes, as_axis
from pyweb_tensor._src.tensor.handle import node, operand
from pyweb_tensor._src.tensor.pairing import beside, paired, together
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor, deliver, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike, Axes

# Differences and integrals.


def _cut(x: Tensor, axis: int, start: int | None, stop: int | None = None) -> Tensor:
    return x[(*[slice(None)] * axis, slice(start, stop))]


def diff(
    a: ArrayLike,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Tensor:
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
        x = later != earlier if x.dtype is dtypes.bool_ else later - earlier
    return x


def ediff1d(
    ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None
) -> Tensor:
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


def unwrap(
    p: ArrayLike, discont: float | None = None, axis: int = -1, *, period: float = tau
) -> Tensor:
    """Phases with whole periods added, so that no step is above `discont` or half a period."""
    given = node(p)
    axis = as_axis("unwrap", axis, given.shape)
    dtype = common_dtype(given, operand(period))
    x = wrap(cast(given, dtypes.working(dtype)))
    steps = diff(x, axis=axis)
    limit = period / 2 if discont is None else discont
    # Turns are counted and not added up, so rounding errors do not grow along the axis.
    if dtype.kind == "f":
        turns = (abs(steps) / period - 0.5).ceil()
    else:
        turns = abs(steps) // period + (abs(steps) % period > period // 2)
    turns = wrap(where(node(abs(steps) < limit), 0, node(sign(steps) * turns)))
    rest = _cut(x, axis, 1) - period * turns.cumsum(axis)
    return concatenate([_cut(x, axis, 0, 1), rest], axis).astype(dtype, copy=False)


def gradient(f: ArrayLike, *varargs: ArrayLike, axis: Axes = None, edge_order: int = 1) -> Any:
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
    dtype = dtypes.floating(nominal_dtype(samples))
    results = []
    for along, spacing in zip(axes, spacings, strict=True):
        if samples.shape[along] <= edge_order:
            raise ShapeError(
                f"gradient: axis {along} of shape {samples.shape} needs more than "
                f"edge_order={edge_order} elements"
            )
        y = wrap(cast(samples, dtypes.working(dtype)))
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
    points = wrap(cast(given, dtypes.int32) if given.dtype.kind == "b" else given)
    start, end, dtype = node(points[:-1]), node(points[1:]), dtypes.real_dtype(y.dtype)
    gaps = _distance(start, end, dtype)
    if given.dtype.kind != "f":
        gaps = where(binary(ops.LESS, end, start), -_distance(end, start, dtype), gaps)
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


def trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1
) -> Tensor:
    """The integral along an axis by the trapezoidal rule, at coordinates `x` or `dx` apart."""
    samples, points = together((y, dx if x is None else x))
    along = as_axis("trapezoid", axis, samples.shape)
    if x is None:
        widths = wrap(points) if isinstance(operand(dx), Node) else dx
    elif len(points.shape) == 1:
        widths = diff(wrap(points))[(..., *[None] * (len(samples.shape) - along - 1))]
    else:
        widths = diff(wrap(points), axis=axis)
    dtype = floating_dtype(samples, operand(widths), is_quotient=True)
    heights = wrap(cast(samples, dtypes.working(dtype)))
    areas = widths * (_cut(heights, along, 1) + _cut(heights, along, 0, -1)) * 0.5
    return wrap(cast(reductions.sum_(node(areas), axis, False), dtype))


# Convolution and correlation of vectors.


def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Tensor:
    """The convolution of two vectors, by direct sums.

    `"full"` gives every overlap, `"same"` as many as the longer vector has elements, and `"valid"`
    only the complete ones.
    """
    signal, taps = _vectors("convolve", a, v)
    if taps.size > signal.size:
        signal, taps = taps, signal
    return wrap(_slide("convolve", signal, views.flipped(taps, 0), mode))


def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Tensor:
    """The sums of `a[n + k] * conj(v[n])` for each shift `k`, with the modes of `convolve`."""
    signal, taps = _vectors("correlate", a, v)
    if taps.size > signal.size:
        return wrap(views.flipped(_slide("correlate", conjugate(taps), signal, mode), 0))
    return wrap(_slide("correlate", signal, conjugate(taps), mode))


def _vectors(name: str, a: Any, v: Any) -> tuple[Node, Node]:
    first, second = (views.with_rank(x, 1) for x in together((a, v)))
    if any(len(x.shape) > 1 or not x.size for x in (first, second)):
        raise ShapeError(
            f"{name}: needs two vectors that are not empty, got {first.shape} and {second.shape}"
        )
    return first, second


def _slide(name: str, signal: Node, taps: Node, mode: str) -> Node:
    reach = taps.size - 1
    extents = {
        "full": (reach, signal.size + reach),
        "same": (taps.size // 2, signal.size),
        "valid": (0, signal.size - reach),
    }
    mode = {0: "valid", 1: "same", 2: "full"}.get(mode, mode)  # type: ignore[call-overload]
    if mode not in extents:
        raise ValueError(f"{name}: mode has to be 'full', 'same' or 'valid', got {mode!r}")
    return convolution.correlate(signal, taps, *extents[mode])


# Linear interpolation in a table.


def _distance(low: Node, high: Node, dtype: dtypes.DType) -> Node:
    """`high - low`. Integers are subtracted before they are rounded, which suits timestamps."""
    step = binary(ops.SUBTRACT, high, low)
    if step.dtype.kind == "i":
        step = cast(step, unsigned_like(step.dtype))
    return cast(step, dtype)


def _on_segments(x: Node, x0: Node, x1: Node, y0: Node, y1: Node) -> Node:
    if y0.dtype.kind == "c":
        parts = [_on_segments(x, x0, x1, part(y0), part(y1)) for part in (real, imag)]
        return binary(ops.COMPLEX, *parts)
    width = where(binary(ops.EQUAL, x0, x1), 1, _distance(x0, x1, y0.dtype))  # Beyond the ends.
    slope = binary(ops.DIVIDE, binary(ops.SUBTRACT, y1, y0), width)
    forward = binary(ops.ADD, y0, binary(ops.MULTIPLY, slope, _distance(x0, x, y0.dtype)))
    backward = binary(ops.SUBTRACT, y1, binary(ops.MULTIPLY, slope, _distance(x, x1, y0.dtype)))
    is_at_start = binary(ops.BITWISE_OR, binary(ops.EQUAL, x, x0), binary(ops.EQUAL, y0, y1))
    return where(unary(ops.ISNAN, forward), where(is_at_start, y0, backward), forward)


def _one_period(knots: Node, heights: Node, period: Any) -> tuple[Node, Node]:
    """The table wrapped into one period, with one more point beyond each end."""
    knots = binary(ops.REMAINDER, knots, period)
    order = sorting.argsort(knots)
    xs, ys = (wrap(sorting.pick(column, order)) for column in (knots, heights))
    return (
        views.concatenate("interp", [node(xs[-1:] - period), node(xs), node(xs[:1] + period)], 0),
        views.concatenate("interp", [node(ys[-1:]), node(ys), node(ys[:1])], 0),
    )


def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
    period: float | None = None,
) -> Tensor:
    """The line through the points `(xp, fp)`, at `x`. `xp` has to rise, unless it has a `period`.

    Beyond the ends the result is `left` or `right`, which default to the end values.
    """
    heights = node(fp)
    points, knots = paired(x, xp)
    if nominal_dtype(heights) in dtypes.WIDE:
        points, knots = beside(x, dtypes.float64), beside(xp, dtypes.float64)
    common, floats = common_dtype(points, knots), floating_dtype(points, knots, is_quotient=True)
    if common.kind == "c":
        raise DTypeError("interp: x and xp have to be real; take .real first")
    if len(knots.shape) != 1 or heights.shape != knots.shape or not knots.size:
        raise ShapeError(
            f"interp: xp and fp have shapes {knots.shape} and {heights.shape}; "
            "they must be 1-D, of one length, and not empty"
        )
    heights = beside(fp, floats)
    dtype = dtypes.promote(floats, dtypes.floating(nominal_dtype(heights)))
    if common.kind == "f" or common.itemsize < 4 or period is not None:
        common = dtypes.working(dtypes.real_dtype(dtype))
    points, knots, heights = (
        cast(points, common),
        cast(knots, common),
        cast(heights, dtypes.working(dtype)),
    )
    if period is not None:
        if period == 0:
            raise ValueError("interp: period cannot be zero")
        refuse_tracked("interp, which reads period,", node(period))
        period, left, right = abs(float(period)), None, None
        points = binary(ops.REMAINDER, points, period)
        knots, heights = _one_period(knots, heights, period)

    after = sorting.search(knots, points, "right")
    ends = clip(binary(ops.SUBTRACT, after, 1), 0, None), clip(after, None, knots.size - 1)
    x0, x1, y0, y1 = (sorting.pick(column, at) for column in (knots, heights) for at in ends)
    found = _on_segments(points, x0, x1, y0, y1)
    for outside, given in (
        (binary(ops.LESS, points, x0), left),
        (binary(ops.LESS, x1, points), right),
    ):
        found = where(outside, y0 if given is None else cast(operand(given), found.dtype), found)
    for place in (x0, points):
        found = where(unary(ops.ISNAN, place), cast(place, found.dtype), found)
    return deliver("interp", cast(found, dtype), None)


# Polynomials, as vectors of coefficients with the highest power first.


def polyval(p: ArrayLike, x: ArrayLike) -> Tensor:
    """The polynomial with coefficients `p`, the highest power first, at each element of `x`."""
    coefficients, points = together((p, x))
    if not coefficients.shape:
        raise ShapeError("polyval: the coefficients have to be a vector, not a single number")
    dtype = common_dtype(coefficients, points)
    at = wrap(cast(points, dtypes.working(dtype)))
    result = wrap(constant(0, at.dtype, points.shape, points.device))
    for coefficient in wrap(coefficients):
        result = result * at + coefficient
    return wrap(cast(node(result), dtype))


def _coefficients(name: str, *polynomials: Any) -> list[Tensor]:
    found = [wrap(views.with_rank(p, 1)) for p in together(polynomials)]
    for p in found:
        if p.ndim > 1:
            raise ShapeError(f"{name}: the coefficients have to be a vector, got shape {p.shape}")
    return found


def _aligned(name: str, a1: Any, a2: Any) -> list[Tensor]:
    pair = _coefficients(name, a1, a2)
    length = max(map(len, pair))
    return [wrap(views.pad_with_zeros(node(p), [(length - len(p), 0)])) for p in pair]


def polyadd(a1: ArrayLike, a2: ArrayLike) -> Tensor:
    """The sum of two polynomials."""
    first, second = _aligned("polyadd", a1, a2)
    return first + second


def polysub(a1: ArrayLike, a2: ArrayLike) -> Tensor:
    """The difference of two polynomials."""
    first, second = _aligned("polysub", a1, a2)
    return first - second


def polymul(a1: ArrayLike, a2: ArrayLike) -> Tensor:
    """The product of two polynomials. Dropping their leading zeros takes a blocking read."""
    trimmed = [trim_zeros(p, "f") for p in _coefficients("polymul", a1, a2)]
    first, second = (p if p.size else wrap(constant(0, p.dtype, (1,))) for p in trimmed)
    return convolve(first, second)


def _order(name: str, m: int) -> int:
    if index(m) < 0:
        raise ValueError(f"{name}: m has to be 0 or more, got {m}")
    return m


def polyder(p: ArrayLike, m: int = 1) -> Tensor:
    """The derivative of order `m`."""
    [result] = _coefficients("polyder", p)
    for _ in range(_order("polyder", m)):
        result = result[:-1] * arange(len(result) - 1, 0, -1)
    return result


def polyint(p: ArrayLike, m: int = 1, k: ArrayLike | None = None) -> Tensor:
    """The antiderivative of order `m`. `k` is one constant of integration, or one for each."""
    result, constants = _coefficients("polyint", p, 0 if k is None else k)
    if 1 != len(constants) < _order("polyint", m):
        raise ValueError(f"polyint: k needs one constant or at least m={m}, got {len(constants)}")
    for step in range(_order("polyint", m)):
        last = constants[step % len(constants), None]
        result = concatenate([result / arange(len(result), 0, -1), last])
    return result
