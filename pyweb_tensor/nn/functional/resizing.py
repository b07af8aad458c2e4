"""Padding images, and changing their resolution."""

import math
from typing import Any

import numpy as np

from pyweb_tensor.core.dtypes import Array, int32, working
from pyweb_tensor.core.errors import ShapeError
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.shapes import as_ints
from pyweb_tensor.core.view import View, dense
from pyweb_tensor.graph import views
from pyweb_tensor.graph.borders import extend
from pyweb_tensor.graph.convolution import per_axis
from pyweb_tensor.graph.creation import constant
from pyweb_tensor.graph.elementwise import cast
from pyweb_tensor.graph.pooling import resample
from pyweb_tensor.handle.base import node, to_node
from pyweb_tensor.handle.tensor import Tensor
from pyweb_tensor.nn.functional.operands import floats, like
from pyweb_tensor.nn.functional.pooling import adaptive_average

__all__ = ["interpolate", "pad"]

BORDERS = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}
_RANKS = {"nearest": (3, 4, 5), "nearest-exact": (3, 4, 5), "area": (3, 4)}
_RANKS |= {"linear": (3,), "bilinear": (4,), "trilinear": (5,)}


def pad(input: Any, pad: Any, mode: str = "constant", value: float | None = None) -> Tensor:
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


def _taps(mode: str, side: int, size: int, step: Any, corners: bool | None) -> tuple[Array, Array]:
    """The places that each result reads, and their weights. `step` sets the precision."""
    at = np.arange(size, dtype=step.dtype)[:, None]
    if mode.startswith("nearest"):
        centres = (at if mode == "nearest" else at + 0.5) * step
        return np.minimum(centres.astype(int), side - 1), np.ones_like(at)
    centres = at * ((side - 1) / max(size - 1, 1)) if corners else (at + 0.5) * step - 0.5
    centres = centres.clip(0, side - 1)
    low = np.floor(centres)
    places = np.hstack([low, np.minimum(low + 1, side - 1)]).astype(int)
    return places, np.hstack([1 - (centres - low), centres - low])


def interpolate(
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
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
    if size is None:
        scales = np.broadcast_to(scale_factor, len(sides)).tolist()
        size = [math.floor(side * scale) for side, scale in zip(sides, scales, strict=True)]
    sizes = per_axis("interpolate: the size", size, len(sides), 1)
    if mode == "area":
        return adaptive_average("interpolate", len(sides), input, sizes)
    if scale_factor is None or recompute_scale_factor:
        scales = [new / old for old, new in zip(sides, sizes, strict=True)]
    result = cast(x, working(x.dtype))
    precision = np.float32 if mode.startswith("nearest") else np.float64  # As PyTorch rounds.
    for axis, (side, new, scale) in enumerate(zip(sides, sizes, scales, strict=True), 2):
        is_kept = new == side and mode.endswith("linear")  # Whatever the scale, as in PyTorch.
        step = precision(1 if is_kept else 1 / scale)
        places, weights = _taps(mode, side, new, step, align_corners)
        result = resample(result, to_node(places, int32), to_node(weights, result.dtype), axis)
    return like(input, cast(result, x.dtype))
