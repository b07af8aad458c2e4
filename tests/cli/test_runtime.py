"""Fetching wheels, and Pyodide from a mirror, which is the same code as fetching from the CDN."""

import json
import os
import shutil
import stat
import zipfile

import pytest

from pyweb_tensor.cli._errors import ToolError
from pyweb_tensor.cli._runtime import (
    LOCK_FILE,
    PYODIDE_HASHES,
    PYODIDE_VERSION,
    fetch_wheels,
    pyodide_folder,
)
from pyweb_tensor.cli._server import serve


def test_a_failed_fetch_leaves_nothing_and_a_good_one_is_kept(tmp_path, monkeypatch):
    original = pyodide_folder()
    monkeypatch.setenv("PYWEB_TENSOR_CACHE", str(tmp_path))
    with serve({"/good/": original}) as origin:
        monkeypatch.setenv("PYWEB_TENSOR_PYODIDE_URL", f"{origin}/wrong")
        with pytest.raises(ToolError, match=r"wrong/pyodide\.mjs.*404.*PYWEB_TENSOR_PYODIDE_URL"):
            pyodide_folder()
        assert list(tmp_path.iterdir()) == []

        monkeypatch.setenv("PYWEB_TENSOR_PYODIDE_URL", f"{origin}/good")
        fetched = pyodide_folder()
        monkeypatch.setenv("PYWEB_TENSOR_PYODIDE_URL", f"{origin}/wrong")
        assert pyodide_folder() == fetched

    assert fetched.parent == tmp_path
    for name in PYODIDE_HASHES:
        assert (fetched / name).read_bytes() == (original / name).read_bytes()
        assert (fetched / name).stat().st_mode & stat.S_IROTH  # A web server has to read its copy.
    packages = json.loads((fetched / LOCK_FILE).read_bytes())["packages"]
    assert [package["file_name"] for package in packages.values()] == [
        wheel.name for wheel in fetched.glob("*.whl")
    ]


@pytest.mark.parametrize("source", ["mirror", "npm"])
def test_a_file_with_another_hash_is_refused(source, tmp_path, monkeypatch, write_files):
    package = write_files(tmp_path / "package", {"pyodide.mjs": "export {};"})
    packed = shutil.make_archive(str(tmp_path / "packed"), "gztar", tmp_path, "package")
    npm = f"#!/bin/sh\ncp {packed} pyodide-{PYODIDE_VERSION}.tgz"
    (write_files(tmp_path / "bin", {"npm": npm}) / "npm").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("PYWEB_TENSOR_CACHE", str(tmp_path / "cache"))
    with serve({"/": package}) as origin:
        monkeypatch.setenv("PYWEB_TENSOR_PYODIDE_URL", origin if source == "mirror" else "")
        with pytest.raises(ToolError, match=rf"pyodide\.mjs.*{PYODIDE_HASHES['pyodide.mjs']}"):
            pyodide_folder()
    assert list((tmp_path / "cache").iterdir()) == []


def write_wheel(folder, name, requirements=()):
    lines = ["Metadata-Version: 2.1", f"Name: {name}", "Version: 1"]
    lines += [f"Requires-Dist: {requirement}" for requirement in requirements]
    with zipfile.ZipFile(folder / f"{name}-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}-1.dist-info/METADATA", "\n".join(lines))
        wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any")


def test_dependency_markers_are_evaluated_for_pyodide(tmp_path, monkeypatch):
    markers = {
        "browser": "sys_platform == 'emscripten' and platform_machine == 'wasm32'",
        "recent": "python_version >= '3.14'",
        "desktop": "platform_system != 'Emscripten'",
        "backport": "python_full_version < '3.14'",
    }
    write_wheel(tmp_path, "top", [f"{name}; {marker}" for name, marker in markers.items()])
    for name in markers:
        write_wheel(tmp_path, name)
    monkeypatch.setenv("PIP_FIND_LINKS", f"{tmp_path} {pyodide_folder()}")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PYWEB_TENSOR_CACHE", str(tmp_path / "cache"))
    names = [wheel.name.split("-")[0] for wheel in fetch_wheels(["top"])]
    assert names == ["browser", "recent", "top"]
