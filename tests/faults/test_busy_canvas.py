"""Reads and drawing through a canvas that, as in Safari, comes blank while the GPU is busy."""

import math

import numpy as np
import pytest
from scenarios import MIB, on, on_gpu, random_words
from test_pictures import as_rgba, random_pixels, shown


@on("worker-canvas")
async def test_the_first_read_and_later_ones_wait(pw, gpu):
    device = await pw.init()
    for seed in range(2):
        words = random_words(100, seed)
        tensor = on_gpu(pw, words)
        gpu.busyImages = 120  # A minute.
        np.testing.assert_array_equal(tensor.numpy(), words)
        assert (gpu.busyImages, device.blocking_reads) == (0, "canvas")


@on("worker-canvas")
async def test_no_blank_passes_for_a_part_of_a_long_read(pw, gpu):
    await pw.init()
    words = random_words(4 * MIB)  # Two tiles.
    tensor = on_gpu(pw, words)
    for images in (2, 4):  # Through WebGL, and then through a 2d context.
        for earlier in (images // 2 - 1, images - 1):
            gpu.imagesBeforeBusy, gpu.busyImages = earlier, 1
            np.testing.assert_array_equal(tensor.numpy(), words)
            assert gpu.busyImages == 0
        if loser := gpu.webGl.getExtension("WEBGL_lose_context"):
            loser.loseContext()
        pw.synchronize()


@on("worker-canvas")
async def test_a_read_takes_one_image(pw, gpu):
    await pw.init()
    words = random_words(1000)
    tensor, before = on_gpu(pw, words), gpu.reads
    np.testing.assert_array_equal(tensor.numpy(), words)
    assert gpu.reads - before == 1


@on("worker-canvas")
async def test_a_2d_context_stands_in_for_an_inexact_webgl(pw, gpu):
    gpu.noisyWebGl = True
    await pw.init()
    words = random_words(1000)
    tensor, before = on_gpu(pw, words), gpu.reads
    np.testing.assert_array_equal(tensor.numpy(), words)
    assert gpu.reads - before == 2


@on("worker-canvas")
async def test_a_picture_waits(pw, gpu):
    import js

    await pw.init()
    pixels, canvas = random_pixels(4, 5, 3), js.OffscreenCanvas.new(1, 1)
    gpu.busyImages = 3
    pw.draw(pw.tensor(pixels), canvas)
    np.testing.assert_array_equal(shown(canvas), as_rgba(pixels))


@on("worker-canvas")
async def test_a_device_that_is_lost_while_busy_is_reported_at_once(pw, gpu):
    await pw.init()
    on_gpu(pw, random_words(10)).numpy()
    tensor, before = on_gpu(pw, random_words(10)), gpu.reads
    gpu.busyImages = 3
    gpu.lose()
    with pytest.raises(pw.DeviceLostError, match=r"await pw\.init\(\)"):
        tensor.numpy()
    assert gpu.reads - before < 10


@on("worker-canvas")
async def test_a_gpu_that_never_finishes_is_reported_and_leaves_blocking_reads_on(pw, gpu):
    await pw.init()
    words = random_words(10)
    tensor = on_gpu(pw, words)
    gpu.busyImages = math.inf
    with pytest.raises(pw.DeviceLostError, match="stopped answering"):
        tensor.numpy()
    gpu.busyImages = 0
    assert (await pw.init()).blocking_reads == "canvas"
    np.testing.assert_array_equal(on_gpu(pw, words).numpy(), words)
