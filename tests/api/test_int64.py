"""int64 and uint64 equal NumPy's bit for bit."""

import operator

import numpy as np
import pytest
from support.compare import assert_equal, sample
from support.wide import assert_bits, integer_edges, integer_pairs, integers

import pyweb_tensor as pw

COUNT = 4000
pytestmark = pytest.mark.parametrize("dtype", ["int64", "uint64"])


def counts(xp, b):
    """Any beyond 63 acts as 64, but NumPy for wasm32 looks at only their low 32 bits."""
    return np.minimum(b.view(np.uint64), 64).astype(b.dtype) if xp is np else b


FORMULAS = {
    "ring": lambda _, a, b: (a + b) * (a - b) + -a,
    "bits": lambda _, a, b: (a & b) + (a | ~b) + (a ^ b),
    "floor_divide": lambda _, a, b: a // b,
    "remainder": lambda _, a, b: a % b,
    "fmod": lambda xp, a, b: xp.fmod(a, b),
    "extremes": lambda xp, a, b: xp.maximum(a, b) * 3 + xp.minimum(abs(a), b),
    "order": lambda _, a, b: (a < b) ^ (a + 1 >= b) ^ (a == b) ^ (a != -b),
    "shifts": lambda _, a, b: (a << (b & 127)) + (a >> (b & 127)),
    "huge shifts": lambda xp, a, b: (a << counts(xp, b)) + (a >> counts(xp, b)),
    "power": lambda xp, a, b: a ** xp.maximum(b, 0),
    "scalars": lambda _, a, b: a * 6364136223846793005 + b // 10**10 - 2**62,
}


@pytest.mark.parametrize("name", FORMULAS)
def test_elementwise(name, dtype):
    assert_bits(FORMULAS[name], *integer_pairs(COUNT, dtype))


@pytest.mark.parametrize("target", ["float32", "float64"])
def test_conversion_to_floats_rounds_to_nearest_even(target, dtype):
    values = np.concatenate([integer_edges(dtype), integers(COUNT, dtype)])
    assert_bits(lambda _, a: a.astype(target), values)


def test_comparison_with_a_signed_type_is_exact(dtype):
    a, b = integer_pairs(100, dtype)
    for compare in (operator.lt, operator.eq):
        assert_bits(lambda _, a, b, compare=compare: compare(a, b), a, b.view("int64"))


def test_long_reductions_carry_between_words(dtype):
    values = sample(70001, dtype)
    tensor = pw.tensor(values)
    assert_equal(tensor.sum(), values.sum())
    assert_equal((tensor | 1).prod(), (values | 1).prod())
    assert tensor.argmin().item() == values.argmin()


def test_python_ints_arrive_and_leave_exactly(dtype):
    info = np.iinfo(dtype)
    values = [info.min, 2**53 + 1, info.max]
    assert (pw.tensor(values, dtype) + 0).tolist() == values
    assert pw.full(2, info.max, dtype).tolist() == [info.max] * 2
    assert pw.arange(2**60, 2**60 + 3, dtype=dtype).tolist() == [2**60, 2**60 + 1, 2**60 + 2]
    with pytest.raises(OverflowError, match="out of bounds"):
        pw.tensor(values, dtype) + (info.max + 1)
