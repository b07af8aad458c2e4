"""Fusion, caching and memory, by counting dispatches, compiles and bytes."""

import gc
import math

import numpy as np
import pytest
from support.compare import assert_same, counting, resident, sample, small_ints, softmax

import pyweb_tensor as pw
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.runtime import backlog
from pyweb_tensor._src.runtime.devices import devices


def layer_norm(x):
    centred = x - x.mean(1, keepdims=True)
    return centred / pw.sqrt((centred * centred).mean(1, keepdims=True) + 1e-5)


ONE_DISPATCH = {
    "chain": lambda x, w, b: ((x * x + x).relu() * 0.5).tanh(),
    "long chain": lambda x, w, b: sum(x * k for k in range(40)),
    "views and broadcasts": lambda x, w, b: (x.T[::2] + 1).T[1:] * b[::2].exp(),
    "stencil": lambda x, w, b: sum(x[i : i + 30, j : j + 30] for i in range(3) for j in range(3)),
    "dense layer": lambda x, w, b: (x @ w + b).relu(),
    "vector layer": lambda x, w, b: (x[0] @ w.T + b).relu(),
    "reduction": lambda x, w, b: (x * x).sum(1) * 2,
    "softmax": lambda x, w, b: x.softmax(),
    "masked softmax": lambda x, w, b: pw.where(b > 0, x * 0.125, -pw.inf).softmax(),
    "layer norm": lambda x, w, b: layer_norm(x) * b,
    "conv layer": lambda x, w, b: pw.conv2d(
        x.reshape(1, 4, 16, 40), w[:, :36].reshape(64, 4, 3, 3), b, padding=1
    ).relu(),
}


@pytest.mark.parametrize("build", ONE_DISPATCH.values(), ids=ONE_DISPATCH)
def test_one_dispatch_and_one_submit(build):
    x, w, b = (pw.tensor(sample(shape)) for shape in [(40, 64), (64, 64), 64])
    with counting() as work:
        result = build(x, w, b)
    assert work.submits == 0
    with counting() as work:
        result.numpy()
    assert (work.dispatches, work.submits, work.readbacks) == (1, 1, 1)


def test_many_kernels_are_one_submit_and_one_call_to_the_driver(monkeypatch):
    x = resident(sample((8, 8)))
    pw.eval((x @ x @ x).sum(0))
    calls = []
    if driver := getattr(devices.default, "driver", None):
        send = driver.dispatch
        monkeypatch.setattr(driver, "dispatch", lambda *args: calls.append(args) or send(*args))
    with counting() as work:
        pw.eval((x @ x @ x).sum(0))
    assert work.dispatches <= 3
    assert (work.submits, len(calls)) == (1, 1 if driver else 0)


def test_a_burst_of_flushes_keeps_its_order():
    state, step = resident(np.zeros(4, np.int32)), resident(np.ones(4, np.int32))
    for count in range(300):
        state *= 3
        state += pw.tensor([count] * 4) if count % 97 == 0 else step
        pw.eval(state)
        if count % 131 == 0:
            pw.empty_cache()
    expected = 0
    for count in range(300):
        expected = (expected * 3 + (count if count % 97 == 0 else 1)) % 2**32
    assert state.astype(pw.uint32).tolist() == [expected] * 4


def test_a_held_result_is_computed_once():
    x = pw.tensor(sample((20, 20)))
    product = x @ x
    active = product.relu()
    pending = active - 1
    with counting() as work:
        (active * 2).numpy()
        product.numpy()
        active.numpy()
    assert work.dispatches <= 1
    with counting() as work:
        pending.numpy()
    assert work.dispatches <= 1
    assert_same(pending, np.maximum(product.numpy(), 0) - 1)


def test_new_scalars_and_sizes_compile_next_to_nothing():
    def step(size, rate):
        x = small_ints((size, 24))
        tensor = pw.tensor(x)
        assert_same(tensor * rate + 1, x * rate + 1)
        assert_same(tensor @ tensor.T, x @ x.T)
        assert_same(tensor.softmax(), softmax(x), rtol=1e-5)

    step(20, 3.0)
    step(21, 3.0)
    with counting() as work:
        for size in range(22, 50):
            step(size, float(size))
    assert work.compiles == 0


def test_a_repeated_graph_is_planned_once(caplog):
    x = resident(sample(8))
    with caplog.at_level("DEBUG", "pyweb_tensor"):
        for step in range(10):
            pw.eval(x[step % 2 * 4 :][:3].sin() * step - 17)
    assert sum("planned" in message for message in caplog.messages) == 1


def test_a_chain_takes_no_memory_but_its_inputs_and_output():
    gc.collect()
    before = pw.stats().live_bytes
    pw.reset_peak_bytes()
    a, b = pw.tensor(sample(2**16)), pw.tensor(sample(2**16))
    result = ((a * b + a).relu() * 0.5).tanh()
    pw.eval(result)
    assert pw.stats().peak_bytes - before == 3 * a.nbytes
    del a, b, result
    assert pw.stats().live_bytes == before


def test_an_input_is_overwritten_only_when_nothing_else_can_see_it():
    x = sample(1024)
    tensor = resident(x)
    pw.reset_peak_bytes()
    tensor += 1
    pw.eval(tensor)
    assert pw.stats().peak_bytes == pw.stats().live_bytes
    for keep in (
        lambda t: t * 1,
        lambda t: t.copy(),
        lambda t: t[::-1].copy()[::-1],
        lambda t: t[5],
    ):
        tensor = resident(x)
        witness = keep(tensor)
        tensor += witness
        pw.eval(tensor)
        assert_same(witness, keep(x))


def test_the_pool_reuses_buffers():
    pw.empty_cache()
    assert pw.stats().pooled_bytes == 0
    pw.eval(pw.ones(1024))
    assert pw.stats().pooled_bytes == 4096
    kept = pw.ones(1000)
    pw.eval(kept)
    assert pw.stats().pooled_bytes == 0


def live_nodes():
    return sum(type(item) is Node for item in gc.get_objects())


def test_a_long_loop_without_a_read_runs_in_flat_memory():
    gc.collect()
    nodes, before = live_nodes(), pw.stats().live_bytes
    pw.reset_peak_bytes()
    x, y = pw.ones(8), pw.zeros(8)
    for _ in range(100_000):
        y = y + x
    assert live_nodes() - nodes <= backlog.MAX_DEPTH + 2
    assert pw.stats().peak_bytes - before <= 1024
    assert y.tolist() == [100_000] * 8


def test_unread_summaries_do_not_keep_every_state_alive():
    state, history = pw.zeros(2**14), []
    pw.reset_peak_bytes()
    before = pw.stats().live_bytes
    for _ in range(600):
        state = state + 1
        history.append(state.max() * 2)
    assert pw.stats().peak_bytes - before < 10 * state.nbytes
    assert pw.stack(history).tolist() == list(range(2, 1201, 2))


def test_pending_work_does_not_keep_many_large_inputs_alive(monkeypatch):
    monkeypatch.setattr(backlog, "PRESSURE_BYTES", 2**18)
    block, total = np.ones(2**14, np.float32), pw.zeros(2**14)
    pw.reset_peak_bytes()
    before = pw.stats().live_bytes
    for _ in range(150):
        total = total + block
    assert total.min().item() == 150
    assert pw.stats().peak_bytes - before < 25 * block.nbytes


def test_explain_shows_the_plan_and_runs_nothing(device):
    x = pw.tensor(sample((32, 32)))
    result = (x @ x).tanh()
    with counting() as work:
        text = pw.explain(result)
    assert (work.submits, work.compiles) == (0, 0)
    assert text.startswith("plan of 1 kernel")
    assert "dot_tanh" in text
    assert ("@compute" in text) == (device.kind == "webgpu")
    pw.eval(result)
    assert "already computed" in pw.explain(result)


def test_profile_times_each_kernel():
    x = resident(sample((128, 128)))
    with pw.profile() as outer:
        pw.eval((x @ x).sum(0))
        with pw.profile() as inner:
            pw.eval(x + 1)
    pw.eval(x + 2)
    assert [kernel.name for kernel in outer.kernels] == ["dot", "sum", "add"]
    assert [kernel.name for kernel in inner.kernels] == ["add"]
    assert all(math.isfinite(k.milliseconds) and k.milliseconds >= 0 for k in outer.kernels)
    assert "dot" in str(outer)
