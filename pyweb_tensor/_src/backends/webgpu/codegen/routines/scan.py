"""Scans, in three steps: total each piece, scan those totals, and scan each piece from there.

One shader does the first step and the last. A line's last piece needs no total, so every total is
of a whole piece, and no op needs an identity.
"""

from functools import cache
from math import prod

from pyweb_tensor._src.backends.shader_lib.text import Block, Storage, fill, wgsl_type
from pyweb_tensor._src.backends.webgpu.codegen.routines.recipe import Recipe, Typed
from pyweb_tensor._src.compiler.ir import Whole
from pyweb_tensor._src.compiler.work import BYTE, LINE, arithmetic
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.primitives.casts import CAST
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.graph.primitives.routines import COMPACT, SCAN
from pyweb_tensor._src.graph.sizes import ceil_div

THREADS = 256
# By item size, a thread's share of a row. Being odd, it avoids conflicts between memory banks.
ROW_RUN = {4: 15, 8: 7, 16: 3}
COLUMN_RUN = 32
MANY_COLUMNS = 2**16  # Enough to fill a GPU with one thread each.

_COMBINE = """
alias T = $type;

fn combine(a: T, b: T) -> T {
  return $expression;
}
"""

# A workgroup stages consecutive elements: one piece of a row, or several whole rows. A thread
# group scans each.
_ROWS = """
const RUN = ${run}u;
var<workgroup> staged: array<T, 256u * RUN>;
var<workgroup> totals: array<T, 256>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_number(id);
  if (group >= p.groups) { return; }
  let rows = 256u / p.group_size;
  let row = group / p.pieces * rows;
  let piece = group % p.pieces;
  let width = min(256u * RUN, p.length - piece * 256u * RUN);
  let start = row * p.length + piece * 256u * RUN;
  let count = width * min(rows, p.lines - row);
  $stage
  workgroupBarrier();

  let lane = thread % p.group_size;
  let first = thread / p.group_size * width + lane * RUN;
  let end = min(min(first + RUN, (thread / p.group_size + 1u) * width), count);
  var total = staged[min(first, count - 1u)];
  let is_carried = p.totals_only == 0u && piece > 0u;
  var before = total;
  if (is_carried) {
    before = carries[row * (p.pieces - 1u) + piece - 1u];
  }
  for (var at = first + 1u; at < end; at++) { total = combine(total, staged[at]); }
  totals[thread] = total;
  workgroupBarrier();
  for (var gap = 1u; gap < p.group_size; gap *= 2u) {
    if (lane >= gap) { total = combine(totals[thread - gap], total); }
    workgroupBarrier();
    totals[thread] = total;
    workgroupBarrier();
  }
  if (p.totals_only != 0u) {
    if (thread == 255u) { result[group] = total; }
    return;
  }

  if (lane > 0u) {
    let nearer = totals[thread - 1u];
    before = select(nearer, combine(before, nearer), is_carried);
  }
  for (var at = first; at < end; at++) {
    let is_first = at == first && lane == 0u && !is_carried;
    before = select(combine(before, staged[at]), staged[at], is_first);
    staged[at] = before;
  }
  workgroupBarrier();
  for (var k = 0u; k < RUN; k++) {
    let at = k * 256u + thread;
    if (at < count) { result[start + at] = staged[at]; }
  }
}
"""

_ELEMENT = """
fn element(at: u32) -> T {
  return $value;
}
"""

# A thread walks down one piece of a column.
_COLUMNS = """
@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let job = group_number(id) * 256u + thread;
  if (job >= p.lines * p.pieces) { return; }
  let column = job % p.stride;
  let piece = job / p.stride % p.pieces;
  let slab = job / p.stride / p.pieces;
  let start = (slab * p.length + piece * p.run) * p.stride + column;
  var total = element(start);
  if (p.totals_only == 0u && piece > 0u) {
    total = combine(carries[(slab * (p.pieces - 1u) + piece - 1u) * p.stride + column], total);
  }
  if (p.totals_only == 0u) { result[start] = total; }
  for (var k = 1u; k < min(p.run, p.length - piece * p.run); k++) {
    total = combine(total, element(start + k * p.stride));
    if (p.totals_only == 0u) { result[start + k * p.stride] = total; }
  }
  if (p.totals_only != 0u) { result[job] = total; }
}
"""

_COMPACT = """
@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let at = group_number(id) * 256u + thread;
  if (at >= p.size) { return; }
  let before = select(counts[max(at, 1u) - 1u], 0, at == 0u);
  if (counts[at] != before && u32(before) < p.found) { result[before] = i32(at); }
}
"""


@cache
def with_combine(main: str, combine: Elementwise, dtype: DType) -> str:
    """A shader, with `T` for the dtype's compute type and `combine` for the op."""
    expression = combine.expressions[dtype._compute_type].format("a", "b")
    return fill(_COMBINE, type=wgsl_type(dtype), expression=expression) + main


@cache
def _shader(is_rows: bool, combine: Elementwise, storage: Storage, dtype: DType) -> str:
    """The source's elements are converted to `dtype` as they are loaded."""
    value = "source[at]"
    if storage.is_packed:
        each = storage.per_word
        value = storage.unpack(f"source[at / {each}u]", f"(at % {each}u * {storage.bits}u)")
    if storage.dtype is not dtype:
        value = CAST[dtype].expressions[storage.dtype._compute_type].format(value)
    # Written out, with all loads first, so that they are in flight together.
    run, stage = ROW_RUN[dtype.itemsize], Block()
    places = [f"{k * THREADS}u + thread" for k in range(run)]
    loaded = [stage.let(f"element(start + min({at}, count - 1u))") for at in places]
    stage.lines += [f"staged[{at}] = {name};" for at, name in zip(places, loaded, strict=True)]
    main = fill(_ELEMENT + (_ROWS if is_rows else _COLUMNS), value=value, run=run, stage=stage)
    return with_combine(main, combine, dtype)


def _scan(recipe: Recipe) -> None:
    [source], (_, axis, shape) = recipe.sources, recipe.arg
    length, stride = shape[axis], prod(shape[axis + 1 :])
    _scan_lines(recipe, source, recipe.result, length, stride)


def _scan_lines(recipe: Recipe, source: Whole, result: Whole, length: int, stride: int) -> None:
    dtype, lines, storage = result.dtype, source.size // length, Storage.of(source.dtype, False)
    if stride == 1:
        needed = ceil_div(length, ROW_RUN[dtype.itemsize])
        group_size = min(1 << (needed - 1).bit_length(), THREADS)
        run, layout = THREADS * ROW_RUN[dtype.itemsize], {"group_size": group_size}
    else:
        run = length if lines >= MANY_COLUMNS or length <= 2 * COLUMN_RUN else COLUMN_RUN
        group_size, layout = 1, {"run": run, "stride": stride}

    each = 4 * BYTE * dtype.itemsize + 3 * arithmetic(recipe.arg[0], dtype)

    def dispatch(target: Whole, carries: Whole, pieces: int, totals_only: bool) -> None:
        recipe.dispatch(
            "scan totals" if totals_only else "scan",
            _shader(stride == 1, recipe.arg[0], storage, dtype),
            ceil_div(lines * pieces * group_size, THREADS),
            work=each * run * (1 if stride == 1 else THREADS),
            writes={"result": target},
            reads={
                "source": Typed(source, storage.scalar_type),
                "carries": Typed(carries, wgsl_type(dtype)),
            },
            length=length,
            lines=lines,
            pieces=pieces,
            totals_only=totals_only,
            **layout,
        )

    pieces, carries = ceil_div(length, run), source
    if pieces > 1:
        totals, carries = (recipe.scratch(dtype, lines * (pieces - 1)) for _ in range(2))
        dispatch(totals, source, pieces - 1, True)
        _scan_lines(recipe, totals, carries, pieces - 1, stride)
    dispatch(result, carries, pieces, False)


def _compact(recipe: Recipe) -> None:
    [counts] = recipe.sources
    recipe.dispatch(
        "compact",
        _COMPACT,
        ceil_div(counts.size, THREADS),
        work=THREADS * LINE,
        writes={"result": recipe.result},
        reads={"counts": counts},
        size=counts.size,
        found=recipe.result.size,
    )


RECIPES = {SCAN: _scan, COMPACT: _compact}
