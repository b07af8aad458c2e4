"""A stable merge sort of rows, and binary search.

A workgroup sorts one tile in its own memory: several short rows, or a piece of a long one. Each
later pass merges pairs of sorted runs. Workgroups and threads find their share of a merge by
bisection, so the work is even whatever the data, and none waits for another. Where only the first
few of a row are wanted, each tile keeps its first few, and those are sorted again.
"""

from functools import cache
from typing import NamedTuple

from pyweb_tensor._src.backends.shader_lib.text import fill, wgsl_type
from pyweb_tensor._src.backends.webgpu.codegen.routines.recipe import Recipe
from pyweb_tensor._src.compiler.work import BYTE, LINE
from pyweb_tensor._src.graph.dtypes import DType, int32, real_dtype
from pyweb_tensor._src.graph.primitives.elementwise import LESS, NAMES, ORDER_KEY
from pyweb_tensor._src.graph.primitives.routines import ARGSORT, SEARCH, SMALLEST, SORT
from pyweb_tensor._src.graph.sizes import ceil_div

THREADS = 256
# The elements that a thread merges, by the bytes of each. A tile fits 16 KiB, and an odd count
# spreads neighbouring threads over the banks of workgroup memory.
ITEMS = {4: 15, 8: 7, 12: 5, 16: 3, 20: 3}
# A small job takes small tiles: more workgroups share it, and the shader compiles much sooner.
FEW_ITEMS = 3
SMALL_JOB = 2**14
PROBES = 16

_BEFORE = """
fn before(a: $key, b: $key) -> bool {
  $body
}
"""

# A NaN in the real part sorts after one in the imaginary part, and that after none.
_COMPLEX_BEFORE = """\
let a_nans = 2u * u32($is_nan(a.$real)) + u32($is_nan(a.$imag));
let b_nans = 2u * u32($is_nan(b.$real)) + u32($is_nan(b.$imag));
if a_nans != b_nans {
  return a_nans < b_nans;
}
return ($real_less) || (!($real_greater) && ($imag_less));
"""

# Of the first `taken` elements of the merge of two runs, how many come from the first.
_SPLIT = """
fn split(first: u32, middle: u32, end: u32, taken: u32) -> u32 {
  var low = taken - min(taken, end - middle);
  var high = min(taken, middle - first);
  while low < high {
    let probe = (low + high) >> 1u;
    if before(keys[middle + taken - 1u - probe], keys[first + probe]) {
      high = probe;
    } else {
      low = probe + 1u;
    }
  }
  return low;
}
"""

# The same for both ends of a tile. Loads from the whole array are slow, so threads probe together.
_SPLIT_TOGETHER = """
const PROBES = ${probes}u;
var<workgroup> passed: array<atomic<u32>, 32>;  // By round and end, the probes below the split.
var<workgroup> splits: array<u32, 2>;

fn find_splits(first: u32, middle: u32, end: u32, before_tile: u32, count: u32, thread: u32) {
  let side = thread / PROBES % 2u;
  let taken = before_tile + side * count;
  var low = taken - min(taken, end - middle);
  var high = min(taken, middle - first);
  if thread < 32u { atomicStore(&passed[thread], 0u); }
  workgroupBarrier();
  for (var round = 0u; round < p.rounds; round++) {
    let step = (high - low + PROBES - 1u) / PROBES;
    let probe = low + thread % PROBES * step;
    if thread < 2u * PROBES && probe < high {
      if !before(old_keys[middle + taken - 1u - probe], old_keys[first + probe]) {
        atomicAdd(&passed[2u * round + side], 1u);
      }
    }
    workgroupBarrier();
    let below = atomicLoad(&passed[2u * round + side]);
    high = min(high, low + below * step);
    low = select(low + (below - 1u) * step + 1u, low, below == 0u);
  }
  if thread == side * PROBES { splits[side] = low; }
  workgroupBarrier();
}
"""

# Only an argsort keeps the lines that mention `places`.
_TILE = """
const THREADS = ${threads}u;
const ITEMS = ${items}u;
const TILE = THREADS * ITEMS;

var<workgroup> keys: array<$key, TILE + 1u>;
var<workgroup> places: array<i32, TILE>;

// Merges two neighbouring runs of the tile. This thread makes `ITEMS` elements, from `start` on.
fn merge(first: u32, middle: u32, end: u32, start: u32) {
  let taken = min(start, end) - first;
  let from_first = split(first, middle, end, taken);
  var a = first + from_first;
  var b = middle + taken - from_first;
  var a_key = keys[a];
  var b_key = keys[b];
  var merged_keys: array<$key, ITEMS>;
  var merged_places: array<i32, ITEMS>;
  for (var i = 0u; i < ITEMS; i++) {
    let takes_b = (a >= middle) | ((b < end) & before(b_key, a_key));
    let at = min(select(a, b, takes_b), TILE - 1u);
    merged_keys[i] = select(a_key, b_key, takes_b);
    merged_places[i] = places[at];
    let next = keys[at + 1u];
    a_key = select(next, a_key, takes_b);
    b_key = select(b_key, next, takes_b);
    a += u32(!takes_b);
    b += u32(takes_b);
  }
  workgroupBarrier();
  for (var i = 0u; i < ITEMS; i++) {
    if start + i < end {
      keys[start + i] = merged_keys[i];
      places[start + i] = merged_places[i];
    }
  }
  workgroupBarrier();
}

fn store_tile(origin: u32, count: u32, thread: u32) {
  for (var i = thread; i < count; i += THREADS) {
    new_keys[origin + i] = keys[i];
    new_places[origin + i] = places[i];
  }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_number(id);
  if group >= p.groups {
    return;
  }
  $body
}
"""

# A thread group sorts each row of the tile.
_SORT_TILES = """\
let column = (group % p.tiles) * TILE;
let width = min(p.length - column, TILE);
let origin = (group / p.tiles) * (THREADS / p.group_size) * p.length + column;
let count = min((THREADS / p.group_size) * width, p.size - origin);
for (var i = 0u; i < ITEMS; i++) {
  let at = i * THREADS + thread;
  let source = origin + min(at, count - 1u);
  keys[at] = old_keys[source];
  places[at] = $place;
}
workgroupBarrier();

let row = min((thread / p.group_size) * width, count);
let row_end = min(row + width, count);
let member = thread % p.group_size;
let start = row + member * ITEMS;
for (var i = start + 1u; i < min(start + ITEMS, row_end); i++) {
  let key = keys[i];
  let place = places[i];
  var at = i;
  while at > start && before(key, keys[at - 1u]) {
    keys[at] = keys[at - 1u];
    places[at] = places[at - 1u];
    at--;
  }
  keys[at] = key;
  places[at] = place;
}
workgroupBarrier();

for (var half = 1u; half < p.group_size; half *= 2u) {
  let first = min(row + (member & ~(2u * half - 1u)) * ITEMS, row_end);
  let middle = min(first + half * ITEMS, row_end);
  merge(first, middle, min(middle + half * ITEMS, row_end), start);
}
$store
"""
_OWN_PLACE = "i32(column + at % width)"
_STORE_FIRST_FEW = """\
let line = (group / p.tiles) * (THREADS / p.group_size) + thread / p.group_size;
let kept = line * p.kept_length + (group % p.tiles) * p.keep;
for (var i = member; i < min(p.keep, row_end - row); i += p.group_size) {
  new_keys[kept + i] = keys[row + i];
  new_places[kept + i] = places[row + i];
}
"""
_SORT_WHOLE = fill(_SORT_TILES, place=_OWN_PLACE, store="store_tile(origin, count, thread);")
_SELECT = fill(_SORT_TILES, place=_OWN_PLACE, store=_STORE_FIRST_FEW)
_SELECT_AGAIN = fill(_SORT_TILES, place="old_places[source]", store=_STORE_FIRST_FEW)

_MERGE_RUNS = """\
let row = (group / p.tiles) * p.length;
let tile = group % p.tiles;
let origin = row + tile * TILE;
let first = row + (tile & ~(2u * p.run - 1u)) * TILE;
let middle = min(first + p.run * TILE, row + p.length);
let end = min(middle + p.run * TILE, row + p.length);
let count = min(end - origin, TILE);
find_splits(first, middle, end, origin - first, count, thread);

let a = first + splits[0];
let b = middle + origin - a;
let from_first = splits[1] - splits[0];
for (var i = 0u; i < ITEMS; i++) {
  let at = i * THREADS + thread;
  let inside = min(at, count - 1u);  // With no branch, the loads are in flight together.
  let source = select(b - from_first, a, inside < from_first) + inside;
  keys[at] = old_keys[source];
  places[at] = old_places[source];
}
workgroupBarrier();
merge(0u, from_first, count, thread * ITEMS);
store_tile(origin, count, thread);
"""

_SEARCH = """
@compute @workgroup_size($threads)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let at = group_number(id) * ${threads}u + thread;
  if at >= p.size {
    return;
  }
  let value = values[at];
  var low = 0u;
  var high = p.length;
  while low < high {
    let probe = (low + high) >> 1u;
    let entry = table[probe];
    if select(before(entry, value), !before(value, entry), p.right != 0u) {
      low = probe + 1u;
    } else {
      high = probe;
    }
  }
  found[at] = i32(low);
}
"""


def _less(dtype: DType, a: str, b: str) -> str:
    if dtype.kind == "f":
        a, b = (ORDER_KEY.expressions[dtype._compute_type].format(x) for x in (a, b))
        dtype = ORDER_KEY.results[dtype]
    return LESS.expressions[dtype._compute_type].format(a, b)


def _before(dtype: DType) -> str:
    """The function that says whether one value sorts strictly before another."""
    part = real_dtype(dtype)
    if part is dtype:
        body = f"return {_less(dtype, 'a', 'b')};"
    else:
        real, imag = ("x", "y") if part.itemsize == 4 else ("xy", "zw")
        body = fill(
            _COMPLEX_BEFORE,
            is_nan="is_nan" if part.itemsize == 4 else f"is_nan_{NAMES[part._compute_type]}",
            real=real,
            imag=imag,
            real_less=_less(part, f"a.{real}", f"b.{real}"),
            real_greater=_less(part, f"b.{real}", f"a.{real}"),
            imag_less=_less(part, f"a.{imag}", f"b.{imag}"),
        )
    return fill(_BEFORE, key=wgsl_type(dtype), body=body)


@cache
def _tile_shader(body: str, dtype: DType, items: int, has_places: bool) -> str:
    text = _before(dtype) + _SPLIT
    if body is _MERGE_RUNS:
        text += fill(_SPLIT_TOGETHER, probes=PROBES)
    text += fill(_TILE, threads=THREADS, items=items, key=wgsl_type(dtype), body=body)
    return "\n".join(line for line in text.split("\n") if has_places or "places" not in line)


class Tiling(NamedTuple):
    items: int
    tiles: int  # Of a row.
    group_size: int
    groups: int
    merge_work: float  # Of one workgroup.


def _tiling(rows: int, length: int, item_bytes: int) -> Tiling:
    is_small = rows * length <= SMALL_JOB and length <= THREADS * FEW_ITEMS
    items = FEW_ITEMS if is_small else ITEMS[item_bytes]
    tiles = ceil_div(length, THREADS * items)
    group_size = min(1 << (ceil_div(length, items) - 1).bit_length(), THREADS)
    groups = ceil_div(rows, THREADS // group_size) * tiles
    return Tiling(items, tiles, group_size, groups, THREADS * items * 12 * BYTE * item_bytes)


def _sort(recipe: Recipe, has_places: bool) -> None:
    [source] = recipe.sources
    dtype, size, length = source.dtype, source.size, source.shape[-1]
    item_bytes = dtype.itemsize + 4 * has_places
    items, tiles, group_size, groups, merge_work = _tiling(size // length, length, item_bytes)
    passes = (tiles - 1).bit_length()

    # Passes alternate between two sets of arrays, and the last one writes the first set.
    sides = [{"keys": recipe.result}]
    if has_places:
        sides = [{"keys": recipe.scratch(dtype, size), "places": recipe.result}]
    if passes:
        sides.append({"keys": recipe.scratch(dtype, size)})
        if has_places:
            sides[1]["places"] = recipe.scratch(int32, size)

    old = {"keys": source}
    for step in range(passes + 1):
        new = sides[(passes - step) % 2]
        recipe.dispatch(
            "merge_runs" if step else "sort_tiles",
            _tile_shader(_MERGE_RUNS if step else _SORT_WHOLE, dtype, items, has_places),
            groups,
            work=merge_work if step else 4 * merge_work,
            writes={f"new_{name}": array for name, array in new.items()},
            reads={f"old_{name}": array for name, array in old.items()},
            size=size,
            length=length,
            tiles=tiles,
            group_size=group_size,
            run=(1 << step) // 2,
            rounds=ceil_div((THREADS * items << step >> 1).bit_length(), PROBES.bit_length() - 1),
        )
        old = new


def _smallest(recipe: Recipe) -> None:
    [source], keep = recipe.sources, recipe.arg
    dtype, length = source.dtype, source.shape[-1]
    rows, old = source.size // length, {"keys": source}
    while True:
        items, tiles, group_size, groups, merge_work = _tiling(rows, length, dtype.itemsize + 4)
        kept = (tiles - 1) * keep + min(keep, length - (tiles - 1) * THREADS * items)
        places = recipe.scratch(int32, rows * kept) if tiles > 1 else recipe.result
        new = {"keys": recipe.scratch(dtype, rows * kept), "places": places}
        recipe.dispatch(
            "select",
            _tile_shader(_SELECT_AGAIN if "places" in old else _SELECT, dtype, items, True),
            groups,
            work=4 * merge_work,
            writes={f"new_{name}": array for name, array in new.items()},
            reads={f"old_{name}": array for name, array in old.items()},
            size=rows * length,
            length=length,
            tiles=tiles,
            group_size=group_size,
            keep=keep,
            kept_length=kept,
        )
        if tiles == 1:
            return
        old, length = new, kept


def _search(recipe: Recipe) -> None:
    table, values = recipe.sources
    recipe.dispatch(
        "searchsorted",
        _before(table.dtype) + fill(_SEARCH, threads=THREADS),
        ceil_div(values.size, THREADS),
        work=THREADS * LINE * table.size.bit_length(),
        writes={"found": recipe.result},
        reads={"table": table, "values": values},
        size=values.size,
        length=table.size,
        right=recipe.arg == "right",
    )


RECIPES = {
    SORT: lambda recipe: _sort(recipe, has_places=False),
    ARGSORT: lambda recipe: _sort(recipe, has_places=True),
    SMALLEST: _smallest,
    SEARCH: _search,
}
