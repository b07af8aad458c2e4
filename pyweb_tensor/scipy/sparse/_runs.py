"""Sums of consecutive runs of terms, such as a sparse matrix's rows, in a fixed order.

Every run gets as many places as the longest has terms, and the spare ones are masked. So a sum is
gathers and a reduction, which fuse, batch and have gradients. Where that would waste too much, the
long runs are cut into pieces, and the pieces' sums are runs again.
"""

from functools import reduce
from operator import add
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array, int32
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.gather import gather
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.reductions import sum_
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.functions.views import reshape
from pyweb_tensor._src.graph.node import Node, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.tensor.handle import to_node

MAX_UNROLLED = 9  # Terms. Longer runs are reductions.
MAX_WASTE = 3  # Places for each term and run.
FEW_PLACES = 2**14  # These take less time than another dispatch.


def _rows_of(x: Node, rows: Node) -> Node:
    """`x[rows]`. For a matrix, `rows` has a last axis of size 1."""
    return gather(x, rows * x.shape[1] + iota(x.shape[1:]) if x.shape[1:] else rows)


def _summed(bounds: Node, width: int, terms: Node, *factor: Node) -> Node:
    count, across = bounds.size - 1, (1,) * (len((terms, *factor)[-1].shape) - 1)
    is_unrolled = width <= MAX_UNROLLED and not any(x.tape for x in (terms, *factor))
    shape = (count, *across) if is_unrolled else (count, 1, *across)
    starts, stops = (reshape(span(bounds, 0, k, count + k), shape) for k in (0, 1))

    def term(at: Node) -> Node:
        is_inside = at < stops
        at = at.apply(ops.MINIMUM, terms.shape[0] - 1)
        found = where(is_inside, _rows_of(terms, at), 0)
        if factor:  # Both are masked, or an infinite one would spoil the other's gradient.
            columns, x = factor
            found = found * where(is_inside, _rows_of(x, gather(columns, at)), 0)
        return found

    if is_unrolled:
        return reduce(add, [term(starts + k) for k in range(width)])
    return sum_(term(starts + iota((width, *across))), 1, False, terms.dtype)


@composite(2)
def _run_sums(bounds: Node, terms: Node, width: int) -> Node:
    return _summed(bounds, width, terms)


@composite(4)
def _sparse_product(bounds: Node, values: Node, columns: Node, x: Node, width: int) -> Node:
    return _summed(bounds, width, values, columns, x)


class Runs:
    """Run `i` has the terms from `bounds[i]` up to `bounds[i + 1]`. There is at least one term."""

    def __init__(self, bounds: Array, device: Any) -> None:
        self._levels: list[tuple[Node, int]] = []
        while True:
            lengths = np.diff(bounds)
            count, total, longest = len(lengths), int(bounds[-1]), int(lengths.max())
            if count * longest <= max(MAX_WASTE * (total + count), FEW_PLACES):
                self._levels.append((to_node(bounds, int32, device), longest))
                return
            width = min(max(-(-total // count), 8), longest - 1)
            pieces = -(-lengths // width)
            firsts = np.append(0, np.cumsum(pieces))
            within = np.arange(firsts[-1]) - np.repeat(firsts[:-1], pieces)
            cuts = np.append(np.repeat(bounds[:-1], pieces) + within * width, total)
            self._levels.append((to_node(cuts, int32, device), width))
            bounds = firsts

    def sums(self, terms: Node, level: int = 0) -> Node:
        """Of the elements of a vector, or of the rows of a matrix."""
        for bounds, width in self._levels[level:]:
            terms = _run_sums(bounds, terms, width)
        return terms

    def product(self, values: Node, columns: Node, x: Node) -> Node:
        """The sums of `values[k] * x[columns[k]]`, for an `x` of the values' dtype."""
        bounds, width = self._levels[0]
        return self.sums(_sparse_product(bounds, values, columns, x, width), 1)
