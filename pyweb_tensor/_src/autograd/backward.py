"""The backward pass. It only builds nodes, so gradients fuse like any other graph.

Between the seeds and the results, a complex gradient is the conjugate of PyTorch's. That lets
one rule serve an analytic function of both real and complex values.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from heapq import heappop, heappush
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np

from pyweb_tensor._src.autograd.cotangents import Scattered, SparseSum
from pyweb_tensor._src.autograd.routes import next_stop
from pyweb_tensor._src.autograd.tape import (
    BY_DEFINITION,
    RESULT,
    UNUSED,
    Edge,
    TapeNode,
    link_to,
    watched,
    with_tape_node,
)
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.graph.dtypes import float32, working
from pyweb_tensor._src.graph.errors import GradientError
from pyweb_tensor._src.graph.functions.reductions import reduce_axes
from pyweb_tensor._src.graph.functions.views import broadcast_to, copy, reshape
from pyweb_tensor._src.graph.modes import is_recording, modes, tracking
from pyweb_tensor._src.graph.node import Composite, Node, binary, cast, conjugate, constant, real
from pyweb_tensor._src.graph.primitives.elementwise import ADD
from pyweb_tensor._src.graph.primitives.movement import CONST
from pyweb_tensor._src.graph.primitives.reductions import SUM
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.runtime.reading import read

# From the results' gradients, the results and the inputs, a gradient for each input. Or in forward
# mode, from the inputs' tangents, a tangent for each result. On both sides None stands for zeros.
Derivative: TypeAlias = Callable[[list[Any], list[Node], list[Node]], Sequence[Node | None]]

MANY_LEAVES = 16
EARLIER = 16  # By so many ops, a pass with many leaves is cut before any other chain.

_ATTACHED = object()  # In place of a VJP's function: call the one that was given to `attach`.


def gradients(
    seeded: Sequence[tuple[Node, Node]],
    targets: Collection[TapeNode] | None,
    retain: bool,
    create_graph: bool,
    through: Collection[TapeNode] | None = None,
) -> dict[TapeNode, Node]:
    """From tracked nodes with their gradients, those at `targets`, or at all owned tape nodes.

    If `through` is given, only those tape nodes pass a gradient on.
    """
    return Pass(targets, retain, through).gradients(seeded, create_graph)


class Pass:
    """One walk down the tape."""

    checks_for_nan = False  # Whether each gradient is read, so that the first NaN raises.

    def __init__(
        self,
        targets: Collection[TapeNode] | None,
        retain: bool,
        through: Collection[TapeNode] | None = None,
    ) -> None:
        self._targets = targets
        self._through = through
        self._wanted = None if through is None else {*through, *(targets or ())}
        self._oldest = min((tape_node.serial for tape_node in targets or ()), default=0)
        self._retain = retain
        self._queue: list[tuple[int, TapeNode, Node | None]] = []  # Newest first.
        self._totals: dict[TapeNode, Any] = {}
        self._unsettled: list[TapeNode] = []
        self._unused: list[TapeNode] = []
        self._leaves: set[TapeNode] = set()  # Those whose gradients have not been started.

    def gradients(
        self, seeded: Sequence[tuple[Node, Node]], create_graph: bool
    ) -> dict[TapeNode, Node]:
        with tracking(create_graph):
            found = self.run([(node, conjugate(g)) for node, g in seeded])
            return {tape_node: conjugate(g) for tape_node, g in found.items()}

    def run(self, seeded: Sequence[tuple[Node, Node]]) -> dict[TapeNode, Node]:
        for node, g in seeded:
            self._add(node.tape, node, g)
        found = {}
        while self._queue:
            if self._unsettled:
                self._settle()
            _, tape_node, result = heappop(self._queue)
            g = self._totals.pop(tape_node)
            if type(g) is SparseSum:
                g = g.total()
            is_deep = type(g) is Node and g.depth > backlog.max_depth - EARLIER
            if is_deep and len(self._leaves) >= MANY_LEAVES:
                self._start_leaves(g)
            if tape_node.hooks:
                for hook in [*tape_node.hooks]:
                    g = conjugate(hook(conjugate(g)))
            if tape_node.owner if self._targets is None else tape_node in self._targets:
                found[tape_node] = g
            is_open = self._through is None or tape_node in self._through
            if is_open and tape_node.serial > self._oldest:
                self._pass_on(tape_node, result, g)
            del g
        return self._zeros() | found if self._unused else found

    def _zeros(self) -> dict[TapeNode, Node]:
        """The gradients that are wanted under the sources that no result has depended on."""
        zeros = {}
        for tape_node in reachable(self._unused):
            if tape_node.owner if self._targets is None else tape_node in self._targets:
                zeros[tape_node] = constant(0, tape_node.dtype, tape_node.shape)
        return zeros

    def _start_leaves(self, g: Node) -> None:
        """Cut a deep network's pass here, before a cut of `g` alone would.

        That would have to store every gradient which those of the leaves are still to read.
        """
        if not is_recording():
            totals = [*map(self._totals.get, sorted(self._leaves, key=attrgetter("serial")))]
            self._leaves.clear()
            backlog.start([g, *[total for total in totals if type(total) is Node]])

    def _settle(self) -> None:
        """Between tape nodes, so that no gradient that has been passed on counts as held."""
        while self._unsettled:
            total = self._totals[self._unsettled.pop()]
            if type(total) is SparseSum:
                total.catch_up()
            elif total.depth > backlog.max_depth:
                backlog.settle(total)

    def _pass_on(self, tape_node: TapeNode, result: Node | None, g: Any) -> None:
        edges = tape_node.edges
        if edges is None:
            raise GradientError(
                "backward: an earlier backward pass has freed this part of the graph; "
                "give that one retain_graph=True, or .detach() values that outlive a step"
            )
        if not self._retain and any(map(_keeps_nodes, edges)):
            tape_node.edges = None
        for link, (function, *saved) in edges:
            parent, node = (link.tape, link) if isinstance(link, Node) else (link, None)
            if tape_node.via and self._wanted is None:
                parent = next_stop(tape_node.via, parent) or parent
            if function is UNUSED:
                self._unused.append(parent)
                if tape_node.edges and not self._retain:  # Or a reused tensor's tape would grow.
                    tape_node.edges = tuple([e for e in edges if e[1][0] is not UNUSED])
            elif parent.serial >= self._oldest and (self._wanted is None or parent in self._wanted):
                if tape_node.needs_result:
                    saved = [result if item is RESULT else item for item in saved]
                if function is BY_DEFINITION:
                    function = _by_definition
                elif function is _ATTACHED:
                    function = self._through_function
                passed = function(g, *saved)
                if self.checks_for_nan and type(passed) is Node and not is_recording():
                    _refuse_nan(passed, tape_node)
                self._add(parent, node, passed)
                del passed

    def backward_of(self, backward: Derivative, forward: Derivative | None) -> Derivative:
        """How to pass gradients through a function that has derivatives of its own."""
        return backward

    def _through_function(
        self,
        known: dict[int, Node],
        backward: Derivative,
        forward: Derivative | None,
        inputs: list[Node],
        results: list[Node],
    ) -> dict[int, Node]:
        grads = [conjugate(known[at]) if at in known else None for at in range(len(results))]
        results = attach(inputs, results, backward, forward)
        found = self.backward_of(backward, forward)(grads, results, inputs)
        return {at: conjugate(g) for at, g in enumerate(found) if g is not None}

    def _add(self, tape_node: TapeNode, node: Node | None, g: Any) -> None:
        if g is None:
            return
        total = self._totals.get(tape_node)
        if total is None:
            heappush(self._queue, (-tape_node.serial, tape_node, node))
        if isinstance(g, dict):  # The gradients of a function's several results, by position.
            self._totals[tape_node] = (total or {}) | g
            return
        if isinstance(g, (list, Scattered)):
            if type(total) is not SparseSum:
                total = self._totals[tape_node] = SparseSum(total, tape_node.shape, tape_node.dtype)
            total.add(g)
            self._unsettled.append(tape_node)
            return
        if g.shape != tape_node.shape or g.dtype is not tape_node.dtype:
            g = _fitted(g, tape_node)
        if type(total) is SparseSum:
            total.add_dense(g)
            self._unsettled.append(tape_node)
            return
        total = g if total is None else binary(ADD, total, g)
        # Kernels run in the order of their results, so a later copy would keep what this needs.
        if tape_node.is_leaf:
            total = copy(total)
            self._leaves.add(tape_node)
        self._totals[tape_node] = total
        if total.depth > backlog.max_depth:
            self._unsettled.append(tape_node)


def _refuse_nan(g: Node, tape_node: TapeNode) -> None:
    if np.isnan(run_blocking(read(g))).any():
        name = getattr(tape_node.op, "name", tape_node.op)
        raise GradientError(f"backward: the gradient of {name!r} returned nan values")


def _keeps_nodes(edge: Edge) -> bool:
    link, vjp = edge
    if vjp[0] is UNUSED:
        return False
    for item in (link, *vjp):
        if item is RESULT or type(item) is list or (type(item) is Node and item.op is not CONST):
            return True
    return False


def _fitted(g: Node, tape_node: TapeNode) -> Node:
    """Undo broadcasting and promotion."""
    dtype = tape_node.dtype
    if g.dtype is not dtype and dtype.kind != "c":
        g = real(g)
    if axes := _broadcast_axes(tape_node.shape, g.shape):
        wide = g if g.dtype is float32 else cast(g, working(g.dtype))
        g = reduce_axes(SUM, wide, axes)
    return cast(reshape(g, tape_node.shape), dtype)


@lru_cache(maxsize=256)
def _broadcast_axes(shape: Shape, whole: Shape) -> Shape:
    padded = (1,) * (len(whole) - len(shape)) + shape
    return tuple(axis for axis, size in enumerate(padded) if size != whole[axis])


def _by_definition(g: Node, op: Composite, arg: Any, at: int, *srcs: Node) -> Node:
    creates_graph = modes.tracks_gradients
    source = watched(srcs[at])
    with tracking(True):
        result = op.define(*srcs[:at], source, *srcs[at + 1 :], arg)
    seeded = [(result, g)] if result.tape else []
    found = Pass([source.tape], creates_graph).run(seeded)
    return found.get(source.tape) or constant(0, source.dtype, source.shape, source.device)


def seed_for(node: Node) -> Node:
    return broadcast_to(constant(1, node.dtype, (), node.device), node.shape)


def reachable(tape_nodes: Sequence[TapeNode]) -> Iterator[TapeNode]:
    """These tape nodes, and all that their gradients would flow to."""
    seen, stack = set(tape_nodes), list(tape_nodes)
    while stack:
        tape_node = stack.pop()
        yield tape_node
        for parent in parents_of(tape_node):
            if parent not in seen:
                seen.add(parent)
                stack.append(parent)


def parents_of(tape_node: TapeNode) -> list[TapeNode]:
    return [link.tape if isinstance(link, Node) else link for link, _ in tape_node.edges or ()]


def between(
    results: Sequence[Node],
    targets: Collection[TapeNode],
    is_inner: Callable[[TapeNode], bool] = lambda _: True,
) -> set[TapeNode]:
    """The inner tape nodes through which the results' gradients would flow to the targets."""
    oldest = min((target.serial for target in targets), default=0)
    found, pending = set(), [y.tape for y in results]
    while pending:
        tape_node = pending.pop()
        is_new = tape_node not in found and tape_node not in targets
        if is_new and tape_node.serial > oldest and is_inner(tape_node):
            found.add(tape_node)
            pending += parents_of(tape_node)
    leading = set(targets)
    for tape_node in sorted(found, key=lambda tape_node: tape_node.serial):
        if tape_node.edges is None or not leading.isdisjoint(parents_of(tape_node)):
            leading.add(tape_node)
    return leading.difference(targets)


# Giving a whole function, with any number of results, a gradient of its own.


def attach(
    inputs: list[Node], results: list[Node], backward: Derivative, forward: Derivative | None = None
) -> list[Node]:
    """The results, which were computed without tracking, with `backward` as their gradient.

    Its complex gradients are as in PyTorch. Without `forward`, forward mode transposes it.
    """
    edges = [(link_to(x), (dict.get, at)) for at, x in enumerate(inputs) if x.tape is not None]
    if not edges or not results or not modes.tracks_gradients:
        return results
    split = TapeNode(results[0], tuple(edges))
    joint = TapeNode(results[0], ((split, (_ATTACHED, backward, forward, inputs, results)),))
    return [
        with_tape_node(y, ((joint, (_labelled, at)),)) if y.dtype.kind in "fc" else y
        for at, y in enumerate(results)
    ]


def _labelled(g: Node, at: int) -> dict[int, Node]:
    return {at: g}
