"""The transforms on every device, against NumPy. tests/training has the rest of their tests."""

import numpy as np
from support.compare import assert_equal, resident, small_ints

import pyweb_tensor as pw


def test_per_sample_and_summed_gradients():
    w, x = small_ints((4, 5)), small_ints((6, 4), 1)

    def loss(w, x):
        return ((x @ w) ** 2).sum()

    expected = 2 * x[:, :, None] * (x @ w)[:, None]
    assert_equal(pw.jit(pw.vmap(pw.grad(loss), (None, 0)))(w, x), expected)
    mapped = pw.vmap(pw.checkpoint(loss), (None, 0))
    assert_equal(pw.grad(lambda w: mapped(w, x).sum())(w), expected.sum(0))


def test_each_sample_has_its_own_indices():
    x, at = small_ints((3, 5)), np.int32([[0, 4], [2, 2], [3, 1]])

    def function(xp, x, at):
        y = xp.sort(x)
        y[at] = x[at] * 2
        return y.cumsum()

    expected = np.stack([function(np, *each) for each in zip(x, at, strict=True)])
    assert_equal(pw.vmap(lambda x, at: function(pw, x, at))(x, resident(at)), expected)


def test_the_hessian_of_a_quadratic_form():
    a = small_ints((4, 4))
    assert_equal(pw.hessian(lambda x: x @ pw.tensor(a) @ x)(a[0]), a + a.T)


def test_a_long_unrolled_function():
    """Freeing its traced graph by recursion would overflow Pyodide's stack."""

    def function(x):
        for _ in range(2000):
            x = x + 1
        return x.sum()

    ones = np.ones((2, 2, 2), np.float32)
    assert_equal(pw.vmap(pw.vmap(pw.grad(pw.checkpoint(function))))(ones), ones)
