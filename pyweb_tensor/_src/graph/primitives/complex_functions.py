"""Complex functions, from the parts x and y of the argument to those of the result.

Branch cuts, signed zeros, infinities and NaN are as in the Array API standard, which follows C99.
"""

import math
from collections.abc import Callable
from functools import partial

from pyweb_tensor._src.graph.primitives import (
    Rule,
    Value,
    elementwise as ops,
    elementwise_rule,
    real_functions as real,
    where,
)
from pyweb_tensor._src.graph.primitives.elementwise import MAX_WHOLE_POWER, Elementwise, norm_vjp

FLAT = 20.0  # From here on tanh rounds to 1 in float64.


def parts(z: Value) -> real.Pair:
    return z.apply(ops.REAL), z.apply(ops.IMAG)


def joined(pair: real.Pair) -> Value:
    return pair[0].apply(ops.COMPLEX, pair[1])


def on_parts(function: Callable[..., real.Pair], *operands: Value) -> Value:
    """One of this module's functions, on whole complex numbers."""
    return joined(function(*(part for z in operands for part in parts(z))))


def _zero_wins(a: Value, b: Value, factor: Value) -> Value:
    """Their product, which is zero if `a` or `b` is, even beside an infinity or NaN."""
    zero = a.like(0).with_sign_of(a) * b.like(1).with_sign_of(b)
    return where(a.equals(0) | b.equals(0), zero, real.product(a, b, factor))


def _direction(x: Value, y: Value) -> real.Pair:
    """cos y and sin y. Where x is infinite, so is the real part, whatever the angle."""
    cosine = where(x.apply(ops.ISINF) & ~real.is_finite(y), 1, y.apply(ops.COS))
    return cosine, y.apply(ops.SIN)


def exp(x: Value, y: Value) -> real.Pair:
    steep = x > real.STEEP
    size = where(steep, x * 0.5, x).apply(ops.EXP)
    factor = where(steep, size, 1)
    cosine, sine = _direction(x, y)
    vanishes = y.equals(0) | (x.equals(-math.inf) & ~real.is_finite(y))
    imag = where(vanishes, y.like(0).with_sign_of(y), real.product(size, sine, factor))
    return real.product(size, cosine, factor), imag


def exp2(x: Value, y: Value) -> real.Pair:
    size = real.exp2(x)
    cosine, sine = _direction(x, y * real.LN2)
    return size * cosine, _zero_wins(size, sine, x.like(1))


def expm1(x: Value, y: Value) -> real.Pair:
    far, imag = exp(x, y)
    half_sine = (y * 0.5).apply(ops.SIN)
    versine = 2 * half_sine * half_sine
    near = x.apply(ops.EXPM1) * (1 - versine) + (0 - versine)
    return where(abs(x) < 1, near, far - 1), imag


def _log_modulus(x: Value, y: Value) -> Value:
    squares, _, scale = real.balanced(x, y)
    step = real.exponent(scale) - 1
    return 0.5 * squares.apply(ops.LOG) + step * (2 * real.LN2)


def _log(x: Value, y: Value, excess: Value) -> real.Pair:
    """`excess` is the squared modulus less 1, which keeps its digits near the unit circle."""
    near = 0.5 * excess.apply(ops.LOG1P)
    return where(abs(excess) < 0.5, near, _log_modulus(x, y)), y.apply(ops.ATAN2, x)


def log(x: Value, y: Value) -> real.Pair:
    larger, smaller = abs(x).apply(ops.MAXIMUM, abs(y)), abs(x).apply(ops.MINIMUM, abs(y))
    return _log(x, y, (larger - 1) * (larger + 1) + smaller * smaller)


def log1p(x: Value, y: Value) -> real.Pair:
    return _log(1 + x, y, x * (2 + x) + y * y)


def log2(x: Value, y: Value) -> real.Pair:
    size, angle = log(x, y)
    return size * real.LOG2_E, angle * real.LOG2_E


def log10(x: Value, y: Value) -> real.Pair:
    size, angle = log(x, y)
    return size * real.LOG10_E, angle * real.LOG10_E


def sqrt(x: Value, y: Value) -> real.Pair:
    squares, across, scale = real.balanced(x, y)
    is_tall = y.apply(ops.ISINF)
    larger = where(is_tall, math.inf, real.sqrt(0.5 * (across + real.sqrt(squares))) * scale)
    smaller = where(is_tall | larger.equals(0), larger, abs(y) / (2 * larger))
    left = x < 0
    return where(left, smaller, larger), where(left, larger, smaller).with_sign_of(y)


def power(x: Value, y: Value, a: Value, b: Value) -> real.Pair:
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


def sign(x: Value, y: Value) -> real.Pair:
    squares, _, scale = real.balanced(x, y)
    size = where(squares.equals(0), 1, real.sqrt(squares))
    is_axis = ~(x.apply(ops.ISINF) & y.apply(ops.ISINF)) & ~joined((x, y)).apply(ops.ISNAN)

    def unit(part: Value) -> Value:
        scaled = where(part.apply(ops.ISINF), real.sign(part), part / (scale * scale) / size)
        return where(is_axis, where(squares.equals(0), 0, scaled), math.nan)

    return unit(x), unit(y)


def rint(x: Value, y: Value) -> real.Pair:
    return x.apply(ops.RINT), y.apply(ops.RINT)


def sinh(x: Value, y: Value) -> real.Pair:
    odd, even, factor = real.hyperbolic(x)
    cosine, sine = _direction(x, y)
    odd = where(
        real.is_finite(y), odd, abs(odd)
    )  # With no angle the sign is open; NumPy's is plus.
    return _zero_wins(odd, cosine, factor), _zero_wins(even, sine, factor)


def cosh(x: Value, y: Value) -> real.Pair:
    odd, even, factor = real.hyperbolic(x)
    cosine, sine = _direction(x, y)
    return real.product(even, cosine, factor), _zero_wins(odd, sine, factor)


def tanh(x: Value, y: Value) -> real.Pair:
    odd, even, _ = real.hyperbolic(x)
    cosine, sine = _direction(x, y)
    divisor = odd * odd + cosine * cosine
    flat = (abs(x) > FLAT) & real.is_finite(cosine)
    along = where(flat, x.like(1).with_sign_of(x), odd * even / divisor)
    decay = (-abs(x)).apply(ops.EXP)  # Where it is flat, the divisor may overflow.
    across = where(flat, real.product(4 * sine * cosine, decay, decay), sine * cosine / divisor)
    vanishes = y.equals(0) | x.apply(ops.ISINF)
    return where(x.equals(0), x, along), where(vanishes, y.like(0).with_sign_of(y), across)


def sin(x: Value, y: Value) -> real.Pair:
    return sinh(y, x)[::-1]


def cos(x: Value, y: Value) -> real.Pair:
    return cosh(-y, x)


def tan(x: Value, y: Value) -> real.Pair:
    return tanh(y, x)[::-1]


def _arc(x: Value, y: Value) -> real.Pair:
    """The real part of sqrt(1 - z^2), and the size of asin's imaginary part, by Kahan's method."""
    a, b = abs(x), abs(y)
    (p, q), (r, s) = sqrt(1 - a, b), sqrt(1 + a, b)
    huge = (a > real.HUGE) | (b > real.HUGE)
    side = where(x.equals(0), 1, where(huge, b, p * r + q * s))
    return side, where(huge, _log_modulus(x, y) + real.LN2, real.asinh(p * s + q * r))


def asin(x: Value, y: Value) -> real.Pair:
    side, height = _arc(x, y)
    return x.apply(ops.ATAN2, side), height.with_sign_of(y)


def acos(x: Value, y: Value) -> real.Pair:
    side, height = _arc(x, y)
    return side.apply(ops.ATAN2, x), -height.with_sign_of(y)


def asinh(x: Value, y: Value) -> real.Pair:
    return asin(y, x)[::-1]


def acosh(x: Value, y: Value) -> real.Pair:
    side, height = _arc(x, y)
    return height, side.apply(ops.ATAN2, x).with_sign_of(y)


def atanh(x: Value, y: Value) -> real.Pair:
    a, b = abs(x), abs(y)
    gap = 1 - a
    # Beside the pole the square of b would underflow, so there the root is taken first.
    at_pole = gap.equals(0) & (b < 1 / real.HUGE)
    ratio = where(at_pole, 1 / b, 4 * a / (gap * gap + b * b))
    logarithm = ratio.apply(ops.LOG1P)
    along = where(at_pole, 0.5 * (logarithm + real.LN2), 0.25 * logarithm)
    across = 0.5 * (2 * b).apply(ops.ATAN2, gap * (1 + a) - b * b)

    half = real.hypot(0.5 * x, 0.5 * y)  # The whole may overflow.
    huge = half > real.HUGE / 2
    along = where(huge, 0.25 * a / half / half, along)
    along = where(half.apply(ops.ISINF) | x.equals(0), 0, along)
    across = where(huge & ~y.apply(ops.ISNAN), math.pi / 2, across)
    return along.with_sign_of(x), across.with_sign_of(y)


def atan(x: Value, y: Value) -> real.Pair:
    return atanh(y, x)[::-1]


def sinc(x: Value, y: Value) -> real.Pair:
    angle = x * math.pi, y * math.pi
    return parts(where(x.equals(0) & y.equals(0), 1, joined(sin(*angle)) / joined(angle)))


def _precedes(op: Elementwise, a: Value, b: Value) -> Value:
    """NumPy's order of complex numbers: by the real parts, and then by the imaginary ones."""
    (x, y), (u, v) = parts(a), parts(b)
    ordered = ~(y.apply(ops.ISNAN) | v.apply(ops.ISNAN))
    return (x < u) & ordered | x.equals(u) & y.apply(op, v)


# What the primitives that have no scalar expression for complex numbers are on them.
DEFINITIONS: dict[Elementwise, Callable[..., Value]] = {
    ops.ABSOLUTE: lambda z: real.hypot(*parts(z)),
    ops.SQRT: partial(on_parts, sqrt),
    ops.EXP: partial(on_parts, exp),
    ops.EXPM1: partial(on_parts, expm1),
    ops.LOG: partial(on_parts, log),
    ops.LOG1P: partial(on_parts, log1p),
    ops.SIN: partial(on_parts, sin),
    ops.COS: partial(on_parts, cos),
    ops.TANH: partial(on_parts, tanh),
    ops.RINT: partial(on_parts, rint),
    ops.POWER: partial(on_parts, power),
    ops.LESS: partial(_precedes, ops.LESS),
    ops.LESS_EQUAL: partial(_precedes, ops.LESS_EQUAL),
    ops.MAXIMUM: lambda a, b: where((b <= a) | a.apply(ops.ISNAN), a, b),
    ops.MINIMUM: lambda a, b: where((a <= b) | a.apply(ops.ISNAN), a, b),
}
# Those whose gradient is not the primitive's. None stands for that of the definition.
RULES: dict[Elementwise, Rule | None] = {
    ops.ABSOLUTE: elementwise_rule(norm_vjp),
    ops.MAXIMUM: None,
    ops.MINIMUM: None,
}
