"""Integer arithmetic with NumPy's rules: quotients round down, and a zero divisor gives zero."""

from pyweb_tensor.codegen.wasm.lanes import WIDE, Lanes, larger, smaller, where


def _toward_zero(a: Lanes, b: Lanes) -> Lanes:
    """The quotient, by any divisor but zero."""
    is_negation = b.equals(-1) if a.sign == "_s" else b.equals(0)
    safe = where(is_negation | b.equals(0), 1, b)  # The other divisors would trap.
    if a.register in WIDE:
        quotient = a.by_lane("div" + a.sign, safe)
    else:
        quotient = (a.to("d") / safe.to("d")).to(a.register)
    return where(is_negation, -a, quotient)


def fmod(a: Lanes, b: Lanes) -> Lanes:
    return where(b.equals(0), 0, a - _toward_zero(a, b) * b)


def floor_divide(a: Lanes, b: Lanes) -> Lanes:
    quotient = _toward_zero(a, b)
    is_short = (quotient * b).differs(a) & ((a < 0) ^ (b < 0))
    return where(b.equals(0), 0, quotient - is_short.to(a.register))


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
    """A count as unsigned, so that a negative one is too large, and the bits of its register."""
    return (count.view("U"), 64) if count.register in WIDE else (count.view("u"), 32)


def left_shift(x: Lanes, count: Lanes) -> Lanes:
    places, bits = _places(count)
    return where(places < bits, x.by_lane("shl", count), 0)


def right_shift(x: Lanes, count: Lanes) -> Lanes:
    places, bits = _places(count)
    if x.sign == "_s":
        return x.by_lane("shr_s", smaller(places, bits - 1))
    return where(places < bits, x.by_lane("shr_u", count), 0)
