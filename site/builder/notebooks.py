"""JupyterLite in lite/, on the site's own copy of Pyodide."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from builder import NODE_MODULES, SITE, run, runtime
from pyweb_tensor.cli._runtime import LOCK_FILE, PYODIDE_VERSION, fetch_wheels

PYODIDE_CDN = f"https://cdn.jsdelivr.net/pyodide/v{PYODIDE_VERSION}/full/"
"""Where Pyodide's own packages are."""

KERNEL_PACKAGES = ("micropip", "ipython", "jedi")
"""What the kernel takes from Pyodide's distribution as it starts."""

INSTALLABLE = ("comm~=0.2", "ipywidgets~=8.1")
"""What `%pip install` finds on the site itself. The kernel needs comm."""


def build(out: Path, wheel: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(SITE / "lite", Path(scratch) / "lite"))
        add_packages(out, folder / "pypi")
        shutil.copy(wheel, folder / "pypi")  # So that installing it by name stays on the site.
        command = [sys.executable, "-m", "jupyterlite_core", "build", "--output-dir"]
        run(*command, out / "lite", cwd=folder)


def add_packages(out: Path, index: Path) -> None:
    """Host what the kernel needs. Pyodide's other packages load from its CDN."""
    published = json.loads((NODE_MODULES / "pyodide" / LOCK_FILE).read_bytes())["packages"]
    needed = sorted(with_dependencies(KERNEL_PACKAGES, published))
    pins = [f"{name}=={published[name]['version']}" for name in needed]
    packages = {
        name: entry | {"file_name": PYODIDE_CDN + entry["file_name"]}
        for name, entry in published.items()
        if name != "numpy"  # The site has its own.
    }
    index.mkdir()
    for wheel in fetch_wheels([*pins, *INSTALLABLE]):
        name = canonical(wheel.name.split("-")[0])
        if name in needed:
            shutil.copy(wheel, out / "wheels")
            packages[name] |= runtime.location(wheel)
        else:
            shutil.copy(wheel, index)
    runtime.extend_lock(out, packages)


def with_dependencies(names: Iterable[str], packages: runtime.Packages) -> set[str]:
    found = {canonical(name) for name in names}
    return found.union(*(with_dependencies(packages[name]["depends"], packages) for name in found))


def canonical(name: str) -> str:
    return name.lower().replace("_", "-")
