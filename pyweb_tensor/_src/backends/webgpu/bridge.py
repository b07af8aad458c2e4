"""The driver for Pyodide, in a browser or in Node: a thin layer over the JS bridge."""

import asyncio
import json
from array import array
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter
from typing import Any

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.webgpu.driver import DEFAULT_LIMITS, Adapter, stamped
from pyweb_tensor._src.compiler import work
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import CannotBlockError, DeviceError, DeviceLostError

# Letting a burst of flushes share submits.
# A submit costs the host as much as a 64 MB reduction costs a large GPU. So a loop that does
# nothing but flush would leave the GPU waiting, unless its command lists go several at a time.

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
        self.deferred: deque[Callable[[], object]] = deque()  # Calls that come before all those.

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
        while self.deferred:
            self.deferred.popleft()()
        if not self._words:
            return True
        with lock:
            words, numbers, self._words, self._numbers = self._words, self._numbers, array("I"), []
            self._work = 0.0
            return self._send(stamped(words, self._stamp, numbers[-1], len(numbers) - 1))

    def defer(self, call: Callable[[], object], ready: Any) -> None:
        """Make a call once the promise `ready` has settled, or at the next `release`."""

        def catch_up(_: object) -> None:
            with lock:
                while call in self.deferred:
                    self.deferred.popleft()()

        if self._words:
            self.release()
        self.deferred.append(call)
        asyncio.ensure_future(ready).add_done_callback(catch_up)

    def _when_idle(self) -> None:
        self._is_scheduled = False
        self.release()


# Further outcomes of a read through a canvas.
GARBLED, SILENT = "garbled", "silent"


class BridgeDriver:
    tick_nanoseconds = 1.0

    def __init__(self, player: Any, description: str) -> None:
        self.device = player.device
        self._player = player
        self._play = player.play  # Looking a method up on a JS object costs as much as calling it.
        self._reader = player.reader
        self._bursts = Bursts(self._send)
        self.dispatch = self._bursts.add
        found = json.loads(description)
        self.adapter = Adapter(
            found["name"], found["isSoftware"], frozenset(found["features"]), found["limits"]
        )

    @property
    def blocking_reads(self) -> str:
        if browser.can_suspend():
            return "jspi"
        return "canvas" if self._reader.hasCanvas else "none"

    def play(self, words: "array[int]", blobs: Sequence[Array]) -> bool:
        return self._bursts.release() and self._send(words, blobs)

    def defer(self, words: "array[int]", blobs: Sequence[Array]) -> None:
        send = partial(self._send, words, [blob.copy() for blob in blobs])
        self._bursts.defer(send, self._player.caughtUp())

    def set_up(self, words: "array[int]", blobs: Sequence[Array]) -> bool:
        return self._send(words, blobs)

    def probe(self, ranges: "array[int]", out: Array) -> "_Read":
        if not self._bursts.deferred:
            self._bursts.release()
        return _Read(self._reader, ranges, out, catches_up=False)

    def compiled(self) -> browser.Promised:
        return browser.Promised(self._player.caughtUp)

    def _send(self, words: "array[int]", blobs: Sequence[Array] = ()) -> bool:
        length = len(words)
        for blob in blobs:
            words.extend((browser.address(blob), blob.nbytes))
        alive: bool = self._play(words.buffer_info()[0], length, len(blobs))
        return alive

    def read(self, ranges: "array[int]", out: Array) -> "_Read":
        self._bursts.release()
        return _Read(self._reader, ranges, out)

    def read_ahead(self, ranges: "array[int]", out: Array) -> "_Read":
        return self.read(ranges, out).start()

    def check(self, definition: str) -> browser.Promised:
        return browser.Promised(lambda: browser.call(self._player, "check", definition))

    def stopwatch(self) -> Any:
        return browser.bridge_extra("stopwatch", "Stopwatch").new(self._player.device)

    def destroy(self, handle: int) -> None:
        if self._bursts.deferred:
            self._bursts.defer(partial(self._player.destroy, handle), self._player.caughtUp())
        else:
            self._bursts.release()
            self._player.destroy(handle)

    def empty_cache(self) -> None:
        self._bursts.release()
        self._player.staging.clear()

    def hurry(self) -> None:
        self._bursts.release()

    def create_shared(self, size: int) -> Any:
        return self._player.createShared(size)

    def describe(self, gpu_buffer: Any) -> tuple[int, int, bool]:
        if not (browser.is_js(gpu_buffer) and hasattr(gpu_buffer, "mapState")):
            raise TypeError(f"from_gpu_buffer: expected a GPUBuffer, got {gpu_buffer!r:.80}")
        return gpu_buffer.size, gpu_buffer.usage, gpu_buffer.mapState != "unmapped"

    def adopt(self, handle: int, gpu_buffer: Any) -> None:
        self._player.adopt(handle, gpu_buffer)

    def disown(self, handle: int) -> None:
        self._bursts.release()
        self._player.disown(handle)

    def capture(self, source: Any) -> Any:
        return self._player.screen.capture(source)

    def copy_texture(self, texture: Any, handle: int, pitch: int) -> None:
        self._bursts.release()
        self._player.copyTexture(texture, handle, pitch)

    def take_error(self) -> tuple[bool, str]:
        out_of_memory, message = self._player.takeError()
        return out_of_memory, message

    def draw(self, handle: int, width: int, height: int, pitch: int, canvas: Any) -> None:
        self._bursts.release()
        browser.check_canvas(self._player.draw(handle, width, height, pitch, canvas))


class _Signal(asyncio.Future[None]):
    """A future that JS completes, and that then resumes a suspended stack at once.

    A promise's future takes a turn of the event loop for that, which is longer than a short kernel.
    """

    def __init__(self, notify: Callable[[Any], None]) -> None:
        from pyodide.ffi import create_once_callable

        super().__init__()
        self._waiters: list[Callable[[Any], object]] = []
        notify(create_once_callable(self._complete))

    def add_done_callback(self, fn: Callable[[Any], object], /, *, context: Any = None) -> None:
        if self.done():
            fn(self)
        else:
            self._waiters.append(fn)

    def _complete(self) -> None:
        self.set_result(None)
        while self._waiters:
            self._waiters.pop()(self)


class _Read:
    """The bridge writes to `out` only during a call, so an abandoned read touches no memory."""

    def __init__(
        self, reader: Any, ranges: "array[int]", out: Array, catches_up: bool = True
    ) -> None:
        self._reader = reader
        self._catches_up = catches_up
        self._ranges = ranges
        self._out = out
        self._pending: Any = None

    def start(self) -> "_Read":
        if self._pending is None:
            self._pending = self._reader.begin(*self._ranges.buffer_info(), self._catches_up)
        return self

    def close(self) -> None:
        if self._pending is not None:
            self._pending.close()

    def block(self) -> str:
        if browser.can_suspend():
            try:
                browser.suspend(_Signal(self.start()._pending.notify))
                return str(self._pending.copyTo(browser.address(self._out)))
            finally:
                self.close()
        self.close()
        if self._reader.hasCanvas:
            outcome = self._reader.now(*self._ranges.buffer_info(), browser.address(self._out))
            if outcome == SILENT:  # The browser confirms a loss only from its event loop.
                raise DeviceLostError(
                    "the GPU device has stopped answering; call `await pw.init()` for a working "
                    "one, and compute your tensors again"
                )
            if outcome != GARBLED:
                return str(outcome)
        raise CannotBlockError(
            "a blocking read needs JSPI or a canvas that returns exact pixels, and neither is "
            "available here; use `await t.data()`"
        )

    async def wait(self) -> str:
        try:
            await self.start()._pending.wait()
            return str(self._pending.copyTo(browser.address(self._out)))
        finally:
            self.close()


def share(gpu_device: Any) -> BridgeDriver:
    """A driver on the page's own device."""
    if not (browser.is_js(gpu_device) and hasattr(gpu_device, "createComputePipeline")):
        raise TypeError(f"init: gpu_device has to be a GPUDevice, got {gpu_device!r:.80}")
    bridge = browser.bridge()
    description = bridge.describeDevice(gpu_device, browser.js_array(*DEFAULT_LIMITS))
    return BridgeDriver(bridge.Player.new(gpu_device, browser.heap()), description)


class Opening:
    """A request for a device, which starts as soon as it is made."""

    def __init__(self, portable: bool) -> None:
        self._portable = portable
        self._request = self._start()

    def block(self) -> BridgeDriver:
        self._renew_if_lost()
        if not self._request.done:
            if not browser.can_suspend():
                raise CannotBlockError(
                    "the GPU is still starting and Python cannot wait for it here; "
                    "call `await pw.init()` first, or read with `await t.data()`"
                )
            browser.suspend(self._request.settled())
        return self._driver()

    async def wait(self) -> BridgeDriver:
        self._renew_if_lost()
        await self._request.settled()
        return self._driver()

    def _start(self) -> Any:
        names = browser.js_array(*DEFAULT_LIMITS)
        return browser.bridge().openDevice(browser.heap(), self._portable, names)

    def _renew_if_lost(self) -> None:
        """The device asked for at import may be lost long before anything uses it."""
        if self._request.player and self._request.player.lost:
            self._request = self._start()

    def _driver(self) -> BridgeDriver:
        if self._request.problem:
            raise DeviceError(self._request.problem)
        return BridgeDriver(self._request.player, self._request.description)
