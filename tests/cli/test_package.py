"""The package as users get it: built by pip, and installed far from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from pyweb_tensor.cli import _wheel
from pyweb_tensor.cli._runtime import pyodide_folder
from pyweb_tensor.cli._wheel import compiled_package

ROOT = Path(__file__).resolve().parents[2]
MAIN_JOB = """\
import sys
import pyweb_tensor as pw

x = pw.tensor([[1.0, -2.0], [3.0, 4.0]])
print((x @ x + 1).relu().tolist(), pw.default_device().kind, sys.platform == "emscripten")
"""
ANSWER = "[[0.0, 0.0], [16.0, 11.0]]"


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository with the working tree's sources, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    for name in ("pyweb_tensor", "js_bridge"):
        shutil.copytree(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Sources"]):
        call("git", *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built with no Node, nor any other program, on PATH."""
    folder = tmp_path_factory.mktemp("wheel")
    pip_wheel = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation"]
    call(*pip_wheel, "--wheel-dir", folder, repository, env=os.environ | {"PATH": str(folder)})
    return next(folder.glob("*.whl"))


def package_files(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist() if "dist-info" not in name}


def test_the_wheel_is_pure(wheel):
    assert wheel.name.endswith("-py3-none-any.whl")


def test_the_wheel_holds_the_bridge_the_shaders_and_the_types(wheel):
    bridge = [f"pyweb_tensor/js_bridge/{path.name}" for path in ROOT.glob("js_bridge/*.js")]
    shaders = [path.relative_to(ROOT).as_posix() for path in ROOT.glob("pyweb_tensor/**/*.wgsl")]
    assert bridge and shaders
    types = ["pyweb_tensor/py.typed", "pyweb_tensor/__init__.pyi"]
    assert {*bridge, *shaders, *types} <= set(package_files(wheel))


def test_run_and_export_use_the_files_of_the_wheel_and_their_bytecode(wheel, tmp_path):
    files = package_files(compiled_package(tmp_path))
    sources = {name: data for name, data in files.items() if not name.endswith(".pyc")}
    own = {name: sources.pop(name) for name in [*sources] if name.startswith("pyweb_tensor/")}
    assert own == package_files(wheel)
    # Only these hosts get a `torch`: the published wheel must not hide the real one.
    assert {name.split("-")[0].removesuffix(".py") for name in sources} == {"torch", "torchvision"}
    assert "pyweb_tensor/__pycache__/__init__.cpython-314.pyc" in files


def test_only_a_changed_source_is_compiled_again(tmp_path, monkeypatch, write_files):
    (tmp_path / pyodide_folder().name).symlink_to(pyodide_folder())
    monkeypatch.setenv("PYWEB_TENSOR_CACHE", str(tmp_path))
    sources = {"same.py": "a = 'kept'", "edited.py": "b = 'before'", "js_bridge/index.js": ""}
    monkeypatch.setattr(_wheel, "PACKAGE", write_files(tmp_path / "package", sources))
    compiled_package(tmp_path)
    before = {path: path.stat().st_ino for path in tmp_path.glob("bytecode-*/*")}

    write_files(tmp_path / "package", {"edited.py": "b = 'afterwards'", "broken.py": "def"})
    files = package_files(compiled_package(tmp_path))
    after = {path: path.stat().st_ino for path in tmp_path.glob("bytecode-*/*")}
    assert (len(before), len(after)) == (2, 3)
    assert before.items() < after.items()
    assert b"afterwards" in files["pyweb_tensor/__pycache__/edited.cpython-314.pyc"]


@pytest.mark.slow
def test_installed_from_the_wheel_and_from_git(wheel, repository, tmp_path, assert_refused):
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    python, command = tmp_path / "venv/bin/python", tmp_path / "venv/bin/pyweb-tensor"
    pip_install = [python, "-m", "pip", "install", "--no-compile"]
    (tmp_path / "job.py").write_text(MAIN_JOB)
    unchosen = os.environ | {"PYWEB_TENSOR_DEVICE": ""}

    call(*pip_install, wheel)
    frozen = call(python, "-m", "pip", "freeze").replace("_", "-").splitlines()
    assert [line.split()[0].partition("=")[0] for line in frozen] == ["numpy", "pyweb-tensor"]
    assert call(python, "job.py", cwd=tmp_path, env=unchosen) == f"{ANSWER} cpu False"
    assert_refused(subprocess.run([command, "info"], capture_output=True, text=True), "[cli]")

    for source in (wheel.as_uri(), f"git+file://localhost{repository}"):
        call(python, "-m", "pip", "uninstall", "--yes", "pyweb-tensor")
        call(*pip_install, f"pyweb-tensor[all] @ {source}")
        assert call(python, "job.py", cwd=tmp_path) == f"{ANSWER} webgpu False"
        assert call(command, "run", "job.py", cwd=tmp_path) == f"{ANSWER} webgpu True"
