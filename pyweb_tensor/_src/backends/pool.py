"""Device memory, owned by Python's reference counts and recycled through a pool."""

from bisect import insort
from collections import Counter, deque
from collections.abc import Callable
from functools import lru_cache
from math import inf
from typing import Any
from weakref import ref

from pyweb_tensor._src.backends.browser import call_later
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.graph.errors import OutOfMemoryError
from pyweb_tensor._src.graph.sizes import MIB

MAX_POOLED_BUFFERS = 4096
MAX_AHEAD = 128  # Buffers of one capacity that are made before they are needed,
MAX_AHEAD_BYTES = MIB // 2  # and their size in all.
MAX_QUEUED_BYTES = MIB  # A larger buffer does not wait for the next op to be reclaimed.
MIN_SLACK = 64 * MIB  # What a pool may keep beyond the most that has been in use,
MAX_SLACK = 1024 * MIB  # and what that can grow to, if less has been in use.
IDLE_SECONDS = 3.0  # Buffers that go unused for this long are freed,
IDLE_BYTES = 32 * MIB  # down to this much.
REMEDY = "delete tensors that you no longer need, or work in smaller pieces"


class Counters:
    """Running totals over all devices, which `pw.stats` reports."""

    def __init__(self) -> None:
        self.dispatches = 0
        self.submits = 0
        self.readbacks = 0
        self.compiles = 0
        self.host_fallbacks = 0
        self.live_bytes = 0
        self.pooled_bytes = 0
        self.peak_bytes = 0
        self.host_evaluations = 0


counters = Counters()

# What each `Buffer` stands for: its pool, handle, capacity and the pool's generation.
_in_use: dict["ref[Buffer]", tuple["Pool", Any, int, int]] = {}
_dropped: deque["ref[Buffer]"] = deque()
_queue = _dropped.append


class Buffer:
    """The use of some device memory. Dropping the last reference gives it back to the pool."""

    __slots__ = ("__weakref__", "capacity", "handle", "pool", "written")

    def __init__(self, pool: "Pool", handle: Any, capacity: int) -> None:
        self.pool = pool
        self.handle = handle
        self.capacity = capacity
        self.written = 0  # The number of the submit that last wrote it.


def cannot_allocate(who: str, nbytes: int) -> OutOfMemoryError:
    return OutOfMemoryError(
        f"{who} could not allocate {nbytes} bytes with {counters.live_bytes} in use; {REMEDY}"
    )


def reclaim() -> None:
    """Return the dropped buffers to their pools. The caller holds the lock.

    Dropping a small one only queues it, with no Python code. A finalizer could run in the middle
    of another thread's change to the pool, and it would swallow a Ctrl+C that arrived during it.
    """
    while _dropped:
        pool, handle, capacity, generation = _in_use.pop(_dropped.popleft())
        counters.live_bytes -= capacity
        pool._live -= capacity
        if generation != pool.generation or capacity > pool._max_bytes:
            pool._destroy(handle)
            continue
        if (free := pool._free.pop(capacity, None)) is None:
            free = _Free()
        pool._free[capacity] = free
        pool._put(free, handle)
        pool._count += 1
        pool.nbytes += capacity
        counters.pooled_bytes += capacity
        if pool.nbytes > pool._max_bytes or pool._count > MAX_POOLED_BUFFERS:
            pool._shrink(pool._max_bytes)
        if pool.nbytes > IDLE_BYTES and not pool._is_watched:
            pool._watch()


def _reclaim_now(dropped: "ref[Buffer]") -> None:
    _dropped.append(dropped)
    with lock:
        reclaim()


@lru_cache(maxsize=256)
def _counted(capacities: tuple[int, ...]) -> list[tuple[int, int]]:
    """Each capacity, and how often it occurs."""
    return list(Counter(capacities).items())


class _Free(list[Any]):
    """The handles of one capacity that are not in use."""

    idle = 0  # How many have been here ever since the pool last looked.
    evicted = 0  # How many were freed to make room for others.


class Pool:
    """Keeps dropped buffers, so that a loop makes its own only once.

    Keeping one takes no more memory than using it did. So room is made only when a new one would
    take the total too far past the most that has been in use. That slack grows whenever a buffer
    that was freed has to be made again. What goes unused for some seconds is given back.

    An ordered pool hands out the highest handle, and not the last that was released. So a loop gets
    the same buffers at each turn, and what a driver has cached for them holds.
    """

    def __init__(
        self,
        create: Callable[[int], Any],
        destroy: Callable[[Any], None],
        max_bytes: float = inf,
        is_ordered: bool = False,
    ) -> None:
        self.generation = 0
        self.nbytes = 0
        self._create = create
        self._destroy = destroy
        self._max_bytes = max_bytes
        self._put: Callable[[list[Any], Any], None] = insort if is_ordered else list.append
        self._count = 0
        self._live = self._peak = 0  # Bytes in use.
        self._slack = MIN_SLACK
        self._is_watched = False
        self._free: dict[int, _Free] = {}  # By capacity, least recently released first.
        self._made: dict[int, int] = {}  # By capacity, what `make_ahead` has seen and made.

    def acquire(self, capacity: int, is_new: bool = False) -> Buffer:
        if _dropped:
            reclaim()
        if (free := self._free.get(capacity)) and not is_new:
            self._count -= 1
            self.nbytes -= capacity
            counters.pooled_bytes -= capacity
            handle = free.pop()
            if free.idle and free.idle > len(free):
                free.idle -= 1
        else:
            self._make_room(capacity)
            handle = self._create(capacity)
        self._live += capacity
        counters.live_bytes = live = counters.live_bytes + capacity
        if live > counters.peak_bytes:
            counters.peak_bytes = live
        buffer = Buffer(self, handle, capacity)
        weak = ref(buffer, _queue if capacity <= MAX_QUEUED_BYTES else _reclaim_now)
        _in_use[weak] = self, handle, capacity, self.generation
        return buffer

    def acquire_all(self, capacities: tuple[int, ...]) -> list[Buffer]:
        """New ones are made last, so that they do not push out any of the others."""
        reclaim()
        kept = [self.acquire(size) if self._free.get(size) else None for size in capacities]
        return [found or self.acquire(size) for found, size in zip(kept, capacities, strict=True)]

    def shortfall(self, capacities: tuple[int, ...]) -> int:
        """How many bytes acquiring these would have to create."""
        if _dropped:
            reclaim()
        if len(capacities) == 1:
            return 0 if self._free.get(capacities[0]) else capacities[0]
        missing = 0
        for capacity, count in _counted(capacities):
            if (short := count - len(self._free.get(capacity, ()))) > 0:
                missing += short * capacity
        return missing

    def make_ahead(self, capacity: int) -> list[Buffer]:
        """More of a small capacity that has run out, twice as many each time that it does."""
        made = self._made.get(capacity, 0)
        count = min(made, MAX_AHEAD, MAX_AHEAD_BYTES // capacity)
        self._made[capacity] = made + count + 1
        peak = counters.peak_bytes
        ahead = [self.acquire(capacity, is_new=True) for _ in range(count)]
        counters.peak_bytes = peak  # They hold no tensor.
        return ahead

    def trim(self) -> None:
        """Free all that is not in use."""
        with lock:
            reclaim()
            self._shrink(0)
            self._forget_demand()

    def distrust(self) -> None:
        """Never hand out again any buffer made so far, because some may not really exist."""
        with lock:
            self.generation += 1
            self.trim()

    def abandon(self) -> None:
        """Leave the device alone from now on, even to free a buffer."""
        self._destroy = lambda _: None
        self.distrust()

    def release_idle(self) -> None:
        """Free the buffers that have gone unused since the last call, the largest first."""
        with lock:
            reclaim()
            before = self.nbytes
            for capacity, free in sorted(self._free.items(), reverse=True):
                while free.idle and self.nbytes > IDLE_BYTES:
                    self._discard(capacity, free)
            if self.nbytes < before:
                self._forget_demand()
            self._is_watched = False
            if self.nbytes > IDLE_BYTES:
                self._watch()

    def _watch(self) -> None:
        for free in self._free.values():
            free.idle = len(free)
        self._is_watched = True
        call_later(IDLE_SECONDS, self.release_idle)

    def _forget_demand(self) -> None:
        self._made.clear()
        self._peak, self._slack = min(self._peak, self._live + self.nbytes), MIN_SLACK
        for free in self._free.values():
            free.evicted = 0

    def _make_room(self, capacity: int) -> None:
        live = self._live + capacity
        self._peak = peak = max(self._peak, live)
        if (free := self._free.get(capacity)) is not None and free.evicted:
            free.evicted -= 1
            self._slack = min(self._slack + capacity, max(MAX_SLACK, peak // 2))
        if self.nbytes > (room := peak + peak // 8 + self._slack - live):
            self._shrink(room)

    def _shrink(self, max_bytes: float) -> None:
        self._made.clear()
        for capacity, free in list(self._free.items()):
            while free and (self.nbytes > max_bytes or self._count > MAX_POOLED_BUFFERS):
                free.evicted += 1
                self._discard(capacity, free)

    def _discard(self, capacity: int, free: _Free) -> None:
        """Free the handle that would be the last to be handed out."""
        free.idle = max(free.idle - 1, 0)
        self._count -= 1
        self.nbytes -= capacity
        counters.pooled_bytes -= capacity
        self._destroy(free.pop(0))
