"""What the tests of SciPy's modules share."""

import warnings

import numpy as np
import pytest
from hypothesis import strategies as st
from support.compare import counting

import pyweb_tensor as pw

SEEDS = st.integers(0, 2**16).map(np.random.default_rng)
FLOATS = ["float32", "float64", "complex64", "complex128"]


def sample(rng, shape, dtype="float32"):
    dtype = np.dtype(dtype)
    values = rng.standard_normal(shape)
    if dtype.kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    if dtype.kind in "biu":
        values = (values * 4).astype(int)
    return np.asarray(values).astype(dtype)


def assert_close(found, wanted, tolerance=None):
    """The same shapes and dtypes, and values near enough beside the largest."""
    if isinstance(wanted, tuple):
        for pair in zip(found, wanted, strict=True):
            assert_close(*pair, tolerance)
        return
    found, wanted = np.asarray(found), np.asarray(wanted)
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    if wanted.dtype.kind not in "fc":
        np.testing.assert_array_equal(found, wanted)
        return
    tolerance = tolerance or (3e-5 if wanted.real.itemsize < 8 else 1e-11)
    largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-3)
    np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * largest)


def agree(ours, scipys, *args, tolerance=None, **options):
    """They give the same, or raise alike, and ours stays on the device."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            wanted = scipys(*args, **options)
        except (ValueError, TypeError, RuntimeError) as error:
            kinds = ValueError, TypeError, RuntimeError
            with pytest.raises(next(kind for kind in kinds if isinstance(error, kind))):
                np.asarray(ours(*args, **options))
            return
        with counting() as change:
            assert_close(ours(*args, **options), wanted, tolerance)
    assert not change.host_fallbacks


def check_transforms(call, ours, scipys, batch, has_gradient=True):
    """`call(module, x)` under `jit` and `vmap`, and its gradient against SciPy's differences."""
    wanted = np.stack([call(scipys, x) for x in batch])
    jitted = pw.jit(lambda x: call(ours, x))
    assert_close(np.stack([jitted(pw.tensor(x)).numpy() for x in batch]), wanted, 1e-4)
    assert_close(pw.vmap(lambda x: call(ours, x))(pw.tensor(batch)), wanted, 1e-4)
    if not has_gradient:
        return
    rng = np.random.default_rng(1)
    x, direction = batch[0], sample(rng, batch[0].shape, "float64")
    weights = sample(rng, wanted.shape[1:], wanted.dtype)
    up, down = (call(scipys, x + h * direction) for h in (1e-6, -1e-6))
    slope = np.sum((up - down) * weights).real / 2e-6
    gradient = pw.grad(lambda t: (call(ours, t) * weights).real.sum())
    for function in (gradient, pw.jit(gradient)):
        found = np.sum(function(pw.tensor(x)).numpy() * direction)
        assert found == pytest.approx(slope, rel=2e-3, abs=1e-4)
