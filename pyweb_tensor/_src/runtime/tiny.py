"""Computing a tiny graph on the host, where that is quicker than a flush.

Its nodes become stored ones with only a host copy, as if the program had passed in arrays.
"""

from operator import attrgetter

import numpy as np

from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.pool import counters
from pyweb_tensor._src.graph.dtypes import Array, bfloat16
from pyweb_tensor._src.graph.evaluation import cost, evaluate, filled
from pyweb_tensor._src.graph.modes import open_recordings
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.primitives.elementwise import COPY, GUARD
from pyweb_tensor._src.graph.primitives.movement import BUFFER, CONST, UPDATE, VIEW
from pyweb_tensor._src.graph.storage import Storage
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.runtime.flush import SMALL_BYTES
from pyweb_tensor._src.runtime.trace import any_shared

# What the device's way costs, as `evaluation.cost` counts.
FLUSH_COST = 40_000
WAIT_COST = 200_000  # For a GPU.
NODE_COST = 250
DISPATCH_COST = 2000  # Each update takes one.
MAX_NODES = 4096


def store_if_tiny(root: Node, is_read: bool) -> list[Node]:
    """Compute a graph that is tiny and has its inputs on the host.

    If it is tiny and they are not all there, this gives those that are missing.
    """
    backend, budget = devices.default, FLUSH_COST
    if open_recordings or (root.device is not backend and root.device is not None):
        return []
    if backend:
        if backend.lost or backend.timings is not None:
            return []
        budget += WAIT_COST if is_read and backend.is_gpu else 0
    with lock:
        pending, away = _survey(root, budget)
        if pending and not away:
            _store_all(pending)
        return away


def _survey(root: Node, budget: float) -> tuple[list[Node], list[Node]]:
    """The pending nodes, and the inputs that the host lacks. No nodes if they cost too much."""
    pending, away, seen = [root] if root.op is not BUFFER else [], [], {root}
    for node in pending:
        budget += (DISPATCH_COST if node.op is UPDATE else NODE_COST) - cost(node)
        if budget < 0 or len(pending) > MAX_NODES:
            return [], []
        srcs = node.srcs
        if node.op is GUARD:  # Its flag stays pending, since a device has to be able to read it.
            if srcs[1].op is not COPY:
                return [], []
            srcs = srcs[0], srcs[1].srcs[0]
        for src in srcs:
            if src in seen:
                continue
            seen.add(src)
            if src.op is CONST:
                if src.shape or src.dtype is bfloat16:
                    budget -= cost(src)
            elif src.op is not BUFFER:
                pending.append(src)
            elif type(src.value) is not Storage or src.dtype is bfloat16:
                return [], []
            elif src.value.host is None or src.value.guards:
                if src.nbytes > SMALL_BYTES or any(guard.error for guard in src.value.guards):
                    return [], []
                away.append(src)
    return (pending, away) if budget >= 0 else ([], [])


@np.errstate(all="ignore")
def _store_all(pending: list[Node]) -> None:
    """It stops at a guard that fails, so that the error is the device's in every way."""
    counters.host_evaluations += 1
    pending.sort(key=attrgetter("serial"), reverse=True)
    updated: set[Storage] = set()  # Of the updates whose arrays nothing else shares.
    while pending:
        node = pending.pop()
        op, srcs, in_place = node.op, node.srcs, False
        if op is UPDATE:
            in_place = srcs[0].value in updated and not any_shared([srcs[0]])
            updated.discard(srcs[0].value)
        elif updated and op is not VIEW:
            updated.difference_update([src.value for src in srcs])
        if op is not GUARD:
            result = evaluate(node, [*map(_value, srcs)], in_place)
        elif _value(srcs[1].srcs[0]):
            return
        else:
            result = _value(srcs[0])
        node.value = Storage(result, None)
        node.op, node.srcs, node.arg, node.depth = BUFFER, (), None, 0
        if op is UPDATE:
            updated.add(node.value)


def _value(node: Node) -> Array:
    if node.op is CONST:
        return filled(node)
    host: Array = node.value.host
    return host if host.shape == node.shape else host.reshape(node.shape)
