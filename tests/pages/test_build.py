import html
import json
import re
import subprocess
import sys
import zipfile
from urllib.parse import urlsplit

import pytest

import pyweb_tensor as pw
from pyweb_tensor.cli._server import serve
from tests.pages.driving import AS_IF_HARDWARE, ROOT, assert_accessible, build_site, started

LISTING = re.compile(r'class="language-python">(.*?)</code>', re.S)
PAGES_WITH_PYTHON = [
    path
    for path in sorted([*ROOT.glob("examples/*.html"), *ROOT.glob("site/pages/*.html")])
    if LISTING.search(path.read_text(encoding="utf-8"))
]

# People link to these, so none may go.
RELEASED_ADDRESSES = {
    "{}.html": "index simulation train race mandelbrot particles search classify generate",
    "examples/{}.html": "index vector-add matrix-multiply image-filter",
    "{}/index.html": "playground lite lite/lab lite/notebooks lite/repl",
    "lite/files/{}.ipynb": "getting-started gpu-programming numpy-programs mlp tiny-gpt",
    "manual/{}.html": "index api architecture benchmarks blas browser-support command-line "
    "concepts contributing devices differences interop kernels limits models onnx site training "
    "tuning webgl weights",
    "runtime/pyodide/{}": "pyodide.mjs",
    "wheels/pyweb_tensor-{}-py3-none-any.whl": pw.__version__,
}


def test_every_released_address_is_still_there(site_folder):
    addresses = [
        pattern.format(name)
        for pattern, names in RELEASED_ADDRESSES.items()
        for name in names.split()
    ]
    assert [address for address in addresses if not (site_folder / address).is_file()] == []


@pytest.mark.parametrize("name", ["numpy", "pyweb-tensor"])
def test_pages_and_notebooks_load_bytecode(site_folder, name):
    folder = site_folder / "runtime/pyodide"
    package = json.loads((folder / "pyodide-lock.json").read_bytes())["packages"][name]
    with zipfile.ZipFile(folder / package["file_name"]) as wheel:
        assert f"{package['imports'][0]}/__pycache__/__init__.cpython-314.pyc" in wheel.namelist()


@pytest.mark.slow
def test_the_examples_alone_work_from_the_root(visit, tmp_path):
    assert build_site("--examples-only", "--out", tmp_path).returncode == 0
    with (
        serve({"/": tmp_path}) as origin,
        visit("", base=f"{origin}/", in_worker=AS_IF_HARDWARE) as page,
    ):
        link = page.get_by_role("main").get_by_role("link", name="Vector addition")
        link.wait_for()
        assert_accessible(page)
        link.click()
        assert "1,000,000 of 1,000,000" in started(page).inner_text("#result")


def test_a_folder_of_other_files_is_not_overwritten(tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    result = build_site("--examples-only", "--out", tmp_path)
    assert result.returncode == 1
    assert "not an earlier build" in result.stderr
    assert (tmp_path / "thesis.txt").read_text() == "years of work"


def test_every_link_within_the_site_is_relative_and_leads_to_a_file(site_folder):
    pages = set(site_folder.rglob("*.html")) - set(site_folder.glob("lite/**/*.html"))
    broken = [
        (page.name, link)
        for page in pages
        for link in re.findall(r'(?:href|src)="([^"]*)"', page.read_text(encoding="utf-8"))
        if not urlsplit(link).scheme and not (page.parent / urlsplit(link).path).exists()
    ]
    assert len(pages) > 10
    assert broken == []


@pytest.mark.parametrize("path", PAGES_WITH_PYTHON, ids=lambda path: path.name)
@pytest.mark.parametrize("check", [["check"], ["format", "--diff"]], ids=lambda check: check[0])
def test_the_python_inside_a_page_passes_ruff(path, check):
    source = html.unescape(LISTING.search(path.read_text(encoding="utf-8"))[1]) + "\n"
    command = [sys.executable, "-m", "ruff", *check, "--stdin-filename", "example.py"]
    result = subprocess.run(command, input=source, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
