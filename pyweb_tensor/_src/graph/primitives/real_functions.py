"""Real functions in terms of the primitives, arranged so that nothing cancels or overflows."""

import math
from functools import cache
from typing import TypeAlias

import numpy as np

from pyweb_tensor._src.graph.dtypes import float64
from pyweb_tensor._src.graph.primitives import Value, elementwise as ops, where

Pair: TypeAlias = tuple[Value, Value]

LN2 = math.log(2)
LOG2_E = 1 / LN2
LOG10_E = 0.4342944819032518
# log10(2) in two parts. The product of the first with any exponent is exact.
LOG10_2_HIGH = 1233 / 4096
LOG10_2_LOW = 4.605038981195214e-6
HUGE = 2.0**60  # Adding 1 to it changes nothing in float64, and its square fits float32.
STEEP = 80.0  # exp is finite here in float32, and at half of it loses a 1 in float64.
FAR = 4096.0  # 2 to the minus this, or to half of that, is zero in float64.
ERF_SLOPE = 2 / math.sqrt(math.pi)  # At zero.
_ERF_SERIES_END = 0.5  # Below it erf comes from its Taylor series.
_ERFC_END = 28.0  # erfc is zero from here on in float64.
_KNEE = 4.0  # Where `_tail_series` has the middle of its range.


def sqrt(x: Value) -> Value:
    return x.apply(ops.SQRT)


def is_finite(x: Value) -> Value:
    return abs(x) < math.inf


def sealed(x: Value) -> Value:
    """The same value. No compiler regroups a product across an addition."""
    return x + -0.0


def product(first: Value, second: Value, last: Value) -> Value:
    """In this order, which keeps it in range."""
    return sealed(first * second) * last


def tan(x: Value) -> Value:
    return x.apply(ops.SIN) / x.apply(ops.COS)


def asin(x: Value) -> Value:
    return x.apply(ops.ATAN2, sqrt((1 - x) * (1 + x)))


def acos(x: Value) -> Value:
    return sqrt((1 - x) * (1 + x)).apply(ops.ATAN2, x)


def atan(x: Value) -> Value:
    return x.apply(ops.ATAN2, 1)


def hyperbolic(x: Value) -> tuple[Value, Value, Value]:
    """sinh and cosh, and a factor that both still lack, since they outlast exp's range."""
    size = abs(x)
    steep = size > STEEP
    grown = where(steep, size * 0.5, size).apply(ops.EXPM1)
    fraction = where(steep, 0, grown / (grown + 1))
    odd = 0.5 * (grown + fraction)
    even = 1 + 0.5 * (grown - fraction)
    return odd.with_sign_of(x), even, where(steep, grown, 1)


def sinh(x: Value) -> Value:
    odd, _, factor = hyperbolic(x)
    return odd * factor


def cosh(x: Value) -> Value:
    _, even, factor = hyperbolic(x)
    return even * factor


def asinh(x: Value) -> Value:
    size, square = abs(x), x * x
    return _log_of_sum(size, square / (1 + sqrt(1 + square))).with_sign_of(x)


def acosh(x: Value) -> Value:
    excess = x - 1
    return where(x < 1, math.nan, _log_of_sum(excess, sqrt(excess * (x + 1))))


def _log_of_sum(a: Value, b: Value) -> Value:
    """log(1 + a + b), where b tends to a as that grows, but may have overflowed."""
    huge = a > HUGE
    logarithm = where(huge, a, a + b).apply(ops.LOG1P)
    return where(huge, logarithm + LN2, logarithm)


def atanh(x: Value) -> Value:
    size = abs(x)
    return (0.5 * (2 * (size / (1 - size))).apply(ops.LOG1P)).with_sign_of(x)


def exponent(x: Value) -> Value:
    return x.apply(ops.EXPONENT).astype(x.dtype)


def significand(x: Value) -> Value:
    return x.apply(ops.LDEXP, -exponent(x))


def _split_log(x: Value) -> Pair:
    """(k, log(m)), where x is m * 2^k and m is as near 1 as can be."""
    power = exponent(x)
    fraction = x.apply(ops.LDEXP, -power)
    low = fraction < math.sqrt(0.5)
    return where(low, power - 1, power), where(low, 2 * fraction, fraction).apply(ops.LOG)


def log2(x: Value) -> Value:
    power, rest = _split_log(x)
    return power + rest * LOG2_E


def log10(x: Value) -> Value:
    power, rest = _split_log(x)
    return power * LOG10_2_HIGH + (power * LOG10_2_LOW + rest * LOG10_E)


def exp2(x: Value) -> Value:
    whole = x.apply(ops.RINT)
    rest = where(x.apply(ops.ISINF), 0, x - whole)
    return (rest * LN2).apply(ops.EXP).apply(ops.LDEXP, whole)


def cbrt(x: Value) -> Value:
    third = (exponent(x) * (1 / 3)).apply(ops.RINT)
    reduced = abs(x).apply(ops.LDEXP, -3 * third)
    guess = (reduced.apply(ops.LOG) * (1 / 3)).apply(ops.EXP)
    root = guess - (guess - reduced / (guess * guess)) * (1 / 3)
    return where(is_finite(x) & (reduced > 0), root.apply(ops.LDEXP, third).with_sign_of(x), x)


def balanced(x: Value, y: Value) -> tuple[Value, Value, Value]:
    """hypot(x, y)^2 / s^4, then |x| / s^2, then s: a power of two that keeps squares in range."""
    step = 2.0 ** (384 if x.dtype is float64 else 48)
    a, b = abs(x), abs(y)
    larger = a.apply(ops.MAXIMUM, b)
    high, low = larger > step, larger < 1 / step
    shrink = where(high, step**-2, where(low, step**2, x.like(1)))
    a, b = sealed(a * shrink), sealed(b * shrink)
    squares = where(x.apply(ops.ISINF) | y.apply(ops.ISINF), math.inf, a * a + b * b)
    return squares, a, where(high, step, where(low, 1 / step, x.like(1)))


def hypot(x: Value, y: Value) -> Value:
    squares, _, scale = balanced(x, y)
    return sqrt(squares) * (scale * scale)


def _gap(x: Value, y: Value) -> Value:
    """-|x - y|, but no lower than it takes, since the difference may be infinite."""
    is_far = x.apply(ops.MINIMUM, y) < x.apply(ops.MAXIMUM, y) - FAR
    return where(x.equals(y), 0, where(is_far, -FAR, -abs(x - y)))


def logaddexp(x: Value, y: Value) -> Value:
    gap = _gap(x, y)
    return x.apply(ops.MAXIMUM, y) + gap.apply(ops.EXP).apply(ops.LOG1P)


def logaddexp2(x: Value, y: Value) -> Value:
    gap = _gap(x, y)
    return x.apply(ops.MAXIMUM, y) + where(gap.equals(0), 1, exp2(gap).apply(ops.LOG1P) * LOG2_E)


def sinc(x: Value) -> Value:
    # Whole turns leave before the product with pi, which would round them into the angle.
    whole = x.apply(ops.RINT)
    sine = ((x - whole) * math.pi).apply(ops.SIN)
    is_even = (whole * 0.5).apply(ops.FLOOR).equals(whole * 0.5)
    return where(abs(x) < 1 / HUGE, 1, where(is_even, sine, -sine) / (x * math.pi))


def heaviside(x: Value, at_zero: Value) -> Value:
    return where(x.equals(0), at_zero, where(x < 0, 0, where(x > 0, 1, x)))


def sign(x: Value) -> Value:
    return where(x > 0, 1, where(x < 0, -1, abs(x)))


def fractional_part(x: Value) -> Value:
    return where(x.apply(ops.ISINF), 0, x - x.apply(ops.TRUNC)).with_sign_of(x)


@cache
def _tail_series(is_double: bool) -> list[float]:
    """The normal tail beyond `a` is `exp(-a * a / 2) * (1 - q)` times this polynomial in `q`.

    `q` is `(a - _KNEE) / (a + _KNEE)`. The highest power comes first.
    """

    def rest(q: float) -> float:
        a = _KNEE * (1 + q) / (1 - q)
        return math.erfc(a / math.sqrt(2)) / 2 * math.exp(a * a / 2) / (1 - q)

    degree, end = (22, 0.8) if is_double else (9, 0.56)  # From there on the tail underflows.
    # Interpolation at Chebyshev's points. Importing `np.polynomial` would take Pyodide 0.1 s.
    shares = (1 + np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1))) / 2
    points = shares * (end + 1) - 1
    return [float(c) for c in np.linalg.solve(np.vander(points), [rest(q) for q in points])]


def polynomial(coefficients: list[float], x: Value) -> Value:
    """By Horner's rule. The highest power comes first."""
    total = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


def scaled_normal_tail(a: Value) -> Value:
    """The standard normal distribution's tail beyond `a >= 0`, times `exp(a * a / 2)`."""
    gap = 2 * _KNEE / (a + _KNEE)
    return polynomial(_tail_series(a.dtype is float64), 1 - gap) * gap


def _erf_near_zero(x: Value) -> Value:
    powers = reversed(range(12 if x.dtype is float64 else 7))
    series = [ERF_SLOPE * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in powers]
    return x * polynomial(series, x * x)


def erf(x: Value) -> Value:
    size = abs(x)
    tail = 2 * scaled_normal_tail(size * math.sqrt(2)) * (-x * x).apply(ops.EXP)
    return where(size < _ERF_SERIES_END, _erf_near_zero(x), 1 - tail).with_sign_of(x)


def erfc(x: Value) -> Value:
    size = abs(x).apply(ops.MINIMUM, _ERFC_END)
    # exp would magnify the rounding of the square, so most of that is an exact one.
    head = (size * 64).apply(ops.RINT) * (1 / 64)
    rest = ((head - size) * (head + size)).apply(ops.EXP)
    scaled = 2 * scaled_normal_tail(size * math.sqrt(2))
    tail = product(scaled, rest, (-head * head).apply(ops.EXP))
    return where(size < _ERF_SERIES_END, 1 - _erf_near_zero(x), where(x < 0, 2 - tail, tail))
