"""Statistics of labelled regions."""

from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import int32
from pyweb_tensor._src.graph.functions.elementwise import compare
from pyweb_tensor._src.graph.functions.gather import gather
from pyweb_tensor._src.graph.functions.scatter import accumulate_at
from pyweb_tensor._src.graph.functions.sorting import search, sort
from pyweb_tensor._src.graph.functions.views import broadcast_to, flattened, untracked
from pyweb_tensor._src.graph.node import Composite, Node, apply, binary, constant, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import wrap
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.scipy.ndimage._arguments import can_be_read, places, real_input


class _Region:
    """The one region that is asked for without a list of labels."""

    def __init__(self, mask: pw.Tensor | None) -> None:
        self._mask = mask

    def total(self, x: pw.Tensor, factors: pw.Tensor | None = None) -> pw.Tensor:
        x = x if factors is None else x * factors.astype(pw.float64)
        return x.sum() if self._mask is None else pw.where(self._mask, x, x.dtype.type(0)).sum()

    def extreme(self, x: pw.Tensor, pick: Any) -> pw.Tensor:
        found: pw.Tensor = pick.reduce(x if self._mask is None else x[self._mask], axis=None)
        return found

    def at_elements(self, values: pw.Tensor) -> pw.Tensor:
        return values

    def as_asked(self, values: pw.Tensor) -> pw.Tensor:
        return values


def _bins(labels: Node, index: Node, _: None) -> Node:
    """Where each label first is in the sorted list, or the list's length if it is not there."""
    if not index.size:
        return constant(0, int32, labels.shape)
    listed = sort(flattened(index))
    at = search(listed, labels, "left")
    nearest = gather(listed, binary(ops.MINIMUM, at, index.size - 1))
    return where(compare(ops.EQUAL, nearest, labels), at, index.size)


BINS = Composite("bins of labels", _bins)


class _Regions:
    """A list of labels. Each has a bin, and one more bin takes the elements of no listed label."""

    def __init__(self, labels: pw.Tensor, index: pw.Tensor) -> None:
        listed, self._count = untracked(node(index)), index.size + 1
        self._bins, self._asked = [
            apply(BINS, (x, listed), x.shape, int32) for x in (untracked(node(labels)), listed)
        ]

    def _combined(self, op: Elementwise, start: Node, x: pw.Tensor) -> pw.Tensor:
        return wrap(accumulate_at(op, broadcast_to(start, (self._count,)), self._bins, node(x)))

    def total(self, x: pw.Tensor, factors: pw.Tensor | None = None) -> pw.Tensor:
        if x.dtype.kind == "c":
            raise TypeError(f"cannot add up {x.dtype} by label; take .real or abs() first")
        dtype = pw.float64
        if x.dtype.itemsize <= 4:  # These sums take atomics, and those of float64 a sort.
            dtype = pw.float32 if x.dtype.kind == "f" else pw.int64
        terms = x.astype(dtype) if factors is None else x.astype(dtype) * factors.astype(dtype)
        totals = self._combined(ops.ADD, constant(0, dtype), terms)
        return totals.astype(pw.float64)

    def extreme(self, x: pw.Tensor, pick: Any) -> pw.Tensor:
        if not x.size:
            return pw.zeros(self._count, x.dtype, device=x.device)
        start = (pw.fmax if pick is pw.minimum else pw.fmin).reduce(x, axis=None).detach()
        op = ops.MINIMUM if pick is pw.minimum else ops.MAXIMUM
        is_found = self.total(pw.ones_like(x, pw.bool)) > 0
        return pw.where(is_found, self._combined(op, node(start), x), x.dtype.type(0))

    def at_elements(self, values: pw.Tensor) -> pw.Tensor:
        return wrap(gather(node(values), self._bins))

    def as_asked(self, values: pw.Tensor) -> pw.Tensor:
        return wrap(gather(node(values), self._asked))


def _regions(input: Any, labels: Any, index: Any) -> tuple[pw.Tensor, _Region | _Regions]:
    x = wrap(node(input))
    if labels is None:
        return x, _Region(None)
    labels = wrap(node(labels))
    if labels.shape != x.shape:
        x, labels = pw.broadcast_arrays(x, labels)
    if index is None:
        return x, _Region(labels > 0)
    if np.isscalar(index):
        return x, _Region(labels == index)
    return x, _Regions(labels, wrap(node(index)))


def _mean(x: pw.Tensor, regions: _Region | _Regions) -> pw.Tensor:
    return regions.total(x) / regions.total(pw.ones_like(x, pw.bool)).astype(pw.float64)


def sum_labels(
    input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None
) -> Any:
    """The sum over each region that `index` lists. Without one, over all that have a label."""
    x, regions = _regions(input, labels, index)
    return regions.as_asked(regions.total(x))


def mean(input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None) -> Any:
    """The mean of each region."""
    x, regions = _regions(input, labels, index)
    return regions.as_asked(_mean(x, regions))


def variance(
    input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None
) -> Any:
    """The variance of each region."""
    x, regions = _regions(input, labels, index)
    deviations = x - regions.at_elements(_mean(x, regions))
    return regions.as_asked(_mean(deviations * deviations.conj(), regions))


def standard_deviation(
    input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None
) -> Any:
    """The standard deviation of each region."""
    return pw.sqrt(variance(input, labels, index))


def minimum(
    input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None
) -> Any:
    """The least element of each region."""
    x, regions = _regions(input, labels, index)
    return regions.as_asked(regions.extreme(x, pw.minimum))


def maximum(
    input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None
) -> Any:
    """The greatest element of each region."""
    x, regions = _regions(input, labels, index)
    return regions.as_asked(regions.extreme(x, pw.maximum))


def center_of_mass(
    input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None
) -> Any:
    """The coordinates of the centre of each region, weighted by the input: a tuple for each."""
    x, regions = _regions(input, labels, index)
    mass = regions.total(x)
    grid = places(x.shape, pw.int32)
    centres = pw.stack([regions.as_asked(regions.total(x, at) / mass) for at in grid], -1)
    found = centres.numpy() if can_be_read(centres) else centres
    return tuple(found) if found.ndim == 1 else [*map(tuple, found)]


def find_objects(input: ArrayLike, max_label: int = 0) -> list[tuple[slice, ...] | None]:
    """For each label from 1, the slices of the least box around it, or None if it is missing."""
    labels = wrap(real_input(input))
    count = int(max_label if max_label > 0 else labels.max().item())
    if labels.dtype.kind == "f":
        raise TypeError(f"find_objects: the labels are {labels.dtype}; convert them to integers")
    regions = _Regions(labels, pw.arange(1, count + 1, device=labels.device))
    # They count from 1, since a label that is missing has 0 as its extremes.
    grid = [pw.broadcast_to(at + 1, labels.shape) for at in places(labels.shape, pw.int32)]
    ends = [[regions.extreme(at, pick) for pick in (pw.minimum, pw.maximum)] for at in grid]
    if not ends:
        return [() if label == labels.item() else None for label in range(1, count + 1)]
    boxes = pw.moveaxis(pw.asarray(ends)[..., :-1], -1, 0).tolist()
    return [tuple(slice(a - 1, b) for a, b in box) if box[0][0] else None for box in boxes]


sum = sum_labels
