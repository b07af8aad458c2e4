"""LU with partial pivoting, and Cholesky.

Both walk down the diagonal, finishing a block of rows and subtracting a product from the rest.
Tiny matrices take a thread each, and small ones a workgroup, whose memory holds the whole system.
"""

import re
from functools import cache
from math import isqrt, prod

from pyweb_tensor._src.backends.shader_lib.text import fill
from pyweb_tensor._src.backends.webgpu.codegen.routines.numbers import (
    arithmetic,
    entry_work,
    term_work,
)
from pyweb_tensor._src.backends.webgpu.codegen.routines.recipe import Recipe, Recipes
from pyweb_tensor._src.compiler.ir import Whole
from pyweb_tensor._src.compiler.work import LINE
from pyweb_tensor._src.graph.dtypes import DType, float64, real_dtype, uint32
from pyweb_tensor._src.graph.primitives.linalg import CHOLESKY, ELIMINATE, SOLVE
from pyweb_tensor._src.graph.sizes import ceil_div

MIN_HELD = 8  # Rows for each thread, so that one shader serves many sizes.
REGISTER_BYTES = 512  # A thread's rows stay in registers up to this size.
MIN_NARROWED = 4  # Below this width, the extra products cost more than registers save.
PRIVATE_BYTES = 4096  # Half of what WGSL promises a thread.

# The steps that blocked factorizations share: a small triangular solve, and a product.
# Every entry has its products subtracted one at a time and in order, whichever shader does it. So
# equal rows stay equal, and end in a pivot that is exactly zero.

THREADS = 256
PANEL_THREADS = 256  # Of the one workgroup that factors a panel of LU.
PANEL = 16  # Columns that are eliminated between two products.
MAX_SERIAL = 8  # Matrices up to this size take one thread each.
RESIDENT_BYTES = 15 * 1024  # A system up to this size fits in workgroup memory.

_SHORT_LOOP = re.compile(r"for \(var (\w) = 0u; \1 < (\d+)u; \1\+\+\) \{ (.*) \}")

_ENTRY = """
var<private> origin: u32;  // Where this thread's matrix starts.

fn at(row: u32, column: u32) -> u32 { return origin + row * p.pitch + column; }

@compute @workgroup_size($threads)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_number(id);
  if (group < p.groups) { work(group, thread); }
}
"""

_UPDATE = """
const SPAN = ${span}u;  // A thread has SPAN x SPAN entries, 16 apart.
const TILE = 16u * SPAN;
const DEPTH = 16u;
const TRANSPOSED = $transposed;  // Whether the left factor is stored column by column.
const STEP = select(256u, 16u, TRANSPOSED);
var<workgroup> lefts: array<Number, TILE * DEPTH>;
var<workgroup> rights: array<Number, TILE * DEPTH>;

// An entry of the factor that multiplies from the left.
fn left(matrix: u32, row: u32, k: u32) -> Number { return $left; }

fn fetch(slot: u32, matrix: u32, top: u32, side: u32, k0: u32) {
  let spot = select(vec2u(slot / DEPTH, slot % DEPTH), vec2u(slot % TILE, slot / TILE), TRANSPOSED);
  let last = p.width - 1u;
  lefts[slot] = left(matrix, min(top + spot.x, p.bottom - 1u), min(k0 + spot.y, last));
  let row = p.first + min(k0 + slot / TILE, last);
  rights[slot] = m[at(row, min(side + slot % TILE, p.pitch - 1u))];
}

fn work(group: u32, thread: u32) {
  let matrix = group / (p.across * p.down);
  origin = matrix * p.size * p.pitch;
  let top = p.top + group / p.across % p.down * TILE;
  let side = p.side + group % p.across * TILE;
  if ($adjoint && side < top) { return; }
  let y = thread / 16u;
  let x = thread % 16u;
  var rows: array<u32, $span>;
  var columns: array<u32, $span>;
  for (var i = 0u; i < ${span}u; i++) { rows[i] = at(min(top + y + 16u * i, p.bottom - 1u), 0u); }
  for (var i = 0u; i < ${span}u; i++) { columns[i] = min(side + x + 16u * i, p.pitch - 1u); }
  var c: array<Number, $area>;
  for (var i = 0u; i < ${area}u; i++) { c[i] = m[rows[i / SPAN] + columns[i % SPAN]]; }

  let is_inside = top + y < p.bottom && side + x < p.pitch;
  for (var k0 = 0u; k0 < p.width; k0 += DEPTH) {
    for (var i = 0u; i < ${span}u; i++) { fetch(thread + 256u * i, matrix, top, side, k0); }
    workgroupBarrier();
    let depth = select(0u, min(DEPTH, p.width - k0), is_inside);
    for (var k = 0u; k < depth; k++) {
      let start = select(y * DEPTH + k, k * TILE + y, TRANSPOSED);
      var a: array<Number, $span>;
      var b: array<Number, $span>;
      for (var i = 0u; i < ${span}u; i++) { a[i] = lefts[start + i * STEP]; }
      for (var i = 0u; i < ${span}u; i++) { b[i] = rights[k * TILE + x + 16u * i]; }
      for (var i = 0u; i < ${area}u; i++) { c[i] = less_product(c[i], a[i / SPAN], b[i % SPAN]); }
    }
    workgroupBarrier();
  }
  for (var i = 0u; i < ${area}u; i++) { put(top + y, side + x, i, c[i]); }
}

fn put(top: u32, side: u32, i: u32, value: Number) {
  let row = top + i / SPAN * 16u;
  let column = side + i % SPAN * 16u;
  if (row < p.bottom && column < p.pitch) { m[at(row, column)] = value; }
}
"""

# A thread has one entry of the block's rows, and a workgroup has a few columns.
_SUBSTITUTE = """
const BLOCK = ${block}u;
const COLUMNS = 256u / BLOCK;
var<workgroup> triangle: array<Number, BLOCK * (BLOCK + 1u)>;
var<workgroup> solved: array<Number, 256>;

fn line(step: u32) -> u32 {
  let inside = min(step, p.width - 1u);
  return p.first + select(inside, p.width - 1u - inside, p.upward != 0u);
}

fn fetch(slot: u32) {
  triangle[slot + slot / BLOCK] = m[at(line(slot / BLOCK), line(slot % BLOCK))];
}

fn work(group: u32, thread: u32) {
  let matrix = group / p.across;
  origin = matrix * p.size * p.pitch;
  let row = thread / COLUMNS;
  let column = p.side + group % p.across * COLUMNS + thread % COLUMNS;
  let is_inside = row < p.width && column < p.pitch;
  for (var i = 0u; i < ${fetches}u; i++) { fetch(thread + 256u * i); }
  var value = Number();
  $load
  workgroupBarrier();
  for (var step = 0u; step < p.width; step++) {
    let factor = triangle[row * (BLOCK + 1u) + step];
    if (is_inside && row == step) {
      if (p.upward != 0u) { value = over(value, factor); }
      solved[thread] = value;
    }
    workgroupBarrier();
    if (is_inside && row > step) {
      value = less_product(value, factor, solved[step * COLUMNS + thread % COLUMNS]);
    }
  }
  if (is_inside) { m[at(line(row), column)] = value; }
}
"""

_LOAD = "if (is_inside) { value = m[at(line(row), column)]; }"

# Besides its own row, a thread fills the one further down that its row was exchanged with.
_LOAD_EXCHANGED = """
if (thread < p.width) { partners[thread] = pivots[matrix * p.width + thread]; }
workgroupBarrier();
let partner = partners[row];
var displaced = Number();
if (is_inside) {
  value = exchanged(row, column);
  displaced = exchanged(partner, column);
}
storageBarrier();
if (is_inside && partner >= p.width) { m[at(p.first + partner, column)] = displaced; }
"""

_EXCHANGED = """
var<workgroup> partners: array<u32, BLOCK>;

// The entry that all the exchanges bring to a row.
fn exchanged(destination: u32, column: u32) -> Number {
  var row = destination;
  for (var step = p.width; step > 0u;) {
    step--;
    let partner = partners[step];
    row = select(select(row, step, row == partner), partner, row == step);
  }
  return m[at(p.first + row, column)];
}
"""

_SUBSTITUTE_SERIALLY = """
fn line(step: u32) -> u32 { return p.size - 1u - step; }

fn work(group: u32, thread: u32) {
  let job = group * ${threads}u + thread;
  let columns = p.pitch - p.size;
  if (job / columns >= p.count) { return; }
  origin = job / columns * p.size * p.pitch;
  let column = p.size + job % columns;
  for (var step = 0u; step < p.size; step++) {
    let row = line(step);
    var value = m[at(row, column)];
    for (var k = 0u; k < step; k++) {
      value = less_product(value, m[at(row, line(k))], m[at(line(k), column)]);
    }
    m[at(row, column)] = over(value, m[at(row, row)]);
  }
}
"""


@cache
def shader(template: str, dtype: DType, **given: object) -> str:
    """A shader around the function `work`. Unless the dtype is emulated, a loop that is on one
    line and has a literal bound is written out, so that its arrays stay in registers.
    """
    source = fill(template + _ENTRY, **{"threads": THREADS, **given})
    if real_dtype(dtype) is not float64:
        source = _SHORT_LOOP.sub(
            lambda loop: " ".join(
                f"{{ let {loop[1]} = {at}u; {loop[3]} }}" for at in range(int(loop[2]))
            ),
            source,
        )
    return arithmetic(dtype) + source


class Blocks:
    """The dispatches on a routine's stack of matrices, which shaders see as `m`."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.dtype = recipe.result.dtype
        *batch, self.size, self.pitch = recipe.result.shape
        self.count = prod(batch)
        self.is_emulated = real_dtype(self.dtype) is float64
        self.block = 16 if self.is_emulated else 32
        self.term_work = term_work(self.dtype)

    def spans(self, width: int) -> list[range]:
        return [range(at, min(at + width, self.size)) for at in range(0, self.size, width)]

    def run(
        self,
        name: str,
        main: str,
        groups: int,
        work: float,
        extra: dict[str, Whole],
        /,
        **params: int,
    ) -> None:
        writes = {"m": self.recipe.result, **extra}
        params |= {"size": self.size, "pitch": self.pitch, "count": self.count}
        self.recipe.dispatch(name, main, groups, work=work, writes=writes, reads={}, **params)

    def run_serially(self, name: str, template: str, jobs: int) -> None:
        """One thread for each of the `jobs` of every matrix."""
        main = shader(template, self.dtype, threads=64)
        terms = 2 * self.size**2 * self.pitch / jobs
        self.run(
            name, main, ceil_div(self.count * jobs, 64), 64 * terms * (self.term_work + LINE), {}
        )

    def update(
        self,
        rows: range,
        side: int,
        span: range,
        *,
        adjoint: bool = False,
        multipliers: Whole | None = None,
    ) -> None:
        """`m[rows, side:] -= m[rows, span] @ m[span, side:]`.

        With `adjoint`, the left factor is `m[span, rows]^H`, and only the upper triangle matters.
        With `multipliers`, its columns are there, in room for `PANEL` to a matrix.
        """
        each = 1 if self.is_emulated else 4
        left = "conjugate(m[at(p.first + k, row)])" if adjoint else "m[at(row, p.first + k)]"
        main = shader(
            _UPDATE,
            self.dtype,
            span=each,
            area=each**2,
            left=f"multipliers[(matrix * {PANEL}u + k) * p.size + row]" if multipliers else left,
            adjoint=str(adjoint).lower(),
            transposed=str(adjoint or multipliers is not None).lower(),
        )
        extra = {"multipliers": multipliers} if multipliers else {}
        across, down = ceil_div(self.pitch - side, 16 * each), ceil_div(len(rows), 16 * each)
        place = {"top": rows.start, "bottom": rows.stop, "side": side, "across": across}
        groups = self.count * across * down
        work = (16 * each) ** 2 * (len(span) * self.term_work + 2 * entry_work(self.dtype))
        self.run(
            "update",
            main,
            groups,
            work,
            extra,
            first=span.start,
            width=len(span),
            down=down,
            **place,
        )

    def substitute(self, span: range, side: int, pivots: Whole | None = None) -> None:
        """Divide `m[span, side:]` by the upper triangle of `m[span, span]`.

        With `pivots`, exchange the rows, and divide by the lower triangle with a diagonal of ones.
        """
        block = PANEL if pivots else self.block
        main = shader(
            _SUBSTITUTE + (_EXCHANGED if pivots else ""),
            self.dtype,
            block=block,
            fetches=block**2 // THREADS,
            load=_LOAD_EXCHANGED if pivots else _LOAD,
        )
        across = ceil_div(self.pitch - side, THREADS // block)
        place = {"first": span.start, "width": len(span), "side": side, "across": across}
        extra = {"pivots": pivots} if pivots else {}
        work = THREADS * (4 * block * self.term_work + LINE)
        self.run("substitute", main, self.count * across, work, extra, upward=not pivots, **place)

    def substitute_back(self) -> None:
        """Divide the columns after the square part by its upper triangle."""
        if self.size <= MAX_SERIAL:
            self.run_serially("substitute", _SUBSTITUTE_SERIALLY, self.pitch - self.size)
            return
        for span in reversed(self.spans(self.block)):
            self.substitute(span, self.size)
            self.update(range(span.start), self.size, span)


# Each thread keeps some of the panel's rows to itself, and an exchange only renumbers them. At each
# step a row turns by one entry, so that the column to eliminate is first and the multiplier last.
_PANEL = """
const PANEL = ${panel}u;
const GONE = 0xffffffffu;
var<workgroup> winners: array<atomic<u32>, PANEL>;  // A size key, over a byte for the thread.
var<workgroup> offered: array<Number, PANEL>;
var<workgroup> offered_place: u32;
var<private> rows: array<array<Number, PANEL>, $held>;
var<private> places: array<u32, $held>;
var<private> divisor: Number;
var<private> pivot: array<Number, PANEL>;  // The rest of the pivot's row.
var<private> best: vec2u;  // The largest key among this thread's rows, and that row's place.

fn consider(i: u32) {
  let key = size_key(rows[i][0]);
  if (key > best.x) { best = vec2u(key, places[i]); }
}

fn load(i: u32, row: u32) {
  places[i] = select(GONE, row, p.first + row < p.size);
  if (places[i] == GONE) { return; }
  for (var c = 0u; c < ${panel}u; c++) { rows[i][c] = m[at(row, min(c, p.width - 1u))]; }
  consider(i);
}

fn offer(i: u32) {
  for (var c = 0u; c < ${panel}u; c++) { offered[c] = rows[i][c]; }
  offered_place = places[i];
  places[i] = GONE;
}

fn shift(i: u32, c: u32, factor: Number) {
  rows[i][c] = less_product(rows[i][c + 1u], factor, pivot[c]);
}

fn eliminate(i: u32, j: u32, partner: u32, is_zero: bool) {
  if (places[i] == GONE) { return; }
  if (places[i] == j) { places[i] = partner; }
  let factor = select(over(rows[i][0], divisor), Number(), is_zero);
  for (var c = 0u; c < ${last}u; c++) { shift(i, c, factor); }
  rows[i][$last] = factor;
  consider(i);
}

// Column by column, so that neighbouring threads write neighbouring words.
fn store(i: u32, matrix: u32) {
  if (places[i] == GONE) { return; }
  let start = matrix * p.size * ${stride}u + p.first + places[i];
  for (var c = 0u; c < ${panel}u; c++) { multipliers[start + c * p.size] = rows[i][c]; }
}

fn work(matrix: u32, thread: u32) {
  origin = matrix * p.size * p.pitch + p.first * (p.pitch + 1u);
  if (thread < PANEL) { atomicStore(&winners[thread], 0u); }
  for (var i = 0u; i < $bound; i++) { load(i, thread + ${threads}u * i); }
  storageBarrier();
  workgroupBarrier();
  for (var j = 0u; j < p.width; j++) {
    atomicMax(&winners[j], best.x | (255u - thread));
    workgroupBarrier();
    let winner = atomicLoad(&winners[j]);
    let is_zero = winner < 256u;
    if (is_zero || winner == (best.x | (255u - thread))) {
      let place = select(best.y, j, is_zero);
      for (var i = 0u; i < $bound; i++) { if (places[i] == place) { offer(i); } }
    }
    workgroupBarrier();
    let partner = offered_place;
    if (thread < p.width) { m[at(j, thread)] = offered[(thread + PANEL - j) % PANEL]; }
    if (thread == j) {
      m[at(j, j)] = select(signed_pivot(offered[0], partner != j), Number(), is_zero);
      pivots[matrix * p.width + j] = partner;
    }
    divisor = offered[0];
    let kept = p.width - 1u - j;  // The entries after these are multipliers, which must not change.
    for (var c = 0u; c < ${last}u; c++) { pivot[c] = select(Number(), offered[c + 1u], c < kept); }
    best = vec2u();
    for (var i = 0u; i < $bound; i++) { eliminate(i, j, partner, is_zero); }
  }
  for (var i = 0u; i < $bound; i++) { store(i, matrix); }
}
"""

_SIGNED_PIVOT = """
// With no right-hand side, the pivots are wanted for a determinant, whose sign an exchange flips.
fn signed_pivot(a: Number, was_exchanged: bool) -> Number {
  if (was_exchanged && p.pitch == p.size) { return minus(Number(), a); }
  return a;
}
"""

_ELIMINATE_SERIALLY = """
fn work(group: u32, thread: u32) {
  let matrix = group * ${threads}u + thread;
  if (matrix >= p.count) { return; }
  origin = matrix * p.size * p.pitch;
  for (var j = 0u; j < p.size; j++) {
    var best = vec2u(0u, j);
    for (var row = j; row < p.size; row++) {
      let key = size_key(m[at(row, j)]);
      if (key > best.x) { best = vec2u(key, row); }
    }
    if (best.x == 0u) {
      m[at(j, j)] = Number();
      continue;
    }
    for (var column = j; column < p.pitch && best.y != j; column++) {
      let rising = m[at(best.y, column)];
      m[at(best.y, column)] = m[at(j, column)];
      m[at(j, column)] = rising;
    }
    for (var row = j + 1u; row < p.size; row++) {
      let factor = over(m[at(row, j)], m[at(j, j)]);
      for (var column = j + 1u; column < p.pitch; column++) {
        m[at(row, column)] = less_product(m[at(row, column)], factor, m[at(j, column)]);
      }
    }
    m[at(j, j)] = signed_pivot(m[at(j, j)], best.y != j);
  }
}
"""

# A thread has every sixteenth entry of every sixteenth row.
_SOLVE_RESIDENT = """
var<workgroup> system: array<Number, $capacity>;
var<workgroup> factors: array<Number, $max_size>;
var<workgroup> winners: array<atomic<u32>, $max_size>;  // A size key, over a byte for the row.

fn entry(row: u32, column: u32) -> Number { return system[row * p.pitch + column]; }

// Subtract multiples of a row from some others, from a column on.
fn subtract(source: u32, top: u32, bottom: u32, side: u32, thread: u32) {
  for (var row = top + thread / 16u; row < bottom; row += 16u) {
    for (var column = side + thread % 16u; column < p.pitch; column += 16u) {
      let rest = less_product(entry(row, column), factors[row], entry(source, column));
      system[row * p.pitch + column] = rest;
    }
  }
}

fn work(matrix: u32, thread: u32) {
  origin = matrix * p.size * p.pitch;
  for (var i = thread; i < p.size * p.pitch; i += 256u) { system[i] = m[origin + i]; }
  if (thread < p.size) { atomicStore(&winners[thread], 0u); }
  for (var j = 0u; j < p.size; j++) {
    workgroupBarrier();
    let is_left = thread >= j && thread < p.size;
    if (is_left) { atomicMax(&winners[j], size_key(entry(thread, j)) | (255u - thread)); }
    workgroupBarrier();
    let winner = atomicLoad(&winners[j]);
    let partner = 255u - winner % 256u;
    let pivot = select(entry(partner, j), Number(), winner < 256u);
    if (is_left) {
      let own = entry(select(thread, j, thread == partner), j);
      factors[thread] = select(over(own, pivot), Number(), winner < 256u);
    }
    for (var column = j + 1u + thread; column < p.pitch; column += 256u) {
      let rising = entry(partner, column);
      system[partner * p.pitch + column] = entry(j, column);
      system[j * p.pitch + column] = rising;
    }
    workgroupBarrier();
    if (thread == 0u) { system[j * p.pitch + j] = signed_pivot(pivot, partner != j); }
    subtract(j, j + 1u, p.size, j + 1u, thread);
  }
  for (var left = select(0u, p.size, p.pitch > p.size); left > 0u; left--) {
    let j = left - 1u;
    workgroupBarrier();
    for (var column = p.size + thread; column < p.pitch; column += 256u) {
      system[j * p.pitch + column] = over(entry(j, column), entry(j, j));
    }
    if (thread < j) { factors[thread] = entry(thread, j); }
    workgroupBarrier();
    subtract(j, 0u, j, p.size, thread);
  }
  workgroupBarrier();
  for (var i = thread; i < p.size * p.pitch; i += 256u) { m[origin + i] = system[i]; }
}
"""

# A workgroup eliminates a diagonal block together with one more block of the same rows, and stores
# only that one. As many workgroups read each diagonal block, a last dispatch stores those.
_CHOLESKY_ROWS = """
const BLOCK = ${block}u;
const WIDE = 2u * BLOCK;
const BANDS = 256u / WIDE;  // A thread has a column's entries in rows so far apart.
var<workgroup> finished: array<Number, BLOCK * WIDE>;  // Each is yet to be divided by its root.
var<private> entries: array<Number, $each>;
var<private> band: u32;
var<private> lane: u32;

fn load(i: u32, first: u32, column: u32) {
  let row = first + band + BANDS * i;
  if (row <= column && column < p.size) { entries[i] = m[at(row, column)]; }
}

fn publish(i: u32, j: u32) {
  if (band + BANDS * i == j) { finished[j * WIDE + lane] = entries[i]; }
}

fn reduce(i: u32, j: u32, ratio: Number) {
  entries[i] = less_product(entries[i], conjugate(finished[j * WIDE + band + BANDS * i]), ratio);
}

fn work(group: u32, thread: u32) {
  origin = group / p.across * p.size * p.pitch;
  band = thread / WIDE;
  lane = thread % WIDE;
  let offset = group % p.across * BLOCK;
  let first = select(p.first, offset, p.is_last != 0u);
  let beside = select(first + offset + lane, p.size, p.is_last != 0u);
  let column = select(first + lane, beside, lane >= BLOCK);
  let height = min(BLOCK, p.size - first);
  for (var i = 0u; i < ${each}u; i++) { load(i, first, column); }
  storageBarrier();
  for (var j = 0u; j < height; j++) {
    for (var i = 0u; i < ${each}u; i++) { publish(i, j); }
    workgroupBarrier();
    let ratio = over(finished[j * WIDE + lane], real_only(finished[j * WIDE + j]));
    for (var i = 0u; i < ${each}u; i++) { reduce(i, j, ratio); }
  }
  if (column >= p.size || (lane < BLOCK) != (p.is_last != 0u)) { return; }
  for (var row = band; row < min(height, lane + 1u); row += BANDS) {
    let root = positive_root(finished[row * WIDE + row]);
    m[at(first + row, column)] = select(over(finished[row * WIDE + lane], root), root, lane == row);
  }
}
"""

_CHOLESKY_SERIALLY = """
fn work(group: u32, thread: u32) {
  let matrix = group * ${threads}u + thread;
  if (matrix >= p.count) { return; }
  origin = matrix * p.size * p.pitch;
  for (var row = 0u; row < p.size; row++) {
    var root = Number();
    for (var column = row; column < p.size; column++) {
      var value = m[at(row, column)];
      for (var k = 0u; k < row; k++) {
        value = less_product(value, conjugate(m[at(k, row)]), m[at(k, column)]);
      }
      if (column == row) { root = positive_root(value); }
      m[at(row, column)] = select(over(value, root), root, column == row);
    }
  }
}
"""


def _solve(recipe: Recipe) -> None:
    """Eliminate, and then substitute into the right-hand sides, if there are any."""
    blocks = Blocks(recipe)
    size, pitch, capacity = blocks.size, blocks.pitch, RESIDENT_BYTES // blocks.dtype.itemsize
    if size <= MAX_SERIAL and pitch <= 4 * MAX_SERIAL:
        blocks.run_serially("eliminate", _ELIMINATE_SERIALLY + _SIGNED_PIVOT, 1)
    elif size * pitch <= capacity:
        template = _SOLVE_RESIDENT + _SIGNED_PIVOT
        main = shader(template, blocks.dtype, capacity=capacity, max_size=isqrt(capacity))
        work = size * (size * pitch + 8 * THREADS) * 4 * blocks.term_work
        blocks.run("solve", main, blocks.count, work, {})
        return
    else:
        _eliminate_by_panels(blocks)
    if pitch > size:
        blocks.substitute_back()


def _eliminate_by_panels(blocks: Blocks) -> None:
    recipe, size, count, dtype = blocks.recipe, blocks.size, blocks.count, blocks.dtype
    pivots = recipe.scratch(uint32, count * PANEL)
    multipliers = recipe.scratch(dtype, count * PANEL * size)
    threads = PANEL_THREADS if size > 64 else 64
    span = range(0)
    while (first := span.stop) < size:
        needed = ceil_div(size - first, threads)
        held = 1 if size <= threads else max(MIN_HELD, 1 << (needed - 1).bit_length())
        column_bytes = held * dtype.itemsize
        fits_registers = not blocks.is_emulated and MIN_NARROWED * column_bytes <= REGISTER_BYTES
        width = min(PANEL, (REGISTER_BYTES if fits_registers else PRIVATE_BYTES) // column_bytes)
        main = shader(
            _PANEL + _SIGNED_PIVOT,
            dtype,
            threads=threads,
            panel=width,
            last=width - 1,
            stride=PANEL,
            held=held,
            bound=f"{held}u" if fits_registers else "p.held",
        )
        span = range(first, min(first + width, size))
        extra = {"pivots": pivots, "multipliers": multipliers}
        work = threads * held * width * (2 * width * blocks.term_work + LINE)
        blocks.run("panel", main, count, work, extra, first=first, width=len(span), held=needed)
        blocks.substitute(span, span.stop, pivots)
        blocks.update(range(span.stop, size), span.stop, span, multipliers=multipliers)


def _cholesky(recipe: Recipe) -> None:
    blocks = Blocks(recipe)
    if blocks.size <= MAX_SERIAL:
        blocks.run_serially("cholesky", _CHOLESKY_SERIALLY, 1)
        return
    main = shader(
        _CHOLESKY_ROWS, blocks.dtype, block=blocks.block, each=2 * blocks.block**2 // THREADS
    )

    def finish(first: int, across: int, is_last: bool) -> None:
        groups, work = blocks.count * across, 8 * blocks.block**3 * blocks.term_work
        blocks.run("cholesky", main, groups, work, {}, first=first, across=across, is_last=is_last)

    spans = blocks.spans(blocks.block)
    for done, span in enumerate(spans, 1):
        finish(span.start, len(spans) - done, False)
        blocks.update(range(span.stop, blocks.size), span.stop, span, adjoint=True)
    finish(0, len(spans), True)


RECIPES: Recipes = {ELIMINATE: _solve, SOLVE: _solve, CHOLESKY: _cholesky}
