"""Elementwise functions that are one node, and whose gradient keeps only their operands."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from pyweb_tensor._src.autograd.tape import BY_DEFINITION
from pyweb_tensor._src.graph.dtypes import float64, working
from pyweb_tensor._src.graph.functions.elementwise import Operand, broadcasting, cast
from pyweb_tensor._src.graph.node import VJP, Composite, Node, where
from pyweb_tensor._src.graph.primitives import elementwise as ops


class Pointwise(Composite):
    """`value(x, *others)`, in the dtype of `x`. Half types work in float32.

    `slope(g, x, *others)` is the gradient of `x`. Any other comes from the definition.
    """

    def __init__(
        self, name: str, value: Callable[..., Node], slope: Callable[..., Node] | None = None
    ) -> None:
        super().__init__(name, self._define, self._rule)
        self._value = value
        self._slope = slope and Pointwise(f"{name}_slope", slope)

    def __call__(self, x: Node, *others: Operand) -> Node:
        rest = [y if isinstance(y, Node) else cast(y, working(x.dtype)) for y in others]
        return broadcasting(self, [x, *rest], x.dtype)

    def _define(self, *operands: Any) -> Node:
        dtype = operands[0].dtype
        terms = [cast(x, working(dtype)) for x in operands[:-1]]  # The last is `arg`.
        return cast(self._value(*terms), dtype)

    def _rule(self, node: Node, at: int) -> VJP:
        if at or not self._slope:
            return BY_DEFINITION, self, None, at, *node.srcs
        return self._slope, *node.srcs


# Activations that multiply `x` by a smooth step: the normal distribution function or a sigmoid.

_KNEE = 4.0  # Where `_tail_series` has the middle of its range.
_CUBIC, _STEEPNESS = 0.044715, math.sqrt(8 / math.pi)


@cache
def _tail_series(is_double: bool) -> list[float]:
    """The normal tail beyond `a` is `exp(-a * a / 2) * (1 - q)` times this polynomial in `q`.

    `q` is `(a - _KNEE) / (a + _KNEE)`. The highest power comes first.
    """

    def rest(q: float) -> float:
        a = _KNEE * (1 + q) / (1 - q)
        return math.erfc(a / math.sqrt(2)) / 2 * math.exp(a * a / 2) / (1 - q)

    degree, end = (22, 0.8) if is_double else (9, 0.56)  # From there on the tail underflows.
    # Interpolation at Chebyshev's points. Importing `np.polynomial` would take Pyodide 0.1 s.
    shares = (1 + np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1))) / 2
    points = shares * (end + 1) - 1
    return [float(c) for c in np.linalg.solve(np.vander(points), [rest(q) for q in points])]


def _normal(x: Node) -> tuple[Node, Node]:
    """The standard normal distribution function, accurate in its tail too, and the density."""
    bell, gap = (x * x * -0.5).apply(ops.EXP), 2 * _KNEE / (abs(x) + _KNEE)
    first, *others = _tail_series(x.dtype is float64)
    q, total = 1 - gap, x.like(first)
    for coefficient in others:
        total = total * q + coefficient
    tail = total * gap * bell
    return where(x < 0, tail, 1 - tail), bell * (2 * math.pi) ** -0.5


def _gelu_slope(g: Node, x: Node) -> Node:
    below, density = _normal(x)
    return g * (below + x * density)


def _cubic_gate(x: Node) -> Node:
    return gate_of(x * (x * x * (_CUBIC * _STEEPNESS) + _STEEPNESS))


def _gated_slope(g: Node, x: Node, gate: Node, steepness: Node | float = 1) -> Node:
    """For `x * gate`, where `gate` is the sigmoid of something with this derivative."""
    return g * gate * (1 + (1 - gate) * x * steepness)


def gate_of(x: Node) -> Node:
    return x.apply(ops.SIGMOID)


NORMAL = Pointwise("normal", lambda x: _normal(x)[0])
GELU = {
    "none": Pointwise("gelu", lambda x: x * _normal(x)[0], _gelu_slope),
    "tanh": Pointwise(
        "gelu",
        lambda x: x * _cubic_gate(x),
        lambda g, x: _gated_slope(g, x, _cubic_gate(x), (x * x * (3 * _CUBIC) + 1) * _STEEPNESS),
    ),
}
SILU = Pointwise("silu", lambda x: x * gate_of(x), lambda g, x: _gated_slope(g, x, gate_of(x)))
