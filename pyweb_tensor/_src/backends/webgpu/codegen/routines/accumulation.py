"""Accumulating at computed positions, to the same bits on every run.

Integers take atomics, whose order does not matter. So does float32: its extremes as keys, and its
sums in fixed point. A few values are combined in their order, and anything else is sorted first.
"""

from pyweb_tensor._src.backends.shader_lib.text import fill, wgsl_type
from pyweb_tensor._src.backends.webgpu.codegen.routines.recipe import Recipe, Recipes, Typed
from pyweb_tensor._src.backends.webgpu.codegen.routines.scan import THREADS, with_combine
from pyweb_tensor._src.backends.webgpu.codegen.routines.scatter import ATOMIC_WORD, each_element
from pyweb_tensor._src.compiler.ir import Whole
from pyweb_tensor._src.compiler.work import SCATTERED, arithmetic
from pyweb_tensor._src.graph.dtypes import float32, int32, uint32
from pyweb_tensor._src.graph.primitives.elementwise import ADD, MAXIMUM, MINIMUM
from pyweb_tensor._src.graph.primitives.reductions import MAX, MIN, SUM
from pyweb_tensor._src.graph.primitives.routines import (
    ACCUMULATE_ATOMIC,
    ACCUMULATE_SORTED,
    ACCUMULATE_UNSORTED,
    FEW_POSITIONS,
)
from pyweb_tensor._src.graph.sizes import ceil_div

ATOMIC_RUN = 32
BUSY_GROUPS = 1024  # Threads take shorter runs until there are so many workgroups.
SORTED_RUN = 16
_ATOMICS = {ADD: ("atomicAdd", SUM), MAXIMUM: ("atomicMax", MAX), MINIMUM: ("atomicMin", MIN)}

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
    let signs = vec2u(u32(!signbit_f32(x) || is_nan(x)), u32(signbit_f32(x) || is_nan(x)));
    return signs * u32(scale_of(x) == NOT_FINITE);
  }
  let significand = select(f32_magnitude(x), f32_significand(x), scale_of(x) > 2u);
  let shift = unit_exponent(scale_of(x)) - unit_exponent(scale) + i32(p.spare);
  let doubled = u64_scaled(vec2u(significand, 0u), shift + 1);
  return u64_negated_if(u64_right(add_u64(doubled, vec2u(1u, 0u)), 1u), signbit_f32(x));
}
"""

# The extreme that is wanted has the largest key, unless there is a NaN. No value has the key 0.
_KEYS = """
fn key_of(x: f32) -> u32 {
  let bits = bitcast<u32>(x) ^ p.flip;
  return select(select(bits | F32_SIGN, ~bits, bits >= F32_SIGN), ~0u, is_nan(x));
}

fn value_of(key: u32) -> f32 {
  return from_bits(select(~key, key ^ F32_SIGN, key >= F32_SIGN) ^ p.flip);
}
"""
_TAKE_EXTREMES = "if (keys[at] != 0u) { result[at] = combine(result[at], value_of(keys[at])); }"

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

# Of the threads of the entries with one position, that of the first combines them all. It does so
# in stretches, which keeps a sum's error low.
_FEW = """
@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let job = group_number(id) * 256u + thread;
  let own = job / p.width;
  let column = job % p.width;
  if (own >= p.count) { return; }
  let row = positions[own / 4u][own % 4u];
  if (u32(row) >= p.size) { return; }
  var total = result[u32(row) * p.width + column];
  var stretch = values[job * p.step];
  var taken = 1u;
  for (var quad = 0u; 4u * quad < p.count; quad++) {
    let are_same = positions[quad] == vec4(row);
    if (!any(are_same)) { continue; }
    for (var entry = 4u * quad; entry < min(4u * quad + 4u, p.count); entry++) {
      if (!are_same[entry % 4u] || entry == own) { continue; }
      if (entry < own) { return; }
      let value = values[(entry * p.width + column) * p.step];
      if (taken % 32u == 0u) {
        total = combine(total, stretch);
        stretch = value;
      } else {
        stretch = combine(stretch, value);
      }
      taken++;
    }
  }
  result[u32(row) * p.width + column] = combine(total, stretch);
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


def _accumulate_unsorted(recipe: Recipe) -> None:
    (base, positions, values), (combine, width) = recipe.sources, recipe.arg
    if positions.size <= FEW_POSITIONS:
        recipe.dispatch(
            "accumulate",
            with_combine(_FEW, combine, base.dtype),
            ceil_div(positions.size * width, THREADS),
            work=THREADS * (positions.size + 2 * SCATTERED + arithmetic(combine, base.dtype)),
            writes={"result": base},
            reads={"positions": Typed(positions, "vec4i"), "values": values},
            count=positions.size,
            size=base.size // width,
            width=width,
            step=values.size > 1,
        )
    elif base.dtype is not float32:
        functions = fill(_TWO_WORDS, low="result[2u * to]", high="result[2u * to + 1u]")
        _through_table(
            recipe, functions + _INTEGER_AMOUNT, width, {"result": Typed(base, ATOMIC_WORD)}
        )
    elif combine is ADD:
        _add_in_fixed_point(recipe, width)
    else:
        keys = {"keys": recipe.scratch(uint32, base.size)}
        flip = (combine is MINIMUM) << 31
        each_element(recipe, "clear keys", "keys[at] = 0u;", keys)
        _keep_largest(recipe, _KEYS, "key_of", keys["keys"], flip=flip)
        functions = with_combine(_KEYS, combine, float32)
        each_element(
            recipe, "extremes", _TAKE_EXTREMES, {"result": base}, keys, functions, flip=flip
        )


def _keep_largest(recipe: Recipe, functions: str, key: str, largest: Whole, **params: int) -> None:
    """For each element, the largest that the function `key` gives for any of its values."""
    functions += fill(
        _ONE_WORD, type="u32", atomic="atomicMax", identity="0u", amount=f"{key}(values[at])"
    )
    writes = {"result": Typed(largest, ATOMIC_WORD)}
    _through_table(recipe, functions, recipe.arg[1], writes, None, **params)


def _add_in_fixed_point(recipe: Recipe, width: int) -> None:
    base, positions, _ = recipe.sources
    sums = {name: recipe.scratch(uint32, base.size) for name in ("scales", "lows", "highs")}
    spare = 63 - 24 - positions.size.bit_length()  # So that no sum overflows.
    each_element(recipe, "clear sums", _CLEAR, sums)
    _keep_largest(recipe, _SCALES, "scale_of", sums["scales"])
    functions = _SCALES + _FLOAT_AMOUNT + fill(_TWO_WORDS, low="lows[to]", high="highs[to]")
    words = {name: Typed(sums[name], ATOMIC_WORD) for name in ("lows", "highs")}
    _through_table(recipe, functions, width, words, {"scales": sums["scales"]}, spare=spare)
    each_element(recipe, "add sums", _ADD_TOTALS, {"result": base}, sums, _SCALES, spare=spare)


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


RECIPES: Recipes = {
    ACCUMULATE_ATOMIC: _accumulate_atomic,
    ACCUMULATE_UNSORTED: _accumulate_unsorted,
    ACCUMULATE_SORTED: _accumulate_sorted,
}
