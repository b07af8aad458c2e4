"""Starts headless Chromium with WebGPU, and runs a Python script in Pyodide there."""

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

from playwright.sync_api import Browser, Error as PlaywrightError, Page, Playwright, sync_playwright

from pyweb_tensor.cli._errors import ToolError
from pyweb_tensor.cli._runtime import pyodide_folder
from pyweb_tensor.cli._server import serve
from pyweb_tensor.cli._shared_files import SharedFiles, SharedFilesHandler, guest_path
from pyweb_tensor.cli._wheel import gather_wheels

WEB = Path(__file__).with_name("_web")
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
CLEAN_UP_SECONDS = 5  # How long a script may go on after Ctrl+C.
# Python is interrupted through shared memory, which a page otherwise gets only when it is isolated.
SHARED_MEMORY_FLAG = "--enable-blink-features=SharedArrayBuffer"

BROWSER_NAMES = (
    "chromium",
    "google-chrome",
    "google-chrome-stable",
    "chromium-browser",
    "microsoft-edge",
)
MAC_APPS = ("Google Chrome", "Chromium", "Microsoft Edge")
WINDOWS_PROGRAMS = (
    "Google/Chrome/Application/chrome.exe",
    "Chromium/Application/chrome.exe",
    "Microsoft/Edge/Application/msedge.exe",
)

HARDWARE_FLAGS = ["--enable-unsafe-webgpu", "--enable-gpu"]
if sys.platform == "linux":
    HARDWARE_FLAGS += ["--enable-features=Vulkan", "--use-angle=vulkan", "--disable-vulkan-surface"]

# The compositor must be on SwiftShader too, or the first use of a WebGPU canvas loses the device.
SOFTWARE_FLAGS = [
    "--enable-unsafe-webgpu",
    "--enable-unsafe-swiftshader",
    "--enable-features=Vulkan",
    "--use-vulkan=swiftshader",
    "--use-angle=swiftshader",
    "--use-webgpu-adapter=swiftshader",
]

# With an unusable Vulkan driver the request never settles, so it gets ten seconds.
HAS_HARDWARE_ADAPTER = """async () => {
    const timeout = new Promise((resolve) => setTimeout(resolve, 10_000));
    const adapter = await Promise.race([navigator.gpu?.requestAdapter(), timeout]);
    return Boolean(adapter) && !adapter.info.isFallbackAdapter;
}"""


def installed_browsers(platform: str) -> list[str]:
    """Where installers put the browsers on macOS and Windows, which is not on PATH."""
    if platform == "darwin":
        folders = [Path("/Applications"), Path.home() / "Applications"]
        programs = [f"{app}.app/Contents/MacOS/{app}" for app in MAC_APPS]
    elif platform == "win32":
        variables = ("LOCALAPPDATA", "PROGRAMFILES", "PROGRAMFILES(X86)")
        folders = [Path(os.environ[name]) for name in variables if name in os.environ]
        programs = list(WINDOWS_PROGRAMS)
    else:
        return []
    return [str(folder / program) for program in programs for folder in folders]


def find_chromium(playwright: Playwright) -> str:
    """The browser named by PYWEB_TENSOR_BROWSER, else Playwright's own, else an installed one."""
    if chosen := os.environ.get("PYWEB_TENSOR_BROWSER"):
        candidates = [chosen]
        problem = f"PYWEB_TENSOR_BROWSER is {chosen!r}, which is not a program"
    else:
        candidates = [playwright.chromium.executable_path, *BROWSER_NAMES]
        candidates += installed_browsers(sys.platform)
        problem = "no Chromium, Chrome or Edge was found"
    for candidate in candidates:
        if path := shutil.which(candidate):
            return path
    raise ToolError(
        f"{problem}. Run `{Path(sys.executable).name} -m playwright install chromium`, "
        "or set PYWEB_TENSOR_BROWSER to the path of Chrome, Chromium or Edge."
    )


def choose_adapter(given: str | None) -> str:
    """The one given, else PYWEB_TENSOR_ADAPTER, else "auto"."""
    adapter = given or os.environ.get("PYWEB_TENSOR_ADAPTER") or "auto"
    if adapter not in ("auto", "hardware", "software"):
        raise ToolError(f"the adapter must be auto, hardware or software, not {adapter!r}.")
    return adapter


@contextlib.contextmanager
def launch(adapter: str | None = None, *, args: Sequence[str] = ()) -> Iterator[Browser]:
    """Gives a Playwright browser that has WebGPU, and closes it afterwards.

    `adapter` is "hardware", "software", or "auto" for hardware where there is some. `args` are
    further Chromium flags.
    """
    adapter = choose_adapter(adapter)
    with sync_playwright() as playwright:
        browser = _start_with_adapter(playwright, adapter, args)
        with contextlib.closing(browser):
            yield browser


def _start_with_adapter(playwright: Playwright, adapter: str, args: Sequence[str]) -> Browser:
    if adapter != "software" and _may_have_gpu():
        browser = _start(playwright, [*HARDWARE_FLAGS, *args])
        if _has_hardware_adapter(browser):
            return browser
        browser.close()
    if adapter == "hardware":
        raise ToolError(
            "Chromium found no hardware WebGPU adapter. "
            "Update the GPU driver, or choose the software adapter, which is much slower."
        )
    return _start(playwright, [*SOFTWARE_FLAGS, *args])


def _may_have_gpu() -> bool:
    """False on Linux with no GPU device file, as in most containers, which saves a start."""
    patterns = ("dri/renderD*", "nvidiactl", "dxg")
    return sys.platform != "linux" or any(any(Path("/dev").glob(name)) for name in patterns)


def _start(playwright: Playwright, flags: list[str]) -> Browser:
    path = find_chromium(playwright)
    try:
        return playwright.chromium.launch(executable_path=path, args=flags, handle_sigint=False)
    except PlaywrightError as error:
        raise ToolError(f"{path} did not start: {error.message}") from error


def _has_hardware_adapter(browser: Browser) -> bool:
    # WebGPU exists only in a secure context, which a blank tab is not.
    with serve({"/": WEB}) as origin, browser.new_page() as page:
        page.goto(f"{origin}/blank.html")
        return bool(page.evaluate(HAS_HARDWARE_ADAPTER))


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
            launch(adapter, args=[SHARED_MEMORY_FLAG]) as browser,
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
    deadline, is_started, is_stopping = math.inf, False, False
    while time.monotonic() < deadline:
        if interrupted.is_set():
            if is_stopping or not is_started:
                return INTERRUPTED
            interrupted.clear()
            run.evaluate("(run) => run.interrupt()")
            deadline, is_stopping = time.monotonic() + CLEAN_UP_SECONDS, True
        for event in run.evaluate("(run) => run.nextEvents()"):
            match event:
                case {"type": "started"}:
                    deadline, is_started = time.monotonic() + (timeout or math.inf), True
                case {"type": "stdout" | "stderr" as name, "bytes": data}:
                    stream = sys.stdout if name == "stdout" else sys.stderr
                    stream.buffer.write(bytes(data))
                    stream.flush()
                case {"type": "exit", "code": code}:
                    return int(code)
                case {"type": "failed", "message": message}:
                    raise ToolError(message)
    if is_stopping:
        print(f"Stopped {CLEAN_UP_SECONDS} s after Ctrl+C.", file=sys.stderr)
        return INTERRUPTED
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
