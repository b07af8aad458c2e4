"""A small WebAssembly assembler: one function, whose every result goes to a local of its own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeAlias

Local: TypeAlias = bytes  # Its number, encoded.

I32, I64, F32, F64, V128 = b"\x7f", b"\x7e", b"\x7d", b"\x7c", b"\x7b"
ARGUMENTS = 256  # The address of a launch's arguments. js_bridge/wasm.js agrees.
# The float64 functions that JavaScript provides, and how many operands each takes.
IMPORTS = dict.fromkeys(["exp", "expm1", "log", "log1p", "sin", "cos", "tanh"], 1)
IMPORTS |= dict.fromkeys(["atan2", "pow", "fmod"], 2)

_ORDER = "eq ne lt_s lt_u gt_s gt_u le_s le_u ge_s ge_u"
_INTEGER = "popcnt add sub mul div_s div_u rem_s rem_u and or xor shl shr_s shr_u"
_FLOAT = "abs neg - sqrt add sub mul div min max pmin pmax"
# Runs of consecutive opcodes: (prefix byte, first opcode, type, names).
_RUNS = [
    (b"", 0x02, "", "block loop if else - - - - - end br br_if - - call"),
    (b"", 0x1B, "", "select"),
    (b"", 0x28, "i32.", "load - - - - - - - - - - - - - store"),
    (b"", 0x45, "i32.", "eqz " + _ORDER),
    (b"", 0x69, "i32.", _INTEGER),
    (b"", 0x7B, "i64.", _INTEGER),
    (b"", 0xB4, "f32.", "convert_i64_s convert_i64_u"),
    (b"", 0xB9, "f64.", "convert_i64_s convert_i64_u"),
    (b"\xfc", 6, "i64.", "trunc_sat_f64_s trunc_sat_f64_u"),
    (b"\xfe", 0x1F, "i64.", "atomic_add"),
    (b"\xfe", 0x48, "i32.", "cmpxchg - cmpxchg8 cmpxchg16"),
    (b"\xfd", 0, "v128.", "load - - - - - - load8_splat load16_splat load32_splat load64_splat"),
    (b"\xfd", 11, "v128.", "store const shuffle"),
    (b"\xfd", 17, "i32x4.", "splat - - - - - - - - - extract_lane replace_lane"),
    (b"\xfd", 29, "i64x2.", "extract_lane replace_lane"),
    (b"\xfd", 31, "f32x4.", "extract_lane replace_lane"),
    (b"\xfd", 33, "f64x2.", "extract_lane replace_lane"),
    (b"\xfd", 55, "i32x4.", _ORDER),
    (b"\xfd", 65, "f32x4.", "eq ne lt gt le ge"),
    (b"\xfd", 71, "f64x2.", "eq ne lt gt le ge"),
    (b"\xfd", 77, "v128.", "not and andnot or xor bitselect any_true"),
    (b"\xfd", 84, "v128.", "load8_lane load16_lane load32_lane load64_lane"),
    (b"\xfd", 88, "v128.", "store8_lane store16_lane store32_lane store64_lane"),
    (b"\xfd", 94, "f32x4.", "demote_f64x2_zero - - - - - - - - ceil floor trunc nearest"),
    (b"\xfd", 95, "f64x2.", "promote_low_f32x4"),
    (b"\xfd", 116, "f64x2.", "ceil floor - - - - trunc"),
    (b"\xfd", 135, "i16x8.", "extend_low_i8x16_s - extend_low_i8x16_u"),
    (b"\xfd", 148, "f64x2.", "nearest"),
    (b"\xfd", 160, "i32x4.", "abs neg - all_true - - - extend_low_i16x8_s - extend_low_i16x8_u"),
    (b"\xfd", 171, "i32x4.", "shl shr_s shr_u add - - sub - - - mul min_s min_u max_s max_u"),
    (b"\xfd", 192, "i64x2.", "abs neg - - - - - extend_low_i32x4_s - extend_low_i32x4_u"),
    (b"\xfd", 203, "i64x2.", "shl shr_s shr_u add - - sub - - - mul eq ne lt_s gt_s le_s ge_s"),
    (b"\xfd", 224, "f32x4.", _FLOAT),
    (b"\xfd", 236, "f64x2.", _FLOAT),
    (b"\xfd", 248, "i32x4.", "trunc_sat_f32x4_s trunc_sat_f32x4_u"),
    (b"\xfd", 250, "f32x4.", "convert_i32x4_s convert_i32x4_u"),
    (b"\xfd", 252, "i32x4.", "trunc_sat_f64x2_s_zero trunc_sat_f64x2_u_zero"),
    (b"\xfd", 254, "f64x2.", "convert_low_i32x4_s convert_low_i32x4_u"),
    (b"\xfd", 261, "f32x4.", "relaxed_madd"),
    (b"\xfd", 263, "f64x2.", "relaxed_madd"),
]


@cache
def unsigned(number: int) -> bytes:
    """LEB128."""
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + unsigned(number >> 7)


def signed(number: int) -> bytes:
    if -64 <= number < 64:
        return bytes([number & 127])
    return bytes([number & 127 | 128]) + signed(number >> 7)


OPCODES = {
    kind + name: prefix + (unsigned(code) if prefix else bytes([code]))
    for prefix, first, kind, names in _RUNS
    for code, name in enumerate(names.split(), first)
} | {"memory.fill": b"\xfc\x0b\x00"}


def place(offset: int) -> bytes:
    """The immediates of a load or store: no promise of alignment, and a fixed offset."""
    return b"\x00" + unsigned(offset)


def _sized(content: bytes) -> bytes:
    return unsigned(len(content)) + content


def _listed(items: list[bytes]) -> bytes:
    return unsigned(len(items)) + b"".join(items)


class Word:
    """A 32-bit integer, such as an address or a counter. Comparisons are signed."""

    def __init__(self, f: "Function", local: Local) -> None:
        self.f = f
        self.local = local

    def apply(self, name: str, other: "Word | int") -> "Word":
        return Word(self.f, self.f.value(I32, "i32." + name, self.local, self.f.word(other).local))

    def __add__(self, other: "Word | int") -> "Word":
        return self.apply("add", other)

    def __sub__(self, other: "Word | int") -> "Word":
        return self.apply("sub", other)

    def __mul__(self, other: "Word | int") -> "Word":
        return self.apply("mul", other)

    def __floordiv__(self, other: "Word | int") -> "Word":
        return self.apply("div_u", other)

    def __lt__(self, other: "Word | int") -> "Word":
        return self.apply("lt_s", other)

    def __ge__(self, other: "Word | int") -> "Word":
        return self.apply("ge_s", other)

    def __divmod__(self, other: "Word | int") -> "tuple[Word, Word]":
        quotient = self // other
        return quotient, self - quotient * other

    def at_most(self, other: "Word | int") -> "Word":
        limit = self.f.word(other)
        chosen = self.f.value(I32, "select", self.local, limit.local, (self < limit).local)
        return Word(self.f, chosen)

    def load(self, offset: int = 0) -> "Word":
        return Word(self.f, self.f.value(I32, "i32.load", self.local, tail=place(offset)))

    def store(self, value: "Word", offset: int = 0) -> None:
        self.f.emit("i32.store", self.local, value.local, tail=place(offset))

    def variable(self) -> "Word":
        """A copy that `set` may change."""
        return self + 0

    def set(self, value: "Word") -> None:
        self.f.assign(self.local, value.local)


class Function:
    """`run(task, scratch)`, where `scratch` is the address of memory for this thread alone."""

    def __init__(self, features: frozenset[str]) -> None:
        self.features = features
        self.task, self.scratch = Word(self, b"\x00"), Word(self, b"\x01")
        self._locals: list[bytes] = []
        self._start, self._code = bytearray(), bytearray()
        self._hoisted: dict[object, Local] = {}
        self._depth = 0

    def emit(self, name: str, *operands: Local, tail: bytes = b"") -> None:
        for operand in operands:
            self._code += b"\x20" + operand
        self._code += OPCODES[name] + tail

    def local(self, kind: bytes) -> Local:
        """A new local, which starts as zero."""
        self._locals.append(b"\x01" + kind)
        return unsigned(len(self._locals) + 1)

    def value(self, kind: bytes, name: str, *operands: Local, tail: bytes = b"") -> Local:
        result = self.local(kind)
        self.emit(name, *operands, tail=tail + b"\x21" + result)
        return result

    def assign(self, target: Local, source: Local) -> None:
        self._code += b"\x20" + source + b"\x21" + target

    def hoist(self, key: object, make: Callable[[], Local]) -> Local:
        """A value made once, at the start. Engines do not move code out of loops."""
        if key not in self._hoisted:
            code, self._code = self._code, self._start
            self._hoisted[key] = make()
            self._code = code
        return self._hoisted[key]

    def word(self, number: Word | int) -> Word:
        if isinstance(number, Word):
            return number
        local = self.local(I32)
        self._code += b"\x41" + signed(number) + b"\x21" + local
        return Word(self, local)

    def vector(self, content: bytes) -> Local:
        return self.hoist(content, lambda: self.value(V128, "v128.const", tail=content))

    def argument(self, number: int) -> Word:
        return Word(self, self.hoist(number, lambda: self.word(ARGUMENTS).load(4 * number).local))

    def call(self, name: str, *operands: Local) -> Local:
        return self.value(F64, "call", *operands, tail=unsigned(list(IMPORTS).index(name)))

    @contextmanager
    def nested(self, name: str, *operands: Local) -> Iterator[int]:
        """A block, loop or if. Gives its label."""
        self.emit(name, *operands, tail=b"\x40")
        self._depth += 1
        yield self._depth
        self._depth -= 1
        self.emit("end")

    @contextmanager
    def when(self, condition: Word) -> Iterator[None]:
        with self.nested("if", condition.local):
            yield

    def otherwise(self) -> None:
        self.emit("else")

    def jump(self, label: int, condition: Word | None = None) -> None:
        """To the start of a loop, or the end of a block."""
        distance = unsigned(self._depth - label)
        if condition is None:
            self.emit("br", tail=distance)
        else:
            self.emit("br_if", condition.local, tail=distance)

    @contextmanager
    def counting(self, start: Word | int, stop: Word | int, step: int = 1) -> Iterator[Word]:
        counter = self.word(start).variable()
        with self.when(counter < stop), self.nested("loop") as again:
            yield counter
            counter.set(counter + step)
            self.jump(again, counter < stop)

    def module(self) -> bytes:
        """The function in a module that imports the memory and the math."""
        signatures = [([I32, I32], []), ([F64], [F64]), ([F64, F64], [F64])]
        limits = b"\x03\x01" + unsigned(2**16) if "threads" in self.features else b"\x00\x01"
        imports = [_sized(name.encode()) + bytes([0, arity]) for name, arity in IMPORTS.items()]
        imports.append(_sized(b"memory") + b"\x02" + limits)
        sections = {
            1: [b"\x60" + _listed(given) + _listed(taken) for given, taken in signatures],
            2: [_sized(b"host") + entry for entry in imports],
            3: [b"\x00"],
            7: [_sized(b"run") + b"\x00" + unsigned(len(IMPORTS))],
            10: [_sized(_listed(self._locals) + self._start + self._code + OPCODES["end"])],
        }
        content = (bytes([number]) + _sized(_listed(items)) for number, items in sections.items())
        return b"\x00asm\x01\x00\x00\x00" + b"".join(content)
