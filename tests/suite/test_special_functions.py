"""`erf`, `erfc` and `log_softmax`, against the C library and the textbook formula."""

import math

import numpy as np
import pytest

import pyweb_tensor as pw

ENDS = [0.0, -0.0, 0.5, -0.5, 1e-30, 1e30, -1e30, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("name", ["erf", "erfc"])
def test_the_error_functions_are_accurate_in_float32(name):
    x = np.float32([*np.linspace(-9, 9, 2001), *ENDS])
    exact = np.array([getattr(math, name)(v) for v in x.tolist()])
    np.testing.assert_allclose(getattr(pw, name)(x).numpy(), exact, rtol=1e-6)


def test_a_kernel_has_the_same_error_functions():
    x = pw.linspace(-4, 4, 101)
    found = pw.vectorize(lambda v: (math.erf(v), math.erfc(v), pw.erfc(v)))(x)
    expected = pw.erf(x), pw.erfc(x), pw.erfc(x)
    np.testing.assert_allclose([y.numpy() for y in found], [y.numpy() for y in expected], 1e-6)


def test_log_softmax_neither_overflows_nor_underflows():
    x = [[1000.0, 0.0, -np.inf], [0.0, 0.0, 0.0]]
    expected = [[0, -1000, -np.inf], [-math.log(3)] * 3]
    np.testing.assert_allclose(pw.log_softmax(x).numpy(), expected, rtol=1e-6)
    assert pw.log_softmax(pw.zeros((2, 0))).shape == (2, 0)


@pytest.mark.parametrize("name", ["erf", "erfc", "log_softmax"])
def test_integers_become_floats_and_complex_numbers_are_refused(name):
    assert getattr(pw, name)([1, 2]).dtype == pw.float32
    with pytest.raises(pw.DTypeError, match=f"{name} is not defined for complex64"):
        getattr(pw, name)([1j])
