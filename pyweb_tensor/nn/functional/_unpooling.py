"""Maxima with their indices, putting them back at those, and maxima of random windows."""

import math
from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any

from pyweb_tensor._src.graph.dtypes import int32, working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.convolution import Slide, per_axis
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.gather import gather, within
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.functions.scatter import scatter
from pyweb_tensor._src.graph.functions.views import reshape, untracked
from pyweb_tensor._src.graph.node import Composite, Node, apply, cast, constant, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import Shape, as_ints
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, as_any_tensor
from pyweb_tensor._src.tensor.typing import ArrayLike, ShapeLike
from pyweb_tensor.nn.functional import _pooling
from pyweb_tensor.nn.functional._operands import draw_like, like
from pyweb_tensor.nn.functional._pooling import image, largest


def _scattered(x: Node, places: Node, shape: Shape) -> Node:
    return scatter(constant(0, x.dtype, shape, x.device), places, x)


# As in PyTorch, all the values that go to one place get its gradient.
UNPOOL = Composite("unpool", _scattered, lambda y, _: (gather, y.srcs[1]))


def _planes(lead: Shape, sides: Shape) -> Node:
    """Where each plane starts, ready to broadcast along its sides."""
    return iota(lead + (1,) * len(sides)) * math.prod(sides)


def _unpooled(
    rank: int, input: Any, indices: Any, kernel: Any, stride: Any, padding: Any, size: Any
) -> Tensor:
    name = f"max_unpool{rank}d"
    x, at = image(name, rank, input), node(indices)
    if at.shape != x.shape:
        raise ShapeError(f"{name}: input {x.shape} and indices {at.shape} need one shape")
    windows = per_axis(f"{name}: kernel_size", kernel, rank, 1)
    steps = windows if stride is None else per_axis(f"{name}: stride", stride, rank, 1)
    pads = per_axis(f"{name}: padding", padding, rank, 0)
    usual = tuple(
        (side - 1) * step + window - 2 * pad
        for side, step, window, pad in zip(x.shape[-rank:], steps, windows, pads, strict=True)
    )
    sides = usual if size is None else as_ints(f"{name}: output_size", size)
    sides = sides[2:] if len(sides) == rank + 2 else sides
    is_near = all(abs(a - b) < step for a, b, step in zip(sides, usual, steps, strict=False))
    if len(sides) != rank or not is_near or min(sides) < 0:
        raise ShapeError(f"{name}: output_size {sides} has to be within a stride of {usual}")
    lead = x.shape[:-rank]
    places = cast(within(name, at, math.prod(sides), IndexError), int32) + _planes(lead, sides)
    return like(input, apply(UNPOOL, (x, places), lead + sides, x.dtype, lead + sides))


def max_unpool1d(
    input: ArrayLike,
    indices: ArrayLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    output_size: ShapeLike | None = None,
) -> Tensor:
    """Zeros, but for the results of `max_pool1d` at their indices."""
    return _unpooled(1, input, indices, kernel_size, stride, padding, output_size)


def max_unpool2d(
    input: ArrayLike,
    indices: ArrayLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    output_size: ShapeLike | None = None,
) -> Tensor:
    """Zeros, but for the results of `max_pool2d` at their indices."""
    return _unpooled(2, input, indices, kernel_size, stride, padding, output_size)


def max_unpool3d(
    input: ArrayLike,
    indices: ArrayLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    output_size: ShapeLike | None = None,
) -> Tensor:
    """Zeros, but for the results of `max_pool3d` at their indices."""
    return _unpooled(3, input, indices, kernel_size, stride, padding, output_size)


def _fractional(
    rank: int, input: Any, kernel: Any, size: Any, ratio: Any, with_indices: bool, samples: Any
) -> Any:
    """The windows are first laid side by side. Each plane has a random phase for each side."""
    name = f"fractional_max_pool{rank}d"
    x = image(name, rank, input)
    lead, sides = x.shape[:-rank], x.shape[-rank:]
    if size is None:
        if ratio is None:
            raise ValueError(f"{name}: give either output_size or output_ratio")
        ratios = ratio if isinstance(ratio, (tuple, list)) else [ratio] * rank
        size = [int(side * share) for side, share in zip(sides, ratios, strict=True)]
    counts = per_axis(f"{name}: output_size", size, rank, 1)
    windows = per_axis(f"{name}: kernel_size", kernel, rank, 1)
    expected = (*(1, *lead)[-2:], rank)
    drawn = draw_like(as_any_tensor(input), "uniform", expected) if samples is None else samples
    phases = cast(untracked(node(drawn)), working(x.dtype))
    if phases.shape != expected:
        raise ShapeError(f"{name}: _random_samples have to be {expected}, got {phases.shape}")
    origins, slides = constant(0, int32), []
    for axis, (side, window, count) in enumerate(zip(sides, windows, counts, strict=True)):
        if count + window - 1 > side:
            raise ShapeError(f"{name}: {counts} windows of {windows} do not fit sides of {sides}")
        which = 1 - axis if rank == 2 else axis  # PyTorch's order.
        phase = reshape(span(phases, 2, which, which + 1), lead + (1,) * rank)
        at = iota((count * window, *[1] * (rank - 1 - axis)))
        turn, step = at.apply(ops.FLOOR_DIVIDE, window), (side - window) / max(count - 1, 1)
        start = cast((cast(turn, phase.dtype) + phase) * step, int32) - cast(phase * step, int32)
        start = where((turn < count - 1) & (start < side - window), start, side - window)
        origins = origins * side + start.apply(ops.MAXIMUM, 0) + (at - turn * window)
        slides.append(Slide(count * window, window, count, window, 1, 0))
    laid = gather(x, origins + _planes(lead, sides))
    return largest(input, laid, tuple(slides), with_indices, origins)


def fractional_max_pool2d(
    input: ArrayLike,
    kernel_size: ShapeLike,
    output_size: ShapeLike | None = None,
    output_ratio: Any = None,
    return_indices: bool = False,
    _random_samples: ArrayLike | None = None,
) -> Any:
    """The maxima of windows at random steps, which fill `output_size` or a ratio of each side."""
    sizes = kernel_size, output_size, output_ratio
    return _fractional(2, input, *sizes, return_indices, _random_samples)


def fractional_max_pool3d(
    input: ArrayLike,
    kernel_size: ShapeLike,
    output_size: ShapeLike | None = None,
    output_ratio: Any = None,
    return_indices: bool = False,
    _random_samples: ArrayLike | None = None,
) -> Any:
    """The maxima of windows at random steps, which fill `output_size` or a ratio of each side."""
    sizes = kernel_size, output_size, output_ratio
    return _fractional(3, input, *sizes, return_indices, _random_samples)


def _with_indices(pool: Callable[..., Any]) -> Callable[..., tuple[Tensor, Tensor]]:
    @wraps(pool, assigned=("__module__",))
    def call(*args: Any, **options: Any) -> Any:
        return pool(**signature(pool).bind(*args, **options).arguments | {"return_indices": True})

    call.__name__ = call.__qualname__ = f"{pool.__name__}_with_indices"
    call.__doc__ = f"`{pool.__name__}`, which always returns the indices too."
    return call


max_pool1d_with_indices = _with_indices(_pooling.max_pool1d)
max_pool2d_with_indices = _with_indices(_pooling.max_pool2d)
max_pool3d_with_indices = _with_indices(_pooling.max_pool3d)
adaptive_max_pool1d_with_indices = _with_indices(_pooling.adaptive_max_pool1d)
adaptive_max_pool2d_with_indices = _with_indices(_pooling.adaptive_max_pool2d)
adaptive_max_pool3d_with_indices = _with_indices(_pooling.adaptive_max_pool3d)
fractional_max_pool2d_with_indices = _with_indices(fractional_max_pool2d)
fractional_max_pool3d_with_indices = _with_indices(fractional_max_pool3d)
