"""Formatting a tensor as NumPy would, from only the elements that are shown."""

import numpy as np

from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.graph.functions.views import view_of
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.view import View, dense
from pyweb_tensor._src.runtime.reading import read

_PREFIX = "tensor("


def to_str(node: Node) -> str:
    return elements(node, " ", "") if node.shape else str(run_blocking(read(node))[()])


def to_repr(node: Node) -> str:
    hides_shape = node.size > np.get_printoptions()["threshold"] or (
        0 in node.shape and node.shape != (0,)
    )
    shape = f"shape={node.shape}, " if hides_shape else ""
    return f"{_PREFIX}{elements(node, ', ', _PREFIX)}, {shape}dtype={node.dtype})"


def elements(node: Node, separator: str, prefix: str) -> str:
    options = np.get_printoptions()
    if node.size <= options["threshold"]:
        return np.array2string(run_blocking(read(node)), separator=separator, prefix=prefix)

    # A long axis becomes two: which end, and the position within that end.
    edge = max(options["edgeitems"], 1)
    shape: list[int] = []
    strides: list[int] = []
    for size, stride in zip(node.shape, dense(node.shape).strides, strict=True):
        shape += (2, edge) if size > 2 * edge else (size,)
        strides += ((size - edge) * stride, stride) if size > 2 * edge else (stride,)
    corners = run_blocking(read(view_of(node, View(tuple(shape), tuple(strides)))))
    corners = corners.reshape([min(size, 2 * edge) for size in node.shape])
    for axis, size in enumerate(node.shape):
        if size > 2 * edge:  # NumPy puts its "..." in place of this filler.
            corners = np.insert(corners, edge, 0, axis)
    return np.array2string(corners, separator=separator, prefix=prefix, threshold=0, edgeitems=edge)
