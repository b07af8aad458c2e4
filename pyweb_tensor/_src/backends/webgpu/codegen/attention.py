"""The shaders for attention in a single pass, which never stores a score.

Each query keeps the highest score so far, and its sums of weights and of weighted values relative
to that. When a higher score comes, the sums are scaled down to match.
"""

from itertools import product

from pyweb_tensor._src.backends.shader_lib.text import LANES, Block, fill, lane_of
from pyweb_tensor._src.backends.webgpu.codegen.emitter import Emitter, Point
from pyweb_tensor._src.backends.webgpu.codegen.matmul import write_finish
from pyweb_tensor._src.backends.webgpu.codegen.schedule import (
    GROUP_SIZE,
    DecodeAttention,
    FlashAttention,
)
from pyweb_tensor._src.compiler.ir import BATCH, COLUMN, REDUCED, ROW, reductions
from pyweb_tensor._src.graph.dtypes import bool_, int32, uint32
from pyweb_tensor._src.graph.functions.attention import HASH_BITS, HASH_ROUNDS, KEY_STEP
from pyweb_tensor._src.graph.sizes import ceil_div

# Attention for a few queries, as in decoding: a workgroup shares out the keys of one.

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


# Attention for many queries: a workgroup takes a block of them past the keys.

_FLASH = """
const ROWS = ${rows}u;
const KEYS = ${keys}u;
const COLUMNS = ${columns}u;
const DEPTH = ${depth}u;
const THREADS = ${threads}u;
const GROUP_SIZE = ${group_size}u;
const THREAD_GROUPS = THREADS / GROUP_SIZE;
// Odd lengths spread the lines of a tile over the memory's banks.
const LINE = DEPTH / 4u + 1u;
const WEIGHT_LINE = ROWS / 4u + 1u;
const VALUES = DEPTH * WEIGHT_LINE;

// In turn: lines of queries and keys; what a thread group's members share; weights and values.
var<workgroup> tile: array<Quad, $size>;

// Each of these takes the number of a quad in the piece that goes into `tile` next.
fn fetch_query(quad: u32, m0: u32, d0: u32) -> Quad {
  let d = d0 + quad % (DEPTH / 4u) * 4u;
  if (d >= $width) { return Quad(); }
  return query_at(m0 + quad / (DEPTH / 4u), d);
}

fn fetch_key(quad: u32, key0: u32, d0: u32) -> Quad {
  let d = d0 + quad % (DEPTH / 4u) * 4u;
  if (d >= $width) { return Quad(); }
  return key_at(key0 + quad / (DEPTH / 4u), d);
}

fn fetch_value(quad: u32, key0: u32, n0: u32) -> Quad {
  let key = key0 + quad / (COLUMNS / 4u);
  if (key >= $length) { return Quad(); }
  return value_at(key, n0 + quad % (COLUMNS / 4u) * 4u);
}

fn lined(quad: u32) -> u32 {
  return quad + quad / (DEPTH / 4u);
}

fn scores_of(products: Quad, m: u32, key: u32) -> Quad {
  return Quad(score_of(products.x, m, key), score_of(products.y, m + 1u, key),
              score_of(products.z, m + 2u, key), score_of(products.w, m + 3u, key));
}

fn hidden(scores: Quad, m: u32, key: u32) -> Quad {
  let seen = vec4(seen_by(m), seen_by(m + 1u), seen_by(m + 2u), seen_by(m + 3u));
  return select(Quad(HIDDEN), scores, vec4(key) < seen);
}

fn group_top(quad: u32) -> Quad {
  var top = Quad(LOWEST);
  for (var member = 0u; member < GROUP_SIZE; member++) {
    top = max(top, tile[member * WEIGHT_LINE + quad]);
  }
  return top;
}

fn group_total(quad: u32) -> Quad {
  var total = Quad();
  for (var member = 0u; member < GROUP_SIZE; member++) {
    total += tile[member * WEIGHT_LINE + quad];
  }
  return total;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
  let group = group_number(id);
  if (group >= p.groups) { return; }
  let thread = index % THREADS;
  let tiles_x = (p.size_n + COLUMNS - 1u) / COLUMNS;
  let tiles_y = (p.size_m + ROWS - 1u) / ROWS;
  let n0 = group % tiles_x * COLUMNS;
  let m0 = (tiles_y - 1u - group / tiles_x % tiles_y) * ROWS;  // Causal work is longest there.
  let batch = group / (tiles_x * tiles_y);
  enter(batch);
  var seen_by_all = $length;
  var seen_by_any = $length;
  $causal

  // Member `x` of thread group `y`.
  let x = $x;
  let y = $y;
  $declare

  $fetch_first
  for (var key0 = 0u; key0 < seen_by_any; key0 += KEYS) {
    $clear
    for (var d0 = 0u; d0 < $width; d0 += DEPTH) {
      $put_factors
      workgroupBarrier();
      if (d0 + DEPTH < $width) {
        $fetch_deeper
      } else {
        $fetch_values
      }
      $multiply
      workgroupBarrier();
    }

    $score
    if (key0 + KEYS > seen_by_all) {
      $hide
    }
    $tell_tops
    workgroupBarrier();
    $rescale
    $drop
    workgroupBarrier();

    for (var piece = 0u; piece < KEYS; piece += DEPTH) {
      $put_weights
      $put_values
      workgroupBarrier();
      if (piece + DEPTH < KEYS) {
        $fetch_more_values
      } else {
        $fetch_next
      }
      $mix
      workgroupBarrier();
    }
  }

  $tell_totals
  workgroupBarrier();
  $results
}
"""

_CAUSAL = """\
seen_by_any = 0u;
for (var m = m0; m < m0 + ROWS; m++) {
  seen_by_all = min(seen_by_all, seen_by(m));
  seen_by_any = max(seen_by_any, seen_by(m));
}"""

_RESCALE = """\
{
  let top = max(top$quad, group_top(y + ${quad}u * THREAD_GROUPS));
  let fade = weights_of(top$quad - top);
  top$quad = top;
  $weigh
  total$quad = total$quad * fade + ($weights);
  $fade
}"""


class _FlashParts:
    """The parts of `_FLASH` that name each of a thread's registers.

    A quad of scores is four queries against one key, and a quad of sums four columns of one query.
    """

    def __init__(self, flash: FlashAttention) -> None:
        self.flash = flash
        self.quads = range(flash.block_rows // LANES)
        self.keys = range(flash.keys // GROUP_SIZE)
        self.columns = range(flash.columns // GROUP_SIZE // LANES)
        self.scores = list(product(self.quads, self.keys))
        # How many quads of each operand go into the tile at once.
        self.queries = flash.rows * flash.depth // LANES
        self.factors = (flash.rows + flash.keys) * flash.depth // LANES
        self.values = flash.columns * flash.depth // LANES

    def parts(self, drops: bool) -> dict[str, object]:
        flash, quads = self.flash, self.quads
        # Interleaved thread groups share more loads, which pays if a thread has few queries.
        interleaves = flash.block_rows == LANES
        weights = flash.depth * (flash.rows // LANES + 1)
        places = [
            (f"s{quad}_{key}", f"m0 + {_first_row(quad)}, key0 + x + {key * GROUP_SIZE}u")
            for quad, key in self.scores
        ]
        return {
            "threads": flash.threads,
            "group_size": GROUP_SIZE,
            "size": max(self.factors + flash.rows + flash.keys, weights + self.values),
            "x": "(thread & 1u) | ((thread >> 1u) & 6u)" if interleaves else "thread % GROUP_SIZE",
            "y": "((thread >> 1u) & 1u) | (thread / 16u * 2u)"
            if interleaves
            else "thread / GROUP_SIZE",
            "declare": self._declare(),
            "clear": "\n".join(f"var {score} = Quad();" for score, _ in places),
            "fetch_first": self._fetch_factors("0u", "0u"),
            "fetch_deeper": self._fetch_factors("key0", "d0 + DEPTH"),
            "fetch_next": self._fetch_factors("key0 + KEYS", "0u"),
            "fetch_values": self._each(self.values, "{next} = fetch_value({quad}, key0, n0);"),
            "fetch_more_values": self._each(
                self.values, "{next} = fetch_value({quad}, key0 + piece + DEPTH, n0);"
            ),
            "put_factors": self._each(self.factors, "tile[lined({quad})] = {next};"),
            "put_values": self._each(self.values, "tile[VALUES + {quad}] = {next};"),
            "multiply": self._repeat(flash.depth // LANES, self._multiply()),
            "score": "\n".join(f"{s} = scores_of({s}, {place});" for s, place in places),
            "hide": "\n".join(f"{s} = hidden({s}, {place});" for s, place in places),
            "tell_tops": "\n".join(
                _tell(quad, highest_of([f"s{quad}_{key}" for key in self.keys])) for quad in quads
            ),
            "rescale": "\n".join(map(self._rescale, quads)),
            "drop": "\n".join(f"{s} = spared({s}, {place});" for s, place in places if drops),
            "put_weights": self._put_weights(),
            "mix": self._repeat(flash.depth, self._mix()),
            "tell_totals": "\n".join(_tell(quad, f"total{quad}") for quad in quads),
            "results": "\n".join(map(self._results, quads)),
        }

    def _declare(self) -> str:
        fetched = range(ceil_div(max(self.factors, self.values), self.flash.threads))
        sums = product(range(self.flash.block_rows), self.columns)
        zeros = [f"next{at}" for at in fetched] + [f"total{quad}" for quad in self.quads]
        zeros += [f"sum{row}_{column}" for row, column in sums]
        tops = [f"var top{quad} = Quad(LOWEST);" for quad in self.quads]
        return "\n".join([*tops, *(f"var {name} = Quad();" for name in zeros)])

    def _each(self, end: int, statement: str, start: int = 0) -> str:
        """A statement for each of this thread's quads, of those from `start` to `end`."""
        lines = []
        for first in range(start, end, self.flash.threads):
            next_ = f"next{first // self.flash.threads}"
            line = statement.format(next=next_, quad=f"thread + {first - start}u")
            is_whole = first + self.flash.threads <= end
            lines.append(line if is_whole else f"if (thread < {end - first}u) {{ {line} }}")
        return "\n".join(lines)

    def _fetch_factors(self, key0: str, d0: str) -> str:
        queries = self._each(self.queries, f"{{next}} = fetch_query({{quad}}, m0, {d0});")
        keys = f"{{next}} = fetch_key({{quad}}, {key0}, {d0});"
        return "\n".join([queries, self._each(self.factors, keys, self.queries)])

    def _repeat(self, times: int, body: Block) -> Block:
        """`body` for each `step`. Written out, it runs faster and compiles slower."""
        whole = Block()
        if not self.flash.unrolled:
            whole.nest(f"for (var step = 0u; step < {times}u; step++)", body)
            return whole
        for step in range(times):
            whole.lines += ["{", f"  const step = {step}u;", *(f"  {s}" for s in body.lines), "}"]
        return whole

    def _multiply(self) -> Block:
        body = Block()
        for key, quad in product(self.keys, self.quads):
            rows = [f"tile[({_first_row(quad)} + {row}u) * LINE + step]" for row in range(LANES)]
            queries = body.let(f"transpose(mat4x4f({', '.join(rows)}))")
            factor = body.let(f"tile[(ROWS + x + {key * GROUP_SIZE}u) * LINE + step]")
            score = f"s{quad}_{key}"
            body.lines += [
                f"{score} = fma({queries}[{d}], Quad({factor}[{d}]), {score});"
                for d in range(LANES)
            ]
        return body

    def _rescale(self, quad: int) -> str:
        scores = [f"s{quad}_{key}" for key in self.keys]
        return fill(
            _RESCALE,
            quad=quad,
            weigh="\n".join(f"{score} = weights_of({score} - top);" for score in scores),
            weights=" + ".join(scores),
            fade="\n".join(
                f"sum{quad * LANES + row}_{column} *= fade[{row}];"
                for row, column in product(range(LANES), self.columns)
            ),
        )

    def _put_weights(self) -> Block:
        body, each = Block(), self.flash.depth // GROUP_SIZE
        for first in self.keys[::each]:
            case = Block()
            case.lines += [
                _tell(quad, f"s{quad}_{first + key}", key)
                for quad, key in product(self.quads, range(each))
            ]
            body.nest(f"if (piece == {first * GROUP_SIZE}u)", case)
        return body

    def _mix(self) -> Block:
        body = Block()
        for row, column in product(range(self.flash.block_rows), self.columns):
            weights = body.let(f"tile[step * WEIGHT_LINE + y + {row // LANES}u * THREAD_GROUPS]")
            values = body.let(f"tile[VALUES + step * COLUMNS / 4u + x + {column * GROUP_SIZE}u]")
            total = f"sum{row}_{column}"
            body.lines.append(f"{total} = fma(Quad({weights}[{row % LANES}]), {values}, {total});")
        return body

    def _results(self, quad: int) -> str:
        lines = [f"let share{quad} = share_of(group_total(y + {quad}u * THREAD_GROUPS));"]
        for column in self.columns:
            sums = (f"sum{quad * LANES + r}_{column} * share{quad}[{r}]" for r in range(LANES))
            place = f"m0 + {_first_row(quad)}, n0 + (x + {column * GROUP_SIZE}u) * 4u"
            lines.append(f"finish(batch, {place}, array<Quad, 4>({', '.join(sums)}));")
        return "\n".join(lines)


def _first_row(quad: int) -> str:
    return f"(y + {quad}u * THREAD_GROUPS) * 4u"


def _tell(quad: int, value: str, turn: int = 0) -> str:
    """Put a quad that has a lane for each of four queries where its thread group can read it."""
    return (
        f"tile[(x + {turn * GROUP_SIZE}u) * WEIGHT_LINE + y + {quad}u * THREAD_GROUPS] = {value};"
    )


# What these shaders share, the first part with those of the gradient.

SOFTMAX = fill(
    """
alias Quad = vec4f;

// A compiler may assume that there is no infinity. So scores are kept at an eighth of their size,
// which leaves room below the lowest of them for those that are hidden, even by two masks.
const SHRINK = 0.125f;
const LOWEST = -0x1.fffffep127f * SHRINK;
const HIDDEN = -0x1.4p126f;

fn bias_of(mask: f32) -> f32 {
  return select(mask * SHRINK, HIDDEN, bitcast<u32>(mask) == (F32_SIGN | F32_INF));
}

// The built-in errs only on weights that are too small to matter, but it may lose a NaN.
fn weights_of(below_top: Quad) -> Quad {
  let is_number = (bitcast<vec4u>(below_top) << vec4(1u)) <= vec4(0xff000000u);
  let weights = exp2(max(below_top, Quad(-32.0)) * (EXP_LOG2_E / SHRINK));
  return select(below_top, weights, is_number);
}

fn survives(seeds: vec4u, keys: vec4u, threshold: u32) -> vec4<bool> {
  var hashed = seeds + keys * ${key_step}u;
  $rounds
  return (hashed >> vec4(32u - ${bits}u)) >= vec4(threshold);
}
""",
    key_step=KEY_STEP,
    rounds="\n".join(f"hashed = (hashed ^ (hashed >> vec4({n}u))) * {c}u;" for n, c in HASH_ROUNDS),
    bits=HASH_BITS,
)

_OPERANDS = """
$softmax
alias Finished = array<Quad, $finished>;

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

fn score_of(product: f32, row: u32, wanted: u32) -> f32 {
  let m = min(row, p.size_m - 1u);
  let key = min(wanted, $keys - 1u);
  $score
}

fn share_of(total: Quad) -> Quad {
  return 1.0 / $total;
}

fn finish(batch: u32, m: u32, n: u32, sums: Finished) {
  if (m >= p.size_m || n >= p.size_n) { return; }
  $finish
}
"""

_DROPOUT = """
// A query's seed, and the threshold.
fn dropout_of(row: u32) -> vec2u {
  let m = min(row, p.size_m - 1u);
  $words
}

fn spared(weights: Quad, m: u32, key: u32) -> Quad {
  let seeds = vec4(dropout_of(m).x, dropout_of(m + 1u).x,
                   dropout_of(m + 2u).x, dropout_of(m + 3u).x);
  return select(Quad(), weights, survives(seeds, vec4(key), dropout_of(m).y));
}
"""


def write_attention(emitter: Emitter, schedule: FlashAttention | DecodeAttention) -> str:
    operands = _Operands(emitter)
    sizes = {"length": f"p.n{operands.key_dim}", "width": f"p.n{operands.key_dim + 1}"}
    sizes |= schedule._asdict()
    if isinstance(schedule, DecodeAttention):
        return operands.write(1) + fill(_DECODE, **sizes, **_decode_parts(schedule))
    parts = _FlashParts(schedule).parts(bool(operands.dropout))
    causal = _CAUSAL if operands.positions else ""
    return (
        operands.write(LANES)
        + operands.write_dropout()
        + fill(_FLASH, **sizes, **parts, causal=causal)
    )


class _Operands:
    """The functions through which a shader reaches memory."""

    def __init__(self, emitter: Emitter) -> None:
        self.emitter = emitter
        signature = emitter.signature
        [self.result] = reductions(signature.code)
        self.query, self.key, self.value, self.scale, *others = signature.code[self.result].args
        self.positions = [at for at in others if signature.code[at].dtype is int32]
        self.dropout = [at for at in others if signature.code[at].dtype is uint32]
        self.masks = [at for at in others if at not in self.positions + self.dropout]
        self.key_dim = len(signature.roles) - 2
        self.batch = {dim: f"batch{dim}" for dim in signature.dims(BATCH)}

    def write(self, finished: int) -> str:
        enter = Block()
        coordinates = self.emitter.locate(enter, list(self.batch), "batch")
        enter.lines += [f"{name} = {coordinates[dim]};" for dim, name in self.batch.items()]
        return fill(
            _OPERANDS,
            softmax=SOFTMAX,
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

    def write_dropout(self) -> str:
        if not self.dropout:
            return ""
        body = Block()
        values = self.emitter.evaluate(body, Point([self._row(body)]), self.dropout, {})
        body.lines.append(f"return vec2({', '.join(values[at][0] for at in self.dropout)});")
        return fill(_DROPOUT, words=body)

    def _quad(self, operand: int, role: str) -> Block:
        """Four elements of a query (ROW), of a key (REDUCED) or of a value (COLUMN)."""
        emitter, body = self.emitter, Block()
        columns = emitter.signature.dims(COLUMN)
        if role != COLUMN:
            point = emitter.run(body, [self.key_dim + 1], "d")
        else:
            point = emitter.four(body, columns, "n", "p.size_n")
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


def highest_of(values: list[str]) -> str:
    return f"max({values[0]}, {highest_of(values[1:])})" if values[1:] else values[0]
