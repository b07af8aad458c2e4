"""How loops and branches reach a GPU: in few and short submits, with few waits and no Python."""

import asyncio
import sys

import numpy as np
import pytest
from support.compare import assert_equal, counting, resident, small_ints

import pyweb_tensor as pw
from pyweb_tensor._src.backends.webgpu import gates
from pyweb_tensor._src.compiler import work
from pyweb_tensor._src.runtime.devices import devices


@pytest.fixture(autouse=True)
def backend(monkeypatch):
    monkeypatch.setattr(devices, "default", devices.default)
    asyncio.run(pw.init("webgpu"))
    monkeypatch.setattr(devices.default, "plans", {})
    return devices.default


@pytest.fixture
def reads(backend, monkeypatch):
    found, read = [], backend.driver.read
    monkeypatch.setattr(backend.driver, "read", lambda *args: found.append(1) or read(*args))
    return found


def turn(i, x):
    return x[::-1] + i


def test_python_does_not_grow_with_the_turns():
    def calls(turns):
        found = []

        def note(frame, event, _):
            module, caller = (each.f_globals["__name__"] for each in (frame, frame.f_back))
            is_player = "desktop" in module + caller  # In a browser that is JavaScript.
            if event == "call" and module.startswith("pyweb_tensor") and not is_player:
                found.append(frame.f_code.co_name)

        sys.setprofile(note)
        try:
            pw.eval(pw.fori_loop(0, turns, turn, start))
        finally:
            sys.setprofile(None)
        return len(found)

    start = resident(np.zeros(4, "int32"))
    calls(10), calls(1000), calls(10)
    assert calls(1000) <= calls(10) + 10


def test_a_while_loop_waits_once_for_each_doubling(reads):
    def counted():
        return pw.while_loop(lambda x: x[0] < 200, lambda x: x[::-1] + 1, pw.zeros(2))

    counted().tolist()
    reads.clear()
    assert counted().tolist() == [200, 200]
    assert len(reads) <= 7


def test_a_branch_does_not_wait(reads):
    def stepped(x):
        return pw.fori_loop(0, 6, lambda i, x: pw.cond(x[0] % 2, turn, pw.subtract, i, x), x)

    start = resident(np.int32([1, 2]))
    stepped(start).tolist()
    reads.clear()
    with counting() as change:
        pw.eval(found := stepped(start))
    assert (len(reads), change.submits) == (0, 1)
    expected = np.int32([1, 2])
    for i in range(6):
        expected = turn(i, expected) if expected[0] % 2 else i - expected
    assert_equal(found, expected)


@pytest.mark.parametrize("dispatches", [0, 3, 20])
def test_short_submits_give_the_same_results(backend, monkeypatch, dispatches):
    def program():
        def f(x, row):
            x = pw.cond(row[0] > 0, lambda: pw.fori_loop(0, 9, turn, x), lambda: x - row)
            x = pw.while_loop(lambda x: x[0] > 20, lambda x: x[::-1] // 2, x)
            return x, x

        return pw.scan(f, pw.zeros(2), small_ints((7, 2)))[1].numpy()

    expected, amounts, dispatch = program(), [], backend.driver.dispatch
    most = (dispatches + 0.5) * gates.DISPATCH_WORK * 3
    monkeypatch.setattr(work, "MAX_WORK", most)
    monkeypatch.setattr(gates, "GRIDS_PER_GATE", 2)
    monkeypatch.setattr(
        backend.driver, "dispatch", lambda *a: amounts.append(a[-1]) or dispatch(*a)
    )
    backend.plans.clear()
    np.testing.assert_array_equal(program(), expected)
    assert max(amounts) <= most


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("width", [300, 302, 1500])
def test_stacks_that_one_binding_cannot_reach(backend, monkeypatch, width, reverse):
    monkeypatch.setattr(backend, "target", backend.target._replace(max_chunk_bytes=4096))
    xs, order = small_ints((7, 2, width // 2)), -1 if reverse else 1
    total, ys = pw.scan(lambda c, x: (c + x,) * 2, pw.zeros(xs.shape[1:]), xs, reverse=reverse)
    assert_equal(ys, xs[::order].cumsum(0)[::order])
    assert_equal(total, xs.sum(0))


def test_kernels_merge_unless_one_needs_what_other_threads_of_the_other_write():
    def dispatches(body):
        expected = starts = small_ints((4, 8)), small_ints((4, 8), 1)
        for _ in range(10):
            expected = body(np, *expected)
        starts = tuple(map(resident, starts))
        with counting() as change:
            found = pw.fori_loop(0, 10, lambda _, c: body(pw, *c), starts)
            for tensor, array in zip(found, expected, strict=True):
                assert_equal(tensor, array)
        return change.dispatches // 10

    assert dispatches(lambda xp, a, b: (a + 1, b - 1)) == 1
    assert dispatches(lambda xp, a, b: (xp.hstack([b[:, 4:], -b[:, :4]]), a[::-1])) == 2
    assert dispatches(lambda xp, a, b: ((new := a + b), new[::-1] - new)) == 2


def test_a_profile_and_an_explanation_show_the_turns():
    found = pw.fori_loop(0, 6, lambda _, x: pw.sin(x[::-1]), resident(np.ones(4, "float32")))
    assert "repeat 3 times:\n  kernels 0 to 1" in pw.explain(found)
    with pw.profile() as profile:
        pw.eval(found)
    assert [kernel.name for kernel in profile.kernels] == ["sin"] * 6
