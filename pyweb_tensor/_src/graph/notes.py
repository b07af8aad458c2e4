"""What pending nodes keep alive, which the runtime needs to know to flush them in time.

The graph has no edges from a node to its users, so these are noted when the nodes are made.
"""

from math import prod
from typing import Any
from weakref import ref

from pyweb_tensor._src.graph.modes import is_recording, is_tracing, open_recordings
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.primitives.elementwise import COPY, IMAG, REAL
from pyweb_tensor._src.graph.primitives.movement import VIEW

SUMMARIZED_SIZE = 2**14
NOTABLE_BYTES = 2**17  # Fewer, copied from the host, are no news.

# To read a part of one of these is to read a part of its source.
PASSED_THROUGH = frozenset((COPY, VIEW, REAL, IMAG))


class Notes:
    """A summary is a small pending result of a large input, such as a mean that is put in a list.

    Nothing is built on it, so it never gets deep, yet it keeps that input in memory.
    """

    def __init__(self) -> None:
        self.summaries: list[ref[Node]] = []  # Oldest first.
        # By id, the tensors that a forward pass builds on at each step and that nothing reads, such
        # as running statistics. The next backward pass computes them, so that no chain piles up.
        self.running: dict[int, ref[Any]] = {}
        self.snapshot_bytes = 0  # Copied from the host since the last flush.
        self.has_news = False  # Whether either has grown since the runtime last looked.


notes = Notes()


def note_summary(node: Node, source: Node) -> Node:
    """`node`, which is a reduction of `source`."""
    size = prod(source.shape)
    if size >= SUMMARIZED_SIZE and size >= 16 * prod(node.shape) and not is_recording():
        notes.summaries.append(ref(node))
        notes.has_news = True
    return node


def note_running(*tensors: Any) -> None:
    if not is_recording():
        for tensor in tensors:
            notes.running[id(tensor)] = ref(tensor)


def note_result(node: Node) -> Node:
    """`node`, a result of a call that a flush should run only once, for all of its results."""
    call = node.srcs[0]
    if not hasattr(call, "readers"):
        call.readers = set()
    call.readers.add(ref(node))
    return node


def note_reader(node: Node, source: Node) -> Node:
    """`node`, which only moves elements of `source`."""
    if open_recordings and is_tracing():  # It may have no value to compute.
        return node
    while 2 * prod(node.shape) <= prod(source.shape):
        readers = getattr(source, "readers", None)
        if readers is None:
            readers = source.readers = set()
        readers.add(ref(node, readers.discard))
        srcs = source.srcs  # First, since another thread's flush may empty them.
        if source.op not in PASSED_THROUGH or not srcs:
            break
        source = srcs[0]
    return node
