"""The wheel's one archive of internal packages. The build runs this file without the package.

A wheel compresses each file by itself, which suits hundreds of small ones badly. An archive that
is stored uncompressed inside it is compressed as a whole, and Python imports from it as it is.
The public packages stay plain files, for editors and type checkers.
"""

import ast
import io
import re
import zipfile
from pathlib import Path

ARCHIVE = "internal.zip"  # `_archive.py` adds it to the package's path.
INTERNAL = (
    *("autograd", "backends", "codegen", "compiler", "engine", "graph", "ops", "replay"),
    *("io", "kernels", "models", "onnx_graph"),
)


def pack_internals(package: Path) -> bytes:
    """The same code gives the same bytes, since a bare `ZipInfo` has a fixed date."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for folder in INTERNAL:
            for path in sorted((package / folder).rglob("*")):
                if shorten := {".py": _bare_python, ".wgsl": _bare_wgsl}.get(path.suffix):
                    name = zipfile.ZipInfo(path.relative_to(package).as_posix())
                    archive.writestr(name, shorten(path.read_text("utf-8")))
    return packed.getvalue()


def _bare_python(source: str) -> str:
    """Without comments, docstrings and the annotations of functions."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef)) and ast.get_docstring(
            node
        ):
            node.body = node.body[1:] or [ast.Pass()]
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
    return ast.unparse(tree)


def _bare_wgsl(source: str) -> str:
    return re.sub(r"\s*//.*", "", source)
