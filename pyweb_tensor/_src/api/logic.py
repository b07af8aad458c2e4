"""Comparisons, logic and bits."""

import math
from operator import index

from pyweb_tensor._src.api.creation import arange
from pyweb_tensor._src.api.manipulation import moveaxis, ravel
from pyweb_tensor._src.api.padding import pad
from pyweb_tensor._src.api.ufunc import Binary, Unary, associative
from pyweb_tensor._src.graph.dtypes import bool_, int8, int32, uint8
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions import composites
from pyweb_tensor._src.graph.functions.elementwise import compare, logical, real_floating
from pyweb_tensor._src.graph.node import Node, Operand, binary, cast, common_dtype, imag, unary
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.tensor.handle import node, operand
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike

# Comparisons, tests of values, and logic.


@Binary
def equal(x1: Operand, x2: Operand, /) -> Node:
    """`x1 == x2`."""
    return compare(ops.EQUAL, x1, x2)


@Binary
def not_equal(x1: Operand, x2: Operand, /) -> Node:
    """`x1 != x2`."""
    return compare(ops.NOT_EQUAL, x1, x2)


@Binary
def less(x1: Operand, x2: Operand, /) -> Node:
    """`x1 < x2`."""
    return compare(ops.LESS, x1, x2)


@Binary
def less_equal(x1: Operand, x2: Operand, /) -> Node:
    """`x1 <= x2`."""
    return compare(ops.LESS_EQUAL, x1, x2)


@Binary
def greater(x1: Operand, x2: Operand, /) -> Node:
    """`x1 > x2`."""
    return compare(ops.LESS, x2, x1)


@Binary
def greater_equal(x1: Operand, x2: Operand, /) -> Node:
    """`x1 >= x2`."""
    return compare(ops.LESS_EQUAL, x2, x1)


@associative(True, ops.BITWISE_AND)
def logical_and(x1: Operand, x2: Operand, /) -> Node:
    """Whether both values are nonzero."""
    return logical(ops.BITWISE_AND, x1, x2)


@associative(False, ops.BITWISE_OR)
def logical_or(x1: Operand, x2: Operand, /) -> Node:
    """Whether either value is nonzero."""
    return logical(ops.BITWISE_OR, x1, x2)


@associative(False, ops.BITWISE_XOR)
def logical_xor(x1: Operand, x2: Operand, /) -> Node:
    """Whether exactly one value is nonzero."""
    return logical(ops.BITWISE_XOR, x1, x2)


@Unary
def logical_not(x: Node, /) -> Node:
    """Whether each value is zero."""
    return unary(ops.INVERT, cast(x, bool_))


@Unary
def isnan(x: Node, /) -> Node:
    """Whether each value is NaN."""
    return unary(ops.ISNAN, x)


@Unary
def isinf(x: Node, /) -> Node:
    """Whether each value is infinite."""
    return unary(ops.ISINF, x)


@Unary
def isfinite(x: Node, /) -> Node:
    """Whether each value is neither infinite nor NaN."""
    return composites.is_finite(x)


@Unary
def isposinf(x: Node, /) -> Node:
    """Whether each value is positive infinity."""
    return compare(ops.EQUAL, cast(x, real_floating("isposinf", x.dtype)), math.inf)


@Unary
def isneginf(x: Node, /) -> Node:
    """Whether each value is negative infinity."""
    return compare(ops.EQUAL, cast(x, real_floating("isneginf", x.dtype)), -math.inf)


def isreal(x: ArrayLike) -> Tensor:
    """Whether each value has no imaginary part."""
    return wrap(binary(ops.EQUAL, imag(node(x)), False))


def iscomplex(x: ArrayLike) -> Tensor:
    """Whether each value has an imaginary part."""
    return ~isreal(x)


def isclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> Tensor:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    operands = operand(a, b), operand(b, a), operand(rtol), operand(atol)
    return wrap(composites.is_close(*operands, bool(equal_nan)))


def allclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> bool:
    """Whether `isclose` holds everywhere. This waits for the device."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    """Whether the shapes and all the values are the same. This waits for the device."""
    if node(a1).shape != node(a2).shape:
        return False
    same = equal(a1, a2)
    return bool((same | isnan(a1) & isnan(a2) if equal_nan else same).all())


def array_equiv(a1: ArrayLike, a2: ArrayLike) -> bool:
    """Whether the shapes broadcast and all the values are the same. This waits for the device."""
    try:
        same = equal(a1, a2)
    except ShapeError:
        return False
    return bool(same.all())


# Bits and divisors.


@associative(-1, ops.BITWISE_AND)
def bitwise_and(x1: Operand, x2: Operand, /) -> Node:
    """`x1 & x2`."""
    return binary(ops.BITWISE_AND, x1, x2)


@associative(0, ops.BITWISE_OR)
def bitwise_or(x1: Operand, x2: Operand, /) -> Node:
    """`x1 | x2`."""
    return binary(ops.BITWISE_OR, x1, x2)


@associative(0, ops.BITWISE_XOR)
def bitwise_xor(x1: Operand, x2: Operand, /) -> Node:
    """`x1 ^ x2`."""
    return binary(ops.BITWISE_XOR, x1, x2)


@Unary
def invert(x: Node, /) -> Node:
    """`~x`."""
    return unary(ops.INVERT, x)


@Binary
def left_shift(x1: Operand, x2: Operand, /) -> Node:
    """`x1 << x2`."""
    return binary(ops.LEFT_SHIFT, x1, x2)


@Binary
def right_shift(x1: Operand, x2: Operand, /) -> Node:
    """`x1 >> x2`."""
    return binary(ops.RIGHT_SHIFT, x1, x2)


@Unary
def bitwise_count(x: Node, /) -> Node:
    """How many bits are set in the absolute value, as uint8."""
    return unary(ops.BIT_COUNT, _size("bitwise_count", cast(x, int8) if x.dtype is bool_ else x))


@associative(0)
def gcd(x1: Operand, x2: Operand, /) -> Node:
    """The greatest common divisor."""
    dtype = common_dtype(x1, x2)
    a, b = _size("gcd", cast(x1, dtype)), _size("gcd", cast(x2, dtype))
    return cast(binary(ops.GCD, a, b), dtype)


@associative()
def lcm(x1: Operand, x2: Operand, /) -> Node:
    """The least common multiple."""
    dtype = common_dtype(x1, x2)
    a, b = _size("lcm", cast(x1, dtype)), _size("lcm", cast(x2, dtype))
    return cast(binary(ops.MULTIPLY, binary(ops.FLOOR_DIVIDE, a, binary(ops.GCD, a, b)), b), dtype)


def _size(name: str, x: Node) -> Node:
    """The absolute values, unsigned so that the lowest integer has one."""
    if x.dtype.kind not in "iu":
        raise DTypeError(f"{name} is not defined for {x.dtype}; convert to integers with .astype()")
    return cast(unary(ops.ABSOLUTE, x), composites.unsigned_like(x.dtype))


bitwise_invert = invert
bitwise_not = invert
bitwise_left_shift = left_shift
bitwise_right_shift = right_shift


# Packing bits into bytes, and back.


def _places(name: str, bitorder: str) -> Tensor:
    if bitorder not in ("big", "little"):
        raise ValueError(f"{name}: bitorder has to be 'big' or 'little', got {bitorder!r}")
    return arange(7, -1, -1, int32) if bitorder == "big" else arange(8, dtype=int32)


def _rows(a: ArrayLike, axis: int | None) -> Tensor:
    return ravel(a) if axis is None else moveaxis(a, axis, -1)


def packbits(a: ArrayLike, /, axis: int | None = None, bitorder: str = "big") -> Tensor:
    """A uint8 for each 8 elements along an axis, with a bit set for each that is not zero."""
    rows = _rows(a, axis)
    if rows.dtype.kind not in "biu":
        raise DTypeError(f"packbits: needs booleans or integers, got {rows.dtype}")
    bits = pad((rows != 0).astype(int32), {-1: (0, -rows.shape[-1] % 8)})
    groups = bits.reshape(*bits.shape[:-1], bits.shape[-1] // 8, 8)
    packed = (groups << _places("packbits", bitorder)).sum(-1)
    return moveaxis(packed, -1, axis or 0).astype(uint8)


def unpackbits(
    a: ArrayLike, /, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Tensor:
    """The bits of each uint8 along an axis: `count` of them, or if it is negative so many fewer."""
    rows = _rows(a, axis)
    if rows.dtype is not uint8:
        raise DTypeError(f"unpackbits: needs uint8, got {rows.dtype}")
    total = 8 * rows.shape[-1]
    wanted = total if count is None else index(count)
    if wanted < -total:
        raise ValueError(f"unpackbits: count={count} drops more than the {total} bits there are")
    groups = (rows[..., None].astype(int32) >> _places("unpackbits", bitorder)) & 1
    bits = pad(groups.reshape(*rows.shape[:-1], total), {-1: (0, max(wanted - total, 0))})
    return moveaxis(bits[..., :wanted], -1, axis or 0).astype(uint8)
