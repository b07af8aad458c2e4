"""The lowering of dtypes: the compute type of each, and how it is laid out in memory.

Elements of 1 or 2 bytes are packed into words, but for float16 on a device that has `f16`.
"""

from typing import NamedTuple

from pyweb_tensor._src.graph.dtypes import HALVES, DType, bool_, float16, words

_TYPES = {"b": "bool", "u": "u32", "i": "i32", "f": "f32", "c": "vec2f", "z": "vec4u"}


def wgsl_type(dtype: DType) -> str:
    return _TYPES.get(dtype._compute_type, "vec2u")


def narrowed(expression: str, dtype: DType) -> str:
    """Wrap or round a value of the compute type to one that its dtype has."""
    if dtype.itemsize >= 4 or dtype is bool_:
        return expression
    if dtype in HALVES:
        return f"{dtype}_round({expression})"
    spare = 32 - 8 * dtype.itemsize
    if dtype.kind == "u":
        return f"({expression}) & {0xFFFFFFFF >> spare}u"
    return f"bitcast<i32>(bitcast<u32>({expression}) << {spare}u) >> {spare}u"


def from_words(parts: list[str], dtype: DType) -> str:
    """A value of the compute type, from its `u32` words."""
    if dtype is bool_:
        return f"{parts[0]} != 0u"
    bits = parts[0] if words(dtype) == 1 else f"vec{len(parts)}u({', '.join(parts)})"
    return f"bitcast<{wgsl_type(dtype)}>({bits})" if dtype._compute_type in "ifc" else bits


class Storage(NamedTuple):
    """The elements of a binding."""

    dtype: DType
    is_packed: bool
    in_product: bool = False  # There, the hardware widens float16: the exact code is too slow.

    @classmethod
    def of(cls, dtype: DType, has_f16: bool, in_product: bool = False) -> "Storage":
        return cls(dtype, dtype.itemsize < 4 and not (dtype is float16 and has_f16), in_product)

    @property
    def is_f16(self) -> bool:
        return self.dtype is float16 and not self.is_packed

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize

    @property
    def mask(self) -> str:
        return f"{(1 << self.bits) - 1}u"

    @property
    def per_word(self) -> int:
        return 32 // self.bits

    @property
    def scalar_type(self) -> str:
        """The type of the array's elements, when they are reached one at a time."""
        return "u32" if self.is_packed else "f16" if self.is_f16 else wgsl_type(self.dtype)

    @property
    def vector_type(self) -> str:
        """The type of four elements."""
        if self.is_packed:
            return "u32" if self.per_word == 4 else "vec2u"
        return f"vec4<{self.scalar_type}>"

    def loaded(self, element: str) -> str:
        return f"f32({element})" if self.is_f16 else element

    def stored(self, value: str) -> str:
        return f"f16({value})" if self.is_f16 else value

    def unpack(self, word: str, shift: str) -> str:
        field = f"({word} >> {shift}) & {self.mask}"
        if self.dtype is bool_:
            return f"({field}) != 0u"
        if self.dtype is float16 and self.in_product:
            return f"unpack2x16float({word} >> {shift}).x"
        if self.dtype in HALVES:
            return f"{self.dtype}_from_bits({field})"
        return narrowed(f"i32({field})", self.dtype) if self.dtype.kind == "i" else field

    def field(self, value: str) -> str:
        """The bits of one packed element."""
        if self.dtype in HALVES:
            return f"{self.dtype}_bits({value})"
        return f"(u32({value}) & {self.mask})" if self.dtype.kind == "i" else f"u32({value})"

    def unpack_vector(self, vector: str) -> list[str]:
        if not self.is_packed:
            return [self.loaded(f"{vector}.{component}") for component in "xyzw"]
        parts = [vector] if self.per_word == 4 else [f"{vector}.x", f"{vector}.y"]
        if self.dtype is float16 and self.in_product:
            return [f"unpack2x16float({word}).{half}" for word in parts for half in "xy"]
        return [self.unpack(word, f"{at}u") for word in parts for at in range(0, 32, self.bits)]

    def pack_vector(self, fields: list[str]) -> str:
        """The vector that holds four packed fields."""
        shifted = [f"({field} << {lane * self.bits % 32}u)" for lane, field in enumerate(fields)]
        parts = [" | ".join(shifted[at : at + self.per_word]) for at in range(0, 4, self.per_word)]
        return parts[0] if self.per_word == 4 else f"vec2u({', '.join(parts)})"
