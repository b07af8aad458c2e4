"""Selecting by a mask inside a jitted function."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyweb_tensor as pw
import pyweb_tensor.numpy as pnp
from pyweb_tensor import torch

UPDATES = [
    "u[m] *= 2",
    "u[m] += k",
    "u[m] = xp.sqrt(u[m]) + 1 / u[m]",
    "u[u < k] = -u[u < k] ** 2",
    "u[~m] = xp.maximum(u[~m], v[~m]) * v[0, 0]",
    "u[m] = xp.where(v[m] > 0, u[m], 7).clip(0, 0.5)",
    "u[m[:, 0]] -= v[0]",
    "u[m[:, 0]] *= v[:, 1][m[:, 0]][:, None]",
    "u[m[:, 0], 1] /= 4",
    "u[:, m[0]] += v[:, m[0]] + v[:, :1]",
    "u.T[m.T] *= v.T[m.T]",
    "a = u[m]; u[...] = 0; a += 1; u[m] = a",
    "u += v[m].sum() + v[v > -2].mean()",
]
READS = [
    "u[m] -= u[m].max()",
    "u[m] = u[m][::-1]",
    "u[m] = xp.cumsum(u[m])",
    "u[m] += len(u[m])",
    "u[m] *= xp.arange(u[m].size)",
    "u[m] = v[m[::-1]]",
    "a = u[m] * 2; a[0] = 5; u[m] = a",
]


def check(statement, xp, convert, transform=pw.jit):
    scope = {}
    exec(f"def update(xp, u, v, k):\n m = u > 0\n {statement}", scope)
    jitted = transform(lambda *args: scope["update"](xp, *args))
    for seed in range(4):
        u, v = np.random.default_rng(seed).uniform(-1, 1, (2, 4, 3)).astype("f")
        ours = convert(u.copy())
        jitted(ours, convert(v), 0.1 + seed / 8)
        scope["update"](np, u, v, 0.1 + seed / 8)
        assert_allclose(ours.numpy(), u, 1e-5, 1e-6)
    return jitted


@pytest.mark.parametrize("statement", UPDATES)
@pytest.mark.parametrize("xp", [pw, pnp, torch], ids=["pw", "numpy", "torch"])
def test_a_masked_update_is_replayed(statement, xp):
    assert check(statement, xp, torch.tensor if xp is torch else xp.array).replays == 2


@pytest.mark.parametrize("statement", READS)
def test_any_other_use_reads_the_mask(statement):
    def fallbacks(transform):
        before = pw.stats().host_fallbacks
        check(statement, pw, pw.array, transform)
        return pw.stats().host_fallbacks - before

    with pytest.warns(RuntimeWarning, match="runs without jit"):
        assert fallbacks(pw.jit) <= fallbacks(lambda f: f)


def test_elements_that_are_left_out_get_no_gradient():
    def loss(u, w):
        u = u.copy()
        u[u > 0] = w * pw.sqrt(u[u > 0])
        return u.sum()

    plain = pw.grad(loss, (0, 1))
    jitted = pw.jit(plain)
    for u in ([4.0, -1.0, 0.0], [-4.0, -1.0, 0.0], [-4.0, 1.0, 9.0]):
        args = pw.tensor(u), pw.tensor(2.0)
        for ours, expected in zip(jitted(*args), plain(*args), strict=True):
            assert_allclose(ours.numpy(), expected.numpy(), 1e-6)
    assert jitted.replays == 1


def test_a_masked_update_can_be_batched():
    def double(u):
        u = u.copy()
        u[u > 1] *= 2
        return u

    assert pw.vmap(double)(pw.arange(4).reshape(2, 2)).tolist() == [[0, 1], [4, 6]]
