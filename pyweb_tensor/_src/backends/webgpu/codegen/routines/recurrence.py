"""The shader for a recurrence, whose turn is a matrix product and then elementwise work.

Samples never meet, so a workgroup that has all the units of its own can take many turns in one
dispatch. It then reads the whole matrix at each. A large matrix is shared out instead, and each
turn is a dispatch.
"""

from functools import lru_cache
from typing import NamedTuple

from pyweb_tensor._src.backends.shader_lib.text import LANES, Block, fill, from_words
from pyweb_tensor._src.backends.webgpu.codegen.launch import WAVE
from pyweb_tensor._src.backends.webgpu.codegen.routines.recipe import Recipe, Recipes, Typed
from pyweb_tensor._src.compiler import work
from pyweb_tensor._src.graph.control import blank
from pyweb_tensor._src.graph.dtypes import float32
from pyweb_tensor._src.graph.node import Composite, Node
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.graph.recurrence import FEW_WEIGHTS, RECUR, Turn
from pyweb_tensor._src.graph.sizes import ceil_div

IN_FLIGHT = 4  # Blocks of the matrix that a thread loads at once.
MAX_TURNS_AT_ONCE = 256
TURN_WORK, TERM_WORK = 2**17, 6  # Of a workgroup: for its waits, and for each term of its product.

_MAIN = """
const THREADS = 256u;
const UNITS = ${units}u;
const QUADS = ${products}u * UNITS / 4u;
const THREAD_GROUPS = ${thread_groups}u;
const SAMPLES = THREAD_GROUPS * ${block}u;
const SLICES = THREADS / (QUADS * THREAD_GROUPS);
const DEPTH = 1024u / SAMPLES;

// In turn: DEPTH quads of each sample's state, and the sums of each slice of threads.
var<workgroup> tile: array<vec4f, 1024>;

// Threads that go along a state would all meet in one bank, unless each is moved aside.
fn place_of(sample: u32, k: u32) -> u32 {
  return k * SAMPLES + (sample + k) % SAMPLES;
}

fn row_of(state: u32, sample: u32) -> u32 {
  return (state * p.batch + min(sample, p.batch - 1u)) * ${state_parts}u * p.width;
}

fn factors_at(row: u32, k: u32) -> vec4f {
  let columns = k * 4u + vec4(0u, 1u, 2u, 3u);
  let at = row + min(columns, vec4(p.depth - 1u));
  let found = vec4(states[at.x], states[at.y], states[at.z], states[at.w]);
  return select(vec4f(), found, columns < vec4(p.depth));
}

fn weights_at(k: u32, column: u32) -> mat4x4f {
  let line = ${products}u * ((p.width + 3u) / 4u);
  let at = k * 4u * line + column;
  return mat4x4f(weights[at], weights[at + line], weights[at + 2u * line], weights[at + 3u * line]);
}

fn product_at(sample: u32, column: u32) -> f32 {
  var total = 0.0;
  for (var slice = 0u; slice < SLICES; slice++) {
    total += tile[(slice * SAMPLES + sample) * QUADS + column / 4u][column % 4u];
  }
  return total;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_number(id);
  if (group >= p.groups) { return; }
  let sample0 = group / p.sharers * SAMPLES;
  let quad = thread % QUADS;
  let thread_group = thread / QUADS % THREAD_GROUPS;
  let slice = thread / (QUADS * THREAD_GROUPS);
  let width_quads = (p.width + 3u) / 4u;
  let depth_quads = (p.depth + 3u) / 4u;

  for (var turn = p.first_turn; turn < p.last_turn; turn++) {
    let step = select(turn, p.length - 1u - turn, p.reverse == 1u);
    for (var unit0 = group % p.sharers * UNITS; unit0 < p.width; unit0 += p.sharers * UNITS) {
      let within = min(unit0 / 4u + quad % (UNITS / 4u), width_quads - 1u);
      let column = quad / (UNITS / 4u) * width_quads + within;
      $clear
      for (var k0 = 0u; k0 < depth_quads; k0 += DEPTH) {
        let count = min(DEPTH, depth_quads - k0);
        $fetch
        workgroupBarrier();
        var k = select(count, slice, slice < SLICES);
        for (; k + ${in_flight}u * SLICES < count + SLICES; k += ${in_flight}u * SLICES) {
          $multiply_several
        }
        for (; k < count; k += SLICES) {
          $multiply_one
        }
        workgroupBarrier();
      }
      if (slice < SLICES) {
        $tell
      }
      workgroupBarrier();

      for (var at = thread; at < SAMPLES * UNITS; at += THREADS) {
        let sample = sample0 + at / UNITS;
        let unit = unit0 + at % UNITS;
        if (sample < p.batch && unit < p.width) {
          let before = row_of(step + p.reverse, sample) + unit;
          let after = row_of(step + 1u - p.reverse, sample) + unit;
          let row = step * p.batch + sample;
          $turn
        }
      }
      workgroupBarrier();
    }
    storageBarrier();
  }
}
"""


class Share(NamedTuple):
    """What a workgroup has at a time. A thread has four columns of a block of its samples."""

    units: int
    thread_groups: int
    block: int

    @property
    def samples(self) -> int:
        return self.thread_groups * self.block


def _share(batch: int, width: int, is_whole: bool) -> Share:
    if is_whole:
        return Share(128 if width > 64 else 32, 1, LANES if batch > 2 * WAVE else 1)
    return Share(16, 4 if batch > 8 else 1, LANES if batch > 1 else 1)


def _recur(recipe: Recipe) -> None:
    (turn, width, reverse, _), depth, products, shapes = recipe.arg
    states, matrix, *inputs = recipe.sources
    rows, batch, columns = recipe.result.shape
    is_whole, length = depth * products * width <= FEW_WEIGHTS, rows - 1
    share = _share(batch, width, is_whole)
    sharers = 1 if is_whole else ceil_div(width, share.units)
    groups = sharers * ceil_div(batch, share.samples)
    each = TURN_WORK + TERM_WORK * share.samples * depth * products * width // sharers
    most = min(work.MAX_WORK // (each * max(groups, WAVE)), MAX_TURNS_AT_ONCE) if is_whole else 1
    kinds = tuple([_Input(shape[-1] // width, len(shape) == 1) for shape in shapes])
    main = _write(turn, share, products, columns // width, kinds)
    reads = {"weights": Typed(matrix, "vec4f")} | {f"input{at}": x for at, x in enumerate(inputs)}
    for first in range(0, length, most := max(most, 1)):
        last = min(first + most, length)
        recipe.dispatch(
            "recurrence",
            main,
            groups,
            work=each * (last - first),
            writes={"states": states},
            reads=reads,
            first_turn=first,
            last_turn=last,
            length=length,
            reverse=reverse,
            batch=batch,
            width=width,
            depth=depth,
            sharers=sharers,
        )


class _Input(NamedTuple):
    parts: int  # Zero for a single column, which is broadcast.
    is_shared: bool

    def elements(self, name: str) -> list[str]:
        row = "0u" if self.is_shared else "row"
        places = [f"({row} * {self.parts}u + {at}u) * p.width + unit" for at in range(self.parts)]
        return [f"{name}[{place}]" for place in places or [row]]


@lru_cache(maxsize=64)
def _write(
    turn: Turn, share: Share, products: int, state_parts: int, inputs: tuple[_Input, ...]
) -> str:
    samples = [f"thread_group + {at}u * THREAD_GROUPS" for at in range(share.block)]

    def multiply(count: int) -> str:
        places = [f"k + {at}u * SLICES" for at in range(count)]
        lines = [f"let block{at} = weights_at(k0 + {k}, column);" for at, k in enumerate(places)]
        lines += [
            f"sum{own} += block{at} * tile[place_of({sample}, {k})];"
            for at, k in enumerate(places)
            for own, sample in enumerate(samples)
        ]
        return "\n".join(lines)

    operands = [
        [f"product_at(at / UNITS, {part}u * UNITS + at % UNITS)" for part in range(products)],
        [f"states[before + {part}u * p.width]" for part in range(state_parts)],
        *[kind.elements(f"input{at}") for at, kind in enumerate(inputs)],
    ]
    return fill(
        _MAIN,
        **share._asdict(),
        products=products,
        state_parts=state_parts,
        in_flight=IN_FLIGHT,
        clear="\n".join(f"var sum{own} = vec4f();" for own in range(share.block)),
        fetch=_fetch(),
        multiply_several=multiply(IN_FLIGHT),
        multiply_one=multiply(1),
        tell="\n".join(
            f"tile[(slice * SAMPLES + {sample}) * QUADS + quad] = sum{own};"
            for own, sample in enumerate(samples)
        ),
        turn=_write_turn(turn, operands),
    )


def _fetch() -> str:
    """Each thread's four quads of the tile. All the loads come first."""
    loads, stores = [], []
    for at in range(4):
        sample, k = f"(thread + {at}u * THREADS) / DEPTH", f"(thread + {at}u * THREADS) % DEPTH"
        row = f"row_of(step + p.reverse, sample0 + {sample})"
        loads.append(f"var factors{at} = vec4f();")
        loads.append(f"if ({k} < count) {{ factors{at} = factors_at({row}, k0 + {k}); }}")
        stores.append(f"tile[place_of({sample}, {k})] = factors{at};")
    return "\n".join(loads + stores)


def _write_turn(turn: Turn, operands: list[list[str]]) -> Block:
    """Scalar code, from the nodes that the turn builds on stand-ins for these expressions."""
    body = Block()
    blanks = [[blank((), float32) for _ in parts] for parts in operands]
    pairs = zip(blanks, operands, strict=True)
    known = {x: text for pair in pairs for x, text in zip(*pair, strict=True)}

    def value(node: Node) -> str:
        if node not in known:
            if isinstance(node.op, Composite):
                known[node] = value(node.op.define(*node.srcs, node.arg))
            elif isinstance(node.op, Elementwise):
                expression = node.op.expressions[node.srcs[-1].dtype._compute_type]
                known[node] = expression.format(*map(value, node.srcs))
            else:
                known[node] = from_words([f"{node.value}u"], node.dtype)
        return body.let(known[node])

    results = [*map(value, turn(*blanks))]
    body.lines += [f"states[after + {at}u * p.width] = {x};" for at, x in enumerate(results)]
    return body


RECIPES: Recipes = {RECUR: _recur}
