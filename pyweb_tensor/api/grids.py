"""Grids of coordinates, and tensors that are built with square brackets."""

import math
from collections.abc import Callable
from functools import reduce
from itertools import compress
from typing import Any

from pyweb_tensor.api.creation import arange
from pyweb_tensor.api.joining import concatenate, stack
from pyweb_tensor.api.manipulation import broadcast_to, reshape
from pyweb_tensor.api.ranges import linspace
from pyweb_tensor.core.dtypes import bool_, defaults, optional_dtype
from pyweb_tensor.core.promotion import promote_all, promote_weak
from pyweb_tensor.core.shapes import as_shape
from pyweb_tensor.graph import ranges, views
from pyweb_tensor.graph.elementwise import cast
from pyweb_tensor.handle.base import node
from pyweb_tensor.handle.device import backend_for
from pyweb_tensor.handle.pairing import together
from pyweb_tensor.handle.tensor import Tensor, as_tensor, wrap

__all__ = ["c_", "fromfunction", "indices", "meshgrid", "mgrid", "ogrid", "r_"]


def meshgrid(
    *arrays: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Tensor, ...]:
    """For each vector, its coordinate at every point of the grid that the vectors span.

    With `indexing="xy"` the first vector runs along axis 1, and with `"ij"` along axis 0. With
    `sparse`, the other axes have size 1. Without `copy`, the results are views.
    """
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing has to be 'xy' or 'ij', got {indexing!r}")
    vectors = [as_tensor(x) for x in arrays]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grids = [
        reshape(x, [x.size if at == axis else 1 for at in range(len(axes))])
        for x, axis in zip(vectors, axes, strict=True)
    ]
    if not sparse:
        grids = [broadcast_to(x, [vectors[axis].size for axis in axes]) for x in grids]
    # A copy is the same node under a new owner, so a full grid takes no memory until it is written.
    return tuple(wrap(node(x)) if copy else x for x in grids)


def indices(dimensions: Any, dtype: Any = None, sparse: bool = False) -> Any:
    """Each element's position along each axis: stacked, or with `sparse` as a tuple."""
    shape, target = as_shape("indices", dimensions), optional_dtype(dtype) or defaults.integer
    vectors = [wrap(cast(ranges.coordinate((n,), 0, backend_for(None)), target)) for n in shape]
    grids = meshgrid(*vectors, sparse=sparse, indexing="ij")
    if sparse:
        return grids
    return stack(grids) if grids else arange(0, dtype=target)


def fromfunction(
    function: Callable[..., Any], shape: Any, *, dtype: Any = None, **kwargs: Any
) -> Any:
    """`function` of a tensor of coordinates for each axis. They are float32 by default."""
    vectors = indices(shape, optional_dtype(dtype) or defaults.real, sparse=True)
    return function(*meshgrid(*vectors, indexing="ij"), **kwargs)


def _expanded(item: slice, dtype: Any = None) -> Tensor:
    """A slice as a range. An imaginary step is a number of points, with the stop included."""
    start, step = 0 if item.start is None else item.start, 1 if item.step is None else item.step
    if isinstance(step, complex):
        return linspace(start, item.stop, math.trunc(abs(step)), dtype=dtype)
    return arange(start, item.stop, step, dtype)


class Grid:
    """`mgrid[0:4, 0:1:5j]` stacks the coordinates of a grid, and `ogrid` gives a sparse tuple.

    An imaginary step is a number of points, with the stop included.
    """

    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        if isinstance(key, slice):
            return _expanded(key)
        dtype = promote_all(*(_expanded(item).dtype for item in key))
        vectors = [_expanded(item, dtype) for item in key]
        grids = meshgrid(*vectors, sparse=self._sparse, indexing="ij")
        return grids if self._sparse else stack(grids)


class Joiner:
    """`r_[a, 0, 1:4]` joins tensors, numbers and ranges along the first axis.

    `c_` joins along the last, with vectors as columns. A first item such as `"1,2,0"` sets the
    axis, the least number of axes, and where the axes of an item that has fewer go.
    """

    def __init__(self, *settings: int) -> None:
        self._settings = settings

    def __getitem__(self, key: Any) -> Tensor:
        items = list(key) if isinstance(key, tuple) else [key]
        given = tuple(map(int, items.pop(0).split(","))) if items and type(items[0]) is str else ()
        axis, rank, place = given + self._settings[len(given) :]
        items = [_expanded(item) if isinstance(item, slice) else item for item in items]
        weak = [isinstance(item, (int, float, complex)) for item in items]
        parts = together(items)
        strong = [part for part, is_weak in zip(parts, weak, strict=True) if not is_weak]
        dtype = promote_all(bool_, *(part.dtype for part in strong or parts))
        dtype = reduce(promote_weak, compress(items, weak), dtype)
        joined = []
        for item, part, is_weak in zip(items, parts, weak, strict=True):
            missing = max(rank - len(part.shape), 0)
            before = place % (missing + 1)
            shape = (1,) * before + part.shape + (1,) * (missing - before)
            joined.append(wrap(views.reshape(cast(item if is_weak else part, dtype), shape)))
        return concatenate(joined, axis) if joined else arange(0.0)


mgrid = Grid(sparse=False)
ogrid = Grid(sparse=True)
r_ = Joiner(0, 1, -1)
c_ = Joiner(-1, 2, 0)
