"""What a visitor sees while Python loads, and when it or WebGPU is missing."""

import pytest
from playwright.sync_api import expect

from tests.pages.driving import NO_WEBGPU, TIMEOUT, started


@pytest.mark.parametrize(
    ("example", "result"),
    [
        pytest.param("vector-add", "1,000,000 of 1,000,000", marks=pytest.mark.slow),
        ("matrix-multiply", "Results agree"),
        pytest.param("image-filter", "edges: 720", marks=pytest.mark.slow),
    ],
)
def test_without_webgpu_an_example_says_so_and_runs_on_wasm(visit, example, result):
    with visit(f"examples/{example}.html", in_worker=NO_WEBGPU, device="") as page:
        started(page, "wasm")
        assert "WebAssembly" in page.inner_text("#status")
        assert "navigator.gpu" in page.inner_text("#status small")
        assert result in page.inner_text("#result")


def test_progress_is_shown_and_a_failed_download_is_reported(chromium, site_url):
    with chromium.new_context() as context:
        context.set_default_timeout(TIMEOUT)
        held = []
        context.route("**/wheels/*.whl", lambda route: held.append(route))
        page = context.new_page()
        with context.expect_event("request", lambda request: "/wheels/" in request.url):
            page.goto(f"{site_url}examples/vector-add.html")

        expect(page.locator("#status")).to_contain_text("Loading NumPy and pyweb_tensor")
        assert 0 < page.locator("progress").evaluate("bar => bar.value") < 1
        assert page.get_by_label("Vector a").is_disabled()
        assert "async def add" in page.inner_text("#python")

        held[0].abort()
        expect(page.locator("#status")).to_contain_text("Python did not load")
