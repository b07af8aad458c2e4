"""Turning a Python function into a `Graph`, together with what its derivatives need."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from pyweb_tensor._src.autograd.backward import attach, between, gradients
from pyweb_tensor._src.autograd.tape import Link, TapeNode, link_to
from pyweb_tensor._src.graph.functions.views import untracked
from pyweb_tensor._src.graph.graphs import extract
from pyweb_tensor._src.graph.modes import modes, tracking
from pyweb_tensor._src.graph.node import Node, constant
from pyweb_tensor._src.graph.storage import split_view
from pyweb_tensor._src.transforms.forward import tangents
from pyweb_tensor._src.transforms.tracers import Signature, Trace, signature_of

Sparse: TypeAlias = Sequence[Node | None]  # Gradients or tangents, where None stands for zeros.


class Traced:
    """A function of nodes, as a `graph` whose inputs are its own and then those in `captured`.

    The graph has its values. Its derivatives come from the tape that the call left, so they are
    those of the plain function, whatever that does with `detach`, `no_grad` or `custom_gradient`.
    Gradients flow to the inputs that were tracked in the call, and to the tracked `captured`.
    """

    def __init__(self, trace: Trace, inputs: list[Node], outputs: list[Node]) -> None:
        self.trace = trace
        self.inputs = inputs  # Tracers.
        self.outputs = outputs
        self.graph, values, inner = extract(inputs, outputs, trace.is_inner)
        sources = _sources(outputs, trace.is_inner)
        # Each of those gets its gradient once: at a value that has it, or else at an unused input.
        values = [x if sources.pop(x.tape, None) else untracked(x) for x in values]
        self.captured = [*values, *sources.values()]
        if sources:
            unused = [(x.shape, x.dtype) for x in sources.values()]
            self.graph = self.graph.with_unused(unused, len(self.graph.inputs))
        self._nodes = inner  # Those of the steps.

    @property
    def is_tracked(self) -> list[bool]:
        """For each output, whether gradients flow through it."""
        return [y.tape is not None for y in self.outputs]

    def apply(self, inputs: Sequence[Node]) -> list[Node]:
        """The outputs for other inputs. Their gradients keep only those, and compute the rest."""
        every = [*inputs, *self.captured]
        with tracking(False):
            results = self.as_outputs(self.graph.apply(every))
        count = len(inputs)
        return self.attach(
            every,
            results,
            lambda grads, _, given: self.pull_back(given[:count], grads),
            lambda seeds, _, given: self.push_forward(given[:count], seeds),
        )

    def as_outputs(self, values: Sequence[Node]) -> list[Node]:
        """Values for the outputs, untracked, and weak just where those were."""
        found = []
        for value, y in zip(values, self.outputs, strict=True):
            found.append(untracked(value, always_new=value.is_weak != y.is_weak))
            found[-1].is_weak = y.is_weak
        return found

    def attach(
        self, every: list[Node], results: list[Node], backward: Any, forward: Any
    ) -> list[Node]:
        """`autograd.backward.attach`, but an output that is not tracked stays so."""
        attached = attach(every, results, backward, forward)
        return [a if y.tape else b for y, a, b in zip(self.outputs, attached, results, strict=True)]

    def pull_back(self, inputs: Sequence[Node], grads: Sparse) -> list[Node | None]:
        """From the outputs' gradients, those of the inputs and then of `captured`."""
        derived, places = self.vjp([signature_of(g) if g else None for g in grads])
        return spread(derived.apply([*inputs, *filter(None, grads)]), places)

    def push_forward(self, inputs: Sequence[Node], seeds: Sparse) -> list[Node | None]:
        """From the tangents of the inputs and then of `captured`, those of the outputs."""
        derived, places = self.jvp([signature_of(t) if t else None for t in seeds])
        return spread(derived.apply([*inputs, *filter(None, seeds)]), places)

    @property
    def steps(self) -> dict[Node, int]:
        """The node of each of the graph's steps, with its number."""
        return {node: number for number, node in enumerate(self._nodes, len(self.graph.inputs))}

    def saved(self) -> dict[Node, int]:
        """The steps' nodes that the tape has saved for the gradients, with their numbers."""
        kept = self.kept()
        return {node: number for node, number in self.steps.items() if node in kept}

    def kept(self) -> set[Node]:
        """All the nodes that the tape has saved."""
        kept: set[Node] = set()
        for link in _links(self.outputs, self.trace.is_inner):
            edges = _tape_node(link).edges or ()
            for item in (link, *(item for _, vjp in edges for item in vjp)):
                kept.update(x for x in (item if type(item) is list else [item]) if type(x) is Node)
        kept.update([split_view(x)[0] for x in kept])  # What is built on a view reads its base.
        return kept

    def vjp(
        self, grads: Sequence[Signature | None], saved: Sequence[Node] = ()
    ) -> tuple["Traced", list[bool]]:
        """`pull_back` as a function of the inputs and these gradients; and which it finds.

        Any `saved` nodes are its last inputs, instead of being computed again.
        """

        def pulled(given: Sparse) -> Sparse:
            seeded = [(y, g) for y, g in zip(self.outputs, given, strict=True) if g and y.tape]
            targets = [x.tape for x in (*self.inputs, *self.captured)]
            wanted = set(filter(None, targets))
            through = between([y for y, _ in seeded], wanted, self.trace.is_inner)
            found = gradients(seeded, wanted, True, modes.tracks_gradients, through)
            return [found.get(target) for target in targets]

        return self._derived(pulled, grads, saved)

    def jvp(self, seeds: Sequence[Signature | None]) -> tuple["Traced", list[bool]]:
        """`push_forward` as a function of the inputs and these tangents; and which it finds."""

        def pushed(given: Sparse) -> Sparse:
            pairs = zip((*self.inputs, *self.captured), given, strict=True)
            known = {x.tape: t for x, t in pairs if t and x.tape}
            return tangents(self.outputs, known, self.trace.is_inner)

        return self._derived(pushed, seeds)

    def _derived(
        self,
        function: Callable[[Sparse], Sparse],
        signatures: Sequence[Signature | None],
        saved: Sequence[Node] = (),
    ) -> tuple["Traced", list[bool]]:
        trace = Trace(self.trace.name, self.trace)
        given = [signature and trace.tracer(signature) for signature in signatures]
        found = trace.run(partial(function, given))
        derived = Traced(
            trace, [*self.inputs, *filter(None, given), *saved], [*filter(None, found)]
        )
        return derived, [x is not None for x in found]


def spread(nodes: Sequence[Node], places: Sequence[bool]) -> list[Node | None]:
    """The nodes in the places that are true, and None in the others."""
    remaining = iter(nodes)
    return [next(remaining) if is_here else None for is_here in places]


def _tape_node(link: Link) -> TapeNode:
    tape_node: TapeNode = link.tape if isinstance(link, Node) else link
    return tape_node


def _links(outputs: list[Node], is_inner: Callable[[TapeNode], bool]) -> list[Link]:
    """One for each inner tape node under the outputs, and for each that those link to."""
    found: dict[TapeNode, Link] = {}
    pending = [link_to(y) if is_inner(y.tape) else y for y in outputs if y.tape is not None]
    while pending:
        link = pending.pop()
        if (tape_node := _tape_node(link)) not in found:
            found[tape_node] = link
            if is_inner(tape_node):
                pending += [parent for parent, _ in tape_node.edges or ()]
    return [*found.values()]


def _sources(outputs: list[Node], is_inner: Callable[[TapeNode], bool]) -> dict[TapeNode, Node]:
    """A tracked node for each tape node outside that the outputs' gradients flow straight to."""
    found = {}
    for link in _links(outputs, is_inner):
        if not is_inner(tape_node := _tape_node(link)):
            if not isinstance(link, Node):  # The tape has not kept its value, so does not need it.
                link = constant(0, link.dtype, link.shape)
                link.tape = tape_node
            found[tape_node] = link
    return found


def trace_nodes(
    name: str, function: Callable[[list[Node]], Sequence[Node]], signatures: Sequence[Signature]
) -> Traced:
    """Call a function of nodes on tracers. `name` is the transform's, for errors."""
    trace = Trace(name)
    inputs = [trace.tracer(signature) for signature in signatures]
    return Traced(trace, inputs, [*trace.run(partial(function, [*inputs]))])


def draw_apart(index: Node) -> None:
    """In the function being traced, make random draws differ with this 0-d integer."""
    modes.recording.streams += (index,)
