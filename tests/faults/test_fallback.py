"""Where WebGPU cannot be had: one warning that says why, then the next device."""

import asyncio
import itertools
import os
import re
import sys
from unittest import mock

import pytest
from scenarios import EVERYWHERE, hidden, on


async def check_fallback(start, reason):
    for read in (lambda t: t.tolist_async(), lambda t: asyncio.sleep(0, t.tolist())):
        pw = start()
        with pytest.warns(RuntimeWarning, match=f"{reason}.*with WebAssembly") as caught:
            results = await asyncio.gather(*(read(pw.arange(2) + k) for k in range(3)))
            assert await pw.init() == "wasm"
        assert results == [[0, 1], [1, 2], [2, 3]]
        assert len(caught) == 1

    with pytest.raises(pw.DeviceError, match=reason):
        await pw.init("webgpu")
    with pytest.raises(pw.DeviceError, match=reason):
        pw.ones(2, device="webgpu")
    assert pw.devices()[0] == pw.default_device()
    assert pw.devices() in (["wasm", "cpu"], ["wasm", "webgl", "cpu"])

    with mock.patch.dict(os.environ, PYWEB_TENSOR_DEVICE="webgpu"):
        pw = start()
    with pytest.raises(pw.DeviceError, match=reason):
        await (pw.arange(2) + 1).data()


@on("main-jspi", start=False)
async def test_no_webgpu(start, gpu):
    import js

    with hidden(js.Navigator.prototype, "gpu"):
        await check_fallback(start, "no WebGPU")


def loaded(*packages):
    return [f"pyweb_tensor._src.{package}" in sys.modules for package in packages]


@on("worker-canvas", start=False)
async def test_without_webgpu_a_blocking_read_needs_no_init(start, gpu):
    import js

    with hidden(js.WorkerNavigator.prototype, "gpu"):
        pw = start()
        with pytest.warns(RuntimeWarning, match="no WebGPU.*WebGL2 has only a software adapter"):
            assert (pw.arange(2) + 1).tolist() == [1, 2]
    assert loaded("backends.wasm.codegen", "backends.webgl.codegen") == [True, False]


@on("main-jspi")
async def test_a_gpu_is_chosen_and_no_other_back_end_is_loaded(pw, gpu):
    assert (pw.arange(2) + 1).tolist() == [1, 2]
    assert loaded("backends.wasm", "backends.webgl", "backends.cpu") == [False] * 3
    assert pw.devices() == ["webgpu", "wasm", "webgl", "cpu"]


@on("main-jspi", start=False)
async def test_hardware_webgl_comes_before_wasm(start, gpu):
    import js

    with hidden(js.Navigator.prototype, "gpu"):
        pw = start()
        from pyweb_tensor._src.backends.webgl import opening

        opening._SOFTWARE = re.compile("no such adapter")
        with pytest.warns(RuntimeWarning, match="no WebGPU.*with WebGL2 instead"):
            assert (pw.arange(2) + 1).tolist() == [1, 2]
        assert loaded("backends.wasm") == [False]
        assert pw.devices() == ["webgl", "wasm", "cpu"]


@on("main-jspi", start=False)
async def test_a_software_adapter_comes_after_wasm_and_before_numpy(start, gpu):
    import js

    gpu.softwareAdapter = True
    pw = start()
    with pytest.warns(RuntimeWarning, match="WebGPU has only a software adapter.*WebAssembly"):
        assert await pw.init() == "wasm"
    reads = gpu.reads
    await pw.synchronize_async()
    assert gpu.reads == reads  # The adapter that was passed over is not waited for,
    pw.eval(pw.arange(2, device="webgpu") + 1)
    await pw.synchronize_async()
    assert gpu.reads > reads  # until it has work.
    assert pw.devices() == ["wasm", "webgpu", "webgl", "cpu"]

    validate, js.WebAssembly.validate = js.WebAssembly.validate, js.Function.new("return false")
    try:
        pw = start()
        assert await pw.init() == "webgpu"
        with pytest.raises(pw.DeviceError, match="no SIMD"):
            await pw.init("wasm")
    finally:
        js.WebAssembly.validate = validate


@on("main-jspi")
async def test_tensors_move_between_any_two_devices_and_do_not_mix(pw, gpu):
    for first, second in itertools.permutations(("webgpu", "webgl", "wasm", "cpu"), 2):
        made = pw.arange(3, device=first) * 2
        moved = made.to_device(second)
        assert ((moved + 1).device, (moved + 1).tolist()) == (second, [1, 3, 5])
        with pytest.raises(pw.DeviceError, match=rf"add: .*{first} \(.*{second} \(.*to_device"):
            made + moved


@on("desktop")
async def test_the_desktop_has_no_browser_devices(pw, gpu):
    assert pw.devices() == ["webgpu", "cpu"]
    for kind in ("webgl", "wasm"):
        with pytest.raises(pw.DeviceError, match="only in a browser"):
            await pw.init(kind)


@on("no-adapter", start=False)
async def test_no_adapter(start, gpu):
    await check_fallback(start, "no adapter")


@on("insecure", start=False)
async def test_an_insecure_page(start, gpu):
    await check_fallback(start, "secure page")


@on("main-jspi", start=False)
async def test_a_request_that_never_settles(start, gpu):
    gpu.adapterHangs = True
    await check_fallback(start, "no device within 30 seconds")


@on("worker-canvas", "desktop", start=False)
async def test_the_environment_names_the_device(start, gpu):
    with mock.patch.dict(os.environ, PYWEB_TENSOR_DEVICE="cpu"):
        pw = start()
    assert (pw.arange(2) + 1).tolist() == [1, 2]
    assert pw.default_device() == "cpu"
    assert gpu.liveBytes() == 0
    assert await pw.init("webgpu") == pw.ones(1).device == "webgpu"

    with mock.patch.dict(os.environ, PYWEB_TENSOR_DEVICE="cuda"):
        pw = start()
    with pytest.raises(pw.DeviceError, match=r"'cuda' \(from PYWEB_TENSOR_DEVICE\).*'webgpu'"):
        await (pw.arange(2) + 1).data()
    assert await pw.init("cpu") == "cpu"


@on(*EVERYWHERE, start=False)
async def test_arithmetic_that_drops_nan_warns_once(start, gpu):
    gpu.editShaders("p.nan * p.zero", "p.zero")  # What a compiler with fast math does.
    pw = start()
    with pytest.warns(RuntimeWarning, match="does not keep NaN") as caught:
        for k in range(3):
            assert await (pw.arange(2) + k).tolist_async() == [k, k + 1]
    assert len(caught) == 1
