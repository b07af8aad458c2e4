"""Four values of one compute type, with Python's operators writing the code for them.

A 32-bit type fills one vector and a 64-bit type two. A bool is a mask of 32 bits, and a complex
number has the vectors of its real part and then those of its imaginary one.
"""

import math
import struct
from collections.abc import Callable, Iterable
from typing import TypeAlias

from pyweb_tensor._src.backends.wasm.codegen.assembler import (
    F32,
    F64,
    I32,
    I64,
    V128,
    Function,
    Local,
    Word,
)

LANES = 4
WIDE = "UId"
PART_OF = {"c": "f", "z": "d"}
_SHAPES = dict.fromkeys("bui", "i32x4") | {"U": "i64x2", "I": "i64x2", "f": "f32x4", "d": "f64x2"}
_SCALARS = {"i32x4": I32, "i64x2": I64, "f32x4": F32, "f64x2": F64}

Operand: TypeAlias = "Lanes | float"


def constant(f: Function, compute_type: str, value: float) -> "Lanes":
    if part := PART_OF.get(compute_type):
        return joined(constant(f, part, value), constant(f, part, 0))
    size = 8 if compute_type in WIDE else 4
    if compute_type in "fd":
        one = struct.pack("<" + compute_type, value)
    else:
        one = (int(-value if compute_type == "b" else value) % 256**size).to_bytes(size, "little")
    return Lanes(f, compute_type, [f.vector(one * (16 // size))] * (size // 4))


def from_bits(f: Function, compute_type: str, bits: int) -> "Lanes":
    """A constant, as `graph.dtypes.to_bits` gives it."""
    if compute_type in PART_OF:
        part, width = PART_OF[compute_type], 32 if compute_type == "c" else 64
        return joined(from_bits(f, part, bits), from_bits(f, part, bits >> width))
    as_integer = {"f": "u", "d": "U"}.get(compute_type, compute_type)
    return constant(f, as_integer, bits).view(compute_type)


def splat(word: Word) -> "Lanes":
    return Lanes(word.f, "i", [word.f.value(V128, "i32x4.splat", word.local)])


def lane_numbers(f: Function) -> "Lanes":
    return Lanes(f, "i", [f.vector(struct.pack("<4i", *range(LANES)))])


def joined(real: "Lanes", imag: "Lanes") -> "Lanes":
    return Lanes(real.f, "c" if real.compute_type == "f" else "z", real.parts + imag.parts)


def shuffle(f: Function, pair: list[Local], words: Iterable[int]) -> Local:
    """Four of the eight 32-bit words in two vectors."""
    picks = bytes(4 * word + byte for word in words for byte in range(4))
    return f.value(V128, "v128.shuffle", pair[0], pair[-1], tail=picks)


class Lanes:
    def __init__(self, f: Function, compute_type: str, parts: Iterable[Local]) -> None:
        self.f = f
        self.compute_type = compute_type
        self.parts = list(parts)

    @property
    def sign(self) -> str:
        """The suffix of instructions that differ for signed and unsigned integers."""
        return "" if self.compute_type in "fd" else "_s" if self.compute_type in "iI" else "_u"

    @property
    def real(self) -> "Lanes":
        return Lanes(self.f, PART_OF[self.compute_type], self.parts[: len(self.parts) // 2])

    @property
    def imag(self) -> "Lanes":
        return Lanes(self.f, PART_OF[self.compute_type], self.parts[len(self.parts) // 2 :])

    def like(self, other: Operand) -> "Lanes":
        return other if isinstance(other, Lanes) else constant(self.f, self.compute_type, other)

    def view(self, compute_type: str) -> "Lanes":
        return Lanes(self.f, compute_type, self.parts)

    def apply(self, name: str, *others: Operand) -> "Lanes":
        """An instruction on each vector. Without a type, its name gets this one's."""
        name = name if "." in name else f"{_SHAPES[self.compute_type]}.{name}"
        columns = zip(self.parts, *(self.like(other).parts for other in others), strict=True)
        parts = [self.f.value(V128, name, *each) for each in columns]
        return Lanes(self.f, self.compute_type, parts)

    def __add__(self, other: Operand) -> "Lanes":
        return self.apply("add", other)

    def __sub__(self, other: Operand) -> "Lanes":
        return self.apply("sub", other)

    def __mul__(self, other: Operand) -> "Lanes":
        return self.apply("mul", other)

    def __truediv__(self, other: Operand) -> "Lanes":
        return self.apply("div", other)

    def __neg__(self) -> "Lanes":
        return self.apply("neg")

    def __abs__(self) -> "Lanes":
        return self if self.compute_type in "buU" else self.apply("abs")

    def __and__(self, other: Operand) -> "Lanes":
        return self.apply("v128.and", other)

    def __or__(self, other: Operand) -> "Lanes":
        return self.apply("v128.or", other)

    def __xor__(self, other: Operand) -> "Lanes":
        return self.apply("v128.xor", other)

    def __invert__(self) -> "Lanes":
        return self.apply("v128.not")

    def __lshift__(self, count: int) -> "Lanes":
        return self._shift("shl", count)

    def __rshift__(self, count: int) -> "Lanes":
        return self._shift("shr" + self.sign, count)

    def __lt__(self, other: Operand) -> "Lanes":
        return self._order("lt", other)

    def __le__(self, other: Operand) -> "Lanes":
        return self._order("le", other)

    def __gt__(self, other: Operand) -> "Lanes":
        return self._order("gt", other)

    def __ge__(self, other: Operand) -> "Lanes":
        return self._order("ge", other)

    def equals(self, other: Operand) -> "Lanes":
        return self.apply("eq", other).low_words("b")

    def differs(self, other: Operand) -> "Lanes":
        return self.apply("ne", other).low_words("b")

    def times_plus(self, factor: Operand, term: Operand) -> "Lanes":
        """`self * factor + term`, which may round once or twice."""
        if self.compute_type in "fd" and "relaxed-simd" in self.f.features:
            return self.apply("relaxed_madd", factor, term)
        return self * factor + term

    def low_words(self, compute_type: str) -> "Lanes":
        if self.compute_type not in WIDE:
            return self.view(compute_type)
        return Lanes(self.f, compute_type, [shuffle(self.f, self.parts, (0, 2, 4, 6))])

    def reordered(self, order: tuple[int, ...]) -> "Lanes":
        if self.compute_type in PART_OF:
            return joined(self.real.reordered(order), self.imag.reordered(order))
        size = len(self.parts)
        words = [size * lane + word for lane in order for word in range(size)]
        parts = [shuffle(self.f, self.parts, words[4 * at : 4 * at + 4]) for at in range(size)]
        return Lanes(self.f, self.compute_type, parts)

    def any(self) -> Word:
        return Word(self.f, self.f.value(I32, "v128.any_true", *self.parts))

    def all(self) -> Word:
        return Word(self.f, self.f.value(I32, "i32x4.all_true", *self.parts))

    def scalar(self, lane: int) -> Local:
        shape = _SHAPES[self.compute_type]
        part, at = divmod(lane, LANES // len(self.parts))
        name = f"{shape}.extract_lane"
        return self.f.value(_SCALARS[shape], name, self.parts[part], tail=bytes([at]))

    def word(self, lane: int) -> Word:
        return Word(self.f, self.scalar(lane))

    def variable(self) -> "Lanes":
        """A copy that `set` may change."""
        copy = Lanes(self.f, self.compute_type, [self.f.local(V128) for _ in self.parts])
        copy.set(self)
        return copy

    def set(self, value: "Lanes") -> None:
        for target, source in zip(self.parts, value.parts, strict=True):
            self.f.assign(target, source)

    def each(self, compute_type: str, compute: Callable[..., Local], *others: "Lanes") -> "Lanes":
        """`compute` of each lane in turn, for what has no vector instruction."""
        result = constant(self.f, compute_type, 0)
        for lane in range(LANES):
            part, at = divmod(lane, LANES // len(result.parts))
            value = compute(*(operand.scalar(lane) for operand in (self, *others)))
            name = f"{_SHAPES[compute_type]}.replace_lane"
            result.parts[part] = self.f.value(
                V128, name, result.parts[part], value, tail=bytes([at])
            )
        return result

    def by_lane(self, name: str, *others: "Lanes", compute_type: str = "") -> "Lanes":
        """A scalar instruction of the result's type on each lane."""
        shape = _SHAPES[compute_type or self.compute_type]

        def compute(*operands: Local) -> Local:
            return self.f.value(_SCALARS[shape], f"{shape[:3]}.{name}", *operands)

        return self.each(compute_type or self.compute_type, compute, *others)

    def to(self, compute_type: str) -> "Lanes":
        """The values in another compute type. Floats saturate, and integers wrap."""
        source, sign = self.compute_type, self.view(compute_type).sign
        if source == compute_type:
            return self
        if source in PART_OF:
            return joined(self.real.to(PART_OF[compute_type]), self.imag.to(PART_OF[compute_type]))
        if compute_type == "b":
            return self.differs(0)
        if source == "b":
            return (-self.view("i")).to(compute_type)
        if source in "fd" and compute_type in "UI":
            return self.to("d").by_lane("trunc_sat_f64" + sign, compute_type=compute_type)
        if source in "UI" and compute_type in "fd":
            return self.by_lane("convert_i64" + self.sign, compute_type=compute_type)
        if source in "UI":
            return self.view(compute_type) if compute_type in WIDE else self.low_words(compute_type)
        if source == "d":
            name = "demote_f64x2_zero" if compute_type == "f" else f"trunc_sat_f64x2{sign}_zero"
            halves = self.apply(f"{_SHAPES[compute_type]}.{name}").parts
            return Lanes(self.f, compute_type, [shuffle(self.f, halves, (0, 1, 4, 5))])
        if compute_type in WIDE:
            verb = "promote" if source == "f" else "convert" if compute_type == "d" else "extend"
            halves = self.parts + self.reordered((2, 3, 2, 3)).parts
            return Lanes(self.f, compute_type, halves).apply(
                f"{verb}_low_{_SHAPES[source]}{self.sign}"
            )
        if source == "f":
            return self.view(compute_type).apply("trunc_sat_f32x4" + sign)
        if compute_type == "f":
            return self.view(compute_type).apply("convert_i32x4" + self.sign)
        return self.view(compute_type)

    def _shift(self, name: str, count: int) -> "Lanes":
        name, amount = f"{_SHAPES[self.compute_type]}.{name}", self.f.word(count).local
        parts = [self.f.value(V128, name, part, amount) for part in self.parts]
        return Lanes(self.f, self.compute_type, parts)

    def _order(self, name: str, other: Operand) -> "Lanes":
        if self.compute_type == "U":  # There are only signed comparisons of 64 bits.
            return (self ^ 2**63).view("I")._order(name, self.like(other) ^ 2**63)
        return self.apply(name + self.sign, other).low_words("b")


def where(mask: Lanes, chosen: Operand, other: Operand) -> Lanes:
    """At least one of the choices has to be `Lanes`."""
    if not isinstance(chosen, Lanes):
        assert isinstance(other, Lanes)
        chosen = other.like(chosen)
    masks = mask.view("i").to("I").parts if chosen.compute_type in "UIdz" else mask.parts
    every = Lanes(mask.f, "b", masks * (len(chosen.parts) // len(masks)))
    return chosen.apply("v128.bitselect", other, every)


def larger(a: Lanes, b: Operand) -> Lanes:
    return where(a < b, b, a) if a.compute_type in "UI" else _extreme("max", a, a.like(b))


def smaller(a: Lanes, b: Operand) -> Lanes:
    return where(a < b, a, b) if a.compute_type in "UI" else _extreme("min", a, a.like(b))


def _extreme(name: str, a: Lanes, b: Lanes) -> Lanes:
    """The plain instructions for floats take x86 eight steps. `pmax` keeps only a NaN in `a`."""
    if a.compute_type in "fd":
        return a.apply("p" + name, b) | (b.apply("ne", b) & math.nan)
    return a.apply(name + a.sign, b)
