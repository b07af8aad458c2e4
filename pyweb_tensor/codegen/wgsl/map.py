"""The shader for elementwise work."""

from pyweb_tensor.codegen.portable.text import Block, fill
from pyweb_tensor.codegen.wgsl.scalar import Emitter, Point
from pyweb_tensor.codegen.wgsl.schedule import Map

_MAIN = """
@compute @workgroup_size($threads)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let item = (id.y * p.grid_x + id.x) * ${threads}u + thread;
  let first = item * ${lanes}u;
  if (first >= p.results) { return; }
  $body
}
"""


def write_map(emitter: Emitter, schedule: Map) -> str:
    signature = emitter.signature
    dims = list(range(len(signature.roles)))
    body = Block()
    if schedule.lanes == 1:
        point = Point([emitter.locate(body, dims, "first")])
    elif len(dims) > 1 and emitter.has_runs(dims):
        point = emitter.run(body, dims, "first")._replace(quad="item")
    else:  # A flat kernel takes this form at every length, so that one shader serves them all.
        point = emitter.ragged(body, dims, "first", "p.results")._replace(quad="item")
    emitter.store(body, point, list(signature.stores), {})
    return fill(_MAIN, threads=schedule.threads, lanes=schedule.lanes, body=body)
