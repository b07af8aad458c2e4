"""Handing out the WebAssembly memory, which can grow but never shrink."""

from bisect import bisect
from collections.abc import Callable

from pyweb_tensor.core.sizes import KIB, round_up

PAGE_BYTES = 64 * KIB
ALIGNMENT = 64
SLACK = 64  # A kernel may read a whole vector where only part of it exists.


class Heap:
    """First fit, with free neighbours joined. The first page is not its to give."""

    def __init__(self, grow: Callable[[int], bool]) -> None:
        self.size = PAGE_BYTES
        self._grow = grow
        self._top = PAGE_BYTES  # All from here on is free.
        self._holes: list[tuple[int, int]] = []  # (start, end), in order.
        self._ends: dict[int, int] = {}  # Of the blocks in use, by their start.
        self._released: list[int] = []

    def allocate(self, nbytes: int) -> int | None:
        while self._released:
            self._join(self._released.pop())
        nbytes = round_up(nbytes, ALIGNMENT)
        for at, (start, end) in enumerate(self._holes):
            if end - start >= nbytes:
                self._holes[at : at + 1] = [(start + nbytes, end)] if end - start > nbytes else []
                break
        else:
            start = self._top
            size = round_up(start + nbytes + SLACK, PAGE_BYTES)
            if size > self.size and not self._grow(size // PAGE_BYTES):
                return None
            self._top, self.size = start + nbytes, max(size, self.size)
        self._ends[start] = start + nbytes
        return start

    def release(self, start: int) -> None:
        """Only notes it, since the garbage collector may call this in the middle of `allocate`."""
        self._released.append(start)

    def _join(self, start: int) -> None:
        holes, end = self._holes, self._ends.pop(start)
        at = bisect(holes, (start, end))
        if at < len(holes) and holes[at][0] == end:
            end = holes.pop(at)[1]
        if at and holes[at - 1][1] == start:
            at -= 1
            start = holes.pop(at)[0]
        if end == self._top:
            self._top = start
        else:
            holes.insert(at, (start, end))
