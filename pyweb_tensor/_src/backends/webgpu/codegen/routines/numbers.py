"""One set of names for arithmetic in float32, float64, complex64 and complex128."""

from pyweb_tensor._src.backends.shader_lib.text import fill, wgsl_type
from pyweb_tensor._src.compiler import work
from pyweb_tensor._src.graph.dtypes import DType, float32, real_dtype
from pyweb_tensor._src.graph.primitives.elementwise import NAMES
from pyweb_tensor._src.graph.primitives.reductions import DOT

_COMMON = """
alias Number = $number;
alias Real = $real;

fn minus(a: Number, b: Number) -> Number { return sub_$whole(a, b); }
fn over(a: Number, b: Number) -> Number { return div_$whole(a, b); }
fn less_product(c: Number, a: Number, b: Number) -> Number { return $less_product; }
fn conjugate(a: Number) -> Number { return $conjugate; }
fn real_only(a: Number) -> Number { return $real_only; }

// The square root of the real part if that is positive, or else zero.
fn positive_root(a: Number) -> Number {
  let root = select(Real(), sqrt_$part(a$x), less_$part(Real(), a$x));
  return $from_root;
}

// Orders numbers by size, to 12 bits or more. The low byte is clear, and only zero gives zero.
fn size_key(a: Number) -> u32 { return max(real_key(a$x), real_key(a$y)) & 0xffffff00u; }
fn real_key(a: Real) -> u32 { return $real_key; }
"""

_SINGLE = """
const EPSILON = 0x1p-23;
fn real_from(a: f32) -> Real { return a; }
fn real_estimate(a: Real) -> f32 { return abs(a); }
fn real_plus(a: Real, b: Real) -> Real { return a + b; }
fn real_times(a: Real, b: Real) -> Real { return a * b; }
fn real_is_zero(a: Real) -> bool { return f32_magnitude(a) < F32_MIN_NORMAL; }
// These two take normal numbers far from overflow, and may be off by a few roundings.
fn quick_over(a: Real, b: Real) -> Real { return a / b; }
fn quick_inverse_sqrt(a: Real) -> Real { return inverseSqrt(a); }
"""

_DOUBLE = """
const EPSILON = 0x1p-52;
fn real_from(a: f32) -> Real { return f64_from_f32(a); }
fn real_estimate(a: Real) -> f32 {
  let bits = (clamp(a.y & 0x7fffffffu, 0x38000000u, 0x47e00000u) - 0x38000000u) << 3u;
  return select(bitcast<f32>(bits), 0.0, bits < F32_MIN_NORMAL);
}
fn real_plus(a: Real, b: Real) -> Real { return add_f64(a, b); }
fn real_times(a: Real, b: Real) -> Real { return mul_f64(a, b); }
fn real_is_zero(a: Real) -> bool { return f64_is_zero(a); }
fn quick_over(a: Real, b: Real) -> Real { return div_f64(a, b); }
fn quick_inverse_sqrt(a: Real) -> Real { return reciprocal(real_sqrt(a)); }
"""

_REAL = """
fn lift(a: Real) -> Number { return a; }
fn real_part(a: Number) -> Real { return a; }
fn estimate(a: Number) -> f32 { return real_estimate(a); }
fn is_zero(a: Number) -> bool { return real_is_zero(a); }
fn plus(a: Number, b: Number) -> Number { return real_plus(a, b); }
fn times(a: Number, b: Number) -> Number { return real_times(a, b); }
fn stretch(a: Number, b: Real) -> Number { return real_times(a, b); }
fn abs2(a: Number) -> Real { return real_times(a, a); }
fn modulus(a: Number) -> Real { return abs_$part(a); }
"""

_COMPLEX = """
fn lift(a: Real) -> Number { return Number(a, Real()); }
fn real_part(a: Number) -> Real { return a$x; }
fn estimate(a: Number) -> f32 { return max(real_estimate(a$x), real_estimate(a$y)); }
fn is_zero(a: Number) -> bool { return real_is_zero(a$x) && real_is_zero(a$y); }
fn plus(a: Number, b: Number) -> Number {
  return Number(real_plus(a$x, b$x), real_plus(a$y, b$y));
}
fn times(a: Number, b: Number) -> Number { return mul_$whole(a, b); }
fn stretch(a: Number, b: Real) -> Number {
  return Number(real_times(a$x, b), real_times(a$y, b));
}
fn abs2(a: Number) -> Real { return real_plus(real_times(a$x, a$x), real_times(a$y, a$y)); }
fn modulus(a: Number) -> Real {
  let unit = unit_for(estimate(a));
  return div_$part(sqrt_$part(abs2(stretch(a, unit))), unit);
}
"""

_SHARED = """
fn negated(a: Number) -> Number { return neg_$whole(a); }
fn real_sqrt(a: Real) -> Real { return sqrt_$part(a); }
fn real_less(a: Real, b: Real) -> bool { return less_$part(a, b); }
fn real_signbit(a: Real) -> bool { return signbit_$part(a); }
fn reciprocal(a: Real) -> Real { return div_$part(real_from(1.0), a); }

// The power of two that brings a size below 2^126 near 1.
fn unit_for(size: f32) -> Real {
  return real_from(bitcast<f32>(0x7f000000u - (bitcast<u32>(size) & F32_INF)));
}
"""

_FLOAT32_KEY = "select(f32_magnitude(a) << 1u, 0u, f32_magnitude(a) < F32_MIN_NORMAL)"
_FLOAT64_KEY = "select(max(a.y << 1u, 256u), 0u, f64_is_zero(a))"
_PARTS = {"c": (".x", ".y"), "z": (".xy", ".zw")}


def arithmetic(dtype: DType) -> str:
    """The type `Number`, whose zero is `Number()`, and functions of it."""
    is_single, is_complex = real_dtype(dtype) is float32, dtype.kind == "c"
    names = _names(dtype)
    whole, part, x, y = names.values()
    less_product = "c - mul_c64(a, b)" if is_single else f"minus(c, mul_{whole}(a, b))"
    return fill(
        _COMMON,
        number=wgsl_type(dtype),
        real=wgsl_type(real_dtype(dtype)),
        **names,
        less_product="fma(-a, b, c)" if dtype is float32 else less_product,
        conjugate=f"Number(a{x}, neg_{part}(a{y}))" if is_complex else "a",
        real_only=f"Number(a{x}, Real())" if is_complex else "a",
        from_root="Number(root, Real())" if is_complex else "root",
        real_key=_FLOAT32_KEY if is_single else _FLOAT64_KEY,
    )


def algebra(dtype: DType) -> str:
    """`arithmetic`, with sums, products, norms, and `estimate`, a rough size as an `f32`."""
    real = _SINGLE if real_dtype(dtype) is float32 else _DOUBLE
    number = _COMPLEX if dtype.kind == "c" else _REAL
    return arithmetic(dtype) + fill(real + number + _SHARED, **_names(dtype))


def term_work(dtype: DType) -> float:
    """Of a product and a sum, on operands from workgroup memory."""
    return work.arithmetic(DOT, dtype) + dtype.itemsize


def entry_work(dtype: DType) -> float:
    """Of loading an entry and storing it."""
    return 2 * work.BYTE * dtype.itemsize


def _names(dtype: DType) -> dict[str, str]:
    """The library's suffixes for a number and for a part of one, and what selects each part."""
    x, y = _PARTS.get(dtype._compute_type, ("", ""))
    whole, part = NAMES[dtype._compute_type], NAMES[real_dtype(dtype)._compute_type]
    return {"whole": whole, "part": part, "x": x, "y": y}
