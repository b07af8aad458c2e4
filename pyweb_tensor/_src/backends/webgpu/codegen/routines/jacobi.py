"""Eigenvalues and singular values by two-sided block Jacobi: A becomes L* A R, which is diagonal.

Blocks of indices meet in a round-robin tournament. In each round, one dispatch rotates the tile
where a pair's rows and columns cross, in workgroup memory, and another carries those rotations to
all other tiles and to the vectors. Both return early where nothing is left to rotate, so a fixed
number of sweeps needs no read. Rotations are held less the identity, or else the cosines of small
angles would round to 1 and the vectors would grow.
"""

from functools import cache, partial
from math import prod

from pyweb_tensor._src.backends.shader_lib.text import fill
from pyweb_tensor._src.backends.webgpu.codegen.routines.numbers import (
    algebra,
    entry_work,
    term_work,
)
from pyweb_tensor._src.backends.webgpu.codegen.routines.recipe import Recipe
from pyweb_tensor._src.compiler.work import LINE
from pyweb_tensor._src.graph.dtypes import DType, float32, real_dtype, uint32
from pyweb_tensor._src.graph.primitives.linalg import DIAGONALIZE
from pyweb_tensor._src.graph.sizes import ceil_div

# The rotations that diagonalize a 2 x 2 block, in the names of `numbers.algebra`.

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

fn turn_of(cosine: Real, sine: Number) -> Turn {
  let drop = quick_over(abs2(sine), real_plus(real_from(1.0), cosine));
  return Turn(real_part(negated(lift(drop))), sine);
}

// The rotation whose first column is along (x, y), the larger of which is near 1.
fn turn_to(x: Number, y: Number) -> Turn {
  if estimate(x) < 0x1p-60 { return turn_of(Real(), stretch(y, quick_inverse_sqrt(abs2(y)))); }
  let square = abs2(x);
  let whole = real_plus(square, abs2(y));
  let scale = real_times(quick_inverse_sqrt(square), quick_inverse_sqrt(whole));
  return turn_of(real_times(square, scale), times(y, stretch(conjugate(x), scale)));
}

// The smallest rotation that diagonalizes [[gap, entry], [conj(entry), -gap]].
fn hermitian_turn(gap: Real, entry: Number) -> Turn {
  if estimate(entry) < 0x1p-120 { return Turn(); }
  let unit = unit_for(max(real_estimate(gap), estimate(entry)));
  let x = real_times(gap, unit);
  let y = stretch(conjugate(entry), unit);
  let half = select(real_from(0.5), real_from(-0.5), real_signbit(x));
  // By this, x and y are half the cosine and half the sine of twice the angle.
  let scale = real_times(half, quick_inverse_sqrt(real_plus(real_times(x, x), abs2(y))));
  let cosine_squared = real_plus(real_from(0.5), real_times(x, scale));
  let secant = quick_inverse_sqrt(cosine_squared);
  return turn_of(real_times(cosine_squared, secant), stretch(y, real_times(scale, secant)));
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


MAX_SWEEPS = 40
BRIEF_SWEEPS = 8  # And one more for each bit of the size.
USUAL_SWEEPS = 12  # A matrix that is one tile needs no more.
SMALL_SIDE = 8

# `work` has `p.planes` matrices for each problem: A, then R, then L.
_START = """
@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let at = group_number(id) * 256u + thread;
  let area = p.n * p.n;
  if at >= p.batch * area { return; }
  let entry = at % area;
  let origin = (at - entry) * p.planes;
  work[origin + entry] = source[at];
  for (var plane = 1u; plane < p.planes; plane++) {
    work[origin + plane * area + entry] = lift(real_from(f32(entry % (p.n + 1u) == 0u)));
  }
}
"""

_TILES = """
const SIDE = ${side}u;
const HALF = SIDE / 2u;
const AREA = SIDE * SIDE;

// Who meets whom in a round, among an even number of players.
fn pairing(players: u32, round: u32, pair: u32) -> vec2u {
  let last = players - 1u;
  let a = min(round + pair, round + pair - last);  // The wrong one of each two is larger, or wraps.
  let b = select(min(round - pair, round - pair + last), last, pair == 0u);
  return vec2u(min(a, b), max(a, b));
}

// The index in the matrix of an index in the tile of a pair of blocks.
fn outer(pair: u32, index: u32) -> u32 {
  return pairing(2u * p.pairs, p.round, pair)[index / HALF] * HALF + index % HALF;
}
"""

_PIVOT = """
// The tile, then its right rotation less the identity, then its left one if that differs.
var<workgroup> tile: array<Number, $layers * AREA>;
var<workgroup> turns: array<Turns, HALF>;
var<workgroup> is_busy: u32;

fn corners(rows: vec2u, columns: vec2u) -> vec4u {
  return rows.xxyy * SIDE + columns.xyxy;
}

// The indices within a block meet in the tournament's first round. Later ones only cross blocks.
fn partners(players: u32, round: u32, pair: u32) -> vec2u {
  if p.round == 0u { return pairing(players, round, pair); }
  return vec2u(pair, HALF + (pair + round) % HALF);
}

// Rotate two rows of a 2 x 2 block in each layer, and then two columns in the first.
fn turn_block(at: vec4u, r: u32, c: u32) {
  for (var step = $start; step < 2u * $layers + 2u; step++) {
    let layer = step / 2u % $layers;
    let is_column = step >= 2u * $layers;
    let places = select(at, at.xzyw, is_column) + layer * AREA;
    let place = select(places.xy, places.zw, step % 2u == 1u);
    var turn = turns[c].right;
    if layer == 2u { turn = turns[c].left; }
    if is_column { turn = Turn(turns[r].left.shrink, conjugate(turns[r].left.sine)); }
    var pair = turned(tile[place.x], tile[place.y], turn);
    if r == c && layer > 0u {
      var own = array<Number, 2>(lift(turn.shrink), negated(conjugate(turn.sine)));
      if step % 2u == 1u { own = array<Number, 2>(turn.sine, lift(turn.shrink)); }
      pair = array<Number, 2>(plus(pair[0], own[0]), plus(pair[1], own[1]));
    }
    tile[place.x] = pair[0];
    tile[place.y] = pair[1];
  }
  if r == c && turns[r].is_needed != 0u {
    tile[at.y] = Number();
    tile[at.z] = Number();
  }
}

@compute @workgroup_size(HALF * HALF)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_number(id);
  if group >= p.groups { return; }
  let pair = group % p.pairs;
  let origin = group / p.pairs * p.planes * p.n * p.n;
  for (var at = thread; at < AREA; at += HALF * HALF) {
    let i = outer(pair, at / SIDE);
    let j = outer(pair, at % SIDE);
    for (var layer = 0u; layer < $layers; layer++) { tile[layer * AREA + at] = Number(); }
    if max(i, j) < p.n { tile[at] = work[origin + i * p.n + j]; }
  }
  if thread == 0u { is_busy = 0u; }
  let players = min(SIDE, p.n + p.n % 2u);
  let r = thread / HALF;
  let c = thread % HALF;

  var sweep = 0u;
  for (; sweep < p.sweeps; sweep++) {
    workgroupBarrier();
    for (var at = thread; at < AREA; at += HALF * HALF) {
      let i = at / SIDE;
      let j = at % SIDE;
      let may_meet = select(i / HALF != j / HALF, i != j, p.round == 0u);
      if may_meet && matters(tile[at], tile[i * SIDE + i], tile[j * SIDE + j]) {
        is_busy = sweep + 1u;
      }
    }
    if workgroupUniformLoad(&is_busy) <= sweep { break; }

    for (var round = 0u; round < select(HALF, players - 1u, p.round == 0u); round++) {
      if 2u * thread < players {
        let own = partners(players, round, thread);
        let at = corners(own, own);
        turns[thread] = diagonalizing(tile[at.x], tile[at.y], tile[at.z], tile[at.w]);
      }
      workgroupBarrier();
      if 2u * max(r, c) < players {
        turn_block(corners(partners(players, round, r), partners(players, round, c)), r, c);
      }
      workgroupBarrier();
    }
  }

  if thread == 0u { moved[group] = sweep; }
  if sweep == 0u { return; }
  for (var at = thread; at < AREA; at += HALF * HALF) {
    let i = outer(pair, at / SIDE);
    let j = outer(pair, at % SIDE);
    if max(i, j) < p.n { work[origin + i * p.n + j] = tile[at]; }
    changes[2u * group * AREA + at] = tile[AREA + at];
    changes[(2u * group + 1u) * AREA + at] = tile[($layers - 1u) * AREA + at];
  }
}
"""

_APPLY = """
var<workgroup> tile: array<Number, AREA>;
var<workgroup> change: array<Number, AREA>;

// The tile becomes the transpose of tile (I + change), with `change` conjugated if `conjugates`.
fn multiply(slot: u32, is_moved: bool, conjugates: bool, thread: u32) {
  if is_moved {
    for (var at = thread; at < AREA; at += HALF * HALF) {
      let entry = changes[slot * AREA + at];
      change[at] = select(entry, conjugate(entry), conjugates);
    }
  }
  workgroupBarrier();
  let r = thread / HALF;
  let c = thread % HALF;
  var sums = array<Number, 4>();
  if is_moved {
    for (var k = 0u; k < SIDE; k++) {
      let upper = tile[skewed(r, k)];
      let lower = tile[skewed(r + HALF, k)];
      let first = change[k * SIDE + c];
      let second = change[k * SIDE + c + HALF];
      sums[0] = plus(sums[0], times(upper, first));
      sums[1] = plus(sums[1], times(upper, second));
      sums[2] = plus(sums[2], times(lower, first));
      sums[3] = plus(sums[3], times(lower, second));
    }
  }
  for (var at = 0u; at < 4u; at++) {
    sums[at] = plus(sums[at], tile[skewed(r + at / 2u * HALF, c + at % 2u * HALF)]);
  }
  workgroupBarrier();
  for (var at = 0u; at < 4u; at++) {
    tile[skewed(c + at % 2u * HALF, r + at / 2u * HALF)] = sums[at];
  }
}

// Shifting each row spreads a column over the banks of workgroup memory.
fn skewed(row: u32, column: u32) -> u32 {
  return row * SIDE + (row + column) % SIDE;
}

@compute @workgroup_size(HALF * HALF)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_number(id);
  if group >= p.groups { return; }
  let across = group % p.pairs;
  let down = group / p.pairs % p.pairs;
  let matrix = group / p.pairs / p.pairs;
  let plane = matrix % p.planes;
  let first = matrix / p.planes * p.pairs;
  let by_columns = moved[first + across] != 0u;
  let by_rows = plane == 0u && moved[first + down] != 0u;
  if !(by_columns || by_rows) || (plane == 0u && across == down) { return; }

  for (var at = thread; at < AREA; at += HALF * HALF) {
    let i = outer(down, at / SIDE);
    let j = outer(across, at % SIDE);
    var entry = Number();
    if max(i, j) < p.n { entry = work[(matrix * p.n + i) * p.n + j]; }
    tile[skewed(at / SIDE, at % SIDE)] = entry;
  }
  for (var turn = 0u; turn < 2u; turn++) {
    let is_rows = turn == 1u;
    let slot = 2u * (first + select(across, down, is_rows)) + u32(is_rows || plane == 2u);
    multiply(slot, select(by_columns, by_rows, is_rows), is_rows, thread);
  }
  workgroupBarrier();
  for (var at = thread; at < AREA; at += HALF * HALF) {
    let i = outer(down, at / SIDE);
    let j = outer(across, at % SIDE);
    if max(i, j) < p.n { work[(matrix * p.n + i) * p.n + j] = tile[skewed(at / SIDE, at % SIDE)]; }
  }
}
"""

# A thread takes one value and its vectors to their place in the order.
_FINISH = """
// Ascending, this orders the diagonal as the result has it.
fn key(entry: Number) -> Real {
  return real_part($key);
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let at = group_number(id) * 64u + thread;
  if at >= p.batch * p.n { return; }
  let j = at % p.n;
  let origin = (at - j) * p.planes * p.n;
  let entry = work[origin + j * (p.n + 1u)];
  let own = key(entry);
  var rank = 0u;
  var largest = 0.0;
  var leftover = 0.0;
  var is_unfinished = false;
  for (var i = 0u; i < p.n; i++) {
    let other = work[origin + i * (p.n + 1u)];
    let theirs = key(other);
    rank += u32(real_less(theirs, own) || (i < j && !real_less(own, theirs)));
    largest = max(largest, estimate(other));
    if i == j { continue; }
    let between = work[origin + i * p.n + j];
    leftover = max(leftover, estimate(between));
    if p.is_brief != 0u && matters(between, other, entry) { is_unfinished = true; }
  }
  let value = $value;
  let place = (at - j) * (1u + (p.planes - 1u) * p.n) + rank;
  result[place] = select(value, lift($nan), is_unfinished || leftover > 4.0 * EPSILON * largest);
  var phase = select(over(entry, value), lift(real_from(1.0)), is_zero(value));
  phase = stretch(phase, reciprocal(modulus(phase)));  // A tiny value may have lost digits.
  for (var i = 0u; i < (p.planes - 1u) * p.n; i++) {
    var component = work[origin + (p.n + i) * p.n + j];
    if i >= p.n { component = times(component, phase); }
    result[place + (i + 1u) * p.n] = component;
  }
}
"""


@cache
def _shaders(dtype: DType, side: int, is_hermitian: bool) -> list[str]:
    tiles = fill(_TILES, side=side)
    # Emulated arithmetic is so much code that its loops must not be unrolled.
    start = "0u" if real_dtype(dtype) is float32 else "p.zero"
    pivot = fill(_PIVOT, layers="2u" if is_hermitian else "3u", start=start)
    value = "lift(real_part(entry))" if is_hermitian else "lift(modulus(entry))"
    finish = fill(
        _FINISH,
        key=value if is_hermitian else f"negated({value})",
        value=value,
        nan="from_bits(F32_NAN)" if real_dtype(dtype) is float32 else "F64_NAN",
    )
    turns = fill(_ROTATIONS, solve=_HERMITIAN if is_hermitian else _GENERAL)
    bodies = [_START, turns + tiles + pivot, tiles + _APPLY, turns + finish]
    return [algebra(dtype) + body for body in bodies]


def _diagonalize(recipe: Recipe) -> None:
    (source,), problem = recipe.sources, recipe.arg
    n, batch, planes = source.shape[-1], prod(source.shape[:-2]), 1 + problem.bases
    side = SMALL_SIDE if n <= SMALL_SIDE else 32 if source.dtype is float32 else 16
    pairs = ceil_div(n, side)
    start, pivot, apply, finish = _shaders(source.dtype, side, problem.is_hermitian)
    work = {"work": recipe.scratch(source.dtype, planes * source.size)}
    found = {
        "changes": recipe.scratch(source.dtype, 2 * batch * pairs * side * side),
        "moved": recipe.scratch(uint32, batch * pairs),
    }
    dispatch = partial(recipe.dispatch, n=n, batch=batch, planes=planes, pairs=pairs)

    term, entry = term_work(source.dtype), entry_work(source.dtype)

    groups = ceil_div(source.size, 256)
    dispatch(
        "jacobi start",
        start,
        groups,
        work=256 * planes * entry,
        writes=work,
        reads={"source": source},
    )
    # A matrix that is one tile converges within its first round.
    sweeps = BRIEF_SWEEPS + n.bit_length() if problem.is_brief else MAX_SWEEPS
    inner, outer = (MAX_SWEEPS, 1) if pairs == 1 else (1, sweeps)
    pivot_work = 24 * min(inner, USUAL_SWEEPS) * side**3 * term
    apply_work = side**2 * (2 * side * term + 2 * entry)
    for at in range(2 * pairs - 1):
        dispatch(
            "jacobi pivot",
            pivot,
            batch * pairs,
            work=pivot_work,
            writes=work | found,
            round=at,
            sweeps=inner,
        )
        groups = batch * planes * pairs * pairs
        dispatch("jacobi apply", apply, groups, work=apply_work, writes=work, reads=found, round=at)
    recipe.launches += recipe.launches[1:] * (outer - 1)
    groups, finish_work = ceil_div(batch * n, 64), 64 * planes * (n + 8) * (4 * term + LINE)
    dispatch(
        "jacobi finish",
        finish,
        groups,
        work=finish_work,
        writes={"result": recipe.result},
        reads=work,
        is_brief=problem.is_brief,
    )


RECIPES = {DIAGONALIZE: _diagonalize}
