"""Pixels in and out of canvases."""

import numpy as np
import pytest
from scenarios import PAGES, in_callback, on, on_gpu, random_words


def random_pixels(*shape):
    return random_words(shape).astype(np.uint8)


def shown(canvas):
    image = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height)
    return np.frombuffer(image.data.to_bytes(), np.uint8).reshape(image.height, image.width, 4)


def as_rgba(pixels):
    pixels = np.atleast_3d(pixels)
    rgba = np.full((*pixels.shape[:2], 4), 255, np.uint8)
    rgba[..., : max(pixels.shape[2], 3)] = pixels
    return rgba


def premultiplied(rgba):
    return rgba[..., :3] * (rgba[..., 3:] / 255)


@on(*PAGES)
async def test_draw(pw, gpu):
    import js

    canvas = js.OffscreenCanvas.new(3, 3)  # One canvas has to serve every device.
    for kind in ("webgl", "webgpu", "cpu"):
        await pw.init(kind)
        for shape in [(5, 67), (1, 1, 1), (3, 64, 3), (7, 13, 3), (9, 131, 4)]:
            pixels = random_pixels(*shape)
            expected = as_rgba(pixels)
            for tensor in (pw.tensor(pixels), pw.tensor(pixels) / 255):
                pw.draw(tensor, canvas)
                found = shown(canvas)
                np.testing.assert_array_equal(found[..., 3], expected[..., 3])
                slack = 1.01 if shape[-1] == 4 else 0  # A canvas stores colour times alpha.
                np.testing.assert_allclose(
                    premultiplied(found), premultiplied(expected), atol=slack
                )
        pw.draw(pw.tensor([[-1, 0.5, 7, pw.nan]]), canvas)
        assert shown(canvas)[0, :, 0].tolist() == [0, 128, 255, 0]


@on("main-jspi", "strict-canvas")
async def test_frames_reach_a_canvas_element_without_leaving_the_gpu(pw, gpu):
    import js

    await pw.init()
    canvas, frame = js.document.createElement("canvas"), pw.zeros((20, 33), dtype=pw.uint8)

    def animate(steps):
        for _ in range(steps):
            frame[...] += 1
            pw.draw(frame, canvas)

    in_callback(gpu, lambda: animate(5))
    reads = gpu.reads
    in_callback(gpu, lambda: animate(20))
    assert (gpu.reads, pw.stats().readbacks) == (reads, 0)
    np.testing.assert_array_equal(shown(canvas), as_rgba(np.full((20, 33), 25)))


@on("worker-canvas")
async def test_a_canvas_that_forgets_its_configuration_still_draws_and_reads(pw, gpu):
    import js

    gpu.forgetfulCanvas = True
    device, canvas = await pw.init(), js.OffscreenCanvas.new(1, 1)
    for seed in range(3):
        words = random_words((4, 5), seed)
        np.testing.assert_array_equal(on_gpu(pw, words).numpy(), words)
        pw.draw(pw.tensor(words.astype(np.uint8)), canvas)
        np.testing.assert_array_equal(shown(canvas), as_rgba(words.astype(np.uint8)))
    assert device.blocking_reads == "canvas"


@on("main-jspi")
async def test_pictures_make_the_round_trip_through_every_source(pw, gpu):
    import js
    from pyodide.ffi import to_js

    pixels = random_pixels(6, 11, 3)
    png = pw.imshow(~pw.tensor(~pixels)).png
    blob = js.Blob.new(to_js([png]), type="image/png")
    image = js.Image.new()
    image.src = js.URL.createObjectURL(blob)
    await image.decode()
    image.width = 3  # The size on the page does not count.
    element, offscreen = js.document.createElement("canvas"), js.OffscreenCanvas.new(1, 1)
    pw.draw(pixels, element)
    pw.draw(pixels, offscreen)
    data = element.getContext("2d").getImageData(0, 0, 11, 6)
    for source in (image, await js.createImageBitmap(blob), element, offscreen, data):
        tensor = pw.from_image(source)
        assert tensor.dtype == pw.uint8
        np.testing.assert_array_equal((tensor + 0).numpy(), as_rgba(pixels))


@on("main-jspi")
async def test_wrong_sources_and_canvases_are_refused(pw, gpu):
    import js

    for source, message in [(js.Image.new(), "finished loading"), (np.ones(3), "pw.tensor")]:
        with pytest.raises(TypeError, match=f"from_image: .*{message}"):
            pw.from_image(source)
    taken, handed = js.OffscreenCanvas.new(1, 1), js.document.createElement("canvas")
    taken.getContext("bitmaprenderer")
    handed.transferControlToOffscreen()
    wrong = [
        (taken, "not 2d"),
        (handed, "handed"),
        (js.document.body, "a canvas"),
        (None, "imshow"),
    ]
    for kind in ("webgl", "cpu", "webgpu"):
        await pw.init(kind)
        for canvas, message in wrong:
            with pytest.raises(TypeError, match=f"draw: .*{message}"):
                pw.draw(pw.ones((2, 2)), canvas)
    with pytest.raises(TypeError, match="9000 x 1 pixels is past"):
        pw.draw(pw.ones((1, 9000)), js.OffscreenCanvas.new(1, 1))


@pytest.mark.slow
@on("main-jspi")
async def test_video_frames(pw, gpu):
    import js

    pixels, canvas = random_pixels(6, 70, 3), js.document.createElement("canvas")
    await pw.init("cpu")
    pw.draw(pixels, canvas)
    video = js.document.createElement("video")
    video.muted, video.srcObject = True, canvas.captureStream()
    with pytest.raises(TypeError, match="has no pixels"):
        pw.from_image(video)
    playing = video.play()
    pw.draw(pixels, canvas)
    await playing
    screen = js.OffscreenCanvas.new(70, 6)  # A stream loses detail, so this is what to expect.
    screen.getContext("2d").drawImage(video, 0, 0)
    assert shown(screen).std() > 20
    for kind in ("webgl", "cpu", "webgpu"):
        await pw.init(kind)
        frame = js.VideoFrame.new(canvas, timestamp=0)
        submits = pw.stats().submits
        still, live = pw.from_image(frame), pw.from_image(video)
        assert pw.stats().submits - submits == (2 if kind == "webgpu" else 0)
        frame.close()
        np.testing.assert_array_equal(still.numpy(), as_rgba(pixels))
        np.testing.assert_allclose(live.numpy(), shown(screen).astype(int), atol=3)
        with pytest.raises(TypeError, match="has no pixels"):
            pw.from_image(frame)
