"""Arithmetic. Operands broadcast, and may be tensors, arrays, lists or numbers."""

from typing import Any

from pyweb_tensor.api.universal import Binary, BinaryPair, Unary, associative, store
from pyweb_tensor.core.dtypes import bool_, defaults, int8
from pyweb_tensor.core.errors import DTypeError
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.promotion import promote
from pyweb_tensor.graph import elementwise, functions, views
from pyweb_tensor.graph.elementwise import (
    Operand,
    binary,
    cast,
    common_dtype,
    unary,
    where,
)
from pyweb_tensor.graph.power import power as raised
from pyweb_tensor.handle.base import node, operand
from pyweb_tensor.handle.tensor import Tensor, as_tensor, wrap
from pyweb_tensor.ops import elementwise as ops

__all__ = [
    "abs",
    "absolute",
    "add",
    "angle",
    "clip",
    "conj",
    "conjugate",
    "divide",
    "divmod",
    "fabs",
    "float_power",
    "floor_divide",
    "fmax",
    "fmin",
    "fmod",
    "heaviside",
    "imag",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "negative",
    "positive",
    "pow",
    "power",
    "real",
    "reciprocal",
    "relu",
    "remainder",
    "sign",
    "square",
    "subtract",
    "true_divide",
]


@associative(0, ops.ADD)
def add(x1: Operand, x2: Operand, /) -> Node:
    """`x1 + x2`."""
    return binary(ops.ADD, x1, x2)


@Binary
def subtract(x1: Operand, x2: Operand, /) -> Node:
    """`x1 - x2`."""
    return binary(ops.SUBTRACT, x1, x2)


@associative(1, ops.MULTIPLY)
def multiply(x1: Operand, x2: Operand, /) -> Node:
    """`x1 * x2`."""
    return binary(ops.MULTIPLY, x1, x2)


@Binary
def divide(x1: Operand, x2: Operand, /) -> Node:
    """`x1 / x2`, in floats."""
    return binary(ops.DIVIDE, x1, x2)


@Binary
def floor_divide(x1: Operand, x2: Operand, /) -> Node:
    """`x1 // x2`. An integer divided by zero is zero."""
    return binary(ops.FLOOR_DIVIDE, x1, x2)


@Binary
def remainder(x1: Operand, x2: Operand, /) -> Node:
    """`x1 % x2`, with the sign of `x2`."""
    return binary(ops.REMAINDER, x1, x2)


@Binary
def fmod(x1: Operand, x2: Operand, /) -> Node:
    """The remainder with the sign of `x1`, as in C."""
    return binary(ops.FMOD, x1, x2)


@BinaryPair
def divmod(x1: Operand, x2: Operand, /) -> tuple[Node, Node]:
    """`x1 // x2` and `x1 % x2`."""
    return binary(ops.FLOOR_DIVIDE, x1, x2), binary(ops.REMAINDER, x1, x2)


@Binary
def power(x1: Operand, x2: Operand, /) -> Node:
    """`x1 ** x2`. An integer to a negative integer power raises `ValueError`."""
    return raised(x1, x2)


@Binary
def float_power(x1: Operand, x2: Operand, /) -> Node:
    """`x1 ** x2`, in at least the default float."""
    dtype = promote(common_dtype(x1, x2), defaults.real)
    return binary(ops.POWER, cast(x1, dtype), cast(x2, dtype))


@Unary
def negative(x: Node, /) -> Node:
    """`-x`."""
    return unary(ops.NEGATIVE, x)


@Unary
def positive(x: Node, /) -> Node:
    """`+x`, which is a copy."""
    if x.dtype is bool_:
        raise DTypeError("positive is not defined for bool; use .copy()")
    return views.copy(x)


@Unary
def absolute(x: Node, /) -> Node:
    """The absolute values, which are real."""
    return unary(ops.ABSOLUTE, x)


@Unary
def fabs(x: Node, /) -> Node:
    """The absolute values of real numbers, in floats."""
    return unary(ops.ABSOLUTE, cast(x, functions.real_floating("fabs", x.dtype)))


@Unary
def sign(x: Node, /) -> Node:
    """-1, 0 or 1, or `x / abs(x)` for a complex number."""
    if x.dtype.kind in "fc":
        return functions.SIGN(x)
    if x.dtype is bool_:
        raise DTypeError("sign is not defined for bool; convert with .astype()")
    return elementwise.clip(x, -1, 1)


@Unary
def square(x: Node, /) -> Node:
    """`x * x`."""
    x = cast(x, int8) if x.dtype is bool_ else x
    return binary(ops.MULTIPLY, x, x)


@Unary
def reciprocal(x: Node, /) -> Node:
    """`1 / x`. Integers stay integers, so all but 1 and -1 give zero."""
    if x.dtype.kind in "fc":
        return binary(ops.DIVIDE, 1, x)
    x = cast(x, int8) if x.dtype is bool_ else x
    return where(binary(ops.EQUAL, unary(ops.ABSOLUTE, x), 1), x, 0)


@associative(None, ops.MAXIMUM)
def maximum(x1: Operand, x2: Operand, /) -> Node:
    """The larger of each pair, or NaN if either is."""
    return binary(ops.MAXIMUM, x1, x2)


@associative(None, ops.MINIMUM)
def minimum(x1: Operand, x2: Operand, /) -> Node:
    """The smaller of each pair, or NaN if either is."""
    return binary(ops.MINIMUM, x1, x2)


@associative()
def fmax(x1: Operand, x2: Operand, /) -> Node:
    """The larger of each pair, or NaN only if both are."""
    return functions.ignoring_nan(ops.MAXIMUM, x1, x2)


@associative()
def fmin(x1: Operand, x2: Operand, /) -> Node:
    """The smaller of each pair, or NaN only if both are."""
    return functions.ignoring_nan(ops.MINIMUM, x1, x2)


@Unary
def relu(x: Node, /) -> Node:
    """`maximum(x, 0)`."""
    return elementwise.relu(x)


@Binary
def heaviside(x1: Operand, x2: Operand, /) -> Node:
    """0 below zero, 1 above it, and `x2` at it."""
    return functions.HEAVISIDE(x1, x2)


@Unary
def conjugate(x: Node, /) -> Node:
    """The complex conjugates."""
    return views.copy(elementwise.conjugate(x))


def real(val: Any, /) -> Tensor:
    """A view of the real parts."""
    return as_tensor(val).real


def imag(val: Any, /) -> Tensor:
    """A view of the imaginary parts, or zeros if the dtype is not complex."""
    return as_tensor(val).imag


def angle(z: Any, deg: bool = False) -> Tensor:
    """The angle of each complex number from the positive real axis, in radians or degrees."""
    x = node(z)
    radians = binary(ops.ATAN2, elementwise.imag(x), elementwise.real(x))
    return wrap(functions.DEGREES(radians) if deg else radians)


def clip(
    a: Any,
    /,
    min: Any = None,
    max: Any = None,
    out: Any = None,
    *,
    a_min: Any = None,
    a_max: Any = None,
) -> Tensor:
    """The values limited to a range. Either end may be `None`, or have NumPy's older name."""
    if (min is not None and a_min is not None) or (max is not None and a_max is not None):
        raise ValueError("clip: a bound was given twice; pass min and max, or a_min and a_max")
    bounds = (a_min if min is None else min, a_max if max is None else max)
    low, high = (None if bound is None else operand(bound, a) for bound in bounds)
    values = node(a, bounds[0] if isinstance(low, Node) else bounds[1])
    clipped: Tensor = store("clip", elementwise.clip(values, low, high), out)
    return clipped


abs = absolute
conj = conjugate
mod = remainder
pow = power
true_divide = divide
