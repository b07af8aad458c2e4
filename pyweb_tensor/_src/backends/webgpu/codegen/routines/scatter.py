"""Writing and accumulating at computed positions. No thread ever waits for another."""

from pyweb_tensor._src.backends.shader_lib.text import fill, wgsl_type
from pyweb_tensor._src.backends.webgpu.codegen.routines.recipe import Recipe, Typed
from pyweb_tensor._src.backends.webgpu.codegen.routines.scan import THREADS, with_combine
from pyweb_tensor._src.compiler.work import SCATTERED, arithmetic
from pyweb_tensor._src.graph.dtypes import int32, uint32
from pyweb_tensor._src.graph.primitives.elementwise import ADD, MAXIMUM, MINIMUM
from pyweb_tensor._src.graph.primitives.reductions import MAX, MIN, SUM
from pyweb_tensor._src.graph.primitives.routines import (
    ACCUMULATE_ATOMIC,
    ACCUMULATE_SORTED,
    SCATTER,
)
from pyweb_tensor._src.graph.sizes import ceil_div

ATOMIC_RUN = 32
SORTED_RUN = 16
_ATOMICS = {ADD: ("atomicAdd", SUM), MAXIMUM: ("atomicMax", MAX), MINIMUM: ("atomicMin", MIN)}
_WORDS = {4: "u32", 8: "vec2u", 16: "vec4u"}

_EACH_POSITION = """
@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let at = group_number(id) * 256u + thread;
  if (at >= p.count) { return; }
  let entry = at / p.width;
  let row = u32(positions[entry]);
  if (row >= p.size) { return; }
  let to = row * p.width + at % p.width;
  $body
}
"""
# The first round clears only the entries that the second will use, so its cost is not the base's.
_ELECT = """
if (p.clears != 0u) { atomicStore(&winners[to], 0u); } else { atomicMax(&winners[to], at); }
"""
_LOSERS_LEAVE = "if (p.is_contested != 0u && winners[row] != entry) { return; }\n"
_WRITE = "result[to] = values[at * p.step];"
_WRITE_PACKED = """
let mask = (1u << p.bits) - 1u;
let per_word = 32u / p.bits;
let field = (values[at * p.step / per_word] >> (at * p.step % per_word * p.bits)) & mask;
let shift = to % per_word * p.bits;
atomicAnd(&result[to / per_word], (field << shift) | ~(mask << shift));
atomicOr(&result[to / per_word], field << shift);
"""

# A workgroup first gathers what it can in a table of its own. Where positions compete for a slot,
# the more frequent one is the likelier to get it, so a crowded bin takes few global atomics.
_ATOMIC = """
const SLOTS = 2048u;
var<workgroup> owners: array<atomic<u32>, SLOTS>;
var<workgroup> partials: array<atomic<$type>, SLOTS>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_number(id);
  if (group >= p.groups) { return; }
  let first = group * p.run + thread;
  let end = min((group + 1u) * p.run, p.count);
  for (var slot = thread; slot < SLOTS; slot += 256u) { atomicStore(&partials[slot], $identity); }
  for (var at = first; at < end; at += 256u) {
    let to = u32(positions[at]);
    if (to < p.size) { atomicStore(&owners[to % SLOTS], to); }
  }
  workgroupBarrier();
  for (var at = first; at < end; at += 256u) {
    let to = u32(positions[at]);
    if (to >= p.size) { continue; }
    if (atomicLoad(&owners[to % SLOTS]) == to) {
      $atomic(&partials[to % SLOTS], values[at * p.step]);
    } else {
      $atomic(&result[to], values[at * p.step]);
    }
  }
  workgroupBarrier();
  for (var slot = thread; slot < SLOTS; slot += 256u) {
    let partial = atomicLoad(&partials[slot]);
    if (partial != $identity) { $atomic(&result[atomicLoad(&owners[slot])], partial); }
  }
}
"""

# A thread reduces one column of a run of entries. It applies each stretch of one position that ends
# inside the run, which no other thread can have too, and passes its last on to the next round.
_SORTED = """
fn deposit(row: i32, column: u32, value: T) {
  let to = u32(row) * p.width + column;
  if (u32(row) < p.size) { result[to] = combine(result[to], value); }
}

fn entry_at(at: u32) -> u32 {
  if (p.is_sorted != 0u) { return at; }
  return u32(order[at]);
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let job = group_number(id) * 256u + thread;
  let column = job % p.width;
  let first = job / p.width * p.run;
  if (first >= p.count) { return; }
  var row = positions[entry_at(first)];
  var total = values[(entry_at(first) * p.width + column) * p.step];
  for (var at = first + 1u; at < min(first + p.run, p.count); at++) {
    let entry = entry_at(at);
    let value = values[(entry * p.width + column) * p.step];
    if (positions[entry] == row) {
      total = combine(total, value);
    } else {
      deposit(row, column, total);
      row = positions[entry];
      total = value;
    }
  }
  if (p.count <= p.run) { deposit(row, column, total); }
  if (column == 0u) { next_positions[job / p.width] = row; }
  next_values[job] = total;
}
"""


def _scatter(recipe: Recipe) -> None:
    base, positions, values = recipe.sources
    are_distinct, width = recipe.arg
    rows, itemsize = base.size // width, base.dtype.itemsize
    is_contested = not are_distinct and values.size > 1 and positions.size > 1
    winners = recipe.scratch(uint32, rows) if is_contested else positions
    for clears in (True, False) if is_contested else ():
        recipe.dispatch(
            "scatter election",
            fill(_EACH_POSITION, body=_ELECT),
            ceil_div(positions.size, THREADS),
            work=THREADS * SCATTERED * 3,
            writes={"winners": Typed(winners, "atomic<u32>")},
            reads={"positions": positions},
            count=positions.size,
            size=rows,
            width=1,
            clears=clears,
        )
    recipe.dispatch(
        "scatter",
        fill(_EACH_POSITION, body=_LOSERS_LEAVE + (_WRITE if itemsize >= 4 else _WRITE_PACKED)),
        ceil_div(positions.size * width, THREADS),
        work=THREADS * SCATTERED * (3 if itemsize >= 4 else 5),
        writes={"result": Typed(base, _WORDS.get(itemsize, "atomic<u32>"))},
        reads={
            "positions": positions,
            "values": Typed(values, _WORDS.get(itemsize, "u32")),
            "winners": Typed(winners, "u32"),
        },
        count=positions.size * width,
        size=rows,
        width=width,
        step=values.size > 1,
        bits=8 * itemsize,
        is_contested=is_contested,
    )


def _accumulate_atomic(recipe: Recipe) -> None:
    base, positions, values = recipe.sources
    atomic, reduction = _ATOMICS[recipe.arg]
    element = wgsl_type(base.dtype)
    identity = reduction.identity[base.dtype._compute_type]
    recipe.dispatch(
        "accumulate",
        fill(_ATOMIC, type=element, atomic=atomic, identity=identity),
        ceil_div(positions.size, THREADS * ATOMIC_RUN),
        work=THREADS * ATOMIC_RUN * SCATTERED,
        writes={"result": Typed(base, f"atomic<{element}>")},
        reads={"positions": positions, "values": values},
        count=positions.size,
        size=base.size,
        step=values.size > 1,
        run=THREADS * ATOMIC_RUN,
    )


def _accumulate_sorted(recipe: Recipe) -> None:
    base, positions, values, order = recipe.sources
    combine, width = recipe.arg
    is_sorted = False
    while True:
        runs = ceil_div(positions.size, SORTED_RUN)
        next_positions = recipe.scratch(int32, runs)
        next_values = recipe.scratch(base.dtype, runs * width)
        recipe.dispatch(
            "accumulate",
            with_combine(_SORTED, combine, base.dtype),
            ceil_div(runs * width, THREADS),
            work=THREADS * SORTED_RUN * (2 * SCATTERED + arithmetic(combine, base.dtype)),
            writes={"result": base, "next_positions": next_positions, "next_values": next_values},
            reads={"positions": positions, "values": values, "order": order},
            count=positions.size,
            size=base.size // width,
            width=width,
            step=values.size > 1,
            run=SORTED_RUN,
            is_sorted=is_sorted,
        )
        if runs == 1:
            return
        positions, values, is_sorted = next_positions, next_values, True


RECIPES = {
    SCATTER: _scatter,
    ACCUMULATE_ATOMIC: _accumulate_atomic,
    ACCUMULATE_SORTED: _accumulate_sorted,
}
