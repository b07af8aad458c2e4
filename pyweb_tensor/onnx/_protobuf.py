"""Reading Protocol Buffers' wire format.

In a browser, Google's package is pure Python, and takes longer to import than a model to open.
"""

import struct
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

VARINT, FIXED64, SIZED, FIXED32 = 0, 1, 2, 5  # The wire types.
WIDTHS = {FIXED64: 8, FIXED32: 4}
INTEGERS = ("int32", "int64", "uint64")
WIRE_TYPES = dict.fromkeys(INTEGERS, VARINT) | {"double": FIXED64, "float": FIXED32}
DEFAULTS = dict.fromkeys(INTEGERS, 0) | {"double": 0.0, "float": 0.0, "string": "", "bytes": b""}
MAX_DEPTH = 100


class DecodeError(ValueError):
    """The bytes are not a message."""


class Field(NamedTuple):
    name: str
    kind: str  # A key of `DEFAULTS`, or the name of a message.
    is_repeated: bool
    message: "type[Message] | None"


class Message:
    """`vars` gives the fields that were present. The class has the defaults of the others."""

    fields: ClassVar[dict[int, Field]]


def message_classes(schema: Mapping[str, str]) -> dict[str, type[Message]]:
    """Each field of a message is `name:number:type`, with a `*` if it is repeated."""
    classes: dict[str, type[Message]] = {
        name: type(name, (Message,), {"fields": {}}) for name in schema
    }
    for message, fields in zip(classes.values(), schema.values(), strict=True):
        for description in fields.split():
            name, number, kind = description.rstrip("*").split(":")
            is_repeated, inner = description.endswith("*"), classes.get(kind)
            message.fields[int(number)] = Field(name, kind, is_repeated, inner)
            setattr(message, name, () if is_repeated else inner() if inner else DEFAULTS[kind])
    return classes


def decode(kind: type[Message], data: memoryview) -> Any:
    """Fields that the class lacks are skipped. The result shares no memory with `data`."""
    try:
        return _merge(kind(), data, 0)
    except (IndexError, UnicodeDecodeError, struct.error) as error:
        raise DecodeError(str(error)) from None


def _merge(message: Message, data: memoryview, depth: int) -> Message:
    if depth > MAX_DEPTH:
        raise DecodeError("messages are nested too deeply")
    present, at, end = vars(message), 0, len(data)
    while at < end:
        tag, at = _varint(data, at)
        number, wire_type = divmod(tag, 8)
        start = at
        if wire_type == VARINT:
            at = _varint(data, at)[1]
        elif wire_type == SIZED:
            size, start = _varint(data, at)
            at = start + size
        elif wire_type in WIDTHS:
            at += WIDTHS[wire_type]
        else:
            raise DecodeError(f"there is no wire type {wire_type}")
        if at > end or not number:
            raise DecodeError(f"field {number} ends at byte {at} of {end}")
        if not (field := message.fields.get(number)):
            continue
        name, kind, is_repeated, inner = field
        is_packed = is_repeated and wire_type == SIZED
        if wire_type != WIRE_TYPES.get(kind, SIZED) and not is_packed:
            continue
        if inner:
            earlier = None if is_repeated else present.get(name)
            values = [_merge(earlier or inner(), data[start:at], depth + 1)]
        else:
            values = _values(kind, data[start:at])
        if is_repeated:
            present.setdefault(name, []).extend(values)
        else:
            present[name] = values[0]
    return message


def _values(kind: str, data: memoryview) -> list[Any]:
    """A text, or as many numbers as there are."""
    if kind in ("string", "bytes"):
        return [str(data, "utf-8") if kind == "string" else bytes(data)]
    if kind in ("float", "double"):
        return list(struct.unpack(f"<{len(data) // WIDTHS[WIRE_TYPES[kind]]}{kind[0]}", data))
    span = 2**32 if kind == "int32" else 2**64
    lowest = 0 if kind == "uint64" else -span // 2
    numbers, at = [], 0
    while at < len(data):
        number, at = _varint(data, at)
        numbers.append((number - lowest) % span + lowest)
    return numbers


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    """The number that starts here, and where it ends."""
    if (number := data[at]) < 128:
        return number, at + 1
    number &= 127
    for shift in range(7, 70, 7):
        at += 1
        number |= (data[at] & 127) << shift
        if data[at] < 128:
            return number, at + 1
    raise DecodeError("a number has more than ten bytes")
