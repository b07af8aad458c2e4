"""The shader for matrix products, and so for convolution, whose window is just more dimensions.

A workgroup walks along k. At each step its threads fetch 4 x 4 blocks of the operands, in
whichever direction memory runs, and put them in workgroup memory with k as the slow axis. The next
blocks are fetched while the current tiles are multiplied.

A small product is bound by the wait at each step. Its threads form slices, each of which takes a
share of a much deeper step, and whose sums are added at the end.
"""

from pyweb_tensor.codegen.portable.storage import narrowed, register_type
from pyweb_tensor.codegen.portable.text import Block, fill
from pyweb_tensor.codegen.wgsl.operand import write_operand
from pyweb_tensor.codegen.wgsl.scalar import Emitter
from pyweb_tensor.codegen.wgsl.tiling import LANES, Tiles
from pyweb_tensor.compiler.ir import BATCH, COLUMN, PART, ROW, reductions

_MAIN = """
alias Quad = vec4<$element>;
alias Square = array<Quad, 4>;
alias Finished = array<Quad, $finished>;

const ROW_QUADS = ${rows}u / 4u;
const COLUMN_QUADS = ${columns}u / 4u;
const WIDTH = ROW_QUADS + COLUMN_QUADS;
const DEPTH = ${depth}u;
const SLICES = ${slices}u;
const SHARE = DEPTH / SLICES;
const THREADS_Y = ${threads_y}u;
const THREADS_X = ${threads_x}u;
const SLICE = THREADS_X * THREADS_Y;
const THREADS = SLICE * SLICES;
const PATCH_X = min(THREADS_X, max(8u, 32u / THREADS_Y));
const PATCHES_X = THREADS_X / PATCH_X;

// Browsers clamp every index. With k as an axis of its own, one clamp serves a whole step.
var<workgroup> tiles: array<array<array<Quad, WIDTH>, SHARE>, SLICES * ${stages}u>;

$fetch_a
$fetch_b

// Threads that put blocks along k would all meet in one bank, unless each is moved aside.
fn aside(k_quad: u32, quads: u32) -> u32 {
  return k_quad * max(32u / DEPTH, 1u) % min(quads, 8u);
}

fn put(stage: u32, k_quad: u32, place: u32, block: Square) {
  let slice = stage + k_quad / (SHARE / 4u);
  let k = k_quad % (SHARE / 4u) * 4u;
  tiles[slice][k][place] = block[0];
  tiles[slice][k + 1u][place] = block[1];
  tiles[slice][k + 2u][place] = block[2];
  tiles[slice][k + 3u][place] = block[3];
}

fn finish(part: u32, batch: u32, m: u32, n: u32, sums: Finished) {
  if (m >= p.size_m || n >= p.size_n) { return; }
  $finish
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = id.y * p.grid_x + id.x;
  if (group >= p.groups) { return; }
  let tiles_x = (p.size_n + ${columns}u - 1u) / ${columns}u;
  let tiles_y = (p.size_m + ${rows}u - 1u) / ${rows}u;
  let n0 = group % tiles_x * ${columns}u;
  let m0 = group / tiles_x % tiles_y * ${rows}u;
  let batch = group / (tiles_x * tiles_y) / p.parts;
  let part = group / (tiles_x * tiles_y) % p.parts;
  let k_start = part * p.run;
  let k_end = min(k_start + p.run, p.size_k);

  // This thread's blocks: `x` quads along the rows or columns, and `y` quads along k.
  let fetches_a = thread < ROW_QUADS * DEPTH / 4u;
  let fetches_b = thread >= THREADS - COLUMN_QUADS * DEPTH / 4u;
  let a = $spot_a;
  let b = $spot_b;

  // Each run of 32 threads covers a compact patch, so that it loads few distinct quads.
  let slice = $slice;
  let own = thread % SLICE;
  let x = own / 32u % PATCHES_X * PATCH_X + own % PATCH_X;
  let y = own / 32u / PATCHES_X * (32u / PATCH_X) + own % 32u / PATCH_X;
  $declare

  if (fetches_a) { $block_a = fetch_a(batch, m0 + a.x * 4u, k_start + a.y * 4u, k_end); }
  if (fetches_b) { $block_b = fetch_b(batch, n0 + b.x * 4u, k_start + b.y * 4u, k_end); }
  for (var k = k_start; k < k_end; k += DEPTH) {
    let stage = $stage;
    if (fetches_a) { put(stage, a.y, $place_a, open_a($block_a, k + a.y * 4u, k_end)); }
    if (fetches_b) { put(stage, b.y, ROW_QUADS + $place_b, open_b($block_b, k + b.y * 4u, k_end)); }
    workgroupBarrier();
    if (fetches_a) { $block_a = fetch_a(batch, m0 + a.x * 4u, k + DEPTH + a.y * 4u, k_end); }
    if (fetches_b) { $block_b = fetch_b(batch, n0 + b.x * 4u, k + DEPTH + b.y * 4u, k_end); }
    $multiply
  }
  $results
}
"""

# The slices' sums meet in the tiles' memory, some rows of a block at a time.
_ADD_SLICES = """
workgroupBarrier();
$share
workgroupBarrier();
for (var row = slice; row < ${rows}u; row += SLICES) {
  var total = Quad();
  for (var other = 0u; other < SLICES; other++) {
    let at = row * THREADS + other * SLICE + own;
    total += tiles[at / (WIDTH * SHARE)][at / WIDTH % SHARE][at % WIDTH];
  }
  finish(part, batch, $m + row, $n, Finished(total));
}
"""

_SHARE = """\
{
  let at = ${row}u * THREADS + thread;
  tiles[at / (WIDTH * SHARE)][at / WIDTH % SHARE][at % WIDTH] = $sum;
}"""


def write_matmul(emitter: Emitter, tiles: Tiles) -> str:
    signature = emitter.signature
    [dot] = reductions(signature.code)
    first, second = signature.code[dot].args
    a, b = write_operand(emitter, first, ROW, "a"), write_operand(emitter, second, COLUMN, "b")
    element = register_type(signature.code[dot].dtype)
    # Unless some thread fetches for both operands, their blocks can share registers.
    fetches_both = (tiles.rows + tiles.columns) * tiles.depth > LANES**2 * tiles.threads
    blocks = {"block_a": a.type, "block_b": b.type}
    if a.type == b.type and not fetches_both:
        blocks = {"block": a.type}
    declare = [f"var {name} = {kind}();" for name, kind in blocks.items()] + [
        f"var sum{row}_{quad} = Quad();"
        for row in range(tiles.block_rows)
        for quad in range(tiles.block_columns // LANES)
    ]
    a_aside, b_aside = a.along_k and tiles.swizzle, b.along_k and tiles.swizzle
    finished = LANES if tiles.slices == 1 else 1
    return fill(
        _MAIN,
        **tiles._asdict(),
        element=element,
        threads_y=tiles.rows // tiles.block_rows,
        threads_x=tiles.columns // tiles.block_columns,
        fetch_a=a.functions,
        fetch_b=b.functions,
        spot_a=_spot("ROW_QUADS", a.along_k),
        spot_b=_spot("COLUMN_QUADS", b.along_k),
        place_a=_place("a.x", "a.y", "THREADS_Y", a_aside),
        place_b=_place("b.x", "b.y", "THREADS_X", b_aside),
        block_a=min(blocks),
        block_b=max(blocks),
        slice="thread / SLICE" if tiles.slices > 1 else "0u",
        stage="k / DEPTH % 2u * SLICES" if tiles.stages > 1 else "0u",
        finished=finished,
        finish=_finish(emitter, dot, finished),
        declare="\n".join(declare),
        multiply=_multiply(tiles, element, a_aside, b_aside),
        results=_results(tiles),
    )


def _multiply(tiles: Tiles, element: str, a_along_k: bool, b_along_k: bool) -> Block:
    """The product of the two tiles, written out: as a loop it is a fifth slower on NVIDIA."""
    form = "fma(Quad({}), {}, {})" if element == "f32" else "{} * {} + {}"
    body = Block()
    for k in range(tiles.depth // tiles.slices):
        k_quad, line = f"slice * SHARE / 4u + {k // LANES}u", f"tiles[stage + slice][{k}]"
        y = body.let(_place("y", k_quad, "THREADS_Y", a_along_k))
        x = body.let(_place("x", k_quad, "THREADS_X", b_along_k))
        a = [
            body.let(f"{line}[{y} + {quad}u * THREADS_Y]")
            for quad in range(tiles.block_rows // LANES)
        ]
        b = [
            body.let(f"{line}[ROW_QUADS + {x} + {quad}u * THREADS_X]")
            for quad in range(tiles.block_columns // LANES)
        ]
        for row in range(tiles.block_rows):
            for quad, factor in enumerate(b):
                total = f"sum{row}_{quad}"
                term = form.format(f"{a[row // LANES]}[{row % LANES}]", factor, total)
                body.lines.append(f"{total} = {term};")
    if tiles.stages == 1:
        body.lines.append("workgroupBarrier();")
    return body


def _rows_at_once(tiles: Tiles) -> int:
    """How many rows of every thread's sums the tiles' memory has room for."""
    quads = (tiles.rows + tiles.columns) // LANES * tiles.depth * tiles.stages
    return LANES if tiles.slices == 1 or quads >= LANES * tiles.threads else 2


def _results(tiles: Tiles) -> str:
    count = _rows_at_once(tiles)
    pieces = []
    for first in range(0, tiles.block_rows, count):
        m = f"m0 + (y + {first // LANES}u * THREADS_Y) * 4u + {first % LANES}u"
        for quad in range(tiles.block_columns // LANES):
            n = f"n0 + (x + {quad}u * THREADS_X) * 4u"
            sums = [f"sum{first + row}_{quad}" for row in range(count)]
            if tiles.slices == 1:
                pieces.append(f"finish(part, batch, {m}, {n}, Finished({', '.join(sums)}));")
            else:
                share = [fill(_SHARE, row=row, sum=total) for row, total in enumerate(sums)]
                pieces.append(fill(_ADD_SLICES, share="\n".join(share), rows=count, m=m, n=n))
    return "\n".join(pieces)


def _spot(quads: str, along_k: bool) -> str:
    """Neighbouring threads take neighbouring memory."""
    if along_k:
        return f"vec2u(thread / (DEPTH / 4u) % {quads}, thread % (DEPTH / 4u))"
    return f"vec2u(thread % {quads}, thread / {quads} % (DEPTH / 4u))"


def _place(quad: str, k_quad: str, threads: str, along_k: bool) -> str:
    return f"({quad} ^ aside({k_quad}, {threads}))" if along_k else quad


def _finish(emitter: Emitter, dot: int, rows: int) -> Block:
    """The epilogue and the stores, for four results along each row. All loads come first."""
    signature = emitter.signature
    body = Block()
    columns = signature.dims(COLUMN)
    if emitter.has_runs(columns):
        point = emitter.run(body, columns, "n")
    else:
        point = emitter.ragged(body, columns, "n", "p.size_n")
    point = point.at(dict.fromkeys(signature.dims(PART), "part"))
    point = point.at(emitter.locate(body, signature.dims(BATCH), "batch"))
    stores, lines = list(signature.stores), []
    for row in range(rows):
        m = body.let(f"min(m + {row}u, p.size_m - 1u)")
        line = point.at(emitter.locate(body, signature.dims(ROW), m))
        sums = [body.let(narrowed(f"sums[{row}].{c}", signature.code[dot].dtype)) for c in "xyzw"]
        lines.append((line, emitter.evaluate(body, line, [s.value for s in stores], {dot: sums})))
    for row, (line, values) in enumerate(lines):
        guarded = Block(body)
        emitter.store(guarded, line, stores, values)
        body.nest(f"if (m + {row}u < p.size_m)", guarded)
    return body
