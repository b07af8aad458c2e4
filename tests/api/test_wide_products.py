"""Products and sums of 64-bit types, at sizes that have kernels of their own on WebGPU."""

import sys

import numpy as np
import pytest
import torch
from support.compare import assert_equal
from support.wide import (
    FLOAT64_EDGES,
    assert_accurate_product,
    badly_scaled,
    floats,
    integer_edges,
    words,
)

import pyweb_tensor as pw

ROWS, LENGTH, COLUMNS = 45, 1001, 47


def operands(make):
    a, b = make(ROWS * LENGTH, 1), make(LENGTH * COLUMNS, 2)
    return a.reshape(ROWS, LENGTH), b.reshape(LENGTH, COLUMNS)


def product(a, b):
    return pw.tensor(a) @ pw.tensor(b)


@pytest.mark.parametrize(
    "exponents",
    [(0, 1), (-8, 8), (-500, 500), (-540, -520), (500, 506)],
    ids=["alike", "near", "far", "subnormal results", "huge results"],
)
def test_float64_against_exact_arithmetic(exponents):
    a, b = operands(lambda count, seed: floats(count, seed, exponents))
    assert_accurate_product(product(a, b), a, b)
    assert_accurate_product(product(abs(a), abs(b)), abs(a), abs(b))


def test_large_values_that_meet_small_ones_or_zeros():
    a, b = badly_scaled(ROWS, LENGTH, COLUMNS)
    assert_accurate_product(product(a, b), a, b)
    a[:], b[:] = 0, 0
    a[:, :3], b[:3].T[:] = [1e30, 1, 1e-30], [1e-30, 1, 1e30]
    assert_accurate_product(product(a, b), a, b)


def test_subnormal_factors():
    a, _ = operands(lambda count, seed: floats(count, seed, (-1074, -1020)))
    _, b = operands(lambda count, seed: floats(count, seed, (990, 1024)))
    assert_accurate_product(product(a, b), a, b)


@pytest.mark.parametrize("step", [-0.4, 0.4])
def test_terms_that_keep_growing_or_shrinking(step):
    a, b = operands(lambda count, seed: floats(count, seed, (0, 1)))
    a *= 2.0 ** (step * np.arange(LENGTH))
    assert_accurate_product(product(a, b), a, b)


@pytest.mark.parametrize("shape", [(250, 141, 253), (14, 12_001, 15), (601, 7, 503)], ids=str)
def test_other_shapes(shape):
    rows, length, columns = shape
    a, b = np.full((rows, length), 2 - 2.0**-52), np.full((length, columns), 2 - 2.0**-11 / 3)
    a[1:] = floats((rows - 1) * length, 1, (-20, 20)).reshape(-1, length)
    assert_accurate_product(product(a, b), a, b, samples=2)
    a, b = (x.view(np.int64) for x in (a, b))
    assert_equal(product(a, b), a @ b)


def test_results_that_float64_holds_are_exact():
    values, _ = operands(floats)
    picks = np.random.default_rng(0).integers(LENGTH, size=COLUMNS)
    assert (product(values, np.eye(LENGTH)[:, picks]).numpy() == values[:, picks]).all()
    rng = np.random.default_rng(1)
    for bits in (3, 21, 40):
        a = rng.integers(-(2**bits), 2**bits, (ROWS, LENGTH))
        b = rng.integers(-(2 ** (43 - bits)), 2 ** (43 - bits), (LENGTH, COLUMNS))
        assert (product(a.astype(float), b.astype(float)).numpy() == a @ b).all()


def test_infinity_and_nan_reach_only_their_own_results():
    a, b = operands(lambda count, seed: floats(count, seed, (-3, 3)))
    a[1, 7], a[2, 900], a[3, [0, 1000]], a[4, [8, 9]] = np.inf, np.nan, np.inf, -np.inf
    b[7, 1], b[500, 2], b[33, 3], a[5, 33] = 0, -np.inf, np.nan, 0
    a[6, 100], b[100, 4], a[7, 600:604], b[600:604, 5] = 1e200, -1e200, 1e154, 1e154
    with np.errstate(all="ignore"):
        expected = (a[:, :, None] * b).sum(1)
    found = product(a, b).numpy()
    assert np.isfinite(found).sum() > found.size / 2
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-10)


def test_every_pair_of_edges_as_a_term():
    count = len(FLOAT64_EDGES)
    a, b = np.zeros((count, LENGTH)), np.zeros((LENGTH, count))
    a[:, 77] = b[77] = FLOAT64_EDGES
    with np.errstate(all="ignore"):
        expected = np.outer(FLOAT64_EDGES, FLOAT64_EDGES)
    np.testing.assert_allclose(product(a, b).numpy(), expected, rtol=2.0**-52, atol=5e-324)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_integers_wrap(dtype):
    halves = np.array([0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint64)
    edges = np.concatenate([integer_edges("uint64"), (halves[:, None] << 16 | halves).ravel()])
    a, b = operands(words)
    assert_equal(product(a.view(dtype), b.view(dtype)), a.view(dtype) @ b.view(dtype))
    # Equal terms, so that the errors of the estimates add up.
    a = np.repeat(edges[:, None], LENGTH, 1).view(dtype)
    assert_equal(product(a, a.T.copy()), a @ a.T)


def test_batches_views_and_an_epilogue():
    a, b = floats(3 * 700 * 30, 1, (-3, 3)).reshape(3, 700, 30), floats(1400 * 40, 2, (-3, 3))

    def compute(a, b):
        return a.mT @ b.reshape(1400, 40)[::-2] * 2 + b[:40]

    assert_equal(compute(pw.tensor(a), pw.tensor(b)), compute(a, b), atol=1e-11)


def test_complex128():
    a, b = operands(lambda count, seed: floats(2 * count, seed, (-3, 3)).view(complex))
    assert_equal(product(a, b), a @ b, atol=1e-11)


@pytest.mark.skipif(sys.platform == "emscripten", reason="PyTorch does not run in Pyodide")
def test_a_padded_convolution():
    x, weight = floats(2 * 8 * 31 * 31, 1, (-3, 3)), floats(16 * 8 * 9, 2, (-3, 3))
    x, weight = x.reshape(2, 8, 31, 31), weight.reshape(16, 8, 3, 3)
    found, expected = (
        library.nn.functional.conv2d(library.tensor(x), library.tensor(weight), padding=1)
        for library in (pw, torch)
    )
    assert_equal(found, expected.numpy(), atol=1e-11)


def test_a_float32_product_that_is_widened():
    a, b = operands(lambda count, seed: (words(count, seed) % 16).astype(np.float32))
    bias = floats(COLUMNS, 3, (-3, 3))
    assert_equal(product(a, b).astype(pw.float64) + pw.tensor(bias), a @ b + bias)


@pytest.mark.parametrize("dtype", ["bool", "int8", "int32", "uint32"])
def test_64_bit_sums_of_narrow_integers(dtype):
    values = (words(1028 * 1028) >> np.uint64(63 if dtype == "bool" else 0)).astype(dtype)
    values = values.reshape(1028, 1028)
    for axis in (None, 0, 1):
        assert_equal(pw.tensor(values).sum(axis, dtype=pw.int64), values.sum(axis, dtype=np.int64))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "uint32"])
def test_64_bit_running_totals_of_narrow_integers(dtype):
    values = (words(3 * 4001) >> np.uint64(63 if dtype == "bool" else 0)).astype(dtype)
    for shape, axis in [(-1, 0), ((3, -1), 1), ((-1, 3), 1), ((-1, 3), 0)]:
        x = values.reshape(shape)
        assert_equal(pw.tensor(x).cumsum(axis, dtype=pw.int64), x.cumsum(axis, dtype=np.int64))
    for view in (lambda x: x, lambda x: x.T, lambda x: x[1:], lambda x: x[::-1]):
        assert_equal(view(pw.tensor(x)).cumsum(dtype=pw.int64), view(x).cumsum(dtype=np.int64))


@pytest.mark.parametrize("columns", [600, 601])
def test_float32_beside_64_bit_counts(columns):
    x = (words(130 * columns) % 100).astype(np.float32).reshape(130, columns)
    counts = (x > 50).sum(1, keepdims=True)
    tensor, stored = pw.tensor(x), pw.tensor(counts)
    shares = x / counts.astype(np.float32)
    assert_equal(tensor / (tensor > 50).sum(), x / np.float32(counts.sum()), atol=1e-9)
    assert_equal(tensor / (tensor > 50).sum(1, keepdims=True), shares, atol=1e-7)
    assert_equal(tensor.T * stored.T.astype(pw.float32), x.T * counts.T.astype(np.float32))
    found = pw.softmax(tensor / stored.astype(pw.float32), 1)
    assert_equal(found, np.exp(shares) / np.exp(shares).sum(1, keepdims=True), atol=1e-8)
