"""Writing at computed positions. No thread ever waits for another."""

from collections.abc import Mapping

from pyweb_tensor._src.backends.shader_lib.text import fill
from pyweb_tensor._src.backends.webgpu.codegen.routines.recipe import Recipe, Typed
from pyweb_tensor._src.backends.webgpu.codegen.routines.scan import THREADS
from pyweb_tensor._src.compiler.ir import Whole
from pyweb_tensor._src.compiler.work import SCATTERED
from pyweb_tensor._src.graph.dtypes import uint32
from pyweb_tensor._src.graph.primitives.routines import (
    SCATTER,
)
from pyweb_tensor._src.graph.sizes import ceil_div

ATOMIC_WORD = "atomic<u32>"
_WORDS = {4: "u32", 8: "vec2u", 16: "vec4u"}

_EACH_POSITION = """
@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let at = group_number(id) * 256u + thread;
  if (at >= p.count) { return; }
  let entry = at / p.width;
  let row = u32(positions[entry]);
  if (row >= p.size) { return; }
  let to = row * p.width + at % p.width;
  $body
}
"""
# The first round clears only the entries that the second will use, so its cost is not the base's.
_ELECT = """
if (p.clears != 0u) { atomicStore(&winners[to], 0u); } else { atomicMax(&winners[to], at); }
"""
# Where most rows are written, each fetches its winner, which spares two passes at random places.
_NOMINATE = "atomicMax(&winners[to], at + 1u);"
_FETCH_WINNER = """\
let winner = winners[at / p.width];
if (winner != 0u) { result[at] = values[(winner - 1u) * p.width + at % p.width]; }
"""
_LOSERS_LEAVE = "if (p.is_contested != 0u && winners[row] != entry) { return; }\n"
_WRITE = "result[to] = values[at * p.step];"
_WRITE_PACKED = """
let mask = (1u << p.bits) - 1u;
let per_word = 32u / p.bits;
let field = (values[at * p.step / per_word] >> (at * p.step % per_word * p.bits)) & mask;
let shift = to % per_word * p.bits;
atomicAnd(&result[to / per_word], (field << shift) | ~(mask << shift));
atomicOr(&result[to / per_word], field << shift);
"""

_EACH_ELEMENT = """
@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let at = group_number(id) * 256u + thread;
  if (at >= p.size) { return; }
  $body
}
"""


def _scatter(recipe: Recipe) -> None:
    base, positions, values = recipe.sources
    are_distinct, width = recipe.arg
    rows, itemsize = base.size // width, base.dtype.itemsize
    is_contested = not are_distinct and values.size > 1 and positions.size > 1
    winners = recipe.scratch(uint32, rows) if is_contested else positions
    if is_contested and itemsize >= 4 and rows <= 2 * positions.size:
        _scatter_densely(recipe, winners, width)
        return
    for clears in (True, False) if is_contested else ():
        recipe.dispatch(
            "scatter election",
            fill(_EACH_POSITION, body=_ELECT),
            ceil_div(positions.size, THREADS),
            work=THREADS * SCATTERED * 3,
            writes={"winners": Typed(winners, ATOMIC_WORD)},
            reads={"positions": positions},
            count=positions.size,
            size=rows,
            width=1,
            clears=clears,
        )
    recipe.dispatch(
        "scatter",
        fill(_EACH_POSITION, body=_LOSERS_LEAVE + (_WRITE if itemsize >= 4 else _WRITE_PACKED)),
        ceil_div(positions.size * width, THREADS),
        work=THREADS * SCATTERED * (3 if itemsize >= 4 else 5),
        writes={"result": Typed(base, _WORDS.get(itemsize, ATOMIC_WORD))},
        reads={
            "positions": positions,
            "values": Typed(values, _WORDS.get(itemsize, "u32")),
            "winners": Typed(winners, "u32"),
        },
        count=positions.size * width,
        size=rows,
        width=width,
        step=values.size > 1,
        bits=8 * itemsize,
        is_contested=is_contested,
    )


def _scatter_densely(recipe: Recipe, winners: Whole, width: int) -> None:
    base, positions, values = recipe.sources
    element = _WORDS[base.dtype.itemsize]
    each_element(recipe, "clear winners", "winners[at] = 0u;", {"winners": winners})
    recipe.dispatch(
        "scatter election",
        fill(_EACH_POSITION, body=_NOMINATE),
        ceil_div(positions.size, THREADS),
        work=THREADS * SCATTERED * 3,
        writes={"winners": Typed(winners, ATOMIC_WORD)},
        reads={"positions": positions},
        count=positions.size,
        size=winners.size,
        width=1,
    )
    reads: dict[str, Whole | Typed] = {"winners": winners, "values": Typed(values, element)}
    each_element(
        recipe, "scatter", _FETCH_WINNER, {"result": Typed(base, element)}, reads, width=width
    )


def each_element(
    recipe: Recipe,
    name: str,
    body: str,
    writes: Mapping[str, Whole | Typed],
    reads: Mapping[str, Whole | Typed] | None = None,
    functions: str = "",
    **params: int,
) -> None:
    """A thread for each element of the arrays that are written."""
    first = next(iter(writes.values()))
    size = (first.array if isinstance(first, Typed) else first).size
    main, groups = functions + fill(_EACH_ELEMENT, body=body), ceil_div(size, THREADS)
    work = THREADS * SCATTERED
    recipe.dispatch(name, main, groups, work=work, writes=writes, reads=reads, size=size, **params)


RECIPES = {SCATTER: _scatter}
