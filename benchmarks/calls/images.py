"""The calls of `scipy.ndimage`, and their inputs: large is a 4K picture or a volume of 256³."""

from collections.abc import Callable
from typing import Any

import numpy as np


def picture(size: Any) -> tuple[int, ...]:
    return (2160, 3840) if size.is_large else (128, 128)


def volume(size: Any) -> tuple[int, ...]:
    return (256 if size.is_large else 24,) * 3


def waves(rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
    """Blobs about 30 elements wide, and some noise."""
    lines = [np.sin(at / 9 + 3 * np.sin(at / 50)) for at in np.indices(shape, "float32", True)]
    return sum(lines) / len(shape) + rng.standard_normal(shape, np.float32) / 50


def tiles(shape: tuple[int, ...]) -> Any:
    """Labels from 1 to 256 in a grid, on a background that takes about half."""
    rows, columns = (
        at * 32 // n for at, n in zip(np.indices(shape, "int32", True), shape, strict=True)
    )
    return (rows // 2 * 16 + columns // 2 + 1) * ((rows + columns) % 2)


INPUTS: dict[str, Callable[[np.random.Generator, Any], Any]] = {
    "photo": lambda rng, size: waves(rng, picture(size)),
    "photo8": lambda rng, size: (waves(rng, picture(size)) * 100 + 128).astype(np.uint8),
    "blobs": lambda rng, size: waves(rng, picture(size)) > 0.2,
    "volume": lambda rng, size: waves(rng, volume(size)),
    "cells": lambda rng, size: waves(rng, volume(size)) > 0.2,
    "tiles": lambda rng, size: tiles(picture(size)),
    "ids": lambda rng, size: np.arange(1, 257, dtype=np.int32),
    "stencil": lambda rng, size: rng.standard_normal((5, 5), np.float32),
    "warp": lambda rng, size: np.indices(picture(size), "float32") + 5 * waves(rng, picture(size)),
}
CODES = [
    f"scipy.ndimage.{call}"
    for call in (
        "gaussian_filter(photo, 2)",
        "gaussian_filter(photo8, 2)",
        "gaussian_filter(volume, 2)",
        "convolve(photo, stencil)",
        "uniform_filter(photo, 9)",
        "sobel(photo)",
        "laplace(volume)",
        "median_filter(photo8, 3)",
        "median_filter(photo, 5)",
        "median_filter(volume, 3)",
        "maximum_filter(photo, 7)",
        "binary_opening(blobs)",
        "binary_fill_holes(blobs)",
        "label(blobs)[0]",
        "label(cells)[0]",
        "sum_labels(photo, tiles, ids)",
        "distance_transform_edt(blobs)",
        "distance_transform_edt(cells)",
        "map_coordinates(photo, warp, order=1)",
        "zoom(photo, 1.5, order=1)",
        "rotate(photo, 20)",
        "rotate(photo8, 20, order=1)",
        "shift(volume, 1.5)",
    )
]
