"""Elementwise functions that are one node, and whose gradient keeps only their operands."""

import math
from collections.abc import Callable
from typing import Any

from pyweb_tensor._src.autograd.tape import BY_DEFINITION
from pyweb_tensor._src.graph.dtypes import working
from pyweb_tensor._src.graph.node import Composite, Node, Operand, broadcasting, cast, where
from pyweb_tensor._src.graph.primitives import VJP, elementwise as ops
from pyweb_tensor._src.graph.primitives.real_functions import scaled_normal_tail

_CUBIC, _STEEPNESS = 0.044715, math.sqrt(8 / math.pi)  # Of GELU's approximation.


class Pointwise(Composite):
    """`value(x, *others)`, in the dtype of `x`. Half types work in float32.

    `vjp(g, x, *others)` is the gradient of `x`. Any other comes from the definition.
    """

    def __init__(
        self, name: str, value: Callable[..., Node], vjp: Callable[..., Node] | None = None
    ) -> None:
        super().__init__(name, self._define, self._rule)
        self._value = value
        self._vjp = vjp and Pointwise(f"{name}_vjp", vjp)

    def __call__(self, x: Node, *others: Operand) -> Node:
        rest = [y if isinstance(y, Node) else cast(y, working(x.dtype)) for y in others]
        return broadcasting(self, [x, *rest], x.dtype)

    def _define(self, *operands: Any) -> Node:
        dtype = operands[0].dtype
        wide = [cast(x, working(dtype)) for x in operands[:-1]]  # The last is `arg`.
        return cast(self._value(*wide), dtype)

    def _rule(self, node: Node, at: int) -> VJP:
        if at or not self._vjp:
            return BY_DEFINITION, self, None, at, *node.srcs
        return self._vjp, *node.srcs


# Activations that multiply `x` by a smooth step: the normal distribution function or a sigmoid.


def _normal(x: Node) -> tuple[Node, Node]:
    """The standard normal distribution function, accurate in its tail too, and the density."""
    bell = (x * x * -0.5).apply(ops.EXP)
    tail = scaled_normal_tail(abs(x)) * bell
    return where(x < 0, tail, 1 - tail), bell * (2 * math.pi) ** -0.5


def _gelu_vjp(g: Node, x: Node) -> Node:
    below, density = _normal(x)
    return g * (below + x * density)


def _cubic_gate(x: Node) -> Node:
    return (x * (x * x * (_CUBIC * _STEEPNESS) + _STEEPNESS)).apply(ops.SIGMOID)


def _gated_vjp(g: Node, x: Node, gate: Node, steepness: Node | float = 1) -> Node:
    """For `x * gate`, where `gate` is the sigmoid of something with this derivative."""
    return g * gate * (1 + (1 - gate) * x * steepness)


GELU = {
    "none": Pointwise("gelu", lambda x: x * _normal(x)[0], _gelu_vjp),
    "tanh": Pointwise(
        "gelu",
        lambda x: x * _cubic_gate(x),
        lambda g, x: _gated_vjp(g, x, _cubic_gate(x), (x * x * (3 * _CUBIC) + 1) * _STEEPNESS),
    ),
}
SILU = Pointwise(
    "silu", lambda x: x * x.apply(ops.SIGMOID), lambda g, x: _gated_vjp(g, x, x.apply(ops.SIGMOID))
)
