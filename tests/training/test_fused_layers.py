"""Recurrent layers and attention at the sizes that take their own kernels, against PyTorch."""

import numpy as np
import pytest
import torch
from support.compare import counting
from twins import agree, normal

import pyweb_tensor as pw
from pyweb_tensor import torch as our_torch
from pyweb_tensor._src.graph.functions import attention

attend = pw.nn.functional.scaled_dot_product_attention


@pytest.mark.parametrize(
    ("kind", "width", "shape"),
    [
        ("LSTM", 37, (6, 3, 5)),
        ("GRU", 130, (5, 2, 5)),
        ("LSTM", 270, (5, 17, 5)),
        ("GRU", 210, (5, 1, 5)),
        ("RNN", 1, (300, 5)),
        ("RNN", 6, (5, 530, 5)),
    ],
)
def test_recurrent_layers_of_awkward_sizes(kind, width, shape):
    agree(lambda nn: getattr(nn, kind)(5, width, bidirectional=kind == "LSTM"), normal(*shape))


@pytest.mark.not_on_cpu
@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
def test_a_longer_sequence_takes_no_more_dispatches(kind):
    layer, counts = getattr(pw.nn, kind)(4, 8), []
    for steps in (10, 10, 30):
        layer.zero_grad()
        with counting() as change:
            layer(pw.ones((steps, 2, 4)))[0].sum().backward()
            pw.eval(*[parameter.grad for parameter in layer.parameters()])
        counts.append(change.dispatches)
    assert counts[2] == counts[1] <= 16


@pytest.mark.cpu_only
@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_higher_derivatives_of_a_recurrent_layer(kind):
    theirs, ours, x = getattr(torch.nn, kind)(3, 4), getattr(pw.nn, kind)(3, 4), normal(6, 2, 3)
    ours.load_state_dict({key: pw.tensor(y.numpy()) for key, y in theirs.state_dict().items()})
    slope = pw.grad(lambda x: (ours(x)[0] ** 2).sum())
    given = torch.tensor(x, requires_grad=True)
    (first,) = torch.autograd.grad((theirs(given)[0] ** 2).sum(), given, create_graph=True)
    (second,) = torch.autograd.grad((first**2).sum(), given)
    found = pw.grad(lambda x: (slope(x) ** 2).sum())(pw.tensor(x))
    np.testing.assert_allclose(found.detach().numpy(), second, atol=1e-6)
    _, found = pw.jvp(slope, (pw.tensor(x),), (2 * slope(pw.tensor(x)),))
    np.testing.assert_allclose(found.detach().numpy(), second, atol=1e-6)
    _, tangent = pw.jvp(lambda x: (ours(x)[0] ** 2).sum(), (pw.tensor(x),), (pw.tensor(x),))
    np.testing.assert_allclose(tangent.item(), (first * given).sum().item(), atol=1e-5)


@pytest.mark.not_on_cpu
def test_a_gradient_that_is_tracked_in_turn_is_still_fused():
    layer, x = pw.nn.GRU(4, 8), pw.tensor(normal(30, 2, 4))
    pw.eval(x, *layer.parameters())
    with counting() as change:
        slope = pw.grad(lambda x: layer(x)[0].sum())(x)
        pw.eval(slope)
    assert slope.requires_grad
    assert change.dispatches <= 20


@pytest.mark.cpu_only
@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
def test_packed_sequences_with_gradients_at_the_last_state(kind):
    def run(library):
        library.manual_seed(0)
        layer = getattr(library.nn, kind)(3, 6, 2, bidirectional=True)
        x = library.tensor(normal(9, 3, 3), requires_grad=True)
        y, last = layer(library.nn.utils.rnn.pack_padded_sequence(x, [9, 6, 2]))
        ((y.data**2).sum() + (last[-1] ** 2).sum()).backward()
        return [y.data.detach(), x.grad, *[weight.grad for weight in layer.parameters()]]

    for found, expected in zip(run(our_torch), run(torch), strict=True):
        np.testing.assert_allclose(found.numpy(), expected, atol=2e-5)


def test_a_recurrent_layer_under_vmap():
    layer, x = pw.nn.LSTM(3, 4).requires_grad_(False), pw.tensor(normal(3, 6, 2, 3))
    slope = pw.grad(lambda x: (layer(x)[0] ** 2).sum())
    expected = [slope(sample).numpy() for sample in x]
    np.testing.assert_allclose(pw.vmap(slope)(x).numpy(), expected, atol=1e-6)


@pytest.fixture
def no_weights_kept(monkeypatch):
    monkeypatch.setattr(attention, "KEPT_WEIGHTS", 0)


HIDING = normal(2, 1, 70, 131) > -0.5
HIDING[:, :, 3] = False


@pytest.mark.parametrize(
    ("queries", "keys", "widths", "options"),
    [
        ((2, 2, 131), (2, 2, 70), (12, 20), {"is_causal": True}),
        ((2, 2, 70), (2, 1, 131), (12, 20), {"is_causal": True, "enable_gqa": True, "jit": True}),
        ((2, 2, 70), (1, 2, 131), (12, 20), {"attn_mask": HIDING}),
        ((2, 2, 1), (2, 2, 40), (12, 20), {"attn_mask": normal(2, 1, 40), "scale": 2.0}),
        ((70,), (65,), (72, 36), {}),
    ],
    ids=["causal", "shared heads", "bool mask", "float mask", "wide"],
)
def test_the_gradient_of_attention(no_weights_kept, queries, keys, widths, options):
    arrays = normal(*queries, widths[0]), normal(*keys, widths[0]), normal(*keys, widths[1])
    agree(lambda nn: nn.functional.scaled_dot_product_attention, *arrays, **options)


@pytest.mark.cpu_only
@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_higher_derivatives_of_attention(no_weights_kept):
    x, k = normal(2, 40, 4), normal(40, 4)

    def loss(x):
        return (attend(x, x[0] + k, x, is_causal=True) ** 2).sum()

    def plain(x):
        scores = (x @ (x[0] + torch.tensor(k)).T / 2).where(torch.ones(40, 40).tril() > 0, -1e9)
        return ((scores.softmax(-1) @ x) ** 2).sum()

    given = torch.tensor(x)
    expected = torch.func.jvp(torch.func.grad(plain), (given,), (given,))[1]
    x = pw.tensor(x)
    for found in (
        pw.jvp(pw.grad(loss), (x,), (x,))[1],
        pw.grad(lambda y: (pw.grad(loss)(y) * x).sum())(x),
        pw.grad(lambda y: pw.jvp(loss, (y,), (x,))[1])(x),
    ):
        np.testing.assert_allclose(found.numpy(), expected, atol=1e-4)


def test_the_gradient_of_attention_has_the_same_dropout(no_weights_kept):
    arrays, seed = [normal(2, 68, 8, seed=at) for at in range(3)], normal(2, 68, 8)
    pw.random.seed(1)
    identity = np.eye(68, dtype=np.float32)
    is_kept = attend(*arrays[:2], identity, dropout_p=0.3).numpy() != 0
    assert abs(is_kept.mean() - 0.7) < 0.02
    for axis in range(3):
        assert abs((np.roll(is_kept, 1, axis) == is_kept).mean() - 0.58) < 0.03

    pw.random.seed(1)
    ours = [pw.tensor(x, requires_grad=True) for x in arrays]
    result = attend(*ours, dropout_p=0.3)
    result.backward(pw.tensor(seed))
    q, k, v = theirs = [torch.tensor(x, requires_grad=True) for x in arrays]
    expected = ((q @ k.mT / 8**0.5).softmax(-1) * torch.tensor(is_kept) / 0.7) @ v
    expected.backward(torch.tensor(seed))
    np.testing.assert_allclose(result.detach().numpy(), expected.detach(), atol=1e-5)
    for x, y in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(x.grad.numpy(), y.grad, atol=1e-5)


@pytest.mark.not_on_cpu
@pytest.mark.parametrize("dropout", [0.0, 0.1])
def test_attention_and_its_gradient_take_a_few_dispatches(monkeypatch, dropout):
    monkeypatch.setattr(attention, "BLOCK_WEIGHTS", 2**12)
    operands = [pw.tensor(normal(5, 256, 8, seed=at), requires_grad=True) for at in range(3)]
    pw.eval(*operands)
    with counting() as change:
        attend(*operands, dropout_p=dropout).sum().backward()
        pw.eval(*[x.grad for x in operands])
    assert change.dispatches <= 12


@pytest.mark.not_on_cpu
def test_batch_norm_and_its_gradients_take_five_dispatches():
    layer = pw.nn.BatchNorm2d(4, track_running_stats=False)
    x, seed = pw.tensor(normal(8, 4, 6, 6), requires_grad=True), pw.tensor(normal(8, 4, 6, 6))
    pw.eval(x, seed, *layer.parameters())
    with counting() as change:
        y = layer(x)
        y.backward(seed)
        pw.eval(y, x.grad, layer.weight.grad, layer.bias.grad)
    assert change.dispatches <= 5


@pytest.mark.cpu_only
@pytest.mark.parametrize("name", ["cross_entropy", "nll_loss"])
def test_the_second_derivative_of_a_mean_class_loss(name):
    x, classes, found = normal(3, 4, 2), np.array([[0, 3], [-100, 1], [2, 2]]), []
    for library in our_torch, torch:
        given = library.tensor(x, requires_grad=True)
        loss = getattr(library.nn.functional, name)(given, library.tensor(classes))
        (slope,) = library.autograd.grad(loss**2, given, create_graph=True)
        found.append(library.autograd.grad((slope**2).sum(), given)[0].numpy())
    np.testing.assert_allclose(*found, atol=1e-6)
