"""The routines that make triangular factors, and that divide by one. Both take stacks."""

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.primitives.routines import Routine


def _substitute(system: Array, _: None) -> Array:
    size = system.shape[-2]
    x = system[..., size:]
    for k in reversed(range(size)):
        known = system[..., k : k + 1, k + 1 : size] @ x[..., k + 1 :, :]
        x[..., k, :] = (x[..., k, :] - known[..., 0, :]) / system[..., k, k, None]
    return system


def _factor(extended: Array, pivots: bool) -> Array:
    stack = extended.reshape(-1, *extended.shape[-2:])
    a, each = stack[:, :-1], np.arange(len(stack))
    for k in range(min(a.shape[1:])):
        below = a[:, k : None if pivots else k + 1, k]
        stack[:, -1, k] = other = k + (abs(below.real) + abs(below.imag)).argmax(1)
        a[each, k], a[each, other] = a[each, other], a[each, k]
        corner = a[:, k, k, None]
        a[:, k + 1 :, k] /= np.where(corner == 0, 1, corner)
        a[:, k + 1 :, k + 1 :] -= a[:, k + 1 :, k, None] * a[:, None, k, k + 1 :]
    return stack.reshape(extended.shape)


# Takes `[U | B]`, of whose square part it reads the upper triangle. The solution replaces B.
SUBSTITUTE = Routine("substitute", "triangular", _substitute, in_place=True)
# Takes A above a spare row. It leaves L and U as LAPACK does, and in that row, for each step, the
# number of the row that it swapped in. arg: whether it may swap.
LU = Routine("lu", "triangular", _factor, in_place=True)
