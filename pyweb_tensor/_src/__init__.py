"""The engine, in layers. Each imports only from those below it."""

from pathlib import Path

__version__ = "0.1.0"


def read_stub(package_file: str) -> dict[str, str]:
    """The module of each public name, from the stub's `from module import name as name`."""
    text = Path(package_file).with_name("__init__.pyi").read_text("utf-8")
    modules: dict[str, str] = {}
    for statement in f"\n{text}".split("\nfrom ")[1:]:
        module, *words = statement.replace(",", " ").split()
        modules |= {words[at + 1]: module for at, word in enumerate(words) if word == "as"}
    return modules
