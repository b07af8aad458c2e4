"""Running a custom call on tensors, which it changes in place."""

from collections.abc import Callable, Hashable, Sequence
from sys import getrefcount
from typing import Any

import numpy as np

from pyweb_tensor._src.backends.base import Backend
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.pool import Buffer
from pyweb_tensor._src.compiler.ir import Call, Plan, Whole
from pyweb_tensor._src.graph.dtypes import bool_, int32
from pyweb_tensor._src.graph.functions.creation import constant
from pyweb_tensor._src.graph.modes import modes, open_recordings
from pyweb_tensor._src.graph.node import Node, common_device, refuse_tracked
from pyweb_tensor._src.graph.primitives.movement import BUFFER
from pyweb_tensor._src.graph.primitives.routines import RESULT, CustomCall, Invocation
from pyweb_tensor._src.graph.sizes import MIB, size_class
from pyweb_tensor._src.graph.storage import Guard, Storage, merge_guards
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.runtime.flush import MAX_UNREAD_GUARDS, reserve, run, supersede
from pyweb_tensor._src.runtime.plans import remember
from pyweb_tensor._src.tensor.handle import (
    UNSHARED,
    Handle,
    VirtualOwner,
    layout_of,
    node_of,
    owner_of,
    root_of,
    write,
)

# The nodes of a custom call, which changes several arrays in place.


def apply(
    op: CustomCall,
    setting: Hashable,
    written: Sequence[Node],
    read: Sequence[Node] = (),
    scalars: Sequence[Node] = (),
    failure: Callable[[int], Exception] | None = None,
) -> list[Node]:
    """The new values of `written`. No array is empty, and the scalars are constants.

    The custom call runs once for each flush that needs a result, so flush them together.
    With a `failure`, it also writes a flag. Unless that stays zero, reading a result raises.
    """
    device, depth = None, 0
    if failure:
        written = (*written, constant(0, int32, (1,)))
    arrays = (*written, *read)
    for array in arrays:
        if array.tape is not None:
            refuse_tracked(op.name, array)
        if array.device is not device:
            device = common_device(op.name, device, array.device)
        if array.depth > depth:
            depth = array.depth
    invocation = Invocation(len(written), len(arrays), setting)
    call = Node(op, (), (), bool_, device, depth + 1, invocation)
    call.srcs = (*arrays, *scalars)  # Set afterwards, so that the tape does not follow them.
    srcs = [call]  # Each node needs a tuple of its own, since references are counted.
    guard = None
    if failure:
        *written, zero = written
        flag = Node(RESULT, (call,), zero.shape, int32, device, depth + 2, len(written))
        srcs, guard = [call, flag], Guard(flag, failure)
    return [
        Node(RESULT, tuple(srcs), array.shape, array.dtype, device, depth + 2, at, guard)
        for at, array in enumerate(written)
    ]


def run_custom_call(
    op: CustomCall,
    setting: Hashable,
    written: Sequence[Handle],
    read: Sequence[Node] = (),
    scalars: Sequence[Node] = (),
    failure: Callable[[int], Exception] | None = None,
) -> None:
    """A view among `written` is copied out and back, and an owner is changed where it is."""
    results = apply(op, setting, list(map(node_of, written)), read, scalars, failure)
    for handle in written:
        write(handle, layout_of(handle), results.pop(0), settle=False)
    roots = [owner_of(root_of(handle))._node for handle in written]
    if len(roots) > 1 or roots[0].depth > backlog.max_depth:
        backlog.start(roots)


# Running a custom call at once on tensors that are already stored, with no nodes to trace.

# A custom call that fails raises its flag to its last scalar, the stamp, plus less than STAMP_STEP.
STAMP_STEP = 1 << 16
FIRST_STAMP = (1 << 31) - STAMP_STEP
_FLAG_BYTES = size_class(4, MIB)
_ZERO = np.zeros(1, np.int32)


class Stamped(Guard):
    """A guard whose flag a run of launches shares, each of which builds on the one before.

    Their stamps descend, so the flag tells which failed first, and earlier results stay good.
    """

    __slots__ = ("failure", "is_last", "series", "stamp")

    def __init__(self, flag: Node, series: Any, stamp: int, failure: Any) -> None:
        self.flag = flag
        self.error = None
        self.series = series
        self.stamp = stamp
        self.failure = failure
        self.is_last = True

    def make_error(self, word: int) -> Any:
        return self.failure(word) if word > self.stamp else None


class Direct:
    """A custom call with one setting, on arrays of one shape each.

    With a `failure`, it also writes a flag. Only launches of one `series` may share that.
    """

    def __init__(
        self,
        op: CustomCall,
        setting: Hashable,
        failure: Callable[[int], Exception] | None = None,
        series: Any = None,
    ) -> None:
        self.op = op
        self.setting: Any = setting
        self.failure = failure
        self._series = series

    def run(
        self,
        owners: Sequence[Handle],
        written: list[int],
        read: list[int],
        scalars: list[int],
        spare: Buffer | None = None,
    ) -> bool:
        """Change `owners[at]` for each of `written`. False if that takes `run_custom_call`.

        `spare` is memory for a new flag.
        """
        if (open_recordings and modes.recording) or not written:
            return False
        with lock:
            backend = owners[written[0]]._node.device
            buffers = []
            guards: tuple[Guard, ...] = ()
            for at in written:
                if getrefcount(owners[at]._node) > UNSHARED or isinstance(owners[at], VirtualOwner):
                    return False
            for at in written + read:
                node = owners[at]._node
                if node.op is not BUFFER or node.depth or node.tape or node.device is not backend:
                    return False
                storage = node.value
                if storage.buffer is None:
                    return False
                buffers.append(storage.buffer)
                if storage.guards and storage.guards is not guards:
                    guards = merge_guards((guards, storage.guards)) if guards else storage.guards
            del node
            if backend.failures or len(guards) > MAX_UNREAD_GUARDS or not backend.is_ready(()):
                return False
            guard = self._next_guard(guards, backend, spare) if self.failure else None
            if guard or not self.failure:
                uploads = []
                if guard and (flag := guard.flag):
                    if guard.stamp == FIRST_STAMP:
                        uploads.append((flag.value.buffer, _ZERO))
                    others = [g for g in guards if g.error or (g.flag and g.flag is not flag)]
                    guards = (*others, guard)
                    buffers.insert(len(written), flag.value.buffer)
                    scalars.append(guard.stamp)
                executable = backend.plans.get(self)
                if executable is None:
                    arrays = [owners[at]._node for at in written + read]
                    executable = self._compile(backend, arrays, len(written), buffers, len(scalars))
                    if executable is None:
                        return False
                olds = [owners[at]._node for at in written]
                number = run(backend, executable, buffers, dict(enumerate(scalars)), uploads, olds)
                if guard:
                    buffers[len(written)].written = number
                for slot, at in enumerate(written):
                    old, buffers[slot].written = olds[slot], number
                    data = Storage(None, buffers[slot], guards)
                    new = Node(BUFFER, (), old.shape, old.dtype, backend, 0, None, data)
                    owners[at]._node = new
                    supersede(old, new)
                return True
        return self.run(owners, written, read, scalars, reserve(backend, _FLAG_BYTES))

    def _next_guard(
        self, guards: tuple[Guard, ...], backend: Backend, spare: Buffer | None
    ) -> Stamped | None:
        """None if it needs a new flag, and there is no memory for that yet."""
        for last in guards:
            if type(last) is not Stamped or last.series is not self._series:
                continue
            if last.is_last and last.flag and last.stamp:
                last.is_last = False
                return Stamped(last.flag, last.series, last.stamp - STAMP_STEP, self.failure)
        if spare is None:
            return None
        flag = Node(BUFFER, (), (1,), int32, backend, 0, None, Storage(None, spare))
        return Stamped(flag, self._series, FIRST_STAMP, self.failure)

    def _compile(
        self, backend: Backend, nodes: list[Node], writes: int, buffers: list[Buffer], scalars: int
    ) -> Any:
        if any(node.nbytes > backend.target.max_chunk_bytes for node in nodes):
            return None
        kinds = [(node.shape, node.dtype) for node in nodes]
        if self.failure:
            kinds.insert(writes, ((1,), int32))
            writes += 1
        arrays = tuple(Whole(slot, *kind) for slot, kind in enumerate(kinds))
        call = Call(self.op, self.setting, arrays[0], arrays, (), writes, tuple(range(scalars)))
        capacities = tuple(buffer.capacity for buffer in buffers)
        executable = backend.compile(Plan((call,), capacities, tuple(range(len(arrays))), (), ()))
        remember(backend, self, executable)
        return executable
