"""An engine without relaxed SIMD rounds each product before it adds it."""

import numpy as np
import pytest
from support.compare import assert_equal, small_ints

import pyweb_tensor as pw
from pyweb_tensor._src.runtime.devices import devices


@pytest.fixture(autouse=True)
def without_relaxed_simd(device, monkeypatch):
    backend = devices.default
    monkeypatch.setattr(backend, "features", backend.features - {"relaxed-simd"})
    monkeypatch.setattr(backend, "plans", {})
    monkeypatch.setattr(backend, "_modules", {})


@pytest.mark.parametrize(("dtype", "step"), [("float32", 2.0**-13), ("float64", 2.0**-28)])
def test_products(dtype, step):
    a, b = small_ints((13, 300)).astype(dtype), small_ints((300, 21), 1).astype(dtype)
    assert_equal(pw.tensor(a) @ pw.tensor(b), a @ b)
    # A fused multiply-add would keep the square of the step.
    a, b = np.array([[-1, 1 + step]] * 2, dtype), np.array([[1, 1], [1 + step] * 2], dtype)
    assert (pw.tensor(a) @ pw.tensor(b)).tolist() == [[2 * step] * 2] * 2


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "sin", "cos"])
def test_functions(name):
    x = np.geomspace(1e-6, 5e5 if name in ("sin", "cos") else 87, 20_000, dtype=np.float32)
    x = x if name.startswith("log") else np.concatenate([x, -x])
    expected = getattr(np, name)(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_array_max_ulp(getattr(pw, name)(pw.tensor(x)).numpy(), expected, 4)
