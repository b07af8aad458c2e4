"""Complex functions, from the parts x and y of the argument to those of the result.

Branch cuts, signed zeros, infinities and NaN are as in the Array API standard, which follows C99.
"""

import math

from pyweb_tensor._src.graph.functions import real_functions as real
from pyweb_tensor._src.graph.functions.formulas import Pair, Term, joined, parts, where
from pyweb_tensor._src.graph.functions.power import MAX_WHOLE_POWER
from pyweb_tensor._src.graph.functions.real_functions import (
    HUGE,
    LN2,
    STEEP,
    balanced,
    is_finite,
    product,
)
from pyweb_tensor._src.graph.primitives import elementwise as ops

FLAT = 20.0  # From here on tanh rounds to 1 in float64.


def _zero_wins(a: Term, b: Term, factor: Term) -> Term:
    """Their product, which is zero if `a` or `b` is, even beside an infinity or NaN."""
    zero = a.like(0).with_sign_of(a) * b.like(1).with_sign_of(b)
    return where(a.equals(0) | b.equals(0), zero, product(a, b, factor))


def _direction(x: Term, y: Term) -> Pair:
    """cos y and sin y. Where x is infinite, so is the real part, whatever the angle."""
    cosine = where(x.apply(ops.ISINF) & ~is_finite(y), 1, y.apply(ops.COS))
    return cosine, y.apply(ops.SIN)


def exp(x: Term, y: Term) -> Pair:
    steep = x > STEEP
    size = where(steep, x * 0.5, x).apply(ops.EXP)
    factor = where(steep, size, 1)
    cosine, sine = _direction(x, y)
    vanishes = y.equals(0) | (x.equals(-math.inf) & ~is_finite(y))
    imag = where(vanishes, y.like(0).with_sign_of(y), product(size, sine, factor))
    return product(size, cosine, factor), imag


def exp2(x: Term, y: Term) -> Pair:
    size = real.exp2(x)
    cosine, sine = _direction(x, y * LN2)
    return size * cosine, _zero_wins(size, sine, x.like(1))


def expm1(x: Term, y: Term) -> Pair:
    far, imag = exp(x, y)
    half_sine = (y * 0.5).apply(ops.SIN)
    versine = 2 * half_sine * half_sine
    near = x.apply(ops.EXPM1) * (1 - versine) + (0 - versine)
    return where(abs(x) < 1, near, far - 1), imag


def _log_modulus(x: Term, y: Term) -> Term:
    squares, _, scale = balanced(x, y)
    step = real.exponent(scale) - 1
    return 0.5 * squares.apply(ops.LOG) + step * (2 * LN2)


def _log(x: Term, y: Term, excess: Term) -> Pair:
    """`excess` is the squared modulus less 1, which keeps its digits near the unit circle."""
    near = 0.5 * excess.apply(ops.LOG1P)
    return where(abs(excess) < 0.5, near, _log_modulus(x, y)), y.apply(ops.ATAN2, x)


def log(x: Term, y: Term) -> Pair:
    larger, smaller = abs(x).apply(ops.MAXIMUM, abs(y)), abs(x).apply(ops.MINIMUM, abs(y))
    return _log(x, y, (larger - 1) * (larger + 1) + smaller * smaller)


def log1p(x: Term, y: Term) -> Pair:
    return _log(1 + x, y, x * (2 + x) + y * y)


def log2(x: Term, y: Term) -> Pair:
    size, angle = log(x, y)
    return size * real.LOG2_E, angle * real.LOG2_E


def log10(x: Term, y: Term) -> Pair:
    size, angle = log(x, y)
    return size * real.LOG10_E, angle * real.LOG10_E


def sqrt(x: Term, y: Term) -> Pair:
    squares, across, scale = balanced(x, y)
    is_tall = y.apply(ops.ISINF)
    larger = where(is_tall, math.inf, real.sqrt(0.5 * (across + real.sqrt(squares))) * scale)
    smaller = where(is_tall | larger.equals(0), larger, abs(y) / (2 * larger))
    left = x < 0
    return where(left, smaller, larger), where(left, larger, smaller).with_sign_of(y)


def power(x: Term, y: Term, a: Term, b: Term) -> Pair:
    size, angle = log(x, y)
    general = joined(exp(a * size - b * angle, a * angle + b * size))

    square, count = joined((x, y)), abs(a)
    whole = square.like(1)
    for _ in range(MAX_WHOLE_POWER.bit_length()):
        half = (count * 0.5).apply(ops.FLOOR)
        whole = where(count > 2 * half, whole * square, whole)
        square, count = square * square, half
    is_whole = b.equals(0) & a.apply(ops.RINT).equals(a) & (abs(a) < MAX_WHOLE_POWER)
    result = where(is_whole, where(a < 0, 1 / whole, whole), general)

    of_zero = where(a > 0, 0, a.like(math.nan))
    is_zero = x.equals(0) & y.equals(0) & ~(a.equals(0) & b.equals(0))
    return parts(where(is_zero, joined((of_zero, of_zero)), result))


def sign(x: Term, y: Term) -> Pair:
    squares, _, scale = balanced(x, y)
    size = where(squares.equals(0), 1, real.sqrt(squares))
    is_axis = ~(x.apply(ops.ISINF) & y.apply(ops.ISINF)) & ~joined((x, y)).apply(ops.ISNAN)

    def unit(part: Term) -> Term:
        scaled = where(part.apply(ops.ISINF), real.sign(part), part / (scale * scale) / size)
        return where(is_axis, where(squares.equals(0), 0, scaled), math.nan)

    return unit(x), unit(y)


def rint(x: Term, y: Term) -> Pair:
    return x.apply(ops.RINT), y.apply(ops.RINT)


def sinh(x: Term, y: Term) -> Pair:
    odd, even, factor = real.hyperbolic(x)
    cosine, sine = _direction(x, y)
    odd = where(is_finite(y), odd, abs(odd))  # With no angle the sign is open; NumPy's is plus.
    return _zero_wins(odd, cosine, factor), _zero_wins(even, sine, factor)


def cosh(x: Term, y: Term) -> Pair:
    odd, even, factor = real.hyperbolic(x)
    cosine, sine = _direction(x, y)
    return product(even, cosine, factor), _zero_wins(odd, sine, factor)


def tanh(x: Term, y: Term) -> Pair:
    odd, even, _ = real.hyperbolic(x)
    cosine, sine = _direction(x, y)
    divisor = odd * odd + cosine * cosine
    flat = (abs(x) > FLAT) & is_finite(cosine)
    along = where(flat, x.like(1).with_sign_of(x), odd * even / divisor)
    decay = (-abs(x)).apply(ops.EXP)  # Where it is flat, the divisor may overflow.
    across = where(flat, product(4 * sine * cosine, decay, decay), sine * cosine / divisor)
    vanishes = y.equals(0) | x.apply(ops.ISINF)
    return where(x.equals(0), x, along), where(vanishes, y.like(0).with_sign_of(y), across)


def sin(x: Term, y: Term) -> Pair:
    return sinh(y, x)[::-1]


def cos(x: Term, y: Term) -> Pair:
    return cosh(-y, x)


def tan(x: Term, y: Term) -> Pair:
    return tanh(y, x)[::-1]


def _arc(x: Term, y: Term) -> Pair:
    """The real part of sqrt(1 - z^2), and the size of asin's imaginary part, by Kahan's method."""
    a, b = abs(x), abs(y)
    (p, q), (r, s) = sqrt(1 - a, b), sqrt(1 + a, b)
    huge = (a > HUGE) | (b > HUGE)
    side = where(x.equals(0), 1, where(huge, b, p * r + q * s))
    return side, where(huge, _log_modulus(x, y) + LN2, real.asinh(p * s + q * r))


def asin(x: Term, y: Term) -> Pair:
    side, height = _arc(x, y)
    return x.apply(ops.ATAN2, side), height.with_sign_of(y)


def acos(x: Term, y: Term) -> Pair:
    side, height = _arc(x, y)
    return side.apply(ops.ATAN2, x), -height.with_sign_of(y)


def asinh(x: Term, y: Term) -> Pair:
    return asin(y, x)[::-1]


def acosh(x: Term, y: Term) -> Pair:
    side, height = _arc(x, y)
    return height, side.apply(ops.ATAN2, x).with_sign_of(y)


def atanh(x: Term, y: Term) -> Pair:
    a, b = abs(x), abs(y)
    gap = 1 - a
    # Beside the pole the square of b would underflow, so there the root is taken first.
    at_pole = gap.equals(0) & (b < 1 / HUGE)
    ratio = where(at_pole, 1 / b, 4 * a / (gap * gap + b * b))
    logarithm = ratio.apply(ops.LOG1P)
    along = where(at_pole, 0.5 * (logarithm + LN2), 0.25 * logarithm)
    across = 0.5 * (2 * b).apply(ops.ATAN2, gap * (1 + a) - b * b)

    half = real.hypot(0.5 * x, 0.5 * y)  # The whole may overflow.
    huge = half > HUGE / 2
    along = where(huge, 0.25 * a / half / half, along)
    along = where(half.apply(ops.ISINF) | x.equals(0), 0, along)
    across = where(huge & ~y.apply(ops.ISNAN), math.pi / 2, across)
    return along.with_sign_of(x), across.with_sign_of(y)


def atan(x: Term, y: Term) -> Pair:
    return atanh(y, x)[::-1]


def sinc(x: Term, y: Term) -> Pair:
    angle = x * math.pi, y * math.pi
    return parts(where(x.equals(0) & y.equals(0), 1, joined(sin(*angle)) / joined(angle)))
