"""Running plans on WebGL2."""

import gc
import json
from array import array
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor.backends import browser
from pyweb_tensor.backends.base import Backend, KernelTime, Range
from pyweb_tensor.backends.counters import counters
from pyweb_tensor.backends.pool import Buffer, Pool
from pyweb_tensor.backends.steps import Steps
from pyweb_tensor.backends.versions import Versions
from pyweb_tensor.backends.webgl import programs
from pyweb_tensor.backends.webgl.fallback import Fallback
from pyweb_tensor.backends.webgl.opening import Context
from pyweb_tensor.backends.webgl.programs import Drawing, Programs, distinct_sources
from pyweb_tensor.codegen.glsl.draws import TEXEL_BYTES, Draw, sides
from pyweb_tensor.codegen.glsl.passes import Adapter, plan_draws
from pyweb_tensor.codegen.glsl.pictures import show
from pyweb_tensor.compiler.program import Plan, Target
from pyweb_tensor.core.dtypes import Array
from pyweb_tensor.core.errors import DeviceError, DeviceLostError, OutOfMemoryError
from pyweb_tensor.core.sizes import MIB

MAX_BUFFER_BYTES = 1024 * MIB
MAX_POOL_BYTES = 256 * MIB
MAX_IN_FLIGHT = 256  # Submits that may go by before one is confirmed.
MAX_PROGRAMS = 1024
# A kernel with reductions leaves two unused, and has at most six: every device has 16 textures.
MAX_BINDINGS = 12
CHECKED_BYTES = MIB  # A smaller texture that could not be made shows at the next read.
REMEDY = "delete tensors that you no longer need, or work in smaller pieces"


class Executable(NamedTuple):
    steps: list[Drawing | Fallback]  # One for each kernel.
    temporaries: tuple[int, ...]
    versions: "Versions[Executable] | None"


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
        self.pool = Pool(self._create, self.player.destroy, MAX_POOL_BYTES)
        narrows_structs = "Adreno" in self.name  # https://github.com/KhronosGroup/WebGL/issues/3351
        self._adapter = Adapter(largest, found["hasFourTargets"], self.is_software, narrows_structs)
        self._play = self.player.play  # Looking a method up costs as much as calling it.
        self._programs = Programs(self.player)
        self._last_handle = 0
        self._submitted = 0
        self._is_self_tested = False

    @property
    def blocking_reads(self) -> str:
        return "native"

    def sources(self, plan: Plan) -> list[list[str]]:
        groups, _ = plan_draws(plan, self._adapter, {})
        return list(map(distinct_sources, groups))

    def compile(self, plan: Plan) -> Executable:
        return self._link(plan, {})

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
        counters.dispatches += len(executable.steps)
        counters.submits += 1
        return number

    def confirm(self) -> Steps[None]:
        yield from self.read([])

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

    def read_timings(self, timings: list[Any]) -> Steps[list[KernelTime]]:
        yield from ()
        return timings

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
            raise OutOfMemoryError(
                f"the GPU could not allocate {capacity} bytes with {counters.live_bytes} in use; "
                + REMEDY
            )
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
            if work and work + step.work > programs.BAND_WORK:  # Each list ends with a flush.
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
