"""Recurrent layers and their cells."""

import math
from collections.abc import Sequence
from typing import Any

from pyweb_tensor._src.api.creation import Place
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.views import concatenate, permuted, stack
from pyweb_tensor._src.graph.node import Node, constant
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import wrap
from pyweb_tensor._src.tensor.typing import ArrayLike, DTypeLike
from pyweb_tensor.nn._cells import MODES
from pyweb_tensor.nn._module import Module, unusual
from pyweb_tensor.nn._sequences import Weights, over_sequence, unstacked
from pyweb_tensor.nn.functional._layers import check_probability, dropout, linear
from pyweb_tensor.nn.functional._operands import floats, like


def _elman_mode(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity has to be 'tanh' or 'relu', got {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


class _Recurrent(Module):
    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        if hidden_size <= 0:
            raise ValueError(f"hidden_size has to be positive, got {hidden_size}")
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        bound = 1 / math.sqrt(self.hidden_size)
        for parameter in self.parameters():
            self._pw_nn.init.uniform_(parameter, -bound, bound)

    def _pw_projected(self, x: Node, name: str) -> Node:
        bias = getattr(self, f"bias_{name}", None)
        return node(linear(wrap(x), getattr(self, f"weight_{name}"), bias))

    def _pw_input(self, input: Any, rank: int) -> Node:
        x: Node = floats(type(self).__name__, input)[0]
        if len(x.shape) not in (rank - 1, rank) or x.shape[-1] != self.input_size:
            raise ShapeError(
                f"{type(self).__name__}: the input needs {rank - 1} or {rank} axes, the last of "
                f"size {self.input_size}; got {x.shape}"
            )
        return x

    def _pw_start(self, input: Any, hx: Any, shapes: list[Shape]) -> list[Node]:
        x, name = node(input), type(self).__name__
        if hx is None:
            return [constant(0, x.dtype, shape, x.device) for shape in shapes]
        if len(shapes) == 2 and not (isinstance(hx, (tuple, list)) and len(hx) == 2):
            raise TypeError(f"{name}: hx has to be a pair of tensors, the hidden and cell states")
        state = floats(name, input, *(hx if len(shapes) == 2 else [hx]))[1:]
        for part, shape in zip(state, shapes, strict=True):
            if part.shape != shape:
                raise ShapeError(f"{name}: input {x.shape} needs a state {shape}, got {part.shape}")
        return state


def _returned(input: Any, state: Sequence[Node]) -> Any:
    tensors = tuple(like(input, part) for part in state)
    return tensors if len(state) == 2 else tensors[0]


class Cell(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        num_chunks: int,
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        rows = num_chunks * hidden_size
        self.weight_ih = self._pw_blank((rows, input_size), device, dtype)
        self.weight_hh = self._pw_blank((rows, hidden_size), device, dtype)
        for name in "bias_ih", "bias_hh":
            self.register_parameter(name, self._pw_blank(rows, device, dtype) if bias else None)
        self.reset_parameters()

    def _pw_step(self, mode: str, input: ArrayLike, hx: Any) -> Any:
        """The next state. The first is zero unless it is given."""
        x = self._pw_input(input, 2)
        shapes = [(*x.shape[:-1], self.hidden_size)] * (2 if mode == "LSTM" else 1)
        state = self._pw_start(input, hx, shapes)
        projections = self._pw_projected(x, "ih"), self._pw_projected(state[0], "hh")
        return _returned(input, MODES[mode].on_whole(*projections, state))

    def extra_repr(self) -> str:
        settings = unusual(self, bias=True, nonlinearity="tanh")
        return f"{self.input_size}, {self.hidden_size}{settings}"


class Layers(_Recurrent):
    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        if mode not in MODES:
            raise ValueError(f"mode has to be one of {list(MODES)}, got {mode!r}")
        if num_layers <= 0:
            raise ValueError(f"num_layers has to be positive, got {num_layers}")
        if not 0 <= proj_size < (hidden_size if mode == "LSTM" else 1):
            raise ValueError(f"only an LSTM takes a proj_size, below hidden_size; got {proj_size}")
        check_probability(dropout)
        self.mode, self.num_layers, self.batch_first = mode, num_layers, batch_first
        self.dropout, self.bidirectional, self.proj_size = float(dropout), bidirectional, proj_size
        rows, outputs = MODES[mode].gates * hidden_size, proj_size or hidden_size
        for layer in range(num_layers):
            width = outputs * (1 + bool(bidirectional)) if layer else input_size
            shapes: dict[str, Shape] = {"weight_ih": (rows, width), "weight_hh": (rows, outputs)}
            shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)} if bias else {}
            shapes |= {"weight_hr": (proj_size, hidden_size)} if proj_size else {}
            for suffix in self._pw_suffixes(layer):
                for name, shape in shapes.items():
                    setattr(self, name + suffix, self._pw_blank(shape, device, dtype))
        self.reset_parameters()

    def _pw_suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", *[f"_l{layer}_reverse"] * bool(self.bidirectional)]

    def _pw_names(self, suffix: str) -> list[str]:
        kinds = ["weight_ih", "weight_hh", *["bias_ih", "bias_hh"] * bool(self.bias)]
        return [kind + suffix for kind in (*kinds, *["weight_hr"] * bool(self.proj_size))]

    def _pw_scan(
        self, x: Node, suffix: str, state: list[Node], masks: list[Node]
    ) -> tuple[list[Node], Node]:
        """One layer in one direction: the last state, and the hidden values at every step."""

        names = (kind + suffix for kind in ("weight_hh", "bias_hh", "weight_hr"))
        weights = Weights(
            *[None if (w := getattr(self, n, None)) is None else node(w) for n in names]
        )
        projected, reverse = self._pw_projected(x, f"ih{suffix}"), suffix.endswith("reverse")
        return over_sequence(MODES[self.mode], weights, state, [projected, *masks], reverse)

    def forward(self, input: ArrayLike, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's hidden values at every step, and the last state of every layer."""
        return self._pw_run(input, hx, self.batch_first, [])

    def _pw_run(self, input: Any, hx: Any, batch_first: bool, masks: list[Node]) -> tuple[Any, Any]:
        """A mask `(length, batch, 1)` is false at the steps that leave a state as it is."""
        x = self._pw_input(input, 3)
        is_swapped = batch_first and len(x.shape) == 3
        if not x.shape[is_swapped]:
            raise ShapeError(f"{type(self).__name__}: the input {x.shape} has no steps")
        x = permuted(x, (1, 0, 2)) if is_swapped else x
        count = self.num_layers * len(self._pw_suffixes(0))
        widths = [self.proj_size or self.hidden_size, *[self.hidden_size] * (self.mode == "LSTM")]
        shapes = [(count, *x.shape[1:-1], width) for width in widths]
        starts = zip(*map(unstacked, self._pw_start(input, hx, shapes)), strict=True)
        ends = []
        for layer in range(self.num_layers):
            if layer and self.dropout:
                x = node(dropout(wrap(x), self.dropout, self.training))
            outputs = []
            for suffix in self._pw_suffixes(layer):
                end, output = self._pw_scan(x, suffix, [*next(starts)], masks)
                outputs.append(output)
                ends.append(end)
            x = concatenate("forward", outputs, -1) if self.bidirectional else outputs[0]
        last = [stack(parts, 0) for parts in zip(*ends, strict=True)]
        return like(input, permuted(x, (1, 0, 2)) if is_swapped else x), _returned(input, last)

    def flatten_parameters(self) -> None:
        """Do nothing: no layout of the parameters is faster than another."""

    def extra_repr(self) -> str:
        sizes = unusual(self, proj_size=0, num_layers=1)
        others = unusual(self, bias=True, batch_first=False, dropout=0, bidirectional=False)
        return f"{self.input_size}, {self.hidden_size}{sizes}{others}"


class RNN(Layers):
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
        super().__init__(
            _elman_mode(nonlinearity), input_size, hidden_size, *shared, 0, device, dtype
        )
        self.nonlinearity = nonlinearity


class LSTM(Layers):
    """Layers of `LSTMCell` over `(length, batch, input_size)`, with or without the batch."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        shared = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__("LSTM", input_size, hidden_size, *shared, proj_size, device, dtype)


class GRU(Layers):
    """Layers of `GRUCell` over `(length, batch, input_size)`, with or without the batch."""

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
        shared = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__("GRU", input_size, hidden_size, *shared, 0, device, dtype)


class RNNCell(Cell):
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
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        _elman_mode(nonlinearity)
        self.nonlinearity = nonlinearity

    def forward(self, input: ArrayLike, hx: Any = None) -> Any:
        return self._pw_step(_elman_mode(self.nonlinearity), input, hx)


class LSTMCell(Cell):
    """One step of long short-term memory. Its state is a pair: the hidden and the cell's values."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(self, input: ArrayLike, hx: Any = None) -> Any:
        return self._pw_step("LSTM", input, hx)


class GRUCell(Cell):
    """One step of a gated recurrent unit."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: ArrayLike, hx: Any = None) -> Any:
        return self._pw_step("GRU", input, hx)
