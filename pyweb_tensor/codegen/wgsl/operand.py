"""How the tiled product fetches a 4 x 4 block of an operand.

A thread waits for a load only when it first looks at the value. So `fetch` leaves a block as memory
has it, and `open` converts, transposes and trims it a whole step later.
"""

from typing import NamedTuple

from pyweb_tensor.codegen.portable.text import Block, fill
from pyweb_tensor.codegen.wgsl.scalar import Emitter, Point, lane_of
from pyweb_tensor.codegen.wgsl.signature import UNIT
from pyweb_tensor.codegen.wgsl.tiling import LANES
from pyweb_tensor.compiler.ir import BATCH, LOAD, REDUCED

_FUNCTIONS = """
// The four rows or columns from `first`. Those past the end repeat others, and are never stored.
fn fetch_$name(batch: u32, first: u32, k: u32, k_end: u32) -> $type {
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
    body = Block()
    batch = emitter.locate(body, signature.dims(BATCH), "batch")
    along_k = _runs_along_k(emitter, operand)
    if emitter.has_runs(dims) and not along_k:
        across = emitter.run(body, dims, body.let(f"min(first, {size} - 4u)"))
    else:
        across = emitter.ragged(body, dims, "first", size)
    if emitter.has_runs(reduced):
        along = emitter.run(body, reduced, "k")
    else:
        along = emitter.ragged(body, reduced, "k", "k_end")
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
    trim = _TRIM if along.live else ""
    functions = fill(
        _FUNCTIONS, name=name, type=block, fetch=body, quads=", ".join(quads), trim=trim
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


def _runs_along_k(emitter: Emitter, operand: int) -> bool:
    signature = emitter.signature
    instr = signature.code[operand]
    if instr.op is not LOAD:
        return False
    strides = signature.patterns[instr.ref].strides
    overlaps = signature.exact[-1] and strides.count(UNIT) > 1
    return signature.roles[-1] == REDUCED and strides[-1] == UNIT and not overlaps
