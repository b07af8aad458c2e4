"""The batching rules of loops and branches, which batch their bodies."""

from collections.abc import Sequence

from pyweb_tensor._src.graph import control
from pyweb_tensor._src.graph.batching.evaluation import batch
from pyweb_tensor._src.graph.batching.rules import Batched, aligned, stacked
from pyweb_tensor._src.graph.functions.reductions import any_
from pyweb_tensor._src.graph.functions.views import permuted
from pyweb_tensor._src.graph.graphs import Graph, Step
from pyweb_tensor._src.graph.node import Node, where


def _types(graph: Graph, flags: Sequence[bool], size: int) -> list[control.Type]:
    pairs = zip(graph.inputs, flags, strict=True)
    return [((size, *shape) if flag else shape, dtype) for (shape, dtype), flag in pairs]


def _outputs(
    graph: Graph, inputs: Sequence[Node], flags: Sequence[bool], size: int
) -> list[Batched]:
    return batch(graph, [*map(Batched, inputs, flags)], size)


def _which_differ(graph: Graph, flags: Sequence[bool], size: int) -> list[bool]:
    """For each output, whether it is batched if these inputs are."""
    blanks = [control.blank(*each) for each in _types(graph, flags, size)]
    return [y.is_batched for y in _outputs(graph, blanks, flags, size)]


def _widened(values: Sequence[Batched], flags: Sequence[bool], size: int) -> list[Node]:
    return [stacked(x, size) if flag else x.node for x, flag in zip(values, flags, strict=True)]


def _batched(
    graph: Graph, flags: Sequence[bool], wanted: Sequence[bool], size: int
) -> tuple[Graph, list[Node]]:
    """The graph with a batch axis on the flagged inputs, and on the wanted outputs."""
    return control.graph_of(
        lambda inputs: _widened(_outputs(graph, inputs, flags, size), wanted, size),
        _types(graph, flags, size),
    )


def _settled(body: Graph, flags: list[bool], carries: range, size: int) -> list[bool]:
    """Which outputs are batched. `flags` gains the carries that become so at some turn."""
    while True:
        found = _which_differ(body, flags, size)
        found[: len(carries)] = [flags[at] or new for at, new in zip(carries, found, strict=False)]
        if flags[carries.start : carries.stop] == found[: len(carries)]:
            return found
        flags[carries.start : carries.stop] = found[: len(carries)]


def _swapped(x: Node) -> Node:
    return permuted(x, (1, 0, *range(2, len(x.shape))))


def _scan(step: Step, srcs: list[Batched], size: int) -> list[Batched]:
    setting: control.Scan = step.arg.setting
    carries, flags = setting.carries, [False, *[src.is_batched for src in srcs]]
    wanted = _settled(setting.body, flags, range(1, 1 + carries), size)
    body, scalars = _batched(setting.body, flags, wanted, size)
    nodes = _widened(srcs, flags[1:], size)
    for at in range(carries, carries + setting.arrays):
        nodes[at] = _swapped(nodes[at]) if srcs[at].is_batched else nodes[at]
    results = control.scan(setting._replace(body=body), [*nodes, *scalars])
    return [
        Batched(_swapped(y) if flag and at >= carries else y, flag)
        for at, (y, flag) in enumerate(zip(results, wanted, strict=True))
    ]


def _selected(condition: Node, a: Batched, b: Batched) -> Node:
    rank = len(a.shape)
    return where(aligned(Batched(condition, True), rank), aligned(a, rank), aligned(b, rank))


def _while(step: Step, srcs: list[Batched], size: int) -> list[Batched]:
    """If the samples end at different turns, those that have ended keep their values."""
    graph: Graph = step.arg.setting.body
    carries, flags = len(graph.outputs), [src.is_batched for src in srcs]
    wanted = _settled(graph, flags, range(carries), size)
    if not wanted[0]:
        body, scalars = _batched(graph, flags, wanted, size)
        results = control.while_loop(body, [*_widened(srcs, flags, size), *scalars])
        return [*map(Batched, results, wanted)]
    flags[:carries] = [True] * carries

    def turn(inputs: list[Node]) -> list[Node]:
        _, *inputs = inputs
        pairs = zip(_outputs(graph, inputs, flags, size), inputs, strict=False)
        following = [_selected(inputs[0], new, Batched(old, True)) for new, old in pairs]
        return [any_(following[0], None, False), *following]

    nodes = _widened(srcs, flags, size)
    body, scalars = control.graph_of(turn, [graph.inputs[0], *_types(graph, flags, size)])
    _, *results = control.while_loop(body, [any_(nodes[0], None, False), *nodes, *scalars])
    return [Batched(y, True) for y in results]


def _cond(step: Step, srcs: list[Batched], size: int) -> list[Batched]:
    """If the samples take different branches, both run."""
    setting: control.Cond = step.arg.setting
    predicate, *operands = srcs
    if predicate.is_batched:
        if_false, if_true = (batch(branch, operands, size) for branch in setting)
        pairs = zip(if_true, if_false, strict=True)
        return [Batched(_selected(predicate.node, a, b), True) for a, b in pairs]
    flags = [x.is_batched for x in operands]
    wanted = [*map(any, zip(*[_which_differ(b, flags, size) for b in setting], strict=True))]
    setting, scalars = control.paired(*[_batched(b, flags, wanted, size) for b in setting])
    results = control.cond(setting, [*[x.node for x in srcs], *scalars])
    return [*map(Batched, results, wanted)]


CONTROL_RULES = {control.SCAN: _scan, control.WHILE: _while, control.COND: _cond}
