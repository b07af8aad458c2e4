"""Sums, means and maxima of bags of embeddings."""

import math
from typing import Any

from pyweb_tensor._src.graph.dtypes import int32, working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.elementwise import clip
from pyweb_tensor._src.graph.functions.gather import take_along_axis, take_unchecked, within
from pyweb_tensor._src.graph.functions.reductions import guard, max_, min_, sum_
from pyweb_tensor._src.graph.functions.scans import scan, span
from pyweb_tensor._src.graph.functions.scatter import accumulate_at
from pyweb_tensor._src.graph.functions.views import flattened, reshape, untracked
from pyweb_tensor._src.graph.node import Node, cast, constant, regardless_of, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.nn.functional._layers import embedding, padding_row
from pyweb_tensor.nn.functional._operands import floats, like

NAME = "embedding_bag"
_REDUCTIONS = {ops.ADD: sum_, ops.MAXIMUM: max_, ops.MINIMUM: min_}


class Bags:
    """Which bag each index is in: that of its row, or else the one that `offsets` start."""

    def __init__(self, indices: Node, offsets: Any, has_end: bool) -> None:
        starts = None if offsets is None else node(offsets)
        if len(indices.shape) != (1 if starts else 2) or (starts and len(starts.shape) != 1):
            raise ShapeError(
                f"{NAME}: got indices {indices.shape} and offsets {starts and starts.shape}; "
                "expected a matrix and no offsets, or two vectors"
            )
        self._length = None if starts else indices.shape[1]
        if not starts:
            self.count = indices.shape[0]
            self.of_index = iota((indices.size,)).apply(ops.FLOOR_DIVIDE, self._length or 1)
            return
        self.count = max(starts.size - has_end, 0)
        starts = cast(within(f"{NAME}: offsets", starts, indices.size + 1), int32)
        if starts.size:
            error = ValueError(f"{NAME}: offsets have to start at 0, and cannot decrease")
            faults = (starts < scan(ops.MAXIMUM, starts, 0)) | (span(starts, 0, 0, 1) > 0)
            starts = guard(starts, faults, lambda _: error)
        opened = accumulate_at(ops.ADD, constant(0, int32, indices.shape), starts, starts.like(1))
        self.of_index = scan(ops.ADD, opened, 0) - 1

    def combined(self, op: ops.Elementwise, rows: Node, start: float) -> Node:
        """Each bag's rows as one, or `start` if it has none."""
        width = rows.shape[1]
        if self._length:
            return _REDUCTIONS[op](reshape(rows, (self.count, self._length, width)), 1, False)
        empty = constant(start, rows.dtype, (self.count, width), rows.device)
        return accumulate_at(op, empty, self.of_index, rows, (width,))


def _maxima(bags: Bags, rows: Node, is_counted: Node) -> Node:
    """Taken from the first row that has each, so that this one gets all the gradient."""
    values, nowhere = untracked(rows), rows.shape[0]
    best = bags.combined(ops.MAXIMUM, where(is_counted, values, -math.inf), -math.inf)
    wins = values.equals(take_unchecked(best, clip(bags.of_index, 0, bags.count - 1), 0))
    wins = is_counted & (wins | values.apply(ops.ISNAN))
    first = bags.combined(ops.MINIMUM, where(wins, iota((nowhere, 1)), nowhere), nowhere)
    return where(first < nowhere, take_along_axis(rows, clip(first, 0, nowhere - 1), 0), 0)


def embedding_bag(
    input: ArrayLike,
    weight: ArrayLike,
    offsets: ArrayLike | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: ArrayLike | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The `"mean"`, `"sum"` or `"max"` of the `embedding` of each bag of indices.

    A bag is a row of a matrix of indices, or the part of a vector from one of `offsets` to the
    next. `padding_idx` counts as no index, and an empty bag gives zeros. `per_sample_weights`
    scale the terms of a sum.
    """
    table, scales = floats(NAME, weight, per_sample_weights)
    indices = node(input)
    if mode not in ("mean", "sum", "max") or (scales and mode != "sum"):
        raise ValueError(
            f"{NAME}: mode has to be 'mean', 'sum' or 'max', and 'sum' for per_sample_weights; "
            f"got {mode!r}"
        )
    if scales and scales.shape != indices.shape:
        raise ShapeError(f"{NAME}: per_sample_weights {scales.shape} have to be {indices.shape}")
    bags, indices = Bags(indices, offsets, bool(include_last_offset)), flattened(indices)
    options = padding_idx, max_norm, norm_type, scale_grad_by_freq
    rows = cast(node(embedding(like(input, indices), weight, *options)), working(table.dtype))
    if not (rows.size and bags.count):
        zeros = constant(0, table.dtype, (bags.count, table.shape[1]), table.device)
        return like(input, regardless_of(zeros, rows, *filter(None, [scales])))
    skipped = padding_row(padding_idx, table.shape[0])
    is_counted = ~reshape(cast(indices, int32), (indices.size, 1)).equals(
        -1 if skipped is None else skipped
    )
    if mode == "max":
        return like(input, cast(_maxima(bags, rows, is_counted), table.dtype))
    rows = rows * reshape(scales, is_counted.shape) if scales else rows
    result = bags.combined(ops.ADD, where(is_counted, rows, 0), 0)
    if mode == "mean":
        counts = bags.combined(ops.ADD, cast(is_counted, int32), 0)
        result /= cast(clip(counts, 1, None), result.dtype)
    return like(input, cast(result, table.dtype))
