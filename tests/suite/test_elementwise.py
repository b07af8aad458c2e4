import operator
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from support.compare import DTYPES, assert_same, check, counting, resident, sample

import pyweb_tensor as pw

SPECIAL = {
    "bool": [False, True],
    "uint8": [0, 1, 2, 7, 8, 127, 128, 255],
    "int32": [0, 1, -1, 2, -3, 7, -7, 31, 32, 33, 2**24 + 1, 2**31 - 1, -(2**31)],
    "uint32": [0, 1, 2, 7, 31, 32, 2**24 + 1, 2**31, 2**32 - 1],
    "float32": [0.0, -0.0, 1, -1, 0.5, -2.5, 3, 255.9, 1e10, -1e10, np.inf, -np.inf, np.nan],
}
ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod"]
BITWISE = ["and", "or", "xor", "lshift", "rshift"]
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]


def special(dtype):
    return np.array(SPECIAL[dtype], dtype)


def every_pair(left, right):
    return [grid.ravel() for grid in np.meshgrid(special(left), special(right))]


@pytest.mark.parametrize("name", ARITHMETIC + BITWISE + COMPARISONS)
@pytest.mark.parametrize("left, right", [("uint8", "int32"), ("bool", "uint8"), ("uint32", "bool")])
def test_operators_promote_as_numpy_does(name, left, right):
    apply = getattr(operator, f"__{name}__")
    check(lambda _, a, b: apply(a, b), *every_pair(left, right), rtol=2e-7)


@pytest.mark.parametrize("name", ARITHMETIC + BITWISE + ["pow"])
def test_reflected_and_in_place_operators(name):
    apply, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    x = np.arange(1, 8, dtype=np.float32 if name == "truediv" else np.int32)
    check(lambda _, a: apply(5, a), x, rtol=2e-7)
    assert_same(apply(x[::-1], pw.tensor(x)), apply(x[::-1], x), rtol=2e-7)
    tensor = pw.tensor(x)
    assert in_place(tensor, 3) is tensor
    assert_same(tensor, apply(x, 3), rtol=2e-7)


def test_unary_operators_and_divmod():
    x = special("int32")
    check(lambda _, a: -a + abs(a) + ~a + (+a), x)
    check(lambda xp, a: xp.stack([*divmod(a, 7), *divmod(100, a)]), x)


@pytest.mark.parametrize("left, right", list(product(DTYPES, DTYPES)))
def test_result_dtypes(left, right):
    a, b = pw.ones(2, left), pw.ones(2, right)
    assert (a / b).dtype == np.float32
    assert (a + b).dtype == (
        "float32" if "float32" in (left, right) else np.result_type(left, right)
    )


def test_python_numbers_and_numpys_doubles_are_weak():
    assert (pw.ones(2, pw.uint8) + 1).dtype == np.uint8
    assert (pw.ones(2, pw.uint8) + np.int64(1)).dtype == np.int64
    assert (pw.ones(2, pw.uint8) + np.int32(1)).dtype == np.int32
    assert (pw.ones(2, pw.bool) + 1).dtype == np.int32
    assert (pw.ones(2, pw.int32) * 0.5).dtype == np.float32
    assert_same(np.sqrt(4) / pw.ones(2) / np.sqrt(4), np.ones(2))
    assert_same(pw.full(2, 150, pw.uint8) / 300, [0.5, 0.5])
    assert_same(pw.ones(1) * 1e39, [np.inf])
    with pytest.raises(OverflowError, match=r"300 .* uint8"):
        pw.ones(2, pw.uint8) + 300


@pytest.mark.parametrize("name", COMPARISONS)
def test_integer_comparisons_are_exact(name):
    apply = getattr(operator, name)
    check(lambda _, a, b: apply(a, b), *every_pair("int32", "uint32"))
    check(lambda _, a, b: apply(a, b), *every_pair("uint32", "int32"))
    for dtype, number in product(["int32", "uint8"], [2.0**24, 1.5, -2.5, -1, 2**40, np.nan]):
        check(lambda _, a, n=number: apply(a, n), special(dtype))
        check(lambda _, a, n=number: apply(n, a), special(dtype))


@pytest.mark.parametrize("source, target", list(product(DTYPES, DTYPES)))
def test_casts(source, target):
    x = special(source)
    if source == "float32" and target != "bool" and target != "float32":
        x = x[(x >= 0) & (x < 256)]  # Elsewhere NumPy's answer depends on the processor.
    check(lambda _, a: a.astype(target), x)


def test_floats_saturate_when_cast_to_integers():
    x = pw.tensor([1e20, -1e20, np.nan, np.inf, -1.5])
    assert x.astype(pw.int32).tolist() == [2**31 - 1, -(2**31), 0, 2**31 - 1, -1]
    assert x.astype(pw.uint32).tolist() == [2**32 - 1, 0, 0, 2**32 - 1, 0]


@pytest.mark.parametrize("dtype", ["uint8", "int32", "uint32"])
def test_integer_powers_wrap(dtype):
    base, exponent = every_pair(dtype, "uint8")
    check(lambda _, a, b: a**b, base, exponent.astype(dtype))


def test_negative_integer_powers_raise():
    with pytest.raises(ValueError, match="negative power -1"):
        pw.tensor([2]) ** -1
    result = pw.tensor([2, 3]) ** resident(np.array([1, -4], np.int32))
    with pytest.raises(ValueError, match="negative power -4"):
        result.numpy()


@given(mutually_broadcastable_shapes(num_shapes=3, max_dims=5, min_side=0, max_side=5))
def test_broadcasting(shapes):
    arrays = [sample(shape, seed=at) for at, shape in enumerate(shapes.input_shapes)]
    check(lambda xp, a, b, c: xp.where(a > 0, b, c), *arrays)


def test_a_rank_past_what_shaders_usually_allow():
    check(lambda _, a: a.transpose(*range(11, -1, -1)) + a, sample((2,) * 12))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 1023, 1025])
def test_the_last_vector_may_be_partial(dtype, size):
    check(lambda xp, a, b: xp.maximum(a, b), sample(size, dtype), sample(size, dtype, 1))


def test_logical_functions_take_any_dtype():
    for name in ["logical_and", "logical_or", "logical_xor"]:
        check(lambda xp, a, b, f=name: getattr(xp, f)(a, b), *every_pair("float32", "int32"))
    check(lambda xp, a: xp.logical_not(a), special("float32"))


def test_clip_relu_and_where():
    x = special("float32")
    check(lambda xp, a: xp.clip(a, -1, 2), x)
    check(lambda _, a: a.clip(None, 0.5), x)
    check(lambda xp, a: xp.clip(a, -5, 300), special("uint8"))
    check(lambda xp, a: xp.where(a, 1, 2.5), x)
    assert_same(pw.relu(x), np.maximum(x, 0))


def test_chaining_methods():
    x = np.abs(sample((3, 3))) + 0.5
    result = pw.tensor(x).add(1).sub(x).mul(x).div(2).pow(1.5).maximum(0.2).minimum(3).matmul(x)
    expected = np.clip(((x + 1 - x) * x / 2) ** 1.5, 0.2, 3) @ x
    assert_same(result, expected, rtol=1e-5)
    result = pw.tensor(x).neg().exp().sqrt().log().sin().cos().tanh().sigmoid()
    assert_same(result, 1 / (1 + np.exp(-np.tanh(np.cos(np.sin(-x / 2))))), rtol=1e-5)


def test_fusion_does_not_simplify_float_algebra():
    x = np.array([1, np.inf, np.nan, 0.1], np.float32)
    check(lambda _, a: a - a, x)
    check(lambda _, a: a + -a, x)
    check(lambda _, a: a * 0, x)
    check(lambda _, a: (a + 1e8) - 1e8, x)
    check(lambda _, a, b: (a + b) - b, x, np.full(4, 1e8, np.float32))


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: pw.ones((2, 3)) + pw.ones(4), pw.ShapeError, r"add: .*\(2, 3\) and \(4,\)"),
        (lambda: pw.where(pw.ones(2), pw.ones(3), 0), pw.ShapeError, r"where: .*\(2,\) and \(3,\)"),
        (lambda: pw.ones(2) & 1, pw.DTypeError, "bitwise_and is not defined for float32"),
        (lambda: -pw.ones(2, bool), pw.DTypeError, "negative is not defined for bool"),
        (lambda: pw.ones(2) + "a", pw.DTypeError, "str"),
        (lambda: pw.ones(2).__iadd__(pw.ones((2, 2))), pw.ShapeError, r"\(2, 2\).*\(2,\)"),
        (lambda: pw.ones(2, "i4").__iadd__(0.5), pw.DTypeError, "float32 result .* int32"),
    ],
)
def test_errors_are_raised_at_the_call(call, error, message):
    with counting() as work, pytest.raises(error, match=message):
        call()
    assert work.submits == 0


def test_numpy_ufuncs_stay_on_the_device_or_are_counted():
    x = sample(5)
    with counting() as work:
        assert_same(np.tanh(pw.tensor(x)), np.tanh(x), rtol=2e-6)
    assert work.host_fallbacks == 0
    with counting() as work, pytest.warns(RuntimeWarning, match="numpy.sin"):
        np.testing.assert_array_equal(np.sin(pw.tensor(x), order="C"), np.sin(x))
    assert work.host_fallbacks == 1


def test_an_array_that_is_changed_in_place_stays_that_array():
    array = alias = np.ones(3, np.float32)
    array += pw.ones(3)
    assert array is alias
    assert array.tolist() == [2, 2, 2]
    target = pw.zeros(3)
    assert np.add(array, 1, out=target) is target
    assert target.tolist() == [3, 3, 3]
