import numpy as np
import pytest
from playwright.sync_api import expect
from scipy import ndimage

from tests.pages.driving import ROOT, assert_accessible, assert_shows, pixels, settle, started
from tests.support.torch_script import PRINTED, SCRIPT

EXAMPLES = ROOT / "site/pages/playground/examples"


@pytest.fixture(scope="module")
def page(visit):
    with visit("playground/") as page:
        started(page)
        expect(page.locator("#result img")).to_be_visible()
        settle(page)
        yield page


def editor(page):
    return page.get_by_role("textbox", name="Python source")


def start(page, source):
    editor(page).press("ControlOrMeta+a")
    page.keyboard.insert_text(source)
    page.keyboard.press("ControlOrMeta+Enter")


def run(page, source):
    start(page, source)
    settle(page)
    return page.text_content("#result")


def run_example(page, name):
    page.get_by_label("Example").select_option(name)
    expect(editor(page)).to_contain_text(
        max((EXAMPLES / f"{name}.py").read_text().splitlines()[:12], key=len)
    )
    page.get_by_role("button", name="Run").click()
    settle(page)
    assert page.locator("#result .stderr").all_inner_texts() == []
    return page.text_content("#result")


def test_offers_every_example(page):
    offered = page.locator("#example > option").evaluate_all("all => all.map(one => one.value)")
    assert set(offered) == {path.stem for path in EXAMPLES.glob("*.py")}


def test_first_steps(page):
    output = run_example(page, "first_steps")
    assert "32." in output
    assert "77." in output
    x = np.linspace(-6, 6, 256)
    assert_shows(page.locator("#result img"), np.dstack([np.sin(x * x[:, None]) / 2 + 0.5] * 3))


def test_fusion(page):
    assert run_example(page, "fusion").count(" 1 dispatch\n") == 4


def test_mandelbrot(page):
    c = np.linspace(-2.2, 0.8, 480) + 1j * np.linspace(-1.125, 1.125, 360)[:, None]
    z = np.zeros_like(c)
    for _ in range(39):
        z = np.where(abs(z) < 2, z * z + c, z)
    share = float(run_example(page, "mandelbrot").split("%")[0])
    assert share == pytest.approx(100 * (abs(z) < 2).mean(), abs=0.1)


def test_life(page):
    cells = np.random.default_rng(7).random((96, 128)) < 0.3
    for _ in range(60):
        block = ndimage.correlate(cells.astype(int), np.ones((3, 3), int), mode="constant")
        cells = (block == 3) | (cells & (block == 4))
    assert run_example(page, "life").startswith(f"{cells.sum()} cells")
    assert (pixels(page.locator("#result img"))[::4, ::4, 0] == 255 * cells).all()


def test_k_means(page):
    assert run_example(page, "k_means").endswith("[[-4, 0], [1, 5], [3, -2]]\n")


def test_output_is_text_and_keeps_its_order(page):
    source = (
        "import pyweb_tensor as pw\n"
        "print('<img src=x> é', end='')\n"
        "display(pw.imshow(pw.ones((2, 2))))\n"
        "6 * 7"
    )
    assert run(page, source) == "<img src=x> é42\n"
    tags = page.locator("#result > *").evaluate_all("all => all.map(one => one.localName)")
    assert tags == ["pre", "img", "pre"]


def test_each_run_starts_afresh_and_a_traceback_begins_in_the_script(page):
    run(page, "left_over = 1")
    output = run(page, "x = 2\nprint(left_over)")
    assert output.splitlines()[1:3] == [
        '  File "main.py", line 2, in <module>',
        "    print(left_over)",
    ]
    assert "NameError" in output


@pytest.mark.parametrize(
    ("source", "error"), [("1 +", "SyntaxError"), ("raise SystemExit(3)", "SystemExit: 3")]
)
def test_python_survives(page, source, error):
    assert error in run(page, source)
    assert run(page, "1 + 1") == "2\n"


def test_shows_the_wgsl_on_request_even_of_cached_kernels(page):
    run(page, "import pyweb_tensor as pw\nprint(pw.tanh(pw.arange(5000.0)).sum())")
    assert page.text_content("#kernels") == ""
    page.get_by_label("Show WGSL").check()
    settle(page)
    assert "@compute" in page.text_content("#kernels")
    assert "tanh" in page.text_content("#kernels")
    assert_accessible(page)
    page.get_by_label("Show WGSL").uncheck()
    assert page.text_content("#kernels") == ""


def test_the_keyboard_can_leave_the_editor(page):
    editor(page).press("Escape")
    page.keyboard.press("Shift+Tab")
    expect(page.get_by_label("Show WGSL")).to_be_focused()


def test_stop_ends_an_endless_loop_that_prints(page):
    start(page, "while True: print('again')")
    expect(page.locator("#result")).to_contain_text("Further output is not shown")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#result")).to_contain_text("Stopped.")
    expect(page.get_by_role("button", name="Run")).to_be_enabled()
    assert run(page, "import pyweb_tensor as pw\npw.default_device().kind") == "'webgpu'\n"


def test_torch_needs_no_call(page):
    assert PRINTED in run(page, SCRIPT)
