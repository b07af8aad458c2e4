"""Conjugate gradients, in loops on the device."""

from collections.abc import Callable
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

import pyweb_tensor as pw
from pyweb_tensor._src.api.gradients import custom_gradient
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import CannotBlockError, ShapeError
from pyweb_tensor._src.graph.functions.reductions import sum_
from pyweb_tensor._src.graph.functions.views import untracked
from pyweb_tensor._src.graph.modes import is_recording, tracking
from pyweb_tensor._src.graph.node import cast, conjugate
from pyweb_tensor._src.tensor.handle import node, node_of
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.scipy._floats import at_least_single
from pyweb_tensor.scipy._names import OnlyInScipy, export
from pyweb_tensor.scipy.sparse._csr import csr_array, issparse, multiplied

__all__ = ["cg"]

TURNS_A_TEST = 4  # Where the device tests for the end. More would take longer to trace.
BATCHES = 32, 128  # The fewest and the most turns between two tests by the host.

Operator = Callable[[Tensor], Tensor]


class _State(NamedTuple):
    x: Tensor
    residual: Tensor
    direction: Tensor
    rho: Tensor  # The last turn's product of the residual and the preconditioned one.
    square: Tensor  # Of the residual's length.
    turns: Tensor


def _operator(what: str, matrix: Any, size: int) -> tuple[Operator, Tensor]:
    """The product with a matrix, and its values."""
    if not issparse(matrix) and hasattr(matrix, "matvec"):
        raise OnlyInScipy(f"{what} is a LinearOperator; pass a csr_array or a dense matrix")
    if not isinstance(matrix, csr_array):
        matrix = csr_array(matrix) if issparse(matrix) else wrap(node(matrix))
    if matrix.shape != (size, size):
        raise ShapeError(f"cg: expected a square {what} of {size} rows like b, got {matrix.shape}")
    if isinstance(matrix, csr_array):
        plain = matrix._with(wrap(node_of(matrix.data)))  # A loop traces again for a dialect.
        return lambda x: wrap(multiplied(plain, node_of(x))), plain.data
    return lambda x: matrix @ x, matrix


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return wrap(sum_(conjugate(node_of(a)) * node_of(b), None, False))


def _read(x: Tensor) -> int | None:
    """Its value, if Python can wait for it."""
    if not is_recording():
        with suppress(CannotBlockError):
            return int(x)
    return None


def _iterate(
    A: Operator,
    M: Operator | None,
    b: Tensor,
    x0: Tensor | None,
    tolerances: tuple[float, float],
    limit: int,
    callback: Callable[[Tensor], Any] | None = None,
) -> tuple[Tensor, Tensor]:
    """The solution, and `limit` if it took that many turns, or else 0."""
    # With `b` scaled to about 1 by a power of two, squares neither overflow nor vanish.
    largest = pw.abs(b).max(initial=0)
    unit = pw.ldexp(pw.ones_like(largest), pw.frexp(largest)[1] - 1)
    b, (rtol, atol) = b / unit, tolerances
    enough = pw.maximum(rtol**2 * _dot(b, b).real, (atol / unit) ** 2)
    enough = pw.maximum(enough, float(pw.finfo(enough.dtype).tiny))

    def goes_on(s: _State) -> Tensor:
        return ~(s.square < enough) & (s.turns < limit)  # A NaN is not convergence.

    def turn(s: _State) -> _State:
        """It changes nothing once the iteration is over."""
        is_active = goes_on(s)
        z = M(s.residual) if M else s.residual
        rho = _dot(s.residual, z) if M else wrap(cast(node_of(s.square), node_of(b).dtype))
        direction = z + pw.where(is_active, rho / s.rho, 0) * s.direction
        image = A(direction)
        step = pw.where(is_active, rho / _dot(direction, image), 0)
        residual = s.residual - step * image
        square = _dot(residual, residual).real
        return _State(s.x + step * direction, residual, direction, rho, square, s.turns + is_active)

    def turns(s: _State) -> _State:
        for _ in range(TURNS_A_TEST):
            s = turn(s)
        return s

    x = pw.zeros_like(b) if x0 is None else pw.where(largest == 0, 0, x0 / unit)
    residual = b if x0 is None else b - A(x)
    square = _dot(residual, residual).real
    count = pw.zeros_like(square, dtypes.int32)
    state = _State(x, residual, pw.zeros_like(b), pw.ones_like(square, b.dtype), square, count)
    if callback is not None:
        while goes_on(state):
            state = turn(state)
            callback(state.x * unit)
    else:
        # A browser takes far longer for a dispatch that the device may skip than for a plain one.
        done = 0
        while done < limit and (is_going := _read(goes_on(state))):
            batch = min(max(done, BATCHES[0]), BATCHES[1], limit - done)
            state, done = pw.fori_loop(0, batch, lambda _, s: turn(s), state), done + batch
        if done < limit and is_going is None:
            state = pw.while_loop(goes_on, turns, state)
    return state.x * unit, pw.where(state.turns < limit, 0, state.turns)


def cg(
    A: Any,
    b: ArrayLike,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Tensor], Any] | None = None,
) -> tuple[Tensor, Any]:
    """The `x` of `A @ x = b` for a Hermitian positive definite `A`, and 0 if it converged.

    Args:
        A: A sparse or a dense matrix.
        b: The right-hand side.
        x0: A first guess, or `"Mb"` for `M @ b`.
        rtol: It stops when the residual's length is below this share of that of `b`,
        atol: or below this.
        maxiter: The most turns to take, which is then the second result. By default `10 * len(b)`.
        M: A matrix near the inverse of `A`.
        callback: It gets `x` after each turn, which then has to wait for the device.
    """
    right = node(b)
    if not right.shape or right.shape[1:] not in ((), (1,)):
        raise ShapeError(f"cg: b has to be a vector or one column, got shape {right.shape}")
    if not isinstance(atol, Real) or atol < 0:
        raise ValueError(f"cg: atol is {atol!r}, but must be a real, non-negative number")
    size = right.shape[0]
    product, values = _operator("A", A, size)
    inverse, others = (None, values) if M is None else _operator("M", M, size)
    dtype = at_least_single(right, node_of(values), node_of(others))
    target = wrap(cast(right, dtype)).reshape(size)
    if isinstance(x0, str):
        if x0 != "Mb":
            raise ValueError(f"cg: x0 is {x0!r}; pass a vector or 'Mb'")
        x0 = inverse(target) if inverse else target
    elif x0 is not None and pw.shape(x0) not in ((size,), (size, 1)):
        raise ShapeError(f"cg: x0 of shape {pw.shape(x0)} is incompatible with {size} unknowns")
    start = None if x0 is None else wrap(cast(untracked(node(x0)), dtype)).reshape(size)
    limit = min(10 * size if maxiter is None else int(maxiter), 2**31 - 1)

    def solved(right: Tensor, start: Tensor | None, rtol: float, atol: float, *watch: Any) -> Any:
        with tracking(False):
            known = wrap(untracked(node_of(right)))
            x, info = _iterate(product, inverse, known, start, (rtol, atol), limit, *watch)
        x = wrap(untracked(node_of(x)))
        if right.requires_grad or values.requires_grad:
            # A change of the residual moves the solution by the inverse of `A`, its own adjoint.
            follow = custom_gradient(lambda g, *_: solved(g, None, rtol or 1e-5, 0)[0])
            return follow(lambda _: x.copy())(right - product(x)), info
        return x, info

    x, info = solved(target, start, rtol, atol, callback)
    return x, info if (code := _read(info)) is None else code


export(globals())
