"""Rearranging a tensor's axes. The results are views, so writes go through them."""

from collections.abc import Sequence
from math import prod
from operator import index
from typing import Any, overload

import numpy as np
from numpy.lib.stride_tricks import as_strided

from pyweb_tensor._src.api.creation import asarray
from pyweb_tensor._src.graph import shapes
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions import views
from pyweb_tensor._src.graph.view import View, dense
from pyweb_tensor._src.tensor.exporting import is_shared
from pyweb_tensor._src.tensor.handle import (
    Handle,
    Part,
    ReadOnly,
    layout_of,
    node_of,
    owner_of,
    root_of,
)
from pyweb_tensor._src.tensor.reinterpreting import Reinterpreted
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor
from pyweb_tensor._src.tensor.typing import ArrayLike, Axes, ShapeLike
from pyweb_tensor._src.tensor.virtual_views import Picked, read_only


def shape(a: ArrayLike) -> shapes.Shape:
    """The size of each axis."""
    return as_tensor(a).shape


def ndim(a: ArrayLike) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: ArrayLike, axis: Axes = None) -> int:
    """The number of elements, in all or along the given axes."""
    sizes = shape(a)
    return prod(sizes[at] for at in shapes.as_axes("size", axis, sizes))


def reshape(
    a: ArrayLike, /, shape: ShapeLike, order: str = "C", *, copy: bool | None = None
) -> Tensor:
    """The same elements in a new shape, where one size may be -1. A view, if strides allow.

    With `order="F"` the first axis changes fastest. `copy=True` always copies, and `copy=False`
    raises instead of copying.
    """
    x = as_tensor(asarray(a, copy=False) if copy is False else a)
    new = shapes.resolve_reshape(x.shape, shape)
    if order != "C" and _is_by_column("reshape", x, order):
        return transpose(reshape(transpose(x), new[::-1], copy=copy))
    view = None if copy else layout_of(x).reshape(new)
    if view:
        return x._viewed(view)
    if copy is False:
        raise ValueError(f"reshape: turning this view into {new} takes a copy, but copy=False")
    return x._wrap(views.copy(node_of(x)))._viewed(dense(new))


def ravel(a: ArrayLike, order: str = "C") -> Tensor:
    """The elements along one axis: a view if they are consecutive, or else a copy."""
    x = as_tensor(a)
    if order == "K":
        strides = layout_of(x).strides
        x = _permuted(x, sorted(range(x.ndim), key=lambda axis: -abs(strides[axis])))
    elif _is_by_column("ravel", x, order):
        x = transpose(x)
    return reshape(x, x.size, copy=None if layout_of(x).is_dense else True)


def _is_by_column(name: str, x: Tensor, order: str | None) -> bool:
    if order == "A":
        return not layout_of(x).is_dense and layout_of(transpose(x)).is_dense
    if order not in ("C", "F", None):
        raise ValueError(f"{name}: order has to be 'C', 'F' or 'A', got {order!r}")
    return order == "F"


def _permuted(x: Tensor, order: Sequence[int]) -> Tensor:
    return x._viewed(layout_of(x).permute(order))


def transpose(a: ArrayLike, axes: Sequence[int] | None = None) -> Tensor:
    """A view with the axes in the given order, or reversed."""
    return as_tensor(a).transpose(axes)


permute_dims = transpose


def matrix_transpose(x: ArrayLike, /) -> Tensor:
    """A view with the last two axes swapped."""
    return as_tensor(x).mT


def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Tensor:
    """A view with two axes swapped."""
    x = as_tensor(a)
    first, second = (
        shapes.as_axis("swapaxes", axis1, x.shape),
        shapes.as_axis("swapaxes", axis2, x.shape),
    )
    order = list(range(x.ndim))
    order[first], order[second] = second, first
    return _permuted(x, order)


def moveaxis(a: ArrayLike, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """A view with some axes in new positions, and the others in their old order."""
    x = as_tensor(a)
    old, new = (
        shapes.as_axes("moveaxis", source, x.shape),
        shapes.as_axes("moveaxis", destination, x.shape),
    )
    if len(old) != len(new):
        raise ShapeError(f"moveaxis: cannot pair axes {source} with positions {destination}")
    moved = dict(zip(new, old, strict=True))
    others = (axis for axis in range(x.ndim) if axis not in old)
    return _permuted(x, [moved[at] if at in moved else next(others) for at in range(x.ndim)])


def rollaxis(a: ArrayLike, axis: int, start: int = 0) -> Tensor:
    """A view with an axis moved to just before the axis that is now at `start`."""
    x = as_tensor(a)
    axis = shapes.as_axis("rollaxis", axis, x.shape)
    before = start if start == x.ndim else shapes.as_axis("rollaxis", start, x.shape)
    return moveaxis(x, axis, before - (axis < before))


def squeeze(a: ArrayLike, /, axis: Axes = None) -> Tensor:
    """A view without the given axes, which have to be of size 1; or without all such axes."""
    x = as_tensor(a)
    dropped = shapes.as_axes("squeeze", axis, x.shape)
    if axis is not None and any(x.shape[at] != 1 for at in dropped):
        raise ShapeError(f"squeeze: axis {axis} of shape {x.shape} is not of size 1")
    return _permuted(x, [at for at, n in enumerate(x.shape) if n != 1 or at not in dropped])


def expand_dims(a: ArrayLike, /, axis: int | Sequence[int] = 0) -> Tensor:
    """A view with new axes of size 1, at the given positions of the result."""
    x, added = as_tensor(a), shapes.as_ints("expand_dims", axis)
    sizes = list(x.shape)
    for at in sorted(shapes.as_axes("expand_dims", added, x.shape + (1,) * len(added))):
        sizes.insert(at, 1)
    return reshape(x, sizes)


@overload
def atleast_1d(array: ArrayLike, /) -> Tensor: ...
@overload
def atleast_1d(
    first: ArrayLike, second: ArrayLike, /, *others: ArrayLike
) -> tuple[Tensor, ...]: ...
def atleast_1d(*arrays: ArrayLike) -> Any:
    """Each tensor with at least one axis. One argument gives a tensor, and several a tuple."""
    return _one_or_all([with_rank(x, 1) for x in arrays])


@overload
def atleast_2d(array: ArrayLike, /) -> Tensor: ...
@overload
def atleast_2d(
    first: ArrayLike, second: ArrayLike, /, *others: ArrayLike
) -> tuple[Tensor, ...]: ...
def atleast_2d(*arrays: ArrayLike) -> Any:
    """Each tensor with at least two axes: a vector becomes a row."""
    return _one_or_all([with_rank(x, 2) for x in arrays])


@overload
def atleast_3d(array: ArrayLike, /) -> Tensor: ...
@overload
def atleast_3d(
    first: ArrayLike, second: ArrayLike, /, *others: ArrayLike
) -> tuple[Tensor, ...]: ...
def atleast_3d(*arrays: ArrayLike) -> Any:
    """Each tensor with at least three axes: as from `atleast_2d`, with a new last axis."""
    matrices = [with_rank(x, 2) for x in arrays]
    return _one_or_all([x[..., None] if x.ndim == 2 else x for x in matrices])


def with_rank(a: Any, rank: int) -> Tensor:
    """The tensor with axes of size 1 in front, if it has fewer than `rank`."""
    x = as_tensor(a)
    return x if x.ndim >= rank else x[(None,) * (rank - x.ndim)]


def _one_or_all(tensors: list[Tensor]) -> Any:
    return tensors[0] if len(tensors) == 1 else tuple(tensors)


def flip(m: ArrayLike, /, axis: Axes = None) -> Tensor:
    """A view with the elements reversed along the given axes, or all."""
    x = as_tensor(m)
    sizes, strides, offset = layout_of(x)
    steps = list(strides)
    for at in shapes.as_axes("flip", axis, sizes):
        offset += (sizes[at] - 1) * strides[at]
        steps[at] = -strides[at]
    return x._viewed(View(sizes, tuple(steps), offset))


def flipud(m: ArrayLike) -> Tensor:
    """A view with the rows in reverse order."""
    return flip(m, 0)


def fliplr(m: ArrayLike) -> Tensor:
    """A view with the columns in reverse order."""
    return flip(m, 1)


def rot90(m: ArrayLike, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    """A view turned by `k` right angles, from the first of `axes` towards the second."""
    x, turns = as_tensor(m), index(k) % 4
    first, second = _plane("rot90", axes, x.shape)
    flipped = flip(x, ((), (second,), (first, second), (first,))[turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


def _plane(name: str, axes: Sequence[int], sizes: shapes.Shape) -> shapes.Shape:
    if len(axes) != 2 or len(sizes) < 2:
        raise ShapeError(f"{name}: needs two axes, but got axes {axes} of shape {sizes}")
    return shapes.as_axes(name, axes, sizes)


def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A view of the diagonal `offset` places above the main one, as the last axis."""
    x, offset = as_tensor(a), index(offset)
    down, across = plane = _plane("diagonal", (axis1, axis2), x.shape)
    layout = layout_of(x)
    rest = layout.permute([axis for axis in range(x.ndim) if axis not in plane])
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(x.shape[down] - row, x.shape[across] - column), 0)
    step = layout.strides[down] + layout.strides[across]
    start = layout.offset + row * layout.strides[down] + column * layout.strides[across]
    return x._viewed(View((*rest.shape, length), (*rest.strides, step), start))


def broadcast_shapes(*args: ShapeLike) -> shapes.Shape:
    """The shape that tensors of these shapes broadcast to."""
    sizes = [shapes.as_shape("broadcast_shapes", given) for given in args]
    return shapes.broadcast_shapes("broadcast_shapes", *sizes) if sizes else ()


def broadcast_to(array: ArrayLike, /, shape: ShapeLike) -> Tensor:
    """A read-only view that repeats the elements to fill `shape`."""
    x, new = as_tensor(array), shapes.as_shape("broadcast_to", shape)
    if shapes.broadcast_shapes("broadcast_to", x.shape, new) != new:
        raise ShapeError(f"broadcast_to: shape {x.shape} does not broadcast to {new}")
    return read_only(x, layout_of(x).broadcast(new))


def broadcast_arrays(*arrays: ArrayLike) -> tuple[Tensor, ...]:
    """The tensors in their common shape. Those that have to grow become read-only views."""
    tensors = [as_tensor(x) for x in arrays]
    common = broadcast_shapes(*(x.shape for x in tensors))
    return tuple(x if x.shape == common else broadcast_to(x, common) for x in tensors)


# Whether two tensors are views of the same elements.


def _part(x: Handle) -> tuple[int, int]:
    """Which halves of each element of its owner `x` covers: the first, and how many."""
    found = owner_of(x)
    found = found.owner if isinstance(found, ReadOnly) else found
    return (0 if found.is_real else 1, 1) if isinstance(found, Part) else (0, 2)


def _proxy(x: Handle, origin: Array) -> Array:
    """An array with one byte for each half of each element that `x` covers in its owner."""
    if isinstance(owner_of(x), (Picked, Reinterpreted)):  # It may be anywhere in its owner.
        x = root_of(x)
    (shape, strides, offset), (first, count) = layout_of(x), _part(x)
    start = as_strided(origin, (2,), (2 * offset + first,))[1:]
    return as_strided(start, (*shape, count), (*(2 * stride for stride in strides), 1))


def _proxies(a: Any, b: Any) -> list[Array]:
    """Arrays that overlap as the arguments do. Their elements are not there to be read."""
    tensors = [x for x in (a, b) if isinstance(x, Handle)]
    if not tensors:
        return [a, b]
    other = b if tensors[0] is a else a
    if isinstance(other, np.ndarray) and len(tensors) == 1 and is_shared(tensors[0], other):
        return [other, other]
    if len(tensors) == 1 or root_of(a) is not root_of(b):
        return [np.empty(0), np.empty(0)]
    origin = np.empty(1, np.uint8)
    return [_proxy(x, origin) for x in tensors]


def shares_memory(a: Any, b: Any, /) -> bool:
    """Whether the two have an element in common, so that a write to one can change the other.

    A view whose position is a tensor on the device counts as all of its base.
    """
    first, second = _proxies(a, b)
    return np.shares_memory(first, second)


def may_share_memory(a: Any, b: Any, /) -> bool:
    """`shares_memory`, judged only by the lowest and the highest element of each."""
    first, second = _proxies(a, b)
    return np.may_share_memory(first, second)
