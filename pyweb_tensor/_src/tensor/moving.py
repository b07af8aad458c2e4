"""Copying a value to another device, which gradients and transforms follow."""

import numpy as np

from pyweb_tensor._src.backends.base import Backend
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.graph.functions.creation import stored
from pyweb_tensor._src.graph.modes import modes
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.primitives.elementwise import EVERY, Elementwise
from pyweb_tensor._src.graph.storage import is_unknown
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.runtime.reading import read_stored


def moved(x: Node, backend: Backend | None) -> Node:
    """By a blocking read, which for a tracer waits until its graph is applied."""
    if is_unknown(x) and modes.recording.can_move:
        return Node(MOVE, (x,), x.shape, x.dtype, backend, x.depth + 1, backend)
    result = stored(run_blocking(read_stored(x)), backend, x.dtype)
    if x.tape is None or not modes.tracks_gradients:
        return result
    from pyweb_tensor._src.autograd.tape import link_to, with_tape_node

    return with_tape_node(result, ((link_to(x), (moved, x.device or devices.default)),))


MOVE = Elementwise("to_device", 1, np.copy, {EVERY: "{0}"})
MOVE.rule = lambda node, _: (moved, node.srcs[0].device or devices.default)
MOVE.rebuild = moved
