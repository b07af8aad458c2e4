"""Kullback-Leibler divergences, chosen by the classes of both distributions."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import pyweb_tensor.torch as torch
from pyweb_tensor.torch.distributions._composed import Independent, TransformedDistribution
from pyweb_tensor.torch.distributions._continuous import (
    LOG_ROOT_2_PI,
    Cauchy,
    ContinuousBernoulli,
    Exponential,
    Laplace,
    Normal,
    Uniform,
)
from pyweb_tensor.torch.distributions._derived import Gumbel, HalfNormal, Pareto
from pyweb_tensor.torch.distributions._discrete import (
    Bernoulli,
    Binomial,
    Categorical,
    Geometric,
    OneHotCategorical,
    Poisson,
)
from pyweb_tensor.torch.distributions._gamma import Beta, Dirichlet, Gamma
from pyweb_tensor.torch.distributions._multivariate import Gaussian
from pyweb_tensor.torch.distributions.distribution import Distribution, ExponentialFamily
from pyweb_tensor.torch.distributions.utils import (
    _sum_rightmost,
    euler_constant,
    log_beta,
    softplus,
)

Rule = Callable[[Any, Any], Any]
_KL_REGISTRY: dict[tuple[type, type], Rule] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Rule], Rule]:
    """A decorator for a function that gives the divergence for two classes."""
    if not all(isinstance(x, type) and issubclass(x, Distribution) for x in (type_p, type_q)):
        raise TypeError(f"register_kl: needs two classes of distributions, got {type_p}, {type_q}")

    def register(rule: Rule) -> Rule:
        _KL_REGISTRY[type_p, type_q] = rule
        return rule

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Any:
    """The mean under `p` of `log p - log q`, by the rule for their most specific classes."""
    for kinds in product(type(p).__mro__, type(q).__mro__):
        if kinds in _KL_REGISTRY:
            return _KL_REGISTRY[kinds](p, q)
    return _unknown(p, q)


def _unknown(p: Any, q: Any) -> Any:
    raise NotImplementedError(
        f"kl_divergence: there is no rule for {type(p).__name__} and {type(q).__name__} as given; "
        "add one with register_kl, or estimate it from samples"
    )


def _terms(p: Any, q: Any, log_ratio: Any) -> Any:
    """`p * log(p / q)`, for probabilities that may be 0."""
    return (p * log_ratio.where((p != 0) & (q != 0), 0)).masked_fill((q == 0) & (p != 0), math.inf)


@register_kl(Bernoulli, Bernoulli)
def _trial(p: Any, q: Any) -> Any:
    success = _terms(p.probs, q.probs, softplus(-q.logits) - softplus(-p.logits))
    return success + _terms(1 - p.probs, 1 - q.probs, softplus(q.logits) - softplus(p.logits))


@register_kl(Geometric, Geometric)
def _geometric(p: Any, q: Any) -> Any:
    return _trial(p, q) / p.probs


@register_kl(Binomial, Binomial)
def _binomial(p: Any, q: Any) -> Any:
    if (p.total_count < q.total_count).any():
        _unknown(p, q)
    return (p.total_count * _trial(p, q)).masked_fill(p.total_count > q.total_count, math.inf)


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _categorical(p: Any, q: Any) -> Any:
    return _terms(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(Poisson, Poisson)
def _poisson(p: Any, q: Any) -> Any:
    return p.rate * (p.rate / q.rate).log() + q.rate - p.rate


@register_kl(Bernoulli, Poisson)
def _bernoulli_poisson(p: Any, q: Any) -> Any:
    return q.rate - p.probs * q.rate.log() - p.entropy()


@register_kl(Poisson, Bernoulli)
@register_kl(Poisson, Binomial)
def _infinite(p: Any, q: Any) -> Any:
    return torch.full_like(p.variance + q.variance, math.inf)


@register_kl(Cauchy, Cauchy)
def _cauchy(p: Any, q: Any) -> Any:
    return (((p.scale - q.scale) ** 2 + (p.loc - q.loc) ** 2) / (4 * p.scale * q.scale)).log1p()


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Any, q: Any) -> Any:
    pull = ((p.concentration - q.concentration) * p._mean_logs()).sum(-1)
    return pull + q._log_volume() - p._log_volume()


@register_kl(Gaussian, Gaussian)
def _gaussian(p: Any, q: Any) -> Any:
    if p.event_shape != q.event_shape:
        raise ValueError(f"kl_divergence: events of {p.event_shape} and {q.event_shape} differ")
    spread = q._whitened_square(p._unbroadcasted_scale_tril) + q._mahalanobis(p.loc - q.loc)
    return (spread - p.event_shape[0]) / 2 + q._half_log_det() - p._half_log_det()


@register_kl(Independent, Independent)
def _independent(p: Any, q: Any) -> Any:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        _unknown(p, q)
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(HalfNormal, HalfNormal)
@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: Any, q: Any) -> Any:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        _unknown(p, q)
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(ExponentialFamily, ExponentialFamily)
def _exponential_family(p: Any, q: Any) -> Any:
    if type(p) is not type(q) or not hasattr(p, "_log_normalizer"):
        _unknown(p, q)
    return q._log_normalizer(*q._natural_params) - p._tangent(q._natural_params)


# Between distributions of one real number, it is the mean of `-log q` less the entropy of `p`.
# Each `log q` is a sum of a few functions, so a table of their means under each `p` serves all.


def _mean_between(antiderivative: Any, low: Any, high: Any) -> Any:
    return (antiderivative(high) - antiderivative(low)) / (high - low)


def _log_integral(x: Any) -> Any:
    return torch.xlogy(x, x) - x


_MEAN_LOG: dict[type, Any] = {  # Of `log x`.
    Beta: lambda p: p._dirichlet._mean_logs()[..., 0],
    Exponential: lambda p: -euler_constant - p.rate.log(),
    Gamma: lambda p: p.concentration.digamma() - p.rate.log(),
    Pareto: lambda p: p.scale.log() + 1 / p.alpha,
    Uniform: lambda p: _mean_between(_log_integral, p.low, p.high),
}
_MEAN_LOG_REST: dict[type, Any] = {  # Of `log(1 - x)`.
    Beta: lambda p: p._dirichlet._mean_logs()[..., 1],
    Uniform: lambda p: _mean_between(_log_integral, 1 - p.high, 1 - p.low),
}
_LOG_MEAN_DECAY: dict[type, Any] = {  # The logarithm of that of `exp(-x / s)`.
    Exponential: lambda p, s: -(1 / (p.rate * s)).log1p(),
    Gamma: lambda p, s: -p.concentration * (1 / (p.rate * s)).log1p(),
    Gumbel: lambda p, s: (1 + p.scale / s).lgamma() - p.loc / s,
    Normal: lambda p, s: (p.scale / s) ** 2 / 2 - p.loc / s,
    Uniform: lambda p, s: (
        (-((p.low - p.high) / s).expm1() * s / (p.high - p.low)).log() - p.low / s
    ),
}
_MEAN_DISTANCE: dict[type, Any] = {  # Of `abs(x - loc - d * scale) / scale`.
    Laplace: lambda d: d.abs() + (-d.abs()).exp(),
    Normal: lambda d: d * (d / math.sqrt(2)).erf() + 2 * (d**2 / -2 - LOG_ROOT_2_PI).exp(),
}


def _mean(table: dict[type, Any], p: Any, *args: Any) -> Any:
    return next(rule for kind, rule in table.items() if isinstance(p, kind))(p, *args)


def _from_gamma(p: Any, q: Any) -> Any:
    a = q.concentration
    return a.lgamma() - a * q.rate.log() - (a - 1) * _mean(_MEAN_LOG, p) + q.rate * p.mean


def _from_beta(p: Any, q: Any) -> Any:
    a, b = q.concentration1, q.concentration0
    return log_beta(a, b) - (a - 1) * _mean(_MEAN_LOG, p) - (b - 1) * _mean(_MEAN_LOG_REST, p)


def _from_gumbel(p: Any, q: Any) -> Any:
    decay = (_mean(_LOG_MEAN_DECAY, p, q.scale) + q.loc / q.scale).exp()
    return q.scale.log() + (p.mean - q.loc) / q.scale + decay


def _from_laplace(p: Any, q: Any) -> Any:
    distance = _MEAN_DISTANCE[Normal if isinstance(p, Normal) else Laplace]
    return (2 * q.scale).log() + distance((p.loc - q.loc) / p.scale) * p.scale / q.scale


def _from_normal(p: Any, q: Any) -> Any:
    return q.entropy() + ((p.variance + (p.mean - q.loc) ** 2) / q.variance - 1) / 2


def _from_pareto(p: Any, q: Any) -> Any:
    return (q.alpha + 1) * _mean(_MEAN_LOG, p) - q.alpha.log() - q.alpha * q.scale.log()


_ON_THE_LINE, _ON_A_RAY = (Normal, Laplace, Gumbel), (Exponential, Gamma, Pareto)
_SCALARS = (*_ON_THE_LINE, *_ON_A_RAY, Beta, ContinuousBernoulli, Uniform)
_CROSS_ENTROPIES: dict[type, tuple[Rule, Any]] = {  # With the kinds of `p` that each serves.
    Normal: (_from_normal, _SCALARS),
    Uniform: (lambda p, q: q.entropy(), _SCALARS),
    Exponential: (lambda p, q: q.rate * p.mean - q.rate.log(), _SCALARS),
    ContinuousBernoulli: (lambda p, q: -q._unchecked_log_prob(p.mean), _SCALARS),
    Gamma: (_from_gamma, _MEAN_LOG),
    Pareto: (_from_pareto, (Pareto, Uniform)),
    Beta: (_from_beta, _MEAN_LOG_REST),
    Gumbel: (_from_gumbel, _LOG_MEAN_DECAY),
    Laplace: (_from_laplace, _MEAN_DISTANCE),
}


def _ends(p: Any) -> tuple[Any, Any]:
    return getattr(p.support, "lower_bound", -math.inf), getattr(p.support, "upper_bound", math.inf)


def _scalar_rule(cross_entropy: Rule) -> Rule:
    def rule(p: Any, q: Any) -> Any:
        (low, high), (least, most) = _ends(p), _ends(q)
        found, is_outside = cross_entropy(p, q) - p.entropy(), (low < least) | (high > most)
        if is_outside is False:
            return found
        return found.masked_fill(torch.as_tensor(is_outside), math.inf)

    return rule


def _register_scalars() -> None:
    # Where `p` always has values that `q` lacks.
    q: type
    for kinds, q in (_ON_THE_LINE, Gamma), (_ON_THE_LINE + _ON_A_RAY, Beta), (_SCALARS, Pareto):
        _KL_REGISTRY.update({(p, q): _infinite for p in kinds})
    for q, (cross_entropy, served) in _CROSS_ENTROPIES.items():
        _KL_REGISTRY.update({(p, q): _scalar_rule(cross_entropy) for p in served})


_register_scalars()


@register_kl(Normal, Normal)
def _normal(p: Any, q: Any) -> Any:
    """Written out, since it is the commonest, and has to be exactly 0 for equal ones."""
    ratio = (p.scale / q.scale) ** 2
    return (ratio + ((p.loc - q.loc) / q.scale) ** 2 - 1 - ratio.log()) / 2
