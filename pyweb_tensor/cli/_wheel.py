"""The wheels that a program runs with in Pyodide. NumPy's and this package's carry bytecode.

Python compiles a module each time that a page imports it, unless the wheel has its bytecode. The
sources stay beside that, for tracebacks and `inspect`.
"""

import base64
import hashlib
import importlib.metadata
import re
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from playwright._impl._driver import compute_driver_executable

from pyweb_tensor.cli._errors import ToolError
from pyweb_tensor.cli._runtime import (
    NUMPY_VERSION,
    PYODIDE_VERSION,
    PYTHON_VERSION,
    cache_folder,
    cached,
    call,
    fetch_wheels,
    pyodide_folder,
)
from pyweb_tensor.torch._installing import VERSIONS, metadata_of

Files = dict[str, bytes]
"""The contents of a wheel, by path."""

PACKAGE = Path(__file__).parent.parent
PYTHON_DIGITS = PYTHON_VERSION.replace(".", "")
WHEEL_TAG = f"cp{PYTHON_DIGITS}-none-any"
WHEEL_FILE = (
    f"Wheel-Version: 1.0\nGenerator: pyweb-tensor\nRoot-Is-Purelib: true\nTag: {WHEEL_TAG}\n"
)
# Pyodide has no PyTorch, so there the wheel has a module of each name that `install` answers to.
STAND_IN = """import importlib, sys

sys.modules[__name__] = importlib.import_module("pyweb_tensor." + __name__)
importlib.import_module("pyweb_tensor.torch").install()
"""
# Bytecode is three times as large as its source. Compiling it takes several times as long as
# downloading it, so only the parts that few programs import go without.
COMPILED = re.compile(
    r"numpy/(?!f2py/|ma/|polynomial/|testing/).*\.py"
    r"|pyweb_tensor/(?!cli/|blas/|torchvision/|torch/(fx|distributions)|_src/kernel_lang/).*\.py"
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
    wheels = [*fetched, compiled_numpy(), compiled_package(scratch), *files]
    return {wheel.name.split("-")[0].lower(): wheel for wheel in wheels}


def compiled_package(folder: Path) -> Path:
    """Packs the installed package into a wheel in `folder`, with no checkout or build tool."""
    distribution = importlib.metadata.distribution("pyweb-tensor")
    stem = f"pyweb_tensor-{distribution.version}"
    files = _read_tree(PACKAGE, "pyweb_tensor")
    if not (PACKAGE / "js_bridge").is_dir():  # An editable install: the bridge lies beside it.
        files |= _read_tree(PACKAGE.parent / "js_bridge", "pyweb_tensor/js_bridge")
    for name, version in VERSIONS.items():
        files[f"{name}.py"] = STAND_IN.encode()
        files[f"{name}-{version}.egg-info"] = metadata_of(name).encode()
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        files[f"{stem}.dist-info/{name}"] = (distribution.read_text(name) or "").encode()
    files[f"{stem}.dist-info/WHEEL"] = WHEEL_FILE.encode()
    wheel = folder / f"{stem}-{WHEEL_TAG}.whl"
    _write_wheel(wheel, files | _bytecode(files))
    return wheel


def compiled_numpy() -> Path:
    """NumPy's wheel with bytecode, and without its own tests, as in Pyodide's distribution."""
    (plain,) = pyodide_folder().glob("numpy-*.whl")

    def fill(folder: Path) -> None:
        with zipfile.ZipFile(plain) as archive:
            names = [name for name in archive.namelist() if "/tests/" not in name]
            files = {name: archive.read(name) for name in names if not name.endswith("/")}
        _write_wheel(folder / plain.name, files | _bytecode(files))

    name = f"compiled-numpy-{NUMPY_VERSION}-pyodide-{PYODIDE_VERSION}"
    return cached(name, "Compiling NumPy", fill) / plain.name


def _read_tree(folder: Path, prefix: str) -> Files:
    return {
        f"{prefix}/{path.relative_to(folder).as_posix()}": path.read_bytes()
        for path in sorted(folder.rglob("*"))
        if path.is_file() and path.parent.name != "__pycache__"
    }


def _bytecode(files: Files) -> Files:
    """The `__pycache__` files of the modules among `files`. Each source is compiled only once."""
    cache = cache_folder() / f"bytecode-{PYODIDE_VERSION}"
    entries = {
        name: cache / f"{hashlib.sha256(source).hexdigest()}.pyc"
        for name, source in files.items()
        if COMPILED.fullmatch(name)
    }
    if missing := {entry: files[name] for name, entry in entries.items() if not entry.exists()}:
        _compile(missing, cache)
    return {
        _pyc_name(name): entry.read_bytes() for name, entry in entries.items() if entry.exists()
    }


def _pyc_name(source: str) -> str:
    path = PurePosixPath(source)
    return f"{path.parent}/__pycache__/{path.stem}.cpython-{PYTHON_DIGITS}.pyc"


def _compile(sources: dict[Path, bytes], cache: Path) -> None:
    """Fills entries of the cache. Bytecode is tied to one Python, so Pyodide itself makes it."""
    node, _ = compute_driver_executable()  # Playwright comes with Node.js.
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        for entry, source in sources.items():
            Path(scratch, f"{entry.stem}.py").write_bytes(source)
        script = Path(__file__).with_name("_compile.mjs")
        call([node, script, pyodide_folder(), scratch], "Pyodide could not compile the modules")
        for compiled in Path(scratch).glob("*.pyc"):
            compiled.replace(cache / compiled.name)


def _write_wheel(path: Path, files: Files) -> None:
    """Writes `files` with a new RECORD."""
    record = "{}-{}.dist-info/RECORD".format(*path.name.split("-"))
    lines = [
        f"{name},sha256={_digest(data)},{len(data)}\n"
        for name, data in files.items()
        if name != record
    ]
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (files | {record: "".join([*lines, f"{record},,\n"]).encode()}).items():
            # A bare ZipInfo has a fixed date, so the same code gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
