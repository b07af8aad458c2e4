"""The shaders for a product with packed weights, which they unpack a run of 16 at a time.

With few inputs, the threads of a thread group go along the columns. A thread multiplies its run of
several rows of weights with that of several inputs, and the thread group's sums meet at the end.
With many, a workgroup unpacks a tile of weights into its memory, beside a tile of inputs.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from pyweb_tensor._src.backends.shader_lib.text import Block, fill
from pyweb_tensor._src.backends.webgpu.codegen.launch import WAVE
from pyweb_tensor._src.backends.webgpu.codegen.routines.recipe import Recipe, Recipes, Typed
from pyweb_tensor._src.compiler.ir import Whole
from pyweb_tensor._src.graph.dtypes import DType, bfloat16, float16, float32, int8, uint8
from pyweb_tensor._src.graph.functions.packed import MULTIPLY_PACKED, RUN, Packing
from pyweb_tensor._src.graph.sizes import ceil_div

TERM_WORK, WEIGHT_WORK = 2, 8

_UNPACKING = """
// A field under the exponent that makes its lowest bit count as one is that power of two plus the
// field. This takes a fraction of the time of a conversion.
fn centred(fields: vec4u, places: vec4u) -> vec4f {
  let powers = (vec4(150u) - places) << vec4(23u);
  return bitcast<vec4f>(fields | powers) - (bitcast<vec4f>(powers) + $zero);
}

fn code_run(at: u32) -> mat4x4f {
  $code_run
}

// The factor of a run's codes, and what is then taken from each.
fn scale_and_offset(row: u32, run: u32) -> vec2f {
  $scale_and_offset
}

fn inner(a: mat4x4f, b: mat4x4f) -> f32 {
  return dot(a[0], b[0]) + dot(a[1], b[1]) + dot(a[2], b[2]) + dot(a[3], b[3]);
}
"""

_ALONG_COLUMNS = """
const LANES = ${lanes}u;
const THREAD_GROUPS = ${thread_groups}u;
const ROWS = ${rows}u;
const INPUTS = ${inputs}u;
const SUMS = ROWS * INPUTS;
const THREADS = LANES * THREAD_GROUPS;
const PITCH = THREADS + 1u;  // So that the sums of one thread are in different banks.

var<workgroup> sums: array<f32, SUMS * PITCH>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_number(id);
  if (group >= p.groups) { return; }
  let lane = thread % LANES;
  let base = thread - lane;
  let first_input = group % p.input_groups * INPUTS;
  let first_row = (group / p.input_groups * THREAD_GROUPS + thread / LANES) * ROWS;
  $clear
  for (var run = lane; run < p.runs; run += LANES) {
    $multiply
  }
  $tell
  workgroupBarrier();

  let own = lane % SUMS * PITCH + base;
  var total = 0.0;
  for (var other = 0u; other < SUMS; other++) { total += sums[own + lane / SUMS * SUMS + other]; }
  sums[own + lane / SUMS * SUMS] = total;
  workgroupBarrier();
  let row = first_row + lane % ROWS;
  let input = first_input + lane / ROWS;
  if (lane < SUMS && row < p.rows && input < p.inputs) {
    for (var other = SUMS; other < LANES; other += SUMS) { total += sums[own + other]; }
    result[input * p.rows + row] = total;
  }
}
"""

_IN_TILES = """
const SIDE = ${side}u;
const DEPTH = 128u / SIDE;  // In runs, so that each thread fetches one.

// For each quad of columns, that of each input and then that of each row of weights.
var<workgroup> tile: array<array<vec4f, 2u * SIDE>, 4u * DEPTH>;

fn fetch(at: u32, run: u32, first_input: u32, first_row: u32) -> mat4x4f {
  if (run >= p.runs) { return mat4x4f(); }
  if (at < SIDE) { return input_run(min(first_input + at, p.inputs - 1u) * p.runs + run); }
  let row = min(first_row + at - SIDE, p.rows - 1u);
  let s = scale_and_offset(row, run);
  let w = code_run(row * p.runs + run);
  return mat4x4f(w[0] * s.x - s.y, w[1] * s.x - s.y, w[2] * s.x - s.y, w[3] * s.x - s.y);
}

fn plus_products(total: vec4f, x: vec4f, w: mat4x4f) -> vec4f {
  return fma(x.wwww, w[3], fma(x.zzzz, w[2], fma(x.yyyy, w[1], fma(x.xxxx, w[0], total))));
}

// A thread's inputs are 16 apart, and so are its rows.
fn weights_at(quad: u32, at: u32) -> mat4x4f {
  let line = &tile[quad];
  return transpose(mat4x4f((*line)[at], (*line)[at + 16u], (*line)[at + 32u], (*line)[at + 48u]));
}

fn store(input: u32, first: u32, sums: vec4f) {
  for (var at = 0u; at < 4u; at++) {
    let row = first + 16u * at;
    if (input < p.inputs && row < p.rows) { result[input * p.rows + row] = sums[at]; }
  }
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_number(id);
  if (group >= p.groups) { return; }
  let first_input = group % p.input_groups * SIDE;
  let first_row = group / p.input_groups * SIDE;
  let input = thread / 32u * 2u + thread % 2u;
  let row = thread / 2u % 16u;
  let at = thread % (2u * SIDE);
  let depth = thread / (2u * SIDE);
  $clear
  var next = fetch(at, depth, first_input, first_row);
  for (var run = 0u; run < p.runs; run += DEPTH) {
    workgroupBarrier();
    tile[4u * depth][at] = next[0];
    tile[4u * depth + 1u][at] = next[1];
    tile[4u * depth + 2u][at] = next[2];
    tile[4u * depth + 3u][at] = next[3];
    workgroupBarrier();
    next = fetch(at, run + DEPTH + depth, first_input, first_row);
    for (var quad = 0u; quad < 4u * DEPTH; quad++) {
      $multiply
    }
  }
  $store
}
"""

_INPUT_RUN = """
fn input_run(at: u32) -> mat4x4f {
  $body
}
"""

# Element `at` of an array, which is bound as words.
_NUMBER = {
    float32: "bitcast<f32>({0}[{1}])",
    float16: "unpack2x16float({0}[{1} / 2u] >> ({1} % 2u * 16u)).x",
    bfloat16: "bitcast<f32>(({0}[{1} / 2u] >> ({1} % 2u * 16u)) << 16u)",
    uint8: "f32(({0}[{1} / 4u] >> ({1} % 4u * 8u)) & 255u)",
    int8: "f32(bitcast<i32>({0}[{1} / 4u] << (24u - {1} % 4u * 8u)) >> 24u)",
}
_PAIR = {
    float16: "unpack2x16float({0})",
    bfloat16: "bitcast<vec2f>(vec2({0} << 16u, {0} & 0xffff0000u))",
}


class Share(NamedTuple):
    """A thread group has so many `lanes`, for `rows` of weights and `inputs`, in powers of two."""

    lanes: int
    thread_groups: int
    rows: int
    inputs: int


def _share(inputs: int, rows: int, runs: int) -> Share:
    if inputs > 2:
        return Share(32, 2, 8, 4)
    lanes = 32 if rows >= 32 * WAVE else 64 if runs <= 128 else 128 if runs < 512 else 256
    return Share(lanes, max(128 // lanes, 1), 4, inputs)


def _side(inputs: int, rows: int) -> int:
    """Of a tile, or zero where tiles would leave most of a GPU idle."""
    fitting = (s for s in (128, 64) if 2 * inputs > s and inputs * rows >= s * s * (WAVE // 3))
    return next(fitting, 0)


class Unpacking(NamedTuple):
    """What a shader needs to read a packed matrix, given its runs in a row as `p.runs`."""

    source: str  # It has `code_run`, `scale_and_offset` and `inner`.
    has_offset: bool
    reads: dict[str, Typed]


def unpacking(packing: Packing, arrays: Sequence[Whole]) -> Unpacking:
    parts = dict(zip(packing.parts, arrays, strict=True))
    numbers = tuple(
        (part, array.dtype, packing.padded // RUN * array.shape[0] // array.size)
        for part, array in parts.items()
        if part not in ("codes", "high")
    )
    reads = {part: Typed(array, "u32") for part, array in parts.items()}
    reads["codes"] = Typed(parts["codes"], "vec4u" if packing.bits == 8 else "vec2u")
    has_offset = "zeros" in parts or "minima" in parts
    return Unpacking(_unpacking_source(packing.bits, packing.zero, numbers), has_offset, reads)


@lru_cache(maxsize=64)
def _unpacking_source(bits: int, zero: int, numbers: tuple[tuple[str, DType, int], ...]) -> str:
    """`numbers` has the name and dtype of each array of them, and the runs that share one."""
    return fill(
        _UNPACKING,
        zero=f"{zero}.0",
        code_run=_code_run(bits),
        scale_and_offset=_scale_and_offset(zero, numbers),
    )


def _multiply(recipe: Recipe) -> None:
    packing: Packing = recipe.arg
    x, *arrays = recipe.sources
    inputs, rows, runs = x.size // packing.padded, arrays[0].shape[0], packing.padded // RUN
    source, has_offset, reads = unpacking(packing, arrays)
    if side := _side(inputs, rows):
        main, width, height = _in_tiles(side), side, side
    else:
        share = _share(inputs, rows, runs)
        main = _along_columns(share, has_offset)
        width, height = share.inputs, share.rows * share.thread_groups
    input_groups = ceil_div(inputs, width)
    recipe.dispatch(
        f"packed_product_q{packing.bits}",
        source + fill(_INPUT_RUN, body=_input_run(x.dtype)) + main,
        input_groups * ceil_div(rows, height),
        work=height * packing.padded * (WEIGHT_WORK + TERM_WORK * width),
        writes={"result": recipe.result},
        reads={"x": Typed(x, "vec4f" if x.dtype is float32 else "vec4u"), **reads},
        inputs=inputs,
        rows=rows,
        runs=runs,
        input_groups=input_groups,
    )


@lru_cache(maxsize=64)
def _in_tiles(side: int) -> str:
    inputs, quads = range(side // 16), range(side // 64)
    pairs = list(product(inputs, quads))
    multiply = [f"let w{q} = weights_at(quad, SIDE + row + {64 * q}u);" for q in quads]
    for i in inputs:
        multiply.append(f"let x{i} = tile[quad][input + {16 * i}u];")
        multiply += [f"sum{i}_{q} = plus_products(sum{i}_{q}, x{i}, w{q});" for q in quads]
    return fill(
        _IN_TILES,
        side=side,
        clear="\n".join(f"var sum{i}_{q} = vec4f();" for i, q in pairs),
        multiply="\n".join(multiply),
        store="\n".join(
            f"store(first_input + input + {16 * i}u, first_row + row + {64 * q}u, sum{i}_{q});"
            for i, q in pairs
        ),
    )


@lru_cache(maxsize=64)
def _along_columns(share: Share, has_offset: bool) -> str:
    pairs = list(product(range(share.inputs), range(share.rows)))
    multiply = []
    for i in range(share.inputs):
        multiply.append(
            f"let x{i} = input_run(min(first_input + {i}u, p.inputs - 1u) * p.runs + run);"
        )
        if has_offset:
            multiply.append(f"let all{i} = dot(x{i} * vec4(1.0), vec4(1.0));")
    for r in range(share.rows):
        multiply += [
            f"let row{r} = min(first_row + {r}u, p.rows - 1u);",
            f"let w{r} = code_run(row{r} * p.runs + run);",
            f"let s{r} = scale_and_offset(row{r}, run);",
        ]
        for i in range(share.inputs):
            offset = f" - s{r}.y * all{i}" * has_offset
            multiply.append(f"sum{i}_{r} += s{r}.x * inner(x{i}, w{r}){offset};")
    return fill(
        _ALONG_COLUMNS,
        **share._asdict(),
        clear="\n".join(f"var sum{i}_{r} = 0.0;" for i, r in pairs),
        multiply="\n".join(multiply),
        tell="\n".join(
            f"sums[{at}u * PITCH + thread] = sum{i}_{r};" for at, (i, r) in enumerate(pairs)
        ),
    )


def _input_run(dtype: DType) -> str:
    if dtype is float32:
        return "return mat4x4f(x[4u * at], x[4u * at + 1u], x[4u * at + 2u], x[4u * at + 3u]);"
    pairs = [_PAIR[dtype].format(f"{half}.{lane}") for half in "ab" for lane in "xyzw"]
    quads = ", ".join(f"vec4({a}, {b})" for a, b in zip(pairs[::2], pairs[1::2], strict=True))
    return f"let a = x[2u * at];\nlet b = x[2u * at + 1u];\nreturn mat4x4f({quads});"


def _code_run(bits: int) -> Block:
    """The codes less the usual zero. A field has to lie within the 23 bits of a fraction."""
    body, quads = Block(), []
    words = body.let("codes[at]")
    if bits in (5, 6):
        high = body.let("high[at]" if bits == 6 else "high[at / 2u] >> (at % 2u * 16u)")
    for quad in range(4):
        if bits == 8:
            word, places = f"{words}[{quad}]", "vec4(0u, 8u, 0u, 8u)"
            fields = (
                f"vec4({word}, {word}, {word} >> 16u, {word} >> 16u) & (vec4(255u) << {places})"
            )
        else:
            word, places = f"{words}[{quad // 2}] >> {quad % 2 * 16}u", "vec4(0u, 4u, 8u, 12u)"
            fields = f"vec4({word}) & (vec4(15u) << {places})"
        if bits in (5, 6):
            extra = bits - 4
            moves = ", ".join(f"{4 + at * (4 - extra)}u" for at in range(4))
            moved = f"vec4({high} >> {4 * quad * extra}u) << vec4({moves})"
            fields = f"({fields}) | (({moved}) & (vec4({(2**extra - 1) * 16}u) << {places}))"
        quads.append(body.let(f"centred({fields}, {places})"))
    body.lines.append(f"return mat4x4f({', '.join(quads)});")
    return body


def _scale_and_offset(zero: int, numbers: tuple[tuple[str, DType, int], ...]) -> Block:
    body, found = Block(), {}
    for part, dtype, runs in numbers:
        at = body.let(f"row * (p.runs / {runs}u) + run / {runs}u")
        found[part] = body.let(_NUMBER[dtype].format(part, at))
    scale, minimum = (
        " * ".join(found[part] for part in factors if part in found) or "0.0"
        for factors in (("scales", "subscales"), ("minima", "subminima"))
    )
    if "zeros" in found:
        minimum += f" + ({found['zeros']} - {zero}.0) * {scale}"
    body.lines.append(f"return vec2({scale}, {minimum});")
    return body


RECIPES: Recipes = {MULTIPLY_PACKED: _multiply}
