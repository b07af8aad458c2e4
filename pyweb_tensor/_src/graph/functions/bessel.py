"""Bessel functions of orders 0 and 1, as formulas with gradients.

Near zero each is a power series. Further out, what is left after its leading behaviour is smooth in
`1 / x`, and is interpolated from an integral that the host computes once.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array, float64
from pyweb_tensor._src.graph.functions.composites import Formula
from pyweb_tensor._src.graph.node import Node, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.real_functions import polynomial, sqrt

_I_SERIES_END, _J_SERIES_END, _K_SERIES_END = 8, 4, 2


def _power_series(order: int, x: Node, sign: int, with_digamma: bool = False) -> Node:
    """That of I, or with a `sign` of -1 that of J; or the second one that K and Y have."""
    coefficients = []
    for k in range(26 if x.dtype is float64 else 15):
        harmonic = sum(1 / n for count in (k, k + order) for n in range(1, count + 1))
        weight = harmonic / 2 - np.euler_gamma if with_digamma else 1
        coefficients.append(weight / (math.factorial(k) * math.factorial(k + order)))
    found: Node = polynomial(coefficients[::-1], x * x * (sign / 4))
    return found * x * 0.5 if order else found


def _scaled_i(order: int, x: Array) -> Any:
    """`I(x) * exp(-x) * sqrt(x)`. The trapezoidal rule is exact for such periodic integrands."""
    angles = np.pi * (np.arange(1024) + 0.5) / 1024
    heights = np.exp(-2 * x[:, None] * np.sin(angles / 2) ** 2) * np.cos(order * angles)
    return heights.mean(1) * np.sqrt(x)


def _scaled_k(order: int, x: Array) -> Any:
    """`K(x) * exp(x) * sqrt(2 * x / pi)`. At `-1j * x` it is Hankel's `P + 1j * Q`."""
    squares = (np.arange(-64, 65) / 8) ** 2
    heights = np.exp(-squares) * squares**order * (1 + squares / (2 * x[:, None])) ** (order - 0.5)
    return heights.sum(1) / 8 / math.gamma(order + 0.5)


def _hankel_p(order: int, x: Array) -> Any:
    return _scaled_k(order, -1j * x).real


def _hankel_q(order: int, x: Array) -> Any:
    return _scaled_k(order, -1j * x).imag


@cache
def _chebyshev(function: Callable[[int, Array], Any], order: int, start: int, count: int) -> Any:
    angles = np.pi * (np.arange(count) + 0.5) / count
    values = function(order, 2 * start / (np.cos(angles) + 1))
    return (np.cos(np.outer(np.arange(count), angles)) @ values * (2 / count)).tolist()


def _interpolated(function: Callable[[int, Array], Any], order: int, start: int, x: Node) -> Node:
    """A function of the host's, from `start` on, by Clenshaw's recurrence."""
    first, *others = _chebyshev(function, order, start, 26 if x.dtype is float64 else 10)
    t, near, far = 2 * start / x - 1, x.like(0), x.like(0)
    for coefficient in reversed(others):
        near, far = 2 * t * near - far + coefficient, near
    found: Node = t * near - far + first / 2
    return found


def _modified_first(order: int, is_scaled: bool, x: Node) -> Node:
    size = abs(x)
    near = _power_series(order, size, 1)
    far = _interpolated(_scaled_i, order, _I_SERIES_END, size) / sqrt(size)
    if is_scaled:
        near = near * (-size).apply(ops.EXP)
    else:
        far = where(x.apply(ops.ISINF), math.inf, far * size.apply(ops.EXP))
    found = where(size < _I_SERIES_END, near, far)
    return found.with_sign_of(x) if order else found


def _logarithmic(order: int, x: Node, sign: int) -> Node:
    """`pi / 2 * Y` with a `sign` of -1, or else K of order 1 or minus that of order 0."""
    found = (x * 0.5).apply(ops.LOG) * _power_series(order, x, sign)
    found = found - _power_series(order, x, sign, with_digamma=True)
    return where(x.equals(0), sign * math.inf, found + sign / x) if order else found


def _modified_second(order: int, is_scaled: bool, x: Node) -> Node:
    near = _logarithmic(order, x, 1) * (1 if order else -1)
    far = _interpolated(_scaled_k, order, _K_SERIES_END, x) * sqrt(math.pi / 2 / x)
    if is_scaled:
        return where(x < _K_SERIES_END, near * x.apply(ops.EXP), far)
    return where(x < _K_SERIES_END, near, far * (-x).apply(ops.EXP))


def _waves(order: int, x: Node) -> tuple[Node, Node]:
    """J and Y, far from zero. The phase is turned after the sine, which keeps its digits."""
    p, q = (_interpolated(part, order, _J_SERIES_END, x) for part in (_hankel_p, _hankel_q))
    sine, cosine = x.apply(ops.SIN), x.apply(ops.COS)
    cosine, sine = (sine - cosine, -sine - cosine) if order else (sine + cosine, sine - cosine)
    size = sqrt(1 / math.pi / x)
    return (p * cosine - q * sine) * size, (p * sine + q * cosine) * size


def _first(order: int, x: Node) -> Node:
    size = abs(x)
    found = where(size < _J_SERIES_END, _power_series(order, size, -1), _waves(order, size)[0])
    return where(x < 0, -found, found) if order else found


def _second(order: int, x: Node) -> Node:
    return where(x < _J_SERIES_END, _logarithmic(order, x, -1) * (2 / math.pi), _waves(order, x)[1])


def _over(y: Node, x: Node) -> Node:
    """`y / x`, for a function whose slope at zero is a half."""
    return where(x.equals(0), 0.5, y / where(x.equals(0), 1, x))


def _signed(y: Node, x: Node) -> Node:
    return where(x.equals(0), 0, where(x < 0, -y, y))


I0: Formula = Formula("i0", partial(_modified_first, 0, False), gradient=lambda g, x: g * I1(x))
I1: Formula = Formula(
    "i1", partial(_modified_first, 1, False), gradient=lambda g, x, out: g * (I0(x) - _over(out, x))
)
I0E: Formula = Formula(
    "i0e",
    partial(_modified_first, 0, True),
    gradient=lambda g, x, out: g * (I1E(x) - _signed(out, x)),
)
I1E: Formula = Formula(
    "i1e",
    partial(_modified_first, 1, True),
    gradient=lambda g, x, out: g * (I0E(x) - _signed(out, x) - _over(out, x)),
)
K0: Formula = Formula("k0", partial(_modified_second, 0, False), gradient=lambda g, x: -g * K1(x))
K1: Formula = Formula(
    "k1", partial(_modified_second, 1, False), gradient=lambda g, x, out: -g * (K0(x) + out / x)
)
K0E: Formula = Formula(
    "k0e", partial(_modified_second, 0, True), gradient=lambda g, x, out: g * (out - K1E(x))
)
K1E: Formula = Formula(
    "k1e",
    partial(_modified_second, 1, True),
    gradient=lambda g, x, out: g * (out - K0E(x) - out / x),
)
J0: Formula = Formula("j0", partial(_first, 0), gradient=lambda g, x: -g * J1(x))
J1: Formula = Formula(
    "j1", partial(_first, 1), gradient=lambda g, x, out: g * (J0(x) - _over(out, x))
)
Y0: Formula = Formula("y0", partial(_second, 0), gradient=lambda g, x: -g * Y1(x))
Y1: Formula = Formula("y1", partial(_second, 1), gradient=lambda g, x, out: g * (Y0(x) - out / x))
