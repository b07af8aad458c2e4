"""The shader for a convolution with few filters or channels, such as a depthwise one.

Each thread computes a patch of results for a few filters, with the window written out. Windows in
a patch overlap, so most elements are loaded once and used many times.
"""

from itertools import product

from pyweb_tensor.codegen.portable.storage import narrowed, register_type
from pyweb_tensor.codegen.portable.text import Block, fill
from pyweb_tensor.codegen.wgsl.scalar import Coordinates, Emitter, Point
from pyweb_tensor.codegen.wgsl.tiling import LANES, Stencil
from pyweb_tensor.compiler.ir import BATCH, COLUMN, REDUCED, ROW, reductions

_MAIN = """
@compute @workgroup_size($threads)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = id.y * p.grid_x + id.x;
  if (group >= p.groups) { return; }
  var rest = group * ${threads}u + thread;
  $place
  if (rest > 0u) { return; }
  $body
}
"""

# The last patch along a side moves back to stay inside, and so repeats some results.
_PLACE = """\
let count$name = ($size + ${patch}u - 1u) / ${patch}u;
let at$name = min(rest % count$name * ${patch}u, $size - ${patch}u);
rest /= count$name;"""


def write_stencil(emitter: Emitter, stencil: Stencil) -> str:
    signature = emitter.signature
    [dot] = reductions(signature.code)
    _, dtype, (weight, image), _ = signature.code[dot]
    rank, columns, reduced = len(stencil.window), signature.dims(COLUMN), signature.dims(REDUCED)
    sides, taps, channels = columns[-rank:], reduced[-rank:], reduced[:-rank]
    others = [*signature.dims(BATCH), *columns[:-rank]]
    patches = dict(zip(sides, stencil.patch, strict=True))
    place = [fill(_PLACE, name=d, size=f"p.n{d}", patch=patches[d]) for d in reversed(sides)]
    place.append(fill(_PLACE, name="_m", size="p.size_m", patch=stencil.filters))
    place += [fill(_PLACE, name=dim, size=f"p.n{dim}", patch=1) for dim in others]

    body = Block()
    corner = {dim: f"at{dim}" for dim in others + sides}
    filters = [
        emitter.locate(body, signature.dims(ROW), f"(at_m + {m}u)") for m in range(stencil.filters)
    ]
    spots = list(product(*map(range, stencil.patch)))
    sums = {key: f"sum{at}" for at, key in enumerate(product(range(stencil.filters), spots))}
    body.lines += [f"var {total} = {register_type(dtype)}();" for total in sums.values()]

    loop = Block(body)
    start = corner | emitter.locate(loop, channels, "channel")

    def load(operand: int, where: Coordinates, tap: tuple[int, ...]) -> str:
        where = start | where | {dim: f"{at}u" for dim, at in zip(taps, tap, strict=True)}
        return emitter.evaluate(loop, Point([where]), [operand], {})[operand][0]

    for tap in product(*map(range, stencil.window)):
        # Each load is named by the first result and a further tap, so that equal ones look equal.
        pixels = {
            spot: load(image, {}, tuple(map(_reach, tap, spot, stencil.steps))) for spot in spots
        }
        weights = [load(weight, where, tap) for where in filters]
        loop.lines += [f"{sums[m, spot]} += {weights[m]} * {pixels[spot]};" for m, spot in sums]
    count = " * ".join(f"p.n{dim}" for dim in channels) or "1u"
    body.nest(f"for (var channel = 0u; channel < {count}; channel++)", loop)

    is_run = stencil.patch[-1] == LANES and emitter.has_runs(sides)
    for m, row in product(range(stencil.filters), product(*map(range, stencil.patch[:-1]))):
        line = [(*row, column) for column in range(stencil.patch[-1])]
        lanes = [
            corner | filters[m] | {d: f"(at{d} + {at}u)" for d, at in zip(sides, spot, strict=True)}
            for spot in line
        ]
        totals = [body.let(narrowed(sums[m, spot], dtype)) for spot in line]
        point = Point(lanes, run=sides[-1] if is_run else None)
        emitter.store(body, point, list(signature.stores), {dot: totals})
    return fill(_MAIN, threads=stencil.threads, place="\n".join(place), body=body)


def _reach(tap: int, result: int, step: int) -> int:
    return tap + result * step
