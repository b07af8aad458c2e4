"""`pytest --in-browser`: moves the whole test run into Pyodide in headless Chromium.

pytest loads this module for every run, so it imports the harness only when it is asked for.
"""

import argparse
import sys
from pathlib import Path

import pytest

from pyweb_tensor.cli._errors import ToolError, require_cli_extra

OPTIONS = pytest.StashKey[argparse.Namespace]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("pyweb_tensor", "running tests in a browser")
    group.addoption(
        "--in-browser",
        action="store_true",
        help="run the tests in Pyodide in headless Chromium",
    )
    group.addoption(
        "--browser-with",
        action="append",
        default=[],
        metavar="PACKAGE",
        help="a pip requirement or a wheel that the tests need there (repeatable)",
    )
    group.addoption(
        "--browser-adapter",
        choices=["auto", "hardware", "software"],
        help="the WebGPU adapter (default: auto, which takes a GPU or else WebAssembly)",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    """Keeps the user's arguments and conftest files, which may import `js`, off this process."""
    options = early_config.known_args_namespace
    if options.in_browser and sys.platform != "emscripten":
        early_config.stash[OPTIONS] = options
        options.noconftest = True
        args.clear()


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if OPTIONS not in config.stash:
        return None
    options = config.stash[OPTIONS]
    if capture := config.pluginmanager.getplugin("capturemanager"):
        capture.stop_global_capturing()
    try:
        require_cli_extra()
        from pyweb_tensor.cli._browser import GUEST, run_in_browser

        paths = [Path(name.partition("::")[0]).resolve() for name in options.file_or_dir]
        test_folders = [path if path.is_dir() else path.parent for path in paths if path.exists()]
        return run_in_browser(
            GUEST / "run_pytest.py",
            config.invocation_params.args,
            packages=[f"pytest=={pytest.__version__}", *options.browser_with],
            folders=[config.rootpath, *test_folders],
            adapter=options.browser_adapter,
        )
    except ToolError as error:
        raise pytest.UsageError(str(error)) from error
