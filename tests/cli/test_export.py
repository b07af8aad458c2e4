import json

import pytest

from pyweb_tensor.cli._browser import launch
from pyweb_tensor.cli._errors import ToolError
from pyweb_tensor.cli._export import export_app
from pyweb_tensor.cli._server import serve
from tests.hosts.awkward_host import serve_awkwardly
from tests.pages.driving import AS_IF_HARDWARE, NO_WEBGPU
from tests.support import torch_script

TITLE = "<b>Tom & $Jerry</b>"
PROJECT = {
    "app.py": """\
import pathlib, sys
import sortedcontainers
import pyweb_tensor as pw
from shapes import ramp

print(pathlib.Path("model/deep/é #1.txt").read_text())
for width in (8, 16):
    pw.imshow(ramp.make(4, width))
print("sum", await ramp.make(1, 3).sum().item_async(), "on", pw.default_device().kind)
print("careful", file=sys.stderr)
""".replace("\n", "\r\n").encode("utf-8-sig"),
    "shapes/__init__.py": "",
    "shapes/ramp.py": """\
import pyweb_tensor as pw
from settings import TOP

def make(height, width):
    return pw.ones((height, 1)) * pw.linspace(0, TOP, width)
""",
    "settings.py": "TOP = 1.0",
    "unrelated.py": "",
    "shapes/.ipynb_checkpoints/ramp.py": "",
    "model/deep/é #1.txt": "<img src=x> stays text",
    "model/.env": "",
}
RECORD_STATUS = """
window.statuses = [];
new MutationObserver(() => statuses.push(document.getElementById("status")?.textContent))
    .observe(document, { childList: true, subtree: true });
"""


def snapshot(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


@pytest.fixture(scope="module")
def browser():
    with launch() as browser:
        yield browser


@pytest.fixture(scope="module")
def site(cli, tmp_path_factory, write_files):
    folder = write_files(tmp_path_factory.mktemp("app"), PROJECT)
    options = ["--assets", "model/", "-o", "dist/", "--title", TITLE, "--with", "sortedcontainers"]
    result = cli("export", "app.py", *options, cwd=folder)
    assert result.returncode == 0, result.stderr
    assert "Warning" not in result.stderr
    return folder / "dist"


def open_app(context, base, in_worker=AS_IF_HARDWARE):
    """Opens the page with all but its own folder cut off, and waits for the program to end.

    Without the default for `in_worker`, an app would pass over a software adapter.
    """
    outside = []

    def prefix_worker(route):
        response = route.fetch()
        route.fulfill(response=response, body=f"{in_worker};\n{response.text()}")

    def refuse(route):
        outside.append(route.request.url)
        route.abort()

    context.route(lambda url: not url.startswith(base), refuse)
    page = context.new_page()
    page.add_init_script(RECORD_STATUS)
    page.route("**/app-worker.js", prefix_worker)
    page.goto(base)
    page.wait_for_selector("[data-state=done], [data-state=failed]", timeout=180_000)
    assert outside == []
    return page


@pytest.mark.parametrize("host", [pytest.param(serve, marks=pytest.mark.slow), serve_awkwardly])
def test_the_app_runs_offline_from_a_sub_path(browser, site, host):
    with host({"/some/where/": site}) as origin, browser.new_context() as context:
        page = open_app(context, f"{origin}/some/where/")
        assert page.locator(".stdout").all_text_contents() == [
            "<img src=x> stays text\n",
            "sum 1.5 on webgpu\n",
        ]
        assert page.locator(".stderr").all_text_contents() == ["careful\n"]
        sizes = "images => images.map((image) => [image.naturalHeight, image.naturalWidth])"
        assert page.locator("img").evaluate_all(sizes) == [[4, 8], [4, 16]]
        assert page.title() == page.text_content("h1") == TITLE
        assert page.text_content("#status").startswith("Finished on ")
        assert any(text and text.endswith(" MB") for text in page.evaluate("statuses"))
        assert page.evaluate("document.getElementById('progress').value") == 1
        assert len(page.workers) == 1


@pytest.mark.slow
def test_without_webgpu_the_reason_is_not_among_the_programs_errors(browser, site):
    with serve({"/": site}) as origin, browser.new_context() as context:
        page = open_app(context, f"{origin}/", NO_WEBGPU)
        assert page.locator(".stderr").all_text_contents() == ["careful\n"]
        assert "no WebGPU" in page.text_content("#note")


@pytest.mark.parametrize("name", ["pyodide/pyodide.asm.wasm", "files/settings.py"])
@pytest.mark.parametrize(
    ("status", "words"), [(403, "status 403"), (200, "the host sent a web page")]
)
def test_a_file_missing_from_the_host_is_named(browser, site, tmp_path, name, status, words):
    mounts = {"/": site, f"/{name}/": tmp_path / "absent"}
    with serve_awkwardly(mounts, status) as origin, browser.new_context() as context:
        page = open_app(context, f"{origin}/")
        assert f"{name}: {words}" in page.text_content("#status")


def test_only_imported_modules_and_visible_assets_are_published(site):
    left_out = {"unrelated.py", "model/.env", "shapes/.ipynb_checkpoints/ramp.py"}
    assert set(snapshot(site / "files")) == set(PROJECT) - left_out


@pytest.mark.parametrize("target", ["../private/key", "../private", ".env", "absent"])
def test_a_link_does_not_publish_what_was_not_named(tmp_path, write_files, target):
    write_files(tmp_path, {"app.py": "", "data/.env": "", "private/key": ""})
    (tmp_path / "data/link").symlink_to(target)
    with pytest.raises(ToolError, match="data/link"):
        export_app(
            tmp_path / "app.py", tmp_path / "out", assets=[tmp_path / "data"], packages=[], title=""
        )
    assert not (tmp_path / "out").exists()


def test_links_within_the_assets_or_named_as_one_are_followed(cli, tmp_path, write_files):
    write_files(tmp_path, {"app.py": "", "data/a": "a", "elsewhere/b": "b"})
    for name, target in {"same": "a", "loop": ".", "more": "../elsewhere"}.items():
        (tmp_path / "data" / name).symlink_to(target)
    result = cli("export", "app.py", "--assets", "data", "--assets", "data/more", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert snapshot(tmp_path / "dist/files/data") == {"a": b"a", "same": b"a", "more/b": b"b"}


def test_versions_are_pinned_to_the_wheels_in_the_folder(site):
    versions = json.loads((site / "app.json").read_bytes())["versions"]
    assert versions.pop("pyodide") == "314.0.6"
    assert set(versions) == {"numpy", "pyweb_tensor", "sortedcontainers"}
    for name, version in versions.items():
        assert len(list(site.glob(f"wheels/{name}-{version}-*.whl"))) == 1


def test_exporting_again_replaces_only_the_earlier_export(cli, tmp_path, write_files):
    write_files(tmp_path, {"app.py": "1", "old.txt": "", "dist/CNAME": "mine"})
    assert cli("export", "app.py", "--assets", ".", cwd=tmp_path).returncode == 0
    assert set(snapshot(tmp_path / "dist/files")) == {"app.py", "old.txt"}
    write_files(tmp_path, {"app.py": "2", "dist/files/notes.txt": "mine"})
    assert cli("export", "app.py", cwd=tmp_path).returncode == 0
    assert snapshot(tmp_path / "dist/files") == {"app.py": b"2", "notes.txt": b"mine"}
    assert (tmp_path / "dist/CNAME").read_text() == "mine"


@pytest.mark.parametrize(
    ("exported_before", "name"), [(False, "index.html"), (True, "index.html"), (False, "wheels")]
)
def test_a_users_file_is_never_overwritten(
    cli, assert_refused, tmp_path, write_files, exported_before, name
):
    write_files(tmp_path, {"app.py": ""})
    if exported_before:
        assert cli("export", "app.py", cwd=tmp_path).returncode == 0
    before = snapshot(write_files(tmp_path, {f"dist/{name}": "mine"}))
    assert_refused(cli("export", "app.py", cwd=tmp_path), name, "-o")
    assert snapshot(tmp_path) == before


def test_an_import_that_would_fail_in_the_page_is_pointed_out(cli, tmp_path):
    (tmp_path / "app.py").write_text("import json, js, numpy.linalg\nfrom yaml import load")
    result = cli("export", "app.py", cwd=tmp_path)
    assert result.returncode == 0
    assert result.stderr.count("Warning") == 1
    assert "imports yaml" in result.stderr


@pytest.mark.parametrize(
    ("source", "args", "words"),
    [
        ("\ndef broken(:", [], ["app.py", "line 2"]),
        ("print(1)".encode("utf-16"), [], ["app.py", "UTF-8"]),
        ("", ["--assets", "absent"], ["absent", "does not exist"]),
        ("", ["--assets", "../a/x", "--assets", "../b/x"], ["would both be x"]),
        ("", ["-o", "app.py"], ["is a file"]),
        ("", ["-o", "app.py/dist"], ["cannot export to app.py/dist"]),
    ],
)
def test_bad_input_writes_nothing(cli, assert_refused, tmp_path, write_files, source, args, words):
    before = snapshot(write_files(tmp_path, {"home/app.py": source, "a/x": "a", "b/x": "b"}))
    assert_refused(cli("export", "app.py", *args, cwd=tmp_path / "home"), *words)
    assert snapshot(tmp_path) == before


@pytest.mark.slow
def test_an_exported_pipeline_needs_no_other_host(cli, browser, tmp_path, write_files):
    from tests.pipelines import tiny_models as tiny

    folder = tmp_path / "model"
    model = tiny.save_model(folder, tiny.transformers.AutoModelForCausalLM, "gpt2", tiny.GPT2)
    tokenizer = tiny.save_tokenizer(folder, chat_template=tiny.TEMPLATE)
    chat = [{"role": "user", "content": "Grüße"}]
    ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
    script = f"""\
import pyweb_tensor as pw
generate = await pw.pipeline("text-generation", "model")
stream = generate.stream({chat}, max_new_tokens=6)
list(stream)
print(stream.tokens)
"""
    write_files(tmp_path, {"app.py": script})
    assert cli("export", "app.py", "--assets", "model", cwd=tmp_path).returncode == 0
    with serve({"/app/": tmp_path / "dist"}) as origin, browser.new_context() as context:
        page = open_app(context, f"{origin}/app/")
        assert page.inner_text("#output").strip() == str(tiny.reference_tokens(model, ids, 6))


def test_an_exported_app_imports_torch(cli, browser, tmp_path):
    (tmp_path / "app.py").write_text(torch_script.SCRIPT)
    result = cli("export", "app.py", cwd=tmp_path)
    assert result.returncode == 0 and "Warning" not in result.stderr
    with serve({"/app/": tmp_path / "dist"}) as origin, browser.new_context() as context:
        page = open_app(context, f"{origin}/app/")
        assert page.inner_text("#output").strip() == torch_script.PRINTED
