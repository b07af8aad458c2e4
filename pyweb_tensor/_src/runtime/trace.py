"""Walking a pending graph, to key its plan and to tell which of its nodes others can still see.

This is the one module that looks at reference counts.
"""

from collections.abc import Sequence
from itertools import count
from operator import attrgetter
from sys import getrefcount
from typing import Any, TypeAlias

from pyweb_tensor._src.graph.dtypes import bool_
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.primitives.movement import CONST, VIEW

# Each node's op, shape, dtype, arg and whether it is held; the shared edges; the number of roots.
Key: TypeAlias = tuple[tuple[tuple[Any, ...], ...], tuple[int, ...], int]


def trace(roots: Sequence[Node], own: int | None = None) -> tuple[list[Node], Key]:
    """The nodes under distinct roots, breadth first, and a key with all that their plan needs.

    A node is held if it has more references than its users in the graph and the `own` ones that
    tracing makes. A stray reference only makes the plan keep a result or spare an input needlessly.
    """
    nodes, edges, uses = _walk(roots, _OWN_REFERENCES if own is None else own)
    structure = [(n.op, n.shape, n.dtype, n.arg, getrefcount(n) > uses[n]) for n in nodes]
    return nodes, (tuple(structure), tuple(edges), len(roots))


def any_shared(nodes: list[Node], own: int | None = None) -> bool:
    """Whether anything refers to one of the nodes besides this list and one owner."""
    most = _UNSHARED if own is None else own
    for node in nodes:  # noqa: SIM110  # A generator costs each launch a microsecond in Pyodide.
        if getrefcount(node) > most:
            return True
    return False


def release(nodes: list[Node]) -> None:
    """Empty the list newest first. Freeing a deep graph by recursion overflows Pyodide's stack."""
    nodes.sort(key=attrgetter("serial"))
    while nodes:
        nodes.pop()


def _walk(roots: Sequence[Node], own: int) -> tuple[list[Node], list[int], dict[Node, int]]:
    """The nodes; the shared edges; `own` plus each node's users.

    An edge to a new node is implied by the order. One to a known node is listed as how many nodes
    had been found by then, and its position.

    This is a function of its own so that its loop variables are gone when references are counted.
    """
    nodes = [*roots]
    uses = dict.fromkeys(nodes, own)
    shared = []
    used_once = own + 1
    for node in nodes:
        for src in node.srcs:
            if src in uses:
                uses[src] += 1
                shared.append((len(nodes), src))
            else:
                uses[src] = used_once
                nodes.append(src)
    if not shared:
        return nodes, [], uses
    index = {node: at for at, node in enumerate(nodes)}
    return nodes, [number for found, src in shared for number in (found, index[src])], uses


def _own_references() -> int:
    """How many references tracing has to a node depends on the interpreter, so it is measured."""
    root = Node(VIEW, (Node(CONST, (), (), bool_, None, 0),), (), bool_, None, 0)
    return next(own for own in count() if not trace([root], own)[1][0][1][-1])


def _references_when_unshared() -> int:
    """So does how many `any_shared` sees."""
    owner = [Node(CONST, (), (), bool_, None, 0)]
    return next(own for own in count() if not any_shared(owner.copy(), own))


_OWN_REFERENCES = _own_references()
_UNSHARED = _references_when_unshared()
