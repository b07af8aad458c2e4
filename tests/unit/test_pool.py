"""What a pool keeps and frees, on a device whose buffers are only numbers."""

import subprocess
import sys
import threading
from itertools import count

import pytest

from pyweb_tensor._src.backends import pool as pools
from pyweb_tensor._src.graph.sizes import MIB, size_class

GIB = 1024 * MIB


class Device:
    def __init__(self, **options):
        self.sizes, self.created, self.most = {}, 0, 0
        self._handles = count()
        self.pool = pools.Pool(self._create, self.sizes.pop, is_ordered=True, **options)

    @property
    def total(self):
        return sum(self.sizes.values())

    def _create(self, capacity):
        handle = next(self._handles)
        self.sizes[handle] = capacity
        self.created += 1
        self.most = max(self.most, self.total)
        return handle

    def run(self, *plans):
        """How many buffers it took to run plans of these capacities, one after the other."""
        before = self.created
        for capacities in plans:
            self.pool.acquire_all(tuple(capacities))
        return self.created - before


@pytest.fixture
def timers(monkeypatch):
    due = []
    monkeypatch.setattr(pools, "call_later", lambda _, function: due.append(function))
    return due


@pytest.fixture
def gpu(timers, monkeypatch):
    monkeypatch.setattr(pools.counters, "peak_bytes", pools.counters.peak_bytes)
    made = Device()
    yield made
    made.pool.trim()
    assert not made.sizes


def test_a_large_step_makes_its_buffers_once(gpu):
    step = [48 * MIB] * 60 + [2 * GIB]
    assert [gpu.run(step) for _ in range(3)] == [61, 0, 0]


def test_a_step_whose_parts_need_other_sizes_soon_keeps_them_all(gpu):
    parts = [64 * MIB] * 10, [40 * MIB] * 10, [24 * MIB] * 10
    made = [gpu.run(*parts) for _ in range(5)]
    assert made[0] == 30
    assert made[-2:] == [0, 0]


def test_sizes_that_never_come_again_do_not_pile_up(gpu):
    sizes = [size_class(size, 2 * GIB) for size in range(8 * MIB, GIB, 8 * MIB)]
    gpu.run(*([size] * 2 for size in dict.fromkeys(sizes)))
    assert gpu.most < 1.2 * 2 * GIB


def test_sizes_that_keep_changing_are_bounded_too(gpu):
    for _ in range(5):
        gpu.run(*([size * 32 * MIB] * 8 for size in range(8, 17)))
    assert gpu.most <= 1.625 * 4 * GIB


def test_what_goes_unused_is_given_back(gpu, timers):
    gpu.run([64 * MIB] * 10, [GIB])
    for _ in range(2):
        gpu.run([64 * MIB] * 2)
        timers.pop()()
    assert gpu.total == 128 * MIB
    assert gpu.run([64 * MIB] * 2) == 0
    while timers:
        timers.pop()()
    assert gpu.total <= pools.IDLE_BYTES


def test_a_small_pool_sets_no_timer(gpu, timers):
    gpu.run([MIB] * 8)
    assert not timers


def test_a_cap_holds_at_once(timers):
    host = Device(max_bytes=10 * MIB)
    host.run([3 * MIB] * 8, [11 * MIB])
    assert host.total == 9 * MIB
    host.pool.trim()


def test_an_idle_pool_shrinks_with_no_further_call(monkeypatch):
    monkeypatch.setattr(pools, "IDLE_SECONDS", 0.01)
    freed = threading.Event()
    pool = pools.Pool(lambda _: 0, lambda _: freed.set())
    pool.acquire(48 * MIB)
    assert freed.wait(30)


def test_python_exits_when_a_large_buffer_is_dropped_on_the_way():
    """Before Python 3.12, starting the pool's timer that late would wait for ever."""
    program = """
from pyweb_tensor._src.backends import pool
buffer = pool.Pool(int, id).acquire(2 * pool.IDLE_BYTES)
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=20)
