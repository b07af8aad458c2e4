"""The time of each dispatch, for a profile."""

import math
from array import array
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pyweb_tensor._src.backends.base import KernelTime, Range
from pyweb_tensor._src.backends.pool import Buffer
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.backends.webgpu.driver import MAX_TIMED, TIME
from pyweb_tensor._src.backends.webgpu.pipelines import Executable
from pyweb_tensor._src.graph.sizes import MIB, size_class

if TYPE_CHECKING:
    from pyweb_tensor._src.backends.webgpu.backend import WebGpuBackend

PAIR_BYTES = 16  # The ticks at a dispatch's start and at its end.


class Timed(NamedTuple):
    """A run of dispatches."""

    buffer: Buffer | None  # Of their timestamps, if the device has any.
    names: list[str]
    sources: list[str]


def add_timed(
    backend: "WebGpuBackend", executable: Executable, words: "array[int]", dispatches: range
) -> Iterator[Timed]:
    """Add the dispatches to the next submit, each run after the command that times it."""
    commands = backend.submits.commands
    for first in dispatches[::MAX_TIMED]:
        last = min(first + MAX_TIMED, dispatches.stop)
        buffer = None
        if "timestamp-query" in backend.features:
            buffer = backend.pool.acquire(size_class(PAIR_BYTES * (last - first), MIB))
            buffer.written = backend.submits.count + 1
            commands.add(TIME, buffer.handle, last - first)
        commands.words += words[executable.span(range(first, last))]
        yield Timed(buffer, executable.names[first:last], executable.sources[first:last])


def read_times(backend: "WebGpuBackend", timings: list[Timed]) -> Steps[list[KernelTime]]:
    ranges = [Range(buffer, 0, PAIR_BYTES * len(names)) for buffer, names, _ in timings if buffer]
    stamps = (yield from backend.read(ranges)).view(np.int64).reshape(-1, 2)
    # Timestamps are coarsened, so a short kernel can seem to end before it began.
    ticks = np.maximum(stamps[:, 1] - stamps[:, 0], 0)
    times = iter((ticks * backend.driver.tick_nanoseconds / 1e6).tolist())
    return [
        KernelTime(name, next(times) if buffer else math.nan, source)
        for buffer, names, sources in timings
        for name, source in zip(names, sources, strict=True)
    ]
