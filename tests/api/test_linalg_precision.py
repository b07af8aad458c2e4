"""Single precision matrices that are badly scaled or nearly singular get NumPy's answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyweb_tensor as pw
from pyweb_tensor import linalg
from pyweb_tensor.linalg import _precision

RANDOM = np.random.default_rng(0)
# An intercept beside prices; columns that are nearly alike; and columns that are the same.
PRICES = np.stack([np.ones(20), RANDOM.uniform(1e6, 5e6, 20)], 1).astype("f")
POWERS = np.vander(np.linspace(1, 2, 20), 6).astype("f")
TWINS = np.stack([np.arange(20), np.arange(20), np.ones(20)], 1).astype("f")
HILBERT = (1 / (np.arange(6) + np.arange(1, 7)[:, None])).astype("f")
UNEVEN_ROWS = np.float32([[1, 1e8, 1e8], [1, 1, 2], [1, 3, 1]])
ROUNDS_TO_SINGULAR = np.float32([[3, 1], [1, 1 / 3]])


@pytest.fixture(params=["eager", "jit"])
def run(request):
    def call(function, *arrays):
        function = pw.jit(function) if request.param == "jit" else function
        return function(*map(pw.tensor, arrays))

    return call


def agree(found, expected, rtol=1e-5):
    assert found.dtype == expected.dtype
    assert_allclose(found.numpy(), expected, rtol=rtol, atol=rtol / 2 * abs(expected).max())


@pytest.mark.parametrize("a", [PRICES, PRICES.T, POWERS, TWINS])
def test_pinv_keeps_what_numpy_keeps(a, run):
    agree(run(linalg.pinv, a), np.linalg.pinv(a))


@pytest.mark.parametrize("a", [PRICES, POWERS, TWINS])
@pytest.mark.parametrize("rcond", [None, 1e-10, 1e-3])
def test_lstsq_has_numpys_rank_and_values(a, rcond, run):
    b = np.cos(np.arange(20, dtype="f"))
    x, _, rank, values = run(lambda a, b: linalg.lstsq(a, b, rcond), a, b)
    expected = np.linalg.lstsq(a, b, rcond)
    agree(x, expected[0], 1e-3)
    assert int(rank) == expected[2]
    assert_allclose(values.numpy()[: int(rank)], expected[3][: int(rank)], rtol=1e-3)


@pytest.mark.parametrize("a", [HILBERT, UNEVEN_ROWS, ROUNDS_TO_SINGULAR])
def test_elimination(a, run):
    def every(xp, a, b):
        return xp.solve(a, b), xp.inv(a), xp.det(a), *xp.slogdet(a), xp.cond(a), xp.cond(a, 1)

    b = a.sum(1)
    for found, expected in zip(
        run(lambda a, b: every(linalg, a, b), a, b), every(np.linalg, a, b), strict=True
    ):
        agree(found, expected)


def test_a_singular_matrix_still_raises(run):
    with pytest.raises(linalg.LinAlgError, match="Singular"):
        run(linalg.inv, np.float32([[1, 2], [2, 4]])).numpy()


@pytest.mark.parametrize("tol", [None, 1e-9])
@pytest.mark.parametrize("a", [PRICES, HILBERT, TWINS])
def test_matrix_rank(a, tol, run):
    assert int(run(lambda a: linalg.matrix_rank(a, tol), a)) == np.linalg.matrix_rank(a, tol)


def test_well_conditioned_work_stays_in_single_precision(monkeypatch):
    monkeypatch.setattr(_precision, "solver_dtype", lambda *_: pytest.fail("it was widened"))
    a = (RANDOM.normal(size=(6, 6)) + 5 * np.eye(6)).astype("f") * 1e9
    for name in ("pinv", "inv", "cond"):
        agree(getattr(linalg, name)(pw.tensor(a)), getattr(np.linalg, name)(a), 1e-4)
    agree(linalg.lstsq(pw.tensor(a), pw.tensor(a))[0], np.eye(6, dtype="f"))
    assert int(linalg.matrix_rank(pw.tensor(a))) == 6


def test_a_widened_solution_has_a_gradient(run):
    found = run(pw.grad(lambda b: linalg.solve(pw.tensor(HILBERT), b).sum()), np.ones(6, "f"))
    agree(found, np.linalg.solve(HILBERT.T, np.ones(6, "f")))


def test_polyfit(run):
    x = np.linspace(2000, 2020, 12, dtype="f")
    y = np.cos(x)
    expected = np.polyfit(x.astype("d"), y, 2).astype("f")
    agree(run(lambda x, y: pw.polyfit(x, y, 2), x, y), expected)


def test_polyfit_has_numpys_cutoff_in_its_spelling():
    import pyweb_tensor.numpy as xp

    x = np.linspace(2000, 2020, 12, dtype="f")
    found = xp.polyfit(xp.asarray(x), xp.asarray(np.cos(x)), 3, full=True)
    expected = np.polyfit(x, np.cos(x), 3, full=True)
    agree(found[0], expected[0])
    assert int(found[2]) == expected[2] < 4


@pytest.mark.filterwarnings("ignore:.*linalg.qr")
def test_a_raw_qr_is_numpys():
    for found, expected in zip(
        linalg.qr(pw.tensor(POWERS), "raw"), np.linalg.qr(POWERS, "raw"), strict=True
    ):
        assert_allclose(found, expected)
