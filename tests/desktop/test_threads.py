"""Threads, forks and real signals, none of which Pyodide has."""

import asyncio
import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import pyweb_tensor as pw
from pyweb_tensor._src.transforms.effects import just_once


def in_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result(60)


@contextmanager
def switching_often():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        yield
    finally:
        sys.setswitchinterval(before)


def test_a_thread_is_not_in_anothers_block():
    async def main():
        with pw.no_grad():
            return in_a_thread(pw.is_grad_enabled), await asyncio.to_thread(pw.is_grad_enabled)

    assert asyncio.run(main()) == (True, True)


def test_a_thread_sees_nothing_of_a_recording():
    w, seen = pw.tensor([1.0, 2.0], requires_grad=True), []

    def look():
        seen.append(in_a_thread(lambda: ((w + 1).tolist(), w.grad)))

    @pw.jit
    def step(x):
        w.grad = None
        (w * x).sum().backward()
        with pw.no_grad():
            w[...] -= w.grad
        just_once(look)  # Unseen by `jit`, as what another thread does of itself is.

    for _ in range(3):
        step(pw.ones(2))
    assert [values for values, _ in seen] == [[2, 3], [1, 2]]
    assert seen[0][1] is None
    assert w.tolist() == [-2, -1]


def test_a_threads_write_during_a_recording_happens_once():
    w = pw.ones(2)

    def meddle():
        in_a_thread(lambda: w.__iadd__(1))

    @pw.jit
    def scale(x):
        just_once(meddle)
        return x * w

    assert [scale(pw.ones(2)).tolist() for _ in range(3)] == [[2, 2], [3, 3], [3, 3]]


def test_a_thread_can_read_what_a_recording_hands_it():
    logged = []

    @pw.jit
    def double(x):
        y = x * 2
        logged.append(in_a_thread(y.tolist))
        return y + 1

    with pytest.warns(RuntimeWarning, match="runs without jit"):
        assert [double(pw.full(2, n)).tolist() for n in (1, 2)] == [[3, 3], [5, 5]]
    assert logged == [[2, 2], [4, 4]]


def test_a_threads_part_of_a_jitted_function_is_not_frozen():
    w = pw.ones(2)
    scale = pw.jit(lambda x: x * w + in_a_thread(lambda: x * w))
    with pytest.warns(RuntimeWarning, match="runs without jit"):
        for n in range(1, 4):
            assert scale(pw.full(2, n)).tolist() == [2 * n * n] * 2
            w += 1


@pw.kernel
def add_one(x):
    x[pw.global_id(0)] += 1


@pytest.mark.parametrize(
    "add",
    [
        lambda x: pw.eval(x.__iadd__(1)),
        pw.jit(lambda x: x.__iadd__(1)[0]),
        lambda x: add_one(x, grid=8),
    ],
    ids=["operator", "jit", "kernel"],
)
def test_threads_watch_a_tensor_that_another_updates_in_place(add):
    x, is_done = pw.zeros(8), threading.Event()

    def watch():
        seen = [0]
        while not is_done.is_set():
            [level] = np.unique((x * 1).numpy())
            seen += [level, x.numpy()[0]]
        return seen

    with switching_often(), ThreadPoolExecutor(2) as pool:
        watchers = [pool.submit(watch) for _ in range(2)]
        try:
            for _ in range(150):
                add(x)
        finally:
            is_done.set()
        for watcher in watchers:
            assert watcher.result() == sorted(watcher.result())
    assert x.tolist() == [150] * 8


def test_threads_record_and_replay_one_function_at_once():
    w = pw.arange(4.0)
    scale = pw.jit(lambda x, n: (x * w).sum() + n)
    with switching_often(), ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda n: scale(pw.ones((1 + n % 3, 4)), n).item(), range(60))
        assert list(found) == [6 * (1 + n % 3) + n for n in range(60)]


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGALRM"])
def test_real_signals_whose_handlers_raise(name):
    number, x = getattr(signal, name), pw.zeros(64)
    step = pw.jit(lambda: x.__iadd__(1).sum())
    step()
    before = signal.signal(number, signal.default_int_handler)
    try:
        for delay in random.Random(0).choices(range(1, 5000), k=10):
            timer = threading.Timer(delay * 1e-6, os.kill, (os.getpid(), number))
            with pytest.raises(KeyboardInterrupt):
                timer.start()
                for _ in range(100_000):
                    step().item()
            timer.join()
            assert len(np.unique((x + 0).numpy())) == 1
    finally:
        signal.signal(number, before)


FORKING = """
import os, sys, numpy as np, pyweb_tensor as pw
computed, uploaded = pw.arange(5000.0) * 2, pw.tensor(np.arange(3.0, dtype="f"))
pw.eval(computed, uploaded)
pw.synchronize()
if pid := os.fork():
    assert os.waitpid(pid, 0)[1] == 0
    print("parent", computed.sum().item() > 0)
    sys.exit()
for work in (lambda: pw.arange(4).sum(), lambda: uploaded.sum(), lambda: computed[1:3].sum()):
    try:
        print(work().item())
    except pw.DeviceError as error:
        print("spawn" in str(error))
del computed, uploaded
pw.empty_cache()
sys.stdout.flush()
os._exit(0)
"""


@pytest.mark.parametrize("is_named", [False, True])
def test_a_forked_child_works_or_raises(device, is_named):
    """With no device named, a child of a process that has used the GPU computes on the CPU."""
    variables = {"PYWEB_TENSOR_DEVICE": device.kind if is_named or device == "cpu" else ""}
    done = subprocess.run(
        [sys.executable, "-c", FORKING],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )
    on_gpu = ["True", "True", "True"] if is_named else ["6", "3.0", "True"]
    expected = ["6", "3.0", "6.0"] if device == "cpu" else on_gpu
    assert done.stdout.splitlines() == [*expected, "parent True"], done.stderr


def sum_on_the_cpu():
    assert pw.arange(4, device="cpu").sum().item() == 6


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_while_another_thread_computes():
    x, is_done = pw.zeros(8), threading.Event()

    def compute():
        while not is_done.is_set():
            x.__iadd__(1).numpy()

    sum_on_the_cpu()
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(compute)
        children = [
            multiprocessing.get_context("fork").Process(target=sum_on_the_cpu) for _ in range(5)
        ]
        try:
            for child in children:
                child.start()
                child.join(60)
                child.kill()
        finally:
            is_done.set()
        busy.result()
    assert [child.exitcode for child in children] == [0] * 5


def test_a_pickled_device_that_is_not_here_becomes_the_default(device):
    pickled = pickle.dumps(pw.ones(1, device="cpu").device, 0).replace(b"Vcpu", b"Vwebgl")
    assert b"webgl" in pickled
    assert pickle.loads(pickled) == device


@pytest.mark.parametrize("seen_as", [lambda t: t, np.asarray], ids=["tensor", "array"])
def test_threads_that_write_different_elements_lose_none(seen_as):
    out = pw.zeros(1200)

    def fill(first):
        for at in range(first, len(out), 4):
            seen_as(out)[at] = 1

    threads = [threading.Thread(target=fill, args=(first,)) for first in range(4)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert out.numpy().all()
