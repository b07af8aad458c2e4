"""Attention and transformers, against PyTorch."""

import numpy as np
import pytest
import torch
from twins import agree, normal

import pyweb_tensor as pw
from pyweb_tensor._src.graph.functions import attention

attend = pw.nn.functional.scaled_dot_product_attention
Q, K, V = normal(2, 4, 10, 4), normal(2, 4, 7, 4), normal(2, 4, 7, 3)
ALLOWED = normal(10, 7) > -0.5
ALLOWED[3] = False


class Special(pw.Tensor):
    __slots__ = ()


@pytest.fixture(params=["whole", "blocks"])
def route(request, monkeypatch):
    if request.param == "blocks":
        for name in ("KEPT_WEIGHTS", "KEPT_PER_ELEMENT", "BLOCK_WEIGHTS", "SHORT"):
            monkeypatch.setattr(attention, name, 0)


@pytest.mark.parametrize(
    ("arrays", "options"),
    [
        ((Q, K, V), {"is_causal": True, "jit": True}),
        ((Q, K, V), {"attn_mask": ALLOWED, "scale": 3.0}),
        ((Q, K, V, normal(4, 1, 7)), {"on_cpu": True}),
        ((Q, K[:, :2], V[:, :2]), {"enable_gqa": True, "on_cpu": True}),
        ((Q[0, 0, :5], K[0, 0], V[0, 0]), {"is_causal": True, "on_cpu": True}),
    ],
    ids=["causal", "bool mask", "learned mask", "shared heads", "few queries"],
)
def test_attention(route, arrays, options):
    agree(lambda nn: nn.functional.scaled_dot_product_attention, *arrays, **options)


def test_dropout_is_the_same_in_the_gradient(route):
    @pw.jit
    def step():
        weights = attend(Q, K, v, dropout_p=0.25)
        weights.sum().backward()
        return weights.detach()

    identity = np.tile(np.eye(7, dtype=np.float32), (2, 4, 1, 1))
    whole, seen = attend(Q, K, identity).numpy(), []
    v = pw.tensor(identity, requires_grad=True)
    for _ in range(3):
        v.grad = None
        weights = step().numpy()
        np.testing.assert_allclose(v.grad.numpy()[..., 0], weights.sum(-2), rtol=1e-5)
        np.testing.assert_allclose(weights, whole * (weights != 0) / 0.75, rtol=1e-5)
        seen.append(weights == 0)
    assert 0.2 < np.mean(seen) < 0.3
    assert (seen[1] != seen[2]).any()


@pytest.mark.cpu_only
def test_dropout_as_an_argument_of_a_jitted_function():
    step = pw.jit(lambda p: attend(Q, K, V, dropout_p=p))
    np.testing.assert_allclose(step(0.0).numpy(), attend(Q, K, V).numpy(), rtol=1e-6)
    assert not step(1.0).numpy().any()
    with pytest.raises(ValueError, match="between 0 and 1"):
        step(1.5)


@pytest.mark.cpu_only
def test_second_derivative(route):
    q, k, v = Q[0, 0], K[0, 0], V[0, 0]
    slope = pw.grad(lambda x: (attend(x, k, v) ** 2).sum())
    found = pw.grad(lambda x: (slope(x) ** 2).sum())(pw.tensor(q))
    x = torch.tensor(q, requires_grad=True)
    result = (x @ torch.tensor(k).T / 2).softmax(-1) @ torch.tensor(v)
    (first,) = torch.autograd.grad((result**2).sum(), x, create_graph=True)
    np.testing.assert_allclose(
        found.numpy(), torch.autograd.grad((first**2).sum(), x)[0], atol=2e-5
    )


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.cpu_only
def test_memory_is_linear_in_the_length(jit, monkeypatch):
    monkeypatch.setattr(attention, "BLOCK_WEIGHTS", 2**15)
    length = 1024
    q, k, v = (pw.tensor(normal(length, 8, seed=at), requires_grad=True) for at in range(3))

    def step():
        attend(q, k, v, is_causal=jit).sum().backward()

    pw.eval(q, k, v)
    before = pw.stats().live_bytes
    pw.reset_peak_bytes()
    (pw.jit(step) if jit else step)()
    pw.eval(q.grad, k.grad, v.grad)
    pw.synchronize()
    assert pw.stats().peak_bytes - before < 4 * length * length / 3


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.cpu_only
def test_multihead(batch_first):
    batch, length = (3, 5) if batch_first else (5, 3)
    padding = np.arange(length) >= 2 + np.arange(batch)[:, None]

    def make(nn):
        return nn.MultiheadAttention(8, 2, batch_first=batch_first)

    x = normal(3, 5, 8)
    agree(make, x, x + 1, x * 2, key_padding_mask=padding, attn_mask=np.eye(length, k=1) > 0)
    assert all(type(y) is Special for y in make(pw.nn)(*[Special(x)] * 3))


@pytest.mark.cpu_only
def test_multihead_with_other_widths_and_no_batch():
    arrays = normal(4, 8), normal(6, 3), normal(6, 5)
    options = {"attn_mask": normal(2, 4, 6), "average_attn_weights": False}
    agree(lambda nn: nn.MultiheadAttention(8, 2, bias=False, kdim=3, vdim=5), *arrays, **options)


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.cpu_only
def test_encoder(norm_first):
    def make(nn):
        activation = "gelu" if norm_first else "relu"
        layer = nn.TransformerEncoderLayer(8, 2, 16, 0.0, activation, 1e-5, True, norm_first)
        return nn.TransformerEncoder(layer, 2, nn.LayerNorm(8), enable_nested_tensor=False)

    mask = pw.nn.Transformer.generate_square_subsequent_mask(5).numpy()
    np.testing.assert_array_equal(mask, torch.nn.Transformer.generate_square_subsequent_mask(5))
    agree(make, normal(3, 5, 8), mask=mask, jit=norm_first, tolerance=1e-4)


def test_bad_arguments():
    x, layer = pw.ones((3, 2, 8)), pw.nn.MultiheadAttention(8, 2)
    for error, call in [
        (pw.ShapeError, lambda: attend(Q, V, V)),
        (pw.ShapeError, lambda: attend(Q, K[:, :3], V[:, :3], enable_gqa=True)),
        (pw.ShapeError, lambda: attend(Q, K, V, ALLOWED.T)),
        (pw.DTypeError, lambda: attend(Q, K, V, ALLOWED.astype(np.int32))),
        (ValueError, lambda: attend(Q, K, V, dropout_p=2)),
        (ValueError, lambda: pw.nn.MultiheadAttention(8, 3)),
        (pw.ShapeError, lambda: layer(x, x[:, :1], x[:, :1])),
        (pw.ShapeError, lambda: layer(x, x, x, key_padding_mask=pw.zeros((3, 2)))),
    ]:
        with pytest.raises(error):
            call()
