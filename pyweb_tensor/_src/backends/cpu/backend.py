"""Running plans with NumPy. A run has finished by the time that it returns."""

from collections.abc import Mapping, Sequence
from math import inf
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pyweb_tensor._src.backends.base import KernelTime, Range
from pyweb_tensor._src.backends.cpu.interpreter import interpret
from pyweb_tensor._src.backends.host import POOL_BYTES, HostBackend
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.pool import Buffer, Pool, cannot_allocate, counters
from pyweb_tensor._src.compiler.ir import Call, Kernel, Plan, Target
from pyweb_tensor._src.compiler.statements import THREADS
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.sizes import MAX_TENSOR_BYTES

if TYPE_CHECKING:
    from pyweb_tensor._src.backends.program import Program


class Executable(NamedTuple):
    kernels: tuple[Kernel | Call, ...]
    overwritten: list[int]  # The slots of the inputs that it writes to.
    has_loops: bool


def _has_loops(kernel: Kernel | Call) -> bool:
    """Whether it runs a loop that a user wrote."""
    if isinstance(kernel, Kernel):
        return kernel.loops
    return kernel.op is THREADS and kernel.arg.function.has_loops


class CpuBackend(HostBackend):
    kind = "cpu"

    def __init__(self) -> None:
        super().__init__()
        self.name = f"NumPy {np.__version__}"
        self.features = frozenset()
        self.limits = {"maxBufferSize": MAX_TENSOR_BYTES}
        self.target = Target(MAX_TENSOR_BYTES, MAX_TENSOR_BYTES, 32, lambda _: 1, lambda _: [])
        self.pool = Pool(self._create, lambda _: None, POOL_BYTES)

    def _create(self, capacity: int) -> Array:
        try:
            return np.empty(capacity, np.uint8)
        except (MemoryError, ValueError):
            if not self.pool.nbytes:
                raise cannot_allocate("NumPy", capacity) from None
        self.pool.trim()
        return self._create(capacity)

    def compile(self, plan: Plan) -> Executable:
        written = {access.buffer for kernel in plan.kernels for access in kernel.written}
        overwritten = [slot for slot in written if slot < len(plan.inputs)]
        return Executable(plan.kernels, overwritten, any(map(_has_loops, plan.kernels)))

    def compile_flow(self, plan: Plan, values: Mapping[int, int]) -> "Program":
        from pyweb_tensor._src.backends.program import Program

        def link(block: tuple[Any, ...]) -> Executable:
            [run] = block
            return Executable(plan.kernels[run.start : run.stop], [], has_loops=False)

        return Program(plan.flow, [inf] * len(plan.kernels), link)

    def can_undo(self, executable: Executable) -> bool:
        """Only then does Ctrl+C stop a run. A user's loop may never end, so it gets a backup."""
        return executable.has_loops or not executable.overwritten

    def run(
        self,
        executable: Executable,
        buffers: Sequence[Buffer],
        values: Mapping[int, int],
        uploads: Sequence[tuple[Buffer, Array]],
    ) -> int:
        for buffer, array in uploads:
            buffer.handle[: array.nbytes] = array.reshape(-1).view(np.uint8)
        memory = [buffer.handle for buffer in buffers]
        if self.can_undo(executable):
            backups = {slot: memory[slot].copy() for slot in executable.overwritten}
            try:
                lock.interruptible(self._interpret, executable, memory, values)
            except BaseException:
                for slot, backup in backups.items():
                    memory[slot][:] = backup
                raise
        else:
            self._interpret(executable, memory, values)
        counters.dispatches += len(executable.kernels)
        counters.submits += 1
        return 0

    def copy_out(self, ranges: Sequence[Range]) -> Array:
        parts = [buffer.handle[start : start + size] for buffer, start, size in ranges]
        return np.concatenate([np.empty(0, np.uint8), *parts])

    def _interpret(
        self, executable: Executable, memory: list[Array], values: Mapping[int, int]
    ) -> None:
        for kernel in executable.kernels:
            start = perf_counter()
            interpret(kernel, memory, values)
            if self.timings is not None:
                self.timings.append(KernelTime(kernel.name, (perf_counter() - start) * 1e3, ""))
