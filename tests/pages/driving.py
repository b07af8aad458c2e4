"""What the tests of several pages do alike."""

import subprocess
import sys
from pathlib import Path
from urllib.parse import urljoin

import numpy as np
from playwright.sync_api import expect

ROOT = Path(__file__).parents[2]
TIMEOUT = 120_000
NO_WEBGPU = "delete WorkerNavigator.prototype.gpu"
AS_IF_HARDWARE = (
    "Object.defineProperty(GPUAdapterInfo.prototype, 'isFallbackAdapter', {value: false})"
)
NO_JSPI = "delete WebAssembly.Suspending"

expect.set_options(timeout=TIMEOUT)

READ_PIXELS = """async (source) => {
    await source.decode?.();
    const width = source.naturalWidth ?? source.width;
    const height = source.naturalHeight ?? source.height;
    const context = new OffscreenCanvas(width, height).getContext("2d");
    context.drawImage(source, 0, 0);
    return [height, width, new Uint8Array(context.getImageData(0, 0, width, height).data).toHex()];
}"""

FINISH_TRANSITIONS = """async () => {
    do await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
    while (document.getAnimations().length > 0);
}"""


def build_site(*arguments):
    command = [sys.executable, ROOT / "site/build.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def watch(context, base, optional=None):
    """A list that gathers whatever a self-contained, working page would not do."""
    problems = []
    heartbeat = urljoin(base, "/api/service-worker-heartbeat")  # JupyterLite's, to its own worker.

    def on_request(request):
        if not request.url.startswith((base, heartbeat, "data:", "blob:")):
            problems.append(f"request outside the site: {request.url}")

    def on_response(response):
        if response.status >= 400 and not (optional and optional in response.url):
            problems.append(f"status {response.status}: {response.url}")

    context.on("request", on_request)
    context.on("response", on_response)
    context.on("weberror", lambda error: problems.append(f"uncaught: {error.error}"))
    return problems


def settle(page):
    """Wait until the page's Python has nothing left to do."""
    expect(page.locator("#result")).to_have_attribute("aria-busy", "false")


def started(page, kind="webgpu"):
    """Wait for a page's first result, which must come from a device of this kind."""
    status = page.locator("#status[data-state]:not([data-state=loading])")
    assert status.get_attribute("data-state") == kind, status.inner_text()
    settle(page)
    problem = page.text_content("#problem")
    assert not problem, problem
    return page


def pixels(locator):
    """The (H, W, 3) colours that a canvas or img shows."""
    height, width, data = locator.evaluate(READ_PIXELS)
    rgba = np.frombuffer(bytes.fromhex(data), np.uint8).reshape(height, width, 4)
    return rgba[..., :3].astype(int)


def assert_shows(locator, expected, tolerance=1):
    """`expected` holds colours from 0 to 1. A worker's drawing takes some frames to appear."""
    expected = np.clip(expected, 0, 1) * 255
    for _ in range(50):
        shown = pixels(locator)
        if shown.shape == expected.shape and abs(shown - expected).max() <= tolerance:
            return
        locator.page.wait_for_timeout(100)
    np.testing.assert_allclose(shown, expected, atol=tolerance)


def assert_accessible(page):
    """On a phone, in light and dark: nothing overflows, and axe finds no WCAG A or AA fault."""
    desktop = page.viewport_size
    page.set_viewport_size({"width": 360, "height": 740})
    page.add_script_tag(path=ROOT / "node_modules/axe-core/axe.min.js")
    backgrounds = set()
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        page.evaluate(FINISH_TRANSITIONS)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, "wider than a phone"
        report = page.evaluate("axe.run({runOnly: ['wcag2a', 'wcag2aa'], preload: false})")
        faults = [
            (rule["id"], node["html"]) for rule in report["violations"] for node in rule["nodes"]
        ]
        assert not faults, faults
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    page.set_viewport_size(desktop)
