"""Every elementwise record, found by itself: each scalar expression against its NumPy reference."""

import pkgutil
from importlib import import_module

import numpy as np
import pytest

import pyweb_tensor as pw
from pyweb_tensor._src.graph import primitives
from pyweb_tensor._src.graph.node import apply
from pyweb_tensor._src.graph.primitives.elementwise import GUARD, WHERE, Elementwise
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import wrap

PRIMITIVES = {
    found.name: found
    for module in pkgutil.iter_modules(primitives.__path__, f"{primitives.__name__}.")
    if not module.name.endswith(".random")  # Its operands are keys and counters.
    for found in vars(import_module(module.name)).values()
    if type(found) is Elementwise and found not in (WHERE, GUARD)  # These mix dtypes.
}
# A dtype for each compute type.
DTYPES = [pw.float32, pw.uint32, pw.int32, pw.bool, pw.uint64, pw.int64, pw.float64]
DTYPES += [pw.complex64, pw.complex128]
OPERANDS = [[1, 2, 7, 12, 30], [3, 2, 1, 4, 2], [5, 1, 2, 3, 9]]


def test_the_records_are_found():
    assert {"add", "exp", "gcd"} <= PRIMITIVES.keys()


def every_expression():
    for name, op in PRIMITIVES.items():
        taken = [dtype for dtype in DTYPES if dtype in op.results]
        for dtype in taken:
            marks = [] if dtype is taken[0] else [pytest.mark.slow]
            yield pytest.param(op, dtype, id=f"{name}-{dtype}", marks=marks)


@pytest.mark.not_on_cpu
@pytest.mark.parametrize(("op", "dtype"), list(every_expression()))
def test_an_expression_computes_what_its_reference_does(op, dtype):
    arrays = [np.array(values, dtype.dtype) for values in OPERANDS[: op.arity]]
    if dtype.kind in "fc":
        arrays[0] /= 32
    result = apply(op, [node_of(pw.tensor(array)) for array in arrays], (5,), op.results[dtype])
    np.testing.assert_allclose(wrap(result).numpy(), op.reference(*arrays), 1e-5)
