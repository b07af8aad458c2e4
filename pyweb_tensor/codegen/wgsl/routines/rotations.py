"""The arithmetic of unitary transformations, and the rotations that diagonalize a 2 x 2 block."""

from pyweb_tensor.codegen.portable.text import fill
from pyweb_tensor.codegen.wgsl.routines.numbers import arithmetic
from pyweb_tensor.core.dtypes import DType, float32, real_dtype

_SINGLE = """
const EPSILON = 0x1p-23;
fn real_from(a: f32) -> Real { return a; }
fn real_estimate(a: Real) -> f32 { return abs(a); }
fn real_plus(a: Real, b: Real) -> Real { return a + b; }
fn real_times(a: Real, b: Real) -> Real { return a * b; }
fn real_is_zero(a: Real) -> bool { return magnitude(a) < F32_MIN_NORMAL; }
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
fn real_part(a: Number) -> Real { return a.$x; }
fn estimate(a: Number) -> f32 { return max(real_estimate(a.$x), real_estimate(a.$y)); }
fn is_zero(a: Number) -> bool { return real_is_zero(a.$x) && real_is_zero(a.$y); }
fn plus(a: Number, b: Number) -> Number {
  return Number(real_plus(a.$x, b.$x), real_plus(a.$y, b.$y));
}
fn times(a: Number, b: Number) -> Number { return mul_$whole(a, b); }
fn stretch(a: Number, b: Real) -> Number {
  return Number(real_times(a.$x, b), real_times(a.$y, b));
}
fn abs2(a: Number) -> Real { return real_plus(real_times(a.$x, a.$x), real_times(a.$y, a.$y)); }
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

_ROTATIONS = """
// The unitary matrix [[c, -conj(s)], [s, c]], with c = 1 + shrink.
struct Turn { shrink: Real, sine: Number }
struct Turns { left: Turn, right: Turn, is_needed: bool }
alias Pair = array<Number, 2>;

// Whether an entry is more than rounding error, next to the diagonal in its row and column.
fn matters(entry: Number, first: Number, second: Number) -> bool {
  return estimate(entry) > max(EPSILON * sqrt(estimate(first)) * sqrt(estimate(second)), 0x1p-100);
}

// The row (x, y) times the rotation.
fn turned(x: Number, y: Number, turn: Turn) -> Pair {
  return Pair(
    plus(x, plus(stretch(x, turn.shrink), times(y, turn.sine))),
    plus(y, plus(stretch(y, turn.shrink), times(x, negated(conjugate(turn.sine))))),
  );
}

// The rotation whose first column is along (x, y), the larger of which is near 1.
fn turn_to(x: Number, y: Number) -> Turn {
  let is_across = estimate(x) < 0x1p-60;
  let size = modulus(x);
  let square = select(real_times(size, size), Real(), is_across);
  let scale = reciprocal(real_sqrt(real_plus(square, abs2(y))));
  let phase = select(stretch(conjugate(x), reciprocal(size)), lift(real_from(1.0)), is_across);
  let sine = stretch(times(y, phase), scale);
  let cosine = real_times(size, scale);
  let drop = real_times(abs2(sine), reciprocal(real_plus(real_from(1.0), cosine)));
  return Turn(real_part(negated(lift(drop))), sine);
}

// The smallest rotation that diagonalizes [[gap, entry], [conj(entry), -gap]].
fn hermitian_turn(gap: Real, entry: Number) -> Turn {
  if estimate(entry) < 0x1p-120 { return Turn(); }
  let unit = unit_for(max(real_estimate(gap), estimate(entry)));
  let x = real_times(gap, unit);
  let y = stretch(conjugate(entry), unit);
  let radius = lift(real_sqrt(real_plus(real_times(x, x), abs2(y))));
  return turn_to(plus(lift(x), select(radius, negated(radius), real_signbit(x))), y);
}

// Rotations for which left* [[a, b], [c, d]] right is diagonal.
fn diagonalizing(a: Number, b: Number, c: Number, d: Number) -> Turns {
  if !matters(b, a, d) && !matters(c, a, d) { return Turns(); }
  let half = real_from(0.5);
  $solve
}
"""

_HERMITIAN = """\
let gap = real_times(real_part(minus(a, d)), half);
let turn = hermitian_turn(gap, stretch(plus(b, conjugate(c)), half));
return Turns(turn, turn, true);
"""

_GENERAL = """\
// The right one makes the columns orthogonal, and the left one puts the longer on its axis.
let unit = unit_for(max(max(estimate(a), estimate(b)), max(estimate(c), estimate(d))));
var rows = array(Pair(a, b), Pair(c, d));
var gap = Number();
var inner = Number();
for (var i = p.zero; i < 2u; i++) {
  let row = Pair(stretch(rows[i][0], unit), stretch(rows[i][1], unit));
  gap = plus(gap, minus(lift(abs2(row[0])), lift(abs2(row[1]))));
  inner = plus(inner, times(conjugate(row[0]), row[1]));
  rows[i] = row;
}
let right = hermitian_turn(real_times(real_part(gap), half), inner);
for (var i = p.zero; i < 2u; i++) {
  rows[i] = turned(rows[i][0], rows[i][1], right);
}
let is_second = real_signbit(real_part(gap));
let x = select(rows[0][0], conjugate(rows[1][1]), is_second);
let y = select(rows[1][0], negated(conjugate(rows[0][1])), is_second);
return Turns(turn_to(x, y), right, true);
"""


def algebra(dtype: DType) -> str:
    """`arithmetic`, with sums, products, norms, and `estimate`, a rough size as an `f32`."""
    is_single = real_dtype(dtype) is float32
    text = (_SINGLE if is_single else _DOUBLE) + (_COMPLEX if dtype.kind == "c" else _REAL)
    x, y = ("x", "y") if is_single else ("xy", "zw")
    part, whole = "f32" if is_single else "f64", f"{dtype.kind}{8 * dtype.itemsize}"
    return arithmetic(dtype) + fill(text + _SHARED, x=x, y=y, part=part, whole=whole)


def rotations(is_hermitian: bool) -> str:
    return fill(_ROTATIONS, solve=_HERMITIAN if is_hermitian else _GENERAL)
