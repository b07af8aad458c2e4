"""Combining each element with its neighbours.

Each filter is one composite: a shifted view of the padded input for each tap, and a formula of
those. So a call costs Python one node, and fusion, batching and gradients come from the engine.
"""

from collections.abc import Sequence
from functools import reduce
from math import isfinite, prod
from operator import add, index, mul
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.dtypes import INT_RANGE, DType, float32, float64, int32, int64
from pyweb_tensor._src.graph.functions import padding, views
from pyweb_tensor._src.graph.functions.ranges import coordinate
from pyweb_tensor._src.graph.functions.reductions import sum_
from pyweb_tensor._src.graph.node import Composite, Node, apply, binary, cast, constant, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.symbolic import fixed
from pyweb_tensor._src.graph.view import View, dense
from pyweb_tensor._src.tensor.handle import to_node
from pyweb_tensor.scipy.ndimage._arguments import checked_mode, per_axis

MAX_UNROLLED = 128  # Taps. With more, a float result is a reduction over windows.
_EPSILON = 2.0**-52  # SciPy takes weights that are this close for equal.
PADDING: dict[str, Any] = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
}


class Window(NamedTuple):
    """The neighbours that a filter reads, and what lies beyond the input's ends."""

    shape: Shape
    widths: tuple[tuple[int, int], ...]  # How far it reaches back and forward along each axis.
    mode: str
    cval: Any

    @classmethod
    def of(cls, shape: Shape, origins: Sequence[int], mode: str, cval: Any) -> "Window":
        widths = []
        for size, origin in zip(shape, origins, strict=True):
            before = size // 2 + int(origin)
            if not 0 <= before < size:
                raise ValueError(
                    f"origin {origin} is outside a window of {size}; "
                    f"use one from {-(size // 2)} to {(size - 1) // 2}"
                )
            widths.append((before, size - 1 - before))
        mode = checked_mode(mode).removeprefix("grid-")
        cval = fixed(cval) if mode == "constant" else 0
        return cls(shape, tuple(widths), mode, cval.item() if hasattr(cval, "item") else cval)

    @classmethod
    def along(cls, axis: int, ndim: int, size: int, origin: int, mode: str, cval: Any) -> "Window":
        if index(size) < 1:
            raise RuntimeError(f"a filter cannot have size {size}; use 1 or more")
        shape, origins = [1] * ndim, [0] * ndim
        shape[axis], origins[axis] = index(size), origin
        return cls.of(tuple(shape), origins, mode, cval)

    def padded(self, x: Node) -> Node:
        if self.mode != "constant":
            return padding.extend(x, self.widths, PADDING[self.mode])
        result = views.pad_with_zeros(x, self.widths)
        for axis, (before, after) in enumerate(self.widths):
            if self.cval and before + after:
                at = coordinate(result.shape, axis) - before
                edge = converted(constant(self.cval, _holding(self.cval)), x.dtype)
                result = where(at < 0, edge, where(at < x.shape[axis], result, edge))
        return result

    def offsets(self, shape: Shape) -> list[int]:
        """Where each tap starts in the flat padded array, for an input of this shape."""
        strides = dense(views.padded_shape(shape, self.widths)).strides
        return [sum(map(mul, tap, strides)) for tap in np.ndindex(self.shape)]

    def taps(self, x: Node) -> list[Node]:
        padded = self.padded(x)
        strides = dense(padded.shape).strides
        return [views.view_of(padded, View(x.shape, strides, at)) for at in self.offsets(x.shape)]


def _holding(number: Any) -> DType:
    return dtypes.complex128 if isinstance(number, complex) else float64


def _is_whole(number: Any) -> bool:
    return not isinstance(number, complex) and isfinite(number) and number == int(number)


def _fits(number: Any, dtype: DType) -> bool:
    low, high = INT_RANGE.get(dtype, (0, 1))
    return _is_whole(number) and low <= number <= high


def converted(x: Node, dtype: DType) -> Node:
    """As SciPy stores a result: an integer drops the fraction, and wraps around."""
    if dtype.kind == "b" and x.dtype is not dtype:
        x = cast(x, dtypes.uint8)
    if dtype.kind == "u" and dtype.itemsize >= 4 and x.dtype.kind == "f":
        wrapped = cast(cast(x, int64), dtype)
        return where(x < 0, wrapped, cast(x, dtype)) if dtype.itemsize == 8 else wrapped
    return cast(x, dtype)


def float_dtype(source: DType, result: DType) -> DType:
    """SciPy computes in float64. Here float32 does, where no more digits go in or come out."""
    is_narrow = dtypes.numpy_promotion(dtypes.real_dtype(source), float32) is float32
    real = (
        float32 if is_narrow and dtypes.working(dtypes.real_dtype(result)) is float32 else float64
    )
    return dtypes.complex_dtype(real) if result.kind == "c" else real


# Weighted sums.


def _correlation(x: Node, arg: tuple[Window, tuple[Any, ...], DType, bool, int]) -> Node:
    """The terms are added in SciPy's order, since the last bit can decide an integer result."""
    window, weights, dtype, is_line, divisor = arg
    is_short = x.dtype.kind in "biu" and x.dtype.itemsize <= 2 and _fits(window.cval, x.dtype)
    is_exact = is_short and all(map(_is_whole, weights)) and sum(map(abs, weights)) < 2**15
    real = float_dtype(x.dtype, dtype)
    taps = window.taps(x if is_short else cast(x, real))
    taps = [cast(tap, int32 if is_short else real) for tap in taps]
    pairs = [*zip(taps, weights, strict=True)]
    terms = _folded(pairs) if is_line else [pair for pair in pairs if abs(pair[1]) > _EPSILON]
    if dtypes.real_dtype(real) is float32:  # Less is lost if the middle term comes last.
        terms = terms[1:] + terms[:1]
    if is_exact:
        products = [tap * int(weight) for tap, weight in terms]
    else:
        products = [cast(tap, real) if w == 1 else cast(tap, real) * w for tap, w in terms]
    total = reduce(add, products) if products else constant(0, real, x.shape)
    if divisor > 1 and is_exact and dtype.kind in "biu":
        size = binary(ops.FLOOR_DIVIDE, cast(abs(total), dtypes.uint32), divisor)
        total = where(total < 0, -cast(size, int32), cast(size, int32))
    elif divisor > 1:
        total = cast(total, real) / divisor
    return converted(total, dtype)


def _folded(pairs: list[tuple[Node, Any]]) -> list[tuple[Node, Any]]:
    """The terms of a line. Where its weights are symmetric, two taps share a product."""
    half = len(pairs) // 2
    opposite = [*zip(pairs[:half], pairs[:half:-1], strict=False)]
    for sign, op in ((1, ops.ADD), (-1, ops.SUBTRACT)):
        if len(pairs) % 2 and all(abs(v - sign * w) <= _EPSILON for (_, v), (_, w) in opposite):
            return [pairs[half], *[(binary(op, a, b), v) for (a, v), (b, _) in opposite]]
    return [pairs[-1], *pairs[:-1]]


def _weighted(x: Node, weights: Node, is_line: bool) -> Node:
    """Except along a line, a NaN under a weight of zero does not spread."""
    if not is_line:
        x = where(binary(ops.BITWISE_OR, (x - x).equals(0), abs(weights) > _EPSILON), x, 0)
    return x * weights


def _windowed_correlation(x: Node, weights: Node, arg: tuple[Window, DType, bool]) -> Node:
    """With weights that are on the device."""
    window, dtype, is_line = arg
    real = float_dtype(x.dtype, dtype)
    x, weights = cast(x, real), cast(weights, real)
    if weights.size <= MAX_UNROLLED:
        each = [views.view_of(weights, View((), (), at)) for at in range(weights.size)]
        pairs = zip(window.taps(x), each, strict=True)
        return converted(reduce(add, [_weighted(*pair, is_line) for pair in pairs]), dtype)
    padded = window.padded(x).apply(ops.KEPT)  # Or else each tap would work out the boundary.
    windows = views.view_of(padded, View(x.shape + window.shape, dense(padded.shape).strides * 2))
    inner = tuple(range(len(x.shape), len(windows.shape)))
    return converted(sum_(_weighted(windows, weights, is_line), inner, False), dtype)


CORRELATION = Composite("correlation", _correlation)
WINDOWED_CORRELATION = Composite("windowed correlation", _windowed_correlation)


def correlated(
    x: Node,
    window: Window,
    weights: tuple[Any, ...] | Node,
    dtype: DType,
    is_line: bool = True,
    divisor: int = 1,
) -> Node:
    """The weighted sum of each window, over `divisor`. The weights are in row-major order.

    SciPy's filters of lines differ from the others in the order of terms, and keep zero weights.
    """
    if not isinstance(weights, Node) and len(weights) > MAX_UNROLLED and dtype.kind in "fc":
        weights = to_node(np.divide(weights, divisor), float_dtype(x.dtype, dtype))
    if isinstance(weights, Node):
        sources = x, views.reshape(weights, window.shape)
        return apply(WINDOWED_CORRELATION, sources, x.shape, dtype, (window, dtype, is_line))
    return apply(CORRELATION, (x,), x.shape, dtype, (window, weights, dtype, is_line, divisor))


# Extremes and ranks. A footprint has a height for each tap, or None where it leaves one out.

Footprint = tuple[float | None, ...]


def heights_of(footprint: Any, structure: Any = 0.0) -> Footprint:
    pairs = np.broadcast(footprint, structure)
    return tuple([float(height) if is_set else None for is_set, height in pairs])


def _extreme(x: Node, arg: tuple[Window, Footprint, bool, DType, bool]) -> Node:
    window, footprint, is_maximum, dtype, is_line = arg
    if is_line and x.dtype.kind != "f" and not _fits(window.cval, x.dtype):
        x = cast(x, float64)
    pairs = zip(window.taps(x), footprint, strict=True)
    first, *others = [(tap, height) for tap, height in pairs if height is not None]
    if any(footprint):
        # SciPy adds the first height in float64, and the others in the input's own dtype.
        own = dtypes.uint8 if x.dtype.kind == "b" else x.dtype
        wide = float64 if x.dtype.kind != "f" else float_dtype(x.dtype, x.dtype)
        if own.itemsize <= 2 and own.kind != "f" and _fits(first[1], dtypes.int16):
            wide = int32
        raised = [cast(tap, own) + converted(constant(h, float64), own) for tap, h in others]
        taps = [cast(first[0], wide) + constant(first[1], wide), *[cast(t, wide) for t in raised]]
    else:
        taps = [tap for tap, _ in (first, *others)]
    pick = ops.MAXIMUM if is_maximum else ops.MINIMUM
    return converted(reduce(lambda a, b: binary(pick, a, b), taps), dtype)


def _ranked(x: Node, arg: tuple[Window, Footprint, int]) -> Node:
    """Each tap is inserted into a sorted list. Only what leads to the wanted rank is computed."""
    window, footprint, rank = arg
    ordered: list[Node] = []
    for tap, height in zip(window.taps(x), footprint, strict=True):
        if height is not None:
            raised = [tap, *[binary(ops.MAXIMUM, kept, tap) for kept in ordered]]
            lowered = [binary(ops.MINIMUM, *pair) for pair in zip(raised, ordered, strict=False)]
            ordered = [*lowered, raised[-1]]
    return ordered[rank]


EXTREME = Composite("extreme of window", _extreme)
RANKED = Composite("rank in window", _ranked)


def extreme(
    x: Node, window: Window, footprint: Footprint | None, is_maximum: bool, dtype: DType
) -> Node:
    """The least or the greatest of each window. Without a footprint, it is a whole line."""
    heights = footprint or (0.0,) * prod(window.shape)
    return apply(EXTREME, (x,), x.shape, dtype, (window, heights, is_maximum, dtype, not footprint))


def ranked(x: Node, window: Window, footprint: Footprint, rank: int) -> Node:
    """The element of each window that has this rank. The work grows as the square of the taps."""
    return apply(RANKED, (x,), x.shape, x.dtype, (window, footprint, rank))


def placed(
    given: Any, origin: Any, axes: list[int], ndim: int, mode: str, cval: Any, turns: bool = False
) -> Window:
    """The window of weights or a footprint of shape `given`, which has only the filtered axes.

    If it `turns`, it is that of the same array flipped along every axis, as in a convolution.
    """
    if len(given) != len(axes):
        raise RuntimeError(f"a window of shape {given} cannot filter {len(axes)} axes")
    if 0 in given:
        raise RuntimeError(f"a window of shape {given} is empty; give it at least one element")
    origins = per_axis("origin", origin, len(axes))
    sizes = dict(zip(sorted(axes), given, strict=True))
    by_axis = dict(zip(axes if len(axes) < ndim else range(ndim), origins, strict=True))
    shape = tuple([sizes.get(axis, 1) for axis in range(ndim)])
    origins = [by_axis.get(axis, 0) for axis in range(ndim)]
    if turns:
        origins = [turned(origin, size) for origin, size in zip(origins, shape, strict=True)]
    return Window.of(shape, origins, mode, cval)


def turned(origin: int, size: int) -> int:
    """The origin of a flipped window."""
    return -origin - (1 - size % 2)
