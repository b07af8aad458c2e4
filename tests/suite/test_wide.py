"""A sample of the emulated and packed dtypes, for every shader compiler."""

import numpy as np
import pytest
from support.compare import assert_equal, resident, sample
from support.wide import (
    assert_accurate_product,
    assert_bits,
    badly_scaled,
    float_pairs,
    floats,
    integer_pairs,
    words,
)

import pyweb_tensor as pw


def test_float64_arithmetic_is_exact():
    assert_bits(lambda xp, a, b: xp.sqrt(abs(a * b)) - a / b + a // b, *float_pairs(100))
    assert_bits(lambda _, a, b: a + b, *float_pairs(1000))


def test_float64_functions():
    x = np.abs(floats(300, exponents=(-20, 0)))
    assert_bits(lambda xp, x: xp.exp(x) + xp.sin(x) - xp.log(x), x, ulps=4)


def test_int64_arithmetic_is_exact():
    assert_bits(lambda _, a, b: a * b + a // b - (a >> (b & 63)), *integer_pairs(100, "int64"))


@pytest.mark.parametrize("dtype", ["int64", "float64", "complex128"])
def test_wide_products(dtype):
    a, b = sample((9, 600), dtype), sample((600, 3), dtype, seed=1)
    assert_equal(pw.tensor(a) @ pw.tensor(b), a @ b, atol=1e-12)


@pytest.mark.slow
def test_products_that_are_large_enough_for_tiles():
    a, b = words(45 * 1001).reshape(45, 1001), words(1001 * 47, seed=1).reshape(1001, 47)
    assert_equal(pw.tensor(a) @ pw.tensor(b), a @ b)
    a, b = badly_scaled(45, 1001, 47)
    assert_accurate_product(pw.tensor(a) @ pw.tensor(b), a, b)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "float16"])
def test_strided_writes_to_packed_elements(dtype):
    values = sample(301, dtype)
    tensor = resident(values)
    for x in (tensor, values):
        x[1::3] = x[2::3] * x[:-1:3]
    assert_equal(tensor, values)


def test_float16_rounds_after_each_op():
    every = np.arange(2**16).astype(np.uint16).view(np.float16)
    others = np.random.default_rng(0).permutation(every)
    assert_bits(lambda _, a: a.astype("float32"), every)
    assert_bits(lambda _, a, b: a * b + a / b - b, every, others)


def test_large_uint32_values_round_once():
    values = np.arange(2**32 - 600, 2**32, dtype=np.uint64).astype(np.uint32)
    assert_bits(lambda _, a: a.astype("float32"), values)


def test_conversions_round_as_numpy_does():
    def convert(_, x):
        return x.astype("float16").astype("float64") + x.astype("int64").astype("float32")

    assert_bits(convert, floats(500, exponents=(-28, 40)))
