"""Builds the site once, serves it from a sub-path, and opens its pages in headless Chromium."""

import contextlib
from urllib.parse import urlsplit

import pytest

from pyweb_tensor.cli.chromium import launch
from pyweb_tensor.cli.server import serve
from tests.pages.driving import TIMEOUT, build_site, watch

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


@pytest.fixture(scope="module")
def visit(chromium, site_url):
    """Opens a page. Leaving it fails on any outside request, missing file or uncaught error.

    `in_worker` is JavaScript that runs in the page's Python worker before anything else. The
    page is told to use `device`, since left to choose it would pass over a software adapter.
    Files may be missing whose addresses contain `optional`.
    """

    @contextlib.contextmanager
    def open_page(path, *, base=site_url, in_worker="", device="webgpu", optional=None, **options):
        def prefix_worker(route):
            response = route.fetch()
            route.fulfill(response=response, body=f"{in_worker};\n{response.text()}")

        with chromium.new_context(base_url=base, **options) as context:
            context.set_default_timeout(TIMEOUT)
            problems = watch(context, base, optional)
            if in_worker:
                context.route("**/{shared/worker,comlink.worker*}.js", prefix_worker)
            page = context.new_page()
            address = urlsplit(path)
            query = "&".join(filter(None, [address.query, device and f"device={device}"]))
            page.goto(address._replace(query=query).geturl())
            yield page
            assert problems == []

    return open_page
