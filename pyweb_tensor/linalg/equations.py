"""Linear equations, inverses, and the Cholesky factor."""

from collections.abc import Sequence
from math import prod
from operator import index
from typing import Any

from pyweb_tensor.api.gradients import custom_gradient
from pyweb_tensor.core.errors import ShapeError
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.shapes import as_axes, broadcast_shapes
from pyweb_tensor.core.view import View, dense
from pyweb_tensor.graph.creation import iota
from pyweb_tensor.graph.elementwise import apply, binary, cast, real, unary, where
from pyweb_tensor.graph.products import matmul
from pyweb_tensor.graph.ranges import eye
from pyweb_tensor.graph.views import (
    broadcast_to,
    concatenate,
    copy,
    flattened,
    permuted,
    reshape,
    view_of,
)
from pyweb_tensor.handle.base import node
from pyweb_tensor.handle.dialects import keeps_dialect
from pyweb_tensor.handle.pairing import paired
from pyweb_tensor.handle.tensor import Tensor, as_tensor, wrap
from pyweb_tensor.linalg import gradients
from pyweb_tensor.linalg.checks import LinAlgError, checked, solver_dtype, square_matrices
from pyweb_tensor.ops import elementwise as ops
from pyweb_tensor.ops.factors import CHOLESKY, SOLVE

_SINGULAR = "Singular matrix"


@keeps_dialect
def solve(a: Any, b: Any) -> Tensor:
    """The `x` of `a @ x = b`, by LU with partial pivoting. `b` is a vector only if it is 1-D.

    A singular matrix raises `LinAlgError`.
    """
    return wrap(checked(*_solve(*paired(a, b)), _SINGULAR))


def _solve(a: Node, b: Node) -> tuple[Node, Node]:
    dtype = solver_dtype(a.dtype, b.dtype)
    a = square_matrices("solve", wrap(cast(a, dtype)))
    size, own = a.shape[-1], b.shape[-2:]
    if own[:1] != (size,):
        raise ShapeError(
            f"solve: a has shape {a.shape}, so b needs shape ({size},) or (..., {size}, k), "
            f"but has {b.shape}"
        )
    batch = broadcast_shapes("solve, batch axes", a.shape[:-2], b.shape[:-2])
    b = broadcast_to(cast(b, dtype), batch + own)

    # Right-hand sides that share a matrix become its columns, so that it is factored once.
    sizes = (1,) * (len(batch) + 2 - len(a.shape)) + a.shape[:-2]
    distinct = [axis for axis, count in enumerate(sizes) if count != 1]
    order = [*distinct, len(batch)]
    order += [axis for axis in range(len(b.shape)) if axis not in order]
    b = permuted(b, order)
    rows, columns = b.shape[: len(distinct) + 1], b.shape[len(distinct) + 1 :]
    x, faults = _divide(reshape(a, (*rows, size)), reshape(b, (*rows, prod(columns))))
    return copy(permuted(reshape(x, b.shape), list(map(order.index, range(len(order)))))), faults


def _divide(a: Node, b: Node) -> tuple[Node, Node]:
    system = concatenate("solve", (a, b), -1)
    solved = apply(SOLVE, (system,), system.shape, system.dtype)
    x = view_of(solved, View(b.shape, dense(system.shape).strides, a.shape[-1]))
    return copy(x), binary(ops.EQUAL, diagonal_of(solved), 0)


def diagonal_of(x: Node) -> Node:
    """Of matrices that are at least as wide as they are tall."""
    *batch, row, column = dense(x.shape).strides
    return view_of(x, View(x.shape[:-1], (*batch, row + column)))


def invert(a: Node) -> tuple[Node, Node]:
    """The inverses, and which of each one's pivots are zero."""
    size = a.shape[-1]
    return _divide(a, broadcast_to(eye(size, size, 0, a.dtype, a.device), a.shape))


@keeps_dialect
def inv(a: Any) -> Tensor:
    """The inverse of each matrix. A singular one raises `LinAlgError`."""
    return wrap(checked(*invert(square_matrices("inv", a)), _SINGULAR))


@keeps_dialect
def cholesky(a: Any, /, *, upper: bool = False) -> Tensor:
    """The lower triangular `L` of `a = L @ L^H`, or with `upper`, the `U` of `a = U^H @ U`.

    Only that triangle of `a` is read. One that is not positive definite raises `LinAlgError`.
    """
    factor: Tensor = _checked_cholesky(wrap(square_matrices("cholesky", a)), bool(upper))
    return factor


@custom_gradient(gradients.cholesky)
def _checked_cholesky(a: Tensor, upper: bool) -> Tensor:
    return wrap(checked(*_cholesky(node(a), upper), "Matrix is not positive definite"))


def _cholesky(a: Node, upper: bool) -> tuple[Node, Node]:
    *batch, row, column = range(len(a.shape))
    order = [*batch, row, column] if upper else [*batch, column, row]
    factor = apply(CHOLESKY, (permuted(a, order),), a.shape, a.dtype)
    faults = unary(ops.INVERT, binary(ops.LESS, 0, real(diagonal_of(factor))))
    rows, columns = iota((a.shape[-1], 1)), iota(a.shape[-1:])
    is_kept = binary(ops.LESS_EQUAL, *((rows, columns) if upper else (columns, rows)))
    return where(is_kept, permuted(factor, order), 0), faults


@keeps_dialect
def matrix_power(a: Any, n: int) -> Tensor:
    """Each matrix to an integer power, by repeated squaring. A negative one inverts it first."""
    base, exponent = node(a), index(n)
    size = square_matrices("matrix_power", wrap(base)).shape[-1]
    if exponent == 0:
        return wrap(copy(broadcast_to(eye(size, size, 0, base.dtype, base.device), base.shape)))
    if exponent < 0:
        base = node(inv(wrap(base)))
    result = base
    for bit in f"{abs(exponent):b}"[1:]:
        result = matmul(result, result)
        if bit == "1":
            result = matmul(result, base)
    return wrap(copy(result))


@keeps_dialect
def tensorsolve(a: Any, b: Any, axes: Sequence[int] | None = None) -> Tensor:
    """The `x` of `tensordot(a, x, x.ndim) = b`, once `axes` of `a` have been moved to the end."""
    a, b = paired(a, b)
    if axes is not None:
        last = as_axes("tensorsolve", axes, a.shape)
        a = permuted(a, [*(axis for axis in range(len(a.shape)) if axis not in last), *last])
    shape = a.shape[len(b.shape) :]
    if not b.size == prod(shape) == prod(a.shape[: len(b.shape)]):
        raise LinAlgError(
            f"tensorsolve: shapes {a.shape} and {b.shape} do not give one equation for each unknown"
        )
    x = solve(wrap(reshape(a, (b.size, b.size))), wrap(flattened(b)))
    return x.reshape(shape)


@keeps_dialect
def tensorinv(a: Any, ind: int = 2) -> Tensor:
    """The inverse of `a` under `tensordot(_, a, ind)`."""
    if ind <= 0:
        raise ValueError(f"tensorinv: ind has to be positive, got {ind}")
    x = as_tensor(a)
    rows, columns = x.shape[:ind], x.shape[ind:]
    return inv(x.reshape(prod(rows), prod(columns))).reshape(columns + rows)
