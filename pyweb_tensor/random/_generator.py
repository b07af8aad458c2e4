"""The generator, and its ways of choosing and ordering."""

import builtins
from collections.abc import MutableSequence
from math import prod
from operator import index
from typing import Any, Self

import numpy as np

from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.dtypes import float32, float64, uint64
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.namespace import namespace
from pyweb_tensor._src.graph.primitives.random import BITS, UP_TO
from pyweb_tensor._src.graph.shapes import Shape, as_axis
from pyweb_tensor._src.tensor.handle import node, to_node
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor, deliver, wrap
from pyweb_tensor.random._discrete import Discrete
from pyweb_tensor.random._streams import Threefry, draw, host_or_tensor, required, select, shape_of

_SPARSE = 64  # A sample this many times smaller than its population is drawn without ordering that.


class Generator(Discrete):
    """Random tensors with NumPy's methods, but not its streams. Make one with `default_rng`.

    A draw is lazy and fuses like any other op. For a seed, it is the same on every device.
    """

    def __init__(self, bit_generator: Threefry) -> None:
        if not isinstance(bit_generator, Threefry):
            raise TypeError(f"Generator: needs a Threefry, got {bit_generator!r}; use default_rng")
        self.bit_generator = bit_generator

    def __repr__(self) -> str:
        return f"{type(self).__name__}(Threefry)"

    def spawn(self, n_children: int) -> list[Self]:
        """New generators, independent of this one and of each other."""
        return [type(self)(child) for child in self.bit_generator.spawn(n_children)]

    def bytes(self, length: int) -> builtins.bytes:
        """Random bytes, on the host."""
        return self.integers(256, size=index(length), dtype=dtypes.uint8).numpy().tobytes()

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        """A sample of `a` along `axis`, or of `range(a)`, with equal chances or those in `p`.

        Its order is random whatever `shuffle` is. Strings and objects come back in a NumPy array.
        """
        items = _population(a)
        n = items if isinstance(items, int) else items.shape[as_axis("choice", axis, items.shape)]
        shape = shape_of("choice", size)
        count = prod(shape)
        if n < 0 or (count and not n) or (count > n and not replace):
            how = "with" if replace else "without"
            raise ValueError(f"choice: cannot take {count} of {n} items {how} replacement")
        if not count:
            picks = self.integers(1, size=shape)
        elif p is not None:
            picks = self._weighted(n, shape, replace, host_or_tensor(p))
        elif replace:
            picks = self.integers(n, size=shape)
        else:
            picks = self._distinct(n, count).reshape(shape)
        return picks if isinstance(items, int) else _take(items, picks, axis)

    def permutation(self, x: Any, axis: int = 0) -> Any:
        """A copy of `x` in a random order along `axis`, or `range(x)` in a random order."""
        items = _population(x)
        if isinstance(items, int):
            return self._order((max(items, 0),))
        n = items.shape[as_axis("permutation", axis, items.shape)]
        return _take(items, self._order((n,)), axis)

    def permuted(self, x: Any, *, axis: int | None = None, out: Tensor | None = None) -> Tensor:
        """`x` with each row along `axis` in an order of its own, or with all elements mixed."""
        x = as_tensor(x)
        if axis is None:
            mixed = self.permutation(x.reshape(x.size)).reshape(x.shape)
        else:
            axis = as_axis("permuted", axis, x.shape)
            mixed = namespace().take_along_axis(x, self._order(x.shape, axis), axis=axis)
        return deliver("permuted", node(mixed), out)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Put a tensor, a NumPy array or a list in a random order along `axis`, in place."""
        if isinstance(x, (Tensor, np.ndarray)):
            n = x.shape[as_axis("shuffle", axis, x.shape)]
            x[...] = _take(x, self._order((n,)), axis)
        elif isinstance(x, MutableSequence):
            as_axis("shuffle", axis, (len(x),))
            for at, item in enumerate([x[old] for old in self._order((len(x),)).tolist()]):
                x[at] = item
        else:
            raise TypeError(f"shuffle: cannot change a {type(x).__name__}; use permutation")

    def _order(self, shape: Shape, axis: int = 0) -> Tensor:
        order: Tensor = namespace().argsort(draw(self.bit_generator, BITS, shape), axis=axis)
        return order

    def _distinct(self, n: int, count: int) -> Tensor:
        tries = 2 * count + 16
        if tries * _SPARSE > n:
            return self._order((n,))[:count].copy()
        # The first distinct values of a sample. The chance of too few is below 1e-30.
        pw = namespace()
        values = self.integers(n, size=tries)
        order = pw.argsort(values, stable=True)
        is_repeat = pw.take(order, pw.searchsorted(pw.take(values, order), values))
        is_repeat = is_repeat != pw.arange(tries)
        kept: Tensor = pw.take(values, pw.argsort(is_repeat, stable=True)[:count])
        return kept

    def _weighted(self, n: int, shape: Shape, replace: bool, p: Any) -> Tensor:
        pw = namespace()
        if (given := getattr(p, "shape", ())) != (n,):
            raise ShapeError(f"choice: p has shape {given}, but there are {n} items")
        chances = wrap(to_node(p, float64 if p.dtype == float64 and replace else float32))
        chances = required(chances, (p < 0) | (p != p), "choice: p has a negative value or a NaN")
        slack = 1e-2 if p.dtype.itemsize == 2 else 4e-4
        chances = required(chances, abs(p.sum() - 1.0) > slack, "choice: p does not add up to 1")
        if replace:  # Sums of integers are exact, however many there are and in any order.
            ends = pw.cumsum((chances * 2.0**62).astype(uint64))
            points = draw(self.bit_generator, UP_TO[uint64], shape, ends[-1] - 1)
            picks: Tensor = pw.searchsorted(ends, points, side="right")
            return picks
        count = prod(shape)
        message = f"choice: p has fewer than {count} values above 0"
        chances = required(chances, (p > 0).sum() < count, message)
        # Each item arrives after an exponential wait, at a rate of its chance.
        waits = select(chances > 0, self._exponential((n,), float32) / chances, np.inf)
        arrivals: Tensor = pw.argsort(waits, stable=True)
        return arrivals[:count].copy().reshape(shape)


def _population(a: Any) -> Any:
    """An int, a tensor, or a NumPy array of things that are not numbers."""
    items = host_or_tensor(a)
    if not getattr(items, "ndim", 0):
        if isinstance(items, np.ndarray) and items.dtype.kind not in "iu":
            raise ValueError(f"expected an int or a sequence to draw from, got {a!r}")
        return index(items)
    return as_tensor(a) if items.dtype.kind in "biufc" else items


def _take(items: Any, picks: Tensor, axis: int) -> Any:
    if isinstance(items, Tensor):
        return namespace().take(items, picks, axis=axis)
    return np.take(items, picks.numpy(), axis)


def default_rng(seed: Any = None) -> Generator:
    """A generator for a seed: an int, a sequence of ints, or None for a fresh one."""
    if isinstance(seed, Generator):
        return seed
    return Generator(seed if isinstance(seed, Threefry) else Threefry(seed))


# NumPy's older interface.


class RandomState(Generator):
    """A generator with the older methods too. This module's functions are those of one."""

    def __init__(self, seed: Any = None) -> None:
        super().__init__(seed if isinstance(seed, Threefry) else Threefry(seed))

    def seed(self, seed: Any = None) -> None:
        """Start the stream of this seed."""
        self.bit_generator.seed(seed)

    def get_state(self) -> dict[str, Any]:
        """The point that the stream has reached, for `set_state`."""
        return self.bit_generator.state

    def set_state(self, state: dict[str, Any]) -> None:
        """Return to a point in a stream."""
        self.bit_generator.state = state

    def rand(self, *shape: int) -> Tensor:
        """Uniform in [0, 1)."""
        return self.random(shape)

    def randn(self, *shape: int) -> Tensor:
        """Normal, with mean 0 and variance 1."""
        return self.standard_normal(shape)

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = None) -> Tensor:
        """Uniform integers in [low, high), or in [0, low) without `high`."""
        return self.integers(low, high, size, dtype)

    def random_sample(self, size: Any = None) -> Tensor:
        """Uniform in [0, 1)."""
        return self.random(size)
