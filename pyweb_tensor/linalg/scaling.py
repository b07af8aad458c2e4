"""Exact scaling by powers of two, which keeps the squares of huge and tiny entries in range."""

import math
from typing import NamedTuple

from pyweb_tensor.core.dtypes import real_dtype
from pyweb_tensor.core.node import Node
from pyweb_tensor.graph.elementwise import binary, cast, imag, real, unary
from pyweb_tensor.graph.reductions import max_, sum_
from pyweb_tensor.handle.base import node_of
from pyweb_tensor.handle.tensor import Tensor, wrap
from pyweb_tensor.ops import elementwise as ops


class Normalized(NamedTuple):
    """A stack of matrices, each divided by `2**exponent` to bring its largest entry near 1."""

    matrix: Tensor
    exponent: Tensor  # This and the next have an axis of size 1 in place of the matrices' two.
    is_invalid: Tensor  # Whether an entry is NaN or infinite.

    def restore(self, values: Tensor) -> Tensor:
        """Eigenvalues or singular values, at the scale of the original."""
        return scaled(values, self.exponent)


def normalized(x: Tensor) -> Normalized:
    largest = largest_part(x, (-2, -1))
    exponent = exponent_of(largest)
    return Normalized(scaled(x, -exponent), exponent[..., 0], ~(largest[..., 0] < math.inf))


def larger_part(x: Node) -> Node:
    """The real or the imaginary magnitude of each element, whichever is larger."""
    size = unary(ops.ABSOLUTE, real(x))
    return binary(ops.MAXIMUM, size, unary(ops.ABSOLUTE, imag(x))) if x.dtype.kind == "c" else size


def largest_part(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """The largest real or imaginary magnitude over `axes`, which are kept."""
    return wrap((max_ if x.size else sum_)(larger_part(node_of(x)), axes, True))


def exponent_of(x: Tensor) -> Tensor:
    return wrap(unary(ops.EXPONENT, node_of(x)))


def scaled(x: Tensor, exponent: Tensor) -> Tensor:
    """`x * 2**exponent`."""
    found, power = node_of(x), cast(node_of(exponent), real_dtype(x.dtype))
    result = binary(ops.LDEXP, real(found), power)
    if x.dtype.kind == "c":
        result = binary(ops.COMPLEX, result, binary(ops.LDEXP, imag(found), power))
    return wrap(result)
