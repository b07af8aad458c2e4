"""The value of one node by its primitive's NumPy reference, and what that costs.

A cost counts the elements that NumPy could add in the same time. It is infinite for a node that
only a device can compute.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array, DType, bfloat16, from_bits
from pyweb_tensor._src.graph.node import Composite, Node
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.graph.primitives.movement import (
    CONST,
    EMPTY,
    GATHER,
    IOTA,
    PAD,
    UPDATE,
    VIEW,
)
from pyweb_tensor._src.graph.primitives.reductions import DOT, Reduction
from pyweb_tensor._src.graph.primitives.routines import Routine
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.view import View

CALL_COST = 3000  # Of the Python around one reference.
COPIED_BYTES = 16  # In the time of one addition.
REDUCTION_COST = 3  # For each element. Sums are made in 64 bits.
ROUTINE_COST = 64  # For each element, and for each row that it may be combined with.
FACTORIZING = ("factors", "householder", "jacobi")  # Families of routines.


def cost(node: Node) -> float:
    """Of `evaluate`, beyond one call. An update of an update is taken to be in place."""
    op, size = node.op, prod(node.shape)
    if node.dtype is bfloat16:
        return inf
    if type(op) is Elementwise:
        return size * op.cost
    if op is VIEW or op is GATHER or op is PAD or op is IOTA:
        return size
    if op is UPDATE:
        copied = 0 if node.srcs[0].op is UPDATE else size * node.dtype.itemsize / COPIED_BYTES
        return prod(node.arg.shape) + copied
    if op is CONST or op is EMPTY:
        return size * node.dtype.itemsize / COPIED_BYTES
    if type(op) is Reduction:
        return REDUCTION_COST * size * prod(node.arg.inner)
    if isinstance(op, Composite):
        return _definition_of(node).cost
    if type(op) is Routine:
        largest = max(size, *[src.size for src in node.srcs])
        rows = min(largest**0.5, ROUTINE_COST) if op.family in FACTORIZING else 1
        return 8 * CALL_COST + ROUTINE_COST * largest * rows
    return inf


def evaluate(node: Node, sources: Sequence[Array], in_place: bool = False) -> Array:
    """A row-major array, from those of the sources. The caller has NumPy ignore errors.

    An update may be `in_place`. Nothing else changes a source.
    """
    op: Any = node.op
    if type(op) is Elementwise:
        result = np.asarray(op.reference(*sources), node.dtype.dtype, "C")
        return result if result.shape == node.shape else np.full(node.shape, result)
    if op is VIEW:
        return _seen(sources[0], node.arg, node.value).copy()
    if op is UPDATE:
        result = sources[0] if in_place else sources[0].copy()
        _seen(result, node.arg, node.value)[...] = sources[1]
        return result
    if type(op) is Reduction:
        outer, inner, views = node.arg
        operands = [_seen(source, view) for source, view in zip(sources, views, strict=True)]
        if op is DOT:
            operands = [x.astype(node.dtype.dtype, copy=False) for x in operands]
        result = op.reference(*operands, tuple(range(len(outer), len(outer) + len(inner))))
    elif isinstance(op, Composite):
        return _definition_of(node).evaluate(sources)
    elif type(op) is Routine:
        first = sources[0].copy() if op.in_place else sources[0]
        result = np.empty(node.shape, node.dtype.dtype)
        result[...] = op.reference(first, *sources[1:], node.arg)
    elif op is GATHER:
        result = sources[0].reshape(-1)[node.arg[0] :][sources[1]]
    elif op is PAD:
        view, widths = node.arg
        result = np.zeros(node.shape, node.dtype.dtype)
        inside = [slice(width, width + n) for width, n in zip(widths, view.shape, strict=True)]
        result[tuple(inside)] = _seen(sources[0], view)
    elif op is CONST:
        return filled(node)
    else:
        result = np.arange(node.size) if op is IOTA else np.zeros(node.shape)
    return np.asarray(result, node.dtype.dtype, "C").reshape(node.shape)


def filled(constant: Node) -> Array:
    """The value of a constant, which is not to be changed."""
    number = _number(constant.value, constant.dtype)
    return np.full(constant.shape, number) if constant.shape else number


_number = lru_cache(maxsize=1024)(from_bits)


def _seen(array: Array, view: View, shift: int = 0) -> Array:
    size = array.itemsize
    strides = [stride * size for stride in view.strides]
    return np.ndarray(view.shape, array.dtype, array, (view.offset + shift) * size, strides)


class _Definition(NamedTuple):
    """The graph that a composite stands for."""

    blanks: list[Node]
    parts: list[Node]  # Sources first.
    result: Node
    cost: float

    def evaluate(self, sources: Sequence[Array]) -> Array:
        values = dict(zip(self.blanks, sources, strict=True))
        for part in self.parts:
            values[part] = evaluate(part, [values[src] for src in part.srcs])
        return values[self.result]


def _definition_of(node: Node) -> _Definition:
    return _define(node.op, node.arg, *[(src.shape, src.dtype) for src in node.srcs])


@lru_cache(maxsize=256)
def _define(op: Composite, arg: Any, *sources: tuple[Shape, DType]) -> _Definition:
    blanks = [Node(EMPTY, (), shape, dtype, None, 0) for shape, dtype in sources]
    result = op.define(*blanks, arg)
    seen, parts = {result, *blanks}, [] if result in blanks else [result]
    for part in parts:
        parts += [src for src in dict.fromkeys(part.srcs) if src not in seen]
        seen.update(part.srcs)
    parts.sort(key=lambda part: part.serial)
    total = sum(cost(part) + (CALL_COST if part.srcs else 0) for part in parts)
    return _Definition(blanks, parts, result, total)
