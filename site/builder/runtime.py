"""Pyodide in runtime/pyodide/ and wheels in wheels/, shared by the pages and JupyterLite."""

import hashlib
import json
import shutil
import sys
from pathlib import Path
from typing import Any

from builder import run
from pyweb_tensor.cli._browser import WEB
from pyweb_tensor.cli._runtime import LOCK_FILE, hosted_pyodide_files, lock_entry, pyodide_folder
from pyweb_tensor.cli._wheel import compiled_numpy, compiled_package
from pyweb_tensor.torch._installing import VERSIONS

Packages = dict[str, dict[str, Any]]
"""Entries of Pyodide's lock file, by package name."""


def build(out: Path) -> Path:
    """Copy Pyodide, and build the project's plain wheel, which is returned.

    The site's own Pyodide loads the byte-compiled wheel in its place.
    """
    folder = shutil.copytree(pyodide_folder(), out / "runtime/pyodide")
    for name, path in hosted_pyodide_files().items():
        shutil.copy(path, folder / name)
    shutil.copy(WEB / "pyodide-loader.js", folder)
    numpy = Path(shutil.copy(compiled_numpy(), folder))
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", out / "wheels")
    (plain,) = (out / "wheels").iterdir()
    compiled = compiled_package(out / "wheels")
    # Being in the lock file is what lets a notebook import it with no installation.
    entry = lock_entry(compiled, depends=["numpy"]) | location(compiled)
    entry["imports"] = ["pyweb_tensor", *VERSIONS]
    extend_lock(out, {"numpy": lock_entry(numpy), "pyweb-tensor": entry})
    return plain


def location(wheel: Path) -> dict[str, str]:
    """The fields of a lock entry that lead to a file in wheels/."""
    return {
        "file_name": f"../../wheels/{wheel.name}",
        "sha256": hashlib.sha256(wheel.read_bytes()).hexdigest(),
    }


def extend_lock(out: Path, packages: Packages) -> None:
    """Add packages to the lock file, in place of any of the same name."""
    path = out / "runtime/pyodide" / LOCK_FILE
    lock = json.loads(path.read_bytes())
    lock["packages"] |= packages
    path.write_text(json.dumps(lock), encoding="utf-8")
