"""Special functions of real numbers, as formulas with gradients.

Each has a fixed number of terms, fewer in float32, so it fuses like any elementwise op.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache, partial
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import float64
from pyweb_tensor._src.graph.errors import GradientError
from pyweb_tensor._src.graph.functions.composites import Formula
from pyweb_tensor._src.graph.node import Node, where
from pyweb_tensor._src.graph.primitives import elementwise as ops, real_functions as reals, zero
from pyweb_tensor._src.graph.primitives.real_functions import ERF_SLOPE, polynomial, sqrt

_ROOT_2, _ROOT_2_PI = math.sqrt(2), math.sqrt(2 * math.pi)
_STIRLING_START = 8  # From here on, the series in 1 / x reach full precision.
_LARGE_SHAPE = 20  # Above it the incomplete gamma function comes from a quadrature.


def _exp(x: Node) -> Node:
    return x.apply(ops.EXP)


def _log(x: Node) -> Node:
    return x.apply(ops.LOG)


def _terms(x: Node, single: int, double: int) -> int:
    return double if x.dtype is float64 else single


def _series(coefficient: Callable[[int], float], count: int, x: Node) -> Node:
    found: Node = polynomial([coefficient(k) for k in reversed(range(count))], x)
    return found


def _is_whole(x: Node) -> Node:
    return x.equals(x.apply(ops.FLOOR))


def _no_gradient(what: str) -> Callable[[Node], Node]:
    def refuse(g: Node) -> Node:
        raise GradientError(f"{what} has no gradient; use .detach() on it")

    return refuse


# The gamma function and its relatives.


@cache
def _bernoulli(n: int) -> Fraction:
    earlier = sum(math.comb(n + 1, k) * _bernoulli(k) for k in range(n))
    return Fraction(-earlier, n + 1) if n else Fraction(1)


def _hurwitz(s: Any, q: Any, power: Callable[[Any, Any], Any], direct: int, terms: int) -> Any:
    """The sum of `(q + k)**-s`, by Euler and Maclaurin's formula, for nodes or numbers."""
    start = q + direct
    rest, step = 0.0, 1 / (start * start)
    for j in range(terms, 0, -1):
        coefficient = float(_bernoulli(2 * j) / math.factorial(2 * j))
        rest = coefficient + rest * (s + (2 * j - 1)) * (s + 2 * j) * step
    total = power(start, -s) * (start / (s - 1) + 0.5 + s * rest / start)
    for k in reversed(range(direct)):
        total = total + power(q + k, -s)
    return total


def _log_gamma_near_two(k: int) -> float:
    """The coefficient of `z**k` in `lgamma(2 + z) / z`."""
    return (-1) ** (k + 1) * _hurwitz(k + 1, 2, pow, 20, 8) / (k + 1) if k else 1 - np.euler_gamma


def _stirling_rest(x: Node) -> Node:
    """What `lgamma` has beyond Stirling's formula."""

    def coefficient(k: int) -> float:
        return float(_bernoulli(2 * k + 2) / ((2 * k + 2) * (2 * k + 1)))

    return _series(coefficient, _terms(x, 3, 9), 1 / (x * x)) / x


def _positive_lgamma(x: Node) -> Node:
    whole = x.apply(ops.RINT)
    z, product = x - whole, x.like(1)
    for k in range(2, _STIRLING_START):
        product = product * where(whole > k, z + k, 1)
    small = z * _series(_log_gamma_near_two, _terms(x, 12, 27), z)
    small = small + where(whole < 2, -z.apply(ops.LOG1P), 0) + _log(where(whole < 1, 1, product))
    large = (x - 0.5) * (_log(x) - 1) + (math.log(_ROOT_2_PI) - 0.5) + _stirling_rest(x)
    return where(x < _STIRLING_START, where(whole < 1, small - _log(x), small), large)


def _turn(x: Node) -> Node:
    """`pi * x`, less whole multiples of pi."""
    return (x - x.apply(ops.RINT)) * math.pi


def _lgamma(x: Node) -> Node:
    size = abs(x)
    found = _positive_lgamma(size)
    reflected = math.log(math.pi) - _log(abs(_turn(x).apply(ops.SIN))) - _log(size) - found
    return where(x.apply(ops.ISINF), math.inf, where(x < 0, reflected, found))


def _digamma(x: Node) -> Node:
    y = where(x < 0, 1 - x, x)
    start = y + _STIRLING_START
    step = 1 / (start * start)
    rest = _series(lambda k: float(_bernoulli(2 * k + 2) / (2 * k + 2)), _terms(x, 3, 9), step)
    total = _log(start) - 0.5 / start - rest * step
    for k in reversed(range(_STIRLING_START)):
        total = total - 1 / (y + k)
    reflected = where(_is_whole(x), math.nan, total - math.pi / reals.tan(_turn(x)))
    return where(x < 0, reflected, where(x.equals(0), -1 / x, total))


def _zeta(s: Node, q: Node) -> Node:
    def positive(start: Node) -> Node:
        found: Node = _hurwitz(
            s, start, lambda a, b: a.apply(ops.POWER, b), _terms(q, 6, 12), _terms(q, 4, 9)
        )
        return found

    # The terms below zero are the difference of two sums that run the other way.
    fraction = q - q.apply(ops.FLOOR)
    below = positive(1 - fraction) - positive(1 - q)
    found = positive(where(q < 0, fraction, q))
    found = where(q < 0, found + where(_is_whole(s * 0.5), below, -below), found)
    found = where(
        q <= 0, where(_is_whole(q), math.inf, where(_is_whole(s), found, math.nan)), found
    )
    found = where(q.equals(math.inf), 0, found)
    return where(s.equals(1), math.inf, where(s < 1, math.nan, found))


def _next_order(n: int) -> Callable[[Node, Node], Node]:
    def vjp(g: Node, x: Node) -> Node:
        return g * polygamma(n + 1)(x)

    return vjp


LGAMMA = Formula("lgamma", _lgamma, gradient=lambda g, x: g * DIGAMMA(x))
DIGAMMA: Formula = Formula("digamma", _digamma, gradient=_next_order(0))
ZETA: Formula = Formula(
    "zeta",
    _zeta,
    gradient=(_no_gradient("zeta's exponent"), lambda g, x, y: -g * x * ZETA(x + 1, y)),
)


@cache
def polygamma(n: int) -> Formula:
    """The derivative of order `n` of the digamma function."""
    if not n:
        return DIGAMMA
    scale = (-1) ** (n + 1) * float(math.factorial(n))
    return Formula("polygamma", lambda x: _zeta(x.like(n + 1), x) * scale, gradient=_next_order(n))


def _is_pole(x: Node) -> Node:
    return (x < 0) & _is_whole(x)


def _gamma_sign(x: Node) -> Node:
    is_negative = (x < 0) & ~_is_whole(x.apply(ops.FLOOR) * 0.5)
    sign = where(x.equals(0), x.like(1).with_sign_of(x), where(is_negative, -1, x.like(1)))
    return where(_is_pole(x) | x.apply(ops.ISNAN), math.nan, sign)


def _positive_gamma(x: Node) -> Node:
    """The exponential of `lgamma` would lose as many digits as that has before the point."""
    whole, last = x.apply(ops.RINT), _terms(x, 14, 24)  # Factorials up to there come out exact.
    z, product = x - whole, x.like(1)
    for k in range(1, last):
        product = product * where(whole > k, z + k, 1)
    near = _exp(z * _series(_log_gamma_near_two, _terms(x, 12, 27), z)) / (1 + z)
    half = x.apply(ops.POWER, x * 0.5 - 0.25)
    far = half * _exp(-x) * (_ROOT_2_PI * _exp(_stirling_rest(x))) * half
    found = where(x < last, where(whole < 1, near / x, near * product), far)
    return where(x > _terms(x, 36, 172), math.inf, found)


def _gamma(x: Node) -> Node:
    found = _positive_gamma(abs(x))
    reflected = math.pi / abs(x * _turn(x).apply(ops.SIN)) / found
    return where(x < 0, where(x > -1e-18, -1 / x, reflected), found) * _gamma_sign(x)


def _log_beta(a: Node, b: Node) -> Node:
    """Where one is large, Stirling's formulas of it and of the sum are subtracted by hand."""
    small, large = a.apply(ops.MINIMUM, b), a.apply(ops.MAXIMUM, b)
    total = a + b
    apart = small - (large - 0.5) * (small / large).apply(ops.LOG1P) - small * _log(total)
    apart = apart + _stirling_rest(large) - _stirling_rest(total)
    is_far = (large > _STIRLING_START) & (total > _STIRLING_START) & ~large.apply(ops.ISINF)
    found = _lgamma(small) + where(is_far, apart, _lgamma(large) - _lgamma(total))
    return where(large.equals(math.inf) & (small > 0), -math.inf, found)


def _signed_beta(a: Node, b: Node, is_logarithm: bool = False) -> Node:
    """Where a pole of the top meets one of the bottom, it is that of a reflected argument."""
    small, large = a.apply(ops.MINIMUM, b), a.apply(ops.MAXIMUM, b)
    cancels = (small <= 0) & _is_whole(small) & _is_whole(large) & (large > 0) & (a + b <= 0)
    is_infinite = (((a <= 0) & _is_whole(a)) | ((b <= 0) & _is_whole(b))) & ~cancels
    size = where(is_infinite, math.inf, _log_beta(where(cancels, 1 - a - b, small), large))
    if is_logarithm:
        return size
    sign = _gamma_sign(a) * _gamma_sign(b) * where(_is_pole(a + b), 1, _gamma_sign(a + b))
    sign = where(cancels, where(_is_whole(large * 0.5), a.like(1), -1), sign)
    return _exp(size) * where(is_infinite, 1, sign)


def _reciprocal_gamma_vjp(g: Node, x: Node, out: Node) -> Node:
    at_pole = GAMMA(1 - x) * where(_is_whole(x * 0.5), x.like(1), -1)
    return g * where((x <= 0) & _is_whole(x), at_pole, -out * DIGAMMA(x))


GAMMA = Formula("gamma", _gamma, gradient=lambda g, x, out: g * out * DIGAMMA(x))
GAMMA_SIGN = Formula("gammasgn", _gamma_sign, gradient=zero)
RGAMMA = Formula(
    "rgamma", lambda x: where(_is_pole(x), 0, 1 / _gamma(x)), gradient=_reciprocal_gamma_vjp
)
LOG_BETA = Formula(
    "betaln",
    partial(_signed_beta, is_logarithm=True),
    gradient=(
        lambda g, x, y: g * (DIGAMMA(x) - DIGAMMA(x + y)),
        lambda g, x, y: g * (DIGAMMA(y) - DIGAMMA(x + y)),
    ),
)
BETA = Formula(
    "beta",
    _signed_beta,
    gradient=(
        lambda g, x, y, out: g * out * (DIGAMMA(x) - DIGAMMA(x + y)),
        lambda g, x, y, out: g * out * (DIGAMMA(y) - DIGAMMA(x + y)),
    ),
)


def _beyond_tangent(u: Node) -> Node:
    """`exp(u) - 1 - u`."""
    near = u * u * _series(lambda k: 1 / math.factorial(k + 2), _terms(u, 4, 9), u)
    return where(abs(u) < 0.1, near, u.apply(ops.EXPM1) - u)


def _gamma_weight(a: Node, x: Node) -> Node:
    """`x**a * exp(-x) / gamma(a)`, whose logarithms would cancel for a large `a`."""
    excess = (x - a) / a
    ratio = where(abs(excess) < 0.5, excess.apply(ops.LOG1P), _log(x / a))
    large = _exp(-a * _beyond_tangent(ratio) - _stirling_rest(a)) * sqrt(a) / _ROOT_2_PI
    return where(a > _STIRLING_START, large, _exp(a * _log(x) - x - _positive_lgamma(a)))


def _gamma_quadrature(a: Node, x: Node) -> Node:
    """The nearer tail over `_gamma_weight`: an integral over `u`, where `t = x * exp(±u)`."""
    points, weights = np.polynomial.legendre.leggauss(_terms(x, 14, 30))
    depth, gap = _terms(x, 20, 42), abs(x - a)  # It ends where the density is exp(-depth).
    curve = where(x < a, 0.4 * x, x)
    length: Node = 2 * depth / (gap + reals.hypot(gap, sqrt(curve) * math.sqrt(2 * depth)))
    reach, total = where(x < a, -length, length), x.like(0)
    for point, weight in zip(points.tolist(), weights.tolist(), strict=True):
        u = reach * ((point + 1) / 2)
        total = total + weight / 2 * _exp((a - x) * u - x * _beyond_tangent(u))
    return total * length


def _upper_for_small_shape(a: Node, x: Node) -> Node:
    """For `a <= 1 / 2` and a small `x`, where one less the lower tail would cancel."""
    power = a * (_log(x) - _series(_log_gamma_near_two, _terms(x, 12, 27), a)) + a.apply(ops.LOG1P)
    total = x.like(0)
    for k in range(_terms(x, 18, 30), 0, -1):
        total = -x / k * (1 / (a + k) + total)
    return -power.apply(ops.EXPM1) - a * _exp(power) * total


def _incomplete_gamma(is_upper: bool, a: Node, x: Node) -> Node:
    series, fraction = x.like(1), x.like(0)
    for k in range(_terms(x, 36, 64), 0, -1):
        series = 1 + series * x / (a + k)
    for k in range(_terms(x, 12, 36), 0, -1):
        fraction = k * (a - k) / (x - a + (2 * k + 1) + fraction)
    is_large = a > _LARGE_SHAPE
    has_lower = x < where(is_large, a, a + 3)
    near = where(has_lower, series / a, 1 / (x - a + 1 + fraction))
    tail = _gamma_weight(a, x) * where(is_large, _gamma_quadrature(a, x), near)
    is_edge = a.equals(0) | x.equals(0) | a.apply(ops.ISINF) | x.apply(ops.ISINF)
    tail, has_lower = where(is_edge, 0, tail), where(is_edge, x < a, has_lower)
    found = where(~has_lower if is_upper else has_lower, tail, 1 - tail)
    if is_upper:
        found = where((a <= 0.5) & has_lower & ~is_edge, _upper_for_small_shape(a, x), found)
    is_defined = (x.like(0) <= x) & (a.like(0) <= a) & ~(is_edge & a.equals(x))
    return where(is_defined, found, math.nan)


def _gamma_density(g: Node, x: Node, y: Node) -> Node:
    return g * _exp((x - 1) * _log(y) - y - LGAMMA(x))


_BY_SHAPE = _no_gradient("the first argument of the incomplete gamma function")
GAMMAINC = Formula(
    "gammainc", partial(_incomplete_gamma, False), gradient=(_BY_SHAPE, _gamma_density)
)
GAMMAINCC = Formula(
    "gammaincc",
    partial(_incomplete_gamma, True),
    gradient=(_BY_SHAPE, lambda g, x, y: -_gamma_density(g, x, y)),
)


# The normal distribution, and the error function's inverse.


def _tail_quantile(p: Node) -> Node:
    """Where the normal distribution has the tail `p <= 1 / 2`, by Newton's method on its log."""
    target = _log(p)
    t = sqrt(-2 * target)
    a = t - (2.30753 + 0.27061 * t) / (1 + t * (0.99229 + 0.04481 * t))  # Hastings', to 3e-3.
    for _ in range(_terms(p, 2, 3)):
        scaled = reals.scaled_normal_tail(a)
        a = a + (_log(scaled) - a * a * 0.5 - target) * scaled * _ROOT_2_PI
    return where(p.equals(0), math.inf, a)


def _central_erfinv(y: Node) -> Node:
    """For `abs(y) <= 1 / 2`, where the result has to keep its digits near zero."""
    square = y * y * math.pi
    x = y * (1 / ERF_SLOPE) * (1 + square * (1 / 12 + square * (7 / 480 + square * 127 / 40320)))
    for _ in range(_terms(y, 1, 3)):
        x = x - (reals.erf(x) - y) * _exp(x * x) * (1 / ERF_SLOPE)
    return x


def _erfinv(y: Node) -> Node:
    tail = _tail_quantile((1 - abs(y)) * 0.5) * (1 / _ROOT_2)
    return where(abs(y) <= 0.5, _central_erfinv(y), tail.with_sign_of(y))


def _ndtri(p: Node) -> Node:
    y = 2 * p - 1
    tail = _tail_quantile(where(p < 0.5, p, 1 - p)).with_sign_of(y)
    return where(abs(y) <= 0.5, _central_erfinv(y) * _ROOT_2, tail)


def _erfcx(x: Node) -> Node:
    size = abs(x)
    far = _series(lambda k: math.prod(range(1, 2 * k, 2)), _terms(x, 5, 8), -0.5 / (x * x))
    near = 2 * reals.scaled_normal_tail(size * _ROOT_2)
    found = where(size < _terms(x, 9, 25), near, far * (ERF_SLOPE / 2) / size)
    return where(x < 0, 2 * _exp(x * x) - found, found)


def _log_ndtr(x: Node) -> Node:
    t = x * (1 / _ROOT_2)
    return where(x < -1, _log(_erfcx(-t) * 0.5) - t * t, (reals.erfc(t) * -0.5).apply(ops.LOG1P))


ERFINV = Formula("erfinv", _erfinv, gradient=lambda g, out: g * _exp(out * out) / ERF_SLOPE)
NDTRI = Formula("ndtri", _ndtri, gradient=lambda g, out: g * _exp(out * out * 0.5) * _ROOT_2_PI)
ERFCX = Formula("erfcx", _erfcx, gradient=lambda g, x, out: g * (2 * x * out - ERF_SLOPE))
NDTR = Formula(
    "ndtr",
    lambda x: reals.erfc(x * (-1 / _ROOT_2)) * 0.5,
    gradient=lambda g, x: g * _exp(x * x * -0.5) / _ROOT_2_PI,
)
LOG_NDTR = Formula(
    "log_ndtr", _log_ndtr, gradient=lambda g, x: g * (2 / _ROOT_2_PI) / ERFCX(x * (-1 / _ROOT_2))
)


# Products with logarithms, which are zero where the factor is.


def _times_log(logarithm: ops.Elementwise, start: int) -> Formula:
    def by_factor(g: Node, x: Node, y: Node) -> Node:
        return g * where(x.equals(0) & (y <= -start), 0, y.apply(logarithm))

    return Formula(
        f"x{logarithm.name}y",
        lambda x, y: where(x.equals(0) & ~y.apply(ops.ISNAN), 0, x * y.apply(logarithm)),
        gradient=(by_factor, lambda g, x, y: g * x / (y + start if start else y)),
    )


XLOGY, XLOG1PY = _times_log(ops.LOG, 0), _times_log(ops.LOG1P, 1)
ENTR = Formula(
    "entr",
    lambda x: where(x < 0, -math.inf, where(x.equals(0), 0, -x * _log(x))),
    gradient=lambda g, x: -g * (1 + _log(x)),
)
LOGIT = Formula(
    "logit",
    lambda p: where(abs(p - 0.5) < 0.2, reals.atanh(2 * p - 1) * 2, _log(p / (1 - p))),
    gradient=lambda g, x: where((x < 0) | (x > 1), math.nan, g / (x * (1 - x))),
)
