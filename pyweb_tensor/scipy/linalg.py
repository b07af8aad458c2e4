"""SciPy's triangular solvers, LU and matrix exponential. Leading axes are a batch."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import CannotBlockError, ShapeError
from pyweb_tensor._src.graph.functions.composites import is_finite
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.reductions import any_, guard
from pyweb_tensor._src.graph.functions.views import untracked
from pyweb_tensor._src.graph.node import Node, cast, constant, where
from pyweb_tensor._src.tensor.handle import node, node_of
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.linalg import _exponential, _triangular
from pyweb_tensor.linalg._equations import diagonal_of
from pyweb_tensor.linalg._operands import LinAlgError, adjoint, may_wait
from pyweb_tensor.scipy._floats import at_least_single, inexact
from pyweb_tensor.scipy._names import export, in_scipy

__all__ = [
    "LinAlgError", "cho_factor", "cho_solve", "expm", "lu_factor", "lu_solve", "solve_triangular",
]  # fmt: skip

_NOT_FINITE, _ZERO_PIVOT = 2, 1


def _floats(*operands: ArrayLike) -> list[Tensor]:
    """In the narrowest of LAPACK's four dtypes that holds them all."""
    nodes = [node(x) for x in operands]
    dtype = at_least_single(*nodes)
    return [wrap(cast(x, dtype)) for x in nodes]


@composite(1)
def _any_not_finite(x: Node) -> Node:
    return any_(~is_finite(x), None, False)


@composite(1)
def _any_zero_pivot(a: Node) -> Node:
    return any_(diagonal_of(a).equals(0), None, False)


def _fault(finite: tuple[Tensor, ...], triangle: Tensor | None = None) -> Node | None:
    """The worst that is wrong with these operands, unless there is nothing to look at."""
    found = None
    if triangle is not None and triangle.size:
        found = cast(_any_zero_pivot(untracked(node_of(triangle))), dtypes.int32)
    for x in finite:
        if x.size:
            is_bad = _any_not_finite(untracked(node_of(x)))
            found = where(is_bad, _NOT_FINITE, found or constant(0, dtypes.int32))
    return found


def _error(name: str, fault: int) -> Exception:
    if fault == _ZERO_PIVOT:
        return LinAlgError(f"{name}: singular matrix, with a zero on its diagonal")
    return ValueError(f"{name}: an array must not contain infs or NaNs; see check_finite")


def _read(fault: Node, *results: Tensor) -> int | None:
    """Its value, if Python can wait. The results are computed in the same submit."""
    if may_wait():
        with suppress(CannotBlockError):
            pw.eval(*results, found := wrap(fault))
            return int(found)
    return None


def _checked(name: str, x: Tensor, fault: Node | None) -> Tensor:
    if fault is None or (found := _read(fault, x)) == 0:
        return x
    if found:
        raise _error(name, found)
    return wrap(guard(node_of(x), fault, lambda code: _error(name, code)))


def _square(name: str, a: Tensor, error: type[Exception] = ShapeError) -> Tensor:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise error(f"{name}: expected square matrices, got shape {a.shape}")
    return a


def _by_columns(name: str, a: Tensor, b: Tensor, solve: Callable[[Tensor], Tensor]) -> Tensor:
    """`solve`, which takes matrices, of what may be a vector."""
    if b.shape[-2:][:1] != _square(name, a).shape[-1:]:
        raise ShapeError(f"{name}: shapes {a.shape} and {b.shape} are incompatible")
    return solve(b[:, None])[..., 0] if b.ndim == 1 else solve(b)


def _transposition(name: str, trans: Any) -> int:
    found = {"N": 0, "T": 1, "C": 2}.get(trans, trans)
    if found not in (0, 1, 2):
        raise ValueError(f"{name}: trans is {trans!r}; use 0, 1 or 2, or 'N', 'T' or 'C'")
    return int(found)


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """The `x` of `a @ x = b`, from one triangle of `a`, or of its transpose or its adjoint."""
    name, (matrix, right) = "solve_triangular", _floats(a, b)
    turn = _transposition(name, trans)

    def solve(columns: Tensor) -> Tensor:
        left = adjoint(matrix) if turn == 2 else matrix.mT if turn else matrix
        is_lower = bool(lower) != bool(turn)
        return _triangular.solve_triangular(left, columns, is_lower, bool(unit_diagonal))

    x = _by_columns(name, matrix, right, solve)
    finite = (matrix, right) if check_finite else ()
    return _checked(name, x, _fault(finite, None if unit_diagonal or not x.size else matrix))


def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Tensor, bool]:
    """The Cholesky factor, with zeros in its other triangle, and `lower`, for `cho_solve`."""
    matrix = _square("cho_factor", pw.atleast_2d(_floats(a)[0]))
    matrix = _checked("cho_factor", matrix, _fault((matrix,) if check_finite else ()))
    return pw.linalg.cholesky(matrix, upper=not lower), lower


def cho_solve(
    c_and_lower: tuple[ArrayLike, bool],
    b: ArrayLike,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """The `x` of `A @ x = b`, from a Cholesky factor of `A` and whether that is the lower one."""
    c, is_lower = c_and_lower
    factor, right = _floats(c, b)

    def solve(columns: Tensor) -> Tensor:
        lower = factor if np.all(is_lower) else adjoint(factor)
        half = _triangular.solve_triangular(lower, columns, True, False)
        return _triangular.solve_triangular(adjoint(lower), half, False, False)

    x = _by_columns("cho_solve", factor, right, solve)
    return _checked("cho_solve", x, _fault((factor, right) if check_finite else ()))


def lu_factor(
    a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Tensor, Tensor]:
    """`L` and `U` in one matrix, and for each row the one that it was swapped with."""
    (matrix,) = _floats(a)
    if matrix.ndim < 2:
        raise ShapeError(f"lu_factor: expected matrices, got shape {matrix.shape}")
    packed, swaps = _triangular.lu_factor(matrix, True)
    fault = _fault((matrix,) if check_finite else (), packed[..., : swaps.shape[-1], :])
    found = 0 if fault is None else _read(fault, packed, swaps)
    if found is None:
        return _checked("lu_factor", packed, _fault((matrix,) if check_finite else ())), swaps
    if found == _NOT_FINITE:
        raise _error("lu_factor", found)
    if found:
        kind = getattr(in_scipy("scipy.linalg"), "LinAlgWarning", RuntimeWarning)
        warnings.warn("lu_factor: a pivot is exactly zero. Singular matrix.", kind, stacklevel=2)
    return packed, swaps


def lu_solve(
    lu_and_piv: tuple[ArrayLike, ArrayLike],
    b: ArrayLike,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """The `x` of `A @ x = b` from `lu_factor(A)`. `trans=1` takes `A.T`, and 2 its adjoint."""
    (packed, right), swaps = _floats(lu_and_piv[0], b), pw.asarray(lu_and_piv[1])
    turn = _transposition("lu_solve", trans)
    if swaps.shape[-1:] != packed.shape[-1:]:
        raise ShapeError(f"lu_solve: pivots of {swaps.shape} do not fit factors of {packed.shape}")

    def solve(columns: Tensor) -> Tensor:
        factors = packed.conj() if turn == 1 else packed
        return _triangular.lu_solve(factors, swaps, columns, bool(turn))

    x = _by_columns("lu_solve", packed, right, solve)
    return _checked("lu_solve", x, _fault((right,) if check_finite else ()))


def expm(A: ArrayLike) -> Tensor:
    """The exponential of each matrix."""
    a = pw.asarray(A)
    a = a.reshape(1, 1) if a.size == 1 and a.ndim < 2 else a
    x = node_of(_square("expm", a, LinAlgError))
    return _exponential.expm(wrap(inexact(x)))


export(globals())
