import numpy as np
import pytest
from playwright.sync_api import expect

from tests.pages.driving import assert_accessible, pixels, started

SIZE, LIMIT = 128, 500


@pytest.fixture(scope="module")
def page(visit):
    with visit("mandelbrot.html") as page:
        started(page).get_by_label("Pixels").select_option(str(SIZE))
        yield page


def assert_view(page, x, y, width):
    """Next to the set's edge rounding decides the colour, so some pixels may differ."""
    expect(page.locator("#caption")).to_contain_text(f"{x:.9g} + {y:.9g}i")
    rows, columns = np.indices((SIZE, SIZE)) * width / SIZE - width / 2
    z = c = x + columns + 1j * (y - rows)
    expected = np.zeros((SIZE, SIZE, 3))
    for step in range(LIMIT):
        z = z * z + c
        out = abs(z) ** 2 > 1000
        steps = step + 4 - np.log2(np.log2(abs(z[out]) ** 2))
        expected[out] = 127.5 + 127.5 * np.cos(np.sqrt(steps)[:, None] + [3.0, 3.6, 4.2])
        z[out] = c[out] = 0
    for _ in range(50):
        if (agreeing := np.mean(abs(pixels(page.locator("#plane")) - expected) < 3)) > 0.98:
            return
        page.wait_for_timeout(100)
    pytest.fail(f"only {agreeing:.0%} of the picture is NumPy's")


def test_draws_what_numpy_does_and_follows_the_keys(page):
    assert_view(page, -0.6, 0, 3)
    page.get_by_role("button", name="Zoom in").click()
    page.locator("#plane").press("ArrowUp")
    assert_view(page, -0.6, 0.1875, 1.5)


@pytest.mark.slow
def test_a_click_zooms_in_there(page):
    page.get_by_label("Place").select_option(label="A small copy")
    page.locator("#plane").click(position={"x": 1, "y": 1})
    expect(page.locator("#caption")).to_contain_text("0.0300 wide")
    assert page.inner_text("#caption").startswith("-1.783")


@pytest.mark.slow
def test_goes_on_in_float64(page):
    page.get_by_label("Place").select_option(label="A deep spiral")
    expect(page.locator("#caption")).to_contain_text("float64")
    assert_view(page, -0.77568377, 0.13646737, 2e-6)


@pytest.mark.slow
def test_is_accessible(page):
    assert_accessible(page)
