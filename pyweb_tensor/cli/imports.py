"""Finds, without running a script, the modules beside it that it imports."""

import ast
import platform
from collections.abc import Iterator
from pathlib import Path

from pyweb_tensor.cli.errors import ToolError
from pyweb_tensor.cli.server import is_hidden


def trace_imports(script: Path) -> tuple[set[Path], set[str]]:
    """The script's source files, itself included, and the names that it imports from elsewhere."""
    sources, outside = {script}, set()
    pending = [script]
    while pending:
        for name in _imported_names(pending.pop()):
            found = _local_sources(script.parent, name)
            if not found:
                outside.add(name)
            pending += found - sources
            sources |= found
    return sources, outside


def _local_sources(folder: Path, name: str) -> set[Path]:
    module = folder / f"{name}.py"
    package = (folder / name).rglob("*.py")
    visible = {path for path in package if not is_hidden(path.relative_to(folder))}
    return visible | ({module} if module.is_file() else set())


def _imported_names(path: Path) -> Iterator[str]:
    """Top-level names only: a package comes along whole, which covers its relative imports."""
    try:
        tree = ast.parse(path.read_bytes(), str(path))
    except (SyntaxError, ValueError) as error:
        raise ToolError(
            f"{path} is not valid Python {platform.python_version()} in UTF-8: {error}. "
            "If its syntax is newer, export it with a newer Python."
        ) from error
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
