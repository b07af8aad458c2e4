"""Linking: a shader gets the declarations in `lib/` that it reaches, and no others."""

import re
from functools import cache
from pkgutil import get_data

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
