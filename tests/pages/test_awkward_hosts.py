"""The site on a host that has no type for .wasm or .mjs, compresses, and never says 404."""

import pytest
from playwright.sync_api import expect

from tests.hosts.awkward_host import serve_awkwardly
from tests.pages.driving import started


def test_an_example_runs(visit, site_folder):
    with (
        serve_awkwardly({"/": site_folder}) as origin,
        visit("examples/matrix-multiply.html", base=f"{origin}/", device="wasm") as page,
    ):
        assert "Results agree" in started(page, "wasm").inner_text("#result")


@pytest.mark.slow
@pytest.mark.parametrize("status", [200, 403])
def test_a_notebook_runs(visit, site_folder, status):
    with (
        serve_awkwardly({"/": site_folder}, status) as origin,
        visit("lite/repl/index.html?kernel=python&code=print(6*7)", base=f"{origin}/") as page,
    ):
        expect(page.locator(".jp-OutputArea-output")).to_have_text("42")


@pytest.mark.parametrize("status", [200, 403])
def test_a_missing_file_is_named(chromium, site_folder, tmp_path, status):
    name = "runtime/pyodide/pyodide.asm.wasm"
    mounts = {"/": site_folder, f"/{name}/": tmp_path / "absent"}
    with serve_awkwardly(mounts, status) as origin, chromium.new_page() as page:
        page.goto(f"{origin}/examples/vector-add.html")
        expect(page.locator("#status")).to_contain_text(f"Cannot load {origin}/{name}")
