"""Distributions of counts and of categories."""

# ruff: noqa: RUF012

import math
from typing import Any

import pyweb_tensor.torch as torch
from pyweb_tensor.torch.distributions import constraints
from pyweb_tensor.torch.distributions._gamma import gamma_sample
from pyweb_tensor.torch.distributions.constraints import nonnegative_integer
from pyweb_tensor.torch.distributions.distribution import (
    Chances,
    Distribution,
    ExponentialFamily,
    Parametric,
)
from pyweb_tensor.torch.distributions.utils import softplus

BINARY = {"probs": constraints.unit_interval, "logits": constraints.real}
CATEGORIES = {"probs": constraints.simplex, "logits": constraints.real_vector}


def _trials_log_prob(logits: Any, successes: Any, failures: Any) -> Any:
    """The logarithm of the probability of one sequence with so many of each."""
    return -successes * softplus(-logits) - failures * softplus(logits)


class Bernoulli(Chances, ExponentialFamily):
    """1 with a probability, or else 0."""

    arg_constraints, support, has_enumerate_support = BINARY, constraints.boolean, True

    def __init__(
        self, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        self._set(validate_args, **self._either(probs, logits))

    @property
    def mean(self) -> Any:
        return self.probs

    @property
    def mode(self) -> Any:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Any:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Any = ()) -> Any:
        return self._blank(sample_shape, self.probs).bernoulli_(self.probs)

    def log_prob(self, value: Any) -> Any:
        return _trials_log_prob(self.logits, self._checked(value), 1 - value)

    def entropy(self) -> Any:
        return -_trials_log_prob(self.logits, self.probs, 1 - self.probs)

    def enumerate_support(self, expand: bool = True) -> Any:
        return self._enumerated(self._param.new_tensor([0, 1]), expand)


class Geometric(Chances):
    """The failures before the first success."""

    arg_constraints, support = BINARY, nonnegative_integer

    def __init__(
        self, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        self._set(validate_args, **self._either(probs, logits))
        if probs is not None and self._validates:
            self._require([("the parameter probs", self.probs, constraints.positive)])

    @property
    def mean(self) -> Any:
        return 1 / self.probs - 1

    @property
    def mode(self) -> Any:
        return torch.zeros_like(self.probs)

    @property
    def variance(self) -> Any:
        return self.mean / self.probs

    def sample(self, sample_shape: Any = ()) -> Any:
        noise = self._blank(sample_shape, self.probs).uniform_(
            torch.finfo(self.probs.dtype).tiny, 1
        )
        return (noise.log() / (-self.probs.detach()).log1p()).floor()

    def log_prob(self, value: Any) -> Any:
        return torch.special.xlog1py(self._checked(value), -self.probs) + self.probs.log()

    def entropy(self) -> Any:
        return -_trials_log_prob(self.logits, 1, self.mean)


class Poisson(Parametric, ExponentialFamily):
    """The count of events that come at a steady `rate`."""

    arg_constraints, support = {"rate": constraints.nonnegative}, nonnegative_integer
    rate: Any

    def __init__(self, rate: Any, validate_args: bool | None = None) -> None:
        self._set(validate_args, rate=rate)

    @property
    def mean(self) -> Any:
        return self.rate

    variance = mean

    @property
    def mode(self) -> Any:
        return self.rate.floor()

    def sample(self, sample_shape: Any = ()) -> Any:
        return torch.poisson(self.rate.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Any) -> Any:
        count = self._checked(value).to(self.rate.dtype)
        return torch.xlogy(count, self.rate) - self.rate - (count + 1).lgamma()


class _Trials(Chances):
    total_count: Any

    def _set_trials(self, count: Any, probs: Any, logits: Any, validate_args: bool | None) -> None:
        self._set(validate_args, **self._either(probs, logits), total_count=count)
        self.total_count = self.total_count.to(self._param.dtype)


class Binomial(_Trials):
    """The successes in `total_count` trials."""

    arg_constraints, has_enumerate_support = {"total_count": nonnegative_integer} | BINARY, True

    def __init__(
        self,
        total_count: Any = 1,
        probs: Any = None,
        logits: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        self._set_trials(total_count, probs, logits, validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Any:
        """The constraint that its samples meet."""
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Any:
        return self.total_count * self.probs

    @property
    def mode(self) -> Any:
        return ((self.total_count + 1) * self.probs).floor().minimum(self.total_count)

    @property
    def variance(self) -> Any:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Any = ()) -> Any:
        shape = self._extended_shape(sample_shape)
        return torch.binomial(self.total_count.expand(shape), self.probs.expand(shape))

    def log_prob(self, value: Any) -> Any:
        n, k = self.total_count, self._checked(value)
        ways = (n + 1).lgamma() - (k + 1).lgamma() - (n - k + 1).lgamma()
        return ways + _trials_log_prob(self.logits, k, n - k)

    def entropy(self) -> Any:
        logs = self.log_prob(self.enumerate_support(False))
        return -(logs.exp() * logs).sum(0)

    def enumerate_support(self, expand: bool = True) -> Any:
        counts = self.total_count
        if (most := int(counts.max())) != counts.min():
            raise NotImplementedError("Binomial: this needs one total_count for the whole batch")
        values = torch.arange(most + 1, dtype=counts.dtype, device=counts.device)
        return self._enumerated(values, expand)


class NegativeBinomial(_Trials):
    """The successes before `total_count` failures."""

    arg_constraints = {
        "total_count": constraints.greater_than_eq(0),
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = nonnegative_integer

    def __init__(
        self,
        total_count: Any,
        probs: Any = None,
        logits: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        self._set_trials(total_count, probs, logits, validate_args)

    @property
    def mean(self) -> Any:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Any:
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0)

    @property
    def variance(self) -> Any:
        return self.mean / (-self.logits).sigmoid()

    def sample(self, sample_shape: Any = ()) -> Any:
        counts = self.total_count.detach().expand(self._extended_shape(sample_shape))
        return torch.poisson(gamma_sample(counts) * self.logits.detach().exp())

    def log_prob(self, value: Any) -> Any:
        n, k = self.total_count, self._checked(value)
        ways = ((n + k).lgamma() - (k + 1).lgamma() - n.lgamma()).masked_fill(n + k == 0, 0)
        return ways + _trials_log_prob(self.logits, k, n)


class Categories(Chances):
    """One whose last dimension has a probability for each category."""

    arg_constraints = CATEGORIES

    def _set_categories(
        self, probs: Any, logits: Any, validate_args: bool | None, is_vector: bool = True
    ) -> None:
        [given] = self._either(probs, logits).values()
        if given.ndim < 1:
            raise ValueError(f"{type(self).__name__}: {self._given} needs at least one dimension")
        if probs is None:
            self.logits = given.log_softmax(-1)
        else:
            self.probs = given / given.sum(-1, True)
        self._num_events = given.shape[-1]
        event_shape = given.shape[-1:] if is_vector else ()
        Distribution.__init__(self, given.shape[:-1], event_shape, validate_args)

    def _draws(self, sample_shape: Any) -> Any:
        rows = self.probs.reshape(-1, self._num_events)
        drawn = torch.multinomial(rows, math.prod(sample_shape), True)
        return drawn.T.reshape((*sample_shape, *self.batch_shape))

    def _log_prob_at(self, index: Any) -> Any:
        index, logits = torch.broadcast_tensors(index.long()[..., None], self.logits)
        return logits.gather(-1, index[..., :1])[..., 0]

    def _entropy(self) -> Any:
        return -(self.probs * self.logits.clamp(min=torch.finfo(self.logits.dtype).min)).sum(-1)

    def _one_hot(self, index: Any) -> Any:
        categories = torch.arange(self._num_events, device=index.device)
        return (index[..., None] == categories).to(self._param.dtype)


class Categorical(Categories):
    """The index of a category."""

    has_enumerate_support = True

    def __init__(
        self, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        self._set_categories(probs, logits, validate_args, is_vector=False)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Any:
        """The constraint that its samples meet."""
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Any:
        return self.probs.new_full(self.batch_shape, math.nan)

    variance = mean

    @property
    def mode(self) -> Any:
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Any = ()) -> Any:
        return self._draws(sample_shape)

    def log_prob(self, value: Any) -> Any:
        return self._log_prob_at(self._checked(value))

    def entropy(self) -> Any:
        return self._entropy()

    def enumerate_support(self, expand: bool = True) -> Any:
        return self._enumerated(torch.arange(self._num_events, device=self._param.device), expand)


class OneHotCategorical(Categories):
    """A vector with a 1 for its category."""

    support, has_enumerate_support = constraints.one_hot, True

    def __init__(
        self, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        self._set_categories(probs, logits, validate_args)

    @property
    def mean(self) -> Any:
        return self.probs

    @property
    def mode(self) -> Any:
        return self._one_hot(self.probs.argmax(-1))

    @property
    def variance(self) -> Any:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Any = ()) -> Any:
        return self._one_hot(self._draws(sample_shape))

    def log_prob(self, value: Any) -> Any:
        return self._log_prob_at(self._checked(value).argmax(-1))

    def entropy(self) -> Any:
        return self._entropy()

    def enumerate_support(self, expand: bool = True) -> Any:
        categories = torch.arange(self._num_events, device=self._param.device)
        return self._enumerated(self._one_hot(categories), expand)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """Its samples pass their gradients straight to `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Any = ()) -> Any:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())


class Multinomial(Categories):
    """How often each category comes up in `total_count` draws."""

    def __init__(
        self,
        total_count: int = 1,
        probs: Any = None,
        logits: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError("Multinomial: total_count has to be one int")
        self.total_count = total_count
        self._set_categories(probs, logits, validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> Any:
        """The constraint that its samples meet."""
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Any:
        return self.total_count * self.probs

    @property
    def variance(self) -> Any:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Any = ()) -> Any:
        drawn = self._draws((self.total_count, *sample_shape)).movedim(0, -1)
        counts = drawn.new_zeros(self._extended_shape(sample_shape), dtype=torch.int32)
        return counts.scatter_add(-1, drawn, counts.new_ones(drawn.shape)).to(self.probs.dtype)

    def log_prob(self, value: Any) -> Any:
        counts = self._checked(value)
        ways = (counts.sum(-1) + 1).lgamma() - (counts + 1).lgamma().sum(-1)
        return ways + (counts * self.logits.where(counts != 0, 0)).sum(-1)

    def entropy(self) -> Any:
        each = Binomial(self.total_count, self.probs, validate_args=False)
        counts = each.enumerate_support(False)
        mean_log_factorial = (each.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        log_orders = math.lgamma(self.total_count + 1) - mean_log_factorial
        return self.total_count * self._entropy() - log_orders
