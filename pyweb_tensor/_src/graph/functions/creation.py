"""Nodes without sources."""

from math import prod

from pyweb_tensor._src.graph.dtypes import Array, DType, as_dtype, int32
from pyweb_tensor._src.graph.node import Node, NodeDevice, constant
from pyweb_tensor._src.graph.notes import NOTABLE_BYTES, notes
from pyweb_tensor._src.graph.primitives.movement import BUFFER, IOTA
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.sizes import MAX_TENSOR_BYTES, check_fits
from pyweb_tensor._src.graph.storage import Storage


def iota(shape: Shape, device: NodeDevice | None = None) -> Node:
    """Each element's flat index."""
    check_size(shape, 1, None)
    return Node(IOTA, (), shape, int32, device, 0)


def stored(snapshot: Array, device: NodeDevice | None = None, dtype: DType | None = None) -> Node:
    """A node for a row-major array that nothing else refers to. bfloat16 comes as its bits."""
    dtype = dtype or as_dtype(snapshot.dtype)
    if snapshot.size == 0:
        return constant(0, dtype, snapshot.shape, device)
    notes.snapshot_bytes += snapshot.nbytes
    if notes.snapshot_bytes > NOTABLE_BYTES:
        notes.has_news = True
    return Node(BUFFER, (), snapshot.shape, dtype, device, 0, None, Storage(snapshot, None))


def check_size(shape: Shape, itemsize: int, device: NodeDevice | None) -> None:
    check_fits(
        prod(shape) * itemsize, device.target.max_buffer_bytes if device else MAX_TENSOR_BYTES
    )
