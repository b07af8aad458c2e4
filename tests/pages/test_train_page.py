"""The page that trains LeNet-5. It has no WebGPU here, so it learns on Wasm."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.pages.driving import NO_WEBGPU, assert_accessible, pixels, settle

STEPS = 60
RING = [(0.5 + 0.25 * np.sin(t), 0.5 - 0.35 * np.cos(t)) for t in np.linspace(0, 2 * np.pi, 17)]
SEVEN = [(0.25, 0.2), (0.75, 0.2), (0.45, 0.85)]
SMALL_ONE = [(0.12, 0.1), (0.11, 0.3)]


def finish(page, steps):
    expect(page.locator("#caption:has-text('Step'), #problem:not(:empty)").first).to_be_visible()
    assert not page.text_content("#problem")
    expect(page.locator("#caption")).to_contain_text(f"Step {steps} of {steps}")
    settle(page)


def places(page, points):
    """Clears the pad, and gives the positions of its points in the window."""
    page.click("#clear")
    expect(page.locator("#guess")).to_have_text("?")
    page.locator("#pad").scroll_into_view_if_needed()
    box = page.locator("#pad").bounding_box()
    return [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in points]


@pytest.fixture(scope="module")
def page(visit):
    with visit(f"train.html?steps={STEPS}", in_worker=NO_WEBGPU, device="", has_touch=True) as page:
        finish(page, STEPS)
        assert page.get_attribute("#status", "data-state") == "wasm"
        yield page


def test_it_learns_and_shows_its_curves(page):
    assert float(page.inner_text("#accuracy strong").rstrip("%")) > 50
    points = page.get_attribute("#loss polyline", "points").split()
    across, down = np.loadtxt(points, delimiter=",").T
    assert len(set(across)) >= STEPS // 5  # A point for every few steps.
    assert across[-1] == 1
    assert down[-3:].mean() > down[0] + 0.2


@pytest.mark.parametrize(("points", "digit"), [(RING, "0"), (SEVEN, "7")])
def test_it_reads_a_digit_drawn_with_the_mouse(page, points, digit):
    first, *rest = places(page, points)
    page.mouse.move(*first)
    page.mouse.down()
    for place in rest:
        page.mouse.move(*place)
    page.mouse.up()
    expect(page.locator("#guess")).to_have_text(digit)


def test_a_small_digit_drawn_by_touch_is_scaled_and_centred(page):
    touch = page.context.new_cdp_session(page)
    for kind, (x, y) in zip(("touchStart", "touchMove"), places(page, SMALL_ONE), strict=True):
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    expect(page.locator("#guess")).not_to_have_text("?")
    for _ in range(100):  # The first touch, a dot, may have been read alone.
        inked = np.argwhere(pixels(page.locator("#seen"))[..., 0])
        if np.ptp(inked[:, 0]) > 10:
            break
        page.wait_for_timeout(100)
    assert np.ptp(inked[:, 0]) + 1 == pytest.approx(20, abs=1)
    assert inked.mean(axis=0) == pytest.approx([14, 14], abs=0.6)


def test_is_accessible(page):
    assert_accessible(page)


def test_it_reads_a_held_out_digit(page):
    places(page, [])
    page.click("#example")
    expect(page.locator("#guess")).not_to_have_text("?")
