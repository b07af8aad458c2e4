"""Expressions give the same values, dtypes and kinds of result with `pyweb_tensor.numpy`."""

import warnings

import numpy
import pytest
from hypothesis import given, settings, strategies as st
from support.compare import ALL_DTYPES

import pyweb_tensor.numpy as ours

UFUNCS = sorted(
    {x.__name__ for x in vars(numpy).values() if isinstance(x, numpy.ufunc) and not x.signature}
    - {"isnat"}
)
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "&", "|", "^", "<<", ">>", "<", ">=", "==", "!="]
# What an array meets. `b` is an array of another dtype.
PARTNERS = ["b", "b[0, 1]", "b.tolist()", "numpy.asarray(b)", "numpy.asarray(b)[0, 1]", "2", "2.5"]
PARTNERS += ["True", "1j", "np.int64(3)", "np.float64(0.1)", "np.array(0.1)"]
OF_ONE_ARRAY = """
    all amax angle any argmax argmin argsort argwhere around array asarray atleast_3d average copy
    corrcoef count_nonzero cov cumprod cumsum diag diagflat diagonal diff ediff1d fix flatnonzero
    flip gradient histogram imag iscomplex isneginf isreal max mean median min nan_to_num nanargmax
    nancumsum nanmax nanmean nanmedian nanprod nanstd nansum nanvar nonzero ones_like prod ptp ravel
    real rot90 round sort sort_complex squeeze std sum trace transpose trapezoid tril unique
    unique_all unique_counts unwrap var where zeros_like
    add.accumulate add.reduce maximum.reduce multiply.reduce true_divide.reduce hypot.reduce
    fft.fft fft.fft2 fft.fftshift fft.hfft fft.ifft fft.irfft fft.rfft
    linalg.cond linalg.det linalg.eig linalg.eigh linalg.eigvals linalg.eigvalsh linalg.inv
    linalg.matrix_norm linalg.matrix_rank linalg.norm linalg.pinv linalg.qr linalg.slogdet
    linalg.svd linalg.svdvals linalg.vector_norm
"""
OF_TWO_ARRAYS = """
    allclose append array_equal cross dot inner intersect1d isclose isin kron matmul outer
    setdiff1d setxor1d tensordot union1d vdot vecdot linalg.solve subtract.outer
"""
OF_TWO_VECTORS = """
    convolve correlate cov meshgrid polyadd polymul polyval trapezoid
"""
METHODS = "argmax argsort conj cumsum flatten max mean nonzero prod round std sum trace var"
EXPRESSIONS = [
    *(f"np.{name}(a)" for name in OF_ONE_ARRAY.split()),
    *(f"np.{name}(a, b)" for name in OF_TWO_ARRAYS.split()),
    *(f"np.{name}(a[0], b[1])" for name in OF_TWO_VECTORS.split()),
    *(f"a.{name}()" for name in METHODS.split()),
    *"""
    -a; ~a; abs(a); a @ b; divmod(a, b); a[0, 0]; a[0, 0, ...]; a[a > 2]; a.T.real; a.flat[2]
    a[0, 0] * b[1, 1]; a[0, 0].real; a[0, 0].copy(); a[0, 0].astype(float); list(a[0])
    a.astype(int); a.astype(float); a.mean(0); a.sum(1, keepdims=True); a.dot(b); a.dot(2.5)
    a.clip(2, 3.5); a.clip(np.float64(2), None); a == None; a[0, 0] != None; a.item(1)
    np.array([a[0, 0], b[0, 0]]); np.array([a[0, 0], 0.1]); np.array([a[0, 0], 1]); np.array([a, b])
    np.where(a > 2, a, b); np.where(a > 2, a, 0.1); np.where(a > 2, 1, 0); np.where(a > 2, 1, 0.1)
    np.concatenate([a, b]); np.hstack([a[0], [0.1]]); np.hstack([a[0], 1]); np.stack([a, b])
    np.block([a, b]); np.append(a, 0.1); np.append(a, 1); np.insert(a, 1, 2.5); np.r_[a[0], 0.1]
    np.r_[a[0], 1:3]; np.c_[a, b]; np.pad(a, 1); np.pad(a, 1, "mean"); np.select([a > 2], [b], 0.1)
    np.full(2, a[0, 0]); np.full_like(a, 2.5); np.linspace(a[0, 0], b[0, 0], 4); np.vander(a[0])
    np.arange(a[0, 0].real); np.diff(a[0], prepend=0); np.gradient(a[0], 0.1); np.dot(a, 2)
    np.percentile(a, 30); np.quantile(a, [0.1, 0.5]); np.quantile(a, 0.3, method="lower")
    np.average(a, weights=b); np.average(a, returned=True); np.bincount(a[0]); np.outer(a, [0.1])
    np.bincount(a[0], b[0].real); np.histogram(a, 3, weights=b); np.histogram(a, 3, density=True)
    np.searchsorted(np.sort(a[0]), 2.5); np.digitize(a.real, [1.5, 3]); np.isin(a, [2.0000001, 3])
    np.interp(a.real, [0, 9], [0.1, 0.2]); np.interp(2.5, np.sort(a[0].real), [1, 1, 1])
    np.einsum("ij,jk", a, b); np.einsum("ii", a); np.einsum("ij->", a); np.polyval([0.1, 2], a)
    np.polyfit([1, 2, 4], a[0], 1); np.polyder(a[0]); np.polyint(a[0]); np.lexsort(a.real)
    np.unique(a, return_index=True, return_inverse=True); np.linalg.matrix_power(a, 2)
    np.linalg.matrix_power(a, -1); np.linalg.norm(a, 2); np.linalg.norm(a[0], 1); np.sum([a, b])
    np.linalg.lstsq(a, b)[::3]; np.sinc(a / 16); np.histogram2d(a[0].real, b[1].real)[0]
    np.linalg.cholesky(a + a.T.conj()); np.linalg.multi_dot([a, b, a]); np.cumsum(a, 1)
    np.apply_along_axis(np.mean, 0, a); np.piecewise(a, [a > 2], [np.negative, 1])
    np.vectorize(lambda x: x * 2)(a); np.choose([0, 1, 0], [a, b]); np.clip(a, b, 9)
    np.mean(a[0, 0]); np.asarray(a[0, 0]); np.squeeze(a[:1, :1]); np.copy(a[0, 0])
    np.result_type(a, b); np.result_type(a, 1.5); np.isscalar(a[0, 0]); np.take(a, 1)
    np.round(a[0, 0]); round(a[0, 0], 1); np.polyval(np.poly1d([1, 2]), a)
    np.lib.stride_tricks.as_strided(a[1:], (3, 2), (-a.itemsize, a.strides[0])); a.astype(None)
    numpy.mean(a); numpy.sqrt(a); numpy.linalg.eigvals(a); numpy.concatenate([a, [[1, 2, 3]]])
    """.replace("\n", ";").split(";"),
]
EXPRESSIONS = [text.strip() for text in EXPRESSIONS if text.strip()]
WITHOUT_ARRAYS = """
    np.array([0.1, 2]); np.array([[1], [2]]); np.array([2**63]); np.array([1j]); np.array([])
    np.array(3); np.array([True]); np.array([np.float32(0.1)]); np.array([np.int8(1), 2])
    np.array(range(3)); np.zeros(2); np.ones((2, 1), int); np.full(2, 7); np.full(2, 0.1); np.eye(2)
    np.identity(2); np.tri(3); np.arange(4); np.arange(0, 1, 0.1); np.arange(np.int8(3))
    np.linspace(0, 1, 7); np.linspace(0, 1, 4, retstep=True); np.logspace(0, 2, 4); np.hanning(5)
    np.geomspace(1, 9, 3); np.kaiser(5, 2); np.indices((2, 3)); np.mgrid[0:2, 0:1:3j]; np.r_[1, 2]
    np.ogrid[0:2, 0:3]; np.mgrid[0:1:0.3]; np.triu_indices(3); np.diag_indices(2); np.ix_([0], [1])
    np.fromfunction(lambda i, j: i / 3 + j, (2, 2)); np.fromiter(range(3), float); np.sqrt(2)
    np.fft.fftfreq(6, 0.1); np.fft.rfftfreq(6); np.unravel_index(5, (2, 3)); np.sqrt([2, 3])
    np.ravel_multi_index(([1], [2]), (2, 3)); np.prod([10**6] * 3); np.mean([0.1, 0.2])
    np.ndarray((0, 2), np.float32); np.roots([1, 0, -2]); np.frombuffer(b"ab", np.uint8)
    np.maximum(1, [2.5]); np.where(True, 1, 2); np.ravel_multi_index((1, 2), (2, 3))
    np.zeros(2, "U3"); np.array(["sun", "moon"]); np.arange(100_000).sum(); np.dot(2, 3)
""".replace("\n", ";").split(";")

# The same values in another dtype than NumPy's, as the manual says.
OTHER_DTYPE = {
    ("a.round()", "bool"),
    ("np.fft.hfft(a)", "float16"),
    ("np.fft.irfft(a)", "float16"),
    ("np.arange(a[0, 0].real)", "uint64"),
}


def matrix(dtype, seed):
    """Small, positive and well conditioned, so that few functions overflow or lose digits."""
    rng = numpy.random.default_rng(seed)
    values = rng.integers(1, 4, (3, 3)) + 7 * numpy.eye(3)
    kind = numpy.dtype(dtype).kind
    if kind == "b":
        return numpy.tri(3, dtype=bool)
    noise = rng.random((2, 3, 3)) / 2
    return (values + noise[0] + (1j * noise[1] if kind == "c" else 0)).astype(dtype)


def assert_alike(found, wanted, rtol):
    if isinstance(wanted, (tuple, list)):
        assert isinstance(found, tuple if isinstance(wanted, tuple) else list)
        for pair in zip(found, wanted, strict=True):
            assert_alike(*pair, rtol)
    elif isinstance(wanted, (numpy.ndarray, numpy.generic)):
        assert isinstance(found, ours.ndarray) == isinstance(wanted, numpy.ndarray)
        assert (found.shape, repr(found.dtype)) == (wanted.shape, repr(wanted.dtype))
        if wanted.dtype.kind not in "fc":
            return numpy.testing.assert_array_equal(numpy.array(found), wanted)
        rtol = max(rtol, 100 * numpy.finfo(wanted.dtype).eps)
        scale = numpy.abs(wanted[numpy.isfinite(wanted)]).max(initial=0)
        numpy.testing.assert_allclose(numpy.array(found), wanted, rtol, rtol * float(scale))
    else:
        assert found == wanted


def compare(text, first="float64", second="float64", seed=0):
    """An expression that NumPy refuses has no answer to keep."""
    arrays = {"a": matrix(first, seed), "b": matrix(second, seed + 1)}
    with warnings.catch_warnings(action="ignore"):
        try:
            wanted = eval(text, {"np": numpy, "numpy": numpy, **arrays})
        except (TypeError, ValueError, ArithmeticError):
            return False
        moved = {name: ours.array(x) for name, x in arrays.items()}
        found = eval(text, {"np": ours, "numpy": numpy, **moved})
        if (text, first) in OTHER_DTYPE:
            found = found.astype(wanted.dtype)
        used = [x.dtype for name, x in arrays.items() if name in compile(text, "", "eval").co_names]
        rtol = max((100 * numpy.finfo(x).eps for x in used if x.kind in "fc"), default=0)
        assert_alike(found, wanted, rtol)
    return True


needs_wide_numpy = pytest.mark.skipif(
    numpy.dtype(int).itemsize < 8, reason="a 32-bit NumPy has not the answers of a desktop"
)
dtypes, seeds = st.sampled_from(ALL_DTYPES), st.integers(0, 99)


@needs_wide_numpy
@pytest.mark.parametrize("text", [text.strip() for text in WITHOUT_ARRAYS if text.strip()])
def test_made_from_python_values(text):
    assert compare(text)


@pytest.mark.cpu_only
@pytest.mark.parametrize("text", EXPRESSIONS)
def test_each_function(text):
    pairs = [("int64", "float32"), ("float32", "int64"), ("uint8", "int8"), ("float64", "bool")]
    assert any([compare(text, *pair) for pair in pairs])  # noqa: C419


@needs_wide_numpy
@given(st.sampled_from(EXPRESSIONS), dtypes, dtypes, seeds)
def test_functions_of_any_dtypes(text, first, second, seed):
    compare(text, first, second, seed)


@settings(max_examples=3 * settings().max_examples)
@given(st.sampled_from(UFUNCS), st.sampled_from(PARTNERS), dtypes, dtypes, seeds)
def test_ufuncs(name, partner, first, second, seed):
    given = "a" if getattr(numpy, name).nin == 1 else f"a, {partner}"
    compare(f"np.{name}({given})", first, second, seed)


@settings(max_examples=3 * settings().max_examples)
@given(st.sampled_from(OPERATORS), st.sampled_from(PARTNERS), dtypes, dtypes, st.booleans())
def test_operators(operator, partner, first, second, is_reflected):
    compare(f"{partner} {operator} a" if is_reflected else f"a {operator} {partner}", first, second)
