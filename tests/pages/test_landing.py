import numpy as np
import pytest

from tests.pages.driving import assert_accessible, assert_shows, started


@pytest.fixture(scope="module")
def page(visit):
    with visit("index.html") as page:
        yield started(page)


def test_runs_its_example_at_once(page):
    x = np.linspace(-28, 28, 640)
    y = x[:, None]
    waves = (np.cos(2 * np.hypot(x + 9, y - 4)) + np.cos(2 * np.hypot(x - 9, y + 4))) / 4 + 0.5
    assert page.inner_text("#result").strip() == f"409,600 points, mean {waves.mean():.3f}"
    assert_shows(page.locator("#result img"), waves[..., None] ** [2.6, 1.8, 0.5])


def test_gives_the_full_address_of_the_versioned_wheel(page, site_url, site_folder):
    (wheel,) = site_folder.glob("wheels/pyweb_tensor-*-py3-none-any.whl")
    assert page.inner_text("#wheel") == f"{site_url}wheels/{wheel.name}"


def test_the_first_tab_stop_skips_the_navigation(page):
    for key in ("Tab", "Enter", "Tab"):
        page.keyboard.press(key)
    assert page.inner_text(":focus") == "Open the playground"


def test_is_accessible(page):
    assert_accessible(page)
