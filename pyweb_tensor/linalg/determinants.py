"""Determinants, as products of pivots that cannot overflow on the way."""

import math
from typing import Any, NamedTuple

from pyweb_tensor.api.gradients import custom_gradient
from pyweb_tensor.core.dtypes import int32
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.sizes import ceil_div
from pyweb_tensor.graph.creation import constant
from pyweb_tensor.graph.elementwise import apply, binary, cast, real, unary, where
from pyweb_tensor.graph.reductions import prod_, sum_
from pyweb_tensor.graph.views import concatenate, reshape
from pyweb_tensor.handle.base import node_of
from pyweb_tensor.handle.dialects import keeps_dialect
from pyweb_tensor.handle.tensor import Tensor, wrap
from pyweb_tensor.linalg import gradients
from pyweb_tensor.linalg.checks import square_matrices
from pyweb_tensor.linalg.equations import diagonal_of
from pyweb_tensor.linalg.scaling import exponent_of, larger_part, scaled
from pyweb_tensor.ops import elementwise as ops
from pyweb_tensor.ops.factors import ELIMINATE

GROUP = 64  # So many fractions, each below 2^1.5 in size, have a product that float32 holds.


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


@keeps_dialect
def det(a: Any) -> Tensor:
    """The determinant of each matrix."""
    result: Tensor = _det(wrap(square_matrices("det", a)))
    return result


@custom_gradient(gradients.det)
def _det(a: Tensor) -> Tensor:
    return scaled(*map(wrap, _determinant(node_of(a))))


@keeps_dialect
def slogdet(a: Any) -> SlogdetResult:
    """The sign of each determinant, and the logarithm of its size: 0 and `-inf` if it is zero."""
    return SlogdetResult(*_slogdet(wrap(square_matrices("slogdet", a))))


@custom_gradient(gradients.slogdet)
def _slogdet(a: Tensor) -> tuple[Tensor, Tensor]:
    fraction, power = _determinant(node_of(a))
    size = node_of(abs(wrap(fraction)))
    is_infinite = unary(ops.ISINF, size)
    direction = where(is_infinite, where(binary(ops.LESS, real(fraction), 0), -1, 1), fraction)
    divisor = where(binary(ops.BITWISE_OR, is_infinite, binary(ops.EQUAL, size, 0)), 1, size)
    shift = binary(ops.MULTIPLY, cast(power, size.dtype), math.log(2))
    sign = binary(ops.DIVIDE, direction, divisor)
    return wrap(sign), wrap(binary(ops.ADD, unary(ops.LOG, size), shift))


def _determinant(a: Node) -> tuple[Node, Node]:
    """A fraction, and the power of two that multiplies it."""
    batch = a.shape[:-2]
    fractions, powers = _split(diagonal_of(apply(ELIMINATE, (a,), a.shape, a.dtype)))
    power = sum_(powers, -1, False, int32)
    while (count := fractions.shape[-1]) > GROUP:
        ones = constant(1, a.dtype, (*batch, -count % GROUP))
        padded = concatenate("det", (fractions, ones), -1)
        groups = reshape(padded, (*batch, ceil_div(count, GROUP), GROUP))
        fractions, powers = _split(prod_(groups, -1, False))
        power = binary(ops.ADD, power, sum_(powers, -1, False, int32))
    # Adding zero clears the sign of a zero.
    return binary(ops.ADD, prod_(fractions, -1, False), 0), power


def _split(x: Node) -> tuple[Node, Node]:
    """Fractions whose larger part is from 1 up to 2, and their powers of two."""
    power = exponent_of(wrap(larger_part(x))) - 1
    return node_of(scaled(wrap(x), -power)), node_of(power)
