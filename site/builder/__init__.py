"""The steps of site/build.py, one module for each part of the site."""

from pathlib import Path

from pyweb_tensor.cli._runtime import call

ROOT = Path(__file__).resolve().parents[2]
SITE = ROOT / "site"
NODE_MODULES = ROOT / "node_modules"


def run(*command: str | Path, cwd: Path = ROOT) -> None:
    """Run a build tool, showing its output only if it fails."""
    call(command, f"{' '.join(map(str, command))} failed", cwd)
