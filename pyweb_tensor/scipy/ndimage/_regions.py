"""Connected regions, and distances to the nearest zero."""

from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import INT_RANGE
from pyweb_tensor._src.graph.functions.ranges import coordinate
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.functions.views import with_rank
from pyweb_tensor._src.graph.node import Composite, Node, apply, cast, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.view import dense
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import wrap
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.scipy._names import OnlyInScipy
from pyweb_tensor.scipy.ndimage._arguments import (
    Output,
    PerAxis,
    bound_count,
    can_be_read,
    delivered,
    launch,
    output_dtype,
    parts,
    per_axis,
    real_input,
    unfilled,
)

FAN_OUT = 16  # How many times more points each level of the search for the nearest zero has.


def generate_binary_structure(rank: int, connectivity: int) -> Any:
    """A NumPy array of 3 x ... x 3: the neighbours that differ in up to `connectivity` axes."""
    if rank < 1:
        return np.array(True)
    return np.abs(np.indices((3,) * rank) - 1).sum(0) <= max(connectivity, 1)


# Labels, by union and find. A parent comes before its children, so a root is its region's first
# element. The array is flat, with a margin of background that keeps its rows apart.


def _root(parents: Any, at: Any) -> Any:
    """It shortens the path as it goes, which helps the other threads too."""
    parent = parents[at]
    while parent != at:
        above = parents[parent]
        if above != parent:
            pw.atomic_min(parents, at, above)
        at, parent = parent, above
    return at


def _unite(parents: Any, one: Any, other: Any) -> None:
    a, b = _root(parents, one), _root(parents, other)
    while a != b:
        # Another thread may have given the later root a parent. Then that has to be joined.
        later, b = max(a, b), min(a, b)
        found = pw.atomic_min(parents, later, b)
        a = b if found == later else found


@pw.kernel(workgroup=256, turns=2)
def _join_pairs(parents: Any, ones: Any, others: Any) -> None:
    at = pw.global_id(0)
    _unite(parents, ones[at], others[at])


@pw.kernel(workgroup=256, turns=2)
def _join(parents: Any, steps: Any, has_runs: Any) -> None:
    at = pw.global_id(0)
    if parents[at] < 0:
        return
    for step in steps:
        other = at - step
        if other < 0 or parents[other] < 0:
            continue
        if has_runs and other > 0 and parents[at - 1] >= 0 and parents[other - 1] >= 0:
            continue  # The elements before these two join the same runs.
        _unite(parents, at, other)


@pw.kernel(workgroup=256, turns=2)
def _look_up(found: Any, parents: Any, table: Any) -> None:
    at = pw.global_id(0)
    found[at] = table[_root(parents, at)] if parents[at] >= 0 else 0


@pw.kernel(workgroup=256, turns=2)
def _mark(marks: Any, parents: Any, seeds: Any) -> None:
    at = pw.global_id(0)
    if seeds[at] and parents[at] >= 0:
        marks[_root(parents, at)] = 1


class _Forest:
    """The connected parts of a mask that one binding holds."""

    def __init__(self, mask: pw.Tensor, structure: Any) -> None:
        self._shape = mask.shape
        self._padded_shape = tuple(size + 1 for size in mask.shape)
        is_set = self._flat(mask)
        steps = (1 - np.argwhere(structure)) @ dense(self._padded_shape).strides
        has_runs = 1 in steps
        self._index = starts = pw.arange(is_set.size, dtype=pw.int32, device=mask.device)
        if has_runs:  # Each element starts as a child of the first of its run.
            starts = pw.maximum.accumulate(pw.where(is_set, 0, starts + 1))
        self._parents = pw.where(is_set, starts, -1)
        if others := tuple(step for step in steps.tolist() if step > has_runs):
            launch(_join, self._parents, others, has_runs, grid=is_set.size)

    def _flat(self, x: pw.Tensor) -> pw.Tensor:
        return pw.pad(x, (0, 1)).ravel()

    def _spread(self, table: pw.Tensor) -> pw.Tensor:
        """Each element's value is that of its root, and that of the background 0."""
        found = unfilled(table.shape, pw.int32)
        launch(_look_up, found, self._parents, table, grid=found.size)
        return found.reshape(self._padded_shape)[tuple(map(slice, self._shape))]

    def numbered(self) -> tuple[pw.Tensor, pw.Tensor]:
        numbers = pw.cumsum(self._parents == self._index, dtype=pw.int32)
        return self._spread(numbers), numbers[-1]

    def touching(self, seeds: pw.Tensor) -> pw.Tensor:
        marks = pw.zeros_like(self._parents)
        launch(_mark, marks, self._parents, self._flat(seeds), grid=marks.size)
        return self._spread(marks) != 0


def _slab_count(mask: pw.Tensor) -> int:
    return bound_count(node(mask), prod([size + 1 for size in mask.shape]), pw.int32.itemsize)


def numbered(mask: pw.Tensor, structure: Any) -> tuple[pw.Tensor, pw.Tensor]:
    """The labels under a symmetric structure of 3 x ... x 3, and how many there are."""
    if (count := _slab_count(mask)) == 1:
        return _Forest(mask, structure).numbered()
    if len(mask) == 1:
        labels, total = numbered(mask[0], structure[1])
        return labels[None], total
    # Each slab is labelled alone, with numbers that go on from the last one's. Then the numbers
    # that meet across a seam are joined. The least of each set is that of its first element.
    slabs, total = [], pw.zeros((), pw.int32, device=mask.device)
    for at in parts(len(mask), count):
        labels, found = numbered(mask[at.start : at.stop], structure)
        slabs.append(pw.where(labels > 0, labels + total, 0))
        total = total + found
    if not can_be_read(total) or bound_count(node(mask), int(total) + 1, pw.int32.itemsize) > 1:
        raise OnlyInScipy(f"the regions of {mask.shape} exceed one binding; label it in parts")
    own = pw.arange(int(total) + 1, dtype=pw.int32, device=mask.device)
    parents = own.copy()
    for before, after in pairwise(slabs):
        edge = pw.pad(before[-1], 1) if mask.ndim > 1 else before[-1]
        for corner in np.argwhere(structure[0]).tolist():
            other = edge[
                tuple([slice(a, a + n) for a, n in zip(corner, mask.shape[1:], strict=True)])
            ]
            pairs = pw.where((other > 0) & (after[0] > 0), pw.stack([other, after[0]]), 0)
            pairs = pairs.reshape(2, -1)
            for at in parts(other.size, bound_count(node(mask), other.size, pw.int32.itemsize)):
                ends = [end[at.start : at.stop].copy() for end in pairs]
                launch(_join_pairs, parents, *ends, grid=len(at))
    numbers, final = pw.cumsum(parents == own, dtype=pw.int32) - 1, unfilled(own.shape, pw.int32)
    launch(_look_up, final, parents, numbers, grid=final.size)
    return pw.concatenate([final[slab] for slab in slabs]), numbers[-1]


def touching(mask: pw.Tensor, structure: Any, seeds: pw.Tensor) -> pw.Tensor:
    """The regions that have a seed."""
    if _slab_count(mask) == 1:
        return _Forest(mask, structure).touching(seeds)
    labels, total = numbered(mask, structure)
    has_seed = pw.zeros(int(total) + 1, pw.bool, device=mask.device)
    has_seed[pw.where(seeds, labels, 0)] = True
    return has_seed[labels] & mask


def is_connectivity(structure: Any) -> bool:
    return set(structure.shape) <= {3} and bool((structure == np.flip(structure)).all())


def label(input: ArrayLike, structure: ArrayLike | None = None, output: Output = None) -> Any:
    """The connected regions of non-zero elements, numbered from 1, and how many there are.

    If `output` is an array, only their number is returned.
    """
    x = wrap(cast(real_input(input), pw.bool))
    is_given = isinstance(output, (pw.Tensor, np.ndarray))
    if is_given and output.shape != x.shape:
        raise ValueError(f"label: output has shape {output.shape}, and the input has {x.shape}")
    dtype = output_dtype(output, x.shape, pw.int32)
    links = (
        generate_binary_structure(x.ndim, 1) if structure is None else np.asarray(structure) != 0
    )
    if links.ndim != x.ndim:
        raise RuntimeError(f"label: structure has {links.ndim} axes, and the input has {x.ndim}")
    if not is_connectivity(links):
        raise (AssertionError if set(links.shape) == {3} else ValueError)(
            f"label: structure has to be symmetric and 3 long on every axis: {links}"
        )
    if x.ndim and x.size:
        labels, total = numbered(x, links)
    else:
        labels, total = x.astype(pw.int32), x.sum(dtype=pw.int32)
    most = (
        2 ** (pw.finfo(dtype).nmant + 1) if dtype.kind == "f" else INT_RANGE.get(dtype, (0, 1))[1]
    )
    if most < x.size and int(total) > most:
        raise RuntimeError(f"label: {dtype} cannot hold {int(total)} labels; use int32")
    result = delivered(labels.astype(dtype), output)
    count = int(total) if can_be_read(total) else total
    return count if is_given else (result, count)


# The squared distance is a sum over the axes, so the nearest zero is found one axis at a time.


@pw.kernel(workgroup=256, turns=FAN_OUT)
def _search(nearest: Any, least: Any, costs: Any, sizes: Any, spacing: Any) -> None:
    """For every `stride`th `i` of a line, the first `j` with the least `costs[j] + (i - j)²`.

    That never falls as `i` rises, so the results for every `coarse`th bound the search.
    """
    length, inner, stride, coarse = [pw.uint32(size) for size in sizes]
    thread, points = pw.uint32(pw.global_id(0)), (length + stride - 1) // stride
    row = thread // inner
    start, i = row // points * length * inner + thread % inner, row % points * stride
    first, last = pw.uint32(0), length - 1
    if coarse:
        before = i - i % coarse
        if before == i:
            return
        first = nearest[start + before * inner]
        if before + coarse < length:
            last = nearest[start + (before + coarse) * inner]
    # Outwards from `i`, for as long as the distance alone is not too much.
    best = left = right = min(max(i, first), last)
    lowest = costs[start + best * inner] + _squared(i, best, spacing)
    while left > first and _squared(i, left - 1, spacing) <= lowest:
        left -= 1
        if (cost := costs[start + left * inner] + _squared(i, left, spacing)) <= lowest:
            best, lowest = left, cost
    while right < last and _squared(i, right + 1, spacing) < lowest:
        right += 1
        if (cost := costs[start + right * inner] + _squared(i, right, spacing)) < lowest:
            best, lowest = right, cost
    nearest[start + i * inner], least[start + i * inner] = best, lowest


def _squared(i: Any, j: Any, spacing: Any) -> Any:
    return (i - j) * (i - j) if spacing is None else (pw.int32(i - j) * spacing) ** 2


def _nearest_along(costs: pw.Tensor, axis: int, spacing: Any) -> tuple[pw.Tensor, pw.Tensor]:
    """Lines are independent, so those that one binding does not hold are searched in slabs."""
    count = bound_count(node(costs), costs.size, costs.itemsize)
    if count > 1:
        length, across = max(
            [(n, at) for at, n in enumerate(costs.shape) if at != axis] or [(1, 0)]
        )
        if length == 1:
            raise OnlyInScipy(f"a line of {costs.size} elements exceeds one binding; shorten it")
        slabs = [span(node(costs), across, at.start, at.stop) for at in parts(length, count)]
        found = [_nearest_along(wrap(slab).copy(), axis, spacing) for slab in slabs]
        nearest, least = (pw.concatenate(each, across) for each in zip(*found, strict=True))
        return nearest, least
    length, inner = costs.shape[axis], prod(costs.shape[axis + 1 :])
    nearest, least = unfilled(costs.shape, pw.uint32), unfilled(costs.shape, costs.dtype)
    arrays = nearest.ravel(), least.ravel(), costs.ravel()
    strides = [1]
    while strides[0] * FAN_OUT < length:
        strides.insert(0, strides[0] * FAN_OUT)
    for coarse, stride in zip([0, *strides], strides, strict=False):
        threads = costs.size // length * -(-length // stride)
        launch(_search, *arrays, (length, inner, stride, coarse), spacing, grid=threads)
    return nearest, least


def _lengths(costs: Node, arg: tuple[float, ...]) -> Node:
    """If there is no zero at all, SciPy puts one just before the first element."""
    far, *steps = arg
    beyond: Any = 0
    for axis, step in enumerate(steps):
        offset = cast(coordinate(costs.shape, axis) + int(axis == 0), costs.dtype)
        offset = offset * step if costs.dtype.kind == "f" else offset
        beyond += offset * offset
    return cast(where(costs < far, costs, beyond), pw.float64).apply(ops.SQRT)


LENGTHS = Composite("distances", _lengths)
LENGTHS.is_always_wide = True


def _check_target(name: str, given: Any, is_wanted: bool, shape: Any, dtype: pw.DType) -> None:
    if given is not None and not is_wanted:
        raise RuntimeError(f"{name} would not be written to; pass return_{name}=True")
    if given is not None and (given.shape != shape or given.dtype != dtype.dtype):
        raise RuntimeError(f"{name} is {given.dtype} of {given.shape}; give {dtype} of {shape}")


def distance_transform_edt(
    input: ArrayLike,
    sampling: PerAxis = None,
    return_distances: bool = True,
    return_indices: bool = False,
    distances: Any = None,
    indices: Any = None,
) -> Any:
    """The exact Euclidean distance from each element to the nearest zero, and where that is."""
    if not (return_distances or return_indices):
        raise RuntimeError("nothing is asked for; set return_distances or return_indices")
    is_set = wrap(with_rank(cast(node(input), pw.bool), 1))
    shape, ndim = is_set.shape, is_set.ndim
    _check_target("distances", distances, return_distances, shape, pw.float64)
    _check_target("indices", indices, return_indices, (ndim, *shape), pw.int32)
    steps = [*map(float, per_axis("sampling", 1 if sampling is None else sampling, ndim))]
    is_whole = set(steps) == {1} and sum(size * size for size in shape) < 2**31
    # Further than any zero. An infinity would make all the choices on a line without one alike.
    far = sum((size * step) ** 2 for size, step in zip(shape, steps, strict=True))
    far = int(far) if is_whole else far
    costs = is_set.astype(pw.uint32 if is_whole else pw.float64) * far
    zeros: list[pw.Tensor] = []
    for axis, step in enumerate(steps):
        nearest = costs
        if costs.size:
            nearest, costs = _nearest_along(costs, axis, None if is_whole else step)
        if return_indices:
            nearest = nearest.astype(pw.int32)
            zeros = [*[pw.take_along_axis(place, nearest, axis) for place in zeros], nearest]
    results = []
    if return_distances:
        lengths = apply(LENGTHS, (node(costs),), shape, pw.float64, (far, *steps))
        results.append((delivered(lengths, distances), distances))
    if return_indices:
        found = [pw.where(costs < far, at, 0 if axis else -1) for axis, at in enumerate(zeros)]
        results.append((delivered(pw.stack(found), indices), indices))
    new = tuple(result for result, given in results if given is None)
    return new if len(new) == 2 else new[0] if new else None
