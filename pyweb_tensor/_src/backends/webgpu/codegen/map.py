"""The shader for elementwise work."""

from pyweb_tensor._src.backends.shader_lib.text import LANES, Block, Values, fill
from pyweb_tensor._src.backends.webgpu.codegen.emitter import UNIT, Emitter, Point
from pyweb_tensor._src.backends.webgpu.codegen.schedule import Map, Transpose
from pyweb_tensor._src.compiler.ir import LOAD

EARLY_LOADS = 8

_MAIN = """
@compute @workgroup_size($threads)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let item = group_number(id) * ${threads}u + thread;
  let first = item * ${lanes}u;
  if (first >= p.results) { return; }
  $body
}
"""

_TRANSPOSE = """
const WIDTH = ${threads_x}u * 4u;
const HEIGHT = ${threads_y}u * 4u;
const PATCH_X = ${patch_x}u;
const PATCHES_X = ${threads_x}u / PATCH_X;

@compute @workgroup_size($threads_x * $threads_y)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_number(id);
  let tiles_x = ($width + WIDTH - 1u) / WIDTH;
  let tiles_y = ($height + HEIGHT - 1u) / HEIGHT;
  let matrix = group / (tiles_x * tiles_y);
  // Each run of 32 threads covers a compact patch, and so moves whole lines of memory both ways.
  let x = thread / 32u % PATCHES_X * PATCH_X + thread % PATCH_X;
  let y = thread / 32u / PATCHES_X * (32u / PATCH_X) + thread % 32u / PATCH_X;
  let column = group % tiles_x * WIDTH + x * 4u;
  let row = group / tiles_x % tiles_y * HEIGHT + y * 4u;
  if (group >= p.groups || row >= $height || column >= $width) { return; }
  $body
}
"""


def write_map(emitter: Emitter, schedule: Map) -> str:
    signature = emitter.signature
    dims = list(range(len(signature.roles)))
    body = Block()
    known: Values = {}
    if schedule.lanes == 1:
        point = Point([emitter.locate(body, dims, "first")])
        # Emulation branches, and no compiler moves a load ahead of that.
        loads = [at for at, instr in enumerate(signature.code) if instr.op is LOAD]
        emitter.evaluate(body, point, loads[:EARLY_LOADS], {})
        if schedule.is_compact:
            from pyweb_tensor._src.backends.webgpu.codegen.emulation import evaluate_in_loop

            known = evaluate_in_loop(emitter, body, point)
    elif len(dims) > 1 and emitter.has_runs(dims):
        point = emitter.run(body, dims, "first")._replace(quad="item")
    else:  # A flat kernel takes this path at every length, so that one shader serves them all.
        point = emitter.ragged(body, dims, "first", "p.results")._replace(quad="item")
    emitter.store(body, point, list(signature.stores), known)
    return fill(_MAIN, threads=schedule.threads, lanes=schedule.lanes, body=body)


def write_transpose(emitter: Emitter, schedule: Transpose) -> str:
    signature, body = emitter.signature, Block()
    *others, last = range(len(signature.roles))
    others.remove(schedule.down)
    matrix = emitter.locate(body, others, "matrix")
    down, across = (
        emitter.four(body, [dim], first, f"p.n{dim}")
        for dim, first in ((schedule.down, "row"), (last, "column"))
    )
    crossing = [
        at
        for at, (op, _, args, ref) in enumerate(signature.code)
        if op is LOAD and not args and signature.patterns[ref].strides[schedule.down] == UNIT
    ]
    columns = [emitter.evaluate(body, down.at(at | matrix), crossing, {}) for at in across.lanes]
    stores, rows = list(signature.stores), []
    for row in range(LANES):
        known: Values = {at: [column[at][row] for column in columns] for at in crossing}
        point = across.at(down.lanes[row] | matrix)
        rows.append((point, emitter.evaluate(body, point, [s.value for s in stores], known)))
    for row, (point, values) in enumerate(rows):
        branch = Block(body)
        emitter.store(branch, point, stores, values)
        body.nest(f"if ({down.active[row] if down.active else 'true'})", branch)
    sizes = {"height": f"p.n{schedule.down}", "width": f"p.n{last}"}
    return fill(_TRANSPOSE, **schedule._asdict(), **sizes, body=body)
