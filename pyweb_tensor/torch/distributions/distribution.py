"""The base classes of distributions."""

from typing import Any, NoReturn

import pyweb_tensor.torch as torch
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor.torch._base import Size
from pyweb_tensor.torch.distributions import constraints
from pyweb_tensor.torch.distributions.utils import (
    _sum_rightmost,
    broadcast_all,
    lazy_property,
    logits_to_probs,
    probs_to_logits,
)


class Distribution:
    """A batch of distributions. A sample has the shape `sample_shape + batch_shape + event_shape`.

    Unless `validate_args` is false, parameters and values are checked, which reads from the device.
    As in PyTorch, nothing is checked under `compile`.
    """

    has_rsample: Any = False
    has_enumerate_support: Any = False
    arg_constraints: Any = {}  # noqa: RUF012
    support: Any = None
    _validate_args = __debug__

    def __init__(
        self, batch_shape: Any = (), event_shape: Any = (), validate_args: bool | None = None
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validates:
            is_lazy = {name for name in self.arg_constraints if self._is_still_lazy(name)}
            self._require(
                (f"the parameter {name}", getattr(self, name), constraint)
                for name, constraint in self.arg_constraints.items()
                if name not in is_lazy and not constraints.is_dependent(constraint)
            )

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Whether distributions check parameters and values, unless they are told."""
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args: needs a bool, got {value!r}")
        Distribution._validate_args = value

    @property
    def _validates(self) -> bool:
        return self._validate_args and not is_recording()

    def _is_still_lazy(self, name: str) -> bool:
        return name not in vars(self) and isinstance(getattr(type(self), name, None), lazy_property)

    def _require(self, checks: Any) -> None:
        """All are read at once, so that they take one round trip."""
        found = [
            (what, value, constraint, constraint.check(value.detach()).all())
            for what, given, constraint in checks
            if not (value := torch.as_tensor(given)).is_meta
        ]
        results = torch.stack([check[-1] for check in found]).tolist() if found else []
        for (what, value, constraint, _), holds in zip(found, results, strict=True):
            if not holds:
                raise ValueError(
                    f"{type(self).__name__}: {what} has to satisfy {constraint}, but found invalid "
                    f"values:\n{value}"
                )

    def _validate_sample(self, value: Any) -> None:
        name, expected = type(self).__name__, self.batch_shape + self.event_shape
        if not torch.is_tensor(value):
            raise ValueError(f"{name}: the value has to be a Tensor, got a {type(value).__name__}")
        sizes = zip(value.shape[::-1], expected[::-1], strict=False)
        ending = value.shape[max(value.ndim - len(self.event_shape), 0) :]
        if ending != self.event_shape or any(a != b and 1 not in (a, b) for a, b in sizes):
            raise ValueError(
                f"{name}: a value of shape {tuple(value.shape)} does not fit the batch shape "
                f"{tuple(self.batch_shape)} and the event shape {tuple(self.event_shape)}"
            )
        if self.support is not None and not is_recording():
            self._require([("the value", value, self.support)])

    def _checked(self, value: Any) -> Any:
        if self._validate_args:
            self._validate_sample(value)
        return value if torch.is_tensor(value) else torch.tensor(value)

    def _extended_shape(self, sample_shape: Any = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _get_checked_instance(self, cls: type, _instance: Any = None) -> Any:
        return object.__new__(type(self)) if _instance is None else _instance

    def _lacks(self, name: str) -> NoReturn:
        raise NotImplementedError(f"{type(self).__name__} has no {name}")

    @property
    def batch_shape(self) -> Size:
        """The shape over which the parameters vary."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one value."""
        return self._event_shape

    @property
    def mean(self) -> Any:
        """The mean."""
        self._lacks("mean")

    @property
    def mode(self) -> Any:
        """The likeliest value."""
        self._lacks("mode")

    @property
    def variance(self) -> Any:
        """The variance."""
        self._lacks("variance")

    @property
    def stddev(self) -> Any:
        """The standard deviation."""
        return self.variance.sqrt()

    def expand(self, batch_shape: Any, _instance: Any = None) -> Any:
        """The same distribution, broadcast to a larger batch."""
        self._lacks("expand")

    def sample(self, sample_shape: Any = ()) -> Any:
        """Random values, through which no gradient flows."""
        with torch.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Any = ()) -> Any:
        """Random values that have gradients with respect to the parameters."""
        self._lacks("rsample")

    def sample_n(self, n: int) -> Any:
        """`sample((n,))`."""
        return self.sample((n,))

    def log_prob(self, value: Any) -> Any:
        """The logarithm of the density, or of the probability."""
        self._lacks("log_prob")

    def cdf(self, value: Any) -> Any:
        """The probability of a value up to this one."""
        self._lacks("cdf")

    def icdf(self, value: Any) -> Any:
        """The inverse of `cdf`."""
        self._lacks("icdf")

    def enumerate_support(self, expand: bool = True) -> Any:
        """Every possible value, along a new first dimension."""
        self._lacks("enumerate_support")

    def entropy(self) -> Any:
        """The entropy, in nats."""
        self._lacks("entropy")

    def perplexity(self) -> Any:
        """The exponential of the entropy."""
        return self.entropy().exp()

    def __repr__(self) -> str:
        given = {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}
        fields = [f"{name}: {x if x.numel() == 1 else x.shape}" for name, x in given.items()]
        return f"{type(self).__name__}({', '.join(fields)})"


class Parametric(Distribution):
    """Its parameters and inner distributions are attributes, which start with its batch shape."""

    def _set(self, validate_args: bool | None, **params: Any) -> None:
        """Take scalar parameters, which broadcast to the batch shape."""
        values = broadcast_all(*params.values())
        vars(self).update(zip(params, values, strict=True))
        Distribution.__init__(self, values[0].shape, (), validate_args)

    def expand(self, batch_shape: Any, _instance: Any = None) -> Any:
        new, rank = self._get_checked_instance(type(self), _instance), len(self.batch_shape)
        for name, value in vars(self).items():
            if isinstance(value, Distribution):
                value = value.expand((*batch_shape, *value.batch_shape[rank:]))
            elif name in self.arg_constraints and torch.is_tensor(value):
                value = value.expand((*batch_shape, *value.shape[rank:]))
            vars(new).setdefault(name, value)
        new._batch_shape = Size(batch_shape)
        return new

    def _blank(self, sample_shape: Any, like: Any) -> Any:
        """A tensor for a sample's noise."""
        return like.new_empty(self._extended_shape(sample_shape))

    def _enumerated(self, values: Any, expand: bool) -> Any:
        values = values.view(-1, *[1] * len(self.batch_shape), *self.event_shape)
        return values.expand(-1, *self.batch_shape, *self.event_shape) if expand else values


class Chances(Parametric):
    """One that takes either `probs` or `logits`, and works out the other when it is asked for."""

    _given: str

    def _either(self, probs: Any, logits: Any) -> dict[str, Any]:
        if (probs is None) == (logits is None):
            raise ValueError(f"{type(self).__name__}: give either probs or logits, and not both")
        self._given = "logits" if probs is None else "probs"
        return {self._given: logits if probs is None else probs}

    @lazy_property
    def probs(self) -> Any:
        """The probabilities."""
        return logits_to_probs(self.logits, is_binary=not self.arg_constraints["probs"].event_dim)

    @lazy_property
    def logits(self) -> Any:
        """The log odds, or among several categories the logarithms of the probabilities."""
        return probs_to_logits(self.probs, is_binary=not self.arg_constraints["probs"].event_dim)

    @property
    def _param(self) -> Any:
        return getattr(self, self._given)

    @property
    def param_shape(self) -> Any:
        """The shape of `probs` and of `logits`."""
        return self._param.shape


class ExponentialFamily(Distribution):
    """A subclass that gives `_natural_params` and `_log_normalizer` gets its entropy from them."""

    _natural_params: Any
    _log_normalizer: Any
    _mean_carrier_measure: Any

    def _tangent(self, other: Any) -> Any:
        """The plane that touches the log normalizer here, at other natural parameters."""
        with torch.enable_grad():
            here = [x.detach().requires_grad_() for x in self._natural_params]
            height = self._log_normalizer(*here)
            slopes = torch.autograd.grad(height.sum(), here, create_graph=True)
        rises = ((b - a) * slope for a, b, slope in zip(here, other, slopes, strict=True))
        return height + sum(_sum_rightmost(x, len(self.event_shape)) for x in rises)

    def entropy(self) -> Any:
        if not hasattr(self, "_log_normalizer"):
            self._lacks("entropy")
        return self._tangent([0] * len(self._natural_params)) - self._mean_carrier_measure
