"""Repeated positions: sums are accurate and the same in any order, and the last write stays."""

import math

import numpy as np
import pytest

import pyweb_tensor as pw


def added_at(base, indices, values):
    x = pw.tensor(base)
    pw.add.at(x, pw.tensor(indices), pw.tensor(values))
    return x.numpy()


@pytest.mark.parametrize("row", [(), (3,), (20,)])
def test_each_bin_is_accurate_at_its_own_scale(row):
    rng = np.random.default_rng(0)
    indices = rng.choice([0, 1, 2, 3, 1025, 2049], 3000).astype(np.int32)
    scales = 10.0 ** rng.uniform(-30, 30, (2050, *row))
    values = (rng.lognormal(0, 4, (3000, *row)) * scales[indices] * 1e-3).astype(np.float32)
    values[indices == 2] *= -1
    expected = np.zeros(scales.shape)
    np.add.at(expected, indices, values)
    found = added_at(np.zeros(scales.shape, np.float32), indices, values)
    np.testing.assert_allclose(found, expected, rtol=5e-7)


def test_small_values_beside_a_large_one_are_kept():
    values = np.float32([1, *[1e-9] * 50_000])
    [total] = added_at(np.zeros(1, np.float32), np.zeros(len(values), np.int32), values)
    assert total == pytest.approx(math.fsum(values), rel=3e-7)


def special_triples(copies):
    specials = np.float32([np.inf, -np.inf, np.nan, 0.0, -0.0, 1.5, -1.5, 3e38])
    return (np.tile(x.ravel(), copies) for x in np.meshgrid(specials[:7], specials, specials))


@pytest.mark.parametrize("copies", [1, 2], ids=["few", "many"])
@pytest.mark.parametrize("name", ["maximum", "minimum"])
def test_extremes_keep_nans_and_infinities(name, copies):
    base, first, second = special_triples(copies)
    x, combine = pw.tensor(np.append(base, np.float32(7))), getattr(np, name)
    indices = np.tile(np.arange(base.size, dtype=np.int32), 2)
    getattr(pw, name).at(x, pw.tensor(indices), pw.tensor(np.concatenate([first, second])))
    np.testing.assert_array_equal(x.numpy(), [*combine(base, combine(first, second)), 7])


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize("count", [1, 1022, 1025])
def test_rows_of_any_dtype_and_count(dtype, count):
    rng = np.random.default_rng(0)
    indices = rng.geometric(0.3, count).astype(np.int32) % 20
    base, values = (rng.integers(-9, 9, (n, 11)).astype(dtype) for n in (20, count))
    before = pw.stats().dispatches
    found = added_at(base, indices, values)
    if pw.default_device().kind == "webgpu" and count < 1025:
        assert pw.stats().dispatches - before <= 2
    np.add.at(base, indices, values)
    np.testing.assert_array_equal(found, base)


@pytest.mark.parametrize("copies", [1, 2], ids=["few", "many"])
def test_infinities_nans_and_zeros_add_as_in_numpy(copies):
    base, first, second = special_triples(copies)
    indices = np.tile(np.arange(base.size, dtype=np.int32), 2)
    found = added_at(base, indices, np.concatenate([first, second]))
    with np.errstate(all="ignore"):
        expected = base + (first + second)
    is_sure = ~((first == 3e38) & (second == 3e38) & (base == -np.inf))  # It depends on the order.
    np.testing.assert_array_equal(found[is_sure], expected[is_sure])
    np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_wide_integers_carry_and_wrap(dtype):
    rng = np.random.default_rng(0)
    base, values = (rng.integers(0, 2**64, (n, 2), np.uint64).view(dtype) for n in (1500, 5000))
    indices = rng.choice([0, 7, 1031, -1], len(values)).astype(np.int32)
    found = added_at(base, indices, values)
    np.add.at(base, indices, values)
    np.testing.assert_array_equal(found, base)


def test_a_gpu_adds_floats_in_any_order_to_the_same_bits_without_sorting():
    rng = np.random.default_rng(0)
    indices, values = rng.integers(0, 50, 20_000, np.int32), rng.standard_normal(20_000, np.float32)
    before = pw.stats().dispatches
    found = added_at(np.zeros(50, np.float32), indices, values)
    if pw.default_device().kind == "webgpu":
        assert pw.stats().dispatches - before <= 7
    backwards = added_at(np.zeros(50, np.float32), indices[::-1], values[::-1])
    np.testing.assert_array_equal(found, backwards)


@pytest.mark.parametrize("dtype", ["float32", "int64", "complex128"])
@pytest.mark.parametrize("shape", [(300,), (300, 3), (5000,)])
def test_the_last_write_to_a_position_stays(shape, dtype):
    rng = np.random.default_rng(0)
    base, indices = rng.integers(-9, 0, shape).astype(dtype), rng.integers(0, 280, 600, np.int32)
    values = rng.integers(0, 999, (600, *shape[1:])).astype(dtype)
    x = pw.tensor(base)
    x[pw.tensor(indices)] = pw.tensor(values)
    base[indices] = values
    np.testing.assert_array_equal(x.numpy(), base)
