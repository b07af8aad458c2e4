"""Letting a burst of flushes share submits.

A submit costs the host as much as a 64 MB reduction costs a large GPU. So a loop that does nothing
but flush would leave the GPU waiting, unless its command lists go several at a time.
"""

import asyncio
from array import array
from collections.abc import Callable
from time import perf_counter

from pyweb_tensor.backends.interrupts import lock
from pyweb_tensor.backends.webgpu.status import stamped
from pyweb_tensor.compiler import work

MAX_GAP_SECONDS = 0.0005  # Flushes further apart than this are not a burst, and are sent at once.
BURST_FLUSHES = 8  # How many make a burst.
MAX_HELD_WORDS = 2048  # About 50 dispatches, beside which a submit costs little.
MAX_HELD_SECONDS = 0.001


class Bursts:
    """No more flushes are held than half the burst so far, so the GPU has work meanwhile."""

    def __init__(self, send: Callable[["array[int]"], bool]) -> None:
        self._send = send
        self._words = array("I")
        self._stamp = array("I")
        self._numbers: list[int] = []  # Of the flushes that are held.
        self._work = 0.0  # Theirs together.
        self._streak = 0
        self._last = self._deadline = 0.0
        self._is_scheduled = False

    def add(
        self, slots: list[int], words: "array[int]", stamp: "array[int]", number: int, amount: float
    ) -> bool:
        """Send the dispatches now or soon. False if the device turned out to be lost."""
        if self._work + amount > work.MAX_WORK and not self.release():
            return False
        self._work += amount
        now = perf_counter()
        self._streak = streak = self._streak + 1 if now - self._last < MAX_GAP_SECONDS else 0
        self._last, self._stamp = now, stamp
        self._words.fromlist(slots)
        self._words += words
        self._numbers.append(number)
        is_full = 2 * len(self._numbers) >= streak or len(self._words) >= MAX_HELD_WORDS
        if is_full or streak < BURST_FLUSHES or now > self._deadline:
            alive = self.release()
            self._last = perf_counter()
            self._deadline = self._last + MAX_HELD_SECONDS
            return alive
        if not self._is_scheduled:
            self._is_scheduled = True
            asyncio.get_event_loop().call_soon(self._when_idle)
        return True

    def release(self) -> bool:
        """Send what is held, under one stamp. Any other use of the device has to follow."""
        if not self._words:
            return True
        with lock:
            words, numbers, self._words, self._numbers = self._words, self._numbers, array("I"), []
            self._work = 0.0
            return self._send(stamped(words, self._stamp, numbers[-1], len(numbers) - 1))

    def _when_idle(self) -> None:
        self._is_scheduled = False
        self.release()
