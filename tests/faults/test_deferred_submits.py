"""A first training step goes on in Python while its shaders compile."""

import asyncio

import numpy as np
import pytest
from scenarios import on

X, W = np.random.default_rng(0).integers(-3, 4, (2, 4, 4)).astype(np.float32)


def step(pw):
    """The loss, and the weights after an update. Nothing is read."""
    weights, shift = pw.tensor(W, requires_grad=True), W.copy()
    loss = ((pw.tensor(X) @ weights) ** 2).sum()
    loss.backward()
    updated = weights.detach() - weights.grad + pw.tensor(shift)
    pw.eval(updated)
    shift[:] = 0
    return loss, updated


def check(loss, updated):
    np.testing.assert_array_equal(updated.numpy(), 2 * W - 2 * X.T @ X @ W)
    assert loss.item() == ((X @ W) ** 2).sum()


async def started(pw):
    await pw.init("webgpu")
    return pw.default_device()._backend


@on("main-jspi", "worker-canvas")
async def test_no_plan_of_a_first_step_waits_for_its_shaders(pw, gpu):
    backend = await started(pw)
    results = step(pw)
    assert backend.queue.deferred == (3 if backend.blocking_reads == "jspi" else 0)
    check(*results)
    results = step(pw)
    assert backend.queue.deferred == 0
    check(*results)


@on("main-jspi")
async def test_deferred_work_runs_without_a_read(pw, gpu):
    backend = await started(pw)
    results = step(pw)
    backend.pool.trim()  # The deferred submits use some of these buffers.
    await backend.driver.compiled().wait()
    await asyncio.sleep(0.05)
    assert not backend.driver._bursts.deferred
    check(*results)


@on("main-jspi")
async def test_a_loop_with_no_reads_defers_only_so_much(pw, gpu):
    backend = await started(pw)
    for _ in range(10):
        results = step(pw)
    assert backend.queue.deferred == 0
    check(*results)


@on("main-jspi")
async def test_a_deferred_submit_that_fails_is_reported(pw, gpu):
    await started(pw)
    gpu.editShaders("fn main(", "fn main(,")
    _, updated = step(pw)
    with pytest.raises(pw.DeviceError, match="rejected"):
        updated.numpy()
