"""Sparse cotangents: summing gradients that are mostly zero, without a full pass for each."""

from collections.abc import Callable
from itertools import pairwise
from math import prod
from typing import NamedTuple

from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.functions.gather import positions
from pyweb_tensor._src.graph.functions.reductions import sum_
from pyweb_tensor._src.graph.functions.scatter import accumulate_at
from pyweb_tensor._src.graph.functions.views import concatenate, flattened, reshape, update, view_of
from pyweb_tensor._src.graph.node import Node, binary, cast, constant
from pyweb_tensor._src.graph.primitives.elementwise import ADD
from pyweb_tensor._src.graph.primitives.movement import EMPTY
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.view import View, dense, is_dense
from pyweb_tensor._src.runtime.backlog import backlog

MAX_PATCHES = 32  # Views that overlap more are summed by position.

MAX_SEPARATE = 4  # More scattered gradients than this are joined, and added at once.

# (total, positions, values, shape). Adds the values to the total, where None stands for zeros.
AddAt = Callable[[Node | None, Node, Node, Shape], Node]


class Patch(NamedTuple):
    """A gradient that is zero outside `view`, which visits no element twice."""

    view: View
    values: Node


class Scattered(NamedTuple):
    """A gradient that is zero except at int32 `positions`, which may repeat."""

    add_at: AddAt
    positions: Node
    values: Node


class SparseSum:
    """A sum whose terms wait until together they are as large as the array.

    Patches that tile it then need no zeros or sums.
    """

    def __init__(self, total: Node | None, shape: Shape, dtype: DType) -> None:
        self._total, self._shape, self._dtype = total, shape, dtype
        self._patches: list[Patch] = []
        self._scattered: dict[AddAt, list[Scattered]] = {}
        self._missing = 0 if total else prod(shape)  # Until the patches are added.
        self._room = prod(shape)  # Until the scattered terms are.

    def add(self, term: list[Patch] | Scattered) -> None:
        if isinstance(term, Scattered):
            self._scattered.setdefault(term.add_at, []).append(term)
            self._room -= term.values.size
        else:
            self._patches += term
            self._missing -= sum(prod(patch.view.shape) for patch in term)

    def add_dense(self, term: Node) -> None:
        self._total = binary(ADD, self._total, term) if self._total else term
        self._missing = 0

    def catch_up(self) -> None:
        """Add the terms that have waited long enough. This may flush."""
        if self._room <= 0 or (self._patches and self._missing <= 0):
            self.total()
        elif self._total:
            self._settle()

    def total(self) -> Node:
        is_tiled = not self._total and not self._missing and _tile(self._patches, self._shape)
        self._patches.reverse()
        while self._patches:
            self._add_patch(self._patches.pop(), is_tiled)
            self._settle()
        while self._scattered:
            self._add_scattered(self._scattered.popitem()[1])
            self._settle()
        self._missing, self._room = 0, prod(self._shape)
        assert self._total
        return self._total

    def _add_patch(self, patch: Patch, is_tiled: bool) -> None:
        view, values = patch
        if self._total and not is_tiled:
            values = binary(ADD, view_of(self._total, view), cast(values, self._dtype))
        self._total = update(self._total or self._blank(is_tiled, values), view, values)

    def _add_scattered(self, terms: list[Scattered]) -> None:
        if len(terms) > MAX_SEPARATE:
            positions = concatenate("backward", [flattened(term.positions) for term in terms], 0)
            values = concatenate("backward", [flattened(term.values) for term in terms], 0)
            terms = [Scattered(terms[0].add_at, positions, values)]
        for add_at, positions, values in terms:
            self._total = add_at(self._total, positions, cast(values, self._dtype), self._shape)

    def _settle(self) -> None:
        assert self._total
        if self._total.depth > backlog.max_depth:
            backlog.settle(self._total)

    def _blank(self, is_tiled: bool, values: Node) -> Node:
        if is_tiled:
            return Node(EMPTY, (), self._shape, self._dtype, None, 0)
        return constant(0, self._dtype, self._shape, values.device)


def _tile(patches: list[Patch], shape: Shape) -> bool:
    """Whether they are alike, evenly spaced, and visit each element once."""
    first, *others = views = [patch.view for patch in patches]
    if not others or any(v[:2] != first[:2] or type(v.offset) is not int for v in views):
        return False
    step, *uneven = {b - a for a, b in pairwise(sorted(view.offset for view in views))}
    return not uneven and View((len(views), *first.shape), (step, *first.strides)).covers(
        prod(shape)
    )


# The gradient of reading through strides: adding back through the same strides.


def unview(g: Node, view: View, shape: Shape) -> Node | list[Patch]:
    """The gradient of an array of `shape`, from that of a view of it."""
    if is_dense(view.shape, view.strides) and prod(g.shape) == prod(shape):
        return reshape(g, shape)
    g = reshape(g, view.shape)
    repeated = tuple(a for a, size in enumerate(view.shape) if size > 1 and not view.strides[a])
    if repeated:
        g = sum_(g, repeated, True)
    axes = [axis for axis, size in enumerate(g.shape) if size > 1]
    axes.sort(key=lambda axis: -abs(view.strides[axis]))
    view, own = view.permute(axes), dense(g.shape).permute(axes)
    if view.covers(prod(shape)):
        return reshape(view_of(g, _ascending(own, view)), shape)
    pieces = _without_overlap(view, own)
    if pieces is None:
        zeros = constant(0, g.dtype, shape, g.device)
        return accumulate_at(ADD, zeros, positions(view, []), view_of(g, own))
    return [Patch(place, view_of(g, part)) for place, part in pieces]


def _ascending(own: View, view: View) -> View:
    """`own`, reversed along the axes on which `view` runs backwards."""
    strides, offset = list(own.strides), own.offset
    for axis, stride in enumerate(view.strides):
        if stride < 0:
            offset += strides[axis] * (own.shape[axis] - 1)
            strides[axis] *= -1
    return View(own.shape, tuple(strides), offset)


def _without_overlap(view: View, own: View) -> list[tuple[View, View]] | None:
    """Both views in matching pieces, by going along short axes one position at a time."""
    pieces = [(view, own)]
    while (axis := _overlapping_axis(pieces[0][0])) is not None:
        count = pieces[0][0].shape[axis]
        if len(pieces) * count > MAX_PATCHES:
            return None
        pieces = [(_at(a, axis, i), _at(b, axis, i)) for a, b in pieces for i in range(count)]
    return pieces


def _overlapping_axis(view: View) -> int | None:
    reach = 0
    for axis in reversed(range(len(view.shape))):
        if abs(view.strides[axis]) <= reach:
            return axis if view.shape[axis] < view.shape[axis + 1] else axis + 1
        reach += abs(view.strides[axis]) * (view.shape[axis] - 1)
    return None


def _at(view: View, axis: int, position: int) -> View:
    rest = view.permute([other for other in range(len(view.shape)) if other != axis])
    return rest._replace(offset=view.offset + position * view.strides[axis])
