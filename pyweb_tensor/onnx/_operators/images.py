"""Convolution, pooling and resizing."""

from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions import pooling
from pyweb_tensor._src.graph.functions.convolution import (
    IMAGE,
    RESULT,
    Geometry,
    Slide,
    third,
    windows,
)
from pyweb_tensor._src.graph.functions.views import view_of
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.sizes import ceil_div
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor.nn.functional._resizing import LINEAR, cubic, filter_taps
from pyweb_tensor.onnx._operators.base import Table, along, converted, ints, widened
from pyweb_tensor.onnx._operators.shapes import pad

# Convolution and pooling, over any number of sides.

table = Table()
PADDINGS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
# The attributes that say how a window moves. Operators take them together, as `**how`.
SLIDING = "auto_pad dilations kernel_shape pads strides"


def _before(total: int, auto_pad: str) -> int:
    return total // 2 if auto_pad == "SAME_UPPER" else total - total // 2


def _slides(
    sides: Shape,
    kernel_shape: Any,
    strides: Any = None,
    dilations: Any = None,
    pads: Any = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
) -> tuple[tuple[Slide, ...], list[int]]:
    """How the window moves along each side, and the padding that was asked for at each end."""
    rank, slides, afters = len(sides), [], []
    pads = pads if pads and auto_pad == "NOTSET" else [0] * 2 * rank
    if len(kernel_shape) != rank or len(pads) != 2 * rank or min(pads) < 0:
        raise ShapeError(f"a window {kernel_shape} with pads {pads} does not suit sides {sides}")
    for side, window, step, gap, before, after in zip(
        sides,
        kernel_shape,
        strides or [1] * rank,
        dilations or [1] * rank,
        pads[:rank],
        pads[rank:],
        strict=True,
    ):
        span = (window - 1) * gap + 1
        if auto_pad.startswith("SAME"):
            total = max((ceil_div(side, step) - 1) * step + span - side, 0)
            before, after = _before(total, auto_pad), total - _before(total, auto_pad)
        room = side + before + after - span
        results = room // step + 1
        if ceil_mode:  # A last window counts only if it starts before the image ends.
            results = min(ceil_div(room, step) + 1, ceil_div(side + before, step))
        if results < 1:
            raise ShapeError(f"a window {kernel_shape} does not fit sides {sides} padded by {pads}")
        slides.append(Slide(side, window, results, step, gap, before))
        afters.append(after)
    return tuple(slides), afters


def _biased(x: Tensor, bias: Any) -> Tensor:
    return x if bias is None else x + along(bias, 1, x.ndim)


@table.add("Conv", also=SLIDING, auto_pad=PADDINGS)
def convolve(x: Tensor, weight: Tensor, bias: Any = None, *, group: int = 1, **how: Any) -> Any:
    if x.ndim != weight.ndim or x.shape[1] != weight.shape[1] * group or len(weight) % group:
        raise ShapeError(f"input {x.shape} and weight {weight.shape} do not fit group={group}")
    how["kernel_shape"] = weight.shape[2:]
    slides = _slides(x.shape[2:], **how)[0]
    geometry = Geometry(len(x), group, weight.shape[1], len(weight) // group, slides)
    return _biased(wrap(third(node(x), node(weight), geometry, RESULT)), bias)


@table.add("ConvTranspose", auto_pad=PADDINGS)
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Any = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    output_padding: Any = None,
    output_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    if x.ndim != weight.ndim or x.shape[1] != len(weight) or len(weight) % group:
        raise ShapeError(f"input {x.shape} and weight {weight.shape} do not fit group={group}")
    rank, slides = x.ndim - 2, []
    margins = [0] * 2 * rank  # What is cut from the whole result, or added to it.
    for axis, (side, window) in enumerate(zip(x.shape[2:], weight.shape[2:], strict=True)):
        step, gap = strides[axis] if strides else 1, dilations[axis] if dilations else 1
        whole = (side - 1) * step + (window - 1) * gap + 1
        padded = whole + (output_padding[axis] if output_padding else 0)
        if output_shape or auto_pad.startswith("SAME"):
            size = output_shape[axis - rank] if output_shape else side * step
            before = _before(max(padded - size, 0), auto_pad)
        else:
            before, after = pads[axis::rank] if pads and auto_pad == "NOTSET" else (0, 0)
            size = padded - before - after
        slides.append(Slide(whole, window, side, step, gap, 0))
        margins[axis::rank] = -before, size + before - whole
    geometry = Geometry(len(x), group, weight.shape[1], len(weight) // group, tuple(slides))
    result = wrap(third(node(weight), node(x), geometry, IMAGE))
    return _biased(pad(result, margins, None, list(range(2, x.ndim))), bias)


@table.add("MaxPool", results=2, also=f"{SLIDING} ceil_mode", auto_pad=PADDINGS)
def max_pool(x: Tensor, *, storage_order: int = 0, outputs: int, **how: Any) -> Any:
    sides = x.shape[2:]
    slides = _slides(sides, **how)[0]
    floats = node(x if x.dtype.kind == "f" else x.astype(pw.float32))  # Integers have 8 bits.
    best = pooling.max_pool(floats, slides)
    if outputs == 1:
        return converted(wrap(best), x.dtype)
    places = wrap(pooling.winners(floats, best, slides))
    if storage_order:
        order = pw.arange(x.size).reshape(-1, *sides[::-1]).transpose(0, *range(len(sides), 0, -1))
        places = pw.take(order, places)
    return converted(wrap(best), x.dtype), places.astype(pw.int64)


def _window_sums(x: Tensor, slides: tuple[Slide, ...]) -> Tensor:
    return wrap(view_of(*windows(node(x), slides))).sum(tuple(range(-len(slides), 0)))


@table.add("AveragePool", also=f"{SLIDING} ceil_mode", auto_pad=PADDINGS)
def average_pool(x: Tensor, *, count_include_pad: int = 0, **how: Any) -> Any:
    slides, afters = _slides(x.shape[2:], **how)
    counts: Any = np.ones((), np.float32)
    for slide, after in zip(slides, afters, strict=True):
        starts = np.arange(slide.results)[:, None] * slide.stride - slide.before
        taps = starts + np.arange(slide.window) * slide.dilation
        inside = (
            taps < slide.side + after if count_include_pad else (taps >= 0) & (taps < slide.side)
        )
        counts = counts[..., None] * inside.sum(1, dtype=np.float32)
    counts = float(counts.min()) if counts.min() == counts.max() else counts
    return converted(_window_sums(widened(x), slides) / counts, x.dtype)


@table.add("LpPool", since=2, also=f"{SLIDING} ceil_mode", auto_pad=PADDINGS)
def lp_pool(x: Tensor, *, p: int = 2, **how: Any) -> Any:
    sums = _window_sums(abs(widened(x)) ** p, _slides(x.shape[2:], **how)[0])
    return converted(sums ** (1 / p), x.dtype)


@table.add("GlobalAveragePool")
def global_average(x: Tensor) -> Any:
    return x.mean(tuple(range(2, x.ndim)), keepdims=True)


@table.add("GlobalMaxPool")
def global_max(x: Tensor) -> Any:
    return x.max(tuple(range(2, x.ndim)), keepdims=True)


@table.add("GlobalLpPool", since=2)
def global_lp(x: Tensor, *, p: int = 2) -> Any:
    sums = (abs(widened(x)) ** p).sum(tuple(range(2, x.ndim)), keepdims=True)
    return converted(sums ** (1 / p), x.dtype)


# Resizing, one axis at a time. The host works out the taps, since they depend only on shapes.

TIE = 1e-6  # To onnxruntime, a position this near to half way is half way.
ROUNDINGS: dict[str, Any] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5 - TIE),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5 + TIE),
    "floor": np.floor,
    "ceil": np.ceil,
}
ALIGNMENTS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)


def _sources(alignment: str, size: int, count: int, scale: float, crop: Any) -> Array:
    """Where in the input each result is.

    It is rounded as in onnxruntime, step by step in float32, since that decides between two pixels.
    """
    at = np.arange(count, dtype=np.float32)
    if alignment == "asymmetric":
        return at / scale
    if alignment == "align_corners":
        return at * (size - 1) / (count - 1) if count > 1 else at
    if alignment == "tf_crop_and_resize":
        start, end = crop
        found: Array = (
            start * (size - 1) + at * (end - start) * (size - 1) / (count - 1)
            if count > 1
            else at + (start + end) / 2 * (size - 1)
        )
        return found
    if alignment == "pytorch_half_pixel" and count == 1:
        return at
    if alignment == "half_pixel_symmetric":  # This one ends in float64.
        ratio = np.float32(scale)
        shift = size / 2 * (1 - count / (size * ratio))
        found = shift + (at.astype(np.float64) + 0.5) / ratio - 0.5
        return found.astype(np.float32)
    return (at + 0.5) / scale - (0 if alignment == "tf_half_pixel_for_nn" else 0.5)


@table.add(
    "Resize",
    static="roi scales sizes",
    mode=("nearest", "linear", "cubic"),
    nearest_mode=ROUNDINGS,
    coordinate_transformation_mode=ALIGNMENTS,
    keep_aspect_ratio_policy=("stretch", "not_larger", "not_smaller"),
)
def resize(
    x: Tensor,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    antialias: int = 0,
    axes: Any = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    opset: int,
) -> Any:
    alignment = coordinate_transformation_mode
    if opset < 11:
        scales, alignment = roi, "asymmetric"
    axes = [axis % x.ndim for axis in axes or range(x.ndim)]
    old = np.array([x.shape[axis] for axis in axes])
    scales, counts = _scales_and_sizes(old, scales, ints(sizes), keep_aspect_ratio_policy)
    if counts == old.tolist() and alignment != "tf_crop_and_resize":
        return x  # As in onnxruntime and PyTorch, even if the scales are not quite 1.
    result = x if mode == "nearest" else widened(x) if x.dtype.kind == "f" else x.astype(pw.float32)
    outside = []
    for at, (axis, size, scale, count) in enumerate(
        zip(axes, old.tolist(), scales, counts, strict=True)
    ):
        crop = (
            roi[at :: len(axes)].astype(np.float32) if alignment == "tf_crop_and_resize" else None
        )
        sources = _sources(alignment, size, count, scale, crop)
        if crop is not None:
            outside.append(along((sources < 0) | (sources > size - 1), axis, x.ndim))
        if np.array_equal(sources, np.arange(size)):
            continue
        if mode == "nearest":
            rounding = nearest_mode if opset >= 11 else "ceil" if scale < 1 else "floor"
            places = ROUNDINGS[rounding](sources.astype(np.float64)).clip(0, size - 1)
            result = pw.take(result, places.astype(np.int32), axis=axis)
            continue
        filter = cubic(cubic_coeff_a) if mode == "cubic" else LINEAR
        places, weights = filter_taps(
            sources, size, filter, scale if antialias else 1, bool(exclude_outside)
        )
        taps = node(places), node(Tensor(weights, result.dtype))
        result = wrap(pooling.resample(node(result), *taps, axis))
    for is_outside in outside:
        result = pw.where(is_outside, extrapolation_value, result)
    if x.dtype.kind in "iu" and result.dtype.kind == "f":
        result = pw.clip(pw.round(result), pw.iinfo(x.dtype).min, pw.iinfo(x.dtype).max)
    return converted(result, x.dtype)


def _scales_and_sizes(
    old: Array, scales: Any, sizes: list[int], policy: str
) -> tuple[list[float], list[int]]:
    given: list[Any] = sizes or ([] if scales is None else np.ravel(scales).tolist())
    if len(given) != len(old) or min(given) <= 0:
        raise ShapeError(
            f"cannot resize sides {old.tolist()} by the scales or to the sizes {given}"
        )
    if not sizes:  # In float32, 0.7 times 10 is 7.
        return given, ints(np.array(given, np.float32) * old.astype(np.float32))
    ratios = np.array(sizes) / old
    if policy == "stretch":
        return ratios.tolist(), sizes
    ratio = float(ratios.min() if policy == "not_larger" else ratios.max())
    return [ratio] * len(old), ints(np.floor(old * ratio + 0.5))


@table.add("Upsample", static="scales", since=7, mode=("nearest", "linear"))
def upsample(x: Tensor, scales: Any, *, mode: str = "nearest") -> Any:
    return resize(x, scales, mode=mode, opset=10)


GRID_MODES = {"linear": "bilinear", "cubic": "bicubic"}  # The names since opset 20.


@table.add(
    "GridSample com.microsoft.GridSample",
    mode=("nearest", *GRID_MODES, *GRID_MODES.values()),
    padding_mode=("zeros", "border", "reflection"),
)
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> Any:
    if x.ndim == 3:  # A line is an image of one row.
        points = pw.concat([grid, pw.zeros_like(grid)], axis=-1)[:, None]
        how: Any = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
        return grid_sample(x[:, :, None], points, **how)[:, :, 0]
    values = widened(x) if x.dtype.kind == "f" else x.astype(pw.float64)
    points, mode = converted(grid, values.dtype), GRID_MODES.get(mode, mode)
    found = pw.nn.functional.grid_sample(values, points, mode, padding_mode, bool(align_corners))
    return converted(found, x.dtype)
