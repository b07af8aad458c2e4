"""Reductions with NumPy's arguments, quantiles and covariance."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from support.compare import ALL_DTYPES, assert_same, sample
from support.draws import REAL_DTYPES, agree, draw_array, draw_axis, is_cpu, some, tied

import pyweb_tensor as pw

NUMBERS = ALL_DTYPES[1:]
# Where NumPy's float64 and the default float32 give the same sums, to float32's precision.
SMALL = ["bool", "int8", "uint8", "float16", "float32", "float64", "complex64", "complex128"]
METHODS = "linear lower higher nearest midpoint inverted_cdf averaged_inverted_cdf hazen weibull"
METHODS += " closest_observation interpolated_inverted_cdf median_unbiased normal_unbiased"
NAN = (np.nan, np.nan)


def reduction(data, name, x, **options):
    axes = [None, *range(-x.ndim, x.ndim)]
    if "arg" not in name:
        axes += [(), tuple(range(x.ndim))[::-2]]
    axis, keepdims = data.draw(some(axes, [-1])), data.draw(some([False, True], [False]))
    return lambda xp, x: getattr(xp, name)(x, axis=axis, keepdims=keepdims, **options)


@pytest.mark.parametrize("name", ["sum", "prod", "nansum", "nanprod"])
@given(st.data())
def test_sums_and_products_with_where_and_initial(name, data):
    x = draw_array(data, specials=NAN)
    function = reduction(data, name, x, where=tied(x.shape[-1:], "bool"), initial=3, dtype=x.dtype)
    agree(function, x, tolerance=2e-5)


@pytest.mark.parametrize("name", ["max", "amin", "nanmax", "nanmin"])
@given(st.data())
def test_extremes_with_where_and_initial(name, data):
    x = draw_array(data, REAL_DTYPES)
    agree(reduction(data, name, x), x)
    agree(reduction(data, name, x, where=tied(x.shape, "bool"), initial=1), x)


@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin", "nanmax"])
@given(st.data())
def test_complex_extremes(name, data):
    x = draw_array(data, ALL_DTYPES[-2:], ["complex64"], specials=(np.inf,), pool=3)
    x.flat[5::11] = complex(1, np.nan)
    agree(reduction(data, name, x), x)


@pytest.mark.parametrize("name", ["all", "any"])
@given(st.data())
def test_truth_with_where(name, data):
    x = draw_array(data, pool=2)
    agree(reduction(data, name, x, where=tied(x.shape, "bool")), x)


@pytest.mark.parametrize("name", ["mean", "var", "std", "nanmean", "nanvar", "nanstd"])
@given(st.data())
def test_moments(name, data):
    x = draw_array(data, SMALL, specials=NAN)
    options = {} if "mean" in name else {"ddof": data.draw(st.sampled_from([0, 1, 1.5]))}
    if data.draw(some([False, True], [False])):
        options["where"] = tied(x.shape, "bool")
    if x.dtype.kind == "f" or "nan" not in name or not options:
        agree(reduction(data, name, x, **options), x, tolerance=2e-5)
    else:
        agree(reduction(data, name, x), x, tolerance=2e-5)


def test_variance_does_not_cancel():
    x = sample((5000,)) + np.float32(1e4)
    assert_same(pw.var(x), np.var(x, dtype=np.float64), rtol=1e-5)
    assert pw.std(np.int64([1, 2, 6]) - 2**60).item() == pytest.approx(np.std([1, 2, 6]), 1e-14)
    assert_same(pw.var(np.int32([-(2**31), 2**31 - 1])), 2.0**62, rtol=1e-6)
    agree(lambda xp, x: xp.var(x, correction=1), sample((9,), "complex64"), tolerance=1e-5)
    agree(lambda xp, x: xp.std(x, mean=1.0), sample((9,)), tolerance=1e-5)


@given(st.data())
def test_ptp(data):
    x = draw_array(data, REAL_DTYPES[1:])
    agree(reduction(data, "ptp", x), x)


@pytest.mark.parametrize("name", ["nanargmax", "nanargmin"])
@given(st.data())
def test_positions_past_nan(name, data):
    x = draw_array(data, shapes=[(9,), (7, 8)], specials=(np.nan,))
    agree(reduction(data, name, x), x)


def test_out_receives_the_result():
    x, out = pw.tensor([[1.0, 2.0], [3.0, 6.0]]), pw.zeros((2, 2))
    row = out[1]
    for name, expected in (("sum", [4, 8]), ("std", [1, 2]), ("median", [2, 4])):
        assert getattr(pw, name)(x, 0, out=row) is row
        assert out.tolist() == [[0, 0], expected]


def test_nothing_to_reduce():
    x = np.zeros((2, 0), np.float32)
    agree(lambda xp, x: (xp.max(x, 1, initial=2), xp.sum(x, 1, initial=2), xp.var(x, 1)), x)
    agree(lambda xp, x: (xp.median(x, 1), xp.median(x, 0), xp.nanmean(x), xp.nanmedian(x)), x)
    x = np.full((2, 3), np.nan, np.float32)
    agree(lambda xp, x: (xp.nanmax(x), xp.nanvar(x), xp.nanmedian(x), xp.nansum(x)), x)
    agree(lambda xp, x: (xp.median(x), xp.var(x), xp.quantile(x, 0.5)), np.array(2, np.float32))


@pytest.mark.parametrize("name", ["median", "nanmedian"])
@given(st.data())
def test_medians(name, data):
    x = draw_array(data, [*SMALL[:-2], "uint32"], specials=(np.nan, np.inf))
    axis = data.draw(some([None, *range(x.ndim), tuple(range(x.ndim))[::-2]], [1]))
    agree(lambda xp, x: getattr(xp, name)(x, axis, keepdims=True), x, tolerance=1e-6)


@pytest.mark.parametrize("name", ["quantile", "nanquantile", "percentile", "nanpercentile"])
@given(st.data())
def test_quantiles(name, data):
    x = draw_array(data, ["uint8", "uint16", "float32", "float64"], specials=(np.nan,))
    method = data.draw(some(METHODS.split(), ["linear" if "quantile" in name else "nearest"]))
    q = data.draw(some([0.3, 1.0, [0, 0.1, 0.25, 0.5, 0.9, 1], [[0.75]]], [[0, 0.3, 0.5, 1]]))
    q = np.multiply(q, 100 if "percentile" in name else 1)
    axis = draw_axis(data, x) if np.ndim(q) < 2 else None
    agree(lambda xp, x: getattr(xp, name)(x, q, axis, method=method), x, tolerance=1e-4)


@pytest.mark.parametrize("method", METHODS.split())
def test_quantile_methods_at_the_steps(method):
    x, q = sample((8,)), np.linspace(0, 1, 17)
    agree(lambda xp, x: xp.quantile(x, q, method=method), x, tolerance=1e-6)
    if is_cpu():
        x = np.append(x, np.float32(np.nan))
        agree(
            lambda xp, x, q: xp.nanquantile(x, q, method=method), x, q, tolerance=1e-6, dtype="f4"
        )


def test_integer_quantiles_are_the_ends():
    agree(lambda xp, x: xp.quantile(x, [0, 1]), np.float32([2, 1, np.inf]))


@pytest.mark.parametrize("name", ["quantile", "nanquantile"])
@given(st.data())
def test_weighted_quantiles(name, data):
    x = draw_array(data, REAL_DTYPES[1:], shapes=[(9,), (4, 7), (5, 6, 7)], specials=(np.nan,))
    axis = draw_axis(data, x)
    shape = x.shape if axis is None or "nan" in name else (x.shape[axis],)
    weights = np.arange(np.prod(shape)).reshape(shape) % 11 * 0.5
    options = {"method": "inverted_cdf", "weights": weights}
    agree(lambda xp, x: getattr(xp, name)(x, [0, 0.3, 0.5, 1], axis, **options), x)


def test_close_integers_and_extreme_scales():
    close, other = np.int32([0, 2, 3]) + 2**30, np.float32([3, 1, 0])
    agree(lambda xp, x: (xp.cov(x), xp.var(x, where=x != 2**30)), close, tolerance=1e-6)
    for x in (close, np.float32([1e20, 2e20, 4e20]), np.float32([1e-25, 2e-25, 4e-25])):
        agree(lambda xp, x, y: xp.corrcoef(x, y), x, other, tolerance=1e-6)


def test_an_initial_nan_is_left_out():
    x = np.float32([[np.nan, 1], [np.nan, np.nan]])
    agree(lambda xp, x: (xp.nanmax(x, 1, initial=np.nan), xp.nanmin(x, 1, initial=2)), x)


@given(st.data())
def test_average(data):
    x = draw_array(data, SMALL, specials=())
    axis = draw_axis(data, x)
    weights = abs(sample(x.shape if axis is None else (x.shape[axis],))).astype(x.dtype) + 1
    agree(lambda xp, x, w: xp.average(x, axis, w, True), x, weights, tolerance=1e-4)
    agree(lambda xp, x: xp.average(x, axis, returned=True, keepdims=True), x, tolerance=1e-5)


def test_average_with_weights_on_several_axes():
    x, weights = sample((2, 3, 4)), abs(sample((4, 2)))
    agree(lambda xp, x, w: xp.average(x, (2, 0), w), x, weights, tolerance=1e-5)


@given(st.data())
def test_cov_and_corrcoef(data):
    dtypes = ["uint8", "float32", "float64", "complex64", "complex128"]
    x = draw_array(data, dtypes, shapes=[(9,), (4, 7), (6, 3)], specials=(), pool=999)
    others, rowvar = data.draw(some([(), (x * x,)], [()])), data.draw(some([True, False], [True]))
    count = x.shape[-1 if rowvar else 0]
    repeats, trust = np.arange(count) + 1, np.linspace(0.5, 2, count)
    choices = [{}, {"fweights": repeats, "aweights": trust}, {"bias": True}, {"aweights": trust}]
    options = data.draw(some([*choices, {"fweights": repeats, "ddof": 2}], choices[:2]))
    agree(lambda xp, *all: xp.cov(*all, rowvar=rowvar, **options), x, *others, tolerance=1e-3)
    agree(lambda xp, *all: xp.corrcoef(*all, rowvar=rowvar), x, *others, tolerance=1e-5)


@given(st.data(), st.booleans())
def test_whole_comparisons(data, equal_nan):
    x = draw_array(data, NUMBERS)
    for y in (x, np.roll(x, 1)):
        for name in ("allclose", "array_equal"):
            expected = getattr(np, name)(x, y, equal_nan=equal_nan)
            assert getattr(pw, name)(pw.tensor(x), y, equal_nan=equal_nan) is bool(expected)


def test_comparisons_of_shapes():
    x = pw.ones((2, 3))
    assert not pw.array_equal(x, [1, 1, 1])
    assert pw.array_equiv(x, [1, 1, 1])
    assert not pw.array_equiv(x, [1, 1])


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda x: pw.max(x, where=x > 0)),
        (pw.DTypeError, lambda x: pw.sum(x, where=x)),
        (pw.ShapeError, lambda x: pw.sum(x, where=x[:, None] > 0)),
        (pw.ShapeError, lambda x: pw.sum(x, initial=x)),
        (ValueError, lambda x: pw.var(x, ddof=1, correction=1)),
        (ValueError, lambda x: pw.nanargmax(x * np.nan).item()),
        (ValueError, lambda x: pw.quantile(x, 1.5)),
        (ValueError, lambda x: pw.percentile(x, np.nan)),
        (ValueError, lambda x: pw.quantile(x, 0.5, method="best")),
        (ValueError, lambda x: pw.quantile(x, 0.5, weights=x)),
        (ValueError, lambda x: pw.quantile(x, 0.5, method="inverted_cdf", weights=x - 2).item()),
        (pw.DTypeError, lambda x: pw.quantile(x * 1j, 0.5)),
        (ZeroDivisionError, lambda x: pw.average(x, weights=[1, -1, 0]).item()),
        (TypeError, lambda x: pw.average(x, weights=[1, 2])),
        (pw.ShapeError, lambda x: pw.average(x, 0, [1, 2])),
        (pw.ShapeError, lambda x: pw.cov(x[None, None])),
        (ValueError, lambda x: pw.cov(x, fweights=[1, 0.5, 1]).item()),
    ],
)
def test_errors(error, call):
    with pytest.raises(error):
        call(pw.tensor([1.0, 3.0, 2.0]))
