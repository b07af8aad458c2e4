"""Elementwise primitives: type rule, scalar form and NumPy reference."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.dtypes import Array, DType, bool_, int32, uint8, uint32, uint64
from pyweb_tensor._src.graph.node import Op

# Scalar forms: what an op is, as an expression in a kernel.
# A form refers to its operands as `{0}`, `{1}`..., and calls functions from the code generator's
# library. Forms are keyed by the registers that they serve, and an op accepts just those dtypes.
# `{t}` is the register's name, which is also the suffix of its library functions.
# | Register | Name | Holds | | --- | --- | --- | | `b` | `bool` | bool | | `u`, `i` | `u32`, `i32`
# | Integers up to 32 bits, wrapped to their own range after each op | | `f` | `f32` | float32, and
# the half types, rounded after each op | | `U`, `I`, `d` | `u64`, `i64`, `f64` | The 64-bit types,
# as two words with the low one first | | `c`, `z` | `c64`, `c128` | Complex numbers: the real part,
# and then the imaginary one |

NAMES = {"b": "bool", "u": "u32", "i": "i32", "f": "f32", "U": "u64", "I": "i64", "d": "f64"}
NAMES |= {"c": "c64", "z": "c128"}


def by_register(forms: dict[str, str]) -> dict[str, str]:
    """One form for each register, with its `{t}` filled in."""
    return {
        register: form.replace("{t}", NAMES[register])
        for registers, form in forms.items()
        for register in registers
    }


LIBRARY_CALL = 8  # The cost of a form that expands to tens of instructions.
EVERY = "".join(NAMES)


class Elementwise(Op):
    """An op whose every result depends on one element of each broadcast operand.

    Its form is chosen by the last operand. A `floating` op converts integers to the default float.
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
        forms: dict[str, str],
        *,
        floating: bool = False,
        returns: Callable[[DType], DType] = lambda dtype: dtype,
        cost: int = 1,
    ) -> None:
        super().__init__(name)
        self.arity = arity
        self.reference = reference
        self.expressions = by_register(forms)
        self.floating = floating
        self.cost = cost
        # From each dtype that the operands may have to that of the result.
        self.results = {d: returns(d) for d in dtypes.ALL if d._compute_type in self.expressions}


def _call(name: str, arity: int) -> str:
    return f"{name}_{{t}}({', '.join(f'{{{operand}}}' for operand in range(arity))})"


def _function(name: str, arity: int, reference: Callable[..., Any]) -> Elementwise:
    """A real function from the library."""
    forms = {"fd": _call(name, arity)}
    return Elementwise(name, arity, reference, forms, floating=True, cost=LIBRARY_CALL)


def _rounding(name: str, reference: np.ufunc) -> Elementwise:
    return Elementwise(name, 1, reference, {"buiUI": "{0}", "fd": _call(name, 1)})


def _test(name: str, arity: int, reference: np.ufunc, forms: dict[str, str]) -> Elementwise:
    return Elementwise(name, arity, reference, forms, returns=lambda _: bool_)


def _sigmoid(x: Array) -> Any:
    small = np.exp(-np.abs(x.astype(np.float64)))
    return np.where(x < 0, small, 1) / (1 + small)


def _power(base: Array, exponent: Array) -> Any:
    if base.dtype.kind == "f":
        # As full arrays, since NumPy takes fused_lowerings for a scalar exponent.
        return np.power(*(x.astype(np.float64) for x in np.broadcast_arrays(base, exponent)))
    return np.power(base, np.maximum(exponent, 0))  # A guard reports negative exponents.


def _ldexp(x: Array, exponent: Array) -> Any:
    return np.ldexp(x, np.nan_to_num(exponent).clip(-4096, 4096).astype(np.int32))


def _order_key(x: Array) -> Any:
    size = max(x.itemsize, 4)
    unsigned = np.dtype(f"u{size}").type
    top = unsigned(1 << 8 * size - 1)
    if x.dtype.kind == "i":
        return x.astype(f"i{size}").view(unsigned) ^ top
    if x.dtype.kind != "f":
        return x.astype(unsigned)
    bits = np.asarray(x.astype(f"f{size}") + 0).view(unsigned)
    return np.where(np.isnan(x), ~unsigned(0), np.where(x < 0, ~bits, bits | top))


def _complex(real: Array, imag: Array) -> Any:
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), np.result_type(real, 1j))
    result.real, result.imag = real, imag
    return result


ADD = Elementwise(
    "add", 2, np.add, {"b": "{0} | {1}", "ui": "{0} + {1}", "fUIdcz": _call("add", 2)}
)
SUBTRACT = Elementwise("subtract", 2, np.subtract, {"ui": "{0} - {1}", "fUIdcz": _call("sub", 2)})
MULTIPLY = Elementwise(
    "multiply", 2, np.multiply, {"b": "{0} & {1}", "uif": "{0} * {1}", "UIdcz": _call("mul", 2)}
)
DIVIDE = Elementwise(
    "divide", 2, np.divide, {"fdcz": _call("div", 2)}, floating=True, cost=LIBRARY_CALL
)
FLOOR_DIVIDE = Elementwise(
    "floor_divide", 2, np.floor_divide, {"uifUId": _call("floor_divide", 2)}, cost=LIBRARY_CALL
)
REMAINDER = Elementwise(
    "remainder", 2, np.remainder, {"uifUId": _call("mod", 2)}, cost=LIBRARY_CALL
)
FMOD = Elementwise(
    "fmod", 2, np.fmod, {"uU": _call("mod", 2), "ifId": _call("fmod", 2)}, cost=LIBRARY_CALL
)
POWER = Elementwise("power", 2, _power, {"uifUId": _call("pow", 2)}, cost=2 * LIBRARY_CALL)
MAXIMUM = Elementwise(
    "maximum", 2, np.maximum, {"b": "{0} | {1}", "u": "max({0}, {1})", "ifUId": _call("max", 2)}
)
MINIMUM = Elementwise(
    "minimum", 2, np.minimum, {"b": "{0} & {1}", "u": "min({0}, {1})", "ifUId": _call("min", 2)}
)

NEGATIVE = Elementwise(
    "negative", 1, np.negative, {"ui": "{t}(0) - {0}", "fUIdcz": _call("neg", 1)}
)
ABSOLUTE = Elementwise("absolute", 1, np.abs, {"buU": "{0}", "ifId": _call("abs", 1)})
FLOOR = _rounding("floor", np.floor)
CEIL = _rounding("ceil", np.ceil)
TRUNC = _rounding("trunc", np.trunc)
RINT = Elementwise("rint", 1, np.rint, {"fd": _call("rint", 1)}, floating=True)
COPYSIGN = Elementwise("copysign", 2, np.copysign, {"fd": _call("copysign", 2)}, floating=True)
SQRT = _function("sqrt", 1, np.sqrt)
EXP = _function("exp", 1, np.exp)
EXPM1 = _function("expm1", 1, np.expm1)
LOG = _function("log", 1, np.log)
LOG1P = _function("log1p", 1, np.log1p)
SIN = _function("sin", 1, np.sin)
COS = _function("cos", 1, np.cos)
ATAN2 = _function("atan2", 2, np.arctan2)
TANH = _function("tanh", 1, np.tanh)
SIGMOID = _function("sigmoid", 1, _sigmoid)
# The exponent is a whole number in the same float dtype.
LDEXP = _function("ldexp", 2, _ldexp)
# The exponent that `frexp` gives.
EXPONENT = Elementwise(
    "exponent",
    1,
    lambda x: np.frexp(x)[1],
    {"fd": _call("exponent", 1)},
    floating=True,
    returns=lambda _: int32,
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
SIGNBIT = _test(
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

REAL = Elementwise("real", 1, np.real, {"c": "{0}.x", "z": "{0}.xy"}, returns=dtypes.real_dtype)
IMAG = Elementwise("imag", 1, np.imag, {"c": "{0}.y", "z": "{0}.zw"}, returns=dtypes.real_dtype)
COMPLEX = Elementwise(
    "complex",
    2,
    _complex,
    {"f": "vec2f({0}, {1})", "d": "vec4u({0}, {1})"},
    floating=True,
    returns=dtypes.complex_dtype,
)

WHERE = Elementwise("where", 3, np.where, {EVERY: "select({2}, {1}, {0})"})
COPY = Elementwise("copy", 1, np.copy, {EVERY: "{0}"})
# A copy that is always stored, so that a view of it can have a run-time offset.
KEPT = Elementwise("kept", 1, np.copy, {EVERY: "{0}"})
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
    returns=lambda dtype: uint64 if dtype.itemsize == 8 else uint32,
)
# Its first source, unchanged. The second is a flag: unless it is zero, reading anything that
# depends on this node raises the error that `node.value` makes from it.
GUARD = Elementwise("guard", 1, np.copy, {EVERY: "{0}"})


# Elementwise primitives of number theory and bit counting, on unsigned integers.

GCD = Elementwise("gcd", 2, np.gcd, {"uU": "gcd_{t}({0}, {1})"}, cost=4 * LIBRARY_CALL)
BIT_COUNT = Elementwise(
    "bitwise_count",
    1,
    np.bitwise_count,
    {"u": "countOneBits({0})", "U": "countOneBits({0}.x) + countOneBits({0}.y)"},
    returns=lambda _: uint8,
)
