"""PyTorch's special functions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from pyweb_tensor._src.graph.functions import bessel, special
from pyweb_tensor._src.graph.functions.views import untracked
from pyweb_tensor._src.graph.node import Node, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.runtime.eager import extremes
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch._ops.pointwise import (
    binary_op,
    digamma,
    erf,
    erfc,
    erfinv,
    exp2,
    expm1,
    i0,
    igamma as gammainc,
    igammac as gammaincc,
    lgamma as gammaln,
    log1p,
    logit,
    mvlgamma as multigammaln,
    polygamma,
    round,
    sigmoid as expit,
    sinc,
    unary_op,
    xlogy,
)
from pyweb_tensor.torch._ops.promotion import elementwise
from pyweb_tensor.torch._ops.reductions import log_softmax, logsumexp, softmax
from pyweb_tensor.torch._ops.table import Number, Tensor, function, named

__all__ = [
    "bessel_j0", "bessel_j1", "bessel_y0", "bessel_y1", "chebyshev_polynomial_t",
    "chebyshev_polynomial_u", "chebyshev_polynomial_v", "chebyshev_polynomial_w", "digamma", "entr",
    "erf", "erfc", "erfcx", "erfinv", "exp2", "expit", "expm1", "gammainc", "gammaincc", "gammaln",
    "hermite_polynomial_h", "hermite_polynomial_he", "i0", "i0e", "i1", "i1e",
    "laguerre_polynomial_l", "legendre_polynomial_p", "log1p", "log_ndtr", "log_softmax", "logit",
    "logsumexp", "modified_bessel_i0", "modified_bessel_i1", "modified_bessel_k0",
    "modified_bessel_k1", "multigammaln", "ndtr", "ndtri", "polygamma", "psi", "round",
    "scaled_modified_bessel_k0", "scaled_modified_bessel_k1", "shifted_chebyshev_polynomial_t",
    "shifted_chebyshev_polynomial_u", "shifted_chebyshev_polynomial_v",
    "shifted_chebyshev_polynomial_w", "sinc", "softmax", "spherical_bessel_j0", "xlog1py", "xlogy",
    "zeta",
]  # fmt: skip

psi = digamma
entr = unary_op("entr", special.ENTR, "`-input * log(input)`, and 0 at 0.")
erfcx = unary_op("erfcx", special.ERFCX, "`exp(input**2) * erfc(input)`, without overflow.")
ndtr = unary_op("ndtr", special.NDTR, "The standard normal distribution function.")
ndtri = unary_op("ndtri", special.NDTRI, "The inverse of `ndtr`.")
log_ndtr = unary_op("log_ndtr", special.LOG_NDTR, "`log(ndtr(input))`, without underflow.")
xlog1py = binary_op("xlog1py", special.XLOG1PY, "`input * log1p(other)`, or 0 at 0.", True)
zeta = binary_op("zeta", special.ZETA, "The sum of `(other + k)**-input` over `k >= 0`.", True)

bessel_j0 = unary_op("bessel_j0", bessel.J0, "The Bessel function of the first kind, of order 0.")
bessel_j1 = unary_op("bessel_j1", bessel.J1, "The Bessel function of the first kind, of order 1.")
bessel_y0 = unary_op("bessel_y0", bessel.Y0, "The Bessel function of the second kind, of order 0.")
bessel_y1 = unary_op("bessel_y1", bessel.Y1, "The Bessel function of the second kind, of order 1.")
i1 = unary_op("i1", bessel.I1, "The modified Bessel function of order 1.")
i0e = unary_op("i0e", bessel.I0E, "`exp(-abs(input)) * i0(input)`, without overflow.")
i1e = unary_op("i1e", bessel.I1E, "`exp(-abs(input)) * i1(input)`, without overflow.")
modified_bessel_i0, modified_bessel_i1 = i0, i1
modified_bessel_k0 = unary_op("modified_bessel_k0", bessel.K0, "That of the second kind, order 0.")
modified_bessel_k1 = unary_op("modified_bessel_k1", bessel.K1, "That of the second kind, order 1.")
scaled_modified_bessel_k0 = unary_op(
    "scaled_modified_bessel_k0", bessel.K0E, "`exp(input) * modified_bessel_k0(input)`."
)
scaled_modified_bessel_k1 = unary_op(
    "scaled_modified_bessel_k1", bessel.K1E, "`exp(input) * modified_bessel_k1(input)`."
)


def _sine_over(x: Node) -> Node:
    is_zero = x.equals(0)
    found = where(is_zero, 1, x.apply(ops.SIN) / where(is_zero, 1, x))
    return where(x.apply(ops.ISINF), 0, found)


spherical_bessel_j0 = unary_op(
    "spherical_bessel_j0", partial(elementwise, _sine_over, in_floats=True), "`sin(input) / input`."
)


def _polynomials(
    name: str, first: Callable[[Node], Node], step: Callable[[int, Node, Node, Node], Node]
) -> Callable[[Any, Any], Tensor]:
    """`first(x)` has degree 1, and `step(k, x, p, q)` degree `k + 1` from `k` and `k - 1`."""

    def build(x: Node, n: Node) -> Node:
        x, degree = 2 * x - 1 if name.startswith("shifted") else x, n.apply(ops.TRUNC)
        found = where(degree.equals(0), x.zeros() + 1, 0)
        latest, earlier = first(x), x.like(1)
        for k in range(1, int(max(extremes(untracked(n)), default=0)) + 1):
            found = where(degree.equals(k), latest, found)
            latest, earlier = step(k, x, latest, earlier), latest
            if latest.depth > backlog.max_depth:
                backlog.settle(latest)
        return found

    def define(x: Tensor | Number, n: Tensor | Number) -> Tensor:
        return elementwise(build, x, n, in_floats=True)

    return function(named(define, name, "The polynomial of degree `n`, which the host reads."))


def _chebyshev(kind: str, slope: int, start: int) -> tuple[Callable[[Any, Any], Tensor], ...]:
    return tuple(
        _polynomials(
            f"{prefix}chebyshev_polynomial_{kind}",
            lambda x: slope * x + start,
            lambda k, x, p, q: 2 * x * p - q,
        )
        for prefix in ("", "shifted_")
    )


chebyshev_polynomial_t, shifted_chebyshev_polynomial_t = _chebyshev("t", 1, 0)
chebyshev_polynomial_u, shifted_chebyshev_polynomial_u = _chebyshev("u", 2, 0)
chebyshev_polynomial_v, shifted_chebyshev_polynomial_v = _chebyshev("v", 2, -1)
chebyshev_polynomial_w, shifted_chebyshev_polynomial_w = _chebyshev("w", 2, 1)
hermite_polynomial_h = _polynomials(
    "hermite_polynomial_h", lambda x: 2 * x, lambda k, x, p, q: 2 * x * p - 2 * k * q
)
hermite_polynomial_he = _polynomials(
    "hermite_polynomial_he", lambda x: x, lambda k, x, p, q: x * p - k * q
)
laguerre_polynomial_l = _polynomials(
    "laguerre_polynomial_l",
    lambda x: 1 - x,
    lambda k, x, p, q: ((2 * k + 1 - x) * p - k * q) / (k + 1),
)
legendre_polynomial_p = _polynomials(
    "legendre_polynomial_p", lambda x: x, lambda k, x, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1)
)

__getattr__ = partial(missing, "torch.special")
