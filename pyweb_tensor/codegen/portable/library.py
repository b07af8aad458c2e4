"""Linking: a shader gets the declarations in `lib/` that it reaches, and no others."""

import re
from functools import cache
from importlib.resources import files

_DECLARATION = re.compile(r"^(?:(?:fn|struct) (\w+).*?^\}|const (\w+).*?;)", re.M | re.S)
_COMMENT = re.compile(r"\s*//.*")
_NAME = re.compile(r"[A-Za-z_]\w*")


@cache
def declarations() -> dict[str, str]:
    found = {}
    for path in (files("pyweb_tensor.codegen.portable") / "lib").iterdir():
        for match in _DECLARATION.finditer(_COMMENT.sub("", path.read_text("utf-8"))):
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
