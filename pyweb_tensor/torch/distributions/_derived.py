"""Named distributions that are transforms of simpler ones."""

# ruff: noqa: RUF012

import math
from typing import Any

import pyweb_tensor.torch as torch
from pyweb_tensor.torch.distributions import constraints
from pyweb_tensor.torch.distributions._composed import TransformedDistribution
from pyweb_tensor.torch.distributions._continuous import Cauchy, Exponential, Normal, Uniform
from pyweb_tensor.torch.distributions._discrete import BINARY, CATEGORIES, Categories
from pyweb_tensor.torch.distributions._gamma import Gamma
from pyweb_tensor.torch.distributions.constraints import positive, real
from pyweb_tensor.torch.distributions.distribution import Chances
from pyweb_tensor.torch.distributions.transforms import (
    AbsTransform,
    AffineTransform,
    ExpTransform,
    PowerTransform,
    SigmoidTransform,
    StickBreakingTransform,
)
from pyweb_tensor.torch.distributions.utils import (
    broadcast_all,
    clamp_probs,
    euler_constant,
    log_beta,
    probs_to_logits,
    softplus,
)


def _of_base(name: str) -> Any:
    """A parameter that the base distribution holds."""
    return property(lambda self: getattr(self.base_dist, name), doc=f"The base's `{name}`.")


class LogNormal(TransformedDistribution):
    """The exponential of a normal value."""

    arg_constraints, support = Normal.arg_constraints, positive
    loc, scale = _of_base("loc"), _of_base("scale")

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        super().__init__(Normal(loc, scale, False), ExpTransform(), validate_args)

    @property
    def mean(self) -> Any:
        return (self.loc + self.scale**2 / 2).exp()

    @property
    def mode(self) -> Any:
        return (self.loc - self.scale**2).exp()

    @property
    def variance(self) -> Any:
        return (self.scale**2).expm1() * self.mean**2

    def entropy(self) -> Any:
        return self.base_dist.entropy() + self.loc


class LogisticNormal(TransformedDistribution):
    """Shares that normal values break off a stick."""

    arg_constraints, support = Normal.arg_constraints, constraints.simplex
    loc = property(lambda self: self.base_dist.base_dist.loc, doc="The normal values' mean.")
    scale = property(lambda self: self.base_dist.base_dist.scale, doc="Their standard deviation.")

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        base = Normal(loc, scale, False)
        base = base if base.batch_shape else base.expand((1,))
        super().__init__(base, StickBreakingTransform(), validate_args)


class _Half(TransformedDistribution):
    """The absolute value of one that is symmetric about 0."""

    arg_constraints, support = {"scale": positive}, constraints.nonnegative
    scale = _of_base("scale")
    _whole: Any

    def __init__(self, scale: Any, validate_args: bool | None = None) -> None:
        super().__init__(self._whole(0, scale, False), AbsTransform(), validate_args)

    @property
    def mode(self) -> Any:
        return torch.zeros_like(self.scale)

    def log_prob(self, value: Any) -> Any:
        x = self._checked(value)
        return (self.base_dist.log_prob(x) + math.log(2)).where(x >= 0, -math.inf)

    def cdf(self, value: Any) -> Any:
        return 2 * self.base_dist.cdf(self._checked(value)) - 1

    def icdf(self, value: Any) -> Any:
        return self.base_dist.icdf((value + 1) / 2)

    def entropy(self) -> Any:
        return self.base_dist.entropy() - math.log(2)


class HalfNormal(_Half):
    """The absolute value of a normal one."""

    _whole = Normal

    @property
    def mean(self) -> Any:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def variance(self) -> Any:
        return self.scale**2 * (1 - 2 / math.pi)


class HalfCauchy(_Half):
    """The absolute value of a Cauchy one."""

    _whole = Cauchy

    @property
    def mean(self) -> Any:
        return self.base_dist.variance

    variance = mean


class Gumbel(TransformedDistribution):
    """The law of maxima."""

    arg_constraints, support = Normal.arg_constraints, real

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        limits = torch.finfo(self.loc.dtype)
        base = Uniform(torch.full_like(self.loc, limits.tiny), 1 - limits.eps, False)
        log = ExpTransform().inv
        steps = [log, AffineTransform(0, -1), log, AffineTransform(self.loc, -self.scale)]
        super().__init__(base, steps, validate_args)

    @property
    def mean(self) -> Any:
        return self.loc + self.scale * euler_constant

    @property
    def mode(self) -> Any:
        return self.loc

    @property
    def variance(self) -> Any:
        return (math.pi * self.scale) ** 2 / 6

    def log_prob(self, value: Any) -> Any:
        z = (self.loc - self._checked(value)) / self.scale
        return z - z.exp() - self.scale.log()

    def entropy(self) -> Any:
        return self.scale.log() + (1 + euler_constant)


class Pareto(TransformedDistribution):
    """A power law from `scale` upwards."""

    arg_constraints = {"alpha": positive, "scale": positive}

    def __init__(self, scale: Any, alpha: Any, validate_args: bool | None = None) -> None:
        self.scale, self.alpha = broadcast_all(scale, alpha)
        steps = [ExpTransform(), AffineTransform(0, self.scale)]
        super().__init__(Exponential(self.alpha, False), steps, validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        """The constraint that its samples meet."""
        return constraints.greater_than_eq(self.scale)

    @property
    def mean(self) -> Any:
        return self.scale * self.alpha / (self.alpha - 1).clamp(min=0)

    @property
    def mode(self) -> Any:
        return self.scale

    @property
    def variance(self) -> Any:
        return self.mean**2 / (self.alpha * (self.alpha - 2).clamp(min=0))

    def entropy(self) -> Any:
        return (self.scale / self.alpha).log() + 1 / self.alpha + 1


class Weibull(TransformedDistribution):
    """The law of lifetimes, whose hazard is a power of the age."""

    arg_constraints, support = {"scale": positive, "concentration": positive}, positive

    def __init__(self, scale: Any, concentration: Any, validate_args: bool | None = None) -> None:
        self.scale, self.concentration = broadcast_all(scale, concentration)
        steps = [PowerTransform(1 / self.concentration), AffineTransform(0, self.scale)]
        super().__init__(Exponential(torch.ones_like(self.scale), False), steps, validate_args)

    def _moment(self, n: int) -> Any:
        return self.scale**n * (1 + n / self.concentration).lgamma().exp()

    @property
    def mean(self) -> Any:
        return self._moment(1)

    @property
    def mode(self) -> Any:
        return self.scale * (1 - 1 / self.concentration) ** (1 / self.concentration)

    @property
    def variance(self) -> Any:
        return self._moment(2) - self.mean**2

    def entropy(self) -> Any:
        k = self.concentration
        return euler_constant * (1 - 1 / k) + (self.scale / k).log() + 1


class Kumaraswamy(TransformedDistribution):
    """On [0, 1], like `Beta` but with a closed `cdf`."""

    arg_constraints = {"concentration1": positive, "concentration0": positive}
    support = constraints.unit_interval

    def __init__(
        self, concentration1: Any, concentration0: Any, validate_args: bool | None = None
    ) -> None:
        self.concentration1, self.concentration0 = a, b = broadcast_all(
            concentration1, concentration0
        )
        steps = [PowerTransform(1 / b), AffineTransform(1, -1), PowerTransform(1 / a)]
        super().__init__(Uniform(torch.zeros_like(a), 1, False), steps, validate_args)

    def _moment(self, n: int) -> Any:
        return (
            self.concentration0 * log_beta(1 + n / self.concentration1, self.concentration0).exp()
        )

    @property
    def mean(self) -> Any:
        return self._moment(1)

    @property
    def mode(self) -> Any:
        a, b = self.concentration1, self.concentration0
        return (((a - 1) / (a * b - 1)) ** (1 / a)).where((a >= 1) & (b >= 1), math.nan)

    @property
    def variance(self) -> Any:
        return self._moment(2) - self.mean**2

    def entropy(self) -> Any:
        a, b = self.concentration1, self.concentration0
        return 1 - 1 / b + (1 - 1 / a) * ((b + 1).digamma() + euler_constant) - (a * b).log()


class InverseGamma(TransformedDistribution):
    """The reciprocal of a gamma value."""

    arg_constraints, support = Gamma.arg_constraints, positive
    concentration, rate = _of_base("concentration"), _of_base("rate")

    def __init__(self, concentration: Any, rate: Any, validate_args: bool | None = None) -> None:
        base = Gamma(concentration, rate, False)
        super().__init__(base, PowerTransform(-base.rate.new_ones(())), validate_args)

    @property
    def mean(self) -> Any:
        return (self.rate / (self.concentration - 1)).where(self.concentration > 1, math.inf)

    @property
    def mode(self) -> Any:
        return self.rate / (self.concentration + 1)

    @property
    def variance(self) -> Any:
        return (self.mean**2 / (self.concentration - 2)).where(self.concentration > 2, math.inf)

    def entropy(self) -> Any:
        a = self.concentration
        return a + self.rate.log() + a.lgamma() - (1 + a) * a.digamma()


class LogitRelaxedBernoulli(Chances):
    """The log odds of a `RelaxedBernoulli` value."""

    arg_constraints, support, has_rsample = BINARY, real, True

    def __init__(
        self,
        temperature: Any,
        probs: Any = None,
        logits: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = torch.as_tensor(temperature)
        self._set(validate_args, **self._either(probs, logits))

    def rsample(self, sample_shape: Any = ()) -> Any:
        noise = probs_to_logits(self._blank(sample_shape, self.probs).uniform_(), True)
        return (noise + probs_to_logits(self.probs, True)) / self.temperature

    def log_prob(self, value: Any) -> Any:
        z = self.logits - self._checked(value) * self.temperature
        return self.temperature.log() - softplus(z) - softplus(-z)


class ExpRelaxedCategorical(Categories):
    """The logarithm of a `RelaxedOneHotCategorical` value."""

    support, has_rsample = constraints.real_vector, True

    def __init__(
        self,
        temperature: Any,
        probs: Any = None,
        logits: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = torch.as_tensor(temperature)
        self._set_categories(probs, logits, validate_args)

    def rsample(self, sample_shape: Any = ()) -> Any:
        noise = clamp_probs(self._blank(sample_shape, self.logits).uniform_())
        return ((self.logits - (-noise.log()).log()) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Any) -> Any:
        scores, count = self.logits - self._checked(value) * self.temperature, self._num_events
        scale = math.lgamma(count) + (count - 1) * self.temperature.log()
        return scores.log_softmax(-1).sum(-1) + scale


class _Relaxed(TransformedDistribution):
    temperature, probs, logits = map(_of_base, ("temperature", "probs", "logits"))
    _unsquashed: Any
    _squash: Any

    def __init__(
        self,
        temperature: Any,
        probs: Any = None,
        logits: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        base = self._unsquashed(temperature, probs, logits, validate_args)
        super().__init__(base, self._squash(), validate_args)


class RelaxedBernoulli(_Relaxed):
    """Between 0 and 1, and nearer to a Bernoulli value as the temperature falls."""

    arg_constraints, support = BINARY, constraints.unit_interval
    _unsquashed, _squash = LogitRelaxedBernoulli, SigmoidTransform


class RelaxedOneHotCategorical(_Relaxed):
    """The Gumbel softmax, which nears a one-hot vector as the temperature falls."""

    arg_constraints, support = CATEGORIES, constraints.simplex
    _unsquashed, _squash = ExpRelaxedCategorical, ExpTransform
