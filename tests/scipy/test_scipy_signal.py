"""`signal` gives what SciPy gives."""

import numpy as np
import pytest
import scipy.signal
from hypothesis import given, strategies as st
from scipy_checks import FLOATS, SEEDS, agree, assert_close, check_transforms, sample
from support.compare import counting

import pyweb_tensor as pw
from pyweb_tensor.scipy import signal

MODES = st.sampled_from(["full", "same", "valid"])
DTYPES = st.sampled_from([*FLOATS, "int32", "uint8"])


def same(name, *args, **options):
    agree(getattr(signal, name), getattr(scipy.signal, name), *args, **options)


def pair(rng, ndim, dtype):
    return [sample(rng, rng.integers(1, (30, 7, 4)[ndim - 1], ndim), dtype) for _ in range(2)]


@pytest.mark.parametrize("name", ["convolve", "correlate"])
@pytest.mark.slow
@given(SEEDS, st.integers(1, 3), DTYPES, MODES, st.sampled_from(["auto", "direct", "fft"]))
def test_convolutions(name, rng, ndim, dtype, mode, method):
    same(name, *pair(rng, ndim, dtype), mode, "direct" if dtype == "uint8" else method)


@pytest.mark.parametrize("name", ["convolve2d", "correlate2d"])
@pytest.mark.slow
@given(SEEDS, DTYPES, MODES, st.sampled_from(["fill", "wrap", "symm"]), st.sampled_from([0, 2]))
def test_convolutions_in_a_plane(name, rng, dtype, mode, boundary, fill):
    same(name, *pair(rng, 2, dtype), mode, boundary, fill)


@pytest.mark.slow
@given(SEEDS, DTYPES, MODES, st.sampled_from([None, 0, -1, (0, 2)]))
def test_fftconvolve_along_axes(rng, dtype, mode, axes):
    a, b = pair(rng, 3, dtype)
    same("fftconvolve", a, b[:, :1] if rng.random() < 0.7 else b, mode, axes)


@pytest.mark.slow
def test_large_kernels():
    rng = np.random.default_rng(0)
    same("convolve", sample(rng, 5000), sample(rng, 900), "same")
    same("convolve2d", sample(rng, (30, 20)), sample(rng, (12, 13)), "same", "symm")


WINDOWS = st.sampled_from(
    [
        "hann", "hamming", "boxcar", "blackman", "blackmanharris", "flattop", "bartlett",
        "hann_symmetric", ("tukey", 0.3), ("kaiser", 5.0), ("gaussian", 3), "triang", None,
    ]
)  # fmt: skip


@pytest.mark.parametrize("name", ["stft", "spectrogram", "welch"])
@pytest.mark.slow
@given(SEEDS, st.sampled_from([*FLOATS, "int16"]), WINDOWS, st.data())
def test_spectra(name, rng, dtype, window, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    size, axis = int(rng.integers(4, 20)), pick(-1, 0)
    x = sample(rng, (rng.integers(20, 70), 2)[: pick(1, 2)][:: 1 if axis == 0 else -1], dtype)
    options = {
        "fs": pick(1.0, 8000),
        "window": window or rng.random(size),
        "nperseg": size,
        "noverlap": pick(None, 0, 3, size),
        "nfft": pick(None, 21, 32),
        "detrend": pick(False, "constant", "linear"),
        "return_onesided": pick(True, False),
        "scaling": pick("spectrum", "psd" if name == "stft" else "density"),
        "axis": axis,
    }
    if name == "stft":
        options |= {"boundary": pick("zeros", "even", "odd", "constant", None)}
        options |= {"padded": pick(True, False)}
    elif name == "welch":
        options["average"] = pick("mean", "median")
    else:
        options["mode"] = pick("psd", "complex", "magnitude")
    same(name, x, **options)


@pytest.mark.slow
@given(SEEDS, DTYPES, st.integers(0, 4), st.sampled_from([1, 2, 3, 32, 33, 700]), st.booleans())
def test_lfilter(rng, dtype, order, length, has_state):
    floats = dtype if dtype in FLOATS else "float64"
    poles = rng.uniform(-0.8, 0.8, order) * (1j ** rng.random(order) if "complex" in dtype else 1)
    a, b = np.atleast_1d(np.poly(poles) * 2).astype(floats), sample(rng, rng.integers(1, 7), floats)
    x, axis = sample(rng, (length, rng.integers(1, 3)), dtype), int(rng.integers(2))
    zi = sample(rng, (max(len(a), len(b)) - 1, x.shape[1]), floats)
    x, zi = (x.T, zi.T) if axis else (x, zi)
    same("lfilter", b, a, x, axis, zi if has_state and zi.size else None)


@pytest.mark.cpu_only
def test_every_short_pair_of_vectors():
    rng = np.random.default_rng(0)
    for n, k in np.ndindex(5, 5):
        x, b = sample(rng, n + 1), sample(rng, k + 2)
        same("convolve", x, b, "same")
        same("lfilter", b, np.float32([2, 1]), x, zi=b[1:])


@pytest.mark.parametrize(
    "design",
    [
        scipy.signal.butter(8, 0.02),
        scipy.signal.butter(4, 0.002, "high"),
        scipy.signal.cheby1(4, 1, [0.1, 0.12], "band"),
        ([1.0], [1.0, -2.0, 1.0]),
        ([1.0], [1.0, -2 * np.cos(0.01), 1.0]),
    ],
)
@pytest.mark.slow
def test_ill_conditioned_filters_are_as_accurate_as_scipys(design):
    x = sample(np.random.default_rng(0), 20000, "float64")
    exact = scipy.signal.lfilter(*design, x.astype(np.longdouble))
    scipys = abs(scipy.signal.lfilter(*design, x) - exact).max()
    found = abs(np.asarray(signal.lfilter(*design, x)) - exact).max()
    assert found <= max(10 * scipys, 1e-11 * abs(exact).max())


def test_a_long_signal_takes_few_dispatches():
    x = sample(np.random.default_rng(0), 300_000)
    for a in (np.float32([1, -1.6, 0.8]), np.float32([1, *[0] * 999, -0.7])):
        with counting() as change:
            found = signal.lfilter(np.float32([1, 2]), a, x).numpy()
        assert change.dispatches < 30
        assert_close(found[:9000], scipy.signal.lfilter(np.float32([1, 2]), a, x[:9000]))


@pytest.mark.slow
def test_lfilter_of_unstable_filters_nan_and_bad_arguments():
    x = sample(np.random.default_rng(0), 100)
    b, a = np.float32([1, 1]), np.float32([1, -0.5])
    found, wanted = (m.lfilter(b, np.float32([1, -1.5]), abs(x)) for m in (signal, scipy.signal))
    np.testing.assert_allclose(found, wanted, rtol=1e-4)
    same("lfilter", b, a, np.where(np.arange(100) == 50, np.nan, x))
    for args in [(b, a * 0, x), (b[None], a, x), (b, a, x[0]), (b, a, x, 1), (b, a, x, 0, a)]:
        same("lfilter", *args)


B, A = np.float32([1, 0.5]), np.float32([2, -1, 0.4])


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "call",
    [
        lambda s, x: s.convolve(x, x[:2, :3], "same"),
        lambda s, x: s.correlate2d(x, x[:2, :3], "same", "wrap"),
        lambda s, x: s.fftconvolve(x, x[:2]),
        lambda s, x: s.stft(x, nperseg=8)[2],
        lambda s, x: s.welch(x, nperseg=8)[1],
        lambda s, x: s.lfilter(B, A, x),
        lambda s, x: s.lfilter(x[0, :3], x[1, :3] / 9 + A, x, zi=x[:, :2])[0],
        lambda s, x: s.lfilter(B, A, x, zi=x[:, :2])[1],
    ],
)
def test_jit_vmap_and_gradients(call):
    check_transforms(call, signal, scipy.signal, sample(np.random.default_rng(0), (3, 3, 40)))


def test_a_result_has_the_class_of_the_input():
    assert type(signal.lfilter(B, A, pw.ones(3))) is pw.Tensor
