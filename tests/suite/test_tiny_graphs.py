"""Tiny graphs, which run on the host unless the device was asked for by name."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.compare import assert_same
from support.programs import Program

import pyweb_tensor as pw
from pyweb_tensor._src.runtime import tiny
from pyweb_tensor._src.runtime.devices import devices


@pytest.fixture(autouse=True)
def unnamed(monkeypatch):
    monkeypatch.setattr(devices, "wanted", None)
    monkeypatch.setattr(devices, "named", set())
    monkeypatch.setattr(tiny, "FLUSH_COST", 200_000)  # The same on every kind of device.
    monkeypatch.setattr(tiny, "WAIT_COST", 0)


def counted(function):
    """The result, and how many submits and host evaluations it took."""
    before = pw.stats()
    result = function()
    after = pw.stats()
    return result, after.submits - before.submits, after.host_evaluations - before.host_evaluations


def newton(x, steps):
    for _ in range(steps):
        better = 0.5 * (x + 2 / x)
        change, x = float(abs(better - x).max()), better
    return change, x


def test_a_loop_with_a_test_at_each_step_needs_no_device():
    (change, root), submits, evaluations = counted(lambda: newton(pw.tensor([1.0, 3.0]), 10))
    assert (change, submits, evaluations) == (0, 0, 10)
    assert_same(root, np.full(2, 2**0.5, np.float32))


def test_a_loop_whose_state_is_on_the_device_moves_to_the_host():
    start = pw.tensor([0.0, 2.0]) + 1
    pw.eval(start)
    (_, root), submits, _ = counted(lambda: newton(start, 30))
    assert submits <= 4
    assert_same(root, np.full(2, 2**0.5, np.float32))


def test_metrics_between_other_work_stay_on_the_device():
    def run(state):
        for _ in range(8):
            state += 1
            pw.eval(state)
            total = state.sum().item()
        return total

    assert counted(lambda: run(pw.zeros(4))) == (32, 16, 0)


@pytest.mark.parametrize("how", ["init", "device="])
def test_a_device_that_was_named_gets_everything(device, how):
    devices.wanted = device.kind if how == "init" else None
    x = pw.tensor([1.0, 2.0], device=device.kind if how == "device=" else None)
    assert counted(lambda: (x + 1).sum().item()) == (5, 1, 0)


def test_asking_what_is_available_names_nothing(device):
    assert pw.is_available(device.kind)
    assert counted(lambda: pw.arange(3, device=device).sum().item()) == (3, 0, 1)


@pytest.mark.parametrize(
    "work",
    [
        lambda: (pw.tensor(np.ones(2**18, np.float32)) * 2).sum(),
        lambda: (pw.ones((64, 64)) @ pw.ones((64, 64)))[0, 0],
        lambda: pw.ones(2, "bfloat16").sum(),
        lambda: pw.vectorize(lambda x: x + 1)(pw.ones(2))[0],
    ],
)
def test_other_work_goes_to_the_device(work):
    _, submits, evaluations = counted(lambda: work().item())
    assert submits
    assert not evaluations


def test_eval_and_a_profile_use_the_device():
    assert counted(lambda: pw.eval(pw.ones(2) + 1))[1:] == (1, 0)
    with pw.profile() as profile:
        pw.ones(2).sum().item()
    assert profile.kernels


def test_a_loop_over_elements_keeps_earlier_values():
    def run(xp):
        table, kept = xp.ones((12, 40), xp.float32), []
        for i in range(1, 12):
            for j in range(1, 40):
                table[i, j] = (table[i - 1, j] + table[i, j - 1]) % 7
            kept += [table.copy(), table[i - 1] + 1, table.reshape(-1).astype(xp.float32)]
        return [table.sum(), table, *kept]

    found, submits, _ = counted(lambda: [x.numpy() for x in run(pw)])
    assert submits == 0
    for tensor, expected in zip(found, run(np), strict=True):
        np.testing.assert_array_equal(tensor, expected)


def test_a_bad_index_raises_at_every_read_that_depends_on_it():
    table, places = pw.arange(4) * 10, (pw.tensor([0.5, 3.5]) * 2).astype("int32")
    assert counted(lambda: table[places // 4].tolist()) == ([0, 10], 0, 1)
    bad = table[(pw.tensor([0.5, 3.5]) * 2).astype("int32")]
    for dependent in (bad, bad, *(bad + k for k in range(6))):
        with pytest.raises(IndexError, match="7"):
            dependent.tolist()
    assert table.tolist() == [0, 10, 20, 30]


def test_results_are_the_devices():
    def results():
        rng = pw.random.default_rng(3)
        x = pw.tensor([[0.5, -2.0, np.nan], [300.0, 0.0, np.inf]])
        whole = pw.tensor([2**31 - 1, -7, 0], dtype="int32")
        return [
            rng.random(5),
            rng.integers(0, 100, 5),
            rng.normal(size=5),
            x.astype("uint8"),
            x.astype("float16") * 300,
            x.argmax(1),
            x[:, :2].softmax(),
            pw.sort(x),
            pw.pad(x, 1),
            whole + 1,
            whole // 0,
            whole.sum(),
            pw.tensor([1 + 2j]) ** 2,
        ]

    on_device = results()
    pw.eval(on_device)
    found, submits, _ = counted(lambda: [x.numpy() for x in results()])
    assert submits == 0
    for array, tensor in zip(found, on_device, strict=True):
        assert array.dtype == tensor.numpy().dtype
        np.testing.assert_allclose(array, tensor.numpy(), rtol=1e-5)


def test_gradients_and_replays_take_what_the_host_computed():
    x = pw.tensor([1.0, 2.0], requires_grad=True)
    loss = (pw.exp(x)[::-1] * x).sum()
    assert counted(loss.item)[1:] == (0, 1)
    loss.backward()
    assert_same(x.grad, np.array([np.e**2 + 2 * np.e, np.e**2 + np.e], np.float32))
    double, total = pw.jit(lambda y: y * 2), pw.ones(2)
    for turn in range(1, 5):
        total = double(total) + 0
        assert total.tolist() == [2**turn] * 2


@settings(max_examples=settings().max_examples // 4)
@given(seed=st.integers(0, 2**32))
def test_random_programs(seed):
    reference, program = Program(np, seed), Program(pw, seed)
    for step in range(12):
        reference.step()
        program.step()
        if step % 4 == seed % 4:
            program.values[-1].numpy()
    for tensor, expected in zip(program.values[::-1], reference.values[::-1], strict=True):
        assert_same(tensor, expected)
