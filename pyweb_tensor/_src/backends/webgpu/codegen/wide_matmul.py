"""The shader for matrix products of 64-bit types, which are bound by emulated arithmetic.

A workgroup walks along k. At each step it puts a tile of each operand in workgroup memory, as cells
in the form that suits the arithmetic, and each thread adds to the sums of its block of results.
Each kind of arithmetic defines `cell_of` a value, and a `Sum` that starts as `EMPTY`. A sum is
`renewed` before each step, goes on `with_term`, and ends as its `total_of`.
"""

from itertools import product
from typing import TypeAlias

from pyweb_tensor._src.backends.shader_lib.text import Block, fill
from pyweb_tensor._src.backends.webgpu.codegen.emitter import Emitter, Point
from pyweb_tensor._src.backends.webgpu.codegen.schedule import WIDE_DEPTH, WideTiles
from pyweb_tensor._src.compiler.ir import BATCH, COLUMN, PART, REDUCED, ROW, reductions

_FETCH = """
// Zero past the end of k. Rows or columns past their end repeat the last, and are never stored.
fn fetch_$name(batch: u32, wanted_line: u32, wanted_k: u32, k_end: u32) -> vec2u {
  let line = min(wanted_line, p.size_$role - 1u);
  let k = min(wanted_k, k_end - 1u);
  $body
  return select(vec2u(), $value, wanted_k < k_end);
}
"""

_MAIN = """
const ROWS = ${rows}u;
const COLUMNS = ${columns}u;
const DEPTH = ${depth}u;
const BLOCK_COLUMNS = ${block_columns}u;
const BLOCK = ${block_rows}u * BLOCK_COLUMNS;
const THREADS_Y = ROWS / ${block_rows}u;
const THREADS_X = COLUMNS / BLOCK_COLUMNS;

struct Cell {
  parts: vec4u,
  whole: i32,
}

// As an array of cells, each would be padded to 32 bytes.
var<workgroup> tile_parts: array<array<vec4u, ROWS + COLUMNS>, DEPTH>;
var<workgroup> tile_wholes: array<array<i32, ROWS + COLUMNS>, DEPTH>;

fn put(k: u32, line: u32, value: vec2u) {
  let cell = cell_of(value);
  tile_parts[k][line] = cell.parts;
  tile_wholes[k][line] = cell.whole;
}

fn cell_at(k: u32, line: u32) -> Cell {
  return Cell(tile_parts[k][line], tile_wholes[k][line]);
}
$arithmetic
$fetch_a
$fetch_b

fn finish(part: u32, batch: u32, m: u32, n: u32, total: vec2u) {
  if (m >= p.size_m || n >= p.size_n) { return; }
  $finish
}

@compute @workgroup_size(THREADS_X * THREADS_Y)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_number(id);
  if (group >= p.groups) { return; }
  let tiles_x = (p.size_n + COLUMNS - 1u) / COLUMNS;
  let tiles_y = (p.size_m + ROWS - 1u) / ROWS;
  let n0 = group % tiles_x * COLUMNS;
  let m0 = group / tiles_x % tiles_y * ROWS;
  let batch = group / (tiles_x * tiles_y) / p.parts;
  let part = group / (tiles_x * tiles_y) % p.parts;
  let k_end = min((part + 1u) * p.run, p.size_k);
  let x = thread % THREADS_X;
  let y = thread / THREADS_X;
  // Each run of 32 threads fetches 8 lines by 4 of k, which suits memory that runs either way.
  let own_line = thread % 8u + thread / (8u * DEPTH) * 8u;
  let own_k = thread / 8u % DEPTH;
  $declare

  for (var first = part * p.run; first < k_end; first += DEPTH) {
    $step
  }

  // As a loop, so that there is one copy of the epilogue.
  var sums = array($sums);
  for (var at = 0u; at < BLOCK; at++) {
    let m = m0 + y + at / BLOCK_COLUMNS * THREADS_Y;
    let n = n0 + x + at % BLOCK_COLUMNS * THREADS_X;
    finish(part, batch, m, n, total_of(sums[at]));
  }
}
"""

# WGSL has neither the upper half of a product nor a carry. With the low words a and b cut into
# signed halves, a b = a1 b1 2^32 + rest. The low word of the sum of the rests is that of the whole
# sum, and an estimate in float32 settles what they carry.
_INTEGERS = """
struct Sum {
  words: vec2i,  // Both signed.
  rests: f32,  // With the low word that the step began from, in units of 2^16.
}

const EMPTY = Sum(vec2i(), 0.0);

fn cell_of(value: vec2u) -> Cell {
  let low = i32(value.x);
  let upper = (low >> 16u) + ((low >> 15u) & 1i);
  let lower = f32((low << 16u) >> 16u);
  let halves = vec2f(lower, f32(upper) + lower * 0x1p-17);
  return Cell(vec4u(value.x, value.y + (value.x >> 31u), bitcast<vec2u>(halves)), upper);
}

fn with_term(sum: Sum, a: Cell, b: Cell) -> Sum {
  let x = vec2i(a.parts.xy);
  let y = vec2i(b.parts.xy);
  let high = sum.words.y + x.x * y.y + x.y * y.x + a.whole * b.whole;
  let u = bitcast<vec2f>(a.parts.zw);
  let v = bitcast<vec2f>(b.parts.zw);
  return Sum(vec2i(sum.words.x + x.x * y.x, high), sum.rests + u.x * v.y + u.y * v.x);
}

fn renewed(sum: Sum) -> Sum {
  let low = f32(sum.words.x) * 0x1p-16;
  return Sum(sum.words + vec2i(0, i32(round((sum.rests - low) * 0x1p-16))), low);
}

fn total_of(sum: Sum) -> vec2u {
  let words = renewed(sum).words;
  return i64_from_i32(words.x) + vec2u(0u, u32(words.y));
}
"""

# float64 is multiplied in float32, whose units are the most plentiful. Each significand is cut into
# four limbs, so short that their leading products are exact. Exponents stay apart, as integers. A
# sum has one of its own, which follows its largest term. So no scaling of rows or columns costs
# accuracy, and the time hardly depends on the values. A term is off by about 2^-57 of the largest.
_FLOATS = """
const BIAS = 2200i;  // Zero has exponent 0, and so never outweighs a term that matters.
const OVERFLOW = 2i * BIAS + 1024i;  // The exponent from which a term is not finite.
const INFINITE = 6000i;
const NOT_A_NUMBER = 6001i;

// The first two bins start from a number that keeps their exponents fixed, so that they hold
// multiples of 2^-16 and of 2^-33. There is room for a sum under 32 and 8 terms under 4.
struct Sum {
  bins: vec3f,
  exponent: i32,  // Or OVERFLOWED, plus 1 after a term of infinity, 2 for -infinity and 3 for NaN.
}

const EMPTY = Sum(vec3f(0x1.8p7, 0x1.8p-10, 0.0), 0i);
const OVERFLOWED = 16384i;

// The limbs add up to the signed significand. They are multiples of 2^-11, 2^-22, 2^-33 and 2^-52,
// and each is at most half of the unit before it.
fn cell_of(value: vec2u) -> Cell {
  var significand = f64_normal_significand(value);
  var exponent = i32(abs_f64(value).y >> 20u) - 1023i + BIAS;
  if (!f64_is_normal(value)) {
    let parts = extended_from_f64(value);
    let special = select(INFINITE, NOT_A_NUMBER, is_nan_f64(value));
    significand = u64_right(parts.significand, 11u);
    exponent = select(special, max(parts.exponent + BIAS, 0), f64_is_finite(value));
  }
  // Half a unit is added to each of the lower limbs and taken off again, which rounds the others.
  let m = add_u64(significand, vec2u(0x20040000u, 0x100u));
  let fields = vec4u(m.y >> 9u, (m.y << 2u) | (m.x >> 30u), m.x >> 19u, m.x);
  let masks = vec4u(0x1fffu, 0x7ffu, 0x7ffu, 0x7ffffu);
  let limbs = vec4i(fields & masks) - vec4i(0, 0x400, 0x400, 0x40000);
  let units = select(1.0f, -1.0f, signbit_f64(value)) * vec4f(0x1p-11, 0x1p-22, 0x1p-33, 0x1p-52);
  return Cell(bitcast<vec4u>(vec4f(limbs) * units), exponent);
}

// Adds the sum of `parts`, times 2^shift. What the first two bins leave over is found exactly.
// `abs` is a barrier against reassociation, as `opaque` is, and costs nothing.
fn with_parts(bins: vec3f, parts: vec4f, shift: i32) -> vec3f {
  let scale = bitcast<f32>(u32(max(shift + 127, 0)) << 23u);
  let before = abs(bins.xy);
  let high = before.x + scale * (parts.x + parts.y);
  let less_high = opaque(before.x - abs(high));
  let first = opaque(less_high + scale * parts.x);
  let middle = before.y + (first + scale * (parts.y + parts.z));
  let less_middle = opaque(before.y - abs(middle));
  let start = opaque(first + less_middle);
  let second = opaque(start + scale * parts.y);
  let third = opaque(second + scale * parts.z);
  return vec3f(high, middle, bins.z + (third + scale * parts.w));
}

fn parts_of(sum: Sum) -> vec4f {
  let counted = abs(sum.bins.xy) - EMPTY.bins.xy;
  return vec4f(opaque(counted.x), opaque(counted.y), opaque(sum.bins.z), 0.0);
}

// The first three parts of a product are exact, in any order, fused or not.
fn with_term(sum: Sum, left: Cell, right: Cell) -> Sum {
  let a = bitcast<vec4f>(left.parts);
  let b = bitcast<vec4f>(right.parts);
  let from_z = b.z + b.w;
  let from_y = b.y + from_z;
  let parts = vec4f(
    a.x * b.x,
    a.x * b.y + a.y * b.x,
    a.x * b.z + a.y * b.y + a.z * b.x,
    a.x * b.w + a.y * from_z + a.z * from_y + a.w * (b.x + from_y),
  );
  return Sum(with_parts(sum.bins, parts, left.whole + right.whole - sum.exponent), sum.exponent);
}

// The sum with the terms of this step that are not finite, beside which all others vanish.
fn overflowed(sum: Sum, row: u32, column: u32) -> Sum {
  var exponent = max(sum.exponent, OVERFLOWED);
  for (var k = 0u; k < DEPTH; k++) {
    let a = cell_at(k, row);
    let b = cell_at(k, column);
    let is_invalid = (max(a.whole, b.whole) == NOT_A_NUMBER) | (min(a.whole, b.whole) == 0);
    let kind = select(1i << ((a.parts.x ^ b.parts.x) >> 31u), 3i, is_invalid);
    exponent |= select(0i, kind, a.whole + b.whole >= OVERFLOW);
  }
  return Sum(EMPTY.bins, exponent);
}

// The same sum, with room for terms whose exponents reach `largest`.
fn renewed(sum: Sum, largest: i32, row: u32, column: u32) -> Sum {
  if (largest >= OVERFLOW) { return overflowed(sum, row, column); }
  let parts = parts_of(sum);
  let exponent = max(largest, sum.exponent + i32(abs(parts.x) > 30.0));
  return Sum(with_parts(EMPTY.bins, parts, sum.exponent - exponent), exponent);
}

fn total_of(sum: Sum) -> vec2u {
  let parts = parts_of(sum);
  let upper = extended_add(extended_from_f32(parts.x), extended_from_f32(parts.y));
  let value = extended_add(upper, extended_from_f32(parts.z));
  let finite = f64_from_extended(extended_scaled(value, sum.exponent - 2i * BIAS));
  let infinite = select(F64_INF, neg_f64(F64_INF), sum.exponent == OVERFLOWED + 2i);
  let special = select(infinite, F64_NAN, sum.exponent == OVERFLOWED + 3i);
  return select(finite, special, sum.exponent >= OVERFLOWED);
}
"""

# By kind of dtype, the terms of each sum that are written out in the loop.
UNROLLED = {"f": 2, "i": 8, "u": 8}

Places: TypeAlias = dict[str, tuple[str, str]]  # For each sum, its row and column in the tiles.


def write_wide_matmul(emitter: Emitter, tiles: WideTiles) -> str:
    signature = emitter.signature
    [dot] = reductions(signature.code)
    _, dtype, (first, second), _ = signature.code[dot]
    rows = [f"y + {row}u * THREADS_Y" for row in range(tiles.block_rows)]
    columns = [f"ROWS + x + {column}u * THREADS_X" for column in range(tiles.block_columns)]
    places = {f"sum{at}": place for at, place in enumerate(product(rows, columns))}
    step = Block()
    _put(step, tiles)
    step.lines.append("workgroupBarrier();")
    if dtype.kind == "f":
        _renew_floats(step, places)
    else:
        step.lines += [f"{name} = renewed({name});" for name in places]
    _multiply(step, places, UNROLLED[dtype.kind])
    step.lines.append("workgroupBarrier();")
    return fill(
        _MAIN,
        **tiles._asdict(),
        depth=WIDE_DEPTH,
        arithmetic=_FLOATS if dtype.kind == "f" else _INTEGERS,
        fetch_a=_fetch(emitter, first, ROW, "a"),
        fetch_b=_fetch(emitter, second, COLUMN, "b"),
        finish=_finish(emitter, dot),
        declare="\n".join(f"var {name} = EMPTY;" for name in places),
        step=step,
        sums=", ".join(places),
    )


def _fetch(emitter: Emitter, operand: int, role: str, name: str) -> str:
    body, where = Block(), dict[int, str]()
    for roles, position in ((BATCH, "batch"), (role, "line"), (REDUCED, "k")):
        where |= emitter.locate(body, emitter.signature.dims(roles), position)
    [value] = emitter.evaluate(body, Point([where]), [operand], {})[operand]
    return fill(_FETCH, name=name, role=role, body=body, value=value)


def _put(step: Block, tiles: WideTiles) -> None:
    """A thread's share of the tiles. All loads come first, so that they are in flight together."""
    values = {}
    for name, corner, start, lines in (
        ("a", "m0", 0, tiles.rows),
        ("b", "n0", tiles.rows, tiles.columns),
    ):
        for line in range(0, lines, tiles.threads // WIDE_DEPTH):
            fetch = f"fetch_{name}(batch, {corner} + own_line + {line}u, first + own_k, k_end)"
            values[start + line] = step.let(fetch)
    step.lines += [f"put(own_k, own_line + {line}u, {value});" for line, value in values.items()]


def _renew_floats(step: Block, places: Places) -> None:
    largest = dict.fromkeys(places, "0i")
    for k, (name, place) in product(range(WIDE_DEPTH), places.items()):
        exponent = " + ".join(step.let(f"tile_wholes[{k}][{line}]") for line in place)
        largest[name] = step.let(f"max({largest[name]}, {exponent})")
    for name, (row, column) in places.items():
        step.lines.append(f"{name} = renewed({name}, {largest[name]}, {row}, {column});")


def _multiply(step: Block, places: Places, unrolled: int) -> None:
    loop = Block(step)
    for k, (name, place) in product(range(unrolled), places.items()):
        a, b = (loop.let(f"cell_at(k + {k}u, {line})") for line in place)
        loop.lines.append(f"{name} = with_term({name}, {a}, {b});")
    step.nest(f"for (var k = 0u; k < DEPTH; k += {unrolled}u)", loop)


def _finish(emitter: Emitter, dot: int) -> Block:
    """The epilogue and the stores, for one result."""
    signature, body = emitter.signature, Block()
    where = dict.fromkeys(signature.dims(PART), "part")
    for role, position in ((BATCH, "batch"), (ROW, "m"), (COLUMN, "n")):
        where |= emitter.locate(body, signature.dims(role), position)
    emitter.store(body, Point([where]), list(signature.stores), {dot: ["total"]})
    return body
