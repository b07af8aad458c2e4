"""The matrices by which an all-pole filter takes a block of samples at a time. The host makes them.

A block's output is a product of its input plus one of the state at its start. Those states follow
a recurrence of the same kind, with a step for each block, which is solved in the same way.

The state of the direct form is ill-conditioned: where poles cluster, the powers of its transition
matrix grow by many digits before they decay. So the state is taken in the basis in which its length
is that of the response that it causes. There no power of a stable filter's matrix is above 1.
"""

from decimal import Decimal, localcontext
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array

MAX_ORDER = 32
BLOCK = 32  # Samples.
STATES = 64  # Numbers in a block of states.
_DIGITS = 120
_MAX_GROWTH = 1000  # Beyond it, early samples would drown in the rounding of later ones.


class Level(NamedTuple):
    """Each matrix multiplies a row: a block's inputs, or the state at its start."""

    to_output: Array
    to_state: Array
    from_state: Array


def _balanced(a: Array, length: int) -> tuple[Array, Array, Array] | None:
    """The transition, input and output matrices in that basis, unless the filter is unstable."""
    order, is_complex = len(a) - 1, a.dtype.kind == "c"
    step = np.eye(order, k=1, dtype=a.dtype)
    step[:, 0] = -a[1:]
    matrices: Any = step, step[:, :1], np.eye(1, order, dtype=a.dtype)
    if is_complex:  # Each number becomes a real 2 x 2 block.
        turn = np.array([[0, -1], [1, 0]])
        matrices = tuple(np.kron(m.real, np.eye(2)) + np.kron(m.imag, turn) for m in matrices)
    with localcontext(prec=_DIGITS):
        exactly: Any = np.frompyfunc(Decimal, 1, 1)
        A, B, C = map(exactly, matrices)
        gramian, power = C.T @ C, A
        for _ in range(max(length, order).bit_length()):
            if abs(power.trace()) > _MAX_GROWTH * len(A):
                return None
            gramian, power = gramian + power.T @ gramian @ power, power @ power
            if abs(power).max() < 1e-30:
                break
        # Elimination makes the Cholesky factor, and beside it the inverse of its transpose.
        rows: Any = np.hstack([gramian, exactly(np.eye(len(A)))])
        for k in range(len(A)):
            rows[k] /= rows[k, k].sqrt()
            rows[k + 1 :] -= np.outer(rows[k, k + 1 : len(A)], rows[k])
        factor, inverse = rows[:, : len(A)], rows[:, len(A) :].T
        found: Any = [m.astype(float) for m in (factor @ A @ inverse, factor @ B, C @ inverse)]
    return tuple(m[::2, ::2] + 1j * m[1::2, ::2] if is_complex else m for m in found)


def _level(A: Array, B: Array, C: Array, D: Array, size: int) -> tuple[Level, Array]:
    """For blocks of `size` steps of `y = C s + D x; s = A s + B x`; and `A` to that power."""
    powers = [np.eye(len(A), dtype=A.dtype)]
    for _ in range(size):
        powers.append(A @ powers[-1])
    each = np.array(powers[:-1])
    response = np.array([0 * D, D, *(C @ each[:-1] @ B)])
    lags = np.maximum(np.arange(size) - np.arange(size)[:, None] + 1, 0)
    to_output = response[lags].transpose(0, 3, 1, 2).reshape(size * len(D), -1)
    to_state = (each[::-1] @ B).transpose(0, 2, 1).reshape(-1, len(A))
    return Level(to_output, to_state, (C @ each).reshape(-1, len(A)).T), powers[-1]


@lru_cache(maxsize=32)
def levels(a: tuple[complex, ...], length: int) -> tuple[Array, tuple[int, ...]] | None:
    """For up to `length` samples, every level's matrices in one vector, and its block's size.

    There are none if `a`, which starts with 1, is too long or unstable.
    """
    order = len(a) - 1
    if (
        order > MAX_ORDER
        or not np.isfinite(a).all()
        or not (found := _balanced(np.array(a), length))
    ):
        return None
    A, B, C = found
    D, size, table = np.ones((1, 1)), BLOCK, []
    sizes: list[int] = []
    while length > 1 or not sizes:
        level, A = _level(A, B, C, D, size)
        table += [matrix.ravel() for matrix in level]
        sizes.append(size)
        length, size = -(-length // size), max(STATES // order, 4)
        B, C, D = np.eye(order), np.eye(order), np.zeros((order, order))
    return np.concatenate(table), tuple(sizes)
