"""The shaders for one token of a language model: a matrix times a vector, and attention.

Both are too short to hide a wait for memory behind other work, so a thread starts all its loads
before it uses any.
"""

from functools import lru_cache

from pyweb_tensor._src.backends.shader_lib.text import LANES, fill
from pyweb_tensor._src.backends.webgpu.codegen.attention import SOFTMAX
from pyweb_tensor._src.backends.webgpu.codegen.launch import WAVE
from pyweb_tensor._src.backends.webgpu.codegen.routines.packed import unpacking
from pyweb_tensor._src.backends.webgpu.codegen.routines.recipe import Recipe, Recipes, Typed
from pyweb_tensor._src.compiler import work
from pyweb_tensor._src.compiler.ir import Whole
from pyweb_tensor._src.graph.decoding import (
    ATTEND_CACHED,
    BLOCK,
    PROJECT,
    SPLIT_KEYS,
    CachedAttention,
    Projection,
)
from pyweb_tensor._src.graph.dtypes import DType, bfloat16, float16, float32, to_bits
from pyweb_tensor._src.graph.functions.packed import RUN
from pyweb_tensor._src.graph.sizes import ceil_div, round_up

THREADS = 256
MAX_ROWS = 8  # That a workgroup takes of a matrix.
SUM_PARTS = 8  # The threads that add up each row's sums.
KEYS_IN_FLIGHT = 8
MAX_PARTS = 32

# A block of floats as it is stored, and as two quads.

_FLOAT32 = """
alias Stored = mat2x4f;
fn widened(block: Stored) -> mat2x4f { return block; }
fn narrowed(block: mat2x4f) -> Stored { return block; }
"""

_HALF = """
alias Stored = vec4u;

fn pair_of(word: u32) -> vec2f { return $pair; }

fn word_of(pair: vec2f) -> u32 { return ${name}_bits(pair.x) | (${name}_bits(pair.y) << 16u); }

fn widened(block: Stored) -> mat2x4f {
  return mat2x4f(vec4(pair_of(block.x), pair_of(block.y)),
                 vec4(pair_of(block.z), pair_of(block.w)));
}

fn narrowed(block: mat2x4f) -> Stored {
  return vec4(word_of(block[0].xy), word_of(block[0].zw),
              word_of(block[1].xy), word_of(block[1].zw));
}
"""

_BLOCKS = {
    float32: _FLOAT32,
    float16: fill(_HALF, name="float16", pair="unpack2x16float(word)"),
    bfloat16: fill(
        _HALF, name="bfloat16", pair="bitcast<vec2f>(vec2(word << 16u, word & 0xffff0000u))"
    ),
}

_INNER = """
fn inner(a: mat2x4f, b: mat2x4f) -> f32 { return dot(a[0], b[0]) + dot(a[1], b[1]); }
"""

# A matrix times a vector. A workgroup has a few rows, and each thread some runs of them all.

_PROJECT = """
const THREADS = ${threads}u;
const ROWS = ${rows}u;
const RESULTS = ${results}u;
const SUMS = ROWS + 1u;  // The last is that of the vector's squares.
const PARTS = ${parts}u;

var<workgroup> own_sums: array<f32, SUMS * (THREADS + PARTS)>;
var<workgroup> part_sums: array<f32, SUMS * PARTS>;

// With a gate, the first half of a workgroup's rows are in the first half of the matrix.
fn row_of(group: u32, at: u32) -> u32 {
  return min(group * RESULTS + at % RESULTS, p.results - 1u) + at / RESULTS * p.results;
}

fn total_of(at: u32) -> f32 {
  return $total;
}

fn output_of(group: u32, at: u32) -> f32 {
  var y = total_of(at);
  $adjust
  return y;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_number(id);
  if (group >= p.groups) { return; }
  let place = group * RESULTS + thread % RESULTS;
  let before = $residual;
  $declare
  for (var k = thread; k < p.runs; k += THREADS) {
    $load
    let given = x[k];
    sum$rows += inner(given, given);
    var factors = given;
    $gain
    $multiply
  }
  $tell
  workgroupBarrier();
  for (var at = thread; at < SUMS * PARTS; at += THREADS) {
    let first = at / PARTS * (THREADS + PARTS) + at % PARTS;
    part_sums[at] = $part;
  }
  workgroupBarrier();
  if (thread >= RESULTS || place >= p.results) { return; }
  let y = output_of(group, thread);
  result[place] = before + $result;
}
"""


_PACKED_TERM = """\
let scale$at = scale_and_offset(row_of(group, ${at}u), k);
sum$at += scale$at.x * inner(run$at, factors)$offset;"""


@lru_cache(maxsize=64)
def _project_shader(setting: Projection, has_offset: bool, threads: int, rows: int) -> str:
    each, sums = range(rows), range(rows + 1)
    places = [f"row_of(group, {at}u) * p.runs + k" for at in each]
    if setting.packing:
        length, load = RUN, [f"let run{at} = code_run({places[at]});" for at in each]
        offset = " - scale{}.y * dot(factors * vec4(1.0), vec4(1.0))" * has_offset
        multiply = [fill(_PACKED_TERM, at=at, offset=offset.format(at)) for at in each]
    else:
        length, load = BLOCK, [f"let run{at} = matrix[{places[at]}];" for at in each]
        multiply = [f"sum{at} += inner(widened(run{at}), factors);" for at in each]
    gain, adjust = [], ["y += bias[row_of(group, at)];"] * setting.has_bias
    if setting.eps is not None:
        gain = [f"factors[{quad}] *= gains[k][{quad}];" for quad in range(length // LANES)]
        squares = f"total_of(ROWS) / f32(p.runs * {length}u)"
        adjust.insert(0, f"y *= inverseSqrt({squares} + bitcast<f32>(p.eps));")
    gated = "y * sigmoid_f32(y) * output_of(group, thread + RESULTS)"
    return fill(
        _PROJECT,
        threads=threads,
        rows=rows,
        results=rows // 2 if setting.is_gated else rows,
        parts=SUM_PARTS,
        part=" + ".join(f"own_sums[first + {at}u]" for at in range(0, threads, SUM_PARTS)),
        total=" + ".join(f"part_sums[at * PARTS + {at}u]" for at in range(SUM_PARTS)),
        adjust="\n".join(adjust),
        residual="residual[min(place, p.results - 1u)]" if setting.has_residual else "0.0",
        declare="\n".join(f"var sum{at} = 0.0;" for at in sums),
        load="\n".join(load),
        gain="\n".join(gain),
        multiply="\n".join(multiply),
        tell="\n".join(f"own_sums[{at}u * (THREADS + PARTS) + thread] = sum{at};" for at in sums),
        result=gated if setting.is_gated else "y",
    )


def _share(height: int, runs: int, is_packed: bool) -> tuple[int, int]:
    """The threads of a workgroup, and its rows."""
    threads = round_up(ceil_div(runs, ceil_div(runs, THREADS)), 32)
    return threads, MAX_ROWS if height >= MAX_ROWS * WAVE // 2 else MAX_ROWS // 2


def _project(recipe: Recipe) -> None:
    setting: Projection = recipe.arg
    x, *others = recipe.sources
    length = RUN if setting.packing else BLOCK
    run = f"mat{length // LANES}x4f"
    reads: dict[str, Whole | Typed] = {"x": Typed(x, run)}
    if setting.eps is not None:
        reads["gains"] = Typed(others.pop(0), run)
    if setting.has_bias:
        reads["bias"] = others.pop(0)
    if setting.has_residual:
        reads["residual"] = others.pop(0)
    if setting.packing:
        source, has_offset, arrays = unpacking(setting.packing, others)
    else:
        source, has_offset = _BLOCKS[others[0].dtype] + _INNER, False
        arrays = {"matrix": Typed(others[0], "Stored")}
    height, runs = others[0].shape[0], x.size // length
    threads, rows = _share(height, runs, setting.packing is not None)
    recipe.dispatch(
        "project",
        source + _project_shader(setting, has_offset, threads, rows),
        ceil_div(height, rows),
        work=rows * x.size * (1 if setting.packing else others[0].dtype.itemsize) * work.BYTE,
        writes={"result": recipe.result},
        reads={**reads, **arrays},
        runs=runs,
        results=recipe.result.size,
        eps=to_bits(setting.eps or 0.0, float32),
    )


# Attention. A workgroup has a head and a part of the keys so far, which slices of threads share.

_ATTEND = """
const THREADS = ${threads}u;
const QUADS = ${head_dim}u / 4u;
const BLOCKS = QUADS / 2u;
const MEMBERS = ${members}u;  // Of a slice. Each has one block of the slice's keys and values.
const SLICES = THREADS / MEMBERS;

// In turn: each thread's terms of its slice's scores, and its weighted sums.
var<workgroup> told: array<Quad, 2u * THREADS>;
var<workgroup> tops: array<f32, SLICES>;
var<workgroup> totals: array<f32, SLICES>;

fn norm_of(head: u32) -> f32 {
  var squares = 0.0;
  for (var at = head * QUADS; at < (head + 1u) * QUADS; at++) { squares += dot(qkv[at], qkv[at]); }
  return inverseSqrt(squares / f32(QUADS * 4u) + bitcast<f32>(p.eps));
}

fn quad_of(head: u32, quad: u32) -> Quad {
  return qkv[head * QUADS + quad]$gain;
}

fn rotated(head: u32, quad: u32) -> Quad {
  return $rotated;
}

fn block_of(head: u32, block: u32) -> mat2x4f {
  return mat2x4f(rotated(head, block * 2u), rotated(head, block * 2u + 1u))$norm;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_number(id);
  if (group >= p.groups) { return; }
  let head = group % p.heads;
  let part = group / p.heads;
  let sharers = p.heads / p.key_heads;
  let key_head = head / sharers;
  let slice = thread / MEMBERS;
  let is_active = thread % MEMBERS < BLOCKS;
  let block = min(thread % MEMBERS, BLOCKS - 1u);

  let query = block_of(head, block) * (bitcast<f32>(p.scale) * SHRINK);
  let new_key = narrowed(block_of(p.heads + key_head, block));
  let value_at = (p.heads + p.key_heads + key_head) * QUADS + block * 2u;
  let new_value = narrowed(mat2x4f(qkv[value_at], qkv[value_at + 1u]));
  let line = p.key_heads * BLOCKS;
  let column = key_head * BLOCKS + block;

  let count = min(p.position + 1u, p.window);
  let share = (count + p.parts - 1u) / p.parts;
  let first = p.position + 1u - count + part * share;
  let end = min(first + share, p.position + 1u);
  var top = LOWEST;
  var total = 0.0;
  var sum = mat2x4f();
  for (var key0 = first; key0 < end; key0 += 8u * SLICES) {
    // No workgroup reads the newest key from the cache, as another may not have written it yet.
    let keys0 = key0 + slice + vec4(0u, 1u, 2u, 3u) * SLICES;
    let keys1 = keys0 + 4u * SLICES;
    let cached = min(end, p.position);
    $load
    $tell
    workgroupBarrier();
    let scores0 = select(Quad(HIDDEN), $scores0, keys0 < vec4(end));
    let scores1 = select(Quad(HIDDEN), $scores1, keys1 < vec4(end));
    workgroupBarrier();
    let best = max(scores0, scores1);
    let highest = $highest;
    let fade = weights_of(Quad(top - highest)).x;
    top = highest;
    let weights0 = weights_of(scores0 - top);
    let weights1 = weights_of(scores1 - top);
    total = total * fade + dot(weights0 + weights1, Quad(1.0));
    sum *= fade;
    $mix
  }

  if (part == 0u && head % sharers == 0u && slice == 0u && is_active) {
    cache[p.position * 2u * line + column] = new_key;
    cache[p.position * 2u * line + line + column] = new_value;
  }
  if (thread % MEMBERS == 0u) { tops[slice] = top; }
  workgroupBarrier();
  let highest = $top_of_all;
  let fade = weights_of(Quad(top - highest)).x;
  told[thread] = sum[0] * fade;
  told[THREADS + thread] = sum[1] * fade;
  if (thread % MEMBERS == 0u) { totals[slice] = total * fade; }
  workgroupBarrier();
  if (thread >= QUADS) { return; }
  let own = thread % 2u * THREADS + thread / 2u;
  let mixed = $mixed;
  total = $total;
  if (p.parts == 1u) {
    result[head * QUADS + thread] = mixed / total;
  } else {
    result[group * (QUADS + 1u) + thread] = mixed;
    if (thread == 0u) { result[group * (QUADS + 1u) + QUADS] = Quad(highest, total, 0.0, 0.0); }
  }
}
"""

_LOAD = """\
var key$at = new_key;
var value$at = new_value;
if ($key < cached) {
  key$at = cache[$key * 2u * line + column];
  value$at = cache[$key * 2u * line + line + column];
}"""

_ROTATED = """\
quad_of(head, quad) * rotation[quad]
    + quad_of(head, (quad + QUADS / 2u) % QUADS) * rotation[QUADS + quad]"""

_JOIN = """
@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) quad: u32) {
  let head = group_number(id);
  if (head >= p.groups || quad >= p.quads) { return; }
  var top = LOWEST;
  var total = 0.0;
  var mixed = Quad();
  for (var part = 0u; part < p.parts; part += 4u) {
    let at = ((part + vec4(0u, 1u, 2u, 3u)) * p.groups + head) * (p.quads + 1u);
    let sums = mat4x4f(partials[at.x + quad], partials[at.y + quad],
                       partials[at.z + quad], partials[at.w + quad]);
    let ends = transpose(mat4x4f(partials[at.x + p.quads], partials[at.y + p.quads],
                                 partials[at.z + p.quads], partials[at.w + p.quads]));
    let highest = max(max(top, ends[0].x), max(ends[0].y, max(ends[0].z, ends[0].w)));
    let fade = weights_of(Quad(top - highest)).x;
    let weights = weights_of(ends[0] - highest);
    top = highest;
    total = total * fade + dot(ends[1], weights);
    mixed = mixed * fade + sums * weights;
  }
  result[head * p.quads + quad] = mixed / total;
}
"""


def _folded(form: str, values: list[str]) -> str:
    """The values combined in a tree, whose levels do not wait for each other's loads."""
    half = len(values) // 2
    return (
        form.format(_folded(form, values[:half]), _folded(form, values[half:]))
        if half
        else values[0]
    )


@lru_cache(maxsize=64)
def _attend_shader(dtype: DType, head_dim: int, rotates: bool, has_norms: bool) -> str:
    places = [(at // LANES, "xyzw"[at % LANES]) for at in range(KEYS_IN_FLIGHT)]
    blocks = head_dim // BLOCK
    members = max(1 << (blocks - 1).bit_length(), 8)
    slices = range(THREADS // members)
    terms = [f"inner(query, widened(key{at}))" for at in range(KEYS_IN_FLIGHT)]
    gain = " * select(key_gains[quad], query_gains[quad], head < p.heads)"
    main = fill(
        _ATTEND,
        threads=THREADS,
        head_dim=head_dim,
        members=members,
        gain=gain if has_norms else "",
        norm=" * norm_of(head)" if has_norms else "",
        rotated=_ROTATED if rotates else "quad_of(head, quad)",
        load="\n".join(
            fill(_LOAD, at=at, key=f"keys{quad}.{lane}") for at, (quad, lane) in enumerate(places)
        ),
        tell="\n".join(
            f"told[{quad}u * THREADS + thread] = Quad({', '.join(terms[quad * LANES :][:LANES])});"
            for quad in range(2)
        ),
        **{
            f"scores{quad}": " + ".join(
                f"told[slice * MEMBERS + {quad * THREADS + at}u]" for at in range(blocks)
            )
            for quad in range(2)
        },
        top_of_all=_folded("max({}, {})", [f"tops[{at}]" for at in slices]),
        mixed=_folded("({} + {})", [f"told[own + {at * members}u]" for at in slices]),
        total=_folded("({} + {})", [f"totals[{at}]" for at in slices]),
        highest=_folded("max({}, {})", ["top", "best.x", "best.y", "best.z", "best.w"]),
        mix="\n".join(
            f"sum += widened(value{at}) * weights{quad}.{lane};"
            for at, (quad, lane) in enumerate(places)
        ),
    )
    return SOFTMAX + _BLOCKS[dtype] + _INNER + main


def _attend(recipe: Recipe) -> None:
    setting: CachedAttention = recipe.arg
    cache, result, *others = recipe.sources
    (capacity, _, key_heads, head_dim), heads = cache.shape, setting.heads
    position, splits = recipe.scalars
    has_norms, window = setting.eps is not None, setting.sliding_window or capacity
    names = ["qkv", *["rotation"] * setting.rotates, *["query_gains", "key_gains"] * has_norms]
    # Any number of parts is right at any position. The plan has a version for each.
    keys = min((recipe.values.get(splits, 0) + 1) * SPLIT_KEYS, window, capacity)
    parts = 1 if keys <= SPLIT_KEYS else min(round_up(2 * keys // SPLIT_KEYS, LANES), MAX_PARTS)
    partials = Typed(recipe.scratch(float32, MAX_PARTS * heads * (head_dim + LANES)), "vec4f")
    recipe.dispatch(
        "attend_cached",
        _attend_shader(cache.dtype, head_dim, setting.rotates, has_norms),
        heads * parts,
        work=keys / parts * 2 * head_dim * cache.dtype.itemsize * work.BYTE,
        writes={
            "cache": Typed(cache, "Stored"),
            "result": Typed(result, "vec4f") if parts == 1 else partials,
        },
        reads={name: Typed(array, "vec4f") for name, array in zip(names, others, strict=True)},
        heads=heads,
        key_heads=key_heads,
        parts=parts,
        window=window,
        scale=to_bits(setting.scale, float32),
        eps=to_bits(setting.eps or 0.0, float32),
        position=0,
    )
    launch = recipe.launches.pop()
    bounds = (splits,) if min(window, capacity) > SPLIT_KEYS else ()
    patches = [(len(launch.params) - 1, position, 0)]
    recipe.launches.append(
        launch._replace(patches=patches, work=launch.work._replace(bounds=bounds))
    )
    if parts > 1:
        recipe.dispatch(
            "join_attended",
            SOFTMAX + _JOIN,
            heads,
            work=parts * head_dim * LANES * work.BYTE,
            writes={"result": Typed(result, "vec4f")},
            reads={"partials": partials},
            quads=head_dim // LANES,
            parts=parts,
        )


RECIPES: Recipes = {PROJECT: _project, ATTEND_CACHED: _attend}
