"""The elementwise functions that are not primitives, and the primitives on complex numbers."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from pyweb_tensor._src.graph.dtypes import (
    INT_RANGE,
    UNSIGNED,
    DType,
    bool_,
    floating,
    real_dtype,
    working,
)
from pyweb_tensor._src.graph.errors import DTypeError
from pyweb_tensor._src.graph.functions import (
    complex_functions as complexes,
    real_functions as reals,
)
from pyweb_tensor._src.graph.functions.elementwise import (
    Operand,
    binary,
    bitcast,
    broadcasting,
    cast,
    common_dtype,
    imag,
    real,
    unary,
)
from pyweb_tensor._src.graph.functions.formulas import Formula, Term, parts, where
from pyweb_tensor._src.graph.node import Composite, Node
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise

TAN = Formula("tan", reals.tan, complexes.tan)
ASIN = Formula("asin", reals.asin, complexes.asin)
ACOS = Formula("acos", reals.acos, complexes.acos)
ATAN = Formula("atan", reals.atan, complexes.atan)
SINH = Formula("sinh", reals.sinh, complexes.sinh)
COSH = Formula("cosh", reals.cosh, complexes.cosh)
ASINH = Formula("asinh", reals.asinh, complexes.asinh)
ACOSH = Formula("acosh", reals.acosh, complexes.acosh)
ATANH = Formula("atanh", reals.atanh, complexes.atanh)
LOG2 = Formula("log2", reals.log2, complexes.log2)
LOG10 = Formula("log10", reals.log10, complexes.log10)
EXP2 = Formula("exp2", reals.exp2, complexes.exp2)
SINC = Formula("sinc", reals.sinc, complexes.sinc)
SIGN = Formula("sign", reals.sign, complexes.sign)
CBRT = Formula("cbrt", reals.cbrt)
HYPOT = Formula("hypot", reals.hypot)
LOGADDEXP = Formula("logaddexp", reals.logaddexp)
LOGADDEXP2 = Formula("logaddexp2", reals.logaddexp2)
HEAVISIDE = Formula("heaviside", reals.heaviside)
SIGNIFICAND = Formula("frexp", reals.significand)
FRACTIONAL_PART = Formula("modf", reals.fractional_part)
RADIANS = Formula("radians", lambda x: x * (math.pi / 180))
DEGREES = Formula("degrees", lambda x: x * (180 / math.pi))


def _precedes(op: Elementwise, a: Node, b: Node) -> Node:
    """NumPy's order of complex numbers: by the real parts, and then by the imaginary ones."""
    (x, y), (u, v) = parts(Term(a)), parts(Term(b))
    ordered = ~(y.apply(ops.ISNAN) | v.apply(ops.ISNAN))
    return ((x < u) & ordered | x.equals(u) & y.apply(op, v)).node


def _first_if(wins: Node, a: Node, b: Node) -> Node:
    return where(Term(wins) | Term(a).apply(ops.ISNAN), Term(a), Term(b)).node


ON_COMPLEX: dict[Elementwise, Callable[..., Node]] = {
    ops.ABSOLUTE: Formula("abs", None, reals.hypot, is_real=True),
    ops.SQRT: Formula("sqrt", None, complexes.sqrt),
    ops.EXP: Formula("exp", None, complexes.exp),
    ops.EXPM1: Formula("expm1", None, complexes.expm1),
    ops.LOG: Formula("log", None, complexes.log),
    ops.LOG1P: Formula("log1p", None, complexes.log1p),
    ops.SIN: Formula("sin", None, complexes.sin),
    ops.COS: Formula("cos", None, complexes.cos),
    ops.TANH: Formula("tanh", None, complexes.tanh),
    ops.RINT: Formula("rint", None, complexes.rint),
    ops.POWER: Formula("power", None, complexes.power),
    ops.LESS: partial(_precedes, ops.LESS),
    ops.LESS_EQUAL: partial(_precedes, ops.LESS_EQUAL),
    ops.MAXIMUM: lambda a, b: _first_if(_precedes(ops.LESS_EQUAL, b, a), a, b),
    ops.MINIMUM: lambda a, b: _first_if(_precedes(ops.LESS_EQUAL, a, b), a, b),
}


def real_floating(name: str, dtype: DType) -> DType:
    if dtype.kind == "c":
        raise DTypeError(f"{name} is not defined for {dtype}; use abs() or .real first")
    return floating(dtype)


def unsigned_like(dtype: DType) -> DType:
    return next(other for other in UNSIGNED if other.itemsize == dtype.itemsize)


def is_finite(x: Node) -> Node:
    return (~(Term(x).apply(ops.ISNAN) | Term(x).apply(ops.ISINF))).node


def ignoring_nan(op: Elementwise, a: Operand, b: Operand) -> Node:
    """MAXIMUM or MINIMUM, but NaN only if both are."""
    dtype = common_dtype(a, b)
    x, y = Term(cast(a, dtype)), Term(cast(b, dtype))
    is_first = y.apply(ops.ISNAN) | x.equals(y)  # At a tie, it gets all of the gradient.
    return where(is_first, x, where(x.apply(ops.ISNAN), y, x.apply(op, y))).node


def _next_after(a: Node, b: Node, _: None) -> Node:
    """On the bits, where subnormal numbers survive."""
    unsigned = unsigned_like(a.dtype)
    x, y = Term(a), Term(b)
    start, end = x.apply(ops.ORDER_KEY), y.apply(ops.ORDER_KEY)
    bits, target = Term(bitcast(a, unsigned)), Term(bitcast(b, unsigned))
    sign = bits.like(1 << 8 * unsigned.itemsize - 1)
    moved = where((start < end).equals(bits < sign), bits + 1, bits - 1)
    moved = where((bits & ~sign).equals(0), (target & sign) + 1, moved)
    result = Term(bitcast(where(start.equals(end), target, moved).node, a.dtype))
    return where(x.apply(ops.ISNAN) | y.apply(ops.ISNAN), math.nan, result).node


NEXT_AFTER = Composite("nextafter", _next_after)


def next_after(a: Operand, b: Operand) -> Node:
    dtype = real_floating("nextafter", common_dtype(a, b))
    return broadcasting(NEXT_AFTER, (cast(a, dtype), cast(b, dtype)), dtype)


def _close(a: Node, b: Node, rtol: Node, atol: Node, equal_nan: bool) -> Node:
    x, y = Term(a), Term(b)
    if a.dtype.kind in "fc":
        gap, size = abs(x - y), abs(y)
    else:  # The difference is exact, though the integers may not be as floats.
        exact = (x.apply(ops.MAXIMUM, y) - x.apply(ops.MINIMUM, y)).node
        gap = Term(cast(cast(exact, unsigned_like(a.dtype)), rtol.dtype))
        size = abs(Term(cast(b, rtol.dtype)))
    within = gap.apply(ops.LESS_EQUAL, Term(atol) + Term(rtol) * size)
    close = within & Term(is_finite(b)) | x.equals(y)
    return (close | x.apply(ops.ISNAN) & y.apply(ops.ISNAN) if equal_nan else close).node


CLOSE = Composite("isclose", _close)


def is_close(a: Operand, b: Operand, rtol: Operand, atol: Operand, equal_nan: bool) -> Node:
    common = common_dtype(a, b)
    dtype = UNSIGNED[0] if common is bool_ else working(common)
    bounds = real_dtype(floating(dtype))
    srcs = (cast(cast(a, common), dtype), cast(cast(b, common), dtype))
    return broadcasting(CLOSE, (*srcs, cast(rtol, bounds), cast(atol, bounds)), bool_, equal_nan)


def by_parts(function: Callable[[Node], Node], x: Node) -> Node:
    """A real function of a real number, or of each part of a complex one."""
    if x.dtype.kind != "c":
        return function(x)
    return binary(ops.COMPLEX, function(real(x)), function(imag(x)))


def round_to(x: Node, decimals: int) -> Node:
    if x.dtype.kind not in "fc":
        return x if decimals >= 0 else _round_integers(x, 10**-decimals)
    if decimals == 0:
        return unary(ops.RINT, x)
    return by_parts(partial(_round_floats, decimals=decimals), x)


def _round_floats(x: Node, decimals: int) -> Node:
    value = Term(cast(x, working(x.dtype)))
    scale = value.like(float(f"1e{abs(decimals)}"))
    if decimals < 0:
        whole = (value / scale).apply(ops.RINT)
        result = where(whole.equals(0), whole, whole * scale)
    else:
        fits = abs(value) < value.like(float(np.finfo(value.node.dtype.dtype).max)) / scale
        result = where(fits, (value * scale).apply(ops.RINT) / scale, value)
    return cast(where(reals.is_finite(result), result, value).node, x.dtype)


def _round_integers(x: Node, step: int) -> Node:
    """To the nearest multiple of `step`, and to an even one from halfway."""
    if x.dtype is bool_:
        raise DTypeError("round: bool has no tens to round to; convert with .astype()")
    value = Term(x)
    if step > INT_RANGE[x.dtype][1]:
        return (value * 0).node
    count, rest = value.apply(ops.FLOOR_DIVIDE, step), value.apply(ops.REMAINDER, step)
    up = rest + count.apply(ops.BITWISE_AND, 1) > step // 2
    return (where(up, count + 1, count) * step).node
