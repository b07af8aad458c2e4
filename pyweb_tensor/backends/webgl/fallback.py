"""What no fragment shader can do: its arrays go to the host, and its results come back."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from pyweb_tensor.backends.base import Backend, Range
from pyweb_tensor.backends.counters import counters
from pyweb_tensor.backends.steps import run_blocking
from pyweb_tensor.compiler.ir import Call, Kernel, Whole
from pyweb_tensor.compiler.program import Plan
from pyweb_tensor.core.dtypes import Array
from pyweb_tensor.core.sizes import round_up, size_class


class Fallback:
    """One kernel or routine of a plan. `reads` and `writes` are (slot, bytes from its start)."""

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
        from pyweb_tensor.backends.wasm.backend import shared  # Most programs never need it.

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
