"""`sparse.csr_array` and `cg` give what SciPy gives."""

import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from hypothesis import given, strategies as st
from scipy_checks import FLOATS, SEEDS, assert_close, check_transforms, sample
from support.compare import counting

import pyweb_tensor as pw
from pyweb_tensor.scipy import sparse
from pyweb_tensor.scipy.sparse.linalg import cg


def laplacian(side, dtype="float32"):
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.csr_array(scipy.sparse.kronsum(line, line), dtype=dtype)


@pytest.mark.slow
@given(SEEDS, st.sampled_from([*FLOATS, "int32"]), st.sampled_from([0, 1, 20, 200]))
def test_products_and_parts(rng, dtype, count):
    shape = tuple(rng.integers(1, 15, 2).tolist())
    given = sample(rng, count, dtype), [rng.integers(0, n, count) for n in shape]
    ours, scipys = sparse.csr_array(given, shape), scipy.sparse.csr_array(given, shape)
    assert (ours.shape, ours.nnz, ours.dtype) == (scipys.shape, scipys.nnz, scipys.dtype)
    assert (ours.indices.tolist(), ours.indptr.tolist()) == (
        scipys.indices.tolist(),
        scipys.indptr.tolist(),
    )
    x, y = sample(rng, (shape[1], 3), dtype), sample(rng, shape[0], dtype)
    for use in (
        lambda a: a @ x,
        lambda a: a @ x[:, 0],
        lambda a: y @ a,
        lambda a: (2 * a - a.T.T).toarray(),
        lambda a: a.diagonal(1),
        lambda a: a.sum(axis=0),
    ):
        assert_close(use(ours), use(scipys))
    for source in (scipys, scipys.tocoo(), scipys.toarray(), ours.get()):
        assert_close(sparse.csr_array(source).toarray(), scipys.toarray())


def test_one_long_row_does_not_make_the_others_slow():
    rng, size = np.random.default_rng(0), 3000
    rows = np.append(np.zeros(size, int), np.arange(0, size, 2))
    given = sample(rng, len(rows)), (rows, np.append(np.arange(size), np.arange(0, size, 2)))
    x = sample(rng, size)
    ours = sparse.csr_array(given, (size, size))
    assert str(size * size) not in (plan := pw.explain(ours @ pw.tensor(x)))
    assert f"< {size}, k1 < {size}" not in plan
    assert_close(ours @ x, scipy.sparse.csr_array(given, (size, size)) @ x)


def test_a_product_is_one_dispatch_and_reads_only_what_is_stored():
    scipys, x = laplacian(6), np.ones(36, "float32")
    ours, x[0] = sparse.csr_array(scipys), np.inf
    vector = pw.tensor(x)
    pw.eval(ours.data, ours @ vector)
    with counting() as change:
        assert_close(ours @ vector, scipys @ x)
    assert change.dispatches == 1
    ours.data *= 2
    assert_close(ours @ vector, scipys @ x * 2)


@pytest.mark.parametrize(
    "args",
    [
        (([1.0], ([0], [3])), (2, 2)),
        (([1.0], ([-1], [0])),),
        (([1.0, 2.0], ([0], [0])),),
        (([1.0], [0], [1, 1]),),
        (([1.0], [0], [0, 1]), (3, 3)),
        (([], ([], [])),),
        ((-1, 2),),
        (np.ones((2, 2, 2)),),
    ],
)
def test_bad_arguments(args):
    for module in (scipy.sparse, sparse):
        with pytest.raises(ValueError):
            module.csr_array(*args)


@pytest.mark.slow
def test_scipys_other_functions_and_methods_take_it():
    scipys = laplacian(3)
    ours, b = sparse.csr_array(scipys), np.ones(9, "float32")
    with warnings.catch_warnings(), counting() as change:
        warnings.simplefilter("ignore")
        assert_close((ours @ ours).toarray(), (scipys @ scipys).toarray())
        assert_close(ours[1:3].toarray(), scipys[1:3].toarray())
        assert_close(sparse.linalg.spsolve(ours, b), scipy.sparse.linalg.spsolve(scipys, b))
        operator = scipy.sparse.linalg.aslinearoperator(scipys)
        assert_close(cg(ours, b, M=operator)[0], scipy.sparse.linalg.cg(scipys, b, M=operator)[0])
    assert change.host_fallbacks == 4


@pytest.mark.slow
@given(SEEDS, st.sampled_from(FLOATS), st.sampled_from([None, 0, 3, 11]), st.booleans())
def test_cg(rng, dtype, maxiter, is_dense):
    a, b = laplacian(7, dtype), sample(rng, 49, dtype)
    options = {"maxiter": maxiter, "x0": sample(rng, 49, dtype) if rng.random() < 0.5 else None}
    if rng.random() < 0.5:
        options["M"] = scipy.sparse.diags_array(rng.uniform(1, 2, 49).astype(dtype))
    x, info = cg(a.toarray() if is_dense else sparse.csr_array(a), b, **options)
    wanted, code = scipy.sparse.linalg.cg(a, b, **options)
    assert info == code
    assert_close(x, wanted, 1e-4 if dtype in ("float32", "complex64") else 1e-8)


def test_cg_does_not_wait_at_each_turn():
    a, b = laplacian(40), np.ones(1600, "float32")
    with counting() as change:
        _, info = cg(sparse.csr_array(a), b, rtol=0, maxiter=60)
    assert info == 60
    assert change.readbacks < 12


@pytest.mark.slow
def test_cg_with_a_callback_and_at_any_scale():
    a, b, ours, scipys = laplacian(4), np.arange(16, dtype="float32"), [], []
    x, _ = cg(a, b, callback=ours.append)
    scipy.sparse.linalg.cg(a, b, callback=lambda x: scipys.append(x.copy()))
    assert_close(tuple(ours), tuple(scipys))
    for scale in (0, 1e-25, 1e25):
        np.testing.assert_allclose(cg(a, b * scale)[0], np.asarray(x) * scale, rtol=1e-4)


def test_jit_tells_matrices_apart_and_pickle_keeps_them():
    x, product = pw.arange(3.0), pw.jit(lambda a, x: a @ x)
    dense = [np.eye(3, dtype="float32")[order] for order in ([0, 1, 2], [2, 0, 1], [1, 2, 0])]
    matrices = [pickle.loads(pickle.dumps(sparse.csr_array(a))) for a in dense]
    closed = pw.jit(lambda x: matrix @ x)
    for at in (0, 0, 0, 1, 2, 1, 0, 2, 2, 2, 1):
        matrix = matrices[at]
        assert product(matrix, x).tolist() == closed(x).tolist() == (dense[at] @ [0, 1, 2]).tolist()


LAPLACIAN = laplacian(3)


def scaled(module, x):
    """The Laplacian, with more on its diagonal."""
    rows = np.repeat(np.arange(9), np.diff(LAPLACIAN.indptr))
    data = LAPLACIAN.data + (x * x)[rows] * (rows == LAPLACIAN.indices)
    return module.csr_array((data, LAPLACIAN.indices, LAPLACIAN.indptr))


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "call",
    [
        lambda m, x: scaled(m, x).T @ x,
        lambda m, x: scaled(m, x) @ (x[:, None] * x[:2]),
        lambda m, x: m.linalg.cg(scaled(m, x), x, rtol=1e-9)[0],
    ],
)
def test_jit_vmap_and_gradients(call):
    check_transforms(
        call, sparse, scipy.sparse, sample(np.random.default_rng(0), (3, 9), "float64")
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "change",
    [
        "A *= 2",
        "A /= 4",
        "A[0, 0] = 5",
        "A[0, 2] = 5",
        "A.setdiag(7)",
        "A.data[1] = 0; A.eliminate_zeros()",
        "A.resize((2, 3))",
        "A.resize((4, 3))",
        "A[0, 1] = 0; A.eliminate_zeros(); A[0, 2] = 9",
    ],
)
def test_a_change_in_place_reaches_every_name_of_the_matrix(change):
    dense, x = np.array([[1.0, 2, 0], [0, 0, 3], [4, 0, 5]]), np.array([1.0, 10, 100])
    ours, scipys = sparse.csr_array(dense), scipy.sparse.csr_array(dense)
    product = pw.jit(lambda x: ours @ x)
    product(pw.tensor(x))
    for matrix in ours, scipys:
        exec(change, {"A": matrix})
    assert ours.nnz == scipys.nnz
    assert_close(ours.toarray(), scipys.toarray())
    assert_close(product(pw.tensor(x)), scipys @ x)


def test_an_edge_that_is_listed_twice_is_still_one_edge():
    edges = [True, True, True], ([0, 0, 1], [1, 1, 0])
    assert_close(sparse.csr_array(edges).toarray(), scipy.sparse.csr_array(edges).toarray())
