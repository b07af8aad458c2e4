"""Probability distributions, with PyTorch's names and module paths."""

import re
from functools import partial

from pyweb_tensor.torch._names import missing, submodule
from pyweb_tensor.torch.distributions import constraints, transforms, utils
from pyweb_tensor.torch.distributions._composed import (
    Independent,
    MixtureSameFamily,
    TransformedDistribution,
)
from pyweb_tensor.torch.distributions._continuous import (
    Cauchy,
    ContinuousBernoulli,
    Exponential,
    GeneralizedPareto,
    Laplace,
    Normal,
    Uniform,
    VonMises,
)
from pyweb_tensor.torch.distributions._derived import (
    ExpRelaxedCategorical,
    Gumbel,
    HalfCauchy,
    HalfNormal,
    InverseGamma,
    Kumaraswamy,
    LogisticNormal,
    LogitRelaxedBernoulli,
    LogNormal,
    Pareto,
    RelaxedBernoulli,
    RelaxedOneHotCategorical,
    Weibull,
)
from pyweb_tensor.torch.distributions._discrete import (
    Bernoulli,
    Binomial,
    Categorical,
    Geometric,
    Multinomial,
    NegativeBinomial,
    OneHotCategorical,
    OneHotCategoricalStraightThrough,
    Poisson,
)
from pyweb_tensor.torch.distributions._gamma import (
    Beta,
    Chi2,
    Dirichlet,
    FisherSnedecor,
    Gamma,
    StudentT,
)
from pyweb_tensor.torch.distributions._multivariate import (
    LKJCholesky,
    LowRankMultivariateNormal,
    MultivariateNormal,
    Wishart,
)
from pyweb_tensor.torch.distributions.constraint_registry import biject_to, transform_to
from pyweb_tensor.torch.distributions.distribution import Distribution, ExponentialFamily
from pyweb_tensor.torch.distributions.kl import kl_divergence, register_kl
from pyweb_tensor.torch.distributions.transforms import *

__all__ = [
    "Bernoulli", "Beta", "Binomial", "Categorical", "Cauchy", "Chi2", "ContinuousBernoulli",
    "Dirichlet", "Distribution", "Exponential", "ExponentialFamily", "FisherSnedecor", "Gamma",
    "GeneralizedPareto", "Geometric", "Gumbel", "HalfCauchy", "HalfNormal", "Independent",
    "InverseGamma", "Kumaraswamy", "LKJCholesky", "Laplace", "LogNormal", "LogisticNormal",
    "LowRankMultivariateNormal", "MixtureSameFamily", "Multinomial", "MultivariateNormal",
    "NegativeBinomial", "Normal", "OneHotCategorical", "OneHotCategoricalStraightThrough", "Pareto",
    "Poisson", "RelaxedBernoulli", "RelaxedOneHotCategorical", "StudentT",
    "TransformedDistribution", "Uniform", "VonMises", "Weibull", "Wishart", "biject_to",
    "constraints", "kl_divergence", "register_kl", "transform_to", "utils",
]  # fmt: skip
__all__ += transforms.__all__


def _add_modules() -> None:
    """Each class is also in a module that is named after it, but for these."""
    homes: dict[str, list[type]] = {
        "exp_family": [ExponentialFamily],
        "fishersnedecor": [FisherSnedecor],
        "lkj_cholesky": [LKJCholesky],
        "lowrank_multivariate_normal": [LowRankMultivariateNormal],
        "one_hot_categorical": [OneHotCategorical, OneHotCategoricalStraightThrough],
        "relaxed_bernoulli": [RelaxedBernoulli, LogitRelaxedBernoulli],
        "relaxed_categorical": [RelaxedOneHotCategorical, ExpRelaxedCategorical],
        "studentT": [StudentT],
    }
    placed = {Distribution, *(kind for kinds in homes.values() for kind in kinds)}
    for name in __all__:
        kind = globals()[name]
        if isinstance(kind, type) and issubclass(kind, Distribution) and kind not in placed:
            homes[re.sub(r"\B(?=[A-Z])", "_", name).lower()] = [kind]
    for name, kinds in homes.items():
        globals()[name] = submodule(__name__, name, **{kind.__name__: kind for kind in kinds})


_add_modules()
__getattr__ = partial(missing, "torch.distributions")
