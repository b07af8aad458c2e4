import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.pages.driving import assert_accessible, started

pytestmark = pytest.mark.slow

# Keeps the buffer that the page draws, and counts the bytes that anything maps to read.
WATCH = """
window.mappedBytes = 0;
const { setVertexBuffer } = GPURenderPassEncoder.prototype;
GPURenderPassEncoder.prototype.setVertexBuffer = function (slot, buffer) {
    window.drawn = buffer;
    setVertexBuffer.call(this, slot, buffer);
};
const { mapAsync } = GPUBuffer.prototype;
GPUBuffer.prototype.mapAsync = function (mode, offset, size) {
    window.mappedBytes += size ?? 0;
    return mapAsync.call(this, mode, offset, size);
};
const { configure } = GPUCanvasContext.prototype;
GPUCanvasContext.prototype.configure = function (options) {
    if (this.canvas.id === "sky") window.device = options.device;
    configure.call(this, options);
};
"""
READ = """async () => {
    const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
    const staging = device.createBuffer({ size: drawn.size, usage });
    const encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(drawn, 0, staging, 0, drawn.size);
    device.queue.submit([encoder.finish()]);
    await staging.mapAsync(GPUMapMode.READ);
    return new Uint8Array(staging.getMappedRange()).toHex();
}"""


@pytest.fixture(scope="module")
def page(visit):
    with visit("examples/index.html", reduced_motion="reduce") as page:
        page.add_init_script(WATCH)
        page.goto("particles.html")
        yield started(page)


def drawn(page):
    return np.frombuffer(bytes.fromhex(page.evaluate(READ)), np.float32).reshape(-1, 4)


def test_the_buffer_that_is_drawn_moves_as_numpy_says(page):
    caption = page.locator("#caption")
    expect(caption).to_have_text("Step 0 · 0 readbacks · paused")
    place, speed = np.hsplit(drawn(page).astype(float), 2)
    assert len(place) == 8192
    assert place.std() > 0.2

    page.get_by_role("button", name="Play").click()
    expect(caption).to_have_text(re.compile(r"Step [\d,]{2,} "))
    page.get_by_role("button", name="Pause").click()
    expect(caption).to_contain_text("0 readbacks · paused")
    for _ in range(int(caption.inner_text().split()[1].replace(",", ""))):
        speed -= 0.02 * 0.1 * place / ((place**2).sum(1, keepdims=True) + 0.05)
        place += 0.02 * speed
    np.testing.assert_allclose(drawn(page), np.hstack([place, speed]), atol=1e-4)
    assert page.evaluate("mappedBytes") < 1000


def test_is_accessible(page):
    assert_accessible(page)


def test_says_so_without_webgpu(visit):
    with visit("examples/index.html") as page:
        page.add_init_script("delete Navigator.prototype.gpu")
        page.goto("particles.html")
        expect(page.locator("#status")).to_contain_text("does not offer")
