import base64

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy import ndimage

from tests.pages.driving import assert_accessible, assert_shows, pixels, settle, started

ENCODE_PNG = """([width, height, bytes]) => {
    const canvas = Object.assign(document.createElement("canvas"), {width, height});
    canvas.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(bytes), width), 0, 0);
    return canvas.toDataURL().split(",")[1];
}"""

SHARPEN = np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]])


def each_channel(function):
    return lambda rgb: np.dstack([function(rgb[..., channel]) for channel in range(3)])


REFERENCES = {
    "Blur": each_channel(lambda c: ndimage.gaussian_filter(c, 3)),
    "Median": each_channel(lambda c: ndimage.median_filter(c, 7)),
    "Sharpen": each_channel(lambda c: ndimage.correlate(c, SHARPEN)),
    "Edges": each_channel(lambda c: 2 * ndimage.morphological_gradient(c, 3)),
    "Grey": lambda rgb: np.dstack([rgb @ [0.2126, 0.7152, 0.0722]] * 3),
}


@pytest.fixture(scope="module")
def page(visit):
    with visit("examples/image-filter.html") as page:
        yield started(page)


def upload(page, name, data):
    page.set_input_files("#file", {"name": name, "mimeType": "image/png", "buffer": data})


def upload_noise(page, height, width):
    rgba = np.random.default_rng(0).integers(60, 190, (height, width, 4))
    rgba[..., 3] = 255
    png = page.evaluate(ENCODE_PNG, [width, height, rgba.ravel().tolist()])
    upload(page, "noise.png", base64.b64decode(png))
    return rgba[..., :3] / 255


def choose(page, name):
    page.locator("#filters").get_by_text(name).click()
    settle(page)


def test_filters_a_generated_picture_at_once(page):
    original = pixels(page.locator("#original")) / 255
    assert original.std() > 0.1
    assert_shows(page.locator("#filtered"), REFERENCES["Edges"](original))


@pytest.mark.parametrize("name", REFERENCES)
def test_filters_the_visitors_picture_as_scipy_does(page, name):
    rgb = upload_noise(page, 37, 53)
    expect(page.locator("#caption")).to_contain_text("53 \N{MULTIPLICATION SIGN} 37")
    choose(page, name)
    assert_shows(page.locator("#filtered"), REFERENCES[name](rgb))


def test_scales_a_very_wide_picture_down(page):
    upload_noise(page, 1, 5000)
    expect(page.locator("#caption")).to_contain_text("2048 \N{MULTIPLICATION SIGN} 1 ")


def test_a_file_that_is_no_picture_is_refused_and_the_last_one_kept(page):
    before = pixels(page.locator("#original")) / 255
    upload(page, "<i>notes.png", b"not a picture")
    expect(page.locator("#problem")).to_contain_text('cannot read "<i>notes.png"')
    choose(page, "Sharpen")
    assert_shows(page.locator("#filtered"), REFERENCES["Sharpen"](before))


def test_arrow_keys_choose_a_filter(page):
    page.get_by_role("radio", name="Edges").press("ArrowRight")
    expect(page.locator("#caption")).to_contain_text("grey")


def test_is_accessible(page):
    assert_accessible(page)
