"""WebGL2 when its context is lost, its memory is full, or a call is rejected."""

import asyncio

import numpy as np
import pytest
from scenarios import MIB, PAGES, in_callback, on, on_gpu, random_words


def context():
    from pyweb_tensor._src.runtime.devices import devices

    return devices.default.player.gl


def lose():
    context().getExtension("WEBGL_lose_context").loseContext()


@on(*PAGES)
async def test_a_lost_context_raises_until_init_opens_a_new_one(pw, gpu):
    import js

    old = await pw.init("webgl")
    words = random_words(100)
    uploaded, stored = pw.tensor(words), on_gpu(pw, words)
    waiting = asyncio.ensure_future(on_gpu(pw, words).data())
    lose()

    def draw():
        pw.draw(pw.ones((2, 2)), js.OffscreenCanvas.new(1, 1))

    for blocking in (stored.numpy, (stored + 1).numpy, (uploaded * 3).numpy, draw, pw.synchronize):
        with pytest.raises(pw.DeviceLostError, match=r"await pw\.init\(\)"):
            blocking()
    with pytest.raises(pw.DeviceLostError):
        await waiting

    new = await pw.init()
    assert (new == "webgl", new != old) == (True, True)
    with pytest.raises(pw.DeviceLostError):
        (stored + pw.ones(100, dtype=pw.uint32)).numpy()
    np.testing.assert_array_equal(await (uploaded + 1).data(), words + 1)


@on("main-jspi")
async def test_whatever_comes_first_notices_a_loss(pw, gpu):
    def known():
        return (pw.arange(2) + 1).tolist()

    for first in (known, lambda: pw.arange(3).sin().sum().item(), lambda: pw.eval(pw.ones(MIB))):
        await pw.init("webgl")
        assert known() == [1, 2]
        lose()
        with pytest.raises(pw.DeviceLostError):
            first()
    await pw.init()
    lose()
    await pw.init()
    assert known() == [1, 2]


@on("main-jspi")
async def test_rejected_work_never_passes_for_a_result(pw, gpu):
    await pw.init("webgl")
    words = random_words(100)
    earlier = on_gpu(pw, words)
    pw.synchronize()
    doubtful = on_gpu(pw, words)
    context().enable(0)
    for tensor in (doubtful, doubtful + 1):
        with pytest.raises(pw.DeviceError, match="rejected the work"):
            tensor.numpy()
    np.testing.assert_array_equal((earlier + 1).numpy(), words + 1)


@on("main-jspi")
async def test_a_texture_that_cannot_be_made_loses_nothing(pw, gpu):
    import js

    await pw.init("webgl")
    words = random_words(MIB)
    stored, gl = on_gpu(pw, words), context()
    result = stored + 1
    gl.texStorage2D = js.Function.new("this.getError = () => (delete this.getError, 0x505)")
    with pytest.raises(pw.OutOfMemoryError, match=f"{4 * MIB} bytes"):
        result.numpy()
    del gl.texStorage2D
    np.testing.assert_array_equal(result.numpy(), words + 1)


@on("strict-canvas")
async def test_it_needs_neither_eval_nor_a_wait(pw, gpu):
    pw.set_default_device("webgl")
    assert in_callback(gpu, lambda: (pw.arange(4) * 2).cumsum().tolist()) == [0, 2, 6, 12]


@on("main-jspi")
async def test_an_adreno_gets_no_shader_with_a_struct(pw, gpu):
    from pyweb_tensor._src.backends.webgl import opening

    found = opening.open_context()
    found.description["name"] = "ANGLE (Qualcomm, Adreno (TM) 630, OpenGL ES 3.2)"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(opening, "open_context", lambda: found)
        await pw.init("webgl")
    data, large = np.linspace(1, 2, 12).reshape(3, 4), np.arange(5, dtype=np.int64) + 2**50
    np.testing.assert_allclose(pw.tensor(data, dtype=pw.float32).exp().numpy(), np.exp(data), 1e-6)
    assert pw.stats().host_fallbacks == 0
    wide = pw.tensor(data, dtype=pw.float64)
    wide[1] = wide[1].exp()
    data[1] = np.exp(data[1])
    np.testing.assert_allclose((wide / 3).sum(1).numpy(), (data / 3).sum(1), 1e-14)
    np.testing.assert_array_equal((pw.tensor(large, dtype=pw.int64) // 7).numpy(), large // 7)
    assert pw.stats().host_fallbacks == 3


@on("main-jspi")
async def test_a_context_that_is_lost_at_once_is_no_device(pw, gpu):
    import js

    lose_at_once = js.Function.new("""
        const { prototype } = WebGL2RenderingContext, { disable } = prototype;
        prototype.disable = function () {
          prototype.disable = disable;
          this.getExtension("WEBGL_lose_context").loseContext();
        };
    """)
    lose_at_once()
    with pytest.raises(pw.DeviceError, match="as soon as it was made"):
        await pw.init("webgl")
    assert await pw.init("webgl") == "webgl"


@on("main-jspi")
async def test_arithmetic_that_drops_nan_warns_once(pw, gpu):
    import js

    await pw.init("webgl")
    context().shaderSource = js.Function.new(  # What a compiler with fast math does.
        "shader, source",
        "this.__proto__.shaderSource.call(this, shader, source.replace('nan * zero', 'zero'))",
    )
    with pytest.warns(RuntimeWarning, match="does not keep NaN") as caught:
        assert [(pw.arange(2) + k).tolist() for k in range(3)] == [[0, 1], [1, 2], [2, 3]]
    assert len(caught) == 1
