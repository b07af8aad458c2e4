"""Which of a graph's views and updates keep their distances from one flush to the next.

Offsets are run-time values, so that a loop over rows plans once. But the compiler can only write
in place, or merge kernels, if it knows which parts of an array overlap. So a plan assumes that all
the parts of an array that it writes to move together: they share one run-time value, at fixed gaps.
A flush checks the gaps. Parts that have moved apart stay apart in the next plan.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.primitives.movement import UPDATE
from pyweb_tensor._src.graph.symbolic import is_symbolic

# By position in the trace: each node that follows another, that one, and the gap.
Gaps: TypeAlias = Sequence[tuple[int, int, int]]


class Offsets:
    """What one plan assumes, which is less than the `broken` assumptions of an earlier one."""

    def __init__(self, nodes: list[Node], broken: Gaps) -> None:
        self.gaps: list[tuple[int, int, int]] = []
        self._positions = {node: at for at, node in enumerate(nodes)}
        self._broken = {at: (first, gap) for at, first, gap in broken}
        self._nodes = nodes
        self._written = {node.srcs[0] for node in nodes if node.op is UPDATE}
        self._arrays: dict[Node, Node] = {}  # By update, the array before any of them.
        self._firsts: dict[Any, tuple[int, Node]] = {}

    def place(self, node: Node, record: int) -> tuple[int, int]:
        """The record whose run-time value a view or an update takes, and what to add to that."""
        shift, first = self._firsts.setdefault(self._group(node), (record, node))
        gap = node.value - first.value if type(node.value) is int else 0
        if first is not node:
            self.gaps.append((self._positions[node], self._positions[first], gap))
        return shift, gap

    def _group(self, node: Node) -> Any:
        base = node.srcs[0]
        array = self._arrays.get(base, base)
        if node.op is UPDATE:
            self._arrays[node] = array
        if type(node.value) is not int:  # Those that are equal now need not be at the next replay.
            return ("symbolic", node.value.slot) if is_symbolic(node.value) else node.value
        if not self._broken:
            return array if array in self._written else (array, node.value)
        at = self._positions[node]
        first, gap = self._broken.get(at, (at, 0))
        return first, node.value - gap - self._nodes[first].value


def still_hold(gaps: Gaps, nodes: list[Node]) -> bool:
    for at, first, gap in gaps:  # noqa: SIM110  # A generator is slower.
        if nodes[at].value - nodes[first].value != gap:
            return False
    return True
