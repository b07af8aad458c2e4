"""The rotations that diagonalize a 2 x 2 block, in the names of `numbers.algebra`."""

from pyweb_tensor.codegen.portable.text import fill

_ROTATIONS = """
// The unitary matrix [[c, -conj(s)], [s, c]], with c = 1 + shrink.
struct Turn { shrink: Real, sine: Number }
// These are kept in workgroup memory, where a bool is not safe.
struct Turns { left: Turn, right: Turn, is_needed: u32 }
alias Pair = array<Number, 2>;

// Whether an entry is more than rounding error, next to the diagonal in its row and column.
fn matters(entry: Number, first: Number, second: Number) -> bool {
  return estimate(entry) > max(EPSILON * sqrt(estimate(first)) * sqrt(estimate(second)), 0x1p-100);
}

// The row (x, y) times the rotation.
fn turned(x: Number, y: Number, turn: Turn) -> Pair {
  return array<Number, 2>(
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
return Turns(turn, turn, 1u);
"""

_GENERAL = """\
// The right one makes the columns orthogonal, and the left one puts the longer on its axis.
let unit = unit_for(max(max(estimate(a), estimate(b)), max(estimate(c), estimate(d))));
var rows = array(array<Number, 2>(a, b), array<Number, 2>(c, d));
var gap = Number();
var inner = Number();
for (var i = p.zero; i < 2u; i++) {
  let row = array<Number, 2>(stretch(rows[i][0], unit), stretch(rows[i][1], unit));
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
return Turns(turn_to(x, y), right, 1u);
"""


def rotations(is_hermitian: bool) -> str:
    return fill(_ROTATIONS, solve=_HERMITIAN if is_hermitian else _GENERAL)
