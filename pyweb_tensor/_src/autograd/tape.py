"""The tape: for each tracked node, a tape node with what its gradient will need.

A flush drops a node's sources, so the tape is a graph of its own. It refers only to the nodes
that rules have saved, which leaves all others free to fuse away.
"""

import weakref
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

from pyweb_tensor._src.graph.errors import GradientError
from pyweb_tensor._src.graph.freeing import free
from pyweb_tensor._src.graph.functions.views import untracked
from pyweb_tensor._src.graph.modes import modes
from pyweb_tensor._src.graph.node import Composite, Node, next_serial
from pyweb_tensor._src.graph.primitives import VJP, Op, Rule, same
from pyweb_tensor._src.graph.primitives.movement import CONST
from pyweb_tensor._src.graph.primitives.routines import SCATTER

# A tape node that saved its graph node would form a cycle with it, so its users keep that instead.
Link: TypeAlias = "TapeNode | Node"
Edge: TypeAlias = tuple[Link, VJP]

RESULT = object()  # In a VJP, stands for the tape node's own node.
BY_DEFINITION = object()  # In place of a VJP's function: differentiate a composite's definition.
UNUSED = object()  # Likewise: the gradient is zero, which takes no work to pass on.

MAX_HEIGHT = 100  # The most tape nodes that are freed by recursion, one inside another.


class TapeNode:
    """How to pass a node's gradient on to its tracked sources."""

    __slots__ = (
        "dtype",
        "edges",
        "has_tensor",
        "height",
        "hooks",
        "is_leaf",
        "needs_result",
        "op",
        "owner",
        "serial",
        "shape",
        "via",
    )

    def __init__(self, node: Node, edges: tuple[Edge, ...], needs_result: bool = False) -> None:
        self.edges: tuple[Edge, ...] | None = edges  # None once a backward pass has freed them.
        self.shape = node.shape
        self.dtype = node.dtype
        self.needs_result = needs_result
        self.is_leaf = False
        self.has_tensor = False
        self.owner: weakref.ref[Any] | None = None  # Who wants the gradient here.
        self.op: Any = node.op  # What `grad_fn` is named after.
        self.hooks: list[Callable[[Node], Node]] | None = None  # Each may replace the gradient.
        self.via: Any = None  # See `routes.py`.
        self.serial: Any = next_serial()
        height = 0
        for link, _ in edges:
            below = (link.tape if isinstance(link, Node) else link).height
            if below >= height:
                height = below + 1
        if height == MAX_HEIGHT:
            self.__class__, height = _DeepTapeNode, 0
        self.height: int = height  # Of the longest chain from here that has no deep tape node.

    def follow(self, node: Node) -> "TapeNode | None":
        """The tape node for a new node, one of whose sources has this one."""
        if not modes.tracks_gradients or node.dtype.kind not in "fc":
            return None
        op = node.op
        rule = op.rule or _rules().get(op) or _default_rule
        edges, needs_result = [], False
        for at, src in enumerate(node.srcs):
            if src.tape is not None:
                vjp = rule(node, at)
                for item in vjp:
                    if item is node:
                        vjp = tuple([RESULT if saved is node else saved for saved in vjp])
                        needs_result = True
                        break
                edges.append((src if src.tape.needs_result else src.tape, vjp))
        if op is SCATTER:  # The values read their gradient first, so that it is erased in place.
            edges.reverse()
        return TapeNode(node, tuple(edges), needs_result)

    def follow_unused(self, result: Node, sources: Sequence[Node]) -> Node:
        """`regardless_of`, for sources of which one has this tape node."""
        if not modes.tracks_gradients or result.dtype.kind not in "fc":
            return result
        edges: list[Edge] = [(link_to(x), (UNUSED,)) for x in sources if x.tape is not None]
        if result.tape is not None:
            edges.append((link_to(result), (same,)))
        if result.op is not CONST:
            return with_tape_node(result, tuple(edges))
        fresh = Node(CONST, (), result.shape, result.dtype, result.device, 0, None, result.value)
        fresh.tape = TapeNode(fresh, tuple(edges))
        return fresh

    def claim(self, node: Node) -> Node:
        """Its node, for a tensor to own. A copy gets another, to keep their gradients apart."""
        if self.has_tensor:
            node = watched(node)
        node.tape.has_tensor = True
        return node


class _DeepTapeNode(TapeNode):
    """Frees a long tape in a loop. By recursion it would overflow Pyodide's stack.

    Other tape nodes have no finalizer, since Python drops a Ctrl+C that arrives during one.
    """

    __slots__ = ()

    def __del__(self) -> None:
        edges, self.edges = [self.edges], None
        free(edges)


@cache
def _rules() -> dict[Op, Rule]:
    # Imported late: `jit` and inference need none of them.
    from pyweb_tensor._src.autograd.rules import RULES

    return RULES


def _default_rule(node: Node, at: int) -> VJP:
    if isinstance(node.op, Composite):
        return BY_DEFINITION, node.op, node.arg, at, *node.srcs
    return refuse, f"{node.op.name} has no gradient; use .detach() on its input"


def refuse(_: Any, message: str) -> Node:
    raise GradientError(message)


def link_to(node: Node) -> Link:
    link: Link = node if node.tape.needs_result else node.tape
    return link


def with_tape_node(node: Node, edges: tuple[Edge, ...]) -> Node:
    """The same value in a new node, which has a new tape node."""
    fresh = untracked(node, always_new=True)
    fresh.tape = TapeNode(fresh, edges)
    return fresh


def watched(node: Node) -> Node:
    """The same value, with a tape node that only what is built on it can reach."""
    is_tracked = node.tape is not None and modes.tracks_gradients
    return with_tape_node(node, ((link_to(node), (same,)),) if is_tracked else ())


def as_leaf(node: Node, owner: Any) -> Node:
    fresh = with_tape_node(node, ())
    fresh.tape.is_leaf = fresh.tape.has_tensor = True
    fresh.tape.owner = weakref.ref(owner)
    return fresh


def in_place_of(old: Node, new: Node) -> Node:
    """`new`, with `old`'s place on the tape: the result of a write that is not tracked."""
    if not old.tape.is_leaf:
        return with_tape_node(new, ((link_to(old), (same,)),))
    fresh = untracked(new, always_new=True)
    fresh.tape = old.tape
    return fresh
