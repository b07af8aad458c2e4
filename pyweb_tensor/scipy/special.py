"""SciPy's special functions of real numbers, on the formulas that `torch.special` has too."""

from collections.abc import Callable
from math import inf, log, nan, pi, sqrt
from operator import index
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.functions import bessel, composites, exponentials, reductions, special
from pyweb_tensor._src.graph.functions.views import untracked
from pyweb_tensor._src.graph.node import Node, cast, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import as_axes
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, deliver, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike, Axes
from pyweb_tensor.scipy._names import OnlyInScipy, export

__all__ = [
    "beta", "betaln", "digamma", "entr", "erf", "erfc", "erfcinv", "erfcx", "erfinv", "expit",
    "gamma", "gammainc", "gammaincc", "gammaln", "gammasgn", "i0", "i0e", "i1", "i1e", "j0", "j1",
    "k0", "k0e", "k1", "k1e", "log_expit", "log_ndtr", "log_softmax", "loggamma", "logit",
    "logsumexp", "multigammaln", "ndtr", "ndtri", "polygamma", "psi", "rgamma", "softmax",
    "xlog1py", "xlogy", "y0", "y1",
]  # fmt: skip


def _reals(*operands: Any) -> list[Node]:
    """In float32 if every array is, or else in float64. Python's numbers go with the arrays."""
    arrays = [None if type(x) in (int, float) else node(x) for x in operands]
    given = {x.dtype for x in arrays if x}
    if any(dtype.kind == "c" for dtype in given):
        raise OnlyInScipy("complex numbers are not served; take the real part")
    dtype = dtypes.float32 if given == {dtypes.float32} else dtypes.float64
    return [cast(x or number, dtype) for x, number in zip(arrays, operands, strict=True)]


def _ufunc(name: str, formula: Callable[..., Node], about: str, count: int = 1) -> Any:
    def call(*args: Any, out: Any = None, **options: Any) -> Tensor:
        if options:
            raise OnlyInScipy(f"{', '.join(options)} is not served; leave it out")
        if not count <= len(args) <= count + (out is None):
            raise TypeError(f"{name} takes {count} operands and an output, got {len(args)}")
        out = args[count] if len(args) > count else out
        out = out[0] if isinstance(out, tuple) else out
        return deliver(name, formula(*_reals(*args[:count])), out)

    call.__doc__ = about
    return call


def _log_expit(x: Node) -> Node:
    return -composites.LOGADDEXP(-x, 0.0)


def _erfcinv(y: Node) -> Node:
    return special.NDTRI(y * 0.5) * -sqrt(0.5)


def _gammaln(x: Node) -> Node:
    return where(x.equals(-inf), x, special.LGAMMA(x))


def _loggamma(x: Node) -> Node:
    return where(x < 0, nan, special.LGAMMA(x))


erf = _ufunc("erf", composites.ERF, "The error function.")
erfc = _ufunc("erfc", composites.ERFC, "`1 - erf(x)`, without cancellation.")
erfcx = _ufunc("erfcx", special.ERFCX, "`exp(x**2) * erfc(x)`, without overflow.")
erfinv = _ufunc("erfinv", special.ERFINV, "The inverse of `erf`.")
erfcinv = _ufunc("erfcinv", _erfcinv, "The inverse of `erfc`.")
ndtr = _ufunc("ndtr", special.NDTR, "The standard normal distribution function.")
ndtri = _ufunc("ndtri", special.NDTRI, "The inverse of `ndtr`.")
log_ndtr = _ufunc("log_ndtr", special.LOG_NDTR, "`log(ndtr(x))`, without underflow.")

gamma = _ufunc("gamma", special.GAMMA, "The gamma function.")
rgamma = _ufunc("rgamma", special.RGAMMA, "`1 / gamma(x)`, which is 0 at the poles.")
gammaln = _ufunc("gammaln", _gammaln, "`log(abs(gamma(x)))`.")
loggamma = _ufunc("loggamma", _loggamma, "`log(gamma(x))`, or NaN below 0.")
gammasgn = _ufunc("gammasgn", special.GAMMA_SIGN, "The sign of `gamma(x)`.")
digamma = _ufunc("digamma", special.DIGAMMA, "The derivative of `gammaln`.")
psi = digamma
gammainc = _ufunc("gammainc", special.GAMMAINC, "The regularized lower incomplete gamma.", 2)
gammaincc = _ufunc("gammaincc", special.GAMMAINCC, "`1 - gammainc(a, x)`, without cancelling.", 2)
betaln = _ufunc("betaln", special.LOG_BETA, "`log(abs(beta(a, b)))`.", 2)
beta = _ufunc("beta", special.BETA, "`gamma(a) * gamma(b) / gamma(a + b)`.", 2)

expit = _ufunc("expit", lambda x: x.apply(ops.SIGMOID), "`1 / (1 + exp(-x))`.")
log_expit = _ufunc("log_expit", _log_expit, "`log(expit(x))`, without underflow.")
logit = _ufunc("logit", special.LOGIT, "The inverse of `expit`.")
entr = _ufunc("entr", special.ENTR, "`-x * log(x)`, and 0 at 0.")
xlogy = _ufunc("xlogy", special.XLOGY, "`x * log(y)`, and 0 where `x` is.", 2)
xlog1py = _ufunc("xlog1py", special.XLOG1PY, "`x * log1p(y)`, and 0 where `x` is.", 2)

j0 = _ufunc("j0", bessel.J0, "The Bessel function of the first kind, of order 0.")
j1 = _ufunc("j1", bessel.J1, "The Bessel function of the first kind, of order 1.")
y0 = _ufunc("y0", bessel.Y0, "The Bessel function of the second kind, of order 0.")
y1 = _ufunc("y1", bessel.Y1, "The Bessel function of the second kind, of order 1.")
i0 = _ufunc("i0", bessel.I0, "The modified Bessel function of the first kind, of order 0.")
i1 = _ufunc("i1", bessel.I1, "The modified Bessel function of the first kind, of order 1.")
k0 = _ufunc("k0", bessel.K0, "The modified Bessel function of the second kind, of order 0.")
k1 = _ufunc("k1", bessel.K1, "The modified Bessel function of the second kind, of order 1.")
i0e = _ufunc("i0e", bessel.I0E, "`exp(-abs(x)) * i0(x)`, without overflow.")
i1e = _ufunc("i1e", bessel.I1E, "`exp(-abs(x)) * i1(x)`, without overflow.")
k0e = _ufunc("k0e", bessel.K0E, "`exp(x) * k0(x)`, without underflow.")
k1e = _ufunc("k1e", bessel.K1E, "`exp(x) * k1(x)`, without underflow.")


def polygamma(n: ArrayLike, x: ArrayLike) -> Tensor:
    """The derivative of order `n` of `digamma`."""
    order, at = node(n), _reals(x)[0]
    if order.dtype.kind in "biu" and order.dtype.itemsize >= 4:
        at = cast(at, dtypes.float64)  # As an array of such integers makes it in SciPy.
    order, at = _reals(wrap(untracked(cast(order, at.dtype))), wrap(at))
    s = where(order.equals(0), 2, order + 1)
    scale = (-s.like(1)).apply(ops.POWER, s) * special.GAMMA(s)
    return wrap(where(order.equals(0), special.DIGAMMA(at), scale * special.ZETA(s, at)))


def multigammaln(a: ArrayLike, d: int) -> Tensor:
    """The logarithm of the multivariate gamma function of dimension `d`."""
    if np.ndim(d) or d != int(d):
        raise ValueError(f"multigammaln: d is {d!r}, but has to be a positive integer")
    (x,), count = _reals(a), index(int(d))

    def too_small(_: int) -> Exception:
        return ValueError(f"multigammaln: each a has to be above {(count - 1) / 2}")

    x = reductions.guard(x, untracked(x) <= (count - 1) / 2, too_small)
    terms = [special.LGAMMA(x - k / 2) for k in range(count)]
    return wrap(sum(terms, x.like(count * (count - 1) * log(pi) / 4)))


def _floating(x: Node) -> Node:
    if x.dtype.kind == "c":
        raise OnlyInScipy("complex numbers are not served; take the real part")
    return cast(x, x.dtype if x.dtype.kind == "f" else dtypes.float64)


def logsumexp(
    a: ArrayLike,
    axis: Axes = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Any:
    """`log(sum(b * exp(a)))`. With `return_sign`, that of the sum's size, and its sign."""
    operands = [pw.atleast_1d(pw.asarray(a))] if b is None else [a, b]
    if b is not None:
        arrays = [x if type(x) in (int, float) else pw.asarray(x) for x in operands]
        dtype = pw.result_type(*arrays)
        operands = [*pw.broadcast_arrays(*[pw.atleast_1d(pw.asarray(x, dtype)) for x in arrays])]
    x, *weights = [_floating(node(each)) for each in operands]
    axes = tuple(as_axes("logsumexp", axis, x.shape))
    wide = [cast(each, dtypes.working(x.dtype)) for each in (x, *weights)]
    if not weights and not return_sign:
        return wrap(cast(exponentials.precise_log_sum_exp(wide[0], axes, bool(keepdims)), x.dtype))
    scale = wide[1] if weights else wide[0].like(1)
    powers = where(scale.equals(0), -inf, wide[0])
    total, top = exponentials.shifted_sum(powers, scale, axes, bool(keepdims))
    size = (abs(total) if return_sign else total).apply(ops.LOG) + top
    found = wrap(cast(size, x.dtype))
    return (found, wrap(cast(composites.SIGN(total), x.dtype))) if return_sign else found


def softmax(x: ArrayLike, axis: Axes = None) -> Tensor:
    """Exponentials that sum to 1 along `axis`, or over the whole array."""
    return wrap(reductions.softmax(_floating(node(x)), axis))


def log_softmax(x: ArrayLike, axis: Axes = None) -> Tensor:
    """`log(softmax(x))`, without underflow."""
    return pw.log_softmax(wrap(_floating(node(x))), axis)


export(globals())
