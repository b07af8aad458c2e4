"""Building blocks of shader text."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import count
from pkgutil import get_data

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
FILES = """
    basic complex conversion division divisors exponential extended float32_exact float64
    float64_exact float64_exponential float64_trigonometry float_parts folding fourier half integer
    integer64 logarithm power random remainder series trigonometry words
"""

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
