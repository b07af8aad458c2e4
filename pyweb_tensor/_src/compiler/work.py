"""Estimating how long a GPU takes over a kernel, so that long work can be cut up.

The unit of work is the time of one multiply-add in a large float32 matrix product. The figures are
from an H100, and err on the high side, since a piece that is too short costs little.
"""

from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import NamedTuple

from pyweb_tensor._src.compiler.ir import (
    INDEX,
    LOAD,
    PARAM,
    PART,
    REDUCED,
    Access,
    Kernel,
    needed,
    reductions,
)
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.primitives import Op
from pyweb_tensor._src.graph.primitives.elementwise import ADD, DIVIDE, MULTIPLY, SQRT, Elementwise
from pyweb_tensor._src.graph.primitives.movement import GATHER
from pyweb_tensor._src.graph.primitives.reductions import DOT

MILLISECOND = 20 * 10**9
# Of a dispatch, and of a submit. A GPU that is a hundred times slower takes a second over it.
MAX_WORK = 10 * MILLISECOND
BYTE = 8  # To move one to or from memory, beside its neighbours.
LINE = 32 * BYTE  # The least that memory moves at once.
SCATTERED = 5 * LINE  # To reach an element at a computed position.
COORDINATE = 8  # To find one by division.

# By compute type: the work of a single operation, and of each unit of a library function's `cost`.
_OPERATION = {"c": 4, "U": 6, "I": 6, "d": 120, "z": 500}
_LIBRARY = {"c": 8, "U": 100, "I": 100, "d": 150, "z": 500}
# An op's `cost` is the length of its code, and these go through theirs several times.
_TURNS = {"gcd": 4, "random_gamma": 2, "random_binomial": 8}


class Work(NamedTuple):
    amount: float
    # The records of the run-time values that it depends on, as they bound a user's loops.
    bounds: tuple[int, ...] = ()


def arithmetic(op: Op, dtype: DType) -> float:
    """The work of an elementwise op or of one step of a reduction, on operands of this dtype."""
    compute_type = dtype._compute_type
    if op is DOT:
        return arithmetic(MULTIPLY, dtype) + arithmetic(ADD, dtype)
    if not isinstance(op, Elementwise) or op.cost == 1:
        return _OPERATION.get(compute_type, 0.6)
    if compute_type == "f" and op in (DIVIDE, SQRT):
        return 4
    return op.cost * _LIBRARY.get(compute_type, 6) * _TURNS.get(op.name, 1)


def kernel_work(kernel: Kernel, values: Mapping[int, int]) -> Work:
    """The work of all of a kernel, with no sharing of loads. `values` are by record."""
    code, rank = kernel.code, len(kernel.roles.rstrip(REDUCED))
    results = kernel.size(kernel.roles.replace(REDUCED, ""))
    points = kernel.size(kernel.roles) // kernel.size(PART)
    reduced = reductions(code)
    each = point_work(kernel, range(len(code)), values)
    stores = sum(_move(kernel, kernel.accesses[at], code[n].dtype) for at, n in kernel.stores)
    if not reduced or any(any(access.strides[rank:]) for access in kernel.written):
        # A fused row is computed again after it has been reduced.
        passes = min(len(reduced), 2) + 1
        return Work(points * (passes * each.amount + stores), each.bounds)
    step = point_work(kernel, needed(code, reduced), values).amount
    return Work(points * step + results * (each.amount + stores), each.bounds)


def point_work(kernel: Kernel, computed: Iterable[int], values: Mapping[int, int]) -> Work:
    """The work of these values of a kernel's code, at one point."""
    code, amount, bounds = kernel.code, float(COORDINATE * (len(kernel.shape) - 1)), set[int]()
    for op, dtype, args, ref in map(code.__getitem__, computed):
        if op is LOAD:
            amount += _move(kernel, kernel.accesses[ref], dtype)
        elif op is GATHER:
            amount += SCATTERED
        elif op is INDEX:
            amount += len(kernel.shape)
        elif getattr(op, "function", None):
            scalars = {
                number: kernel.scalars[code[arg].ref]
                for number, arg in enumerate(args)
                if code[arg].op is PARAM
            }
            called = import_module("pyweb_tensor._src.compiler.thread_work").thread_work
            work = called(op.function, {}, scalars, values)  # type: ignore[attr-defined]
            amount += work.amount
            bounds.update(work.bounds)
        elif args:
            amount += max(arithmetic(op, dtype), arithmetic(op, code[args[-1]].dtype))
    return Work(amount, tuple(sorted(bounds)))


def _move(kernel: Kernel, access: Access, dtype: DType) -> float:
    """Neighbouring threads go along the last dimension of a map, and any of a reduction."""
    strides = access.strides if REDUCED in kernel.roles else access.strides[-1:]
    gap = min(filter(None, map(abs, strides)), default=1)
    return min(BYTE * gap * max(dtype.itemsize, 4), LINE)
