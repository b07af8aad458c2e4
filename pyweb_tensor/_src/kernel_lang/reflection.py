"""What a user's shader declares: its bindings, overrides and entry points.

This reads declarations only, and leaves it to the device's compiler to judge the shader.
"""

import re
from typing import NamedTuple

from pyweb_tensor._src.graph.sizes import round_up

UNIFORM, WRITABLE, READ_ONLY = "uniform", "storage", "read-only-storage"

_ATTRIBUTES = r"((?:@\s*\w+\s*(?:\([^@;{}]*?\))?\s*)*)"
_VARIABLE = re.compile(_ATTRIBUTES + r"\b(var)\b\s*(?:<([^<>]*)>)?\s*(\w+)\s*:\s*([^;=]+)")
_OVERRIDE = re.compile(_ATTRIBUTES + r"\boverride\s+(\w+)")
_FUNCTION = re.compile(_ATTRIBUTES + r"\bfn\s+(\w+)")
_MEMBER = re.compile(_ATTRIBUTES + r"\w+\s*:(.+?)(?:,\s*(?=@|\w+\s*:|$)|$)", re.DOTALL)
_COMMENT = re.compile(r"//.*|/\*")
_NESTING = re.compile(r"/\*|\*/")
_SUFFIXES = {"f": "f32", "h": "f16", "i": "i32", "u": "u32"}


class Layout(NamedTuple):
    size: int  # The fewest bytes that a value takes; too few if the type is not understood.
    alignment: int
    scalars: frozenset[str]


class Binding(NamedTuple):
    name: str
    group: int | None  # None if it is an expression, as for `number`.
    number: int | None
    kind: str  # Empty for a texture or a sampler.
    layout: Layout
    position: int  # Of its `var` in the source.


class Reflection:
    def __init__(self, source: str) -> None:
        text = _without_comments(source)
        self._structs = dict(re.findall(r"\bstruct\s+(\w+)\s*\{([^{}]*)\}", text))
        text = _without_bodies(text)
        self._names = dict(re.findall(r"\b(?:alias|const)\s+(\w+)[^=;]*=([^;]+);", text))
        self._layouts: dict[str, Layout] = {}
        self.entries = [
            name for marks, name in _FUNCTION.findall(text) if re.search(r"@\s*compute\b", marks)
        ]
        self.overrides: dict[str, str] = {}  # The key that WebGPU wants, by name and by id.
        for marks, name in _OVERRIDE.findall(text):
            number = self._attribute(marks, "id")
            key = name if number is None else str(number)
            self.overrides |= {name: key, key: key}
        found = [self._binding(var) for var in _VARIABLE.finditer(text) if "binding" in var[1]]
        self.bindings = sorted(found, key=lambda binding: binding.number or 0)

    def _binding(self, variable: re.Match[str]) -> Binding:
        marks, _, space, name, type_ = variable.groups("")
        kind = WRITABLE if "read_write" in space else READ_ONLY
        if "storage" not in space:
            kind = UNIFORM if "uniform" in space else ""
        group, number = self._attribute(marks, "group"), self._attribute(marks, "binding")
        return Binding(name, group, number, kind, self._layout(type_), variable.start(2))

    def _attribute(self, marks: str, name: str) -> int | None:
        found = re.search(rf"@\s*{name}\s*\(([^@]*?),?\s*\)\s*(?:@|$)", marks)
        return self._integer(found[1]) if found else None

    def _integer(self, text: str) -> int | None:
        """A literal, or a constant that is one."""
        literal = self._names.get(text.strip(), text).strip()
        found = re.fullmatch(r"(0|[1-9][0-9]*|0[xX][0-9a-fA-F]+)[iu]?", literal)
        return int(found[1], 0) if found else None

    def _layout(self, type_: str) -> Layout:
        type_ = "".join(type_.split())
        if type_ not in self._layouts:
            self._layouts[type_] = Layout(0, 1, frozenset())  # For a type that contains itself.
            self._layouts[type_] = self._work_out(type_) or self._layouts[type_]
        return self._layouts[type_]

    def _work_out(self, type_: str) -> Layout | None:
        if type_ in self._structs:
            return self._struct(self._structs[type_].strip())
        if type_ in self._names:
            return self._layout(self._names[type_])
        if found := re.fullmatch(r"(?:atomic<)?([fiu](32|16))>?", type_):
            return Layout(int(found[2]) // 8, int(found[2]) // 8, frozenset([found[1]]))
        if found := re.fullmatch(r"(?:vec|mat([2-4])x)([2-4])(?:([fhiu])|<(\w+)>)", type_):
            size, _, scalars = self._layout(found[4] or _SUFFIXES[found[3]])
            alignment = max(size * round_up(int(found[2]), 2), 1)
            size = int(found[1]) * alignment if found[1] else int(found[2]) * size
            return Layout(size, alignment, scalars)
        if found := re.fullmatch(r"array<(\w+(?:<.*>)?)(?:,([^<>]*?))?,?>", type_):
            size, alignment, scalars = self._layout(found[1])
            count = self._integer(found[2] or "1") or 1
            return Layout(count * round_up(size, alignment), alignment, scalars)
        return None

    def _struct(self, body: str) -> Layout:
        end, widest, scalars = 0, 1, frozenset[str]()
        for marks, type_ in _MEMBER.findall(body):
            member = self._layout(type_)
            alignment = self._attribute(marks, "align") or member.alignment
            end = round_up(end, alignment) + (self._attribute(marks, "size") or member.size)
            widest, scalars = max(widest, alignment), scalars | member.scalars
        return Layout(round_up(end, widest), widest, scalars)


def _without_comments(source: str) -> str:
    """Every position stays what it was. Block comments nest."""
    parts: list[str] = []
    done = 0
    while opening := _COMMENT.search(source, done):
        end, depth = opening.end(), int(opening[0] == "/*")
        while depth and (mark := _NESTING.search(source, end)):
            end, depth = mark.end(), depth + (1 if mark[0] == "/*" else -1)
        parts += source[done : opening.start()], " " * (end - opening.start())
        done = end
    return "".join(parts) + source[done:]


def _without_bodies(text: str) -> str:
    parts, depth = [], 0
    for part in re.split(r"([{}])", text):
        depth += (part == "{") - (part == "}")
        parts.append(" " * len(part) if depth else part)
    return "".join(parts)
