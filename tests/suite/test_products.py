import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from support.compare import assert_equal, assert_same, check, conv2d, sample, small_ints, softmax

import pyweb_tensor as pw
from pyweb_tensor._src.graph.functions import attention


@given(
    mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=2, min_side=0, max_side=5)
)
def test_vectors_batches_and_broadcasting(shapes):
    check(lambda _, a, b: a @ b, *(small_ints(s, at) for at, s in enumerate(shapes.input_shapes)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "rows, length, columns",
    [
        (64, 64, 64),
        (33, 47, 29),
        (16, 1, 16),
        (300, 20, 9),
        (12, 21, 300),
        (1, 700, 260),
        (260, 700, 1),
        (1, 3000, 400),
        (1, 600, 1028),
        (2050, 516, 1),
        (3, 80_000, 2),
        (20, 9000, 24),
    ],
)
def test_sizes(rows, length, columns):
    operands = small_ints((rows, length)), small_ints((length, columns), 1), small_ints(columns, 2)
    check(lambda xp, a, b, bias: xp.maximum(a @ b + bias, 0), *operands)


@pytest.mark.parametrize(
    "product",
    [
        lambda a, b: a.T @ b,
        lambda a, b: a @ b.T,
        lambda a, b: a.T @ b.T,
        lambda a, b: a @ a,
        lambda a, b: a[::2, ::-1] @ b[:, 1::2],
        lambda a, b: a[1:, 3:] @ b[2:-1],
        lambda a, b: (a @ b).T + 1,
        lambda a, b: (a @ b)[3:, ::2] * 2,
        lambda a, b: (a + 1) @ (b > 0),
        lambda a, b: a.reshape(4, 10, 40).transpose(1, 0, 2) @ b,
        lambda a, b: (a @ b).reshape(40, 5, 8).transpose(1, 0, 2) - 1,
        lambda a, b: a @ b + b @ a > 0,
    ],
)
def test_strided_operands_and_results(product):
    check(lambda _, a, b: product(a, b), small_ints((40, 40)), small_ints((40, 40), 1))


def test_in_place_product():
    check(lambda _, a, b: a.__imatmul__(b), small_ints((20, 20)), small_ints((20, 20), 1))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "uint32"])
def test_integer_products_are_exact(dtype):
    check(lambda _, a, b: a @ b, sample((17, 3), dtype), sample((3, 18), dtype, 1))


def test_accuracy_and_special_values():
    a, b = sample((33, 301)), sample((301, 35), seed=1)
    assert_same(pw.matmul(a, b), a.astype(np.float64) @ b, atol=1e-6 * (abs(a) @ abs(b)).max())
    a, b = small_ints((17, 19)), small_ints((19, 18), 1)
    a[3, -1], b[-1, -1], a[-1, 0] = np.inf, np.nan, -np.inf
    with np.errstate(invalid="ignore"):
        assert_same(pw.matmul(a, b), (a[:, :, None] * b).sum(1))


@pytest.mark.slow
@pytest.mark.parametrize("rows", [1, 16])
def test_float16_weights_are_read_exactly_and_with_no_copy(rows):
    weights = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(16, -1)[:, ::8].copy()
    finite = np.where(np.isfinite(weights), weights, 0)
    picker = np.eye(16, dtype=np.float32)[:rows]
    x, w = pw.tensor(picker), pw.tensor(finite)
    pw.eval(x, w)
    before = pw.stats().dispatches
    assert_same(x @ w, finite[:rows].astype(np.float32))
    assert pw.stats().dispatches - before <= 1
    finite[3, :3] = np.inf, -np.inf, np.nan
    with np.errstate(invalid="ignore"):
        expected = ((picker + 1)[:, :, None] * finite).sum(1)
    assert_same(pw.matmul(picker + 1, finite)[:, :3], expected[:, :3])


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "int32"])
def test_tiles_of_other_dtypes(dtype):
    a, b = small_ints((20, 24)).astype(dtype), small_ints((20, 24), 1).astype(dtype)
    for product in (lambda a, b: a @ b.T, lambda a, b: a[:19, 1:].T @ b[1:]):
        assert_equal(product(pw.tensor(a), pw.tensor(b)), product(a, b))


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 2)
@given(
    pairs(1, 3),
    pairs(1, 3),
    pairs(0, 3),
    pairs(1, 2),
    pairs(5, 9),
    pairs(1, 3),
    pairs(1, 3),
    st.booleans(),
)
def test_conv2d(window, stride, padding, dilation, sides, counts, channels, wide):
    (batch, groups), (depth, filters) = counts, channels
    x = small_ints((batch, groups * depth, *sides))
    weight = small_ints((groups * filters * (9 if wide else 1), depth, *window), 1)
    expected = conv2d(x, weight, stride, padding, dilation, groups)
    assert_same(pw.conv2d(x, weight, None, stride, padding, dilation, groups), expected)


@pytest.mark.parametrize("side, window", [(12, 3), (7, 3), (8, 1), (9, 4)])
def test_conv2d_on_tiles_with_a_bias_and_an_activation(side, window):
    x, bias = small_ints((2, 8, side, side)), small_ints(20, 2)
    weight = small_ints((20, 8, window, window), 1)
    same = ((window - 1) // 2, window // 2)
    expected = np.maximum(conv2d(x, weight, padding=(same, same)) + bias[:, None, None], 0)
    assert_same(pw.conv2d(x, weight, bias, padding="same").relu(), expected)


@pytest.mark.parametrize(
    "sides, window, stride", [((7, 12), (3, 3), 1), ((9, 11), (5, 3), 2), ((1, 13), (1, 4), 1)]
)
def test_conv2d_with_few_filters(sides, window, stride):
    x, weight = small_ints((2, 4, *sides)), small_ints((6, 2, *window), 1)
    x[1, 2, 0, 5] = np.nan
    expected = conv2d(x, weight, (stride, stride), (window[0] // 2, 1), groups=2)
    assert_same(pw.conv2d(x, weight, None, stride, (window[0] // 2, 1), groups=2), expected)


def test_conv2d_of_an_unbatched_channels_last_image():
    image, weight = sample((9, 11, 3), "uint8"), small_ints((3, 1, 3, 3))
    expected = conv2d(image.transpose(2, 0, 1)[None], weight, padding=(1, 1), groups=3)[0]
    result = pw.conv2d(pw.tensor(image).transpose(2, 0, 1), weight, padding=1, groups=3)
    assert_same(result, expected)
    planes = pw.tensor(image.astype(np.float32))[::-1].transpose(2, 0, 1)
    assert_same(pw.conv2d(planes[:, ::-1], weight, padding=1, groups=3), expected)


X, W = (1, 4, 5, 5), (6, 4, 3, 3)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: pw.ones((2, 3)) @ pw.ones((4, 5)), r"matmul: shapes \(2, 3\) and \(4, 5\)"),
        (lambda: pw.ones((2, 3, 3)) @ pw.ones((4, 3, 3)), r"matmul of \(2, 3, 3\) and \(4, 3, 3\)"),
        (lambda: pw.ones(3) @ 2, r"matmul: .*\(3,\) and \(\)"),
        (lambda: pw.conv2d(pw.ones((5, 5)), pw.ones(W)), r"conv2d: .*\(5, 5\)"),
        (lambda: pw.conv2d(pw.ones(X), pw.ones(W), groups=2), "groups=2"),
        (lambda: pw.conv2d(pw.ones(X), pw.ones(W), dilation=3), "spans 7 elements"),
        (lambda: pw.conv2d(pw.ones(X), pw.ones(W), stride=0), "stride .* got 0"),
        (lambda: pw.conv2d(pw.ones(X), pw.ones(W), pw.ones(4)), r"bias has shape \(4,\)"),
        (
            lambda: pw.conv2d(pw.ones(X), pw.ones(W), stride=2, padding="same"),
            "'same' with stride 1",
        ),
    ],
)
def test_errors(call, message):
    with pytest.raises(pw.ShapeError, match=message):
        call()


@pytest.mark.slow
@pytest.mark.parametrize("length", [2, 35])
def test_attention(length):
    q, k, v = sample((2, length, 8)), sample((2, 70, 8), seed=1), sample((2, 70, 8), seed=2)
    found = pw.nn.functional.scaled_dot_product_attention(q, k, v, scale=1.0)
    assert_same(found, softmax(q @ k.mT) @ v, atol=1e-5)


@pytest.mark.slow
def test_one_causal_query_in_each_batch_sees_the_first_key():
    q, k, v = sample((2, 1, 8)), sample((2, 70, 8), seed=1), sample((2, 70, 8), seed=2)
    found = pw.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    assert_same(found, v[:, :1], atol=1e-6)


@pytest.mark.slow
def test_the_gradient_of_attention_with_dropout(monkeypatch):
    """With the identity as its values, the result is the weights."""
    monkeypatch.setattr(attention, "KEPT_WEIGHTS", 0)
    q, k, seed = sample((35, 8)), sample((36, 8), seed=1), sample((35, 36), seed=2)
    operands = [pw.tensor(x, requires_grad=True) for x in (q, k, np.eye(36, dtype=np.float32))]
    result = pw.nn.functional.scaled_dot_product_attention(*operands, dropout_p=0.5, scale=0.5)
    result.backward(pw.tensor(seed))
    weights, factors = softmax(q @ k.T / 2), 2 * (result.detach().numpy() != 0)
    assert 0.85 < factors.mean() < 1.15
    terms = seed * factors * weights
    by_scores = (terms - weights * terms.sum(1, keepdims=True)) / 2
    for x, g in zip(
        operands, (by_scores @ k, by_scores.T @ q, (weights * factors).T @ seed), strict=True
    ):
        assert_same(x.grad, g.astype(np.float32), atol=1e-4)


def test_a_recurrent_layer_and_its_gradient():
    layer, x = pw.nn.RNN(3, 5, bias=False), sample((6, 2, 3))
    inward, onward = (weight.detach().numpy() for weight in layer.parameters())
    states = [np.zeros((2, 5), np.float32)]
    for row in x:
        states.append(np.tanh(row @ inward.T + states[-1] @ onward.T))
    g, expected = 1, 0
    for before, after in zip(states[-2::-1], states[:0:-1], strict=True):
        g = g * (1 - after * after)
        g, expected = g @ onward, expected + g.T @ before
    output, last = layer(x)
    last.sum().backward()
    assert_same(output.detach(), np.stack(states[1:]), atol=1e-5)
    assert_same(layer.weight_hh_l0.grad, expected, atol=1e-5)
