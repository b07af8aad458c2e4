"""`special` gives what SciPy gives."""

import numpy as np
import pytest
import scipy.special
from hypothesis import given, strategies as st
from scipy_checks import SEEDS, agree, check_transforms, sample

from pyweb_tensor.scipy import special

PAIRED = ["beta", "betaln", "gammainc", "gammaincc", "xlog1py", "xlogy"]
OTHERS = ["log_softmax", "logsumexp", "multigammaln", "polygamma", "softmax"]
SINGLE = sorted({*special.__all__} - {*PAIRED, *OTHERS})
RNG = np.random.default_rng(0)
POINTS = np.concatenate(
    [RNG.uniform(-s, s, 40) for s in (1e-3, 1, 2, 9, 30)] + [np.arange(-4, 13), [0.5, np.nan]]
)


def check_each(name, *args):
    found = np.asarray(getattr(special, name)(*args))
    with np.errstate(all="ignore"):
        wanted = getattr(scipy.special, name)(*args)
    assert found.dtype == wanted.dtype
    if name == "beta":  # Where two poles meet, neither sign is right.
        found, wanted = (np.where(np.isinf(x), np.inf, x) for x in (found, wanted))
    is_single = wanted.dtype == np.float32
    has_roots = name in ("j0", "j1", "y0", "y1", "psi", "digamma", "gammaln", "betaln")
    rtol = 2e-4 if is_single else 2e-12
    np.testing.assert_allclose(
        found, wanted, rtol=rtol, atol=rtol / 10 if has_roots else 1e-36, err_msg=name
    )


@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_function_of_numbers(dtype):
    x = POINTS.astype(dtype)
    for name in SINGLE:
        check_each(name, x)
    for name in PAIRED:
        check_each(name, x[::5, None], x[::3])


def test_the_gamma_function_keeps_its_digits_to_the_end_of_its_range():
    check_each("gamma", np.float32([-20.5, -0.0, 0, 1e-30, 3.3, 13.9, 14.1, 34.9, 36, np.inf]))
    assert special.gamma(np.arange(1, 12, dtype="float32")).tolist()[1:] == [
        *np.cumprod(np.arange(1, 11))
    ]


@pytest.mark.cpu_only
def test_other_arguments():
    check_each("gamma", np.array([100.5, 171.5, -150.3, 172]))
    check_each("betaln", np.array([1e12, 3.0]), np.array([0.5, 1e9]))
    check_each("logit", 0.5 + np.array([1e-12, -1e-9]))
    check_each("polygamma", np.arange(4)[:, None], abs(POINTS[40:60]))
    check_each("multigammaln", abs(POINTS[:9]) + 2, 3)
    check_each("expit", np.arange(3, dtype="uint8"))
    out = np.zeros(3)
    assert special.erf([0, 1, 2], out) is out
    np.testing.assert_allclose(out, scipy.special.erf([0, 1, 2]))


@pytest.mark.slow
@given(SEEDS, st.sampled_from(["float32", "float64", "int32"]), st.sampled_from([None, 0, (0, -1)]))
def test_sums_of_exponentials(rng, dtype, axis):
    x = sample(rng, rng.integers(1, 5, 3), dtype) * 50
    for name in ("softmax", "log_softmax", "logsumexp"):
        agree(getattr(special, name), getattr(scipy.special, name), x, axis)
    b = sample(rng, x.shape[-1], dtype) * (rng.random(x.shape[-1]) < 0.8)
    options = {"keepdims": rng.random() < 0.5, "return_sign": rng.random() < 0.5}
    agree(
        special.logsumexp,
        scipy.special.logsumexp,
        x / 50,
        axis,
        b + 0.25,
        **options,
        tolerance=1e-3,
    )


def test_logsumexp_of_tiny_terms_infinities_and_nothing():
    check_each("logsumexp", np.float32([0, -40]))
    for x in ([-np.inf, -np.inf], [np.inf, 1], [np.nan, 1], []):
        agree(special.logsumexp, scipy.special.logsumexp, np.float32(x))
    agree(special.logsumexp, scipy.special.logsumexp, np.float32([1, 1e4]), b=np.float32([1, 0]))


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "call",
    [
        lambda s, x: s.gamma(x) + s.rgamma(x) + s.log_expit(x) + s.erfcinv(s.expit(x)),
        lambda s, x: s.beta(x * x, 2.0) + s.betaln(1.5, x * x),
        lambda s, x: s.logsumexp(x, 1, x * x),
    ],
)
def test_jit_vmap_and_gradients(call):
    check_transforms(call, special, scipy.special, sample(RNG, (3, 2, 4), "float64"))
