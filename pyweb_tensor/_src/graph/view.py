"""Stride algebra: affine maps from an index space into a row-major array."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import prod
from typing import NamedTuple, TypeAlias

from pyweb_tensor._src.graph.shapes import Shape

Dims: TypeAlias = tuple[tuple[int, int], ...]  # (size, stride) pairs.


class View(NamedTuple):
    """Element `i` of the view is element `offset + dot(i, strides)` of its flat source."""

    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0

    @property
    def is_dense(self) -> bool:
        """Whether the elements are consecutive and in order."""
        return is_dense(self.shape, self.strides)

    def merged(self) -> Dims:
        """The fewest (size, stride) pairs that visit the same elements in the same order."""
        return _merged(self.shape, self.strides)

    def covers(self, size: int) -> bool:
        """Whether the view visits each of `size` elements exactly once."""
        return _covers(self.shape, self.strides, size)

    def span(self) -> tuple[int, int]:
        """The lowest and the highest element visited."""
        low, high = _reach(self.shape, self.strides)
        return self.offset + low, self.offset + high

    def permute(self, axes: Sequence[int]) -> "View":
        shape, strides, offset = self
        picked = tuple(map(shape.__getitem__, axes)), tuple(map(strides.__getitem__, axes))
        return view_from((*picked, offset))

    def broadcast(self, shape: Shape) -> "View":
        kept = (0 if n == 1 else stride for n, stride in zip(self.shape, self.strides, strict=True))
        return View(shape, (*[0] * (len(shape) - len(self.shape)), *kept), self.offset)

    def reshape(self, shape: Shape) -> "View | None":
        """The same elements under another shape, or `None` if that takes a copy."""
        strides = _reshaped(self.shape, self.strides, shape)
        if strides is None:
            return None
        return view_from((shape, strides, 0 if 0 in shape else self.offset))


# `View(*fields)`, without the Python call that the constructor of a named tuple is.
view_from: Callable[[tuple[Shape, tuple[int, ...], int]], View] = partial(tuple.__new__, View)


class Detached(View):
    """The view of a tensor through which no gradient flows."""

    __slots__ = ()


@lru_cache(maxsize=256)
def dense(shape: Shape) -> View:
    """The view that a row-major array of `shape` has of itself."""
    return View(shape, tuple(prod(shape[axis + 1 :]) for axis in range(len(shape))))


@lru_cache(maxsize=256)
def is_dense(shape: Shape, strides: tuple[int, ...]) -> bool:
    dims = _merged(shape, strides)
    return not dims or (len(dims) == 1 and dims[0][1] == 1)


@lru_cache(maxsize=256)
def _reach(shape: Shape, strides: tuple[int, ...]) -> tuple[int, int]:
    reaches = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True)]
    return sum(x for x in reaches if x < 0), sum(x for x in reaches if x > 0)


@lru_cache(maxsize=256)
def _merged(shape: Shape, strides: tuple[int, ...]) -> Dims:
    dims: list[tuple[int, int]] = []
    for size, stride in zip(shape, strides, strict=True):
        if size == 1:
            continue
        if dims and dims[-1][1] == size * stride:
            size *= dims.pop()[0]
        dims.append((size, stride))
    return tuple(dims)


@lru_cache(maxsize=256)
def _covers(shape: Shape, strides: tuple[int, ...], size: int) -> bool:
    expected = 1
    for stride, extent in sorted(zip(map(abs, strides), shape, strict=True)):
        if extent > 1 and stride != expected:
            return False
        expected *= extent
    return expected == size


@lru_cache(maxsize=256)
def _reshaped(old: Shape, strides: tuple[int, ...], new: Shape) -> tuple[int, ...] | None:
    view = dense(new) if 0 in new else compose(dense(new), View(old, strides))
    return view and view.strides


def compose(outer: View, inner: View) -> View | None:
    """The single view equal to `outer` taken of `inner`, or `None` if there is none.

    Each stride of `outer` is a step in the coordinates of `inner`. The result is affine when no
    run of such steps carries from one coordinate into the next.
    """
    dims = inner.merged()
    if len(dims) <= 1:
        scale = dims[0][1] if dims else 0
        scaled = tuple([stride * scale for stride in outer.strides])
        return View(outer.shape, scaled, inner.offset + outer.offset * scale)

    start = _unravel(outer.offset, dims)
    low, high = list(start), list(start)
    strides = []
    for size, stride in zip(outer.shape, outer.strides, strict=True):
        total = 0
        if size > 1 and stride:
            for dim, position in enumerate(_unravel(outer.offset + stride, dims)):
                step = position - start[dim]
                (high if step > 0 else low)[dim] += step * (size - 1)
                total += step * dims[dim][1]
        strides.append(total)
    if min(low) < 0 or any(top >= size for top, (size, _) in zip(high, dims, strict=True)):
        return None
    offset = sum(position * stride for position, (_, stride) in zip(start, dims, strict=True))
    return View(outer.shape, tuple(strides), inner.offset + offset)


# For plain offsets only: to hash a symbolic one would specialize a recording to its value.
compose_cached = lru_cache(maxsize=256)(compose)


def _unravel(flat: int, dims: Dims) -> list[int]:
    positions = []
    for size, _ in reversed(dims):
        flat, position = divmod(flat, size)
        positions.append(position)
    return positions[::-1]
