"""LU with partial pivoting, and Cholesky.

Both walk down the diagonal, finishing a block of rows and subtracting a product from the rest.
Tiny matrices take a thread each.
"""

from pyweb_tensor._src.backends.webgpu.codegen.recipe import Recipe
from pyweb_tensor._src.backends.webgpu.codegen.routines.blocks import (
    MAX_SERIAL,
    PANEL,
    THREADS,
    Blocks,
    shader,
)
from pyweb_tensor._src.compiler.work import LINE
from pyweb_tensor._src.graph.dtypes import uint32
from pyweb_tensor._src.graph.primitives.linalg import CHOLESKY, ELIMINATE, SOLVE
from pyweb_tensor._src.graph.sizes import ceil_div

MIN_HELD = 8  # Rows for each thread, so that one shader serves many sizes.
REGISTER_BYTES = 512  # A thread's rows stay in registers up to this size.
MIN_NARROWED = 4  # Below this width, the extra products cost more than registers save.
PRIVATE_BYTES = 4096  # Half of what WGSL promises a thread.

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


def _eliminate(recipe: Recipe) -> None:
    blocks = Blocks(recipe)
    size, count, dtype = blocks.size, blocks.count, blocks.dtype
    if size <= MAX_SERIAL and blocks.pitch <= 4 * MAX_SERIAL:
        blocks.run_serially("eliminate", _ELIMINATE_SERIALLY + _SIGNED_PIVOT, 1)
        return
    pivots = recipe.scratch(uint32, count * PANEL)
    multipliers = recipe.scratch(dtype, count * PANEL * size)
    threads = THREADS if size > 64 else 64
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


def _solve(recipe: Recipe) -> None:
    _eliminate(recipe)
    Blocks(recipe).substitute_back()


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


RECIPES = {ELIMINATE: _eliminate, SOLVE: _solve, CHOLESKY: _cholesky}
