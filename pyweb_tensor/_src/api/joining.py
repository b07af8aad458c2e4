"""New tensors from the parts of others: joining, splitting and editing."""

from collections.abc import Iterable
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from pyweb_tensor._src.api.manipulation import atleast_3d, moveaxis
from pyweb_tensor._src.graph.dtypes import bool_, int32, optional_dtype
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions import gather, padding, sorting, views
from pyweb_tensor._src.graph.functions.creation import check_size, iota
from pyweb_tensor._src.graph.functions.elementwise import clip
from pyweb_tensor._src.graph.functions.scans import scan, span
from pyweb_tensor._src.graph.functions.scatter import fitted, scatter
from pyweb_tensor._src.graph.node import Node, binary, cast, constant, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import as_axes, as_axis, as_ints, as_shape, with_length
from pyweb_tensor._src.graph.symbolic import fixed
from pyweb_tensor._src.graph.view import dense
from pyweb_tensor._src.runtime import eager
from pyweb_tensor._src.tensor.advanced_indexing import as_indices
from pyweb_tensor._src.tensor.handle import node, to_node
from pyweb_tensor._src.tensor.pairing import together
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor, deliver, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike, Axes, DTypeLike, ShapeLike

# Joining tensors into new ones, and splitting them into views.


def _parts(name: str, arrays: Iterable[Any], dtype: Any = None, rank: int = 0) -> list[Node]:
    """The nodes to join, each with at least `rank` axes, and in `dtype` if one is given."""
    target = optional_dtype(dtype)
    parts = [views.with_rank(part, rank) for part in together(arrays, target)]
    if target is None:
        return parts
    for part in parts:
        if not np.can_cast(part.dtype.dtype, target.dtype, "same_kind"):
            raise DTypeError(f"{name}: cannot join {part.dtype} as {target}; use .astype() first")
    return [cast(part, target) for part in parts]


def concatenate(
    arrays: Iterable[ArrayLike],
    /,
    axis: int | None = 0,
    out: Tensor | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The tensors joined along an existing axis; with `axis=None`, flattened and joined."""
    parts = _parts("concatenate", arrays, dtype)
    if axis is None:
        parts = [views.flattened(part) for part in parts]
    return deliver("concatenate", eager.concatenate("concatenate", parts, axis or 0), out)


concat = concatenate


def stack(
    arrays: Iterable[ArrayLike],
    axis: int = 0,
    out: Tensor | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Tensors of one shape, joined along a new axis."""
    return deliver("stack", eager.stack(_parts("stack", arrays, dtype), axis), out)


def hstack(tup: Iterable[ArrayLike], *, dtype: DTypeLike | None = None) -> Tensor:
    """The tensors joined side by side: along axis 1, or end to end if they are vectors."""
    parts = _parts("hstack", tup, dtype, 1)
    axis = 1 if parts and len(parts[0].shape) > 1 else 0
    return wrap(eager.concatenate("hstack", parts, axis))


def vstack(tup: Iterable[ArrayLike], *, dtype: DTypeLike | None = None) -> Tensor:
    """The tensors joined along axis 0, with vectors as rows."""
    return wrap(eager.concatenate("vstack", _parts("vstack", tup, dtype, 2), 0))


def dstack(tup: Iterable[ArrayLike]) -> Tensor:
    """The tensors joined along axis 2, after `atleast_3d`."""
    return concatenate([atleast_3d(wrap(part)) for part in together(tup)], 2)


def column_stack(tup: Iterable[ArrayLike]) -> Tensor:
    """The tensors joined along axis 1, with vectors as columns."""
    parts = [x if len(x.shape) > 1 else views.reshape(x, (x.size, 1)) for x in together(tup)]
    return wrap(eager.concatenate("column_stack", parts, 1))


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Tensor:
    """A new tensor with `values` after `arr`. Without an axis, both are flattened."""
    return concatenate((arr, values), axis)


def block(arrays: ArrayLike) -> Tensor:
    """Nested lists of blocks as one tensor. The innermost lists are joined along the last axis."""
    leaves: list[Any] = []

    def depth_of(item: Any) -> int:
        if isinstance(item, tuple):
            raise TypeError("block: arrange the blocks in lists, not tuples")
        if not isinstance(item, list):
            leaves.append(item)
            return 0
        depths = set(map(depth_of, item))
        if len(depths) != 1:
            raise ShapeError("block: the lists have to be nested equally deep, and not be empty")
        return depths.pop() + 1

    depth = depth_of(arrays)
    blocks = together(leaves)
    rank = max(depth, *(len(part.shape) for part in blocks))
    remaining = iter(blocks)

    def assemble(item: Any, axis: int) -> Node:
        if axis == 0:
            return views.with_rank(next(remaining), rank)
        return views.concatenate("block", [assemble(part, axis + 1) for part in item], axis)

    return deliver("block", assemble(arrays, -depth), None)


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """A view for each position along an axis, without that axis."""
    x = as_tensor(x)
    return tuple(moveaxis(x, as_axis("unstack", axis, x.shape), 0))


def array_split(ary: ArrayLike, indices_or_sections: ArrayLike, axis: int = 0) -> list[Tensor]:
    """Views that are cut at the given indices, or into so many parts of nearly equal size."""
    x = as_tensor(ary)
    axis = as_axis("split", axis, x.shape)
    cuts = _on_host(indices_or_sections)
    if np.ndim(cuts):
        edges = [0, *as_ints("split", cuts), x.shape[axis]]
    elif int(cuts) < 1:
        raise ValueError(f"split: needs at least one section, got {cuts}")
    else:
        each, extra = divmod(x.shape[axis], int(cuts))
        edges = [each * part + min(part, extra) for part in range(int(cuts) + 1)]
    return [x[(*[slice(None)] * axis, slice(*ends))] for ends in pairwise(edges)]


def split(ary: ArrayLike, indices_or_sections: ArrayLike, axis: int = 0) -> list[Tensor]:
    """Views that are cut at the given indices, or into so many parts of equal size."""
    x, cuts = as_tensor(ary), _on_host(indices_or_sections)
    parts = array_split(x, cuts, axis)
    if not np.ndim(cuts) and x.shape[axis] % cuts:
        raise ShapeError(
            f"split: axis {axis} of shape {x.shape} has no equal division into {cuts} parts; "
            "use array_split"
        )
    return parts


def _on_host(cuts: Any) -> Any:
    return cuts.tolist() if isinstance(cuts, Tensor) else cuts


def hsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[Tensor]:
    """`split` along axis 1, or along the only axis of a vector."""
    x = as_tensor(ary)
    return split(x, indices_or_sections, 1 if x.ndim > 1 else 0)


def vsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[Tensor]:
    """`split` along axis 0 of a tensor with at least two axes."""
    x = as_tensor(ary)
    if x.ndim < 2:
        raise ShapeError(f"vsplit: needs at least two axes, but the shape is {x.shape}")
    return split(x, indices_or_sections, 0)


def dsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[Tensor]:
    """`split` along axis 2."""
    return split(ary, indices_or_sections, 2)


# Rolling, padding, trimming and tiling.


def roll(a: ArrayLike, shift: ShapeLike, axis: Axes = None) -> Tensor:
    """The elements moved `shift` places along axes, or along the flattened tensor, in a cycle."""
    x, steps = node(a), as_ints("roll", shift)
    if axis is None:
        flat = padding.roll(views.flattened(x), {0: sum(steps)})
        return wrap(views.reshape(flat, x.shape))
    axes = as_ints("roll", axis)
    if len(steps) == 1:
        steps *= len(axes)
    elif len(axes) == 1:
        axes *= len(steps)
    if len(steps) != len(axes):
        raise ShapeError(f"roll: cannot pair shifts {shift} with axes {axis}")
    shifts: dict[int, int] = {}
    for given, step in zip(axes, steps, strict=True):
        at = as_axis("roll", given, x.shape)
        shifts[at] = shifts.get(at, 0) + step
    return wrap(padding.roll(x, shifts))


def tile(A: ArrayLike, reps: ShapeLike) -> Tensor:
    """The whole tensor repeated so many times along each axis."""
    counts = as_shape("tile", reps)
    x = views.with_rank(node(A), len(counts))
    pairs = list(zip((1,) * (len(x.shape) - len(counts)) + counts, x.shape, strict=True))
    spaced = views.reshape(x, tuple(size for _, own in pairs for size in (1, own)))
    repeated = views.broadcast_to(spaced, tuple(size for pair in pairs for size in pair))
    check_size(repeated.shape, x.dtype.itemsize, x.device)
    return wrap(views.reshape(views.copy(repeated), tuple(count * own for count, own in pairs)))


def resize(a: ArrayLike, new_shape: ShapeLike) -> Tensor:
    """A new tensor of any shape, filled with the flattened elements over and over."""
    x, shape = node(a), as_shape("resize", new_shape)
    size = prod(shape)
    flat, widths = views.flattened(x), [(0, max(size - x.size, 0))]
    longer = padding.extend(flat, widths, "wrap") if x.size else views.pad_with_zeros(flat, widths)
    return wrap(views.copy(views.reshape(longer, shape)))


def trim_zeros(filt: ArrayLike, trim: str = "fb", axis: Axes = None) -> Tensor:
    """A view without the zeros at the front (`"f"`) and back (`"b"`). It takes a blocking read."""
    x, ends = as_tensor(filt), trim.lower()
    if ends not in ("fb", "bf", "f", "b"):
        raise ValueError(f"trim_zeros: trim has to be 'f', 'b' or 'fb', got {trim!r}")
    key = [slice(None)] * x.ndim
    for at in as_axes("trim_zeros", axis, x.shape):
        used = x.any(tuple(other for other in range(x.ndim) if other != at))
        if not used.any():
            key[at] = slice(0)
            continue
        start = int(used.argmax()) if "f" in ends else 0
        key[at] = slice(start, len(used) - int(used[::-1].argmax()) if "b" in ends else None)
    return x[tuple(key)]


# Repeating, deleting and inserting slices along an axis. Each gives a copy.


def _along(name: str, x: Node, axis: int | None) -> tuple[Node, int]:
    if axis is None:
        return views.flattened(x), 0
    return x, as_axis(name, axis, x.shape)


def repeat(x: ArrayLike, /, repeats: ArrayLike, axis: int | None = None) -> Tensor:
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
    least, most = map(int, eager.extremes(counts)) if counts.size else (0, 0)
    if least < 0:
        raise ValueError(f"repeat: a count cannot be negative, got {least}")
    itemsize = values.dtype.itemsize
    if least == most:
        shape = with_length(values.shape, axis, length * most)
        check_size(shape, itemsize, values.device)
        repeated = views.view_of(values, gather.inserted(dense(values.shape), axis + 1, (most,)))
        return wrap(views.copy(views.reshape(repeated, shape)))
    check_size((most,), 1, values.device)
    ends = scan(ops.ADD, cast(counts, int32), 0)
    total = _total(counts, ends)
    check_size(with_length(values.shape, axis, total), itemsize, values.device)
    return wrap(gather.take_unchecked(values, sorting.search(ends, iota((total,)), "right"), axis))


def _total(counts: Node, ends: Node) -> int:
    if (found := gather.known(counts)) is not None:
        return int(found.sum(dtype=np.int64))
    # Each count fits in int32, so a total that does not makes some running total negative.
    least, most = map(int, eager.extremes(ends))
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


def delete(arr: ArrayLike, obj: Any, axis: int | None = None) -> Tensor:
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
    return wrap(gather.take_unchecked(x, eager.flatnonzero(kept, count), axis))


def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> Tensor:
    """The tensor with values put in before an index, or before each of a slice, indices or mask."""
    x, axis = _along("insert", node(arr), axis)
    length, new = x.shape[axis], to_node(values, x.dtype)
    places = _places("insert", obj, length)
    if len(places.shape) > 1 or (places.dtype.kind == "b" and not places.shape):
        raise ShapeError(f"insert: needs an int, or 1-D indices or mask, got shape {places.shape}")
    if places.dtype.kind == "b":
        places = eager.flatnonzero(places) if isinstance(places, Node) else np.flatnonzero(places)
    before = gather.boundaries("insert", places, length, f"axis {axis} of shape {x.shape}")
    count = before.size
    if count == 1:  # Any number of slices go in there.
        new = views.with_rank(new, len(x.shape))
        if not places.shape:
            order = list(range(1, len(new.shape)))
            new = views.permuted(new, [*order[:axis], 0, *order[axis:]])
        count = new.shape[axis]
    new = fitted(new, with_length(x.shape, axis, count))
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
