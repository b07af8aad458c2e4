"""What happens while a read waits, and while nothing does."""

import asyncio

from scenarios import MIB, on, on_gpu, random_words


@on("main-jspi")
async def test_only_a_short_wait_prompts_the_browser(pw, gpu):
    from pyodide.ffi import create_once_callable

    await pw.init()
    short, long = (on_gpu(pw, random_words(4, seed)) for seed in range(2))
    gpu.emptySubmits = 0
    await short.data()
    assert gpu.emptySubmits

    await asyncio.sleep(0.05)
    gpu.emptySubmits = 0
    gpu.atNextRead(create_once_callable(lambda: gpu.skip(100)))
    await long.data()
    assert gpu.emptySubmits <= 1


@on("main-jspi")
async def test_a_software_adapter_is_left_to_its_work(pw, gpu):
    gpu.softwareAdapter = True
    await pw.init("webgpu")
    await on_gpu(pw, random_words(4)).data()
    assert not gpu.emptySubmits


@on("worker-canvas")
async def test_an_idle_page_gives_its_pool_back(pw, gpu):
    from pyweb_tensor._src.backends import pool

    pool.IDLE_SECONDS, pool.IDLE_BYTES = 0.01, MIB
    await pw.init()
    pw.eval(pw.arange(MIB))
    assert gpu.liveBytes() > 4 * MIB
    await asyncio.sleep(0.1)  # Timers fire in order, however slow the machine is.
    assert gpu.liveBytes() < 4 * MIB
