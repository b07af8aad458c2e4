"""Running a graph a statement at a time, where its shapes keep changing.

Planning a node takes several times as long as making it, and a plan is for exact shapes. So nested
loops over shrinking slices, or a model whose cache grows with each token, would spend most of their
time on plans that run once. Their single statements do repeat: in each row, or in each layer.
"""

from dataclasses import dataclass, field
from typing import Any

from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.primitives.movement import UPDATE
from pyweb_tensor._src.graph.shapes import Shape

MIN_SEGMENTS = 8
PATIENCE = 3  # So many graphs of a kind may bring new shapes and still be planned whole.
MAX_KINDS = 32
MAX_REMEMBERED = 4096


@dataclass
class History:
    """Of the unplanned graphs that have the same set of ops."""

    changes: int = 0  # How many brought new shapes.
    shapes: set[Shape] = field(default_factory=set)
    keys: set[int] = field(default_factory=set)  # The hashes of those that ran in segments.


_histories: dict[frozenset[Any], History] = {}


def segment_ends(nodes: list[Node], key: Any) -> list[Node]:
    """For a trace that has no plan: the nodes to flush first, newest first, if that pays."""
    # Unlike the other updates of a concatenation, its last one is read.
    read = {src for node in nodes for src in node.srcs[node.op is UPDATE :]}
    ends = [node for node in nodes[key[2] :] if node.op is UPDATE and node in read]
    if len(ends) < MIN_SEGMENTS:
        return []
    if len(_histories) >= MAX_KINDS:
        _histories.clear()
    history = _histories.setdefault(frozenset(node.op for node in nodes), History())
    if len(history.shapes) + len(history.keys) > MAX_REMEMBERED:
        history.shapes.clear()
        history.keys.clear()
    new = {node.shape for node in nodes} - history.shapes
    history.changes += bool(new)
    history.shapes |= new
    repeats = 2 * len(new) <= len(ends)  # Or else each segment needs a plan of its own.
    if history.changes <= PATIENCE or not repeats or hash(key) in history.keys:
        return []  # A graph that comes again is worth a plan after all.
    history.keys.add(hash(key))
    return sorted(ends, key=lambda node: -node.serial)
