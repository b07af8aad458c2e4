"""Fills a folder with all that the Pyodide hosts need offline: fill_runtime.py FOLDER

pyodide/            Pyodide and NumPy
wheels/             pytest, hypothesis and their dependencies
pyweb_tensor-*.whl  the project, as `pip wheel` builds it
"""

import shutil
import sys
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from pyweb_tensor.cli._runtime import fetch_wheels, pyodide_folder

ROOT = Path(__file__).resolve().parents[2]
TEST_REQUIREMENTS = ["pytest~=9.2", "hypothesis~=6.177"]


def fill(folder):
    shutil.copytree(pyodide_folder(), folder / "pyodide", dirs_exist_ok=True)
    (folder / "wheels").mkdir(exist_ok=True)
    for stale in [*folder.glob("*.whl"), *folder.glob("wheels/*.whl")]:
        stale.unlink()
    for wheel in fetch_wheels(TEST_REQUIREMENTS):
        shutil.copy(wheel, folder / "wheels")
    print(*WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"]))


if __name__ == "__main__":
    fill(Path(sys.argv[1]))
