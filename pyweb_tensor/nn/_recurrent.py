"""Recurrent layers and their cells."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

from pyweb_tensor._src.api.creation import Place
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.elementwise import relu
from pyweb_tensor._src.graph.functions.views import concatenate, permuted, reshape, stack
from pyweb_tensor._src.graph.modes import modes
from pyweb_tensor._src.graph.node import Node, constant, unary
from pyweb_tensor._src.graph.primitives.elementwise import SIGMOID, TANH
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike, DTypeLike
from pyweb_tensor.nn import init
from pyweb_tensor.nn._module import Module, blank
from pyweb_tensor.nn.functional._activations import pieces
from pyweb_tensor.nn.functional._layers import check_probability, dropout, linear
from pyweb_tensor.nn.functional._operands import floats, like

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNCell"]


Value = TypeVar("Value", Node, Tensor)
# From the state and a row of each input, to the next state and the step's output.
Step: TypeAlias = Callable[[list[Node], list[Node]], tuple[list[Node], list[Node]]]

MAX_UNROLLED = 4  # Up to so many steps take less Python to call than one does to trace.

_sigmoid, _tanh = partial(unary, SIGMOID), partial(unary, TANH)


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
    for rows in [*zip(*map(_unstacked, inputs), strict=True)][::order]:
        state, [output] = step(state, [*rows])
        outputs.append(output)
    return state, stack(outputs[::order], 0)


def _unstacked(x: Node) -> list[Node]:
    return [reshape(part, x.shape[1:]) for part in pieces(x, x.shape[0], 0)]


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


class _Recurrent(Module):
    """A state is a list of nodes: the hidden values, and for an LSTM those of its cell."""

    _gates = _states = 1

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        if hidden_size <= 0:
            raise ValueError(f"hidden_size has to be positive, got {hidden_size}")
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias

    def _add_weights(self, suffix: str, width: int, device: Any, dtype: Any) -> None:
        rows = self._gates * self.hidden_size
        for side, columns in ("ih", width), ("hh", self.hidden_size):
            setattr(self, f"weight_{side}{suffix}", blank((rows, columns), device, dtype))
        for side in "ih", "hh":
            bias = blank(rows, device, dtype) if self.bias else None
            self.register_parameter(f"bias_{side}{suffix}", bias)

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        for parameter in self.parameters():
            init.uniform_(parameter, -(self.hidden_size**-0.5), self.hidden_size**-0.5)

    def _projected(self, x: Node, name: str) -> Node:
        return node(linear(wrap(x), getattr(self, f"weight_{name}"), getattr(self, f"bias_{name}")))

    def _next(self, from_input: Node, from_hidden: Node, state: list[Node]) -> list[Node]:
        """The state after one step, from the projections of the input and of the hidden values."""
        raise NotImplementedError

    def _input(self, input: Any, rank: int) -> Node:
        x: Node = floats(type(self).__name__, input)[0]
        if len(x.shape) not in (rank - 1, rank) or x.shape[-1] != self.input_size:
            raise ShapeError(
                f"{type(self).__name__}: the input needs {rank - 1} or {rank} axes, the last of "
                f"size {self.input_size}; got {x.shape}"
            )
        return x

    def _start(self, input: Any, hx: Any, shape: Shape) -> list[Node]:
        x, name = node(input), type(self).__name__
        if hx is None:
            return [constant(0, x.dtype, shape, x.device)] * self._states
        if self._states == 2 and not (isinstance(hx, (tuple, list)) and len(hx) == 2):
            raise TypeError(f"{name}: hx has to be a pair of tensors, the hidden and cell states")
        state = floats(name, input, *(hx if self._states == 2 else [hx]))[1:]
        for part in state:
            if part.shape != shape:
                raise ShapeError(f"{name}: input {x.shape} needs a state {shape}, got {part.shape}")
        return state

    def _returned(self, input: Any, state: Sequence[Node]) -> Any:
        tensors = tuple(like(input, part) for part in state)
        return tensors if self._states == 2 else tensors[0]

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class _Elman(_Recurrent):
    def _choose(self, nonlinearity: str) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"nonlinearity has to be 'tanh' or 'relu', got {nonlinearity!r}")
        self.nonlinearity = nonlinearity

    def _next(self, from_input: Node, from_hidden: Node, state: list[Node]) -> list[Node]:
        total = from_input + from_hidden
        return [relu(total) if self.nonlinearity == "relu" else _tanh(total)]


class _LSTM(_Recurrent):
    _gates, _states = 4, 2

    def _next(self, from_input: Node, from_hidden: Node, state: list[Node]) -> list[Node]:
        gates = pieces(from_input + from_hidden, 4, -1)
        return lstm_cell(gates, state[1], (_sigmoid, _tanh, _tanh))


class _GRU(_Recurrent):
    _gates = 3

    def _next(self, from_input: Node, from_hidden: Node, state: list[Node]) -> list[Node]:
        (x_r, x_z, x_n), (h_r, h_z, h_n) = pieces(from_input, 3, -1), pieces(from_hidden, 3, -1)
        return gru_cell(x_r + h_r, x_z + h_z, lambda r: x_n + r * h_n, state[0], (_sigmoid, _tanh))


class _Cell(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._add_weights("", input_size, device, dtype)
        self.reset_parameters()

    def forward(self, input: ArrayLike, hx: Any = None) -> Any:
        """The next state. The first is zero unless it is given."""
        x = self._input(input, 2)
        state = self._start(input, hx, (*x.shape[:-1], self.hidden_size))
        state = self._next(self._projected(x, "ih"), self._projected(state[0], "hh"), state)
        return self._returned(input, state)


class _Layers(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        if num_layers <= 0:
            raise ValueError(f"num_layers has to be positive, got {num_layers}")
        check_probability(dropout)
        self.num_layers, self.batch_first = num_layers, batch_first
        self.dropout, self.bidirectional = dropout, bidirectional
        self._directions = ["", "_reverse"] if bidirectional else [""]
        for layer in range(num_layers):
            width = hidden_size * len(self._directions) if layer else input_size
            for direction in self._directions:
                self._add_weights(f"_l{layer}{direction}", width, device, dtype)
        self.reset_parameters()

    def _scan(self, x: Node, suffix: str, state: list[Node]) -> tuple[list[Node], Node]:
        """One layer in one direction: the last state, and the hidden values at every step."""
        weight, bias = (getattr(self, f"{kind}_hh{suffix}") for kind in ("weight", "bias"))

        def step(state: list[Node], rows: list[Node]) -> tuple[list[Node], list[Node]]:
            state = self._next(rows[0], node(linear(wrap(state[0]), weight, bias)), state)
            return state, state[:1]

        inputs, weights = [self._projected(x, f"ih{suffix}")], [weight, *[bias] * self.bias]
        return over_time(step, state, inputs, suffix.endswith("reverse"), [*map(node, weights)])

    def forward(self, input: ArrayLike, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's hidden values at every step, and the last state of every layer."""
        x = self._input(input, 3)
        is_swapped = self.batch_first and len(x.shape) == 3
        if not x.shape[is_swapped]:
            raise ShapeError(f"{type(self).__name__}: the input {x.shape} has no steps")
        x = permuted(x, (1, 0, 2)) if is_swapped else x
        count = self.num_layers * len(self._directions)
        shape = (count, *x.shape[1:-1], self.hidden_size)
        starts = zip(*map(_unstacked, self._start(input, hx, shape)), strict=True)
        ends = []
        for layer in range(self.num_layers):
            if layer and self.dropout:
                x = node(dropout(wrap(x), self.dropout, self.training))
            outputs = []
            for direction in self._directions:
                end, output = self._scan(x, f"_l{layer}{direction}", [*next(starts)])
                outputs.append(output)
                ends.append(end)
            x = concatenate("forward", outputs, -1) if self.bidirectional else outputs[0]
        last = [stack(parts, 0) for parts in zip(*ends, strict=True)]
        return like(input, permuted(x, (1, 0, 2)) if is_swapped else x), self._returned(input, last)

    def flatten_parameters(self) -> None:
        """Do nothing: no layout of the parameters is faster than another."""


class RNN(_Layers, _Elman):
    """Layers of `RNNCell` over `(length, batch, input_size)`, with or without the batch."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        shared = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__(input_size, hidden_size, *shared, device=device, dtype=dtype)
        self._choose(nonlinearity)


class LSTM(_Layers, _LSTM):
    """Layers of `LSTMCell` over `(length, batch, input_size)`, with or without the batch."""


class GRU(_Layers, _GRU):
    """Layers of `GRUCell` over `(length, batch, input_size)`, with or without the batch."""


class RNNCell(_Cell, _Elman):
    """`tanh` or `relu` of a dense layer on the input and the state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, device, dtype)
        self._choose(nonlinearity)


class LSTMCell(_Cell, _LSTM):
    """One step of long short-term memory. Its state is a pair: the hidden and the cell's values."""


class GRUCell(_Cell, _GRU):
    """One step of a gated recurrent unit."""
