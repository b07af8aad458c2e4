"""The shader for matrix products, and so for convolution, whose window is just more dimensions.

A workgroup walks along k. At each step its threads fetch 4 x 4 blocks of the operands, in
whichever direction memory runs, and put them in workgroup memory with k as the slow axis. The next
blocks are fetched while the current tiles are multiplied.

A small product is bound by the wait at each step. Its threads form slices, each of which takes a
share of a much deeper step, and whose sums are added at the end.
"""

from itertools import product
from typing import NamedTuple

from pyweb_tensor._src.backends.shader_lib.text import (
    LANES,
    Block,
    fill,
    lane_of,
    narrowed,
    wgsl_type,
)
from pyweb_tensor._src.backends.webgpu.codegen.emitter import (
    UNIT,
    Coordinates,
    Emitter,
    Point,
    Signature,
)
from pyweb_tensor._src.backends.webgpu.codegen.schedule import Tiles
from pyweb_tensor._src.compiler.ir import BATCH, COLUMN, LOAD, PART, REDUCED, ROW, reductions
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise

# How the tiled product fetches a 4 x 4 block of an operand.
# A thread waits for a load only when it first looks at the value. So `fetch` leaves a block as
# memory has it, and `open` converts, transposes and trims it a whole step later.

_FUNCTIONS = """
$coordinates

// Take the four rows or columns from `first`. Those past the end repeat others, and are never
// stored. Their coordinates take divisions, which a compiler would leave in the loop.
fn enter_$name(batch: u32, first: u32) {
  $enter
}

fn fetch_$name(k: u32, k_end: u32) -> $type {
  if (k >= k_end) { return $type(); }
  $fetch
}

// Quad j holds k + j.
fn open_$name(block: $type, k: u32, k_end: u32) -> Square {
  var square = array<Quad, 4>($quads);
  $trim
  return square;
}
"""

_TRIM = """\
if (k + 3u >= k_end) {
  square[1] = select(Quad(), square[1], k + 1u < k_end);
  square[2] = select(Quad(), square[2], k + 2u < k_end);
  square[3] = Quad();
}"""


class Operand(NamedTuple):
    functions: str
    type: str  # Of a block that is fetched and not yet opened.
    along_k: bool  # Its memory is consecutive along k, and not just along a short window.


def write_operand(emitter: Emitter, operand: int, role: str, name: str) -> Operand:
    signature = emitter.signature
    instr = signature.code[operand]
    dims, reduced, size = signature.dims(role), signature.dims(REDUCED), f"p.size_{role}"
    enter, body, along_k = Block(), Block(), runs_along_k(emitter, operand)
    names: dict[str, str] = {}  # By a coordinate's expression, the variable that keeps it.

    def kept(where: Coordinates) -> Coordinates:
        return {dim: names.setdefault(x, f"{name}_at{len(names)}") for dim, x in where.items()}

    batch = kept(emitter.locate(enter, signature.dims(BATCH), "batch"))
    if emitter.has_runs(dims) and (len(dims) > 1 or not along_k):
        across = emitter.run(enter, dims, enter.let(f"min(first, {size} - 4u)"))
    else:
        across = emitter.ragged(enter, dims, "first", size)
    across = Point([*map(kept, across.lanes)], across.run)
    enter.lines += [f"{variable} = {x};" for x, variable in names.items()]
    along = emitter.four(body, reduced, "k", "k_end")
    line, others = (along, across) if along_k else (across, along)
    points = [line.at(lane | batch) for lane in others.lanes]

    if instr.op is LOAD and not instr.args and emitter.is_vector(line, instr.ref):
        storage = signature.bindings[signature.patterns[instr.ref].binding]
        kind = storage.vector_type
        fetched = [emitter.vector_at(body, point, instr.ref) for point in points]
        values = [storage.unpack_vector(f"block[{at}]") for at in range(LANES)]
    else:
        kind = "Quad"
        fetched = [f"Quad({', '.join(_scalars(emitter, body, at, operand))})" for at in points]
        values = [[f"block[{at}].{lane}" for lane in "xyzw"] for at in range(LANES)]
    quads = [f"Quad({', '.join(q)})" for q in (zip(*values, strict=True) if along_k else values)]
    block = f"array<{kind}, 4>"
    body.lines.append(f"return {block}({', '.join(fetched)});")
    trim = _TRIM if along.active else ""
    functions = fill(
        _FUNCTIONS,
        coordinates="\n".join(f"var<private> {x}: u32;" for x in names.values()),
        enter=enter,
        name=name,
        type=block,
        fetch=body,
        quads=", ".join(quads),
        trim=trim,
    )
    return Operand(functions, block, along_k)


def _scalars(emitter: Emitter, body: Block, point: Point, operand: int) -> list[str]:
    instr = emitter.signature.code[operand]
    if instr.op is not LOAD or not instr.args or instr.dtype.itemsize < 4:
        lanes = emitter.evaluate(body, point, [operand], {})[operand]
        return [lane_of(lanes, lane) for lane in range(LANES)]
    # Padding skips its loads, since choosing between a load and zero would wait for it.
    [mask] = instr.args
    inside = emitter.evaluate(body, point, [mask], {})[mask]
    name = f"padded{len(body.lines)}"
    body.lines.append(f"var {name} = Quad();")
    for lane, where in enumerate(point.lanes):
        element = emitter.element_at(body, instr.ref, where)
        body.lines.append(f"if ({lane_of(inside, lane)}) {{ {name}[{lane}] = {element}; }}")
    return [name]


def runs_along_k(emitter: Emitter, operand: int) -> bool:
    signature = emitter.signature
    instr = signature.code[operand]
    if instr.op is not LOAD:
        return False
    strides = signature.patterns[instr.ref].strides
    overlaps = signature.exact[-1] and strides.count(UNIT) > 1
    return signature.roles[-1] == REDUCED and strides[-1] == UNIT and not overlaps


_MAIN = """
alias Quad = vec4<$element>;
alias Square = array<Quad, 4>;
alias Turn = array<Quad, TURN_ROWS>;
alias Finished = $finished;

const TURN_ROWS = ${turn_rows}u;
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
var<workgroup> tiles: array<array<array<Quad, WIDTH>, SHARE>, SLICES>;

$fetch_a
$fetch_b

// Threads that put blocks along k would all meet in one bank, unless each is moved aside.
fn aside(k_quad: u32, quads: u32) -> u32 {
  return k_quad * max(32u / DEPTH, 1u) % min(quads, 8u);
}

fn put(k_quad: u32, place: u32, block: Square) {
  let slice = k_quad / (SHARE / 4u);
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
  let group = group_number(id);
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
  enter_a(batch, m0 + a.x * 4u);
  enter_b(batch, n0 + b.x * 4u);

  // Each run of 32 threads covers a compact patch, so that it loads few distinct quads.
  let slice = $slice;
  let own = thread % SLICE;
  let x = own / 32u % PATCHES_X * PATCH_X + own % PATCH_X;
  let y = own / 32u / PATCHES_X * (32u / PATCH_X) + own % 32u / PATCH_X;
  $declare

  if (fetches_a) { $block_a = fetch_a(k_start + a.y * 4u, k_end); }
  if (fetches_b) { $block_b = fetch_b(k_start + b.y * 4u, k_end); }
  for (var k = k_start; k < k_end; k += DEPTH) {
    if (fetches_a) { put(a.y, $place_a, open_a($block_a, k + a.y * 4u, k_end)); }
    if (fetches_b) { put(b.y, ROW_QUADS + $place_b, open_b($block_b, k + b.y * 4u, k_end)); }
    workgroupBarrier();
    if (fetches_a) { $block_a = fetch_a(k + DEPTH + a.y * 4u, k_end); }
    if (fetches_b) { $block_b = fetch_b(k + DEPTH + b.y * 4u, k_end); }
    $multiply
    workgroupBarrier();
  }

  // As a loop, since a driver takes a second to compile 64 copies of a long epilogue.
  for (var turn = 0u; turn < ${turns}u; turn++) {
    var sums = array<Quad, TURN_ROWS>();
    switch (turn) {
      $cases
      default: {}
    }
    let row = turn / (${block_columns}u / 4u) * TURN_ROWS;
    let m = m0 + (y + row / 4u * THREADS_Y) * 4u + row % 4u;
    let n = n0 + (x + turn % (${block_columns}u / 4u) * THREADS_X) * 4u;
    $results
  }
}
"""

# The slices' sums meet in the tiles' memory.
_ADD_SLICES = """\
$share
workgroupBarrier();
for (var line = slice; line < TURN_ROWS; line += SLICES) {
  var total = Quad();
  for (var other = 0u; other < SLICES; other++) {
    let at = line * THREADS + other * SLICE + own;
    total += tiles[at / (WIDTH * SHARE)][at / WIDTH % SHARE][at % WIDTH];
  }
  finish(part, batch, m + line, n, array<Quad, 1>(total));
}
$again"""

_SHARE = """\
let at$row = ${row}u * THREADS + thread;
tiles[at$row / (WIDTH * SHARE)][at$row / WIDTH % SHARE][at$row % WIDTH] = sums[$row];"""

LONG_EPILOGUE = 24


def write_matmul(emitter: Emitter, tiles: Tiles) -> str:
    signature = emitter.signature
    [dot] = reductions(signature.code)
    first, second = signature.code[dot].args
    a, b = write_operand(emitter, first, ROW, "a"), write_operand(emitter, second, COLUMN, "b")
    element = wgsl_type(signature.code[dot].dtype)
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
    rows = _turn_rows(signature, tiles)
    cases, finished, results = _cases(tiles, rows), rows, "finish(part, batch, m, n, sums);"
    if tiles.slices > 1:
        share = "\n".join(fill(_SHARE, row=row) for row in range(rows))
        finished, results = (
            1,
            fill(_ADD_SLICES, share=share, again="workgroupBarrier();" * (len(cases) > 1)),
        )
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
        place_a=_place("a.x", "a.y", "THREADS_Y", a.along_k),
        place_b=_place("b.x", "b.y", "THREADS_X", b.along_k),
        block_a=min(blocks),
        block_b=max(blocks),
        slice="thread / SLICE" if tiles.slices > 1 else "0u",
        finished="Turn" if tiles.slices == 1 else "array<Quad, 1>",
        finish=write_finish(emitter, dot, finished),
        declare="\n".join(declare),
        multiply=_multiply(tiles, element, a.along_k, b.along_k),
        turn_rows=rows,
        turns=len(cases),
        cases="\n".join(cases),
        results=results,
    )


def _multiply(tiles: Tiles, element: str, a_along_k: bool, b_along_k: bool) -> Block:
    """The product of the two tiles, written out: as a loop it is a fifth slower on NVIDIA."""
    expression = "fma(Quad({}), {}, {})" if element == "f32" else "{} * {} + {}"
    body = Block()
    for k in range(tiles.depth // tiles.slices):
        k_quad, line = f"slice * SHARE / 4u + {k // LANES}u", f"tiles[slice][{k}]"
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
                term = expression.format(f"{a[row // LANES]}[{row % LANES}]", factor, total)
                body.lines.append(f"{total} = {term};")
    return body


def _turn_rows(signature: Signature, tiles: Tiles) -> int:
    """How many rows of its block a thread finishes at once."""
    if tiles.slices > 1:
        room = (tiles.rows + tiles.columns) // LANES * tiles.depth
        return LANES if room >= LANES * tiles.threads else 2
    cost = sum(i.op.cost for i in signature.code if isinstance(i.op, Elementwise))
    is_packed = any(storage.is_packed for storage in signature.bindings[: signature.writable])
    is_wide = any(instr.dtype.itemsize > 4 for instr in signature.code)
    return 1 if cost > LONG_EPILOGUE or is_packed or is_wide else LANES


def _cases(tiles: Tiles, rows: int) -> list[str]:
    corners = product(range(0, tiles.block_rows, rows), range(tiles.block_columns // LANES))
    turns = [[f"sum{first + row}_{quad}" for row in range(rows)] for first, quad in corners]
    return [
        f"case {at}u: {{ sums = array<Quad, TURN_ROWS>({', '.join(sums)}); }}"
        for at, sums in enumerate(turns)
    ]


def _spot(quads: str, along_k: bool) -> str:
    """Neighbouring threads take neighbouring memory."""
    if along_k:
        return f"vec2u(thread / (DEPTH / 4u) % {quads}, thread % (DEPTH / 4u))"
    return f"vec2u(thread % {quads}, thread / {quads} % (DEPTH / 4u))"


def _place(quad: str, k_quad: str, threads: str, along_k: bool) -> str:
    return f"({quad} ^ aside({k_quad}, {threads}))" if along_k else quad


def write_finish(emitter: Emitter, dot: int, rows: int) -> Block:
    """The epilogue and the stores, for four results along each row. All loads come first."""
    signature = emitter.signature
    body = Block()
    columns = signature.dims(COLUMN)
    point = emitter.four(body, columns, "n", "p.size_n")
    point = point.at(dict.fromkeys(signature.dims(PART), "part"))
    point = point.at(emitter.locate(body, signature.dims(BATCH), "batch"))
    stores, lines = list(signature.stores), []
    for row in range(rows):
        m = body.let(f"min(m + {row}u, p.size_m - 1u)")
        line = point.at(emitter.locate(body, signature.dims(ROW), m))
        sums = [body.let(narrowed(f"sums[{row}].{c}", signature.code[dot].dtype)) for c in "xyzw"]
        lines.append((line, emitter.evaluate(body, line, [s.value for s in stores], {dot: sums})))
    for row, (line, values) in enumerate(lines):
        branch = Block(body)
        emitter.store(branch, line, stores, values)
        body.nest(f"if (m + {row}u < p.size_m)", branch)
    return body
