"""The steps of site/build.py, one module for each part of the site."""

import subprocess
from pathlib import Path

from pyweb_tensor.cli._errors import ToolError

ROOT = Path(__file__).resolve().parents[2]
SITE = ROOT / "site"
NODE_MODULES = ROOT / "node_modules"


def run(*command: str | Path, cwd: Path = ROOT) -> None:
    """Run a build tool, showing its output only if it fails."""
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if result.returncode:
        raise ToolError(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
