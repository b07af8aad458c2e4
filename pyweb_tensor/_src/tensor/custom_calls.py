"""Running a custom call on tensors, which it changes in place."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from pyweb_tensor._src.backends.base import Backend
from pyweb_tensor._src.backends.locking import HAS_THREADS, lock
from pyweb_tensor._src.backends.pool import Buffer
from pyweb_tensor._src.backends.steps import Steps, run_blocking
from pyweb_tensor._src.compiler.ir import Call, Plan, Whole
from pyweb_tensor._src.graph.dtypes import bool_, int32
from pyweb_tensor._src.graph.modes import modes, open_recordings
from pyweb_tensor._src.graph.node import Node, common_device, constant, refuse_tracked
from pyweb_tensor._src.graph.primitives.movement import BUFFER
from pyweb_tensor._src.graph.primitives.routines import RESULT, CustomCall, Invocation
from pyweb_tensor._src.graph.sizes import size_class
from pyweb_tensor._src.graph.storage import Guard, Storage
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.runtime.flush import launch, supersede
from pyweb_tensor._src.runtime.plans import Launchable, remember
from pyweb_tensor._src.runtime.trace import any_shared
from pyweb_tensor._src.tensor.handle import (
    Handle,
    VirtualOwner,
    exports,
    layout_of,
    node_of,
    owner_of,
    root_of,
    write,
)

# A custom call that fails raises its flag to its last scalar, the stamp, plus less than STAMP_STEP.
STAMP_STEP = 1 << 16
FIRST_STAMP = (1 << 31) - STAMP_STEP
_ZERO = np.zeros(1, np.int32)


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
    elif exports:
        del roots
        backlog.publish()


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
    """A custom call with one setting, launched on stored arrays of one shape each, with no trace.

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
        self, owners: Sequence[Handle], written: list[int], read: list[int], scalars: list[int]
    ) -> bool:
        """Change `owners[at]` for each of `written`. False if that takes `run_custom_call`."""
        if (open_recordings and modes.recording) or not written:
            return False
        if exports and not exports.keys().isdisjoint(map(id, owners)):
            return False
        spare = None
        while True:
            with lock:
                done = self._try(owners, written, read, scalars, spare)
            if isinstance(done, bool):
                return done
            spare = run_blocking(done)

    def _try(
        self,
        owners: Sequence[Handle],
        written: list[int],
        read: list[int],
        scalars: list[int],
        spare: list[Buffer] | None,
    ) -> bool | Steps[list[Buffer] | None]:
        """The result of `run`, or what to wait for first."""
        inputs = []
        for at in written:
            if isinstance(owners[at], VirtualOwner):
                return False
            inputs.append(owners[at]._node)
        backend = inputs[0].device
        if backend is None or backend.lost or backend.failures or any_shared(inputs):
            return False
        for at in read:
            inputs.append(owners[at]._node)
        last = None  # The guard of the launch that this one builds on.
        for node in inputs:
            if node.op is not BUFFER or node.depth or node.tape or node.device is not backend:
                return False
            for guard in node.value.guards:
                if type(guard) is Stamped and guard.series is self._series and guard.is_last:
                    last = guard if guard.flag and guard.stamp else last
        flag = None
        if self.failure:
            stamp = last.stamp - STAMP_STEP if last else FIRST_STAMP
            flag = (last and last.flag) or _new_flag(backend)
            inputs.insert(len(written), flag)
            scalars = [*scalars, stamp]
        plan = backend.plans.get(self) or self._compile(backend, inputs, len(written), len(scalars))
        if plan is None:
            return False
        started = launch(backend, plan, plan.executable, inputs, dict(enumerate(scalars)), spare)
        if not isinstance(started, tuple):
            return started
        buffers, number, guards = started
        if flag:
            if last:
                last.is_last = False
            buffers[len(written)].written, flag.value.host = number, None
            others = [g for g in guards if g.error or (g.flag and g.flag is not flag)]
            guards = (*others, Stamped(flag, self._series, stamp, self.failure))
        for slot, at in enumerate(written):
            old, buffers[slot].written = inputs[slot], number
            data = Storage(None, buffers[slot], guards)
            owners[at]._node = new = Node(BUFFER, (), old.shape, old.dtype, backend, 0, None, data)
            if HAS_THREADS:
                supersede(old, new)
        return True

    def _compile(
        self, backend: Backend, inputs: list[Node], written: int, scalars: int
    ) -> Launchable | None:
        """None if an array is too large to bind whole."""
        target = backend.target
        if any(node.nbytes > target.max_chunk_bytes for node in inputs):
            return None
        arrays = tuple(Whole(slot, node.shape, node.dtype) for slot, node in enumerate(inputs))
        writes = written + bool(self.failure)
        call = Call(self.op, self.setting, arrays[0], arrays, (), writes, tuple(range(scalars)))
        capacities = tuple(size_class(node.nbytes, target.max_buffer_bytes) for node in inputs)
        plan = Plan((call,), capacities, tuple(range(len(inputs))), (), tuple(range(written)))
        compiled = Launchable(*Launchable.parts(backend, plan))
        remember(backend, self, compiled)
        return compiled


def _new_flag(backend: Backend) -> Node:
    return Node(BUFFER, (), (1,), int32, backend, 0, None, Storage(_ZERO, None))
