"""Making a plan for a traced graph, and caching it by the graph's structure.

A reader is a pending node that keeps the whole of an array's old value alive to read a little of
it. A plan that writes to the array computes its readers too, so that the write can be in place.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any
from weakref import ref

from pyweb_tensor._src.backends.base import Backend
from pyweb_tensor._src.compiler.ir import NO_SHIFT, Plan, Record, Target
from pyweb_tensor._src.graph.dtypes import float32
from pyweb_tensor._src.graph.errors import warn_once
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.graph.node import Composite, Node
from pyweb_tensor._src.graph.notes import notes
from pyweb_tensor._src.graph.primitives.casts import CAST
from pyweb_tensor._src.graph.primitives.elementwise import COPY
from pyweb_tensor._src.graph.primitives.movement import (
    BUFFER,
    CONST,
    EMPTY,
    IOTA,
    PAD,
    UPDATE,
    VIEW,
    parts_are_cheaper,
)
from pyweb_tensor._src.graph.primitives.routines import (
    ALWAYS_STORED,
    RESULT,
    Control,
    CustomCall,
    in_place_writes,
)
from pyweb_tensor._src.graph.storage import Guard
from pyweb_tensor._src.graph.view import View
from pyweb_tensor._src.runtime.devices import logger
from pyweb_tensor._src.runtime.offsets import Gaps, Offsets, still_hold
from pyweb_tensor._src.runtime.trace import Key, trace

if TYPE_CHECKING:
    from pyweb_tensor._src.runtime.subplans import Planned

MAX_PLANS = 256  # Or up to four times as many short ones.
SHORT_PLAN = 8  # Kernels.
LONG_TRACE = 64  # Nodes.
NO_RECORD = -1
LARGE_EMULATED_SIZE = 2**18
MOVES = (VIEW, UPDATE, COPY)


# How far the search for an array's summaries goes: back through the list, and down from each one.
SUMMARIES_PER_ARRAY = 8
MAX_SUMMARY_NODES = 16


def shared_arrays(nodes: list[Node], key: Key) -> list[int]:
    """Where the arrays are that a traced graph writes to while something else can see them."""
    written = set()
    for _, array in in_place_writes(nodes):
        written.add(array)
        while array.op is COPY:
            written.add(array := array.srcs[0])
    shared = written & _held(nodes, key) if written else ()
    return [at for at, n in enumerate(nodes) if n in shared and n.op not in (CONST, IOTA)]


def readers_beside(nodes: list[Node], key: Key, shared: list[int]) -> list[Node]:
    """What else to compute with a traced graph, to let go of its `shared` arrays."""
    # A flush stores the held nodes of its graph, except those that only move elements.
    lazy = {node for node in _held(nodes, key) if node.op is VIEW or node.op is PAD}
    return readers_of([nodes[at] for at in shared], set(nodes) - lazy)


def readers_of(arrays: list[Node], computed: Collection[Node] = ()) -> list[Node]:
    """The readers that are cheaper to compute now than their arrays are to copy."""
    # After a failure, a reader with other sources too might fail a flush that does not need them.
    is_sound = not any(array.device and array.device.failures for array in arrays)
    if found := _summaries_of(set(arrays), computed) if is_sound else []:
        return found
    for array in arrays:
        readers = [
            node
            for node in still_pending(getattr(array, "readers", ()))
            if node not in computed and (is_sound or len(node.srcs) == 1)
        ]
        if parts_are_cheaper([reader.size for reader in readers], array.size):
            found += readers
    return sorted(found, key=lambda node: node.serial)


def still_pending(references: Iterable[ref[Node]]) -> list[Node]:
    return [node for weak in [*references] if (node := weak()) and node.op is not BUFFER]


def _held(nodes: list[Node], key: Key) -> set[Node]:
    """The nodes, roots aside, that can be seen after the flush, if only through a view."""
    structure, _, roots = key
    held = set()
    for node, (*_, is_held) in zip(nodes[roots:], structure[roots:], strict=True):
        if is_held:
            held.add(node)
            while node.op is VIEW or node.op is PAD:
                held.add(node := node.srcs[0])
    return held.difference(nodes[:roots])


def _summaries_of(arrays: Collection[Node], computed: Collection[Node]) -> list[Node]:
    found = []
    for summary in still_pending(notes.summaries[-SUMMARIES_PER_ARRAY * len(arrays) :]):
        reached = [summary]
        for node in reached:
            if node not in computed and len(reached) < MAX_SUMMARY_NODES:
                reached += node.srcs
        if summary not in computed and any(node in arrays for node in reached):
            found.append(summary)
    return found


def results_beside(nodes: list[Node]) -> list[Node]:
    """The other results of a traced graph's loops and branches, which would otherwise run again."""
    calls = [node for node in nodes if isinstance(node.op, Control)]
    results = {result for call in calls for result in still_pending(call.readers)}
    return sorted(results.difference(nodes), key=lambda node: node.serial)


def executable_for(backend: Backend, plan: Plan, fixed: Mapping[int, int]) -> Any:
    """What runs a plan, for as long as the run-time values in `fixed` stay as they are."""
    if plan.flow:
        from pyweb_tensor._src.runtime.programs import Flow  # Late: most programs have no loops.

        return Flow(backend, plan, fixed)
    executable = backend.compile(plan)
    return backend.bake(executable, fixed) if fixed else executable


@dataclass(slots=True)  # Its fields are read at every flush, and a named tuple's are slower.
class Launchable:
    """A compiled plan, and the buffers that it needs."""

    plan: Plan
    executable: Any
    input_capacities: tuple[int, ...]
    capacities: tuple[int, ...]  # Of the slots after the inputs.
    overwritten: list[int]  # The slots of the inputs that it takes over.

    @staticmethod
    def parts(
        backend: Backend, plan: Plan
    ) -> tuple[Plan, Any, tuple[int, ...], tuple[int, ...], list[int]]:
        """The fields, from compiling the plan."""
        executable, count = executable_for(backend, plan, {}), len(plan.inputs)
        capacities = plan.capacities[count:]
        capacities += () if plan.flow else backend.temporaries(executable)
        slots = {record: slot for slot, record in enumerate(plan.inputs)}
        overwritten = [slots[record] for record in plan.overwritten]
        return plan, executable, plan.capacities[:count], capacities, overwritten


@dataclass(slots=True)
class Compiled(Launchable):
    """The plan of a traced graph, with each node given by its position in the trace."""

    inputs: list[int]  # By slot.
    arguments: list[tuple[int, int]]  # (record, node) for each run-time value.
    constants: dict[int, int]  # By record, the values that are part of a composite's definition.
    outputs: list[tuple[int, int]]  # (node, slot)
    views: list[int]  # Those that may outlive the flush.
    has_guards: bool
    gaps: Gaps  # What it assumes of the offsets of views and updates.
    shared: list[int]  # The arrays that it copies to write to them, because they are held.
    has_control: bool
    reach: Any = None  # Once it has run with guards: see `guarding.py`.


def compiled_for(backend: Backend, nodes: list[Node], key: Key) -> Compiled | list[Node]:
    """The plan for a trace. `nodes` gains the pending nodes that are best computed with it.

    Or the nodes to flush first, one at a time from the end of the list: see `segments.py`.
    """
    while True:
        known: Compiled | None = backend.plans.get(key)
        others = None if known and not known.has_control else results_beside(nodes)
        if not others and (shared := known.shared if known else shared_arrays(nodes, key)):
            others = readers_beside(nodes, key, shared)
        if not others:
            break
        roots = [*dict.fromkeys(nodes[: key[2]] + others)]
        nodes.clear()  # These references would make every node count as held.
        nodes[:], key = trace(roots)
    if known and (not known.gaps or still_hold(known.gaps, nodes)):
        return known
    if not known and len(nodes) >= LONG_TRACE and not is_recording():
        from pyweb_tensor._src.runtime.segments import segment_ends  # Late, for a first result.

        if ends := segment_ends(nodes, key):
            return ends
    compiled, is_reusable = compile_graph(backend, nodes, key, known.gaps if known else ())
    if is_reusable:
        remember(backend, key, compiled)
    return compiled


def remember(backend: Backend, key: Any, compiled: Any) -> None:
    plans = backend.plans
    if len(plans) >= MAX_PLANS:
        short = [
            x for x in plans.values() if type(x) is Compiled and len(x.plan.kernels) <= SHORT_PLAN
        ]
        excess = len(plans) - 3 * len(short) // 4 - MAX_PLANS
        for oldest in [*islice(plans, max(excess + 1, 0))]:
            del plans[oldest]
    plans[key] = compiled


def compile_graph(
    backend: Backend, nodes: list[Node], key: Key, broken: Gaps = ()
) -> tuple[Compiled, bool]:
    """The plan, and whether it serves every graph with this key."""
    if backend.is_gpu:
        _warn_of_emulation(nodes)
    graph = TracedGraph(nodes, key, backend.target, broken)
    plan = graph.plan()
    traced, lasting = graph.positions, _held(nodes, key).union(nodes[: key[2]])
    compiled = Compiled(
        *Launchable.parts(backend, plan),
        [traced[record] for record in plan.inputs],
        [(record, at) for record, at in traced.items() if record in graph.arguments],
        graph.constants,
        [(traced[record], slot) for record, slot in plan.outputs],
        [at for at, node in enumerate(nodes) if node.op is VIEW and node in lasting],
        any(type(node.value) is Guard for node in nodes),
        graph.offsets.gaps,
        shared_arrays(nodes, key),
        any(isinstance(node.op, Control) for node in nodes),
    )
    return compiled, graph.is_reusable


class TracedGraph:
    """A traced graph as the compiler's records, with its composites written out."""

    def __init__(self, nodes: list[Node], key: Key, target: Target, broken: Gaps = ()) -> None:
        self.positions: dict[int, int] = {}  # By record, the traced node that it stands for.
        self.constants: dict[int, int] = {}
        self.arguments: set[int] = set()  # The records whose nodes have run-time values.
        self.offsets = Offsets(nodes, broken)
        # A view of a buffer too large to bind whole makes the plan depend on that view's offset.
        self.is_reusable = True
        self._target = target
        self._records: list[Record] = []
        self._numbers: dict[Node, int] = {}
        self._wanted: dict[Node, set[int]] = {}  # By call, the positions of its results.
        self._lowered: dict[Node, dict[int, Node]] = {}  # The results of each loop or branch.
        self._note_results(nodes)
        structure, _, roots = key
        for at in sorted(range(len(nodes)), key=lambda at: nodes[at].serial):
            node = nodes[at]
            held, wanted = structure[at][-1], at < roots
            if node.op is COPY and not (held or wanted or node.srcs[0].op in (VIEW, PAD)):
                self._numbers[node] = self._numbers[node.srcs[0]]
            else:
                self._numbers[node] = record = self._add(node, held, wanted)
                self.positions[record] = at

    def plan(self) -> Plan:
        # Imported late, to keep the package's own import quick.
        from pyweb_tensor._src.compiler.plan import make_plan

        plan = make_plan(self._records, self._target)
        logger.debug("planned %d nodes as %d kernels", len(self._records), len(plan.kernels))
        return plan

    def _add(self, node: Node, held: bool, wanted: bool, is_traced: bool = True) -> int:
        while isinstance(node.op, Composite):
            node, is_traced = self._expand(node), False
        if isinstance(node.op, Control):
            self._lower(node)
            return NO_RECORD
        if node.op is RESULT and node.srcs[0] in self._lowered:
            node = self._lowered[node.srcs[0]][node.arg]
            if node.op is not RESULT:  # It has a record already, which may be another's too.
                node = Node(COPY, (node,), node.shape, node.dtype, None, 0)
        if node.op is RESULT:
            record: int = self._numbers[node.srcs[0]] + 1 + node.arg
            self._records[record] = self._records[record]._replace(held=held, wanted=wanted)
            return record
        record, arg, shift = len(self._records), node.arg, NO_SHIFT
        if node.op is UPDATE or (node.op is VIEW and node.srcs[0].op in ALWAYS_STORED):
            if is_traced and not self._target.needs_chunks(node.srcs[0].nbytes):
                shift, gap = self.offsets.place(node, record)
                self.arguments.add(shift)
            else:
                gap = int(node.value)
                self.is_reusable &= not is_traced
            if gap:
                arg = View(arg.shape, arg.strides, arg.offset + gap)
        elif node.op is CONST and is_traced:
            self.arguments.add(record)
        elif node.op is CONST:
            self.constants[record] = node.value
        srcs = tuple(self._numbers[src] for src in node.srcs)
        self._records.append(
            Record(node.op, node.shape, node.dtype, arg, srcs, held, wanted, shift)
        )
        if isinstance(node.op, CustomCall):
            # Each result needs a buffer, even one that is not used.
            self._records += [
                Record(RESULT, src.shape, src.dtype, at, (record,), False, False)
                for at, src in enumerate(node.srcs[: node.arg.writes])
            ]
        return record

    def _expand(self, node: Node) -> Node:
        """Add all of a composite's definition but its result, which is returned."""
        assert isinstance(node.op, Composite)
        # The definition sees only blank sources, so it can depend on nothing that the key lacks.
        blanks = self._blanks(node)
        result = None
        if (
            node.op.fused_lowering
            and node.op.name in self._target.fused_lowerings
            and self._binds_whole(node)
        ):
            result = node.op.fused_lowering(*blanks, node.arg)
        result = result or node.op.define(*blanks, node.arg)
        assert (result.shape, result.dtype) == (node.shape, node.dtype), node.op
        if result.op is VIEW or result in blanks:  # These would not be stored when held.
            result = Node(COPY, (result,), result.shape, result.dtype, None, 0)
        nodes = trace([result])[0]
        self._note_results(nodes)
        self._add_parts(nodes[1:])
        return result

    def _blanks(self, node: Node) -> list[Node]:
        blanks = [Node(EMPTY, (), src.shape, src.dtype, None, 0) for src in node.srcs]
        self._numbers |= {a: self._numbers[b] for a, b in zip(blanks, node.srcs, strict=True)}
        return blanks

    def _add_parts(self, nodes: list[Node]) -> None:
        for part in sorted(nodes, key=lambda part: part.serial):
            if part not in self._numbers:
                self._numbers[part] = self._add(part, held=False, wanted=False, is_traced=False)

    def _note_results(self, nodes: list[Node]) -> None:
        for node in nodes:
            if node.op is RESULT:
                self._wanted.setdefault(node.srcs[0], set()).add(node.arg)

    def _lower(self, call: Node) -> None:
        from pyweb_tensor._src.runtime.control import Lowering  # Late: most programs have no loops.

        blanks = self._blanks(call)
        scalars = {x for x in blanks if self._records[self._numbers[x]].op is CONST}
        lowering = Lowering(self._target, self._plan_body, scalars)
        found = lowering.results(call.arg.setting, blanks, self._wanted[call])
        self._lowered[call] = results = {at: found[at] for at in self._wanted[call]}
        nodes = trace([*results.values()])[0]
        self._note_results(nodes)
        self._add_parts(nodes)

    def _plan_body(
        self, outputs: list[Node], inputs: list[Node], spare: Collection[Node]
    ) -> "Planned":
        from pyweb_tensor._src.compiler.merging import streamlined
        from pyweb_tensor._src.runtime.subplans import Counter, Planned

        nodes = [*dict.fromkeys([*trace(outputs)[0], *inputs])]
        for node in nodes:  # A body's own offsets never change, so the compiler may as well know.
            if (node.op is VIEW or node.op is UPDATE) and not isinstance(node.value, Counter):
                node.arg = node.arg._replace(offset=node.arg.offset + int(node.value))
                node.value = 0
        held = {*outputs, *inputs}.difference(spare)
        body = TracedGraph(nodes, (tuple((node in held,) for node in nodes), (), 0), self._target)
        plan, values = streamlined(body.plan(), self._target), dict[int, Any](body.constants)
        for record, at in body.positions.items():
            if nodes[at].op is CONST:
                values[record] = nodes[at].value
            elif nodes[at].op is VIEW or nodes[at].op is UPDATE:
                values[record] = nodes[at].value or None
        slots = {nodes[body.positions[record]]: slot for slot, record in enumerate(plan.inputs)}
        results = dict(plan.outputs)
        return Planned(plan, slots, [results[body._numbers[y]] for y in outputs], values)

    def _binds_whole(self, node: Node) -> bool:
        """Whether nothing that the node's kernel may load or store has to be cut into chunks."""
        reached = [self._records[self._numbers[src]] for src in node.srcs]
        for record in reached:
            if record.op in (VIEW, PAD, CAST[float32]):
                reached.append(self._records[record.srcs[0]])
        return not any(map(self._target.needs_chunks, [node.nbytes, *[x.nbytes for x in reached]]))


def _warn_of_emulation(nodes: list[Node]) -> None:
    for node in nodes:
        if node.srcs and node.op not in MOVES and node.dtype._compute_type in "dz":
            size = max(src.size for src in (node, *node.srcs))
            if size >= LARGE_EMULATED_SIZE and not node.op.is_always_wide:
                warn_once(
                    "emulation",
                    f"{node.op.name} on {size} {node.dtype} elements is slow, because GPUs on the "
                    "web have to emulate 64-bit floats; convert with .astype(pw.float32), or "
                    "pw.complex64, unless you need the precision",
                )
