"""The shaders for attention in a single pass, which never stores a score.

Each query keeps the highest score so far, and its sums of weights and of weighted values relative
to that. When a higher score comes, the sums are scaled down to match.
"""

from pyweb_tensor._src.backends.shader_lib.text import Block, fill
from pyweb_tensor._src.backends.webgpu.codegen.attention_schedule import (
    DecodeAttention,
    FlashAttention,
)
from pyweb_tensor._src.backends.webgpu.codegen.decode_attention import _write_decode
from pyweb_tensor._src.backends.webgpu.codegen.flash_attention import _write_flash
from pyweb_tensor._src.backends.webgpu.codegen.matmul import write_finish
from pyweb_tensor._src.backends.webgpu.codegen.scalar import Emitter, Point, lane_of
from pyweb_tensor._src.backends.webgpu.codegen.tiling import LANES
from pyweb_tensor._src.compiler.ir import BATCH, COLUMN, REDUCED, ROW, reductions
from pyweb_tensor._src.graph.dtypes import bool_, int32

_OPERANDS = """
alias Quad = vec4f;
alias Finished = array<Quad, $finished>;

// A compiler may assume that there is no infinity. So scores are kept at an eighth of their size,
// which leaves room below the lowest of them for those that are hidden, even by two masks.
const SHRINK = 0.125f;
const LOWEST = -0x1.fffffep127f * SHRINK;
const HIDDEN = -0x1.4p126f;

$coordinates

fn enter(batch: u32) {
  $enter
}

fn query_at(row: u32, d: u32) -> Quad {
  let m = min(row, p.size_m - 1u);
  $query
}

fn key_at(wanted: u32, d: u32) -> Quad {
  let key = min(wanted, $keys - 1u);
  $key
}

fn value_at(key: u32, column: u32) -> Quad {
  let n = select(0u, column, column < p.size_n);
  $value
}

// How many keys, from the first, a query can see.
fn seen_by(row: u32) -> u32 {
  let m = min(row, p.size_m - 1u);
  $seen
}

fn bias_of(mask: f32) -> f32 {
  return select(mask * SHRINK, HIDDEN, bitcast<u32>(mask) == (F32_SIGN | F32_INF));
}

fn score_of(product: f32, row: u32, wanted: u32) -> f32 {
  let m = min(row, p.size_m - 1u);
  let key = min(wanted, $keys - 1u);
  $score
}

// The built-in errs only on weights that are too small to matter, but it may lose a NaN.
fn weights_of(below_top: Quad) -> Quad {
  let is_number = (bitcast<vec4u>(below_top) << vec4(1u)) <= vec4(0xff000000u);
  let weights = exp2(max(below_top, Quad(-32.0)) * (EXP_LOG2_E / SHRINK));
  return select(below_top, weights, is_number);
}

fn share_of(total: Quad) -> Quad {
  return 1.0 / $total;
}

fn finish(batch: u32, m: u32, n: u32, sums: Finished) {
  if (m >= p.size_m || n >= p.size_n) { return; }
  $finish
}
"""


def write_attention(emitter: Emitter, schedule: FlashAttention | DecodeAttention) -> str:
    operands = _Operands(emitter)
    sizes = {"length": f"p.n{operands.key_dim}", "width": f"p.n{operands.key_dim + 1}"}
    if isinstance(schedule, DecodeAttention):
        return operands.write(1) + _write_decode(schedule, sizes)
    return operands.write(LANES) + _write_flash(schedule, sizes, bool(operands.positions))


class _Operands:
    """The functions through which a shader reaches memory."""

    def __init__(self, emitter: Emitter) -> None:
        self.emitter = emitter
        signature = emitter.signature
        [self.result] = reductions(signature.code)
        self.query, self.key, self.value, self.scale, *others = signature.code[self.result].args
        self.positions = [at for at in others if signature.code[at].dtype is int32]
        self.masks = [at for at in others if at not in self.positions]
        self.key_dim = len(signature.roles) - 2
        self.batch = {dim: f"batch{dim}" for dim in signature.dims(BATCH)}

    def write(self, finished: int) -> str:
        enter = Block()
        coordinates = self.emitter.locate(enter, list(self.batch), "batch")
        enter.lines += [f"{name} = {coordinates[dim]};" for dim, name in self.batch.items()]
        return fill(
            _OPERANDS,
            finished=finished,
            coordinates="\n".join(f"var<private> {name}: u32;" for name in self.batch.values()),
            enter=enter,
            keys=f"p.n{self.key_dim}",
            query=self._quad(self.query, ROW),
            key=self._quad(self.key, REDUCED),
            value=self._quad(self.value, COLUMN),
            seen=self._seen(),
            score=self._score(),
            total="max(total, Quad(1.0))" if self.masks else "total",
            finish=write_finish(self.emitter, self.result, finished),
        )

    def _quad(self, operand: int, role: str) -> Block:
        """Four elements of a query (ROW), of a key (REDUCED) or of a value (COLUMN)."""
        emitter, body = self.emitter, Block()
        columns = emitter.signature.dims(COLUMN)
        if role != COLUMN:
            point = emitter.run(body, [self.key_dim + 1], "d")
        elif emitter.has_runs(columns):
            point = emitter.run(body, columns, "n")
        else:
            point = emitter.ragged(body, columns, "n", "p.size_n")
        point = point.at(self._row(body) if role == ROW else self._key())
        lanes = emitter.evaluate(body, point, [operand], {})[operand]
        body.lines.append(f"return Quad({', '.join(lane_of(lanes, at) for at in range(LANES))});")
        return body

    def _row(self, body: Block) -> dict[int, str]:
        return self.batch | self.emitter.locate(body, self.emitter.signature.dims(ROW), "m")

    def _key(self) -> dict[int, str]:
        return self.batch | {self.key_dim: "key"}

    def _seen(self) -> Block:
        """It bounds a loop with barriers, so it may not read the batch, a `var<private>`."""
        body, seen = Block(), f"p.n{self.key_dim}"
        for at in self.positions:
            row = self.emitter.locate(body, self.emitter.signature.dims(ROW), "m")
            [position] = self.emitter.evaluate(body, Point([row]), [at], {})[at]
            seen = f"min({seen}, u32({position}) + 1u)"
        body.lines.append(f"return {seen};")
        return body

    def _score(self) -> Block:
        body = Block()
        point = Point([self._row(body) | self._key()])
        values = self.emitter.evaluate(body, point, [self.scale, *self.masks], {})
        score = f"product * ({values[self.scale][0]} * SHRINK)"
        for at in self.masks:
            if self.emitter.signature.code[at].dtype is bool_:
                score = f"select(HIDDEN, {score}, {values[at][0]})"
            else:
                score = f"opaque({score} + bias_of({values[at][0]}))"
        body.lines.append(f"return {score};")
        return body
