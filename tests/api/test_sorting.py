"""Sorting, searching, sets and interpolation."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from support.compare import ALL_DTYPES, assert_equal, assert_same, counting, sample
from support.draws import REAL_DTYPES, agree, draw_array, draw_axis, is_cpu, seeds, some, tied

import pyweb_tensor as pw

SMALL_TILES = [(1,), (2,), (700, 3), (40, 4), (9, 113), (2, 768)]
LARGE_TILES = [(1100, 15), (1100, 16), (150, 113), (769,), (3, 1792), (1793,), (3840,), (3, 3841)]


def assert_sorts(x, axis=-1):
    found = pw.sort(pw.tensor(x), axis)
    assert found.dtype == x.dtype
    expected = np.sort(x, axis, stable=True)
    assert_equal(found, expected)
    if x.dtype != np.float16:  # Its NaNs pass through float32.
        assert found.numpy().tobytes() == expected.tobytes()
    assert_same(pw.argsort(pw.tensor(x), axis), np.argsort(x, axis, stable=True))


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_sorts_are_stable_and_keep_every_bit(dtype):
    # Merging differs only by the size of an element, so a dtype of each size has long rows.
    is_long = is_cpu() or dtype in ("float32", "float64", "complex128")
    assert_sorts(tied((2, 4001 if is_long else 201), dtype))


@pytest.mark.parametrize("shape", [*SMALL_TILES, *LARGE_TILES])
def test_rows_around_the_sizes_of_teams_and_tiles(shape):
    assert_sorts(tied(shape, "float32", pool=300))


def test_long_rows_in_any_state():
    x = sample((20001,))
    for row in (x, np.sort(x), np.sort(x)[::-1], np.zeros_like(x)):
        assert_sorts(row)


@given(st.data())
def test_any_axis(data):
    x = draw_array(data)
    assert_sorts(x, data.draw(some([None, *range(-x.ndim, x.ndim)], [0, None])))


@given(st.data())
def test_descending_is_stable_with_nan_last(data):
    x = draw_array(data, REAL_DTYPES, ["float32", "uint8"])
    order = np.argsort(-x if x.dtype.kind == "f" else ~x, stable=True)
    assert_same(pw.argsort(pw.tensor(x), descending=True), order)
    assert_equal(pw.sort(pw.tensor(x), descending=True), np.take_along_axis(x, order, -1))


def test_bfloat16_strides_and_subnormals():
    assert pw.sort(pw.tensor([3, -1, 2], pw.bfloat16)).tolist() == [-1, 2, 3]
    agree(lambda xp, x: xp.sort(x[::-2]), sample((9,)))
    assert_sorts(np.array([3e-45, -1e-45, 0, 1e-45], np.float32))


def test_a_sorted_copy_does_not_alias():
    x = pw.ones((3, 1))
    pw.sort(x)[0] = 5
    assert x.tolist() == [[1], [1], [1]]


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0)])
def test_empty(shape):
    x = np.zeros(shape, np.float32)
    agree(lambda xp, x: (xp.sort(x), xp.argsort(x), xp.lexsort([x, x]), xp.isin(x, [1])), x)
    agree(lambda xp, x: (*xp.unique(x, True, True, True), xp.unique(x, axis=0)), x)
    agree(lambda xp, x: (xp.searchsorted(x.ravel(), [1, 2]), xp.isin([1, 2], x)), x)


@given(st.data())
def test_partition_and_lexsort(data):
    x = draw_array(data)
    axis = data.draw(some(range(-x.ndim, x.ndim), [-1]))
    assert_equal(pw.partition(pw.tensor(x), 0, axis), np.sort(x, axis))
    assert_same(pw.argpartition(pw.tensor(x), [0, -1], axis), np.argsort(x, axis, stable=True))
    agree(lambda xp, *keys: xp.lexsort(keys, axis), x, tied(x.shape, "bool"), tied(x.shape, "int8"))


def test_sort_complex():
    agree(lambda xp, x: xp.sort_complex(x), sample((5,)))


@given(st.data(), st.sampled_from(["left", "right"]))
def test_searchsorted(data, side):
    x = draw_array(data, on_gpu=["float32", "int16", "uint64", "float64", "complex64"])
    table = np.sort(x.ravel()[::2])
    agree(lambda xp, table, x: xp.searchsorted(table, x, side), table, x)


def test_searchsorted_with_a_sorter_and_with_python_numbers():
    x = sample((9,))
    agree(lambda xp, x: xp.searchsorted(x, x, sorter=xp.argsort(x)), x)
    agree(lambda xp, x: xp.searchsorted(x, [0.1, 0.7], "right"), np.array([0.1, 0.7]))
    agree(lambda xp, x: xp.searchsorted(x, 300), np.array([1, 255], np.uint8))
    agree(lambda xp, x, v: xp.searchsorted(x, v), np.int32([2**25 - 1]), np.float32([2**25]))
    agree(lambda xp, x: xp.searchsorted(x, 2.0**24 + 1), np.int32([2**24, 2**24 + 1]))


@given(st.data(), st.booleans(), st.sampled_from([1, -1]))
def test_digitize(data, right, direction):
    x = draw_array(data, REAL_DTYPES)
    bins = np.sort(tied((5,), x.dtype, data.draw(seeds), specials=()))[::direction]
    agree(lambda xp, x, bins: xp.digitize(x, bins, right), x, bins)


@given(st.data(), st.booleans())
def test_unique(data, equal_nan):
    x = draw_array(data, specials=(np.nan, 0.0, -0.0), pool=4)
    agree(lambda xp, x: xp.unique(x, True, True, True, equal_nan=equal_nan), x)
    agree(lambda xp, x: xp.unique(x), x)


@given(st.data())
def test_unique_slices(data):
    x = draw_array(data, on_gpu=["uint8"], specials=(), pool=2)
    axis = draw_axis(data, x)
    agree(lambda xp, x: xp.unique(x, True, True, True, axis), x)


def test_unique_slices_with_nan_or_with_wide_keys():
    agree(lambda xp, x: xp.unique(x, axis=0), np.float32([[1, np.nan], [0, 2], [1, np.nan]]))
    if is_cpu():
        agree(lambda xp, x: xp.unique(x, axis=0), tied((70000, 2), "int32", pool=10**6))


def test_the_standards_unique_keeps_nans_apart():
    x = pw.tensor([2, np.nan, 2, np.nan])
    with counting() as change:
        found = pw.unique_all(x)
    assert change.host_fallbacks == 0
    for values in (found[0], pw.unique_values(x), pw.unique_inverse(x).values):
        assert_same(values, [2, np.nan, np.nan])
    assert found.indices.tolist() == [0, 1, 3]
    assert found.inverse_indices.tolist() == [0, 1, 0, 2]
    assert found.counts.tolist() == pw.unique_counts(x).counts.tolist() == [2, 1, 1]


@given(st.data(), st.booleans())
def test_isin(data, invert):
    x = draw_array(data)
    agree(lambda xp, x, y: xp.isin(x, y, invert=invert), x, x.ravel()[:3])


def test_isin_is_exact_between_dtypes():
    big, signed = np.uint64([2**63 - 1, 2**64 - 1, 0, 5]), np.int64([2**63 - 2, -1, 5, 2**63 - 1])
    assert pw.isin(pw.tensor(big), signed).tolist() == [True, False, False, True]
    assert pw.isin(pw.tensor(signed), big).tolist() == [False, False, True, True]
    assert pw.isin(pw.tensor([2**24, 2**24 + 1]), [2.0**24 + 1]).tolist() == [False, True]
    assert pw.isin(pw.tensor(np.array([0.1, 0.2])), [0.1]).tolist() == [True, False]


@given(st.data())
def test_set_operations(data):
    x = draw_array(data, specials=(0.0,))
    y = np.concatenate([x.ravel()[:3], sample((2,), x.dtype)])
    agree(lambda xp, x, y: (xp.union1d(x, y), xp.setdiff1d(x, y), xp.setxor1d(x, y)), x, y)
    agree(lambda xp, x, y: xp.intersect1d(x, y, return_indices=True), x, y)


@given(st.data())
def test_interp(data):
    dtype = data.draw(some(["float32", "float64", "complex64", "complex128"], ["float32"]))
    heights = sample((6,), dtype, data.draw(seeds))
    knots = np.array([-1.5, -1, 0, 0, 0.5, 1.25], heights.real.dtype)
    x = tied((4, 7), knots.dtype, data.draw(seeds), (np.nan, np.inf, -np.inf, *knots))
    options = data.draw(st.sampled_from([{}, {"left": 3, "right": -0.1}, {"period": -3.25}]))
    if "period" in options:
        knots[3] = 0.25
    agree(lambda xp, *all: xp.interp(*all, **options), x, knots, heights, tolerance=2e-5)


def test_interp_of_timestamps_infinities_and_scalars():
    times = np.int64([0, 4, 8, 20]) + 10**15
    agree(lambda xp, t: xp.interp(t + 1, t, [0, 1, np.inf, np.inf]), times)
    agree(lambda xp, x: xp.interp(2.5, x, [3, 2, 0]), np.int8([1, 2, 3]))
    agree(lambda xp, x: xp.interp(x, [1.0], [7.0], left=0), np.float32([0, 1, 2]))


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (pw.ShapeError, lambda x: pw.sort(x, 1)),
        (pw.ShapeError, lambda x: pw.sort(x[0])),
        (ValueError, lambda x: pw.sort(x, kind="bubble")),
        (ValueError, lambda x: pw.argsort(x, order="name")),
        (ValueError, lambda x: pw.partition(x, 3)),
        (TypeError, lambda x: pw.lexsort([])),
        (pw.ShapeError, lambda x: pw.lexsort([x, x[1:]])),
        (ValueError, lambda x: pw.searchsorted(x, 1, "middle")),
        (pw.ShapeError, lambda x: pw.searchsorted(x[None], 1)),
        (pw.ShapeError, lambda x: pw.searchsorted(x, 1, sorter=[0])),
        (IndexError, lambda x: pw.searchsorted(x, 1, sorter=[0, 1, 3])),
        (ValueError, lambda x: pw.digitize(x, x).numpy()),
        (pw.DTypeError, lambda x: pw.digitize([1j], x)),
        (pw.ShapeError, lambda x: pw.interp(x, x, x[1:])),
        (ValueError, lambda x: pw.interp(x, x, x, period=0)),
    ],
)
def test_errors(error, call):
    with pytest.raises(error):
        call(pw.tensor([1.0, 3.0, 2.0]))
