"""Repeating, deleting and inserting slices along an axis. Each gives a copy."""

from typing import Any

import numpy as np

from pyweb_tensor.core.dtypes import bool_, int32
from pyweb_tensor.core.errors import DTypeError, ShapeError
from pyweb_tensor.core.live import fixed
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.shapes import as_axis
from pyweb_tensor.core.view import dense
from pyweb_tensor.graph import gather, sorting, views
from pyweb_tensor.graph.creation import check_size, constant, iota
from pyweb_tensor.graph.elementwise import binary, cast, clip, where
from pyweb_tensor.graph.scans import extremes, flatnonzero, scan, span
from pyweb_tensor.graph.scatter import fitted, scatter
from pyweb_tensor.handle.base import node, to_node
from pyweb_tensor.handle.selections import as_indices
from pyweb_tensor.handle.tensor import Tensor, wrap
from pyweb_tensor.ops import elementwise as ops

__all__ = ["delete", "insert", "repeat"]


def _along(name: str, x: Node, axis: int | None) -> tuple[Node, int]:
    if axis is None:
        return views.flattened(x), 0
    return x, as_axis(name, axis, x.shape)


def _resized(x: Node, axis: int, size: int) -> tuple[int, ...]:
    return (*x.shape[:axis], size, *x.shape[axis + 1 :])


def repeat(x: Any, /, repeats: Any, axis: int | None = None) -> Tensor:
    """Each slice along an axis, or each element, repeated: all as often, or each by its own count.

    Blocks to read counts that were computed on the device.
    """
    values = node(x)
    values, axis = _along("repeat", values, axis if values.shape else None)
    counts, length = node(fixed(repeats)), values.shape[axis]
    if counts.dtype.kind not in "biu" and counts.size:
        raise DTypeError(f"repeat: the counts have to be integers, got {counts.dtype}")
    if counts.shape not in ((), (1,), (length,)):
        raise ShapeError(f"repeat: pass one count or {length}, got shape {counts.shape}")
    least, most = map(int, extremes(counts)) if counts.size else (0, 0)
    if least < 0:
        raise ValueError(f"repeat: a count cannot be negative, got {least}")
    itemsize = values.dtype.itemsize
    if least == most:
        shape = _resized(values, axis, length * most)
        check_size(shape, itemsize, values.device)
        spread = views.view_of(values, gather.inserted(dense(values.shape), axis + 1, (most,)))
        return wrap(views.copy(views.reshape(spread, shape)))
    check_size((most,), 1, values.device)
    ends = scan(ops.ADD, cast(counts, int32), 0)
    total = _total(counts, ends)
    check_size(_resized(values, axis, total), itemsize, values.device)
    return wrap(gather.take_unchecked(values, sorting.search(ends, iota((total,)), "right"), axis))


def _total(counts: Node, ends: Node) -> int:
    if (found := gather.known(counts)) is not None:
        return int(found.sum(dtype=np.int64))
    # Each count fits in int32, so a total that does not makes some running total negative.
    least, most = map(int, extremes(ends))
    if least < 0:
        raise ValueError("repeat: the counts add up to more than 2**31, which no tensor can hold")
    return most


def _places(name: str, obj: Any, length: int) -> gather.Indices:
    if isinstance(obj, slice):
        return np.arange(*obj.indices(length))
    found = as_indices(obj)
    if found.dtype.kind not in "biu" and found.size:
        raise IndexError(f"{name}: cannot index with {found.dtype}; use ints, a slice or a mask")
    return found


def _from_front(places: Node, length: int) -> Node:
    places = cast(views.flattened(places), int32)
    return where(binary(ops.LESS, places, 0), binary(ops.ADD, places, length), places)


def delete(arr: Any, obj: Any, axis: int | None = None) -> Tensor:
    """The tensor without the slices, or elements, at an index, a slice, indices or a mask.

    Blocks to count indices or a mask that were computed on the device.
    """
    x, axis = _along("delete", node(arr), axis)
    length = x.shape[axis]
    places = _places("delete", obj, length)
    listed = gather.known(places)
    if places.dtype.kind == "b":
        if places.shape != (length,):
            raise ShapeError(f"delete: a mask needs shape ({length},), got {places.shape}")
        mask = places if isinstance(places, Node) else to_node(places)
        kept = binary(ops.EQUAL, mask, False)
        count = None if listed is None else length - int(np.count_nonzero(listed))
    else:
        gone = gather.checked("delete", places, length, f"axis {axis} of shape {x.shape}")
        kept = constant(True, bool_, (length,), x.device)
        kept = scatter(kept, _from_front(gone, length), constant(False, bool_))
        count = None if listed is None else length - len({int(n) % length for n in listed.flat})
    return wrap(gather.take_unchecked(x, flatnonzero(kept, count), axis))


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Tensor:
    """The tensor with values put in before an index, or before each of a slice, indices or mask."""
    x, axis = _along("insert", node(arr), axis)
    length, new = x.shape[axis], to_node(values, x.dtype)
    places = _places("insert", obj, length)
    if len(places.shape) > 1 or (places.dtype.kind == "b" and not places.shape):
        raise ShapeError(f"insert: needs an int, or 1-D indices or mask, got shape {places.shape}")
    if places.dtype.kind == "b":
        places = flatnonzero(places) if isinstance(places, Node) else np.flatnonzero(places)
    before = gather.boundaries("insert", places, length, f"axis {axis} of shape {x.shape}")
    count = before.size
    if count == 1:  # Any number of slices go in there.
        new = views.reshape(new, (1,) * (len(x.shape) - len(new.shape)) + new.shape)
        if not places.shape:
            order = list(range(1, len(new.shape)))
            new = views.permuted(new, [*order[:axis], 0, *order[axis:]])
        count = new.shape[axis]
    new = fitted(new, _resized(x, axis, count))
    if before.size == 1 and (listed := gather.known(before)) is not None:
        at = slice(listed.item()).indices(length)[1]
        parts = [span(x, axis, 0, at), new, span(x, axis, at, length)]
        return wrap(views.concatenate("insert", parts, axis))
    before = views.broadcast_to(clip(_from_front(before, length), 0, length), (count,))
    joined = views.concatenate("insert", [x, new], axis)
    return wrap(gather.take_unchecked(joined, _interleaved(before, length), axis))


def _interleaved(before: Node, length: int) -> Node:
    """The order of `length` old slices and, numbered after them, new ones that go `before` some."""
    slots = iota((length + before.size,), before.device)
    if not before.size:
        return slots
    order = sorting.argsort(before)
    targets = binary(ops.ADD, gather.gather(before, order), iota(order.shape))
    new = scatter(constant(-1, int32, slots.shape), targets, binary(ops.ADD, order, length), True)
    is_new = binary(ops.LESS, -1, new)
    return where(is_new, new, binary(ops.SUBTRACT, slots, scan(ops.ADD, cast(is_new, int32), 0)))
