"""Invertible maps, with the logarithms of their Jacobians' determinants."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import pyweb_tensor.torch as torch
from pyweb_tensor.torch._base import Size
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch.distributions import constraints
from pyweb_tensor.torch.distributions.utils import (
    _sum_rightmost,
    broadcast_all,
    softplus,
    tril_matrix_to_vec,
    vec_to_tril_matrix,
)

__all__ = [
    "AbsTransform", "AffineTransform", "CatTransform", "ComposeTransform", "CorrCholeskyTransform",
    "CumulativeDistributionTransform", "ExpTransform", "IndependentTransform",
    "LowerCholeskyTransform", "PositiveDefiniteTransform", "PowerTransform", "ReshapeTransform",
    "SigmoidTransform", "SoftmaxTransform", "SoftplusTransform", "StackTransform",
    "StickBreakingTransform", "TanhTransform", "Transform", "identity_transform",
]  # fmt: skip


def _same(a: Any, b: Any) -> bool:
    if torch.is_tensor(a) or torch.is_tensor(b):
        return bool((a == b).all())
    return bool(a == b)


def _widened(constraint: Any, event_dim: int) -> Any:
    extra = event_dim - constraint.event_dim
    return constraints.independent(constraint, extra) if extra > 0 else constraint


class Transform:
    """A subclass gives `_call`, `_inverse` and `log_abs_det_jacobian`.

    With `cache_size=1` it remembers its last pair, so that inverting a result loses nothing.
    """

    bijective: Any = False
    domain: Any
    codomain: Any
    _fields: tuple[str, ...] | None = None  # What equal ones share. None: only itself equals it.

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size has to be 0 or 1, got {cache_size}")
        self._cache_size = cache_size
        self._cached_x_y: tuple[Any, Any] = None, None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cached_x_y": (None, None)}

    @property
    def event_dim(self) -> Any:
        """That of the domain and of the codomain, which have to agree."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError("event_dim: use domain.event_dim or codomain.event_dim, which differ")
        return self.domain.event_dim

    @property
    def inv(self) -> "Transform":
        """The inverse."""
        return _InverseTransform(self)

    @property
    def sign(self) -> Any:
        """1 where a scalar map rises, and -1 where it falls."""
        raise NotImplementedError(f"{type(self).__name__} has no sign")

    def with_cache(self, cache_size: int = 1) -> "Transform":
        """The same map, with this `cache_size`."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        Transform.__init__(twin, cache_size)
        return self if cache_size == self._cache_size else twin

    def __eq__(self, other: object) -> bool:
        if self._fields is None or type(other) is not type(self):
            return self is other
        return all(_same(getattr(self, name), getattr(other, name)) for name in self._fields)

    def __hash__(self) -> int:
        return hash(type(self))

    def __call__(self, x: Any) -> Any:
        if self._cache_size and x is not self._cached_x_y[0]:
            self._cached_x_y = x, self._call(x)
        return self._cached_x_y[1] if self._cache_size else self._call(x)

    def _inv_call(self, y: Any) -> Any:
        if self._cache_size and y is not self._cached_x_y[1]:
            self._cached_x_y = self._inverse(y), y
        return self._cached_x_y[0] if self._cache_size else self._inverse(y)

    def _call(self, x: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no _call")

    def _inverse(self, y: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no _inverse")

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        """`log |dy / dx|`, for each event."""
        raise NotImplementedError(f"{type(self).__name__} has no log_abs_det_jacobian")

    def forward_shape(self, shape: Any) -> Any:
        """The shape of the result, for an argument of this one."""
        return shape

    def inverse_shape(self, shape: Any) -> Any:
        """The shape of the argument, for a result of this one."""
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _InverseTransform(Transform):
    _fields = ("_inv",)

    def __init__(self, transform: Transform) -> None:
        super().__init__()
        self._inv, self.bijective = transform, transform.bijective

    domain = property(lambda self: self._inv.codomain)
    codomain = property(lambda self: self._inv.domain)

    @property
    def inv(self) -> Transform:
        return self._inv

    @property
    def sign(self) -> Any:
        return self._inv.sign

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self._inv.with_cache(cache_size).inv

    def _call(self, x: Any) -> Any:
        return self._inv._inv_call(x)

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        return -self._inv.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Any) -> Any:
        return self._inv.inverse_shape(shape)

    def inverse_shape(self, shape: Any) -> Any:
        return self._inv.forward_shape(shape)

    def __repr__(self) -> str:
        return f"_InverseTransform({self._inv!r})"


class ComposeTransform(Transform):
    """Several, one after another."""

    _fields = ("parts",)

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__()
        self.parts = [part.with_cache(cache_size) if cache_size else part for part in parts]
        self.bijective = all(part.bijective for part in parts)

    @property
    def domain(self) -> Any:
        """The constraint on its inputs."""
        event_dim = 0
        for part in reversed(self.parts):
            event_dim = max(event_dim - part.codomain.event_dim, 0) + part.domain.event_dim
        return _widened(self.parts[0].domain, event_dim) if self.parts else constraints.real

    @property
    def codomain(self) -> Any:
        """The constraint on its outputs."""
        return self.inv.domain

    @property
    def inv(self) -> Transform:
        return ComposeTransform([part.inv for part in reversed(self.parts)])

    @property
    def sign(self) -> Any:
        return math.prod(part.sign for part in self.parts)

    def with_cache(self, cache_size: int = 1) -> Transform:
        return ComposeTransform([part.with_cache(cache_size) for part in self.parts])

    def _call(self, x: Any) -> Any:
        for part in self.parts:
            x = part(x)
        return x

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        total, event_dim = 0 if self.parts else torch.zeros_like(x), self.domain.event_dim
        for at, part in enumerate(self.parts, 1):
            result = y if at == len(self.parts) else part(x)
            event_dim -= part.domain.event_dim
            total = total + _sum_rightmost(part.log_abs_det_jacobian(x, result), event_dim)
            x, event_dim = result, event_dim + part.codomain.event_dim
        return total

    def forward_shape(self, shape: Any) -> Any:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Any) -> Any:
        return self.inv.forward_shape(shape)

    def __repr__(self) -> str:
        return "ComposeTransform(\n    " + ",\n    ".join(map(repr, self.parts)) + "\n)"


identity_transform = ComposeTransform([])


class IndependentTransform(Transform):
    """Another, with more of the last dimensions counted as one event."""

    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.base_transform, self.bijective = base_transform, base_transform.bijective
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.domain = constraints.independent(base_transform.domain, reinterpreted_batch_ndims)
        self.codomain = constraints.independent(base_transform.codomain, reinterpreted_batch_ndims)

    @property
    def sign(self) -> Any:
        return self.base_transform.sign

    def _call(self, x: Any) -> Any:
        return self.base_transform(x)

    def _inverse(self, y: Any) -> Any:
        return self.base_transform.inv(y)

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        each = self.base_transform.log_abs_det_jacobian(x, y)
        return _sum_rightmost(each, self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: Any) -> Any:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Any) -> Any:
        return self.base_transform.inverse_shape(shape)


def _with_ending(shape: Any, old: Any, new: Any) -> Size:
    kept = len(shape) - len(old)
    if kept < 0 or tuple(shape[kept:]) != tuple(old):
        raise ValueError(f"the shape {tuple(shape)} does not end in {tuple(old)}")
    return Size((*shape[:kept], *new))


class ReshapeTransform(Transform):
    """Gives each event another shape."""

    bijective = True

    def __init__(self, in_shape: Any, out_shape: Any, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if self.in_shape.numel() != self.out_shape.numel():
            raise ValueError(f"ReshapeTransform: {in_shape} and {out_shape} differ in size")
        self.domain = constraints.independent(constraints.real, len(in_shape))
        self.codomain = constraints.independent(constraints.real, len(out_shape))

    def _call(self, x: Any) -> Any:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Any) -> Any:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        return x.new_zeros(_with_ending(x.shape, self.in_shape, ()))

    def forward_shape(self, shape: Any) -> Any:
        return _with_ending(shape, self.in_shape, self.out_shape)

    def inverse_shape(self, shape: Any) -> Any:
        return _with_ending(shape, self.out_shape, self.in_shape)


class _Rising(Transform):
    """An increasing function of a real number."""

    bijective, domain, sign, _fields = True, constraints.real, 1, ()


class ExpTransform(_Rising):
    """`exp(x)`."""

    codomain = constraints.positive

    def _call(self, x: Any) -> Any:
        return x.exp()

    def _inverse(self, y: Any) -> Any:
        return y.log()

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        return x


def _inside_unit(y: Any) -> Any:
    limits = torch.finfo(y.dtype)
    return y.clamp(limits.tiny, 1 - limits.eps)


class SigmoidTransform(_Rising):
    """`sigmoid(x)`, which stops just short of 0 and 1."""

    codomain = constraints.unit_interval

    def _call(self, x: Any) -> Any:
        return _inside_unit(x.sigmoid())

    def _inverse(self, y: Any) -> Any:
        y = _inside_unit(y)
        return y.log() - (-y).log1p()

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        return -softplus(x) - softplus(-x)


class SoftplusTransform(_Rising):
    """`log(1 + exp(x))`."""

    codomain = constraints.positive

    def _call(self, x: Any) -> Any:
        return softplus(x)

    def _inverse(self, y: Any) -> Any:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        return -softplus(-x)


class TanhTransform(_Rising):
    """`tanh(x)`. Results round to 1 and -1, so use it with `cache_size=1`."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Any) -> Any:
        return x.tanh()

    def _inverse(self, y: Any) -> Any:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        return math.log(4) - softplus(2 * x) - softplus(-2 * x)


class CumulativeDistributionTransform(Transform):
    """A distribution's `cdf`."""

    bijective, codomain, sign = True, constraints.unit_interval, 1

    def __init__(self, distribution: Any, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution, self.domain = distribution, distribution.support

    def _call(self, x: Any) -> Any:
        return self.distribution.cdf(x)

    def _inverse(self, y: Any) -> Any:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        return self.distribution.log_prob(x)


class AbsTransform(Transform):
    """`abs(x)`."""

    domain, codomain, _fields = constraints.real, constraints.positive, ()

    def _call(self, x: Any) -> Any:
        return x.abs()

    def _inverse(self, y: Any) -> Any:
        return y


class _Broadcasting(Transform):
    """One whose `_fields` are numbers or tensors that broadcast with its argument."""

    bijective = True
    _fields: tuple[str, ...]

    def forward_shape(self, shape: Any) -> Any:
        shapes = (getattr(getattr(self, name), "shape", ()) for name in self._fields)
        return torch.broadcast_shapes(shape, *shapes)

    inverse_shape = forward_shape


class PowerTransform(_Broadcasting):
    """`x ** exponent`."""

    domain, codomain, _fields = constraints.positive, constraints.positive, ("exponent",)

    def __init__(self, exponent: Any, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        [self.exponent] = broadcast_all(exponent)

    @property
    def sign(self) -> Any:
        return self.exponent.sign()

    def _call(self, x: Any) -> Any:
        return x**self.exponent

    def _inverse(self, y: Any) -> Any:
        return y ** (1 / self.exponent)

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        return (self.exponent * y / x).abs().log()


class AffineTransform(_Broadcasting):
    """`loc + scale * x`."""

    _fields = ("loc", "scale")

    def __init__(self, loc: Any, scale: Any, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.domain = self.codomain = _widened(constraints.real, event_dim)

    @property
    def sign(self) -> Any:
        if torch.is_tensor(self.scale):
            return self.scale.sign()
        return int(self.scale > 0) - int(self.scale < 0)

    def _call(self, x: Any) -> Any:
        return self.loc + self.scale * x

    def _inverse(self, y: Any) -> Any:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        scale = broadcast_all(x, self.scale)[1]
        return _sum_rightmost(scale.abs().log(), self.event_dim)


class SoftmaxTransform(Transform):
    """Onto the simplex, though not one to one."""

    domain, codomain, _fields = constraints.real_vector, constraints.simplex, ()

    def _call(self, x: Any) -> Any:
        return x.softmax(-1)

    def _inverse(self, y: Any) -> Any:
        return y.log()


def _before(x: Any) -> Any:
    """Along the last dimension, the sum of the values before each."""
    return torch.cat([torch.zeros_like(x[..., :1]), x.cumsum(-1)[..., :-1]], -1)


class StickBreakingTransform(Transform):
    """Onto the simplex: each number sets its share of what is left, and zeros give equal parts."""

    bijective, domain, codomain, _fields = True, constraints.real_vector, constraints.simplex, ()

    @staticmethod
    def _offsets(x: Any) -> Any:
        return torch.arange(x.shape[-1], 0, -1, dtype=x.dtype, device=x.device).log()

    def _call(self, x: Any) -> Any:
        shares = _inside_unit((x - self._offsets(x)).sigmoid())
        whole = x.new_ones((*x.shape[:-1], 1))
        return torch.cat([shares, whole], -1) * torch.cat([whole, (1 - shares).cumprod(-1)], -1)

    def _inverse(self, y: Any) -> Any:
        parts = y[..., :-1]
        left = (1 - parts.cumsum(-1)).clamp(min=torch.finfo(y.dtype).tiny)
        return parts.log() - left.log() + self._offsets(parts)

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        return (y[..., :-1].log() - softplus(x - self._offsets(x))).sum(-1)

    def forward_shape(self, shape: Any) -> Any:
        return Size((*shape[:-1], shape[-1] + 1))

    def inverse_shape(self, shape: Any) -> Any:
        return Size((*shape[:-1], shape[-1] - 1))


class CorrCholeskyTransform(Transform):
    """Onto Cholesky factors of correlation matrices, by way of partial correlations `tanh(x)`."""

    bijective, domain, codomain = True, constraints.real_vector, constraints.corr_cholesky

    def _call(self, x: Any) -> Any:
        eps = torch.finfo(x.dtype).eps
        partial = vec_to_tril_matrix(x.tanh().clamp(eps - 1, 1 - eps), -1)
        lengths = (_before((-partial * partial).log1p()) / 2).exp()
        return (partial + torch.eye(partial.shape[-1], dtype=x.dtype, device=x.device)) * lengths

    @staticmethod
    def _left(y: Any) -> Any:
        """What is left of a row's squared length, before each element below the diagonal."""
        return tril_matrix_to_vec(1 - _before(y * y), -1)

    def _inverse(self, y: Any) -> Any:
        return (tril_matrix_to_vec(y, -1) / self._left(y).sqrt()).atanh()

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        return (self._left(y).log() / 2 + TanhTransform().log_abs_det_jacobian(x, None)).sum(-1)

    def forward_shape(self, shape: Any) -> Any:
        side = (math.isqrt(8 * shape[-1] + 1) + 1) // 2
        return _with_ending(shape, [side * (side - 1) // 2], (side, side))

    def inverse_shape(self, shape: Any) -> Any:
        return _with_ending(shape, [shape[-1]] * 2, [shape[-1] * (shape[-1] - 1) // 2])


class LowerCholeskyTransform(Transform):
    """Onto lower triangular matrices with a positive diagonal."""

    domain = constraints.independent(constraints.real, 2)
    codomain: Any = constraints.lower_cholesky
    _fields = ()

    def _call(self, x: Any) -> Any:
        return x.tril(-1) + x.diagonal(0, -2, -1).exp().diag_embed()

    def _inverse(self, y: Any) -> Any:
        return y.tril(-1) + y.diagonal(0, -2, -1).log().diag_embed()


class PositiveDefiniteTransform(LowerCholeskyTransform):
    """Onto positive definite matrices."""

    codomain = constraints.positive_definite

    def _call(self, x: Any) -> Any:
        factor = super()._call(x)
        return factor @ factor.mT

    def _inverse(self, y: Any) -> Any:
        return super()._inverse(torch.linalg.cholesky(y))


class StackTransform(Transform):
    """One for each slice along a dimension."""

    def __init__(self, tseq: Sequence[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.transforms, self.dim = list(tseq), dim
        self.bijective = all(part.bijective for part in tseq)
        self.domain = self._joined_sets([part.domain for part in tseq])
        self.codomain = self._joined_sets([part.codomain for part in tseq])

    def _joined_sets(self, parts: list[Any]) -> Any:
        return constraints.stack(parts, self.dim)

    def _pieces(self, x: Any) -> Any:
        return x.unbind(self.dim)

    def _joined(self, pieces: list[Any], dim: int) -> Any:
        return torch.stack(pieces, dim)

    def _call(self, x: Any) -> Any:
        pairs = zip(self.transforms, self._pieces(x), strict=True)
        return self._joined([part(piece) for part, piece in pairs], self.dim)

    def _inverse(self, y: Any) -> Any:
        pairs = zip(self.transforms, self._pieces(y), strict=True)
        return self._joined([part.inv(piece) for part, piece in pairs], self.dim)

    def _jacobians(self, x: Any, y: Any) -> list[Any]:
        triples = zip(self.transforms, self._pieces(x), self._pieces(y), strict=True)
        return [
            _sum_rightmost(part.log_abs_det_jacobian(a, b), self.event_dim - part.event_dim)
            for part, a, b in triples
        ]

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        dim = self.dim % x.ndim
        if dim >= x.ndim - self.event_dim:  # The pieces are parts of one event.
            return sum(self._jacobians(x, y))
        return self._joined(self._jacobians(x, y), dim)


class CatTransform(StackTransform):
    """One for each run along a dimension."""

    def __init__(
        self, tseq: Sequence[Transform], dim: int = 0, lengths: Any = None, cache_size: int = 0
    ) -> None:
        self.lengths = list(lengths or [1] * len(tseq))
        self.length = sum(self.lengths)
        super().__init__(tseq, dim, cache_size)

    def _joined_sets(self, parts: list[Any]) -> Any:
        return constraints.cat(parts, self.dim, self.lengths)

    def _pieces(self, x: Any) -> Any:
        return x.split(self.lengths, self.dim)

    def _joined(self, pieces: list[Any], dim: int) -> Any:
        return torch.cat(pieces, dim)


__getattr__ = partial(missing, "torch.distributions.transforms")
