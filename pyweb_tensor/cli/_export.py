"""`pyweb-tensor export`: a script, its files and its runtime as a self-contained static site."""

import ast
import hashlib
import html
import json
import os
import platform
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template

from pyweb_tensor.cli._browser import GUEST, WEB
from pyweb_tensor.cli._errors import ToolError, one_line
from pyweb_tensor.cli._runtime import PYODIDE_VERSION, hosted_pyodide_files
from pyweb_tensor.cli._server import is_hidden, leads_into
from pyweb_tensor.cli._wheel import gather_wheels

PAGE_FILES = ("app.css", "app.js", "app-worker.js", "pyodide-loader.js", "python.js")
ALWAYS_IMPORTABLE = sys.stdlib_module_names | {"js", "pyodide", "pyodide_js"}
# Holds the hash of each file that was written, so that the next export knows which are its own.
RECORD = ".pyweb-tensor-export.json"


@dataclass(frozen=True)
class ExportedApp:
    nbytes: int
    missing_imports: list[str]


def export_app(
    script: Path, output: Path, *, assets: Sequence[Path], packages: Sequence[str], title: str
) -> ExportedApp:
    """Writes the site into `output`."""
    script = script.resolve()
    sources, imported = _trace_imports(script)
    program = _name_files(script.parent, [*sources, *assets], output.resolve())
    try:
        with tempfile.TemporaryDirectory() as scratch:
            wheels = gather_wheels(packages, Path(scratch))
            files = {
                **{f"files/{name}": path for name, path in program.items()},
                **{f"wheels/{wheel.name}": wheel for wheel in wheels.values()},
                **{f"pyodide/{name}": path for name, path in hosted_pyodide_files().items()},
                **{f"web/{name}": WEB / name for name in PAGE_FILES},
                "guest/launch.py": GUEST / "launch.py",
            }
            versions = {name: wheel.name.split("-")[1] for name, wheel in sorted(wheels.items())}
            manifest = {
                "script": script.name,
                "versions": {"pyodide": PYODIDE_VERSION, **versions},
                "sizes": {name: path.stat().st_size for name, path in files.items()},
            }
            page = Template((WEB / "app.html").read_text(encoding="utf-8"))
            generated = {
                "index.html": page.substitute(title=html.escape(title)),
                "app.json": json.dumps(manifest, indent=1),
                ".nojekyll": "",  # Or GitHub Pages would leave out each __init__.py.
            }
            for name, text in generated.items():
                files[name] = Path(scratch, name)
                files[name].write_text(text, encoding="utf-8")
            _write_folder(output, files)
            return ExportedApp(
                nbytes=sum(path.stat().st_size for path in files.values()),
                missing_imports=sorted(imported - ALWAYS_IMPORTABLE - _modules(wheels.values())),
            )
    except OSError as error:
        raise ToolError(f"cannot export to {output}: {one_line(error)}") from error


def _name_files(home: Path, paths: Iterable[Path], output: Path) -> dict[str, Path]:
    """Names each file as the script opens it: by its path from `home`, else by its last part."""
    absolute = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100
    chosen = [path.parent.resolve() / path.name for path in absolute]  # A link keeps its own name.
    named: dict[str, Path] = {}
    for path in chosen:
        base = home if path.is_relative_to(home) else path.parent
        for file in _walk(path, chosen, (output,)):
            name = file.relative_to(base).as_posix()
            if named.setdefault(name, file) != file:
                raise ToolError(f"{named[name]} and {file} would both be {name}. Rename one.")
    return dict(sorted(named.items()))


def _walk(path: Path, chosen: Sequence[Path], skipped: tuple[Path, ...]) -> Iterator[Path]:
    """The files under `path`. Hidden ones, which often hold secrets, stay unpublished.

    So does whatever a link leads to, unless that is among the `chosen` paths. `skipped` has the
    output folder and the folders above `path`, to which a link may lead back.
    """
    target = Path(os.path.realpath(path))
    if target in skipped:
        return
    if path.is_symlink() and not any(leads_into(path, each) for each in chosen):
        raise ToolError(
            f"{path} is a link to {target}, which is hidden or outside the assets. "
            f"To publish that too, add --assets {path}"
        )
    if path.is_file():
        yield path
        return
    if not path.is_dir():
        raise ToolError(f"{path} is neither a file nor a folder. Move it out of the assets.")
    for child in path.iterdir():
        if not is_hidden(Path(child.name)) and child.name != "__pycache__":
            yield from _walk(child, chosen, (*skipped, target))


def _modules(wheels: Iterable[Path]) -> set[str]:
    names: set[str] = set()
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            names |= {name.partition("/")[0].partition(".")[0] for name in archive.namelist()}
    return names


def _trace_imports(script: Path) -> tuple[set[Path], set[str]]:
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


def _write_folder(folder: Path, files: Mapping[str, Path]) -> None:
    """Copies `files` (name in the folder: source) in, in place of those of an earlier export.

    Nothing is written if that would replace a file that was edited, or is not from an export.
    """
    hashes = {name: _hash(source) for name, source in files.items()}
    ours = _unchanged_files(folder)
    if clashes := [name for name in files if name not in ours and _is_taken(folder, name)]:
        raise ToolError(
            f"the export would overwrite files in {folder} that it did not write, or that were "
            f"edited since: {', '.join(clashes[:5])}. Move them, or choose another folder with -o."
        )
    for name in ours:
        (folder / name).unlink()
    folder.mkdir(parents=True, exist_ok=True)
    # The record goes first, so that an interrupted export can be repeated.
    (folder / RECORD).write_text(json.dumps(hashes, indent=1), encoding="utf-8")
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)


def _unchanged_files(folder: Path) -> set[str]:
    record = folder / RECORD
    if not record.exists():
        return set()
    try:
        hashes = dict(json.loads(record.read_bytes()))
    except (TypeError, ValueError) as error:
        raise ToolError(f"{record} is damaged. Choose another folder with -o.") from error
    root = folder.resolve()
    return {
        name
        for name, expected in hashes.items()
        if (path := (root / name).resolve()) == root / name  # Not reached through a link.
        and path.is_relative_to(root)
        and path.is_file()
        and _hash(path) == expected
    }


def _is_taken(folder: Path, name: str) -> bool:
    """Whether something lies at `name`, or a file or link lies where it needs a folder."""
    parents = [folder / parent for parent in Path(name).parents[:-1]]
    return (folder / name).exists() or any(
        path.is_symlink() or path.is_file() for path in [folder / name, *parents]
    )


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
