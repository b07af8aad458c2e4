"""Derivatives of a function that has a fast gradient, which the tape cannot follow."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from pyweb_tensor._src.autograd.backward import Derivative, attach, gradients
from pyweb_tensor._src.autograd.tape import watched
from pyweb_tensor._src.graph.modes import modes, tracking
from pyweb_tensor._src.graph.node import Node

# From the inputs to the results, by tracked ops. None stands for one that has no derivative.
Definition: TypeAlias = Callable[[list[Node]], Sequence[Any]]


def attach_fused(
    inputs: list[Node], results: list[Node], fast: Derivative, definition: Definition
) -> list[Node]:
    """`attach`, for gradients of the inputs' shapes. Other derivatives are the definition's."""
    return attach(
        inputs, results, partial(_backward, fast, definition), partial(_forward, definition)
    )


def _backward(
    fast: Derivative, definition: Definition, grads: list[Any], results: Any, inputs: list[Node]
) -> Sequence[Node | None]:
    with tracking(False):
        found: list[Any] = [*fast(grads, results, inputs)]
    if not modes.tracks_gradients:
        return found
    count, are_given = len(found), [g is not None for g in grads]

    def first_order(nodes: list[Node]) -> Sequence[Node | None]:
        seeds = iter(nodes[len(inputs) :])
        spread = [next(seeds) if is_given else None for is_given in are_given]
        return gradients_by(definition, spread, None, nodes[: len(inputs)])[:count]

    return attach([*inputs, *filter(None, grads)], found, partial(gradients_by, first_order))


def _traced(definition: Definition, inputs: list[Node]) -> tuple[list[Node], Sequence[Any]]:
    with tracking(True):
        sources = [watched(x) if x.tape else x for x in inputs]
        return sources, definition(sources)


def gradients_by(
    definition: Definition, grads: list[Any], _: Any, inputs: list[Node]
) -> list[Node | None]:
    """The inputs' gradients, from computing the results again."""
    sources, results = _traced(definition, inputs)
    seeded = [(y, g) for y, g in zip(results, grads, strict=True) if g and y and y.tape]
    found = gradients(seeded, [x.tape for x in sources if x.tape], True, modes.tracks_gradients)
    return [found.get(x.tape) for x in sources]


def _forward(
    definition: Definition, given: list[Any], _: Any, inputs: list[Node]
) -> list[Node | None]:
    from pyweb_tensor._src.transforms.forward import tangents  # Late: `nn` loads without it.

    sources, results = _traced(definition, inputs)
    seeds = {
        x.tape: tangent for x, tangent in zip(sources, given, strict=True) if x.tape and tangent
    }
    found = iter(tangents([*filter(None, results)], seeds))
    return [y and next(found) for y in results]
