"""Distributions of integers."""

from typing import Any

import numpy as np

from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.dtypes import (
    INT_RANGE,
    DType,
    bool_,
    default_dtype,
    float32,
    int32,
    int64,
    promote,
    uint32,
    uint64,
)
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions import views
from pyweb_tensor._src.graph.functions.creation import constant
from pyweb_tensor._src.graph.functions.elementwise import unary
from pyweb_tensor._src.graph.primitives.elementwise import CEIL, LOG1P
from pyweb_tensor._src.graph.primitives.random import BINOMIAL, UP_TO, WORD
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.tensor.handle import node, to_node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor.random._continuous import Continuous
from pyweb_tensor.random._streams import (
    CHANCE,
    COUNT,
    POSITIVE,
    SOME_CHANCE,
    draw,
    host_or_tensor,
    reals,
    required,
    select,
    shape_of,
)

# A binomial distribution with this many trials is a Poisson one, to far below float32's precision.
_ENDLESS = 2.0**56


class Discrete(Continuous):
    """A result has the default integer dtype."""

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = None,
        endpoint: bool = False,
    ) -> Tensor:
        """Uniform in [low, high), or in [0, low) without `high`. `endpoint` includes the end."""
        low, high = map(_whole, (0, low) if high is None else (low, high))
        is_empty = low > high if endpoint else low >= high
        last = high if endpoint else high - 1
        dtype = dtypes.optional_dtype(dtype) or promote(_dtype_for(low), _dtype_for(last))
        if dtype.kind not in "biu":
            raise DTypeError(f"integers: dtype has to be an integer type or bool, got {dtype}")
        smallest, largest = (0, 1) if dtype is bool_ else INT_RANGE[dtype]
        # Wrapping arithmetic. Where 32 bits are enough, the stream does not depend on the dtype.
        wide = uint64 if dtype.itemsize == 8 else uint32
        start = _unsigned(low, wide)
        got = f", got {low} and {high}" if type(low) is int and type(high) is int else ""
        start = required(start, is_empty, f"integers: low has to be below high{got}")
        for faults in (low < smallest, last > largest):
            start = required(start, faults, f"integers: the bounds have to fit {dtype}{got}")
        most = _unsigned(last, wide) - start
        shape = shape_of("integers", size, most.shape)
        if not isinstance(is_empty, Tensor) and np.all(last - low <= WORD):
            most = most.astype(uint32)
        return (start + draw(self.bit_generator, UP_TO[most.dtype], shape, most)).astype(dtype)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Tensor:
        """The successes in `n` trials, each with chance `p`."""
        n, p = host_or_tensor(n), host_or_tensor(p)
        size, _, [trials, chance] = reals("binomial", size, n=(n, COUNT), p=(p, CHANCE))
        # Its complement is taken before `p` is rounded.
        other = wrap(to_node(1.0 - p, float32))
        whole = wrap(to_node(n, int32))
        whole = select(trials >= 0, whole, 0)  # Keeps the check of `n`.
        return self._binomial(whole, chance, other, size).astype(dtypes.defaults.integer)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Tensor:
        """Poisson, with mean `lam`."""
        size, _, [mean] = reals("poisson", size, lam=(lam, COUNT))
        trials, chance = wrap(constant(_ENDLESS, float32)), mean.astype(float32) * (1 / _ENDLESS)
        counts = draw(self.bit_generator, BINOMIAL, size, trials, chance)
        return counts.astype(dtypes.defaults.integer)

    def geometric(self, p: Any, size: Any = None) -> Tensor:
        """The trials up to and including the first success, each with chance `p`."""
        size, dtype, [p] = reals("geometric", size, p=(p, SOME_CHANCE))
        wait = self._exponential(size, dtype) / -wrap(unary(LOG1P, node(-p)))
        trials = wrap(unary(CEIL, node(wait))).maximum(1)
        integer = dtypes.defaults.integer
        message = f"geometric: a draw does not fit {integer}; p is too small"
        return required(trials.astype(integer), trials >= INT_RANGE[integer][1], message)

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Tensor:
        """The failures before the `n`th success, of trials with chance `p`."""
        size, dtype, [n, chance] = reals(
            "negative_binomial", size, n=(n, POSITIVE), p=(p, SOME_CHANCE)
        )
        other = wrap(to_node(1.0 - host_or_tensor(p), dtype))
        return self.poisson(self._gamma(n, size) * (other / chance))

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Tensor:
        """How often each outcome comes up in `n` trials. The last takes the chance that is left."""
        n, pvals = host_or_tensor(n), host_or_tensor(pvals)
        _, _, [trials] = reals("multinomial", None, n=(n, COUNT))
        shape, _, [chances] = reals("multinomial", None, pvals=(pvals, CHANCE))
        if not shape or not shape[-1]:
            raise ShapeError(f"multinomial: pvals needs an axis of outcomes, but has shape {shape}")
        left = 1.0 - pvals[..., :-1].sum(-1)
        chances = required(chances, left < -1e-5, "multinomial: pvals add up to more than 1")
        *batch, outcomes = shape
        size = shape_of("multinomial", size, trials.shape, tuple(batch))
        levels = (outcomes - 1).bit_length()
        leaves = wrap(constant(0, float32, (*batch, 1 << levels)))
        leaves[..., :outcomes] = chances
        leaves[..., outcomes - 1] = wrap(to_node(left, float32)).maximum(0)
        whole = select(trials >= 0, wrap(to_node(n, int32)), 0)
        counts = wrap(views.broadcast_to(node(whole), size))[..., None]
        for level in range(levels):  # Each count is shared between two halves of its outcomes.
            halves = leaves.reshape(*batch, 1 << level, 2, -1).sum(-1)
            shares = halves / halves.sum(-1, keepdims=True).maximum(1e-37)
            first = self._binomial(counts, shares[..., 0], shares[..., 1], counts.shape)
            pairs = views.stack([node(first), node(counts - first)], -1)
            counts = wrap(views.reshape(pairs, (*size, 2 << level)))
        return counts[..., :outcomes].astype(dtypes.defaults.integer).copy()

    def _binomial(self, n: Tensor, p: Tensor, complement: Tensor, size: Shape) -> Tensor:
        is_likely = p > 0.5
        rarer = select(is_likely, complement, p).astype(float32)
        counts = draw(self.bit_generator, BINOMIAL, size, n.astype(float32), rarer)
        return select(is_likely, n - counts, counts)


def _whole(bound: Any) -> Any:
    """A bound in a form in which taking 1 cannot wrap: an int, an array of ints, or a tensor."""
    bound = host_or_tensor(bound)
    if isinstance(bound, Tensor):
        return bound if bound.dtype.kind in "iu" else bound.astype(dtypes.defaults.integer)
    return np.frompyfunc(int, 1, 1)(bound) if np.ndim(bound) else int(bound)


def _dtype_for(bound: Any) -> DType:
    if isinstance(bound, Tensor):
        return int64 if bound.dtype.itemsize == 8 or bound.dtype is uint32 else default_dtype(0)
    ends = (bound,) if type(bound) is int else (bound.min(initial=0), bound.max(initial=0))
    smallest, largest = INT_RANGE[dtypes.defaults.integer]
    return default_dtype(0) if all(smallest <= end <= largest for end in ends) else int64


def _unsigned(bound: Any, dtype: DType) -> Tensor:
    if isinstance(bound, Tensor):
        return bound.astype(dtype)
    bits = bound & INT_RANGE[dtype][1]
    return wrap(constant(bits, dtype) if type(bits) is int else to_node(bits.astype(dtype.dtype)))
