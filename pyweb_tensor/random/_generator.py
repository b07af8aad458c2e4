"""The generator: its distributions, and its ways of choosing and ordering."""

import builtins
from collections.abc import Callable, MutableSequence
from functools import partial
from math import prod
from operator import index
from typing import Any, Self, overload

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError, warn
from pyweb_tensor._src.graph.functions import views
from pyweb_tensor._src.graph.node import constant, unary
from pyweb_tensor._src.graph.primitives.elementwise import CEIL, EXPM1, LOG1P
from pyweb_tensor._src.graph.primitives.random import BINOMIAL, BITS, GAMMA, UP_TO, WORD
from pyweb_tensor._src.graph.shapes import Shape, as_axis
from pyweb_tensor._src.tensor.handle import default_for, node, to_node
from pyweb_tensor._src.tensor.interop import note_fallback
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor, deliver, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike, DTypeLike, ShapeLike
from pyweb_tensor.random._streams import (
    CHANCE,
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    SOME_CHANCE,
    Rule,
    Threefry,
    draw,
    exponential,
    host_or_tensor,
    normal,
    reals,
    required,
    select,
    shape_of,
    uniform,
)

_SPARSE = 64  # A sample this many times smaller than its population is drawn without ordering that.
_FINITE = Rule("finite", lambda x: x - x != 0)
# A binomial distribution with this many trials is a Poisson one, to far below float32's precision.
_ENDLESS = 2.0**56
# NumPy's distributions that have no sampler on a device.
HOST_DISTRIBUTIONS = {"hypergeometric", "logseries", "multivariate_hypergeometric", "vonmises"}
HOST_DISTRIBUTIONS |= {"noncentral_chisquare", "noncentral_f", "wald", "zipf"}


def _own_kind(source: Any) -> Any:
    """One of NumPy's bit generators seeds a `Threefry`. Anything else is left as it is."""
    is_numpys = hasattr(source, "random_raw")
    return Threefry(source.random_raw(4).tolist()) if is_numpys else source


class Generator:
    """Random tensors with NumPy's methods, but not its streams. Make one with `default_rng`.

    A draw is lazy and fuses like any other op. For a seed, it is the same on every device.
    """

    def __init__(self, bit_generator: Threefry) -> None:
        bit_generator = _own_kind(bit_generator)
        if not isinstance(bit_generator, Threefry):
            raise TypeError(f"Generator: needs a Threefry, got {bit_generator!r}; use default_rng")
        self.bit_generator = bit_generator

    def __repr__(self) -> str:
        return f"{type(self).__name__}(Threefry)"

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        if name not in HOST_DISTRIBUTIONS:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return partial(self._drawn_in_numpy, name)

    def _drawn_in_numpy(self, name: str, /, *args: Any, **options: Any) -> Tensor:
        """NumPy draws it, from a seed that this generator draws."""
        source = np.random.default_rng(int.from_bytes(self.bytes(16), "little"))
        values = np.asarray(getattr(source, name)(*args, **options))
        note_fallback(f"random.{name}")
        return wrap(to_node(values, default_for(values)))

    def spawn(self, n_children: int) -> list[Self]:
        """New generators, independent of this one and of each other."""
        return [type(self)(child) for child in self.bit_generator.spawn(n_children)]

    # Real numbers, in the default float dtype or a parameter's. Parameters broadcast to `size`.

    def random(
        self,
        size: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        """Uniform in [0, 1)."""
        return self._standard("random", uniform, size, dtype, out)

    def standard_normal(
        self,
        size: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        """Normal, with mean 0 and variance 1."""
        return self._standard("standard_normal", normal, size, dtype, out)

    def standard_exponential(
        self,
        size: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        """Exponential, with mean 1."""
        return self._standard("standard_exponential", exponential, size, dtype, out)

    def standard_gamma(
        self,
        shape: ArrayLike,
        size: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        """Gamma, with scale 1."""
        size = out.shape if size is None and out is not None else size
        size, own, [a] = reals("standard_gamma", size, shape=(shape, NON_NEGATIVE))

        def sample(_: Threefry, size: Shape, dtype: pw.DType) -> Tensor:
            return self._gamma(a.astype(dtype), size)

        wanted = own if dtype is None and out is None else dtype
        return self._standard("standard_gamma", sample, size, wanted, out)

    def uniform(
        self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Uniform in [low, high)."""
        size, dtype, [low, high] = reals("uniform", size, low=(low, _FINITE), high=(high, _FINITE))
        x = low + (high - low) * uniform(self.bit_generator, size, dtype)
        return select(x == high, low, x)  # Rounding can reach it.

    def normal(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Normal, with mean `loc` and standard deviation `scale`."""
        size, dtype, [center, scale] = _located("normal", size, loc, scale)
        return normal(self.bit_generator, size, dtype) * scale + center

    def lognormal(
        self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """The exponential of `normal(mean, sigma)`."""
        size, dtype, [center, scale] = reals(
            "lognormal", size, mean=(mean, None), sigma=(sigma, NON_NEGATIVE)
        )
        return (normal(self.bit_generator, size, dtype) * scale + center).exp()

    def exponential(self, scale: ArrayLike = 1.0, size: ShapeLike | None = None) -> Tensor:
        """Exponential, with mean `scale`."""
        size, dtype, [scale] = reals("exponential", size, scale=(scale, NON_NEGATIVE))
        return self._exponential(size, dtype) * scale

    def laplace(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Laplace, or double exponential."""
        size, dtype, [center, scale] = _located("laplace", size, loc, scale)
        return (self._exponential(size, dtype) - self._exponential(size, dtype)) * scale + center

    def logistic(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Logistic."""
        size, dtype, [center, scale] = _located("logistic", size, loc, scale)
        odds = self._exponential(size, dtype) / self._exponential(size, dtype)
        return odds.log() * scale + center

    def gumbel(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Gumbel, the distribution of a maximum."""
        size, dtype, [center, scale] = _located("gumbel", size, loc, scale)
        return -self._exponential(size, dtype).log() * scale + center

    def rayleigh(self, scale: ArrayLike = 1.0, size: ShapeLike | None = None) -> Tensor:
        """Rayleigh, with mode `scale`."""
        size, dtype, [scale] = reals("rayleigh", size, scale=(scale, NON_NEGATIVE))
        return (2 * self._exponential(size, dtype)).sqrt() * scale

    def weibull(self, a: ArrayLike, size: ShapeLike | None = None) -> Tensor:
        """Weibull, with shape `a` and scale 1."""
        size, dtype, [a] = reals("weibull", size, a=(a, NON_NEGATIVE))
        return select(a == 0, 0, (self._exponential(size, dtype).log() / a).exp())

    def pareto(self, a: ArrayLike, size: ShapeLike | None = None) -> Tensor:
        """Pareto of the second kind, which starts at 0."""
        size, dtype, [a] = reals("pareto", size, a=(a, POSITIVE))
        return wrap(unary(EXPM1, node(self._exponential(size, dtype) / a)))

    def power(self, a: ArrayLike, size: ShapeLike | None = None) -> Tensor:
        """In [0, 1], with a density that goes as `x ** (a - 1)`."""
        size, dtype, [exponent] = reals("power", size, a=(a, POSITIVE))
        return (-self._exponential(size, dtype) / exponent).exp()

    def triangular(
        self, left: ArrayLike, mode: Any, right: ArrayLike, size: ShapeLike | None = None
    ) -> Tensor:
        """Triangular, from `left` to `right`, with its peak at `mode`."""
        left, mode, right = map(host_or_tensor, (left, mode, right))
        faults = (left > mode) | (mode > right) | (left == right)
        size, dtype, [a, peak, b] = reals(
            "triangular", size, left=(left, None), mode=(mode, None), right=(right, None)
        )
        width = required(b - a, faults, "triangular: needs left <= mode <= right and left < right")
        x = uniform(self.bit_generator, size, dtype) * width
        rising, falling = a + (x * (peak - a)).sqrt(), b - ((width - x) * (b - peak)).sqrt()
        return select(x <= peak - a, rising, falling)

    def standard_cauchy(self, size: ShapeLike | None = None) -> Tensor:
        """Cauchy, with mode 0."""
        return self.standard_normal(size) / self.standard_normal(size)

    def gamma(
        self, shape: ArrayLike, scale: ArrayLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Gamma, with mean `shape * scale`."""
        size, _, [a, scale] = reals(
            "gamma", size, shape=(shape, NON_NEGATIVE), scale=(scale, NON_NEGATIVE)
        )
        return self._gamma(a, size) * scale

    def chisquare(self, df: ArrayLike, size: ShapeLike | None = None) -> Tensor:
        """Chi-square, with `df` degrees of freedom."""
        size, _, [df] = reals("chisquare", size, df=(df, POSITIVE))
        return 2 * self._gamma(df * 0.5, size)

    def standard_t(self, df: ArrayLike, size: ShapeLike | None = None) -> Tensor:
        """Student's t, with `df` degrees of freedom."""
        size, dtype, [df] = reals("standard_t", size, df=(df, POSITIVE))
        return normal(self.bit_generator, size, dtype) / self._mean_square(df, size).sqrt()

    def f(self, dfnum: ArrayLike, dfden: ArrayLike, size: ShapeLike | None = None) -> Tensor:
        """Fisher's F."""
        size, _, [top, bottom] = reals("f", size, dfnum=(dfnum, POSITIVE), dfden=(dfden, POSITIVE))
        return self._mean_square(top, size) / self._mean_square(bottom, size)

    def beta(self, a: ArrayLike, b: ArrayLike, size: ShapeLike | None = None) -> Tensor:
        """Beta, with mean `a / (a + b)`."""
        size, _, [a, b] = reals("beta", size, a=(a, POSITIVE), b=(b, POSITIVE))
        (x, x_decay), (y, y_decay) = self._gamma_parts(a, size), self._gamma_parts(b, size)
        return ((x / y).log() + (y_decay - x_decay)).sigmoid()

    def dirichlet(self, alpha: ArrayLike, size: ShapeLike | None = None) -> Tensor:
        """Dirichlet: the last axis has a share for each of `alpha`, and sums to 1."""
        shape, _, [a] = reals("dirichlet", None, alpha=(alpha, NON_NEGATIVE))
        if len(shape) != 1:
            raise ShapeError(f"dirichlet: alpha has to have one axis, but its shape is {shape}")
        x, decay = self._gamma_parts(a, shape_of("dirichlet", size) + shape)
        weights = x * (decay.min(-1, keepdims=True) - decay).exp()
        return weights / weights.sum(-1, keepdims=True)

    def multivariate_normal(
        self,
        mean: ArrayLike,
        cov: ArrayLike,
        size: ShapeLike | None = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
    ) -> Tensor:
        """Normal vectors, along the last axis, with this mean and covariance matrix."""
        name = "multivariate_normal"
        if check_valid not in ("warn", "raise", "ignore"):
            raise ValueError(f"{name}: check_valid has to be 'warn', 'raise' or 'ignore'")
        _, own, [matrix] = reals(name, None, cov=(cov, None))
        _, dtype, [center] = reals(name, None, mean=(mean, None))
        dtype = pw.float64 if own is pw.float64 else dtype
        if center.ndim != 1 or matrix.shape != center.shape * 2:
            raise ShapeError(
                f"{name}: mean has shape {center.shape} and cov has shape {matrix.shape}; "
                "they have to be (n,) and (n, n)"
            )
        is_known = not isinstance(host_or_tensor(cov), Tensor)
        xp: Any = np if is_known else pw
        given: Any = np.asarray(cov, np.float64) if is_known else matrix
        values, vectors = xp.linalg.eigh(given)
        # Unlike the eigenvectors, the symmetric root is the same on every device.
        root = (vectors * xp.sqrt(xp.maximum(values, 0))) @ vectors.T
        slack = tol + (tol if own is pw.float64 else 1e-5) * abs(given).max()
        faults = abs(root @ root - given) > slack
        root, message = wrap(to_node(root, dtype)), "cov is not symmetric positive-semidefinite"
        if check_valid == "warn" and is_known:
            if faults.any():
                warn(f"{name}: {message}")
        elif check_valid != "ignore":
            root = required(root, faults, f"{name}: {message}")
        return (
            normal(self.bit_generator, shape_of(name, size) + center.shape, dtype) @ root + center
        )

    def _standard(
        self,
        name: str,
        sample: Callable[[Threefry, Shape, pw.DType], Tensor],
        size: Any,
        dtype: Any,
        out: Tensor | None,
    ) -> Tensor:
        default = dtypes.working(dtypes.defaults.real) if out is None else out.dtype
        dtype = dtypes.as_dtype(default if dtype is None else dtype)
        if dtype is not pw.float32 and dtype is not pw.float64:
            raise DTypeError(f"{name}: cannot draw {dtype}; draw float32 or float64, and convert")
        if out is None:
            return sample(self.bit_generator, shape_of(name, size), dtype)
        if size is not None and shape_of(name, size) != out.shape:
            raise ShapeError(f"{name}: size is {size}, but out has shape {out.shape}")
        return deliver(name, node(sample(self.bit_generator, out.shape, dtype)), out)

    def _exponential(self, size: Shape, dtype: pw.DType) -> Tensor:
        return exponential(self.bit_generator, size, dtype)

    def _gamma_parts(self, a: Tensor, size: Shape) -> tuple[Tensor, Tensor]:
        """(x, decay) for the value `x * exp(-decay)`, which a small shape can make underflow."""
        is_small = a < 1
        d = select(is_small, a + 2 / 3, a - 1 / 3)
        x = draw(self.bit_generator, GAMMA, size, d.astype(pw.float32))
        root = 1 + x / (9 * d).sqrt()
        return d * root * root * root, select(is_small, self._exponential(size, a.dtype) / a, 0)

    def _gamma(self, a: Tensor, size: Shape) -> Tensor:
        x, decay = self._gamma_parts(a, size)
        return x * (-decay).exp()

    def _mean_square(self, df: Tensor, size: Shape) -> Tensor:
        return self._gamma(df * 0.5, size) / (df * 0.5)

    # Integers, of the default integer dtype.

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        endpoint: bool = False,
    ) -> Tensor:
        """Uniform in [low, high), or in [0, low) without `high`. `endpoint` includes the end."""
        low, high = map(_whole, (0, low) if high is None else (low, high))
        is_empty = low > high if endpoint else low >= high
        last = high if endpoint else high - 1
        dtype = dtypes.optional_dtype(dtype) or dtypes.promote(_dtype_for(low), _dtype_for(last))
        if dtype.kind not in "biu":
            raise DTypeError(f"integers: dtype has to be an integer type or bool, got {dtype}")
        smallest, largest = (0, 1) if dtype is pw.bool else dtypes.INT_RANGE[dtype]
        # Wrapping arithmetic. Where 32 bits are enough, the stream does not depend on the dtype.
        wide = pw.uint64 if dtype.itemsize == 8 else pw.uint32
        start = _unsigned(low, wide)
        got = f", got {low} and {high}" if type(low) is int and type(high) is int else ""
        start = required(start, is_empty, f"integers: low has to be below high{got}")
        for faults in (low < smallest, last > largest):
            start = required(start, faults, f"integers: the bounds have to fit {dtype}{got}")
        most = _unsigned(last, wide) - start
        shape = shape_of("integers", size, most.shape)
        if not isinstance(is_empty, Tensor) and np.all(last - low <= WORD):
            most = most.astype(pw.uint32)
        return (start + draw(self.bit_generator, UP_TO[most.dtype], shape, most)).astype(dtype)

    def binomial(self, n: ArrayLike, p: ArrayLike, size: ShapeLike | None = None) -> Tensor:
        """The successes in `n` trials, each with chance `p`."""
        n, p = host_or_tensor(n), host_or_tensor(p)
        size, _, [trials, chance] = reals("binomial", size, n=(n, COUNT), p=(p, CHANCE))
        # Its complement is taken before `p` is rounded.
        other = wrap(to_node(1.0 - p, pw.float32))
        whole = wrap(to_node(n, pw.int32))
        whole = select(trials >= 0, whole, 0)  # Keeps the check of `n`.
        return self._binomial(whole, chance, other, size).astype(dtypes.defaults.integer)

    def poisson(self, lam: ArrayLike = 1.0, size: ShapeLike | None = None) -> Tensor:
        """Poisson, with mean `lam`."""
        size, _, [mean] = reals("poisson", size, lam=(lam, COUNT))
        trials = wrap(constant(_ENDLESS, pw.float32))
        chance = mean.astype(pw.float32) * (1 / _ENDLESS)
        counts = draw(self.bit_generator, BINOMIAL, size, trials, chance)
        return counts.astype(dtypes.defaults.integer)

    def geometric(self, p: ArrayLike, size: ShapeLike | None = None) -> Tensor:
        """The trials up to and including the first success, each with chance `p`."""
        size, dtype, [p] = reals("geometric", size, p=(p, SOME_CHANCE))
        wait = self._exponential(size, dtype) / -wrap(unary(LOG1P, node(-p)))
        trials = wrap(unary(CEIL, node(wait))).maximum(1)
        integer = dtypes.defaults.integer
        message = f"geometric: a draw does not fit {integer}; p is too small"
        return required(trials.astype(integer), trials >= dtypes.INT_RANGE[integer][1], message)

    def negative_binomial(
        self, n: ArrayLike, p: ArrayLike, size: ShapeLike | None = None
    ) -> Tensor:
        """The failures before the `n`th success, of trials with chance `p`."""
        size, dtype, [n, chance] = reals(
            "negative_binomial", size, n=(n, POSITIVE), p=(p, SOME_CHANCE)
        )
        other = wrap(to_node(1.0 - host_or_tensor(p), dtype))
        return self.poisson(self._gamma(n, size) * (other / chance))

    def multinomial(self, n: ArrayLike, pvals: ArrayLike, size: ShapeLike | None = None) -> Tensor:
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
        leaves = wrap(constant(0, pw.float32, (*batch, 1 << levels)))
        leaves[..., :outcomes] = chances
        leaves[..., outcomes - 1] = wrap(to_node(left, pw.float32)).maximum(0)
        whole = select(trials >= 0, wrap(to_node(n, pw.int32)), 0)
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
        rarer = select(is_likely, complement, p).astype(pw.float32)
        counts = draw(self.bit_generator, BINOMIAL, size, n.astype(pw.float32), rarer)
        return select(is_likely, n - counts, counts)

    # Choosing and ordering.

    def bytes(self, length: int) -> builtins.bytes:
        """Random bytes, on the host."""
        return self.integers(256, size=index(length), dtype=dtypes.uint8).numpy().tobytes()

    @overload
    def choice(
        self, a: int | Tensor, size: ShapeLike | None = ..., replace: bool = ...,
        p: ArrayLike | None = ..., axis: int = ..., shuffle: bool = ...,
    ) -> Tensor: ...  # fmt: skip
    @overload
    def choice(
        self, a: ArrayLike, size: ShapeLike | None = ..., replace: bool = ...,
        p: ArrayLike | None = ..., axis: int = ..., shuffle: bool = ...,
    ) -> Any: ...  # fmt: skip
    def choice(
        self,
        a: ArrayLike,
        size: ShapeLike | None = None,
        replace: bool = True,
        p: ArrayLike | None = None,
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

    @overload
    def permutation(self, x: int | Tensor, axis: int = ...) -> Tensor: ...
    @overload
    def permutation(self, x: ArrayLike, axis: int = ...) -> Any: ...
    def permutation(self, x: ArrayLike, axis: int = 0) -> Any:
        """A copy of `x` in a random order along `axis`, or `range(x)` in a random order."""
        items = _population(x)
        if isinstance(items, int):
            return self._order((max(items, 0),))
        n = items.shape[as_axis("permutation", axis, items.shape)]
        return _take(items, self._order((n,)), axis)

    def permuted(
        self, x: ArrayLike, *, axis: int | None = None, out: Tensor | None = None
    ) -> Tensor:
        """`x` with each row along `axis` in an order of its own, or with all elements mixed."""
        x = as_tensor(x)
        if axis is None:
            mixed = self.permutation(x.reshape(x.size)).reshape(x.shape)
        else:
            axis = as_axis("permuted", axis, x.shape)
            mixed = pw.take_along_axis(x, self._order(x.shape, axis), axis=axis)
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
        return pw.argsort(draw(self.bit_generator, BITS, shape), axis=axis)

    def _distinct(self, n: int, count: int) -> Tensor:
        tries = 2 * count + 16
        if tries * _SPARSE > n:
            return self._order((n,))[:count].copy()
        # The first distinct values of a sample. The chance of too few is below 1e-30.
        values = self.integers(n, size=tries)
        order = pw.argsort(values, stable=True)
        is_repeat = pw.take(order, pw.searchsorted(pw.take(values, order), values))
        is_repeat = is_repeat != pw.arange(tries)
        return pw.take(values, pw.argsort(is_repeat, stable=True)[:count])

    def _weighted(self, n: int, shape: Shape, replace: bool, p: Any) -> Tensor:
        if (given := getattr(p, "shape", ())) != (n,):
            raise ShapeError(f"choice: p has shape {given}, but there are {n} items")
        chances = wrap(to_node(p, pw.float64 if p.dtype == pw.float64 and replace else pw.float32))
        chances = required(chances, (p < 0) | (p != p), "choice: p has a negative value or a NaN")
        slack = 1e-2 if p.dtype.itemsize == 2 else 4e-4
        chances = required(chances, abs(p.sum() - 1.0) > slack, "choice: p does not add up to 1")
        if replace:  # Sums of integers are exact, however many there are and in any order.
            ends = pw.cumsum((chances * 2.0**62).astype(pw.uint64))
            points = draw(self.bit_generator, UP_TO[pw.uint64], shape, ends[-1] - 1)
            return pw.searchsorted(ends, points, side="right")
        count = prod(shape)
        message = f"choice: p has fewer than {count} values above 0"
        chances = required(chances, (p > 0).sum() < count, message)
        # Each item arrives after an exponential wait, at a rate of its chance.
        waits = select(chances > 0, self._exponential((n,), pw.float32) / chances, np.inf)
        arrivals = pw.argsort(waits, stable=True)
        return arrivals[:count].copy().reshape(shape)


def _located(name: str, size: Any, loc: Any, scale: Any) -> tuple[Shape, pw.DType, list[Tensor]]:
    return reals(name, size, loc=(loc, None), scale=(scale, NON_NEGATIVE))


def _whole(bound: Any) -> Any:
    """A bound in a form in which taking 1 cannot wrap: an int, an array of ints, or a tensor."""
    bound = host_or_tensor(bound)
    if isinstance(bound, Tensor):
        return bound if bound.dtype.kind in "iu" else bound.astype(dtypes.defaults.integer)
    return np.frompyfunc(int, 1, 1)(bound) if np.ndim(bound) else int(bound)


def _dtype_for(bound: Any) -> pw.DType:
    integer = dtypes.default_dtype(0)
    if isinstance(bound, Tensor):
        return pw.int64 if bound.dtype.itemsize == 8 or bound.dtype is pw.uint32 else integer
    ends = (bound,) if type(bound) is int else (bound.min(initial=0), bound.max(initial=0))
    smallest, largest = dtypes.INT_RANGE[dtypes.defaults.integer]
    return integer if all(smallest <= end <= largest for end in ends) else pw.int64


def _unsigned(bound: Any, dtype: pw.DType) -> Tensor:
    if isinstance(bound, Tensor):
        return bound.astype(dtype)
    bits = bound & dtypes.INT_RANGE[dtype][1]
    return wrap(constant(bits, dtype) if type(bits) is int else to_node(bits.astype(dtype.dtype)))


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
        return pw.take(items, picks, axis=axis)
    return np.take(items, picks.numpy(), axis)


def default_rng(seed: Any = None) -> Generator:
    """A generator for a seed: an int, a sequence of ints, or None for a fresh one."""
    if isinstance(seed, Generator):
        return seed
    seed = _own_kind(seed)
    return Generator(seed if isinstance(seed, Threefry) else Threefry(seed))


class RandomState(Generator):
    """A generator with the older methods too. This module's functions are those of one."""

    def __init__(self, seed: Any = None) -> None:
        seed = _own_kind(seed)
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

    def randint(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> Tensor:
        """Uniform integers in [low, high), or in [0, low) without `high`."""
        return self.integers(low, high, size, dtype)

    def random_sample(self, size: ShapeLike | None = None) -> Tensor:
        """Uniform in [0, 1)."""
        return self.random(size)
