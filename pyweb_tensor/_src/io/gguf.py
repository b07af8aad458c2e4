"""The GGUF format of llama.cpp: typed metadata, a list of tensors, and their bytes.

A quantized tensor is a sequence of blocks, each with its scales and codes side by side. They are
sorted into the arrays of a packed matrix (`graph/functions/packed.py`), which keeps every value.
"""

import struct
from collections.abc import Callable
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.dtypes import Array, DType
from pyweb_tensor._src.graph.sizes import MIB, round_up
from pyweb_tensor._src.io.contents import Contents
from pyweb_tensor._src.io.files import refuse_impostor

MAGIC, VERSIONS = b"GGUF", (2, 3)
MAX_HEADER_BYTES, MAX_RANK = 100_000_000, 4
NUMBERS = {
    0: "B",
    1: "b",
    2: "H",
    3: "h",
    4: "I",
    5: "i",
    6: "f",
    7: "?",
    10: "Q",
    11: "q",
    12: "d",
}
STRING, ARRAY = 8, 9
LENGTH = struct.Struct("<Q")


def _in_order(data: Array, bits: int, width: int) -> Array:
    """Words of consecutive fields, from runs of bytes whose field `f` at `i` is `f * width + i`."""
    each = 8 // bits
    groups = np.ascontiguousarray(data).reshape(-1, width).view(f"u{each}")
    result = np.empty((len(groups), each, width // each), np.uint8)
    mask = int.from_bytes(bytes([2**bits - 1]) * each, "little")
    for field in range(each):
        fields = groups >> field * bits & mask
        for step in range(each.bit_length() - 1):  # Neighbours join, until one byte has them all.
            fields |= fields >> (8 - bits << step)
        result[:, field] = fields
    return result.reshape(-1).view(np.uint32)


def _small_block(blocks: Array) -> dict[str, Array]:
    arrays = {"codes": _in_order(blocks["low"], 4, 16), "scales": blocks["scale"]}
    if "high" in (blocks.dtype.names or ()):
        arrays["high"] = blocks["high"]
    if "minimum" in (blocks.dtype.names or ()):
        arrays["minima"] = -blocks["minimum"]
    return arrays


def _q8_0(blocks: Array) -> dict[str, Array]:
    return {"codes": blocks["codes"] ^ np.uint32(0x80808080), "scales": blocks["scale"]}


def _q4_or_q5_k(blocks: Array) -> dict[str, Array]:
    """Eight subscales and subminima of 6 bits: the last four of each are in two pieces."""
    scales, minima, rest = blocks["sixes"].swapaxes(0, 1)
    arrays = {
        "codes": _in_order(blocks["low"], 4, 32),
        "scales": blocks["scale"],
        "subscales": np.hstack([scales & 63, rest & 15 | scales >> 6 << 4]),
        "minima": blocks["minimum"],
        "subminima": np.hstack([minima & 63, rest >> 4 | minima >> 6 << 4]),
    }
    if "high" in (blocks.dtype.names or ()):
        arrays["high"] = _in_order(blocks["high"], 1, 32)
    return arrays


def _q6_k(blocks: Array) -> dict[str, Array]:
    fields = {"codes": _in_order(blocks["low"], 4, 64), "high": _in_order(blocks["high"], 2, 32)}
    return fields | {"scales": blocks["scale"], "subscales": blocks["subscales"]}


class Blocks(NamedTuple):
    """A quantized type."""

    name: str
    bits: int
    length: int  # The weights in a block.
    fields: list[tuple[Any, ...]]
    split: Callable[[Array], dict[str, Array]]

    @property
    def nbytes(self) -> int:
        return np.dtype(self.fields).itemsize

    def arrays(self, data: Array, rows: int) -> dict[str, Array]:
        """Those of a packed matrix, from the bytes of its rows."""
        found = self.split(data.view(np.dtype(self.fields)))
        return {part: np.array(array).reshape(rows, -1) for part, array in found.items()}

    def __str__(self) -> str:
        return self.name


SCALE, MINIMUM, HIGH, LOW = ("scale", "f2"), ("minimum", "f2"), ("high", "u4"), ("low", "u1", 16)
K_START, K_LOW = [SCALE, MINIMUM, ("sixes", "u1", (3, 4))], ("low", "u1", 128)
TYPES: dict[int, DType | Blocks] = {
    0: dtypes.float32,
    1: dtypes.float16,
    30: dtypes.bfloat16,
    2: Blocks("Q4_0", 4, 32, [SCALE, LOW], _small_block),
    3: Blocks("Q4_1", 4, 32, [SCALE, MINIMUM, LOW], _small_block),
    6: Blocks("Q5_0", 5, 32, [SCALE, HIGH, LOW], _small_block),
    7: Blocks("Q5_1", 5, 32, [SCALE, MINIMUM, HIGH, LOW], _small_block),
    8: Blocks("Q8_0", 8, 32, [SCALE, ("codes", "u4", 8)], _q8_0),
    12: Blocks("Q4_K", 4, 256, [*K_START, K_LOW], _q4_or_q5_k),
    13: Blocks("Q5_K", 5, 256, [*K_START, ("high", "u1", 32), K_LOW], _q4_or_q5_k),
    14: Blocks("Q6_K", 6, 256, [K_LOW, ("high", "u1", 64), ("subscales", "i1", 16), SCALE], _q6_k),
}
OTHER_TYPES = {9: "Q8_1", 10: "Q2_K", 11: "Q3_K", 15: "Q8_K", 16: "IQ2_XXS", 17: "IQ2_XS"}
OTHER_TYPES |= {18: "IQ3_XXS", 19: "IQ1_S", 20: "IQ4_NL", 21: "IQ3_S", 22: "IQ2_S", 23: "IQ4_XS"}
OTHER_TYPES |= {24: "I8", 25: "I16", 26: "I32", 27: "I64", 28: "F64", 29: "IQ1_M", 34: "TQ1_0"}
OTHER_TYPES |= {35: "TQ2_0", 39: "MXFP4", 40: "NVFP4", 41: "Q1_0"}


class Stored(NamedTuple):
    """A tensor's place in the file. Its shape is in NumPy's order."""

    start: int
    end: int
    name: str
    dtype: DType | Blocks
    shape: tuple[int, ...]


class Header(NamedTuple):
    metadata: dict[str, Any]  # An array is a list.
    tensors: list[Stored]  # In the order of their bytes.


class _Cursor:
    """Reads the header's items in turn. No count is believed beyond the bytes that are left."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._data, self._origin, self._at = b"", 0, 0

    @property
    def position(self) -> int:
        return self._origin + self._at

    def expect(self, count: int, what: str) -> None:
        size, end = self._contents.size, self.position + count
        if end > size:
            raise self._contents.damaged(
                f"it is cut off or damaged: {what} would end at byte {end:,} of {size:,}"
            )
        if end > MAX_HEADER_BYTES:
            raise self._contents.damaged(f"its header is over {MAX_HEADER_BYTES:,} bytes at {what}")

    def take(self, count: int, what: str) -> Steps[bytes]:
        if self._at + count > len(self._data):
            self.expect(count, what)
            self._origin, self._at = self.position, 0
            wanted = min(max(count, MIB), self._contents.size - self._origin)
            self._data = (yield from self._contents.read(self._origin, wanted)).tobytes()
        self._at += count
        return self._data[self._at - count : self._at]

    def numbers(self, codes: str, what: str) -> Steps[tuple[Any, ...]]:
        return struct.unpack(
            f"<{codes}", (yield from self.take(struct.calcsize(f"<{codes}"), what))
        )

    def strings(self, count: int, what: str) -> Steps[list[str]]:
        self.expect(count * LENGTH.size, what)
        found: list[str] = []
        while len(found) < count:
            [length] = yield from self.numbers("Q", what)
            found.append((yield from self.take(length, what)).decode(errors="replace"))
            # A vocabulary is long, so those that are at hand take no generator.
            data, at = self._data, self._at
            while len(found) < count and (start := at + LENGTH.size) <= len(data):
                if (end := start + LENGTH.unpack_from(data, at)[0]) > len(data):
                    break
                found.append(data[start:end].decode(errors="replace"))
                at = end
            self._at = at
        return found

    def value(self, what: str) -> Steps[Any]:
        [kind], count = (yield from self.numbers("I", what)), 1
        if is_array := kind == ARRAY:
            kind, count = yield from self.numbers("IQ", what)
        if kind == STRING:
            items = yield from self.strings(count, what)
        elif kind in NUMBERS:
            self.expect(count, what)
            items = list((yield from self.numbers(f"{count}{NUMBERS[kind]}", what)))
        else:
            raise self._contents.damaged(f"it is damaged: {what} has the unknown type {kind}")
        return items if is_array else items[0]


def read_header(contents: Contents) -> Steps[Header]:
    """All that it claims is checked, before any memory is taken on its word."""
    yield from refuse_impostor(contents)
    if (yield from contents.head(len(MAGIC))) != MAGIC:
        raise contents.damaged("it is not a GGUF file" if contents.size else "it is empty")
    cursor = _Cursor(contents)
    _, version, tensor_count, key_count = yield from cursor.numbers("4sIQQ", "its header")
    if version not in VERSIONS:
        what = "big-endian" if version and not version % 2**16 else f"of GGUF version {version}"
        raise contents.damaged(f"it is {what}; little-endian versions 2 and 3 are supported")
    cursor.expect(
        13 * key_count + 24 * tensor_count, f"{key_count} keys and {tensor_count} tensors"
    )
    metadata: dict[str, Any] = {}
    for _ in range(key_count):
        [key] = yield from cursor.strings(1, "a key")
        if key in metadata:
            raise contents.damaged(f"it is damaged: it has the key {key!r:.80} twice")
        metadata[key] = yield from cursor.value(f"{key!r:.80}")
    tensors: dict[str, Stored] = {}
    for _ in range(tensor_count):
        tensor = yield from _tensor(contents, cursor)
        if tensors.setdefault(tensor.name, tensor) is not tensor:
            raise contents.damaged(f"it is damaged: it has the tensor {tensor.name!r:.80} twice")
    alignment = metadata.get("general.alignment", 32)
    if type(alignment) is not int or alignment < 1 or alignment & alignment - 1:
        raise contents.damaged(f"its general.alignment, {alignment!r:.40}, is no power of two")
    origin = round_up(cursor.position, alignment)
    placed = [x._replace(start=origin + x.start, end=origin + x.end) for x in tensors.values()]
    placed.sort(key=lambda tensor: tensor.start)
    _check_places(contents, placed, origin, alignment)
    return Header(metadata, placed)


def _tensor(contents: Contents, cursor: _Cursor) -> Steps[Stored]:
    [name] = yield from cursor.strings(1, "a tensor's name")
    what = f"the tensor {name!r:.80}"
    [rank] = yield from cursor.numbers("I", what)
    if not 0 < rank <= MAX_RANK:
        raise contents.damaged(f"it is damaged: {what} has {rank} dimensions")
    *sizes, code, offset = yield from cursor.numbers(f"{rank}QIQ", what)
    if code not in TYPES:
        known = ", ".join(str(kind) for kind in TYPES.values())
        raise NotImplementedError(
            f"cannot load {contents.name}: {what} has the type {OTHER_TYPES.get(code, code)}, "
            f"which is not supported; the types are {known}, so get a file such as Q4_K_M"
        )
    kind, shape = TYPES[code], tuple(sizes[::-1])
    length, nbytes = (kind.length, kind.nbytes) if isinstance(kind, Blocks) else (1, kind.itemsize)
    if 0 in shape or shape[-1] % length:
        raise contents.damaged(f"it is damaged: {what} of {kind} cannot have the shape {shape}")
    return Stored(offset, offset + prod(shape) // length * nbytes, name, kind, shape)


def _check_places(contents: Contents, tensors: list[Stored], origin: int, alignment: int) -> None:
    """Only padding lies between tensors, so a wrong type or shape shows."""
    edges = [(origin, "the header"), *((x.end, f"{x.name!r:.80}") for x in tensors)]
    for ((end, before), (_, name)), tensor in zip(pairwise(edges), tensors, strict=True):
        if tensor.start != round_up(end, alignment):
            raise contents.damaged(
                f"it is damaged: {name} starts at byte {tensor.start:,}, but {before} ends at "
                f"{end:,}"
            )
    end, last = edges[-1]
    if tensors and not end <= contents.size <= round_up(end, alignment):
        raise contents.damaged(
            f"it is {'cut off' if contents.size < end else 'too long'}: it has {contents.size:,} "
            f"bytes, and its header says that {last} ends at {end:,}"
        )
