"""Advanced indexing: keys with integer arrays or masks, which select a copy."""

from math import prod
from operator import index
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from pyweb_tensor._src.graph.dtypes import int32
from pyweb_tensor._src.graph.functions import gather, scatter, views
from pyweb_tensor._src.graph.functions.creation import stored
from pyweb_tensor._src.graph.modes import is_recording, may_not_run
from pyweb_tensor._src.graph.node import Node, cast, constant, where
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.graph.primitives.movement import BUFFER
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.storage import is_unknown, split_view
from pyweb_tensor._src.graph.view import View, dense
from pyweb_tensor._src.runtime.eager import flatnonzero
from pyweb_tensor._src.tensor.handle import (
    Handle,
    base_of,
    exports,
    holds_tensors,
    layout_of,
    node,
    owner_of,
    whole_of,
    write,
)
from pyweb_tensor._src.tensor.indexing import apply_index

_ALL = slice(None)
# By node, the true elements in the part of it that was last used as a mask.
_counts: WeakKeyDictionary[Node, dict[Any, int]] = WeakKeyDictionary()


class Selection(NamedTuple):
    """A key with its basic part applied. The axes that arrays index are still whole in `view`."""

    view: View
    arrays: list[tuple[gather.Indices, range]]  # Each with its axes of the view.
    rest: list[int]  # The other axes.
    at: int  # How many of those come before the arrays' axes in the result.


def as_indices(x: Any) -> gather.Indices:
    """What the user gave, left on the host if it is there."""
    is_device = isinstance(x, Handle) or (isinstance(x, (list, tuple)) and holds_tensors(x))
    return node(x) if is_device else np.asarray(x)


def parse(key: Any, rank: int, is_write: bool) -> tuple[Any, ...]:
    """The items of a key, each a plain basic index or `Indices`.

    A 0-d tensor that stands for a NumPy scalar is read if the result has to be a view, unless a
    transform is tracing it.
    """
    given = key if isinstance(key, tuple) else (key,)
    items = [_item(item) for item in given]
    scalars = [
        at
        for at, item in enumerate(items)
        if isinstance(item, Node)
        and not (item.shape or item.dtype.kind == "b" or hasattr(given[at], "_is_array"))
    ]
    is_element = len(items) == rank == len(scalars) + sum(type(item) is int for item in items)
    is_view = not (is_write or is_element) and len(scalars) == sum(map(is_array, items))
    for at in () if scalars and may_not_run() else scalars:
        if (is_view and not is_unknown(items[at])) or gather.known(items[at]) is not None:
            items[at] = index(given[at])
    return tuple(items)


def is_array(item: Any) -> bool:
    return isinstance(item, (Node, np.ndarray))


def _item(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice):
        return item
    if not isinstance(item, (bool, np.bool_, np.ndarray, Handle)) and hasattr(item, "__index__"):
        return index(item)
    found = as_indices(item)
    if found.dtype.kind in "biu":
        return found
    if not found.size and isinstance(item, (list, tuple, range)):
        return np.empty(found.shape, np.int32)
    raise IndexError(
        f"cannot index with a {type(item).__name__} of {found.dtype}; use ints, slices, None, ..., "
        "or arrays of integers or bools"
    )


def select(layout: View, items: tuple[Any, ...]) -> Selection:
    """Split the items of `parse`, of which at least one is an array."""
    spelled: list[list[Any]] = []
    for item in items:
        is_mask = is_array(item) and item.dtype.kind == "b"
        if is_mask:
            spelled.append([_ALL] * len(item.shape) or [None])
        else:
            spelled.append([_ALL if is_array(item) else item])
    basic = tuple(part for parts in spelled for part in parts)
    view, _ = apply_index(layout, basic)
    skipped = len(layout.shape) - sum(part is not None and part is not ... for part in basic)

    arrays, axis = [], 0
    advanced: dict[int, int] = {}  # By item, its first axis. Beside an array, an int counts too.
    for number, (item, parts) in enumerate(zip(items, spelled, strict=True)):
        width = skipped if item is ... else 0 if type(item) is int else len(parts)
        if is_array(item) or type(item) is int:
            advanced[number] = axis
        if is_array(item):
            arrays.append((item, range(axis, axis + width)))
            _check_mask(item, view.shape[axis : axis + width])
        axis += width
    rest = [dim for dim in range(len(view.shape)) if not any(dim in axes for _, axes in arrays)]
    are_adjacent = max(advanced) - min(advanced) < len(advanced)
    return Selection(view, arrays, rest, advanced[min(advanced)] if are_adjacent else 0)


def _check_mask(item: gather.Indices, shape: tuple[int, ...]) -> None:
    sizes = zip(item.shape, shape, strict=False)
    if item.dtype.kind == "b" and any(size not in (0, room) for size, room in sizes):
        raise IndexError(f"a mask of shape {item.shape} does not match the axes {shape} it indexes")


def positions(selection: Selection) -> Node:
    """Where each selected element is in the tensor's owner."""
    view, arrays, rest, at = selection
    found = [_nonzero(item) if item.dtype.kind == "b" else item for item, _ in arrays]
    shape = gather.broadcast_indices("index", *(indices.shape for indices in found))
    picks = []
    for indices, (item, axes) in zip(found, arrays, strict=True):
        part = view.permute(axes)
        if 0 in shape:
            indices = constant(0, int32)
        elif item.dtype.kind != "b":
            size = prod(part.shape)
            indices = gather.checked("index", indices, size, f"an axis of size {size}")
        assert isinstance(indices, Node)
        picks.append(gather.Pick(indices, part.merged() or ((1, 0),)))
    return gather.positions(gather.inserted(view.permute(rest), at, shape), picks, len(rest) - at)


def _positions_of_rows(layout: View, indices: gather.Indices) -> Node:
    """`positions` for `x[indices]`, as every loop over batches takes them, in fewer steps."""
    (size, *row), (stride, *steps), offset = layout
    picked = gather.checked("index", indices, size, f"an axis of size {size}")
    around = View((*picked.shape, *row), (*[0] * len(picked.shape), *steps), offset)
    return gather.positions(around, [gather.Pick(picked, ((size, stride),))], len(row))


def _in_rows(selection: Selection, size: int) -> tuple[Node, Shape]:
    """Positions that count the widest whole rows of an owner of `size`, and such a row's shape."""
    view, arrays, rest, at = selection
    for kept in range(at, len(rest)):
        row, others = view.permute(rest[kept:]), set(range(len(view.shape))) - set(rest[kept:])
        width = prod(row.shape)
        steps = [size, view.offset, *(view.strides[axis] for axis in others)]
        if width > 1 and row._replace(offset=0).is_dense and not any(n % width for n in steps):
            strides = tuple(stride // width for stride in view.strides)
            coarse = View(view.shape, strides, view.offset // width)
            return positions(Selection(coarse, arrays, rest[:kept], at)), row.shape
    return positions(selection), ()


def _nonzero(mask: gather.Indices) -> Node:
    """One mask often selects from several arrays, and only the first has to wait for its count."""
    if not isinstance(mask, Node):
        return stored(np.flatnonzero(mask).astype(np.int32))
    base, view = split_view(mask)
    if is_recording() or (base.op is BUFFER and base.value.is_pinned):
        return flatnonzero(mask)
    key, counts = (base.serial, view.merged(), view.offset), _counts.setdefault(base, {})
    del base  # It would count as held.
    found = flatnonzero(mask, counts.get(key))
    counts.clear()
    counts[key] = found.size
    return found


def read(handle: Handle, items: tuple[Any, ...]) -> Node:
    layout, first = layout_of(handle), items[0]
    if len(items) == 1 and first.dtype.kind != "b" and first.size and layout.shape:
        places = _positions_of_rows(layout, first)
    else:
        places = positions(select(layout, items))
    shared = exports.get(id(base_of(handle))) if exports else None
    if shared and is_array(first) and first.dtype.kind != "b":
        with shared.unless_changed(layout, first):
            return gather.gather(whole_of(handle), places)
    return gather.gather(whole_of(handle), places)


def assign(handle: Handle, items: tuple[Any, ...], values: Node) -> None:
    selection = select(layout_of(handle), items)
    view, [(mask, axes), *others], rest, at = selection
    is_masked = mask.dtype.kind == "b" and not others
    from_end = len(rest) - at + 1
    is_uniform = len(values.shape) < from_end or values.shape[-from_end] == 1
    if not (is_masked and is_uniform and mask.size):
        places, row = _in_rows(selection, owner_of(handle)._node.size)
        _replace(handle, scatter.scatter(owner_of(handle)._node, places, values, is_masked, row))
        return
    # Every selected element gets the same values, so how many there are does not matter.
    target = view.permute([*rest[:at], *axes, *rest[at:]])
    before, after = target.shape[:at], target.shape[at + len(axes) :]
    values = scatter.fitted(values, (*before, 1, *after))
    values = views.reshape(values, before + (1,) * len(axes) + after)
    mask = node(mask) if isinstance(mask, np.ndarray) else mask
    condition = views.reshape(mask, mask.shape + (1,) * len(after))
    old = views.view_of(owner_of(handle)._node, target)
    merged = where(condition, cast(values, old.dtype), old)
    del old  # It would count as held, and keep the write from being in place.
    write(handle, target, merged)


def put(handle: Handle, places: Node, values: Node, are_distinct: bool = False) -> None:
    """Write at flat positions of the handle's owner."""
    _replace(handle, scatter.scatter(owner_of(handle)._node, places, values, are_distinct))


def accumulate(combine: Elementwise, handle: Handle, key: Any, values: Node) -> None:
    """`ufunc.at`: combine the values into `handle[key]`, once for each time that it is indexed."""
    layout = layout_of(handle)
    items = parse(key, len(layout.shape), True)
    if any(map(is_array, items)):
        places, row = _in_rows(select(layout, items), owner_of(handle)._node.size)
    else:
        places, row = gather.positions(apply_index(layout, items)[0], []), ()
    _replace(handle, scatter.accumulate_at(combine, owner_of(handle)._node, places, values, row))


def _replace(handle: Handle, whole: Node) -> None:
    write(handle, dense(whole.shape), whole)
