"""Calls that are made twice, on NumPy's arrays and on tensors, and compared."""

import sys

import numpy as np
from hypothesis import strategies as st

import pyweb_tensor as pw
from support.compare import ALL_DTYPES, assert_equal, assert_same, sample


def on_gpu():
    return pw.default_device().kind != "cpu"


def dtypes_or(*few):
    """Every dtype on the CPU. Where each costs a shader, only the given ones."""
    return few if on_gpu() else ALL_DTYPES


def any_dtype(*few):
    return st.deferred(lambda: st.sampled_from(dtypes_or(*few)))


def exact_sample(shape, dtype, seed=0):
    """Values whose sums and products are the same in any order: small, or wrapping integers."""
    values = sample(shape, dtype, seed)
    return np.asarray(values.round()) if values.dtype.kind in "fc" else values


def agree(call, *arrays, rtol=0.0, atol=0.0, narrowed=False):
    """`call(library, *operands)` gives the same tensor, or sequence of them, as in NumPy.

    With `narrowed`, NumPy's 64-bit results are expected in 32 bits.
    """
    with np.errstate(all="ignore"):
        expected = call(np, *(array.copy() for array in arrays))
    found = call(pw, *map(pw.tensor, arrays))
    if isinstance(expected, (tuple, list)):
        assert type(found) is type(expected)
    else:
        found, expected = [found], [expected]
    for tensor, array in zip(found, expected, strict=True):
        (assert_same if narrowed else assert_equal)(tensor, array, rtol, atol)


def python_calls(work):
    """How many of Python's own functions `work()` calls, itself included."""
    events = []
    sys.setprofile(lambda frame, event, _: events.append(event))
    try:
        work()
    finally:
        sys.setprofile(None)
    return events.count("call")
