"""Device memory, owned by Python's reference counts and recycled through a capped pool."""

from bisect import insort
from collections import Counter, deque
from collections.abc import Callable
from functools import lru_cache
from typing import Any
from weakref import ref

from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.graph.errors import OutOfMemoryError
from pyweb_tensor._src.graph.sizes import MIB

MAX_POOLED_BUFFERS = 4096
MAX_AHEAD = 128  # Buffers of one capacity that are made before they are needed,
MAX_AHEAD_BYTES = MIB // 2  # and their size in all.
MAX_QUEUED_BYTES = MIB  # A larger buffer does not wait for the next op to be reclaimed.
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
        if generation != pool.generation or capacity > pool._max_bytes:
            pool._destroy(handle)
            continue
        pool._free[capacity] = free = pool._free.pop(capacity, None) or []
        pool._put(free, handle)
        pool._count += 1
        pool.nbytes += capacity
        counters.pooled_bytes += capacity
        if pool.nbytes > pool._max_bytes or pool._count > MAX_POOLED_BUFFERS:
            pool._shrink(pool._max_bytes)


def _reclaim_now(dropped: "ref[Buffer]") -> None:
    _dropped.append(dropped)
    with lock:
        reclaim()


@lru_cache(maxsize=256)
def _counted(capacities: tuple[int, ...]) -> list[tuple[int, int]]:
    """Each capacity, and how often it occurs."""
    return list(Counter(capacities).items())


class Pool:
    """An ordered one hands out the highest handle, and not the last that was released.

    So a loop gets the same buffers at each turn, and what a driver has cached for them holds.
    """

    def __init__(
        self,
        create: Callable[[int], Any],
        destroy: Callable[[Any], None],
        max_bytes: int,
        is_ordered: bool = False,
    ) -> None:
        self.generation = 0
        self.nbytes = 0
        self._create = create
        self._destroy = destroy
        self._max_bytes = max_bytes
        self._put: Callable[[list[Any], Any], None] = insort if is_ordered else list.append
        self._count = 0
        self._free: dict[int, list[Any]] = {}  # By capacity, least recently released first.
        self._made: dict[int, int] = {}  # By capacity, what `make_ahead` has seen and made.

    def acquire(self, capacity: int, is_new: bool = False) -> Buffer:
        if _dropped:
            reclaim()
        if (free := self._free.get(capacity)) and not is_new:
            self._count -= 1
            self.nbytes -= capacity
            counters.pooled_bytes -= capacity
            handle = free.pop()
        else:
            handle = self._create(capacity)
        counters.live_bytes = live = counters.live_bytes + capacity
        if live > counters.peak_bytes:
            counters.peak_bytes = live
        buffer = Buffer(self, handle, capacity)
        weak = ref(buffer, _queue if capacity <= MAX_QUEUED_BYTES else _reclaim_now)
        _in_use[weak] = self, handle, capacity, self.generation
        return buffer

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

    def distrust(self) -> None:
        """Never hand out again any buffer made so far, because some may not really exist."""
        with lock:
            self.generation += 1
            self.trim()

    def abandon(self) -> None:
        """Leave the device alone from now on, even to free a buffer."""
        self._destroy = lambda _: None
        self.distrust()

    def _shrink(self, max_bytes: int) -> None:
        self._made.clear()
        for capacity, free in list(self._free.items()):
            while free and (self.nbytes > max_bytes or self._count > MAX_POOLED_BUFFERS):
                self._count -= 1
                self.nbytes -= capacity
                counters.pooled_bytes -= capacity
                self._destroy(free.pop())
