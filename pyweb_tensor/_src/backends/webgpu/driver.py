"""The contract between the WebGPU back end and its drivers, which know nothing of tensors.

A command list is a run of 32-bit words, each command followed by its fields. `js_bridge/player.js`
has the same numbers.
"""

from array import array
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from pyweb_tensor._src.backends.steps import Request
from pyweb_tensor._src.graph.dtypes import Array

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
REPEAT = 9  # Of the commands that follow it: see `backends/program.py`.
# As DISPATCH, but x is a slot, and y the byte in that buffer at which the grid is when it starts.
INDIRECT = 10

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


class StartedRead(Request, Protocol):
    def close(self) -> None:
        """Give up a read that nothing has waited for."""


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

    def read_ahead(self, ranges: "array[int]", out: Array) -> StartedRead:
        """As `read`, for a small one. It starts now, and waits for no work that is sent later."""

    def check(self, definition: str) -> Request:
        """Try the JSON of a DEFINE. The request gives the error or "", its line and its column."""

    def stopwatch(self) -> Any:
        """A new `revising.Stopwatch`."""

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
        """Give a GPUBuffer a handle. Chunks that pass its end are cut short."""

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


class DeferringDriver(Driver, Protocol):
    """One that compiles in the background, so that several plans' shaders can compile together."""

    def defer(self, words: "array[int]", blobs: Sequence[Array]) -> None:
        """As `play`, once the shaders so far have compiled or the device is next used."""

    def set_up(self, words: "array[int]", blobs: Sequence[Array]) -> bool:
        """As `play`, for a list that only makes things. It goes ahead of the deferred ones."""

    def probe(self, ranges: "array[int]", out: Array) -> Request:
        """As `read`, but it waits for no shader and no deferred list."""

    def compiled(self) -> Request:
        """Wait for the shaders so far."""


# The stamp that each submit leaves, by which a read tells results from stale data.
# Word 0 of the status buffer is the number of the last submit in an unbroken run: it stops at the
# first one that fails. Word 1 says whether this device's arithmetic keeps NaN and infinity.

STATUS_HANDLE = 0
STATUS_BYTES = 16
KEEPS_SPECIALS = 1

STAMP_SHADER = """
struct Params {
  zero: f32, one: f32, huge: f32, infinity: f32, also_infinity: f32, nan: f32,
  merged: u32, // Earlier submits that were sent along with this one.
  number: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read_write> status: array<u32>;

fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }
fn is_infinity(x: f32) -> bool { return bitcast<u32>(x) == 0x7f800000u; }

@compute @workgroup_size(1)
fn main() {
  if (status[0] + p.merged + 1u == p.number) { status[0] = p.number; }
  let nans = is_nan(p.nan + p.one) && is_nan(p.nan * p.zero) && is_nan(p.infinity * p.zero)
    && is_nan(p.infinity - p.also_infinity) && is_nan(fma(p.zero, p.infinity, p.one));
  let infinities = is_infinity(p.infinity + p.one) && is_infinity(p.huge * p.huge);
  status[1] = select(2u, 1u, nans && infinities);
}
"""

# As bits. `merged` and `number` are filled in, and are the last words of a command list.
STAMP_PARAMS = (0, 0x3F800000, 0x7F000000, 0x7F800000, 0x7F800000, 0x7FC00000, 0, 0)
MERGED_WORD, NUMBER_WORD = -2, -1


def stamp_commands(pipeline: int) -> "array[int]":
    dispatch = [DISPATCH, pipeline, 1, 1, 1, 1, 0, 0, STATUS_BYTES, len(STAMP_PARAMS)]
    return array("I", [SLOTS, 1, STATUS_HANDLE, *dispatch, *STAMP_PARAMS])


def stamped(words: "array[int]", stamp: "array[int]", number: int, merged: int = 0) -> "array[int]":
    """End a command list with the stamp of this submit."""
    words += stamp
    words[MERGED_WORD], words[NUMBER_WORD] = merged, number
    return words
