"""Recurrent layers, which also take packed sequences."""

from typing import Any

from pyweb_tensor import nn
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor.nn import _recurrent
from pyweb_tensor.torch.nn._packed import PackedSequence, Steps
from pyweb_tensor.torch.nn.modules.module import Module


class RNNBase(_recurrent.Layers, Module):
    """Recurrent layers of any `mode`."""

    @property
    def _all_weights(self) -> list[list[str]]:
        layers = range(self.num_layers)
        return [self._pw_names(suffix) for layer in layers for suffix in self._pw_suffixes(layer)]

    @property
    def all_weights(self) -> list[list[Any]]:
        """The parameters of each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    @property
    def _flat_weights_names(self) -> list[str]:
        return [name for names in self._all_weights for name in names]

    @property
    def _flat_weights(self) -> list[Any]:
        return [getattr(self, name, None) for name in self._flat_weights_names]

    @_flat_weights.setter
    def _flat_weights(self, weights: list[Any]) -> None:
        for name, weight in zip(self._flat_weights_names, weights, strict=True):
            setattr(self, name, weight)

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's hidden values at every step, and the last state of every layer."""
        if not isinstance(input, PackedSequence):
            return self._pw_run(input, hx, self.batch_first, [])
        steps = Steps.of(input)
        mask = input.data.new_tensor(steps.is_present[..., None]).bool()
        output, state = self._pw_run(steps.padded(input.data, 0), hx, False, [node(mask)])
        return input._replace(data=steps.packed(output)), state


class RNN(nn.RNN, RNNBase): ...


class LSTM(nn.LSTM, RNNBase): ...


class GRU(nn.GRU, RNNBase): ...


class RNNCellBase(_recurrent.Cell, Module):
    """The weights of a cell with `num_chunks` gates."""


class RNNCell(nn.RNNCell, RNNCellBase): ...


class LSTMCell(nn.LSTMCell, RNNCellBase): ...


class GRUCell(nn.GRUCell, RNNCellBase): ...
