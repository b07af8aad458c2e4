import asyncio

import numpy as np
import pytest
from scenarios import EVERYWHERE, PAGES, in_callback, on, on_gpu, random_words


@on(*EVERYWHERE)
async def test_a_loss_raises_until_init_opens_a_new_device(pw, gpu):
    old = await pw.init()
    words = random_words(100)
    uploaded, stored, known = pw.tensor(words), on_gpu(pw, words), on_gpu(pw, words)
    known.numpy()
    pending, independent = stored + 1, uploaded + 1
    gpu.lose()

    for blocking in (stored.numpy, pending.numpy, independent.numpy, pw.synchronize):
        with pytest.raises(pw.DeviceLostError, match=r"await pw\.init\(\)"):
            blocking()
    with pytest.raises(pw.DeviceLostError, match=r"await pw\.init\(\)"):
        await stored.data()

    new = await pw.init()
    assert new == "webgpu"
    assert new != old
    with pytest.raises(pw.DeviceLostError):
        (stored + pw.ones(100, dtype=pw.uint32)).numpy()
    np.testing.assert_array_equal((uploaded + known).numpy(), words + words)
    pw.synchronize()


@on(*EVERYWHERE)
async def test_init_finds_a_loss_that_nothing_has_noticed(pw, gpu):
    for k in range(2):
        await pw.init()
        assert (pw.arange(2) + k).tolist() == [k, k + 1]
        gpu.lose()


@on(*PAGES)
async def test_reads_that_are_waiting_raise(pw, gpu):
    await pw.init()
    tensors = [on_gpu(pw, random_words(count)) for count in (10, 10, 100_000)]
    waits = [*(t.data() for t in tensors), (tensors[2] + 1).data(), pw.synchronize_async()]
    tasks = list(map(asyncio.ensure_future, waits))
    gpu.loseAtRead = gpu.reads + len(tasks)
    results = await asyncio.gather(*tasks, return_exceptions=True)
    assert [type(result) for result in results] == [pw.DeviceLostError] * 5
    first, second = await asyncio.gather(pw.init(), pw.init())
    assert first == second
    assert await (pw.arange(2) + 1).tolist_async() == [1, 2]


@on("main-jspi")
async def test_a_suspended_read_and_one_in_a_callback_raise(pw, gpu):
    tensor = on_gpu(pw, random_words(10))
    gpu.loseAtRead = gpu.reads + 1
    with pytest.raises(pw.DeviceLostError):
        tensor.numpy()

    await pw.init()
    tensor = on_gpu(pw, random_words(10))
    lost = gpu.devices[0].lost
    gpu.lose()
    await lost
    with pytest.raises(pw.DeviceLostError):
        in_callback(gpu, tensor.numpy)


@on("main-jspi", start=False)
async def test_a_refused_mapping_reveals_a_loss_that_the_browser_has_not_announced(start, gpu):
    for name in ("AbortError", "OperationError"):  # The specification's, and Firefox's.
        gpu.quietLossError = name
        pw = start()
        tensor = on_gpu(pw, random_words(10))
        await pw.synchronize_async()
        gpu.lose()
        with pytest.raises(pw.DeviceLostError):
            await tensor.data()


@on("main-jspi")
async def test_a_device_lost_before_its_first_use_is_replaced(pw, gpu):
    while not len(gpu.devices):
        await asyncio.sleep(0.01)
    lost = gpu.devices[0].lost
    gpu.lose()
    await lost
    assert (pw.arange(2) + 1).tolist() == [1, 2]
    assert pw.default_device() == "webgpu"


@on(*PAGES)
async def test_a_crash_of_the_gpu_process(pw, gpu):
    await pw.init()
    tensor = on_gpu(pw, random_words(10))
    lost = gpu.devices[0].lost
    print("crash the GPU process")
    await lost
    with pytest.raises(pw.DeviceLostError):
        tensor.numpy()
    await pw.init("webgpu")
    assert (pw.arange(2) + 1).tolist() == [1, 2]
