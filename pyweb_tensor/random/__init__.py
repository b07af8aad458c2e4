"""Random tensors, made on the device, with the names of `numpy.random` but not its streams."""

import typing as _typing

import numpy as _np

from pyweb_tensor._src.transforms.effects import just_once as _just_once
from pyweb_tensor.random._generator import (
    HOST_DISTRIBUTIONS as _HOST_DISTRIBUTIONS,
    Generator as Generator,
    RandomState as RandomState,
    default_rng as default_rng,
)
from pyweb_tensor.random._streams import Threefry as Threefry

_shared: RandomState = _just_once(RandomState)  # The first use may be in a jitted function.

beta = _shared.beta
binomial = _shared.binomial
bytes = _shared.bytes
chisquare = _shared.chisquare
choice = _shared.choice
dirichlet = _shared.dirichlet
exponential = _shared.exponential
f = _shared.f
gamma = _shared.gamma
geometric = _shared.geometric
get_state = _shared.get_state
gumbel = _shared.gumbel
laplace = _shared.laplace
logistic = _shared.logistic
lognormal = _shared.lognormal
multinomial = _shared.multinomial
multivariate_normal = _shared.multivariate_normal
negative_binomial = _shared.negative_binomial
normal = _shared.normal
pareto = _shared.pareto
permutation = _shared.permutation
poisson = _shared.poisson
power = _shared.power
rand = _shared.rand
randint = _shared.randint
randn = _shared.randn
random = _shared.random
random_sample = _shared.random_sample
rayleigh = _shared.rayleigh
seed = _shared.seed
set_state = _shared.set_state
shuffle = _shared.shuffle
standard_cauchy = _shared.standard_cauchy
standard_exponential = _shared.standard_exponential
standard_gamma = _shared.standard_gamma
standard_normal = _shared.standard_normal
standard_t = _shared.standard_t
triangular = _shared.triangular
uniform = _shared.uniform
weibull = _shared.weibull


def __getattr__(name: str) -> _typing.Any:
    """NumPy's bit generators, and the distributions that are drawn in NumPy."""
    if name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"):
        return getattr(_np.random, name)
    if name not in _HOST_DISTRIBUTIONS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_shared, name)


if not _typing.TYPE_CHECKING:  # Type checkers cannot follow it.
    __all__ = [name for name in dir() if name[0].isalpha()]
