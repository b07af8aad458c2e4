"""Small inputs of the kinds that commonly break GPU tensor libraries."""

import numpy as np
import pytest
from support.compare import assert_equal, assert_same

import pyweb_tensor as pw


def f4(xp, data):
    return xp.asarray(data, dtype=xp.float32)


def i4(xp, data):
    return xp.asarray(data, dtype=xp.int32)


def u1(xp, data):
    return xp.asarray(data, dtype=xp.uint8)


def extremes_of_negations(xp):
    """NVIDIA's compiler can lose these signs: see `opaque_i32`."""
    a, b, c = (i4(xp, row) for row in ([-7, 2, 0, 1], [-9, -3, 5, 8], [0, -1, -6, 2]))
    return 100 * xp.maximum(a, abs(b)) + xp.minimum(xp.minimum(a, -c), b)


def sum_less_itself(xp):
    """A compiler that sees both operands may take this for zero: see `opaque`."""
    x = f4(xp, [xp.inf, xp.nan, 1]) + 1
    return x - x


def squares_by_row(xp):
    x = f4(xp, [[3], [4]])
    return (x * x).sum(1)


def views_of_views(xp):
    cube = xp.arange(12, dtype=xp.float32).reshape(2, 2, 3)
    return cube.transpose(2, 0, 1)[:, 0:2, 0:2].reshape(-1)


def many_small_products(xp):
    return (xp.ones((70_000, 2, 2), xp.float32) @ xp.ones((70_000, 2, 2), xp.float32)).min()


def empty_part(xp):
    return xp.concatenate([xp.ones((3, 1), xp.float32), xp.ones((3, 0), xp.float32)], 1)


CASES = {
    "tanh saturates": lambda xp: xp.tanh(f4(xp, [44, 60, -200, 1e-10])),
    "negative bases": lambda xp: f4(xp, [-3, -2, 0]) ** f4(xp, [2, 3, 0]),
    "remainder's sign": lambda xp: i4(xp, [-7, 7, 9]) % i4(xp, [3, -3, 3]),
    "quotients floor": lambda xp: i4(xp, [-7, 7, 9]) // i4(xp, [3, -3, 0]),
    "isnan": lambda xp: xp.isnan(f4(xp, [xp.nan, xp.inf, 0])),
    "max of NaN": lambda xp: f4(xp, [2, xp.nan, 9, xp.nan]).max(),
    "argmax of NaN": lambda xp: f4(xp, [2, xp.nan, 9, xp.nan]).argmax(),
    "max of -inf": lambda xp: f4(xp, [-xp.inf] * 3).max(),
    "infinite scalar": lambda xp: f4(xp, [3, -3]) * xp.inf,
    "extremes of negations": extremes_of_negations,
    "sum less itself": sum_less_itself,
    "largest scalar": lambda xp: xp.minimum(f4(xp, [1, xp.inf]), 3.4028235e38),
    "exact int sum": lambda xp: i4(xp, [16_777_217, 2, 2]).sum(),
    "mean of ints": lambda xp: i4(xp, [1, 2]).mean(),
    "bytes wrap": lambda xp: u1(xp, [1, 2, 255]) + u1(xp, [1, 1, 1]),
    "views of views": views_of_views,
    "many small products": many_small_products,
    "long arange": lambda xp: (xp.arange(65535 * 256 + 1, dtype=xp.int32) + 1).max(),
    "long constant": lambda xp: (xp.ones(2**25 + 1, dtype=xp.float32) + 1).min(),
    "more inputs than bindings": lambda xp: sum(f4(xp, [k, -k]) for k in range(20)),
    "more parts than bindings": lambda xp: xp.concatenate([f4(xp, [k]) for k in range(40)]),
    "sum over one element": squares_by_row,
    "sum over nothing": lambda xp: xp.ones((2, 0), dtype=xp.float32).sum(1),
    "empty part": empty_part,
    "first of many maxima": lambda xp: f4(xp, [0, 5] * 2000).argmax(),
    "long upload": pytest.param(
        lambda xp: (f4(xp, memoryview(bytes(4 * 2**25 + 4)).cast("f")) + 1).min(),
        marks=pytest.mark.large,
    ),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_agrees_with_numpy(case):
    with np.errstate(all="ignore"):
        expected = case(np)
    assert_same(case(pw), expected, rtol=2e-7)


WIDE_CASES = {
    "half mean": lambda xp: xp.full(100_000, 3, dtype=xp.float16).mean(),
    "half product": lambda xp: xp.asarray([1.5], xp.float16) * xp.asarray([2], xp.float16),
    "long integers": lambda xp: xp.asarray([2**40], xp.int64) - 1,
    "double precision": lambda xp: xp.asarray([1.0], xp.float64) + 1e-15 - 1.0,
}
INDEX_CASES = {
    "nothing is nonzero": lambda xp: xp.nonzero(xp.zeros(5, dtype=xp.bool))[0],
    "NaN sorts last": lambda xp: xp.argsort(f4(xp, [xp.nan, 1, xp.inf, 1, -xp.inf]), stable=True),
}


@pytest.mark.parametrize("case", WIDE_CASES.values(), ids=WIDE_CASES)
def test_other_dtypes_are_kept_and_exact(case):
    assert_equal(case(pw), case(np))


@pytest.mark.parametrize("case", INDEX_CASES.values(), ids=INDEX_CASES)
def test_indices_agree_with_numpy(case):
    assert_same(case(pw), case(np))
