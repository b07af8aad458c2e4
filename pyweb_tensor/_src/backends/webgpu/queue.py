"""All traffic with a WebGPU driver: pipelines, command lists, buffers and reads.

WebGPU reports no failure where it happens. So each submit leaves a stamp that every read checks.
"""

import gc
import math
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, cast
from weakref import ref

import numpy as np

from pyweb_tensor._src.backends.base import Backend, KernelTime, Range
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.pool import REMEDY, Buffer, Pool, cannot_allocate, counters
from pyweb_tensor._src.backends.steps import Request, Steps
from pyweb_tensor._src.backends.webgpu.codegen.launch import Launch, Section, cut, sections
from pyweb_tensor._src.backends.webgpu.codegen.schedule import Schedule
from pyweb_tensor._src.backends.webgpu.driver import (
    COMPILE,
    CREATE,
    DEFINE,
    DISPATCH,
    DONE,
    FORGET,
    KEEPS_SPECIALS,
    LOST,
    MAX_TIMED,
    RESERVED_READ_BYTES,
    SLOTS,
    STAMP_SHADER,
    STATUS_BYTES,
    STATUS_HANDLE,
    TIME,
    UPLOAD,
    DeferringDriver,
    Driver,
    StartedRead,
    stamp_commands,
    stamped,
)
from pyweb_tensor._src.compiler.ir import Kernel
from pyweb_tensor._src.compiler.work import Versions
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import (
    CannotBlockError,
    DeviceError,
    DeviceLostError,
    OutOfMemoryError,
)
from pyweb_tensor._src.graph.sizes import MIB, size_class

MAX_PIPELINES = 1024
MAX_AHEAD = 4  # Reads that have started early. A step may have several losses.
PAIR_BYTES = 16  # The ticks at a dispatch's start and at its end.


class Commands:
    """A command list in the making."""

    def __init__(self) -> None:
        self.words = array("I")
        self.blobs: list[Array] = []
        self.shaders = 0  # How many it compiles.

    def add(self, *words: int, blob: Array | None = None) -> None:
        self.words.extend(words)
        if blob is not None:
            self.words.append(len(self.blobs))
            self.blobs.append(blob)


class Watch:
    """The products of a plan, which get better shaders once it has run often enough."""

    def __init__(self, products: dict[int, Kernel], capacities: tuple[int, ...]) -> None:
        self.products = products  # By position in the plan.
        self.capacities = capacities
        # What each was compiled with, unless that is the default.
        self.schedules: dict[int, Schedule | None] = dict.fromkeys(products)
        self.launches: list[list[Launch]] = []  # Of each of the plan's kernels.
        self.fixed: Mapping[int, int] = {}  # The values that are baked in.
        self.revised: Executable | None = None  # What runs in place of the first executable.
        self.has_drafts = False
        self.runs = 0


class Executable(NamedTuple):
    """A plan's dispatches, complete but for the run-time values."""

    words: "array[int]"
    patches: list[tuple[int, int, int]]  # (word, the record whose value adds to it, its shift)
    starts: list[int]  # Where each dispatch begins.
    names: list[str]
    sources: list[str]
    sections: list[Section]
    watch: Watch | None = None
    versions: "Versions[Executable] | None" = None
    repeats: int = 0  # How many more dispatches it makes than it has `starts`.

    def span(self, dispatches: range) -> slice:
        """Where these dispatches are in `words`."""
        start, stop = (
            self.starts[at] if at < len(self.starts) else len(self.words)
            for at in (dispatches.start, dispatches.stop)
        )
        return slice(start, stop)


class Timed(NamedTuple):
    """A run of dispatches."""

    buffer: Buffer | None  # Of their timestamps, if the device has any.
    names: list[str]
    sources: list[str]


class Fetch(NamedTuple):
    """A copy to the host, of some ranges and then the status."""

    request: Request
    data: Array
    expected: int  # The stamp.
    uploaded_bytes: int  # Before it.


class Ahead(NamedTuple):
    """Ranges that are likely to be read, and their copy if one has been started."""

    contents: list[tuple[Any, ...]]
    fetch: Fetch | None
    started: StartedRead | None


def _contents(ranges: Sequence[Range]) -> list[tuple[Any, ...]]:
    """What is equal for as long as the ranges' bytes are, and keeps no buffer alive."""
    return [(ref(buffer), buffer.written, start, size) for buffer, start, size in ranges]


class Queue:
    """Numbers and stamps the submits, and tells `backend` which have run, failed or been lost."""

    def __init__(self, backend: Backend, driver: Driver) -> None:
        self.backend, self.driver = backend, driver
        self.pool = Pool(self._create, driver.destroy, is_ordered=True)
        self.pins = 0  # How many buffers are shared with other code.
        self._last_handle = STATUS_HANDLE
        self._is_self_tested = False
        self.commands = Commands()  # What the next submit begins with.
        self.count = 0
        self.uploaded_bytes = 0  # Since the last read.
        # While shaders compile, submits can be deferred, so that Python goes on to the next plan.
        self.expects_more = False  # Whether that is likely to pay, until the next read.
        self._deferring: DeferringDriver | None = None  # The driver, while they are.
        self.deferred = 0  # How many have been.
        self._ahead: list[Ahead] = []  # Oldest first.
        self._unread = MAX_AHEAD  # How many `read_ahead` has been given since one was read.
        self._pipelines: dict[str, int] = {}  # The number of each, by its source or interface.
        self._loss = ""
        self.commands.add(CREATE, STATUS_HANDLE, STATUS_BYTES)
        self._stamp = stamp_commands(self._pipeline(STAMP_SHADER, 1, 1))
        self._play()

    def compile_ahead(self, launches: Iterable[Launch]) -> None:
        """Let the driver compile while Python writes more shaders.

        The newest is left in `commands`, along with the count of all that the next run waits for.
        """
        for launch in launches:
            if (launch.interface or launch.source) not in self._pipelines:
                with self._writing():
                    if count := self.commands.shaders:
                        self._set_up()
                        self.commands.shaders = count
                    self._pipeline(
                        launch.source, launch.writable, len(launch.chunks), launch.interface
                    )
                    counters.compiles += 1

    def link(self, launches: Sequence[Launch]) -> Executable:
        with self._writing():
            if len(self._pipelines) > MAX_PIPELINES:
                self._forget_pipelines()
            known = len(self._pipelines)
            pieces = [piece for launch in launches for piece in cut(launch)]
            executable = Executable(array("I"), [], [], [], [], sections(pieces))
            for piece in pieces:
                self._add_dispatch(executable, piece)
            counters.compiles += len(self._pipelines) - known
            return executable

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
        backend, number, sections = self.backend, self.count, executable.sections
        slots = [SLOTS, len(buffers)] + [buffer.handle for buffer in buffers]
        try:
            if self._deferring and uploads and not self.deferred:  # Deferring would copy them.
                number += 1
                self._send_alone(executable, words, range(0), slots, uploads)
                uploads, self.uploaded_bytes = (), 0  # Counting them would end the deferring.
            for dispatches, work in sections:
                number += 1
                if (
                    uploads
                    or self.commands.words
                    or self._deferring
                    or backend.timings is not None
                    or backend.lost
                ):
                    self._send_alone(executable, words, dispatches, slots, uploads)
                    uploads = ()
                    continue
                own = words if len(sections) == 1 else words[executable.span(dispatches)]
                self.count = number
                if not self.driver.dispatch(slots, own, self._stamp, number, work):
                    raise self.lose()
        except BaseException:
            self._start_afresh(number)
            raise
        return number

    def _play(self) -> None:
        commands, self.commands = self.commands, Commands()
        if self.backend.lost or not self.driver.play(commands.words, commands.blobs):
            raise self.lose()

    def _set_up(self) -> None:
        """`_play` for commands that only make buffers and pipelines."""
        if not self._deferring:
            return self._play()
        commands, self.commands = self.commands, Commands()
        if self.backend.lost or not self._deferring.set_up(commands.words, commands.blobs):
            raise self.lose()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Around code that adds to `commands`."""
        with lock:
            try:
                yield
            except BaseException:
                self._start_afresh(self.count + 1)
                raise

    def _write_off(self, stamp: int) -> None:
        """Give up every submit after `stamp`, since any of them may have used a failed one."""
        backend, error = self.backend, self._failure()
        backend.failures.append((range(stamp + 1, self.count + 1), error))
        backend.unreported.append(error)
        backend.confirmed = self.count
        self.pool.distrust()
        self._forget_pipelines()
        self.commands.add(UPLOAD, STATUS_HANDLE, blob=np.array([self.count], np.uint32))
        self._play()

    def lose(self) -> DeviceLostError:
        """Note that the device is lost, and give the error to raise."""
        backend = self.backend
        if not backend.lost:
            backend.lost = True
            self._loss = self.driver.take_error()[1] or "no reason given"
            backend.plans.clear()
            self.pool.distrust()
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
        if self._deferring and self.commands.words:
            self._set_up()
        commands, timings = self.commands, self.backend.timings
        for buffer, data in uploads:
            commands.add(UPLOAD, buffer.handle, blob=data)
            self.uploaded_bytes += data.nbytes
        commands.words.fromlist(slots)
        if timings is None:
            commands.words += words[executable.span(dispatches)]
        else:
            timings += self._add_timed(executable, words, dispatches)
        self.count += 1
        stamped(commands.words, self._stamp, self.count)
        if self._deferring and dispatches:
            self.commands = Commands()
            self.deferred += 1
            self._deferring.defer(commands.words, commands.blobs)
        else:
            self._play()

    def _start_afresh(self, number: int) -> None:
        """After an error, when the device may have had all, part or none of the commands."""
        if self.backend.lost:
            return
        self.commands = Commands()
        self.pool.distrust()
        self._forget_pipelines()
        self.count = number
        stamped(self.commands.words, self._stamp, number)  # Twice does no harm.
        self._play()

    def _pipeline(self, source: str, writable: int, bindings: int, interface: str = "") -> int:
        """The pipeline for a shader, which `commands` compile if it is new."""
        key, number = interface or source, len(self._pipelines)
        if key not in self._pipelines:
            text = np.frombuffer(key.encode(), np.uint8)
            if interface:
                self.commands.add(DEFINE, number, blob=text)
            else:
                self.commands.add(COMPILE, number, writable, bindings, blob=text)
            self.commands.shaders += 1
            self._pipelines[key] = number
        return self._pipelines[key]

    def _add_dispatch(self, executable: Executable, launch: Launch) -> None:
        name, source, chunks, writable, grid, params, patches, _, interface, _ = launch
        words, pipeline = executable.words, self._pipeline(source, writable, len(chunks), interface)
        executable.names.append(name)
        executable.starts.append(len(words))
        executable.sources.append(source)
        words.extend((DISPATCH, pipeline, *(*grid, 1)[:3], len(chunks)))
        for chunk in chunks:
            words.extend(chunk)
        words.append(len(params))
        executable.patches.extend((len(words) + at, record, shift) for at, record, shift in patches)
        words.extend(params)

    def _forget_pipelines(self) -> None:
        self.backend.plans.clear()
        self.backend.generation += 1
        self._pipelines.clear()
        self._deferring, self.deferred, self.expects_more = None, 0, False
        self.commands.add(FORGET)
        self._stamp = stamp_commands(self._pipeline(STAMP_SHADER, 1, 1))

    def _failure(self) -> Exception:
        out_of_memory, message = self.driver.take_error()
        if out_of_memory:
            return OutOfMemoryError(f"the GPU ran out of memory ({message}); {REMEDY}")
        return DeviceError(
            "the GPU rejected the work that this result depends on: "
            f"{message or 'see the console for the reason'}"
        )

    # Buffers.

    def allocate(self, capacities: tuple[int, ...], defers: bool = False) -> Steps[list[Buffer]]:
        """If it `defers`, it waits for no shader, and submits are deferred until the next read."""
        buffers = yield from self._try_allocate(capacities, defers)
        if buffers is None:
            gc.collect()
            buffers = yield from self._try_allocate(capacities)
        if buffers is None:
            raise cannot_allocate("the GPU", sum(capacities))
        return buffers

    def adopt(self, gpu_buffer: Any) -> int:
        """A handle for a buffer that the pool did not make."""
        with lock:
            self._last_handle += 1
            self.driver.adopt(self._last_handle, gpu_buffer)
            return self._last_handle

    def _create(self, capacity: int) -> int:
        self._last_handle = handle = self._last_handle + 1
        self.commands.add(CREATE, handle, capacity)
        return handle

    def _try_allocate(
        self, capacities: tuple[int, ...], defers: bool = False
    ) -> Steps[list[Buffer] | None]:
        """Buffers that are known to exist; or None, with the pool emptied.

        Knowing takes a round trip, so small buffers are made and checked in batches.
        """
        with self._writing():
            known = self._last_handle
            buffers = self.pool.acquire_all(capacities)
            new = [buffer for buffer in buffers if buffer.handle > known]
            for capacity in {buffer.capacity for buffer in new}:
                new += self.pool.make_ahead(capacity)
            if self.commands.words:
                self._set_up()
        try:
            can_read = self._probe if defers else self.can_read
            if (yield from can_read([Range(buffer, 0, 4) for buffer in new])):
                return buffers
        except CannotBlockError:
            raise  # They are going to be used unchecked.
        except BaseException:
            self.pool.distrust()
            raise
        self.pool.distrust()
        del buffers, new
        yield from self.dismiss_error()
        return None

    # Reads, which let no failure on the device pass for a result.

    def read(self, ranges: Sequence[Range]) -> Steps[Array]:
        backend = self.backend
        data = yield from self._fetch(ranges, self._take_ahead(ranges) if self._ahead else None)
        if data is None:  # There was no memory to copy through, or a buffer does not exist.
            self.pool.trim()
            data = yield from self._fetch(ranges)
        can_copy = data is not None or (yield from self._fetch([])) is not None
        if data is None and can_copy:
            data = yield from self._fetch_in_pieces(ranges)
        for buffer, _, _ in ranges:
            if error := backend.failure_of(buffer):
                raise backend.report(error)
        if data is not None:
            return data
        self.driver.take_error()
        if can_copy and any(buffer.pool is not self.pool for buffer, _, _ in ranges):
            raise DeviceError(
                "this tensor's shared GPU buffer has been destroyed; call its destroy() only "
                "when you have finished with the tensor, or keep a .copy()"
            )
        raise OutOfMemoryError(f"the GPU has no memory left to read through; {REMEDY}")

    def read_ahead(self, ranges: Sequence[Range]) -> None:
        """Start a read if recent ranges given here were read, so that other loops pay nothing."""
        with lock:
            if len(self._ahead) == MAX_AHEAD and (unused := self._ahead.pop(0).started):
                unused.close()
            fetch = started = None
            if self._unread < MAX_AHEAD and not (self.backend.lost or self._deferring):
                triples, data = self._gathered(ranges)
                started = self.driver.read_ahead(triples, data)
                fetch = Fetch(started, data, self.count, self.uploaded_bytes)
            self._unread += 1
            self._ahead.append(Ahead(_contents(ranges), fetch, started))

    def _take_ahead(self, ranges: Sequence[Range]) -> Fetch | None:
        with lock:
            contents = _contents(ranges)
            for at, ahead in enumerate(self._ahead):
                if ahead.contents == contents:
                    self._unread = 0
                    return self._ahead.pop(at).fetch
            return None

    def can_read(self, ranges: Sequence[Range]) -> Steps[bool]:
        """Whether these buffers exist. WebGPU hands out ones that do not, and only a copy tells."""
        return (yield from self._fetch(ranges)) is not None

    def _probe(self, ranges: Sequence[Range]) -> Steps[bool]:
        """`can_read`, without waiting for shaders. It confirms no submit."""
        self._deferring = driver = cast("DeferringDriver", self.driver)
        outcome = (yield driver.probe(*self._gathered(ranges))) if ranges else DONE
        if outcome == LOST:
            raise self.lose()
        return bool(outcome == DONE)

    def dismiss_error(self) -> Steps[None]:
        """Forget the error of a copy that failed, once any failed submit has been given its own."""
        yield from self.read([])
        self.driver.take_error()

    @staticmethod
    def _gathered(ranges: Sequence[Range]) -> tuple["array[int]", Array]:
        """The ranges and the status as a driver takes them, and room for their bytes."""
        triples = array("I")
        for buffer, start, size in ranges:
            triples.extend((buffer.handle, start, size))
        triples.extend((STATUS_HANDLE, 0, STATUS_BYTES))
        return triples, np.empty(sum(triples[2::3]), np.uint8)

    def _fetch(self, ranges: Sequence[Range], started: Fetch | None = None) -> Steps[Array | None]:
        """Read the ranges and check the stamp. None if the copy itself failed."""
        backend = self.backend
        if backend.lost:
            raise self.lose()
        if self._deferring:
            with suppress(CannotBlockError):
                yield self._deferring.compiled()
        self._deferring, self.deferred, self.expects_more = None, 0, False
        if started:
            request, data, expected, uploaded = started
        else:
            triples, data = self._gathered(ranges)
            with lock:
                expected, uploaded = self.count, self.uploaded_bytes
            request = self.driver.read(triples, data)
        outcome = yield request
        if outcome == LOST:
            raise self.lose()
        if outcome != DONE:
            return None
        stamp, specials = data[-STATUS_BYTES:].view(np.uint32)[:2].tolist()
        with lock:
            if stamp < expected and expected > backend.confirmed:
                self._write_off(stamp)
            backend.confirmed = max(backend.confirmed, expected)
            self.uploaded_bytes = max(self.uploaded_bytes - uploaded, 0)
        if specials and not self._is_self_tested:
            self._is_self_tested = True
            if specials != KEEPS_SPECIALS:
                backend.warn_of_lost_specials()
        return data[:-STATUS_BYTES]

    def _fetch_in_pieces(self, ranges: Sequence[Range]) -> Steps[Array | None]:
        """Slowly, through the memory that the driver has set aside."""
        pieces: list[Array] = [np.empty(0, np.uint8)]
        for buffer, start, size in ranges:
            for at in range(0, size, RESERVED_READ_BYTES):
                part = Range(buffer, start + at, min(RESERVED_READ_BYTES, size - at))
                if (piece := (yield from self._fetch([part]))) is None:
                    return None
                pieces.append(piece)
        self.driver.take_error()
        return np.concatenate(pieces)

    # The time of each dispatch, for a profile.

    def _add_timed(
        self, executable: Executable, words: "array[int]", dispatches: range
    ) -> Iterator[Timed]:
        """Add the dispatches to the next submit, each run after the command that times it."""
        commands = self.commands
        for first in dispatches[::MAX_TIMED]:
            last = min(first + MAX_TIMED, dispatches.stop)
            buffer = None
            if "timestamp-query" in self.backend.features:
                buffer = self.pool.acquire(size_class(PAIR_BYTES * (last - first), MIB))
                buffer.written = self.count + 1
                commands.add(TIME, buffer.handle, last - first)
            commands.words += words[executable.span(range(first, last))]
            yield Timed(buffer, executable.names[first:last], executable.sources[first:last])

    def read_times(self, timings: list[Timed]) -> Steps[list[KernelTime]]:
        ranges = [
            Range(buffer, 0, PAIR_BYTES * len(names)) for buffer, names, _ in timings if buffer
        ]
        stamps = (yield from self.read(ranges)).view(np.int64).reshape(-1, 2)
        # Timestamps are coarsened, so a short kernel can seem to end before it began.
        ticks = np.maximum(stamps[:, 1] - stamps[:, 0], 0)
        times = iter((ticks * self.driver.tick_nanoseconds / 1e6).tolist())
        return [
            KernelTime(name, next(times) if buffer else math.nan, source)
            for buffer, names, sources in timings
            for name, source in zip(names, sources, strict=True)
        ]
