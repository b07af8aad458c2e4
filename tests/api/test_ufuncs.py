"""The keywords and methods of ufuncs, and NumPy's own ufuncs on tensors."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.compare import assert_equal, assert_same, check, counting, sample, small_ints

import pyweb_tensor as pw


def test_every_name_for_a_ufunc_that_numpy_has_is_here():
    names = {name for name in dir(np) if isinstance(getattr(np, name), np.ufunc)}
    for name in names - {"isnat", "matmul", "matvec", "vecdot", "vecmat"}:
        ours, theirs = getattr(pw, name), getattr(np, name)
        assert (ours.nin, ours.nout, ours.identity) == (theirs.nin, theirs.nout, theirs.identity)
        assert ours.__name__ == {"deg2rad": "radians", "rad2deg": "degrees"}.get(
            name, theirs.__name__
        )
        assert pickle.loads(pickle.dumps(ours)) is ours


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, a, b: xp.add(a, b, a),
        lambda xp, a, b: xp.add(b, 1, out=(a,)),
        lambda xp, a, b: (xp.negative(a[:, ::-1], out=a[::-1]), a)[1],
        lambda xp, a, b: xp.divide(a, b, out=xp.ones_like(a), where=b != 0),
        lambda xp, a, b: xp.less(a, b, out=a),
        lambda xp, a, b: xp.less(a, b, dtype=bool),
        lambda xp, a, b: xp.multiply(a, 1.5, out=a.astype("int32"), casting="unsafe"),
        lambda xp, a, b: xp.multiply(a.astype("int8"), 1000, dtype="int32"),
        lambda xp, a, b: xp.power(a.astype("int32") * 0 + 2, -1, dtype="float32"),
        lambda xp, a, b: xp.absolute(a + 0j, dtype="float32"),
        lambda xp, a, b: xp.ldexp(a.astype("int8"), b.astype("int32"), dtype="float32"),
        lambda xp, a, b: xp.divmod(a, 2, out=(a, None))[1] + a,
        lambda xp, a, b: xp.modf(a / 2, a, a.copy())[1] + a,
        lambda xp, a, b: xp.subtract.outer(a, b),
        lambda xp, a, b: xp.add.reduce(a, 1, where=b > 0, initial=5, keepdims=True),
        lambda xp, a, b: xp.add.reduce(a > 0, out=b),
        lambda xp, a, b: xp.add.reduce(a[0, 0]),
        lambda xp, a, b: xp.add.reduce(a[:0]),
        lambda xp, a, b: xp.add.accumulate(a > 0, 1),
        lambda xp, a, b: xp.maximum.reduce(a, None, where=a < 0, initial=-9),
        lambda xp, a, b: xp.subtract.reduce(a, 1, where=b > 0, initial=2),
        lambda xp, a, b: xp.logical_and.reduce([a > -2, a < 2]),
        lambda xp, a, b: xp.bitwise_and.reduce(a[:0].astype("uint8")),
        lambda xp, a, b: xp.clip(a, -1, b, out=a),
        lambda xp, a, b: xp.sinh(a[:0]),
    ],
)
def test_keywords_and_methods(call):
    a, b = small_ints((3, 5)), small_ints(5, 1)
    check(call, a, b)
    with counting() as work:
        through_numpy = call(np, pw.tensor(a), pw.tensor(b))
    assert work.host_fallbacks == 0
    np.testing.assert_array_equal(np.asarray(through_numpy), call(np, a, b))


def test_dtype_applies_before_a_python_number_is_rounded():
    assert pw.negative(0.1, dtype=float).item() == pw.add(-0.1, 0, dtype=float).item() == -0.1


FOLDS = ["add", "multiply", "maximum", "fmin", "logaddexp", "logical_xor", "subtract"]


@pytest.mark.parametrize("name", [*FOLDS, "bitwise_xor", "gcd"])
@settings(max_examples=8)
@given(shape=st.lists(st.integers(1, 7), min_size=1, max_size=3), axis=st.integers(-1, 0))
def test_folds(name, device, shape, axis):
    if device.kind != "cpu":  # Each shape and axis would compile shaders of its own.
        shape, axis = (2, 3), -1
    x = small_ints(shape)
    x = x if name in FOLDS else x.astype(np.int32)
    check(lambda xp, a: getattr(xp, name).reduce(a, axis), x, rtol=2e-6, atol=1e-6)
    check(lambda xp, a: getattr(xp, name).accumulate(a, axis), x, rtol=2e-6, atol=1e-6)


def test_a_fold_longer_than_the_graph_may_be_deep():
    check(lambda xp, a: xp.subtract.accumulate(a), small_ints(250))


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "maximum", "minimum"])
def test_at_counts_every_occurrence(name):
    array, values = small_ints((3, 4)), small_ints(5, 1)
    tensor, key = pw.tensor(array), ([0, 2, 0, 0, -1], [1, 1, 1, 3, 1])
    with counting() as work:
        getattr(np, name).at(tensor, key, pw.tensor(values))
    getattr(np, name).at(array, key, values)
    assert_equal(tensor, array)
    assert work.host_fallbacks == 0


@pytest.mark.filterwarnings("ignore:.*no GPU version")
@pytest.mark.parametrize(
    "name, dtype, values",
    [
        ("add", "int32", np.int64([2**32 + 1, 2, 3])),
        ("add", "int32", np.float32([-0.5, 1.5, 0.75])),
        ("maximum", "int8", np.int32([-200, 5, 3])),
        ("subtract", "uint8", 7),
        ("bitwise_xor", "int32", [1, 3, 5]),
        ("logical_and", "int32", [4, 4, 0]),
        ("logical_or", "bool", [0.5, 0, 0]),
    ],
)
def test_at_converts_as_numpy_does(name, dtype, values):
    array = np.arange(4).astype(dtype)
    tensor = pw.tensor(array)
    getattr(pw, name).at(tensor, [0, 3, 3], values)
    getattr(np, name).at(array, [0, 3, 3], values)
    assert_equal(tensor, array)


@pytest.mark.filterwarnings("ignore:.*no GPU version")
def test_what_is_lacking_runs_on_the_host_and_is_counted():
    x = pw.tensor([1.0, 2.0, 3.0])
    with counting() as work:
        np.negative.at(x, [0, 1, 1])
        assert_same(np.subtract.reduceat(x, [0, 2]), [-3.0, 3.0])
        assert np.frompyfunc(str, 1, 1)(x).tolist() == ["-1.0", "2.0", "3.0"]
    assert work.host_fallbacks == 3


def test_arrays_and_tensors_mix_on_the_device():
    array = small_ints((3, 3))
    tensor, target = pw.tensor(array), array.copy()
    with counting() as work:
        assert_equal(array - tensor, array - array)
        assert_equal(array @ tensor, array @ array)
        assert_equal(divmod(array, tensor * 0 + 2)[1], array % 2)
        assert np.matmul(array, tensor, out=tensor) is tensor
        target += tensor
        target @= tensor
    assert work.host_fallbacks == 0
    assert type(target) is np.ndarray
    np.testing.assert_array_equal(target, (array + array @ array) @ (array @ array))


def test_another_library_gets_its_turn():
    class Labelled:
        def __array_ufunc__(self, *args, **options):
            return "mine"

    assert np.add(pw.ones(2), Labelled()) == "mine"


def test_results_do_not_alias_their_operands():
    x = pw.tensor(sample(4, "int32"))
    before = x.tolist()
    for result in (pw.positive(x), pw.conj(x), pw.floor(x), pw.round(x), pw.clip(x)):
        result[...] = 0
    assert x.tolist() == before


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda x: pw.sin(x, out=x[0]), pw.ShapeError, r"sin: .*\(2, 3\).*\(3,\)"),
        (lambda x: pw.sin(x, out=x.astype(int)), pw.DTypeError, "float32 to int64"),
        (lambda x: pw.sin(x, out=[0]), TypeError, "list"),
        (lambda x: pw.sin(x, where=x), pw.DTypeError, "where has to be bool"),
        (lambda x: pw.sin(x, axis=0), TypeError, "axis"),
        (lambda x: pw.add(x, x, dtype=int), pw.DTypeError, "same_kind"),
        (lambda x: pw.less(x, x, dtype="float32"), pw.DTypeError, "gives bool"),
        (lambda x: pw.hypot(x, 1j), pw.DTypeError, "hypot is not defined for complex64"),
        (lambda x: pw.ldexp(x, 0.5), pw.DTypeError, "has to be an integer"),
        (lambda x: pw.maximum.reduce(x[:0]), ValueError, "initial="),
        (lambda x: pw.subtract.reduce(x, None), ValueError, "one axis"),
        (lambda x: pw.less.reduce(x), pw.DTypeError, "only for bool"),
        (lambda x: pw.add.reduce(x, out=x), pw.ShapeError, "out has"),
        (lambda x: pw.add.accumulate(x, 2), IndexError, "axis"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(pw.ones((2, 3)))
