"""Keeping only the first few of a sort, and merging long runs."""

import numpy as np
import pytest

import pyweb_tensor as pw
from pyweb_tensor._src.graph.functions.sorting import argsort
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import wrap


def first_few(x, count):
    return wrap(argsort(node(x), count=count))


@pytest.mark.parametrize(
    ("shape", "count", "dtype"),
    [
        ((70, 9), 3, "float32"),
        ((3, 2, 700), 512, "float32"),
        ((2, 1795), 7, "float32"),
        ((2, 9000), 512, "int32"),
        ((2, 3000), 513, "int32"),
        ((2600,), 40, "float64"),
        ((5,), 9, "float32"),
        ((4, 5), 0, "float32"),
    ],
)
def test_the_first_few_are_those_of_a_stable_sort(shape, count, dtype):
    x = np.random.default_rng(0).integers(-300, 300, shape).astype(dtype)
    if x.dtype.kind == "f":
        x.flat[::5] = np.nan
    expected = np.argsort(x, kind="stable")[..., :count]
    np.testing.assert_array_equal(first_few(x, count).numpy(), expected)


def test_the_first_few_of_each_sample():
    x = np.random.default_rng(0).permutation(60).reshape(6, 10).astype(np.float32)
    found = pw.vmap(lambda row: first_few(row, 2))(pw.tensor(x))
    np.testing.assert_array_equal(found.numpy(), np.argsort(x)[:, :2])


def test_a_few_of_a_long_row_take_no_merges():
    x = pw.tensor(np.random.default_rng(0).standard_normal(30_000, np.float32))
    before = pw.stats().dispatches
    pw.eval(first_few(x, 10))
    assert pw.stats().dispatches - before <= 3
