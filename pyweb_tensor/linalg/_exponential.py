"""The exponential of a matrix, for PyTorch's and SciPy's spellings."""

from contextlib import suppress
from math import factorial
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.api.gradients import custom_gradient
from pyweb_tensor._src.graph.dtypes import float64, int32, real_dtype
from pyweb_tensor._src.graph.errors import CannotBlockError
from pyweb_tensor._src.graph.functions.composites import LOG2, ignoring_nan, is_finite
from pyweb_tensor._src.graph.functions.elementwise import clip
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.products import plain_matmul
from pyweb_tensor._src.graph.functions.reductions import max_, sum_
from pyweb_tensor._src.graph.functions.views import untracked
from pyweb_tensor._src.graph.node import Node, cast, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor.linalg._equations import identities_like
from pyweb_tensor.linalg._operands import adjoint, may_wait, times_power_of_two


@composite(1)
def _halvings(a: Node) -> Node:
    """How often to halve each matrix. Its powers can be far smaller than its norm suggests."""

    def size(x: Node, power: int) -> Node:
        return LOG2(max_(sum_(abs(x), -2, True), -1, True)) / power

    square = plain_matmul(a, a)
    by_powers = size(square, 2).apply(ops.MAXIMUM, size(plain_matmul(square, a), 3))
    needed = ignoring_nan(ops.MINIMUM, by_powers, size(a, 1)) - 1
    return cast(where(is_finite(needed), clip(needed.apply(ops.CEIL), 0, None), 0), int32)


@composite(2)
def _series(a: Node, halvings: Node) -> Node:
    """Taylor's series up to norm 2, as a polynomial in the fourth power."""
    x = times_power_of_two(a, -halvings)
    square = plain_matmul(x, x)
    powers = identities_like(a), x, square, plain_matmul(square, x)
    fourth, total = plain_matmul(square, square), None
    for start in reversed(range(0, 24 if real_dtype(a.dtype) is float64 else 16, 4)):
        total = a.zeros() if total is None else plain_matmul(fourth, total)
        for k in reversed(range(4)):
            total = total + powers[k] * (1 / factorial(start + k))
    assert total
    return total


def _squared(step: Any, total: Tensor, halvings: Tensor) -> Tensor:
    square = wrap(plain_matmul(node_of(total), node_of(total)))
    return pw.where(halvings > step, square, total)


def _derivative(g: Any, _: Any, a: Any) -> Any:
    """The derivative along `g` is the corner of the exponential of a block matrix."""
    turned, size = adjoint(a), a.shape[-1]
    blocks = pw.block([[turned, g], [pw.zeros_like(g), turned]])
    return _in_a_loop(blocks, wrap(_halvings(untracked(node_of(turned)))))[..., :size, size:]


@custom_gradient(lambda g, result, a, _: (_derivative(g, result, a), None))
def _in_a_loop(a: Tensor, halvings: Tensor) -> Tensor:
    total = wrap(_series(node_of(a), node_of(halvings)))
    found: Tensor = pw.fori_loop(0, halvings.max(), lambda k, x: _squared(k, x, halvings), total)
    return found


def expm(a: Tensor) -> Tensor:
    """By scaling and squaring. Where Python cannot wait for the count, the device keeps it."""
    if not a.size:
        return a.copy()
    halvings, count = wrap(_halvings(untracked(node_of(a)))), None
    if may_wait():
        with suppress(CannotBlockError):
            count = int(halvings.max())
    if count is None:
        return _in_a_loop(a, halvings)
    total = wrap(_series(node_of(a), node_of(halvings)))
    for step in range(count):
        total = _squared(step, total, halvings)
    return total
