"""Elementwise mathematics. Operands broadcast, and may be tensors, arrays, lists or numbers."""

import math
from operator import index

import numpy as np

from pyweb_tensor._src.api.ufunc import (
    Binary,
    BinaryPair,
    Out,
    Scaling,
    Unary,
    UnaryPair,
    associative,
    store,
)
from pyweb_tensor._src.graph import node as graph
from pyweb_tensor._src.graph.dtypes import bool_, defaults, floating, int8, promote, working
from pyweb_tensor._src.graph.errors import DTypeError
from pyweb_tensor._src.graph.functions import composites, elementwise, views
from pyweb_tensor._src.graph.functions.power import power as raised
from pyweb_tensor._src.graph.node import (
    Node,
    Operand,
    binary,
    cast,
    floating_dtype,
    nominal_dtype,
    unary,
    where,
)
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.tensor.handle import node, operand
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor, deliver, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike

# Arithmetic.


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
    dtype = promote(floating_dtype(x1, x2, is_quotient=True), defaults.real)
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
    return unary(ops.ABSOLUTE, cast(x, elementwise.real_floating("fabs", nominal_dtype(x))))


@Unary
def sign(x: Node, /) -> Node:
    """-1, 0 or 1, or `x / abs(x)` for a complex number."""
    if x.dtype.kind in "fc":
        return composites.SIGN(x)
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
    return composites.ignoring_nan(ops.MAXIMUM, x1, x2)


@associative()
def fmin(x1: Operand, x2: Operand, /) -> Node:
    """The smaller of each pair, or NaN only if both are."""
    return composites.ignoring_nan(ops.MINIMUM, x1, x2)


@Unary
def relu(x: Node, /) -> Node:
    """`maximum(x, 0)`."""
    return elementwise.relu(x)


@Binary
def heaviside(x1: Operand, x2: Operand, /) -> Node:
    """0 below zero, 1 above it, and `x2` at it."""
    return composites.HEAVISIDE(x1, x2)


@Unary
def conjugate(x: Node, /) -> Node:
    """The complex conjugates."""
    return cast(x, int8) if x.dtype.kind == "b" else views.copy(graph.conjugate(x))


def real(val: ArrayLike, /) -> Tensor:
    """A view of the real parts."""
    return as_tensor(val).real


def imag(val: ArrayLike, /) -> Tensor:
    """A view of the imaginary parts, or zeros if the dtype is not complex."""
    return as_tensor(val).imag


def angle(z: ArrayLike, deg: bool = False) -> Tensor:
    """The angle of each complex number from the positive real axis, in radians or degrees."""
    x = node(z)
    x = cast(x, floating(x.dtype)) if x.dtype is bool_ else x
    radians = binary(ops.ATAN2, graph.imag(x), graph.real(x))
    return wrap(composites.DEGREES(radians) if deg else radians)


def clip(
    a: ArrayLike,
    /,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
    out: Out | None = None,
    *,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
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


# Roots, exponentials, logarithms and trigonometry. Integers become floats.


@Unary
def sqrt(x: Node, /) -> Node:
    """The square root."""
    return unary(ops.SQRT, x)


@Unary
def cbrt(x: Node, /) -> Node:
    """The real cube root."""
    return composites.CBRT(x)


@associative(0)
def hypot(x1: Operand, x2: Operand, /) -> Node:
    """`sqrt(x1**2 + x2**2)`, without overflow on the way."""
    return composites.HYPOT(x1, x2)


@Unary
def exp(x: Node, /) -> Node:
    """The exponential."""
    return unary(ops.EXP, x)


@Unary
def exp2(x: Node, /) -> Node:
    """`2 ** x`."""
    return composites.EXP2(x)


@Unary
def expm1(x: Node, /) -> Node:
    """`exp(x) - 1`, accurate near zero."""
    return unary(ops.EXPM1, x)


@Unary
def log(x: Node, /) -> Node:
    """The natural logarithm."""
    return unary(ops.LOG, x)


@Unary
def log2(x: Node, /) -> Node:
    """The logarithm to base 2."""
    return composites.LOG2(x)


@Unary
def log10(x: Node, /) -> Node:
    """The logarithm to base 10."""
    return composites.LOG10(x)


@Unary
def log1p(x: Node, /) -> Node:
    """`log(1 + x)`, accurate near zero."""
    return unary(ops.LOG1P, x)


@associative(-math.inf)
def logaddexp(x1: Operand, x2: Operand, /) -> Node:
    """`log(exp(x1) + exp(x2))`, without overflow on the way."""
    return composites.LOGADDEXP(x1, x2)


@associative(-math.inf)
def logaddexp2(x1: Operand, x2: Operand, /) -> Node:
    """`log2(2**x1 + 2**x2)`, without overflow on the way."""
    return composites.LOGADDEXP2(x1, x2)


@Unary
def sigmoid(x: Node, /) -> Node:
    """`1 / (1 + exp(-x))`."""
    return unary(ops.SIGMOID, x)


@Unary
def erf(x: Node, /) -> Node:
    """The error function of real numbers."""
    return composites.ERF(x)


@Unary
def erfc(x: Node, /) -> Node:
    """`1 - erf(x)`, accurate for large `x` too."""
    return composites.ERFC(x)


@Unary
def sin(x: Node, /) -> Node:
    """The sine, accurate for arguments of any size."""
    return unary(ops.SIN, x)


@Unary
def cos(x: Node, /) -> Node:
    """The cosine, accurate for arguments of any size."""
    return unary(ops.COS, x)


@Unary
def tan(x: Node, /) -> Node:
    """The tangent, accurate for arguments of any size."""
    return composites.TAN(x)


@Unary
def arcsin(x: Node, /) -> Node:
    """The inverse sine."""
    return composites.ASIN(x)


@Unary
def arccos(x: Node, /) -> Node:
    """The inverse cosine."""
    return composites.ACOS(x)


@Unary
def arctan(x: Node, /) -> Node:
    """The inverse tangent."""
    return composites.ATAN(x)


@Binary
def arctan2(x1: Operand, x2: Operand, /) -> Node:
    """The angle of the point `(x2, x1)`, from -pi to pi."""
    return binary(ops.ATAN2, x1, x2)


@Unary
def sinh(x: Node, /) -> Node:
    """The hyperbolic sine."""
    return composites.SINH(x)


@Unary
def cosh(x: Node, /) -> Node:
    """The hyperbolic cosine."""
    return composites.COSH(x)


@Unary
def tanh(x: Node, /) -> Node:
    """The hyperbolic tangent."""
    return unary(ops.TANH, x)


@Unary
def arcsinh(x: Node, /) -> Node:
    """The inverse hyperbolic sine."""
    return composites.ASINH(x)


@Unary
def arccosh(x: Node, /) -> Node:
    """The inverse hyperbolic cosine."""
    return composites.ACOSH(x)


@Unary
def arctanh(x: Node, /) -> Node:
    """The inverse hyperbolic tangent."""
    return composites.ATANH(x)


@Unary
def radians(x: Node, /) -> Node:
    """Degrees as radians."""
    return composites.RADIANS(x)


@Unary
def degrees(x: Node, /) -> Node:
    """Radians as degrees."""
    return composites.DEGREES(x)


def sinc(x: ArrayLike) -> Tensor:
    """`sin(pi * x) / (pi * x)`, and 1 at zero."""
    value = node(x)
    return wrap(composites.SINC(cast(value, floating(nominal_dtype(value)))))


acos = arccos
acosh = arccosh
asin = arcsin
asinh = arcsinh
atan = arctan
atan2 = arctan2
atanh = arctanh
deg2rad = radians
rad2deg = degrees


# Rounding, and the parts of a floating-point number.


@Unary
def floor(x: Node, /) -> Node:
    """Each value rounded down."""
    return unary(ops.FLOOR, x)


@Unary
def ceil(x: Node, /) -> Node:
    """Each value rounded up."""
    return unary(ops.CEIL, x)


@Unary
def trunc(x: Node, /) -> Node:
    """Each value rounded towards zero."""
    return unary(ops.TRUNC, x)


@Unary
def rint(x: Node, /) -> Node:
    """The nearest whole numbers as floats, with halves going to the even one."""
    return unary(ops.RINT, x)


@UnaryPair
def modf(x: Node, /) -> tuple[Node, Node]:
    """The fractional and the whole parts, both with the sign of `x`."""
    return composites.FRACTIONAL_PART(x), unary(ops.TRUNC, cast(x, floating_dtype(x, x)))


@UnaryPair
def frexp(x: Node, /) -> tuple[Node, Node]:
    """`m` and `e` such that `x` is `m * 2**e`, with `0.5 <= abs(m) < 1`."""
    return composites.SIGNIFICAND(x), unary(ops.EXPONENT, x)


@Scaling
def ldexp(x1: Operand, x2: Operand, /) -> Node:
    """`x1 * 2**x2`, for an integer `x2`."""
    x, exponent = elementwise.as_node(x1), elementwise.as_node(x2)
    if exponent.dtype.kind in "fc":
        raise DTypeError(f"ldexp: the exponent has to be an integer, got {exponent.dtype}")
    dtype = floating_dtype(x, x)
    return cast(binary(ops.LDEXP, cast(x1, working(dtype)), cast(exponent, working(dtype))), dtype)


@Binary
def copysign(x1: Operand, x2: Operand, /) -> Node:
    """The size of `x1` with the sign of `x2`."""
    return binary(ops.COPYSIGN, x1, x2)


@Unary
def signbit(x: Node, /) -> Node:
    """Whether the sign bit is set, as it is in -0.0."""
    return unary(ops.SIGNBIT, x)


@Binary
def nextafter(x1: Operand, x2: Operand, /) -> Node:
    """The next float after `x1` towards `x2`."""
    return composites.next_after(x1, x2)


@Unary
def spacing(x: Node, /) -> Node:
    """The step to the next float away from zero."""
    x = cast(x, elementwise.real_floating("spacing", nominal_dtype(x)))
    away = where(binary(ops.LESS, x, 0), cast(-math.inf, x.dtype), math.inf)
    return binary(ops.SUBTRACT, composites.next_after(x, away), x)


def round(a: ArrayLike, /, decimals: int = 0, out: Tensor | None = None) -> Tensor:
    """The values to a number of decimal places, with halves going to the even neighbour."""
    return deliver("round", composites.round_to(node(a), index(decimals)), out)


def nan_to_num(
    x: ArrayLike,
    copy: bool = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> Tensor:
    """The values with NaN and the infinities replaced, by default with 0 and the largest floats."""

    def replaced(part: Node) -> Node:
        largest = composites.next_after(cast(math.inf, part.dtype), 0)
        high = largest if posinf is None else operand(posinf)
        low = unary(ops.NEGATIVE, largest) if neginf is None else operand(neginf)
        end = where(unary(ops.SIGNBIT, part), cast(low, part.dtype), cast(high, part.dtype))
        bounded = where(unary(ops.ISINF, part), end, part)
        return where(unary(ops.ISNAN, part), cast(operand(nan), part.dtype), bounded)

    value = node(x)
    result = composites.by_parts(replaced, value) if value.dtype.kind in "fc" else value
    is_in_place = not copy and isinstance(x, (Tensor, np.ndarray))
    return deliver("nan_to_num", result, x if is_in_place else None)


around = round
fix = trunc
