"""Long float64 formulas, which small arrays run as a loop."""

import numpy as np
import pytest

import pyweb_tensor as pw


def series(xp, x, terms):
    total, count = x, (x > 0.5).astype("int8")
    for k in range(terms):
        total = xp.where(total > k, total - x, total * x + 1 / (k + 2))
        count = count + (total < 1).astype("int8") * 100
    return total, count, total.astype("float32")


@pytest.mark.parametrize("size", [1, 77, 2**15 + 1])
def test_a_series_has_the_bits_of_numpy(size):
    x = np.random.default_rng(0).uniform(-1, 2, size)
    x[1:3] = [np.nan, np.inf][: size - 1]
    found = series(pw, pw.tensor(x), 6)
    pw.eval(found)
    with np.errstate(all="ignore"):
        for tensor, expected in zip(found, series(np, x, 6), strict=True):
            np.testing.assert_array_equal(tensor.numpy(), expected, strict=True)


def test_a_shader_has_each_emulated_op_once():
    x = total = pw.tensor(np.linspace(0, 1, 50))
    for k in range(20):
        total = total * x + k
    assert pw.explain(total).count("= mul_f64(") <= 2
