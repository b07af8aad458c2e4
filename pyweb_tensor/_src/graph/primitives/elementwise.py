"""Elementwise primitives. Each is one record: NumPy reference, scalar expressions and gradient.

A scalar expression is what an op is in a kernel, in WGSL. It refers to its operands as `{0}`,
`{1}`..., and may call the shader library. Expressions are keyed by the compute types that they
serve, and an op accepts just those dtypes. `{t}` is the compute type's name, which is also the
suffix of its library functions.

| Key | Name | Holds |
| --- | --- | --- |
| `b` | `bool` | bool |
| `u`, `i` | `u32`, `i32` | Integers up to 32 bits, wrapped to their own range after each op |
| `f` | `f32` | float32, and the half types, rounded after each op |
| `U`, `I`, `d` | `u64`, `i64`, `f64` | The 64-bit types, as two words with the low one first |
| `c`, `z` | `c64`, `c128` | Complex numbers: the real part, and then the imaginary one |
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.primitives import (
    Gradient,
    Op,
    Value,
    elementwise_rule,
    same,
    where,
    zero,
)

NAMES = {"b": "bool", "u": "u32", "i": "i32", "f": "f32", "U": "u64", "I": "i64", "d": "f64"}
NAMES |= {"c": "c64", "z": "c128"}
EVERY = "".join(NAMES)
LIBRARY_CALL = 8  # The cost of an expression that expands to tens of instructions.
MAX_WHOLE_POWER = 100  # Below it NumPy multiplies complex numbers, so 1j ** 2 is exactly -1.


def by_compute_type(expressions: dict[str, str]) -> dict[str, str]:
    """One expression for each compute type, with its `{t}` filled in."""
    return {
        key: expression.replace("{t}", NAMES[key])
        for keys, expression in expressions.items()
        for key in keys
    }


class Elementwise(Op):
    """An op whose every result depends on one element of each broadcast operand.

    Its expression is chosen by the last operand. A `floating` op converts integers to the default
    float. `elementwise_rule` says how to write the gradient.
    """

    function: Any = None  # Only a `compiler.statements.Vectorized` op has one.
    # Its time depends on its operands. It may never end on other values, such as those of a lane
    # past the last element, so it runs one element at a time and beside no reduction.
    loops = False

    def __init__(
        self,
        name: str,
        arity: int,
        reference: Callable[..., Any],
        expressions: dict[str, str],
        *,
        gradient: Gradient | None = None,
        floating: bool = False,
        returns: Callable[[dtypes.DType], dtypes.DType] = lambda dtype: dtype,
        cost: int = 1,
    ) -> None:
        super().__init__(name, elementwise_rule(gradient) if gradient else None)
        self.arity = arity
        self.reference = reference
        self.expressions = by_compute_type(expressions)
        self.floating = floating
        self.returns = returns
        self.cost = cost
        # From each dtype that the operands may have to that of the result.
        self.results = {d: returns(d) for d in dtypes.ALL if d._compute_type in self.expressions}


def _call(name: str, arity: int) -> str:
    return f"{name}_{{t}}({', '.join(f'{{{operand}}}' for operand in range(arity))})"


def _function(
    name: str, arity: int, reference: Callable[..., Any], gradient: Gradient
) -> Elementwise:
    """A real function from the library."""
    expressions = {"fd": _call(name, arity)}
    return Elementwise(
        name, arity, reference, expressions, gradient=gradient, floating=True, cost=LIBRARY_CALL
    )


def _rounding(name: str, reference: np.ufunc) -> Elementwise:
    return Elementwise(name, 1, reference, {"buiUI": "{0}", "fd": _call(name, 1)}, gradient=zero)


def _test(name: str, arity: int, reference: np.ufunc, expressions: dict[str, str]) -> Elementwise:
    return Elementwise(name, arity, reference, expressions, returns=lambda _: dtypes.bool_)


def _sigmoid(x: dtypes.Array) -> Any:
    small = np.exp(-np.abs(x.astype(np.float64)))
    return np.where(x < 0, small, 1) / (1 + small)


def _power(base: dtypes.Array, exponent: dtypes.Array) -> Any:
    if base.dtype.kind == "f":
        # As full arrays, since NumPy takes shortcuts for a scalar exponent.
        return np.power(*(x.astype(np.float64) for x in np.broadcast_arrays(base, exponent)))
    return np.power(base, np.maximum(exponent, 0))  # A guard reports negative exponents.


def _ldexp(x: dtypes.Array, exponent: dtypes.Array) -> Any:
    return np.ldexp(x, np.nan_to_num(exponent).clip(-4096, 4096).astype(np.int32))


def _order_key(x: dtypes.Array) -> Any:
    size = max(x.itemsize, 4)
    unsigned = np.dtype(f"u{size}").type
    top = unsigned(1 << 8 * size - 1)
    if x.dtype.kind == "i":
        return x.astype(f"i{size}").view(unsigned) ^ top
    if x.dtype.kind != "f":
        return x.astype(unsigned)
    bits = np.asarray(x.astype(f"f{size}") + 0).view(unsigned)
    return np.where(np.isnan(x), ~unsigned(0), np.where(x < 0, ~bits, bits | top))


def _complex(real: dtypes.Array, imag: dtypes.Array) -> Any:
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), np.result_type(real, 1j))
    result.real, result.imag = real, imag
    return result


def divide_or_zero(x: Value, size: Value) -> Value:
    """Zero where the size is, as PyTorch has it at the tip of a cone."""
    return where(size.equals(0), 0, x / where(size.equals(0), 1, size))


def norm_vjp(g: Value, x: Value, out: Value) -> Value:
    return g * divide_or_zero(x.conjugate(), out)


def _abs_vjp(g: Value, x: Value) -> Value:
    return where(x.equals(0), 0, where(x < 0, -g, g))


def _if_larger(g: Value, x: Value, y: Value) -> Value:
    return where(x < y, 0, where(x.equals(y), g * 0.5, g))


def _if_smaller(g: Value, x: Value, y: Value) -> Value:
    return _if_larger(g, y, x)


def _by_divisor(g: Value, x: Value, y: Value, out: Value) -> Value:
    return g * ((out - x) / y).apply(RINT)


def _by_base(g: Value, x: Value, y: Value) -> Value:
    return g * y * x.apply(POWER, where(y.equals(0), 1, y) - 1)


def _by_exponent(g: Value, x: Value, out: Value) -> Value:
    return g * out * where(x.equals(0) & ~out.apply(ISINF), 1, x).apply(LOG)


def _over_squares(a: Value, b: Value) -> Value:
    """`a / (a * a + b * b)`, with no square that could overflow or vanish."""
    larger = abs(a).apply(MAXIMUM, abs(b))
    ratio = divide_or_zero(abs(a).apply(MINIMUM, abs(b)), larger)
    return divide_or_zero(divide_or_zero(a, larger) / (1 + ratio * ratio), larger)


ADD = Elementwise(
    "add",
    2,
    np.add,
    {"b": "{0} | {1}", "ui": "{0} + {1}", "fUIdcz": _call("add", 2)},
    gradient=(same, same),
)
SUBTRACT = Elementwise(
    "subtract",
    2,
    np.subtract,
    {"ui": "{0} - {1}", "fUIdcz": _call("sub", 2)},
    gradient=(same, lambda g: -g),
)
MULTIPLY = Elementwise(
    "multiply",
    2,
    np.multiply,
    {"b": "{0} & {1}", "uif": "{0} * {1}", "UIdcz": _call("mul", 2)},
    gradient=(lambda g, y: g * y, lambda g, x: g * x),
)
DIVIDE = Elementwise(
    "divide",
    2,
    np.divide,
    {"fdcz": _call("div", 2)},
    gradient=(lambda g, y: g / y, lambda g, y, out: -g * out / y),
    floating=True,
    cost=LIBRARY_CALL,
)
FLOOR_DIVIDE = Elementwise(
    "floor_divide",
    2,
    np.floor_divide,
    {"uifUId": _call("floor_divide", 2)},
    gradient=(zero, zero),
    cost=LIBRARY_CALL,
)
REMAINDER = Elementwise(
    "remainder",
    2,
    np.remainder,
    {"uifUId": _call("mod", 2)},
    gradient=(same, _by_divisor),
    cost=LIBRARY_CALL,
)
FMOD = Elementwise(
    "fmod",
    2,
    np.fmod,
    {"uU": _call("mod", 2), "ifId": _call("fmod", 2)},
    gradient=(same, _by_divisor),
    cost=LIBRARY_CALL,
)
POWER = Elementwise(
    "power",
    2,
    _power,
    {"uifUId": _call("pow", 2)},
    gradient=(_by_base, _by_exponent),
    cost=2 * LIBRARY_CALL,
)
MAXIMUM = Elementwise(
    "maximum",
    2,
    np.maximum,
    {"b": "{0} | {1}", "u": "max({0}, {1})", "ifUId": _call("max", 2)},
    gradient=(_if_larger, _if_smaller),
)
MINIMUM = Elementwise(
    "minimum",
    2,
    np.minimum,
    {"b": "{0} & {1}", "u": "min({0}, {1})", "ifUId": _call("min", 2)},
    gradient=(_if_smaller, _if_larger),
)

NEGATIVE = Elementwise(
    "negative",
    1,
    np.negative,
    {"ui": "{t}(0) - {0}", "fUIdcz": _call("neg", 1)},
    gradient=lambda g: -g,
)
ABSOLUTE = Elementwise(
    "absolute",
    1,
    np.abs,
    {"buU": "{0}", "ifId": _call("abs", 1)},
    gradient=_abs_vjp,
    returns=dtypes.real_dtype,
)
FLOOR = _rounding("floor", np.floor)
CEIL = _rounding("ceil", np.ceil)
TRUNC = _rounding("trunc", np.trunc)
RINT = Elementwise("rint", 1, np.rint, {"fd": _call("rint", 1)}, gradient=zero, floating=True)
COPYSIGN = Elementwise(
    "copysign",
    2,
    np.copysign,
    {"fd": _call("copysign", 2)},
    gradient=(lambda g, x, y: _abs_vjp(where(y.apply(SIGNBIT), -g, g), x), zero),
    floating=True,
)
SQRT = _function("sqrt", 1, np.sqrt, lambda g, out: g / (out * 2))
EXP = _function("exp", 1, np.exp, lambda g, out: g * out)
EXPM1 = _function("expm1", 1, np.expm1, lambda g, x: g * x.apply(EXP))
LOG = _function("log", 1, np.log, lambda g, x: g / x)
LOG1P = _function("log1p", 1, np.log1p, lambda g, x: g / (x + 1))
SIN = _function("sin", 1, np.sin, lambda g, x: g * x.apply(COS))
COS: Elementwise = _function("cos", 1, np.cos, lambda g, x: -g * x.apply(SIN))
ATAN2 = _function(
    "atan2",
    2,
    np.arctan2,
    (lambda g, x, y: g * _over_squares(y, x), lambda g, x, y: -g * _over_squares(x, y)),
)
TANH = _function("tanh", 1, np.tanh, lambda g, out: g * (1 - out * out))
SIGMOID = _function("sigmoid", 1, _sigmoid, lambda g, out: g * out * (1 - out))
# The exponent is a whole number in the same float dtype.
LDEXP: Elementwise = _function("ldexp", 2, _ldexp, (lambda g, y: g.apply(LDEXP, y), zero))
# The exponent that `frexp` gives.
EXPONENT = Elementwise(
    "exponent",
    1,
    lambda x: np.frexp(x)[1],
    {"fd": _call("exponent", 1)},
    floating=True,
    returns=lambda _: dtypes.int32,
)

EQUAL = _test(
    "equal",
    2,
    np.equal,
    {"bui": "{0} == {1}", "UI": "all({0} == {1})", "fdcz": _call("equal", 2)},
)
NOT_EQUAL = _test(
    "not_equal",
    2,
    np.not_equal,
    {"bui": "{0} != {1}", "UI": "any({0} != {1})", "fdcz": "!" + _call("equal", 2)},
)
LESS = _test("less", 2, np.less, {"b": "!{0} & {1}", "ui": "{0} < {1}", "fUId": _call("less", 2)})
LESS_EQUAL = _test(
    "less_equal",
    2,
    np.less_equal,
    {"b": "!{0} | {1}", "ui": "{0} <= {1}", "fUId": _call("less_equal", 2)},
)
ISNAN = _test(
    "isnan", 1, np.isnan, {"buiUI": "false", "f": "is_nan({0})", "dcz": "is_nan_{t}({0})"}
)
ISINF = _test(
    "isinf", 1, np.isinf, {"buiUI": "false", "f": "is_inf({0})", "dcz": "is_inf_{t}({0})"}
)
SIGNBIT: Elementwise = _test(
    "signbit",
    1,
    np.signbit,
    {"buU": "false", "i": "{0} < 0", "I": "i64_is_negative({0})", "fd": _call("signbit", 1)},
)

BITWISE_AND = Elementwise("bitwise_and", 2, np.bitwise_and, {"buiUI": "{0} & {1}"})
BITWISE_OR = Elementwise("bitwise_or", 2, np.bitwise_or, {"buiUI": "{0} | {1}"})
BITWISE_XOR = Elementwise(
    "bitwise_xor", 2, np.bitwise_xor, {"b": "{0} != {1}", "uiUI": "{0} ^ {1}"}
)
INVERT = Elementwise("invert", 1, np.invert, {"b": "!{0}", "uiUI": "~{0}"})
LEFT_SHIFT = Elementwise(
    "left_shift",
    2,
    np.left_shift,
    {"ui": "select({t}(0), {0} << u32({1}), u32({1}) < 32u)", "UI": _call("shift_left", 2)},
)
RIGHT_SHIFT = Elementwise(
    "right_shift",
    2,
    np.right_shift,
    {
        "u": "select(0u, {0} >> {1}, {1} < 32u)",
        "i": "{0} >> min(u32({1}), 31u)",
        "UI": _call("shift_right", 2),
    },
)

REAL = Elementwise(
    "real", 1, np.real, {"c": "{0}.x", "z": "{0}.xy"}, gradient=same, returns=dtypes.real_dtype
)
IMAG = Elementwise(
    "imag",
    1,
    np.imag,
    {"c": "{0}.y", "z": "{0}.zw"},
    gradient=lambda g: g.like(0).apply(COMPLEX, -g),
    returns=dtypes.real_dtype,
)
COMPLEX: Elementwise = Elementwise(
    "complex",
    2,
    _complex,
    {"f": "vec2f({0}, {1})", "d": "vec4u({0}, {1})"},
    gradient=(lambda g: g.apply(REAL), lambda g: -g.apply(IMAG)),
    floating=True,
    returns=dtypes.complex_dtype,
)

WHERE = Elementwise(
    "where",
    3,
    np.where,
    {EVERY: "select({2}, {1}, {0})"},
    gradient=(zero, lambda g, x: where(x, g, 0), lambda g, x: where(x, 0, g)),
)
COPY = Elementwise("copy", 1, np.copy, {EVERY: "{0}"}, gradient=same)
# A copy that is always stored, so that a view of it can have a run-time offset.
KEPT = Elementwise("kept", 1, np.copy, {EVERY: "{0}"}, gradient=same)
# An unsigned key that orders as the values do, with NaN highest and the zeros equal.
ORDER_KEY = Elementwise(
    "order_key",
    1,
    _order_key,
    {
        "bu": "u32({0})",
        "i": "u32({0}) ^ 0x80000000u",
        "U": "{0}",
        "I": "{0} ^ vec2u(0u, 0x80000000u)",
        "fd": _call("order_key", 1),
    },
    returns=lambda dtype: dtypes.uint64 if dtype.itemsize == 8 else dtypes.uint32,
)
# Its first source, unchanged. The second is a flag: unless it is zero, reading anything that
# depends on this node raises the error that `node.value` makes from it.
GUARD = Elementwise("guard", 1, np.copy, {EVERY: "{0}"}, gradient=same)


# These two take unsigned integers.
GCD = Elementwise("gcd", 2, np.gcd, {"uU": "gcd_{t}({0}, {1})"}, cost=4 * LIBRARY_CALL)
BIT_COUNT = Elementwise(
    "bitwise_count",
    1,
    np.bitwise_count,
    {"u": "countOneBits({0})", "U": "countOneBits({0}.x) + countOneBits({0}.y)"},
    returns=lambda _: dtypes.uint8,
)
