"""Elementwise functions that are one node, and whose gradient keeps only their operands."""

from collections.abc import Callable
from typing import Any

from pyweb_tensor.autograd.tape import BY_DEFINITION
from pyweb_tensor.core.dtypes import working
from pyweb_tensor.core.node import Composite, Node, Pull
from pyweb_tensor.graph.elementwise import Operand, broadcasting, cast
from pyweb_tensor.graph.formulas import Term


class Pointwise(Composite):
    """`value(x, *others)`, in the dtype of `x`. Half types work in float32.

    `slope(g, x, *others)` is the gradient of `x`. Any other comes from the definition.
    """

    def __init__(
        self, name: str, value: Callable[..., Term], slope: Callable[..., Term] | None = None
    ) -> None:
        super().__init__(name, self._define, self._rule)
        self._value = value
        self._slope = slope and Pointwise(f"{name}_slope", slope)

    def __call__(self, x: Node, *others: Operand) -> Node:
        rest = [y if isinstance(y, Node) else cast(y, working(x.dtype)) for y in others]
        return broadcasting(self, [x, *rest], x.dtype)

    def _define(self, *operands: Any) -> Node:
        dtype = operands[0].dtype
        terms = [Term(cast(x, working(dtype))) for x in operands[:-1]]  # The last is `arg`.
        return cast(self._value(*terms).node, dtype)

    def _rule(self, node: Node, at: int) -> Pull:
        if at or not self._slope:
            return BY_DEFINITION, self, None, at, *node.srcs
        return self._slope, *node.srcs
