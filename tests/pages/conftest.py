"""Builds the site once, serves it from a sub-path, and opens its pages in headless Chromium."""

import contextlib
from urllib.parse import urlsplit

import pytest

from pyweb_tensor.cli._browser import launch
from pyweb_tensor.cli._server import serve
from tests.pages.driving import AS_IF_HARDWARE, TIMEOUT, build_site, watch

SUB_PATH = "/some/sub-path/"


@pytest.fixture(scope="session")
def site_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    result = build_site("--out", folder)
    assert result.returncode == 0, result.stderr
    return folder


@pytest.fixture(scope="session")
def site_url(site_folder):
    with serve({SUB_PATH: site_folder}) as origin:
        yield origin + SUB_PATH


@pytest.fixture(scope="module")
def chromium():
    """A browser that can reach loopback only."""
    with launch(args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]) as browser:
        yield browser


@contextlib.contextmanager
def prefixed(script, code):
    """JupyterLite's service worker stands in the way of a route, so its file is changed."""
    original = script.read_bytes()
    script.write_bytes(f"{{{code}}};\n".encode() + original)
    try:
        yield
    finally:
        script.write_bytes(original)


@pytest.fixture(scope="module")
def visit(chromium, site_folder, site_url):
    """Opens a page. Leaving it fails on any outside request, missing file or uncaught error.

    `in_worker` is JavaScript that runs in the page's Python worker before anything else. The
    page is told to use `device`, since left to choose it would pass over a software adapter.
    Files may be missing whose addresses contain `optional`.
    """

    (kernel,) = site_folder.glob("lite/**/comlink.worker.*.js")

    @contextlib.contextmanager
    def open_page(path, *, base=site_url, in_worker="", device="webgpu", optional=None, **options):
        def prefix_worker(route):
            response = route.fetch()
            route.fulfill(response=response, body=f"{in_worker};\n{response.text()}")

        is_lite = path.startswith("lite/")
        with (
            prefixed(kernel, in_worker or AS_IF_HARDWARE) if is_lite else contextlib.nullcontext(),
            chromium.new_context(base_url=base, **options) as context,
        ):
            context.set_default_timeout(TIMEOUT)
            problems = watch(context, base, optional)
            if in_worker and not is_lite:
                context.route("**/shared/worker.js", prefix_worker)
            page = context.new_page()
            address, device = urlsplit(path), "" if is_lite else device
            query = "&".join(filter(None, [address.query, device and f"device={device}"]))
            page.goto(address._replace(query=query).geturl())
            yield page
            assert problems == []

    return open_page
