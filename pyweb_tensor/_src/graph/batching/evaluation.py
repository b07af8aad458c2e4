"""Going through a graph with the batching rules, for each sample's values or for their sum."""

from collections.abc import Sequence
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
from pyweb_tensor._src.graph.freeing import kept_short
from pyweb_tensor._src.graph.functions.creation import check_size
from pyweb_tensor._src.graph.functions.products import contract
from pyweb_tensor._src.graph.functions.reductions import guard, reduce_views, reduction_space, sum_
from pyweb_tensor._src.graph.functions.scatter import ACCUMULATE, accumulate_at
from pyweb_tensor._src.graph.functions.views import broadcast_to
from pyweb_tensor._src.graph.graphs import Graph, Step, extract
from pyweb_tensor._src.graph.node import Composite, Node, constant
from pyweb_tensor._src.graph.primitives import Op, elementwise as ops
from pyweb_tensor._src.graph.primitives.casts import CAST
from pyweb_tensor._src.graph.primitives.movement import EMPTY, PAD, UPDATE, VIEW
from pyweb_tensor._src.graph.primitives.reductions import DOT, SUM
from pyweb_tensor._src.graph.primitives.routines import RESULT
from pyweb_tensor._src.graph.storage import split_view


def batch(graph: Graph, inputs: Sequence[Batched], size: int) -> list[Batched]:
    """The outputs for a batch that is not empty. Call it where gradients are not being tracked."""
    values, _ = evaluate(graph, inputs, size, graph.outputs, ())
    return [values[at] for at in graph.outputs]


def evaluate(
    graph: Graph, inputs: Sequence[Batched], size: int, wanted: Sequence[int], summed: Sequence[int]
) -> tuple[dict[int, Any], dict[int, Node]]:
    """By number: the values that are `wanted`, and the sums over the samples of those `summed`.

    Each also has what was needed on the way.
    """
    needed, linear = _demands(graph, inputs, wanted, summed)
    values: dict[int, Any] = dict(enumerate(inputs))
    sums = {at: _sum(x, size) for at, x in enumerate(inputs) if at in linear}
    for number, step in enumerate(graph.steps, len(inputs)):
        if number in needed:
            srcs = [values[at] for at in step.srcs]
            if step.op is UPDATE and srcs[1].is_batched and _is_blank(graph, step.srcs[0]):
                srcs[0] = Batched(Node(EMPTY, (), (size, *step.shape), step.dtype, None, 0), True)
            values[number] = _value(step, srcs, size)
        if number in linear:
            if (places := linear[number]) is None:
                value = values[number]
                sums[number] = value.node if step.op is EMPTY else _sum(value, size)
                continue
            srcs = [
                Batched(sums[at], False) if place in places else values[at]
                for place, at in enumerate(step.srcs)
            ]
            sums[number] = kept_short(_total(step, srcs, size, bool(places)))
    return values, sums


def _value(step: Step, srcs: list[Any], size: int) -> Any:
    if step.op is RESULT and type(srcs[0]) is list:
        value: Batched = srcs[0][step.arg]
        if step.make_error:
            return value._replace(node=guard(value.node, srcs[1].node, step.make_error))
        return value
    if not any(src.is_batched for src in srcs):
        return Batched(kept_short(step.apply([src.node for src in srcs])), False)
    if 0 in step.shape:
        return Batched(constant(0, step.dtype, (size, *step.shape)), True)
    if step.op is not VIEW:
        check_size((size, *step.shape), 1, None)
    found = rule_for(step.op)(step, srcs, size)
    return found if type(found) is list else Batched(kept_short(found), True)


def _is_blank(graph: Graph, number: int) -> bool:
    return number >= len(graph.inputs) and graph.steps[number - len(graph.inputs)].op is EMPTY


def rule_for(op: Op) -> BatchingRule:
    if rule := op.batch or RULES.get(op):
        return rule
    if isinstance(op, Composite):
        return _by_definition
    for kind in type(op).__mro__:
        if kind in RULES:
            return RULES[kind]
    raise NotImplementedError(f"vmap: {op.name} has no batching rule; call it in a loop")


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
    given += [Batched(x, False) for x in constants]
    if is_summed:
        return evaluate(graph, given, size, (), graph.outputs)[1][graph.outputs[0]]
    return stacked(batch(graph, given, size)[0], size)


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


def _demands(
    graph: Graph, inputs: Sequence[Batched], wanted: Sequence[int], summed: Sequence[int]
) -> tuple[set[int], dict[int, Sequence[int] | None]]:
    """The values to compute; and for each sum the sources to sum first, or None for its value."""
    dtypes = [x.node.dtype for x in inputs] + [step.dtype for step in graph.steps]
    may_differ = [x.is_batched for x in inputs]
    for step in graph.steps if summed else ():
        may_differ.append(any(may_differ[at] for at in step.srcs))
    needed = set(wanted)
    linear: dict[int, Sequence[int] | None] = dict.fromkeys(summed)
    for number, step in reversed([*enumerate(graph.steps, len(inputs))]):
        if number in linear:
            if may_differ[number] and 0 not in step.shape:
                is_inexact = all(dtypes[at].kind in "fc" for at in step.srcs)
                linear[number] = _linear_in(step, [may_differ[at] for at in step.srcs], is_inexact)
            if (places := linear[number]) is None:
                needed.add(number)
            else:
                linear |= dict.fromkeys([step.srcs[place] for place in places])
                needed.update([at for place, at in enumerate(step.srcs) if place not in places])
        if number in needed:
            needed.update(step.srcs)
    return needed, linear


def _linear_in(step: Step, may_differ: list[bool], is_inexact: bool) -> Sequence[int] | None:
    op = step.op
    if op in _LINEAR and is_inexact:
        return range(len(may_differ))
    if op is ACCUMULATE and step.arg[0] is ops.ADD:
        return (0,)
    if op in (ops.MULTIPLY, DOT, ops.DIVIDE) and not may_differ[1]:
        return (0,)
    if op in (ops.MULTIPLY, DOT) and not may_differ[0]:
        return (1,)
    return () if op in (ops.MULTIPLY, DOT, SUM) or isinstance(op, Composite) else None


def _sum(value: Batched, size: int) -> Node:
    return sum_(value.node, 0, False) if value.is_batched else value.node * size


def _total(step: Step, srcs: list[Batched], size: int, has_sums: bool) -> Node:
    """The sum of a step's results, from the sums of the sources that it is linear in."""
    if step.op is ACCUMULATE:
        width = step.arg[1]
        return accumulate_at(ops.ADD, srcs[0].node, *rows_of(srcs, width, size), (width,))
    if not any(src.is_batched for src in srcs):
        once = step.apply([src.node for src in srcs])
        return once if has_sums else once * size
    if isinstance(step.op, Composite):
        return _by_definition(step, srcs, size, is_summed=True)
    if step.op is SUM or step.op is DOT:
        (outer, inner, views), rank = step.arg, len(step.arg.outer)
        strides = [
            ((*view.strides[:rank], src.stride, *view.strides[rank:]), view.offset)
            for view, src in zip(views, srcs, strict=True)
        ]
        space = reduction_space(outer, (size, *inner), *strides)
        return reduce_views(step.op, [src.node for src in srcs], space, step.shape, step.dtype)
    return _outer_products(step, srcs, size) or _sum(_value(step, srcs, size), size)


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
