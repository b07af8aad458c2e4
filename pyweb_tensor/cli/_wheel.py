"""Chooses the wheels that a program runs with in Pyodide, this package's own among them."""

import base64
import hashlib
import importlib.metadata
import zipfile
from collections.abc import Sequence
from pathlib import Path

from pyweb_tensor.cli._errors import ToolError
from pyweb_tensor.cli._runtime import fetch_wheels, pyodide_folder

PACKAGE = Path(__file__).parent.parent
WHEEL_FILE = (
    "Wheel-Version: 1.0\nGenerator: pyweb-tensor\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
)


def gather_wheels(packages: Sequence[str], scratch: Path) -> dict[str, Path]:
    """NumPy, this package and `packages`, by distribution name.

    Each of `packages` is a pip requirement or the path of a wheel. A wheel given by path replaces
    any other of the same name. This package's own wheel is written into `scratch`.
    """
    files = [Path(package).absolute() for package in packages if package.endswith(".whl")]
    for file in files:
        if not zipfile.is_zipfile(file) or file.name.count("-") < 4:
            raise ToolError(f"{file} is not a wheel, such as name-1.0-py3-none-any.whl.")
    fetched = fetch_wheels([package for package in packages if not package.endswith(".whl")])
    wheels = [*fetched, *pyodide_folder().glob("*.whl"), pack_wheel(scratch), *files]
    return {wheel.name.split("-")[0].lower(): wheel for wheel in wheels}


def pack_wheel(folder: Path) -> Path:
    """Packs the installed package into a wheel in `folder`, with no checkout or build tool."""
    distribution = importlib.metadata.distribution("pyweb-tensor")
    stem = f"pyweb_tensor-{distribution.version}"
    info = f"{stem}.dist-info"

    files = _read_tree(PACKAGE, "pyweb_tensor")
    if not (PACKAGE / "js_bridge").is_dir():  # An editable install: the bridge lies beside it.
        files |= _read_tree(PACKAGE.parent / "js_bridge", "pyweb_tensor/js_bridge")
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        files[f"{info}/{name}"] = (distribution.read_text(name) or "").encode()
    files[f"{info}/WHEEL"] = WHEEL_FILE.encode()
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()

    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in files.items():
            # A bare ZipInfo has a fixed date, so the same code gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return path


def _read_tree(folder: Path, prefix: str) -> dict[str, bytes]:
    return {
        f"{prefix}/{path.relative_to(folder).as_posix()}": path.read_bytes()
        for path in sorted(folder.rglob("*"))
        if path.is_file() and path.parent.name != "__pycache__"
    }


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
