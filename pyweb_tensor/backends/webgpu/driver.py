"""The contract between the WebGPU back end and its drivers, which know nothing of tensors.

A command list is a run of 32-bit words, each command followed by its fields. `js_bridge/player.js`
has the same numbers.
"""

from array import array
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from pyweb_tensor.backends.steps import Request
from pyweb_tensor.core.dtypes import Array

CREATE = 1  # handle, bytes
COMPILE = 2  # pipeline, writable bindings, bindings, blob of UTF-8
FORGET = 3  # Drops every pipeline.
UPLOAD = 4  # handle, blob
SLOTS = 5  # count, the handle of each slot that later dispatches name
DISPATCH = 6  # pipeline, x, y, z, count, (slot, start, size) for each binding, count, parameters
TIME = 7  # handle, count. Writes two timestamps for each of the next so many dispatches.
# pipeline, blob of JSON: {code, entryPoint, constants, bindings: [[number, type], ...]}. The first
# binding is for the parameters, and the others are in the order of a dispatch's.
DEFINE = 8

# Binding 0 of any other pipeline is this many bytes of parameters; its storage buffers follow.
PARAMS_BYTES = 16384
PARAMS_ALIGNMENT = 256
MAX_TIMED = 2048  # The dispatches that one query set has room for.

COPY_SRC, STORAGE = 0x4, 0x80  # Flags of a buffer's usage.

RESERVED_READ_BYTES = 60 * 1024  # A read of this much works even when memory is full.

# The outcomes of a read. One that has failed was made on a device that still works.
DONE, FAILED, LOST = "done", "failed", "lost"

DEFAULT_LIMITS = {
    "maxBufferSize": 2**28,
    "maxStorageBufferBindingSize": 2**27,
    "maxStorageBuffersPerShaderStage": 8,
    "maxComputeWorkgroupStorageSize": 16384,
    "maxComputeInvocationsPerWorkgroup": 256,
    "maxComputeWorkgroupSizeX": 256,
    "maxComputeWorkgroupsPerDimension": 65535,
}


class Adapter(NamedTuple):
    name: str
    is_software: bool
    features: frozenset[str]
    limits: Mapping[str, int]


class Driver(Protocol):
    adapter: Adapter
    device: Any  # The GPUDevice.
    tick_nanoseconds: float  # The unit of its timestamps.

    @property
    def blocking_reads(self) -> str:
        """How `Request.block` would wait from the calling stack."""

    def play(self, words: "array[int]", blobs: Sequence[Array]) -> bool:
        """Run a command list with at most one submit. False if the device is lost.

        A failure is not reported here: as in WebGPU, the submit just does nothing. The shaders of
        a list with no dispatches may compile in the background, until the end of the next read.
        """

    def dispatch(
        self, slots: list[int], words: "array[int]", stamp: "array[int]", number: int, amount: float
    ) -> bool:
        """As `play`, for a SLOTS command and its dispatches, which may share a later stamp.

        Lists share a submit only while their `amount`s of work together are within the limit.
        """

    def read(self, ranges: "array[int]", out: Array) -> Request:
        """Copy (handle, start, size) triples into `out`. The request gives the outcome."""

    def check(self, definition: str) -> Request:
        """Try the JSON of a DEFINE. The request gives the error or "", its line and its column."""

    def stopwatch(self) -> Any:
        """A new `tuning.Stopwatch`."""

    def destroy(self, handle: int) -> None:
        """Free a buffer once the work already submitted is done with it."""

    def empty_cache(self) -> None:
        """Free the memory that is kept for transfers."""

    def hurry(self) -> None:
        """Submit any dispatches that are being held back."""

    def create_shared(self, size: int) -> Any:
        """A GPUBuffer that also serves for drawing."""

    def describe(self, gpu_buffer: Any) -> tuple[int, int, bool]:
        """A GPUBuffer's size, its usage and whether it is mapped. `TypeError` for anything else."""

    def adopt(self, handle: int, gpu_buffer: Any) -> None:
        """Give a GPUBuffer a handle. Windows that pass its end are cut short."""

    def disown(self, handle: int) -> None:
        """Forget an adopted buffer, without destroying it."""

    def capture(self, source: Any) -> Any:
        """A GPUTexture with a JS image's pixels, or None if WebGPU does not take that image."""

    def copy_texture(self, texture: Any, handle: int, pitch: int) -> None:
        """Have the next list's submit start with this copy, and then destroy the texture."""

    def take_error(self) -> tuple[bool, str]:
        """Whether the first error since the last call was a lack of memory, and its message."""

    def draw(self, handle: int, width: int, height: int, pitch: int, canvas: Any) -> None:
        """Show a buffer of premultiplied RGBA bytes."""
