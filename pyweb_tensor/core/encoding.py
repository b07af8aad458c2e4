"""Values as bits: scalars on their way to a kernel, and arrays on their way to memory."""

import math
import struct
from typing import Any

import numpy as np

from pyweb_tensor.core.dtypes import INT_RANGE, Array, DType, bfloat16, bool_, float32
from pyweb_tensor.core.errors import DTypeError
from pyweb_tensor.core.live import Live, derive

_pack_float = struct.Struct("<f").pack
# The NumPy dtype whose bits are those of each kind of register.
_REGISTERS = {"b": "u4", "u": "u4", "i": "i4", "f": "f4", "U": "u8", "I": "i8", "d": "f8"}
_REGISTERS |= {"c": "c8", "z": "c16"}


def words(dtype: DType) -> int:
    """How many 32-bit words a register of this dtype has."""
    return max(dtype.itemsize // 4, 1)


def to_bits(value: Any, dtype: DType) -> int:
    """The bits of the register that carries a Python scalar to a kernel."""
    if type(value) is Live:
        bits: int = derive(to_bits, value, dtype)
        return bits
    if isinstance(value, complex) and dtype.kind not in "bc":
        raise DTypeError(f"cannot store {value} in {dtype}; take its .real, or use a complex dtype")
    if dtype is float32:
        try:
            return int.from_bytes(_pack_float(value), "little")
        except (OverflowError, struct.error):
            return to_bits(math.inf if value > 0 else -math.inf, dtype)
    if dtype is bool_:
        return int(bool(value))
    if dtype.kind in "fc":
        exact = np.array(complex(value) if dtype.kind == "c" else float(value))
        register = rounded(exact, dtype).astype(_REGISTERS[dtype._register])
        return int.from_bytes(register.tobytes(), "little")
    low, high = INT_RANGE[dtype]
    whole = int(value)
    if not low <= whole <= high:
        raise OverflowError(
            f"{value} is out of bounds for {dtype} ({low} to {high}); "
            "convert the tensor with .astype() first"
        )
    return whole & ((1 << 32 * words(dtype)) - 1)


def from_bits(bits: int, dtype: DType) -> Array:
    """The 0-d array that `to_bits` packed."""
    register = np.frombuffer(bits.to_bytes(4 * words(dtype), "little"), _REGISTERS[dtype._register])
    return register.reshape(()).astype(dtype.dtype)


def rounded(values: Array, dtype: DType) -> Array:
    """The nearest values that `dtype` has, as they would be read back."""
    if dtype is bfloat16:
        return decode(encode(values, dtype), dtype)
    with np.errstate(over="ignore"):
        return values.astype(dtype.dtype, copy=False)


def encode(values: Array, dtype: DType) -> Array:
    """A new row-major array with the bytes that a tensor of `dtype` stores."""
    with np.errstate(over="ignore"):
        copy = values.astype(dtype.dtype, order="C")
    if dtype is not bfloat16:
        return copy
    bits = copy.reshape(-1).view(np.uint32)
    nearest = (bits + (0x7FFF + (bits >> 16 & 1))) >> 16
    return np.where(np.isnan(copy), 0x7FC0, nearest.reshape(copy.shape)).astype(np.uint16)


def decode(stored: Array, dtype: DType) -> Array:
    """The values of stored elements: the same array, but for bfloat16."""
    if dtype is not bfloat16:
        return stored
    return np.asarray(stored.astype(np.uint32) << np.uint32(16)).view(np.float32)
