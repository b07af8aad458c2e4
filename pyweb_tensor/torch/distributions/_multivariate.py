"""Distributions with a covariance matrix, and those of matrices."""

# ruff: noqa: RUF012

import math
from typing import Any

import pyweb_tensor.torch as torch
from pyweb_tensor.torch.distributions import constraints
from pyweb_tensor.torch.distributions._continuous import LOG_ROOT_2_PI
from pyweb_tensor.torch.distributions._gamma import gamma_sample
from pyweb_tensor.torch.distributions.distribution import (
    Distribution,
    ExponentialFamily,
    Parametric,
)
from pyweb_tensor.torch.distributions.utils import broadcast_all, lazy_property, log_diagonal

_MATRICES = {
    "covariance_matrix": constraints.positive_definite,
    "precision_matrix": constraints.positive_definite,
    "scale_tril": constraints.lower_cholesky,
}


def _identity(like: Any) -> Any:
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)


def _inverse(tril: Any) -> Any:
    return torch.linalg.solve_triangular(tril, _identity(tril), upper=False)


def _times(matrix: Any, vectors: Any) -> Any:
    """One matrix takes all the vectors in one product."""
    return vectors @ matrix.T if matrix.ndim == 2 else (matrix @ vectors[..., None])[..., 0]


class _Factored(Parametric):
    """It works with the Cholesky factor of a matrix, which it does not broadcast to its batch."""

    has_rsample = True
    _unbroadcasted_scale_tril: Any

    def _set_matrix(self, batch_shape: Any, event_dims: int, validate: Any, *choices: Any) -> None:
        given = {name: x for name, x in zip(_MATRICES, choices, strict=True) if x is not None}
        if len(given) != 1:
            raise ValueError(f"{type(self).__name__}: give exactly one of {', '.join(_MATRICES)}")
        [(name, matrix)] = given.items()
        if matrix.ndim < 2:
            raise ValueError(f"{type(self).__name__}: {name} needs at least two dimensions")
        batch_shape = torch.broadcast_shapes(batch_shape, matrix.shape[:-2])
        setattr(self, name, matrix)
        Distribution.__init__(self, batch_shape, matrix.shape[-event_dims:], validate)
        setattr(self, name, self._for_batch(matrix))
        if name == "precision_matrix":  # Reversed, its factor is the inverse of the covariance's.
            matrix = _inverse(torch.linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1).mT)
        self._unbroadcasted_scale_tril = (
            torch.linalg.cholesky(matrix) if name == "covariance_matrix" else matrix
        )

    def _for_batch(self, matrix: Any) -> Any:
        return matrix.expand((*self.batch_shape, *matrix.shape[-2:]))

    @lazy_property
    def scale_tril(self) -> Any:
        """The lower Cholesky factor of the covariance matrix."""
        return self._for_batch(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Any:
        """The covariance matrix."""
        return self._for_batch(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    @lazy_property
    def precision_matrix(self) -> Any:
        """The inverse of the covariance matrix."""
        inverse = _inverse(self._unbroadcasted_scale_tril)
        return self._for_batch(inverse.mT @ inverse)

    def _half_log_det(self) -> Any:
        return log_diagonal(self._unbroadcasted_scale_tril).sum(-1)

    def _whitened_square(self, factor: Any) -> Any:
        """The trace of the precision matrix times `factor @ factor.mT`."""
        solved = torch.linalg.solve_triangular(self._unbroadcasted_scale_tril, factor, upper=False)
        return (solved**2).sum((-2, -1))


class Gaussian(_Factored):
    """A normal distribution of vectors."""

    support = constraints.real_vector
    loc: Any

    @property
    def mean(self) -> Any:
        return self.loc

    mode = mean

    def _mahalanobis(self, offsets: Any) -> Any:
        return (_times(_inverse(self._unbroadcasted_scale_tril), offsets) ** 2).sum(-1)

    def _log_volume(self) -> Any:
        return self._half_log_det() + self.event_shape[0] * LOG_ROOT_2_PI

    def log_prob(self, value: Any) -> Any:
        return self._mahalanobis(self._checked(value) - self.loc) / -2 - self._log_volume()

    def entropy(self) -> Any:
        return (self._log_volume() + self.event_shape[0] / 2).expand(self.batch_shape)


class MultivariateNormal(Gaussian):
    """Given by its mean and one of its covariance, its precision and its Cholesky factor."""

    arg_constraints = {"loc": constraints.real_vector} | _MATRICES

    def __init__(
        self,
        loc: Any,
        covariance_matrix: Any = None,
        precision_matrix: Any = None,
        scale_tril: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        if loc.ndim < 1:
            raise ValueError("MultivariateNormal: loc needs at least one dimension")
        self.loc, matrices = loc, (covariance_matrix, precision_matrix, scale_tril)
        self._set_matrix(loc.shape[:-1], 1, validate_args, *matrices)
        self.loc = loc.expand(self._extended_shape())

    @property
    def variance(self) -> Any:
        return (self._unbroadcasted_scale_tril**2).sum(-1).expand(self.loc.shape)

    def rsample(self, sample_shape: Any = ()) -> Any:
        noise = self._blank(sample_shape, self.loc).normal_()
        return self.loc + _times(self._unbroadcasted_scale_tril, noise)


class LowRankMultivariateNormal(Gaussian):
    """With the covariance `cov_factor @ cov_factor.T + diag(cov_diag)`, which it never forms."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }

    def __init__(
        self, loc: Any, cov_factor: Any, cov_diag: Any, validate_args: bool | None = None
    ) -> None:
        if not loc.ndim or not loc.shape[-1:] == cov_factor.shape[-2:-1] == cov_diag.shape[-1:]:
            shapes = ", ".join(str(tuple(x.shape)) for x in (loc, cov_factor, cov_diag))
            raise ValueError(
                f"LowRankMultivariateNormal: needs (n,), (n, k) and (n,), got {shapes}"
            )
        self.loc, self.cov_diag, _ = torch.broadcast_tensors(loc, cov_diag, cov_factor[..., 0])
        self.cov_factor = cov_factor.expand((*self.loc.shape, -1))
        self._factor, self._diagonal = cov_factor, cov_diag
        Distribution.__init__(self, self.loc.shape[:-1], loc.shape[-1:], validate_args)
        inner = _identity(cov_factor) + cov_factor.mT @ (cov_factor / cov_diag[..., None])
        self._capacitance_tril = torch.linalg.cholesky(inner)

    @lazy_property
    def _unbroadcasted_scale_tril(self) -> Any:
        return torch.linalg.cholesky(self._factor @ self._factor.mT + self._diagonal.diag_embed())

    @property
    def variance(self) -> Any:
        return (self.cov_factor**2).sum(-1) + self.cov_diag

    def rsample(self, sample_shape: Any = ()) -> Any:
        shape = *self._extended_shape(sample_shape)[:-1], self._factor.shape[-1]
        shared = _times(self._factor, self.loc.new_empty(shape).normal_())
        own = self._diagonal.sqrt() * self._blank(sample_shape, self.loc).normal_()
        return self.loc + shared + own

    def _half_log_det(self) -> Any:
        return log_diagonal(self._capacitance_tril).sum(-1) + self._diagonal.log().sum(-1) / 2

    def _mahalanobis(self, offsets: Any) -> Any:
        """By Woodbury's identity."""
        scaled = offsets / self._diagonal
        inner = _times(_inverse(self._capacitance_tril) @ self._factor.mT, scaled)
        return (offsets * scaled).sum(-1) - (inner**2).sum(-1)


def _bartlett(dfs: Any) -> Any:
    """Normal values below the diagonal, and on it the roots of chi-squared values."""
    below = dfs.new_empty((*dfs.shape, dfs.shape[-1])).normal_().tril(-1)
    return below + (2 * gamma_sample(dfs / 2)).sqrt().diag_embed()


def _steps(count: int, like: Any) -> Any:
    return torch.arange(count, dtype=like.dtype, device=like.device)


class Wishart(_Factored, ExponentialFamily):
    """The scatter matrix of `df` normal vectors."""

    support = constraints.positive_definite

    def __init__(
        self,
        df: Any,
        covariance_matrix: Any = None,
        precision_matrix: Any = None,
        scale_tril: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        self.df, matrices = torch.as_tensor(df), (covariance_matrix, precision_matrix, scale_tril)
        self._set_matrix(self.df.shape, 2, validate_args, *matrices)
        self.df = self.df.to(self._unbroadcasted_scale_tril).expand(self.batch_shape)

    @property
    def arg_constraints(self) -> Any:
        return _MATRICES | {"df": constraints.greater_than(self.event_shape[0] - 1)}

    @property
    def mean(self) -> Any:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Any:
        excess = self.df - self.event_shape[0] - 1
        return excess.where(excess > 0, math.nan)[..., None, None] * self.covariance_matrix

    @property
    def variance(self) -> Any:
        diagonal = self.covariance_matrix.diagonal(0, -2, -1)
        products = diagonal[..., None] * diagonal[..., None, :]
        return self.df[..., None, None] * (self.covariance_matrix**2 + products)

    def _row_dfs(self) -> Any:
        return self.df[..., None] - _steps(self.event_shape[0], self.df)

    def rsample(self, sample_shape: Any = (), max_try_correction: int | None = None) -> Any:
        dfs = self._row_dfs().expand(self._extended_shape(sample_shape)[:-1])
        factor = self._unbroadcasted_scale_tril @ _bartlett(dfs)
        return factor @ factor.mT

    def log_prob(self, value: Any) -> Any:
        size, factor = self.event_shape[0], torch.linalg.cholesky(self._checked(value))
        volume = self.df * (size * math.log(2) / 2 + self._half_log_det())
        height = (self.df - size - 1) * log_diagonal(factor).sum(-1)
        return height - self._whitened_square(factor) / 2 - volume - (self.df / 2).mvlgamma(size)

    def entropy(self) -> Any:
        size = self.event_shape[0]
        volume = (size + 1) * (size * math.log(2) / 2 + self._half_log_det())
        pull = (self.df - size - 1) / 2 * (self._row_dfs() / 2).digamma().sum(-1)
        return volume + (self.df / 2).mvlgamma(size) - pull + self.df * size / 2


class LKJCholesky(Parametric):
    """Cholesky factors of correlation matrices, nearer the identity at high `concentration`."""

    arg_constraints, support = {"concentration": constraints.positive}, constraints.corr_cholesky

    def __init__(
        self, dim: int, concentration: Any = 1.0, validate_args: bool | None = None
    ) -> None:
        if dim < 2:
            raise ValueError(f"LKJCholesky: dim has to be at least 2, got {dim}")
        self.dim, [self.concentration] = dim, broadcast_all(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args)

    def _row_dfs(self) -> Any:
        """It is the correlation matrix of a Wishart value, whose rows have these."""
        return (
            2 * self.concentration[..., None] + self.dim - 1 - _steps(self.dim, self.concentration)
        )

    def sample(self, sample_shape: Any = ()) -> Any:
        rows = _bartlett(self._row_dfs().detach().expand(self._extended_shape(sample_shape)[:-1]))
        return rows / rows.norm(dim=-1, keepdim=True)

    def log_prob(self, value: Any) -> Any:
        dfs = self._row_dfs()
        ratios = (dfs / 2).lgamma() - (dfs[..., :1] / 2).lgamma()
        volume = ratios.sum(-1) + self.dim * (self.dim - 1) / 4 * math.log(math.pi)
        return ((dfs - 2) * log_diagonal(self._checked(value)))[..., 1:].sum(-1) - volume
