"""The `"cpu"` device: the same plans, run by NumPy."""

from collections.abc import Mapping, Sequence
from time import perf_counter

import numpy as np

from pyweb_tensor.backends.base import KernelTime, Range
from pyweb_tensor.backends.counters import counters
from pyweb_tensor.backends.host import POOL_BYTES, HostBackend
from pyweb_tensor.backends.interpreter import interpret
from pyweb_tensor.backends.pool import Buffer, Pool
from pyweb_tensor.compiler.program import Plan, Target
from pyweb_tensor.core.dtypes import Array
from pyweb_tensor.core.errors import OutOfMemoryError
from pyweb_tensor.core.sizes import MAX_TENSOR_BYTES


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
                raise OutOfMemoryError(
                    f"could not allocate {capacity} bytes with {counters.live_bytes} in use; "
                    "delete tensors that you no longer need, or work in smaller pieces"
                ) from None
        self.pool.trim()
        return self._create(capacity)

    def compile(self, plan: Plan) -> Plan:
        return plan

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
            interpret(kernel, memory, values)
            if self.timings is not None:
                self.timings.append(KernelTime(kernel.name, (perf_counter() - start) * 1e3, ""))
        counters.dispatches += len(executable.kernels)
        counters.submits += 1
        return 0

    def copy_out(self, ranges: Sequence[Range]) -> Array:
        parts = [buffer.handle[start : start + size] for buffer, start, size in ranges]
        return np.concatenate([np.empty(0, np.uint8), *parts])
