"""The flush: from pending nodes to one submit, after which the held ones are stored."""

import weakref
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from pyweb_tensor._src.backends.base import Backend, Range
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.meta import META
from pyweb_tensor._src.backends.pool import Buffer
from pyweb_tensor._src.backends.steps import Steps, run_blocking
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import CannotBlockError, DeviceError, DeviceLostError
from pyweb_tensor._src.graph.modes import open_recordings
from pyweb_tensor._src.graph.node import Node, common_device
from pyweb_tensor._src.graph.primitives.elementwise import KEPT
from pyweb_tensor._src.graph.primitives.movement import BUFFER, CONST, VIEW
from pyweb_tensor._src.graph.sizes import KIB
from pyweb_tensor._src.graph.storage import Guard, Placeholder, Storage, merge_guards
from pyweb_tensor._src.runtime.devices import NO_GPU_AFTER_FORK, devices
from pyweb_tensor._src.runtime.guarding import guards_of_results, reach_of
from pyweb_tensor._src.runtime.plans import Launchable, compiled_for
from pyweb_tensor._src.runtime.trace import release, trace

MAX_UNREAD_GUARDS = 128
# A graph with more nodes and a longer chain than these is freed in a loop, not by recursion.
LARGE_GRAPH, DEEP_GRAPH = 1000, 256
SMALL_BYTES = 64 * KIB  # Uploads up to this size keep their host copy.

# A plan's buffers by slot, the number of its last submit, and the guards of its inputs.
Started: TypeAlias = tuple[list[Buffer], int, tuple[Guard, ...]]

# Larger uploads keep theirs until the submit is confirmed, so that its failure loses nothing.
_unconfirmed: deque["weakref.ref[Node]"] = deque()
_postponed: deque[Node] = deque()  # Oldest first.


class Finished(list[Buffer]):
    """What the wait for a long program gives. It reserves no buffers: the program has run."""

    def __init__(self, call: tuple[Any, ...], started: Started) -> None:
        self.call = call  # Its plan, inputs and values, which another task may have changed since.
        self.started = started


def flush(roots: Sequence[Node], obstacle: Steps[list[Buffer] | None] | None = None) -> Steps[None]:
    """Start computing the roots. Afterwards each is stored on its device."""
    while True:
        # Other tasks may evaluate any part of the graph during a wait, so the attempt starts over.
        spare = (yield from obstacle) if obstacle else None
        with lock:
            obstacle = try_flush(roots, spare)
        if obstacle is None:
            return


def flush_blocking(roots: Sequence[Node]) -> None:
    """`run_blocking(flush(roots))`, without the cost of a generator unless it has to wait."""
    with lock:
        obstacle = try_flush(roots, None)
    if obstacle:
        run_blocking(flush(roots, obstacle))


def reserve(backend: Backend, capacity: int) -> Buffer:
    """A buffer for use outside any plan."""
    if not backend.is_ready((capacity,)) and (
        made := run_blocking(_prepare(backend, (capacity,), ()))
    ):
        return made[0]
    with lock:
        return backend.pool.acquire(capacity)


def postpone(node: Node) -> None:
    """Flush a node before anything else once the device has started, and hold it until then.

    These nodes cut a long chain into pieces, which share one plan and are freed one at a time.
    Freeing a chain thousands deep all at once overflows the stack, which kills Pyodide.
    """
    node.depth = 0
    _postponed.append(node)


def backend_of(nodes: Sequence[Node]) -> Backend | None:
    """Where a graph runs: with its tensors if they have a device, or else on the default one."""
    for node in nodes:
        if node.device is not None and not node.device.lost:
            backend: Backend = node.device
            return backend
    return devices.default


def forget_confirmed_uploads() -> None:
    if not _unconfirmed:
        return
    with lock:
        while _unconfirmed:
            node = _unconfirmed[0]()
            if node and (buffer := node.value.buffer) and not node.device.lost:
                if buffer.written > node.device.confirmed:
                    return
                if not node.device.failure_of(buffer):
                    node.value.host = None
            _unconfirmed.popleft()


def _discard(nodes: Sequence[Node]) -> None:
    """Cut nodes that have no data loose from their sources."""
    for node in nodes:
        node.op, node.srcs, node.arg, node.value, node.depth = CONST, (), None, 0, 0


def try_flush(
    roots: Sequence[Node], spare: list[Buffer] | None
) -> Steps[list[Buffer] | None] | None:
    """Run the graph, or return what to wait for first. The caller holds the lock.

    `spare` is what the last wait reserved.
    """
    pending = [
        root for root in roots if not (_is_resident(root) if root.op is BUFFER else 0 in root.shape)
    ]
    if len(pending) > 1:
        pending = [*dict.fromkeys(pending)]
    if not pending:
        return None
    if pending[0].device is META:
        _discard(pending)
        return None
    if _postponed and pending != [_postponed[0]] and (devices.default or not pending[0].device):
        return _catch_up()
    nodes, key = trace(pending)
    if open_recordings and _resolve_placeholders(nodes):
        del nodes  # They would count as held.
        return try_flush(roots, spare)
    backend = nodes[0].device
    if (backend is None or backend.lost) and (backend := backend_of(nodes)) is None:
        return _open_device()
    plan = compiled_for(backend, nodes, key)
    if isinstance(plan, list):
        return _flush_each(plan)

    values = plan.constants
    if plan.arguments:
        values = values | {record: nodes[at].value for record, at in plan.arguments}
    started = launch(
        backend, plan, plan.executable, [nodes[at] for at in plan.inputs], values, spare
    )
    if not isinstance(started, tuple):
        return started
    buffers, number, guards = started
    is_deep = len(nodes) > LARGE_GRAPH and any(root.depth > DEEP_GRAPH for root in pending)
    guarded = None
    if plan.has_guards or guards:
        plan.reach = plan.reach or reach_of(nodes, [at for at, _ in plan.outputs])
        guarded = iter(guards_of_results(plan.reach, nodes))
    for at, slot in plan.outputs:
        node, buffer = nodes[at], buffers[slot]
        buffer.written = number
        node.value = Storage(None, buffer, next(guarded) if guarded else ())
        node.op, node.srcs, node.arg, node.depth, node.device = BUFFER, (), None, 0, backend
    for at in plan.views:  # They stay pending, but no longer on top of a chain.
        node = nodes[at]
        if node.op is VIEW:
            node.depth = node.srcs[0].depth
    if is_deep:
        release(nodes)
    return None


def launch(
    backend: Backend,
    plan: Launchable,
    executable: Any,
    inputs: list[Node],
    values: dict[int, int],
    spare: list[Buffer] | None,
) -> Started | Steps[list[Buffer] | None]:
    """Submit a plan on stored inputs, or return what to wait for first. The caller holds the lock.

    Flushes, replays and custom calls all start here.
    """
    capacities, run = plan.capacities, backend.run
    if plan.plan.flow:
        from pyweb_tensor._src.runtime.programs import run_at_once

        program = executable.program(values)
        if program.is_long:
            call = plan.plan, [node.serial for node in inputs], values
            if isinstance(spare, Finished) and spare.call == call:
                return spare.started
            return _run_long(backend, plan, executable, inputs, call)
        capacities += program.temporaries
        run, executable = partial(run_at_once, backend), program
    sound = None if backend.failures else backend
    buffers: list[Any] = []
    missing = []  # The slots of the inputs that have to be uploaded.
    guards: tuple[Guard, ...] = ()
    groups: dict[tuple[Guard, ...], None] = {}
    for node in inputs:
        storage = node.value
        buffer = storage.buffer
        if buffer is None or node.device is not sound:
            buffer = _input_buffer(backend, node)
            if buffer is None:
                missing.append(len(buffers))
        buffers.append(buffer)
        if storage.guards and storage.guards is not guards:
            guards = storage.guards
            groups[guards] = None
    if len(groups) > 1 or (guards and not guards[0].flag):
        guards = merge_guards(groups)
    if missing:
        capacities = (*[plan.input_capacities[slot] for slot in missing], *capacities)
    if spare and not _fits(spare, backend, capacities):
        spare.clear()  # Another task has changed the graph since they were reserved.
        spare = None
    if spare is None and (len(guards) > MAX_UNREAD_GUARDS or not backend.is_ready(capacities)):
        return _prepare(backend, capacities, guards)

    if capacities:
        buffers += spare or [backend.pool.acquire(capacity) for capacity in capacities]
    uploads: list[tuple[Buffer, Array]] = []
    if missing:
        fresh = slice(len(inputs), len(inputs) + len(missing))
        for slot, buffer in zip(missing, buffers[fresh], strict=True):
            buffers[slot] = buffer
            uploads.append((buffer, inputs[slot].value.host))
        del buffers[fresh]
    overwritten: Sequence[int] = plan.overwritten
    try:
        number = run(executable, buffers, values, uploads)
    except BaseException:
        if backend.can_undo(executable):
            overwritten = ()
        raise
    finally:
        for slot in overwritten:
            inputs[slot].value.buffer = None
    if missing:
        kept = set(missing).difference(plan.overwritten)
        _adopt_uploads([(inputs[slot], buffers[slot]) for slot in kept], backend, number)
    return buffers, number, guards


def _run_long(
    backend: Backend, plan: Launchable, flow: Any, inputs: list[Node], call: tuple[Any, ...]
) -> Steps[list[Buffer] | None]:
    """Run a program without the lock, on copies of the inputs that it overwrites.

    So other tasks go on meanwhile, and an interrupt leaves the graph as it was.
    """
    from pyweb_tensor._src.runtime.programs import play

    values, spare, count = call[-1], None, len(plan.plan.capacities)
    with lock:
        program, generation = flow.program(values), backend.generation
        start = Launchable(*Launchable.parts(backend, flow.backups))
        start.capacities += program.temporaries
    while True:
        with lock:
            if backend.generation != generation:
                return None
            started = launch(backend, start, start.executable, inputs, {}, spare)
        if isinstance(started, tuple):
            break
        spare = yield from started
    buffers, number, guards = started
    for slot in plan.overwritten:
        buffers[slot] = buffers.pop(count)
    last = yield from play(backend, program, buffers, values, (), generation, number)
    return None if last is None else Finished(call, (buffers, last, guards))


def read_guards(backend: Backend, guards: Iterable[Guard]) -> Steps[None]:
    flags = {guard: guard.flag for guard in guards if guard.flag}
    if flags:
        data = yield from backend.read([Range(f.value.buffer, 0, 4) for f in flags.values()])
        for guard, word in zip(flags, data.view(np.int32).tolist(), strict=True):
            guard.error, guard.flag = guard.make_error(word) if word else None, None


def supersede(old: Node, new: Node) -> None:
    """Give the new value to any thread that took a tensor's node just as it was overwritten."""
    new.serial = old.serial - 1  # A source comes before its user.
    old.op, old.srcs, old.depth = KEPT, (new,), 1


def _resolve_placeholders(nodes: list[Node]) -> bool:
    """Whether there were any, as there are in a tensor that a recording has handed to a thread."""
    found = [node.value for node in nodes if type(node.value) is Placeholder]
    for placeholder in found:
        placeholder.resolve()
    return bool(found)


def _fits(buffers: list[Buffer], backend: Backend, capacities: tuple[int, ...]) -> bool:
    return buffers[0].pool is backend.pool and tuple(b.capacity for b in buffers) == capacities


def _is_resident(node: Node) -> bool:
    buffer = node.value.buffer
    return buffer is not None and not node.device.lost and not node.device.failure_of(buffer)


def _input_buffer(backend: Backend, node: Node) -> Buffer | None:
    """A stored node's buffer, or None if its host copy has to be uploaded."""
    storage: Storage = node.value
    if node.device is not backend:
        common_device("eval", backend, node.device)
    elif storage.buffer and not (backend.failures and backend.failure_of(storage.buffer)):
        buffer: Buffer = storage.buffer
        return buffer
    if storage.host is None:
        raise unavailable(node)
    return None


def unavailable(node: Node) -> Exception:
    """Why a stored node's data cannot be had."""
    if node.device.is_inherited:
        return DeviceLostError(f"this tensor is on the parent process's GPU: {NO_GPU_AFTER_FORK}")
    if node.device.lost:
        return DeviceLostError(
            "this tensor was on a GPU device that has been lost; "
            "call `await pw.init()` for a new device, and compute it again"
        )
    if node.value.buffer and (error := node.device.failure_of(node.value.buffer)):
        failure: Exception = node.device.report(error)
        return failure
    return DeviceError("an input of this tensor was lost to a computation that failed; redo it")


def _adopt_uploads(uploaded: list[tuple[Node, Buffer]], backend: Backend, number: int) -> None:
    for node, buffer in uploaded:
        buffer.written = number
        node.value.buffer, node.device = buffer, backend
        if buffer.capacity > SMALL_BYTES:
            _unconfirmed.append(weakref.ref(node))
    forget_confirmed_uploads()


def _catch_up() -> Steps[list[Buffer] | None]:
    yield from devices.open_default()
    in_use: deque[Node] = deque()
    while _postponed:
        if node := weakref.ref(_postponed.pop())():
            in_use.appendleft(node)
    _postponed.extend(in_use)
    in_use.clear()
    while _postponed:
        node = _postponed[0]
        yield from flush([node])
        if _postponed and _postponed[0] is node:  # Or else another task got here first.
            _postponed.popleft()
    return None


def _flush_each(nodes: list[Node]) -> Steps[list[Buffer] | None]:
    """From the last on. Each is let go of at once, so that the next can overwrite it."""
    while nodes:
        yield from flush([nodes.pop()])
    return None


def _open_device() -> Steps[list[Buffer] | None]:
    yield from devices.open_default()
    return None


def _prepare(
    backend: Backend, capacities: tuple[int, ...], guards: tuple[Guard, ...]
) -> Steps[list[Buffer] | None]:
    # A host that cannot wait runs unchecked; a failure then shows at the next read.
    with suppress(CannotBlockError):
        if len(guards) > MAX_UNREAD_GUARDS:
            yield from read_guards(backend, guards)
            return None
        buffers = yield from backend.prepare(capacities)
        forget_confirmed_uploads()
        return buffers
    return []
