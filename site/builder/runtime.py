"""Pyodide in runtime/pyodide/ and wheels in wheels/, shared by the pages and JupyterLite."""

import hashlib
import json
import shutil
import sys
from pathlib import Path
from typing import Any

from builder import run
from pyweb_tensor.cli._browser import WEB
from pyweb_tensor.cli._runtime import LOCK_FILE, hosted_pyodide_files, pyodide_folder

Packages = dict[str, dict[str, Any]]
"""Entries of Pyodide's lock file, by package name."""


def build(out: Path, compiled: Path | None) -> Path:
    """Copy Pyodide, and build the project's wheel, which is returned.

    The site's own Pyodide loads the `compiled` wheel in its place, if there is one.
    """
    folder = shutil.copytree(pyodide_folder(), out / "runtime/pyodide")
    for name, path in hosted_pyodide_files().items():
        shutil.copy(path, folder / name)
    shutil.copy(WEB / "pyodide-loader.js", folder)
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", out / "wheels")
    (wheel,) = (out / "wheels").iterdir()
    # Being in the lock file is what lets a notebook import it with no installation.
    entry = {
        "name": "pyweb-tensor",
        "version": wheel.name.split("-")[1],
        "imports": ["pyweb_tensor"],
        "depends": ["numpy"],
        "package_type": "package",
        "install_dir": "site",
    }
    loaded = Path(shutil.copy(compiled, out / "wheels")) if compiled else wheel
    extend_lock(out, {"pyweb-tensor": entry | location(loaded)})
    return wheel


def location(wheel: Path) -> dict[str, str]:
    """The fields of a lock entry that lead to a file in wheels/."""
    return {
        "file_name": f"../../wheels/{wheel.name}",
        "sha256": hashlib.sha256(wheel.read_bytes()).hexdigest(),
    }


def extend_lock(out: Path, packages: Packages) -> None:
    """Add the packages that the lock file does not have yet."""
    path = out / "runtime/pyodide" / LOCK_FILE
    lock = json.loads(path.read_bytes())
    lock["packages"] = packages | lock["packages"]
    path.write_text(json.dumps(lock), encoding="utf-8")
