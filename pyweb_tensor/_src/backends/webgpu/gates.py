"""Control flow on WebGPU, where no command can depend on what a buffer holds but a grid.

A gate is a small dispatch at the start of a branch. It looks at the flag, and writes for each
dispatch of the branch either its grid or an empty one. So nothing waits to learn the flag.
"""

from array import array
from bisect import bisect
from typing import NamedTuple

from pyweb_tensor._src.backends.program import Patch, Program, encode, total
from pyweb_tensor._src.backends.webgpu.codegen.launch import (
    DISPATCH_WORK,
    Chunk,
    Launch,
    Section,
    cut,
    sections,
    work_of,
)
from pyweb_tensor._src.backends.webgpu.driver import INDIRECT, REPEAT
from pyweb_tensor._src.backends.webgpu.queue import Executable, Queue, Watch
from pyweb_tensor._src.compiler import work
from pyweb_tensor._src.compiler.flow import Block, Step, When, While, sequence
from pyweb_tensor._src.compiler.ir import Plan
from pyweb_tensor._src.graph.sizes import MAX_TENSOR_BYTES, VECTOR_BYTES, ceil_div, size_class

GRIDS_PER_GATE = 1000  # As many as fit a dispatch's parameters.
THREADS = 64
IS_OPEN = (1, 0, 0)  # The first entry of a gate's buffer, which the gates within it look at.

GATE_SHADER = f"""
struct Params {{
  value: u32, is_nested: u32, first: u32, count: u32,
  grids: array<vec4u, {GRIDS_PER_GATE}>,
}}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read_write> grids: array<vec4u>;
@group(0) @binding(2) var<storage, read> flag: array<u32>;
@group(0) @binding(3) var<storage, read> outer: array<u32>;

@compute @workgroup_size({THREADS})
fn main(@builtin(global_invocation_id) id: vec3u) {{
  let is_open = flag[0] == p.value && (p.is_nested == 0u || outer[0] != 0u);
  if (id.x < p.count) {{ grids[p.first + id.x] = select(vec4u(), p.grids[id.x], is_open); }}
}}
"""


class Dispatch(NamedTuple):
    words: "array[int]"
    patches: list[Patch]


class Gate:
    def __init__(self, slot: int) -> None:
        self.slot = slot
        self.grids: list[tuple[int, ...]] = [IS_OPEN]


class Gating:
    """Turns a flow over kernels into one over dispatches, which has gates and no `When`."""

    def __init__(self, plan: Plan, launches: list[list[Launch]]) -> None:
        self.dispatches: list[Launch] = []
        self.gated: dict[int, tuple[int, int]] = {}  # By dispatch, the slot and byte of its grid.
        self.gates: list[Gate] = []
        self._first_slot = len(plan.capacities)
        self._pieces = [[piece for one in group for piece in cut(one)] for group in launches]
        self.flow = self._block(plan.flow, None)

    def _block(self, block: Block, gate: Gate | None) -> Block:
        steps: list[Step] = []
        for step in block:
            if isinstance(step, range):
                steps.append(self._add([one for at in step for one in self._pieces[at]], gate))
            elif isinstance(step, When):
                steps += self._branch(step, gate)
            elif isinstance(step, While) and gate:  # Behind a shut gate its own flag is stale.
                steps.append(While((*step.flags, gate.slot), self._block(step.body, gate)))
            else:
                steps.append(step._replace(body=self._block(step.body, gate)))
        return sequence(steps)

    def _add(self, launches: list[Launch], gate: Gate | None) -> range:
        added = range(len(self.dispatches), len(self.dispatches) + len(launches))
        self.dispatches += launches
        if gate:
            for at in added:
                self.gated[at] = gate.slot, VECTOR_BYTES * len(gate.grids)
                gate.grids.append((*self.dispatches[at].grid, 1)[:3])
        return added

    def _branch(self, branch: When, outer: Gate | None) -> Block:
        """A gate always runs, since one that was skipped would leave old grids."""
        gate = Gate(self._first_slot + len(self.gates))
        self.gates.append(gate)
        firsts = range(0, 1 + self._count(branch.body), GRIDS_PER_GATE)
        first = len(self.dispatches)
        placeholder = _opening(gate, 0, branch, outer)  # Until the grids are known.
        self.dispatches += [placeholder] * len(firsts)
        opening = range(first, len(self.dispatches))
        body = self._block(branch.body, gate)
        self.dispatches[first : opening.stop] = [_opening(gate, at, branch, outer) for at in firsts]
        return opening, *body

    def _count(self, block: Block) -> int:
        """The dispatches of a block that have no nearer gate."""
        return sum(
            sum(len(self._pieces[at]) for at in step)
            if isinstance(step, range)
            else self._count(step.body)
            for step in block
            if not isinstance(step, When)
        )


def _opening(gate: Gate, first: int, branch: When, outer: Gate | None) -> Launch:
    grids = gate.grids[first : first + GRIDS_PER_GATE]
    params = [branch.value, outer is not None, first, len(grids)]
    params += [word for grid in grids for word in (*grid, 0)]
    chunks = (
        Chunk(gate.slot, 0, VECTOR_BYTES * len(gate.grids)),
        Chunk(branch.flag, 0, 4),
        Chunk(outer.slot if outer else branch.flag, 0, 4),
    )
    grid = ceil_div(len(grids), THREADS), 1
    return Launch("gate", GATE_SHADER, chunks, 1, grid, params, [], work.Work(0), "", False)


def program_for(
    queue: Queue, plan: Plan, launches: list[list[Launch]], watch: Watch | None
) -> Program:
    """`launches` are those of each of the plan's kernels."""
    gating = Gating(plan, launches)
    whole = queue.link([one._replace(is_divisible=False) for one in gating.dispatches])
    spans = [whole.span(range(at, at + 1)) for at in range(len(whole.starts))]
    each = [Dispatch(whole.words[span], []) for span in spans]
    for word, record, shift in whole.patches:
        at = bisect(whole.starts, word) - 1
        each[at].patches.append((word - whole.starts[at], record, shift))
    works = list(map(work_of, gating.dispatches))
    for at, (slot, byte) in gating.gated.items():
        words = each[at].words
        words[0], words[2], words[3] = INDIRECT, slot, byte
        works[at] += 2 * DISPATCH_WORK  # WebGPU checks the grid with a dispatch of its own.

    def link(block: Block) -> Executable:
        words, patches = encode(block, each, REPEAT)
        if len(block) > 1 or not isinstance(run := block[0], range):
            one = [Section(range(1), total(block, works))]
            repeats = int(total(block, [1] * len(each))) - 1
            return Executable(words, patches, [0], [], [], one, watch, repeats=repeats)
        part = slice(run.start, run.stop)
        starts = [start - whole.starts[run.start] for start in whole.starts[part]]
        names, sources = whole.names[part], whole.sources[part]
        cuts = sections(gating.dispatches[part])
        return Executable(words, patches, starts, names, sources, cuts, watch)

    sizes = [size_class(VECTOR_BYTES * len(gate.grids), MAX_TENSOR_BYTES) for gate in gating.gates]
    bounds = sorted({record for one in gating.dispatches for record in one.work.bounds})
    shares = [amount / work.MAX_WORK for amount in works]
    return Program(gating.flow, shares, link, tuple(sizes), bounds)
