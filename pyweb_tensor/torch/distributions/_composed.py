"""Distributions that are made of others."""

from typing import Any

import pyweb_tensor.torch as torch
from pyweb_tensor.torch.distributions import constraints
from pyweb_tensor.torch.distributions._discrete import Categorical
from pyweb_tensor.torch.distributions.distribution import Distribution, Parametric
from pyweb_tensor.torch.distributions.transforms import ComposeTransform, Transform, _widened
from pyweb_tensor.torch.distributions.utils import _sum_rightmost


class Independent(Parametric):
    """Another, with the last dimensions of its batch counted as one event."""

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        shape = base_distribution.batch_shape
        if (rank := len(shape) - reinterpreted_batch_ndims) < 0:
            raise ValueError(
                f"Independent: the batch {tuple(shape)} lacks {reinterpreted_batch_ndims} axes"
            )
        self.base_dist, self.reinterpreted_batch_ndims = (
            base_distribution,
            reinterpreted_batch_ndims,
        )
        self.has_rsample = base_distribution.has_rsample
        self.has_enumerate_support = rank == len(shape) and base_distribution.has_enumerate_support
        super().__init__(shape[:rank], shape[rank:] + base_distribution.event_shape, validate_args)

    @constraints.dependent_property
    def support(self) -> Any:
        """The constraint that its samples meet."""
        return _widened(self.base_dist.support, len(self.event_shape))

    @property
    def mean(self) -> Any:
        return self.base_dist.mean

    @property
    def mode(self) -> Any:
        return self.base_dist.mode

    @property
    def variance(self) -> Any:
        return self.base_dist.variance

    def sample(self, sample_shape: Any = ()) -> Any:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Any = ()) -> Any:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Any) -> Any:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Any:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def enumerate_support(self, expand: bool = True) -> Any:
        if self.reinterpreted_batch_ndims:
            self._lacks("enumerate_support")
        return self.base_dist.enumerate_support(expand)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"


class TransformedDistribution(Parametric):
    """That of another's values, after some transforms."""

    def __init__(
        self, base_distribution: Distribution, transforms: Any, validate_args: bool | None = None
    ) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else transforms
        is_list = isinstance(self.transforms, list)
        if not is_list or not all(isinstance(part, Transform) for part in self.transforms):
            raise ValueError(f"transforms has to be a Transform or a list of them: {transforms!r}")
        whole, base = ComposeTransform(self.transforms), base_distribution
        own_shape, base_dims = base.batch_shape + base.event_shape, len(base.event_shape)
        needed = whole.domain.event_dim
        if len(own_shape) < needed:
            raise ValueError(f"the transforms need {needed} dimensions, got {tuple(own_shape)}")
        shape = whole.forward_shape(own_shape)
        if (base_shape := whole.inverse_shape(shape)) != own_shape:
            base = base.expand(base_shape[: len(base_shape) - base_dims])
        self.base_dist = Independent(base, needed - base_dims) if needed > base_dims else base
        rank = len(shape) - whole.codomain.event_dim - max(base_dims - needed, 0)
        super().__init__(shape[:rank], shape[rank:], validate_args)

    @property
    def has_rsample(self) -> Any:
        return self.base_dist.has_rsample

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> Any:
        """The constraint that its samples meet."""
        if not self.transforms:
            return self.base_dist.support
        return _widened(self.transforms[-1].codomain, len(self.event_shape))

    def sample(self, sample_shape: Any = ()) -> Any:
        with torch.no_grad():
            return ComposeTransform(self.transforms)(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Any = ()) -> Any:
        return ComposeTransform(self.transforms)(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Any) -> Any:
        y, total, event_dim = self._checked(value), 0, len(self.event_shape)
        for part in reversed(self.transforms):
            x, event_dim = part.inv(y), event_dim - part.codomain.event_dim
            total = total - _sum_rightmost(part.log_abs_det_jacobian(x, y), event_dim)
            y, event_dim = x, event_dim + part.domain.event_dim
        return total + self.base_dist.log_prob(y)

    def _monotonize_cdf(self, value: Any) -> Any:
        sign = ComposeTransform(self.transforms).sign
        return value if isinstance(sign, int) and sign == 1 else 0.5 + sign * (value - 0.5)

    def cdf(self, value: Any) -> Any:
        return self._monotonize_cdf(
            self.base_dist.cdf(ComposeTransform(self.transforms).inv(value))
        )

    def icdf(self, value: Any) -> Any:
        return ComposeTransform(self.transforms)(self.base_dist.icdf(self._monotonize_cdf(value)))


class MixtureSameFamily(Parametric):
    """A `Categorical` picks among the components, which lie along their last batch dimension."""

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        mixture, components = mixture_distribution, component_distribution
        if not isinstance(mixture, Categorical) or not isinstance(components, Distribution):
            raise ValueError("MixtureSameFamily: needs a Categorical and a Distribution")
        shape = components.batch_shape
        sizes = zip(mixture.batch_shape[::-1], shape[-2::-1], strict=False)
        if mixture.param_shape[-1:] != shape[-1:] or any(a != b != 1 != a for a, b in sizes):
            raise ValueError(
                f"MixtureSameFamily: weights of shape {tuple(mixture.param_shape)} do not fit "
                f"components of batch shape {tuple(shape)}"
            )
        self.mixture_distribution, self.component_distribution = mixture, components
        self._dim = -1 - len(components.event_shape)  # That of the components, in a value.
        super().__init__(shape[:-1], components.event_shape, validate_args)

    @constraints.dependent_property
    def support(self) -> Any:
        """The constraint that its samples meet."""
        return constraints.MixtureSameFamilyConstraint(self.component_distribution.support)

    def _averaged(self, values: Any) -> Any:
        weights = self.mixture_distribution.probs
        return (weights.reshape(*weights.shape, *[1] * len(self.event_shape)) * values).sum(
            self._dim
        )

    @property
    def mean(self) -> Any:
        return self._averaged(self.component_distribution.mean)

    @property
    def variance(self) -> Any:
        offsets = self.component_distribution.mean - self.mean.unsqueeze(self._dim)
        return self._averaged(self.component_distribution.variance + offsets**2)

    def sample(self, sample_shape: Any = ()) -> Any:
        picks = self.mixture_distribution.expand(self.batch_shape).sample(sample_shape)
        values = self.component_distribution.sample(sample_shape)
        picks = picks.reshape(*picks.shape, *[1] * -self._dim)
        return values.take_along_dim(picks, self._dim).squeeze(self._dim)

    def log_prob(self, value: Any) -> Any:
        each = self.component_distribution.log_prob(self._checked(value).unsqueeze(self._dim))
        return (each + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def cdf(self, value: Any) -> Any:
        return self._averaged(self.component_distribution.cdf(value.unsqueeze(self._dim)))

    def __repr__(self) -> str:
        return (
            f"MixtureSameFamily(\n  {self.mixture_distribution},\n  {self.component_distribution})"
        )
