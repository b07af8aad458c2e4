import copy
import pickle

import numpy as np
import pytest
from support.compare import DTYPES, assert_equal, assert_same, sample

import pyweb_tensor as pw


@pytest.mark.parametrize(
    "data, dtype",
    [(1.5, "float32"), (2, "int32"), (True, "bool"), ([[1, 2.5]], "float32"), ([], "float32")],
)
def test_python_numbers_take_the_default_dtypes(data, dtype):
    assert_same(pw.tensor(data), np.array(data, dtype))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (7,), (3, 5)])
def test_arrays_keep_their_dtype_through_the_device(dtype, shape):
    x = sample(shape, dtype)
    tensor = pw.tensor(x)
    assert (tensor.ndim, tensor.size, tensor.nbytes) == (x.ndim, x.size, x.nbytes)
    assert_same(pw.maximum(tensor, tensor), x)


def test_arrays_in_any_layout():
    x = sample((6, 4))
    for array in (x.T, x[::-2, 1:], np.broadcast_to(x[0], (3, 4)), x.astype(">f4")):
        assert_same(pw.tensor(array) + 0, array.astype(np.float32))


@pytest.mark.parametrize("spelling", [pw.float32, np.float32, np.dtype("f4"), "float32", "f32"])
def test_dtype_spellings(spelling):
    tensor = pw.tensor([1, 2, 3, 4], shape=(2, -1), dtype=spelling)
    assert_same(tensor, np.array([[1, 2], [3, 4]], np.float32))
    assert tensor.dtype == spelling
    assert tensor.dtype != np.int32
    assert np.zeros(1, tensor.dtype).dtype == np.float32


def test_making_or_using_an_array_takes_a_snapshot():
    source = np.ones(3, np.float32)
    made, used = pw.asarray(source), pw.ones(3) + source
    source[:] = 7
    made.numpy()[:] = 9
    assert (made.tolist(), used.tolist()) == ([1, 1, 1], [2, 2, 2])


def test_asarray_keeps_a_tensor_and_tensor_copies_it():
    original = pw.zeros(2)
    assert pw.asarray(original) is original
    copies = [pw.tensor(original), copy.copy(original), pickle.loads(pickle.dumps(original))]
    original += 1
    assert [made.tolist() for made in copies] == [[0, 0]] * 3


def test_a_list_of_tensors():
    assert_same(pw.tensor([pw.ones(2).sum(), 3.0]), [2.0, 3.0])


def test_filled_tensors():
    assert_same(pw.zeros((2, 3)), np.zeros((2, 3)))
    assert_same(pw.ones(3, pw.uint8), np.ones(3, np.uint8))
    assert_same(pw.full((2,), 7), [7, 7])
    assert_same(pw.full((2, 2), pw.tensor([1.0, pw.pi])), [[1, np.pi]] * 2)
    assert_same(pw.full(2, pw.nan), [np.nan] * 2)
    like = pw.tensor([[1, 2]])
    assert_same(pw.zeros_like(like), [[0, 0]])
    assert_same(pw.ones_like(like, pw.bool), [[True, True]])
    assert_same(pw.full_like(like.T, 2.9), [[2], [2]])


@pytest.mark.parametrize(
    "bounds",
    [(5,), (0,), (3, 1), (10, -5, -3), (2**31 - 3, 2**31), (0, 1, 0.1), (-1.5, 2), (5, -5, -0.01)],
)
def test_arange(bounds):
    expected = np.arange(
        *bounds, dtype=np.float64 if any(isinstance(b, float) for b in bounds) else np.int64
    )
    assert_same(pw.arange(*bounds), expected, rtol=2e-7, atol=1e-12)


@pytest.mark.parametrize(
    "arguments", [(0, 1, 11), (-1, 1, 1001), (5, -3, 7, False), (2, 9, 1), (1, 2, 0), (0, 10, 4)]
)
def test_linspace(arguments):
    assert_same(pw.linspace(*arguments), np.linspace(*arguments), rtol=2e-7, atol=1e-12)
    assert_equal(pw.linspace(*arguments, dtype=int), np.linspace(*arguments, dtype=np.int64))


@pytest.mark.parametrize("arguments", [(3,), (2, 5), (4, 3, -1), (3, 3, 2), (2, 2, 10**12), (0,)])
def test_eye(arguments):
    expected = np.eye(*arguments) if max(arguments) < 100 else np.zeros((2, 2))
    assert_same(pw.eye(*arguments), expected)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: pw.tensor(2, "datetime64"), pw.DTypeError, "datetime64 is not supported"),
        (lambda: pw.zeros(2, "nonsense"), pw.DTypeError, "'nonsense' is not a dtype"),
        (lambda: pw.tensor([[1], [2, 3]]), pw.ShapeError, "differ in length"),
        (lambda: pw.tensor([1, None]), pw.DTypeError, "object"),
        (lambda: pw.tensor([1j], pw.float32), pw.DTypeError, "complex"),
        (lambda: pw.tensor([2**31], pw.int32), OverflowError, "2147483648 .* int32"),
        (lambda: pw.tensor([-1], pw.uint8), OverflowError, "-1 .* uint8"),
        (lambda: pw.tensor([1, 2, 3], shape=(2, 2)), pw.ShapeError, r"\(3,\).*\(2, 2\)"),
        (lambda: pw.zeros((2, -1)), pw.ShapeError, "zeros: .*negative"),
        (lambda: pw.zeros(2.5), TypeError, "zeros: .*2.5"),
        (lambda: pw.arange(0, 5, 0), ValueError, "nonzero step"),
        (lambda: pw.arange(2**31 - 1, 2**31 + 1, dtype="i4"), OverflowError, "int32"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
