"""Each elementwise op and reduction as vector code. A kernel with any other op runs on NumPy."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

from pyweb_tensor._src.backends.wasm.codegen import floats
from pyweb_tensor._src.backends.wasm.codegen.lanes import (
    WIDE,
    Lanes,
    joined,
    larger,
    smaller,
    where,
)
from pyweb_tensor._src.graph.dtypes import HALVES, INT_RANGE, DType, bfloat16, float16, uint32
from pyweb_tensor._src.graph.primitives import Op, elementwise as ops, random, reductions
from pyweb_tensor._src.graph.primitives.casts import CAST, FROM_BITS, TO_BITS
from pyweb_tensor._src.graph.primitives.fourier import ROOT

# Integer arithmetic with NumPy's rules: quotients round down, and a zero divisor gives zero.


def _toward_zero(a: Lanes, b: Lanes) -> Lanes:
    """The quotient, by any divisor but zero."""
    is_negation = b.equals(-1) if a.sign == "_s" else b.equals(0)
    safe = where(is_negation | b.equals(0), 1, b)  # The other divisors would trap.
    if a.compute_type in WIDE:
        quotient = a.by_lane("div" + a.sign, safe)
    else:
        quotient = (a.to("d") / safe.to("d")).to(a.compute_type)
    return where(is_negation, -a, quotient)


def fmod(a: Lanes, b: Lanes) -> Lanes:
    return where(b.equals(0), 0, a - _toward_zero(a, b) * b)


def floor_divide(a: Lanes, b: Lanes) -> Lanes:
    quotient = _toward_zero(a, b)
    is_short = (quotient * b).differs(a) & ((a < 0) ^ (b < 0))
    return where(b.equals(0), 0, quotient - is_short.to(a.compute_type))


def remainder(a: Lanes, b: Lanes) -> Lanes:
    return where(b.equals(0), 0, a - floor_divide(a, b) * b)


def power(base: Lanes, exponent: Lanes) -> Lanes:
    result, square, left = (x.variable() for x in (base.like(1), base, larger(exponent, 0)))
    with base.f.nested("loop") as again:
        result.set(where((left & 1).to("b"), result * square, result))
        square.set(square * square)
        left.set(left >> 1)
        base.f.jump(again, left.to("b").any())
    return result


def gcd(first: Lanes, second: Lanes) -> Lanes:
    a, b = first.variable(), second.variable()
    with a.f.nested("loop") as again:
        rest = fmod(a, b)
        a.set(where(b.equals(0), a, b))
        b.set(rest)
        a.f.jump(again, b.to("b").any())
    return a


def _places(count: Lanes) -> tuple[Lanes, int]:
    """A count as unsigned, so that a negative one is too large, and the bits of its type."""
    return (count.view("U"), 64) if count.compute_type in WIDE else (count.view("u"), 32)


def left_shift(x: Lanes, count: Lanes) -> Lanes:
    places, bits = _places(count)
    return where(places < bits, x.by_lane("shl", count), 0)


def right_shift(x: Lanes, count: Lanes) -> Lanes:
    places, bits = _places(count)
    if x.sign == "_s":
        return x.by_lane("shr_s", smaller(places, bits - 1))
    return where(places < bits, x.by_lane("shr_u", count), 0)


Expression: TypeAlias = Callable[..., Lanes]

HALF_TO_BITS = {float16: floats.float16_bits, bfloat16: floats.bfloat16_bits}
HALF_FROM_BITS = {float16: floats.float16_from_bits, bfloat16: floats.bfloat16_from_bits}


def narrowed(x: Lanes, dtype: DType) -> Lanes:
    """Wrap or round a value of the compute type to one that its dtype has."""
    x = x.view(dtype._compute_type)
    if dtype in HALVES:
        return HALF_FROM_BITS[dtype](HALF_TO_BITS[dtype](x))
    spare = 32 - 8 * dtype.itemsize
    return x << spare >> spare if spare > 0 and dtype.kind != "b" else x


def _by_type(usual: Expression, **others: Expression) -> Expression:
    """An expression that depends on its operands' compute type, such as `f` or any of `cz`."""
    expressions = {
        compute_type: expression for types, expression in others.items() for compute_type in types
    }
    return lambda *args: expressions.get(args[0].compute_type, usual)(*args)


def _by_part(expression: Expression) -> Expression:
    return lambda *args: joined(
        expression(*(x.real for x in args)), expression(*(x.imag for x in args))
    )


def _same(x: Lanes) -> Lanes:
    return x


def _never(x: Lanes) -> Lanes:
    return x.view("b").like(0)


def _rounding(name: str) -> Expression:
    return _by_type(_same, fd=lambda x: x.apply(name))


def _function(name: str) -> Expression:
    return _by_type(getattr(floats, name), d=partial(floats.hosted, name))


def _test(test: Expression) -> Expression:
    return _by_type(_never, fd=test, cz=lambda x: test(x.real) | test(x.imag))


def _complex_product(a: Lanes, b: Lanes) -> Lanes:
    return joined(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _complex_quotient(a: Lanes, b: Lanes) -> Lanes:
    """Smith's method, as in NumPy."""
    turn = abs(b.real) < abs(b.imag)
    top, bottom = (where(turn, joined(x.imag, -x.real), x) for x in (a, b))
    by_zero, ratio = bottom.real.equals(0) & bottom.imag.equals(0), bottom.imag / bottom.real
    scale = where(by_zero, 0, bottom.real + bottom.imag * ratio)
    sums = where(by_zero, top, joined(top.real + top.imag * ratio, top.imag - top.real * ratio))
    return joined(sums.real / scale, sums.imag / scale)


def _bits(x: Lanes) -> Lanes:
    return x.view("I" if x.compute_type in WIDE else "i")


def order_key(x: Lanes) -> Lanes:
    top, kind = (2**63, "U") if x.compute_type in WIDE else (2**31, "u")
    if x.compute_type not in "fd":
        return (x ^ top if x.sign == "_s" else x.to("u") if x.compute_type == "b" else x).view(kind)
    bits = _bits(x + 0)
    return where(floats.is_nan(x), -1, where(x < 0, ~bits, bits | top)).view(kind)


def _root(dtype: DType, k: Lanes, n: Lanes) -> Lanes:
    """exp(-2 pi i k / n). Whole quarters of a turn are taken out first, and so are exact."""
    fourfold, whole = k.to("d") * 4, n.to("d")
    quarters = (fourfold / whole).apply("nearest")
    angle = (fourfold - quarters * whole) / whole * (math.pi / 2)
    parts = (floats.turned_sine(angle, quarters, more) for more in (1, 2))
    return joined(*parts).to(dtype._compute_type)


def _cast(dtype: DType, x: Lanes) -> Lanes:
    if dtype is float16 and x.compute_type == "d":
        return floats.odd_float32(x)
    return x.to("i" if dtype.kind == "u" and dtype.itemsize < 4 else dtype._compute_type)


add = _by_type(operator.add, b=operator.or_, cz=_by_part(operator.add))
multiply = _by_type(operator.mul, b=operator.and_, cz=_complex_product)
_equal = _by_type(Lanes.equals, cz=lambda a, b: a.real.equals(b.real) & a.imag.equals(b.imag))

EXPRESSIONS: dict[Op, Expression] = {
    ops.ADD: add,
    ops.SUBTRACT: _by_type(operator.sub, cz=_by_part(operator.sub)),
    ops.MULTIPLY: multiply,
    ops.DIVIDE: _by_type(operator.truediv, cz=_complex_quotient),
    ops.FLOOR_DIVIDE: _by_type(floor_divide, fd=floats.floor_divide),
    ops.REMAINDER: _by_type(remainder, fd=floats.remainder),
    ops.FMOD: _by_type(fmod, fd=partial(floats.hosted, "fmod")),
    ops.POWER: _by_type(power, fd=floats.power),
    ops.MAXIMUM: larger,
    ops.MINIMUM: smaller,
    ops.NEGATIVE: _by_type(operator.neg, cz=_by_part(operator.neg)),
    ops.ABSOLUTE: abs,
    ops.FLOOR: _rounding("floor"),
    ops.CEIL: _rounding("ceil"),
    ops.TRUNC: _rounding("trunc"),
    ops.RINT: _rounding("nearest"),
    ops.COPYSIGN: floats.copysign,
    ops.SQRT: lambda x: x.apply("sqrt"),
    ops.ATAN2: _by_type(floats.atan2, d=partial(floats.hosted, "atan2")),
    ops.SIGMOID: floats.sigmoid,
    ops.LDEXP: floats.ldexp,
    ops.EXPONENT: floats.exponent,
    ops.EQUAL: _equal,
    ops.NOT_EQUAL: lambda a, b: ~_equal(a, b),
    ops.LESS: operator.lt,
    ops.LESS_EQUAL: operator.le,
    ops.ISNAN: _test(floats.is_nan),
    ops.ISINF: _test(lambda x: abs(x).equals(math.inf)),
    ops.SIGNBIT: _by_type(lambda x: _bits(x) < 0, buU=_never),
    ops.BITWISE_AND: operator.and_,
    ops.BITWISE_OR: operator.or_,
    ops.BITWISE_XOR: operator.xor,
    ops.INVERT: operator.invert,
    ops.LEFT_SHIFT: left_shift,
    ops.RIGHT_SHIFT: right_shift,
    ops.REAL: lambda x: x.real,
    ops.IMAG: lambda x: x.imag,
    ops.COMPLEX: joined,
    ops.WHERE: where,
    ops.ORDER_KEY: order_key,
    ops.GCD: gcd,
    ops.BIT_COUNT: lambda x: x.by_lane("popcnt").to("u"),
}
for _op in (ops.EXP, ops.EXPM1, ops.LOG, ops.LOG1P):
    EXPRESSIONS[_op] = _function(_op.name)
EXPRESSIONS |= {ops.SIN: floats.sin, ops.COS: floats.cos, ops.TANH: floats.tanh}
EXPRESSIONS |= {op: partial(_root, dtype) for dtype, op in ROOT.items()}
EXPRESSIONS |= dict.fromkeys((ops.COPY, ops.KEPT, ops.GUARD), _same)
EXPRESSIONS |= {op: partial(_cast, dtype) for dtype, op in CAST.items()}
EXPRESSIONS |= {op: HALF_TO_BITS.get(dtype, _same) for dtype, op in TO_BITS.items()}
EXPRESSIONS |= {op: HALF_FROM_BITS.get(dtype, _same) for dtype, op in FROM_BITS.items()}


def _sampler(draw: Expression) -> Expression:
    """`draw(low, high, *parameters)` gets the two words that Threefry gives."""

    def expression(index: Lanes, call: Lanes, low: Lanes, high: Lanes, *parameters: Lanes) -> Lanes:
        return draw(*random.threefry((low, high), (index.view("u"), call)), *parameters)

    return expression


def _centered(word: Lanes) -> Lanes:
    return word.view("i").to("f") * 2.0**-32 + 2.0**-33


def _exponential(_: Lanes, word: Lanes) -> Lanes:
    """-log(u). Near 1, u - 1 is the word read as signed, which keeps the bits that u would lose."""
    near_one = floats.log1p(_centered(word))
    return -where(word >= 2**31, near_one, floats.log(word.to("f") * 2.0**-32 + 2.0**-33))


def _normal(low: Lanes, high: Lanes) -> Lanes:
    return (_exponential(low, high) * 2).apply("sqrt") * floats.sin(_centered(low) * math.pi)


def _up_to(low: Lanes, high: Lanes, most: Lanes) -> Lanes:
    count = most.to("U") + 1
    return ((high.to("U") * count + (low.to("U") * count >> 32)) >> 32).to("u")


EXPRESSIONS |= {
    random.BITS: _sampler(lambda low, high: high.to("U") << 32 | low.to("U")),
    random.UNIFORM: _sampler(lambda _, high: (high >> 8).view("i").to("f") * 2.0**-24),
    random.EXPONENTIAL: _sampler(_exponential),
    random.NORMAL: _sampler(_normal),
    random.UP_TO[uint32]: _sampler(_up_to),
}


class Reducer(NamedTuple):
    """`finish(combine(identity, lift(*operands), ...), compute_type)`, in the type of `lift`."""

    identity: Callable[[DType], float]
    combine: Expression
    lift: Expression = _same
    finish: Callable[[Lanes, str], Lanes] = Lanes.to


def _lowest(dtype: DType) -> float:
    return INT_RANGE[dtype][0] if dtype in INT_RANGE else 0 if dtype.kind == "b" else -math.inf


def _highest(dtype: DType) -> float:
    return INT_RANGE[dtype][1] if dtype in INT_RANGE else 1 if dtype.kind == "b" else math.inf


def widened(x: Lanes) -> Lanes:
    """A running sum in float64 loses less than a tree in float32 does."""
    return x.to({"f": "d", "c": "z"}.get(x.compute_type, x.compute_type))


REDUCTIONS: dict[Op, Reducer] = {
    reductions.SUM: Reducer(lambda _: 0, add, widened),
    reductions.DOT: Reducer(lambda _: 0, add, lambda a, b: widened(multiply(a, b))),
    reductions.PROD: Reducer(lambda _: 1, multiply),
    reductions.MAX: Reducer(_lowest, larger),
    reductions.MIN: Reducer(_highest, smaller),
    reductions.ARGMAX: Reducer(
        lambda _: 0,
        larger,
        lambda key, position: key.to("U") << 32 | (~position).view("u").to("U"),
        lambda state, compute_type: ~state.to(compute_type),
    ),
}
