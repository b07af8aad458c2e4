"""Reductions and scans by any binary function."""

from collections.abc import Callable, Iterator
from math import prod
from typing import NamedTuple

from pyweb_tensor._src.graph.dtypes import INT_RANGE, DType, Scalar
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions import reductions, scans, views
from pyweb_tensor._src.graph.functions.creation import constant
from pyweb_tensor._src.graph.functions.elementwise import where
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.runtime.backlog import backlog


def widened(op: Elementwise | None, dtype: DType) -> DType:
    """The dtype that a reduction starts from: as in NumPy, only sums and products widen."""
    return reductions.accumulator(dtype) if op in (ops.ADD, ops.MULTIPLY) else dtype


class Reducer(NamedTuple):
    """Reduces by `combine`: in one kernel if `op` has one, else by halves, else in turn."""

    name: str
    combine: Callable[[Node, Node], Node]
    op: Elementwise | None
    is_associative: bool
    identity: Scalar | None

    def reduce(
        self, x: Node, axes: Shape, keepdims: bool, start: Node | None, mask: Node | None
    ) -> Node:
        if len(axes) > 1 and not self.is_associative:
            raise ShapeError(f"{self.name}: the order matters, so it takes one axis, not {axes}")
        kept = [axis for axis in range(len(x.shape)) if axis not in axes]
        shape = tuple(x.shape[axis] for axis in kept)
        length = prod(x.shape[axis] for axis in axes)
        is_alone = length == 1 and self.identity is not None  # gcd(0, x) is not always x.
        if start is None and (mask or not length or is_alone):
            start = self._identity(x.dtype)
        if not length:
            assert start
            result = views.broadcast_to(start, shape)
        elif self.is_associative:
            if mask:  # Those without an identity are extremes, which a repeat does not change.
                assert start
                x = where(mask, x, start if self.identity is None else self._identity(x.dtype))
            result = self._in_one_kernel(x, axes) or self._by_halves(_rows(x, axes, kept))
            result = views.reshape(result, shape)
            result = self.combine(start, result) if start else result
        else:
            *_, result = self._in_turn(
                _rows(x, axes, kept), start, mask and _rows(mask, axes, kept)
            )
        full = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
        return views.reshape(result, full if keepdims else shape)

    def accumulate(self, x: Node, axis: int) -> Node:
        if 0 in x.shape:
            return x
        if self.op and x.dtype in self.op.results:
            return scans.scan(self.op, x, axis)
        kept = [other for other in range(len(x.shape)) if other != axis]
        rows, length = _rows(x, (axis,), kept), x.shape[axis]
        if self.is_associative:
            for level in range((length - 1).bit_length()):
                reach = 1 << level
                tail = self.combine(
                    scans.span(rows, 0, 0, length - reach), scans.span(rows, 0, reach, length)
                )
                rows = views.concatenate(self.name, [scans.span(rows, 0, 0, reach), tail], 0)
        else:
            rows = views.concatenate(self.name, list(self._in_turn(rows, None, None)), 0)
        order = [*range(1, axis + 1), 0, *range(axis + 1, len(x.shape))]
        return views.permuted(rows, order)

    def _identity(self, dtype: DType) -> Node:
        if self.identity is None:
            raise ValueError(f"{self.name}: with where= or no elements, it needs initial=")
        all_ones = self.identity == -1 and dtype.kind == "u"
        return constant(INT_RANGE[dtype][1] if all_ones else self.identity, dtype)

    def _in_one_kernel(self, x: Node, axes: Shape) -> Node | None:
        op, kind = self.op, x.dtype.kind
        if op is ops.ADD:
            return reductions.sum_(x, axes, False, x.dtype)
        if op is ops.MULTIPLY:
            return reductions.prod_(x, axes, False, x.dtype)
        if (op is ops.MAXIMUM and kind != "c") or (op is ops.BITWISE_OR and kind == "b"):
            return reductions.max_(x, axes, False)
        if (op is ops.MINIMUM and kind != "c") or (op is ops.BITWISE_AND and kind == "b"):
            return reductions.min_(x, axes, False)
        return None

    def _by_halves(self, rows: Node) -> Node:
        while (length := rows.shape[0]) > 1:
            half = length // 2
            merged = self.combine(scans.span(rows, 0, 0, half), scans.span(rows, 0, half, 2 * half))
            odd = [scans.span(rows, 0, 2 * half, length)] if length % 2 else []
            rows = views.concatenate(self.name, [merged, *odd], 0)
        return rows

    def _in_turn(self, rows: Node, total: Node | None, mask: Node | None) -> Iterator[Node]:
        """The total after each row."""
        for at in range(rows.shape[0]):
            row = scans.span(rows, 0, at, at + 1)
            step = self.combine(total, row) if total else row
            total = where(scans.span(mask, 0, at, at + 1), step, total) if mask and total else step
            if total.depth > backlog.max_depth:
                backlog.settle(total)
            yield total


def _rows(x: Node, axes: Shape, kept: list[int]) -> Node:
    """With `axes` merged into one, which comes first."""
    moved = views.permuted(x, [*axes, *kept])
    return views.reshape(moved, (prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :]))
