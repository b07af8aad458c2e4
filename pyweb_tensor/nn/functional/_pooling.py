"""Pooling over the last sides of `(batch, channels, *sides)`. The batch may be left out."""

import math
from functools import reduce
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array, int32, working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions import pooling, views
from pyweb_tensor._src.graph.functions.convolution import (
    RESULT,
    SIDES,
    Geometry,
    Slide,
    per_axis,
    third,
)
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.gather import gather, take_unchecked
from pyweb_tensor._src.graph.functions.power import power
from pyweb_tensor._src.graph.functions.reductions import mean
from pyweb_tensor._src.graph.node import Node, binary, cast, constant, where
from pyweb_tensor._src.graph.primitives.elementwise import DIVIDE, REMAINDER
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.sizes import ceil_div
from pyweb_tensor._src.tensor.handle import to_node
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.tensor.typing import ArrayLike, ShapeLike
from pyweb_tensor.nn.functional._operands import floats, integers_like, like


def image(name: str, rank: int, input: Any, kinds: str = "f") -> Node:
    """The node of channels with `rank` sides, with or without a batch."""
    x: Node = floats(name, input, kinds=kinds)[0]
    if len(x.shape) - rank not in (1, 2) or 0 in x.shape[-rank:]:
        raise ShapeError(f"{name}: expected (batch, channels, {SIDES[rank]}), got {x.shape}")
    return x


def _slides(
    name: str, sides: Shape, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> pooling.Slides:
    rank, slides = len(sides), []
    for side, window, step, pad, gap in zip(
        sides,
        per_axis(f"{name}: kernel_size", kernel, rank, 1),
        per_axis(f"{name}: stride", kernel if stride in (None, (), []) else stride, rank, 1),
        per_axis(f"{name}: padding", padding, rank, 0),
        per_axis(f"{name}: dilation", dilation, rank, 1),
        strict=True,
    ):
        room = side + 2 * pad - (window - 1) * gap - 1
        results = room // step + 1
        if ceil_mode:  # A last window counts only if it starts before the image ends.
            results = min(ceil_div(room, step) + 1, ceil_div(side + pad, step))
        if results < 1 or 2 * pad > window:
            raise ShapeError(
                f"{name}: kernel_size={kernel} and padding={padding} do not fit sides of {sides}; "
                "a window has to fit the padded image, and be at least twice the padding"
            )
        slides.append(Slide(side, window, results, step, gap, pad))
    return tuple(slides)


def largest(
    input: Any, x: Node, slides: pooling.Slides, with_indices: bool, origins: Node | None = None
) -> Any:
    """`origins` says where in its plane each element was, if they have been moved."""
    best = pooling.max_pool(x, slides)
    if not with_indices:
        return like(input, best)
    period = origins.size if origins else math.prod(x.shape[-len(slides) :])
    at = binary(REMAINDER, pooling.winners(x, best, slides), period)
    return like(input, best), integers_like(input, gather(origins, at) if origins else at)


def max_pool1d(
    input: ArrayLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window. Its gradient goes to the first element that has it."""
    x = image("max_pool1d", 1, input, "fiu")
    slides = _slides("max_pool1d", x.shape[-1:], kernel_size, stride, padding, dilation, ceil_mode)
    return largest(input, x, slides, return_indices)


def max_pool2d(
    input: ArrayLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window. Its gradient goes to the first element that has it."""
    x = image("max_pool2d", 2, input, "fiu")
    slides = _slides("max_pool2d", x.shape[-2:], kernel_size, stride, padding, dilation, ceil_mode)
    return largest(input, x, slides, return_indices)


def max_pool3d(
    input: ArrayLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window. Its gradient goes to the first element that has it."""
    x = image("max_pool3d", 3, input, "fiu")
    slides = _slides("max_pool3d", x.shape[-3:], kernel_size, stride, padding, dilation, ceil_mode)
    return largest(input, x, slides, return_indices)


def _counts(slide: Slide, with_padding: bool) -> Array:
    starts = np.arange(slide.results) * slide.stride - slide.before
    margin = slide.before * with_padding
    counts: Array = (starts + slide.window).clip(max=slide.side + margin) - starts.clip(min=-margin)
    return counts


def _average(x: Node, slides: pooling.Slides, with_padding: bool, divisor: int | None) -> Node:
    if divisor == 0:
        raise ValueError(f"avg_pool{len(slides)}d: divisor_override cannot be 0")
    lead, dtype = x.shape[: -len(slides)], working(x.dtype)
    geometry = Geometry(math.prod(lead), 1, 1, 1, slides)
    planes = views.reshape(cast(x, dtype), (geometry.batch, 1, *x.shape[len(lead) :]))
    ones = constant(1, dtype, (1, 1, *(slide.window for slide in slides)))
    sums = third(planes, ones, geometry, RESULT)
    counts = reduce(np.multiply.outer, [_counts(slide, with_padding) for slide in slides])
    is_even = divisor or counts.min() == counts.max()
    by = divisor or int(counts.max()) if is_even else to_node(counts, dtype)
    return cast(binary(DIVIDE, views.reshape(sums, lead + counts.shape), by), x.dtype)


def avg_pool1d(
    input: ArrayLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window."""
    x = image("avg_pool1d", 1, input)
    slides = _slides("avg_pool1d", x.shape[-1:], kernel_size, stride, padding, 1, ceil_mode)
    return like(input, _average(x, slides, count_include_pad, None))


def avg_pool2d(
    input: ArrayLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window."""
    x = image("avg_pool2d", 2, input)
    slides = _slides("avg_pool2d", x.shape[-2:], kernel_size, stride, padding, 1, ceil_mode)
    return like(input, _average(x, slides, count_include_pad, divisor_override))


def avg_pool3d(
    input: ArrayLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window."""
    x = image("avg_pool3d", 3, input)
    slides = _slides("avg_pool3d", x.shape[-3:], kernel_size, stride, padding, 1, ceil_mode)
    return like(input, _average(x, slides, count_include_pad, divisor_override))


def _power_mean(
    rank: int, input: Any, order: float, kernel: Any, stride: Any, ceil_mode: bool
) -> Tensor:
    name = f"lp_pool{rank}d"
    given = image(name, rank, input)
    if order == 0:
        raise ValueError(f"{name}: norm_type cannot be 0")
    slides = _slides(name, given.shape[-rank:], kernel, stride, 0, 1, ceil_mode)
    if math.isinf(order):
        sign = 1 if order > 0 else -1
        return like(input, pooling.max_pool(abs(given) * sign, slides) * sign)
    means = _average(power(cast(given, working(given.dtype)), order), slides, True, None)
    sums = means * math.prod(slide.window for slide in slides)
    sums = where(sums.equals(0), 0, sums)  # It keeps the root's infinite slope from the input.
    return like(input, cast(power(sums, 1 / order), given.dtype))


def lp_pool1d(
    input: ArrayLike,
    norm_type: float,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The root of order `norm_type` of each window's sum of such powers."""
    return _power_mean(1, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool2d(
    input: ArrayLike,
    norm_type: float,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The root of order `norm_type` of each window's sum of such powers."""
    return _power_mean(2, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool3d(
    input: ArrayLike,
    norm_type: float,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The root of order `norm_type` of each window's sum of such powers."""
    return _power_mean(3, input, norm_type, kernel_size, stride, ceil_mode)


def _targets(name: str, sides: Shape, output_size: Any) -> list[tuple[int, int, int]]:
    """For each side, its axis from the end, its size, and its size in the result."""
    if isinstance(output_size, (tuple, list)) and len(output_size) == len(sides):
        output_size = [a if b is None else b for a, b in zip(sides, output_size, strict=True)]
    sizes = per_axis(f"{name}: output_size", output_size, len(sides), 1)
    return list(zip(range(-len(sides), 0), sides, sizes, strict=True))


def _bins(side: int, count: int) -> tuple[Array, Array]:
    """The elements of each bin, where a short one repeats its last; and which are no repeats."""
    at = np.arange(count, dtype=np.int64)[:, None]
    starts, ends = at * side // count, -(-(at + 1) * side // count)
    places = starts + np.arange((ends - starts).max())
    return np.minimum(places, ends - 1), places < ends


def adaptive_average(name: str, rank: int, input: ArrayLike, output_size: Any) -> Tensor:
    x = image(name, rank, input)
    targets = _targets(name, x.shape[-rank:], output_size)
    if all(count == 1 for _, _, count in targets):
        return like(input, mean(x, tuple(range(-rank, 0)), True))
    result = cast(x, working(x.dtype))
    for axis, side, count in targets:
        places, is_own = _bins(side, count)
        weights = to_node(is_own / is_own.sum(1, keepdims=True), result.dtype)
        result = pooling.resample(result, to_node(places, int32), weights, axis + len(x.shape))
    return like(input, cast(result, x.dtype))


def _adaptive_maximum(name: str, rank: int, input: Any, output_size: Any, indices: bool) -> Any:
    """Bins that overlap are first laid side by side."""
    x = image(name, rank, input)
    origins, slides = iota(x.shape[-rank:]), []
    for axis, side, count in _targets(name, x.shape[-rank:], output_size):
        places = _bins(side, count)[0]
        if places.size != side:
            chosen = to_node(places.ravel(), int32)
            x, origins = (take_unchecked(n, chosen, axis + len(n.shape)) for n in (x, origins))
        slides.append(Slide(places.size, places.shape[1], count, places.shape[1], 1, 0))
    return largest(input, x, tuple(slides), indices, origins)


def adaptive_avg_pool1d(input: ArrayLike, output_size: Any) -> Tensor:
    """The means of `output_size` bins that cover the length."""
    return adaptive_average("adaptive_avg_pool1d", 1, input, output_size)


def adaptive_avg_pool2d(input: ArrayLike, output_size: Any) -> Tensor:
    """The means of a grid of bins that cover the image. `None` keeps a side."""
    return adaptive_average("adaptive_avg_pool2d", 2, input, output_size)


def adaptive_avg_pool3d(input: ArrayLike, output_size: Any) -> Tensor:
    """The means of a grid of bins that cover the volume. `None` keeps a side."""
    return adaptive_average("adaptive_avg_pool3d", 3, input, output_size)


def adaptive_max_pool1d(input: ArrayLike, output_size: Any, return_indices: bool = False) -> Any:
    """The maxima of `output_size` bins that cover the length."""
    return _adaptive_maximum("adaptive_max_pool1d", 1, input, output_size, return_indices)


def adaptive_max_pool2d(input: ArrayLike, output_size: Any, return_indices: bool = False) -> Any:
    """The maxima of a grid of bins that cover the image. `None` keeps a side."""
    return _adaptive_maximum("adaptive_max_pool2d", 2, input, output_size, return_indices)


def adaptive_max_pool3d(input: ArrayLike, output_size: Any, return_indices: bool = False) -> Any:
    """The maxima of a grid of bins that cover the volume. `None` keeps a side."""
    return _adaptive_maximum("adaptive_max_pool3d", 3, input, output_size, return_indices)
