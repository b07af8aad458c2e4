"""Functions that move elements: padding, windows as columns, and shuffles."""

import math
from collections.abc import Sequence
from typing import Any

from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions import folding, views
from pyweb_tensor._src.graph.functions.convolution import Slide, per_axis
from pyweb_tensor._src.graph.functions.padding import extend
from pyweb_tensor._src.graph.node import Node, constant
from pyweb_tensor._src.graph.shapes import Shape, as_ints
from pyweb_tensor._src.graph.view import View, dense
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.tensor.typing import ArrayLike, ShapeLike
from pyweb_tensor.nn.functional._operands import floats, like, reordered
from pyweb_tensor.nn.functional._pooling import image

BORDERS = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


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


def _blocks(
    name: str, sides: Shape, kernel: Any, dilation: Any, padding: Any, stride: Any
) -> tuple[Slide, ...]:
    slides = []
    for side, window, gap, margin, step in zip(
        sides,
        per_axis(f"{name}: kernel_size", kernel, 2, 1),
        per_axis(f"{name}: dilation", dilation, 2, 1),
        per_axis(f"{name}: padding", padding, 2, 0),
        per_axis(f"{name}: stride", stride, 2, 1),
        strict=True,
    ):
        results = (side + 2 * margin - (window - 1) * gap - 1) // step + 1
        if results < 1:
            raise ShapeError(
                f"{name}: kernel_size={kernel} with dilation={dilation} does not fit sides of "
                f"{sides} with padding={padding}"
            )
        slides.append(Slide(side, window, results, step, gap, margin))
    return tuple(slides)


def unfold(
    input: ArrayLike,
    kernel_size: ShapeLike,
    dilation: ShapeLike = 1,
    padding: ShapeLike = 0,
    stride: ShapeLike = 1,
) -> Tensor:
    """The windows of images as columns: `(batch, channels * window elements, windows)`."""
    x = image("unfold", 2, input, "fciub")
    slides = _blocks("unfold", x.shape[-2:], kernel_size, dilation, padding, stride)
    return like(input, folding.unfold(x, slides))


def fold(
    input: ArrayLike,
    output_size: ShapeLike,
    kernel_size: ShapeLike,
    dilation: ShapeLike = 1,
    padding: ShapeLike = 0,
    stride: ShapeLike = 1,
) -> Tensor:
    """Columns such as those of `unfold`, added into images at their windows."""
    (x,) = floats("fold", input, kinds="fciub")
    sides = per_axis("fold: output_size", output_size, 2, 1)
    slides = _blocks("fold", sides, kernel_size, dilation, padding, stride)
    taps, count = math.prod(s.window for s in slides), math.prod(s.results for s in slides)
    if len(x.shape) not in (2, 3) or x.shape[-2] % taps or x.shape[-1] != count:
        raise ShapeError(f"fold: expected (batch, channels * {taps}, {count}), got {x.shape}")
    return like(input, folding.fold(x, slides))


def pixel_shuffle(input: ArrayLike, upscale_factor: int) -> Tensor:
    """`(..., C * r * r, H, W)` as `(..., C, H * r, W * r)`, where `r` is the factor."""
    x, r = node(input), upscale_factor
    if len(x.shape) < 3 or r < 1 or x.shape[-3] % (r * r):
        raise ShapeError(
            f"pixel_shuffle: expected (..., channels, height, width), with channels that the "
            f"square of a positive factor divides, got {x.shape} and {r}"
        )
    *lead, channels, height, width = x.shape
    channels //= r * r
    moved = reordered(x, (math.prod(lead) * channels, r, r, height, width), (0, 3, 1, 4, 2))
    return like(input, views.reshape(moved, (*lead, channels, height * r, width * r)))


def pixel_unshuffle(input: ArrayLike, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`."""
    x, r = node(input), downscale_factor
    if len(x.shape) < 3 or r < 1 or x.shape[-2] % r or x.shape[-1] % r:
        raise ShapeError(
            f"pixel_unshuffle: expected (..., channels, height, width), with sides that a "
            f"positive factor divides, got {x.shape} and {r}"
        )
    *lead, channels = x.shape[:-2]
    height, width = x.shape[-2] // r, x.shape[-1] // r
    moved = reordered(x, (math.prod(lead) * channels, height, r, width, r), (0, 2, 4, 1, 3))
    return like(input, views.reshape(moved, (*lead, channels * r * r, height, width)))


def channel_shuffle(input: ArrayLike, groups: int) -> Tensor:
    """Interleave `groups` runs of the channels of `(batch, channels, ...)`."""
    x = node(input)
    if len(x.shape) < 3 or groups < 1 or x.shape[1] % groups:
        raise ShapeError(
            f"channel_shuffle: {groups} groups have to divide the channels of "
            f"(batch, channels, length, ...), got {x.shape}"
        )
    split = x.shape[0], groups, x.shape[1] // groups, math.prod(x.shape[2:])
    return like(input, views.reshape(reordered(x, split, (0, 2, 1, 3)), x.shape))


native_channel_shuffle = channel_shuffle
