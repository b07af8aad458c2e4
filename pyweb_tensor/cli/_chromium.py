"""Finds Chromium and starts it, headless, with WebGPU switched on."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from playwright.sync_api import Browser, Error as PlaywrightError, Playwright, sync_playwright

from pyweb_tensor.cli._errors import ToolError
from pyweb_tensor.cli._server import serve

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
    with serve({"/": Path(__file__).with_name("web")}) as origin, browser.new_page() as page:
        page.goto(f"{origin}/blank.html")
        return bool(page.evaluate(HAS_HARDWARE_ADAPTER))
