"""Less usual calls, each run in NumPy, in `pw` and in `pyweb_tensor.numpy`."""

import pickle
import sys
from collections.abc import Hashable
from fractions import Fraction

import numpy
import pytest
from support.compare import counting

import pyweb_tensor as pw
import pyweb_tensor.numpy as np
from pyweb_tensor.numpy._trapping import traps

pytestmark = pytest.mark.filterwarnings("ignore:.*has no GPU version")

BYTE_ORDER = [
    "r = a.astype('>i2').tobytes()",
    "r = xp.array([1, 2], '>u2').tobytes(), xp.ones(2, dtype='>f4').tobytes()",
    "r = xp.arange(3, dtype='>i4').tobytes(), xp.asarray(a, '>i4').tobytes()",
    "r = xp.asarray(host.astype('>f8')) + 1, xp.ones_like(host.astype('>f8')).tobytes()",
]
WRITES_TO_THE_HOST = [
    "xp.fill_diagonal(host, 7); r = host",
    "xp.put(host, xp.array([1, 2]), a[1, :2]); r = host",
    "xp.putmask(host, a[:, :2] > 0, 5); xp.place(host, host == 0, [8]); r = host",
    "xp.copyto(host, a[:, 1:]); r = host",
    "r = xp.dot(a, a.T, out=host) is host, host",
    "a.max(1, out=host[0]); xp.cumsum(a[1, :2], out=host[1]); r = host",
    "w = xp.lib.stride_tricks.sliding_window_view(a[0], 2, writeable=True); w[1, 0] = 9; r = a",
]
NOT_NUMBERS = [
    "r = xp.where(a > 2, None, a), xp.where(a > 2, a, None)",
    "r = xp.sort(numpy.array([(2, 1), (1, 2)], 'i4, i4'), order='f1')",
    "r = a.sum(dtype=object) * 2**70, a.var(dtype=numpy.longdouble), a.sum().astype(str)",
    "a[0] = ['4', '5', '6']; a[1, 0] = Fraction(7, 2); r = a",
    "b = a / 2; b[0, 0] = None; r = xp.isnan(b)",
    "r = xp.arange(Fraction(1, 2), 2)",
    "r = xp.sum(Holder(a), 0)",
]
VALUES = [
    "r = xp.arange(250, 260, dtype='uint8')",
    "r = xp.mean(a / 2, 1, out=a[0, :2]), xp.choose(a % 2, [0.5, 1.5], out=a)",
    "r = xp.isclose(xp.ones(1, 'float32'), 0, 0, xp.full(1, 1 - 1e-9, 'float64'))",
    "r = str(a.var(dtype='complex64').dtype), str(xp.ix_(xp.ones(0, 'int8'))[0].dtype)",
    "r = xp.gradient(a[0, :2] * 2.0**31, xp.array([-1, 2**31 - 1], 'int32'))",
    "r = xp.gradient(a[0, :2] * 255, xp.array([127, -128], 'int8'))",
    "r = xp.isnan(xp.interp(a / 8, [numpy.nan, 9], [1, 2]))",
]
SPELLINGS = [
    "r = xp.sort(-a, kind='quick'), a.argsort(kind='M')",
    "r = xp.convolve(a[0], a[1], 2), xp.correlate(a[0], a[1], 1)",
    "xp.copyto(a, 9, where=[1, 0, 1]); r = a",
    "r = (a / 2).clip(1, 2, out=a, casting='unsafe')",
    "r = xp.r_[0 : 1 : numpy.complex64(3j)]",
]
READ_ONLY = [
    "a.flags.writeable = False; r = refuses(a), refuses(a[0]), refuses(a.copy()), a.flags['W']",
    "a.setflags(write=False); r = refuses(numpy.asarray(a))",
    "a.setflags(write=False); a.setflags(write=True); r = refuses(a)",
    "v = a[0]; v.flags['W'] = False; a += 1; r = v.copy(), refuses(v), refuses(v[1:]), refuses(a)",
    "v = a[0]; v.setflags(write=False); v.setflags(write=True); v += 1; r = a",
    "r = a.flags == a.copy().flags, a.flags == a.T.flags",
]
ONLY_NUMPYS_SPELLING = [
    "r = xp.array((host + 1).astype('>f8')).tobytes()",
    "r = xp.histogram(a.astype('float16'), 3, numpy.array([0.1, 5.3]))[1]",
    "r = str(xp.mgrid[0 : 1 : numpy.float32(0.5), 0:2].dtype)",
    "r = xp.trim_zeros([0, 1, 2, 0]) + [3]",
    "r = isinstance(a, Hashable), isinstance(a.sum(), Hashable), {numpy.add: 1}[xp.add]",
    "r = pickle.loads(a.dumps())",
    "r = xp.lib.stride_tricks.as_strided(a[0], (1, 3), (3, 4))",
    "C = type(xp.ndarray)('C', (xp.ndarray,), {}); r = type(xp.ndarray.__new__(C, 2)) is C",
    "C = type(xp.ndarray)('C', (xp.ndarray,), {}); r = a.view(C).view(xp.ndarray)",
]


class Holder:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


def refuses(x):
    try:
        x[...] = 0
    except ValueError:
        return True
    return False


def plain(x):
    if isinstance(x, tuple):
        return [*map(plain, x)]
    return x.tolist() if hasattr(x, "tolist") else x


def outcome(statement, xp):
    names = {"xp": xp, "a": xp.array([[0, 1, 2], [3, 4, 5]], "int32")}
    names["host"] = numpy.zeros((2, 2), "int32")
    modules = {"numpy": numpy, "pickle": pickle, "Fraction": Fraction, "Hashable": Hashable}
    exec(statement, names := {**names, **modules, "Holder": Holder, "refuses": refuses})
    return plain(names["r"])


@pytest.mark.parametrize("xp", [pw, np], ids=["pw", "np"])
@pytest.mark.parametrize(
    "statement", BYTE_ORDER + WRITES_TO_THE_HOST + NOT_NUMBERS + VALUES + SPELLINGS + READ_ONLY
)
def test_numpys_outcome(statement, xp):
    assert outcome(statement, xp) == outcome(statement, numpy)


@pytest.mark.parametrize("statement", ONLY_NUMPYS_SPELLING)
def test_numpys_outcome_in_its_spelling(statement):
    assert outcome(statement, np) == outcome(statement, numpy)


@pytest.mark.parametrize("xp", [pw, np], ids=["pw", "np"])
@pytest.mark.parametrize("check", [numpy.testing.assert_equal, numpy.testing.assert_almost_equal])
def test_numpys_assertions_take_tensors(check, xp):
    x = xp.ones((2, 3))
    for found, wanted in ((x, x + 0), (x, 1), (x.sum(0), [2, 2, 2]), (x.sum(), 6)):
        check(found, wanted)
        with pytest.raises(AssertionError):
            check(found + 1, wanted)


def test_a_date_is_not_assigned_as_a_number():
    with pytest.raises(TypeError):
        pw.zeros(2, "int64")[0] = numpy.datetime64("2020-01-01")


def test_a_broadcast_view_cannot_be_made_writable():
    with pytest.raises(ValueError, match="read-only"):
        pw.broadcast_to(pw.ones(2), (2, 2)).setflags(write=True)


def test_a_kernel_cannot_write_to_a_read_only_tensor():
    @pw.kernel
    def clear(x):
        x[pw.global_id(0)] = 0

    x = pw.ones(3)
    x.setflags(write=False)
    with pytest.raises(TypeError, match="read-only"):
        clear(x, grid=3)


def test_nanargmax_of_only_nan_raises_at_the_call():
    with pytest.raises(ValueError, match="All-NaN"):
        np.nanargmax(np.full(3, np.nan))


@pytest.fixture
def traps_forgotten():
    """Other tests count an operator's calls."""
    yield
    traps.clear()


@pytest.mark.parametrize("xp", [pw, np], ids=["pw", "numpy"])
def test_the_conjugate_of_bool(xp):
    mask = xp.array([True, False])
    assert (xp.conj(mask).dtype, mask.conj().dtype) == ("int8", "bool")


def test_true_is_the_first_of_the_flat_elements():
    a = np.arange(3)
    a.flat[True] = 7
    assert (a.tolist(), a.flat[True]) == ([7, 1, 2], 7)


needs_flags = pytest.mark.skipif(
    sys.platform == "emscripten", reason="WebAssembly has no error flags, so NumPy never raises"
)


@needs_flags
@pytest.mark.parametrize(
    "text", ["1 / x", "x.__itruediv__(x)", "np.log(x)", "x[0] / x[0]", "np.divide.outer(x, x)"]
)
def test_errstate_raises(text, traps_forgotten):
    names = {"np": np, "x": np.arange(2.0)}
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        eval(text, names)


@needs_flags
def test_seterr_keeps_results_and_ends_its_fallbacks(traps_forgotten):
    x = np.arange(2.0)
    before = np.seterr(divide="raise")
    try:
        x += x / 2
        with pytest.raises(FloatingPointError):
            np.reciprocal(x)
    finally:
        np.seterr(**before)
    with counting() as counted:
        assert (1 / x).tolist() == [np.inf, 1 / 1.5]
    assert not counted.host_fallbacks
