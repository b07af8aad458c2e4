"""The hosts that scenarios run on. Each is started once, when a test first needs it."""

import asyncio
import contextlib
import functools
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest
import scenarios
from desktop_probe import DesktopProbe
from hatchling.builders.wheel import WheelBuilder

from pyweb_tensor.cli._browser import find_chromium, launch
from pyweb_tensor.cli._runtime import fetch_wheels, pyodide_folder
from pyweb_tensor.cli._server import ISOLATION, StaticHandler, serve

HERE = Path(__file__).parent
STRICT_POLICY = {
    "Content-Security-Policy": "default-src 'self' data:; script-src 'self' 'wasm-unsafe-eval'"
}
INSECURE_NAME = "insecure.test"
# Chromium would otherwise deny WebGPU to a site for a while after a crash.
FLAGS = ["--disable-domain-blocking-for-3d-apis", "--no-proxy-server"]
TIME_LIMIT_MS = 120_000
RUNNING = contextlib.ExitStack()


class InsecureHandler(StaticHandler):
    """Serves the one name that the browser is told to find on loopback."""

    def parse_request(self):
        parsed = SimpleHTTPRequestHandler.parse_request(self)
        return parsed and self.headers["Host"].partition(":")[0] == INSECURE_NAME


class FilesHandler(StaticHandler):
    """Scenarios PUT files under /folders/. The download of one named `*.cut` breaks off."""

    def do_PUT(self):
        path = Path(self.translate_path(self.path))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()

    def copyfile(self, source, destination):
        destination.write(source.read(100 if self.path.endswith(".cut") else -1))


class Page:
    def __init__(self, browser, origin, archives, *, worker=False, jspi=True, bridge=False):
        self.options = {"archives": archives, "jspi": jspi, "registerBridge": bridge}
        self.page = browser.new_page()
        self.page.on("console", self.obey)
        self.page.goto(f"{origin}/index.html")
        self.send = self.page.evaluate_handle(
            """async (inWorker) => {
                if (!inWorker) return (await import("/python.js")).run;
                const worker = new Worker("/worker.js", { type: "module" });
                return (request) => worker.postMessage(request);
            }""",
            worker,
        )

    def obey(self, message):
        if message.text == "crash the GPU process":
            self.page.context.browser.new_browser_cdp_session().send("Browser.crashGpuProcess")
        elif message.text.startswith("set the quota to "):
            quota = {"origin": self.page.url.removesuffix("/index.html")}
            quota["quotaSize"] = int(message.text.split()[-1])
            self.session = self.page.context.new_cdp_session(self.page)
            self.session.send("Storage.overrideQuotaForOrigin", quota)

    def run(self, module, name):
        request = {"options": self.options, "module": module, "name": name}
        with self.page.expect_console_message(
            lambda message: message.text.startswith("outcome:"), timeout=TIME_LIMIT_MS
        ) as outcome:
            self.send.evaluate("(send, request) => { setTimeout(send, 0, request); }", request)
        return outcome.value.text.removeprefix("outcome:")


class Desktop:
    def run(self, module, name):
        # Playwright has this thread's event loop.
        with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as thread:
            patch.setenv("PYWEB_TENSOR_CACHE", RUNNING.enter_context(TemporaryDirectory()))
            scenario = scenarios.run_by_name(module, name, DesktopProbe(patch))
            return thread.submit(asyncio.run, scenario).result()


def pack_archives(folder):
    """Puts the built wheel, NumPy, pytest and these tests in `folder`; returns their URLs."""
    (wheel,) = WheelBuilder(str(HERE.parents[1])).build(
        directory=str(folder), versions=["standard"]
    )
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    with zipfile.ZipFile(folder / "tests.whl", "w") as archive:
        for path in HERE.glob("*.py"):
            archive.write(path, path.name)
    for path in [*fetch_wheels(["pytest~=9.2"]), *pyodide_folder().glob("numpy-*.whl")]:
        (folder / path.name).write_bytes(path.read_bytes())
    return [f"/wheel/{path.name}" for path in folder.glob("*.whl")]


@pytest.fixture(scope="session")
def hosts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    mounts = {"/": HERE / "web", "/pyodide/": pyodide_folder(), "/wheel/": folder}
    mounts["/folders/"] = tmp_path_factory.mktemp("files")
    archives = pack_archives(folder)
    with RUNNING as stack:
        rule = f"--host-resolver-rules=MAP {INSECURE_NAME} 127.0.0.1"
        browser = stack.enter_context(launch(args=[rule, *FLAGS]))

        def origin(**options):
            return stack.enter_context(serve(mounts, **{"handler": FilesHandler} | options))

        def without_gpu():
            path = find_chromium(SimpleNamespace(chromium=browser.browser_type))
            flags = ["--disable-gpu", "--disable-software-rasterizer"]
            return stack.enter_context(
                browser.browser_type.launch(executable_path=path, args=flags)
            )

        starters = {
            "main-jspi": lambda: Page(browser, origin(), archives),
            "worker-canvas": lambda: Page(browser, origin(), archives, worker=True, jspi=False),
            "strict-canvas": lambda: Page(
                browser, origin(headers=STRICT_POLICY), archives, jspi=False, bridge=True
            ),
            "isolated-main": lambda: Page(browser, origin(headers=ISOLATION), archives, jspi=False),
            "isolated-worker": lambda: Page(
                browser, origin(headers=ISOLATION), archives, worker=True
            ),
            "isolated-strict": lambda: Page(
                browser, origin(headers=ISOLATION | STRICT_POLICY), archives, bridge=True
            ),
            "insecure": lambda: Page(
                browser,
                origin(handler=InsecureHandler).replace("127.0.0.1", INSECURE_NAME),
                archives,
            ),
            "no-adapter": lambda: Page(without_gpu(), origin(), archives),
            "desktop": Desktop,
        }
        yield functools.cache(lambda name: starters[name]())


def pytest_runtest_teardown(nextitem):
    """A thread can have only one Playwright, and the tests of other folders start their own."""
    if nextitem and nextitem.path.parent != HERE:
        RUNNING.close()


@pytest.fixture
def host(hosts, request):
    return hosts(request.param)
