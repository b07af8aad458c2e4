"""One set of names for arithmetic in float32, float64, complex64 and complex128."""

from pyweb_tensor.codegen.portable.storage import register_type
from pyweb_tensor.codegen.portable.text import fill
from pyweb_tensor.core.dtypes import DType, float32, real_dtype

_COMMON = """
alias Number = $number;
alias Real = $real;

fn minus(a: Number, b: Number) -> Number { return sub_$suffix(a, b); }
fn over(a: Number, b: Number) -> Number { return div_$suffix(a, b); }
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

_FLOAT32_KEY = "select(magnitude(a) << 1u, 0u, magnitude(a) < 0x800000u)"
_FLOAT64_KEY = "select(max(a.y << 1u, 256u), 0u, f64_is_zero(a))"
_PARTS = {"c": (".x", ".y"), "z": (".xy", ".zw")}


def arithmetic(dtype: DType) -> str:
    """The type `Number`, whose zero is `Number()`, and functions of it."""
    is_single, is_complex = real_dtype(dtype) is float32, dtype.kind == "c"
    suffix, part = f"{dtype.kind}{8 * dtype.itemsize}", "f32" if is_single else "f64"
    x, y = _PARTS.get(dtype._register, ("", ""))
    less_product = "c - mul_c64(a, b)" if is_single else f"minus(c, mul_{suffix}(a, b))"
    return fill(
        _COMMON,
        number=register_type(dtype),
        real=register_type(real_dtype(dtype)),
        suffix=suffix,
        part=part,
        x=x,
        y=y,
        less_product="fma(-a, b, c)" if dtype is float32 else less_product,
        conjugate=f"Number(a{x}, neg_{part}(a{y}))" if is_complex else "a",
        real_only=f"Number(a{x}, Real())" if is_complex else "a",
        from_root="Number(root, Real())" if is_complex else "root",
        real_key=_FLOAT32_KEY if is_single else _FLOAT64_KEY,
    )
