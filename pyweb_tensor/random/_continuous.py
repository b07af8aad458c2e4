"""Distributions of real numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.dtypes import DType, float32, float64
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError, warn
from pyweb_tensor._src.graph.functions.elementwise import unary
from pyweb_tensor._src.graph.namespace import namespace
from pyweb_tensor._src.graph.primitives.elementwise import EXPM1
from pyweb_tensor._src.graph.primitives.random import GAMMA
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.tensor.handle import node, to_node
from pyweb_tensor._src.tensor.tensor import Tensor, deliver, wrap
from pyweb_tensor.random._streams import (
    NON_NEGATIVE,
    POSITIVE,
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

_FINITE = Rule("finite", lambda x: x - x != 0)


class Continuous:
    """Parameters broadcast to `size`. A result has the default float dtype, or a parameter's."""

    bit_generator: Threefry

    def random(self, size: Any = None, dtype: Any = None, out: Tensor | None = None) -> Tensor:
        """Uniform in [0, 1)."""
        return self._standard("random", uniform, size, dtype, out)

    def standard_normal(
        self, size: Any = None, dtype: Any = None, out: Tensor | None = None
    ) -> Tensor:
        """Normal, with mean 0 and variance 1."""
        return self._standard("standard_normal", normal, size, dtype, out)

    def standard_exponential(
        self, size: Any = None, dtype: Any = None, *, out: Tensor | None = None
    ) -> Tensor:
        """Exponential, with mean 1."""
        return self._standard("standard_exponential", exponential, size, dtype, out)

    def standard_gamma(
        self, shape: Any, size: Any = None, dtype: Any = None, out: Tensor | None = None
    ) -> Tensor:
        """Gamma, with scale 1."""
        size = out.shape if size is None and out is not None else size
        size, own, [a] = reals("standard_gamma", size, shape=(shape, NON_NEGATIVE))

        def sample(_: Threefry, size: Shape, dtype: DType) -> Tensor:
            return self._gamma(a.astype(dtype), size)

        wanted = own if dtype is None and out is None else dtype
        return self._standard("standard_gamma", sample, size, wanted, out)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Tensor:
        """Uniform in [low, high)."""
        size, dtype, [low, high] = reals("uniform", size, low=(low, _FINITE), high=(high, _FINITE))
        x = low + (high - low) * uniform(self.bit_generator, size, dtype)
        return select(x == high, low, x)  # Rounding can reach it.

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Tensor:
        """Normal, with mean `loc` and standard deviation `scale`."""
        size, dtype, [center, spread] = _located("normal", size, loc, scale)
        return normal(self.bit_generator, size, dtype) * spread + center

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Tensor:
        """The exponential of `normal(mean, sigma)`."""
        size, dtype, [center, spread] = reals(
            "lognormal", size, mean=(mean, None), sigma=(sigma, NON_NEGATIVE)
        )
        return (normal(self.bit_generator, size, dtype) * spread + center).exp()

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Tensor:
        """Exponential, with mean `scale`."""
        size, dtype, [spread] = reals("exponential", size, scale=(scale, NON_NEGATIVE))
        return self._exponential(size, dtype) * spread

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Tensor:
        """Laplace, or double exponential."""
        size, dtype, [center, spread] = _located("laplace", size, loc, scale)
        return (self._exponential(size, dtype) - self._exponential(size, dtype)) * spread + center

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Tensor:
        """Logistic."""
        size, dtype, [center, spread] = _located("logistic", size, loc, scale)
        odds = self._exponential(size, dtype) / self._exponential(size, dtype)
        return odds.log() * spread + center

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Tensor:
        """Gumbel, the distribution of a maximum."""
        size, dtype, [center, spread] = _located("gumbel", size, loc, scale)
        return -self._exponential(size, dtype).log() * spread + center

    def rayleigh(self, scale: Any = 1.0, size: Any = None) -> Tensor:
        """Rayleigh, with mode `scale`."""
        size, dtype, [spread] = reals("rayleigh", size, scale=(scale, NON_NEGATIVE))
        return (2 * self._exponential(size, dtype)).sqrt() * spread

    def weibull(self, a: Any, size: Any = None) -> Tensor:
        """Weibull, with shape `a` and scale 1."""
        size, dtype, [a] = reals("weibull", size, a=(a, NON_NEGATIVE))
        return select(a == 0, 0, (self._exponential(size, dtype).log() / a).exp())

    def pareto(self, a: Any, size: Any = None) -> Tensor:
        """Pareto of the second kind, which starts at 0."""
        size, dtype, [a] = reals("pareto", size, a=(a, POSITIVE))
        return wrap(unary(EXPM1, node(self._exponential(size, dtype) / a)))

    def power(self, a: Any, size: Any = None) -> Tensor:
        """In [0, 1], with a density that goes as `x ** (a - 1)`."""
        size, dtype, [exponent] = reals("power", size, a=(a, POSITIVE))
        return (-self._exponential(size, dtype) / exponent).exp()

    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> Tensor:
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

    def standard_cauchy(self, size: Any = None) -> Tensor:
        """Cauchy, with mode 0."""
        return self.standard_normal(size) / self.standard_normal(size)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Tensor:
        """Gamma, with mean `shape * scale`."""
        size, _, [a, spread] = reals(
            "gamma", size, shape=(shape, NON_NEGATIVE), scale=(scale, NON_NEGATIVE)
        )
        return self._gamma(a, size) * spread

    def chisquare(self, df: Any, size: Any = None) -> Tensor:
        """Chi-square, with `df` degrees of freedom."""
        size, _, [df] = reals("chisquare", size, df=(df, POSITIVE))
        return 2 * self._gamma(df * 0.5, size)

    def standard_t(self, df: Any, size: Any = None) -> Tensor:
        """Student's t, with `df` degrees of freedom."""
        size, dtype, [df] = reals("standard_t", size, df=(df, POSITIVE))
        return normal(self.bit_generator, size, dtype) / self._mean_square(df, size).sqrt()

    def f(self, dfnum: Any, dfden: Any, size: Any = None) -> Tensor:
        """Fisher's F."""
        size, _, [top, bottom] = reals("f", size, dfnum=(dfnum, POSITIVE), dfden=(dfden, POSITIVE))
        return self._mean_square(top, size) / self._mean_square(bottom, size)

    def beta(self, a: Any, b: Any, size: Any = None) -> Tensor:
        """Beta, with mean `a / (a + b)`."""
        size, _, [a, b] = reals("beta", size, a=(a, POSITIVE), b=(b, POSITIVE))
        (x, x_decay), (y, y_decay) = self._gamma_parts(a, size), self._gamma_parts(b, size)
        return ((x / y).log() + (y_decay - x_decay)).sigmoid()

    def dirichlet(self, alpha: Any, size: Any = None) -> Tensor:
        """Dirichlet: the last axis has a share for each of `alpha`, and sums to 1."""
        shape, _, [a] = reals("dirichlet", None, alpha=(alpha, NON_NEGATIVE))
        if len(shape) != 1:
            raise ShapeError(f"dirichlet: alpha has to have one axis, but its shape is {shape}")
        x, decay = self._gamma_parts(a, shape_of("dirichlet", size) + shape)
        weights = x * (decay.min(-1, keepdims=True) - decay).exp()
        return weights / weights.sum(-1, keepdims=True)

    def multivariate_normal(
        self, mean: Any, cov: Any, size: Any = None, check_valid: str = "warn", tol: float = 1e-8
    ) -> Tensor:
        """Normal vectors, along the last axis, with this mean and covariance matrix."""
        name = "multivariate_normal"
        if check_valid not in ("warn", "raise", "ignore"):
            raise ValueError(f"{name}: check_valid has to be 'warn', 'raise' or 'ignore'")
        _, own, [matrix] = reals(name, None, cov=(cov, None))
        _, dtype, [center] = reals(name, None, mean=(mean, None))
        dtype = float64 if own is float64 else dtype
        if center.ndim != 1 or matrix.shape != center.shape * 2:
            raise ShapeError(
                f"{name}: mean has shape {center.shape} and cov has shape {matrix.shape}; "
                "they have to be (n,) and (n, n)"
            )
        is_known = not isinstance(host_or_tensor(cov), Tensor)
        xp, cov = (np, np.asarray(cov, np.float64)) if is_known else (namespace(), matrix)
        values, vectors = xp.linalg.eigh(cov)
        # Unlike the eigenvectors, the symmetric root is the same on every device.
        root = (vectors * xp.sqrt(xp.maximum(values, 0))) @ vectors.T
        slack = tol + (tol if own is float64 else 1e-5) * abs(cov).max()
        faults = abs(root @ root - cov) > slack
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
        sample: Callable[[Threefry, Shape, DType], Tensor],
        size: Any,
        dtype: Any,
        out: Tensor | None,
    ) -> Tensor:
        default = dtypes.working(dtypes.defaults.real) if out is None else out.dtype
        dtype = dtypes.as_dtype(default if dtype is None else dtype)
        if dtype is not float32 and dtype is not float64:
            raise DTypeError(f"{name}: cannot draw {dtype}; draw float32 or float64, and convert")
        if out is None:
            return sample(self.bit_generator, shape_of(name, size), dtype)
        if size is not None and shape_of(name, size) != out.shape:
            raise ShapeError(f"{name}: size is {size}, but out has shape {out.shape}")
        return deliver(name, node(sample(self.bit_generator, out.shape, dtype)), out)

    def _exponential(self, size: Shape, dtype: DType) -> Tensor:
        return exponential(self.bit_generator, size, dtype)

    def _gamma_parts(self, a: Tensor, size: Shape) -> tuple[Tensor, Tensor]:
        """(x, decay) for the value `x * exp(-decay)`, which a small shape can make underflow."""
        is_small = a < 1
        d = select(is_small, a + 2 / 3, a - 1 / 3)
        x = draw(self.bit_generator, GAMMA, size, d.astype(float32))
        root = 1 + x / (9 * d).sqrt()
        return d * root * root * root, select(is_small, self._exponential(size, a.dtype) / a, 0)

    def _gamma(self, a: Tensor, size: Shape) -> Tensor:
        x, decay = self._gamma_parts(a, size)
        return x * (-decay).exp()

    def _mean_square(self, df: Tensor, size: Shape) -> Tensor:
        return self._gamma(df * 0.5, size) / (df * 0.5)


def _located(name: str, size: Any, loc: Any, scale: Any) -> tuple[Shape, DType, list[Tensor]]:
    return reals(name, size, loc=(loc, None), scale=(scale, NON_NEGATIVE))
