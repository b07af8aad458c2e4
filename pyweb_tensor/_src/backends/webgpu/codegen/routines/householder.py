"""QR by Householder reflections, with LAPACK's choice of signs.

A thread group applies a reflection to one column. It works the reflection out afresh from the
column that defines it, which is left as it was, so groups never wait for each other. A long column
is cut into pieces, whose sums meet in a second dispatch.
"""

from functools import cache
from math import prod

from pyweb_tensor._src.backends.shader_lib.text import fill
from pyweb_tensor._src.backends.webgpu.codegen.routines.numbers import (
    algebra,
    entry_work,
    term_work,
)
from pyweb_tensor._src.backends.webgpu.codegen.routines.recipe import Recipe
from pyweb_tensor._src.graph.dtypes import DType, float32, real_dtype
from pyweb_tensor._src.graph.primitives.linalg import HOUSEHOLDER
from pyweb_tensor._src.graph.sizes import ceil_div

THREADS = 256
PIECE_ROWS = 4096
MAX_PIECES = 1024
# How many entries one dispatch may update, and by how many reflections, while it forms Q.
MAX_UPDATES = 2**26
MAX_STEPS = 64
SUM, UPDATE = 1, 2

_SHADER = """
$algebra
// For a reflecting column x and another, y: x's pivot entry, y's, and x.x and x.y below them.
struct Sums { alpha: Number, head: Number, square: Number, inner: Number }

var<workgroup> tails: array<array<Number, 2>, $threads>;
var<workgroup> heads: array<array<Number, 2>, $threads>;

// Whether squares that add up to this may have underflowed.
fn is_faint(x: Real) -> bool {
  return $is_faint;
}

fn group_sums(own: Sums, thread: u32) -> Sums {
  let lane = thread % p.lanes;
  let leader = thread - lane;
  workgroupBarrier();
  tails[thread] = array(own.square, own.inner);
  if lane == 0u { heads[leader] = array(own.alpha, own.head); }
  for (var half = p.lanes / 2u; half > 0u; half /= 2u) {
    workgroupBarrier();
    if lane < half {
      tails[thread][0] = plus(tails[thread][0], tails[thread + half][0]);
      tails[thread][1] = plus(tails[thread][1], tails[thread + half][1]);
    }
  }
  workgroupBarrier();
  return Sums(heads[leader][0], heads[leader][1], tails[leader][0], tails[leader][1]);
}

@compute @workgroup_size($threads)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_number(id);
  if group >= p.groups { return; }
  let thread_group = (group * $threads + thread) / p.lanes;
  let lane = thread % p.lanes;
  let is_active = thread_group < p.thread_groups;
  let piece = thread_group % p.pieces;
  let column = p.first + thread_group / p.pieces % p.count;
  let origin = thread_group / p.pieces / p.count * p.columns * p.rows;
  let y = origin + column * p.rows;
  let end = select(0u, min((piece + 1u) * p.piece_rows, p.rows), is_active);

  for (var step = 0u; step < p.steps; step++) {
    let k = p.pivot - step;
    let x = origin + k * p.rows;
    let start = max(piece * p.piece_rows, k + 1u) + lane;
    let has_head = is_active && lane == 0u && piece == 0u;
    var sums = Sums();
    storageBarrier();
    if (p.phases & $sum) != 0u {
      if has_head {
        sums.alpha = work[x + k];
        sums.head = work[y + k];
      }
      for (var i = start; i < end; i += p.lanes) {
        let entry = work[x + i];
        sums.square = plus(sums.square, lift(abs2(entry)));
        sums.inner = plus(sums.inner, times(conjugate(entry), work[y + i]));
      }
    } else if is_active {
      let at = 4u * (thread_group - piece);
      sums.alpha = partial[at];
      sums.head = partial[at + 1u];
      for (var i = lane; i < p.pieces; i += p.lanes) {
        sums.square = plus(sums.square, partial[at + 4u * i + 2u]);
        sums.inner = plus(sums.inner, partial[at + 4u * i + 3u]);
      }
    }
    sums = group_sums(sums, thread);

    if p.phases == $sum {
      if is_active && lane == 0u {
        partial[4u * thread_group] = sums.alpha;
        partial[4u * thread_group + 1u] = sums.head;
        partial[4u * thread_group + 2u] = sums.square;
        partial[4u * thread_group + 3u] = sums.inner;
      }
    } else {
      let total = real_plus(abs2(sums.alpha), real_part(sums.square));
      let is_reduced = is_zero(sums.square) && is_zero(minus(sums.alpha, conjugate(sums.alpha)));
      let reflects = !is_faint(total) && !is_reduced;
      let norm = lift(real_sqrt(total));
      let beta = select(negated(norm), norm, real_signbit(real_part(sums.alpha)));
      if column == k {
        if has_head {
          work[origin + (p.columns - 1u) * p.rows + k] = select(sums.alpha, beta, reflects);
        }
      } else if reflects {
        // The reflection is I - tau v v*, with v = (1, x / gap). A takes its adjoint.
        let gap = minus(sums.alpha, beta);
        let tau = over(minus(beta, sums.alpha), beta);
        let along = plus(sums.head, over(sums.inner, conjugate(gap)));
        let change = times(select(tau, conjugate(tau), p.adjoint != 0u), along);
        let factor = over(change, gap);
        if has_head { work[y + k] = minus(sums.head, change); }
        for (var i = start; i < end; i += p.lanes) {
          work[y + i] = minus(work[y + i], times(factor, work[x + i]));
        }
      }
    }
  }
}
"""


@cache
def _shader(dtype: DType) -> str:
    is_single = real_dtype(dtype) is float32
    return fill(
        _SHADER,
        algebra=algebra(dtype),
        is_faint="f32_magnitude(x) < 0x1c000000u" if is_single else "abs_f64(x).y < 0x08000000u",
        threads=f"{THREADS}u",
        sum=f"{SUM}u",
    )


def _householder(recipe: Recipe) -> None:
    work, width = recipe.result, recipe.arg
    *stack, columns, rows = work.shape
    batch, wanted, pivots = prod(stack), columns - width - 1, min(rows, width)
    pieces = min(ceil_div(rows, PIECE_ROWS), MAX_PIECES)
    lanes = min(1 << (ceil_div(rows, 4) - 1).bit_length(), THREADS)
    partial = recipe.scratch(work.dtype, 4 * batch * pieces * columns if pieces > 1 else 1)

    def reflect(pivot: int, steps: int, first: int, end: int) -> None:
        """Apply `steps` reflections, from `pivot` down, to a range of columns."""
        thread_groups = batch * (end - first) * pieces
        # The scalars of a reflection take about as long as 32 entries.
        terms = 3 * (ceil_div(rows, pieces * lanes) + 32)
        each_thread = steps * terms * (term_work(work.dtype) + entry_work(work.dtype) / 2)
        for phases in (SUM, UPDATE) if pieces > 1 else (SUM | UPDATE,):
            recipe.dispatch(
                "householder",
                _shader(work.dtype),
                ceil_div(thread_groups * lanes, THREADS),
                work=THREADS * each_thread,
                writes={"work": work, "partial": partial},
                rows=rows,
                columns=columns,
                first=first,
                count=end - first,
                thread_groups=thread_groups,
                lanes=lanes,
                pieces=pieces,
                piece_rows=ceil_div(rows, pieces),
                pivot=pivot,
                steps=steps,
                phases=phases,
                adjoint=int(first < width),
            )

    for pivot in range(pivots):
        reflect(pivot, 1, pivot, width)
    if wanted:
        most = 1 if pieces > 1 else min(ceil_div(MAX_UPDATES, batch * wanted * rows), MAX_STEPS)
        for end in range(pivots, 0, -most):
            steps = min(most, end)
            reflect(end - 1, steps, width + end - steps, width + wanted)


RECIPES = {HOUSEHOLDER: _householder}
