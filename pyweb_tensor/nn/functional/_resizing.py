"""Changing the resolution of signals, images and volumes."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array, float32, int32, uint8, working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions import pooling
from pyweb_tensor._src.graph.functions.convolution import per_axis
from pyweb_tensor._src.graph.functions.elementwise import clip
from pyweb_tensor._src.graph.node import cast
from pyweb_tensor._src.graph.primitives.elementwise import FLOOR
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.tensor.handle import node, to_node
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.tensor.typing import ArrayLike, ShapeLike
from pyweb_tensor.nn.functional._operands import floats, like
from pyweb_tensor.nn.functional._pooling import adaptive_average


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


_UNALIGNED = "nearest", "nearest-exact", "area"
_RANKS: dict[str, Shape] = dict.fromkeys(_UNALIGNED, (3, 4, 5))
_RANKS |= {"linear": (3,), "bilinear": (4,), "trilinear": (5,), "bicubic": (4,), "lanczos": (4,)}
_ANTIALIASED = {"bilinear": LINEAR, "bicubic": cubic(-0.5), "lanczos": LANCZOS}


def _nearest(mode: str, side: int, size: int, scale: float) -> Array:
    """The place that each result reads. It is rounded in float32, as in PyTorch."""
    at = np.arange(size, dtype=np.float32)
    centres = (at if mode == "nearest" else at + 0.5) * np.float32(1 / scale)
    return np.minimum(centres.astype(np.int32), side - 1)


@lru_cache(maxsize=16)
def _taps(
    mode: str, side: int, size: int, scale: float, corners: bool | None, antialias: bool
) -> tuple[Array, Array]:
    """The places that each result reads, and their weights. They are not to be changed."""
    if mode.startswith("nearest"):
        return _nearest(mode, side, size, scale)[:, None], np.ones((size, 1))
    at = np.arange(size, dtype=np.float64)
    step = (side - 1) / (size - 1) if corners and size > 1 else 0 if corners else 1 / scale
    centres = at * step if corners and not antialias else (at + 0.5) * step - 0.5
    if antialias:
        return filter_taps(centres, side, _ANTIALIASED[mode], 1 / max(step, 1), True)
    if mode == "bicubic":
        return filter_taps(centres, side, cubic(-0.75))
    return filter_taps(centres.clip(0, side - 1), side, LINEAR)


def _fixed_point(weights: Array) -> Array:
    """Rounded to int16 with the finest unit that fits, as PyTorch does for pixels of uint8."""
    unit = 2.0 ** max(math.floor(math.log2(weights.max() / (2**15 - 0.5))) + 1, -22)
    return np.trunc(weights / unit + np.copysign(0.5, weights)) * unit


def _check_mode(mode: str, align_corners: bool | None, antialias: bool) -> None:
    if mode not in _RANKS or (align_corners is not None and mode in _UNALIGNED):
        raise ValueError(
            f"interpolate: got mode {mode!r} with align_corners={align_corners}; use one of "
            f"{list(_RANKS)}, and no align_corners with {_UNALIGNED}"
        )
    if antialias and mode not in _ANTIALIASED:
        raise ValueError(f"interpolate: antialias needs one of {list(_ANTIALIASED)}, got {mode!r}")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("interpolate: mode 'lanczos' needs antialias=True, and no align_corners")


def interpolate(
    input: ArrayLike,
    size: ShapeLike | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the sides of `(batch, channels, *sides)`, to a `size` or by a `scale_factor`.

    `mode` is `"nearest"`, `"nearest-exact"`, `"area"`, `"linear"`, `"bilinear"`, `"trilinear"`,
    `"bicubic"` or `"lanczos"`. With `antialias`, shrinking widens the filter, as in Pillow.
    Pixels of uint8 are rounded and clipped after each side.
    """
    x = node(input)
    is_bytes = x.dtype is uint8 and mode != "area"
    if x.dtype.kind != "f" and not is_bytes:
        floats("interpolate", input)
    _check_mode(mode, align_corners, antialias)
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
        return adaptive_average("interpolate", len(sides), input, sizes)
    if scale_factor is None or recompute_scale_factor:
        scales = [new / old for old, new in zip(sides, sizes, strict=True)]
    elif mode == "nearest" and len(sizes) == 2 and sum(sizes) <= 128:
        # PyTorch's kernel for small images ignores the scale of a side that stays or doubles.
        ratios = [new / old for old, new in zip(sides, sizes, strict=True)]
        scales = [a if a in (1, 2) else b for a, b in zip(ratios, scales, strict=True)]
    result = cast(x, float32 if is_bytes else working(x.dtype))
    steps = list(enumerate(zip(sides, sizes, scales, strict=True), 2))
    for axis, (side, new, scale) in steps[::-1] if is_bytes else steps:
        # As in PyTorch, these filters leave a side that keeps its size, whatever the scale.
        if new == side and (scale == 1 or antialias or mode.endswith("linear")):
            continue
        places, weights = _taps(mode, side, new, scale, align_corners, antialias)
        weights = _fixed_point(weights) if is_bytes else weights
        taps = to_node(places, int32), to_node(weights, result.dtype)
        result = pooling.resample(result, *taps, axis)
        if is_bytes:
            result = clip(result + 0.5, 0, 255).apply(FLOOR)
    return like(input, cast(result, x.dtype))


def upsample(
    input: ArrayLike,
    size: ShapeLike | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """An older name of `interpolate`."""
    return interpolate(input, size, scale_factor, mode, align_corners)


def upsample_nearest(
    input: ArrayLike,
    size: ShapeLike | None = None,
    scale_factor: float | Sequence[float] | None = None,
) -> Tensor:
    """`interpolate` in mode `"nearest"`."""
    return interpolate(input, size, scale_factor)


def upsample_bilinear(
    input: ArrayLike,
    size: ShapeLike | None = None,
    scale_factor: float | Sequence[float] | None = None,
) -> Tensor:
    """`interpolate` in mode `"bilinear"`, with the corners aligned."""
    return interpolate(input, size, scale_factor, "bilinear", True)
