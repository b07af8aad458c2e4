"""Recurrent layers and cells as functions of their weights."""

from collections.abc import Callable, Sequence
from typing import Any

from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor.nn._cells import MODES
from pyweb_tensor.torch._base import TensorBase
from pyweb_tensor.torch._ops.table import Tensor, named, op, ranked
from pyweb_tensor.torch.nn._packed import PackedSequence
from pyweb_tensor.torch.nn.modules.module import Module
from pyweb_tensor.torch.nn.modules.rnn import RNNBase, RNNCellBase


def _layer(kind: type[Module], mode: str, w_ih: Tensor, w_hh: Tensor, **settings: Any) -> Any:
    """A layer with the sizes that these weights have, which makes no weights of its own."""
    gates = MODES[mode].gates
    if (w_ih.ndim, w_hh.ndim) != (2, 2) or len(w_ih) != len(w_hh) or len(w_hh) % gates:
        raise ShapeError(
            f"{mode.lower()}: expected two matrices of {gates} * hidden_size rows, got "
            f"{tuple(w_ih.shape)} and {tuple(w_hh.shape)}"
        )
    layer = object.__new__(kind)
    Module.__init__(layer)
    vars(layer).update(settings, input_size=w_ih.shape[1], hidden_size=len(w_hh) // gates)
    return layer


def _cell(mode: str) -> Callable[..., Any]:
    name = f"{mode.lower()}_cell"

    def define(
        input: Tensor, hx: Any, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor = None, b_hh: Tensor = None
    ) -> Any:
        cell = _layer(RNNCellBase, mode, w_ih, w_hh)
        vars(cell).update(weight_ih=w_ih, weight_hh=w_hh, bias_ih=b_ih, bias_hh=b_hh)
        return cell._pw_step(mode, input, hx)

    return op(named(define, name, "The next state, after one step."))


def _layers(mode: str) -> Callable[..., Any]:
    name = mode.lower()

    def of_padded(
        input: Any,
        hx: Any,
        params: Sequence[Tensor],
        has_biases: bool,
        num_layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
        batch_first: bool,
    ) -> tuple[Any, ...]:
        layer = _layer(RNNBase, mode, params[0], params[1], bias=has_biases, training=train)
        width = params[1].shape[1]
        vars(layer).update(
            mode=mode,
            num_layers=num_layers,
            dropout=dropout,
            bidirectional=bidirectional,
            batch_first=batch_first,
            proj_size=width if mode == "LSTM" and width != layer.hidden_size else 0,
        )
        names = layer._flat_weights_names
        if len(params) != len(names):
            raise ShapeError(f"{name}: expected the weights {names}, got {len(params)} tensors")
        vars(layer).update(zip(names, params, strict=True))
        output, state = layer.forward(input, hx)
        return (output, *state) if mode == "LSTM" else (output, state)

    def of_packed(data: Tensor, batch_sizes: Tensor, *args: Any, **options: Any) -> tuple[Any, ...]:
        ranked(name, data, 2)
        packed = PackedSequence(data, batch_sizes)
        options["batch_first"] = False
        output, *state = of_padded(packed, *args, **options)
        return output.data, *state

    def define(*args: Any, **options: Any) -> tuple[Any, ...]:
        second = args[1] if len(args) > 1 else options.get("batch_sizes")
        is_packed = isinstance(second, TensorBase) and not second.is_floating_point()
        return of_packed(*args, **options) if is_packed else of_padded(*args, **options)

    doc = "The output and the last state, for a padded input or for packed data and its sizes."
    return op(named(define, name, doc))


rnn_tanh, rnn_tanh_cell = _layers("RNN_TANH"), _cell("RNN_TANH")
rnn_relu, rnn_relu_cell = _layers("RNN_RELU"), _cell("RNN_RELU")
lstm, lstm_cell = _layers("LSTM"), _cell("LSTM")
gru, gru_cell = _layers("GRU"), _cell("GRU")
