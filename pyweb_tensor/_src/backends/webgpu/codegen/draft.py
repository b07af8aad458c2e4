"""A short shader for a matrix product, which stands in while the tiled one compiles.

A driver's time goes by the length of a shader, so this has one copy of each operand's code and of
the epilogue. It adds the terms in the order of the tiles that it stands for: see `matmul.py`.
"""

from pyweb_tensor._src.backends.shader_lib.text import Block, fill, narrowed
from pyweb_tensor._src.backends.webgpu.codegen.emitter import Emitter, Point
from pyweb_tensor._src.backends.webgpu.codegen.matmul import runs_along_k
from pyweb_tensor._src.backends.webgpu.codegen.schedule import Draft
from pyweb_tensor._src.compiler.ir import BATCH, COLUMN, PART, REDUCED, ROW, reductions

# Loops end at `p.zero + ...`, or the driver would write them out.
_MAIN = """
const SIDE = ${side}u;
const QUADS = SIDE / 4u;
const THREADS = QUADS * QUADS;
const DEPTH = 16u;

var<workgroup> tiles: array<array<f32, 2u * SIDE + 1u>, DEPTH>;

$fetch_a
$fetch_b

fn finish(part: u32, batch: u32, m: u32, n: u32, sum: f32) {
  $finish
}

fn quad(k: u32, at: u32) -> vec4f {
  let row = &tiles[k];
  return vec4((*row)[at], (*row)[at + QUADS], (*row)[at + 2u * QUADS], (*row)[at + 3u * QUADS]);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_number(id);
  if (group >= p.groups) { return; }
  let tiles_x = (p.size_n + SIDE - 1u) / SIDE;
  let tiles_y = (p.size_m + SIDE - 1u) / SIDE;
  let n0 = group % tiles_x * SIDE;
  let m0 = group / tiles_x % tiles_y * SIDE;
  let batch = group / (tiles_x * tiles_y) / p.parts;
  let part = group / (tiles_x * tiles_y) % p.parts;
  let k_end = min(part * p.run + p.run, p.size_k);
  let x = thread % QUADS;
  let y = thread / QUADS;

  var total = mat4x4f();
  for (var slice = 0u; slice < p.slices; slice++) {
    var sums = mat4x4f();
    let first = part * p.run + (slice << p.share_bits);
    for (var term = 0u; k_of(first, term) < k_end; term += DEPTH) {
      for (var item = thread; item < p.zero + SIDE * DEPTH; item += THREADS) {
        let a = $spot_a;
        let b = $spot_b;
        tiles[a.y][a.x] = fetch_a(batch, m0 + a.x, k_of(first, term + a.y), k_end);
        tiles[b.y][SIDE + b.x] = fetch_b(batch, n0 + b.x, k_of(first, term + b.y), k_end);
      }
      workgroupBarrier();
      for (var k = 0u; k < p.zero + DEPTH; k++) {
        let a = quad(k, y);
        let b = quad(k, SIDE + x);
        sums[0] = fma(a.xxxx, b, sums[0]);
        sums[1] = fma(a.yyyy, b, sums[1]);
        sums[2] = fma(a.zzzz, b, sums[2]);
        sums[3] = fma(a.wwww, b, sums[3]);
      }
      workgroupBarrier();
    }
    total += sums;
  }

  for (var at = 0u; at < p.zero + 16u; at++) {
    let m = m0 + y + at / 4u * QUADS;
    let n = n0 + x + at % 4u * QUADS;
    if (m < p.size_m && n < p.size_n) { finish(part, batch, m, n, total[at / 4u][at % 4u]); }
  }
}

// A slice has a share of each step along k.
fn k_of(first: u32, term: u32) -> u32 {
  let earlier = (term >> p.share_bits) << p.share_bits;
  return first + earlier * p.slices + term - earlier;
}
"""

_FETCH = """
fn fetch_$name(batch: u32, at: u32, k: u32, k_end: u32) -> f32 {
  if (k >= k_end || at >= p.size_$role) { return 0.0; }
  $body
}
"""


def write_draft(emitter: Emitter, draft: Draft) -> str:
    signature = emitter.signature
    [dot] = reductions(signature.code)
    parts = {}
    for name, role, operand in zip("ab", (ROW, COLUMN), signature.code[dot].args, strict=True):
        body = Block()
        point = _point(emitter, body, {BATCH: "batch", role: "at", REDUCED: "k"})
        [value] = emitter.evaluate(body, point, [operand], {})[operand]
        body.lines.append(f"return {value};")
        parts[f"fetch_{name}"] = fill(_FETCH, name=name, role=role, body=body)
        parts[f"spot_{name}"] = (
            "vec2u(item / DEPTH, item % DEPTH)"
            if runs_along_k(emitter, operand)
            else "vec2u(item % SIDE, item / SIDE)"
        )
    finish = Block()
    point = _point(emitter, finish, {PART: "part", BATCH: "batch", ROW: "m", COLUMN: "n"})
    known = {dot: [finish.let(narrowed("sum", signature.code[dot].dtype))]}
    emitter.store(finish, point, list(signature.stores), known)
    return fill(_MAIN, side=draft.rows, finish=finish, **parts)


def _point(emitter: Emitter, block: Block, positions: dict[str, str]) -> Point:
    """One element, from its flat position along each of some roles."""
    point = Point([{}])
    for role, position in positions.items():
        point = point.at(emitter.locate(block, emitter.signature.dims(role), position))
    return point
