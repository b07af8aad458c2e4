"""The special functions against SciPy, over their whole range and in both precisions."""

import numpy as np
import pytest
from scipy import special
from support.pytorch import ours

pytestmark = pytest.mark.slow

rng = np.random.default_rng(0)
POSITIVE = np.r_[10 ** rng.uniform(-8, 4, 300), rng.uniform(0, 12, 300), 0, 1, 2, np.inf, np.nan]
SIGNED = np.r_[POSITIVE, -POSITIVE[:600]]
SHARES = np.r_[rng.uniform(0, 1, 300), 10 ** rng.uniform(-30, 0, 100), 0, 0.5, 1, 2]
NEARBY = POSITIVE * rng.uniform(0.9, 1.1, POSITIVE.size)

# The name, SciPy's function, the size below which errors are absolute, and the arguments.
CASES = [
    ("gammaln", special.gammaln, 1, [SIGNED]),
    ("digamma", special.digamma, 10, [SIGNED]),
    ("zeta", special.zeta, 0, [1 + POSITIVE.clip(1e-3, 30), rng.permutation(POSITIVE)]),
    ("gammainc", special.gammainc, 0, [POSITIVE, rng.permutation(POSITIVE)]),
    ("gammaincc", special.gammaincc, 0, [POSITIVE, NEARBY]),
    ("gammaincc", special.gammaincc, 0, [np.r_[1e12, 1e20], np.r_[1e12, 1e20]]),
    ("erfinv", special.erfinv, 0, [np.r_[SHARES, SHARES - 1]]),
    ("ndtri", special.ndtri, 0, [SHARES]),
    ("erfcx", special.erfcx, 0, [SIGNED]),
    ("log_ndtr", special.log_ndtr, 0, [SIGNED]),
    ("i0", special.i0, 0, [SIGNED.clip(-80, 80)]),
    ("i1e", special.i1e, 0, [SIGNED]),
    ("bessel_j0", special.j0, 1, [SIGNED]),
    ("bessel_j1", special.j1, 1, [SIGNED]),
    ("bessel_y0", special.y0, 1, [SIGNED]),
    ("bessel_y1", special.y1, 1, [SIGNED]),
    ("modified_bessel_k0", special.k0, 0, [SIGNED]),
    ("scaled_modified_bessel_k1", special.k1e, 0, [SIGNED]),
]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 5e-5), ("float64", 1e-12)])
@pytest.mark.parametrize(("name", "reference", "floor", "arguments"), CASES)
def test_values(name, reference, floor, arguments, dtype, tolerance):
    given = [x.astype(dtype) for x in arguments]
    with np.errstate(all="ignore"):
        expected = reference(*[x.astype(float) for x in given]).astype(dtype)
    found = getattr(ours.special, name)(*map(ours.tensor, given)).numpy()
    np.testing.assert_allclose(found, expected, tolerance, floor * tolerance + 1e-30)


@pytest.mark.parametrize(
    "name",
    [
        *(f"bessel_{kind}{order}" for kind in "jy" for order in "01"),
        *(f"{how}modified_bessel_k{order}" for how in ("", "scaled_") for order in "01"),
    ],
)
def test_gradients_that_pytorch_lacks(name):
    function, step = getattr(ours.special, name), 1e-6
    x = ours.tensor([0.3, 1.9, 3.5, 9.0], dtype=ours.float64, requires_grad=True)
    function(x).sum().backward()
    slopes = (function(x + step) - function(x - step)).detach() / (2 * step)
    np.testing.assert_allclose(x.grad.numpy(), slopes.numpy(), 1e-6)
