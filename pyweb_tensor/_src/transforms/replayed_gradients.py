"""The backward pass of a replay, which is the VJP of the recorded graph and is replayed too."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from pyweb_tensor._src.autograd.backward import attach, between
from pyweb_tensor._src.autograd.tape import TapeNode
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.compiler.fusion import FREE
from pyweb_tensor._src.graph.functions.views import untracked
from pyweb_tensor._src.graph.graphs import Graph, extract
from pyweb_tensor._src.graph.modes import is_recording, modes, tracking
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.primitives.movement import BUFFER, CONST
from pyweb_tensor._src.graph.storage import Storage
from pyweb_tensor._src.graph.symbolic import HostProgram, SymbolicScalar
from pyweb_tensor._src.runtime.flush import backend_of, flush_blocking
from pyweb_tensor._src.runtime.replay import Recorded
from pyweb_tensor._src.transforms.recording import Recording
from pyweb_tensor._src.transforms.tracers import signature_of
from pyweb_tensor._src.transforms.tracing import Sparse, Traced, spread

MAX_PLANS = 16


class Backward(NamedTuple):
    """The plan from the inputs, the residuals and some results' gradients to the inputs'."""

    seeded: list[bool]  # Which results have a gradient.
    program: HostProgram
    recorded: Recorded
    found: list[bool]  # Which inputs get one.


class Derivative:
    """How gradients flow through the `tracked` outputs of a recording, which is still open.

    `inputs` are the positions of those that the outputs depend on. `residuals` are the values in
    between that the backward pass needs, which the forward plan has to store.
    """

    def __init__(self, recording: Recording, outputs: list[Node], tracked: list[int]) -> None:
        recording.trace.end()
        results, tracers = [outputs[at] for at in tracked], [x.tracer for x in recording.inputs]
        tapes = {x.tape: at for at, x in enumerate(tracers) if x.tape}
        graph, _, nodes = extract(tracers, results, bool)
        used = {at for step in graph.steps for at in step.srcs} | {*graph.outputs}
        through = between(results, tapes, recording.trace.is_inner)
        links = [(link, vjp) for tape_node in through for link, vjp in tape_node.edges or ()]
        used |= {tapes.get(link.tape if type(link) is Node else link, -1) for link, _ in links}
        self.inputs = [at for at in range(len(tracers)) if at in used]
        self._tracked, self._program = tracked, recording.program
        self._traced = Traced(recording.trace, [tracers[at] for at in self.inputs], results)
        self._plans: list[Backward] = []

        saved = {_behind_views(x) for link, vjp in links for x in _nodes_in([link, *vjp])}
        saved |= {x for x in nodes if x.tape in through and x.tape.needs_result}
        kept = [x for x in nodes if x in saved and x.srcs and x.size and x.op not in FREE]
        positions = {node: at for at, node in enumerate(outputs)}
        self.residuals = [x for x in kept if x not in positions]
        positions |= {node: len(outputs) + at for at, node in enumerate(self.residuals)}
        self._kept, self._kept_at = kept, [positions[x] for x in kept]

        if recording.has_custom_gradient:
            recording.refuse(
                "a gradient that is written in Python has to run at each backward pass; call "
                "backward() inside the function"
            )
        elif any(x.tape and x.tape not in tapes and _is_wanted(x.tape) for x in nodes):
            recording.refuse(
                "it starts to track a gradient that is taken outside; call requires_grad_() "
                "before the function, or backward() inside it"
            )

    def attach(self, inputs: list[Node], outputs: list[Node], numbers: list[Any]) -> None:
        """Put tracked nodes in the place of those of a replay's outputs."""
        given = [inputs[at] for at in self.inputs]
        kept = [outputs[at] for at in self._kept_at]
        with tracking(True):
            results = attach(
                given,
                [outputs[at] for at in self._tracked],
                partial(self._pull_back, numbers, kept),
                partial(self._derived, "jvp", self._traced, numbers),
            )
        for at, result in zip(self._tracked, results, strict=True):
            outputs[at] = result

    def _pull_back(
        self, numbers: list[Any], kept: list[Node], grads: Sparse, _: Any, inputs: list[Node]
    ) -> Sparse:
        if modes.tracks_gradients or is_recording():
            return self._derived("vjp", self._traced, numbers, grads, None, inputs)
        sources = [*inputs, *filter(None, grads), *kept]
        seeded = [g is not None for g in grads]
        for plan in self._plans:
            is_fit = plan.seeded == seeded and plan.recorded.backend is backend_of(sources)
            if is_fit and (values := plan.program.check(numbers)) is not None:
                break
        else:
            plan = self._plan(grads, sources, numbers)
            values = plan.program.values
        flush_blocking([x for at in plan.recorded.reads if (x := sources[at]).op is not BUFFER])
        spare = None
        while True:
            with lock:
                outputs = plan.recorded.launch(sources, values, spare)
            if isinstance(outputs, list):
                return spread(outputs, plan.found)[: len(inputs)]
            spare = run_blocking(outputs)

    def _plan(self, grads: Sparse, sources: list[Node], numbers: list[Any]) -> Backward:
        backend = backend_of(sources)
        assert backend is not None
        with lock, self._program.resumed(numbers, is_open=True):
            seeds = [None if g is None else signature_of(g) for g in grads]
            derived, found = self._traced.vjp(seeds, self._kept)
            blanks = [_blank(x, backend) for x in derived.inputs]
            values = derived.graph.apply([*blanks, *derived.captured])
            outputs = [untracked(y, always_new=True) for y in values]
            recorded = Recorded(backend, blanks, set(), outputs, {*outputs}, {})
            plan = Backward(
                [g is not None for g in grads], self._program.snapshot(), recorded, found
            )
        del derived, values, outputs
        recorded.forget_graph()
        self._plans = [plan, *self._plans[: MAX_PLANS - 1]]
        return plan

    def _derived(
        self,
        kind: str,
        traced: Traced,
        numbers: list[Any],
        seeds: Sparse,
        _: Any,
        inputs: list[Node],
    ) -> Sparse:
        """A VJP or a JVP as ordinary nodes, which can be differentiated or transformed again."""
        seeds = [*seeds, *[None] * len(traced.captured) * (kind == "jvp")]
        with lock, self._program.resumed(numbers, is_open=False):
            derived, found = getattr(traced, kind)([x and signature_of(x) for x in seeds])
        given = [*inputs, *filter(None, seeds)]
        captured = [_with_numbers(x, numbers) for x in derived.captured]
        with tracking(False):
            values = _graph_with_numbers(derived.graph, numbers).apply([*given, *captured])
            values = [*map(untracked, values)]
        results = derived.attach(
            given,
            values,
            partial(self._derived, "vjp", derived, numbers),
            partial(self._derived, "jvp", derived, numbers),
        )
        return spread(results, found)[: len(inputs) if kind == "vjp" else None]


def _is_wanted(tape_node: TapeNode) -> bool:
    return tape_node.owner is not None and tape_node.owner() is not None


def _nodes_in(items: Sequence[Any]) -> list[Node]:
    lists = [x for x in items if type(x) is list]
    return [x for group in (items, *lists) for x in group if type(x) is Node]


def _behind_views(node: Node) -> Node:
    while node.op in FREE and node.srcs:
        node = node.srcs[0]
    return node


def _blank(like: Node, device: Any) -> Node:
    if not like.size:
        return like.zeros()
    return Node(BUFFER, (), like.shape, like.dtype, device, 0, None, Storage(None, None))


def _number(x: Any, numbers: list[Any]) -> Any:
    return numbers[x.slot] if type(x) is SymbolicScalar else x


def _with_numbers(node: Node, numbers: list[Any]) -> Node:
    if node.op is not CONST:
        return node
    return Node(
        CONST, (), node.shape, node.dtype, node.device, 0, None, _number(node.value, numbers)
    )


def _graph_with_numbers(graph: Graph, numbers: list[Any]) -> Graph:
    steps = [step._replace(offset=_number(step.offset, numbers)) for step in graph.steps]
    return Graph(graph.inputs, steps, graph.outputs)
