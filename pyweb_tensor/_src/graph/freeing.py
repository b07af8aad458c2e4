"""Freeing long chains in a loop. By recursion they would overflow Pyodide's stack."""

from typing import Any

from pyweb_tensor._src.graph.modes import is_tracing
from pyweb_tensor._src.graph.node import Node

MAX_CHAIN = 200  # Of nodes that are freed one inside another.

_orphans: list[Any] = []
_is_freeing = False


def free(last_reference: list[Any]) -> None:
    """Empty the list: at once, unless this is itself part of freeing something."""
    global _is_freeing
    _orphans.append(last_reference.pop())
    if not _is_freeing:
        try:
            _is_freeing = True
            while _orphans:
                del _orphans[-1:]
        finally:
            _is_freeing = False


class _Unlinker:
    """Outlives a node's `srcs`, since Python empties the slots in alphabetical order."""

    __slots__ = ("_srcs",)

    def __init__(self, node: Node) -> None:
        self._srcs = [node.srcs]

    def __del__(self) -> None:
        free(self._srcs)


def end_chain(node: Node) -> None:
    """For a deep node that is being traced, and so cannot be flushed to end its chain."""
    if node.srcs:  # The depth of a pinned buffer means something else.
        node.depth, node.unlinker = 0, _Unlinker(node)


def kept_short(node: Node) -> Node:
    """The node of a step. Outside a trace, the flush that its depth leads to frees its chain."""
    if node.depth > MAX_CHAIN and is_tracing():
        end_chain(node)
    return node
