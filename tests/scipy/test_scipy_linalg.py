"""`linalg` gives what SciPy gives."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, strategies as st
from scipy_checks import FLOATS, SEEDS, agree, assert_close, check_transforms, sample

import pyweb_tensor as pw
from pyweb_tensor.scipy import linalg

DTYPES = st.sampled_from(FLOATS)
SIZES = st.sampled_from([1, 2, 5, 16, 17, 40])


def system(rng, size, dtype):
    a = sample(rng, (size, size), dtype) / size + 2 * np.eye(size, dtype=dtype)
    return a, sample(rng, (size, 3)[: rng.integers(1, 3)], dtype)


@pytest.mark.slow
@given(SEEDS, SIZES, DTYPES, st.sampled_from([0, 1, 2, "T"]), st.booleans(), st.booleans())
def test_triangular_systems(rng, size, dtype, trans, lower, unit):
    a, b = system(rng, size, dtype)
    agree(linalg.solve_triangular, scipy.linalg.solve_triangular, a, b, trans, lower, unit)
    factor = scipy.linalg.cho_factor(a @ a.conj().T, lower)
    agree(linalg.cho_solve, scipy.linalg.cho_solve, factor, b)


@pytest.mark.slow
@given(SEEDS, SIZES, SIZES, DTYPES, st.integers(0, 2))
def test_lu_has_lapacks_pivots_and_solves(rng, rows, columns, dtype, trans):
    agree(linalg.lu_factor, scipy.linalg.lu_factor, sample(rng, (rows, columns), dtype))
    a, b = system(rng, rows, dtype)
    agree(
        linalg.lu_solve, scipy.linalg.lu_solve, scipy.linalg.lu_factor(rng.permutation(a)), b, trans
    )


def test_lu_of_batches_ties_and_many_rows():
    rng = np.random.default_rng(0)
    stack = sample(rng, (3, 20, 20))
    assert_close(
        linalg.lu_factor(stack),
        tuple(map(np.stack, zip(*map(scipy.linalg.lu_factor, stack), strict=True))),
    )
    for a in (sample(rng, (600, 35)), np.float32([[1, 2], [-1, 5]])):
        agree(linalg.lu_factor, scipy.linalg.lu_factor, a)


@pytest.mark.slow
@given(SEEDS, st.integers(1, 9), DTYPES, st.sampled_from([0, 1e-3, 1, 5]))
def test_exponentials(rng, size, dtype, scale):
    agree(
        linalg.expm,
        scipy.linalg.expm,
        sample(rng, (2, size, size), dtype) * scale,
        tolerance=2e-4 if dtype in ("float32", "complex64") else None,
    )


@pytest.mark.cpu_only
def test_a_large_corner_does_not_cost_the_exponential_its_digits():
    a = np.array([[1, 1e8], [0, -1]])
    np.testing.assert_allclose(linalg.expm(a), scipy.linalg.expm(a), rtol=1e-12)


def test_bad_arguments():
    a, b = np.float32([[1, 2], [0, 0]]), np.float32([1, 2])
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        linalg.solve_triangular(a, b)
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        pw.jit(linalg.solve_triangular)(pw.tensor(a), pw.tensor(b)).numpy()
    with pytest.warns(scipy.linalg.LinAlgWarning):
        linalg.lu_factor(a)
    for args in [(a + np.nan, b), (a + 1, b * np.inf), (a[:1], b), (a, b[:1]), (a[:0, :0], b[:0])]:
        agree(linalg.solve_triangular, scipy.linalg.solve_triangular, *args)
    agree(linalg.lu_factor, scipy.linalg.lu_factor, a + np.nan)
    agree(linalg.expm, scipy.linalg.expm, a[:1])


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "call",
    [
        lambda m, a: m.solve_triangular(a, a[0], trans=1, lower=True),
        lambda m, a: m.cho_solve(m.cho_factor(a @ a.T), a[:, :2]),
        lambda m, a: m.lu_solve(m.lu_factor(a[::-1]), a[1], 1),
        lambda m, a: m.lu_factor(a[::-1, :3])[0],
        lambda m, a: m.lu_factor(a[::-2])[0],
        lambda m, a: m.expm(a),
    ],
)
def test_jit_vmap_and_gradients(call):
    batch = sample(np.random.default_rng(0), (3, 5, 5)) + 4 * np.eye(5, dtype="float32")
    check_transforms(call, linalg, scipy.linalg, batch)
