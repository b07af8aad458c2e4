import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import array_shapes, valid_tuple_axes
from support.compare import DTYPES, assert_same, check, sample, small_ints, softmax

import pyweb_tensor as pw

NAMES = ["sum", "prod", "max", "min", "all", "any", "argmax", "argmin"]

# (shape, axis): one for each way of arranging threads, with and without whole vectors.
LAYOUTS = [
    ((5, 12), 1),
    ((37, 101), 1),
    ((3, 1500), 1),
    ((2, 5001), 1),
    ((12, 300), 0),
    ((200, 37), 0),
    ((4, 70, 8), 1),
    ((6, 5, 44), (0, 2)),
    ((70_001,), None),
    ((2, 140_000), 1),
    ((90_000, 12), 0),
    ((2100, 516), 0),
]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", NAMES)
def test_every_reduction_on_every_dtype(name, dtype):
    for shape, axis in [((6, 37), 1), ((2, 2100), 1)]:
        x = np.sign(small_ints(shape) + 0.5) if dtype == "float32" else sample(shape, dtype)
        x[0, 5] = 0
        check(lambda xp, a, axis=axis: getattr(xp, name)(a, axis), x)


@pytest.mark.slow
@pytest.mark.parametrize("shape, axis", LAYOUTS)
def test_every_thread_layout(shape, axis):
    check(lambda _, a: a.sum(axis) * 2, small_ints(shape))
    check(lambda _, a: a.min(axis, keepdims=True), sample(shape))
    if not isinstance(axis, tuple):
        check(lambda _, a: a.argmax(axis), sample(shape, "uint8"))


@given(st.data(), array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=5), st.booleans())
def test_any_axes_of_any_view(data, shape, keepdims):
    axes = data.draw(st.none() | valid_tuple_axes(len(shape)))
    order = data.draw(st.permutations(range(len(shape))))
    check(lambda _, a: a.transpose(order).sum(axes, keepdims=keepdims), small_ints(shape))


@pytest.mark.parametrize("size", [5, 3000, 200_000])
@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin", "sum"])
def test_nan_wins_wherever_it_is(name, size):
    x = sample((3, size))
    x[0, 0] = x[1, -1] = x[2, size // 2] = x[2, -1] = np.nan
    x[:, 1] = np.inf
    check(lambda _, a: getattr(a, name)(1), x)


def test_extremes_are_not_mistaken_for_the_identity():
    rows = np.array([[-np.inf] * 5, [np.inf] * 5, [0.0, -0.0, 0.0, -0.0, 0.0]], np.float32)
    ints = np.array([[-(2**31)] * 5, [2**31 - 1] * 5], np.int32)
    for name in ["max", "min", "argmax", "argmin"]:
        check(lambda _, a, name=name: getattr(a, name)(1), rows)
        check(lambda _, a, name=name: getattr(a, name)(1), ints)


def test_long_sums_keep_their_accuracy():
    x = np.full(2**21 + 3, 0.1, np.float32)
    assert_same(pw.tensor(x).sum(), x.sum(dtype=np.float64), rtol=2e-6)
    assert_same(pw.tensor(x[:-3]).reshape(-1, 4).mean(0), [0.1] * 4, rtol=2e-6)


@pytest.mark.parametrize("dtype", DTYPES)
def test_mean_is_float32(dtype):
    x = sample((4, 9), dtype)
    scale = np.abs(x.astype(np.float64)).max()
    assert_same(pw.mean(x, 1), x.mean(1, np.float64), atol=1e-6 * scale)


def test_empty_and_0d():
    empty = np.zeros((0, 3), np.float32)
    for name in ["sum", "prod", "all", "any"]:
        check(lambda _, a, name=name: getattr(a, name)(0), empty)
    check(lambda _, a: a.max(1), empty)
    assert_same(pw.mean(empty, 0), [np.nan] * 3)
    for name in NAMES:
        check(lambda _, a, name=name: getattr(a, name)(), np.array(3, np.float32))


def test_dtype_and_out():
    check(lambda xp, a: a.sum(dtype=xp.uint8), sample(100, "uint8"))
    out = pw.zeros((2, 3))
    assert pw.ones((4, 3)).sum(0, out=out[1]).tolist() == [4, 4, 4]
    assert out.tolist() == [[0, 0, 0], [4, 4, 4]]
    assert_same(np.sum(pw.ones((4, 3)), axis=0), [4.0] * 3)


@pytest.mark.parametrize(
    "shape, axis", [*LAYOUTS[:-1], ((3, 516), 1), ((2, 4096), 1), ((1, 1), -1), ((3, 0), 1)]
)
def test_softmax(shape, axis):
    x = sample(shape) * 3 + 1000
    assert_same(pw.softmax(x, axis), softmax(x, axis) if x.size else x, rtol=1e-5)


def test_softmax_with_masks_and_nan():
    x = np.array([[0, -np.inf, 1], [-np.inf] * 3, [np.nan, 0, 0], [np.inf, 0, 0]], np.float32)
    with np.errstate(invalid="ignore"):
        assert_same(pw.softmax(x), softmax(x), rtol=1e-6)


@pytest.mark.parametrize("shape", [(7, 5), (9, 260), (5, 768), (3, 4099)])
def test_a_layer_norm(shape):
    def norm(xp, a):
        centred = a - a.mean(-1, keepdims=True)
        return centred / xp.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)

    check(norm, sample(shape), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: pw.ones((2, 3)).sum(2), r"sum: axis 2 .* \(2, 3\)"),
        (lambda: pw.ones((2, 3)).mean((0, -2)), r"mean: axes \(0, -2\) repeat"),
        (lambda: pw.ones((2, 0)).max(1), r"max: shape \(2, 0\) has no elements"),
        (lambda: pw.ones(0).argmin(), r"argmin: shape \(0,\) has no elements"),
        (lambda: pw.ones(3).softmax(1), r"softmax: axis 1"),
    ],
)
def test_errors(call, message):
    with pytest.raises(pw.ShapeError, match=message):
        call()
