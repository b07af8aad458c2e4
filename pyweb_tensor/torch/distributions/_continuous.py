"""Distributions of one real number, whose samples are formulas of uniform or normal noise."""

# ruff: noqa: RUF012

import math
from typing import Any

import pyweb_tensor.torch as torch
from pyweb_tensor.torch.distributions import constraints
from pyweb_tensor.torch.distributions.constraints import nonnegative, positive, real
from pyweb_tensor.torch.distributions.distribution import Chances, ExponentialFamily, Parametric
from pyweb_tensor.torch.distributions.utils import clamp_probs, softplus

LOG_ROOT_2_PI = math.log(2 * math.pi) / 2
_TRIES = 24  # Each succeeds with a chance over 0.65, so all fail for one value in 10**11.


class Located(Parametric):
    """One with a location and a scale, that is symmetric about the location."""

    arg_constraints = {"loc": real, "scale": positive}
    support, has_rsample = real, True
    loc: Any
    scale: Any

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        self._set(validate_args, loc=loc, scale=scale)

    @property
    def mean(self) -> Any:
        return self.loc

    @property
    def mode(self) -> Any:
        return self.loc

    def _standard(self, value: Any) -> Any:
        return (self._checked(value) - self.loc) / self.scale


class Normal(Located, ExponentialFamily):
    """The normal distribution."""

    @property
    def stddev(self) -> Any:
        return self.scale

    @property
    def variance(self) -> Any:
        return self.scale**2

    def rsample(self, sample_shape: Any = ()) -> Any:
        return self.loc + self.scale * self._blank(sample_shape, self.loc).normal_()

    def log_prob(self, value: Any) -> Any:
        return self._standard(value) ** 2 / -2 - self.scale.log() - LOG_ROOT_2_PI

    def cdf(self, value: Any) -> Any:
        return torch.special.ndtr(self._standard(value))

    def icdf(self, value: Any) -> Any:
        return self.loc + self.scale * math.sqrt(2) * torch.erfinv(2 * value - 1)

    def entropy(self) -> Any:
        return self.scale.log() + (LOG_ROOT_2_PI + 0.5)


class Cauchy(Located):
    """The Cauchy distribution, which has no mean."""

    @property
    def mean(self) -> Any:
        return torch.full_like(self.loc, math.nan)

    @property
    def variance(self) -> Any:
        return torch.full_like(self.loc, math.inf)

    def rsample(self, sample_shape: Any = ()) -> Any:
        return self.loc + self.scale * self._blank(sample_shape, self.loc).cauchy_()

    def log_prob(self, value: Any) -> Any:
        return -(self._standard(value) ** 2).log1p() - (math.pi * self.scale).log()

    def cdf(self, value: Any) -> Any:
        return self._standard(value).atan() / math.pi + 0.5

    def icdf(self, value: Any) -> Any:
        return self.loc + self.scale * torch.tan(math.pi * (value - 0.5))

    def entropy(self) -> Any:
        return (4 * math.pi * self.scale).log()


class Laplace(Located):
    """The double exponential distribution."""

    @property
    def variance(self) -> Any:
        return 2 * self.scale**2

    def _at(self, signed: Any) -> Any:
        """The quantile, for a probability that is stretched to run from -1 to 1."""
        return self.loc - self.scale * signed.sign() * (-signed.abs()).log1p()

    def rsample(self, sample_shape: Any = ()) -> Any:
        eps = torch.finfo(self.loc.dtype).eps
        return self._at(self._blank(sample_shape, self.loc).uniform_(eps - 1, 1))

    def log_prob(self, value: Any) -> Any:
        return -self._standard(value).abs() - (2 * self.scale).log()

    def cdf(self, value: Any) -> Any:
        z = self._standard(value)
        return (1 - z.sign() * (-z.abs()).expm1()) / 2

    def icdf(self, value: Any) -> Any:
        return self._at(2 * value - 1)

    def entropy(self) -> Any:
        return 1 + (2 * self.scale).log()


class ByQuantile(Parametric):
    """One whose samples are the quantiles of uniform noise."""

    has_rsample = True

    def rsample(self, sample_shape: Any = ()) -> Any:
        like = getattr(self, next(iter(self.arg_constraints)))
        return self.icdf(self._blank(sample_shape, like).uniform_())


class Uniform(ByQuantile):
    """Uniform from `low` to below `high`."""

    low: Any
    high: Any

    def __init__(self, low: Any, high: Any, validate_args: bool | None = None) -> None:
        self._set(validate_args, low=low, high=high)

    @property
    def arg_constraints(self) -> Any:
        return {"low": constraints.less_than(self.high), "high": constraints.greater_than(self.low)}

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        """The constraint that its samples meet."""
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Any:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Any:
        return self.high * math.nan

    @property
    def variance(self) -> Any:
        return (self.high - self.low) ** 2 / 12

    def log_prob(self, value: Any) -> Any:
        is_inside = (self.low <= self._checked(value)) & (self.high > value)
        return is_inside.to(self.low.dtype).log() - self.entropy()

    def cdf(self, value: Any) -> Any:
        return ((self._checked(value) - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Any) -> Any:
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Any:
        return (self.high - self.low).log()


class Exponential(Parametric, ExponentialFamily):
    """The wait for an event that comes at a steady `rate`."""

    arg_constraints = {"rate": positive}
    support, has_rsample = nonnegative, True
    rate: Any

    def __init__(self, rate: Any, validate_args: bool | None = None) -> None:
        self._set(validate_args, rate=rate)

    @property
    def mean(self) -> Any:
        return 1 / self.rate

    @property
    def mode(self) -> Any:
        return torch.zeros_like(self.rate)

    @property
    def variance(self) -> Any:
        return self.rate**-2

    def rsample(self, sample_shape: Any = ()) -> Any:
        return self._blank(sample_shape, self.rate).exponential_() / self.rate

    def log_prob(self, value: Any) -> Any:
        return self.rate.log() - self.rate * self._checked(value)

    def cdf(self, value: Any) -> Any:
        return -(-self.rate * self._checked(value)).expm1()

    def icdf(self, value: Any) -> Any:
        return -torch.log1p(-value) / self.rate

    def entropy(self) -> Any:
        return 1 - self.rate.log()


class GeneralizedPareto(ByQuantile):
    """The law of excesses over a threshold. With a `concentration` of 0 it is exponential."""

    arg_constraints = {"loc": real, "scale": positive, "concentration": real}
    loc: Any
    scale: Any
    concentration: Any

    def __init__(
        self, loc: Any, scale: Any, concentration: Any, validate_args: bool | None = None
    ) -> None:
        self._set(validate_args, loc=loc, scale=scale, concentration=concentration)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        """The constraint that its samples meet."""
        end = self.loc - self.scale / self.concentration
        return constraints.interval(self.loc, end.where(self.concentration < 0, math.inf))

    @property
    def mean(self) -> Any:
        shape = self.concentration
        return (self.loc + self.scale / (1 - shape)).where(shape < 1, math.nan)

    @property
    def mode(self) -> Any:
        return self.loc

    @property
    def variance(self) -> Any:
        shape = self.concentration
        return ((self.scale / (1 - shape)) ** 2 / (1 - 2 * shape)).where(shape < 0.5, math.nan)

    def _bent(self, bend: Any, x: Any) -> Any:
        """`bend(concentration * x) / concentration`, whose limit at 0 is `x`."""
        is_flat = self.concentration.abs() < 1e-8
        shape = self.concentration.masked_fill(is_flat, 1)
        return x.where(is_flat, bend(shape * x) / shape)

    def log_survival_function(self, value: Any) -> Any:
        """The logarithm of the probability of a larger value."""
        return -self._bent(torch.log1p, (self._checked(value) - self.loc) / self.scale)

    def log_prob(self, value: Any) -> Any:
        return (1 + self.concentration) * self.log_survival_function(value) - self.scale.log()

    def cdf(self, value: Any) -> Any:
        return -self.log_survival_function(value).expm1()

    def log_cdf(self, value: Any) -> Any:
        """The logarithm of `cdf`."""
        return self.cdf(value).log()

    def icdf(self, value: Any) -> Any:
        return self.loc + self.scale * self._bent(torch.expm1, -torch.log1p(-value))

    def entropy(self) -> Any:
        return self.scale.log() + self.concentration + 1


class ContinuousBernoulli(Chances, ByQuantile, ExponentialFamily):
    """On [0, 1], with a density in proportion to `probs**x * (1 - probs)**(1 - x)`.

    Near even odds it uses series, over a wider range than `lims`, which it ignores.
    """

    arg_constraints = {"probs": constraints.unit_interval, "logits": real}
    support = constraints.unit_interval

    def __init__(
        self,
        probs: Any = None,
        logits: Any = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._set(validate_args, **self._either(probs, logits))
        if probs is not None:
            self.probs = clamp_probs(self.probs)

    def _by_odds(self, formula: Any, near_even: Any, width: float = 0.1) -> Any:
        is_near = self.logits.abs() < width
        return near_even.where(is_near, formula(self.logits.masked_fill(is_near, 1)))

    @property
    def mean(self) -> Any:
        series = 0.5 + self.logits / 12 - self.logits**3 / 720
        return self._by_odds(lambda t: 0.5 + 0.5 / (t / 2).tanh() - 1 / t, series)

    @property
    def variance(self) -> Any:
        series = 1 / 12 - self.logits**2 / 240 + self.logits**4 / 6048
        return self._by_odds(lambda t: t**-2 - 0.25 / (t / 2).sinh() ** 2, series)

    def _unchecked_log_prob(self, value: Any) -> Any:
        series = math.log(2) + self.logits**2 / 12 - self.logits**4 * (7 / 1440)
        factor = self._by_odds(lambda t: (t / (t / 2).tanh()).log(), series)
        return value * self.logits - softplus(self.logits) + factor

    def log_prob(self, value: Any) -> Any:
        return self._unchecked_log_prob(self._checked(value))

    def cdf(self, value: Any) -> Any:
        x = self._checked(value).clamp(0, 1)
        series = x + self.logits * x * (x - 1) / 2
        return self._by_odds(lambda t: (t * x).expm1() / t.expm1(), series, 1e-4)

    def icdf(self, value: Any) -> Any:
        series = value + self.logits * value * (1 - value) / 2
        return self._by_odds(lambda t: (value * t.expm1()).log1p() / t, series, 1e-4)

    def entropy(self) -> Any:
        return -self._unchecked_log_prob(self.mean)


class VonMises(Parametric):
    """Angles from -pi to pi, around `loc`. Its `variance` is the circular one."""

    arg_constraints = {"loc": real, "concentration": positive}
    support = real
    loc: Any
    concentration: Any

    def __init__(self, loc: Any, concentration: Any, validate_args: bool | None = None) -> None:
        self._set(validate_args, loc=loc, concentration=concentration)

    @property
    def mean(self) -> Any:
        return self.loc

    mode = mean

    @property
    def variance(self) -> Any:
        return 1 - torch.special.i1e(self.concentration) / torch.special.i0e(self.concentration)

    def log_prob(self, value: Any) -> Any:
        height = self.concentration * ((self._checked(value) - self.loc).cos() - 1)
        return height - (2 * math.pi * torch.special.i0e(self.concentration)).log()

    def sample(self, sample_shape: Any = ()) -> Any:
        """Best and Fisher's rejection from a wrapped Cauchy, with all tries made at once."""
        kappa, loc = self.concentration.detach(), self.loc.detach()
        gap = (1 + 1 / (torch.hypot(2 * kappa, torch.ones_like(kappa)) + 2 * kappa)) / 2
        noise, chance = (self._blank((_TRIES, *sample_shape), loc).uniform_() for _ in range(2))
        # In half angles, which keep their digits however large the concentration is.
        slope = (math.pi * (noise - 0.5)).tan() * (gap / (gap + 2 * kappa)).sqrt()
        cost = gap + 2 * kappa * slope**2 / (1 + slope**2)
        first = (chance <= cost * (1 - cost).exp()).int().argmax(0, keepdim=True)
        return (loc + 2 * slope.gather(0, first)[0].atan() + math.pi) % (2 * math.pi) - math.pi
