"""Small Fourier transforms as straight-line code, and the arithmetic that they are written in."""

from math import cos, sin, tau

from pyweb_tensor.codegen.portable.text import Block
from pyweb_tensor.core.dtypes import complex64, complex128

# An inverse transform is a forward one between two conjugations, which `fetch` and `put` make.
# `twiddle(k, n)` is exp(-2 pi i k / n), and `turned` multiplies by -i.
ARITHMETIC = {
    complex64: """
alias Value = vec2f;
fn plus(a: Value, b: Value) -> Value { return a + b; }
fn minus(a: Value, b: Value) -> Value { return a - b; }
fn times(a: Value, b: Value) -> Value { return mul_c64(a, b); }
fn halved(a: Value) -> Value { return 0.5 * a; }
fn turned(a: Value) -> Value { return Value(a.y, -a.x); }
fn mirrored(a: Value) -> Value { return Value(a.x, -a.y); }
fn real_only(a: Value) -> Value { return Value(a.x, 0.0); }
fn twiddle(k: u32, n: u32) -> Value { return root_c64(k, n); }
fn directed(a: Value) -> Value { return select(a, mirrored(a), p.inverse != 0u); }
fn fetch(at: u32) -> Value { return directed(source[at]); }
fn put(at: u32, a: Value) { result[at] = directed(a * bitcast<f32>(p.scale)); }
""",
    complex128: """
alias Value = vec4u;
fn plus(a: Value, b: Value) -> Value { return add_c128(a, b); }
fn minus(a: Value, b: Value) -> Value { return sub_c128(a, b); }
fn times(a: Value, b: Value) -> Value { return mul_c128(a, b); }
fn halved(a: Value) -> Value { return Value(mul_f64(a.xy, F64_HALF), mul_f64(a.zw, F64_HALF)); }
fn turned(a: Value) -> Value { return Value(a.zw, neg_f64(a.xy)); }
fn mirrored(a: Value) -> Value { return Value(a.xy, neg_f64(a.zw)); }
fn real_only(a: Value) -> Value { return Value(a.xy, 0u, 0u); }
fn twiddle(k: u32, n: u32) -> Value { return roots[k * (p.order / n)]; }
fn directed(a: Value) -> Value { return select(a, mirrored(a), p.inverse != 0u); }
fn fetch(at: u32) -> Value { return directed(source[at]); }
fn put(at: u32, a: Value) { result[at] = directed(a); }
""",
}


def twiddles(block: Block, radix: int, k: str, n: str) -> list[str]:
    """The powers of `twiddle(k, n)` from 1 up to `radix`. None is more than one product deep."""
    powers = [""]
    for power in range(1, radix):
        low = power % 4
        if low in (0, power):
            powers.append(block.let(f"twiddle({power}u * {k}, {n})"))
        else:
            powers.append(block.let(f"times({powers[power - low]}, {powers[low]})"))
    return powers[1:]


def butterfly(block: Block, x: list[str]) -> list[str]:
    """The forward transform of a few values. Only sizes 2 and 4 suit double precision."""
    n = len(x)
    if n == 2:
        return [block.let(f"{op}({x[0]}, {x[1]})") for op in ("plus", "minus")]
    ways = next((factor for factor in (4, 2, 3) if factor < n and n % factor == 0), None)
    if ways is None:
        return _odd_butterfly(block, x)
    parts = [butterfly(block, x[way::ways]) for way in range(ways)]
    columns = [
        butterfly(block, [_rotated(block, part[k], way * k, n) for way, part in enumerate(parts)])
        for k in range(n // ways)
    ]
    return [column[way] for way in range(ways) for column in columns]


def _odd_butterfly(block: Block, x: list[str]) -> list[str]:
    """Terms k and n - k share their cosines, and have opposite sines."""
    n = len(x)
    half = range(1, n // 2 + 1)
    sums = {j: block.let(f"{x[j]} + {x[-j]}") for j in half}
    differences = {j: block.let(f"turned({x[j]} - {x[-j]})") for j in half}
    result = [block.let(" + ".join([x[0], *sums.values()]))] * n
    for k in half:
        cosines = (f"{cos(tau * j * k / n)} * {sums[j]}" for j in half)
        even = block.let(" + ".join([x[0], *cosines]))
        odd = block.let(" + ".join(f"{sin(tau * j * k / n)} * {differences[j]}" for j in half))
        result[k], result[-k] = block.let(f"{even} + {odd}"), block.let(f"{even} - {odd}")
    return result


def _rotated(block: Block, value: str, k: int, n: int) -> str:
    quarters, rest = divmod(4 * k, n)
    if rest:
        return block.let(f"times({value}, Value({cos(tau * k / n)}, {-sin(tau * k / n)}))")
    return block.let("turned(" * quarters + value + ")" * quarters)
