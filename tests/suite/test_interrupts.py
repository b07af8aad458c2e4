"""Ctrl+C at any moment leaves every tensor readable, and with a value that it really had."""

import random
import signal
import sys
from inspect import CO_GENERATOR
from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyweb_tensor as pw
from pyweb_tensor import nn, optim
from pyweb_tensor._src.graph.modes import open_recordings

TRIALS = 30
RANDOM = np.random.default_rng(0)
INPUTS = RANDOM.normal(size=(4, 8)).astype("f")
WEIGHTS = RANDOM.normal(size=(8, 8)).astype("f")


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A shell's background job starts with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def run_until(function, interrupt_at=None, presses=1):
    """Handles SIGINT at that one of the points where Python looks for signals. Counts them."""
    points, is_sent = count(), False

    def look(frame, event, _):
        nonlocal is_sent
        is_start = event == "call" and not frame.f_code.co_flags & CO_GENERATOR
        if not (is_start or event == "c_return"):
            return
        if next(points) == interrupt_at:
            is_sent = True
            for _ in range(presses):
                signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)

    try:
        sys.setprofile(look)
        function()
    except KeyboardInterrupt:
        assert is_sent
    else:
        sys.setprofile(None)
        assert not is_sent, "the interrupt was swallowed"
    finally:
        sys.setprofile(None)
    return next(points)


def moments(function):
    return sorted(random.Random(0).sample(range(run_until(function)), TRIALS))


def assert_sound():
    with pytest.raises(KeyboardInterrupt):
        signal.getsignal(signal.SIGINT)(signal.SIGINT, None)
    assert pw.is_grad_enabled()
    assert not open_recordings
    pw.synchronize()


class Training:
    """Its gradient is the same at each step, so the weights tell how many steps they have had."""

    def __init__(self, wrap):
        self.model = nn.Linear(8, 8, bias=False)
        self.model.load_state_dict({"weight": WEIGHTS})
        self.optimizer = optim.SGD(self.model.parameters(), lr=1.0)
        self.inputs = pw.tensor(INPUTS)
        self.step = wrap(self._step)

    def _step(self):
        self.optimizer.zero_grad()
        loss = self.model(self.inputs).sum()
        loss.backward()
        self.optimizer.step()
        return loss

    def steps_taken(self):
        weights = (self.model.weight.detach() + 0).numpy()
        steps = (WEIGHTS - weights) / INPUTS.sum(0)
        assert_allclose(steps, round(steps[0, 0]), atol=0.05)
        if self.model.weight.grad is not None:
            assert_allclose(self.model.weight.grad.numpy()[0], INPUTS.sum(0), rtol=1e-5)
        return round(steps[0, 0])


@pytest.mark.parametrize("wrap", [lambda step: step, pw.jit], ids=["eager", "jit"])
def test_a_training_loop(wrap):
    training = Training(wrap)

    def step():
        training.step().item()

    step(), step()
    for at in moments(step):
        before = training.steps_taken()
        run_until(step, at)
        after = training.steps_taken()
        assert after - before in (0, 1), at
        assert_sound()
        step()
        assert training.steps_taken() == after + 1, at


def test_a_recording():
    Training(pw.jit).step()
    for at in moments(Training(pw.jit).step):
        training = Training(pw.jit)
        run_until(training.step, at)
        taken = training.steps_taken()
        assert taken in (0, 1), at
        assert_sound()
        training.step(), training.step()
        assert training.steps_taken() == taken + 2, at


@pw.kernel
def add_one(x):
    x[pw.global_id(0)] += 1


@pw.kernel
def add_one_in_turns(x):
    for column in range(x.shape[1]):
        x[pw.global_id(0), column] += 1


def add_by_rows(x):
    x[:2] += 1
    x[2:] += 1


@pytest.mark.parametrize(
    "add",
    [
        lambda x: x.__iadd__(1),
        lambda x: add_one(x.reshape(-1), grid=x.size),
        lambda x: add_one_in_turns(x, grid=len(x)),
        pw.jit(add_by_rows),
    ],
    ids=["operator", "kernel", "kernel with a loop", "jit"],
)
@pytest.mark.parametrize("presses", [1, 3])
def test_a_write_in_place_happens_whole_or_not_at_all(add, presses):
    x = pw.zeros((4, 8)) + pw.zeros(8)

    def step():
        add(x)
        pw.eval(x)

    def level():
        [value] = np.unique((x + 0).numpy())
        return value

    step(), step(), step()
    for at in moments(step):
        before = level()
        run_until(step, at, presses)
        assert level() - before in (0, 1), at
        assert_sound()


def test_no_memory_is_lost():
    x = pw.arange(8.0)

    def work():
        pw.eval([x + 1, x * 2])

    work()
    before = pw.stats().live_bytes
    for at in moments(work):
        run_until(work, at)
    assert pw.stats().live_bytes <= before


def test_dropping_a_tape_swallows_no_interrupt():
    x = pw.ones(4).requires_grad_()

    def work():
        ((x * x).exp() + x).sum()

    work()
    for at in range(run_until(work)):
        run_until(work, at)


@pytest.mark.parametrize("is_reused", [False, True])
def test_no_grad_always_ends(is_reused):
    mode = pw.no_grad()

    def work():
        with mode if is_reused else pw.no_grad():
            assert not pw.is_grad_enabled()

    work()
    for at in range(run_until(work)):
        run_until(work, at)
        assert pw.is_grad_enabled(), at


def test_a_handler_can_be_saved_and_restored_around_work():
    x, seen = pw.arange(8.0), []
    pw.eval(x + 1)
    before = signal.signal(signal.SIGINT, lambda *_: seen.append("own"))
    pw.eval(x + 1)
    signal.getsignal(signal.SIGINT)(signal.SIGINT, None)
    signal.signal(signal.SIGINT, before)
    pw.eval(x + 1)
    assert_sound()
    assert seen == ["own"]


@pytest.mark.parametrize("wrap", [lambda step: step, pw.jit], ids=["eager", "jit"])
def test_loops_on_the_device(wrap):
    state = pw.zeros(4, pw.int32)

    @wrap
    def advance():
        end = state[0] + 20
        counted = pw.fori_loop(0, 5, lambda _, x: x + 1, state)
        state[...] = pw.while_loop(lambda x: x[0] < end, lambda x: x[::-1] + 1, counted)

    def step():
        advance()
        return state.tolist()

    step(), step(), step()
    for at in moments(step)[::3]:
        [before] = set(state.tolist())
        run_until(step, at)
        [after] = set(state.tolist())
        assert after - before in (0, 20), at
        assert_sound()


def test_a_trace_ends_wherever_it_is_interrupted():
    x, negate = pw.ones(2), pw.vmap(pw.negative)
    negate(x)
    for at in range(run_until(lambda: negate(x))):
        run_until(lambda: negate(x), at)
        assert not open_recordings, at


def test_a_while_loop_that_never_ends():
    start = pw.zeros(2) + 1
    pw.eval(start)
    endless = pw.while_loop(lambda x: x[0] > 0, lambda x: x + 1, start)
    run_until(endless.tolist, 4000)
    assert start.tolist() == [1, 1]
    assert_sound()
