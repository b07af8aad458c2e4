import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.calls import agree, any_dtype, dtypes_or
from support.compare import assert_equal, counting, resident, sample

import pyweb_tensor as pw

WITH_DTYPE = [
    lambda xp, dtype: xp.zeros((2, 3), dtype, "F"),
    lambda xp, dtype: xp.ones((), dtype),
    lambda xp, dtype: xp.full((2, 0), 1, dtype),
    lambda xp, dtype: xp.full((3, 2), [1, 0], dtype),
    lambda xp, dtype: xp.full_like(xp.empty(2, dtype), 3, shape=(2, 2)),
    lambda xp, dtype: xp.ones_like(xp.empty_like(xp.zeros(2), dtype, shape=5)),
    lambda xp, dtype: xp.zeros_like([1, 2], dtype),
    lambda xp, dtype: xp.array([1, 0], dtype, ndmin=3),
    lambda xp, dtype: xp.identity(3, dtype),
    lambda xp, dtype: xp.eye(N=2, M=5, k=1, dtype=dtype),
    lambda xp, dtype: xp.tri(4, 3, -1, dtype),
    lambda xp, dtype: xp.arange(stop=2, dtype=dtype),
    lambda xp, dtype: xp.linspace(0, 6, 4, dtype=dtype),
    lambda xp, dtype: xp.indices((2, 2), dtype),
]


@pytest.mark.parametrize("make", WITH_DTYPE)
def test_in_every_dtype(make):
    for dtype in dtypes_or("int8", "complex128"):
        assert_equal(make(pw, dtype), make(np, dtype))


@pytest.mark.parametrize(
    "call",
    [
        lambda xp: xp.linspace(1j, 2 - 3j, 7),
        lambda xp: xp.linspace([0, 1], [[4], [-3]], 5, axis=-1),
        lambda xp: xp.linspace(xp.asarray([1.0]), 2.5, 4, False, True),
        lambda xp: xp.linspace(xp.ones(1), 3, 1),
        lambda xp: xp.linspace(-7, 100, 31, dtype="int32"),
        lambda xp: xp.logspace(-3, 30, 12),
        lambda xp: xp.logspace(0, 9, 10, dtype="int32"),
        lambda xp: xp.logspace([0, 1], 3, 4, base=[2, 3], axis=1),
        lambda xp: xp.geomspace(-1, -1000, 4),
        lambda xp: xp.geomspace(1j, 1000j, 3, endpoint=False),
        lambda xp: xp.geomspace([1, -2], [8, -50], 4),
        lambda xp: [f(n) for f in (xp.hanning, xp.hamming) for n in (-1, 0, 1, 2, 4.5, 5.75, 51)],
        lambda xp: [xp.blackman(50), xp.bartlett(50)],
        lambda xp: xp.meshgrid([1, 2, 3], [0.5, 1.5], [[True]]),
        lambda xp: xp.meshgrid([1, 2, 3], [], indexing="ij", sparse=True),
        lambda xp: xp.meshgrid([1, 2]),
        lambda xp: xp.mgrid[1:4, 0:1:3j],
        lambda xp: xp.mgrid[:5:2],
        lambda xp: xp.ogrid[:3, 5:1:-2],
        lambda xp: xp.indices((2, 3), sparse=True),
        lambda xp: xp.fromfunction(lambda i, j, by: i * by + j, (2, 3), by=10),
        lambda xp: xp.r_[0, 1:4, [7, 8], 0:1:3j],
        lambda xp: xp.r_[1, 2],
        lambda xp: xp.r_[xp.ones(2, "uint8"), 3],
        lambda xp: xp.r_["0,2", [1, 2], [3, 4]],
        lambda xp: xp.r_["1,2,0", [1, 2], [3, 4]],
        lambda xp: xp.c_[xp.ones(2), [[1, 2], [3, 4]], 0:2],
        lambda xp: xp.diag_indices_from(xp.ones((2, 2, 2))),
        lambda xp: xp.tril_indices_from(xp.ones((3, 4)), 1),
        lambda xp: xp.triu_indices_from(xp.ones((3, 4)), 1),
        lambda xp: xp.triu([1, 2, 3]),
        lambda xp: xp.vander([1.5, -2, 0], 6, increasing=True),
        lambda xp: xp.vander([1, 2, 3]),
        lambda xp: xp.vander([1, 2], 0),
    ],
)
def test_in_the_default_dtypes(call):
    agree(call, rtol=2e-6, atol=2e-7, narrowed=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda xp: xp.arange(2**62, -(2**62), -(2**60) - 1, dtype="int64"),
        lambda xp: xp.arange(2**64 - 1, 2**63, -(2**61), dtype="uint64"),
        lambda xp: xp.arange(0.3, 7, 0.1, dtype="float64"),
        lambda xp: xp.linspace(0.1, 1e300, 50, dtype="float64"),
        lambda xp: xp.linspace(xp.zeros(2, "float64"), 0.1, 5),
        lambda xp: xp.full(2, [0.1, 0.2], "float64"),
        lambda xp: xp.r_[xp.ones(1, "float64"), 0.1, [0.2]],
    ],
)
def test_wide_dtypes_keep_their_precision(call):
    agree(call)


def test_the_step_of_linspace_is_a_python_number():
    assert pw.linspace(0, 1, 11, retstep=True)[1] == 0.1


def test_linspace_does_not_read_its_ends():
    x = pw.tensor([3.0, -1.0]) * 2
    with counting() as change:
        points = pw.linspace(x.min(), x.max(), 5)
    assert change.readbacks == 0
    assert points.tolist() == [-2, 0, 2, 4, 6]


@given(st.integers(0, 4), st.integers(0, 4), st.integers(-5, 5), any_dtype("float32"))
@settings(max_examples=8)
def test_triangles_and_diagonals(rows, columns, k, dtype):
    x = sample((2, rows, columns), dtype)
    agree(lambda xp, x: (xp.tril(x, k), xp.triu(x, k), xp.diag(x[0], k)), x)
    agree(lambda xp, x: (xp.diagflat(x, k), xp.diag(x, k)), sample(rows, dtype))
    agree(lambda xp: xp.tril_indices(rows, k, columns) + xp.triu_indices(rows, k), narrowed=True)


def test_what_is_outside_a_triangle_is_zero_even_if_it_was_nan():
    agree(lambda xp, x: (xp.tril(x), xp.diag(x[0])), np.full((2, 2), np.nan, np.float32))


@pytest.mark.parametrize("shape, wrap", [((3, 4), False), ((8, 3), True), ((2, 2, 2), False)])
def test_fill_diagonal(shape, wrap):
    def filled(xp, x):
        xp.fill_diagonal(x[::-1], [7, 8], wrap)
        return x

    agree(filled, sample(shape))


def test_which_calls_copy():
    x = pw.zeros((2, 3))
    same = [pw.asanyarray(x), pw.ascontiguousarray(x), pw.array(x, copy=None, ndmin=3)]
    same += [pw.asfortranarray(x.T), pw.meshgrid(x, [1], copy=False)[0]]
    copies = [pw.array(x), pw.copy(x), pw.asarray(x, copy=True), pw.ascontiguousarray(x.T)]
    copies += [pw.meshgrid(x, [1, 2])[0]]
    x += 1
    assert [t.numpy().max() for t in same + copies] == [1] * 5 + [0] * 5


def test_a_grid_can_be_written_to():
    grid, _ = pw.meshgrid([1, 2], [3, 4])
    grid[0, 0] = 9
    assert grid.tolist() == [[9, 2], [1, 2]]


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: pw.asarray([1], copy=False), ValueError, "copy=False"),
        (lambda: pw.zeros(2, order="Z"), ValueError, "order"),
        (lambda: pw.linspace(0, 1, -1), pw.ShapeError, "negative"),
        (lambda: pw.linspace(0, 1j, dtype="float32"), pw.DTypeError, "complex"),
        (lambda: pw.meshgrid([1], indexing="yx"), ValueError, "'xy' or 'ij'"),
        (lambda: pw.diag(pw.ones((1, 1, 1))), pw.ShapeError, "vector or a matrix"),
        (lambda: pw.tril(1), pw.ShapeError, "tril"),
        (lambda: pw.vander([[1]]), pw.ShapeError, "vector"),
        (lambda: pw.fill_diagonal(pw.ones(2), 0), pw.ShapeError, "matrix"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_leaving_out_the_endpoint_changes_no_other_value():
    assert pw.linspace(1, 0, 35, endpoint=False).tolist() == pw.linspace(1, 0, 36).tolist()[:-1]


def test_tensors_in_any_row_of_a_list_keep_their_dtype_and_stay_on_the_device():
    c = resident(np.float64([0.3]))[0]
    with counting() as change:
        matrix = pw.array([[1, 0.1], [0.7, c]])
    assert change.readbacks == 0
    assert matrix.tolist() == [[1, 0.1], [0.7, 0.3]]
