"""Work that the GPU rejects reads back as stale data, which must never reach the caller."""

import gc

import numpy as np
import pytest
from scenarios import EVERYWHERE, PAGES, on, on_gpu, random_words, start_burst


async def check_failure(pw, gpu, sabotage, reason):
    await pw.init()
    words = random_words(50_000)
    older, uploaded = on_gpu(pw, words), pw.tensor(words)
    pw.eval([older + k for k in range(6)])  # Stale data, and room to go on without a check.
    pw.synchronize()

    sabotage()
    failed = older ^ (uploaded * 3)
    pw.eval(failed)
    gpu.editShaders("", "")
    stored, pending = failed + 1, failed.sum()
    pw.eval(stored)
    with pytest.raises(pw.DeviceError, match=reason):
        await stored.data()
    for tensor in (failed, stored, pending, failed[:3], stored + older):
        with pytest.raises(pw.DeviceError, match=reason) as caught:
            tensor.numpy()
        assert caught.type is pw.DeviceError
    pw.synchronize()  # The error has been delivered.
    np.testing.assert_array_equal((older ^ (uploaded * 3)).numpy(), words ^ (words * 3))


@on(*EVERYWHERE)
async def test_a_failed_submit(pw, gpu):
    await check_failure(pw, gpu, lambda: setattr(gpu, "failNextSubmit", True), "4294967295")


@on(*EVERYWHERE)
async def test_a_failed_upload(pw, gpu):
    await check_failure(
        pw, gpu, lambda: setattr(gpu, "failNextUpload", True), "upload|multiple of 4"
    )


@on(*EVERYWHERE)
async def test_a_shader_that_does_not_compile(pw, gpu):
    await check_failure(pw, gpu, lambda: gpu.editShaders("fn main", "not_wgsl fn main"), "not_wgsl")


@on(*EVERYWHERE)
async def test_synchronize_raises_a_failure_once_whatever_found_it(pw, gpu):
    await pw.init()
    for find in (lambda: None, lambda: pw.eval(pw.arange(70_000) + 1)):
        gpu.failNextSubmit = True
        pw.eval(pw.arange(4) + 1)
        find()
        with pytest.raises(pw.DeviceError, match="rejected"):
            pw.synchronize()
        await pw.synchronize_async()
    assert (pw.arange(2) + 1).tolist() == [1, 2]


@on(*PAGES)
async def test_a_failure_in_a_burst_reaches_every_flush_that_shared_the_submit(pw, gpu):
    await pw.init()
    total = pw.zeros(4, dtype=pw.int32)
    start_burst(pw, total)
    pw.eval(*(total + k for k in range(30)))  # So that the flushes below need no new memory,
    pw.eval(total + 1)  # and no new shader.
    pw.synchronize()
    results = []
    for k in range(20):
        gpu.failNextSubmit |= k == 5
        results.append(total + k)
        pw.eval(results[-1])
    assert gpu.submitsInFlight < 5
    for result in results[::-1]:
        with pytest.raises(pw.DeviceError, match="rejected"):
            result.numpy()
    assert (total + 1).tolist() == [41] * 4


@on("desktop")
async def test_a_failure_keeps_no_tensor_alive(pw, gpu):
    def fail():
        gpu.failNextSubmit = True
        (pw.arange(1000) + 1).numpy()

    with pytest.raises(pw.DeviceError):
        fail()
    gc.collect()
    assert pw.stats().live_bytes == 0
