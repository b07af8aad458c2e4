"""The shader for a convolution with few filters, such as a depthwise one.

Each thread computes a patch of results, with the window written out. Windows in a patch overlap, so
most elements are loaded once and used many times.
"""

from collections.abc import Iterable
from itertools import product

from pyweb_tensor._src.backends.shader_lib.text import LANES, Block, fill, narrowed, wgsl_type
from pyweb_tensor._src.backends.webgpu.codegen.emitter import Emitter, Point
from pyweb_tensor._src.backends.webgpu.codegen.schedule import Stencil
from pyweb_tensor._src.compiler.ir import BATCH, COLUMN, REDUCED, ROW, reductions

_MAIN = """
@compute @workgroup_size($threads)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_number(id);
  if (group >= p.groups) { return; }
  var rest = group * ${threads}u + thread;
  $place
  if (rest > 0u) { return; }
  $body
}
"""

# The last patch along a side moves back to stay inside, and so repeats some results.
_PLACE = """\
let count$dim = (p.n$dim + ${patch}u - 1u) / ${patch}u;
let at$dim = min(rest % count$dim * ${patch}u, p.n$dim - ${patch}u);
rest /= count$dim;"""


def write_stencil(emitter: Emitter, stencil: Stencil) -> str:
    signature = emitter.signature
    [dot] = reductions(signature.code)
    _, dtype, (weight, image), _ = signature.code[dot]
    rank, columns, reduced = len(stencil.window), signature.dims(COLUMN), signature.dims(REDUCED)
    sides, taps, channels = columns[-rank:], reduced[-rank:], reduced[:-rank]
    patches = dict(reversed([*zip(sides, stencil.patch, strict=True)]))
    patches |= dict.fromkeys([*signature.dims(ROW), *signature.dims(BATCH), *columns[:-rank]], 1)
    corner = {dim: f"at{dim}" for dim in patches}
    sums = {spot: f"sum{at}" for at, spot in enumerate(product(*map(range, stencil.patch)))}
    body = Block()
    body.lines += [f"var {total} = {wgsl_type(dtype)}();" for total in sums.values()]

    loop = Block(body)
    start = corner | emitter.locate(loop, channels, "channel")

    def load(operand: int, tap: Iterable[int]) -> str:
        where = start | {dim: f"{at}u" for dim, at in zip(taps, tap, strict=True)}
        return emitter.evaluate(loop, Point([where]), [operand], {})[operand][0]

    for tap in product(*map(range, stencil.window)):
        for spot, total in sums.items():
            # Taken as a further tap of the first result, so that equal loads are written alike.
            further = [t + s * step for t, s, step in zip(tap, spot, stencil.steps, strict=True)]
            term = f"{load(weight, tap)} * {load(image, further)}"
            loop.lines.append(f"{total} += {term};")
    count = " * ".join(f"p.n{dim}" for dim in channels) or "1u"
    body.nest(f"for (var channel = 0u; channel < {count}; channel++)", loop)

    is_run = stencil.patch[-1] == LANES and emitter.has_runs(sides)
    for row in product(*map(range, stencil.patch[:-1])):
        line = [(*row, column) for column in range(stencil.patch[-1])]
        lanes = [
            corner | {dim: f"(at{dim} + {at}u)" for dim, at in zip(sides, spot, strict=True)}
            for spot in line
        ]
        totals = [body.let(narrowed(sums[spot], dtype)) for spot in line]
        point = Point(lanes, run=sides[-1] if is_run else None)
        emitter.store(body, point, list(signature.stores), {dot: totals})
    place = "\n".join(fill(_PLACE, dim=dim, patch=patch) for dim, patch in patches.items())
    return fill(_MAIN, threads=stencil.threads, place=place, body=body)
