"""Buffers that other code uses too, which are never pooled or destroyed."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from weakref import ref

from pyweb_tensor._src.backends.base import Range
from pyweb_tensor._src.backends.pool import Buffer
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.backends.webgpu.codegen.launch import Chunk, Launch, grid_for
from pyweb_tensor._src.backends.webgpu.queue import Queue
from pyweb_tensor._src.compiler.work import BYTE, Work
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.sizes import VECTOR_BYTES, ceil_div, round_up, size_class

# The pool's buffers may be copied by vectors, but a foreign one can end at any word.
COPY_SHADER = """
struct Params { grid_x: u32, words: u32 }

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read_write> to: array<u32>;
@group(0) @binding(2) var<storage, read> source: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let first = (group.y * p.grid_x + group.x) * 1024u + thread;
  for (var at = first; at < min(first + 1024u, p.words); at += 256u) { to[at] = source[at]; }
}
"""
BYTES_PER_GROUP = 4096


class Lease(Buffer):
    """A pinned buffer, for as long as it holds one value."""

    __slots__ = ("spare",)

    spare: Buffer  # The pool's buffer that the value has moved to, once it is evicted.


class Bare(NamedTuple):
    """Stands for a pinned buffer in a run that needs no further care."""

    handle: int
    pool: None = None


class Pin:
    """The first `nbytes` of a shared buffer. It is the `pool` of its leases."""

    def __init__(self, queue: Queue, gpu_buffer: Any, nbytes: int, room: int) -> None:
        """`room` is how many bytes kernels may write."""
        self.queue, self.backend, self.gpu_buffer = queue, queue.backend, gpu_buffer
        self.nbytes = round_up(nbytes, 4)
        self.capacity = size_class(nbytes, self.backend.target.max_buffer_bytes)
        self.ends_mid_vector = room < round_up(nbytes, VECTOR_BYTES)
        self.bare: Any = Bare(queue.adopt(gpu_buffer))
        self.survivor: object = None  # A node that uses the buffer after its tensor is gone.
        self._lease: ref[Lease] | None = None
        queue.pins += 1

    def __del__(self) -> None:
        if hasattr(self, "bare"):
            self.queue.pins -= 1
            self.queue.driver.disown(self.bare.handle)

    @property
    def lease(self) -> Lease | None:
        """The use of the buffer for what it holds now, if anything still needs that."""
        return self._lease() if self._lease else None

    def is_readable(self) -> Steps[bool]:
        if (yield from self.queue.can_read([Range(self.bare, 0, 4)])):
            return True
        yield from self.queue.dismiss_error()
        return False

    def new_lease(self) -> Lease:
        lease = Lease(self, self.bare.handle, self.capacity)  # type: ignore[arg-type]
        self._lease = ref(lease)
        return lease

    def evict(self, spare: Buffer) -> None:
        """Move the present value to `spare`, whose memory the lease takes over."""
        if lease := self.lease:
            number = self.copy(self.bare, spare)
            if not self.backend.failure_of(lease):
                lease.written = number
            lease.spare, lease.handle, lease.pool = spare, spare.handle, spare.pool
            self._lease = None

    def fill(self, source: Buffer) -> Lease:
        """Copy a new value in. The one before has to be evicted, or unused."""
        number = self.copy(source, self.bare)
        lease = self.new_lease()
        lease.written = number
        return lease

    def copy(self, source: Buffer, to: Buffer) -> int:
        backend, key = self.backend, (COPY_SHADER, self.nbytes)
        if key not in backend.plans:
            step = backend.target.max_chunk_bytes
            pieces = [(at, min(step, self.nbytes - at)) for at in range(0, self.nbytes, step)]
            backend.plans[key] = self.queue.link([_copy_launch(*piece) for piece in pieces])
        number = backend.run(backend.plans[key], [to, source], {}, [])
        self.queue.driver.hurry()
        return number


def run_pinned(
    queue: Queue,
    executable: Any,
    buffers: Sequence[Buffer],
    values: Mapping[int, int],
    uploads: Sequence[tuple[Buffer, Array]],
) -> int:
    """Submit at once, so that the page's next submit comes later.

    Kernels read and write whole vectors, so a buffer that ends within one is used through a copy.
    """
    slots, copied = list(buffers), []
    for slot, buffer in enumerate(buffers):
        pin: object = buffer.pool
        if isinstance(pin, Pin):
            slots[slot] = pin.bare
            if pin.ends_mid_vector:
                slots[slot] = queue.pool.acquire(pin.capacity)
                pin.copy(pin.bare, slots[slot])
                copied.append((pin, slots[slot]))
    number = queue.backend.run(executable, slots, values, uploads)
    for pin, copy in copied:
        number = pin.copy(copy, pin.bare)
    queue.driver.hurry()
    return number


def _copy_launch(start: int, size: int) -> Launch:
    grid = grid_for(ceil_div(size, BYTES_PER_GROUP))
    chunks = Chunk(0, start, size), Chunk(1, start, size)
    params, work = [grid[0], size // 4], Work(2 * BYTE * size)
    return Launch("copy", COPY_SHADER, chunks, 1, grid, params, [], work, is_divisible=False)
