"""QR, eigenvalues, singular values and least squares, against NumPy.

Vectors are unique only up to a phase, so they are checked through the equations that define them.
"""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.exceptions import RankWarning
from support.compare import assert_equal, assert_same, counting, sample

import pyweb_tensor as pw
from pyweb_tensor._src.backends.webgpu.codegen.routines import householder, jacobi

linalg = pw.linalg
KINDS = ["full", "low rank", "graded", "whole", "ones", "zeros", "identity", "huge", "tiny"]
kinds, seeds = st.sampled_from(KINDS), st.integers(0, 99)
few = settings(max_examples=4)


def matrix(shape, kind="full", dtype="float32", seed=0):
    a = sample(shape, dtype, seed)
    edge = np.finfo(dtype).max ** 0.8
    return {
        "full": a,
        "low rank": a[..., :2] @ a[..., : min(2, shape[-1]), :] if shape[-2] > 1 else a,
        "graded": a * np.logspace(0, -12, shape[-1]),
        "whole": a.round(),
        "ones": np.ones(shape),
        "zeros": np.zeros(shape),
        "identity": np.zeros(shape) + np.eye(*shape[-2:]),
        "huge": a * edge,
        "tiny": a / edge,
    }[kind].astype(dtype)


def assert_near(found, expected, roundings=60):
    """Within so many roundings of the largest element."""
    found = np.asarray(found)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    error = roundings * np.finfo(expected.dtype).eps * np.abs(expected).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=error)


def assert_orthonormal(columns):
    product = columns.conj().mT @ columns
    assert_near(product, np.zeros_like(product) + np.eye(product.shape[-1], dtype=product.dtype))


def check_qr(a, mode="reduced"):
    q, r = (part.numpy() for part in linalg.qr(a, mode))
    assert (q.shape, r.shape) == tuple(part.shape for part in np.linalg.qr(a, mode))
    assert_orthonormal(q)
    assert (r == np.triu(r)).all()
    assert_near(q @ r, a)


def check_eigh(a):
    a = a + a.conj().mT
    values, vectors = (part.numpy() for part in linalg.eigh(a))
    assert_near(values, np.linalg.eigvalsh(a))
    assert_orthonormal(vectors)
    assert_near(vectors * values[..., None, :] @ vectors.conj().mT, a, 200)


def check_svd(a, full=False):
    u, s, vh = (part.numpy() for part in linalg.svd(a, full))
    expected, size = np.linalg.svd(a, full), min(a.shape[-2:])
    assert (u.shape, vh.shape) == (expected.U.shape, expected.Vh.shape)
    assert_near(s, expected.S)
    assert_orthonormal(u)
    assert_orthonormal(vh.conj().mT)
    assert_near(u[..., :size] * s[..., None, :] @ vh[..., :size, :], a, 200)


@few
@given(st.integers(2, 40), st.integers(2, 40), kinds, seeds, st.booleans())
def test_qr(rows, columns, kind, seed, complete):
    check_qr(matrix((2, rows, columns), kind, seed=seed), "complete" if complete else "reduced")


@few
@given(st.integers(1, 70), kinds, seeds)
def test_eigh(size, kind, seed):
    check_eigh(matrix((size, size), kind, seed=seed))


@few
@given(st.integers(2, 40), st.integers(2, 40), kinds, seeds, st.booleans())
def test_svd(rows, columns, kind, seed, full):
    check_svd(matrix((rows, columns), kind, seed=seed), full)


@pytest.mark.parametrize(("size", "kind"), [*((5, kind) for kind in KINDS), (36, "low rank")])
def test_every_kind_of_matrix(size, kind):
    a = matrix((size, size), kind)
    check_qr(a)
    check_eigh(a)
    check_svd(a)


def test_complex_matrices():
    check_eigh(matrix((18, 18), dtype="complex64"))
    check_svd(matrix((6, 4), dtype="complex64"))


def test_float64_keeps_its_digits():
    check_svd(matrix((30, 3), dtype="float64"))


@pytest.mark.parametrize("shape", [(1, 1), (4, 1), (1, 4), (3, 5, 5)])
def test_qr_has_the_signs_that_numpy_has(shape):
    a = matrix(shape)
    for found, expected in zip(linalg.qr(a), np.linalg.qr(a), strict=True):
        assert_near(found, expected)
    assert_near(linalg.qr(a, "r"), np.linalg.qr(a, "r"))


def test_qr_of_columns_longer_than_a_chunk():
    check_qr(matrix((2 * householder.PIECE_ROWS + 5, 3)))


@pytest.mark.parametrize("triangle", ["L", "U"])
def test_eigh_reads_one_triangle(triangle):
    a = matrix((2, 5, 5))
    assert_near(linalg.eigvalsh(a, triangle), np.linalg.eigvalsh(a, triangle))
    assert_near(linalg.eigh(a, triangle).eigenvalues, np.linalg.eigvalsh(a, triangle))


def test_singular_values_alone():
    a = matrix((2, 5, 5))
    assert_near(linalg.svdvals(a), np.linalg.svdvals(a))
    options = {"compute_uv": False, "hermitian": True}
    assert_near(linalg.svd(a, **options), np.linalg.svd(a, **options))


@pytest.mark.parametrize("shape", [(0, 0), (3, 0), (0, 3), (0, 2, 2)])
def test_empty(shape):
    a = np.zeros(shape, "f")
    for name in ("qr", "svd", "eigh")[: 2 + (shape[-1] == shape[-2])]:
        expected = getattr(np.linalg, name)(a)
        for found, part in zip(getattr(linalg, name)(a), expected, strict=True):
            assert_equal(found, part)
    assert_equal(linalg.pinv(a), np.linalg.pinv(a))


@pytest.mark.parametrize("name", ["eigh", "svd", "pinv", "eig"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.filterwarnings("ignore:.*linalg.eig")
def test_entries_that_are_not_finite_raise(name, bad):
    a = matrix((5, 5))
    a[3, 1] = bad
    with pytest.raises(linalg.LinAlgError):
        getattr(linalg, name)(a)


def test_too_few_sweeps_raise(monkeypatch, device):
    monkeypatch.setattr(jacobi, "MAX_SWEEPS", 1)
    a = matrix((7, 13, 13))
    if device.kind != "webgpu":  # These use NumPy's.
        a[0, 0, 0] = np.nan
    with pytest.raises(linalg.LinAlgError, match="did not converge"):
        linalg.eigvalsh(a)


@few
@given(st.integers(2, 8), st.integers(2, 8), st.sampled_from(["full", "ones", "zeros"]), seeds)
def test_rank_and_pseudo_inverse(rows, columns, kind, seed):
    a = matrix((rows, columns), kind, seed=seed)
    assert_same(linalg.matrix_rank(a), np.linalg.matrix_rank(a))
    assert_near(linalg.pinv(a), np.linalg.pinv(a, 1e-6), 1000)


def test_tolerances():
    a = np.stack([np.diag(np.float32([8, 4, 2, 1, 0]))] * 2)
    each = np.float32([0.2, 0.6])
    for options in ({"tol": 3}, {"tol": 5 * each}, {"rtol": each}, {"hermitian": True}):
        assert_same(linalg.matrix_rank(a, **options), np.linalg.matrix_rank(a, **options))
    for options in ({"rcond": 0.3}, {"rtol": each}, {"rtol": None}):
        assert_near(linalg.pinv(a, **options), np.linalg.pinv(a, **options))


@few
@given(
    st.sampled_from([(30, 4), (5, 5), (4, 30)]),
    st.sampled_from(["full", "ones", "zeros"]),
    st.sampled_from([(), (3,)]),
    seeds,
)
def test_lstsq(shape, kind, columns, seed):
    a, b = matrix(shape, kind, seed=seed), sample((shape[0], *columns), seed=100)
    x, residuals, rank, values = linalg.lstsq(a, b)
    expected = np.linalg.lstsq(a, b)
    assert_near(x, expected[0], 1000)
    assert_near(residuals, expected[1])
    assert int(rank) == expected[2]
    assert_near(values, expected[3])


def test_lstsq_of_columns_that_differ_in_scale():
    x = np.arange(30, dtype="f") * 200 + 1000
    a, b = np.vander(x, 3).astype("f"), x / 2 + 7
    found, expected = linalg.lstsq(a, b), np.linalg.lstsq(a, b)
    assert_near(found[0], expected[0])
    assert int(found[2]) == expected[2] == 3


def test_lstsq_keeps_the_digits_of_a_list():
    a, b = matrix((30, 3), dtype="float64"), [0.1] * 30
    assert_near(linalg.lstsq(a, b)[0], np.linalg.lstsq(a, b)[0])


@pytest.mark.filterwarnings("ignore:.*linalg.eig")
def test_eig_counts_as_a_fallback():
    a = matrix((2, 5, 5))
    with counting() as change:
        values, vectors = (part.numpy() for part in linalg.eig(a))
        assert_near(linalg.eigvals(a), np.linalg.eigvals(a))
    assert change.host_fallbacks == 2
    assert_near(a @ vectors, vectors * values[:, None])


@few
@given(st.booleans(), seeds)
def test_polyfit(is_weighted, seed):
    x, y = np.linspace(10, 20, 30), sample((30, 2), "float64", seed)
    options = {"w": np.linspace(1, 2, 30) if is_weighted else None, "cov": True}
    expected = np.polyfit(x, y, 2, **options)
    for found, part in zip(pw.polyfit(x, y, 2, **options), expected, strict=True):
        assert_equal(found, part, rtol=1e-5)


def test_polyfit_of_float32_is_accurate_far_from_zero():
    x, y = np.arange(2000, 2030, dtype="f"), sample(30)
    expected = np.polyfit(x.astype("d"), y.astype("d"), 2)
    assert_same(pw.polyfit(x, y, 2), expected, rtol=1e-5)


def test_polyfit_warns_of_too_few_points():
    x = np.repeat([1.0, 2.0], 15)
    with pytest.warns(RankWarning):
        pw.polyfit(x, x, 2)
    with warnings.catch_warnings(action="error", category=RankWarning):
        assert int(pw.polyfit(x, x, 2, full=True)[2]) == 2


@pytest.mark.parametrize(
    ("name", "shapes", "options"),
    [
        ("qr", [(3,)], {}),
        ("qr", [(3, 3)], {"mode": "thin"}),
        ("eigh", [(2, 3)], {}),
        ("eigh", [(2, 2)], {"UPLO": "X"}),
        ("eig", [(2, 3)], {}),
        ("svd", [(3,)], {}),
        ("pinv", [(2, 2)], {"rcond": 0.1, "rtol": 0.1}),
        ("matrix_rank", [(2, 2)], {"tol": 0.1, "rtol": 0.1}),
        ("lstsq", [(3, 2), (2,)], {}),
        ("lstsq", [(2, 3, 2), (3,)], {}),
    ],
)
def test_bad_arguments_raise_as_in_numpy(name, shapes, options):
    arrays = [np.ones(shape, "f") for shape in shapes]
    with pytest.raises(ValueError) as expected:
        getattr(np.linalg, name)(*arrays, **options)
    with pytest.raises(expected.type):
        getattr(linalg, name)(*arrays, **options)


@pytest.mark.parametrize(("sweeps", "most"), [(8, 110), (-4, 300)])
def test_few_sweeps_are_tried_first_and_more_if_needed(sweeps, most, monkeypatch):
    from pyweb_tensor._src.backends.webgpu.codegen.routines import jacobi

    monkeypatch.setattr(jacobi, "BRIEF_SWEEPS", sweeps)
    size = 43 + sweeps  # Each has a plan of its own.
    a = np.random.default_rng(0).standard_normal((size, size), np.float32)
    before = pw.stats().dispatches
    found = pw.linalg.eigvalsh(a).numpy()
    assert pw.stats().dispatches - before <= most
    np.testing.assert_allclose(found, np.linalg.eigvalsh(a), atol=1e-4)
