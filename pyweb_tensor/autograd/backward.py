"""The backward pass. It only builds nodes, so gradients fuse like any other graph.

Between the seeds and the results, a complex gradient is the conjugate of PyTorch's. That lets
one rule serve an analytic function of both real and complex values.
"""

from collections.abc import Collection, Iterator, Sequence
from heapq import heappop, heappush
from typing import Any

from pyweb_tensor.autograd.sums import Scattered, SparseSum
from pyweb_tensor.autograd.tape import BY_DEFINITION, RESULT, Edge, Entry, watched
from pyweb_tensor.core.dtypes import working
from pyweb_tensor.core.errors import GradientError
from pyweb_tensor.core.modes import modes, tracking
from pyweb_tensor.core.node import Composite, Node
from pyweb_tensor.engine.backlog import backlog
from pyweb_tensor.graph.creation import constant
from pyweb_tensor.graph.elementwise import binary, cast, conjugate, real
from pyweb_tensor.graph.reductions import fold_axes
from pyweb_tensor.graph.views import broadcast_to, copy, reshape
from pyweb_tensor.ops.elementwise import ADD
from pyweb_tensor.ops.movement import CONST
from pyweb_tensor.ops.reductions import SUM


def gradients(
    seeded: Sequence[tuple[Node, Node]],
    targets: Collection[Entry] | None,
    retain: bool,
    create_graph: bool,
) -> dict[Entry, Node]:
    """From tracked nodes with their gradients, those at `targets`, or at all owned entries."""
    with tracking(create_graph):
        found = _Pass(targets, retain).run([(node, conjugate(g)) for node, g in seeded])
        return {entry: conjugate(g) for entry, g in found.items()}


class _Pass:
    def __init__(self, targets: Collection[Entry] | None, retain: bool) -> None:
        self._targets = targets
        self._oldest = min((entry.serial for entry in targets or ()), default=0)
        self._retain = retain
        self._queue: list[tuple[int, Entry, Node | None]] = []  # Newest first.
        self._totals: dict[Entry, Any] = {}
        self._unsettled: list[Entry] = []

    def run(self, seeded: Sequence[tuple[Node, Node]]) -> dict[Entry, Node]:
        for node, g in seeded:
            self._add(node.tape, node, g)
        found = {}
        while self._queue:
            if self._unsettled:
                self._settle()
            _, entry, result = heappop(self._queue)
            g = self._totals.pop(entry)
            if type(g) is SparseSum:
                g = g.total()
            if entry.owner if self._targets is None else entry in self._targets:
                found[entry] = g
            if entry.serial > self._oldest:
                self._pass_on(entry, result, g)
            del g
        return found

    def _settle(self) -> None:
        """Between entries, so that no gradient that has been passed on counts as held."""
        while self._unsettled:
            total = self._totals[self._unsettled.pop()]
            if type(total) is SparseSum:
                total.catch_up()
            elif total.depth > backlog.max_depth:
                backlog.settle(total)

    def _pass_on(self, entry: Entry, result: Node | None, g: Any) -> None:
        edges = entry.edges
        if edges is None:
            raise GradientError(
                "backward: an earlier backward pass has freed this part of the graph; "
                "give that one retain_graph=True, or .detach() values that outlive a step"
            )
        if not self._retain and any(map(_keeps_nodes, edges)):
            entry.edges = None
        for link, (function, *saved) in edges:
            parent, node = (link.tape, link) if isinstance(link, Node) else (link, None)
            if parent.serial >= self._oldest:
                if entry.needs_result:
                    saved = [result if item is RESULT else item for item in saved]
                pull = _by_definition if function is BY_DEFINITION else function
                self._add(parent, node, pull(g, *saved))

    def _add(self, entry: Entry, node: Node | None, g: Any) -> None:
        if g is None:
            return
        total = self._totals.get(entry)
        if total is None:
            heappush(self._queue, (-entry.serial, entry, node))
        if isinstance(g, dict):  # The gradients of a function's several results, by position.
            self._totals[entry] = (total or {}) | g
            return
        if isinstance(g, (list, Scattered)):
            if type(total) is not SparseSum:
                total = self._totals[entry] = SparseSum(total, entry.shape, entry.dtype)
            total.add(g)
            self._unsettled.append(entry)
            return
        if g.shape != entry.shape or g.dtype is not entry.dtype:
            g = _fitted(g, entry)
        if type(total) is SparseSum:
            total.add_dense(g)
            self._unsettled.append(entry)
            return
        total = g if total is None else binary(ADD, total, g)
        # Kernels run in the order of their results, so a later copy would keep what this needs.
        self._totals[entry] = total = copy(total) if entry.is_leaf else total
        if total.depth > backlog.max_depth:
            self._unsettled.append(entry)


def _keeps_nodes(edge: Edge) -> bool:
    link, pull = edge
    for item in (link, *pull):
        if item is RESULT or type(item) is list or (type(item) is Node and item.op is not CONST):
            return True
    return False


def _fitted(g: Node, entry: Entry) -> Node:
    """Undo broadcasting and promotion."""
    if entry.dtype.kind != "c":
        g = real(g)
    padded = (1,) * (len(g.shape) - len(entry.shape)) + entry.shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != g.shape[axis])
    if axes:
        g = fold_axes(SUM, cast(g, working(g.dtype)), axes)
    return cast(reshape(g, entry.shape), entry.dtype)


def _by_definition(g: Node, op: Composite, arg: Any, at: int, *srcs: Node) -> Node:
    creates_graph = modes.tracks_gradients
    source = watched(srcs[at])
    with tracking(True):
        result = op.define(*srcs[:at], source, *srcs[at + 1 :], arg)
    seeded = [(result, g)] if result.tape else []
    found = _Pass([source.tape], creates_graph).run(seeded)
    return found.get(source.tape) or constant(0, source.dtype, source.shape, source.device)


def seed_for(node: Node) -> Node:
    return broadcast_to(constant(1, node.dtype, (), node.device), node.shape)


def reachable(entries: Sequence[Entry]) -> Iterator[Entry]:
    """These entries, and all that their gradients would flow to."""
    seen, stack = set(entries), list(entries)
    while stack:
        entry = stack.pop()
        yield entry
        for link, _ in entry.edges or ():
            parent = link.tape if isinstance(link, Node) else link
            if parent not in seen:
                seen.add(parent)
                stack.append(parent)
