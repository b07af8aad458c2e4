"""Numbering and stamping submits, and starting again after one that failed."""

from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.pool import Buffer
from pyweb_tensor._src.backends.webgpu import driver
from pyweb_tensor._src.backends.webgpu.codegen.launch import Launch
from pyweb_tensor._src.backends.webgpu.driver import CREATE, SLOTS, UPLOAD
from pyweb_tensor._src.backends.webgpu.pipelines import (
    MAX_PIPELINES,
    Commands,
    Executable,
    Pipelines,
)
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import DeviceError, DeviceLostError, OutOfMemoryError

if TYPE_CHECKING:
    from pyweb_tensor._src.backends.webgpu.backend import WebGpuBackend

REMEDY = "delete tensors that you no longer need, or work in smaller pieces"


class Submits:
    def __init__(self, backend: "WebGpuBackend") -> None:
        self._backend, self._driver = backend, backend.driver
        self.commands = Commands()  # What the next submit begins with.
        self.count = 0
        self.uploaded_bytes = 0  # Since the last read.
        self._pipelines = Pipelines()
        self._loss = ""
        self.commands.add(CREATE, driver.HANDLE, driver.STATUS_BYTES)
        self._stamp = self._stamp_commands()
        self.play()

    def link(self, launches: Sequence[Launch]) -> Executable:
        with self.writing():
            if len(self._pipelines) > MAX_PIPELINES:
                self._forget_pipelines()
            return self._pipelines.link(launches, self.commands)

    def send(
        self,
        executable: Executable,
        words: "array[int]",
        buffers: Sequence[Buffer],
        uploads: Sequence[tuple[Buffer, Array]],
    ) -> int:
        """Submit an executable, as its patched `words`, and return the last submit's number.

        Each section has a stamp of its own, so one that fails stops those of all the later ones.
        """
        backend, number, sections = self._backend, self.count, executable.sections
        slots = [SLOTS, len(buffers)] + [buffer.handle for buffer in buffers]
        try:
            for dispatches, work in sections:
                number += 1
                if uploads or self.commands.words or backend.timings is not None or backend.lost:
                    self._send_alone(executable, words, dispatches, slots, uploads)
                    uploads = ()
                    continue
                own = words if len(sections) == 1 else words[executable.span(dispatches)]
                self.count = number
                if not self._driver.dispatch(slots, own, self._stamp, number, work):
                    raise self.lose()
        except BaseException:
            self._start_afresh(number)
            raise
        return number

    def play(self) -> None:
        commands, self.commands = self.commands, Commands()
        if self._backend.lost or not self._driver.play(commands.words, commands.blobs):
            raise self.lose()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Around code that adds to `commands`."""
        with lock:
            try:
                yield
            except BaseException:
                self._start_afresh(self.count + 1)
                raise

    def write_off(self, stamp: int) -> None:
        """Give up every submit after `stamp`, since any of them may have used a failed one."""
        backend, error = self._backend, self._failure()
        backend.failures.append((range(stamp + 1, self.count + 1), error))
        backend.unreported.append(error)
        backend.confirmed = self.count
        backend.pool.distrust()
        self._forget_pipelines()
        self.commands.add(UPLOAD, driver.HANDLE, blob=np.array([self.count], np.uint32))
        self.play()

    def lose(self) -> DeviceLostError:
        """Note that the device is lost, and give the error to raise."""
        backend = self._backend
        if not backend.lost:
            backend.lost = True
            self._loss = self._driver.take_error()[1] or "no reason given"
            backend.plans.clear()
            backend.pool.distrust()
        return DeviceLostError(
            f"the GPU device was lost ({self._loss}), and the tensors on it; "
            "call `await pw.init()` for a new device, and compute them again"
        )

    def _send_alone(
        self,
        executable: Executable,
        words: "array[int]",
        dispatches: range,
        slots: list[int],
        uploads: Sequence[tuple[Buffer, Array]],
    ) -> None:
        """In a submit of its own, along with the commands that set it up."""
        commands, timings = self.commands, self._backend.timings
        for buffer, data in uploads:
            commands.add(UPLOAD, buffer.handle, blob=data)
            self.uploaded_bytes += data.nbytes
        commands.words.fromlist(slots)
        if timings is None:
            commands.words += words[executable.span(dispatches)]
        else:
            from pyweb_tensor._src.backends.webgpu.timestamps import add_timed

            timings += add_timed(self._backend, executable, words, dispatches)
        self.count += 1
        driver.stamped(commands.words, self._stamp, self.count)
        self.play()

    def _start_afresh(self, number: int) -> None:
        """After an error, when the device may have had all, part or none of the commands."""
        if self._backend.lost:
            return
        self.commands = Commands()
        self._backend.pool.distrust()
        self._forget_pipelines()
        self.count = number
        driver.stamped(self.commands.words, self._stamp, number)  # Twice does no harm.
        self.play()

    def _stamp_commands(self) -> "array[int]":
        pipeline = self._pipelines.number(driver.STAMP_SHADER, 1, 1, self.commands)
        return driver.stamp_commands(pipeline)

    def _forget_pipelines(self) -> None:
        self._backend.plans.clear()
        self._pipelines.forget(self.commands)
        self._stamp = self._stamp_commands()

    def _failure(self) -> Exception:
        out_of_memory, message = self._driver.take_error()
        if out_of_memory:
            return OutOfMemoryError(f"the GPU ran out of memory ({message}); {REMEDY}")
        return DeviceError(
            "the GPU rejected the work that this result depends on: "
            f"{message or 'see the console for the reason'}"
        )
