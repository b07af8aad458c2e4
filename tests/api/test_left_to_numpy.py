"""Plain numbers, other kinds of array, other dtypes and other keywords get NumPy's own answer."""

import math
import pickle
import warnings
from fractions import Fraction

import numpy as np
import pytest

import pyweb_tensor as pw

OF_NUMBERS = [
    "xp.sqrt(2)",
    "xp.sqrt(np.float32(2))",
    "xp.floor(1e9 + 7)",
    "xp.maximum(1, 2.5)",
    "xp.round(2.675e7, 2)",
    "xp.clip(1e9 + 1, 0.0, None)",
    "xp.where(True, 0.1, 0.2)[()]",
    "xp.isclose(1e9, 1e9 + 1, rtol=0)",
    "xp.modf(2.1)",
    "xp.exp(1j)",
    "xp.sin(1, dtype=xp.float32)",
    "xp.mean([0.1, 0.2, 0.4])",
    "xp.max([[1e9 + 1, 2], [3, 4]])",
    "xp.add.reduce((0.1, 0.2))",
    "xp.dot([0.1, 0.2], [0.3, 0.4])",
    "xp.interp(0.3, [0, 1], [0, 0.7])",
    "xp.float64(2)",
    "xp.uint8(200)",
]


@pytest.mark.parametrize("call", OF_NUMBERS)
def test_a_function_of_plain_numbers_is_numpys_scalar(call):
    before = pw.stats()
    ours, theirs = (eval(call, {"xp": xp, "np": np}) for xp in (pw, np))
    assert repr(ours) == repr(theirs)
    after = pw.stats()
    assert (after.host_fallbacks, after.submits) == (before.host_fallbacks, before.submits)


def test_plain_integers_have_64_bits_on_every_host():
    assert pw.prod((100_000, 100_000)) == pw.multiply(100_000, 100_000) == 10**10


def test_functions_that_numpy_lacks_keep_every_digit_too():
    assert (pw.erf(0.3), pw.erfc(0.3), pw.relu(-0.3)) == (math.erf(0.3), math.erfc(0.3), 0)
    assert pw.sigmoid(0.3) == pytest.approx(1 / (1 + math.exp(-0.3)), rel=1e-15)


def test_whatever_makes_an_array_still_makes_a_tensor():
    made = [pw.array(1.0), pw.arange(2), pw.sqrt([1, 4]), pw.cumsum([1, 2]), pw.sum([[1]], axis=0)]
    assert all(isinstance(each, pw.Tensor) for each in made)


def test_under_jit_a_function_of_a_number_stays_a_run_time_value():
    @pw.jit
    def scaled(x, by):
        return x * pw.sqrt(by)

    one = pw.ones(1, pw.float64)
    assert [scaled(one, by).item() for by in (2.0, 3.0, 5.0)] == [2**0.5, 3**0.5, 5**0.5]
    assert scaled.replays == 1


FOREIGN = [
    "xp.mean(masked)",
    "xp.sqrt(masked)",
    "xp.add(x, masked)",
    "xp.add.reduce(masked)",
    "xp.zeros_like(masked)",
    "xp.asanyarray(masked)",
    "x - masked",
    "x < masked",
    "masked - x",
    "matrix * x[:, None]",
    "x * matrix",
    "xp.sum(matrix, axis=0)",
    "xp.array(['sun', 'moon'])",
    "xp.unique(['b', 'a', 'b'])",
    "xp.where(x > 1, 'big', 'small')",
    "xp.zeros(2, [('u', float), ('v', int)])",
    "xp.full(2, None)",
    "xp.arange('2020-01', '2020-04', dtype='datetime64[M]')",
    "xp.diff(dates)",
    "dates[0] + x.astype('timedelta64[D]')",
    "x.astype('int32') * (dates[1] - dates[0])",
    "x.astype('int32') * Fraction(1, 3)",
    "x.astype(str)",
    "xp.histogram(x, 'stone')",
    "xp.ones(2, np.longdouble)",
]


@pytest.mark.filterwarnings("ignore:.*no GPU version", "ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("call", FOREIGN)
def test_what_no_device_holds_comes_back_as_numpy_gives_it(call):
    names = {
        "np": np,
        "Fraction": Fraction,
        "masked": np.ma.array([1.0, 50.0], mask=[False, True]),
        "matrix": np.matrix([[1.0, 2.0], [3.0, 4.0]]),
        "dates": np.array(["2020-01-01", "2020-03-01"], "datetime64[D]"),
    }
    ours, theirs = (
        eval(call, {**names, "xp": xp, "x": xp.array([1, 2], "float32")}) for xp in (pw, np)
    )
    assert repr(ours) == repr(theirs)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_an_explicit_conversion_still_converts():
    matrix = np.matrix([[1.0, 2.0]])
    assert type(pw.tensor(matrix)) is type(pw.asarray(matrix)) is pw.Tensor


def test_an_operand_that_asks_for_the_lead_gets_the_tensor():
    class Leader:
        __array_ufunc__ = None

        def __radd__(self, other):
            return other

    x = pw.ones(2)
    assert x + Leader() is x


@pytest.mark.filterwarnings("ignore:.*no GPU version")
def test_a_write_with_a_foreign_operand_happens_once():
    x = same = pw.ones(2)
    x += np.ma.array([1, 2], dtype="float32")
    pw.add(x, np.ma.array([1, 1], dtype="float32"), out=x)
    assert x is same
    assert x.tolist() == [3, 4]


def test_a_callback_is_not_run_again():
    calls = []

    def row_function(row):
        calls.append(row)
        return pw.tensor(["a"])

    with pytest.raises(pw.DTypeError):
        pw.apply_along_axis(row_function, 0, pw.ones(2))
    assert len(calls) == 1


def test_no_gradient_is_dropped():
    w, masked = pw.ones(2).requires_grad_(), np.ma.ones(2)
    for call in (lambda: w * masked, lambda: pw.multiply(w, masked)):
        with pytest.raises(pw.GradientError):
            call()


def test_a_keyword_that_only_numpy_has_goes_to_numpy():
    before = pw.stats().host_fallbacks
    with warnings.catch_warnings(action="ignore"):
        total = pw.add(pw.ones(2), 1, signature="ff->f")
    assert isinstance(total, pw.Tensor)
    assert (total.tolist(), pw.stats().host_fallbacks - before) == ([2, 2], 1)


def test_a_keyword_about_layout_needs_no_fallback():
    before = pw.stats().host_fallbacks
    x = pw.array(pw.sin(pw.eye(2, order="F"), order="C"), subok=True)
    assert (x.dtype, pw.stats().host_fallbacks) == (pw.float32, before)


@pytest.mark.parametrize("name", ["bool", "int8", "uint16", "int64", "float32", "complex128"])
def test_a_dtype_serves_as_numpys(name):
    ours, theirs = getattr(pw, name), np.dtype(name)
    assert {theirs: 1}[ours] == {ours: 1}[theirs]
    for attribute in ("char", "str", "isnative", "type", "byteorder", "names", "num", "descr"):
        assert getattr(ours, attribute) == getattr(theirs, attribute)
    assert isinstance(theirs.type(1), ours)
    assert isinstance(pw.ones(1, ours)[0], ours)
    assert not isinstance(1.0, ours)
    assert issubclass(theirs.type, ours)
    for kind in (np.floating, np.integer, np.number):
        assert issubclass(ours, kind) == np.issubdtype(ours, kind) == np.issubdtype(theirs, kind)
    assert (ours == theirs.newbyteorder()) == (theirs.itemsize == 1)
    assert pickle.loads(pickle.dumps(ours)) is ours


def test_bfloat16_is_not_float32_as_a_key():
    assert len({pw.bfloat16, pw.float32, np.dtype("float32")}) == 2


def test_errors_are_caught_as_numpys():
    with pytest.raises(np.exceptions.AxisError, match="axis 3"):
        pw.ones(2).sum(axis=3)
    with pytest.raises(np.linalg.LinAlgError):
        pw.linalg.inv(pw.zeros((2, 2)))


@pytest.mark.filterwarnings("ignore:.*no GPU version")
def test_a_distribution_with_no_sampler_is_drawn_in_numpy_from_the_generators_stream():
    before = pw.stats().host_fallbacks
    first, second = (pw.random.Generator(pw.random.PCG64(1)) for _ in range(2))
    angles = first.vonmises(1.0, 50.0, 1000)
    assert (angles.dtype, round(angles.mean().item(), 1)) == (pw.float32, 1.0)
    assert second.vonmises(1.0, 50.0, 1000).tolist() == angles.tolist()
    assert first.vonmises(1.0, 50.0, 1000).tolist() != angles.tolist()
    assert pw.random.zipf(2.0, 5).min() >= 1
    assert pw.stats().host_fallbacks - before == 4


def test_the_rest_of_lib_is_numpys():
    x = pw.arange(4)
    pw.lib.stride_tricks.as_strided(x, (2,), (2 * x.strides[0],))[...] = 9
    assert (x.tolist(), pw.lib.scimath.sqrt(-1)) == ([9, 1, 9, 3], 1j)
