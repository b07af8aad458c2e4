"""Taking a recurrent cell through a sequence.

A layer is one recurrence, and its gradient a second that runs the other way. What those do not
cover, such as a higher derivative, is a loop over the cell that the tape can follow.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, TypeAlias

from pyweb_tensor._src.graph.dtypes import working
from pyweb_tensor._src.graph.functions.products import contract, plain_matmul
from pyweb_tensor._src.graph.functions.reductions import reduction_space, sum_
from pyweb_tensor._src.graph.functions.views import permuted, reshape, stack
from pyweb_tensor._src.graph.modes import modes, tracking
from pyweb_tensor._src.graph.node import Node, cast, constant, where
from pyweb_tensor._src.graph.recurrence import States, recur
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import wrap
from pyweb_tensor.nn._cells import Mode
from pyweb_tensor.nn.functional._activations import pieces
from pyweb_tensor.nn.functional._fused import attach_fused
from pyweb_tensor.nn.functional._layers import linear

# From the state and a row of each input, to the next state and the step's output.
Step: TypeAlias = Callable[[list[Node], list[Node]], tuple[list[Node], list[Node]]]

MAX_UNROLLED = 4  # Up to so many steps take less Python to call than one does to trace.


def over_time(
    step: Step, state: list[Node], inputs: list[Node], reverse: bool, weights: Sequence[Node]
) -> tuple[list[Node], Node]:
    """The last state, and the output at every step along the first axis of the inputs."""
    if inputs[0].shape[0] > MAX_UNROLLED or not inputs[0].shape[0]:
        from pyweb_tensor._src.transforms.control import scan_nodes  # Late: `nn` loads without it.

        is_tracked = modes.tracks_gradients and any(x.tape for x in (*state, *inputs, *weights))
        state, [output] = scan_nodes("recurrent layer", step, state, inputs, reverse, is_tracked)
        return state, output
    order, outputs = -1 if reverse else 1, []
    for rows in [*zip(*map(unstacked, inputs), strict=True)][::order]:
        state, [output] = step(state, [*rows])
        outputs.append(output)
    return state, stack(outputs[::order], 0)


def unstacked(x: Node) -> list[Node]:
    return [reshape(part, x.shape[1:]) for part in pieces(x, x.shape[0], 0)]


class Weights(NamedTuple):
    """Those that a layer applies at every step."""

    hidden: Any
    bias: Node | None
    projection: Node | None = None


def over_sequence(
    mode: Mode, weights: Weights, state: list[Node], inputs: list[Node], reverse: bool
) -> tuple[list[Node], Node]:
    """One layer in one direction: the last state, and the hidden values at every step.

    The inputs are the projections of the layer's own, and perhaps a mask.
    """
    projected = inputs[0]
    dtype, (length, *batch, columns) = projected.dtype, projected.shape
    is_plain = all(x.dtype is dtype for x in (*state, *filter(None, weights)))
    is_plain &= weights.projection is None and weights.hidden.shape == (columns, state[0].shape[-1])
    if length <= MAX_UNROLLED or not (is_plain and projected.size):
        return _in_a_loop(mode, weights, state, inputs, reverse)
    wide, count = working(dtype), prod(batch)
    srcs = [
        weights.hidden,
        weights.bias or constant(0, dtype, (columns,)),
        *[reshape(x, (count, x.shape[-1])) for x in state],
        *[reshape(x, (length, count, x.shape[-1])) for x in inputs],
    ]
    layer = _Layer(mode, len(state), reverse)
    srcs = [cast(x, wide) for x in srcs]
    with tracking(False):
        results = layer.forward(srcs)
    _, output, *last = attach_fused(srcs, results, layer.backward, layer.in_a_loop)
    last = [cast(reshape(y, x.shape), dtype) for x, y in zip(state, last, strict=True)]
    return last, cast(reshape(output, (length, *state[0].shape)), dtype)


def _in_a_loop(
    mode: Mode, weights: Weights, state: list[Node], inputs: list[Node], reverse: bool
) -> tuple[list[Node], Node]:
    def step(state: list[Node], rows: list[Node]) -> tuple[list[Node], list[Node]]:
        new = mode.on_whole(rows[0], _linear(state[0], weights.hidden, weights.bias), state)
        if weights.projection:
            new[0] = _linear(new[0], weights.projection, None)
        new = _unless_masked(rows[1:], new, state)
        return new, new[:1]

    return over_time(step, state, inputs, reverse, [*filter(None, weights)])


def _linear(x: Node, weight: Node, bias: Node | None) -> Node:
    return node(linear(wrap(x), wrap(weight), wrap(bias) if bias else None))


def _unless_masked(masks: list[Node], new: list[Node], old: list[Node]) -> list[Node]:
    return [where(masks[0], *pair) for pair in zip(new, old, strict=True)] if masks else new


class _Layer(NamedTuple):
    """Its sources are the weight, the bias, the first state, the projections and any mask.

    Its results are all the states together, the hidden values at every step, and the last state.
    """

    mode: Mode
    parts: int  # Of a state.
    reverse: bool

    def forward(self, srcs: list[Node]) -> list[Node]:
        weight, bias, *others = srcs
        start, inputs, width = others[: self.parts], others[self.parts :], weight.shape[1]
        turn, matrix = _Forward(self.mode), permuted(weight, (1, 0))
        states = recur(turn, width, start, matrix, [*inputs, bias], self.reverse)
        last = [states.last(at * width, (at + 1) * width) for at in range(self.parts)]
        return [states.every, states.after(0, width), *last]

    def backward(self, grads: list[Any], results: list[Node], srcs: list[Node]) -> list[Any]:
        weight, bias, *others = srcs
        start, inputs = others[: self.parts], others[self.parts :]
        (columns, width), batch = weight.shape, start[0].shape[0]
        states = States(results[0], self.reverse)
        hidden, before = states.before(0, width), states.before(0, self.parts * width)
        from_hidden = plain_matmul(hidden, permuted(weight, (1, 0))) + bias

        # A state of the gradient has those of the projections, and then that of the layer's state.
        own = columns if self.mode.only_adds else 2 * columns
        _, by_output, *by_last = grads
        blocks = [constant(0, weight.dtype, (batch, own + self.parts * width))]
        if any(by_last):
            blocks = [constant(0, weight.dtype, (batch, own))]
            blocks += [
                reshape(g, x.shape) if g else x.zeros() for g, x in zip(by_last, start, strict=True)
            ]
        given = [by_output or hidden.zeros(), from_hidden, before, *inputs]
        found = recur(_Backward(self.mode), width, blocks, weight, given, not self.reverse)

        by_hidden = found.after(0, columns)
        by_start = [
            found.last(own + at * width, own + (at + 1) * width) for at in range(self.parts)
        ]
        by_start[0] += plain_matmul(found.last(0, columns), weight)
        rows = hidden.size // width
        space = reduction_space((columns, width), (rows,), ((1, 0, columns), 0), ((0, 1, width), 0))
        by_weight = contract(by_hidden, hidden, space, weight.shape)
        by_start = [reshape(g, x.shape) for g, x in zip(by_start, start, strict=True)]
        return [
            by_weight,
            sum_(by_hidden, (0, 1), False),
            *by_start,
            found.after(own - columns, own),
        ]

    def in_a_loop(self, srcs: list[Node]) -> list[Node | None]:
        weight, bias, *others = srcs
        start, inputs = others[: self.parts], others[self.parts :]
        last, output = _in_a_loop(self.mode, Weights(weight, bias), start, inputs, self.reverse)
        return [None, output, *[reshape(x, (1, *x.shape)) for x in last]]


@dataclass(frozen=True)
class _Forward:
    """A layer's turn."""

    mode: Mode

    def __call__(self, product: list[Node], state: list[Node], *inputs: list[Node]) -> list[Node]:
        from_input, *masks, bias = inputs
        from_hidden = [a + b for a, b in zip(product, bias, strict=True)]
        new = self.mode.advance(from_input, from_hidden, state)
        return _unless_masked([mask for [mask] in masks], new, state)


@dataclass(frozen=True)
class _Backward:
    """Its gradient's turn. The product is what the step after it passes back through the weight."""

    mode: Mode

    def __call__(self, product: list[Node], later: list[Node], *inputs: list[Node]) -> list[Node]:
        [by_output], from_hidden, state, from_input, *masks = inputs
        grads = later[-len(state) :]
        grads[0] += product[0] + by_output
        found = self.mode.gradient(grads, from_input, from_hidden, state)
        skipped = [x.zeros() for x in found[: -len(state)]] + grads
        return _unless_masked([mask for [mask] in masks], found, skipped)
