"""The command line on macOS and Windows, as far as another system can imitate them."""

import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import pyweb_tensor as pw
from pyweb_tensor.cli import _browser as chromium


@pytest.mark.parametrize(
    ("platform", "variable", "program"),
    [
        ("darwin", "HOME", "Applications/Google Chrome.app/Contents/MacOS/Google Chrome"),
        ("darwin", "HOME", "Applications/Microsoft Edge.app/Contents/MacOS/Microsoft Edge"),
        ("win32", "PROGRAMFILES", "Google/Chrome/Application/chrome.exe"),
        ("win32", "LOCALAPPDATA", "Google/Chrome/Application/chrome.exe"),
        ("win32", "PROGRAMFILES(X86)", "Microsoft/Edge/Application/msedge.exe"),
    ],
)
def test_an_installed_browser_is_found(
    monkeypatch, tmp_path, write_files, platform, variable, program
):
    (write_files(tmp_path, {program: ""}) / program).chmod(0o755)
    monkeypatch.delenv("PYWEB_TENSOR_BROWSER", raising=False)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.setattr(
        chromium, "sys", SimpleNamespace(platform=platform, executable=sys.executable)
    )
    playwright = SimpleNamespace(chromium=SimpleNamespace(executable_path="absent"))
    assert chromium.find_chromium(playwright) == str(tmp_path / program)


def test_redirected_output_is_utf8_under_a_windows_code_page(cli, tmp_path):
    pw.save({"вес": np.ones(1)}, tmp_path / "w.safetensors")
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONIOENCODING": "cp1252"}}
    assert "вес" in cli("info", "w.safetensors", **options).stdout
    assert "重み" in cli("info", "./重み.safetensors", **options).stderr
