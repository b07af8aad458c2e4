"""Reads into memory that is not a NumPy array of the tensor's own form. Checks come at the call."""

from contextlib import suppress
from operator import index
from typing import Any

import numpy as np

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.dtypes import Array, bool_
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions.views import view_of
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.sizes import ceil_div
from pyweb_tensor._src.graph.view import View
from pyweb_tensor._src.runtime.reading import read, read_stored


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
