"""Linear equations, inverses, and the Cholesky factor."""

from collections.abc import Sequence
from math import log, prod
from operator import index
from typing import NamedTuple

from pyweb_tensor._src.api.gradients import custom_gradient
from pyweb_tensor._src.graph.dtypes import int32
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.products import matmul
from pyweb_tensor._src.graph.functions.ranges import eye
from pyweb_tensor._src.graph.functions.reductions import prod_, sum_
from pyweb_tensor._src.graph.functions.views import (
    broadcast_to,
    concatenate,
    copy,
    flattened,
    permuted,
    reshape,
    untracked,
    view_of,
)
from pyweb_tensor._src.graph.node import Node, apply, cast, constant, nominal_dtype, real, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.linalg import CHOLESKY, ELIMINATE, SOLVE
from pyweb_tensor._src.graph.shapes import as_axes, broadcast_shapes
from pyweb_tensor._src.graph.sizes import ceil_div
from pyweb_tensor._src.graph.view import View, dense
from pyweb_tensor._src.tensor.handle import node, node_of
from pyweb_tensor._src.tensor.pairing import paired
from pyweb_tensor._src.tensor.publishing import published
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.linalg import _gradients as gradients
from pyweb_tensor.linalg._operands import (
    LinAlgError,
    checked,
    larger_part,
    largest_part,
    scaled,
    solver_dtype,
    square_matrices,
    times_power_of_two,
    transposed,
)
from pyweb_tensor.linalg._precision import SMALLEST_RATIO, Results, in_enough_precision, is_double

_SINGULAR = "Singular matrix"


@published
def solve(a: ArrayLike, b: ArrayLike) -> Tensor:
    """The `x` of `a @ x = b`, by LU with partial pivoting. `b` is a vector only if it is 1-D.

    A singular matrix raises `LinAlgError`.
    """
    return wrap(_solve(*paired(a, b)))


def _solve(a: Node, b: Node) -> Node:
    dtype = solver_dtype(nominal_dtype(a), nominal_dtype(b))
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
    x = _divide(reshape(a, (*rows, size)), reshape(b, (*rows, prod(columns))))
    return copy(permuted(reshape(x, b.shape), list(map(order.index, range(len(order))))))


def _divide(a: Node, b: Node) -> Node:
    def compute(left: Tensor, right: Tensor) -> tuple[Results, Tensor]:
        x, pivots = eliminate(node_of(left), node_of(right))
        if is_double(left):  # Only here is a zero pivot the matrix's fault.
            x = checked(x, pivots.equals(0), _SINGULAR)
        return (wrap(x),), are_uneven(pivots)

    return node_of(in_enough_precision(compute, wrap(a), wrap(b))[0])


def are_uneven(pivots: Node) -> Tensor:
    """Which are far below the largest, as in a nearly singular or badly scaled matrix."""
    return wrap(_uneven(untracked(pivots)))


@composite(1)
def _uneven(pivots: Node) -> Node:
    return larger_part(pivots) <= largest_part(pivots, (-1,)) * SMALLEST_RATIO


def eliminate(a: Node, b: Node) -> tuple[Node, Node]:
    """The solutions, and the pivots."""
    solved = _solved(a, b)
    x = view_of(solved, View(b.shape, dense(solved.shape).strides, a.shape[-1]))
    return copy(x), diagonal_of(solved)


@composite(2)
def _solved(a: Node, b: Node) -> Node:
    system = concatenate("solve", (a, b), -1)
    return apply(SOLVE, (system,), system.shape, system.dtype)


def diagonal_of(x: Node) -> Node:
    """Of matrices that are at least as wide as they are tall."""
    *batch, row, column = dense(x.shape).strides
    return view_of(x, View(x.shape[:-1], (*batch, row + column)))


def identities_like(a: Node) -> Node:
    size = a.shape[-1]
    return broadcast_to(eye(size, size, 0, a.dtype, a.device), a.shape)


@published
def inv(a: ArrayLike) -> Tensor:
    """The inverse of each matrix. A singular one raises `LinAlgError`."""
    x = square_matrices("inv", a)
    return wrap(_divide(x, identities_like(x)))


@published
def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Tensor:
    """The lower triangular `L` of `a = L @ L^H`, or with `upper`, the `U` of `a = U^H @ U`.

    Only that triangle of `a` is read. One that is not positive definite raises `LinAlgError`.
    """
    return _checked_cholesky(wrap(square_matrices("cholesky", a)), bool(upper))


@custom_gradient(gradients.cholesky)
def _checked_cholesky(a: Tensor, upper: bool) -> Tensor:
    return wrap(checked(*_cholesky(node(a), upper), "Matrix is not positive definite"))


def _cholesky(a: Node, upper: bool) -> tuple[Node, Node]:
    factor = apply(CHOLESKY, (a if upper else transposed(a),), a.shape, a.dtype)
    return _triangle(factor, upper), _not_positive(factor)


@composite(1)
def _triangle(factor: Node, upper: bool) -> Node:
    rows, columns = iota((factor.shape[-1], 1)), iota(factor.shape[-1:])
    return (
        where(rows <= columns, factor, 0)
        if upper
        else where(columns <= rows, transposed(factor), 0)
    )


@composite(1)
def _not_positive(factor: Node) -> Node:
    return ~(real(diagonal_of(factor)) > 0)


@published
def matrix_power(a: ArrayLike, n: int) -> Tensor:
    """Each matrix to an integer power, by repeated squaring. A negative one inverts it first."""
    base, exponent = node(a), index(n)
    square_matrices("matrix_power", wrap(base))
    if exponent == 0:
        return wrap(copy(identities_like(base)))
    if exponent < 0:
        base = node(inv(wrap(base)))
    result = base
    for bit in f"{abs(exponent):b}"[1:]:
        result = matmul(result, result)
        if bit == "1":
            result = matmul(result, base)
    return wrap(copy(result))


@published
def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> Tensor:
    """The `x` of `tensordot(a, x, x.ndim) = b`, once `axes` of `a` have been moved to the end."""
    left, right = paired(a, b)
    if axes is not None:
        last = as_axes("tensorsolve", axes, left.shape)
        left = permuted(
            left, [*(axis for axis in range(len(left.shape)) if axis not in last), *last]
        )
    shape = left.shape[len(right.shape) :]
    if not right.size == prod(shape) == prod(left.shape[: len(right.shape)]):
        raise LinAlgError(
            f"tensorsolve: shapes {left.shape} and {right.shape} "
            "do not give one equation for each unknown"
        )
    x = solve(wrap(reshape(left, (right.size, right.size))), wrap(flattened(right)))
    return x.reshape(shape)


@published
def tensorinv(a: ArrayLike, ind: int = 2) -> Tensor:
    """The inverse of `a` under `tensordot(_, a, ind)`."""
    if ind <= 0:
        raise ValueError(f"tensorinv: ind has to be positive, got {ind}")
    x = as_tensor(a)
    rows, columns = x.shape[:ind], x.shape[ind:]
    return inv(x.reshape(prod(rows), prod(columns))).reshape(columns + rows)


# Determinants, as products of pivots that cannot overflow on the way.

GROUP = 64  # So many fractions, each below 2^1.5 in size, have a product that float32 holds.


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


@published
def det(a: ArrayLike) -> Tensor:
    """The determinant of each matrix."""
    return _det(wrap(square_matrices("det", a)))


@custom_gradient(gradients.det)
def _det(a: Tensor) -> Tensor:
    return scaled(*in_enough_precision(_determinant, a))


@published
def slogdet(a: ArrayLike) -> SlogdetResult:
    """The sign of each determinant, and the logarithm of its size: 0 and `-inf` if it is zero."""
    return SlogdetResult(*_slogdet(wrap(square_matrices("slogdet", a))))


@custom_gradient(gradients.slogdet)
def _slogdet(a: Tensor) -> tuple[Tensor, Tensor]:
    fraction, power = map(node_of, in_enough_precision(_determinant, a))
    return wrap(_direction(fraction)), wrap(_log_size(fraction, power))


@composite(1)
def _direction(x: Node) -> Node:
    size = abs(x)
    is_infinite = size.apply(ops.ISINF)
    direction = where(is_infinite, where(real(x) < 0, -1, 1), x)
    return direction / where(is_infinite | size.equals(0), 1, size)


@composite(2)
def _log_size(fraction: Node, power: Node) -> Node:
    size = abs(fraction)
    return size.apply(ops.LOG) + cast(power, size.dtype) * log(2)


def _determinant(matrix: Tensor) -> tuple[Results, Tensor]:
    """A fraction and the power of two that multiplies it, and the doubts about them."""
    a = node_of(matrix)
    pivots = diagonal_of(apply(ELIMINATE, (a,), a.shape, a.dtype))
    return (wrap(_product(pivots, 0)), wrap(_product(pivots, 1))), are_uneven(pivots)


@composite(1)
def _product(pivots: Node, part: int) -> Node:
    """Its fraction, which is part 0, or its power of two."""
    batch = pivots.shape[:-1]
    fractions, powers = _split(pivots)
    power = sum_(powers, -1, False, int32)
    while (count := fractions.shape[-1]) > GROUP:
        ones = constant(1, pivots.dtype, (*batch, -count % GROUP))
        padded = concatenate("det", (fractions, ones), -1)
        groups = reshape(padded, (*batch, ceil_div(count, GROUP), GROUP))
        fractions, powers = _split(prod_(groups, -1, False))
        power = power + sum_(powers, -1, False, int32)
    return power if part else prod_(fractions, -1, False) + 0  # That clears the sign of a zero.


def _split(x: Node) -> tuple[Node, Node]:
    """Fractions whose larger part is from 1 up to 2, and their powers of two."""
    power = larger_part(x).apply(ops.EXPONENT) - 1
    return times_power_of_two(x, -power), power
