"""What a scan stacks so that its backward pass has less to do at each turn."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from pyweb_tensor._src.autograd.pointwise import Pointwise
from pyweb_tensor._src.graph.batching import Batched, evaluate
from pyweb_tensor._src.graph.functions.composites import Formula
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.functions.views import concatenate, reshape, uncopied
from pyweb_tensor._src.graph.graphs import extract
from pyweb_tensor._src.graph.node import Composite, Node
from pyweb_tensor._src.graph.primitives.casts import CAST
from pyweb_tensor._src.graph.primitives.elementwise import ADD, COPY
from pyweb_tensor._src.graph.primitives.movement import CONST, EMPTY, UPDATE, VIEW
from pyweb_tensor._src.graph.primitives.reductions import DOT, SUM, Reduction
from pyweb_tensor._src.graph.primitives.routines import RESULT, CustomCall, Routine
from pyweb_tensor._src.transforms.tracing import Traced

_MOVES = {VIEW, COPY, *CAST.values()}


def residuals(body: Traced, carries: int) -> dict[Node, int]:
    """What to stack for the backward pass, beyond the results, with its number in the graph.

    Cheap values are computed again instead. A carry is stacked as a turn leaves it, which the
    kernel that computes it can do too.
    """
    steps, moving, needed, costly = body.steps, set(body.inputs), body.kept(), set()
    for node in steps:
        if not moving.isdisjoint(node.srcs):
            moving.add(node)
            # A product's own kernel adds its bias, so that is what there is to store.
            is_biased = node.op is ADD and any(
                x in costly and x.size == node.size for x in node.srcs
            )
            if is_biased or _is_costly(node):
                costly.add(node)
    outputs = [*map(uncopied, body.outputs)]
    stacked, kept = set(outputs[carries:]), {}
    for node, number in reversed(steps.items()):
        if node in needed and node in moving and node not in stacked:
            if node in costly or node in outputs:
                kept[node] = number
            else:
                needed.update(node.srcs)
    following = zip(body.inputs[1:], outputs[:carries], body.graph.outputs, strict=False)
    return kept | {y: number for x, y, number in following if x in needed and y not in stacked}


def _is_costly(node: Node) -> bool:
    op = node.op
    if isinstance(op, Composite):
        return node.dtype.kind in "fc" and not isinstance(op, (Formula, Pointwise))
    return op is RESULT or (isinstance(op, (Reduction, Routine)) and not isinstance(op, CustomCall))


def as_found(first: Node, later: Node, reverse: bool) -> Node:
    """The stack of a carry as each turn finds it, from that of how each leaves it."""
    length, first = later.shape[0], reshape(first, (1, *first.shape))
    parts = (
        [span(later, 0, 1, length), first] if reverse else [first, span(later, 0, 0, length - 1)]
    )
    return concatenate("scan", parts, 0)


# A weight's gradient is a sum of one small product for each turn. With their operands stacked, it
# is one large product after the loop.


def deferred_sums(
    sums: Mapping[int, tuple[Node, Node]],
    stacked: Collection[Node],
    is_inner: Callable[[Node], bool],
) -> dict[int, list[Node]]:
    """Which sums to leave until after the loop, and the values that each then needs stacked.

    Each sum is the tracer for its total so far, and its next total. Only products get further
    stacks, and those together are no larger than the ones that there are.
    """
    terms = {at: found for at, pair in sums.items() if (found := _terms(*pair, is_inner))}
    room, available, deferred = sum(x.size for x in stacked), set(stacked), {}
    for at in sorted(terms, key=lambda at: all(term.op is SUM for term in terms[at])):
        sources = [_unmoved(x, available) for term in terms[at] for x in term.srcs]
        operands = [x for x in dict.fromkeys(sources) if is_inner(x) and x.op is not CONST]
        size = sum(x.size for x in operands if x not in available)
        if not size or (size <= room and any(term.op is DOT for term in terms[at])):
            room, deferred[at] = room - size, operands
            available.update(operands)
    return deferred


def _terms(total: Node, following: Node, is_inner: Callable[[Node], bool]) -> list[Node]:
    """The products and sums that a turn adds to the total, unless it adds anything else too."""
    seen, pending, terms = {total}, [following], []
    while pending:
        if (node := pending.pop()) in seen or node.op is CONST or node.op is EMPTY:
            continue
        seen.add(node)
        if is_inner(node) and node.op in (DOT, SUM):
            terms.append(node)
        elif is_inner(node) and node.op in (ADD, UPDATE, *_MOVES):
            pending += node.srcs
        else:
            return []
    return terms


def _unmoved(x: Node, stacked: Collection[Node]) -> Node:
    while x.op in _MOVES and x not in stacked:
        x = x.srcs[0]
    return x


def summed(
    total: Node, following: Node, stacks: Mapping[Node, Node], length: int, is_inner: Any
) -> Node:
    """What all turns add to a total, from the stacks of the operands of its terms."""
    graph, captured, _ = extract([total, *stacks], [following], is_inner)
    inputs = [Batched(total.zeros(), False), *[Batched(x, True) for x in stacks.values()]]
    inputs += [Batched(x, False) for x in captured]
    return evaluate(graph, inputs, length, [], graph.outputs)[1][graph.outputs[0]]
