"""Running plans on WebGPU, and making sure that no failure there passes for a result."""

import gc
import math
from array import array
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from pyweb_tensor.backends.base import Backend, KernelTime, Range, lock
from pyweb_tensor.backends.counters import counters
from pyweb_tensor.backends.pool import Buffer, Pool
from pyweb_tensor.backends.steps import Steps
from pyweb_tensor.backends.webgpu import status
from pyweb_tensor.backends.webgpu.driver import (
    CREATE,
    DONE,
    LOST,
    MAX_TIMED,
    RESERVED_READ_BYTES,
    SLOTS,
    TIME,
    UPLOAD,
    Driver,
)
from pyweb_tensor.backends.webgpu.pipelines import (
    MAX_PIPELINES,
    Commands,
    Executable,
    Pipelines,
    Watch,
)
from pyweb_tensor.codegen.wgsl import schedule
from pyweb_tensor.codegen.wgsl.launch import Launch, describe
from pyweb_tensor.compiler.ir import Call, Kernel
from pyweb_tensor.compiler.program import Plan, Target
from pyweb_tensor.core.dtypes import Array
from pyweb_tensor.core.errors import (
    CannotBlockError,
    DeviceError,
    DeviceLostError,
    OutOfMemoryError,
    warn,
)
from pyweb_tensor.core.sizes import MAX_TENSOR_BYTES, MIB, WINDOW_ALIGNMENT, size_class

if TYPE_CHECKING:
    from pyweb_tensor.backends.webgpu.tuning import Tuner
    from pyweb_tensor.codegen.wgsl.recipe import Recipe

MAX_IN_FLIGHT = 1024  # Submits that may go by before one is confirmed.
MAX_UPLOADED_BYTES = 32 * MIB  # The same for uploads, whose staging is free again by then.
MAX_POOL_BYTES = 1024 * MIB
MAX_BINDINGS = 16
RUNS_BEFORE_TUNING = 8
MAX_UNTUNED = 64
STATUS = 0  # The status buffer's handle.
REMEDY = "delete tensors that you no longer need, or work in smaller pieces"


class WebGpuBackend(Backend):
    kind = "webgpu"

    def __init__(self, driver: Driver) -> None:
        super().__init__()
        self.driver, self.gpu_device = driver, driver.device
        self.name, self.is_software, self.features, limits = driver.adapter
        largest = min(limits["maxBufferSize"], MAX_TENSOR_BYTES)
        largest -= largest % WINDOW_ALIGNMENT
        window = min(limits["maxStorageBufferBindingSize"], largest)
        self.limits = {**limits, "maxBufferSize": largest}
        self.target = Target(
            largest,
            window - window % WINDOW_ALIGNMENT,
            min(limits["maxStorageBuffersPerShaderStage"], MAX_BINDINGS),
            schedule.parts,
            lambda call: self._recipe(call).requests,
            ("attention",),
        )
        self.pool = Pool(
            self._create, driver.destroy, min(largest, MAX_POOL_BYTES), is_ordered=True
        )
        self.pipelines = Pipelines()
        self.pins = 0  # How many buffers are shared with other code.
        self.tuner: Tuner | None = None
        self._untuned: deque[Watch] = deque(maxlen=MAX_UNTUNED)
        self._last_handle = STATUS
        self._commands = Commands()
        self._commands.add(CREATE, STATUS, status.STATUS_BYTES)
        self._submitted = 0
        self._uploaded_bytes = 0  # Since the last read.
        self._self_tested = False
        self._loss = ""
        self._stamp = self._stamp_commands()
        self._play()

    @property
    def blocking_reads(self) -> str:
        return self.driver.blocking_reads

    def sources(self, plan: Plan) -> list[list[str]]:
        return [list({launch.source: 0 for launch in group}) for group in self._launches(plan)]

    def compile(self, plan: Plan) -> Executable:
        executable = self.link([launch for group in self._launches(plan) for launch in group])
        products = [k for k in plan.kernels if isinstance(k, Kernel) and k.multiplies]
        if products and self.tunes and not self.is_software and "timestamp-query" in self.features:
            watch = Watch(products, list(map(self._choice, products)), plan.capacities)
            return executable._replace(watch=watch)
        return executable

    def link(self, launches: Sequence[Launch]) -> Executable:
        with self._writing_commands():
            if len(self.pipelines) > MAX_PIPELINES:
                self._forget_pipelines()
            return self.pipelines.link(launches, self._commands)

    async def finish_tuning(self) -> None:
        if self.tuner:
            await self.tuner.finish()

    def recompile(self, watch: Watch) -> None:
        """Have the engine compile a plan again when it next runs."""
        with lock:
            for key, cached in list(self.plans.items()):
                if getattr(getattr(cached, "executable", cached), "watch", None) is watch:
                    del self.plans[key]

    def bake(self, executable: Executable, values: Mapping[int, int]) -> Executable:
        words, left = executable.words[:], []
        for word, record, shift in executable.patches:
            if record in values:
                words[word] = (words[word] + (values[record] >> shift)) & 0xFFFFFFFF
            else:
                left.append((word, record, shift))
        return executable._replace(words=words, patches=left)

    def is_ready(self, capacities: tuple[int, ...]) -> bool:
        if self.lost:
            raise self._lose()
        return (
            self._submitted - self.confirmed < MAX_IN_FLIGHT
            and self._uploaded_bytes < MAX_UPLOADED_BYTES
            and self._commands.shaders < 2  # They compile side by side while `prepare` waits.
            and not self.pool.shortfall(capacities)
        )

    def prepare(self, capacities: tuple[int, ...]) -> Steps[list[Buffer]]:
        buffers = yield from self._allocate(capacities)
        if buffers is None:
            gc.collect()
            buffers = yield from self._allocate(capacities)
        if buffers is None:
            raise OutOfMemoryError(
                f"the GPU could not allocate {sum(capacities)} bytes with {counters.live_bytes} "
                f"in use; {REMEDY}"
            )
        return buffers

    def run(
        self,
        executable: Executable,
        buffers: Sequence[Buffer],
        values: Mapping[int, int],
        uploads: Sequence[tuple[Buffer, Array]],
    ) -> int:
        if self.pins and any(buffer.pool not in (self.pool, None) for buffer in buffers):
            from pyweb_tensor.backends.webgpu.pins import run_pinned

            return run_pinned(self, executable, buffers, values, uploads)
        slots = [SLOTS, len(buffers)] + [buffer.handle for buffer in buffers]
        words = executable.words
        if patches := executable.patches:
            words = words[:]
            for word, record, shift in patches:
                words[word] = (words[word] + (values[record] >> shift)) & 0xFFFFFFFF
        number = self._submitted + 1
        try:
            if uploads or self._commands.words or self.timings is not None or self.lost:
                self._run_alone(executable, slots, words, uploads)
            else:
                self._submitted = number
                if not self.driver.dispatch(slots, words, self._stamp, number):
                    raise self._lose()
        except BaseException:
            self._start_afresh(number)
            raise
        counters.dispatches += len(executable.starts)
        counters.submits += 1
        if watch := executable.watch:
            watch.runs += 1
            if watch.runs == RUNS_BEFORE_TUNING:
                self._untuned.append(watch)
        return number

    def confirm(self) -> Steps[None]:
        yield from self.read([])

    def read(self, ranges: Sequence[Range]) -> Steps[Array]:
        data = yield from self._fetch(ranges)
        if data is None:  # There was no memory to copy through, or a buffer does not exist.
            self.pool.trim()
            data = yield from self._fetch(ranges)
        if data is None:
            data = yield from self._fetch_in_pieces(ranges)
        for buffer, _, _ in ranges:
            if error := self.failure_of(buffer):
                raise self.report(error)
        if data is None:
            self.driver.take_error()
            raise OutOfMemoryError(f"the GPU has no memory left to read through; {REMEDY}")
        if self._untuned:
            self._tune()
        return data

    def read_timings(self, timings: list[Any]) -> Steps[list[KernelTime]]:
        ranges = [Range(buffer, 0, 16 * len(names)) for buffer, names, _ in timings if buffer]
        stamps = (yield from self.read(ranges)).view(np.int64).reshape(-1, 2)
        # Timestamps are coarsened, so a short kernel can seem to end before it began.
        times = iter((np.maximum(stamps[:, 1] - stamps[:, 0], 0) / 1e6).tolist())
        return [
            KernelTime(name, next(times) if buffer else math.nan, source)
            for buffer, names, sources in timings
            for name, source in zip(names, sources, strict=True)
        ]

    def draw(self, pixels: Buffer, width: int, height: int, pitch: int, canvas: Any) -> None:
        self.driver.draw(pixels.handle, width, height, pitch, canvas)

    def empty_cache(self) -> None:
        self.pool.trim()
        self.driver.empty_cache()

    def adopt(self, gpu_buffer: Any) -> int:
        """A handle for a buffer that the pool did not make."""
        with lock:
            self._last_handle += 1
            self.driver.adopt(self._last_handle, gpu_buffer)
            return self._last_handle

    def can_read(self, part: Range) -> Steps[bool]:
        if (yield from self._fetch([part])) is not None:
            return True
        yield from self.confirm()
        self.driver.take_error()
        return False

    def _recipe(self, call: Call) -> "Recipe":
        from pyweb_tensor.codegen.wgsl.recipe import Recipe  # Late, for a quick first result.

        return Recipe(call)

    def _launches(self, plan: Plan) -> list[list[Launch]]:
        """The dispatches of each kernel."""
        limit = self.target.max_window_bytes
        return [
            self._recipe(kernel).launches
            if isinstance(kernel, Call)
            else [describe(kernel, plan.capacities, limit, self.features, self._choice(kernel))]
            for kernel in plan.kernels
        ]

    def _choice(self, kernel: Kernel) -> schedule.Schedule | None:
        return (
            self.tuner.choice(kernel) if self.tuner and self.tunes and kernel.multiplies else None
        )

    def _tune(self) -> None:
        from pyweb_tensor.backends.webgpu.tuning import Tuner

        with lock:
            watches, self._untuned = list(self._untuned), deque(maxlen=MAX_UNTUNED)
            self.tuner = self.tuner or Tuner(self)
        self.tuner.take(watches)

    def _create(self, capacity: int) -> int:
        self._last_handle = handle = self._last_handle + 1
        self._commands.add(CREATE, handle, capacity)
        return handle

    def _allocate(self, capacities: tuple[int, ...]) -> Steps[list[Buffer] | None]:
        """Buffers that are known to exist; or None, with the pool emptied.

        WebGPU hands out a buffer even when memory has run out, and only a copy from it tells.
        That takes a round trip, so small buffers are made and checked in batches.
        """
        with self._writing_commands():
            known = self._last_handle
            buffers = list(map(self.pool.acquire, capacities))
            new = [buffer for buffer in buffers if buffer.handle > known]
            for capacity in {buffer.capacity for buffer in new}:
                new += self.pool.make_ahead(capacity)
            if self._commands.words:
                self._play()
        try:
            if (yield from self._fetch([Range(buffer, 0, 4) for buffer in new])) is not None:
                return buffers
        except CannotBlockError:
            raise  # They are going to be used unchecked.
        except BaseException:
            self.pool.distrust()
            raise
        self.pool.distrust()
        del buffers, new
        yield from self.confirm()
        self.driver.take_error()
        return None

    def _stamp_commands(self) -> "array[int]":
        pipeline = self.pipelines.number(status.STAMP_SHADER, 1, 1, self._commands)
        return status.stamp_commands(pipeline, STATUS)

    def _forget_pipelines(self) -> None:
        self.plans.clear()
        self.pipelines.forget(self._commands)
        self._stamp = self._stamp_commands()

    @contextmanager
    def _writing_commands(self) -> Iterator[None]:
        with lock:
            try:
                yield
            except BaseException:
                self._start_afresh(self._submitted + 1)
                raise

    def _start_afresh(self, number: int) -> None:
        """After an interruption, when the device may have had all, part or none of the commands."""
        if self.lost:
            return
        self._commands = Commands()
        self.pool.distrust()
        self._forget_pipelines()
        self._submitted = number
        status.stamped(self._commands.words, self._stamp, number)  # Twice does no harm.
        self._play()

    def _run_alone(
        self,
        executable: Executable,
        slots: list[int],
        words: "array[int]",
        uploads: Sequence[tuple[Buffer, Array]],
    ) -> None:
        """In a submit of its own, along with the commands that set it up."""
        commands = self._commands
        for buffer, data in uploads:
            commands.add(UPLOAD, buffer.handle, blob=data)
            self._uploaded_bytes += data.nbytes
        commands.words.fromlist(slots)
        if self.timings is None:
            commands.words += words
        else:
            self._time(executable, words, self.timings)
        self._submitted += 1
        status.stamped(commands.words, self._stamp, self._submitted)
        self._play()

    def _time(self, executable: Executable, dispatches: "array[int]", timings: list[Any]) -> None:
        starts = [*executable.starts, len(dispatches)]
        for first in range(0, len(executable.starts), MAX_TIMED):
            last = min(first + MAX_TIMED, len(executable.starts))
            buffer = None
            if "timestamp-query" in self.features:
                buffer = self.pool.acquire(size_class(16 * (last - first), MIB))
                buffer.written = self._submitted + 1
                self._commands.add(TIME, buffer.handle, last - first)
            self._commands.words += dispatches[starts[first] : starts[last]]
            timings.append((buffer, executable.names[first:last], executable.sources[first:last]))

    def _play(self) -> None:
        commands, self._commands = self._commands, Commands()
        if self.lost or not self.driver.play(commands.words, commands.blobs):
            raise self._lose()

    def _fetch(self, ranges: Sequence[Range]) -> Steps[Array | None]:
        """Read the ranges and check the stamp. None if the copy itself failed."""
        if self.lost:
            raise self._lose()
        triples = array("I")
        for buffer, start, size in ranges:
            triples.extend((buffer.handle, start, size))
        triples.extend((STATUS, 0, status.STATUS_BYTES))
        data = np.empty(sum(triples[2::3]), np.uint8)
        with lock:
            expected = self._submitted
        outcome = yield self.driver.read(triples, data)
        if outcome == LOST:
            raise self._lose()
        if outcome != DONE:
            return None
        stamp, specials = data[-status.STATUS_BYTES :].view(np.uint32)[:2].tolist()
        with lock:
            if stamp < expected and expected > self.confirmed:
                self._recover(stamp)
            self.confirmed = max(self.confirmed, expected)
            self._uploaded_bytes = 0
        if specials and not self._self_tested:
            self._self_tested = True
            if specials != status.KEEPS_SPECIALS:
                warn(
                    f"arithmetic on {self.name} does not keep NaN and infinity, so results that "
                    "involve them may differ from NumPy's; use pw.init('cpu') where they matter"
                )
        return data[: -status.STATUS_BYTES]

    def _fetch_in_pieces(self, ranges: Sequence[Range]) -> Steps[Array | None]:
        """Slowly, through the memory that the driver has set aside."""
        pieces = [(yield from self._fetch([]))]
        for buffer, start, size in ranges:
            for at in range(0, size, RESERVED_READ_BYTES):
                if pieces[-1] is not None:
                    piece = Range(buffer, start + at, min(RESERVED_READ_BYTES, size - at))
                    pieces.append((yield from self._fetch([piece])))
        if pieces[-1] is None:
            return None
        self.driver.take_error()
        return np.concatenate([piece for piece in pieces if piece is not None])

    def _recover(self, stamp: int) -> None:
        """Write off every submit after `stamp`, since any of them may have used a failed one."""
        error = self._describe_failure()
        self.failures.append((range(stamp + 1, self._submitted + 1), error))
        self.unreported.append(error)
        self.confirmed = self._submitted
        self.pool.distrust()
        self._forget_pipelines()
        self._commands.add(UPLOAD, STATUS, blob=np.array([self._submitted], np.uint32))
        self._play()

    def _describe_failure(self) -> Exception:
        out_of_memory, message = self.driver.take_error()
        if out_of_memory:
            return OutOfMemoryError(f"the GPU ran out of memory ({message}); {REMEDY}")
        return DeviceError(
            "the GPU rejected the work that this result depends on: "
            f"{message or 'see the console for the reason'}"
        )

    def _lose(self) -> DeviceLostError:
        if not self.lost:
            self.lost = True
            self._loss = self.driver.take_error()[1] or "no reason given"
            self.plans.clear()
            self.pool.distrust()
        return DeviceLostError(
            f"the GPU device was lost ({self._loss}), and the tensors on it; "
            "call `await pw.init()` for a new device, and compute them again"
        )
