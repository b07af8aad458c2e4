"""Loops and branches over traced functions of nodes, with their derivatives.

A derivative is again a loop or a branch, over the derivative of the body, so any order follows.
"""

from collections.abc import Sequence
from copy import copy
from functools import partial
from itertools import chain, compress
from typing import Any, NamedTuple, NoReturn

from pyweb_tensor._src.autograd.backward import attach, between, parents_of
from pyweb_tensor._src.graph import control
from pyweb_tensor._src.graph.errors import GradientError
from pyweb_tensor._src.graph.functions.views import uncopied
from pyweb_tensor._src.graph.graphs import Graph, extract
from pyweb_tensor._src.graph.modes import modes
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.transforms.stacks import as_found, deferred_sums, residuals, summed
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
    kept = residuals(body, layout.carries)
    outputs = [*graph.outputs, *kept.values()]
    setting = control.Scan(Graph(graph.inputs, graph.steps, outputs), *layout)
    results = control.scan(setting, every)
    backward = partial(_scan_backward, body, layout, [*kept])
    forward = partial(_scan_forward, body, layout)
    attached = attach(every, results, backward, forward)
    return _tracked_only(body.is_tracked, attached, results)


def _tracked_only(are_tracked: list[bool], attached: list[Node], plain: list[Node]) -> list[Node]:
    return [attached[at] if is_tracked else plain[at] for at, is_tracked in enumerate(are_tracked)]


def _reached(body: Traced, outputs: Sequence[Node], sources: Sequence[Node]) -> list[bool]:
    """For each source, whether the outputs' gradients flow to it."""
    outputs = [y for y in outputs if y.tape]
    through = between(outputs, {x.tape for x in sources if x.tape}, body.trace.is_inner)
    found = {y.tape for y in outputs}.union(*map(parents_of, through))
    return [x.tape in found for x in sources]


def _seed(x: Node) -> Signature:
    """Of a gradient or a tangent of `x`."""
    return Signature(x.shape, x.dtype, x.device, modes.tracks_gradients)


class _Sum(NamedTuple):
    """What a backward scan carries for one source."""

    tracer: Node
    following: Node
    start: Node


class _Backward:
    """A scan the other way. It carries the carries' gradients, and the sums of the shared ones."""

    def __init__(self, body: Traced, layout: Layout, grads: Sparse, every: list[Node]) -> None:
        self._body, self._layout, self._every = body, layout, every
        carries, count, shared = layout.carries, len(body.outputs), layout.carries + layout.arrays
        sources = [*body.inputs[1:], *body.captured]
        seeded = [g is not None for g in grads[:count]]
        while True:
            self.reached = reached = _reached(body, [*compress(body.outputs, seeded)], sources)
            if all(compress(seeded, reached[:carries])):
                break
            seeded[:carries] = [a or b for a, b in zip(seeded, reached[:carries], strict=False)]

        summing = copy(body)  # A sum so far is a seed at its own source, so that it grows in place.
        summing.outputs = [*body.outputs, *sources[shared:]]
        has_seed = [*seeded, *reached[shared:]]
        derived, places = summing.vjp(_seeds(summing.outputs, has_seed))
        seeds = spread(derived.inputs[len(body.inputs) :], has_seed)
        found = spread(derived.outputs, places)[1:]
        self._trace = derived.trace
        # These two are by the position of the source, and the next two by tracer.
        self._sums: dict[int, _Sum] = {}
        for at, seed in (*enumerate(seeds[:carries]), *enumerate(seeds[count:], shared)):
            if seed:
                start = grads[at] if at < carries else None
                self._sums[at] = _Sum(seed, found[at] or seed.zeros(), start or seed.zeros())
        self._stacked = {at: g for at in range(carries, shared) if (g := found[at])}
        pairs = zip(seeds[carries:count], grads[carries:], strict=False)
        self._rows = {x: g for x, g in pairs if x and g}
        self._rows |= dict(zip(sources[carries:shared], every[carries:], strict=False))
        self._consts = dict(zip(body.inputs[1 + shared :], every[shared:], strict=False))

    def from_stacks(self, stacks: dict[Node, Node]) -> dict[int, Node] | None:
        """The gradients, untracked. None if a custom gradient needs a carry that is not there."""
        body, (carries, arrays, length, reverse) = self._body, self._layout
        rows = self._rows | {y: stack for y, stack in stacks.items() if y.srcs}
        for x, y, first in zip(body.inputs[1:], body.outputs[:carries], self._every, strict=False):
            if later := stacks.get(uncopied(y)):
                rows[x] = as_found(first, later, reverse)
        is_inner, given = self._trace.is_inner, [*rows, *self._stacked.values()]
        shared = {at: x[:2] for at, x in self._sums.items() if at >= carries + arrays}
        deferred = {} if self._consts else deferred_sums(shared, given, is_inner)
        sums = {at: x for at, x in self._sums.items() if at not in deferred}
        operands = [x for x in dict.fromkeys(chain(*deferred.values())) if x not in given]
        stacked = [*self._stacked.values(), *operands]
        inputs, outputs, srcs, layout = self._arguments(sums, rows, stacked)
        graph, captured, _ = extract(inputs, outputs, is_inner)
        if not set(captured).isdisjoint(body.inputs):
            return None
        results = control.scan(control.Scan(graph, *layout), [*srcs, *captured])
        rows |= dict(zip(stacked, results[len(sums) :], strict=True))
        found = dict(zip([*sums, *self._stacked], results, strict=False))
        for at, own in deferred.items():
            found[at] = summed(*shared[at], {x: rows[x] for x in own}, length, is_inner)
        return found

    def from_the_start(self) -> dict[int, Node]:
        """The gradients, from running the loop again so that the tape sees its carries arise."""
        body, carries = self._body, self._layout.carries
        tracers = body.inputs[1 : 1 + carries]
        showing = Traced(body.trace, body.inputs, [*body.outputs[:carries], *tracers])
        states = scan(showing, self._every[: len(body.inputs) - 1], self._layout)[carries:]
        rows = self._rows | dict(zip(tracers, states, strict=True))
        stacked = [*self._stacked.values()]
        inputs, outputs, srcs, layout = self._arguments(self._sums, rows, stacked)
        results = scan(Traced(self._trace, inputs, outputs), srcs, layout)
        return dict(zip([*self._sums, *self._stacked], results, strict=True))

    def _arguments(
        self, sums: dict[int, _Sum], rows: dict[Node, Node], stacked: list[Node]
    ) -> tuple[list[Node], list[Node], list[Node], Layout]:
        """The body's inputs and outputs, and the scan's sources and layout."""
        inputs = [self._body.inputs[0], *[x.tracer for x in sums.values()], *rows, *self._consts]
        outputs = [*[x.following for x in sums.values()], *stacked]
        srcs = [*[x.start for x in sums.values()], *rows.values(), *self._consts.values()]
        _, _, length, reverse = self._layout
        return inputs, outputs, srcs, Layout(len(sums), len(rows), length, not reverse)


def _scan_backward(
    body: Traced,
    layout: Layout,
    kept: list[Node],
    grads: Sparse,
    results: list[Node],
    every: list[Node],
) -> Sparse:
    backward, found = _Backward(body, layout, grads, every), None
    if not modes.tracks_gradients:
        stacked = [*map(uncopied, body.outputs[layout.carries :]), *kept]
        found = backward.from_stacks(dict(zip(stacked, results[layout.carries :], strict=True)))
    found = backward.from_the_start() if found is None else found
    return [found.get(at) if is_reached else None for at, is_reached in enumerate(backward.reached)]


def _seeds(nodes: Sequence[Node], wanted: Sequence[bool]) -> list[Signature | None]:
    return [_seed(x) if is_wanted else None for x, is_wanted in zip(nodes, wanted, strict=True)]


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
        derived, places = body.jvp([*[None] * first, *_seeds(sources, has_seed)])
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
        derived, places = branch.vjp([_seed(g) if g else None for g in grads])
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
