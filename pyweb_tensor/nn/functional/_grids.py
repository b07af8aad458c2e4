"""Reading images at the points of a grid, whose coordinates run from -1 to 1 across each side."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from pyweb_tensor._src.autograd.tape import BY_DEFINITION
from pyweb_tensor._src.graph.dtypes import bool_, int32, working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.elementwise import clip
from pyweb_tensor._src.graph.functions.gather import gather
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.functions.scatter import accumulate_at
from pyweb_tensor._src.graph.functions.views import permuted, reshape, untracked
from pyweb_tensor._src.graph.node import Composite, Node, apply, cast, constant, where
from pyweb_tensor._src.graph.primitives import VJP, elementwise as ops
from pyweb_tensor._src.graph.shapes import Shape, as_ints
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.nn.functional._operands import floats, like

MODES = "bilinear", "nearest", "bicubic"
PADDINGS = "zeros", "border", "reflection"
SLOPE = -0.75  # Of the cubic filter, at a distance of 1.


class Sampling(NamedTuple):
    sides: Shape
    mode: str
    padding: str
    aligns_corners: bool


def _padded(at: Node, side: int, how: Sampling) -> Node:
    """The coordinate in pixels that stands for one that may be outside the image."""
    if how.padding == "zeros":
        return at
    if how.padding == "reflection" and side > 1:
        low, width = (0.0, side - 1) if how.aligns_corners else (-0.5, side)
        distance = abs(at - low)
        distance -= untracked(distance / (2 * width)).apply(ops.FLOOR) * (2 * width)
        at = where(distance < width, distance, 2 * width - distance) + low
    return where(at > 0, where(at < side - 1, at, side - 1), 0)


def _taps(unit: Node, side: int, how: Sampling) -> list[tuple[Node, Node]]:
    """Along one side, the pixels that a point reads, and their weights."""
    at = (unit + 1) * ((side - 1) / 2) if how.aligns_corners else ((unit + 1) * side - 1) * 0.5
    if how.mode != "bicubic":
        at = _padded(at, side, how)
    if how.mode == "nearest":
        return [(untracked(at).apply(ops.RINT), at.like(1))]
    left = untracked(at).apply(ops.FLOOR)
    t = at - left
    if how.mode == "bilinear":
        return [(left, 1 - t), (left + 1, t)]
    near = [((SLOPE + 2) * d - (SLOPE + 3)) * d * d + 1 for d in (t, 1 - t)]
    far = [(((d - 5) * d + 8) * d - 4) * SLOPE for d in (t + 1, 2 - t)]
    weights = enumerate([far[0], *near, far[1]], -1)
    return [(_padded(left + step, side, how), weight) for step, weight in weights]


def _corners(grid: Node, how: Sampling) -> Iterator[tuple[Node, Node, Node]]:
    """For each pixel that a point reads: its place in a plane, whether it is there, its weight.

    The grid is `(batch, points, sides)`, with the last side first. Each is `(batch, points, 1)`.
    """
    by_side = []
    for axis, side in enumerate(reversed(how.sides)):
        stride = prod(how.sides[len(how.sides) - axis :])
        by_side.append(
            [
                # Clipped again as integers, since a NaN converts to anything.
                (clip(cast(clip(at, 0, side), int32), 0, side - 1) * stride, at, side, weight)
                for at, weight in _taps(span(grid, 2, axis, axis + 1), side, how)
            ]
        )
    for taps in product(*by_side):
        place, is_inside, weight = constant(0, int32), constant(True, bool_), grid.like(1)
        for offset, at, side, share in taps:
            place, weight = place + offset, weight * share
            is_inside &= (at > -0.5) & (at < side - 0.5)
        yield place, is_inside, weight


def _sampled(x: Node, grid: Node, how: Sampling) -> Node:
    """`(batch, channels, points)`, from `(batch, channels, pixels)`, in one kernel."""
    batch, channels, pixels = x.shape
    planes, total = iota((batch, channels, 1)) * pixels, x.like(0)
    for corner in _corners(grid, how):
        place, is_inside, weight = (permuted(n, (0, 2, 1)) if n.shape else n for n in corner)
        total += where(is_inside, gather(x, planes + place) * weight, 0)
    return total


def _spread(g: Node, grid: Node, how: Sampling) -> Node:
    """The image's gradient. With the channels last, only the points have to be sorted."""
    batch, channels, _ = g.shape
    pixels, rows = prod(how.sides), permuted(g, (0, 2, 1))
    total = constant(0, g.dtype, (batch, pixels, channels), g.device)
    for place, is_inside, weight in _corners(grid, how):
        at = reshape(where(is_inside, iota((batch, 1, 1)) * pixels + place, -1), grid.shape[:2])
        total = accumulate_at(ops.ADD, total, at, rows * weight, (channels,))
    return permuted(total, (0, 2, 1))


def _rule(y: Node, at: int) -> VJP:
    if at and y.arg.mode == "nearest":
        return lambda _, grid: grid.zeros(), y.srcs[1]
    return (BY_DEFINITION, y.op, y.arg, at, *y.srcs) if at else (_spread, y.srcs[1], y.arg)


GRID_SAMPLE = Composite("grid_sample", _sampled, _rule)


def grid_sample(
    input: ArrayLike,
    grid: ArrayLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """The values of images or volumes at the points of a grid.

    Args:
        input: `(batch, channels, *sides)`, with two or three sides.
        grid: `(batch, *new sides, 2 or 3)`. Each point is `x, y` or `x, y, z`, from -1 to 1.
        mode: `"bilinear"`, `"nearest"`, or for images `"bicubic"`.
        padding_mode: What is outside: `"zeros"`, `"border"` or `"reflection"`.
        align_corners: Whether -1 and 1 are the centres of the outer pixels, and not their edges.
    """
    x, points = floats("grid_sample", input, grid)
    sides, wide = x.shape[2:], working(x.dtype)
    if mode not in MODES or padding_mode not in PADDINGS or (mode == "bicubic" and sides[2:]):
        raise ValueError(
            f"grid_sample: got mode {mode!r} and padding_mode {padding_mode!r}; use one of "
            f"{MODES}, the last for images only, and one of {PADDINGS}"
        )
    fits = len(sides) in (2, 3) and 0 not in sides and len(points.shape) == len(x.shape)
    if not fits or (points.shape[0], points.shape[-1]) != (x.shape[0], len(sides)):
        raise ShapeError(
            f"grid_sample: got input {x.shape} and grid {points.shape}; expected "
            "(N, C, H, W) and (N, h, w, 2), or (N, C, D, H, W) and (N, d, h, w, 3)"
        )
    lead, new = x.shape[:2], points.shape[1:-1]
    planes = reshape(cast(x, wide), (*lead, prod(sides)))
    points = reshape(cast(points, wide), (lead[0], prod(new), len(sides)))
    how = Sampling(sides, mode, padding_mode, bool(align_corners))
    result = apply(GRID_SAMPLE, (planes, points), (*lead, prod(new)), wide, how)
    return like(input, reshape(cast(result, x.dtype), lead + new))


def affine_grid(theta: ArrayLike, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for `grid_sample` that maps each pixel of a result of this `size` by a matrix.

    `theta` is `(batch, 2, 3)` for a size of `(batch, channels, height, width)`, and `(batch, 3, 4)`
    for volumes.
    """
    (given,), shape = floats("affine_grid", theta), as_ints("affine_grid: size", size)
    rank = len(shape) - 2
    if rank not in (2, 3) or given.shape != (shape[0], rank, rank + 1) or min(shape) < 1:
        raise ShapeError(
            f"affine_grid: got theta {given.shape} and size {shape}; expected (N, 2, 3) and "
            "(N, C, H, W), or (N, 3, 4) and (N, C, D, H, W)"
        )
    matrix = cast(given, working(given.dtype))
    *columns, total = (
        reshape(span(matrix, 2, at, at + 1), (shape[0], *[1] * rank, rank))
        for at in range(rank + 1)
    )
    for axis, (side, column) in enumerate(zip(reversed(shape[2:]), columns, strict=True)):
        doubled = cast(iota((side, *[1] * (axis + 1))) * 2 - (side - 1), matrix.dtype)
        total += column * (doubled / (max(side - 1, 1) if align_corners else side))
    return like(theta, cast(total, given.dtype))
