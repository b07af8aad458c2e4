"""Reading images at the points of a grid, whose coordinates run from -1 to 1 across each side."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from pyweb_tensor._src.autograd.tape import BY_DEFINITION
from pyweb_tensor._src.graph.dtypes import int32, working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.elementwise import clip
from pyweb_tensor._src.graph.functions.gather import gather, unravel
from pyweb_tensor._src.graph.functions.ranges import coordinate
from pyweb_tensor._src.graph.functions.reductions import reduce_axes
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.functions.scatter import accumulate_at
from pyweb_tensor._src.graph.functions.views import broadcast_to, permuted, reshape, untracked
from pyweb_tensor._src.graph.node import Composite, Node, apply, cast, constant, where
from pyweb_tensor._src.graph.primitives import VJP, elementwise as ops
from pyweb_tensor._src.graph.primitives.reductions import SUM
from pyweb_tensor._src.graph.shapes import Shape, as_ints
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.nn.functional._operands import floats, like

TAPS = {"bilinear": 2, "nearest": 1, "bicubic": 4}  # By mode, the pixels read along a side.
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


def _tap(unit: Node, turn: Node, side: int, how: Sampling) -> tuple[Node, Node]:
    """Along one side, the pixel that a point reads in its turn, and the weight of that."""
    at = (unit + 1) * ((side - 1) / 2) if how.aligns_corners else ((unit + 1) * side - 1) * 0.5
    if how.mode != "bicubic":
        at = _padded(at, side, how)
    if how.mode == "nearest":
        return untracked(at).apply(ops.RINT), constant(1, at.dtype, at.shape)
    steps = cast(turn if how.mode == "bilinear" else turn - 1, at.dtype)
    pixels = untracked(at).apply(ops.FLOOR) + steps
    d = where(steps > 0, pixels - at, at - pixels)  # Unlike `abs`, it has a slope at zero.
    if how.mode == "bilinear":
        return pixels, 1 - d
    near, far = ((SLOPE + 2) * d - (SLOPE + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * SLOPE
    return _padded(pixels, side, how), where(abs(steps - 0.5) < 1, near, far)


def _corners(grid: Node, how: Sampling) -> tuple[Node, Node]:
    """Where in a plane each point reads, negative if outside, and the weights.

    The grid is `(batch, points, sides)`, with the last side first. Each result is
    `(batch, points, corners)`.
    """
    rank, taps = len(how.sides), TAPS[how.mode]
    shape = (*grid.shape[:2], taps**rank)
    place, weight = constant(0, int32), grid.like(1)
    turns = unravel(coordinate(shape, 2), (taps,) * rank)
    for axis, (side, turn) in enumerate(zip(how.sides, turns, strict=True)):
        unit = broadcast_to(span(grid, 2, rank - 1 - axis, rank - axis), shape)
        pixels, share = _tap(unit, turn, side, how)
        is_inside = (pixels > -0.5) & (pixels < side - 0.5)
        index = cast(where(is_inside, pixels, -1), int32)
        place, weight = where(index < 0, -1, place * side + index), weight * share
    return place, weight


def _sampled(x: Node, grid: Node, how: Sampling) -> Node:
    """`(batch, channels, points)`, as a sum over the corners."""
    place, weight = (reshape(n, (n.shape[0], 1, *n.shape[1:])) for n in _corners(grid, how))
    planes = iota((*x.shape[:2], 1, 1)) * prod(how.sides)
    terms = where(place < 0, 0, gather(x, planes + clip(place, 0, None)) * weight)
    return reduce_axes(SUM, terms, (3,), False)


def _spread(g: Node, grid: Node, how: Sampling) -> Node:
    """The image's gradient. With the channels last, only the points have to be sorted.

    It takes one corner at a time, so that nothing is much larger than the result.
    """
    batch, channels, points = g.shape
    pixels, rows = prod(how.sides), permuted(g, (0, 2, 1))
    place, weight = _corners(grid, how)
    place = where(place < 0, -1, iota((batch, 1, 1)) * pixels + place)
    total = constant(0, g.dtype, (batch, pixels, channels), g.device)
    for corner in range(place.shape[2]):
        at, share = (span(x, 2, corner, corner + 1) for x in (place, weight))
        total = accumulate_at(
            ops.ADD, total, reshape(at, (batch, points)), rows * share, (channels,)
        )
    return reshape(permuted(total, (0, 2, 1)), (batch, channels, *how.sides))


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
    if mode not in TAPS or padding_mode not in PADDINGS or (mode == "bicubic" and sides[2:]):
        raise ValueError(
            f"grid_sample: got mode {mode!r} and padding_mode {padding_mode!r}; use one of "
            f"{list(TAPS)}, the last for images only, and one of {PADDINGS}"
        )
    fits = len(sides) in (2, 3) and 0 not in sides and len(points.shape) == len(x.shape)
    if not fits or (points.shape[0], points.shape[-1]) != (x.shape[0], len(sides)):
        raise ShapeError(
            f"grid_sample: got input {x.shape} and grid {points.shape}; expected "
            "(N, C, H, W) and (N, h, w, 2), or (N, C, D, H, W) and (N, d, h, w, 3)"
        )
    lead, new = x.shape[:2], points.shape[1:-1]
    points = reshape(cast(points, wide), (lead[0], prod(new), len(sides)))
    how = Sampling(sides, mode, padding_mode, bool(align_corners))
    result = apply(GRID_SAMPLE, (cast(x, wide), points), (*lead, prod(new)), wide, how)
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
