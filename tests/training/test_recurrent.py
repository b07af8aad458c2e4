"""Recurrent layers, against PyTorch."""

import numpy as np
import pytest
from twins import agree, normal

import pyweb_tensor as pw

KINDS = ["RNN", "LSTM", "GRU"]


def with_state(name, *args, **options):
    """A layer that takes the parts of its state as separate arguments."""

    def make(nn):
        class Layer(getattr(nn, name)):
            def forward(self, x, *state):
                return super().forward(x, state if len(state) == 2 else state[0])

        return Layer(*args, **options)

    return make


def states(kind, *shape):
    return [normal(*shape, seed=at) for at in range(2 if kind == "LSTM" else 1)]


@pytest.mark.parametrize(("kind", "steps"), [*zip(KINDS * 2, [3, 7, 6, 5, 2, 3], strict=True)])
def test_layers(kind, steps):
    make = with_state(kind, 8, 4, 2, batch_first=True, bidirectional=True)
    x = normal(2, steps, 8)
    agree(make, x, *states(kind, 4, 2, 4), jit=kind == "LSTM", on_cpu=kind != "LSTM")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.cpu_only
def test_cell(kind):
    agree(with_state(f"{kind}Cell", 8, 4), normal(2, 8), *states(kind, 2, 4))


@pytest.mark.cpu_only
def test_a_long_sequence_without_a_batch():
    agree(lambda nn: nn.RNN(4, 4, 1, "relu", False), normal(250, 4))


@pytest.mark.cpu_only
def test_dropout_is_between_layers_and_only_in_training():
    x = pw.tensor(normal(3, 2, 8))
    layer = pw.nn.GRU(8, 4, 2, dropout=0.5)
    (first, states), (second, others) = ([y.numpy() for y in layer(x)] for _ in range(2))
    assert first.all() and (first != second).any()
    np.testing.assert_array_equal(states[0], others[0])
    layer.eval()
    np.testing.assert_array_equal(layer(x)[0].numpy(), layer(x)[0].numpy())


def test_starting_values():
    for parameter in pw.nn.LSTM(4, 64).parameters():
        assert 0.11 < abs(parameter.detach().numpy()).max() <= 0.125


def test_bad_arguments():
    x, layer = pw.ones((3, 2, 8)), pw.nn.LSTM(8, 4)
    for error, call in [
        (pw.ShapeError, lambda: layer(x[..., :7])),
        (pw.ShapeError, lambda: layer(x[:0])),
        (pw.ShapeError, lambda: layer(x, (pw.ones((1, 1, 4)),) * 2)),
        (TypeError, lambda: layer(x, pw.ones((2, 2, 4)))),
        (ValueError, lambda: pw.nn.RNNCell(8, 4, nonlinearity="sin")),
    ]:
        with pytest.raises(error):
            call()


@pytest.mark.parametrize(
    "starts", [(0, 2, 4), (4, 0, 2), (0, 0, 4), (0, 1, 2), (0, 2), (0, 2, 4, 1)]
)
def test_gradients_of_slices_that_may_tile_their_base(starts):
    agree(lambda _: lambda x: tuple(x[:, at : at + 2] * (at + 1) for at in starts), normal(3, 6))
