"""SciPy's other modules give what they do on "cpu", which tests/scipy holds to SciPy."""

import warnings

import numpy as np
import pytest
from support.compare import sample

import pyweb_tensor as pw
from pyweb_tensor import scipy

MATRIX = sample((19, 19))
CALLS = [
    "signal.lfilter(np.float32([1, 2]), np.float32([1, -1.1, 0.4]), x.ravel())",
    "signal.welch(x.ravel(), nperseg=16)[1]",
    "fft.dct(x[:, :12])",
    "special.gamma(x)",
    "spatial.distance.pdist(x)",
    "linalg.lu_solve(scipy.linalg.lu_factor(x, check_finite=False), x[:, 0] + x[:, 5])",
    "sparse.csr_array((x[0, :4], [1, 0, 2, 2], [0, 1, 1, 4])) @ x[1, :3]",
]


@pytest.mark.not_on_cpu
@pytest.mark.parametrize("call", CALLS)
def test_a_call_gives_what_it_does_on_the_cpu(call):
    def on(device):
        x = pw.tensor(MATRIX, device=device)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Some devices factor matrices on the host.
            return eval(f"scipy.{call}", {"scipy": scipy, "np": np, "x": x}).numpy()

    np.testing.assert_allclose(on(None), on("cpu"), rtol=1e-3, atol=1e-3)
