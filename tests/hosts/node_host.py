"""Runs pytest in Node with Dawn, from node_modules and build/runtime: node_host.py PYTEST_ARGS"""

import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from pyweb_tensor.cli._browser import find_chromium

ROOT = Path(__file__).resolve().parents[2]
RUNTIME = ROOT / "build" / "runtime"


def dawn_library():
    architecture = "arm64" if platform.machine() == "aarch64" else "x64"
    build = "darwin-universal" if sys.platform == "darwin" else f"linux-{architecture}"
    return ROOT / "node_modules" / "webgpu" / "dist" / build / "dawn.node"


def swiftshader_drivers():
    """Dawn refuses Mesa's software driver, but takes the one that comes with Chromium."""
    with sync_playwright() as playwright:
        browser = Path(find_chromium(playwright)).resolve()
    folders = [browser.parent, browser.parents[1] / "lib" / browser.name]
    return [path for folder in folders for path in folder.glob("vk_swiftshader_icd.json")]


def run_pytest(args, **options):
    command = [ROOT / "node_modules" / ".bin" / "node", Path(__file__).with_name("run_in_node.mjs")]
    command += ["--dawn", dawn_library(), "--pyodide", RUNTIME / "pyodide"]
    for folder in (RUNTIME, RUNTIME / "pyodide", RUNTIME / "wheels"):
        command += ["--wheel", folder]
    with tempfile.TemporaryDirectory() as scratch:
        drivers = os.pathsep.join(map(str, swiftshader_drivers()))
        env = {"XDG_RUNTIME_DIR": scratch, "VK_ADD_DRIVER_FILES": drivers, **os.environ}
        return subprocess.run([*command, "--", *args], env=env, **options)


if __name__ == "__main__":
    sys.exit(run_pytest(sys.argv[1:]).returncode)
