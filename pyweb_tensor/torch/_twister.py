"""PyTorch's CPU stream: the Mersenne Twister, and how each distribution spends its words.

NumPy supplies the words. Each draw takes as many as PyTorch's does, so later draws agree too.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array, DType, float64, rounded, working

_CHUNK = 1 << 16  # Values made at a time, so that a large draw needs little memory beside itself.
_AHEAD = 256  # Uniform values made at a time for a draw that cannot say how many it needs.
_BLOCK = 16  # Normal values come in blocks, whose first half gives radii and second half angles.
_WIDE_RANGE = 1 << 28  # An integer from a range this large takes two words.
_LEAST_MASS = 0.3  # A truncated normal with less of the mass is drawn from a uniform proposal.


def _in_chunks(count: int, dtype: Any, make: Callable[[int], Array]) -> Array:
    if count <= _CHUNK:
        return make(count).astype(dtype, copy=False)
    values = np.empty(count, dtype)
    for start in range(0, count, _CHUNK):
        values[start : start + _CHUNK] = make(min(_CHUNK, count - start))
    return values


def _nearest(value: float, dtype: DType) -> float:
    return float(rounded(np.array(value), dtype))


class Twister:
    """Each method gives a flat array of the next `count` values."""

    def __init__(self, seed: int) -> None:
        self.engine = np.random.RandomState(seed % 2**32)
        self.spare: float | None = None  # The second of a pair of normal values.

    def _words(self, count: int) -> Array:
        return self.engine.randint(0, 2**32, count, np.uint32)

    def _wide_words(self, count: int) -> Array:
        words = self._words(2 * count).astype(np.uint64)
        return words[::2] << np.uint64(32) | words[1::2]

    def unit(self, count: int, dtype: DType = float64) -> Array:
        """Uniform in [0, 1), as float32 unless `dtype` is float64."""
        if dtype is float64:
            return (self._wide_words(count) & np.uint64(2**53 - 1)) * 2.0**-53
        return (self._words(count) & np.uint32(2**24 - 1)).astype(np.float32) * np.float32(2**-24)

    def uniform(self, count: int, dtype: DType, low: float, high: float) -> Array:
        """A value that rounds up to `high` becomes `low`."""
        work = working(dtype).dtype.type
        start, span = float(work(low)), float(work(high) - work(low))

        def make(count: int) -> Array:
            fused = self.unit(count, dtype).astype(np.float64) * span + start  # One rounding.
            values = rounded(fused.astype(work), dtype)
            values[values == _nearest(high, dtype)] = _nearest(low, dtype)
            return values

        return _in_chunks(count, dtype.dtype, make)

    def normal(self, count: int, dtype: DType, mean: float, std: float, is_dense: bool) -> Array:
        """Contiguous tensors of a block or more are filled by blocks, and others by pairs."""
        if count < _BLOCK or not is_dense:
            return self.paired_normal(count) * std + mean

        def blocks(count: int) -> Array:
            values = self.unit(count, dtype).reshape(-1, 2, _BLOCK // 2)
            radius, angle = np.sqrt(-2 * np.log(1 - values[:, 0])), 2 * math.pi * values[:, 1]
            values[:, 0], values[:, 1] = radius * np.cos(angle), radius * np.sin(angle)
            return values.reshape(-1) * std + mean

        rest = count % _BLOCK
        values = _in_chunks(count - rest, working(dtype).dtype, blocks)
        if not rest:
            return values
        if dtype.itemsize > 2:  # These draw for the incomplete block too, and drop what they drew.
            self.unit(rest, dtype)
        return np.concatenate([values[: count - _BLOCK], blocks(_BLOCK)])

    def paired_normal(self, count: int) -> Array:
        """Standard normal values, two from each two uniform ones."""
        kept = [] if self.spare is None else [self.spare]
        turns, chances = self.unit((count - len(kept) + 1) // 2 * 2).reshape(-1, 2).T
        radius, angle = np.sqrt(-2 * np.log1p(-chances)), 2 * math.pi * turns
        values = np.append(kept, np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1))
        self.spare = float(values[count]) if len(values) > count else None
        return values[:count]

    def truncated_normal(
        self, count: int, dtype: DType, mean: float, std: float, low: float, high: float
    ) -> Array | None:
        """By rejection, with a whole new draw in each round. None if that would take too long."""
        below, above = ((end - mean) / std for end in (low, high))
        mass = (math.erf(above / math.sqrt(2)) - math.erf(below / math.sqrt(2))) / 2
        peak = min(max(0.0, below), above)
        if mass <= _LEAST_MASS and (above - below) * max(abs(peak), 1) > 1000:
            return None
        values = np.empty(count, dtype.dtype)
        is_open = np.ones(count, bool)
        while is_open.any():
            if mass > _LEAST_MASS:
                drawn = rounded(self.normal(count, dtype, mean, std, True), dtype)
                fails = (drawn < _nearest(low, dtype)) | (drawn > _nearest(high, dtype))
            else:
                drawn = self.uniform(count, dtype, low, high)
                height = np.exp((peak**2 - ((drawn.astype(np.float64) - mean) / std) ** 2) / 2)
                fails = self.uniform(count, dtype, 0, 1) > height
            np.copyto(values, drawn, where=is_open)
            is_open &= fails
        return values

    def one_by_one(self, sample: Callable[..., float], *params: Array) -> Array:
        """For a `sample(unit, *params)` that calls `unit` for each uniform value that it needs."""
        start, used = self.engine.get_state(), 0

        def units() -> Iterator[float]:
            nonlocal used
            while True:
                for value in self.unit(_AHEAD).tolist():
                    used += 1
                    yield value

        unit = units().__next__
        rows = zip(*(x.tolist() for x in params), strict=True)
        values = np.array([sample(unit, *row) for row in rows], np.float64)
        self.engine.set_state(start)  # Gives back what was drawn ahead.
        self._words(2 * used)
        return values

    def integers(self, count: int, low: int, high: int, is_wide: bool | None) -> Array:
        """In [low, high), in wrapping int64. `is_wide`, or else the span, asks for two words."""
        span = high - low
        is_wide = span >= _WIDE_RANGE if is_wide is None else is_wide
        words = self._wide_words(count) if is_wide else self._words(count)
        offsets = words % np.uint64(span) if span < 2**64 else words - np.uint64(low % 2**64)
        return (offsets + np.uint64(low % 2**64)).view(np.int64)

    def permutation(self, count: int) -> Array:
        """Each position in turn is swapped with itself or a later one."""
        places = np.arange(count - 1)
        partners = places + self._words(len(places)) % (count - places)
        order = list(range(count))
        for place, partner in enumerate(partners.tolist()):
            order[place], order[partner] = order[partner], order[place]
        return np.array(order, np.int64)
