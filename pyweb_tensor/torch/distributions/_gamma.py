"""Distributions whose samples are made of gamma values, which come from the device's stream."""

# ruff: noqa: RUF012

import math
from functools import cache
from typing import Any

import numpy as np

import pyweb_tensor.torch as torch
from pyweb_tensor.torch._sampling import standard_gamma
from pyweb_tensor.torch.distributions import constraints
from pyweb_tensor.torch.distributions._continuous import Located
from pyweb_tensor.torch.distributions.constraints import positive, real
from pyweb_tensor.torch.distributions.distribution import (
    Distribution,
    ExponentialFamily,
    Parametric,
)
from pyweb_tensor.torch.distributions.utils import broadcast_all, log_beta

_NODES = 48
_DEPTH = 25  # The integral below ends where its integrand has fallen by this many powers of e.


@cache
def _quadrature() -> tuple[Any, Any]:
    """Gauss and Legendre's points and weights on [0, 1]."""
    points, weights = np.polynomial.legendre.leggauss(_NODES)
    return (points + 1) / 2, weights / 2


def quantile_slope(shape: Any, x: Any) -> Any:
    """How a gamma value moves with its shape, while its probability stays the same.

    That is the integral of `(log t - digamma(shape)) * density(t) / density(x)` over either tail.
    It is taken in `s = |log(t / x)|`, over the tail in which the first factor keeps its sign.
    """
    offset = x.log() - shape.digamma()
    lean = shape - x
    above = 2 * _DEPTH / ((lean**2 + 2 * _DEPTH * x).sqrt() - lean).clamp(min=1e-30)
    for _ in range(3):
        above = (x + _DEPTH + shape * above).log() - x.log()
    half = _DEPTH / 2 - lean
    below = (half + (half**2 + 2 * _DEPTH * shape).sqrt()) / shape
    end = above.where(offset > 0, -below)[..., None]
    points, weights = (x.new_tensor(values) for values in _quadrature())
    s, a, start = end * points, shape[..., None], x[..., None]
    growth = (start * s.expm1()).where(s < 1, (start.log() + s).exp() - start)
    return (weights * end * (offset[..., None] + s) * (a * s - growth + start.log()).exp()).sum(-1)


def gamma_sample(shape: Any, generator: Any = None) -> Any:
    """Standard gamma values, with gradients by implicit reparameterization."""
    x = standard_gamma(shape, generator).clamp(min=torch.finfo(shape.dtype).tiny)
    if not (shape.requires_grad and torch.is_grad_enabled()):
        return x
    fixed, wide = shape.detach(), torch.promote_types(shape.dtype, torch.float32)
    return x + (shape - fixed) * quantile_slope(fixed.to(wide), x.to(wide)).to(x.dtype)


class Gamma(Parametric, ExponentialFamily):
    """The gamma distribution, with the shape `concentration`."""

    arg_constraints = {"concentration": positive, "rate": positive}
    support, has_rsample = constraints.nonnegative, True
    concentration: Any
    rate: Any

    def __init__(self, concentration: Any, rate: Any, validate_args: bool | None = None) -> None:
        self._set(validate_args, concentration=concentration, rate=rate)

    @property
    def mean(self) -> Any:
        return self.concentration / self.rate

    @property
    def mode(self) -> Any:
        return ((self.concentration - 1) / self.rate).clamp(min=0)

    @property
    def variance(self) -> Any:
        return self.concentration / self.rate**2

    def rsample(self, sample_shape: Any = ()) -> Any:
        x = gamma_sample(self.concentration.expand(self._extended_shape(sample_shape))) / self.rate
        return x.clamp(min=torch.finfo(x.dtype).tiny)

    def log_prob(self, value: Any) -> Any:
        a, x = self.concentration, self._checked(torch.as_tensor(value, dtype=self.rate.dtype))
        return a * self.rate.log() + torch.xlogy(a - 1, x) - self.rate * x - a.lgamma()

    def cdf(self, value: Any) -> Any:
        return torch.special.gammainc(self.concentration, self.rate * self._checked(value))

    def entropy(self) -> Any:
        a = self.concentration
        return a + a.lgamma() + (1 - a) * a.digamma() - self.rate.log()


class Chi2(Gamma):
    """The sum of `df` squared normal values."""

    df: Any

    def __init__(self, df: Any, validate_args: bool | None = None) -> None:
        self._set(validate_args, df=df)

    arg_constraints = {"df": positive}
    concentration = property(lambda self: self.df / 2, doc="Half of `df`.")
    rate = property(lambda self: torch.full_like(self.df, 0.5), doc="Always 0.5.")


class Dirichlet(Parametric, ExponentialFamily):
    """Shares that add up to 1."""

    arg_constraints = {"concentration": constraints.independent(positive, 1)}
    support, has_rsample = constraints.simplex, True

    def __init__(self, concentration: Any, validate_args: bool | None = None) -> None:
        if concentration.ndim < 1:
            raise ValueError("Dirichlet: concentration needs at least one dimension")
        self.concentration = concentration
        Distribution.__init__(
            self, concentration.shape[:-1], concentration.shape[-1:], validate_args
        )

    @property
    def mean(self) -> Any:
        return self.concentration / self.concentration.sum(-1, True)

    @property
    def mode(self) -> Any:
        excess = (self.concentration - 1).clamp(min=0)
        first = torch.arange(excess.shape[-1], device=excess.device) == 0
        excess = excess + (first & (self.concentration < 1).all(-1, True))
        return excess / excess.sum(-1, True)

    @property
    def variance(self) -> Any:
        total = self.concentration.sum(-1, True)
        return self.mean * (total - self.concentration) / total / (total + 1)

    def rsample(self, sample_shape: Any = ()) -> Any:
        """In logarithms, since gamma values of a small shape underflow."""
        a = self.concentration.expand(self._extended_shape(sample_shape))
        logs = gamma_sample(a + 1).log() - self._blank(sample_shape, a).exponential_() / a
        limits = torch.finfo(a.dtype)
        return logs.softmax(-1).clamp(limits.tiny, 1 - limits.eps / 2)

    def _log_volume(self) -> Any:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    def _mean_logs(self) -> Any:
        return self.concentration.digamma() - self.concentration.sum(-1, True).digamma()

    def log_prob(self, value: Any) -> Any:
        return (
            torch.xlogy(self.concentration - 1, self._checked(value)).sum(-1) - self._log_volume()
        )

    def entropy(self) -> Any:
        return self._log_volume() - ((self.concentration - 1) * self._mean_logs()).sum(-1)


class Beta(Parametric, ExponentialFamily):
    """The first of two shares."""

    arg_constraints = {"concentration1": positive, "concentration0": positive}
    support, has_rsample = constraints.unit_interval, True
    concentration1: Any
    concentration0: Any

    def __init__(
        self, concentration1: Any, concentration0: Any, validate_args: bool | None = None
    ) -> None:
        self._set(validate_args, concentration1=concentration1, concentration0=concentration0)

    @property
    def _dirichlet(self) -> Dirichlet:
        return Dirichlet(torch.stack([self.concentration1, self.concentration0], -1), False)

    @property
    def mean(self) -> Any:
        return self._dirichlet.mean[..., 0]

    @property
    def mode(self) -> Any:
        return self._dirichlet.mode[..., 0]

    @property
    def variance(self) -> Any:
        return self._dirichlet.variance[..., 0]

    def rsample(self, sample_shape: Any = ()) -> Any:
        return self._dirichlet.rsample(sample_shape)[..., 0]

    def log_prob(self, value: Any) -> Any:
        x = self._checked(value)
        return self._dirichlet.log_prob(torch.stack([x, 1 - x], -1))

    def entropy(self) -> Any:
        return self._dirichlet.entropy()


def _mean_square(df: Any, shape: Any) -> Any:
    """Of `df` normal values."""
    return gamma_sample(df.expand(shape) / 2) / (df / 2)


class StudentT(Located):
    """Student's t distribution, with `df` degrees of freedom."""

    arg_constraints = {"df": positive, "loc": real, "scale": positive}
    df: Any

    def __init__(
        self, df: Any, loc: Any = 0.0, scale: Any = 1.0, validate_args: bool | None = None
    ) -> None:
        self._set(validate_args, df=df, loc=loc, scale=scale)

    @property
    def mean(self) -> Any:
        return self.loc.where(self.df > 1, math.nan)

    @property
    def variance(self) -> Any:
        finite = self.scale**2 * self.df / (self.df - 2).where(self.df > 2, 1)
        return finite.where(self.df > 2, math.inf).where(self.df > 1, math.nan)

    def rsample(self, sample_shape: Any = ()) -> Any:
        noise = self._blank(sample_shape, self.df).normal_()
        return self.loc + self.scale * noise * _mean_square(self.df, noise.shape).rsqrt()

    def _log_width(self) -> Any:
        return (self.scale * self.df.sqrt()).log() + log_beta(*broadcast_all(self.df / 2, 0.5))

    def log_prob(self, value: Any) -> Any:
        return (self._standard(value) ** 2 / self.df).log1p() * (
            self.df + 1
        ) / -2 - self._log_width()

    def entropy(self) -> Any:
        half = self.df / 2
        return self._log_width() + (half + 0.5) * ((half + 0.5).digamma() - half.digamma())


class FisherSnedecor(Parametric):
    """The F distribution: a ratio of two mean squares."""

    arg_constraints = {"df1": positive, "df2": positive}
    support, has_rsample = positive, True
    df1: Any
    df2: Any

    def __init__(self, df1: Any, df2: Any, validate_args: bool | None = None) -> None:
        self._set(validate_args, df1=df1, df2=df2)

    @property
    def mean(self) -> Any:
        return self.df2 / (self.df2 - 2).where(self.df2 > 2, math.nan)

    @property
    def mode(self) -> Any:
        return (self.df1 - 2).where(self.df1 > 2, math.nan) / self.df1 * self.df2 / (self.df2 + 2)

    @property
    def variance(self) -> Any:
        spread = (self.df1 + self.df2 - 2) / (self.df2 - 4).where(self.df2 > 4, math.nan)
        return 2 * self.mean**2 * spread / self.df1

    def rsample(self, sample_shape: Any = ()) -> Any:
        shape = self._extended_shape(sample_shape)
        ratio = _mean_square(self.df1, shape) / _mean_square(self.df2, shape)
        return ratio.clamp(min=torch.finfo(ratio.dtype).tiny)

    def log_prob(self, value: Any) -> Any:
        a, b, x = self.df1 / 2, self.df2 / 2, self._checked(value)
        odds = x * a / b
        return a * odds.log() - (a + b) * odds.log1p() - x.log() - log_beta(a, b)
