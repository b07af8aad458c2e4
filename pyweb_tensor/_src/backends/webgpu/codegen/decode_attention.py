"""Attention for a few queries, as in decoding: a workgroup shares out the keys of one."""

from pyweb_tensor._src.backends.shader_lib.text import fill
from pyweb_tensor._src.backends.webgpu.codegen.attention_schedule import (
    GROUP_SIZE,
    DecodeAttention,
    highest_of,
)
from pyweb_tensor._src.backends.webgpu.codegen.tiling import LANES

_DECODE = """
const THREADS = ${threads}u;
const QUADS = ${columns}u / 4u;
const SLICES = THREADS / QUADS;
const GROUP_SIZE = ${group_size}u;
const THREAD_GROUPS = THREADS / GROUP_SIZE;

var<workgroup> partials: array<array<f32, THREADS + 4u>, GROUP_SIZE>;
var<workgroup> scores: array<f32, THREADS>;
var<workgroup> tops: array<f32, SLICES>;
var<workgroup> totals: array<f32, SLICES>;
var<workgroup> sums: array<Quad, THREADS>;

fn value_or_zero(key: u32, n: u32) -> Quad {
  return select(Quad(), value_at(min(key, $length - 1u), n), key < $length);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_number(id);
  if (group >= p.groups) { return; }
  let tiles_x = (p.size_n + QUADS * 4u - 1u) / (QUADS * 4u);
  let n = (group % tiles_x * QUADS + thread % QUADS) * 4u;
  let m = group / tiles_x % p.size_m;
  let batch = group / tiles_x / p.size_m;
  enter(batch);
  let seen = seen_by(m);
  let member = thread % GROUP_SIZE;
  let thread_group = thread / GROUP_SIZE;

  // Each slice of threads has a softmax of its own, over a share of the keys.
  let slice = thread / QUADS;
  var top = LOWEST;
  var total = Quad();
  var sum = Quad();
  for (var key0 = 0u; key0 < seen; key0 += THREADS) {
    // A thread group reads along each of its keys together, and so takes whole lines of memory.
    $clear
    for (var d = member * 4u; d < $width; d += GROUP_SIZE * 4u) {
      let query = query_at(m, d);
      $terms
    }
    $tell
    workgroupBarrier();
    var product = 0.0;
    for (var other = 0u; other < GROUP_SIZE; other++) { product += partials[other][thread]; }
    let key = key0 + thread;
    scores[thread] = select(HIDDEN, score_of(product, m, key), key < seen);
    workgroupBarrier();
    for (var first = slice; first < min(THREADS, seen - key0); first += ${steps}u * SLICES) {
      $load
      let fade = weights_of(Quad(top - highest)).x;
      top = highest;
      total *= fade;
      sum *= fade;
      $mix
    }
  }

  sums[thread] = sum;
  if (thread % QUADS == 0u) {
    tops[slice] = top;
    totals[slice] = dot(total, Quad(1.0));
  }
  workgroupBarrier();
  if (slice > 0u) { return; }
  for (var other = 1u; other < SLICES; other++) { top = max(top, tops[other]); }
  total = Quad();
  sum = Quad();
  for (var other = 0u; other < SLICES; other++) {
    let fade = weights_of(Quad(tops[other] - top));
    total += totals[other] * fade;
    sum += sums[other * QUADS + thread] * fade;
  }
  finish(batch, m, n, array<Quad, 1>(sum * share_of(total)));
}
"""


def _write_decode(decode: DecodeAttention, sizes: dict[str, str]) -> str:
    return fill(_DECODE, **sizes, **decode._asdict(), **_decode_parts(decode))


def _decode_parts(decode: DecodeAttention) -> dict[str, object]:
    """The parts of `_DECODE` that are written out, so that their loads are in flight together."""
    steps, quads = range(decode.steps), range(decode.steps // LANES)
    load = [f"let value{at} = value_or_zero(key0 + first + {at}u * SLICES, n);" for at in steps]
    mix = []
    for quad in quads:
        four = steps[quad * LANES :][:LANES]
        scores = ", ".join(f"scores[first + {at}u * SLICES]" for at in four)
        load.append(f"let four{quad} = Quad({scores});")
        mix += [
            f"let weights{quad} = weights_of(four{quad} - top);",
            f"total += weights{quad};",
            f"sum += mat4x4f({', '.join(f'value{at}' for at in four)}) * weights{quad};",
        ]
    load += [
        f"let best = {highest_of([f'four{quad}' for quad in quads])};",
        f"let highest = {highest_of(['top', 'best.x', 'best.y', 'best.z', 'best.w'])};",
    ]
    keys = {f"terms{at}": f"thread_group + {at}u * THREAD_GROUPS" for at in range(GROUP_SIZE)}
    return {
        "group_size": GROUP_SIZE,
        "clear": "\n".join(f"var {terms} = Quad();" for terms in keys),
        "terms": "\n".join(f"{t} += query * key_at(key0 + {key}, d);" for t, key in keys.items()),
        "tell": "\n".join(
            f"partials[member][{key}] = dot({t}, Quad(1));" for t, key in keys.items()
        ),
        "load": "\n".join(load),
        "mix": "\n".join(mix),
    }
