"""Reading buffers, and making sure that no failure on the device passes for a result."""

from array import array
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pyweb_tensor._src.backends.base import Range
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.backends.webgpu import driver
from pyweb_tensor._src.backends.webgpu.driver import DONE, LOST, RESERVED_READ_BYTES
from pyweb_tensor._src.backends.webgpu.submits import REMEDY
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import DeviceError, OutOfMemoryError

if TYPE_CHECKING:
    from pyweb_tensor._src.backends.webgpu.backend import WebGpuBackend


class Reads:
    def __init__(self, backend: "WebGpuBackend") -> None:
        self._backend, self._driver, self._submits = backend, backend.driver, backend.submits
        self._is_self_tested = False

    def read(self, ranges: Sequence[Range]) -> Steps[Array]:
        backend = self._backend
        data = yield from self._fetch(ranges)
        if data is None:  # There was no memory to copy through, or a buffer does not exist.
            backend.pool.trim()
            data = yield from self._fetch(ranges)
        can_copy = data is not None or (yield from self._fetch([])) is not None
        if data is None and can_copy:
            data = yield from self._fetch_in_pieces(ranges)
        for buffer, _, _ in ranges:
            if error := backend.failure_of(buffer):
                raise backend.report(error)
        if data is not None:
            return data
        self._driver.take_error()
        if can_copy and any(buffer.pool is not backend.pool for buffer, _, _ in ranges):
            raise DeviceError(
                "this tensor's shared GPU buffer has been destroyed; call its destroy() only "
                "when you have finished with the tensor, or keep a .copy()"
            )
        raise OutOfMemoryError(f"the GPU has no memory left to read through; {REMEDY}")

    def can_read(self, ranges: Sequence[Range]) -> Steps[bool]:
        """Whether these buffers exist. WebGPU hands out ones that do not, and only a copy tells."""
        return (yield from self._fetch(ranges)) is not None

    def dismiss_error(self) -> Steps[None]:
        """Forget the error of a copy that failed, once any failed submit has been given its own."""
        yield from self._backend.confirm()
        self._driver.take_error()

    def _fetch(self, ranges: Sequence[Range]) -> Steps[Array | None]:
        """Read the ranges and check the stamp. None if the copy itself failed."""
        backend, submits = self._backend, self._submits
        if backend.lost:
            raise submits.lose()
        triples = array("I")
        for buffer, start, size in ranges:
            triples.extend((buffer.handle, start, size))
        triples.extend((driver.HANDLE, 0, driver.STATUS_BYTES))
        data = np.empty(sum(triples[2::3]), np.uint8)
        with lock:
            expected = submits.count
        outcome = yield self._driver.read(triples, data)
        if outcome == LOST:
            raise submits.lose()
        if outcome != DONE:
            return None
        stamp, specials = data[-driver.STATUS_BYTES :].view(np.uint32)[:2].tolist()
        with lock:
            if stamp < expected and expected > backend.confirmed:
                submits.write_off(stamp)
            backend.confirmed = max(backend.confirmed, expected)
            submits.uploaded_bytes = 0
        if specials and not self._is_self_tested:
            self._is_self_tested = True
            if specials != driver.KEEPS_SPECIALS:
                backend.warn_of_lost_specials()
        return data[: -driver.STATUS_BYTES]

    def _fetch_in_pieces(self, ranges: Sequence[Range]) -> Steps[Array | None]:
        """Slowly, through the memory that the driver has set aside."""
        pieces: list[Array] = [np.empty(0, np.uint8)]
        for buffer, start, size in ranges:
            for at in range(0, size, RESERVED_READ_BYTES):
                part = Range(buffer, start + at, min(RESERVED_READ_BYTES, size - at))
                if (piece := (yield from self._fetch([part]))) is None:
                    return None
                pieces.append(piece)
        self._driver.take_error()
        return np.concatenate(pieces)
