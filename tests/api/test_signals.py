import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.calls import agree, any_dtype, dtypes_or, exact_sample
from support.compare import sample, small_ints

import pyweb_tensor as pw

MODES = ["full", "same", "valid"]


@given(st.integers(0, 4), st.integers(-2, 1), any_dtype("bool", "float32"))
@settings(max_examples=8)
def test_diff(n, axis, dtype):
    x = exact_sample((3, 4), dtype)
    agree(lambda xp, x: xp.diff(x, n, axis), x)
    agree(lambda xp, x: xp.diff(x, n + 1, axis, prepend=x[0, 0], append=x), x)
    agree(lambda xp, x: xp.diff(x, 0, axis, append=x), x)


@pytest.mark.parametrize("edge_order", [1, 2])
@pytest.mark.parametrize(
    "spacings, axis",
    [((), None), ((0.5,), -1), ((2, [0, 1, 3, 3.5, 7]), None), (([9, 4, 3],), (0,))],
)
def test_gradient(spacings, axis, edge_order):
    def derivatives(xp, y):
        return xp.gradient(y, *spacings, axis=axis, edge_order=edge_order)

    for dtype in set(dtypes_or("float32")) - {"bool"}:
        y = sample((3, 5), dtype) if dtype[0] in "fc" else sample((3, 5), "uint8").astype(dtype)
        tolerance = {"float16": 1e-2, "float64": 1e-13, "complex128": 1e-13}.get(dtype, 1e-4)
        agree(
            derivatives,
            y,
            rtol=tolerance,
            atol=tolerance,
            narrowed=dtype[0] in "iu" and "64" not in dtype,
        )


def test_gradient_at_falling_unsigned_coordinates():
    agree(lambda xp, y, x: xp.gradient(y, x), small_ints(4), np.uint8([9, 7, 3, 2]), atol=1e-6)


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, y, x: xp.trapezoid(y),
        lambda xp, y, x: xp.trapezoid(y, dx=0.5, axis=0),
        lambda xp, y, x: xp.trapezoid(y, x[:, 0], axis=0),
        lambda xp, y, x: xp.trapezoid(y, x),
        lambda xp, y, x: xp.trapezoid(y[:, :1]),
        lambda xp, y, x: (xp.polyval(y[0], x), xp.polyval(y[0, :0], x), xp.polyval(y[0], x[0, 0])),
    ],
)
def test_integrals_and_polynomials(call):
    for dtype in {"float16", "float32", "float64", "complex64"} & set(dtypes_or("float32")):
        agree(call, exact_sample((3, 4), dtype), exact_sample((3, 4), dtype, 1))


def test_python_numbers_are_precise_next_to_float64():
    x = sample(3, "float64")
    agree(lambda xp, x: (xp.polyval([0.1, 0.2], x), xp.trapezoid(x, dx=0.1)), x, rtol=1e-15)


def test_integers_integrate_to_floats_and_keep_polynomials_exact():
    agree(lambda xp: (xp.trapezoid([[1, 2, 4]]), xp.polyval([3, 0, 1], [5, 20001])), narrowed=True)


@given(st.integers(1, 7), st.integers(1, 7), st.sampled_from(MODES), any_dtype("float32"))
@settings(max_examples=15)
def test_convolve_and_correlate(n, m, mode, dtype):
    a, v = exact_sample(n, dtype), exact_sample(m, dtype, 1)
    agree(lambda xp, a, v: (xp.convolve(a, v, mode), xp.correlate(a, v, mode)), a, v)


def test_correlation_in_every_kind_of_register():
    for dtype in dtypes_or("bool", "int8", "int64", "float64", "complex64"):
        a, v = exact_sample(6, dtype), exact_sample(40, dtype, 1)
        agree(lambda xp, a, v: xp.correlate(a, v, "same"), a, v)


@pytest.mark.parametrize("n, m", [(5000, 3), (4099, 130), (2500, 1100), (9000, 8990)])
def test_long_convolutions(n, m):
    for mode in MODES[2 * (m > 5000) :]:
        agree(lambda xp, a, v, mode=mode: xp.convolve(a, v, mode), small_ints(n), small_ints(m, 1))


@pytest.mark.parametrize("taps", [4, 150])
def test_nan_and_infinity_spread_no_further_than_in_numpy(taps):
    a, v = np.ones(3000, np.float32), np.ones(taps, np.float32)
    a[1500] = np.nan
    agree(lambda xp, a, v: xp.convolve(a, v), a, v)
    v[2] = np.inf
    agree(lambda xp, a, v: xp.convolve(a, v), a, v)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda x: pw.diff(x, -1), ValueError, "0 or more"),
        (lambda x: pw.diff(x[0]), pw.ShapeError, "axis"),
        (lambda x: pw.gradient(x, edge_order=2), pw.ShapeError, "more than"),
        (lambda x: pw.gradient(x, edge_order=3), ValueError, "1 or 2"),
        (lambda x: pw.gradient(x, 1, 2), TypeError, "2 spacings"),
        (lambda x: pw.gradient(x, [1, 2, 3]), pw.ShapeError, "coordinates"),
        (lambda x: pw.polyval(1, x), pw.ShapeError, "vector"),
        (lambda x: pw.convolve(x, []), pw.ShapeError, "not empty"),
        (lambda x: pw.correlate(x, x, "all"), ValueError, "mode"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(pw.ones(2))
