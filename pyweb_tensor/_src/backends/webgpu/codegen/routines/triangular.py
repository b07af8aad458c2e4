"""Back substitution alone, and an LU that keeps its factors and picks LAPACK's pivots."""

from pyweb_tensor._src.backends.webgpu.codegen.routines.factors import (
    PANEL,
    THREADS,
    Blocks,
    shader,
)
from pyweb_tensor._src.backends.webgpu.codegen.routines.recipe import Recipe, Recipes
from pyweb_tensor._src.compiler.work import LINE
from pyweb_tensor._src.graph.dtypes import complex64, complex128, float32, float64, uint32
from pyweb_tensor._src.graph.primitives.triangular import LU, SUBSTITUTE

# The bits of `|real| + |imaginary|`, high word first, and a row's number as a `Number`.
_KEYS = {
    float32: ("vec2u(f32_magnitude(a), 0u)", "f32(row)"),
    float64: ("abs_f64(a).yx", "f64_from_f32(f32(row))"),
    complex64: ("vec2u(f32_magnitude(abs(a.x) + abs(a.y)), 0u)", "Number(f32(row), 0.0)"),
    complex128: (
        "add_f64(abs_f64(a.xy), abs_f64(a.zw)).yx",
        "Number(f64_from_f32(f32(row)), Real())",
    ),
}

# One workgroup factors a few columns, and swaps the rows up to there. Of equal candidates for a
# pivot the first wins: the threads agree on the high word, then on the low one, then on the row.
_PANEL = """
var<workgroup> votes: array<atomic<u32>, 3 * $widest>;
var<workgroup> pivot_row: array<Number, $widest>;

fn key(a: Number) -> vec2u { return $key; }
fn numbered(row: u32) -> Number { return $numbered; }

fn better(best: vec3u, a: Number, row: u32) -> vec3u {
  let own = key(a);
  return select(best, vec3u(own, ~row), own.x > best.x || (own.x == best.x && own.y > best.y));
}

fn work(matrix: u32, thread: u32) {
  origin = matrix * p.size * p.pitch;
  let rows = p.size - 1u;
  if (thread < 3u * p.width) { atomicStore(&votes[thread], 0u); }
  var best = vec3u();
  for (var row = p.first + thread; row < rows; row += 256u) {
    best = better(best, m[at(row, p.first)], row);
  }
  workgroupBarrier();
  for (var step = 0u; step < p.width; step++) {
    let j = p.first + step;
    let vote = 3u * step;
    atomicMax(&votes[vote], best.x);
    storageBarrier();
    workgroupBarrier();
    let is_leading = best.x == atomicLoad(&votes[vote]);
    if (is_leading) { atomicMax(&votes[vote + 1u], best.y); }
    workgroupBarrier();
    if (is_leading && best.y == atomicLoad(&votes[vote + 1u])) {
      atomicMax(&votes[vote + 2u], best.z);
    }
    workgroupBarrier();
    let winner = atomicLoad(&votes[vote + 2u]);
    let partner = select(~winner, j, winner == 0u || p.swaps == 0u);
    for (var column = p.first + thread; column < p.stop; column += 256u) {
      let rising = m[at(partner, column)];
      m[at(partner, column)] = m[at(j, column)];
      m[at(j, column)] = rising;
      pivot_row[column - p.first] = rising;
    }
    if (thread == 255u) {
      m[at(rows, j)] = numbered(partner);
      pivots[matrix * p.width + step] = partner - p.first;
    }
    storageBarrier();
    workgroupBarrier();
    let corner = pivot_row[step];
    best = vec3u();
    for (var row = j + 1u + thread; row < rows; row += 256u) {
      var entries: array<Number, $widest>;
      let last = p.stop - 1u;
      for (var c = 0u; c < ${widest}u; c++) { entries[c] = m[at(row, min(j + c, last))]; }
      let factor = select(over(entries[0], corner), entries[0], size_key(corner) == 0u);
      m[at(row, j)] = factor;
      for (var c = 0u; c < ${widest}u; c++) { reduce(row, step + c, c, entries[c], factor); }
      if (j < last) { best = better(best, m[at(row, j + 1u)], row); }
    }
  }
  storageBarrier();
  for (var column = thread; column < p.first; column += 256u) {
    for (var step = 0u; step < p.width; step++) {
      let other = at(p.first + pivots[matrix * p.width + step], column);
      let rising = m[other];
      m[other] = m[at(p.first + step, column)];
      m[at(p.first + step, column)] = rising;
    }
  }
}

fn reduce(row: u32, place: u32, after: u32, entry: Number, factor: Number) {
  if (after > 0u && p.first + place < p.stop) {
    m[at(row, p.first + place)] = less_product(entry, factor, pivot_row[place]);
  }
}
"""


def _factor(recipe: Recipe) -> None:
    blocks = Blocks(recipe)
    rows, steps = blocks.size - 1, min(blocks.size - 1, blocks.pitch)
    pivots = recipe.scratch(uint32, blocks.count * PANEL)
    key, numbered = _KEYS[blocks.dtype]
    main = shader(_PANEL, blocks.dtype, key=key, numbered=numbered, widest=PANEL)
    for first in range(0, steps, PANEL):
        span = range(first, min(first + PANEL, steps))
        work = max(rows, THREADS) * PANEL * len(span) * (blocks.term_work + LINE)
        place = {"first": first, "width": len(span), "stop": span.stop, "swaps": recipe.arg}
        blocks.run("lu panel", main, blocks.count, work, {"pivots": pivots}, **place)
        blocks.substitute(span, span.stop, pivots)
        blocks.update(range(span.stop, rows), span.stop, span)


RECIPES: Recipes = {LU: _factor, SUBSTITUTE: lambda recipe: Blocks(recipe).substitute_back()}
