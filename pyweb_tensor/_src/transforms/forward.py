"""Forward mode, by transposing the tape's own rules, so that the two modes cannot disagree.

A backward pass is linear in its seeds. It is built once on stand-ins for those, and a second
backward pass through the first gives the tangents. The first is never computed.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from pyweb_tensor._src.autograd.backward import Derivative, Pass, attach, between, gradients
from pyweb_tensor._src.autograd.tape import TapeNode, watched
from pyweb_tensor._src.graph.errors import GradientError
from pyweb_tensor._src.graph.modes import modes
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.primitives.movement import CONST
from pyweb_tensor._src.graph.storage import split_view
from pyweb_tensor._src.transforms.tracers import Trace


def tangents(
    results: Sequence[Node],
    seeds: Mapping[TapeNode, Node],
    is_inner: Callable[[TapeNode], bool] = lambda _: True,
) -> list[Node | None]:
    """From the tangents at some tape nodes, those of the results, or None for zeros."""
    duals = {y: watched(y.zeros()) for y in results if y.tape is not None}
    first = _Transposed(seeds, True, between([*duals], seeds, is_inner))
    unflushed = Trace("jvp")
    unflushed.can_move = True
    pulled = unflushed.run(partial(first.gradients, [*duals.items()], True))
    seeded = [(g, seeds[source]) for source, g in pulled.items() if g.tape is not None]
    targets = {dual.tape for dual in duals.values()}
    through = between([g for g, _ in seeded], targets)
    found = gradients(seeded, targets, True, modes.tracks_gradients, through)
    return [found.get(duals[y].tape) if y in duals else None for y in results]


class _Transposed(Pass):
    """A pass that is only built to be transposed."""

    def backward_of(self, backward: Derivative, forward: Derivative | None) -> Derivative:
        return partial(_standing_in, forward) if forward else partial(_transposable, backward)


def _standing_in(
    forward: Derivative, grads: list[Any], results: list[Node], inputs: list[Node]
) -> list[Node]:
    """Gradients of no use but for their own gradient, which is `forward`."""
    known = [at for at, g in enumerate(grads) if g is not None]

    def transposed(given: list[Any], *_: Any) -> list[Node | None]:
        found = forward(given, results, inputs)
        return [found[at] for at in known]

    return attach([grads[at] for at in known], [x.zeros() for x in inputs], transposed)


def _transposable(
    backward: Derivative, grads: list[Any], results: list[Node], inputs: list[Node]
) -> Sequence[Node | None]:
    """What `backward` gives, unless the tape has lost track of how that depends on `grads`."""
    given = [g and watched(g) for g in grads]
    found = backward(given, results, inputs)
    nonzero = [g for g in found if g and split_view(g)[0].op is not CONST]
    if nonzero and all(g or y.tape is None for g, y in zip(grads, results, strict=True)):
        targets, tracked = {g.tape for g in given if g}, [g for g in nonzero if g.tape]
        if targets.isdisjoint(g.tape for g in tracked) and not between(tracked, targets):
            raise GradientError(
                "forward mode differentiates a custom gradient function, and this one detaches "
                "the gradient that it gets; write it with tracked ops, or use pw.vjp or pw.jacrev"
            )
    return found
