"""Resizing 8-bit pictures to the very bytes that Pillow gives, since browsers have no Pillow."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyweb_tensor.core.dtypes import Array

FRACTION_BITS = 22  # Of the weights, which are in fixed point.


class Filter(NamedTuple):
    reach: int
    weight: Callable[[Array], Array]  # Of a distance that is within reach.


def _cubic(x: Array) -> Array:
    return np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5)


# By Pillow's numbers for Lanczos, bilinear and bicubic.
FILTERS = {
    1: Filter(3, lambda x: np.sinc(x) * np.sinc(x / 3)),
    2: Filter(1, lambda x: 1 - x),
    3: Filter(2, _cubic),
}


def resize(pixels: Array, size: tuple[int, int], crop: tuple[int, int], kernel: Filter) -> Array:
    """The middle `crop` of `(height, width, channels)` at another `size`. The rest is not made."""
    # Each pass rounds, so their order shows. This is the one that Pillow 13 takes.
    fewer_rows, fewer_columns = pixels.shape[0] - size[0], pixels.shape[1] - size[1]
    for axis in (0, 1) if fewer_rows > max(2 * fewer_columns, 0) else (1, 0):
        first = (size[axis] - crop[axis]) // 2
        wanted = np.arange(first, first + crop[axis])
        pixels = _resampled(pixels.swapaxes(0, axis), size[axis], wanted, kernel).swapaxes(0, axis)
    return pixels


def _resampled(lines: Array, size: int, wanted: Array, kernel: Filter) -> Array:
    """Along the first axis. When shrinking, the filter widens so that no line is left out."""
    scale = len(lines) / size
    spread = max(scale, 1)
    centres = (wanted[:, None] + 0.5) * scale
    starts = np.maximum(centres - kernel.reach * spread + 0.5, 0).astype(int)
    taps = starts + np.arange(int(2 * kernel.reach * spread) + 2)
    distances = abs(taps - centres + 0.5) * (1 / spread)
    weights = kernel.weight(distances) * ((distances < kernel.reach) & (taps < len(lines)))
    weights *= 2**FRACTION_BITS / weights.sum(1, keepdims=True)
    fixed = (weights + np.copysign(0.5, weights)).astype(np.int32)

    lines = np.ascontiguousarray(lines)
    total = np.full((len(wanted), *lines.shape[1:]), 1 << FRACTION_BITS - 1, np.int32)
    for tap, weight in zip(taps.T, fixed.T, strict=True):
        total += lines.take(tap, axis=0, mode="clip") * weight[:, None, None]
    return (total >> FRACTION_BITS).clip(0, 255).astype(np.uint8)
