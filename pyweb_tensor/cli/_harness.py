"""Runs a Python script in Pyodide in headless Chromium, as if it ran in this process."""

import contextlib
import math
import os
import secrets
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from playwright.sync_api import Error as PlaywrightError, Page

from pyweb_tensor.cli._chromium import choose_adapter, launch
from pyweb_tensor.cli._errors import ToolError
from pyweb_tensor.cli._runtime import pyodide_folder
from pyweb_tensor.cli._server import serve
from pyweb_tensor.cli._shared_files import SharedFiles, SharedFilesHandler, guest_path
from pyweb_tensor.cli._wheel import gather_wheels

WEB = Path(__file__).with_name("web")
GUEST = Path(__file__).with_name("_guest")
PASSED_VARIABLES = (
    "CI",
    "NO_COLOR",
    "FORCE_COLOR",
    "PYWEB_TENSOR_DEVICE",
    "PYWEB_TENSOR_THREADS",
    "PYTEST_ADDOPTS",
    "HF_ENDPOINT",
)
# Exit codes, as the `timeout` command and shells have them.
TIMED_OUT = 124
INTERRUPTED = 130


def run_in_browser(
    script: Path,
    args: Sequence[str] = (),
    *,
    packages: Sequence[str] = (),
    folders: Sequence[Path] = (),
    adapter: str | None = None,
    jspi: bool = True,
    timeout: float | None = None,
) -> int:
    """Runs `script`, streams its output, and returns its exit code.

    The script sees its own folder, the working folder and `folders` at their usual paths, and
    works on the real files there.
    """
    script, adapter = script.resolve(), choose_adapter(adapter)
    if guest_path(script.parent) == "/":
        raise ToolError(f"{script} lies in the root of the file system. Move it into a folder.")
    # The secret keeps other pages, and other users of this machine, away from the shared folders.
    base = f"/{secrets.token_urlsafe(16)}"
    files = SharedFiles([script.parent, Path.cwd(), *folders])
    with tempfile.TemporaryDirectory() as scratch:
        wheels = gather_wheels(packages, Path(scratch))
        mounts = {
            f"{base}/web/": WEB,
            f"{base}/guest/": GUEST,
            f"{base}/pyodide/": pyodide_folder(),
            **{f"{base}/wheels/{name}/": wheel for name, wheel in wheels.items()},
        }
        job = {
            "script": guest_path(script),
            "args": list(args),
            "workingFolder": guest_path(Path.cwd()),
            "folders": files.guest_folders(),
            "wheels": [f"../wheels/{name}" for name in wheels],
            "env": _environment(adapter),
            "terminal": sys.stdout.isatty(),
            "jspi": jspi,
        }
        handler = partial(SharedFilesHandler, files=files, address=f"{base}/files")
        with (
            _deferred_interrupt() as interrupted,
            contextlib.closing(files),
            serve(mounts, handler=handler) as origin,
            launch(adapter) as browser,
        ):
            if sys.platform != "win32":
                # Playwright's driver inherits stderr and makes it non-blocking, so that a slow
                # reader would lose output.
                os.set_blocking(2, True)
            try:
                page = browser.new_page()
                page.goto(f"{origin}{base}/web/blank.html")
                return _follow(page, job, timeout, interrupted)
            except PlaywrightError as error:
                raise ToolError(f"the browser stopped: {error.message}") from error


def _follow(page: Page, job: dict[str, Any], timeout: float | None, interrupted: Event) -> int:
    """Starts the job, and relays its events until it ends."""
    run = page.evaluate_handle("async (job) => (await import('./run.js')).start(job)", job)
    deadline = math.inf
    while time.monotonic() < deadline:
        if interrupted.is_set():
            return INTERRUPTED
        for event in run.evaluate("(nextEvents) => nextEvents()"):
            match event:
                case {"type": "started"} if timeout is not None:
                    deadline = time.monotonic() + timeout
                case {"type": "stdout" | "stderr" as name, "bytes": data}:
                    stream = sys.stdout if name == "stdout" else sys.stderr
                    stream.buffer.write(bytes(data))
                    stream.flush()
                case {"type": "exit", "code": code}:
                    return int(code)
                case {"type": "failed", "message": message}:
                    raise ToolError(message)
    print(f"Stopped after the time limit of {timeout:g} s.", file=sys.stderr)
    return TIMED_OUT


@contextlib.contextmanager
def _deferred_interrupt() -> Iterator[Event]:
    """Turns Ctrl+C into a flag, as an exception inside Playwright breaks its connection."""
    interrupted = Event()
    previous = signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous)


def _environment(adapter: str) -> dict[str, str]:
    passed = {name: os.environ[name] for name in PASSED_VARIABLES if name in os.environ}
    if adapter == "software" and not passed.get("PYWEB_TENSOR_DEVICE"):
        passed["PYWEB_TENSOR_DEVICE"] = "webgpu"  # Left to choose, it would pass this one over.
    return passed | {"COLUMNS": str(shutil.get_terminal_size().columns)}
