"""Attention for many queries: a workgroup takes a block of them past the keys."""

from itertools import product

from pyweb_tensor._src.backends.shader_lib.text import Block, fill
from pyweb_tensor._src.backends.webgpu.codegen.attention_schedule import (
    GROUP_SIZE,
    FlashAttention,
    highest_of,
)
from pyweb_tensor._src.backends.webgpu.codegen.tiling import LANES
from pyweb_tensor._src.graph.sizes import ceil_div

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


def _write_flash(flash: FlashAttention, sizes: dict[str, str], is_causal: bool) -> str:
    causal = _CAUSAL if is_causal else ""
    return fill(_FLASH, **sizes, **flash._asdict(), **_FlashParts(flash).parts(), causal=causal)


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

    def parts(self) -> dict[str, object]:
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
