"""Which of a flush's checks on the device each of its results has to carry."""

from math import prod
from typing import NamedTuple

from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.primitives.movement import BUFFER, UPDATE
from pyweb_tensor._src.graph.storage import Guard, merge_guards


class Reach(NamedTuple):
    """What the results of a plan depend on. Nodes go by their positions in the trace."""

    stored: list[tuple[int, int]]  # Each stored node, and its bit.
    checks: list[tuple[int, int]]  # The same for the nodes with a guard of their own, oldest first.
    results: list[int]  # For each result, the bits of the nodes that it depends on.


def reach_of(nodes: list[Node], results: list[int]) -> Reach:
    reach = Reach([], [], [])
    under: dict[Node, int] = {}
    for at, node in sorted(enumerate(nodes), key=lambda pair: pair[1].serial):
        bits = 0
        if node.op is BUFFER or type(node.value) is Guard:
            bits = 1 << len(reach.stored) + len(reach.checks)
            (reach.stored if node.op is BUFFER else reach.checks).append((at, bits))
        is_replaced = node.op is UPDATE and prod(node.arg.shape) == node.size
        for src in node.srcs[1:] if is_replaced else node.srcs:
            bits |= under[src]
        under[node] = bits
    reach.results.extend(under[nodes[at]] for at in results)
    return reach


def guards_of_results(reach: Reach, nodes: list[Node]) -> list[tuple[Guard, ...]]:
    """Results with the same guards share one tuple, so the next flush finds few groups too."""
    groups: dict[tuple[Guard, ...], int] = {}
    for at, bit in reach.stored:
        if guards := nodes[at].value.guards:
            groups[guards] = groups.get(guards, 0) | bit
    live = [(kept, bits) for guards, bits in groups.items() if (kept := merge_guards([guards]))]
    live += [((nodes[at].value,), bit) for at, bit in reach.checks]
    merged: dict[int, tuple[Guard, ...]] = {0: ()}  # By a bit for each of the live groups.
    found = []
    for under in reach.results:
        chosen = 0
        for _, bits in live:
            chosen += chosen + (under & bits != 0)
        if chosen not in merged:
            merged[chosen] = merge_guards([guards for guards, bits in live if under & bits])
        found.append(merged[chosen])
    return found
