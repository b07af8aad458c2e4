"""Elementwise ops: arithmetic, functions of one number, comparisons and bits."""

# mypy: disable-error-code="override, assignment"

from __future__ import annotations

import builtins
import math
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.graph import node as graph
from pyweb_tensor._src.graph.dtypes import (
    bool_,
    complex128,
    float32,
    float64,
    int64,
    uint8,
)
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions import elementwise as nodes
from pyweb_tensor._src.graph.functions.power import power
from pyweb_tensor._src.graph.functions.reductions import all_, guard
from pyweb_tensor._src.graph.functions.views import untracked
from pyweb_tensor._src.graph.node import Node, binary, cast, result_dtype, unary
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.tensor.handle import node, node_of, operand
from pyweb_tensor.torch import return_types
from pyweb_tensor.torch._base import TensorBase
from pyweb_tensor.torch._ops.promotion import (
    converted,
    elementwise,
    narrowed,
)
from pyweb_tensor.torch._ops.table import (
    Number,
    Tensor,
    floats,
    function,
    in_place,
    named,
    op,
    same_dtype,
    wrap,
)

__all__ = [
    "abs",
    "abs_",
    "absolute",
    "acos",
    "acos_",
    "acosh",
    "acosh_",
    "add",
    "addcdiv",
    "addcmul",
    "allclose",
    "angle",
    "arccos",
    "arccos_",
    "arccosh",
    "arccosh_",
    "arcsin",
    "arcsin_",
    "arcsinh",
    "arcsinh_",
    "arctan",
    "arctan2",
    "arctan_",
    "arctanh",
    "arctanh_",
    "asin",
    "asin_",
    "asinh",
    "asinh_",
    "atan",
    "atan2",
    "atan_",
    "atanh",
    "atanh_",
    "bitwise_and",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "ceil",
    "ceil_",
    "clamp",
    "clamp_",
    "clamp_max",
    "clamp_max_",
    "clamp_min",
    "clamp_min_",
    "clip",
    "clip_",
    "complex",
    "conj",
    "conj_physical",
    "conj_physical_",
    "copysign",
    "cos",
    "cos_",
    "cosh",
    "cosh_",
    "deg2rad",
    "deg2rad_",
    "digamma",
    "div",
    "divide",
    "eq",
    "equal",
    "erf",
    "erf_",
    "erfc",
    "erfc_",
    "erfinv",
    "exp",
    "exp2",
    "exp2_",
    "exp_",
    "expm1",
    "expm1_",
    "fix",
    "fix_",
    "float_power",
    "floor",
    "floor_",
    "floor_divide",
    "fmax",
    "fmin",
    "fmod",
    "frac",
    "frac_",
    "frexp",
    "gcd",
    "gcd_",
    "ge",
    "greater",
    "greater_equal",
    "gt",
    "heaviside",
    "hypot",
    "i0",
    "i0_",
    "igamma",
    "igammac",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "isneginf",
    "isposinf",
    "isreal",
    "lcm",
    "lcm_",
    "ldexp",
    "ldexp_",
    "le",
    "lerp",
    "less",
    "less_equal",
    "lgamma",
    "log",
    "log1p",
    "log1p_",
    "log2",
    "log2_",
    "log10",
    "log10_",
    "log_",
    "logaddexp",
    "logaddexp2",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "logit",
    "logit_",
    "lt",
    "maximum",
    "minimum",
    "mul",
    "multiply",
    "mvlgamma",
    "nan_to_num",
    "nan_to_num_",
    "ne",
    "neg",
    "neg_",
    "negative",
    "negative_",
    "nextafter",
    "not_equal",
    "polar",
    "polygamma",
    "positive",
    "pow",
    "rad2deg",
    "rad2deg_",
    "reciprocal",
    "reciprocal_",
    "relu",
    "relu_",
    "remainder",
    "resolve_conj",
    "resolve_neg",
    "round",
    "round_",
    "rsqrt",
    "rsqrt_",
    "rsub",
    "sgn",
    "sigmoid",
    "sigmoid_",
    "sign",
    "signbit",
    "sin",
    "sin_",
    "sinc",
    "sinc_",
    "sinh",
    "sinh_",
    "sqrt",
    "sqrt_",
    "square",
    "square_",
    "sub",
    "subtract",
    "tan",
    "tan_",
    "tanh",
    "tanh_",
    "true_divide",
    "trunc",
    "trunc_",
    "where",
    "xlogy",
    "xlogy_",
]  # fmt: skip

Unary = Callable[[Tensor], Tensor]
Binary = Callable[[Tensor, Tensor | Number], Tensor]


def _formulas() -> ModuleType:
    from pyweb_tensor._src.graph.functions import composites  # Late: a first layer needs none.

    return composites


def _special() -> ModuleType:
    from pyweb_tensor._src.graph.functions import special

    return special


def _bessel() -> ModuleType:
    from pyweb_tensor._src.graph.functions import bessel

    return bessel


def _formula(name: str, source: Callable[[], ModuleType] = _formulas) -> Callable[..., Node]:
    def build(*operands: Any) -> Node:
        result: Node = getattr(source(), name)(*operands)
        return result

    return build


def unary_op(name: str, build: Callable[[Node], Node], doc: str, kinds: str = "biufc") -> Unary:
    """The op of a function of one node, whose dtype has to be of these kinds."""

    def define(input: Tensor) -> Tensor:
        x = node_of(input)
        if x.dtype.kind not in kinds:
            raise DTypeError(f"{name} is not defined for {x.dtype}; convert with .to()")
        return build(x)

    return op(named(define, name, doc))


def binary_op(name: str, build: Callable[..., Node], doc: str, in_floats: bool = False) -> Binary:
    """The op of a function of two nodes, which are promoted."""

    def define(input: Tensor, other: Tensor | Number) -> Tensor:
        return elementwise(build, input, other, in_floats=in_floats)

    return function(named(define, name, doc))


def _on_floats(build: Callable[[Node], Node]) -> Callable[[Node], Node]:
    return lambda x: build(x) if x.dtype is float32 else elementwise(build, x, in_floats=True)


def _combined(primitive: ops.Elementwise, input: Any, other: Any) -> Node:
    a, b = operand(input), operand(other)
    if (
        isinstance(a, Node)
        and isinstance(b, int)
        and a.dtype.kind in "iu"
        and not primitive.floating
    ):
        b = converted(b, a.dtype)
    return binary(primitive, a, b)


# Arithmetic.


def _scaled_sum(name: str, primitive: ops.Elementwise, input: Any, other: Any, alpha: Any) -> Node:
    if type(alpha) is int and alpha == 1:
        return _combined(primitive, input, other)
    if isinstance(alpha, float) and result_dtype(operand(input), operand(other)).kind in "biu":
        raise DTypeError(f"{name}: for integers, alpha has to be an integer, got {alpha}")
    return elementwise(
        lambda a, b: binary(primitive, a, b * converted(operand(alpha), b.dtype)), input, other
    )


@function
def add(input: Tensor, other: Tensor | Number, *, alpha: Number = 1) -> Tensor:
    """`input + alpha * other`."""
    return _scaled_sum("add", ops.ADD, input, other, alpha)


def _is_bool(x: Any) -> bool:
    return isinstance(x, pw.Tensor) and x.dtype.kind == "b"


@function
def sub(input: Tensor, other: Tensor | Number, *, alpha: Number = 1) -> Tensor:
    """`input - alpha * other`."""
    if _is_bool(input) or _is_bool(other):
        raise DTypeError("sub is not defined for bool; invert a mask with ~, or use ^")
    return _scaled_sum("sub", ops.SUBTRACT, input, other, alpha)


@op
def rsub(input: Tensor, other: Tensor | Number, *, alpha: Number = 1) -> Tensor:
    """`other - alpha * input`."""
    return sub(other, input, alpha=alpha)


@function
def mul(input: Tensor, other: Tensor | Number) -> Tensor:
    """`input * other`."""
    return _combined(ops.MULTIPLY, input, other)


def _dividing(name: str, build: Callable[[Node, Node], Node], input: Any, other: Any) -> Node:
    """Integers cannot be divided by zero."""

    def checked(a: Node, b: Node) -> Node:
        if b.dtype is bool_:
            raise DTypeError(f"{name} is not defined for bool; convert with .long()")
        if b.dtype.kind not in "iu":
            return build(a, b)
        error = RuntimeError(f"{name}: ZeroDivisionError, an integer was divided by zero")
        if isinstance(other, int) and other == 0:
            raise error
        return build(a, b if isinstance(other, int) else guard(b, b.equals(0), lambda _: error))

    return elementwise(checked, input, other)


def _truncated_quotient(a: Node, b: Node) -> Node:
    if a.dtype.kind == "f":
        return (a / b).apply(ops.TRUNC)
    return (a - a.apply(ops.FMOD, b)).apply(ops.FLOOR_DIVIDE, b)


@function
def div(input: Tensor, other: Tensor | Number, *, rounding_mode: str | None = None) -> Tensor:
    """`input / other`, which `"floor"` rounds down and `"trunc"` towards zero."""
    if rounding_mode is None:
        return _combined(ops.DIVIDE, input, other)
    if rounding_mode not in ("floor", "trunc"):
        raise ShapeError(f"div: rounding_mode is {rounding_mode!r}; use 'floor' or 'trunc'")
    if rounding_mode == "floor":
        return floor_divide(input, other)
    return _dividing("div", _truncated_quotient, input, other)


@function
def true_divide(input: Tensor, other: Tensor | Number) -> Tensor:
    """`input / other`."""
    return _combined(ops.DIVIDE, input, other)


@function
def floor_divide(input: Tensor, other: Tensor | Number) -> Tensor:
    """`input // other`."""
    return _dividing("floor_divide", partial(binary, ops.FLOOR_DIVIDE), input, other)


@function
def remainder(input: Tensor, other: Tensor | Number) -> Tensor:
    """`input % other`, with the sign of `other`."""
    return _dividing("remainder", partial(binary, ops.REMAINDER), input, other)


@op
def fmod(input: Tensor, other: Tensor | Number) -> Tensor:
    """The remainder with the sign of `input`."""
    return _dividing("fmod", partial(binary, ops.FMOD), input, other)


def _power(base: Node, exponent: Node) -> Node:
    if base.dtype is bool_:
        return base | ~exponent
    if base.dtype.kind != "i":
        return binary(ops.POWER, base, exponent)
    # Below 1 in size, so truncated to zero, unless the base is 1 or -1.
    vanishes = (exponent < 0) & ~builtins.abs(base).equals(1)
    return graph.where(vanishes, 0, binary(ops.POWER, base, builtins.abs(exponent)))


@function
def pow(input: Tensor | Number, exponent: Tensor | Number) -> Tensor:
    """`input ** exponent`."""
    base, raised = operand(input), operand(exponent)
    if isinstance(raised, Node) or not isinstance(base, Node):
        return elementwise(_power, base, raised)
    if base.dtype is float32:
        return power(base, raised)
    dtype = result_dtype(base, raised)
    if dtype.kind in "iu" and raised.real < 0:
        raise DTypeError(f"pow: integers cannot have the negative power {raised}; use .float()")
    if dtype is bool_:
        return elementwise(_power, input, exponent)
    return elementwise(lambda x: power(x, raised), cast(base, dtype))


@function
def float_power(input: Tensor | Number, exponent: Tensor | Number) -> Tensor:
    """`input ** exponent`, in double precision."""
    a, b = operand(input), operand(exponent)
    dtype = complex128 if result_dtype(a, b).kind == "c" else float64
    return binary(ops.POWER, cast(a, dtype), cast(b, dtype))


@op
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    scale = operand(value)
    return elementwise(lambda x, a, b: x + cast(scale, a.dtype) * a * b, input, tensor1, tensor2)


@op
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    if tensor1.dtype.kind in "biu" and tensor2.dtype.kind in "biu":
        raise DTypeError("addcdiv is not defined for two integers; convert one with .float()")
    scale = operand(value)
    return elementwise(lambda x, a, b: x + cast(scale, a.dtype) * a / b, input, tensor1, tensor2)


def _interpolated(start: Node, end: Node, weight: Node) -> Node:
    """From the nearer end, so that both ends are exact."""
    gap = end - start
    return graph.where(builtins.abs(weight) < 0.5, start + weight * gap, end - gap * (1 - weight))


@op
def lerp(input: Tensor, end: Tensor, weight: Tensor | Number) -> Tensor:
    """`input + weight * (end - input)`."""
    same_dtype("lerp", floats("lerp", input), node_of(end))
    return elementwise(_interpolated, input, end, weight)


@op
def clamp(
    input: Tensor, min: Tensor | Number | None = None, max: Tensor | Number | None = None
) -> Tensor:
    """The values limited to a range."""
    if min is None and max is None:
        raise ShapeError("clamp: at least one of min and max has to be given")
    x, ends = node_of(input), [None if end is None else operand(end) for end in (min, max)]
    dtype = result_dtype(x, *[end for end in ends if end is not None])
    low, high = [cast(end, dtype) if isinstance(end, Node) else end for end in ends]
    return nodes.clip(cast(x, dtype), low, high)


@op
def clamp_min(input: Tensor, min: Tensor | Number) -> Tensor:
    """The values, raised to at least `min`."""
    return clamp(input, min)


@op
def clamp_max(input: Tensor, max: Tensor | Number) -> Tensor:
    """The values, lowered to at most `max`."""
    return clamp(input, None, max)


def _ignoring_nan(primitive: ops.Elementwise, a: Node, b: Node) -> Node:
    result: Node = _formulas().ignoring_nan(primitive, a, b)
    return result


def _heaviside(x: Node, at_zero: Node) -> Node:
    return untracked(graph.where(x.equals(0), at_zero, cast(x > x.like(0), x.dtype)))


def _gcd(a: Node, b: Node) -> Node:
    return node_of(pw.gcd(wrap(a), wrap(b)))


def _lcm(a: Node, b: Node) -> Node:
    return node_of(pw.lcm(wrap(a), wrap(b)))


def _logaddexp(a: Node, b: Node) -> Node:
    if a.dtype.kind != "c":
        return _formula("LOGADDEXP")(a, b)
    is_first = graph.real(b) < graph.real(a)
    top, other = graph.where(is_first, a, b), graph.where(is_first, b, a)
    return top + (other - top).apply(ops.EXP).apply(ops.LOG1P)


maximum = binary_op("maximum", partial(binary, ops.MAXIMUM), "The larger, or NaN if either is.")
minimum = binary_op("minimum", partial(binary, ops.MINIMUM), "The smaller, or NaN if either is.")
fmax = binary_op("fmax", partial(_ignoring_nan, ops.MAXIMUM), "The larger, ignoring a NaN.")
fmin = binary_op("fmin", partial(_ignoring_nan, ops.MINIMUM), "The smaller, ignoring a NaN.")
gcd = binary_op("gcd", _gcd, "The greatest common divisor.")
lcm = binary_op("lcm", _lcm, "The least common multiple.")
atan2 = binary_op("atan2", partial(binary, ops.ATAN2), "The angle of `(other, input)`.", True)
copysign = binary_op("copysign", partial(binary, ops.COPYSIGN), "With the sign of `other`.", True)
hypot = binary_op("hypot", _formula("HYPOT"), "`sqrt(input**2 + other**2)`.", True)
logaddexp = binary_op("logaddexp", _logaddexp, "`log(exp(input) + exp(other))`.", True)
logaddexp2 = binary_op("logaddexp2", _formula("LOGADDEXP2"), "`log2(2**input + 2**other)`.", True)
xlogy = binary_op("xlogy", _formula("XLOGY", _special), "`input * log(other)`, or 0 at 0.", True)
igamma = binary_op(
    "igamma", _formula("GAMMAINC", _special), "The regularized lower incomplete gamma.", True
)
igammac = binary_op(
    "igammac", _formula("GAMMAINCC", _special), "The regularized upper incomplete gamma.", True
)


@op
def heaviside(input: Tensor, values: Tensor) -> Tensor:
    """0 below zero, 1 above it, and `values` at it."""
    same_dtype("heaviside", input, values)
    return _heaviside(node_of(input), node_of(values))


@op
def nextafter(input: Tensor, other: Tensor) -> Tensor:
    """The next float towards `other`."""
    dtype = result_dtype(node_of(input), operand(other))
    return _formula("next_after")(cast(node_of(input), dtype), cast(operand(other), dtype))


@op
def ldexp(input: Tensor, other: Tensor) -> Tensor:
    """`input * 2**other`."""
    return elementwise(lambda x, y: x * _formula("EXP2")(y), input, other, in_floats=True)


# Functions of one number.


def _sign(x: Node) -> Node:
    if x.dtype.kind == "f":
        return graph.regardless_of(cast(x > 0, x.dtype) - cast(x < 0, x.dtype), x)
    if x.dtype.kind == "c":
        return _formula("SIGN")(x)
    return x if x.dtype is bool_ else nodes.clip(x, -1, 1)


def _angle(x: Node) -> Node:
    if x.dtype.kind == "c":
        return binary(ops.ATAN2, graph.imag(x), graph.real(x))
    return graph.where(x.apply(ops.ISNAN), x, graph.where(x < 0, x.like(math.pi), 0))


def _sigmoid(x: Node) -> Node:
    return 1 / (1 + (-x).apply(ops.EXP)) if x.dtype.kind == "c" else unary(ops.SIGMOID, x)


def _square(x: Node) -> Node:
    x = cast(x, int64) if x.dtype is bool_ else x
    return x * x


def _primitive(name: str, primitive: ops.Elementwise, doc: str, kinds: str = "biufc") -> Unary:
    return unary_op(name, partial(unary, primitive), doc, kinds)


abs = _primitive("abs", ops.ABSOLUTE, "The absolute values.", "iufc")
neg = _primitive("neg", ops.NEGATIVE, "`-input`.", "iufc")
ceil = _primitive("ceil", ops.CEIL, "Each value rounded up.", "iuf")
floor = _primitive("floor", ops.FLOOR, "Each value rounded down.", "iuf")
trunc = _primitive("trunc", ops.TRUNC, "Each value rounded towards zero.", "iuf")
exp = _primitive("exp", ops.EXP, "The exponential.")
expm1 = _primitive("expm1", ops.EXPM1, "`exp(input) - 1`, accurate near zero.")
log = _primitive("log", ops.LOG, "The natural logarithm.")
log1p = _primitive("log1p", ops.LOG1P, "`log(1 + input)`, accurate near zero.")
sqrt = _primitive("sqrt", ops.SQRT, "The square root.")
sin = _primitive("sin", ops.SIN, "The sine.")
cos = _primitive("cos", ops.COS, "The cosine.")
tanh = _primitive("tanh", ops.TANH, "The hyperbolic tangent.")
sigmoid = unary_op("sigmoid", _sigmoid, "`1 / (1 + exp(-input))`.")
relu = unary_op("relu", nodes.relu, "`maximum(input, 0)`.", "iuf")
square = unary_op("square", _square, "`input * input`.")
reciprocal = unary_op("reciprocal", lambda x: 1 / x, "`1 / input`, in floats.")
rsqrt = unary_op("rsqrt", _on_floats(lambda x: 1 / x.apply(ops.SQRT)), "`1 / sqrt(input)`.")
frac = unary_op("frac", lambda x: x - x.apply(ops.TRUNC), "The fractional part.", "f")
sign = unary_op("sign", _sign, "-1, 0 or 1. That of NaN is 0.", "biuf")
sgn = unary_op("sgn", _sign, "`sign`, or `input / abs(input)` for a complex number.")
angle = unary_op("angle", _on_floats(_angle), "The angle from the positive real axis.")
tan = unary_op("tan", _formula("TAN"), "The tangent.")
asin = unary_op("asin", _formula("ASIN"), "The inverse sine.")
acos = unary_op("acos", _formula("ACOS"), "The inverse cosine.")
atan = unary_op("atan", _formula("ATAN"), "The inverse tangent.")
sinh = unary_op("sinh", _formula("SINH"), "The hyperbolic sine.")
cosh = unary_op("cosh", _formula("COSH"), "The hyperbolic cosine.")
asinh = unary_op("asinh", _formula("ASINH"), "The inverse hyperbolic sine.")
acosh = unary_op("acosh", _formula("ACOSH"), "The inverse hyperbolic cosine.")
atanh = unary_op("atanh", _formula("ATANH"), "The inverse hyperbolic tangent.")
exp2 = unary_op("exp2", _formula("EXP2"), "`2 ** input`.")
log2 = unary_op("log2", _formula("LOG2"), "The logarithm to base 2.")
log10 = unary_op("log10", _formula("LOG10"), "The logarithm to base 10.")
sinc = unary_op("sinc", _formula("SINC"), "`sin(pi * input) / (pi * input)`, and 1 at zero.")
deg2rad = unary_op("deg2rad", _formula("RADIANS"), "Degrees as radians.")
rad2deg = unary_op("rad2deg", _formula("DEGREES"), "Radians as degrees.")
erf = unary_op("erf", _formula("ERF"), "The error function.")
erfc = unary_op("erfc", _formula("ERFC"), "`1 - erf(input)`, accurate for large values too.")
erfinv = unary_op("erfinv", _formula("ERFINV", _special), "The inverse of `erf`.")
lgamma = unary_op("lgamma", _formula("LGAMMA", _special), "`log(abs(gamma(input)))`.")
digamma = unary_op("digamma", _formula("DIGAMMA", _special), "The derivative of `lgamma`.")
i0 = unary_op("i0", _formula("I0", _bessel), "The modified Bessel function of order 0.")
conj_physical = unary_op("conj_physical", graph.conjugate, "The complex conjugates.")


@op
def positive(input: Tensor) -> Tensor:
    """The tensor itself."""
    if input.dtype == bool_:
        raise DTypeError("positive is not defined for bool; convert with .long()")
    return input


@op
def conj(input: Tensor) -> Tensor:
    """The complex conjugates, as a copy. A real tensor is returned as it is."""
    return graph.conjugate(node_of(input)) if input.dtype.kind == "c" else input


@op
def resolve_conj(input: Tensor) -> Tensor:
    """The tensor itself, since no conjugation or negation is ever left as a flag."""
    return input


@op
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """The values to a number of decimal places, with halves going to the even neighbour."""
    if decimals == 0 and input.dtype.kind in "iu":
        return node_of(input)
    return _formula("round_to")(floats("round", input, kinds="f"), decimals)


@op
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """`log(p / (1 - p))`, of the values limited to `[eps, 1 - eps]`."""

    def build(p: Node) -> Node:
        if eps is not None and eps >= 0:
            p = graph.where(p < eps, eps, graph.where(p > 1 - eps, 1 - eps, p))
        return _formula("LOGIT", _special)(p)

    return elementwise(build, input, in_floats=True)


@function
def polygamma(n: int, input: Tensor) -> Tensor:
    """The derivative of order `n` of `digamma`."""
    if n < 0:
        raise ShapeError(f"polygamma: the order cannot be negative, got {n}")
    return _special().polygamma(n)(node_of(input))


@op
def mvlgamma(input: Tensor, p: int) -> Tensor:
    """The logarithm of the multivariate gamma function of dimension `p`."""
    if p < 1 or input.dtype == bool_:
        raise ShapeError(f"mvlgamma: needs numbers and p >= 1, got {input.dtype} and p={p}")

    def build(x: Node) -> Node:
        terms = [_special().LGAMMA(x - i / 2) for i in range(p)]
        return sum(terms, x.like(p * (p - 1) * math.log(math.pi) / 4))

    return elementwise(build, input, in_floats=True)


@op
def frexp(input: Tensor) -> return_types.frexp:
    """`m` and `e` such that the value is `m * 2**e`, with `0.5 <= abs(m) < 1`."""
    x = floats("frexp", input, kinds="f")
    return return_types.frexp(_formula("SIGNIFICAND")(x), unary(ops.EXPONENT, x))


@op
def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """The values with NaN and the infinities replaced."""
    return pw.nan_to_num(input, nan=0.0 if nan is None else nan, posinf=posinf, neginf=neginf)


@op
def complex(real: Tensor, imag: Tensor) -> Tensor:
    """Complex numbers from their parts."""
    same_dtype("complex", floats("complex", real, kinds="f"), node_of(imag))
    return binary(ops.COMPLEX, node_of(real), node_of(imag))


@op
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """Complex numbers from their sizes and angles."""
    return complex(abs * angle.cos(), abs * angle.sin())


# Comparisons, logic and bits.


def _comparison(name: str, primitive: ops.Elementwise, doc: str, swaps: bool = False) -> Binary:
    def define(input: Tensor, other: Tensor | Number) -> Tensor:
        a, b = node_of(input), operand(other)
        if isinstance(b, Node) and a.dtype is not b.dtype:
            dtype = result_dtype(a, b)
            a, b = cast(a, dtype), cast(b, dtype)
        elif a.dtype is int64 and not isinstance(b, Node):
            a = narrowed(a)
        return nodes.compare(primitive, b, a) if swaps else nodes.compare(primitive, a, b)

    return op(named(define, name, doc))


def _logical(name: str, primitive: ops.Elementwise, doc: str) -> Binary:
    def define(input: Tensor, other: Tensor) -> Tensor:
        return nodes.logical(primitive, node_of(input), operand(other))

    return op(named(define, name, doc))


def _is_finite(x: Node) -> Node:
    return ~(x.apply(ops.ISNAN) | x.apply(ops.ISINF))


def _is_negative(x: Node) -> Node:
    return x.apply(ops.SIGNBIT) if x.dtype.kind == "f" else x < x.like(0)


eq = _comparison("eq", ops.EQUAL, "`input == other`.")
ne = _comparison("ne", ops.NOT_EQUAL, "`input != other`.")
lt = _comparison("lt", ops.LESS, "`input < other`.")
le = _comparison("le", ops.LESS_EQUAL, "`input <= other`.")
gt = _comparison("gt", ops.LESS, "`input > other`.", swaps=True)
ge = _comparison("ge", ops.LESS_EQUAL, "`input >= other`.", swaps=True)
isnan = _primitive("isnan", ops.ISNAN, "Whether each value is NaN.")
isinf = _primitive("isinf", ops.ISINF, "Whether each value is infinite.")
isfinite = unary_op("isfinite", _is_finite, "Whether each value is neither NaN nor infinite.")
isposinf = unary_op(
    "isposinf", lambda x: x.apply(ops.ISINF) & ~_is_negative(x), "Whether each is `inf`.", "biuf"
)
isneginf = unary_op(
    "isneginf", lambda x: x.apply(ops.ISINF) & _is_negative(x), "Whether each is `-inf`.", "biuf"
)
isreal = unary_op("isreal", lambda x: graph.imag(x).equals(0), "Whether each value is real.")
signbit = unary_op("signbit", _is_negative, "Whether the sign bit is set.", "biuf")
logical_not = unary_op("logical_not", lambda x: ~cast(x, bool_), "Whether each value is zero.")
logical_and = _logical("logical_and", ops.BITWISE_AND, "Whether both are nonzero.")
logical_or = _logical("logical_or", ops.BITWISE_OR, "Whether either is nonzero.")
logical_xor = _logical("logical_xor", ops.BITWISE_XOR, "Whether just one is nonzero.")
bitwise_not = _primitive("bitwise_not", ops.INVERT, "`~input`.", "biu")
bitwise_and = binary_op("bitwise_and", partial(binary, ops.BITWISE_AND), "`input & other`.")
bitwise_or = binary_op("bitwise_or", partial(binary, ops.BITWISE_OR), "`input | other`.")
bitwise_xor = binary_op("bitwise_xor", partial(binary, ops.BITWISE_XOR), "`input ^ other`.")
bitwise_left_shift = binary_op(
    "bitwise_left_shift", partial(binary, ops.LEFT_SHIFT), "`input << other`."
)
bitwise_right_shift = binary_op(
    "bitwise_right_shift", partial(binary, ops.RIGHT_SHIFT), "`input >> other`."
)


@op
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether `abs(input - other) <= atol + rtol * abs(other)`."""
    same_dtype("isclose", input, other)
    if rtol < 0 or atol < 0:
        raise ShapeError(f"isclose: tolerances cannot be negative, got {rtol} and {atol}")
    return _formula("is_close")(node_of(input), node_of(other), rtol, atol, bool(equal_nan))


@op
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds throughout. It waits for the device."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@op
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes and all the values are the same. It waits for the device."""
    return input.shape == other.shape and bool(wrap(all_(node_of(eq(input, other)), None, False)))


@function
def where(
    condition: Tensor, input: Tensor | Number | None = None, other: Tensor | Number | None = None
) -> Tensor:
    """`input` where `condition` holds and `other` elsewhere; or without them, where it holds."""
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    if input is None or other is None:
        raise TypeError("where: give both input and other, or neither")
    mask, a, b = node(condition), operand(input), operand(other)
    if mask.dtype is not bool_ and mask.dtype is not uint8:
        raise DTypeError(f"where: the condition is {mask.dtype}; convert it with .bool()")
    dtype = result_dtype(a, b)
    return graph.where(mask, cast(a, dtype), cast(b, dtype))


absolute, negative, fix, clip = abs, neg, trunc, clamp
subtract, multiply, divide = sub, mul, div
arccos, arccosh, arcsin, arcsinh = acos, acosh, asin, asinh
arctan, arctan2, arctanh = atan, atan2, atanh
not_equal, less, less_equal, greater, greater_equal = ne, lt, le, gt, ge
resolve_neg = resolve_conj

# The in-place forms that are functions too.
abs_ = in_place(abs)
acos_ = in_place(acos)
acosh_ = in_place(acosh)
arccos_ = in_place(arccos)
arccosh_ = in_place(arccosh)
arcsin_ = in_place(arcsin)
arcsinh_ = in_place(arcsinh)
arctan_ = in_place(arctan)
arctanh_ = in_place(arctanh)
asin_ = in_place(asin)
asinh_ = in_place(asinh)
atan_ = in_place(atan)
atanh_ = in_place(atanh)
ceil_ = in_place(ceil)
clamp_ = in_place(clamp)
clamp_max_ = in_place(clamp_max)
clamp_min_ = in_place(clamp_min)
clip_ = in_place(clip)
conj_physical_ = in_place(conj_physical)
cos_ = in_place(cos)
cosh_ = in_place(cosh)
deg2rad_ = in_place(deg2rad)
erf_ = in_place(erf)
erfc_ = in_place(erfc)
exp2_ = in_place(exp2)
exp_ = in_place(exp)
expm1_ = in_place(expm1)
fix_ = in_place(fix)
floor_ = in_place(floor)
frac_ = in_place(frac)
gcd_ = in_place(gcd)
i0_ = in_place(i0)
lcm_ = in_place(lcm)
ldexp_ = in_place(ldexp)
log10_ = in_place(log10)
log1p_ = in_place(log1p)
log2_ = in_place(log2)
log_ = in_place(log)
logit_ = in_place(logit)
nan_to_num_ = in_place(nan_to_num)
neg_ = in_place(neg)
negative_ = in_place(negative)
rad2deg_ = in_place(rad2deg)
reciprocal_ = in_place(reciprocal)
relu_ = in_place(relu)
round_ = in_place(round)
rsqrt_ = in_place(rsqrt)
sigmoid_ = in_place(sigmoid)
sin_ = in_place(sin)
sinc_ = in_place(sinc)
sinh_ = in_place(sinh)
sqrt_ = in_place(sqrt)
square_ = in_place(square)
tan_ = in_place(tan)
tanh_ = in_place(tanh)
trunc_ = in_place(trunc)
xlogy_ = in_place(xlogy)


class PointwiseMethods(TensorBase):
    __slots__ = ()

    abs = abs
    abs_ = abs_
    absolute = absolute
    absolute_ = in_place(absolute)
    acos = acos
    acos_ = acos_
    acosh = acosh
    acosh_ = acosh_
    add = add
    add_ = in_place(add)
    addcdiv = addcdiv
    addcdiv_ = in_place(addcdiv)
    addcmul = addcmul
    addcmul_ = in_place(addcmul)
    allclose = allclose
    angle = angle
    arccos = arccos
    arccos_ = arccos_
    arccosh = arccosh
    arccosh_ = arccosh_
    arcsin = arcsin
    arcsin_ = arcsin_
    arcsinh = arcsinh
    arcsinh_ = arcsinh_
    arctan = arctan
    arctan_ = arctan_
    arctan2 = arctan2
    arctan2_ = in_place(arctan2)
    arctanh = arctanh
    arctanh_ = arctanh_
    asin = asin
    asin_ = asin_
    asinh = asinh
    asinh_ = asinh_
    atan = atan
    atan_ = atan_
    atan2 = atan2
    atan2_ = in_place(atan2)
    atanh = atanh
    atanh_ = atanh_
    bitwise_and = bitwise_and
    bitwise_and_ = in_place(bitwise_and)
    bitwise_left_shift = bitwise_left_shift
    bitwise_left_shift_ = in_place(bitwise_left_shift)
    bitwise_not = bitwise_not
    bitwise_not_ = in_place(bitwise_not)
    bitwise_or = bitwise_or
    bitwise_or_ = in_place(bitwise_or)
    bitwise_right_shift = bitwise_right_shift
    bitwise_right_shift_ = in_place(bitwise_right_shift)
    bitwise_xor = bitwise_xor
    bitwise_xor_ = in_place(bitwise_xor)
    ceil = ceil
    ceil_ = ceil_
    clamp = clamp
    clamp_ = clamp_
    clamp_max = clamp_max
    clamp_max_ = clamp_max_
    clamp_min = clamp_min
    clamp_min_ = clamp_min_
    clip = clip
    clip_ = clip_
    conj = conj
    conj_physical = conj_physical
    conj_physical_ = conj_physical_
    copysign = copysign
    copysign_ = in_place(copysign)
    cos = cos
    cos_ = cos_
    cosh = cosh
    cosh_ = cosh_
    deg2rad = deg2rad
    deg2rad_ = deg2rad_
    digamma = digamma
    digamma_ = in_place(digamma)
    div = div
    div_ = in_place(div)
    divide = divide
    divide_ = in_place(divide)
    eq = eq
    eq_ = in_place(eq)
    equal = equal
    erf = erf
    erf_ = erf_
    erfc = erfc
    erfc_ = erfc_
    erfinv = erfinv
    erfinv_ = in_place(erfinv)
    exp = exp
    exp_ = exp_
    exp2 = exp2
    exp2_ = exp2_
    expm1 = expm1
    expm1_ = expm1_
    fix = fix
    fix_ = fix_
    float_power = float_power
    float_power_ = in_place(float_power)
    floor = floor
    floor_ = floor_
    floor_divide = floor_divide
    floor_divide_ = in_place(floor_divide)
    fmax = fmax
    fmin = fmin
    fmod = fmod
    fmod_ = in_place(fmod)
    frac = frac
    frac_ = frac_
    frexp = frexp
    gcd = gcd
    gcd_ = gcd_
    ge = ge
    ge_ = in_place(ge)
    greater = greater
    greater_ = in_place(greater)
    greater_equal = greater_equal
    greater_equal_ = in_place(greater_equal)
    gt = gt
    gt_ = in_place(gt)
    heaviside = heaviside
    heaviside_ = in_place(heaviside)
    hypot = hypot
    hypot_ = in_place(hypot)
    i0 = i0
    i0_ = i0_
    igamma = igamma
    igamma_ = in_place(igamma)
    igammac = igammac
    igammac_ = in_place(igammac)
    isclose = isclose
    isfinite = isfinite
    isinf = isinf
    isnan = isnan
    isneginf = isneginf
    isposinf = isposinf
    isreal = isreal
    lcm = lcm
    lcm_ = lcm_
    ldexp = ldexp
    ldexp_ = ldexp_
    le = le
    le_ = in_place(le)
    lerp = lerp
    lerp_ = in_place(lerp)
    less = less
    less_ = in_place(less)
    less_equal = less_equal
    less_equal_ = in_place(less_equal)
    lgamma = lgamma
    lgamma_ = in_place(lgamma)
    log = log
    log_ = log_
    log10 = log10
    log10_ = log10_
    log1p = log1p
    log1p_ = log1p_
    log2 = log2
    log2_ = log2_
    logaddexp = logaddexp
    logaddexp2 = logaddexp2
    logical_and = logical_and
    logical_and_ = in_place(logical_and)
    logical_not = logical_not
    logical_not_ = in_place(logical_not)
    logical_or = logical_or
    logical_or_ = in_place(logical_or)
    logical_xor = logical_xor
    logical_xor_ = in_place(logical_xor)
    logit = logit
    logit_ = logit_
    lt = lt
    lt_ = in_place(lt)
    maximum = maximum
    minimum = minimum
    mul = mul
    mul_ = in_place(mul)
    multiply = multiply
    multiply_ = in_place(multiply)
    mvlgamma = mvlgamma
    mvlgamma_ = in_place(mvlgamma)
    nan_to_num = nan_to_num
    nan_to_num_ = nan_to_num_
    ne = ne
    ne_ = in_place(ne)
    neg = neg
    neg_ = neg_
    negative = negative
    negative_ = negative_
    nextafter = nextafter
    nextafter_ = in_place(nextafter)
    not_equal = not_equal
    not_equal_ = in_place(not_equal)
    positive = positive
    pow = pow
    pow_ = in_place(pow)
    rad2deg = rad2deg
    rad2deg_ = rad2deg_
    reciprocal = reciprocal
    reciprocal_ = reciprocal_
    relu = relu
    relu_ = relu_
    remainder = remainder
    remainder_ = in_place(remainder)
    resolve_conj = resolve_conj
    resolve_neg = resolve_neg
    round = round
    round_ = round_
    rsqrt = rsqrt
    rsqrt_ = rsqrt_
    sgn = sgn
    sgn_ = in_place(sgn)
    sigmoid = sigmoid
    sigmoid_ = sigmoid_
    sign = sign
    sign_ = in_place(sign)
    signbit = signbit
    sin = sin
    sin_ = sin_
    sinc = sinc
    sinc_ = sinc_
    sinh = sinh
    sinh_ = sinh_
    sqrt = sqrt
    sqrt_ = sqrt_
    square = square
    square_ = square_
    sub = sub
    sub_ = in_place(sub)
    subtract = subtract
    subtract_ = in_place(subtract)
    tan = tan
    tan_ = tan_
    tanh = tanh
    tanh_ = tanh_
    true_divide = true_divide
    true_divide_ = in_place(true_divide)
    trunc = trunc
    trunc_ = trunc_
    xlogy = xlogy
    xlogy_ = xlogy_
