"""The `"cpu"` device: the same plans, run by NumPy."""

from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from pyweb_tensor.backends import browser
from pyweb_tensor.backends.base import Backend, KernelTime, Range
from pyweb_tensor.backends.counters import counters
from pyweb_tensor.backends.interpreter import Interpreter, run_routine
from pyweb_tensor.backends.pool import Buffer, Pool
from pyweb_tensor.backends.steps import Steps
from pyweb_tensor.compiler.ir import Call
from pyweb_tensor.compiler.program import Plan, Target
from pyweb_tensor.core.dtypes import Array
from pyweb_tensor.core.errors import OutOfMemoryError
from pyweb_tensor.core.sizes import MAX_TENSOR_BYTES, MIB

POOL_BYTES = 64 * MIB


class CpuBackend(Backend):
    kind = "cpu"
    is_software = True

    def __init__(self) -> None:
        super().__init__()
        self.name = f"NumPy {np.__version__}"
        self.features = frozenset()
        self.limits = {"maxBufferSize": MAX_TENSOR_BYTES}
        self.target = Target(MAX_TENSOR_BYTES, MAX_TENSOR_BYTES, 32, lambda _: 1, lambda _: [])
        self.pool = Pool(self._create, lambda _: None, POOL_BYTES)

    @property
    def blocking_reads(self) -> str:
        return "native"

    def _create(self, capacity: int) -> Array:
        try:
            return np.empty(capacity, np.uint8)
        except (MemoryError, ValueError):
            if not self.pool.nbytes:
                raise OutOfMemoryError(
                    f"could not allocate {capacity} bytes with {counters.live_bytes} in use; "
                    "delete tensors that you no longer need, or work in smaller pieces"
                ) from None
        self.pool.trim()
        return self._create(capacity)

    def sources(self, plan: Plan) -> list[list[str]]:
        return []

    def compile(self, plan: Plan) -> Plan:
        return plan

    def is_ready(self, capacities: tuple[int, ...]) -> bool:
        return True

    def prepare(self, capacities: tuple[int, ...]) -> Steps[list[Buffer]]:
        yield from ()
        return list(map(self.pool.acquire, capacities))

    def run(
        self,
        executable: Plan,
        buffers: Sequence[Buffer],
        values: Mapping[int, int],
        uploads: Sequence[tuple[Buffer, Array]],
    ) -> int:
        for buffer, array in uploads:
            buffer.handle[: array.nbytes] = array.reshape(-1).view(np.uint8)
        memory = [buffer.handle for buffer in buffers]
        for kernel in executable.kernels:
            start = perf_counter()
            if isinstance(kernel, Call):
                run_routine(kernel, memory, values)
            else:
                Interpreter(kernel, memory, values).run()
            if self.timings is not None:
                self.timings.append(KernelTime(kernel.name, (perf_counter() - start) * 1e3, ""))
        counters.dispatches += len(executable.kernels)
        counters.submits += 1
        return 0

    def confirm(self) -> Steps[None]:
        yield from ()

    def read(self, ranges: Sequence[Range]) -> Steps[Array]:
        yield from ()
        parts = [buffer.handle[start : start + size] for buffer, start, size in ranges]
        return np.concatenate([np.empty(0, np.uint8), *parts])

    def read_timings(self, timings: list[Any]) -> Steps[list[KernelTime]]:
        yield from ()
        return timings

    def draw(self, pixels: Buffer, width: int, height: int, pitch: int, canvas: Any) -> None:
        browser.put_pixels(pixels.handle, width, height, pitch, canvas)
