"""Counting in bins, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.compare import assert_equal, assert_same, counting, resident, sample, small_ints

import pyweb_tensor as pw

TENTHS = [n / 10 for n in range(-12, 13)]
BINS = st.integers(1, 12) | st.lists(
    st.sampled_from([*TENTHS, -np.inf, np.inf, 300, -1e30]), min_size=2, max_size=5, unique=True
).map(sorted)
RANGES = st.sampled_from([None, (-1, 1), (-0.3, 0.7), (0, 0), (0, 300)])


def values(seed, dtype, size=60):
    """Many of them on an edge, or a rounding error away."""
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.choice(TENTHS, size).astype(dtype)
    return rng.integers(-3, 4, size).astype(dtype)


def assert_close(tensor, expected):
    assert tensor.shape == expected.shape
    np.testing.assert_allclose(tensor.numpy(), expected, rtol=2e-6, atol=1e-7)


def test_counts_are_exact():
    is_cpu = pw.default_device().kind == "cpu"
    dtypes = ["float32", "int32", *(["float64", "uint8", "int64", "uint32"] if is_cpu else [])]

    @settings(max_examples=200 if is_cpu else 20)
    @given(st.integers(0, 99), st.sampled_from(dtypes), BINS, RANGES, st.booleans())
    def run(seed, dtype, bins, limits, is_weighted):
        x, weights = values(seed, dtype), small_ints(60) if is_weighted else None
        counts, edges = np.histogram(x, bins, limits, weights=weights)
        ours = pw.histogram(resident(x), bins, limits, weights=weights)
        assert_same(ours[0], counts)
        assert_close(ours[1], edges)

    run()


def test_points_in_a_plane():
    @settings(max_examples=80 if pw.default_device().kind == "cpu" else 5)
    @given(st.integers(0, 99), st.tuples(BINS, BINS), st.tuples(RANGES, RANGES))
    def run(seed, bins, limits):
        x, y = values(seed, "float32"), values(seed + 1, "float32")
        expected = np.histogram2d(x, y, bins, limits)
        ours = pw.histogram2d(resident(x), y, bins, limits)
        for result, wanted in zip(ours, expected, strict=True):
            assert_close(result, wanted)

    run()


def test_densities():
    points, weights = sample((200, 3)), abs(sample(200, seed=1))
    for bins in (4, [-1, 0, 0.5, 3]):
        expected = np.histogram(points, bins, density=True)[0]
        assert_close(pw.histogram(points, bins, density=True)[0], expected)
    expected = np.histogramdd(points, (2, 3, 4), density=True, weights=weights)[0]
    assert_close(pw.histogramdd(points, (2, 3, 4), density=True, weights=weights)[0], expected)


@pytest.mark.parametrize("rule", ["auto", "doane", "fd", "rice", "scott", "sqrt", "sturges"])
def test_rules_for_the_number_of_bins(rule):
    cases = [(sample(500) ** 3, None), (sample(500), (-1, 2)), (np.ones(4, np.float32), None)]
    cases += [(sample(size, seed=size), None) for size in (0, 1, 8, 16, 27, 64, 100, 1000)]
    cases += [(values(0, "int32", 500), None)]
    for x, limits in cases if pw.default_device().kind == "cpu" else cases[:1]:
        expected = np.histogram_bin_edges(x, rule, limits)
        assert_close(pw.histogram_bin_edges(x, rule, limits), expected)


def test_known_edges_need_no_read_and_leave_out_nan():
    x = np.array([np.nan, -np.inf, -0.0, 0.5, 1, np.inf], np.float32)
    tensor = resident(x)
    with counting() as change:
        ranged, listed = pw.histogram(tensor, 2, (0, 1)), pw.histogram(tensor, [0, 1, np.inf])
    assert change.readbacks == 0
    assert (ranged[0].tolist(), listed[0].tolist()) == ([1, 2], [2, 2])
    assert pw.histogram(tensor, pw.linspace(0, 1, 3))[0].tolist() == [1, 2]
    with pytest.raises(ValueError, match="not finite"):
        pw.histogram(tensor)


@pytest.mark.parametrize("size, minlength", [(0, 0), (0, 3), (500, 0), (500, 400)])
def test_bincount(size, minlength):
    x, weights = sample(size, "uint8"), small_ints(size)
    assert_same(pw.bincount(resident(x), minlength=minlength), np.bincount(x, minlength=minlength))
    assert_equal(pw.bincount(x, weights, minlength), np.bincount(x, weights, minlength).astype("f"))


@pytest.mark.parametrize(
    "function, error",
    [
        (lambda: pw.bincount([1, -1]), ValueError),
        (lambda: pw.bincount([0.5]), pw.DTypeError),
        (lambda: pw.bincount([[1]]), pw.ShapeError),
        (lambda: pw.bincount([1], [1, 2]), pw.ShapeError),
        (lambda: pw.histogram([1], 0), ValueError),
        (lambda: pw.histogram([1], [2, 1]), ValueError),
        (lambda: pw.histogram([1], "stones"), ValueError),
        (lambda: pw.histogram([1], "auto", weights=[1]), TypeError),
        (lambda: pw.histogram([1j]), pw.DTypeError),
        (lambda: pw.histogram2d([1, 2], [1]), pw.ShapeError),
    ],
)
def test_bad_arguments(function, error):
    with pytest.raises(error):
        function()
