"""Import and compute: with no `init`, no JSPI, no special headers, and under a strict policy."""

import asyncio

import numpy as np
import pytest
from scenarios import MIB, PAGES, hidden, in_callback, on, on_gpu, random_words, start_burst

WITHOUT_JSPI = ("worker-canvas", "strict-canvas")


@on(*PAGES, "strict-canvas")
async def test_import_asks_for_the_device_and_a_read_needs_no_init(pw, gpu):
    assert gpu.adapterRequests == 1
    tensor = pw.tensor([1.0, 2.0]) * 3
    assert (await tensor.data()).tolist() == [3, 6]
    assert tensor.device == "webgpu"
    assert (gpu.adapterRequests, pw.stats().dispatches) == (1, 1)


@on("main-jspi")
async def test_a_blocking_read_waits_for_the_device_through_jspi(pw, gpu):
    assert (pw.arange(3) * 2).tolist() == [0, 2, 4]
    assert (pw.default_device().kind, pw.default_device().blocking_reads) == ("webgpu", "jspi")


@on(*PAGES)
async def test_a_blocking_read_that_cannot_wait_for_the_device_names_init(pw, gpu):
    tensor = pw.arange(3) * 2
    for _ in range(500):  # Past the depth at which a flush is tried.
        tensor = in_callback(gpu, tensor.__neg__)
    for read in (tensor.tolist, tensor.__repr__, pw.default_device):
        with pytest.raises(pw.DeviceError, match=r"await pw\.init\(\)"):
            in_callback(gpu, read)
    assert pw.stats().dispatches == 0
    assert await pw.init() == "webgpu"
    assert in_callback(gpu, tensor.tolist) == [0, 2, 4]


@on("worker-canvas")
async def test_a_long_loop_before_the_device_is_there_can_be_read_or_dropped(pw, gpu):
    def loop(steps):
        total = pw.zeros(2, dtype=pw.int32)
        for _ in range(steps):
            total += 1
        return total

    loop(100_000)
    total, other = loop(20_000), loop(1000)
    assert pw.stats().submits == 0
    found = await asyncio.gather(total.tolist_async(), other.tolist_async())
    assert found == [[20_000] * 2, [1000] * 2]
    assert pw.stats().submits < 300  # None is for the loop that was dropped.
    assert pw.stats().live_bytes <= 512


@on("worker-canvas")
async def test_a_device_that_arrived_since_import_needs_no_init(pw, gpu):
    while not len(gpu.devices):
        await asyncio.sleep(0.01)
    assert (pw.arange(3) * 2).tolist() == [0, 2, 4]
    assert pw.default_device() == "webgpu"


@on(*PAGES, "strict-canvas")
async def test_reads_through_a_canvas_are_exact(pw, gpu):
    import js

    assert not js.crossOriginIsolated
    device = await pw.init()
    assert in_callback(gpu, lambda: device.blocking_reads) == "canvas"
    # Five more words travel with the data. A row is 64 to 1,024 words, and a tile is 4 MiB.
    for count in (1, 59, 60, 1019, 1020, 16_379, 16_380, MIB - 5, MIB - 4, MIB + 70_001):
        words = random_words(count, seed=count)
        np.testing.assert_array_equal(in_callback(gpu, on_gpu(pw, words).numpy), words)

    words = random_words(4099)
    words[:6] = [0x7FC00001, 0xFFFFFFFF, 0x7F800001, 0x80000000, 0x00000001, 0x00FFFFFF]
    for dtype in (np.float32, np.uint8):
        values = words.view(dtype)[:4099]
        found = in_callback(gpu, pw.tensor(values)[::-1].copy().numpy)
        assert found.tobytes() == values[::-1].tobytes()
    assert pw.stats().readbacks == 12


@on(*WITHOUT_JSPI)
async def test_notebook_habits_work_without_jspi(pw, gpu):
    from pyodide.ffi import can_run_sync

    assert not can_run_sync()
    await pw.init()
    tensor = pw.arange(5000) * 0.5
    assert "2.4995e+03" in repr(tensor)
    assert f"{tensor.mean():.2f}" == "1249.75"
    assert tensor[3] > 1
    with pw.profile() as profile:
        pw.eval(tensor + 1)
    assert len(profile.kernels) == 1


@on("worker-canvas")
async def test_a_canvas_that_adds_noise_is_not_used(pw, gpu):
    gpu.noisyCanvas = True
    await pw.init()
    words = random_words(100)
    tensor = on_gpu(pw, words)
    with pytest.raises(pw.DeviceError, match=r"await t\.data\(\)"):
        tensor.numpy()
    assert pw.default_device().blocking_reads == "none"
    np.testing.assert_array_equal(await tensor.data(), words)


@on(*PAGES)
async def test_a_loop_that_never_reads_or_yields_stays_bounded(pw, gpu):
    from pyweb_tensor._src.backends.webgpu import backend

    backend.MAX_IN_FLIGHT = 100  # Well below what the loops submit.
    await pw.init()
    total = pw.zeros(4, dtype=pw.int32)
    for _ in range(100_000):
        total += 1
    kept = []
    for _ in range(600):  # Each of these is a submit that needs new memory.
        kept.append(total + len(kept))
        pw.eval(kept[-1])
    assert pw.stats().submits > 1000
    assert gpu.mostSubmitsInFlight < 110
    assert gpu.reads < 100
    assert 0 < gpu.mostScopes <= 200
    assert gpu.liveBytes() < MIB
    assert kept[-1].tolist() == [100_599] * 4


@on("worker-canvas")
async def test_error_scopes_are_capped_while_the_event_loop_stands_still(pw, gpu):
    await pw.init()
    for step in range(80):
        pw.empty_cache()
        pw.eval(pw.arange(4) + step)
    assert 100 < gpu.mostScopes <= 200


@on(*PAGES)
async def test_a_burst_that_nothing_reads_is_sent_when_python_yields(pw, gpu):
    await pw.init()
    total = pw.zeros(4, dtype=pw.int32)
    start_burst(pw, total)
    before = gpu.submitsInFlight
    for _ in range(3):
        pw.eval(total.__iadd__(1))
    assert gpu.submitsInFlight == before
    await asyncio.sleep(0)
    assert gpu.submitsInFlight == before + 1
    assert total.tolist() == [43] * 4


@on("strict-canvas", start=False)
async def test_a_strict_page_that_forgets_the_bridge_is_told_what_to_do(start, gpu):
    import js

    with hidden(js.globalThis, "pywebTensorBridge"):
        pw = start()
        with pytest.raises(pw.DeviceError, match=r"EvalError.*js_bridge.*index\.js"):
            await pw.init("webgpu")
        with pytest.warns(RuntimeWarning, match="content security policy.*NumPy"):
            assert (pw.arange(2) + 1).tolist() == [1, 2]


@on("main-jspi")
async def test_js_arrays_become_tensors(pw, gpu):
    import js
    from pyodide.code import run_js

    kinds = {"Float32": "float32", "Int32": "int32", "Uint32": "uint32", "Uint8": "uint8"}
    for kind, dtype in {**kinds, "Uint8Clamped": "uint8"}.items():
        source = getattr(js, f"{kind}Array").of(9, 1, 2, 3).subarray(1)
        tensor = pw.tensor(source)
        source.fill(0)
        assert (tensor.dtype, (tensor * 2).tolist()) == (dtype, [2, 4, 6])
    assert pw.tensor(run_js("[[1.5, 2], [3, 4]]")).tolist() == [[1.5, 2], [3, 4]]
    assert pw.tensor(js.Float64Array.of(0.5), dtype=pw.float32).tolist() == [0.5]
    assert pw.tensor(js.Float32Array.new(0)).shape == (0,)
    assert (pw.ones(2) + js.Float32Array.of(1, 2)).tolist() == [2, 3]
    with pytest.raises(pw.DTypeError):
        pw.tensor(js.Object.new())


@on("desktop")
async def test_matplotlib_plots_tensors(pw, gpu):
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    x = pw.arange(20_000) * 0.5
    (line,) = plt.plot(x * 2)
    np.testing.assert_array_equal(line.get_xydata()[:, 1], np.arange(20_000))
    plt.plot(x, x + 1)
    plt.scatter(x[:50], x[:50])
    counts, _, _ = plt.hist(x * 3, bins=4)
    image = plt.imshow(x.reshape(100, 200) + 1)
    plt.gcf().canvas.draw()
    plt.close()
    assert counts.tolist() == [5000] * 4
    assert image.get_array()[1, 0] == 101
    assert pw.stats().readbacks < 10
