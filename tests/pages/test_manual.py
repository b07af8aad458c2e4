"""The manual's pages, and its code, which runs in Pyodide on WebGPU with JSPI removed."""

import re
from inspect import ismodule

import pytest
from playwright.sync_api import expect

import pyweb_tensor as pw
from tests.pages.driving import AS_IF_HARDWARE, NO_JSPI, ROOT, assert_accessible

# A ```python block runs. A ```text block straight after it is what it prints. ```py does not run.
BLOCK = r"\n(.*?)^```\n(?:\s*```text\n(.*?)^```\n)?"
EXAMPLE = re.compile("^```python" + BLOCK, re.M | re.S)
PAGE = re.compile("^```html" + BLOCK, re.M | re.S)
DOCUMENTS = [
    path
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if EXAMPLE.search(path.read_text(encoding="utf-8"))
]

START = """async () => {
    const { Python } = await import("./shared/python.js");
    window.python = new Python();
    return (await python.start()).kind;
}"""
RUN = """async (source) => {
    const printed = {stdout: "", stderr: "", png: ""};
    python.onOutput = ({kind, text}) => { printed[kind] += text; };
    await python.call("run_block", source).catch((error) => { printed.stderr += error.traceback; });
    return printed;
}"""
RUNNER = """
from pyodide.code import eval_code_async

names = {"__name__": "__main__"}

async def run_block(source):
    await eval_code_async(source, names)
"""


@pytest.fixture(scope="module")
def interpreter(visit):
    with visit("examples/index.html", in_worker=NO_JSPI) as page:
        assert page.evaluate(START) == "webgpu"
        page.evaluate("source => python.run(source)", RUNNER)
        probe = "import pyweb_tensor as pw; print(pw.default_device().blocking_reads)"
        assert page.evaluate(RUN, probe)["stdout"] == "canvas\n"
        yield page


@pytest.mark.parametrize("path", DOCUMENTS, ids=lambda path: path.name)
def test_the_code_runs_and_prints_what_the_text_says(interpreter, path):
    interpreter.evaluate("source => python.run(source)", RUNNER)
    for source, expected in EXAMPLE.findall(path.read_text(encoding="utf-8")):
        printed = interpreter.evaluate(RUN, source)
        assert not printed["stderr"], source + printed["stderr"]
        if expected:
            assert printed["stdout"] == expected, source


def test_the_page_to_copy_works_on_the_main_thread(visit):
    [(source, expected)] = PAGE.findall((ROOT / "docs/index.md").read_text(encoding="utf-8"))
    with visit("examples/index.html") as page:
        page.route(
            "**/own.html", lambda route: route.fulfill(body=source, content_type="text/html")
        )
        page.add_init_script(AS_IF_HARDWARE)  # The page would pass over a software adapter.
        page.goto("own.html")
        expect(page.locator("#out")).to_have_text(expected.strip())


def public_names(module, spelling):
    """The names in `__all__` of a module, and of the modules among them."""
    for name in module.__all__:
        value = getattr(module, name)
        if not ismodule(value):
            yield f"{spelling}.{name}"
        elif spelling != "pw.torch":  # training.md has torch's modules.
            yield from public_names(value, f"{spelling}.{name}")


def test_the_reference_lists_the_public_names_and_no_others(site_folder):
    reference = (site_folder / "manual/api.html").read_text(encoding="utf-8")
    topics = reference[reference.index('<h2 id="creation"') :]
    entries = set(re.findall(r'class="doc doc-heading">\s*(pw\.[\w.]+)', topics))
    mentioned = set(re.findall(r"<code>(pw\.[\w.]+)</code>", topics))
    public = set(public_names(pw, "pw"))
    for name in dir(pw):
        if ismodule(getattr(pw, name)):
            public |= set(public_names(getattr(pw, name), f"pw.{name}"))
    assert entries <= public <= entries | mentioned
    assert not re.findall(r"pyweb_tensor[\w.]*\._[a-z][\w.]*", reference)


def test_search_works_offline(visit):
    with visit("manual/") as page:
        page.get_by_role("textbox", name="Search").press_sequentially("conv2d", delay=50)
        page.locator(".md-search-result a[href*='api.html'][href$='.conv2d']").first.click()
        expect(page.locator(":target")).to_contain_text("conv2d")


def test_is_accessible(visit):
    with visit("manual/") as page:
        assert_accessible(page)
