"""Loops and branches as nodes: a call whose setting has graphs, and a `RESULT` for each output.

These functions give values only. The graphs in a setting have no guards: each guard's flag is an
output like any other, which is checked outside. So a turn or a branch that is not taken raises
nothing, whether it is skipped or, under `vmap`, computed and thrown away.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from pyweb_tensor._src.graph.dtypes import DType, bool_, uint32
from pyweb_tensor._src.graph.functions.views import reshape
from pyweb_tensor._src.graph.graphs import Graph, extract
from pyweb_tensor._src.graph.node import Node, cast, common_device, constant, where
from pyweb_tensor._src.graph.notes import note_result
from pyweb_tensor._src.graph.primitives.elementwise import COPY, GUARD
from pyweb_tensor._src.graph.primitives.movement import EMPTY
from pyweb_tensor._src.graph.primitives.routines import (
    RESULT,
    Control,
    CustomCall,
    Invocation,
    refuse,
)
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.storage import Guard

Type: TypeAlias = tuple[Shape, DType]
MakeError: TypeAlias = Callable[[int], Exception]


class Scan(NamedTuple):
    """The sources are the carries, the arrays to go through, and whatever else the body takes.

    The body takes the index of the rows, and then those sources, with a row for each array. It
    gives the next carries, and a row of each further result.
    """

    body: Graph
    carries: int
    arrays: int
    length: int
    reverse: bool


class While(NamedTuple):
    """The body takes the sources, and gives the first few anew for as long as the first is true."""

    body: Graph


class Cond(NamedTuple):
    """The first source is the predicate. Each branch takes the others."""

    if_false: Graph
    if_true: Graph


SCAN = Control("scan", "", refuse)
WHILE = Control("while_loop", "", refuse)
COND = Control("cond", "", refuse)


def type_of(x: Node) -> Type:
    return x.shape, x.dtype


def output_types(graph: Graph) -> list[Type]:
    types = [*graph.inputs, *[(step.shape, step.dtype) for step in graph.steps]]
    return [types[at] for at in graph.outputs]


def blank(shape: Shape, dtype: DType) -> Node:
    return Node(EMPTY, (), shape, dtype, None, 0)


def graph_of(
    function: Callable[[list[Node]], Sequence[Node]], types: Sequence[Type]
) -> tuple[Graph, list[Node]]:
    """A function that only builds on its arguments, and the scalars that it takes after those."""
    inputs = [blank(*each) for each in types]
    return extract(inputs, function([*inputs]), lambda _: True)[:2]


def call(
    op: CustomCall, invocation: Invocation, srcs: Sequence[Node], types: Sequence[Type]
) -> list[Node]:
    """The results of a custom call. The tape does not follow them."""
    device, depth = None, 0
    for src in srcs:
        device, depth = common_device(op.name, device, src.device), max(depth, src.depth)
    node = Node(op, (), (), bool_, device, depth + 1, invocation)
    node.srcs = (*srcs,)
    return [
        constant(0, dtype, shape, device)
        if 0 in shape
        else note_result(Node(RESULT, (node,), shape, dtype, device, depth + 2, at))
        for at, (shape, dtype) in enumerate(types)
    ]


def scan(setting: Scan, srcs: Sequence[Node]) -> list[Node]:
    """The last carries, and then the stacked results."""
    body, carries, _, length, _ = setting
    types = output_types(body)
    types[carries:] = [((length, *shape), dtype) for shape, dtype in types[carries:]]
    if not length:
        device = next((src.device for src in srcs if src.device), None)
        return [*srcs[:carries], *[constant(0, d, shape, device) for shape, d in types[carries:]]]
    plain, errors = _unguarded(body)
    if not errors:
        return call(SCAN, Invocation(carries, len(srcs), setting), srcs, types)
    count = len(errors)

    def flagged(inputs: list[Node]) -> list[Node]:
        outputs = plain.apply([inputs[0], *inputs[1 + count :]])
        return [*map(_first_fault, inputs[1 : 1 + count], outputs[-count:]), *outputs[:-count]]

    flags = _no_faults(count)
    body, scalars = graph_of(flagged, [body.inputs[0], *map(type_of, flags), *body.inputs[1:]])
    results = scan(setting._replace(body=body, carries=count + carries), [*flags, *srcs, *scalars])
    return _guarded(results[count:], results[:count], errors)


def while_loop(body: Graph, srcs: Sequence[Node]) -> list[Node]:
    """The last carries. A failed guard ends the loop, whose condition may then never be met."""
    plain, errors = _unguarded(body)
    if not errors:
        types = output_types(body)
        return call(WHILE, Invocation(len(types), len(srcs), While(body)), srcs, types)
    count = len(errors)

    def flagged(inputs: list[Node]) -> list[Node]:
        goes_on, *outputs = plain.apply([inputs[0], *inputs[1 + count :]])
        flags = [*map(_as_flag, outputs[-count:])]
        for flag in flags:
            goes_on &= flag.equals(0)
        return [goes_on, *flags, *outputs[:-count]]

    flags = _no_faults(count)
    body, scalars = graph_of(flagged, [body.inputs[0], *map(type_of, flags), *body.inputs[1:]])
    first, *results = while_loop(body, [srcs[0], *flags, *srcs[1:], *scalars])
    return _guarded([first, *results[count:]], results[:count], errors)


def cond(setting: Cond, srcs: Sequence[Node]) -> list[Node]:
    (if_false, early), (if_true, late) = map(_unguarded, setting)
    types = output_types(setting.if_true)
    if not (early or late):
        return call(COND, Invocation(0, len(srcs), setting), srcs, types)
    count = len(types)

    def flagged(branch: Graph, before: int, after: int) -> tuple[Graph, list[Node]]:
        def function(inputs: list[Node]) -> list[Node]:
            outputs = branch.apply(inputs)
            own = map(_as_flag, outputs[count:])
            return [*outputs[:count], *_no_faults(before), *own, *_no_faults(after)]

        return graph_of(function, branch.inputs)

    setting, scalars = paired(flagged(if_false, 0, len(late)), flagged(if_true, len(early), 0))
    results = cond(setting, [*srcs, *scalars])
    return _guarded(results[:count], results[count:], [*early, *late])


def paired(
    if_false: tuple[Graph, list[Node]], if_true: tuple[Graph, list[Node]]
) -> tuple[Cond, list[Node]]:
    """Branches that each close over some nodes, as two that both take all of those."""
    (first, early), (second, late) = if_false, if_true
    shared = len(second.inputs) - len(late)
    setting = Cond(
        first.with_unused(second.inputs[shared:], len(first.inputs)),
        second.with_unused(first.inputs[shared:], shared),
    )
    return setting, [*early, *late]


def _unguarded(graph: Graph) -> tuple[Graph, list[MakeError]]:
    """The graph with its guards' flags as further outputs, and the error of each."""
    errors = {step.srcs[-1]: step.make_error for step in graph.steps if step.make_error}
    if not errors:
        return graph, []
    steps = [
        step._replace(op=COPY if step.op is GUARD else step.op, srcs=step.srcs[:1], make_error=None)
        if step.make_error
        else step
        for step in graph.steps
    ]
    return Graph(graph.inputs, steps, [*graph.outputs, *errors]), [*errors.values()]


def _no_faults(count: int) -> list[Node]:
    return [constant(0, uint32) for _ in range(count)]


def _as_flag(flag: Node) -> Node:
    return cast(reshape(flag, ()), uint32)


def _first_fault(earlier: Node, flag: Node) -> Node:
    return where(earlier.equals(0), _as_flag(flag), earlier)


def _guarded(results: list[Node], flags: list[Node], errors: list[MakeError]) -> list[Node]:
    for flag, make_error in zip(flags, errors, strict=True):
        check = Guard(flag, make_error)
        results = [
            Node(GUARD, (y, flag), y.shape, y.dtype, y.device, y.depth + 1, None, check)
            if y.size
            else y
            for y in results
        ]
    return results
