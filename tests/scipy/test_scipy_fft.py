"""`fft` gives what SciPy gives."""

import numpy as np
import pytest
import scipy.fft
from hypothesis import given, strategies as st
from scipy_checks import FLOATS, SEEDS, agree, check_transforms, sample

from pyweb_tensor.scipy import fft

DTYPES = st.sampled_from([*FLOATS, "int16", "float16"])
NORMS = st.sampled_from([None, "ortho", "forward"])


@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
@pytest.mark.slow
@given(SEEDS, DTYPES, st.integers(1, 4), NORMS, st.sampled_from([None, True, False]))
def test_cosine_and_sine_transforms(name, rng, dtype, kind, norm, orthogonalize):
    x = sample(rng, rng.integers(1, 20, rng.integers(1, 3)), dtype)
    n, axis = None if rng.random() < 0.6 else rng.integers(20), rng.integers(-x.ndim, x.ndim)
    orthogonalize = None if "complex" in dtype else orthogonalize  # SciPy overlooks it there.
    args = x, kind, n, axis, norm
    agree(getattr(fft, name), getattr(scipy.fft, name), *args, orthogonalize=orthogonalize)


@pytest.mark.cpu_only
@given(
    SEEDS,
    DTYPES,
    NORMS,
    st.sampled_from([n for n in fft.__all__ if n.endswith(("tn", "t2", "ft"))]),
)
def test_transforms_over_axes(rng, dtype, norm, name):
    x, options = sample(rng, rng.integers(2, 7, 3), dtype), {"norm": norm}
    if "shift" in name:
        options = {}
    elif name.endswith(("n", "2")):
        options |= {"axes": rng.integers(-3, 3, 2).tolist(), "s": rng.integers(0, 8, 2).tolist()}
    agree(getattr(fft, name), getattr(scipy.fft, name), x, **options)


def test_fast_lengths():
    for real in (False, True):
        for n in (*range(130), 1021, 10**6 + 1):
            assert fft.next_fast_len(n, real) == scipy.fft.next_fast_len(n, real)


@pytest.mark.cpu_only
@pytest.mark.parametrize("kind", [1, 2, 3, 4])
def test_jit_vmap_and_gradients(kind):
    batch = sample(np.random.default_rng(0), (3, 5, 6))
    check_transforms(lambda f, x: f.dctn(x, kind) + f.dst(x, kind), fft, scipy.fft, batch)
