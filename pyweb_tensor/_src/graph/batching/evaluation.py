"""Going through a graph with the batching rules, for each sample's values or for their sum."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from pyweb_tensor._src.graph.batching.rules import (
    RULES,
    Batched,
    BatchingRule,
    aligned,
    rows_of,
    stacked,
    widened,
)
from pyweb_tensor._src.graph.functions.creation import check_size
from pyweb_tensor._src.graph.functions.products import contract
from pyweb_tensor._src.graph.functions.reductions import guard, reduce_views, reduction_space, sum_
from pyweb_tensor._src.graph.functions.scatter import accumulate_at
from pyweb_tensor._src.graph.functions.views import broadcast_to
from pyweb_tensor._src.graph.graphs import Graph, Step, extract
from pyweb_tensor._src.graph.node import Composite, Node, constant
from pyweb_tensor._src.graph.primitives import Op, elementwise as ops
from pyweb_tensor._src.graph.primitives.casts import CAST
from pyweb_tensor._src.graph.primitives.movement import EMPTY, PAD, UPDATE, VIEW
from pyweb_tensor._src.graph.primitives.reductions import DOT, SUM
from pyweb_tensor._src.graph.primitives.routines import ACCUMULATE_SORTED, RESULT
from pyweb_tensor._src.graph.storage import split_view


def batch(graph: Graph, inputs: Sequence[Batched], size: int) -> list[Batched]:
    """The outputs for a batch that is not empty. Call it where gradients are not being tracked."""
    values = batch_all(graph, inputs, size)
    return [values[at] for at in graph.outputs]


def batch_all(graph: Graph, inputs: Sequence[Batched], size: int) -> list[Any]:
    """The same as `batch`, but the value of every input and step."""
    values: list[Any] = [*inputs]
    for step in graph.steps:
        srcs = [values[at] for at in step.srcs]
        if step.op is RESULT and type(srcs[0]) is list:
            value = srcs[0][step.arg]
            if step.make_error:
                value = value._replace(node=guard(value.node, srcs[1].node, step.make_error))
        elif not any(src.is_batched for src in srcs):
            value = Batched(step.apply([src.node for src in srcs]), False)
        elif 0 in step.shape:
            value = Batched(constant(0, step.dtype, (size, *step.shape)), True)
        else:
            if step.op is UPDATE and _is_blank(graph, step.srcs[0]):
                srcs[0] = Batched(Node(EMPTY, (), (size, *step.shape), step.dtype, None, 0), True)
            check_size((size, *step.shape), 1, None)
            found = rule_for(step.op)(step, srcs, size)
            value = found if type(found) is list else Batched(found, True)
        values.append(value)
    return values


def _is_blank(graph: Graph, number: int) -> bool:
    return number >= len(graph.inputs) and graph.steps[number - len(graph.inputs)].op is EMPTY


def rule_for(op: Op) -> BatchingRule:
    rule = op.batch or RULES.get(op) or _rule_of_class(type(op))
    if rule is None:
        raise NotImplementedError(f"vmap: {op.name} has no batching rule; call it in a loop")
    return rule


@cache
def _rule_of_class(kind: Any) -> BatchingRule | None:
    if issubclass(kind, Composite):
        return _by_definition
    return next((RULES[base] for base in kind.__mro__ if base in RULES), None)


# A composite stays one node, whose definition is batched only to make a plan.


class _Setting(NamedTuple):
    op: Composite
    arg: Any
    are_batched: tuple[bool, ...]
    size: int
    is_summed: bool


def _define(*arguments: Any) -> Node:
    *srcs, (op, arg, are_batched, size, is_summed) = arguments
    given = [Batched(*pair) for pair in zip(srcs, are_batched, strict=True)]
    blanks = [Node(EMPTY, (), src.shape, src.node.dtype, None, 0) for src in given]
    graph, constants, _ = extract(blanks, [op.define(*blanks, arg)], lambda _: True)
    values = batch_all(graph, [*given, *(Batched(x, False) for x in constants)], size)
    if is_summed:
        return totals(graph, values, graph.outputs, size)[0]
    return stacked(values[graph.outputs[0]], size)


BATCHED = Composite("batched", _define)


def _by_definition(step: Step, srcs: list[Batched], size: int, is_summed: bool = False) -> Node:
    assert isinstance(step.op, Composite)
    arg = _Setting(step.op, step.arg, tuple([src.is_batched for src in srcs]), size, is_summed)
    nodes = [src.node for src in srcs]
    if is_summed:
        return step._replace(op=BATCHED, arg=arg).apply(nodes)
    return widened(step, size, nodes, op=BATCHED, arg=arg)


# Sums over the batch, such as the gradient of a weight that all samples share. The sum moves back
# through linear ops and into a product, so that the samples' own terms never take up memory.

_LINEAR = {VIEW, PAD, UPDATE, ops.ADD, ops.SUBTRACT, ops.NEGATIVE, ops.COPY, ops.KEPT}
_LINEAR |= {ops.REAL, ops.IMAG, ops.COMPLEX, *CAST.values()}


def totals(graph: Graph, values: list[Any], wanted: Sequence[int], size: int) -> list[Node]:
    """From all that `batch_all` gives, the sums over the samples of some floating values."""
    first = len(graph.inputs)
    needed: dict[int, Sequence[int]] = {}  # For each sum, the places of the sources to sum first.
    pending = [*wanted]
    while pending:
        if (number := pending.pop()) not in needed:
            needed[number] = ()
            if number >= first and values[number].is_batched:
                step = graph.steps[number - first]
                needed[number] = _linear_in(step, [values[at] for at in step.srcs])
                pending += [step.srcs[place] for place in needed[number]]
    sums: dict[int, Node] = {}
    for number, places in sorted(needed.items()):
        value = values[number]
        if not value.is_batched:
            sums[number] = value.node if _is_blank(graph, number) else value.node * size
        elif number < first or 0 in value.shape:
            sums[number] = sum_(value.node, 0, False)
        else:
            step = graph.steps[number - first]
            srcs = [values[at] for at in step.srcs]
            for place in places:
                srcs[place] = Batched(sums[step.srcs[place]], False)
            sums[number] = _total(step, srcs, size) or sum_(value.node, 0, False)
    return [sums[number] for number in wanted]


def _linear_in(step: Step, srcs: list[Any]) -> Sequence[int]:
    if step.op in _LINEAR and all(src.node.dtype.kind in "fc" for src in srcs):
        return range(len(srcs))
    if step.op is ACCUMULATE_SORTED and step.arg[0] is ops.ADD:
        return (0,)
    if step.op in (ops.MULTIPLY, DOT, ops.DIVIDE) and not srcs[1].is_batched:
        return (0,)
    return (1,) if step.op in (ops.MULTIPLY, DOT) and not srcs[0].is_batched else ()


def _total(step: Step, srcs: list[Any], size: int) -> Node | None:
    """The sum of the step's results, unless those have to be computed for it."""
    if step.op is RESULT:
        return None
    if not any(src.is_batched for src in srcs):
        return step.apply([src.node for src in srcs])
    if isinstance(step.op, Composite):
        return _by_definition(step, srcs, size, is_summed=True)
    if step.op is ACCUMULATE_SORTED and step.arg[0] is ops.ADD:
        width = step.arg[1]
        return accumulate_at(ops.ADD, srcs[0].node, *rows_of(srcs, width, size), (width,))
    if step.op is SUM or step.op is DOT:
        (outer, inner, views), rank = step.arg, len(step.arg.outer)
        strides = [
            ((*view.strides[:rank], src.stride, *view.strides[rank:]), view.offset)
            for view, src in zip(views, srcs, strict=True)
        ]
        space = reduction_space(outer, (size, *inner), *strides)
        return reduce_views(step.op, [src.node for src in srcs], space, step.shape, step.dtype)
    return _outer_products(step, srcs, size) if step.op is ops.MULTIPLY else None


def _outer_products(step: Step, srcs: list[Batched], size: int) -> Node | None:
    """Their sum is a matrix product. None for other products, which fuse with their sum."""
    whole = (size, *step.shape)
    (a, by_a), (b, by_b) = (
        split_view(broadcast_to(aligned(x, len(whole) - 1), whole)) for x in srcs
    )
    for view in (by_a, by_b):
        if all(stride or length == 1 for length, stride in zip(whole, view.strides, strict=True)):
            return None
    strides = [((*view.strides[1:], view.strides[0]), view.offset) for view in (by_a, by_b)]
    return contract(a, b, reduction_space(step.shape, (size,), *strides), step.shape)
