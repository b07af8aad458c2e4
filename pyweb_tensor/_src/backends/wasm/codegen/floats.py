"""Functions of floats. The common ones have vector code; the rest call JavaScript's."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from pyweb_tensor._src.backends.wasm.codegen.lanes import Lanes, larger, smaller, where

# ln 2 and pi / 2 in parts. All but the last are short enough for their multiples to be exact.
LN2_HIGH = float.fromhex("0x1.62e4p-1")
LN2_LOW = math.log(2) - LN2_HIGH
WIDE_LN2_PARTS = [*map(float.fromhex, ("0x1.62e42feep-1", "0x1.a39ef35793c76p-33"))]
HALF_PI_PARTS = [
    *map(float.fromhex, ("0x1.921fb544p0", "0x1.0b4611a6p-34", "0x1.3198a2e037073p-69"))
]
MAX_REDUCED_ANGLE = 2.0**19
ROUNDER = 1.5 * 2**23  # Adding it to a small float32 leaves the nearest integer in the low bits.
WIDE_ROUNDER = 1.5 * 2**52  # The same for a float64.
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


def _wide_exp_parts(x: Lanes, degree: int) -> tuple[Lanes, Lanes]:
    """The same for a moderate float64, with 2^k as a number."""
    rounded = x.times_plus(1 / math.log(2), WIDE_ROUNDER)
    k, r = rounded - WIDE_ROUNDER, x
    for part in WIDE_LN2_PARTS:
        r = k.times_plus(-part, r)
    tail = _polynomial(r, [1 / math.factorial(power) for power in range(2, degree + 1)])
    return ((rounded.view("I") << 52) + x.like(1)).view("d"), (r * r).times_plus(tail, r)


def _moderate_expm1(x: Lanes) -> Lanes:
    if x.compute_type == "d":
        scale, rest = _wide_exp_parts(x, 13)
    else:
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
    grown = _moderate_expm1(abs(x + x).apply("pmin", 40))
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


def turned_sine(r: Lanes, k: Lanes, quarters: int) -> Lanes:
    """sin(r + (k + quarters) pi / 2), for a whole number k and an r within pi / 4."""
    is_wide = r.compute_type == "d"
    terms = [(-1) ** (power // 2) / math.factorial(power) for power in range(18 if is_wide else 10)]
    square = r * r
    even = _polynomial(square, terms[::2])
    odd = (r * square).times_plus(_polynomial(square, terms[3::2]), r)
    quadrant = ((k + WIDE_ROUNDER).view("I") if is_wide else (k + ROUNDER).view("i")) + quarters
    return where((quadrant & 1).to("b"), even, odd) ^ ((quadrant & 2) << (62 if is_wide else 30))


def _unless(is_special: Lanes, result: Lanes, other: Callable[[], Lanes]) -> Lanes:
    """The result, but for lanes that need `other`, which is computed only if there are any."""
    result = result.variable()
    with result.f.when(is_special.any()):
        result.set(where(is_special, other(), result))
    return result


def _sine(x: Lanes, name: str, quarters: int) -> Lanes:
    """sin(x + quarters pi / 2), with the angle reduced in float64."""
    k = (x * (2 / math.pi)).apply("nearest")
    turns, r = k.to("d"), x.to("d")
    for part in HALF_PI_PARTS:
        r = turns.times_plus(-part, r)
    result = turned_sine(r.to(x.compute_type), k, quarters)
    return _unless(abs(x) > MAX_REDUCED_ANGLE, result, partial(hosted, name, x))


def sin(x: Lanes) -> Lanes:
    return where(x.equals(0), x, _sine(x, "sin", 0))


def cos(x: Lanes) -> Lanes:
    return _sine(x, "cos", 1)


def atan2(y: Lanes, x: Lanes) -> Lanes:
    """The angle is folded into the first eighth of a turn, and measured from its nearer end."""
    is_steep = abs(y) > abs(x)
    ratio = where(is_steep, abs(x), abs(y)) / where(is_steep, abs(y), abs(x))
    is_far = ratio > math.tan(math.pi / 8)
    t = where(is_far, (ratio - 1) / (ratio + 1), ratio)
    tail = _polynomial(t * t, [(-1) ** n / (2 * n + 1) for n in range(1, 10)])
    angle = (t * t * t).times_plus(tail, t).to("d") + (is_far.to("d") * (math.pi / 4))
    angle = where(is_steep, -angle + math.pi / 2, angle)
    angle = where(x < 0, -angle + math.pi, angle).to("f")
    return _unless(is_nan(ratio), copysign(angle, y), partial(hosted, "atan2", y, x))


def _hosted_power(base: Lanes, exponent: Lanes) -> Lanes:
    """JavaScript has NaN where C has these ones."""
    is_one = base.equals(1) | (base.equals(-1) & abs(exponent).equals(math.inf))
    return where(is_one, 1, hosted("pow", base, exponent))


def power(base: Lanes, exponent: Lanes) -> Lanes:
    """For float32, exp(exponent log base) in float64, with bits to spare for the rounding."""
    if base.compute_type == "d":
        return _hosted_power(base, exponent)
    bits = abs(base).view("i") - SQRT_HALF_BITS
    m = ((bits & 0x7FFFFF) + SQRT_HALF_BITS).view("f").to("d")
    s = (m - 1) / (m + 1)
    series = s * _polynomial(s * s, [2 / power for power in range(1, 17, 2)])
    product = (bits >> 23).to("d").times_plus(math.log(2), series) * exponent.to("d")
    scale, rest = _wide_exp_parts(product.apply("pmax", -200).apply("pmin", 200), 11)
    size = where(base.equals(0), 0, scale.times_plus(rest, scale).to("f"))
    is_whole = exponent.apply("floor").equals(exponent)
    is_odd = is_whole & (exponent * 0.5).apply("floor").differs(exponent * 0.5)
    is_normal = (abs(base) >= 2.0**-126) & is_finite(base) & ((base > 0) | is_whole)
    is_usual = (is_normal | (base.equals(0) & (exponent > 0))) & is_finite(exponent)
    result = where(is_odd, copysign(size, base), size)
    return _unless(~is_usual, result, partial(_hosted_power, base, exponent))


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
