"""The elementwise functions that are not primitives."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import DTypeError
from pyweb_tensor._src.graph.functions.elementwise import bitcast, real_floating
from pyweb_tensor._src.graph.node import (
    Composite,
    Node,
    Operand,
    binary,
    broadcasting,
    cast,
    common_dtype,
    floating_dtype,
    imag,
    promoted,
    real,
    unary,
    where,
)
from pyweb_tensor._src.graph.primitives import (
    VJP,
    Gradient,
    complex_functions as complexes,
    elementwise as ops,
    elementwise_rule,
    real_functions as reals,
    same,
    zero,
)
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise, divide_or_zero, norm_vjp
from pyweb_tensor._src.graph.primitives.real_functions import LN2, LOG10_E, sqrt


class Formula(Composite):
    """A floating function. Integers become floats, and half types work in float32.

    `on_complex` takes the real and the imaginary part of each operand, and gives those of the
    result. Without a `gradient`, which is written as a primitive's, it has that of its definition.
    """

    def __init__(
        self,
        name: str,
        on_reals: Callable[..., Node],
        on_complex: Callable[..., tuple[Node, Node]] | None = None,
        *,
        gradient: Gradient | None = None,
    ) -> None:
        super().__init__(name, self._define, elementwise_rule(gradient) if gradient else None)
        self.on_reals = on_reals
        self.on_complex = on_complex

    def __call__(self, *operands: Operand) -> Node:
        dtype = floating_dtype(operands[0], operands[-1])
        dtype = dtype if self.on_complex else real_floating(self.name, dtype)
        return broadcasting(self, [cast(x, dtype) for x in operands], dtype)

    def _define(self, *arguments: Any) -> Node:
        *srcs, _ = arguments
        dtype = srcs[0].dtype
        if self.on_complex and dtype.kind == "c":
            joined: Node = complexes.on_parts(self.on_complex, *srcs)
            return joined
        return cast(self.on_reals(*[cast(src, dtypes.working(dtype)) for src in srcs]), dtype)


def _sinc_vjp(g: Node, x: Node, out: Node) -> Node:
    is_near, angle = abs(x) < 0.03, x * math.pi
    square = angle * angle
    series = angle * (-math.pi / 3) * (1 - square / 10 * (1 - square / 28))
    return g * where(is_near, series, (angle.apply(ops.COS) - out) / where(is_near, 1, x))


def _erf_vjp(g: Node, x: Node) -> Node:
    return g * (-x * x).apply(ops.EXP) * reals.ERF_SLOPE


def _direction_vjp(g: Node, x: Node, out: Node) -> Any:
    return divide_or_zero(g - (g * out * out).conjugate(), 2 * abs(x))


def _sign_rule(node: Node, _: int) -> VJP:
    return (_direction_vjp, *node.srcs, node) if node.dtype.kind == "c" else (zero,)


def _logaddexp_gradient(scale: float) -> Gradient:
    def share(g: Node, x: Node, y: Node) -> Node:
        return g * (where(x.apply(ops.ISINF) & x.equals(y), 0, x - y) * scale).apply(ops.SIGMOID)

    return share, lambda g, x, y: share(g, y, x)


TAN = Formula("tan", reals.tan, complexes.tan, gradient=lambda g, out: g * (1 + out * out))
ASIN = Formula(
    "asin", reals.asin, complexes.asin, gradient=lambda g, x: g / sqrt((1 - x) * (1 + x))
)
ACOS = Formula(
    "acos", reals.acos, complexes.acos, gradient=lambda g, x: -g / sqrt((1 - x) * (1 + x))
)
ATAN = Formula("atan", reals.atan, complexes.atan, gradient=lambda g, x: g / (1 + x * x))
SINH: Formula = Formula("sinh", reals.sinh, complexes.sinh, gradient=lambda g, x: g * COSH(x))
COSH: Formula = Formula("cosh", reals.cosh, complexes.cosh, gradient=lambda g, x: g * SINH(x))
ASINH = Formula("asinh", reals.asinh, complexes.asinh, gradient=lambda g, x: g / sqrt(x * x + 1))
ACOSH = Formula(
    "acosh", reals.acosh, complexes.acosh, gradient=lambda g, x: g / (sqrt(x - 1) * sqrt(x + 1))
)
ATANH = Formula(
    "atanh", reals.atanh, complexes.atanh, gradient=lambda g, x: g / ((1 - x) * (1 + x))
)
LOG2 = Formula("log2", reals.log2, complexes.log2, gradient=lambda g, x: g / (x * LN2))
LOG10 = Formula("log10", reals.log10, complexes.log10, gradient=lambda g, x: g * LOG10_E / x)
EXP2 = Formula("exp2", reals.exp2, complexes.exp2, gradient=lambda g, out: g * out * LN2)
SINC = Formula("sinc", reals.sinc, complexes.sinc, gradient=_sinc_vjp)
SIGN = Formula("sign", reals.sign, complexes.sign)
SIGN.rule = _sign_rule
CBRT = Formula("cbrt", reals.cbrt, gradient=lambda g, out: g / (3 * out * out))
HYPOT = Formula("hypot", reals.hypot, gradient=(norm_vjp, lambda g, y, out: norm_vjp(g, y, out)))
LOGADDEXP = Formula("logaddexp", reals.logaddexp, gradient=_logaddexp_gradient(1))
LOGADDEXP2 = Formula("logaddexp2", reals.logaddexp2, gradient=_logaddexp_gradient(LN2))
HEAVISIDE = Formula(
    "heaviside", reals.heaviside, gradient=(zero, lambda g, x: where(x.equals(0), g, 0))
)
SIGNIFICAND = Formula(
    "frexp", reals.significand, gradient=lambda g, x: g.apply(ops.LDEXP, -reals.exponent(x))
)
FRACTIONAL_PART = Formula("modf", reals.fractional_part, gradient=same)
ERF = Formula("erf", reals.erf, gradient=_erf_vjp)
ERFC = Formula("erfc", reals.erfc, gradient=lambda g, x: -_erf_vjp(g, x))
RADIANS = Formula("radians", lambda x: x * (math.pi / 180))
DEGREES = Formula("degrees", lambda x: x * (180 / math.pi))


def unsigned_like(dtype: dtypes.DType) -> dtypes.DType:
    return next(other for other in dtypes.UNSIGNED if other.itemsize == dtype.itemsize)


def is_finite(x: Node) -> Node:
    return ~(x.apply(ops.ISNAN) | x.apply(ops.ISINF))


def ignoring_nan(op: Elementwise, a: Operand, b: Operand) -> Node:
    """MAXIMUM or MINIMUM, but NaN only if both are."""
    dtype = common_dtype(a, b)
    x, y = promoted(a, dtype), promoted(b, dtype)
    is_first = y.apply(ops.ISNAN) | x.equals(y)  # At a tie, it gets all of the gradient.
    return where(is_first, x, where(x.apply(ops.ISNAN), y, x.apply(op, y)))


def _next_after(x: Node, y: Node, _: None) -> Node:
    """On the bits, where subnormal numbers survive."""
    unsigned = unsigned_like(x.dtype)
    start, end = x.apply(ops.ORDER_KEY), y.apply(ops.ORDER_KEY)
    bits, target = bitcast(x, unsigned), bitcast(y, unsigned)
    sign = bits.like(1 << 8 * unsigned.itemsize - 1)
    moved = where((start < end).equals(bits < sign), bits + 1, bits - 1)
    moved = where((bits & ~sign).equals(0), (target & sign) + 1, moved)
    result = bitcast(where(start.equals(end), target, moved), x.dtype)
    return where(x.apply(ops.ISNAN) | y.apply(ops.ISNAN), math.nan, result)


NEXT_AFTER = Composite("nextafter", _next_after, elementwise_rule((same, zero)))


def next_after(a: Operand, b: Operand) -> Node:
    dtype = real_floating("nextafter", floating_dtype(a, b))
    return broadcasting(NEXT_AFTER, (cast(a, dtype), cast(b, dtype)), dtype)


def _close(x: Node, y: Node, rtol: Node, atol: Node, equal_nan: bool) -> Node:
    if x.dtype.kind in "fc":
        gap, size = abs(x - y), abs(y)
    else:  # The difference is exact, though the integers may not be as floats.
        exact = x.apply(ops.MAXIMUM, y) - x.apply(ops.MINIMUM, y)
        gap = cast(cast(exact, unsigned_like(x.dtype)), rtol.dtype)
        size = abs(cast(y, rtol.dtype))
    within = gap <= atol + rtol * size
    close = within & is_finite(y) | x.equals(y)
    return close | x.apply(ops.ISNAN) & y.apply(ops.ISNAN) if equal_nan else close


CLOSE = Composite("isclose", _close)


def is_close(a: Operand, b: Operand, rtol: Operand, atol: Operand, equal_nan: bool) -> Node:
    common = common_dtype(a, b)
    dtype = dtypes.UNSIGNED[0] if common is dtypes.bool_ else dtypes.working(common)
    bounds = dtypes.real_dtype(dtypes.floating(dtype))
    for tolerance in (rtol, atol):
        if isinstance(tolerance, Node) and tolerance.dtype is dtypes.float64:
            bounds = dtypes.float64
    srcs = (cast(cast(a, common), dtype), cast(cast(b, common), dtype))
    return broadcasting(
        CLOSE, (*srcs, cast(rtol, bounds), cast(atol, bounds)), dtypes.bool_, equal_nan
    )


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
    value = cast(x, dtypes.working(x.dtype))
    scale = value.like(float(f"1e{abs(decimals)}"))
    if decimals < 0:
        whole = (value / scale).apply(ops.RINT)
        result = where(whole.equals(0), whole, whole * scale)
    else:
        fits = abs(value) < value.like(float(np.finfo(value.dtype.dtype).max)) / scale
        result = where(fits, (value * scale).apply(ops.RINT) / scale, value)
    return cast(where(reals.is_finite(result), result, value), x.dtype)


def _round_integers(x: Node, step: int) -> Node:
    """To the nearest multiple of `step`, and to an even one from halfway."""
    if x.dtype is dtypes.bool_:
        raise DTypeError("round: bool has no tens to round to; convert with .astype()")
    if step > dtypes.INT_RANGE[x.dtype][1]:
        return x * 0
    count, rest = x.apply(ops.FLOOR_DIVIDE, step), x.apply(ops.REMAINDER, step)
    up = rest + count.apply(ops.BITWISE_AND, 1) > step // 2
    return where(up, count + 1, count) * step
