"""The shader for reductions, and for fused rows such as softmax that reduce and then map."""

from collections.abc import Iterator
from itertools import product

from pyweb_tensor._src.backends.shader_lib.text import (
    Block,
    Values,
    fill,
    lane_of,
    narrowed,
    wgsl_type,
)
from pyweb_tensor._src.backends.webgpu.codegen.emitter import ZERO, Emitter, Point
from pyweb_tensor._src.backends.webgpu.codegen.schedule import RESULTS, Reduce
from pyweb_tensor._src.compiler.ir import (
    LOAD,
    PART,
    REDUCED,
    Store,
    needed,
    reduction_rounds,
    varying,
)
from pyweb_tensor._src.graph.primitives.elementwise import NAMES
from pyweb_tensor._src.graph.primitives.reductions import Reduction

_MAIN = """
$functions

@compute @workgroup_size($threads)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32$builtins) {
  let group = group_number(id);
  if (group >= p.groups) { return; }
  let part = group / (p.groups / p.parts);
  let member = $member;
  let wanted = (group % (p.groups / p.parts) * ${groups}u + $thread_group) * ${result_lanes}u;
  // Threads past the last result still have to reach the barriers.
  let is_active = wanted < p.results;
  let result = select(0u, wanted, is_active);
  let k_first = part * p.run + member * ${reduced_lanes}u;
  let k_end = min((part + 1u) * p.run, p.size_k);
  $body
}
"""

_TREE = """
var<workgroup> ${name}_tree: array<$cell, $threads>;

fn $name(own: $state, thread: u32, member: u32) -> $state {
  workgroupBarrier();
  ${name}_tree[thread] = $cell(own);
  for (var half = ${group_size}u / 2u; half > 0u; half /= 2u) {
    workgroupBarrier();
    if (member < half) {
      let a = $state(${name}_tree[thread]);
      let b = $state(${name}_tree[thread + half * ${spacing}u]);
      ${name}_tree[thread] = $cell($combine);
    }
  }
  workgroupBarrier();
  return $state(${name}_tree[thread - member * ${spacing}u]);
}
"""

_SUBGROUPS = """
var<workgroup> ${name}_totals: array<$cell, $threads / 4>;

fn $name(own: $state, subgroup: u32, lane: u32, subgroups: u32) -> $state {
  workgroupBarrier();
  let total = $across_subgroup;
  if (lane == 0u) { ${name}_totals[subgroup] = $cell(total); }
  workgroupBarrier();
  var a = $state(${name}_totals[0]);
  for (var other = 1u; other < subgroups; other++) {
    let b = $state(${name}_totals[other]);
    a = $combine;
  }
  return a;
}
"""

_SUBGROUP_BUILTINS = """,
        @builtin(subgroup_id) subgroup: u32, @builtin(subgroup_invocation_id) lane: u32,
        @builtin(num_subgroups) subgroups: u32"""


def write_reduce(emitter: Emitter, schedule: Reduce) -> str:
    writer = _Writer(emitter, schedule)
    for ready in reduction_rounds(emitter.signature.code):
        writer.reduce(ready)
    writer.store()

    size, groups = schedule.group_size, schedule.threads // schedule.group_size
    if schedule.across:
        member, thread_group = f"thread / {groups}u", f"thread % {groups}u"
    else:
        member, thread_group = f"thread % {size}u", f"thread / {size}u"
    return fill(
        _MAIN,
        functions="".join(writer.functions.values()),
        threads=schedule.threads,
        builtins=_SUBGROUP_BUILTINS if schedule.subgroups else "",
        member=member,
        thread_group=thread_group,
        groups=groups,
        result_lanes=schedule.result_lanes,
        reduced_lanes=schedule.reduced_lanes,
        body=writer.body,
    )


class _Writer:
    """The body of `main`: a loop for each round of reductions, and then the stores."""

    def __init__(self, emitter: Emitter, schedule: Reduce) -> None:
        self.emitter = emitter
        self.schedule = schedule
        self.signature = signature = emitter.signature
        self.body = Block()
        self.functions: dict[str, str] = {}
        self._known: Values = {}
        self._varying = varying(signature.code, self._moves_in_loop)
        dims = signature.dims(RESULTS)
        if schedule.result_lanes > 1:
            point = emitter.run(self.body, dims, "result")
        else:
            point = Point([emitter.locate(self.body, dims, "result")])
        self._result = point.at(dict.fromkeys(signature.dims(PART), "part"))

    def reduce(self, reduced: list[int]) -> None:
        code = self.signature.code
        targets = [arg for at in reduced for arg in code[at].args]
        results = range(self.schedule.result_lanes)
        for at, result in product(reduced, results):
            op, compute_type = self._reduction(at)
            self.body.lines.append(f"var state{at}_{result} = {op.identity[compute_type]};")
        for block, point, inside in self._steps(targets):
            values = self.emitter.evaluate(block, point, targets, self._known)
            for at, result in product(reduced, results):
                op, compute_type = self._reduction(at)
                terms = [
                    op.lift[compute_type].format(
                        *(lane_of(values[arg], lane) for arg in code[at].args)
                    )
                    for lane in range(result, result + self.schedule.reduced_lanes)
                ]
                while len(terms) > 1:
                    terms = [*terms[2:], block.let(op.combine[compute_type].format(*terms[:2]))]
                state = f"state{at}_{result}"
                combined = op.combine[compute_type].format(state, terms[0])
                combined = f"select({state}, {combined}, {inside})" if inside else combined
                block.lines.append(f"{state} = {combined};")
        for at in reduced:
            self._known[at] = [self._finish(at, f"state{at}_{result}") for result in results]

    def store(self) -> None:
        signature = self.signature
        along = [s for s in signature.stores if self._moves_in_loop(s.access)]
        once = [s for s in signature.stores if s not in along]
        if along:
            for block, point, inside in self._steps([store.value for store in along]):
                condition = f"is_active && {inside}" if inside else "is_active"
                self._store_if(condition, block, point, along)
        if once:
            self._store_if("is_active && member == 0u", self.body, self._result, once)

    def _moves_in_loop(self, access: int) -> bool:
        strides = self.signature.patterns[access].strides
        return any(strides[dim] != ZERO for dim in self.signature.dims(REDUCED))

    def _store_if(self, condition: str, block: Block, point: Point, stores: list[Store]) -> None:
        branch = Block(block)
        self.emitter.store(branch, point, stores, self._known)
        block.nest(f"if ({condition})", branch)

    def _steps(self, targets: list[int]) -> Iterator[tuple[Block, Point, str]]:
        """Where to write a thread's steps along the row, and the condition, if any, of each.

        What `targets` need that does not change along the row is computed first. Then come the
        loads of all the steps, so that they are in flight together.
        """
        fixed = [at for at in needed(self.signature.code, targets) if at not in self._varying]
        self._known = self.emitter.evaluate(self.body, self._result, fixed, self._known)
        lanes = self.schedule.reduced_lanes
        stride = self.schedule.group_size * lanes
        steps, loops = self.schedule.steps, self.schedule.loops
        block, first = (Block(self.body), "k") if loops else (self.body, "k_first")
        places = []
        for step in range(steps):
            if loops and step == 0:
                places.append((self._point(block, first), ""))
            else:
                k = block.let(f"{first} + {step * stride}u")
                clamped = block.let(f"min({k}, k_end - {lanes}u)")
                places.append((self._point(block, clamped), f"{k} < k_end"))
        code = self.signature.code
        loads = [at for at in needed(code, targets, self._known) if code[at].op is LOAD]
        for point, _ in places if steps > 1 else ():
            self.emitter.evaluate(block, point, loads, self._known)
        for point, inside in places:
            yield block, point, inside
        if loops:
            self.body.nest(f"for (var k = k_first; k < k_end; k += {steps * stride}u)", block)

    def _point(self, block: Block, k: str) -> Point:
        dims = self.signature.dims(REDUCED)
        if self.schedule.reduced_lanes > 1:
            return self.emitter.run(block, dims, k).at(self._result.lanes[0])
        return self._result.at(self.emitter.locate(block, dims, k))

    def _reduction(self, at: int) -> tuple[Reduction, str]:
        op, dtype, _, _ = self.signature.code[at]
        assert isinstance(op, Reduction)
        return op, dtype._compute_type

    def _finish(self, at: int, state: str) -> str:
        """The result of a reduction, in every member of its thread group."""
        op, compute_type = self._reduction(at)
        schedule, dtype = self.schedule, self.signature.code[at].dtype
        if schedule.group_size > 1:
            name = f"group_{op.name}_{NAMES[compute_type]}"
            held = op.state or wgsl_type(dtype)
            self.functions[name] = fill(
                _SUBGROUPS if schedule.subgroups else _TREE,
                name=name,
                state=held,
                # With wgpu on NVIDIA, an array of bool in workgroup memory reads back wrong.
                cell="u32" if held == "bool" else held,
                threads=schedule.threads,
                group_size=schedule.group_size,
                spacing=schedule.threads // schedule.group_size if schedule.across else 1,
                combine=op.combine[compute_type].format("a", "b"),
                across_subgroup=op.subgroup[compute_type].format("own")
                if schedule.subgroups
                else "",
            )
            place = "subgroup, lane, subgroups" if schedule.subgroups else "thread, member"
            state = self.body.let(f"{name}({state}, {place})")
        return self.body.let(narrowed(op.finish.format(state), dtype))
