"""Running plans on WebGL2."""

import gc
import json
from array import array
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from math import ceil, inf
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.base import Backend, KernelTime, Range
from pyweb_tensor._src.backends.pool import REMEDY, Buffer, Pool, cannot_allocate, counters
from pyweb_tensor._src.backends.steps import Steps, run_blocking
from pyweb_tensor._src.backends.webgl.codegen.fragments import TEXEL_BYTES, Draw, show, sides
from pyweb_tensor._src.backends.webgl.codegen.passes import Adapter, plan_draws
from pyweb_tensor._src.backends.webgl.opening import Context
from pyweb_tensor._src.compiler.ir import NO_SHIFT, Call, Kernel, Plan, Target, Whole
from pyweb_tensor._src.compiler.work import MAX_WORK, Versions
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import DeviceError, DeviceLostError, OutOfMemoryError
from pyweb_tensor._src.graph.sizes import MIB, round_up, size_class

if TYPE_CHECKING:
    from pyweb_tensor._src.backends.program import Program

MAX_BUFFER_BYTES = 1024 * MIB
MAX_IN_FLIGHT = 256  # Submits that may go by before one is confirmed.
MAX_PROGRAMS = 1024
# A kernel with reductions leaves two unused, and has at most six: every device has 16 textures.
MAX_BINDINGS = 12
CHECKED_BYTES = MIB  # A smaller texture that could not be made shows at the next read.

# The commands of js_bridge/webgl.js. Each list in one is its length, and then its items.
DRAW = 0  # Four lists: the settings, the targets' slots, the inputs' slots and the parameters.
COMMIT = 1  # Put the staged draws in place.
REPEAT = 2  # See `backends/program.py`.

# Of a band of one draw, and of the kernels between two flushes. Fragment shaders can be far slower
# than the compute shaders that work is measured by, so it is a small share of `MAX_WORK`.
BAND_WORK = MAX_WORK // 20
DRAW_WORK = BAND_WORK // 200  # Of one that does nothing.


class Drawing(NamedTuple):
    """The commands of a kernel, complete but for the run-time values."""

    name: str
    source: str
    words: "array[int]"
    patches: list[tuple[int, int, int]]  # (word, the record whose value adds to it, its shift)
    work: float


def distinct_sources(draws: Iterable[Draw]) -> list[str]:
    return list(dict.fromkeys(draw.source for draw in draws))


class Programs:
    def __init__(self, player: Any) -> None:
        self.numbers: dict[str, int] = {}
        self._player = player

    def forget(self) -> None:
        self.numbers.clear()
        self._player.forget()

    def compile(self, draws: Iterable[Draw]) -> str:
        """Compile what is new, side by side. Gives the problem, if there is one."""
        new = [source for source in distinct_sources(draws) if source not in self.numbers]
        problem: str = browser.call(self._player, "compile", len(self.numbers), new) if new else ""
        if not problem:
            self.numbers |= {source: len(self.numbers) + at for at, source in enumerate(new)}
            counters.compiles += len(new)
        return problem

    def link(self, name: str, draws: Sequence[Draw]) -> Drawing:
        words, patches = array("I"), []
        for draw in draws:
            first, count, per_texel, shift = draw.region
            bands = min(ceil(draw.work.amount / BAND_WORK), count) or 1
            settings = [self.numbers[draw.source], draw.is_staged, bands]
            words.extend((DRAW, len(settings) + 3, *settings))
            if shift != NO_SHIFT:
                patches.append((len(words), shift, 0))
            words.extend((first & 0xFFFFFFFF, count, per_texel))
            for items in (draw.targets, draw.inputs, draw.params):
                words.extend((len(items), *items))
            start = len(words) - len(draw.params)
            patches += [(start + at, record, down) for at, record, down in draw.patches]
        if any(draw.is_staged for draw in draws):
            words.append(COMMIT)
        work = sum(DRAW_WORK + draw.work.amount for draw in draws)
        return Drawing(name, "\n".join(distinct_sources(draws)), words, patches, work)


class Fallback:
    """A kernel or routine that no fragment shader can do, so its arrays go to the host and back.

    `reads` and `writes` are (slot, bytes from its start).
    """

    source = ""

    def __init__(self, kernel: Kernel | Call, capacities: tuple[int, ...]) -> None:
        self.name = kernel.name
        self._kernel = kernel
        self._capacities = capacities
        self.writes = self._sizes(kernel.written)
        kept = kernel.written if isinstance(kernel, Kernel) else []  # It may write only a part.
        self.reads = self._sizes([*kernel.loads, *kept])

    def run(self, arrays: list[Array], values: Mapping[int, int]) -> list[tuple[int, Array]]:
        host, order, capacities, executable = self._compiled
        before = counters.dispatches, counters.submits, counters.host_fallbacks + 1
        buffers = list(map(host.pool.acquire, capacities))
        host.run(executable, buffers, values, list(zip(buffers, arrays, strict=False)))
        counters.dispatches, counters.submits, counters.host_fallbacks = before
        results = [
            (slot, run_blocking(host.read([Range(buffers[order.index(slot)], 0, size)])))
            for slot, size in self.writes
        ]
        del buffers
        host.pool.trim()
        return results

    @cached_property
    def _compiled(self) -> tuple[Backend, list[int], list[int], Any]:
        """The host, the slots in its order, the capacities of all its slots, and what it runs."""
        from pyweb_tensor._src.backends.wasm.backend import shared  # Most programs never need it.

        host, order = shared(), list(dict(self.reads + self.writes))
        capacities = [self._capacities[slot] for slot in order]
        slots = range(len(self._capacities))
        kernel = self._kernel.rebound([order.index(s) if s in order else -1 for s in slots])
        if isinstance(kernel, Call):
            for dtype, size in host.target.scratch(kernel):
                scratch = Whole(len(capacities), (size,), dtype)
                kernel = kernel._replace(scratch=(*kernel.scratch, scratch))
                capacities.append(size_class(size * dtype.itemsize, host.target.max_buffer_bytes))
        plan = Plan((kernel,), tuple(capacities), tuple(range(len(self.reads))), (), ())
        return host, order, capacities, host.compile(plan)

    def _sizes(self, arrays: list[Any]) -> list[tuple[int, int]]:
        sizes = {
            array.buffer: round_up(array.size * array.dtype.itemsize, 4)
            if isinstance(array, Whole)
            else self._capacities[array.buffer]
            for array in arrays
        }
        return list(sizes.items())


class Executable(NamedTuple):
    steps: list[Drawing | Fallback]  # One for each kernel.
    temporaries: tuple[int, ...]
    versions: "Versions[Executable] | None"
    repeats: int = 0  # How many more kernels it runs than it has steps.


class _Idle(NamedTuple):
    """Lets other tasks run while the GPU works. A read of WebGL can always block."""

    player: Any

    def block(self) -> None:
        pass

    async def wait(self) -> None:
        await self.player.idle()


class WebGlBackend(Backend):
    kind = "webgl"

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.player, found, self.is_software = context
        side = 1 << found["side"].bit_length() - 1
        largest = min(side * side * TEXEL_BYTES, MAX_BUFFER_BYTES)
        self.name = found["name"]
        self.features = frozenset()
        self.limits = {"maxBufferSize": largest, "maxTextureDimension2D": found["side"]}
        self.target = Target(largest, largest, MAX_BINDINGS, lambda _: 1, lambda _: [])
        self.pool = Pool(self._create, self.player.destroy)
        narrows_structs = "Adreno" in self.name  # https://github.com/KhronosGroup/WebGL/issues/3351
        self._adapter = Adapter(largest, found["hasFourTargets"], self.is_software, narrows_structs)
        self._play = self.player.play  # Looking a method up costs as much as calling it.
        self._programs = Programs(self.player)
        self._last_handle = 0
        self._submitted = 0
        self._is_self_tested = False

    def sources(self, plan: Plan) -> list[list[str]]:
        groups, _ = plan_draws(plan, self._adapter, {})
        return list(map(distinct_sources, groups))

    def compile(self, plan: Plan) -> Executable:
        return self._link(plan, {})

    def compile_flow(self, plan: Plan, values: Mapping[int, int]) -> "Program":
        from pyweb_tensor._src.backends.program import Program, encode, total

        whole = self._link(plan, values)
        steps: list[Any] = whole.steps
        works = [step.work if isinstance(step, Drawing) else inf for step in steps]

        def link(block: tuple[Any, ...]) -> Executable:
            if len(block) == 1 and isinstance(run := block[0], range):
                return Executable(steps[run.start : run.stop], (), None)
            drawing = Drawing("", "", *encode(block, steps, REPEAT), total(block, works))
            return Executable([drawing], (), None, int(total(block, [1] * len(steps))) - 1)

        shares = [work / BAND_WORK for work in works]
        bounds = whole.versions.bounds if whole.versions else ()
        return Program(plan.flow, shares, link, whole.temporaries, bounds)

    def _link(self, plan: Plan, values: Mapping[int, int]) -> Executable:
        groups, temporaries = plan_draws(plan, self._adapter, values)
        self._compile(draw for draws in groups for draw in draws)
        steps = [
            self._programs.link(kernel.name, draws) if draws else Fallback(kernel, plan.capacities)
            for kernel, draws in zip(plan.kernels, groups, strict=True)
        ]
        works = (draw.work for draws in groups for draw in draws)
        versions = Versions(works, partial(self._link, plan))
        return Executable(steps, tuple(temporaries), versions if versions.bounds else None)

    def temporaries(self, executable: Executable) -> tuple[int, ...]:
        return executable.temporaries

    def is_ready(self, capacities: tuple[int, ...]) -> bool:
        if self.lost:
            raise self._lose()
        return self._submitted - self.confirmed < MAX_IN_FLIGHT

    def prepare(self, capacities: tuple[int, ...]) -> Steps[list[Buffer]]:
        yield from self.confirm()
        return list(map(self.pool.acquire, capacities))

    def run(
        self,
        executable: Executable,
        buffers: Sequence[Buffer],
        values: Mapping[int, int],
        uploads: Sequence[tuple[Buffer, Array]],
    ) -> int:
        if executable.versions:
            executable = executable.versions.choose(values)
        self._submitted = number = self._submitted + 1
        for buffer, data in uploads:
            self._write(buffer, data)
        if self.timings is None:
            self._run(executable.steps, buffers, values)
        else:  # Few browsers have timer queries, so each kernel is waited for.
            self._finish(is_running=True)
            for step in executable.steps:
                start = perf_counter()
                self._run([step], buffers, values)
                self._finish(is_running=True)
                milliseconds = (perf_counter() - start) * 1e3
                self.timings.append(KernelTime(step.name, milliseconds, step.source))
        counters.dispatches += len(executable.steps) + executable.repeats
        counters.submits += 1
        return number

    def read(self, ranges: Sequence[Range]) -> Steps[Array]:
        yield _Idle(self.player)
        data = self._read(ranges)
        self._finish()
        for buffer, _, _ in ranges:
            if error := self.failure_of(buffer):
                raise self.report(error)
        if not self._is_self_tested:
            self._is_self_tested = True
            if self.player.losesSpecials():
                self.warn_of_lost_specials()
        return data

    def draw(self, pixels: Buffer, width: int, height: int, pitch: int, canvas: Any) -> None:
        draw = show(pixels.capacity, height, pitch)
        self._compile([draw])
        program, params = self._programs.numbers[draw.source], json.dumps(draw.params)
        problem = self.player.show(program, pixels.handle, params, width, height, canvas)
        self._send(array("I", [0]))  # A lost context is no fault of the canvas.
        browser.check_canvas(problem)

    def _compile(self, draws: Iterable[Draw]) -> None:
        if len(self._programs.numbers) > MAX_PROGRAMS:
            self.plans.clear()
            self.generation += 1
            self._programs.forget()
        problem = self._programs.compile(draws)
        if problem == "lost":
            raise self._lose()
        if problem:
            raise DeviceError(f"WebGL2 rejected a shader: {problem}")

    def _create(self, capacity: int, may_retry: bool = True) -> int:
        is_checked = capacity >= CHECKED_BYTES
        if is_checked:
            self._note(self.player.check())
        self._last_handle = handle = self._last_handle + 1
        self.player.create(handle, *sides(capacity))
        if not (is_checked and (problem := self.player.check())):
            return handle
        self.player.destroy(handle)
        if problem == "lost":
            raise self._lose()
        if not may_retry:
            raise cannot_allocate("the GPU", capacity)
        gc.collect()
        self.pool.trim()
        return self._create(capacity, may_retry=False)

    def _run(
        self, steps: list[Drawing | Fallback], buffers: Sequence[Buffer], values: Mapping[int, int]
    ) -> None:
        handles = [len(buffers), *[buffer.handle for buffer in buffers]]
        words, work = array("I", handles), 0.0
        for step in steps:
            if isinstance(step, Fallback):
                self._send(words)
                self._fall_back(step, buffers, values)
                words, work = array("I", handles), 0.0
                continue
            if work and work + step.work > BAND_WORK:  # Each list ends with a flush.
                self._send(words)
                words, work = array("I", handles), 0.0
            work += step.work
            first = len(words)
            words += step.words
            for word, record, shift in step.patches:
                words[first + word] = (words[first + word] + (values[record] >> shift)) & 0xFFFFFFFF
        self._send(words)

    def _send(self, words: "array[int]") -> None:
        if not self._play(*words.buffer_info()):
            raise self._lose()

    def _write(self, buffer: Buffer, data: Array) -> None:
        self.player.write(buffer.handle, browser.address(data), data.nbytes)

    def _read(self, ranges: Sequence[Range]) -> Array:
        data = np.empty(sum(size for _, _, size in ranges), np.uint8)
        address = browser.address(data)
        for buffer, start, size in ranges:
            self.player.read(buffer.handle, start, size, address)
            address += size
        return data

    def _fall_back(
        self, step: Fallback, buffers: Sequence[Buffer], values: Mapping[int, int]
    ) -> None:
        arrays = [self._read([Range(buffers[slot], 0, size)]) for slot, size in step.reads]
        if error := self._finish(is_running=True):  # A routine must not index by stale data.
            raise self.report(error)
        for slot, data in step.run(arrays, values):
            self._write(buffers[slot], data)

    def _finish(self, is_running: bool = False) -> Exception | None:
        """Wait for all draws. A submit that is still running cannot be confirmed yet."""
        error = self._note(self.player.finish())
        self.confirmed = self._submitted - is_running
        return error

    def _note(self, problem: str) -> Exception | None:
        """WebGL does not say which call failed, so every unconfirmed submit is written off."""
        if problem == "lost":
            raise self._lose()
        if not problem:
            return None
        error = (
            OutOfMemoryError(f"the GPU ran out of memory; {REMEDY}")
            if problem == "memory"
            else DeviceError(f"the GPU rejected the work that this result depends on: {problem}")
        )
        self.failures.append((range(self.confirmed + 1, self._submitted + 1), error))
        self.unreported.append(error)
        self.pool.distrust()
        return error

    def _lose(self) -> DeviceLostError:
        if not self.lost:
            self.lost = True
            self.plans.clear()
            self.pool.distrust()
        return DeviceLostError(
            "the WebGL2 context was lost, and the tensors on it; "
            "call `await pw.init()` for a new device, and compute them again"
        )
