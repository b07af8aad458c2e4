"""`pw.blas` against the Fortran routines behind SciPy, called with the very same arguments."""

import ctypes
import gc
import inspect

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy.linalg import blas as scipy_blas, cython_blas

import pyweb_tensor as pw

LEVEL_1 = ["swap", "scal", "copy", "axpy", "dot", "nrm2", "asum", "iamax", "rot"]
LEVELS_2_3 = ["gemv", "ger", "symv", "trmv", "trsv", "gemm", "symm", "syrk", "trmm", "trsm"]
LETTERS = {"side": "LR", "uplo": "UL", "diag": "UN", "trans": "NTC", "transa": "NT", "transb": "nt"}
DTYPES = {"s": np.float32, "d": np.float64}
SIDE = 6


def named(prefix, routine):
    return f"i{prefix}amax" if routine == "iamax" else prefix + routine


def is_single(name):
    return name.startswith(("s", "is"))


def fortran(name, arguments):
    """Calls the routine itself, as SciPy's Python wrappers hide the leading dimensions."""
    capsule, api = cython_blas.__pyx_capi__[name], ctypes.PyDLL(None)
    api.PyCapsule_GetName.restype = ctypes.c_char_p
    api.PyCapsule_GetPointer.restype = ctypes.c_void_p
    label = api.PyCapsule_GetName(ctypes.py_object(capsule))
    address = api.PyCapsule_GetPointer(ctypes.py_object(capsule), label)
    real = ctypes.c_float if is_single(name) else ctypes.c_double
    kinds = {int: ctypes.c_int, float: real, str: lambda text: ctypes.c_char(text.encode())}
    pointers = [
        x.ctypes if isinstance(x, np.ndarray) else ctypes.byref(kinds[type(x)](x))
        for x in arguments
    ]
    return ctypes.CFUNCTYPE(ctypes.c_int if name[0] == "i" else real)(address)(*pointers)


def draw_arguments(draw, name, dtype):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    arguments = {}
    for label in inspect.signature(getattr(pw.blas, name)).parameters:
        if label in LETTERS:
            value = draw(st.sampled_from(LETTERS[label]))
        elif label in "mnk":
            value = draw(st.sampled_from([5, SIDE, 3, 1, 0]))
        elif label.startswith("inc"):
            value = draw(st.sampled_from([2, 1, -1, -3]))
        elif label.startswith("ld"):
            value = draw(st.sampled_from([SIDE + 1, SIDE]))
        elif label in ("alpha", "beta") or (name.endswith("rot") and label in "cs"):
            value = draw(st.sampled_from([0.75, -2.0, 1.0, 0.0]))
        else:
            value = (rng.uniform(0.5, 1.5, 50) * rng.choice([-1, 1], 50)).astype(dtype)
        arguments[label] = value
    return arguments


def check(name, arguments, kind):
    def fresh(convert):
        return [convert(x) if isinstance(x, np.ndarray) else x for x in arguments.values()]

    theirs, ours = fresh(np.copy), fresh(kind)
    expected, result = fortran(name, theirs), getattr(pw.blas, name)(*ours)
    tolerance = 2e-4 if is_single(name) else 1e-11
    if result is not None:
        assert isinstance(result, pw.Tensor) == (kind is pw.tensor)
        np.testing.assert_allclose(np.asarray(result), expected, tolerance, tolerance)
    for got, wanted in zip(ours, theirs, strict=True):
        if isinstance(wanted, np.ndarray):
            np.testing.assert_allclose(np.asarray(got), wanted, tolerance, tolerance)


@pytest.mark.parametrize("prefix", "sd")
@pytest.mark.parametrize("routine", LEVEL_1 + LEVELS_2_3)
def test_a_routine_does_what_fortran_does(routine, prefix):
    name = named(prefix, routine)
    on_gpu = pw.default_device().kind != "cpu"

    @settings(max_examples=(2 if prefix == "d" else 4) if on_gpu else 25)
    @given(st.data(), st.sampled_from([pw.tensor, np.copy]))
    def run(data, kind):
        check(name, draw_arguments(data.draw, name, DTYPES[prefix]), kind)

    run()


@pytest.mark.parametrize("prefix", "sd")
@given(st.lists(st.sampled_from([0.0, 1.0, -1.5, 3.0, 1e-9, -2e9, 5e15]), min_size=4, max_size=4))
def test_rotations_are_made_as_fortran_makes_them(prefix, numbers):
    cells = [np.array([x], DTYPES[prefix]) for x in numbers]
    fortran(f"{prefix}rotg", cells)
    made = getattr(pw.blas, f"{prefix}rotg")(*numbers[:2])
    np.testing.assert_allclose(made, np.concatenate(cells), 1e-6)

    d1, d2, x1, y1 = abs(numbers[0]), abs(numbers[1]), *numbers[2:]
    new_d1, new_d2, new_x1, param = getattr(pw.blas, f"{prefix}rotmg")(d1, d2, x1, y1)
    rotm = getattr(scipy_blas, f"{prefix}rotm")
    (x,), (y,) = rotm([x1], [y1], param)
    np.testing.assert_allclose(x, new_x1, 1e-5)
    np.testing.assert_allclose(float(new_d1) * float(x) ** 2, d1 * x1**2 + d2 * y1**2, 1e-5)
    assert float(new_d2) * float(y) ** 2 <= 1e-10 * (d1 * x1**2 + d2 * y1**2)


@pytest.mark.parametrize(
    "numbers", [(2, 3, 4, 1), (2, 3, 1, 4), (2, 0, 1, 4), (-1, 2, 3, 4), (2, -3, 1, 4)]
)
def test_modified_rotations_match_scipy(numbers):
    param = pw.blas.drotmg(*numbers)[3]
    np.testing.assert_allclose(param, scipy_blas.drotmg(*numbers))
    x, y = pw.arange(6.0, dtype=float), pw.ones(3, float)
    expected = scipy_blas.drotm(x.numpy(), y.numpy(), param, n=3, incx=2)
    pw.blas.drotm(3, x, 2, y, 1, param)
    np.testing.assert_allclose(np.concatenate([x.numpy(), y.numpy()]), np.concatenate(expected))


@pytest.mark.parametrize("size", [3e38, 1e-37, 0, np.inf, np.nan])
def test_the_norm_neither_overflows_nor_underflows(size):
    x = np.array([0.6, -0.8], np.float32) * np.float32(size)
    np.testing.assert_allclose(pw.blas.snrm2(2, x, 1), size, 1e-6)


@pytest.mark.parametrize("kind", [pw.tensor, np.copy])
def test_rows_of_one_matrix_can_be_swapped(kind):
    a = kind(np.arange(12, dtype=np.float32))
    pw.blas.sswap(4, a, 3, a[2:], 3)
    np.testing.assert_array_equal(a.reshape(4, 3), np.arange(12).reshape(4, 3)[:, ::-1])


@pytest.mark.parametrize("kind", [pw.tensor, np.copy])
def test_a_matrix_counts_in_the_order_of_its_storage(kind):
    values, x = np.arange(6, dtype=np.float32).reshape(3, 2), np.float32([1, 10, 100])
    for a in (kind(values), kind(values).T):
        y = kind(np.full(2, np.nan, np.float32))
        pw.blas.sgemv("N", 2, 3, 1, a, 2, kind(x), 1, 0, y, 1)
        np.testing.assert_array_equal(y, values.T @ x)


@pytest.mark.parametrize("dtype", [pw.float32, pw.float16, pw.bfloat16])
def test_a_batch_is_a_gemm_for_each_stride(dtype):
    rng = np.random.default_rng(0)
    a, b = (pw.tensor(rng.standard_normal(99), dtype) for _ in "ab")
    expected = rng.standard_normal(99).astype(np.float32)
    c, wide = pw.tensor(expected), [x.numpy().astype(np.float32) for x in (a, b)]
    for at in range(3):
        factors = (wide[0][25 * at :], 5, wide[1], 6)
        fortran("sgemm", ("T", "N", 4, 3, 5, 0.5, *factors, 2.0, expected[20 * at :], 6))
    pw.blas.sgemm_strided_batched("T", "N", 4, 3, 5, 0.5, a, 5, 25, b, 6, 0, 2, c, 6, 20, 3)
    np.testing.assert_allclose(c, expected, 1e-5, 1e-5)


def test_a_large_system_is_solved_in_halves(monkeypatch):
    monkeypatch.setattr("pyweb_tensor.blas._operands.BLOCK", 2)
    rng = np.random.default_rng(1)
    a, x = (rng.uniform(1, 2, size).astype(np.float32) for size in (25, 5))
    check("strsv", dict(enumerate(("L", "N", "N", 5, a, 5, x, 1))), pw.tensor)


def test_a_factor_can_be_a_tensor_and_zero_ignores_nan():
    x, y = pw.tensor([np.nan, 1]), pw.tensor([1.0, 2])
    before = pw.stats().readbacks
    pw.blas.saxpy(2, pw.tensor(0.0), x, 1, y, 1)
    pw.blas.sscal(2, pw.blas.sdot(2, y, 1, y, 1), y, 1)
    assert pw.stats().readbacks == before
    assert y.tolist() == [5, 10]


def test_arrays_take_one_run_and_one_read():
    x, y = np.ones(8, np.float32), np.zeros(8, np.float32)
    before = pw.stats()
    pw.blas.srot(8, x, 1, y, 1, 0.6, 0.8)
    assert pw.stats().readbacks - before.readbacks == 1
    np.testing.assert_allclose([x, y], [[0.6] * 8, [-0.8] * 8])


@pytest.mark.parametrize("inc", [1, -2])
@pytest.mark.parametrize("routine", LEVEL_1)
def test_level_one_needs_no_temporary_vector(routine, inc):
    gc.collect()
    size = 1 << 16
    x, y = pw.arange(2.0 * size), pw.ones(2 * size) * 2
    pw.eval(x, y)
    values = {"n": size, "x": x, "y": y, "incx": abs(inc), "incy": inc}
    routine = getattr(pw.blas, named("s", routine))
    pw.reset_peak_bytes()
    before = pw.stats().live_bytes
    result = routine(*(values.get(label, 0.5) for label in inspect.signature(routine).parameters))
    pw.eval(x, y, *([] if result is None else [result]))
    assert pw.stats().peak_bytes - before < size


X = np.ones(4, np.float32)
READ_ONLY = np.broadcast_to(X, 4)


@pytest.mark.parametrize(
    "call, error, words",
    [
        (
            lambda y: pw.blas.saxpy(4, 1, X, 2, y, 1),
            pw.ShapeError,
            "x has 4 elements.*takes 7 as n=4 with incx=2",
        ),
        (lambda y: pw.blas.sswap(4, y, 1, X[:3], 1), pw.ShapeError, "y has 3"),
        (lambda y: pw.blas.scopy(4, X, 1, y, 0), ValueError, "incy is 0"),
        (lambda y: pw.blas.sswap(4, y, 1, pw.ones(4), 1), TypeError, "all of one kind"),
        (lambda y: pw.blas.sswap(4, y, 1, READ_ONLY, 1), ValueError, "read-only"),
        (lambda y: pw.blas.scopy(4, [1.0] * 4, 1, y, 1), TypeError, "x is a list"),
        (lambda y: pw.blas.dscal(4, 2, y, 1), pw.DTypeError, "dscal: x is float32"),
        (lambda y: pw.blas.sger(2, 2, 1, X, 1, X, 1, y, 1), ValueError, "lda is 1"),
        (lambda y: pw.blas.sger(-1, 2, 1, X, 1, X, 1, y, 2), ValueError, "m is -1"),
        (lambda y: pw.blas.strmv("X", "N", "N", 2, X, 2, y, 1), ValueError, "uplo is 'X'"),
        (lambda y: pw.blas.strsv("U", "N", "N", 2, 0 * X, 2, y, 1), ValueError, "Singular"),
        (lambda y: pw.blas.sscal(2, 2, y.reshape(2, 2)[:, :1], 1), pw.ShapeError, "contiguous"),
        (
            lambda y: pw.blas.sgemm_strided_batched(
                "N", "N", 2, 1, 1, 1, X, 2, 0, X, 1, 0, 0, y, 2, 1, 2
            ),
            ValueError,
            "overlap",
        ),
    ],
)
def test_bad_arguments_are_named_and_change_nothing(call, error, words):
    y = np.arange(4, dtype=np.float32)
    with pytest.raises(error, match=words):
        call(y)
    assert y.tolist() == [0, 1, 2, 3]
