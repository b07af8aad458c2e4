"""Resampling an array at computed points.

Coordinates are worked out in float64 as SciPy does it, so the same points fall on an edge or
halfway between two elements.
"""

# ruff: noqa: B905 (a kernel's `zip` has no `strict`)

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from operator import index
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import INT_RANGE, DType, real_dtype
from pyweb_tensor._src.graph.functions import views
from pyweb_tensor._src.graph.functions.gather import take_unchecked
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.graph.node import Node, cast
from pyweb_tensor._src.graph.pytree import leaves
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.sizes import ceil_div
from pyweb_tensor._src.graph.view import dense
from pyweb_tensor._src.tensor.handle import node, to_node
from pyweb_tensor._src.tensor.tensor import wrap
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.scipy._names import OnlyInScipy
from pyweb_tensor.scipy.ndimage._arguments import (
    Output,
    PerAxis,
    bound_count,
    can_be_read,
    checked_axes,
    checked_mode,
    delivered,
    output_dtype,
    parts,
    per_axis,
    places,
    real_input,
    unfilled,
)
from pyweb_tensor.scipy.ndimage._splines import (
    MARGIN,
    Spline,
    prefiltered,
    prefiltered_slab,
    spline_of,
)
from pyweb_tensor.scipy.ndimage._windows import Window, float_dtype

MAX_TAPS = 256
MAX_LINE = 2**14  # The host works out the taps for an axis of up to this length.
MIN_SLAB_BYTES = 2**22
OVERLAP = 4  # Slices. No tap is so far from the coefficient nearest to its point.

# Where to read: each gives a point from a place in the result, and from its own settings.


def _listed(at: Any, _: Any, ndim: int, coordinates: Any) -> Any:
    return [coordinates[axis, at] for axis in range(ndim)]


def _scaled(_: Any, place: Any, __: int, lines: Any) -> Any:
    """Each line has what to add, to multiply by and to add again. None leaves a step out."""
    return [_plus(_times(_plus(i, a), b), c) for i, (a, b, c) in zip(place, lines)]


def _mapped(_: Any, place: Any, __: int, rows: Any) -> Any:
    """Each row has an offset, and then a factor for each axis or None for zero."""
    return [
        sum([i * factor for i, factor in zip(place, factors) if factor is not None], offset)
        for offset, *factors in rows
    ]


def _plus(x: Any, term: Any) -> Any:
    return x if term is None else x + term


def _times(x: Any, factor: Any) -> Any:
    return x if factor is None else x * factor


def _rounded(x: Any, limits: Any) -> Any:
    """Halves go away from zero, once the conversion to an integer has dropped the fraction."""
    if limits is None:
        return x
    return pw.fmin(pw.fmax(x + pw.where(x > 0, 0.5, -0.5), limits[0]), limits[1])


@pw.kernel(workgroup=256)
def _sample(
    out: Any,
    table: Any,
    spline: Spline,
    locate: Any,
    settings: Any,
    layout: Any,
    start: Any,
    slab: Any,
    cval: Any,
    limits: Any,
) -> None:
    """`out` is the flat result from `start` on. With a slab, only its points are written."""
    at = pw.global_id(0)
    steps, sizes, shape, strides = [[pw.uint32(n) for n in numbers] for numbers in layout]
    flat = pw.uint32(at) + pw.uint32(start)
    place = [pw.float64(flat // step % size) for step, size in zip(steps, sizes)]
    point = locate(at, place, len(shape), settings)
    roll = None
    if slab is not None:
        first, count, roll = [pw.uint32(n) for n in slab]
        if spline.nearest_slice(point, shape) - first >= count:
            return
    out[at] = _rounded(spline.at(table, point, shape, strides, spline.real(cval), roll), limits)


def _prefiltered_all(x: Node, orders: Sequence[int], mode: str, real: DType) -> Node:
    for axis, order in enumerate(orders):
        x = prefiltered(x, axis, order, mode, real)
    return x


def _slabs(x: Node, filters: Sequence[int], spline: Spline, count: int) -> Iterator[Any]:
    """Each slab's coefficients, and its first slice, its number of slices and its roll."""
    axis, options = spline.slab_axis, (spline.mode, spline.real)
    if axis is None:
        yield _prefiltered_all(x, filters, *options), None
        return
    length, others = x.shape[axis], [0 if at == axis else n for at, n in enumerate(filters)]
    height = ceil_div(length, count)

    def coefficients(first: int) -> Node:
        rows = range(first - OVERLAP, first + height + OVERLAP)
        slab = prefiltered_slab(x, axis, rows, filters[axis], *options)
        return _prefiltered_all(slab, others, *options)

    for first in range(0, length, height):
        yield coefficients(first), (first, height, (OVERLAP - first) % length)


def _sampled(
    x: pw.Tensor,
    shape: Shape,
    dtype: DType,
    slabs: Iterator[Any],
    spline: Spline,
    locate: Callable[..., Any],
    settings: Any,
    *fill: Any,
) -> pw.Tensor:
    """The kernel, run for each slab and for each part of the result that one binding holds."""
    size, is_listed = math.prod(shape), locate is _listed
    width = max(dtype.itemsize, x.ndim * settings.itemsize if is_listed else 0)
    ranges = parts(size, bound_count(node(x), size, width))
    is_cut = is_listed and len(ranges) > 1
    given = [settings[:, at.start : at.stop].copy() if is_cut else settings for at in ranges]
    results = [unfilled((len(at),) if len(ranges) > 1 else shape, dtype) for at in ranges]
    for table, slab in slabs:
        layout = dense(shape).strides, shape, x.shape, dense(table.shape).strides
        flat = wrap(table).ravel()
        for out, own, at in zip(map(pw.ravel, results), given, ranges):
            _sample(out, flat, spline, locate, own, layout, at.start, slab, *fill, grid=len(at))
        if slab and not is_recording():
            del table, flat  # So that each slab's memory serves the next.
            pw.eval(*results)
    return pw.concatenate(results).reshape(shape) if len(results) > 1 else results[0]


@lru_cache(maxsize=16)
def _line_of_taps(spline: Spline, axis: int, line: Any, count: int, size: int) -> Any:
    """The places, weights and presence of the taps, each of shape `(order + 1, count)`."""
    [at] = _scaled(None, [np.arange(count, dtype=float)], 1, [line])
    order, margin = spline.orders[axis], spline.margins[axis]
    taps, is_valid = spline.line(at, np.array([size - 2 * margin], np.uint32), 1, order, margin)
    places, weights, present = map(np.array, zip(*taps))
    return places.astype(np.int32), weights, present | (spline.mode != "grid-constant"), is_valid


def _axis_by_axis(x: pw.Tensor, shape: Shape, lines: Any, spline: Spline, cval: float) -> pw.Tensor:
    """Where each coordinate depends on one axis, the taps add up rather than multiply."""
    is_valid: Any = True
    is_exact = not any(spline.orders) and ("constant" not in spline.mode or cval == 0)
    x = x if is_exact else x.astype(spline.real, copy=False)
    for axis in sorted(range(x.ndim), key=lambda axis: shape[axis] / x.shape[axis]):
        order, after = spline.orders[axis], (..., *[None] * (x.ndim - axis - 1))
        if not order and lines[axis] == (None,) * 3 and shape[axis] == x.shape[axis]:
            continue
        places, weights, present, valid = _line_of_taps(
            spline, axis, lines[axis], shape[axis], x.shape[axis]
        )
        taps = wrap(take_unchecked(node(x), to_node(places), axis))
        taps = taps if present.all() else pw.where(present[after], taps, x.dtype.type(cval))
        x = (taps * weights[after]).sum(axis) if order else taps.squeeze(axis)
        is_valid = is_valid if valid.all() else pw.asarray(valid[after], device=x.device) & is_valid
    return x if is_valid is True else pw.where(is_valid, x, x.dtype.type(cval))


def _checked_order(order: int, least: int = 0) -> int:
    if not least <= order <= 5:
        raise RuntimeError(f"there is no spline of order {order}; use one from {least} to 5")
    return index(order)


def _resampled(
    x: pw.Tensor,
    shape: Shape,
    locate: Callable[..., Any],
    settings: Any,
    output: Output,
    order: int,
    mode: str,
    cval: Any,
    prefilter: bool,
    still: Sequence[int] = (),
) -> Any:
    """The spline of `x` at the points that `locate` gives. It only copies along `still` axes."""
    order, mode = _checked_order(order), checked_mode(mode)
    if x.ndim < 1 or not shape:
        raise RuntimeError(f"cannot resample {x.shape} as {shape}; each needs an axis")
    dtype = output_dtype(output, shape, node(x).dtype, x.dtype.kind == "c")
    orders = tuple([0 if axis in still else order for axis in range(x.ndim)])
    if math.prod([each + 1 for each in orders]) > MAX_TAPS:
        raise OnlyInScipy(f"order {order} along {x.ndim} axes has too many taps; use a lower one")
    if not (x.size and math.prod(shape)):
        return delivered(pw.full(shape, cval, device=x.device).astype(dtype), output)

    def part(y: pw.Tensor, fill: Any) -> pw.Tensor:
        settled = real_dtype(dtype), orders, mode, float(fill), prefilter
        return _interpolated(y, shape, locate, settings, *settled)

    if x.dtype.kind == "c":
        result = part(x.real, cval.real) + 1j * part(x.imag, cval.imag)
    else:
        result = part(x, cval)
    return delivered(result.astype(dtype, copy=False), output)


def _interpolated(
    x: pw.Tensor,
    shape: Shape,
    locate: Callable[..., Any],
    settings: Any,
    dtype: DType,
    orders: tuple[int, ...],
    mode: str,
    cval: float,
    prefilter: bool,
) -> pw.Tensor:
    table = node(x)
    real = float_dtype(table.dtype, dtype)
    filters = tuple([order if prefilter and order > 1 else 0 for order in orders])
    is_padded = mode in ("nearest", "grid-constant")
    margins = tuple([MARGIN if order and is_padded else 0 for order in filters])
    if any(margins):
        sizes = tuple([2 * margin + 1 for margin in margins])
        table = Window.of(sizes, [0] * x.ndim, mode, cval).padded(table)
    ends = INT_RANGE.get(dtype)
    limits = (float(ends[0]), math.nextafter(ends[1] + 1, 0)) if ends else None
    stored = pw.uint8 if dtype is pw.bool else dtype
    is_tracked = x.requires_grad or getattr(settings, "requires_grad", False)
    in_kernel = not is_tracked and x.device.kind != "webgl"
    # The coefficients of a picture of bytes are eight times its size, so they come in slabs.
    width = (real if any(filters) else table.dtype).itemsize
    room = max(x.nbytes, math.prod(shape) * stored.itemsize, MIN_SLAB_BYTES)
    count = ceil_div(x.size * width, room) if in_kernel and x.size * width > 2 * room else 1
    # A linear blend of integers often ends in a half, and then the order of its terms decides.
    is_separable = locate is _scaled and max(shape) <= MAX_LINE and not (limits and 1 in orders)
    if is_separable and count == 1:
        spline = spline_of(orders, margins, mode, real, False)
        table = _prefiltered_all(table, filters, mode, real)
        result = _axis_by_axis(wrap(table), shape, settings, spline, cval)
        is_whole = result.dtype is dtype
        result = result if is_whole else _rounded(result.astype(real), limits).astype(stored)
    elif in_kernel:
        count, longest = max(count, bound_count(table, table.size, width)), max(table.shape)
        axis = table.shape.index(longest) if count > 1 and longest > 4 * OVERLAP else None
        spline = spline_of(orders, margins, mode, real, True, axis)
        slabs = _slabs(table, filters, spline, count)
        result = _sampled(x, shape, stored, slabs, spline, locate, settings, cval, limits)
    else:
        spline = spline_of(orders, margins, mode, real, False)
        table = _prefiltered_all(table, filters, mode, real)
        flat, strides = wrap(table).ravel(), dense(table.shape).strides
        place = places(shape, pw.float64)
        point = [
            pw.asarray(at, device=x.device) for at in locate(slice(None), place, x.ndim, settings)
        ]
        lengths = [pw.full((), size, pw.uint32, device=x.device) for size in x.shape]
        result = _rounded(spline.at(flat, point, lengths, strides, cval), limits).astype(stored)
        result = result.reshape(shape) if locate is _listed else pw.broadcast_to(result, shape)
    return wrap(views.copy(cast(node(result), dtype)))


def _unless(x: Any, neutral: float) -> float | None:
    return None if x == neutral else float(x)


def _along_axes(
    x: pw.Tensor,
    shape: Shape,
    lines: list[Any],
    output: Output,
    order: int,
    mode: str,
    cval: Any,
    prefilter: bool,
) -> Any:
    """For coordinates that each depend on one axis. `lines` is as for `_scaled`."""
    lines = [(_unless(a, 0), _unless(b, 1), _unless(c, 0)) for a, b, c in lines]
    is_copy = [
        line == (None,) * 3 and n <= m for line, n, m in zip(lines, shape, x.shape, strict=True)
    ]
    still = [axis for axis in range(x.ndim) if is_copy[axis] and (prefilter or order < 2)]
    return _resampled(x, shape, _scaled, lines, output, order, mode, cval, prefilter, still)


def _rows(matrix: Any, offsets: Any) -> list[Any]:
    pairs = zip(offsets.tolist(), matrix.tolist(), strict=True)
    return [(offset, *[_unless(factor, 0) for factor in row]) for offset, row in pairs]


def _stays_on_device(x: Any) -> bool:
    return isinstance(x, pw.Tensor) and not can_be_read(x)


def map_coordinates(
    input: ArrayLike,
    coordinates: ArrayLike,
    output: Output = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    """The input at these points. The first axis of `coordinates` has one entry for each axis."""
    x, points = wrap(node(input)), wrap(real_input(coordinates))
    if points.shape[:1] != (x.ndim,):
        raise RuntimeError(f"coordinates of shape {points.shape} cannot index {x.ndim} axes")
    shape = points.shape[1:]
    points = points.astype(pw.result_type(points, pw.float32), copy=False)
    points = points.reshape(x.ndim, math.prod(shape))
    return _resampled(x, shape, _listed, points, output, order, mode, cval, prefilter)


def affine_transform(
    input: ArrayLike,
    matrix: ArrayLike,
    offset: PerAxis = 0.0,
    output_shape: Shape | None = None,
    output: Output = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    """The input at `matrix @ place + offset` for each place in the result."""
    x = wrap(node(input))
    if output_shape is None:
        output_shape = output.shape if hasattr(output, "__setitem__") else x.shape
    shape, options = tuple(map(index, output_shape)), (output, order, mode, cval, prefilter)
    # A matrix that is learned or mapped over makes coordinates with tensors.
    is_traced = any(map(_stays_on_device, leaves((matrix, offset))))
    library: Any = pw if is_traced else np
    matrix = library.asarray(matrix).astype(np.float64)
    if matrix.ndim not in (1, 2) or not matrix.size:
        raise RuntimeError(f"matrix has shape {matrix.shape}; give a matrix or a diagonal")
    if matrix.shape in ((x.ndim, x.ndim + 1), (x.ndim + 1, x.ndim + 1)):
        if len(matrix) > x.ndim and not is_traced and (matrix[-1] != np.eye(x.ndim + 1)[-1]).any():
            raise ValueError(f"a homogeneous matrix has to end in 0, ..., 0, 1, not {matrix[-1]}")
        matrix, offset = matrix[: x.ndim, :-1], matrix[: x.ndim, -1]
    offset = library.asarray(offset).astype(np.float64)
    if offset.shape not in ((), (x.ndim,)):
        raise RuntimeError(f"offset has shape {offset.shape}; give 1 or {x.ndim} numbers")
    offset = library.broadcast_to(offset, (x.ndim,))
    if (len(matrix), matrix.shape[-1]) != (x.ndim, len(shape)):
        raise RuntimeError(f"a matrix of shape {matrix.shape} cannot map {shape} into {x.shape}")
    if is_traced:
        matrix = pw.diag(matrix) if matrix.ndim == 1 else matrix
        rows = [(at, *row) for at, row in zip(offset, matrix, strict=True)]
        point = _mapped(None, places(shape, pw.float64), x.ndim, rows)
        return map_coordinates(x, pw.stack(point), *options)
    if matrix.ndim == 1 and matrix.all():
        return _along_axes(
            x, shape, [(b / a, a, 0) for a, b in zip(matrix, offset, strict=True)], *options
        )
    matrix = np.diag(matrix) if matrix.ndim == 1 else matrix
    return _resampled(x, shape, _mapped, _rows(matrix, offset), *options)


def shift(
    input: ArrayLike,
    shift: PerAxis,
    output: Output = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    """The input, moved by a distance along each axis."""
    x, options = wrap(node(input)), (output, order, mode, cval, prefilter)
    if any(map(_stays_on_device, leaves(shift))):
        return affine_transform(x, np.ones(x.ndim), -pw.asarray(shift), x.shape, *options)
    lines = [(-float(by), 1, 0) for by in per_axis("shift", shift, x.ndim)]
    return _along_axes(x, x.shape, lines, *options)


def zoom(
    input: ArrayLike,
    zoom: PerAxis,
    output: Output = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
) -> Any:
    """The input, resized. Its corner elements stay in place, or with `grid_mode` its edges."""
    x = wrap(node(input))
    factors = per_axis("zoom", zoom, x.ndim)
    shape = tuple([round(size * float(by)) for size, by in zip(x.shape, factors, strict=True)])
    if min(shape, default=0) < 0:
        raise ValueError(f"zoom: {zoom} gives the shape {shape}; use factors of 0 or more")
    if grid_mode and mode in ("constant", "wrap"):
        message = f"with grid_mode, mode {mode} ends half an element early; use grid-{mode}"
        warnings.warn(message, stacklevel=2)
    half, less = (0.5, 0) if grid_mode else (0, 1)
    ratios = [
        (m - less) / (n - less) if n > less else 1 for m, n in zip(x.shape, shape, strict=True)
    ]
    lines = [(0, 1, 0) if ratio == 1 else (half, ratio, -half) for ratio in ratios]
    return _along_axes(x, shape, lines, output, order, mode, cval, prefilter)


def _turn(degrees: float) -> tuple[float, float]:
    """The cosine and the sine, which are exact at right angles."""
    quarters = int(degrees / 90 + math.copysign(0.5, degrees))
    rest = math.radians(degrees - 90 * quarters)
    turn = complex(math.cos(rest), math.sin(rest)) * (1, 1j, -1, -1j)[quarters % 4]
    return turn.real, turn.imag


def rotate(
    input: ArrayLike,
    angle: float,
    axes: Sequence[int] = (1, 0),
    reshape: bool = True,
    output: Output = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    """The input, turned by `angle` degrees in the plane of two axes."""
    x = wrap(node(input))
    if x.ndim < 2:
        raise ValueError(f"rotate: shape {x.shape} has no plane to turn in; give 2 or more axes")
    if len(axes) != 2 or not all(float(axis).is_integer() for axis in axes):
        raise ValueError(f"rotate: axes is {axes}; give two integers")
    plane = sorted(checked_axes([int(axis) for axis in axes], x.ndim))
    cosine, sine = _turn(float(angle))
    turn, shape = np.array([[cosine, sine], [-sine, cosine]]), np.array(x.shape)
    old = shape[plane]
    if reshape:
        corners = turn @ (old[:, None] * [[0, 0, 1, 1], [0, 1, 0, 1]])
        shape[plane] = np.ptp(corners, axis=1) + 0.5
    matrix, offsets = np.eye(x.ndim), np.zeros(x.ndim)
    matrix[np.ix_(plane, plane)] = turn
    offsets[plane] = (old - 1) / 2 - turn @ ((shape[plane] - 1) / 2)
    still = [axis for axis in range(x.ndim) if axis not in plane]
    options = output, order, mode, cval, prefilter, still
    return _resampled(x, tuple(shape.tolist()), _mapped, _rows(matrix, offsets), *options)


def _coefficients(input: Any, order: int, axes: PerAxis, output: Output, mode: str) -> Any:
    x = node(input)
    dtype, mode = output_dtype(output, x.shape, x.dtype, x.dtype.kind == "c"), checked_mode(mode)
    for axis in checked_axes(axes, len(x.shape)):
        x = prefiltered(x, axis, order, mode, dtype)
    return delivered(views.copy(cast(x, dtype)), output)


def spline_filter(
    input: ArrayLike, order: int = 3, output: Output = np.float64, mode: str = "mirror"
) -> Any:
    """The coefficients of the spline through the input, for use with `prefilter=False`."""
    return _coefficients(input, _checked_order(order, 2), None, output, mode)


def spline_filter1d(
    input: ArrayLike,
    order: int = 3,
    axis: int = -1,
    output: Output = np.float64,
    mode: str = "mirror",
) -> Any:
    """`spline_filter` along one axis."""
    return _coefficients(input, _checked_order(order), axis, output, mode)
