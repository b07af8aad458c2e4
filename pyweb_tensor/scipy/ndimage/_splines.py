"""B-splines through an array's elements: their coefficients, and their value at any point."""

# ruff: noqa: B905 (a kernel's `zip` has no `strict`)

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import DType, real_dtype
from pyweb_tensor._src.graph.functions.gather import take_unchecked
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.node import Node, cast
from pyweb_tensor._src.tensor.handle import to_node
from pyweb_tensor.scipy.ndimage._windows import PADDING, Window, correlated, float_dtype

MARGIN = 12  # SciPy pads by so many elements for the modes that its prefilter does not have.
_REACH = 8  # No spline has a tap so far from its point.
# The least number whose sum with a half rounds to 1 in float64. As a float32 it is a half.
_HALF = 0.5 - 2**-54


def basis(order: int, t: Any) -> Any:
    """The weights of the `order + 1` taps, at `t` from 0 to 1 along the stretch that they share."""
    if order == 0:
        return (1,)
    if order == 1:
        return 1 - t, 1 - (1 - t)
    return [_polynomial(row, t) for row in _PIECES[order]]


def _polynomial(coefficients: Any, t: Any) -> Any:
    value = coefficients[0]
    return [value := value * t + each for each in coefficients[1:]][-1]


def _pieces(order: int) -> tuple[tuple[float, ...], ...]:
    """For each tap, the coefficients of its weight, from the highest power."""

    def coefficient(piece: int, power: int) -> float:
        terms = (
            (-1) ** k * math.comb(order + 1, k) * (piece - k) ** (order - power)
            for k in range(piece + 1)
        )
        return sum(terms) * math.comb(order, power) / math.factorial(order)

    falling = range(order, -1, -1)
    return tuple(tuple(coefficient(piece, power) for power in falling) for piece in falling)


_PIECES = tuple(map(_pieces, range(6)))


@cache
def _inverse(order: int, real: DType) -> tuple[float, ...]:
    """The filter that undoes sampling a spline, cut off where `real` can no longer tell.

    It is what SciPy's recursive filter amounts to, but has no order in which to compute a line.
    """
    roots = np.roots(basis(order, 0.0)[:-1] if order % 2 else basis(order, 0.5)).real
    poles, half = roots[abs(roots) < 1], order // 2
    radius = math.ceil(math.log(pw.finfo(real).eps / 4) / math.log(max(abs(poles))))
    at = abs(np.arange(-radius, radius + 1))
    slope = np.polyder(np.poly(roots))
    weights = sum(pole ** (at + half - 1) / np.polyval(slope, pole) for pole in poles)
    return tuple((weights / np.sum(weights)).tolist())


def _ends(mode: str) -> str:
    """The mode of the prefilter."""
    return {"reflect": "reflect", "nearest": "reflect", "grid-wrap": "wrap"}.get(mode, "mirror")


def prefiltered(x: Node, axis: int, order: int, mode: str, dtype: DType) -> Node:
    """The coefficients of the spline along one axis."""
    if order < 2 or x.shape[axis] < 2:
        return x
    wide = float_dtype(x.dtype, dtype)
    weights = _inverse(order, real_dtype(wide))
    window = Window.along(axis, len(x.shape), len(weights), 0, _ends(mode), 0)
    # Converting each of so many taps would make a kernel too long, and its parts be stored.
    return correlated(cast(x, wide), window, weights, dtype)


def prefiltered_slab(x: Node, axis: int, rows: range, order: int, mode: str, real: DType) -> Node:
    """These slices of what `prefiltered` gives. They may pass the ends, where it continues."""
    radius = len(_inverse(order, real)) // 2 if order > 1 else 0
    reach = radius + len(rows)
    sources = np.pad(np.arange(x.shape[axis], dtype=np.int32), reach, PADDING[_ends(mode)])
    sources = sources[reach + rows.start - radius : reach + rows.stop + radius]
    slab = prefiltered(take_unchecked(x, to_node(sources), axis), axis, order, mode, real)
    return span(slab, axis, radius, radius + len(rows))


@dataclass(frozen=True)
class Spline:
    """How to interpolate. Its methods run on numbers in a kernel, or else on whole arrays.

    A kernel needs no memory for weights, and skips the work of the boundary for points within it.
    Tensors have gradients, and need no kernel on WebGL.
    """

    orders: tuple[int, ...]  # For each axis.
    margins: tuple[int, ...]  # By which the coefficients have been padded.
    mode: str
    real: DType
    in_kernel: bool
    slab_axis: int | None = None  # That along which the coefficients come a slab at a time.

    def nearest_slice(self, point: Any, shape: Any) -> Any:
        """Where along `slab_axis` the coefficient nearest to a point is."""
        axis = self.slab_axis or 0
        taps, _ = self.line(point[axis], shape[axis], 1, 0, self.margins[axis])
        return taps[0][0]

    def at(
        self, table: Any, point: Any, shape: Any, strides: Any, cval: Any, roll: Any = None
    ) -> Any:
        """The value at a point, from the flat coefficients of an array of this shape.

        A slab is the start of the coefficients once they have been rolled by `roll`.
        """
        rolls = [roll if axis == self.slab_axis else None for axis in range(len(self.orders))]
        lines = [
            self.line(
                point[axis], shape[axis], strides[axis], order, self.margins[axis], rolls[axis]
            )
            for axis, order in enumerate(self.orders)
        ]
        # Only the last axis is written out, which keeps a shader short.
        *outer, last = [taps for taps, _ in lines]
        counts, total = [len(taps) for taps in outer], 0
        for row in range(math.prod(counts)):
            picks = [row // math.prod(counts[n + 1 :]) % count for n, count in enumerate(counts)]
            parts = [taps[pick] for taps, pick in zip(outer, picks)]
            total = sum([self._term(table, (*parts, tap), cval) for tap in last], total)
        return np.where(_every([is_valid for _, is_valid in lines]), total, cval)

    def _term(self, table: Any, parts: Any, cval: Any) -> Any:
        value = self._as(table[sum([offset for offset, _, _ in parts])], self.real)
        if self.mode == "grid-constant":
            value = np.where(_every([is_inside for _, _, is_inside in parts]), value, cval)
        return math.prod([weight for _, weight, _ in parts], start=value)

    def _as(self, x: Any, dtype: Any) -> Any:
        return dtype(x) if self.in_kernel else x.astype(dtype)

    def line(
        self, at: Any, size: Any, stride: Any, order: int, margin: int, roll: Any = None
    ) -> Any:
        """Each tap's offset, weight and presence, and whether the point has a value."""
        at = self._as(at, pw.float64) if self.real is pw.float64 else at
        is_valid = (at >= 0) & (at <= self._as(size - 1, at.dtype))
        if not (self.in_kernel and is_valid):
            folded = self._folded(at, self._as(size, at.dtype), margin, is_valid)
            at, is_valid = folded, is_valid if self.mode == "constant" else at == at
        whole = np.floor(at)
        fraction, first = at - whole, self._as(self._as(whole, pw.int32), pw.uint32)
        t = self._as(fraction, self.real)
        if order % 2 == 0:
            is_later = fraction >= _HALF
            first, t = first + self._as(is_later, pw.uint32), np.where(is_later, t - 0.5, t + 0.5)
        first, size = first + margin - order // 2, size + 2 * margin
        places = [first + k for k in range(order + 1)]
        present = [place < size for place in places]
        if not (self.in_kernel and present[0] and present[-1]):
            places = [self._inside(place, size) for place in places]
        if roll is not None:
            places = [(place + roll) % size for place in places]
        taps = zip(places, basis(order, t), present)
        found = [(place * stride, weight, is_inside) for place, weight, is_inside in taps]
        return found, is_valid

    def _folded(self, at: Any, size: Any, margin: int, is_valid: Any) -> Any:
        """A coordinate with the same value as this one, at most a few elements outside."""
        at = np.where(np.isnan(at), -math.inf, at)
        if self.mode in ("constant", "grid-constant", "nearest"):
            reach = margin + _REACH // 2
            return np.clip(at, -reach, size - 1 + reach)
        length = size if self.mode in ("reflect", "grid-wrap") else size - 1
        period = np.maximum(length * (2 if self.mode in ("reflect", "mirror") else 1), 1)
        rest = np.where(np.isinf(at), 0, np.abs(at)) % period
        if self.mode == "mirror":
            folded = np.where((rest >= size) | ((at < 0) & (rest >= length)), period - rest, rest)
        elif self.mode == "reflect":
            before = np.where(rest > size, period - rest, rest - 1)
            folded = np.where(at < 0, before, np.where(rest >= size, period - rest - 1, rest))
        else:
            folded = np.where(at < 0, period - rest, rest)
        return np.where(is_valid, at, folded * (size > 1))

    def _inside(self, place: Any, size: Any) -> Any:
        """The element that stands for a tap, which as an unsigned number may be just below 0."""
        if self.mode in ("nearest", "grid-constant"):
            return np.clip(place + _REACH, _REACH, size + _REACH - 1) - _REACH
        period = 2 * size if self.mode == "reflect" else np.maximum(2 * size, 3) - 2
        period = size if self.mode == "grid-wrap" else period
        place = (place + (_REACH // period + 1) * period) % period
        turn = period - 1 if self.mode == "reflect" else period
        return np.where(place < size, place, turn - place)


def _every(conditions: Any) -> Any:
    both = conditions[0]
    return [both := both & condition for condition in conditions][-1]


@cache
def spline_of(*settings: Any) -> Spline:
    """A kernel is compiled for each object that it gets, so equal ones have to be the same."""
    return Spline(*settings)
