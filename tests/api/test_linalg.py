"""Equations, factors, determinants, norms and products of `pw.linalg`, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.compare import ALL_DTYPES, assert_equal, assert_same, counting, sample, small_ints

import pyweb_tensor as pw
from pyweb_tensor._src.backends.webgpu.codegen.routines import factors
from pyweb_tensor._src.graph.errors import CannotBlockError
from pyweb_tensor.linalg import _operands as operands

linalg = pw.linalg
FLOATS = ["float32", "float64", "complex64", "complex128"]
# One thread, one block, several blocks, and several rows for each thread.
CASES = [((2, 19, 19), "float64"), ((2, 37, 37), "complex64"), ((3, 5, 5), "complex128")]
CASES += [((2, size, size), "float32") for size in (1, 5, 9, 64, 65, 259)]
few = settings(max_examples=5)


def assert_close(tensor, expected, roundings=100):
    """Within so many roundings of the largest element."""
    expected = np.asarray(expected)
    error = roundings * np.finfo(expected.dtype).eps * np.abs(expected).max(initial=0)
    assert_equal(tensor, expected, atol=error)


def regular(shape, dtype="float32", seed=0):
    """Matrices with singular values from 1 to 2, which cannot be factored without exchanges."""
    q = np.linalg.qr(sample(shape, dtype, seed))[0]
    return (q * np.linspace(1, 2, shape[-1])).astype(dtype)


def definite(shape, dtype="float32"):
    a = regular(shape, dtype)
    return a @ a.conj().mT


@pytest.mark.parametrize(("shape", "dtype"), CASES)
def test_solve(shape, dtype):
    a, b = regular(shape, dtype), sample((*shape[:-1], 3), dtype, 1)
    assert_close(linalg.solve(a, b), np.linalg.solve(a, b), 200)


@pytest.mark.parametrize(("shape", "dtype"), CASES)
def test_cholesky_reads_one_triangle(shape, dtype):
    a = definite(shape, dtype)
    spoiled = np.where(np.tri(shape[-1], dtype=bool), a, np.nan)
    assert_close(linalg.cholesky(spoiled), np.linalg.cholesky(a))
    upper = linalg.cholesky(spoiled.conj().mT, upper=True)
    assert_close(upper, np.linalg.cholesky(a, upper=True))


@pytest.mark.parametrize(("shape", "dtype"), CASES[:-1])
def test_inverse_and_determinant(shape, dtype):
    a = regular(shape, dtype)
    assert_close(linalg.inv(a), np.linalg.inv(a), 200)
    assert_close(linalg.det(a), np.linalg.det(a), 500)
    found, expected = linalg.slogdet(a), np.linalg.slogdet(a)
    assert_close(found.sign, expected.sign)
    assert_equal(found.logabsdet, expected.logabsdet, atol=500 * np.finfo(dtype).eps)


def test_a_panel_too_tall_for_registers(monkeypatch):
    monkeypatch.setattr(factors, "MIN_NARROWED", 8)
    monkeypatch.setattr(factors, "MIN_HELD", 1)
    monkeypatch.setattr(factors, "REGISTER_BYTES", 64)
    monkeypatch.setattr(factors, "PRIVATE_BYTES", 256)
    monkeypatch.setattr(factors, "PANEL_THREADS", 64)
    a, b = regular((141, 141)), sample(141)
    assert_close(linalg.solve(a, b), np.linalg.solve(a, b), 200)


@few
@given(st.integers(2, 60), st.integers(2, 70), st.integers(0, 99))
def test_equations_of_any_size(size, columns, seed):
    a, b = regular((2, size, size), seed=seed), sample((2, size, columns))
    assert_close(linalg.solve(a, b), np.linalg.solve(a, b), 200)
    assert_close(linalg.det(a), np.linalg.det(a), 500)
    square = a @ a.mT
    assert_close(linalg.cholesky(square), np.linalg.cholesky(square))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3, 3), (3,)),
        ((3, 3, 3), (3,)),
        ((3, 3, 3), (3, 3)),
        ((3, 3), (4, 3, 20)),
        ((2, 1, 3, 3), (5, 3, 2)),
        ((0, 3, 3), (3,)),
        ((3, 3), (0, 3, 1)),
        ((3, 3), (3, 0)),
        ((0, 0), (0,)),
    ],
)
def test_solve_broadcasts(left, right):
    a, b = regular(left), sample(right)
    assert_close(linalg.solve(a, b), np.linalg.solve(a, b))


def test_operands_are_left_alone_and_may_be_views():
    a = definite((12, 12))
    x = pw.tensor(a) * 1
    assert_close(linalg.solve(x.T[::-1], x[:, 0]), np.linalg.solve(a.T[::-1], a[:, 0]))
    pw.eval(linalg.det(x), linalg.cholesky(x, upper=True), linalg.inv(x))
    linalg.matrix_power(x, 1)[0] = 0
    assert_equal(x, a)


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_every_dtype(dtype):
    a = np.array([[1, 0], [1, 1]], dtype)
    wide = a.astype(dtype if dtype in FLOATS else "float64" if "64" in dtype else "float32")
    assert_equal(linalg.inv(a), np.linalg.inv(wide))
    length = linalg.norm(a)
    assert length.dtype == (dtype if dtype == "float16" else wide.real.dtype)
    assert float(length) == pytest.approx(3**0.5, 1e-3)


def test_lists_are_as_precise_as_the_matrix():
    assert_equal(linalg.solve(np.eye(2), [0.1, 0.2]), [0.1, 0.2])


@pytest.mark.parametrize("size", [2, 7, 20, 50])
def test_singular_matrices_raise_at_the_call(size):
    a = regular((3, size, size))
    a[1, :, size // 2] = 0
    for function in (linalg.inv, lambda a: linalg.solve(a, a)):
        with pytest.raises(np.linalg.LinAlgError, match="Singular"):
            function(a)
    assert_close(linalg.det(a), np.linalg.det(a))
    sign, log = linalg.slogdet(a)
    assert (float(sign[1]), float(log[1])) == (0, -np.inf)
    assert_equal(linalg.cond(a, 1), np.linalg.cond(a, 1), rtol=1e-4)


def test_equal_rows_are_singular(device):
    a = sample((50, 50)) if device.kind == "webgpu" else np.ones((2, 2), "f")
    a[-1] = a[0]
    with pytest.raises(linalg.LinAlgError):
        linalg.inv(a)


@pytest.mark.parametrize("size", [2, 50])
@pytest.mark.parametrize("last", [0, -1, np.nan])
def test_indefinite_matrices_raise_at_the_call(size, last):
    a = np.stack([np.eye(size, dtype="f")] * 2)
    a[1, -1, -1] = last
    with pytest.raises(linalg.LinAlgError, match="not positive definite"):
        linalg.cholesky(a)


def test_cholesky_ignores_the_imaginary_part_of_the_diagonal():
    a = definite((2, 37, 37), "complex64") + 1j * np.eye(37, dtype="f")
    assert_close(linalg.cholesky(a), np.linalg.cholesky(a))


def test_deferred_errors_raise_at_a_read():
    with linalg.deferred_errors(), counting() as change:
        bad, good = linalg.inv(pw.ones((2, 2))) + 1, linalg.inv(pw.eye(2))
    assert (change.readbacks, change.dispatches) == (0, 0)
    assert_equal(good, np.eye(2, dtype="f"))
    with pytest.raises(linalg.LinAlgError):
        bad.numpy()
    with pytest.raises(linalg.LinAlgError):
        linalg.inv(pw.ones((2, 2)))


def test_errors_in_a_jitted_function_raise_at_a_read():
    invert = pw.jit(linalg.inv)
    for scale in (2, 4):
        assert_equal(invert(pw.eye(2) * scale), np.eye(2, dtype="f") / scale)
        bad = invert(pw.ones((2, 2)))
        with pytest.raises(linalg.LinAlgError):
            bad.numpy()


def test_errors_raise_at_a_read_where_python_cannot_wait(monkeypatch):
    def refuse(backend, guards):
        raise CannotBlockError

    monkeypatch.setattr(operands, "read_guards", refuse)
    bad = linalg.inv(pw.ones((2, 2)))
    with pytest.raises(linalg.LinAlgError):
        bad.numpy()


@pytest.mark.parametrize("size", [3, 20])
def test_nan_spreads(size):
    a = regular((size, size))
    a[1, 2] = np.nan
    assert np.isnan(linalg.solve(a, a[0]).numpy()).all()
    assert np.isnan([float(linalg.det(a)), float(linalg.cond(a, 1))]).all()


def test_determinants_do_not_overflow_on_the_way():
    a = np.diag(np.float32([1e30] * 70 + [-1e-30] * 69 + [3e-30]))
    assert_close(linalg.det(a), np.linalg.det(a))
    assert_close(linalg.slogdet(a[:70, :70]).logabsdet, np.linalg.slogdet(a[:70, :70])[1])
    assert float(linalg.det(a[:70, :70])) == np.inf
    assert tuple(map(float, linalg.slogdet(pw.eye(70)))) == (1, 0)


@pytest.mark.parametrize("shape", [(0, 0), (2, 0, 0), (0, 3, 3)])
@pytest.mark.parametrize("name", ["inv", "det", "cholesky", "norm", "matrix_norm"])
def test_empty(name, shape):
    a = np.zeros(shape, "f")
    assert_equal(getattr(linalg, name)(a), getattr(np.linalg, name)(a))


@few
@given(st.integers(-5, 9))
def test_matrix_power(n):
    a = regular((2, 3, 3))
    assert_close(linalg.matrix_power(a, n), np.linalg.matrix_power(a, n))
    whole = sample((3, 3), "int32")
    assert_equal(linalg.matrix_power(whole, abs(n)), np.linalg.matrix_power(whole, abs(n)))


def test_tensor_equations():
    a, b = regular((6, 6)).reshape(6, 2, 3), sample(6)
    assert_close(linalg.tensorsolve(a, b), np.linalg.tensorsolve(a, b))
    moved = a.transpose(1, 0, 2)
    assert_close(linalg.tensorsolve(moved, b, (0, 2)), np.linalg.tensorsolve(moved, b, (0, 2)))
    assert_close(linalg.tensorinv(a, 1), np.linalg.tensorinv(a, 1))


@pytest.mark.parametrize("order", [None, 0, 1, 2, 3, 0.5, -1, -2.5, np.inf, -np.inf])
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_vector_norms(order, dtype):
    x = sample((5, 7), dtype)
    x[0, 0], x[1, 1], x[2, 2], x[3] = 0, np.inf, np.nan, 0
    with np.errstate(all="ignore"):
        assert_equal(linalg.norm(x, order, 1), np.linalg.norm(x, order, 1), rtol=1e-5)


@few
@given(st.sampled_from([None, 1, -3, (0, 2), (2, 1, 0), ()]), st.booleans())
def test_axes_of_vector_norms(axis, keepdims):
    x, options = sample((2, 3, 4)), {"axis": axis, "keepdims": keepdims}
    assert_close(linalg.vector_norm(x, **options), np.linalg.vector_norm(x, **options))


@pytest.mark.parametrize("order", [None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf])
def test_matrix_norms_and_conditions(order):
    x = regular((2, 4, 4))
    assert_close(linalg.matrix_norm(x, ord=order), np.linalg.matrix_norm(x, ord=order))
    assert_close(linalg.norm(x, order, (2, 0), True), np.linalg.norm(x, order, (2, 0), True))
    assert_close(linalg.cond(x, order), np.linalg.cond(x, order))


@pytest.mark.parametrize(
    ("dtype", "size"), [("f", 1e-30), ("f", 5e37), ("F", 1e30), ("d", 1e300), ("D", 1e-300)]
)
def test_norms_do_not_overflow(dtype, size):
    x = np.array([3, -4], dtype)
    assert_close(linalg.norm(x * size), np.linalg.norm(x) * size)
    if dtype == "f":
        assert_close(linalg.norm(x * size, 7), np.linalg.norm(x, 7) * size)


@pytest.mark.parametrize(
    ("name", "shapes", "options"),
    [
        ("cross", [(3, 2), (3, 1)], {"axis": -2}),
        ("diagonal", [(2, 3, 4)], {"offset": 1}),
        ("trace", [(2, 3, 4)], {"offset": -1}),
        ("outer", [(2,), (3,)], {}),
        ("matmul", [(2, 3), (3,)], {}),
        ("matrix_transpose", [(2, 3, 4)], {}),
        ("tensordot", [(2, 3), (3, 4)], {"axes": 1}),
        ("vecdot", [(2, 3), (3,)], {}),
    ],
)
def test_products(name, shapes, options):
    arrays = [small_ints(shape, seed) for seed, shape in enumerate(shapes)]
    expected = getattr(np.linalg, name)(*arrays, **options)
    assert_same(getattr(linalg, name)(*arrays, **options), expected)


@few
@given(st.lists(st.integers(1, 5), min_size=3, max_size=6), st.booleans(), st.booleans())
def test_multi_dot(sides, starts_flat, ends_flat):
    chain = [small_ints(sides[at : at + 2], at) for at in range(len(sides) - 1)]
    chain[0] = chain[0][0] if starts_flat else chain[0]
    chain[-1] = chain[-1][:, 0] if ends_flat else chain[-1]
    assert_equal(linalg.multi_dot(chain), np.linalg.multi_dot(chain))


def test_multi_dot_avoids_a_huge_product():
    tall = pw.ones((100_000, 1))
    assert float(linalg.multi_dot([tall, tall.T, tall])[5, 0]) == 100_000


@pytest.mark.parametrize(
    ("name", "shapes", "options"),
    [
        ("inv", [(3,)], {}),
        ("det", [(2, 3)], {}),
        ("cholesky", [(2, 3)], {}),
        ("solve", [(3, 3), (2,)], {}),
        ("solve", [(2, 3, 3), (2, 3)], {}),
        ("solve", [(3, 3), ()], {}),
        ("matrix_power", [(2, 3)], {"n": 1}),
        ("matrix_power", [(2, 2)], {"n": 1.5}),
        ("tensorsolve", [(2, 3), (2,)], {}),
        ("tensorinv", [(2, 2)], {"ind": 0}),
        ("norm", [(2, 2, 2)], {"ord": 1}),
        ("norm", [(2,)], {"ord": "fro"}),
        ("norm", [(2, 2)], {"ord": 3}),
        ("norm", [(2, 2)], {"axis": (0, 0)}),
        ("cond", [(0, 0)], {}),
        ("cross", [(2,), (2,)], {}),
        ("outer", [(2, 2), (2,)], {}),
    ],
)
def test_bad_arguments_raise_as_in_numpy(name, shapes, options):
    arrays = [np.ones(shape, "f") for shape in shapes]
    with pytest.raises((ValueError, TypeError)) as expected:
        getattr(np.linalg, name)(*arrays, **options)
    with pytest.raises(expected.type):
        getattr(linalg, name)(*arrays, **options)


@pytest.mark.parametrize(("size", "dtype"), [(9, "float32"), (40, "float32"), (20, "float64")])
def test_a_small_system_takes_few_dispatches(size, dtype):
    a, b = regular((2, size, size), dtype), sample((2, size, 2), dtype)
    operands = pw.tensor(a), pw.tensor(b)
    with counting() as change:
        pw.eval(x := linalg.solve(*operands))
    assert change.dispatches <= 7
    assert_close(x, np.linalg.solve(a, b), 200)
