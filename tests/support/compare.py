"""Comparing tensors with NumPy."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.tensor.handle import node_of

DTYPES = ["bool", "uint8", "int32", "uint32", "float32"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
# Those that NumPy has, which is all but bfloat16.
ALL_DTYPES = ["bool", *INTEGERS, "float16", "float32", "float64", "complex64", "complex128"]

# What NumPy's result dtypes are here, where no 64-bit or half type arrives by accident.
NARROWED = {
    "int64": "int32",
    "uint64": "uint32",
    "float64": "float32",
    "float16": "float32",
    "complex128": "complex64",
}


def sample(shape, dtype="float32", seed=0):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    if np.dtype(dtype).kind == "c":
        return np.asarray(rng.standard_normal(shape) + 1j * rng.standard_normal(shape), dtype)
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    info = np.iinfo(dtype)
    return np.asarray(rng.integers(info.min, info.max, shape, dtype, endpoint=True))


def small_ints(shape, seed=0):
    """Floats whose sums and products are exact in any order, so results can be compared exactly."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float32)


def is_total(tensor):
    """Whether it has 64-bit integers only because a sum or a product widened them."""
    return tensor.dtype.kind in "iu" and node_of(tensor).is_weak


def assert_same(tensor, expected, rtol=0.0, atol=0.0):
    """`assert_equal`, once NumPy's 64-bit and half results have been given 32 bits.

    A sum of integers keeps its 64, but for Pyodide's NumPy, which has only the low half of it.
    """
    expected = np.asarray(expected)
    if is_total(tensor):
        tensor = tensor.astype(expected.dtype) if np.dtype(int).itemsize == 4 else tensor
    else:
        with np.errstate(over="ignore"):
            expected = expected.astype(NARROWED.get(expected.dtype.name, expected.dtype))
    assert_equal(tensor, expected, rtol, atol)


def assert_equal(tensor, expected, rtol=0.0, atol=0.0):
    """Same shape, dtype and values; exactly, unless the dtype is float and a tolerance is given."""
    expected = np.asarray(expected)
    assert isinstance(tensor, pw.Tensor)
    assert (tensor.shape, tensor.dtype) == (expected.shape, expected.dtype)
    actual = tensor.numpy()
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind in "fc" and (rtol or atol):
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol)
    elif not np.array_equal(actual, expected):  # The quick test first, for large arrays.
        np.testing.assert_array_equal(actual, expected)


def check(function, *arrays, rtol=0.0, atol=0.0):
    """`function(library, *operands)` gives the same in NumPy and here."""
    with np.errstate(all="ignore"):
        expected = function(np, *(array.copy() for array in arrays))
    assert_same(function(pw, *map(pw.tensor, arrays)), expected, rtol, atol)


def resident(array):
    """A tensor that exists only on the device, as the result of a computation does."""
    tensor = pw.where(True, pw.tensor(array), pw.zeros((), array.dtype))
    pw.eval(tensor)
    return tensor


@contextmanager
def counting():
    """Gives an object that, after the block, has the change in each of `pw.stats()`."""
    change, before = SimpleNamespace(), pw.stats()
    yield change
    for name, old, new in zip(before._fields, before, pw.stats(), strict=True):
        setattr(change, name, new - old)


def softmax(x, axis=-1):
    weights = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def conv2d(x, weight, stride=(1, 1), padding=(0, 0), dilation=(1, 1), groups=1):
    """By NumPy's sliding windows."""
    x = np.pad(x, [(0, 0), (0, 0), *[p if isinstance(p, tuple) else (p, p) for p in padding]])
    reach = [d * (k - 1) + 1 for d, k in zip(dilation, weight.shape[2:], strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, reach, axis=(2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    pairs = zip(np.split(windows, groups, 1), np.split(weight, groups), strict=True)
    return np.concatenate([np.einsum("nchwij,ocij->nohw", a, b) for a, b in pairs], 1)
