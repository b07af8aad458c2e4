"""Fourier transforms, against NumPy's in double precision."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.compare import assert_same, counting, resident, sample

import pyweb_tensor as pw

NORMS = [None, "backward", "ortho", "forward"]
REAL_INPUT = ("rfft", "ihfft", "rfft2", "rfftn")
quick = settings(max_examples=30, derandomize=True, deadline=None)


def check(name, x, **options):
    """Within a few roundings of the largest term, in the precision of `x`."""
    is_double = x.dtype in ("float64", "complex128")
    expected = getattr(np.fft, name)(x.astype(np.result_type(x, np.float64)), **options)
    actual = getattr(pw.fft, name)(pw.tensor(x), **options)
    single = "complex64" if expected.dtype.kind == "c" else "float32"
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype if is_double else single)
    bound = (1e-14 if is_double else 2e-6) * np.abs(expected).max(initial=0)
    np.testing.assert_allclose(actual.numpy(), expected, rtol=0, atol=bound)


def signal(name, shape):
    return sample(shape, "float32" if name in REAL_INPUT else "complex64")


# Unrolled radices, summed primes, and primes that take Bluestein's method.
@pytest.mark.parametrize("n", [1, 2, 3, 4, 5, 7, 8, 12, 16, 22, 61, 64, 67, 134, 256, 1001, 2039])
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
def test_any_length(name, n):
    check(name, signal(name, (2, n // 2 + 1 if name == "irfft" else n)), n=n)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("fft", (9, 2048)),
        ("ifft", (17, 1000)),
        ("fft", (2**16,)),
        ("rfft", (2**17,)),
        ("fft2", (256, 256)),
        ("irfft2", (256, 257)),
        ("fft", (32749,)),
    ],
)
def test_sizes_that_go_through_workgroup_memory(name, shape):
    check(name, signal(name, shape))


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
@quick
@given(n=st.sampled_from([None, 3, 8]), axis=st.integers(-2, 1), norm=st.sampled_from(NORMS))
@pytest.mark.cpu_only
def test_length_axis_and_norm(name, n, axis, norm):
    check(name, signal(name, (4, 5)), n=n, axis=axis, norm=norm)


@pytest.mark.parametrize("suffix", ["2", "n"])
@pytest.mark.parametrize("stem", ["fft", "ifft", "rfft", "irfft"])
@pytest.mark.parametrize(
    "options", [{}, {"axes": (2, 0), "norm": "ortho"}, {"s": (2, 8), "axes": (0, 2)}]
)
@pytest.mark.cpu_only
def test_several_axes(stem, suffix, options):
    check(stem + suffix, signal(stem, (3, 4, 5)), **options)


@pytest.mark.parametrize(
    ("name", "dtype", "n"),
    [("ifft", "complex128", 30), ("rfft", "float64", 12), ("irfft", "complex128", 7)],
)
def test_double_precision(name, dtype, n):
    check(name, sample((2, n), dtype))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "float16", "float32"])
@pytest.mark.cpu_only
def test_other_dtypes_give_complex64(dtype):
    check("fft", sample(8, dtype))


def test_views_empty_batches_and_out():
    x = sample((8, 8), "complex64")
    tensor = resident(x)
    out = pw.zeros((2, 4, 8), "complex64")
    pw.fft.fft(tensor.T[::2, ::-1], out=out[1])
    assert_same(out[1], np.fft.fft(x.T[::2, ::-1]), atol=1e-5)
    assert_same(tensor, x)
    assert pw.fft.rfft(pw.ones((0, 8))).numpy().shape == (0, 5)


def test_nan_stays_in_its_row():
    x = sample((2, 16))
    x[0, 3] = np.nan
    assert np.isnan(pw.fft.fft(x).numpy()).tolist() == [[True] * 16, [False] * 16]


def test_a_transform_stays_on_the_device():
    x = resident(sample((2, 67), "complex64"))
    with counting() as change:
        pw.eval(pw.fft.fft(x))
    assert (change.readbacks, change.host_fallbacks) == (0, 0)


@pytest.mark.parametrize("name", ["fft", "fft2", "rfft2", "irfft2"])
def test_no_copy_goes_with_a_transform(name):
    x = resident(signal(name, (4, 9 if name == "irfft2" else 16)))
    assert "copy" not in pw.explain(getattr(pw.fft, name)(x)).split("//")[0]


@pytest.mark.parametrize("name", ["fft", "rfft", "irfft"])
def test_a_middle_axis(name):
    check(name, signal(name, (2, 67, 3)), axis=1)


@pytest.mark.parametrize("n", [1, 6, 7])
@pytest.mark.cpu_only
def test_frequencies_and_shifts(n):
    for name in ("fftfreq", "rfftfreq"):
        assert_same(getattr(pw.fft, name)(n, 0.1), getattr(np.fft, name)(n, 0.1), rtol=3e-7)
    x = sample((n, 3))
    for name in ("fftshift", "ifftshift"):
        for axes in (None, 0):
            assert_same(getattr(pw.fft, name)(x, axes), getattr(np.fft, name)(x, axes))


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda x: pw.fft.fft(x, 0)),
        (ValueError, lambda x: pw.fft.fft(x[:, :0])),
        (ValueError, lambda x: pw.fft.fft(x, norm="unit")),
        (IndexError, lambda x: pw.fft.fft(x, axis=2)),
        (TypeError, lambda x: pw.fft.fft(x, 2.5)),
        (TypeError, lambda x: pw.fft.rfft(x * 1j)),
        (ValueError, lambda x: pw.fft.fftn(x, (2, 2), (0,))),
        (ValueError, lambda x: pw.fft.fftfreq(0)),
        (TypeError, lambda x: pw.fft.fftfreq(4, dtype="int32")),
    ],
)
def test_errors(error, call):
    with pytest.raises(error):
        call(pw.ones((2, 4)))
