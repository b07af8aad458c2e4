"""The real JupyterLite, with no cross-origin isolation."""

import gzip
import json
import re
import struct

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

from tests.pages.driving import NO_WEBGPU, ROOT, pixels
from tests.support.torch_script import PRINTED, SCRIPT, example_call

NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
FALLING_BACK = "computing with WebAssembly"


def run_all(page, height=3200):
    """Starts every cell of the open notebook, and gives a locator of their warnings and errors."""
    page.set_viewport_size({"width": 1280, "height": height})
    page.locator(".jp-Notebook-ExecutionIndicator[data-status=idle]").wait_for(state="attached")
    assert not page.evaluate("crossOriginIsolated")
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.get_by_role("menuitem", name="Run All Cells", exact=True).click()
    # The status is idle before Python has loaded, which takes longer than all the cells do.
    page.locator(".jp-InputPrompt", has_text="[1]:").wait_for()
    return page.locator("[data-mime-type='application/vnd.jupyter.stderr']")


@pytest.mark.parametrize("kind", ["webgpu", pytest.param("wasm", marks=pytest.mark.slow)])
def test_the_notebook_runs_and_its_widget_reads_in_a_callback(visit, kind):
    prefix = "" if kind == "webgpu" else NO_WEBGPU
    with visit("lite/notebooks/index.html?path=getting-started.ipynb", in_worker=prefix) as page:
        problems = run_all(page)
        failures = problems.filter(has_not_text=FALLING_BACK)
        label = page.locator(".widget-label", has_text="1 + ...")
        expect(label.or_(failures).first).to_be_visible()
        assert failures.all_inner_texts() == []

        assert problems.count() == (kind == "wasm")

        outputs = page.locator(".jp-OutputArea-output", has_not_text=FALLING_BACK)
        device, product, fusion = outputs.all_inner_texts()[:3]
        assert device.startswith(f"{kind} ")
        assert all(number in product for number in ("105.", "114.", "141."))
        assert fusion.splitlines() == ["dispatches: 1", "matches NumPy: True"]
        assert pixels(page.locator(".jp-OutputArea-output img")).shape == (320, 320, 3)

        expect(label).to_have_text("1 + ... + 10 = 55")
        page.get_by_role("slider").press("ArrowRight")
        expect(label).to_have_text("1 + ... + 11 = 66")


@pytest.mark.slow
def test_five_programs_print_what_they_do_with_numpy(visit, capsys):
    cells = json.loads((ROOT / "site/lite/files/numpy-programs.ipynb").read_bytes())["cells"]
    first, *programs = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    assert (first, len(programs)) == ("import pyweb_tensor as np", 5)
    with visit("lite/notebooks/index.html?path=numpy-programs.ipynb") as page:
        failures = run_all(page)
        outputs = page.locator(".jp-OutputArea-output")
        expect(outputs.filter(has_text="typical error").or_(failures).first).to_be_visible()
        assert failures.all_inner_texts() == []  # A fallback to the host would have warned.
        printed = outputs.all_inner_texts()

    for program, actual in zip(programs, printed, strict=True):
        exec(f"import numpy as np\n{program}", {})
        expected = [float(number) for number in NUMBER.findall(capsys.readouterr().out)]
        noise = {"rel": 0.015, "abs": 0.03} if "random" in program else {"abs": 0.002}
        assert list(map(float, NUMBER.findall(actual))) == pytest.approx(expected, **noise)


@pytest.mark.slow
def test_the_grains_are_counted_and_measured_as_by_scipy(visit, capsys):
    cells = json.loads((ROOT / "site/lite/files/counting-grains.ipynb").read_bytes())["cells"]
    program = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    exec(program.replace("pyweb_tensor.", "").replace("pw.imshow", ""), {})
    expected = capsys.readouterr().out
    assert "48 grains" in expected
    with visit("lite/notebooks/index.html?path=counting-grains.ipynb") as page:
        failures = run_all(page, height=4800)
        outputs = page.locator(".jp-OutputArea-output")
        expect(outputs.filter(has_text="mean diameter").or_(failures).first).to_be_visible()
        assert failures.all_inner_texts() == []
        assert "\n".join(outputs.all_inner_texts()).split() == expected.split()


def test_pip_installs_the_wheel_from_its_versioned_address(visit, site_url, site_folder):
    (wheel,) = site_folder.glob("wheels/pyweb_tensor-*-py3-none-any.whl")
    with visit("lite/repl/index.html?kernel=python") as page:

        def enter(source):
            prompt = page.locator(".jp-CodeConsole-promptCell .cm-content")
            prompt.fill(source)
            prompt.press("Shift+Enter")

        # No cell names the package in an import statement, which would load it from the lock file.
        enter(f"%pip install {site_url}wheels/{wheel.name}")
        enter(
            "pw = __import__('pyweb_tensor'); t = pw.tensor([1, 2, 3]) * 2; "
            "print(f'sum {await t.sum().data()} {t.tolist()} {pw.default_device().kind}')"
        )
        output = page.locator(".jp-OutputArea-output").first.inner_text()
        assert output.strip() == "sum 12 [2, 4, 6] webgpu"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "brief", "ending"),
    [
        ("mlp", "STEPS, BATCH = 10, 32", "held-out accuracy"),
        (  # On Wasm, since a software adapter compiles its many shaders slowly.
            "tiny-gpt",
            "await pw.init('wasm'); STEPS, BATCH, CONTEXT, WIDTH, LENGTH = 30, 16, 8, 16, 5",
            "The Zen",
        ),
    ],
    ids=["mlp", "tiny-gpt"],
)
def test_a_training_notebook_learns(visit, site_folder, name, brief, ending):
    notebook = json.loads((ROOT / f"site/lite/files/{name}.ipynb").read_bytes())
    (sizes,) = [cell for cell in notebook["cells"] if cell["source"][0].startswith("STEPS =")]
    sizes["source"] = [brief]
    (site_folder / f"lite/files/{name}.ipynb").write_text(json.dumps(notebook), encoding="utf-8")
    with visit(f"lite/notebooks/index.html?path={name}.ipynb") as page:
        failures = run_all(page, height=4800)
        outputs = page.locator(".jp-OutputArea-output")
        expect(outputs.filter(has_text=ending).or_(failures).first).to_be_visible()
        assert failures.all_inner_texts() == []
        printed = "\n".join(outputs.all_inner_texts())
    first, last = map(float, re.findall(r"loss ([\d.]+)", printed))
    assert printed.startswith("webgpu ")
    assert last < first


@pytest.mark.slow
def test_the_gpu_programming_notebook_gets_to_a_tiled_matmul(visit, site_folder):
    # These tests pass the software adapter off as hardware, for which the notebook is too large.
    path = site_folder / "lite/files/gpu-programming.ipynb"
    path.write_text(path.read_text("utf-8").replace("2048 if is_fast else 64", "64"), "utf-8")
    with visit("lite/notebooks/index.html?path=gpu-programming.ipynb") as page:
        failures = run_all(page, height=6400)
        outputs = page.locator(".jp-OutputArea-output")
        expect(outputs.filter(has_text="built_in").or_(failures).first).to_be_visible()
        assert failures.all_inner_texts() == []
        printed = "\n".join(outputs.all_inner_texts())
    for text in ("out of bounds", "atomic: [10000, 10000, 10000, 10000]", "sum: 500500.0"):
        assert text in printed
    assert printed.count("matches NumPy: True") == 3


@pytest.mark.slow
def test_an_onnx_model_runs_with_nothing_installed(visit):
    text = '<ir_version: 10, opset_import: ["": 18]> g (float[2] x) => (float[2] y) { y = Relu(x) }'
    data = onnx.parser.parse_model(text).SerializeToString()
    with visit("lite/repl/index.html?kernel=python") as page:
        prompt = page.locator(".jp-CodeConsole-promptCell .cm-content")
        run = f"pw.onnx.InferenceSession({data}).run(None, dict(x=[-1, 2]))[0].tolist()"
        prompt.fill(f"import pyweb_tensor as pw; print({run})")
        prompt.press("Shift+Enter")
        expect(page.locator(".jp-OutputArea-output", has_text="[0.0, 2.0]")).to_be_visible()


def test_a_first_cell_that_imports_only_torch_loads_the_package(visit):
    with visit("lite/repl/index.html?kernel=python") as page:
        prompt = page.locator(".jp-CodeConsole-promptCell .cm-content")
        prompt.fill(SCRIPT)
        prompt.press("Shift+Enter")
        assert page.locator(".jp-OutputArea-output").first.inner_text().strip() == PRINTED


# For the larger programs, since a software adapter compiles their many shaders slowly.
ON_WASM = "import pyweb_tensor; _ = await pyweb_tensor.init('wasm')\n"


@pytest.mark.parametrize(
    ("name", "prelude"),
    [
        pytest.param("regression", "", id="regression"),
        pytest.param("classifier", ON_WASM, id="classifier", marks=pytest.mark.slow),
        pytest.param("transformer", ON_WASM, id="transformer", marks=pytest.mark.slow),
    ],
)
def test_a_pytorch_example_has_pytorchs_losses(visit, name, prelude, capsys):
    exec(example_call(name), {})
    expected = json.loads(capsys.readouterr().out.splitlines()[-1])
    with visit("lite/repl/index.html?kernel=python") as page:
        prompt = page.locator(".jp-CodeConsole-promptCell .cm-content")
        prompt.fill(prelude + example_call(name))
        prompt.press("Shift+Enter")
        failures = page.locator("[data-mime-type='application/vnd.jupyter.stderr']")
        output = page.locator(".jp-OutputArea-output", has_text="]")
        expect(output.or_(failures).first).to_be_visible()
        assert failures.all_inner_texts() == []
        actual = json.loads(output.inner_text().strip().splitlines()[-1])
    assert actual == pytest.approx(expected, rel=1e-3)


def write_digits(folder):
    """Files in MNIST's format, where a digit is the height of a bright bar."""
    folder.mkdir(exist_ok=True)
    for part, count in (("train", 320), ("t10k", 20)):
        labels = np.arange(count, dtype=np.uint8) % 10
        images = np.random.default_rng(count).integers(0, 60, (count, 28, 28), np.uint8)
        images[np.arange(count), 4 + 2 * labels] = 255
        for name, x in (("images-idx3", images), ("labels-idx1", labels)):
            header = struct.pack(f">{1 + x.ndim}I", 0x800 + x.ndim, *x.shape)
            (folder / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(header + x.tobytes()))


@pytest.mark.slow
def test_the_pytorch_notebook_downloads_trains_and_reloads(visit, site_folder, site_url):
    write_digits(site_folder / "mirror")
    notebook = json.loads((ROOT / "site/lite/files/pytorch-mnist.ipynb").read_bytes())
    imports, sizes, *_ = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    imports["source"].insert(0, ON_WASM)
    sizes["source"] = [
        "EPOCHS, BATCH = 2, 32\n",
        f"datasets.MNIST.mirrors = ['{site_url}mirror/']\n",
        "datasets.MNIST.resources = [(name, None) for name, _ in datasets.MNIST.resources]",
    ]
    (site_folder / "lite/files/pytorch-mnist.ipynb").write_text(json.dumps(notebook), "utf-8")
    # JupyterLite asks the site about each path that a program writes.
    with visit("lite/notebooks/index.html?path=pytorch-mnist.ipynb", optional="/contents/") as page:
        failures = run_all(page)
        outputs = page.locator(".jp-OutputArea-output")
        expect(outputs.filter(has_text="written").or_(failures).first).to_be_visible()
        assert failures.all_inner_texts() == []
        printed = "\n".join(outputs.all_inner_texts())
    assert "test accuracy 100.0%" in printed
    assert f"guessed {[*range(10)]}" in printed
