"""What the engine sees of a WebGPU device: plans become dispatches, on buffers that exist."""

import gc
from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from pyweb_tensor._src.backends.base import Backend, KernelTime, Range
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.pool import Buffer, Pool, counters
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.backends.versions import Versions
from pyweb_tensor._src.backends.webgpu import driver as webgpu_driver
from pyweb_tensor._src.backends.webgpu.codegen import schedule
from pyweb_tensor._src.backends.webgpu.codegen.launch import Launch, describe
from pyweb_tensor._src.backends.webgpu.driver import CREATE, Driver
from pyweb_tensor._src.backends.webgpu.pipelines import Executable, Watch
from pyweb_tensor._src.backends.webgpu.reads import Reads
from pyweb_tensor._src.backends.webgpu.submits import REMEDY, Submits
from pyweb_tensor._src.compiler.ir import Call, Kernel, Plan, Target
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import CannotBlockError, OutOfMemoryError
from pyweb_tensor._src.graph.sizes import CHUNK_ALIGNMENT, MAX_TENSOR_BYTES, MIB

if TYPE_CHECKING:
    from pyweb_tensor._src.backends.webgpu.codegen.recipe import Recipe
    from pyweb_tensor._src.backends.webgpu.tuning import Tuner

MAX_IN_FLIGHT = 1024  # Submits that may go by before one is confirmed.
MAX_UPLOADED_BYTES = 32 * MIB  # The same for uploads, whose staging is free again by then.
MAX_POOL_BYTES = 1024 * MIB
MAX_BINDINGS = 16
RUNS_BEFORE_TUNING = 8
MAX_UNTUNED = 64


class WebGpuBackend(Backend):
    kind = "webgpu"

    def __init__(self, driver: Driver) -> None:
        super().__init__()
        self.driver, self.gpu_device = driver, driver.device
        self.name, self.is_software, self.features, limits = driver.adapter
        largest = min(limits["maxBufferSize"], MAX_TENSOR_BYTES)
        largest -= largest % CHUNK_ALIGNMENT
        chunk = min(limits["maxStorageBufferBindingSize"], largest)
        self.limits = {**limits, "maxBufferSize": largest}
        self.target = Target(
            largest,
            chunk - chunk % CHUNK_ALIGNMENT,
            min(limits["maxStorageBuffersPerShaderStage"], MAX_BINDINGS),
            schedule.parts,
            lambda call: self._recipe(call, {}).requests,
            ("attention",),
        )
        self.pool = Pool(
            self._create, driver.destroy, min(largest, MAX_POOL_BYTES), is_ordered=True
        )
        self.pins = 0  # How many buffers are shared with other code.
        self.tuner: Tuner | None = None
        self._untuned: deque[Watch] = deque(maxlen=MAX_UNTUNED)
        self._last_handle = webgpu_driver.HANDLE
        self.submits = Submits(self)
        self.reads = Reads(self)

    @property
    def blocking_reads(self) -> str:
        return self.driver.blocking_reads

    @property
    def is_unused(self) -> bool:
        return self.submits.count == 0

    def sources(self, plan: Plan) -> list[list[str]]:
        return [list({launch.source: 0 for launch in group}) for group in self._launches(plan, {})]

    def compile(self, plan: Plan) -> Executable:
        launches = [one for group in self._launches(plan, {}) for one in group]
        executable = self.submits.link(launches)
        versions = Versions((one.work for one in launches), partial(self._link, plan))
        if versions.bounds:
            executable = executable._replace(versions=versions)
        products = [k for k in plan.kernels if isinstance(k, Kernel) and k.multiplies]
        if products and self.tunes and not self.is_software and "timestamp-query" in self.features:
            watch = Watch(products, list(map(self._choice, products)), plan.capacities)
            return executable._replace(watch=watch)
        return executable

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
            raise self.submits.lose()
        return (
            self.submits.count - self.confirmed < MAX_IN_FLIGHT
            and self.submits.uploaded_bytes < MAX_UPLOADED_BYTES
            and self.submits.commands.shaders < 2  # They compile together while `prepare` waits.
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
            from pyweb_tensor._src.backends.webgpu.pins import run_pinned

            return run_pinned(self, executable, buffers, values, uploads)
        watch = executable.watch
        if executable.versions:
            executable = executable.versions.choose(values)
        words = executable.words
        if patches := executable.patches:
            words = words[:]
            for word, record, shift in patches:
                words[word] = (words[word] + (values[record] >> shift)) & 0xFFFFFFFF
        number = self.submits.send(executable, words, buffers, uploads)
        counters.dispatches += len(executable.starts)
        counters.submits += len(executable.sections)
        if watch:
            watch.runs += 1
            if watch.runs == RUNS_BEFORE_TUNING:
                self._untuned.append(watch)
        return number

    def confirm(self) -> Steps[None]:
        yield from self.read([])

    def read(self, ranges: Sequence[Range]) -> Steps[Array]:
        data = yield from self.reads.read(ranges)
        if self._untuned:
            self._tune()
        return data

    def read_timings(self, timings: list[Any]) -> Steps[list[KernelTime]]:
        from pyweb_tensor._src.backends.webgpu.timestamps import read_times

        return read_times(self, timings)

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

    def _recipe(self, call: Call, values: Mapping[int, int]) -> "Recipe":
        from pyweb_tensor._src.backends.webgpu.codegen.recipe import Recipe

        return Recipe(call, values)

    def _link(self, plan: Plan, values: Mapping[int, int]) -> Executable:
        return self.submits.link([one for group in self._launches(plan, values) for one in group])

    def _launches(self, plan: Plan, values: Mapping[int, int]) -> list[list[Launch]]:
        """The dispatches of each kernel."""
        limit = self.target.max_chunk_bytes
        return [
            self._recipe(kernel, values).launches
            if isinstance(kernel, Call)
            else [
                describe(
                    kernel, plan.capacities, limit, self.features, self._choice(kernel), values
                )
            ]
            for kernel in plan.kernels
        ]

    def _choice(self, kernel: Kernel) -> schedule.Schedule | None:
        return (
            self.tuner.choice(kernel) if self.tuner and self.tunes and kernel.multiplies else None
        )

    def _tune(self) -> None:
        from pyweb_tensor._src.backends.webgpu.tuning import Tuner

        with lock:
            watches, self._untuned = list(self._untuned), deque(maxlen=MAX_UNTUNED)
            self.tuner = self.tuner or Tuner(self)
        self.tuner.take(watches)

    def _create(self, capacity: int) -> int:
        self._last_handle = handle = self._last_handle + 1
        self.submits.commands.add(CREATE, handle, capacity)
        return handle

    def _allocate(self, capacities: tuple[int, ...]) -> Steps[list[Buffer] | None]:
        """Buffers that are known to exist; or None, with the pool emptied.

        Knowing takes a round trip, so small buffers are made and checked in batches.
        """
        with self.submits.writing():
            known = self._last_handle
            buffers = list(map(self.pool.acquire, capacities))
            new = [buffer for buffer in buffers if buffer.handle > known]
            for capacity in {buffer.capacity for buffer in new}:
                new += self.pool.make_ahead(capacity)
            if self.submits.commands.words:
                self.submits.play()
        try:
            if (yield from self.reads.can_read([Range(buffer, 0, 4) for buffer in new])):
                return buffers
        except CannotBlockError:
            raise  # They are going to be used unchecked.
        except BaseException:
            self.pool.distrust()
            raise
        self.pool.distrust()
        del buffers, new
        yield from self.reads.dismiss_error()
        return None
