"""The "wasm" device with and without cross-origin isolation, on a page and in a worker."""

import os
from unittest import mock

import numpy as np
import pytest
from scenarios import MIB, on


def check_work(pw):
    """Kernels of many tasks, of each kind. Small integers keep the sums exact."""
    x = np.random.default_rng(0).integers(-3, 4, (300, 1000)).astype(np.float32)
    t = pw.tensor(x)
    np.testing.assert_array_equal((t @ t.T).numpy()[::37], x[::37] @ x.T)
    np.testing.assert_array_equal((t.T * 2 + 1).numpy(), x.T * 2 + 1)
    np.testing.assert_array_equal(t.cumsum(1).numpy(), x.cumsum(1))
    for axis in (None, 0, 1):
        np.testing.assert_array_equal(t.sum(axis).numpy(), x.sum(axis))
    # Several modules are loaded in the middle of this one call.
    total = pw.fori_loop(0, 3, lambda i, y: pw.concatenate([abs(y[1:]), y[:1] - i]), t[0, :3])
    a, b, c = x[0, :3]
    assert total.tolist() == [abs(a), abs(abs(b) - 1), abs(c) - 2]


def a_worker_helps(pw):
    """Whether products leave a mark in the first worker's scratch memory."""
    from pyweb_tensor._src.backends.wasm.codegen.matmul import SCRATCH_BYTES

    backend, ones = pw.default_device()._backend, pw.ones((512, 512)).copy()
    word = np.zeros(1, np.float32)
    for _ in range(200):
        pw.eval(ones)
        pw.eval(ones @ ones)
        backend.machine.read(2**16 + SCRATCH_BYTES, word.ctypes.data, 4)
        if word[0] == 1:
            return True
    return False


@on("isolated-main", "isolated-worker")
async def test_workers_share_the_work(pw, gpu):
    device = await pw.init("wasm", threads=2)
    assert (device.limits["threads"], "threads" in device.features) == (2, True)
    assert a_worker_helps(pw)
    for threads in (2, 3, 1):
        assert (await pw.init(threads=threads)).limits["threads"] == threads
        ballast = pw.ones(threads * 4 * MIB)  # The memory grows while the workers are there.
        check_work(pw)
        assert ballast.sum().item() == ballast.size


@on("main-jspi")
async def test_without_isolation_there_is_one_thread(pw, gpu):
    device = await pw.init("wasm", threads=4)
    assert (device.limits["threads"], "threads" in device.features) == (1, False)
    check_work(pw)
    for threads in (0, -1, 1.5, "2", True, 1000):
        with pytest.raises(ValueError, match="threads has to be an int from 1 to 64"):
            await pw.init(threads=threads)


@on("isolated-main", start=False)
async def test_the_environment_sets_the_threads_and_nothing_waits_for_them(start, gpu):
    with mock.patch.dict(os.environ, PYWEB_TENSOR_DEVICE="wasm", PYWEB_TENSOR_THREADS="3"):
        pw = start()
        check_work(pw)  # Without JSPI or an `await`, the workers cannot even have started.
    assert pw.default_device().limits["threads"] == 3
    with (
        mock.patch.dict(os.environ, PYWEB_TENSOR_THREADS="many"),
        pytest.raises(ValueError, match=r"PYWEB_TENSOR_THREADS .* got 'many'"),
    ):
        await start().init("wasm")


@pytest.mark.slow
@on("isolated-strict")
async def test_a_policy_against_workers_leaves_one_thread_and_says_so(pw, gpu):
    with pytest.warns(RuntimeWarning, match="worker-src blob:"):
        assert (await pw.init("wasm", threads=2)).limits["threads"] == 1
    check_work(pw)


@on("main-jspi")
async def test_memory_is_reused_in_a_long_loop(pw, gpu):
    heap = (await pw.init("wasm"))._backend.heap
    sizes = []
    for step in range(600):
        x = pw.ones(1000 * (step * 37 % 200 + 1)) * step
        assert pw.sort(x[:9] + x.sum())[0] >= 0
        if step % 50 == 49:
            pw.empty_cache()
            sizes.append(heap.size)
    assert sizes[-1] == sizes[4]


@on("main-jspi")
async def test_running_out_of_memory_loses_nothing(pw, gpu):
    await pw.init("wasm")
    kept = pw.arange(4) + 1
    pw.eval(kept)
    with pytest.raises(pw.OutOfMemoryError, match="WebAssembly could not allocate"):
        pw.eval([pw.full(2**29 - 2**20, value) for value in (1.0, 2.0, 3.0)])
    assert (kept * 2).tolist() == [2, 4, 6, 8]
