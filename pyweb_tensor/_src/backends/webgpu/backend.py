"""What the runtime sees of a WebGPU device: plans become dispatches, on buffers that exist."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from pyweb_tensor._src.backends.base import Backend, KernelTime, Range
from pyweb_tensor._src.backends.browser import IN_PYODIDE
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.pool import Buffer, counters
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.backends.webgpu.codegen import schedule
from pyweb_tensor._src.backends.webgpu.codegen.launch import Describer, Launch
from pyweb_tensor._src.backends.webgpu.driver import DEFAULT_LIMITS, RESERVED_READ_BYTES, Driver
from pyweb_tensor._src.backends.webgpu.queue import Executable, Queue, Watch
from pyweb_tensor._src.compiler.ir import Call, Kernel, Plan, Target
from pyweb_tensor._src.compiler.work import Versions
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import DeviceError
from pyweb_tensor._src.graph.sizes import CHUNK_ALIGNMENT, MAX_TENSOR_BYTES, MIB

if TYPE_CHECKING:
    from pyweb_tensor._src.backends.program import Program
    from pyweb_tensor._src.backends.webgpu.codegen.routines.recipe import Recipe
    from pyweb_tensor._src.backends.webgpu.drafts import Drafts
    from pyweb_tensor._src.backends.webgpu.revising import Reviser
    from pyweb_tensor._src.backends.webgpu.tuning import Tuner

MAX_IN_FLIGHT = 1024  # Submits that may go by before one is confirmed.
MAX_UPLOADED_BYTES = 32 * MIB  # The same for uploads, whose staging is free again by then.
MAX_DEFERRED = 16  # Submits that may wait for their shaders while Python goes on.
MAX_BINDINGS = 16
RUNS_BEFORE_TUNING = 8
MAX_UNTUNED = 64
FUSED_LOWERINGS = (
    "attention",
    "attention gradient",
    "recurrence",
    "packed product",
    "decoding",
    "accumulate",
    "linalg",
    "selection",
)


class WebGpuBackend(Backend):
    kind = "webgpu"
    reads_ahead = True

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
            lambda call: _recipe(call, {}).requests,
            FUSED_LOWERINGS,
            scan_widens=True,
            merges_kernels=True,
        )
        self.queue = Queue(self, driver)
        self.pool = self.queue.pool
        self.tuner: Tuner | None = None
        self._untuned: deque[Watch] = deque(maxlen=MAX_UNTUNED)

    @property
    def blocking_reads(self) -> str:
        return self.driver.blocking_reads

    @property
    def is_unused(self) -> bool:
        return self.queue.count == 0

    @cached_property
    def reviser(self) -> "Reviser":
        from pyweb_tensor._src.backends.webgpu.revising import Reviser

        return Reviser(self.queue)

    @cached_property
    def drafts(self) -> "Drafts":
        from pyweb_tensor._src.backends.webgpu.drafts import Drafts

        return Drafts(self.reviser)

    def sources(self, plan: Plan) -> list[list[str]]:
        return [list({launch.source: 0 for launch in group}) for group in self._launches(plan, {})]

    def compile(self, plan: Plan) -> Executable:
        watch, drafts = self._watch(plan), {}
        if watch and IN_PYODIDE and self.timings is None:
            drafts = self.drafts.launches(watch)
        self.queue.compile_ahead(drafts.values())
        groups = []
        for group in self._launches(plan, {}, drafts):
            self.queue.compile_ahead(group)
            groups.append(group)
        launches = [one for group in groups for one in group]
        executable = self.queue.link(launches)
        versions = Versions((one.work for one in launches), partial(self._link, plan))
        if versions.bounds:
            executable = executable._replace(versions=versions)
        if watch:
            watch.launches = groups
        return executable._replace(watch=watch)

    def compile_flow(self, plan: Plan, values: Mapping[int, int]) -> "Program":
        from pyweb_tensor._src.backends.webgpu.gates import program_for

        return program_for(self.queue, plan, [*self._launches(plan, values)], self._watch(plan))

    async def finish_tuning(self) -> None:
        if self.tuner or "drafts" in vars(self):
            self.reviser.waiters += 1
            try:
                if IN_PYODIDE:
                    await self.drafts.finish()
                if self.tuner:
                    await self.tuner.finish()
            finally:
                self.reviser.waiters -= 1

    def bake(self, executable: Executable, values: Mapping[int, int]) -> Executable:
        words, left = executable.words[:], []
        for word, record, shift in executable.patches:
            if record in values:
                words[word] = (words[word] + (values[record] >> shift)) & 0xFFFFFFFF
            else:
                left.append((word, record, shift))
        if executable.watch:
            executable.watch.fixed = values
        return executable._replace(words=words, patches=left)

    def is_ready(self, capacities: tuple[int, ...]) -> bool:
        if self.lost:
            raise self.queue.lose()
        return (
            self.queue.count - self.confirmed < MAX_IN_FLIGHT
            and self.queue.uploaded_bytes < MAX_UPLOADED_BYTES
            and self.queue.commands.shaders < 2  # They compile together while `prepare` waits.
            and self.queue.deferred < MAX_DEFERRED
            and not self.pool.shortfall(capacities)
        )

    def prepare(self, capacities: tuple[int, ...]) -> Steps[list[Buffer]]:
        queue = self.queue
        if queue.deferred:
            defers = queue.deferred < MAX_DEFERRED and queue.uploaded_bytes < MAX_UPLOADED_BYTES
        else:
            defers = queue.expects_more and queue.commands.shaders > 0 and self.timings is None
        return queue.allocate(capacities, defers and self.blocking_reads == "jspi")

    def run(
        self,
        executable: Executable,
        buffers: Sequence[Buffer],
        values: Mapping[int, int],
        uploads: Sequence[tuple[Buffer, Array]],
    ) -> int:
        if self.queue.pins and any(buffer.pool not in (self.pool, None) for buffer in buffers):
            from pyweb_tensor._src.backends.webgpu.pins import run_pinned

            return run_pinned(self.queue, executable, buffers, values, uploads)
        watch = executable.watch
        if executable.versions:
            executable = executable.versions.choose(values)
        elif watch and watch.revised:
            executable = watch.revised
        words = executable.words
        if patches := executable.patches:
            words = words[:]
            for word, record, shift in patches:
                words[word] = (words[word] + (values[record] >> shift)) & 0xFFFFFFFF
        number = self.queue.send(executable, words, buffers, uploads)
        counters.dispatches += len(executable.starts) + executable.repeats
        counters.submits += len(executable.sections)
        if watch:
            watch.runs += 1
            if watch.has_drafts:
                self.drafts.note_run(watch)
            if watch.runs == RUNS_BEFORE_TUNING and self._can_tune:
                self._untuned.append(watch)
        return number

    def read(self, ranges: Sequence[Range]) -> Steps[Array]:
        data = yield from self.queue.read(ranges)
        if self._untuned:
            self._tune()
        return data

    def read_ahead(self, ranges: Sequence[Range]) -> None:
        if sum(size for _, _, size in ranges) <= RESERVED_READ_BYTES:
            self.queue.read_ahead(ranges)

    def expect_more(self) -> None:
        self.queue.expects_more = IN_PYODIDE

    def read_timings(self, timings: list[Any]) -> Steps[list[KernelTime]]:
        return self.queue.read_times(timings)

    def draw(self, pixels: Buffer, width: int, height: int, pitch: int, canvas: Any) -> None:
        self.driver.draw(pixels.handle, width, height, pitch, canvas)

    def empty_cache(self) -> None:
        self.pool.trim()
        self.driver.empty_cache()

    @property
    def _can_tune(self) -> bool:
        return self.tunes and "timestamp-query" in self.features

    def _watch(self, plan: Plan) -> Watch | None:
        kernels = enumerate(plan.kernels)
        products = {at: k for at, k in kernels if isinstance(k, Kernel) and k.multiplies}
        if not products or self.is_software:
            return None
        watch = Watch(products, plan.capacities)
        watch.schedules = {at: self._choice(kernel) for at, kernel in products.items()}
        return watch

    def _link(self, plan: Plan, values: Mapping[int, int]) -> Executable:
        return self.queue.link([one for group in self._launches(plan, values) for one in group])

    def _launches(
        self, plan: Plan, values: Mapping[int, int], drafts: Mapping[int, Launch] = {}
    ) -> Iterator[list[Launch]]:
        """The dispatches of each kernel."""
        describe = Describer(plan.capacities, self.target.max_chunk_bytes, self.features, values)
        for at, kernel in enumerate(plan.kernels):
            if isinstance(kernel, Call):
                yield _recipe(kernel, values).launches
            elif at in drafts:
                yield [drafts[at]]
            else:
                yield [describe(kernel, self._choice(kernel))]

    def _choice(self, kernel: Kernel) -> schedule.Schedule | None:
        return (
            self.tuner.choice(kernel) if self.tuner and self.tunes and kernel.multiplies else None
        )

    def _tune(self) -> None:
        from pyweb_tensor._src.backends.webgpu.tuning import Tuner

        with lock:
            watches, self._untuned = list(self._untuned), deque(maxlen=MAX_UNTUNED)
            self.tuner = self.tuner or Tuner(self.reviser, self.drafts if IN_PYODIDE else None)
        self.tuner.take(watches)


def backend_on(gpu_device: Any, opened: Sequence[Backend]) -> Steps[Backend]:
    """The working back end on a device that other code has opened: one of `opened`, or new."""
    backend = next((known for known in opened if known.gpu_device == gpu_device), None)
    if backend is None:
        if IN_PYODIDE:
            from pyweb_tensor._src.backends.webgpu import bridge

            driver: Driver = bridge.share(gpu_device)
        else:
            from pyweb_tensor._src.backends.webgpu import desktop

            driver = desktop.share(gpu_device)
        for name, least in DEFAULT_LIMITS.items():
            if driver.adapter.limits[name] < least:
                raise DeviceError(
                    f"init: the device's {name} is {driver.adapter.limits[name]}, and kernels "
                    f"need {least}; ask for that in requiredLimits"
                )
        backend = WebGpuBackend(driver)
    yield from backend.confirm()
    return backend


def _recipe(call: Call, values: Mapping[int, int]) -> "Recipe":
    """Routines are imported late, for a quick first result."""
    from pyweb_tensor._src.backends.webgpu.codegen.routines import recipe_for

    return recipe_for(call, values)
