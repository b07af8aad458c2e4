"""What happens while a read waits, and while nothing does."""

import asyncio

import numpy as np
import pytest
from scenarios import EVERYWHERE, MIB, on, on_gpu, random_words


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
    x = on_gpu(pw, random_words(4))
    gpu.emptySubmits = 0
    await x.data()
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


def count_reads(pw, log):
    """Lists how each of the default device's copies to the host begins."""
    driver = pw.default_device()._backend.driver
    for name in ("read_ahead", "read"):

        def logged(*args, name=name, original=getattr(driver, name)):  # noqa: B008
            log.append(name)
            return original(*args)

        setattr(driver, name, logged)


def looked_up(pw, place):
    """A stored scalar, ten times `place`, with a guard that it is under 4."""
    places = on_gpu(pw, np.array([place], np.uint32)).astype("int32")
    value = (pw.arange(4) * 10)[places].sum()
    pw.eval(value)
    return value


def prefetch(tensor):
    from pyweb_tensor._src.runtime import reading

    reading.prefetch(tensor._node)


@on(*EVERYWHERE)
async def test_a_value_and_its_guards_come_in_one_trip(pw, gpu):
    await pw.init()
    good, bad, log = looked_up(pw, 2), looked_up(pw, 7), []
    count_reads(pw, log)
    assert (good.item(), log) == (20, ["read"])
    for _ in range(2):
        with pytest.raises(IndexError):
            bad.item()


@on(*EVERYWHERE)
async def test_a_loop_reads_ahead_for_as_long_as_it_reads(pw, gpu):
    await pw.init()
    values, log = [looked_up(pw, place) for place in (0, 1, 2, 7, *[3] * 6)], []
    count_reads(pw, log)
    for place, value in enumerate(values[:3]):
        prefetch(value)
        assert value.item() == 10 * place
    assert log.count("read_ahead") == 2
    prefetch(values[3])
    with pytest.raises(IndexError):
        await values[3].data()
    for value in values[4:]:
        prefetch(value)
    assert log.count("read_ahead") == 3 + 4
    log.clear()
    assert [value.item() for value in values[6:8]] == [30] * 2
    assert not log
    assert values[4].item() == values[-1].item() == 30


@on(*EVERYWHERE)
async def test_a_read_ahead_is_never_stale(pw, gpu):
    await pw.init()

    @pw.jit
    def bump(x):
        x += 1

    total = on_gpu(pw, np.zeros(1, np.uint32))
    for turn in range(1, 6):
        bump(total)
        prefetch(total)
        assert total.item() == 2 * turn - 1
        prefetch(total)
        bump(total)
        prefetch(total)
        bump(total)
        assert total.item() == 2 * turn + 1
        total -= 1


@on("main-jspi", "desktop")
async def test_a_read_ahead_tells_earlier_failures_from_later_ones(pw, gpu):
    await pw.init()
    for _ in range(2):
        value = looked_up(pw, 1)
        prefetch(value)
        assert value.item() == 10
    value = looked_up(pw, 2)
    prefetch(value)
    gpu.failNextSubmit = True
    later = value + 1
    pw.eval(later)
    assert value.item() == 20
    prefetch(later)
    with pytest.raises(pw.DeviceError, match="rejected"):
        later.item()
