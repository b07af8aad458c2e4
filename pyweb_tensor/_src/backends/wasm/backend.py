"""Running plans as WebAssembly. A run has finished by the time that it returns."""

import gc
from array import array
from bisect import bisect
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from math import inf, prod
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.base import KernelTime, Range
from pyweb_tensor._src.backends.host import POOL_BYTES, HostBackend
from pyweb_tensor._src.backends.pool import Buffer, Pool, cannot_allocate, counters
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.backends.wasm.codegen import launch
from pyweb_tensor._src.backends.wasm.codegen.matmul import SCRATCH_BYTES
from pyweb_tensor._src.compiler.ir import Call, Kernel, Plan, Target
from pyweb_tensor._src.graph.dtypes import Array, DType
from pyweb_tensor._src.graph.errors import CannotBlockError, DeviceError, warn
from pyweb_tensor._src.graph.sizes import KIB, MAX_TENSOR_BYTES, MIB, round_up

if TYPE_CHECKING:
    from pyweb_tensor._src.backends.program import Program

MAX_DEFAULT_THREADS = 8
MAX_BUFFER_BYTES = MAX_TENSOR_BYTES - MIB  # Loops count in signed 32 bits, and step past the end.
WORD = 0xFFFFFFFF
PAGE_BYTES = 64 * KIB
ALIGNMENT = 64
SLACK = 64  # A kernel may read a whole vector where only part of it exists.

# Commands that stand where a module's address would: see `backends/program.py`.
REPEAT, WHEN = 0, 1
POINTS_PER_PIECE = 2**25  # Of the kernels in one call of a loop, which Ctrl+C has to wait for.
KERNEL_POINTS = 2**11  # What starting one counts as.


class Heap:
    """Hands out the WebAssembly memory, which can grow but never shrink.

    First fit, with free neighbours joined. The first page is not its to give.
    """

    def __init__(self, grow: Callable[[int], bool]) -> None:
        self.size = PAGE_BYTES
        self._grow = grow
        self._top = PAGE_BYTES  # All from here on is free.
        self._holes: list[tuple[int, int]] = []  # (start, end), in order.
        self._ends: dict[int, int] = {}  # Of the blocks in use, by their start.
        self._released: list[int] = []

    def allocate(self, nbytes: int) -> int | None:
        while self._released:
            self._join(self._released.pop())
        nbytes = round_up(nbytes, ALIGNMENT)
        for at, (start, end) in enumerate(self._holes):
            if end - start >= nbytes:
                self._holes[at : at + 1] = [(start + nbytes, end)] if end - start > nbytes else []
                break
        else:
            start = self._top
            size = round_up(start + nbytes + SLACK, PAGE_BYTES)
            if size > self.size and not self._grow(size // PAGE_BYTES):
                return None
            self._top, self.size = start + nbytes, max(size, self.size)
        self._ends[start] = start + nbytes
        return start

    def release(self, start: int) -> None:
        """Only notes it, since the garbage collector may call this in the middle of `allocate`."""
        self._released.append(start)

    def _join(self, start: int) -> None:
        holes, end = self._holes, self._ends.pop(start)
        at = bisect(holes, (start, end))
        if at < len(holes) and holes[at][0] == end:
            end = holes.pop(at)[1]
        if at and holes[at - 1][1] == start:
            at -= 1
            start = holes.pop(at)[0]
        if end == self._top:
            self._top = start
        else:
            holes.insert(at, (start, end))


class Stretch(NamedTuple):
    """Kernels that one call into JavaScript runs.

    Each is its module's address and length, its tasks, its counts of slots and of all arguments,
    and those arguments.
    """

    words: "array[int]"
    patches: list[tuple[int, int, int]]  # (word, record, bit)


class Executable(NamedTuple):
    steps: list[Stretch | Kernel | Call]  # The last two are for NumPy.
    each: list[tuple[str, Stretch | Kernel | Call]]  # The same a kernel at a time, with its name.
    repeats: int = 0  # How many more kernels than those it runs.


def _joined(each: list[tuple[str, Stretch | Kernel | Call]]) -> Executable:
    steps: list[Stretch | Kernel | Call] = []
    for _, step in each:
        if not isinstance(step, Stretch):
            steps.append(step)
            continue
        if not (steps and isinstance(last := steps[-1], Stretch)):
            steps.append(last := Stretch(array("I"), []))
        last.patches.extend((len(last.words) + at, record, bit) for at, record, bit in step.patches)
        last.words.extend(step.words)
    return Executable(steps, each)


def _points(kernel: Kernel | Call) -> int:
    return prod(kernel.shape) if isinstance(kernel, Kernel) else 32 * kernel.result.size


def _scratch(call: Call) -> list[tuple[DType, int]]:
    from pyweb_tensor._src.backends.wasm.codegen import sorting  # Late, for a quick first result.

    return sorting.scratch(call)


class WasmBackend(HostBackend):
    kind = "wasm"

    def __init__(self) -> None:
        super().__init__()
        self.machine = browser.bridge_extra("wasm", "openWasm")(browser.heap())
        if isinstance(self.machine, str):
            raise DeviceError(self.machine)
        self.features = frozenset(self.machine.features.split())
        self.target = Target(MAX_BUFFER_BYTES, MAX_BUFFER_BYTES, 32, launch.parts, _scratch)
        self.heap = Heap(self.machine.grow)
        self.pool = Pool(self._allocate, self.heap.release, POOL_BYTES)
        self._play = self.machine.play
        self._write = self.machine.write
        self._read = self.machine.read
        self._modules: dict[Hashable, tuple[int, int]] = {}  # Where each one's bytes are.
        self._threads = self._started = 1
        self._allocate(SCRATCH_BYTES)  # The first block is this thread's scratch memory.
        self.use_threads(1)

    def use_threads(self, count: int | None) -> None:
        """Share the work among so many threads, this one included, if the page may have any."""
        count = count or min(int(self.machine.cores), MAX_DEFAULT_THREADS)
        count = count if "threads" in self.features and not self.machine.refused else 1
        if count != self._threads:
            scratch = [self._allocate(SCRATCH_BYTES) for _ in range(self._started, count)]
            self.machine.useWorkers(count - 1, *scratch)
            self._threads, self._started = count, max(count, self._started)
            self.plans.clear()  # How a product is cut up depends on the count.
        self.name = f"WebAssembly SIMD, {count} thread{'s' * (count > 1)}"
        self.limits = {"maxBufferSize": MAX_BUFFER_BYTES, "threads": count}

    def start(self) -> Steps[None]:
        if self._threads > 1:
            with suppress(CannotBlockError):  # Then the workers join in once they are there.
                yield browser.Promised(self.machine.started)
        if self._threads > 1 and self.machine.refused:
            self.use_threads(1)
            warn(
                "the page did not let workers start, so WebAssembly has one thread; a content "
                "security policy has to allow `worker-src blob:`"
            )

    def compile(self, plan: Plan) -> Executable:
        return _joined([(kernel.name, self._compile(kernel)) for kernel in plan.kernels])

    def compile_flow(self, plan: Plan, values: Mapping[int, int]) -> "Program":
        from pyweb_tensor._src.backends.program import Program, encode, total

        each = self.compile(plan).each
        steps: list[Any] = [step for _, step in each]

        def link(block: tuple[Any, ...]) -> Executable:
            if len(block) == 1 and isinstance(run := block[0], range):
                return _joined(each[run.start : run.stop])
            stretch = Stretch(*encode(block, steps, REPEAT, WHEN))
            return Executable([stretch], [], int(total(block, [1] * len(steps))))

        shares = [
            (KERNEL_POINTS + _points(kernel)) / POINTS_PER_PIECE if type(step) is Stretch else inf
            for kernel, step in zip(plan.kernels, steps, strict=True)
        ]
        return Program(plan.flow, shares, link, plays_branches=True)

    def run(
        self,
        executable: Executable,
        buffers: Sequence[Buffer],
        values: Mapping[int, int],
        uploads: Sequence[tuple[Buffer, Array]],
    ) -> int:
        for buffer, data in uploads:
            self._write(buffer.handle, browser.address(data), data.nbytes)
        if self.timings is None:
            for step in executable.steps:
                self._run(step, buffers, values)
        else:
            for name, step in executable.each:
                start = perf_counter()
                self._run(step, buffers, values)
                self.timings.append(KernelTime(name, (perf_counter() - start) * 1e3, ""))
        counters.dispatches += len(executable.each) + executable.repeats
        counters.submits += 1
        return 0

    def copy_out(self, ranges: Sequence[Range]) -> Array:
        data = np.empty(sum(size for _, _, size in ranges), np.uint8)
        target = browser.address(data)
        for buffer, start, size in ranges:
            self._read(buffer.handle + start, target, size)
            target += size
        return data

    def _allocate(self, nbytes: int) -> int:
        address = self.heap.allocate(nbytes)
        if address is None:
            gc.collect()
            self.pool.trim()
            address = self.heap.allocate(nbytes)
        if address is None:
            raise cannot_allocate("WebAssembly", nbytes)
        return address

    def _compile(self, kernel: Kernel | Call) -> Stretch | Kernel | Call:
        if isinstance(kernel, Call):
            from pyweb_tensor._src.backends.wasm.codegen.routines import describe

            found = describe(kernel)
        else:
            found = launch.describe(kernel, self._threads)
        if found is None:
            return kernel
        write, key, tasks, slots, arguments, patches = found
        if (write, key) not in self._modules:
            code = np.frombuffer(write(key, self.features), np.uint8)
            address = self._allocate(code.size)
            self._write(address, browser.address(code), code.size)
            self._modules[write, key] = address, code.size
            counters.compiles += 1
        head = [*self._modules[write, key], tasks, len(slots), len(slots) + len(arguments)]
        words = array("I", [number & WORD for number in (*head, *slots, *arguments)])
        return Stretch(words, [(len(head) + at, record, bit) for at, record, bit in patches])

    def _run(
        self, step: Stretch | Kernel | Call, buffers: Sequence[Buffer], values: Mapping[int, int]
    ) -> None:
        if not isinstance(step, Stretch):
            self._fall_back(step, buffers, values)
            return
        words = step.words[:]
        for word, record, bit in step.patches:
            words[word] = (words[word] + (values[record] >> bit)) & WORD
        words.fromlist([buffer.handle for buffer in buffers])
        if problem := self._play(words.buffer_info()[0], len(step.words), len(buffers)):
            raise DeviceError(f"a WebAssembly kernel failed: {problem}")

    def _fall_back(
        self, kernel: Kernel | Call, buffers: Sequence[Buffer], values: Mapping[int, int]
    ) -> None:
        """Run it with NumPy, on copies of its buffers."""
        from pyweb_tensor._src.backends.cpu.interpreter import interpret

        memory = [np.empty(0, np.uint8)] * len(buffers)
        written = {access.buffer for access in kernel.written}
        read = {access.buffer for access in kernel.loads}
        is_overwritten = isinstance(kernel, Call) and not kernel.op.in_place
        for slot in written | read:
            if is_overwritten and slot not in read:
                memory[slot] = np.empty(buffers[slot].capacity, np.uint8)
            else:
                memory[slot] = self.copy_out([Range(buffers[slot], 0, buffers[slot].capacity)])
        interpret(kernel, memory, values)
        for slot in written:
            self._write(buffers[slot].handle, browser.address(memory[slot]), memory[slot].size)
        counters.host_fallbacks += 1


@cache
def shared() -> WasmBackend:
    """The page's one instance."""
    return WasmBackend()
