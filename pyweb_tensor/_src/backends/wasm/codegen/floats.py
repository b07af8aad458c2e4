"""Functions of floats. float32 has vector code for the common ones; the rest call JavaScript's."""

import math
from collections.abc import Sequence
from functools import partial

from pyweb_tensor._src.backends.wasm.codegen.lanes import Lanes, larger, smaller, where

# ln 2 and pi / 2 in two parts. The first is short enough for its multiples to be exact.
LN2_HIGH = float.fromhex("0x1.62e4p-1")
LN2_LOW = math.log(2) - LN2_HIGH
HALF_PI_HIGH, HALF_PI_LOW = float.fromhex("0x1.921fb544p0"), float.fromhex("0x1.0b4611a626331p-34")
MAX_REDUCED_ANGLE = 2.0**19
ROUNDER = 1.5 * 2**23  # Adding it to a small float32 leaves the nearest integer in the low bits.
EXP_LOWEST, EXP_HIGHEST = -87.33654, 88.72283  # Between them, the result is a normal float32.
SQRT_HALF_BITS = 0x3F3504F3


def hosted(name: str, x: Lanes, *others: Lanes) -> Lanes:
    """One of the assembler's imports, lane by lane in float64."""
    wide = [other.to("d") for other in others]
    return x.to("d").each("d", partial(x.f.call, name), *wide).to(x.compute_type)


def is_nan(x: Lanes) -> Lanes:
    return x.differs(x)


def is_finite(x: Lanes) -> Lanes:
    return abs(x) < math.inf


def copysign(x: Lanes, sign: Lanes) -> Lanes:
    return sign.apply("v128.bitselect", x, -0.0)


def _polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.times_plus(x, coefficient)
    return total


def _exp_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """k in the place of an exponent's bits, and e^r - 1, where x = k ln 2 + r."""
    rounded = x.times_plus(1 / math.log(2), ROUNDER)
    k = rounded - ROUNDER
    r = k.times_plus(-LN2_LOW, k.times_plus(-LN2_HIGH, x))
    tail = _polynomial(r, [1 / math.factorial(power) for power in range(2, 8)])
    return rounded.view("i") << 23, (r * r).times_plus(tail, r)


def _moderate_expm1(x: Lanes) -> Lanes:
    exponent, rest = _exp_parts(x)
    scale = (exponent + x.like(1)).view("f")
    return scale.times_plus(rest, scale - 1)


def exp(x: Lanes) -> Lanes:
    exponent, rest = _exp_parts(x)
    normal = (exponent + (rest + 1)).view("f").apply("v128.andnot", x < EXP_LOWEST)
    return where(x <= EXP_HIGHEST, normal, x + math.inf)


def expm1(x: Lanes) -> Lanes:
    return where(x > 20, exp(x), copysign(_moderate_expm1(x.apply("pmax", -20)), x))


def tanh(x: Lanes) -> Lanes:
    grown = _moderate_expm1(abs(x + x).apply("pmin", 20))
    return copysign(grown / (grown + 2), x)


def sigmoid(x: Lanes) -> Lanes:
    small = exp(x | -0.0) if x.compute_type == "f" else hosted("exp", x | -0.0)
    return where(x < 0, small, 1) / (small + 1)


def log(x: Lanes) -> Lanes:
    """x is 2^k m with m near 1, and log m = 2 atanh((m - 1) / (m + 1))."""
    is_tiny = x < 2.0**-126
    bits = (x * where(is_tiny, x.like(2.0**23), 1)).view("i") - SQRT_HALF_BITS
    k = ((bits >> 23) - (is_tiny.view("i") & 23)).to("f")
    m = ((bits & 0x7FFFFF) + SQRT_HALF_BITS).view("f")
    s = (m - 1) / (m + 1)
    series = s * _polynomial(s * s, [2 / power for power in range(1, 11, 2)])
    special = where(x.equals(0), -math.inf, where(x > 0, x, math.nan))
    return where((x > 0) & (x < math.inf), k.times_plus(math.log(2), series), special)


def log1p(x: Lanes) -> Lanes:
    """The quotient makes up for the rounding of 1 + x."""
    total = x + 1
    return where(total.equals(1) | x.equals(math.inf), x, log(total) * (x / (total - 1)))


def _sine(x: Lanes, name: str, quarters: int) -> Lanes:
    """sin(x + quarters pi / 2), with the angle reduced in float64."""
    k = (x * (2 / math.pi)).apply("nearest")
    turns = k.to("d")
    r = turns.times_plus(-HALF_PI_LOW, turns.times_plus(-HALF_PI_HIGH, x.to("d"))).to("f")
    square, quadrant = r * r, (k + ROUNDER).view("i") + quarters
    terms = [(-1) ** (power // 2) / math.factorial(power) for power in range(10)]
    even, odd = _polynomial(square, terms[::2]), r * _polynomial(square, terms[1::2])
    result = (where((quadrant & 1).to("b"), even, odd) ^ ((quadrant & 2) << 30)).variable()
    is_large = abs(x) > MAX_REDUCED_ANGLE
    with x.f.when(is_large.any()):
        result.set(where(is_large, hosted(name, x), result))
    return result


def sin(x: Lanes) -> Lanes:
    return where(x.equals(0), x, _sine(x, "sin", 0))


def cos(x: Lanes) -> Lanes:
    return _sine(x, "cos", 1)


def power(base: Lanes, exponent: Lanes) -> Lanes:
    """JavaScript has NaN where C has these ones."""
    is_one = base.equals(1) | (base.equals(-1) & abs(exponent).equals(math.inf))
    return where(is_one, 1, hosted("pow", base, exponent))


def _is_short(rest: Lanes, divisor: Lanes) -> Lanes:
    """Whether a division that rounded toward zero has to go one further to round down."""
    return rest.differs(0) & ((rest < 0) ^ (divisor < 0))


def remainder(a: Lanes, b: Lanes) -> Lanes:
    rest = hosted("fmod", a, b)
    return copysign(where(_is_short(rest, b), rest + b, rest), b)


def floor_divide(a: Lanes, b: Lanes) -> Lanes:
    rest = hosted("fmod", a, b)
    whole = (a - rest) / b - _is_short(rest, b).to(a.compute_type)
    below = whole.apply("floor")
    nearest = below + (whole - below > 0.5).to(a.compute_type)
    return where(b.equals(0), a / b, where(whole.equals(0), copysign(whole, a / b), nearest))


def ldexp(x: Lanes, exponent: Lanes) -> Lanes:
    """In three steps, of which only the last can round."""
    left = exponent.to("i")
    steps = []
    for _ in range(3):
        steps.append(smaller(larger(left, -1022), 1023))
        left = left - steps[-1]
    result = x.to("d")
    for step in reversed(steps):
        result = result * ((step + 1023).to("I") << 52)
    return result.to(x.compute_type)


def exponent(x: Lanes) -> Lanes:
    size = abs(x.to("d"))
    is_tiny = size < 2.0**-1022
    field = (where(is_tiny, size * 2.0**64, size).view("I") >> 52).to("i")
    return where(is_finite(x) & x.differs(0), field - 1022 - (is_tiny.view("i") & 64), 0)


def odd_float32(x: Lanes) -> Lanes:
    """Rounding a float64 to odd first keeps a half type from being rounded twice."""
    nearest = x.to("f")
    size, exact = abs(nearest).to("d"), abs(x)
    toward_zero = nearest.view("i") + (size > exact)
    return (toward_zero | ((size < exact) | (size > exact)).to("i")).view("f")


def float16_bits(x: Lanes) -> Lanes:
    size = abs(x).view("u")
    normal = smaller((size + (0xFFF - 0x38000000) + (size >> 13 & 1)) >> 13, 0x7C00)
    tiny = (abs(x) + 0.5).view("u") - 0x3F000000  # Its last place is that of a subnormal half.
    unsigned = where(is_nan(x), 0x7E00, where(size < 0x38800000, tiny, normal))
    return unsigned | (x.view("u") >> 16 & 0x8000)


def float16_from_bits(bits: Lanes) -> Lanes:
    size = bits.view("i") & 0x7FFF
    normal = (size << 13) + where(size >= 0x7C00, size.like(0x70000000), 0x38000000)
    return where(size < 0x400, size.to("f") * 2.0**-24, normal) | (bits & 0x8000) << 16


def bfloat16_bits(x: Lanes) -> Lanes:
    bits = x.view("u")
    return where(is_nan(x), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)


def bfloat16_from_bits(bits: Lanes) -> Lanes:
    return (bits << 16).view("f")
