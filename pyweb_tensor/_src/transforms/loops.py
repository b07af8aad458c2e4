"""Loops and branches over traced functions of nodes, with their derivatives.

A derivative is again a loop or a branch, over the derivative of the body, so any order follows.
"""

from collections.abc import Sequence
from copy import copy
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, NoReturn

from pyweb_tensor._src.autograd.backward import attach, between, parents_of
from pyweb_tensor._src.autograd.pointwise import Pointwise
from pyweb_tensor._src.graph import control
from pyweb_tensor._src.graph.errors import GradientError
from pyweb_tensor._src.graph.functions.composites import Formula
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.functions.views import concatenate, reshape
from pyweb_tensor._src.graph.graphs import Graph, extract
from pyweb_tensor._src.graph.modes import modes
from pyweb_tensor._src.graph.node import Composite, Node
from pyweb_tensor._src.graph.primitives.reductions import Reduction
from pyweb_tensor._src.graph.primitives.routines import RESULT, CustomCall, Routine
from pyweb_tensor._src.transforms.tracers import Signature
from pyweb_tensor._src.transforms.tracing import Sparse, Traced, spread


class Layout(NamedTuple):
    """How a scan's sources divide, and its turns. See `control.Scan`."""

    carries: int
    arrays: int
    length: int
    reverse: bool


def scan(body: Traced, srcs: list[Node], layout: Layout) -> list[Node]:
    """The last carries and the stacked results. The body takes an index, and then `srcs`.

    It has to track each carry that is tracked at any turn.
    """
    every, graph = [*srcs, *body.captured], body.graph
    if not layout.length or not (modes.tracks_gradients and any(body.is_tracked)):
        return control.scan(control.Scan(graph, *layout), every)
    kept = _residuals(body, layout.carries)
    outputs = [*graph.outputs, *kept.values()]
    setting = control.Scan(Graph(graph.inputs, graph.steps, outputs), *layout)
    results = control.scan(setting, every)
    backward = partial(_scan_backward, body, layout, [*kept])
    forward = partial(_scan_forward, body, layout)
    attached = attach(every, results, backward, forward)
    return _tracked_only(body.is_tracked, attached, results)


def _tracked_only(are_tracked: list[bool], attached: list[Node], plain: list[Node]) -> list[Node]:
    return [attached[at] if is_tracked else plain[at] for at, is_tracked in enumerate(are_tracked)]


def _residuals(body: Traced, carries: int) -> dict[Node, int]:
    """What to stack for the backward pass, beyond the results, with its number in the graph.

    Cheap values are computed again instead. A carry is stacked as a turn leaves it, which the
    kernel that computes it can do too.
    """
    steps, moving, needed = body.steps, set(body.inputs), body.kept()
    for node in steps:
        if not moving.isdisjoint(node.srcs):
            moving.add(node)
    stacked, kept = set(body.outputs[carries:]), {}
    for node, number in reversed(steps.items()):
        if node in needed and node in moving and node not in stacked:
            if _is_costly(node):
                kept[node] = number
            else:
                needed.update(node.srcs)
    for x, y, number in zip(
        body.inputs[1:], body.outputs[:carries], body.graph.outputs, strict=False
    ):
        if x in needed and y not in stacked:
            kept[y] = number
    return kept


def _is_costly(node: Node) -> bool:
    op = node.op
    if isinstance(op, Composite):
        return node.dtype.kind in "fc" and not isinstance(op, (Formula, Pointwise))
    return op is RESULT or (isinstance(op, (Reduction, Routine)) and not isinstance(op, CustomCall))


def _reached(body: Traced, outputs: Sequence[Node], sources: Sequence[Node]) -> list[bool]:
    """For each source, whether the outputs' gradients flow to it."""
    outputs = [y for y in outputs if y.tape]
    through = between(outputs, {x.tape for x in sources if x.tape}, body.trace.is_inner)
    found = {y.tape for y in outputs}.union(*map(parents_of, through))
    return [x.tape in found for x in sources]


def _seed(x: Node) -> Signature:
    """Of a gradient or a tangent of `x`."""
    return Signature(x.shape, x.dtype, x.device, modes.tracks_gradients)


def _scan_backward(
    body: Traced,
    layout: Layout,
    kept: list[Node],
    grads: Sparse,
    results: list[Node],
    every: list[Node],
) -> Sparse:
    """A scan the other way. It carries the carries' gradients, and the sums of the shared ones."""
    carries, arrays, length, reverse = layout
    count, shared = len(body.outputs), carries + arrays
    index, *sources = [*body.inputs, *body.captured]
    seeded = [g is not None for g in grads[:count]]
    while True:
        reached = _reached(body, [*compress(body.outputs, seeded)], sources)
        if all(compress(seeded, reached[:carries])):
            break
        seeded[:carries] = [a or b for a, b in zip(seeded, reached[:carries], strict=False)]

    summing = copy(body)  # A sum so far is a seed at its own source, so that it grows in place.
    summing.outputs = [*body.outputs, *sources[shared:]]
    has_seed = [*seeded, *reached[shared:]]
    signatures = [
        _seed(y) if has else None for y, has in zip(summing.outputs, has_seed, strict=True)
    ]
    derived, places = summing.vjp(signatures)
    seeds = spread(derived.inputs[len(body.inputs) :], has_seed)
    found = spread(derived.outputs, places)[1:]

    # By the position of each source, what is carried for it: its tracer, next value and start.
    carried: dict[int, tuple[Node, Node, Node]] = {}
    for at, source in enumerate(sources):
        seed = seeds[at] if at < carries else seeds[count + at - shared] if at >= shared else None
        if seed:
            start = grads[at] if at < carries else None
            carried[at] = seed, found[at] or source.zeros(), start or source.zeros()
    stacked = {at: g for at in range(carries, shared) if (g := found[at])}
    rows = {x: g for x, g in zip(seeds[carries:count], grads[carries:], strict=False) if x and g}
    rows |= dict(zip(sources[carries:shared], every[carries:], strict=False))
    consts = dict(zip(body.inputs[1 + shared :], every[shared:], strict=False))
    outputs = [*[following for _, following, _ in carried.values()], *stacked.values()]

    def arguments(rows: dict[Node, Node]) -> tuple[list[Node], list[Node], Layout]:
        inputs = [index, *[seed for seed, _, _ in carried.values()], *rows, *consts]
        srcs = [*[start for _, _, start in carried.values()], *rows.values(), *consts.values()]
        return inputs, srcs, Layout(len(carried), len(rows), length, not reverse)

    totals = None
    if not modes.tracks_gradients:  # A higher order has to see how the saved values arise.
        stacks = dict(zip([*body.outputs[carries:], *kept], results[carries:], strict=True))
        saved = {y: stack for y, stack in stacks.items() if y not in body.inputs and y.srcs}
        for x, y, first in zip(sources, body.outputs[:carries], every, strict=False):
            if y in stacks:
                saved[x] = _earlier(first, stacks[y], reverse)
        inputs, srcs, backwards = arguments(rows | saved)
        graph, captured, _ = extract(inputs, outputs, derived.trace.is_inner)
        if set(captured).isdisjoint(sources[:carries]):  # A custom gradient may have kept one.
            totals = control.scan(control.Scan(graph, *backwards), [*srcs, *captured])
    if totals is None:
        showing = Traced(body.trace, body.inputs, [*body.outputs[:carries], *sources[:carries]])
        states = scan(showing, every[: len(body.inputs) - 1], layout)[carries:]
        inputs, srcs, backwards = arguments(rows | dict(zip(sources, states, strict=False)))
        totals = scan(Traced(derived.trace, inputs, outputs), srcs, backwards)
    by_source = dict(zip([*carried, *stacked], totals, strict=True))
    return [by_source.get(at) if is_reached else None for at, is_reached in enumerate(reached)]


def _earlier(first: Node, later: Node, reverse: bool) -> Node:
    """A carry as each turn finds it, from how each leaves it."""
    length, first = later.shape[0], reshape(first, (1, *first.shape))
    parts = (
        (span(later, 0, 1, length), first) if reverse else (first, span(later, 0, 0, length - 1))
    )
    return concatenate("scan", parts, 0)


class _Widened(NamedTuple):
    """A loop's body with tangents. Each group of its inputs and outputs has theirs after it."""

    body: Traced
    srcs: list[Node]
    groups: list[int]  # The new sizes of the groups of inputs.
    places: list[int | None]  # Of each old output's tangent among the new outputs.


def _with_tangents(
    body: Traced, srcs: Sequence[Node], seeds: Sparse, first: int, carries: int, arrays: int
) -> _Widened:
    """The carries start at the body's input `first`. `seeds` are for `srcs` and `captured`."""
    sources = [*body.inputs[first:], *body.captured]
    has_seed = [bool(seed and x.tape) for seed, x in zip(seeds, sources, strict=True)]
    while True:
        signatures = [_seed(x) if has else None for x, has in zip(sources, has_seed, strict=True)]
        derived, places = body.jvp([*[None] * first, *signatures])
        if all(compress(has_seed, places[:carries])):
            break
        has_seed[:carries] = [a or b for a, b in zip(has_seed, places[:carries], strict=False)]
    tracers = spread(derived.inputs[len(body.inputs) :], has_seed)
    found = spread(derived.outputs, places)

    inputs, given, groups = body.inputs[:first], [], []
    for group in (
        range(carries),
        range(carries, carries + arrays),
        range(carries + arrays, len(seeds)),
    ):
        own = [at for at in group if at < len(srcs)]
        more = [at for at in group if has_seed[at]]
        inputs += [*[sources[at] for at in own], *filter(None, [tracers[at] for at in more])]
        given += [*[srcs[at] for at in own], *[seeds[at] or srcs[at].zeros() for at in more]]
        groups.append(len(own) + len(more))
    outputs, where = body.outputs[:carries], list[int | None]()
    for at, y in enumerate(body.outputs):
        is_found = has_seed[at] if at < carries else places[at]
        where.append(len(outputs) if is_found else None)
        outputs += [found[at] or y.zeros()] if is_found else []
    return _Widened(Traced(derived.trace, inputs, outputs), given, groups, where)


def _scan_forward(
    body: Traced, layout: Layout, seeds: Sparse, results: list[Node], every: list[Node]
) -> Sparse:
    wide = _with_tangents(body, every[: len(body.inputs) - 1], seeds, 1, *layout[:2])
    found = scan(
        wide.body, wide.srcs, layout._replace(carries=wide.groups[0], arrays=wide.groups[1])
    )
    places = [*wide.places, *[None] * (len(results) - len(wide.places))]
    return [None if at is None else found[at] for at in places]


def while_loop(body: Traced, srcs: list[Node]) -> list[Node]:
    """The last carries, of which the first is the condition. The body takes `srcs`."""
    every = [*srcs, *body.captured]

    def forward(seeds: Sparse, _: list[Node], given: list[Node]) -> Sparse:
        wide = _with_tangents(body, given[: len(body.inputs)], seeds, 0, len(body.outputs), 0)
        found = while_loop(wide.body, wide.srcs)
        return [None if at is None else found[at] for at in wide.places]

    results = control.while_loop(body.graph, every)
    attached = attach(every, results, _no_backward, forward)
    # With no turns, a carry that the body would overwrite is still what it was.
    return _tracked_only(
        [x.tape is not None for x in body.inputs[: len(results)]], attached, results
    )


def _no_backward(*_: Any) -> NoReturn:
    raise GradientError(
        "while_loop: no gradient flows back through a loop whose length is not known beforehand; "
        "use pw.scan, or pw.fori_loop with Python ints for bounds, or pw.jvp, or .detach() it"
    )


def cond(predicate: Node, branches: Sequence[Traced], operands: list[Node]) -> list[Node]:
    """The results of the first branch if the predicate is false, or else of the second."""
    if_false, if_true = branches
    setting, captured = control.paired(*[(b.graph, b.captured) for b in branches])
    every = [predicate, *operands, *captured]
    results = control.cond(setting, every)
    attached = attach(
        every, results, partial(_cond_backward, branches), partial(_cond_forward, branches)
    )
    tracked = [a or b for a, b in zip(if_false.is_tracked, if_true.is_tracked, strict=True)]
    return _tracked_only(tracked, attached, results)


def _own(branches: Sequence[Traced], branch: Traced) -> list[int]:
    """The positions of a branch's inputs and captured nodes among those of its `cond`."""
    count = len(branch.inputs)
    first = 1 + count + (0 if branch is branches[0] else len(branches[0].captured))
    return [*range(1, 1 + count), *range(first, first + len(branch.captured))]


def _cond_backward(
    branches: Sequence[Traced], grads: Sparse, _: list[Node], every: list[Node]
) -> Sparse:
    derivatives = []
    for branch in branches:
        derived, places = branch.vjp([g and _seed(g) for g in grads])
        found = zip(compress(_own(branches, branch), places), derived.outputs, strict=True)
        derivatives.append((derived, derived.inputs, dict(found)))
    operands = [*every[1 : 1 + len(branches[0].inputs)], *filter(None, grads)]
    return _either(every[0], derivatives, operands, every)


def _cond_forward(
    branches: Sequence[Traced], seeds: Sparse, results: list[Node], every: list[Node]
) -> Sparse:
    derivatives, given = [], {at: seed for at, seed in enumerate(seeds) if seed}
    for branch in branches:
        own = _own(branches, branch)
        derived, places = branch.jvp([_seed(given[at]) if at in given else None for at in own])
        tracers = dict(
            zip(
                [at for at in own if at in given], derived.inputs[len(branch.inputs) :], strict=True
            )
        )
        inputs = [tracers.get(at) or derived.trace.tracer(_seed(x)) for at, x in given.items()]
        found = zip(compress(range(len(results)), places), derived.outputs, strict=True)
        derivatives.append((derived, [*branch.inputs, *inputs], dict(found)))
    operands = [*every[1 : 1 + len(branches[0].inputs)], *given.values()]
    return _either(every[0], derivatives, operands, results)


def _either(
    predicate: Node,
    derivatives: list[tuple[Traced, list[Node], dict[int, Node]]],
    operands: list[Node],
    like: list[Node],
) -> Sparse:
    """The derivative of the branch that is taken. Each has its inputs, and outputs by position."""
    places = [any(at in found for _, _, found in derivatives) for at in range(len(like))]
    branches = [
        Traced(
            derived.trace,
            inputs,
            [found.get(at) or x.zeros() for at, x in enumerate(like) if places[at]],
        )
        for derived, inputs, found in derivatives
    ]
    return spread(cond(predicate, branches, operands), places)
