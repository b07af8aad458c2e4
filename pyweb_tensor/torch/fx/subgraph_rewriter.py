"""Replacing each part of a graph that has the form of one function by another function."""

from functools import partial
from typing import Any, NamedTuple

from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch.fx._symbolic_trace import symbolic_trace
from pyweb_tensor.torch.fx.graph import Graph
from pyweb_tensor.torch.fx.graph_module import GraphModule
from pyweb_tensor.torch.fx.node import Node


class Match(NamedTuple):
    """The pattern's last node, and what each of its nodes stood for."""

    anchor: Node
    nodes_map: dict[Node, Any]


def _traced(function: Any) -> tuple[Graph, list[Node], Node]:
    """A function's graph, its inputs and its result."""
    graph = (function if isinstance(function, GraphModule) else symbolic_trace(function)).graph
    *steps, output = graph.nodes
    holds_state = any(x.op in ("get_attr", "call_module") for x in steps)
    if holds_state or not isinstance(output.args[0], Node):
        raise NotImplementedError(
            "replace_pattern: each function has to return one tensor, and to use no module or "
            "tensor but its arguments"
        )
    return graph, [x for x in steps if x.op == "placeholder"], output.args[0]


def _parts(x: Any) -> Any:
    if isinstance(x, slice):
        return x.start, x.stop, x.step
    return sorted(x.items(), key=lambda pair: str(pair[0])) if isinstance(x, dict) else x


def _fits(form: Any, x: Any, found: dict[Node, Any]) -> bool:
    """Whether `x` has this form. `found` gathers what the form's nodes stand for."""
    if isinstance(form, Node):
        if form in found:
            return bool(found[form] == x)
        found[form] = x
        return form.op == "placeholder" or (
            isinstance(x, Node)
            and (form.op, form.target) == (x.op, x.target)
            and _fits((form.args, form.kwargs), (x.args, x.kwargs), found)
        )
    if type(form) is not type(x):
        return False
    form, x = _parts(form), _parts(x)
    if isinstance(form, (tuple, list)):
        return len(form) == len(x) and all(
            _fits(*pair, found) for pair in zip(form, x, strict=True)
        )
    return bool(form == x)


def replace_pattern(gm: GraphModule, pattern: Any, replacement: Any) -> list[Match]:
    """Replace in `gm`, first to last, each match whose inner values nothing else uses."""
    (_, inputs, anchor), (new_graph, new_inputs, _) = _traced(pattern), _traced(replacement)
    if len(inputs) != len(new_inputs) or anchor in inputs or not all(x.users for x in inputs):
        raise ValueError(
            "replace_pattern: the pattern has to compute with each of its arguments, and the "
            "replacement has to take as many"
        )
    graph, matches = gm.graph, []
    originals = set(graph.nodes)
    for node in list(graph.nodes):
        found: dict[Node, Any] = {}
        if not _fits(anchor, node, found):
            continue
        inner = {x for form, x in found.items() if form not in inputs}
        is_needed = any(x.users.keys() - inner for x in inner - {node})
        if is_needed or not inner <= originals or any(found[x] in [*inner] for x in inputs):
            continue
        with graph.inserting_before(node):
            given = {new: found[old] for new, old in zip(new_inputs, inputs, strict=True)}
            node.replace_all_uses_with(graph.graph_copy(new_graph, given))
        for old in [x for x in reversed(graph.nodes) if x in inner]:
            graph.erase_node(old)
        matches.append(Match(anchor, found))
    gm.recompile()
    return matches


__getattr__ = partial(missing, "torch.fx.subgraph_rewriter")
