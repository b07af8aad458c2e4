"""Writing and accumulating at computed positions. No thread ever waits for another."""

from collections.abc import Mapping

from pyweb_tensor._src.backends.shader_lib.text import fill, wgsl_type
from pyweb_tensor._src.backends.webgpu.codegen.routines.recipe import Recipe, Typed
from pyweb_tensor._src.backends.webgpu.codegen.routines.scan import THREADS, with_combine
from pyweb_tensor._src.compiler.ir import Whole
from pyweb_tensor._src.compiler.work import SCATTERED, arithmetic
from pyweb_tensor._src.graph.dtypes import float32, int32, uint32
from pyweb_tensor._src.graph.primitives.elementwise import ADD, MAXIMUM, MINIMUM
from pyweb_tensor._src.graph.primitives.reductions import MAX, MIN, SUM
from pyweb_tensor._src.graph.primitives.routines import (
    ACCUMULATE_ATOMIC,
    ACCUMULATE_SORTED,
    ADD_FIXED_POINT,
    SCATTER,
)
from pyweb_tensor._src.graph.sizes import ceil_div

ATOMIC_RUN = 32
BUSY_GROUPS = 1024  # Threads take shorter runs until there are so many workgroups.
SORTED_RUN = 16
_ATOMICS = {ADD: ("atomicAdd", SUM), MAXIMUM: ("atomicMax", MAX), MINIMUM: ("atomicMin", MIN)}
_ATOMIC = "atomic<u32>"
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
# Where most rows are written, each fetches its winner, which spares two passes at random places.
_NOMINATE = "atomicMax(&winners[to], at + 1u);"
_FETCH_WINNER = """\
let winner = winners[at / p.width];
if (winner != 0u) { result[at] = values[(winner - 1u) * p.width + at % p.width]; }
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
_THROUGH_TABLE = """
var<workgroup> owners: array<atomic<u32>, SLOTS>;

// The element that a value goes to. It is beyond the base if the position is.
fn destination(at: u32) -> u32 {
  if (p.width == 1u) { return u32(positions[at]); }
  return min(u32(positions[at / p.width]), p.size / p.width) * p.width + at % p.width;
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_number(id);
  if (group >= p.groups) { return; }
  let first = group * p.run + thread;
  let end = min((group + 1u) * p.run, p.count);
  for (var slot = thread; slot < SLOTS; slot += 256u) { clear_slot(slot); }
  for (var at = first; at < end; at += 256u) {
    let to = destination(at);
    if (to < p.size) { atomicStore(&owners[to % SLOTS], to); }
  }
  workgroupBarrier();
  for (var at = first; at < end; at += 256u) {
    let to = destination(at);
    if (to >= p.size) { continue; }
    let amount = amount_of(at * p.step, to);
    if (atomicLoad(&owners[to % SLOTS]) == to) {
      into_slot(to % SLOTS, amount);
    } else {
      into_result(to, amount);
    }
  }
  workgroupBarrier();
  for (var slot = thread; slot < SLOTS; slot += 256u) {
    into_result(atomicLoad(&owners[slot]), slot_total(slot));
  }
}
"""

_ONE_WORD = """
const SLOTS = 2048u;
var<workgroup> partials: array<atomic<$type>, SLOTS>;

fn amount_of(at: u32, to: u32) -> $type { return $amount; }
fn clear_slot(slot: u32) { atomicStore(&partials[slot], $identity); }
fn into_slot(slot: u32, amount: $type) { $atomic(&partials[slot], amount); }
fn slot_total(slot: u32) -> $type { return atomicLoad(&partials[slot]); }
fn into_result(to: u32, amount: $type) {
  if (amount != $identity) { $atomic(&result[to], amount); }
}
"""

# Whoever makes the low word wrap adds the carry, so the sum is exact in any order.
_TWO_WORDS = """
const SLOTS = 1024u;
var<workgroup> partials: array<atomic<u32>, 2u * SLOTS>;

fn clear_slot(slot: u32) {
  atomicStore(&partials[slot], 0u);
  atomicStore(&partials[slot + SLOTS], 0u);
}

fn into_slot(slot: u32, amount: vec2u) {
  let carry = u32(atomicAdd(&partials[slot], amount.x) > ~amount.x);
  atomicAdd(&partials[slot + SLOTS], amount.y + carry);
}

fn slot_total(slot: u32) -> vec2u {
  return vec2u(atomicLoad(&partials[slot]), atomicLoad(&partials[slot + SLOTS]));
}

fn into_result(to: u32, amount: vec2u) {
  if (u64_is_zero(amount)) { return; }
  let high = amount.y + u32(atomicAdd(&$low, amount.x) > ~amount.x);
  if (high != 0u) { atomicAdd(&$high, high); }
}
"""
_INTEGER_AMOUNT = "fn amount_of(at: u32, to: u32) -> vec2u { return values[at]; }"

# An element's scale is the largest of its values' scales: their exponent fields, plus two. That of
# -0 is 1, and an element with no values has 0. The largest value gets `24 + p.spare` bits, and the
# others are rounded to the same unit. Beside infinity or NaN, the two words count each sign of it.
_SCALES = """
const NOT_FINITE = 257u;

fn scale_of(x: f32) -> u32 {
  return (f32_magnitude(x) >> 23u) + 2u - u32(bitcast<u32>(x) == F32_SIGN);
}

fn unit_exponent(scale: u32) -> i32 { return max(i32(scale) - 2, 1) - 150; }
"""

_FLOAT_AMOUNT = """
fn amount_of(at: u32, to: u32) -> vec2u {
  let x = values[at];
  let scale = scales[to];
  if (scale == NOT_FINITE) {
    let signs = vec2(!signbit_f32(x), signbit_f32(x)) | vec2(is_nan(x));
    return vec2u(signs) * u32(scale_of(x) == NOT_FINITE);
  }
  let significand = select(f32_magnitude(x), f32_significand(x), scale_of(x) > 2u);
  let shift = unit_exponent(scale_of(x)) - unit_exponent(scale) + i32(p.spare);
  let doubled = u64_scaled(vec2u(significand, 0u), shift + 1);
  return u64_negated_if(u64_right(add_u64(doubled, vec2u(1u, 0u)), 1u), signbit_f32(x));
}
"""

_EACH_ELEMENT = """
@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let at = group_number(id) * 256u + thread;
  if (at >= p.size) { return; }
  $body
}
"""
_CLEAR = "scales[at] = 0u; lows[at] = 0u; highs[at] = 0u;"
_ADD_TOTALS = """\
let scale = scales[at];
if (scale == 0u) { return; }
let total = vec2u(lows[at], highs[at]);
let exact = extended_scaled(extended_from_i64(total), unit_exponent(scale) - i32(p.spare));
var bits = select(extended_f32_bits(exact, false), F32_SIGN, scale == 1u);
if (scale == NOT_FINITE) {
  bits = select(select(F32_NAN, F32_INF, total.y == 0u), F32_INF | F32_SIGN, total.x == 0u);
}
result[at] = add_f32(result[at], from_bits(bits));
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
    if is_contested and itemsize >= 4 and rows <= 2 * positions.size:
        _scatter_densely(recipe, winners, width)
        return
    for clears in (True, False) if is_contested else ():
        recipe.dispatch(
            "scatter election",
            fill(_EACH_POSITION, body=_ELECT),
            ceil_div(positions.size, THREADS),
            work=THREADS * SCATTERED * 3,
            writes={"winners": Typed(winners, _ATOMIC)},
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
        writes={"result": Typed(base, _WORDS.get(itemsize, _ATOMIC))},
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


def _scatter_densely(recipe: Recipe, winners: Whole, width: int) -> None:
    base, positions, values = recipe.sources
    element = _WORDS[base.dtype.itemsize]
    _each_element(recipe, "clear winners", "winners[at] = 0u;", {"winners": winners})
    recipe.dispatch(
        "scatter election",
        fill(_EACH_POSITION, body=_NOMINATE),
        ceil_div(positions.size, THREADS),
        work=THREADS * SCATTERED * 3,
        writes={"winners": Typed(winners, _ATOMIC)},
        reads={"positions": positions},
        count=positions.size,
        size=winners.size,
        width=1,
    )
    reads: dict[str, Whole | Typed] = {"winners": winners, "values": Typed(values, element)}
    _each_element(
        recipe, "scatter", _FETCH_WINNER, {"result": Typed(base, element)}, reads, width=width
    )


def _each_element(
    recipe: Recipe,
    name: str,
    body: str,
    writes: Mapping[str, Whole | Typed],
    reads: Mapping[str, Whole | Typed] | None = None,
    **params: int,
) -> None:
    """A thread for each element of the arrays that are written."""
    first = next(iter(writes.values()))
    size = (first.array if isinstance(first, Typed) else first).size
    main, groups = _SCALES + fill(_EACH_ELEMENT, body=body), ceil_div(size, THREADS)
    work = THREADS * SCATTERED
    recipe.dispatch(name, main, groups, work=work, writes=writes, reads=reads, size=size, **params)


def _through_table(
    recipe: Recipe,
    functions: str,
    width: int,
    writes: dict[str, Typed],
    reads: dict[str, Whole] | None = None,
    **params: int,
) -> None:
    base, positions, values = recipe.sources
    count = positions.size * width
    run = THREADS * min(ceil_div(count, THREADS * BUSY_GROUPS), ATOMIC_RUN)
    recipe.dispatch(
        "accumulate",
        functions + _THROUGH_TABLE,
        ceil_div(count, run),
        work=run * SCATTERED * 2,
        writes=writes,
        reads={"positions": positions, "values": values, **(reads or {})},
        count=count,
        size=base.size,
        width=width,
        step=values.size > 1,
        run=run,
        **params,
    )


def _accumulate_atomic(recipe: Recipe) -> None:
    base = recipe.result
    atomic, reduction = _ATOMICS[recipe.arg]
    element = wgsl_type(base.dtype)
    identity = reduction.identity[base.dtype._compute_type]
    functions = fill(_ONE_WORD, type=element, atomic=atomic, identity=identity, amount="values[at]")
    _through_table(recipe, functions, 1, {"result": Typed(base, f"atomic<{element}>")})


def _add_fixed_point(recipe: Recipe) -> None:
    (base, positions, _), (_, width) = recipe.sources, recipe.arg
    if base.dtype is not float32:
        functions = fill(_TWO_WORDS, low="result[2u * to]", high="result[2u * to + 1u]")
        _through_table(recipe, functions + _INTEGER_AMOUNT, width, {"result": Typed(base, _ATOMIC)})
        return
    sums = {name: recipe.scratch(uint32, base.size) for name in ("scales", "lows", "highs")}
    spare = 63 - 24 - positions.size.bit_length()  # So that no sum overflows.
    _each_element(recipe, "clear sums", _CLEAR, sums)
    largest = fill(
        _ONE_WORD, type="u32", atomic="atomicMax", identity="0u", amount="scale_of(values[at])"
    )
    _through_table(recipe, _SCALES + largest, width, {"result": Typed(sums["scales"], _ATOMIC)})
    functions = _SCALES + _FLOAT_AMOUNT + fill(_TWO_WORDS, low="lows[to]", high="highs[to]")
    words = {name: Typed(sums[name], _ATOMIC) for name in ("lows", "highs")}
    _through_table(recipe, functions, width, words, {"scales": sums["scales"]}, spare=spare)
    _each_element(recipe, "add sums", _ADD_TOTALS, {"result": base}, sums, spare=spare)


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
    ADD_FIXED_POINT: _add_fixed_point,
    ACCUMULATE_SORTED: _accumulate_sorted,
}
