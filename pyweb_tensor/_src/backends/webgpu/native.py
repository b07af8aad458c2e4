"""Recording, submitting and mapping through wgpu's C interface.

wgpu-py takes several times as long over each of these calls as wgpu does, and waits for a mapping
on another thread. Objects that last are still its own.
"""

from array import array
from collections.abc import Iterable, Iterator
from itertools import count
from time import perf_counter, sleep
from typing import Any, TypeAlias

import numpy as np
import wgpu
from wgpu.backends.wgpu_native import ffi, lib
from wgpu.backends.wgpu_native._api import libf as checked  # The same calls, which raise errors.

from pyweb_tensor._src.graph.dtypes import Array

SPIN_SECONDS = 0.002  # A longer wait sleeps between its looks,
SLEEP_SHARE = 1 / 32  # for this much of its time so far,
MAX_SLEEP_SECONDS = 0.002  # and no more than this.

# A pipeline, a bind group, the offset of its parameters, and its grid. For an indirect dispatch,
# the grid is a buffer, the place in that, and None.
Dispatch: TypeAlias = tuple[Any, Any, int, Any, int, int | None]


class Encoder:
    """One command buffer. What is wrong with any command is raised by `submit`."""

    def __init__(self, device: Any) -> None:
        self._queue = device.queue._internal
        made = checked.wgpuDeviceCreateCommandEncoder(device._internal, ffi.NULL)
        self._encoder = ffi.gc(made, lib.wgpuCommandEncoderRelease)

    def compute(self, dispatches: Iterable[Dispatch], descriptor: Any = ffi.NULL) -> None:
        compute = checked.wgpuCommandEncoderBeginComputePass(self._encoder, descriptor)
        offsets, current = ffi.new("uint32_t[1]"), None
        try:
            for pipeline, group, offsets[0], x, y, z in dispatches:
                if pipeline is not current:
                    lib.wgpuComputePassEncoderSetPipeline(compute, pipeline._internal)
                    current = pipeline
                lib.wgpuComputePassEncoderSetBindGroup(compute, 0, group._internal, 1, offsets)
                if z is None:
                    lib.wgpuComputePassEncoderDispatchWorkgroupsIndirect(compute, x._internal, y)
                else:
                    lib.wgpuComputePassEncoderDispatchWorkgroups(compute, x, y, z)
            checked.wgpuComputePassEncoderEnd(compute)
        finally:
            lib.wgpuComputePassEncoderRelease(compute)

    def compute_timed(self, dispatches: list[Dispatch], queries: Any, out: Any) -> None:
        """Writes two timestamps for each dispatch to the buffer `out`."""
        ends = ffi.new("WGPUPassTimestampWrites *", {"querySet": queries._internal})
        descriptor = ffi.new("WGPUComputePassDescriptor *", {"timestampWrites": ends})
        for at, dispatch in enumerate(dispatches):
            ends.beginningOfPassWriteIndex, ends.endOfPassWriteIndex = 2 * at, 2 * at + 1
            self.compute([dispatch], descriptor)
        checked.wgpuCommandEncoderResolveQuerySet(
            self._encoder, queries._internal, 0, 2 * len(dispatches), out._internal, 0
        )

    def copy(self, source: Any, start: int, target: Any, place: int, size: int) -> None:
        checked.wgpuCommandEncoderCopyBufferToBuffer(
            self._encoder, source._internal, start, target._internal, place, size
        )

    def submit(self) -> None:
        commands = checked.wgpuCommandEncoderFinish(self._encoder, ffi.NULL)
        try:
            checked.wgpuQueueSubmit(self._queue, 1, [commands])
        finally:
            lib.wgpuCommandBufferRelease(commands)


def write(device: Any, buffer: Any, words: "array[int]") -> None:
    data = ffi.from_buffer(words)
    checked.wgpuQueueWriteBuffer(device.queue._internal, buffer._internal, 0, data, len(data))


_tickets: Iterator[int] = count(1)
_outcomes: dict[int, int] = {}  # Of the mappings that have ended, by ticket.


@ffi.callback("void(WGPUMapAsyncStatus, WGPUStringView, void *, void *)")  # type: ignore[untyped-decorator]
def _on_mapped(status: int, _message: Any, ticket: Any, _unused: Any) -> None:
    _outcomes[int(ffi.cast("uintptr_t", ticket))] = status


def read(device: Any, staging: Any, out: Array, may_spin: bool) -> None:
    """Wait for the last copy to `staging`, and no later work. After an error it is of no use."""
    ticket, start = next(_tickets), perf_counter()
    callback = {
        "mode": lib.WGPUCallbackMode_AllowProcessEvents,
        "callback": _on_mapped,
        "userdata1": ffi.cast("void *", ticket),
    }
    info = ffi.new("WGPUBufferMapCallbackInfo *", callback)
    checked.wgpuBufferMapAsync(staging._internal, lib.WGPUMapMode_Read, 0, out.size, info[0])
    checked.wgpuDevicePoll(device._internal, False, ffi.NULL)
    while ticket not in _outcomes:
        if (waited := perf_counter() - start) > SPIN_SECONDS or not may_spin:
            sleep(min(waited * SLEEP_SHARE, MAX_SLEEP_SECONDS))
        checked.wgpuDevicePoll(device._internal, False, ffi.NULL)
    if (status := _outcomes.pop(ticket)) != lib.WGPUMapAsyncStatus_Success:
        raise wgpu.GPUError(f"a buffer could not be mapped (status {status})")
    address = checked.wgpuBufferGetConstMappedRange(staging._internal, 0, out.size)
    out[:] = np.frombuffer(ffi.buffer(address, out.size), np.uint8)
    checked.wgpuBufferUnmap(staging._internal)
