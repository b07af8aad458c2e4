"""What each kind of recurrent cell does with the projections of its input and its state."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import add
from typing import Any, NamedTuple, TypeAlias, TypeVar

from pyweb_tensor._src.graph.functions.elementwise import relu
from pyweb_tensor._src.graph.node import Node, unary, where
from pyweb_tensor._src.graph.primitives.elementwise import SIGMOID, TANH
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.nn.functional._activations import pieces

Value = TypeVar("Value", Node, Tensor)

_sigmoid, _tanh = partial(unary, SIGMOID), partial(unary, TANH)


def lstm_cell(
    gates: Sequence[Value],
    cell: Value,
    activations: Sequence[Callable[[Value], Value]],
    peepholes: Sequence[Value] | None = None,
) -> list[Value]:
    """The next hidden and cell states.

    `gates` are the input, forget, candidate and output gates before their activation. `activations`
    are those of a gate, the candidate and the cell. `peepholes` weigh the cell in the three gates.
    """
    i, f, g, o = gates
    on_gate, on_candidate, on_cell = activations
    if peepholes:
        i, f = i + peepholes[0] * cell, f + peepholes[1] * cell
    cell = on_gate(f) * cell + on_gate(i) * on_candidate(g)
    if peepholes:
        o = o + peepholes[2] * cell
    return [on_gate(o) * on_cell(cell), cell]


def gru_cell(
    reset: Value,
    update: Value,
    candidate: Callable[[Value], Value],
    hidden: Value,
    activations: Sequence[Callable[[Value], Value]],
) -> list[Value]:
    """The next hidden state, from the gates before their activation.

    `candidate` takes the activated reset gate, which applies before or after the hidden weights.
    """
    on_gate, on_candidate = activations
    new = on_candidate(candidate(on_gate(reset)))
    return [new + on_gate(update) * (hidden - new)]


# A gate's projection of the input, or of the hidden values; or a part of a state.
Parts: TypeAlias = list[Node]


def _elman(activation: Any, x: Parts, h: Parts, state: Parts) -> Parts:
    return [activation(x[0] + h[0])]


def _tanh_gradient(grads: Parts, x: Parts, h: Parts, state: Parts) -> Parts:
    new = _tanh(x[0] + h[0])
    return [grads[0] * (1 - new * new), grads[0].zeros()]


def _relu_gradient(grads: Parts, x: Parts, h: Parts, state: Parts) -> Parts:
    return [where(x[0] + h[0] <= 0, 0, grads[0]), grads[0].zeros()]


def _lstm(x: Parts, h: Parts, state: Parts) -> Parts:
    return lstm_cell([*map(add, x, h)], state[1], (_sigmoid, _tanh, _tanh))


def _lstm_gradient(grads: Parts, x: Parts, h: Parts, state: Parts) -> Parts:
    i, f, g, o = map(unary, (SIGMOID, SIGMOID, TANH, SIGMOID), map(add, x, h))
    shown = _tanh(f * state[1] + i * g)
    by_cell = grads[1] + grads[0] * o * (1 - shown * shown)
    by_gates = [
        by_cell * g * i * (1 - i),
        by_cell * state[1] * f * (1 - f),
        by_cell * i * (1 - g * g),
        grads[0] * shown * o * (1 - o),
    ]
    return [*by_gates, grads[0].zeros(), by_cell * f]


def _gru(x: Parts, h: Parts, state: Parts) -> Parts:
    reset, update = x[0] + h[0], x[1] + h[1]
    return gru_cell(reset, update, lambda r: x[2] + r * h[2], state[0], (_sigmoid, _tanh))


def _gru_gradient(grads: Parts, x: Parts, h: Parts, state: Parts) -> Parts:
    reset, update = _sigmoid(x[0] + h[0]), _sigmoid(x[1] + h[1])
    new = _tanh(x[2] + reset * h[2])
    by_new = grads[0] * (1 - update) * (1 - new * new)
    by_gates = [
        by_new * h[2] * reset * (1 - reset),
        grads[0] * (state[0] - new) * update * (1 - update),
    ]
    return [*by_gates, by_new * reset, *by_gates, by_new, grads[0] * update]


class Mode(NamedTuple):
    """A state has the hidden values, and for an LSTM those of its cell."""

    gates: int
    # The next state, from the projections of the input and of the hidden values, and the state.
    advance: Callable[[Parts, Parts, Parts], Parts]
    # From the next state's gradient and the same, the gradients of the hidden values' projections,
    # of the input's unless it `only_adds` the two, and of the state where no projection leads.
    gradient: Callable[[Parts, Parts, Parts, Parts], Parts]
    only_adds: bool = True

    def on_whole(self, from_input: Node, from_hidden: Node, state: Parts) -> Parts:
        """`advance`, for projections that have all the gates side by side."""
        x, h = (pieces(whole, self.gates, -1) for whole in (from_input, from_hidden))
        return self.advance(x, h, state)


MODES = {
    "RNN_TANH": Mode(1, partial(_elman, _tanh), _tanh_gradient),
    "RNN_RELU": Mode(1, partial(_elman, relu), _relu_gradient),
    "LSTM": Mode(4, _lstm, _lstm_gradient),
    "GRU": Mode(3, _gru, _gru_gradient, only_adds=False),
}
