"""Bringing values to the host."""

from copy import copy

import numpy as np

from pyweb_tensor._src.backends.base import Backend, Range
from pyweb_tensor._src.backends.meta import META, refuse_read
from pyweb_tensor._src.backends.pool import counters
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.dtypes import Array, decode
from pyweb_tensor._src.graph.errors import warn
from pyweb_tensor._src.graph.modes import is_recording, refuse_in_jit
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.primitives.movement import BUFFER, CONST, IOTA, VIEW
from pyweb_tensor._src.graph.sizes import MIB, round_up
from pyweb_tensor._src.graph.storage import Guard, Storage, host_view, split_view
from pyweb_tensor._src.graph.view import dense
from pyweb_tensor._src.runtime import tiny
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.runtime.flush import (
    SMALL_BYTES,
    flush,
    forget_confirmed_uploads,
    unavailable,
)

MAX_KEPT_BYTES = 4 * MIB  # A tensor up to this size keeps a host copy once it has been read.
MAX_READ_BYTES = 64 * MIB  # A read takes no more device memory than this.
TINY_BYTES = 256
TINY_READS = 500
MIN_NEAR_MISSES = 4


def read(node: Node) -> Steps[Array]:
    """The node's value, in an array that nothing else refers to."""
    return decode((yield from read_stored(node)), node.dtype)


def read_stored(node: Node) -> Steps[Array]:
    """The same as `read`, but with bfloat16 left as its bits."""
    if 0 in node.shape:
        return np.empty(node.shape, node.dtype._stored)
    if node.op is not BUFFER and devices.is_free_choice and node.device is not META:
        yield from _try_on_host(node)
    if _has_host_copy(node):
        host: Array = node.value.host
        return host.reshape(node.shape).copy()
    base, view = split_view(node)
    if not _has_host_copy(base):
        is_whole = node.size == base.size or base.nbytes <= SMALL_BYTES
        is_pinned = base.op is BUFFER and base.value.is_pinned  # A copy could go stale.
        if is_whole and base.nbytes <= MAX_KEPT_BYTES and not is_pinned:
            host = yield from _download(base, 0, base.size)
            base.value.host = host
        else:
            if not view.is_dense or base.op in (CONST, IOTA, VIEW):
                base, view = node, dense(node.shape)
            return (yield from _download(base, view.offset, node.size)).reshape(node.shape)
    return host_view(base, view).copy()


def prefetch(node: Node) -> None:
    """Note that a small stored node is likely to be read, after more work has been started.

    That read then returns while the device is still busy with the work. This never blocks.
    """
    storage = node.value
    if node.op is BUFFER and type(storage) is Storage and storage.buffer and storage.host is None:
        whole = Range(storage.buffer, 0, round_up(node.nbytes, 4))
        node.device.read_ahead([whole, *_flags(storage).values()])


def synchronize() -> Steps[None]:
    """Wait for every device, and raise what has gone wrong on one since the last look."""
    for backend in devices.opened:
        if backend is devices.default or not (backend.lost or backend.is_unused):
            yield from backend.confirm()
            if backend.unreported:
                raise backend.report(backend.unreported[0])
    forget_confirmed_uploads()


def _try_on_host(node: Node) -> Steps[None]:
    """A loop of tiny reads moves to the host even if its state was made on the device."""
    if node.op is VIEW and node.srcs[0].op is BUFFER:
        return
    if devices.default is None and not is_recording():
        yield from devices.open_default()
    missing = tiny.store_if_tiny(node, is_read=True)
    if not missing:
        _tiny_reads.near_misses = 0
    elif _tiny_reads.note_near_miss() >= max(MIN_NEAR_MISSES, len(missing)):
        for source in missing:
            yield from read_stored(source)
        tiny.store_if_tiny(node, is_read=True)


def _has_host_copy(node: Node) -> bool:
    return node.op is BUFFER and node.value.host is not None


def _flags(storage: Storage) -> dict[Guard, Range]:
    """Where the outcomes are of the guards that have not been read."""
    return {g: Range(g.flag.value.buffer, 0, 4) for g in storage.guards if g.flag}


def _download(node: Node, first: int, count: int) -> Steps[Array]:
    """Evaluate a node and copy `count` of its elements from the device."""
    if node.device is META:
        refuse_read()
    refuse_in_jit(
        "jit: the function reads a tensor's values, as print, .item(), `if` and a mask index "
        "do, but a replay runs no Python; return the tensor and read it outside, or use "
        "pw.where for a choice"
    )
    yield from flush([node])
    backlog.note_flush()
    backend: Backend = node.device
    storage: Storage = node.value
    if storage.buffer is None:
        raise unavailable(node)
    size = node.dtype.itemsize
    start, end = first * size // 4 * 4, round_up((first + count) * size, 4)
    head, flags = Range(storage.buffer, start, min(end - start, MAX_READ_BYTES)), _flags(storage)
    data = yield from backend.read([head, *flags.values()])
    if storage.guards:
        for guard, word in zip(flags, data[head.size :].view(np.int32).tolist(), strict=True):
            guard.error, guard.flag = guard.make_error(word) if word else None, None
        for guard in storage.guards:
            if guard.error:
                raise copy(guard.error)
        storage.guards = ()
    if end - start > MAX_READ_BYTES:
        known, data = data[: head.size], np.empty(end - start, np.uint8)
        data[: head.size] = known
        for at in range(head.size, data.size, MAX_READ_BYTES):
            part = data[at : at + MAX_READ_BYTES]
            part[:] = yield from backend.read([Range(head.buffer, start + at, part.size)])
    counters.readbacks += 1
    forget_confirmed_uploads()
    _tiny_reads.note(end - start, backend.is_gpu)
    return data[first * size - start :][: count * size].view(node.dtype._stored)


class _TinyReads:
    """Notices a loop that waits for the GPU once for every few numbers."""

    def __init__(self) -> None:
        self._streak = 0
        self._dispatches = 0
        self._warned = False
        self.near_misses = 0  # Reads in a row that were tiny but for inputs on the device.

    def note_near_miss(self) -> int:
        """How many there have been since the device last had other work."""
        is_alone = counters.dispatches == self._dispatches
        self.near_misses = self.near_misses + 1 if is_alone else 1
        return self.near_misses

    def note(self, nbytes: int, is_gpu: bool) -> None:
        idle = is_gpu and counters.dispatches - self._dispatches <= 2
        self._dispatches = counters.dispatches
        self._streak = self._streak + 1 if idle and nbytes <= TINY_BYTES else 0
        if self._streak >= TINY_READS and not self._warned:
            self._warned = True
            warn(
                f"{TINY_READS} tiny reads in a row have each waited for the GPU; read the whole "
                "tensor once with .numpy() or `await t.data()`, or pw.stack the results first"
            )


_tiny_reads = _TinyReads()
