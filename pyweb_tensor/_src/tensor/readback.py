"""Reading a tensor as Python values, as text, or into given memory. Checks come at the call."""

from contextlib import suppress
from operator import index
from typing import Any

import numpy as np

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.steps import Steps, run_blocking
from pyweb_tensor._src.graph.dtypes import Array, bool_
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions.views import view_of
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.sizes import ceil_div
from pyweb_tensor._src.graph.view import View, dense
from pyweb_tensor._src.runtime.reading import read, read_stored

_PREFIX = "tensor("


def read_item(node: Node) -> Steps[Any]:
    return (yield from read(node)).item()


def read_list(node: Node) -> Steps[Any]:
    return (yield from read(node)).tolist()


def read_into(node: Node, out: Array) -> Steps[Array]:
    out[...] = yield from read(node)
    return out


def read_typed(node: Node, out: Any) -> Steps[Any]:
    """The values, into a JS typed array."""
    wanted = "uint8" if node.dtype is bool_ else node.dtype.dtype.name
    if not hasattr(out, "BYTES_PER_ELEMENT") or browser.element_type(out) != wanted:
        raise DTypeError(
            f"data: out has to be a typed array of {wanted}, got a {out.constructor.name}"
        )
    if out.length != node.size:
        raise ShapeError(f"data: out has {out.length} elements, and the tensor has {node.size}")
    return _fill(out, read(node), 0, out.byteLength)


def read_bytes(node: Node, out: Any, offset: int) -> Steps[Any]:
    offset, size, itemsize = index(offset), _room(out), node.dtype.itemsize
    if not 0 <= offset <= node.nbytes - size:
        raise IndexError(
            f"read_bytes_async: bytes {offset} to {offset + size} are not within the tensor's "
            f"{node.nbytes}"
        )
    first, end = offset // itemsize, ceil_div(offset + size, itemsize)
    elements = view_of(node, View((end - first,), (1,), first))
    return _fill(out, read_stored(elements), offset % itemsize, size)


def _room(out: Any) -> int:
    if browser.is_js(out):
        if hasattr(out, "byteOffset"):
            return int(out.byteLength)
    else:
        with suppress(TypeError), memoryview(out) as memory:
            if memory.c_contiguous and not memory.readonly:
                return memory.nbytes
    raise TypeError(
        "read_bytes_async: out has to be a JS typed array, a DataView, or a writable contiguous "
        f"buffer, got {out!r:.80}"
    )


def _fill(out: Any, reading: Steps[Array], skip: int, size: int) -> Steps[Any]:
    data = (yield from reading).reshape(-1).view(np.uint8)[skip : skip + size]
    if _room(out) != size:
        raise ValueError("out was resized or detached during the read")
    if browser.is_js(out):
        browser.heap().read(browser.address(data), out)
    else:
        np.frombuffer(out, np.uint8)[:] = data
    return out


def to_str(node: Node) -> str:
    return elements(node, " ", "") if node.shape else str(run_blocking(read(node))[()])


def to_repr(node: Node) -> str:
    hides_shape = node.size > np.get_printoptions()["threshold"] or (
        0 in node.shape and node.shape != (0,)
    )
    shape = f"shape={node.shape}, " if hides_shape else ""
    return f"{_PREFIX}{elements(node, ', ', _PREFIX)}, {shape}dtype={node.dtype})"


def elements(node: Node, separator: str, prefix: str) -> str:
    """The values as NumPy would format them, from a read of only those that are shown."""
    options = np.get_printoptions()
    if node.size <= options["threshold"]:
        return np.array2string(run_blocking(read(node)), separator=separator, prefix=prefix)

    edge = max(options["edgeitems"], 1)
    shown = corners(node, edge)
    for axis, size in enumerate(node.shape):
        if size > 2 * edge:  # NumPy puts its "..." in place of this filler.
            shown = np.insert(shown, edge, 0, axis)
    return np.array2string(shown, separator=separator, prefix=prefix, threshold=0, edgeitems=edge)


def corners(node: Node, edge: int) -> Array:
    """The values that are within `edge` of an end of every axis."""
    # A long axis becomes two: which end, and the position within that end.
    shape: list[int] = []
    strides: list[int] = []
    for size, stride in zip(node.shape, dense(node.shape).strides, strict=True):
        shape += (2, edge) if size > 2 * edge else (size,)
        strides += ((size - edge) * stride, stride) if size > 2 * edge else (stride,)
    found = run_blocking(read(view_of(node, View(tuple(shape), tuple(strides)))))
    return found.reshape([min(size, 2 * edge) for size in node.shape])
