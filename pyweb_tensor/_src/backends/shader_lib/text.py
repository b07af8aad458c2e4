"""Building blocks of the WGSL that WebGPU runs and WebGL translates: text, linking and dtypes."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count
from pkgutil import get_data
from typing import NamedTuple, TypeAlias

import numpy as np

from pyweb_tensor._src.compiler.ir import Instr
from pyweb_tensor._src.graph.dtypes import HALVES, DType, bool_, float16, float32, words
from pyweb_tensor._src.graph.primitives.elementwise import EXP, SUBTRACT, Elementwise

LANES = 4  # Elements in a vector load.

Values: TypeAlias = dict[int, list[str]]  # By instruction: one expression for each lane, or one.

_PLACEHOLDER = re.compile(r"^( *)\$(\w+)\n|\$\{?(\w+)\}?", re.MULTILINE)
_ATOM = re.compile(r"[\w.]+")


class Block:
    """A run of statements in which no expression is computed twice."""

    def __init__(self, parent: "Block | None" = None) -> None:
        self.lines: list[str] = []
        self._names: dict[str, str] = dict(parent._names) if parent else {}
        self._numbers: Iterator[int] = parent._numbers if parent else count()

    def let(self, expression: str) -> str:
        """A name for the expression's value."""
        if _ATOM.fullmatch(expression):
            return expression
        if expression not in self._names:
            name = self._names[expression] = f"v{next(self._numbers)}"
            self.lines.append(f"let {name} = {expression};")
        return self._names[expression]

    def unravel(self, position: str, dims: list[int], size: Callable[[int], str]) -> dict[int, str]:
        """The coordinates of a flat position within `dims`, by dimension."""
        coordinates = {}
        for dim in reversed(dims[1:]):
            quotient = self.let(f"{position} / {size(dim)}")
            coordinates[dim] = self.let(f"{position} - {quotient} * {size(dim)}")
            position = quotient
        return coordinates | dict.fromkeys(dims[:1], position)

    def nest(self, header: str, body: "Block") -> None:
        self.lines += [header + " {", *(f"  {line}" for line in body.lines), "}"]

    def __str__(self) -> str:
        return "\n".join(self.lines)


def fill(template: str, **values: object) -> str:
    """Replace each `$name`. One that has a line to itself is indented as that line is."""

    def replace(match: re.Match[str]) -> str:
        if match[3]:
            return str(values[match[3]])
        lines = str(values[match[2]]).splitlines()
        return "".join(f"{match[1]}{line}\n" if line else "\n" for line in lines)

    return _PLACEHOLDER.sub(replace, template)


# Linking: a shader gets the declarations in `lib/` that it reaches, and no others.

# Listing the folder takes `importlib.resources`, which is a twentieth of a first result's time.
FILES = "basic complex float32 float32_functions float64 float64_functions integer random"

_DECLARATION = re.compile(r"^(?:(?:fn|struct) (\w+).*?^\}|const (\w+).*?;)", re.M | re.S)
_COMMENT = re.compile(r"\s*//.*")
_NAME = re.compile(r"[A-Za-z_]\w*")


@cache
def declarations() -> dict[str, str]:
    found = {}
    for name in FILES.split():
        text = (get_data(__name__, f"lib/{name}.wgsl") or b"").decode()
        for match in _DECLARATION.finditer(_COMMENT.sub("", text)):
            found[match[1] or match[2]] = match[0]
    return found


def link(source: str) -> str:
    library = declarations()
    parts = [source.strip()]
    included: set[str] = set()
    for part in parts:
        for name in sorted((set(_NAME.findall(part)) & library.keys()) - included):
            included.add(name)
            parts.append(library[name])
    return "\n\n".join(parts) + "\n"


# The lowering of dtypes: the compute type of each, and how it is laid out in memory.
# Elements of 1 or 2 bytes are packed into words, but for float16 on a device that has `f16`.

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


# Scalar code.


def lane_of(value: list[str], lane: int) -> str:
    return value[lane % len(value)]


# `exp(a - b)` as one step of a shader, which keeps a softmax right under fast math.
_EXP_DIFFERENCE = Elementwise(
    "exp_difference", 2, lambda a, b: np.exp(a - b), {"f": "exp_difference_f32({0}, {1})"}
)


def join_exponentials(code: tuple[Instr, ...]) -> tuple[Instr, ...]:
    """The same values in the same places. A difference that nothing else needs is left unused."""

    def joined(instr: Instr) -> Instr:
        if instr.op is EXP and instr.dtype is float32 and code[instr.args[0]].op is SUBTRACT:
            return Instr(_EXP_DIFFERENCE, float32, code[instr.args[0]].args)
        return instr

    return tuple(map(joined, code))
