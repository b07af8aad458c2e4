"""Reads that overlap, are cancelled, or are interrupted."""

import asyncio
import gc
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest
from scenarios import MIB, PAGES, on, on_gpu, random_words

SPARE_STAGING_BYTES = 8 * 2**16
ENGINE = ("pyweb_tensor._src.runtime", "pyweb_tensor._src.backends")


async def check_nothing_is_left(pw, gpu, empty):
    await pw.synchronize_async()
    gc.collect()
    pw.empty_cache()
    assert pw.stats().live_bytes == 0
    assert gpu.liveBytes() <= empty + SPARE_STAGING_BYTES


@on(*PAGES)
async def test_many_tasks_read_at_once(pw, gpu):
    from pyodide.ffi import can_run_sync

    words = random_words(20_000)

    async def task(shared, k):
        size = 7 if k % 3 else 20_000
        mine = shared[:size] + k
        for step in range(3):
            mine += 1
            # Without JSPI, only an await can wait for the device to start.
            found = (
                mine.numpy() if (k + step) % 2 and (step or can_run_sync()) else await mine.data()
            )
            np.testing.assert_array_equal(found, (words * 3)[:size] + k + step + 1)

    shared = pw.tensor(words) * 3
    await asyncio.gather(*(task(shared, k) for k in range(40)))
    assert gpu.adapterRequests == 1
    del shared
    await check_nothing_is_left(pw, gpu, MIB // 2)


@on("desktop")
async def test_many_threads_read_at_once(pw, gpu):
    await pw.init()
    shared = pw.arange(5000) * 3

    def work(k):
        return (shared[: 50 * k + 1] + k).tolist()[-1]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(work, range(100))) == [151 * k for k in range(100)]
    finally:
        sys.setswitchinterval(interval)


@on(*PAGES)
async def test_cancelled_reads_leave_nothing_behind(pw, gpu):
    from pyodide.ffi import create_once_callable

    starting = asyncio.ensure_future((pw.arange(3) + 1).data())
    await asyncio.sleep(0)
    assert starting.cancel()
    await pw.init()
    empty = gpu.liveBytes()

    words = random_words(MIB // 4)
    stored, out = on_gpu(pw, words), np.zeros_like(words)
    pending = stored + 1
    for tensor in [stored, pending] * 4:
        reads = gpu.reads
        task = asyncio.ensure_future(tensor.data(out=out))
        gpu.atNextRead(create_once_callable(task.cancel))
        with pytest.raises(asyncio.CancelledError):
            await task
        assert gpu.reads == reads + 1
    np.testing.assert_array_equal(await pending.data(), words + 1)
    assert not out.any()
    del stored, pending, tensor, task, starting
    await check_nothing_is_left(pw, gpu, empty)


@on("main-jspi")
async def test_interrupted_reads_leave_nothing_behind(pw, gpu):
    await pw.init()
    empty = gpu.liveBytes()
    words = random_words(MIB // 4)
    stored = on_gpu(pw, words)
    part = stored[:20_000]  # Too little of the tensor for a host copy to be kept.
    for _ in range(10):
        gpu.interruptNextRead = True
        with pytest.raises(KeyboardInterrupt):
            for _ in range(1000):  # Pyodide looks for a signal only now and then.
                part.numpy()
    np.testing.assert_array_equal((stored + 1).numpy(), words + 1)
    del stored, part
    await check_nothing_is_left(pw, gpu, empty)


def interrupted(function, at):
    """Handles Ctrl+C at the function's `at`th call into the engine, if it gets there."""
    calls = count()

    def trace(frame, event, _):
        is_engine = frame.f_globals["__name__"].startswith(ENGINE)
        if is_engine and not in_finalizer(frame) and next(calls) == at:
            signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.settrace(trace)
    try:
        function()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
        signal.signal(signal.SIGINT, before)
    return False


def in_finalizer(frame):
    """Python drops an exception raised there, so no caller would see the interrupt."""
    return bool(frame) and (frame.f_code.co_name == "__del__" or in_finalizer(frame.f_back))


@on("main-jspi")
async def test_an_interrupt_at_any_point_of_a_read_leaves_the_values_right(pw, gpu):
    await pw.init()
    words = random_words(8)
    stored = on_gpu(pw, words)
    for at in count():
        result = stored + pw.tensor(words)
        pw.empty_cache()
        if not interrupted(result.numpy, at):
            break
        other = pw.tensor(~words) + stored
        assert other.tolist() == [2**32 - 1] * 8, at
        assert result.tolist() == (words * 2).tolist(), at
        pw.synchronize()
    assert at > 30
