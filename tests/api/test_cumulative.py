"""Scans, and accumulation at indices."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as arrays
from support.compare import (
    ALL_DTYPES,
    assert_equal,
    assert_same,
    check,
    resident,
    sample,
    small_ints,
)

import pyweb_tensor as pw
from pyweb_tensor._src.graph.functions import scans, scatter
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.tensor import advanced_indexing
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import wrap

UFUNCS = {ops.ADD: np.add, ops.MULTIPLY: np.multiply, ops.MAXIMUM: np.maximum}
UFUNCS |= {ops.MINIMUM: np.minimum}


def exact(shape, dtype, combine=ops.ADD):
    """Values that combine without rounding in any order."""
    if np.dtype(dtype).kind not in "fc":
        return sample(shape, dtype) | np.array(combine is ops.MULTIPLY, dtype)
    x = small_ints(shape)
    x = np.where(x < 0, -1, 1) if combine is ops.MULTIPLY else x
    return (x * 1j if np.dtype(dtype).kind == "c" else x).astype(dtype)


@pytest.mark.parametrize(
    "shape",
    [(2,), (16,), (3840,), (3841,), (20_000,), (700, 3), (9, 100), (3, 4000), (2, 2500, 3), (0, 3)],
)
def test_sums_across_the_boundaries_of_pieces(shape):
    x = sample(shape, "int32")
    for axis in range(len(shape)):
        assert_equal(pw.cumsum(x, axis, pw.int32), x.cumsum(axis, np.int32))
        assert_equal(pw.cumsum(x, axis), x.cumsum(axis, np.int64))


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_sums_and_products_of_every_dtype(dtype):
    x, y = exact((2, 4000), dtype), exact((70, 3), dtype, ops.MULTIPLY)
    assert_equal(pw.cumsum(x, -1, dtype), x.cumsum(-1, dtype))
    assert_equal(pw.cumprod(y, 0, dtype), y.cumprod(0, dtype))


def test_scans_of_views_of_stored_data():
    x = small_ints((4, 6))
    tensor = resident(x)
    for view in (lambda a: a.reshape(3, 8), lambda a: a[1:], lambda a: a[:2], lambda a: a[::-1]):
        assert_equal(view(tensor).cumsum(1), view(x).cumsum(1))


@pytest.mark.filterwarnings("ignore:.*is slow")
def test_a_scan_of_three_levels():
    x = exact(768 * 770, "complex128")
    assert_equal(pw.cumsum(x), x.cumsum())


@pytest.mark.parametrize("combine", [ops.MAXIMUM, ops.MINIMUM], ids=str)
@pytest.mark.parametrize("dtype", ["int16", "float32", "uint64"])
def test_running_extremes(combine, dtype):
    x = sample(4000, dtype)
    x[3000] = np.nan if dtype == "float32" else 0
    assert_equal(wrap(scans.scan(combine, node(x), 0)), UFUNCS[combine].accumulate(x))


@settings(max_examples=25)
@given(
    arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4),
    st.sampled_from(["cumsum", "cumprod", "nancumsum", "nancumprod"]),
    st.sampled_from([None, 0, -1]),
)
def test_any_shape(shape, name, axis):
    x = np.asarray(small_ints(shape))
    check(lambda xp, a: getattr(xp, name)(a.T, axis), np.where(x == 3, np.nan, x), rtol=1e-6)


def test_the_standards_forms():
    x = small_ints((3, 4))
    for name in ("cumulative_sum", "cumulative_prod"):
        check(lambda xp, a, f=name: getattr(xp, f)(a, axis=1, include_initial=True), x)
        check(lambda xp, a, f=name: getattr(xp, f)(a[0, :0], include_initial=True), x)
        with pytest.raises(pw.ShapeError, match="pass axis"):
            getattr(pw, name)(x)


def test_small_types_widen_and_long_sums_keep_their_accuracy():
    assert_same(pw.cumsum(np.full(3, 200, np.uint8)), np.array([200, 400, 600], np.uint64))
    assert_equal(pw.cumsum([True, True]), np.int64([1, 2]))
    assert pw.cumsum(pw.ones(1024, pw.bfloat16))[-1].item() == 1024
    x = np.full(100_000, 0.1, np.float32)
    assert_same(pw.cumsum(x), x.cumsum(dtype=np.float64), rtol=2e-6)
    out = pw.zeros(2, pw.int64)
    assert pw.cumsum(pw.full(2, 2**30), out=out) is out
    assert out.tolist() == [2**30, 2**31]


def check_at(combine, x, key, values):
    tensor = pw.tensor(x)
    advanced_indexing.accumulate(combine, tensor, key, node(values))
    with np.errstate(all="ignore"):
        UFUNCS[combine].at(x, key, values)
    assert_equal(tensor, x)


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_adding_at_repeated_indices(dtype):
    indices = np.random.default_rng(0).geometric(0.3, 600).astype(np.int32) - 3
    check_at(ops.ADD, exact(40, dtype), indices, exact(600, dtype))


@pytest.mark.parametrize("combine", [ops.MULTIPLY, ops.MAXIMUM, ops.MINIMUM], ids=str)
@pytest.mark.parametrize("dtype", ["int32", "uint8", "float32"])
def test_other_ops_at_repeated_indices(combine, dtype):
    indices = np.random.default_rng(0).integers(0, 40, 600).astype(np.int32)
    check_at(combine, exact(40, dtype, combine), indices, exact(600, dtype, combine))


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_crowded_and_colliding_bins(dtype):
    indices = np.random.default_rng(0).choice([5, 5, 5, 2053, 4101, 0], 20_000).astype(np.int32)
    check_at(ops.ADD, np.zeros(5000, dtype), indices, np.ones((), dtype))
    check_at(ops.ADD, exact((4, 3), dtype), ([1, 1, 3], slice(None, 2)), exact(2, dtype))
    check_at(ops.ADD, exact((4, 3), dtype), 1, exact(3, dtype))


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_adding_whole_rows(dtype):
    indices = np.random.default_rng(0).geometric(0.3, (2, 150)).astype(np.int32) - 3
    check_at(ops.ADD, exact((40, 2, 3), dtype), indices, exact((2, 150, 2, 3), dtype))
    check_at(ops.ADD, exact((2, 40, 3), dtype), (slice(None), indices[0]), exact(3, dtype))


@pytest.mark.parametrize("shape", [(700,), (90, 7), (3, 300)])
def test_arrays_too_large_to_bind_go_in_pieces(shape, monkeypatch):
    monkeypatch.setattr(scans, "chunk_bytes", lambda *_: 1024)
    monkeypatch.setattr(scatter, "chunk_bytes", lambda *_: 1024)
    x = small_ints(shape)
    for axis in range(len(shape)):
        assert_equal(pw.cumsum(x, axis), x.cumsum(axis))
    assert_same(pw.flatnonzero(resident(x)), np.flatnonzero(x))
    indices = np.random.default_rng(0).integers(0, len(x), len(x) // 2 + 1).astype(np.int32)
    check_at(ops.ADD, x, indices, small_ints((len(indices), *shape[1:]), 1))
