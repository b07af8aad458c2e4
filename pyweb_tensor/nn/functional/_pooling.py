"""Pooling, padding and resizing images."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array, defaults, int32, working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions import pooling, views
from pyweb_tensor._src.graph.functions.convolution import RESULT, Geometry, Slide, per_axis, third
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.gather import gather, take_unchecked
from pyweb_tensor._src.graph.functions.padding import extend
from pyweb_tensor._src.graph.functions.reductions import mean
from pyweb_tensor._src.graph.node import Node, binary, cast, constant
from pyweb_tensor._src.graph.primitives.elementwise import DIVIDE, REMAINDER
from pyweb_tensor._src.graph.shapes import Shape, as_ints
from pyweb_tensor._src.graph.sizes import ceil_div
from pyweb_tensor._src.graph.view import View, dense
from pyweb_tensor._src.tensor.handle import node, to_node
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.tensor.typing import ArrayLike, ShapeLike
from pyweb_tensor.nn.functional._operands import floats, like

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "interpolate",
    "max_pool1d",
    "max_pool2d",
    "pad",
]

# Pooling over the last axis or two of `(batch, channels, *sides)`. The batch may be left out.


def _image(name: str, rank: int, input: Any) -> Node:
    x: Node = floats(name, input)[0]
    if len(x.shape) - rank not in (1, 2) or 0 in x.shape[-rank:]:
        sides = "length" if rank == 1 else "height, width"
        raise ShapeError(f"{name}: expected (batch, channels, {sides}), got {x.shape}")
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


def _largest(
    input: Any, x: Node, slides: pooling.Slides, with_indices: bool, origins: Node | None = None
) -> Any:
    best = pooling.max_pool(x, slides)
    if not with_indices:
        return like(input, best)
    at = binary(REMAINDER, pooling.winners(x, best, slides), math.prod(x.shape[-len(slides) :]))
    at = gather(origins, at) if origins else at
    return like(input, best), like(input, cast(at, defaults.integer))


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
    x = _image("max_pool1d", 1, input)
    slides = _slides("max_pool1d", x.shape[-1:], kernel_size, stride, padding, dilation, ceil_mode)
    return _largest(input, x, slides, return_indices)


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
    x = _image("max_pool2d", 2, input)
    slides = _slides("max_pool2d", x.shape[-2:], kernel_size, stride, padding, dilation, ceil_mode)
    return _largest(input, x, slides, return_indices)


def _counts(slide: Slide, with_padding: bool) -> Array:
    starts = np.arange(slide.results) * slide.stride - slide.before
    margin = slide.before * with_padding
    counts: Array = (starts + slide.window).clip(max=slide.side + margin) - starts.clip(min=-margin)
    return counts


def _average(x: Node, slides: pooling.Slides, with_padding: bool, divisor: int | None) -> Node:
    lead, dtype = x.shape[: -len(slides)], working(x.dtype)
    geometry = Geometry(math.prod(lead), 1, 1, 1, slides)
    image = views.reshape(cast(x, dtype), (geometry.batch, 1, *x.shape[len(lead) :]))
    ones = constant(1, dtype, (1, 1, *(slide.window for slide in slides)))
    sums = third(image, ones, geometry, RESULT)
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
    x = _image("avg_pool1d", 1, input)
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
    if divisor_override == 0:
        raise ValueError("avg_pool2d: divisor_override cannot be 0")
    x = _image("avg_pool2d", 2, input)
    slides = _slides("avg_pool2d", x.shape[-2:], kernel_size, stride, padding, 1, ceil_mode)
    return like(input, _average(x, slides, count_include_pad, divisor_override))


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


def _adaptive_average(name: str, rank: int, input: ArrayLike, output_size: Any) -> Tensor:
    x = _image(name, rank, input)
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
    x = _image(name, rank, input)
    origins, slides = iota(x.shape[-rank:]), []
    for axis, side, count in _targets(name, x.shape[-rank:], output_size):
        places = _bins(side, count)[0]
        if places.size != side:
            chosen = to_node(places.ravel(), int32)
            x, origins = (take_unchecked(n, chosen, axis + len(n.shape)) for n in (x, origins))
        slides.append(Slide(places.size, places.shape[1], count, places.shape[1], 1, 0))
    return _largest(input, x, tuple(slides), indices, origins)


def adaptive_avg_pool1d(input: ArrayLike, output_size: Any) -> Tensor:
    """The means of `output_size` bins that cover the length."""
    return _adaptive_average("adaptive_avg_pool1d", 1, input, output_size)


def adaptive_avg_pool2d(input: ArrayLike, output_size: Any) -> Tensor:
    """The means of a grid of bins that cover the image. `None` keeps a side."""
    return _adaptive_average("adaptive_avg_pool2d", 2, input, output_size)


def adaptive_max_pool1d(input: ArrayLike, output_size: Any, return_indices: bool = False) -> Any:
    """The maxima of `output_size` bins that cover the length."""
    return _adaptive_maximum("adaptive_max_pool1d", 1, input, output_size, return_indices)


def adaptive_max_pool2d(input: ArrayLike, output_size: Any, return_indices: bool = False) -> Any:
    """The maxima of a grid of bins that cover the image. `None` keeps a side."""
    return _adaptive_maximum("adaptive_max_pool2d", 2, input, output_size, return_indices)


# Padding images, and changing their resolution.

BORDERS = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}
_RANKS = {"nearest": (3, 4, 5), "nearest-exact": (3, 4, 5), "area": (3, 4)}
_RANKS |= {"linear": (3,), "bilinear": (4,), "trilinear": (5,)}


def pad(
    input: ArrayLike, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Add elements at the ends of the last axes, or remove them where a width is negative.

    Args:
        input: What to pad.
        pad: The widths before and after the last axis, then those of the one before it, and so on.
        mode: `"constant"`, `"reflect"`, `"replicate"` or `"circular"`.
        value: For `"constant"`, in place of zero.
    """
    x, numbers = node(input), as_ints("pad", pad)
    if mode != "constant" and (mode not in BORDERS or value):
        raise ValueError(f"pad: got mode {mode!r}; use 'constant', or {list(BORDERS)} and no value")
    if len(numbers) % 2 or len(numbers) > 2 * len(x.shape):
        raise ShapeError(f"pad: needs two widths for each padded axis of {x.shape}, got {numbers}")
    numbers += (0,) * (2 * len(x.shape) - len(numbers))
    widths = list(zip(numbers[::2], numbers[1::2], strict=True))[::-1]
    for size, ends in zip(x.shape, widths, strict=True):
        widest = {"reflect": size - 1, "circular": size + min(*ends, 0)}.get(mode, math.inf)
        is_empty = mode != "constant" and not size
        if size + sum(ends) < 0 or (any(ends) and (max(ends) > widest or is_empty)):
            raise ShapeError(f"pad: {ends} is too wide for an axis of {size} in mode {mode!r}")
    added = [(max(before, 0), max(after, 0)) for before, after in widths]
    if mode == "circular":  # It wraps around what a negative width leaves.
        return like(input, extend(_cropped(x, widths), added, "wrap"))
    if mode != "constant":
        x = extend(x, added, BORDERS[mode])
    elif value:
        whole = dense(views.padded_shape(x.shape, added))
        inside = View(x.shape, whole.strides, _start(whole, [before for before, _ in added]))
        x = views.update(constant(value, x.dtype, whole.shape, x.device), inside, x)
    else:
        x = views.pad_with_zeros(x, added)
    return like(input, _cropped(x, widths))


def _cropped(x: Node, widths: views.Widths) -> Node:
    """`x` less the widths that are negative."""
    cuts = [(min(before, 0), min(after, 0)) for before, after in widths]
    whole, shape = dense(x.shape), views.padded_shape(x.shape, cuts)
    return views.view_of(x, View(shape, whole.strides, -_start(whole, [cut for cut, _ in cuts])))


def _start(whole: View, corner: list[int]) -> int:
    return sum(at * stride for at, stride in zip(corner, whole.strides, strict=True))


class Filter(NamedTuple):
    """How much a pixel counts in a resized one, by its distance."""

    radius: int
    weight: Callable[[Array], Array]  # Of distances within the radius.


LINEAR = Filter(1, lambda d: 1 - d)
LANCZOS = Filter(3, lambda d: np.sinc(d) * np.sinc(d / 3))


def cubic(a: float) -> Filter:
    """Keys' cubic convolution, with the slope `a` at a distance of 1."""

    def weight(d: Array) -> Array:
        return np.where(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a)

    return Filter(2, weight)


def filter_taps(
    centres: Array, side: int, filter: Filter, scale: float = 1, exclude_outside: bool = False
) -> tuple[Array, Array]:
    """For each centre, the pixels around it on a side, and their weights, which sum to 1.

    A `scale` below 1 widens the filter, for antialiasing. A tap beyond the side reads its edge,
    unless it is excluded.
    """
    scale = min(scale, 1)
    radius = math.ceil(filter.radius / scale)
    places = np.floor(centres)[:, None] + np.arange(1 - radius, radius + 1)
    distances = abs(places - centres[:, None]) * scale
    weights = np.where(distances < filter.radius, filter.weight(distances), 0)
    inside = places.clip(0, side - 1)
    if exclude_outside:
        weights *= inside == places
    return inside.astype(np.int32), weights / np.maximum(weights.sum(1, keepdims=True), 1e-30)


def _taps(mode: str, side: int, size: int, step: Any, corners: bool | None) -> tuple[Array, Array]:
    """The places that each result reads, and their weights. `step` sets the precision."""
    at = np.arange(size, dtype=step.dtype)[:, None]
    if mode.startswith("nearest"):
        centres = (at if mode == "nearest" else at + 0.5) * step
        return np.minimum(centres.astype(int), side - 1), np.ones_like(at)
    centres = at * ((side - 1) / max(size - 1, 1)) if corners else (at + 0.5) * step - 0.5
    return filter_taps(centres[:, 0].clip(0, side - 1), side, LINEAR)


def interpolate(
    input: ArrayLike,
    size: ShapeLike | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> Tensor:
    """Resize the sides of `(batch, channels, *sides)`, to a `size` or by a `scale_factor`.

    `mode` is `"nearest"`, `"nearest-exact"`, `"area"`, `"linear"`, `"bilinear"` or `"trilinear"`.
    """
    (x,) = floats("interpolate", input)
    if mode not in _RANKS or (align_corners is not None and not mode.endswith("linear")):
        raise ValueError(
            f"interpolate: got mode {mode!r} with align_corners={align_corners}; use one of "
            f"{list(_RANKS)}, and align_corners only with the linear ones"
        )
    sides = x.shape[2:]
    if len(x.shape) not in _RANKS[mode] or 0 in sides:
        raise ShapeError(f"interpolate: mode {mode!r} needs {_RANKS[mode]} axes, got {x.shape}")
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: give either size or scale_factor")
    if scale_factor is not None:
        scales = np.broadcast_to(scale_factor, len(sides)).tolist()
        size = [math.floor(side * scale) for side, scale in zip(sides, scales, strict=True)]
    sizes = per_axis("interpolate: the size", size, len(sides), 1)
    if mode == "area":
        return _adaptive_average("interpolate", len(sides), input, sizes)
    if scale_factor is None or recompute_scale_factor:
        scales = [new / old for old, new in zip(sides, sizes, strict=True)]
    result = cast(x, working(x.dtype))
    precision = np.float32 if mode.startswith("nearest") else np.float64  # As PyTorch rounds.
    for axis, (side, new, scale) in enumerate(zip(sides, sizes, scales, strict=True), 2):
        is_kept = new == side and mode.endswith("linear")  # Whatever the scale, as in PyTorch.
        step = precision(1 if is_kept else 1 / scale)
        places, weights = _taps(mode, side, new, step, align_corners)
        taps = to_node(places, int32), to_node(weights, result.dtype)
        result = pooling.resample(result, *taps, axis)
    return like(input, cast(result, x.dtype))
