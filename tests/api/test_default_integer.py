"""In `pyweb_tensor.numpy`, `int` has 64 bits, even in Pyodide, where NumPy's own has 32."""

import io
import pickle

import numpy
import pytest

import pyweb_tensor.numpy as np

pytestmark = pytest.mark.filterwarnings("ignore:.*has no GPU version")


@pytest.mark.parametrize(
    "claim",
    [
        "a.dtype == int and not a.dtype != int and a.dtype in (float, int) and a.dtype == 'int'",
        "a.dtype == np.int_ == np.intp == np.int64 and a.dtype == np.dtype(int) == a.dtype",
        "a.dtype != np.int32 and a.dtype != float and a.astype('int32').dtype != np.int_",
        "np.issubdtype(a.dtype, int) and np.issubdtype(a.dtype, np.integer)",
        "np.issubdtype(numpy.arange(2).dtype, int) and not np.issubdtype(float, int)",
        "isinstance(a.dtype, np.dtype) and repr(a) == 'array([0, 1, 2])'",
        "(repr(a.dtype), f'{a.dtype}', a.dtype.itemsize) == (\"dtype('int64')\", 'int64', 8)",
        "{numpy.dtype('int64'): 1}[a.dtype] and numpy.dtype('int64') == a.dtype",
        "pickle.loads(pickle.dumps(a.dtype)) == a.dtype",
        "numpy.zeros(1, a.dtype).itemsize == np.zeros(1, a.dtype).itemsize == 8",
        "np.iinfo(int).max == np.iinfo(a.dtype).max == 2**63 - 1 and np.uint(1).itemsize == 8",
        "np.result_type(1, 2) == np.promote_types(int, 'i1') == np.result_type(a, 1) == 'int64'",
        "np.can_cast(a.dtype, int) and np.dtype([('x', 'f4')]).names == ('x',)",
        "np.fromiter([2**40], int)[0] == np.loadtxt(io.StringIO(f'1 {2**40}'), int)[1] == 2**40",
        "np.zeros(1, 'int').dtype == np.vectorize(abs)([1]).dtype == 'int64'",
        "np.random.randint(2**40, 2**41, 2).min() >= 2**40 and type(np.random.randint(9)) is int",
        "np.random.randint(0, 9, 2, 'int32').dtype == 'int32'",
    ],
)
def test_a_claim_that_holds_on_a_desktop(claim):
    assert eval(claim, {"np": np, "numpy": numpy, "io": io, "pickle": pickle, "a": np.arange(3)})


def test_a_library_gets_numpys_own_dtype():
    code = compile("a.dtype", "/lib/site-packages/library.py", "eval")
    assert eval(code, {"a": np.arange(3)}) is numpy.dtype("int64")
