"""Turning indices into flat positions, and reading the elements there."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pyweb_tensor._src.graph import sizes
from pyweb_tensor._src.graph.dtypes import Array, decode, from_bits, int32, uint32
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions.creation import iota, stored
from pyweb_tensor._src.graph.functions.elementwise import clip, compare
from pyweb_tensor._src.graph.functions.reductions import guard
from pyweb_tensor._src.graph.functions.views import reshape, underlying, view_of
from pyweb_tensor._src.graph.modes import is_recording, may_not_run
from pyweb_tensor._src.graph.node import Composite, Node, apply, binary, cast, constant, where
from pyweb_tensor._src.graph.notes import note_reader
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.movement import BUFFER, CONST, GATHER, IOTA, VIEW
from pyweb_tensor._src.graph.shapes import Shape, as_axis, broadcast_shapes
from pyweb_tensor._src.graph.storage import host_view, split_view
from pyweb_tensor._src.graph.symbolic import is_symbolic
from pyweb_tensor._src.graph.view import Dims, View

Indices: TypeAlias = Node | Array

# Indices within these bounds take less time to work out on the host than to check on a device.
MAX_EVALUATED = 4096
MAX_EVALUATED_DEPTH = 6


class Pick(NamedTuple):
    """Checked indices into one axis, or into several that are taken flat."""

    indices: Node
    dims: Dims


def known(x: Indices) -> Array | None:
    """The values, not to be changed, if the host has them without a read."""
    if not isinstance(x, Node):
        return x
    base, view = split_view(x)
    if base.op is CONST and not is_symbolic(base.value):
        return np.broadcast_to(from_bits(base.value, x.dtype), x.shape)
    if base.op is not BUFFER or base.value.host is None:
        return None
    return decode(host_view(base, view), x.dtype)


def _evaluated(x: Node, depth: int) -> Array | None:
    """`known`, and also for a little integer arithmetic on such values and on ranges."""
    if x.dtype.kind not in "biu" or x.size > MAX_EVALUATED or is_symbolic(x.value):
        return None
    if x.op is IOTA:
        return np.arange(x.size, dtype=x.dtype.dtype).reshape(x.shape)
    if x.op is not VIEW and not (isinstance(x.op, ops.Elementwise) and x.op.function is None):
        return known(x)
    values = []
    for src in x.srcs:
        if not depth or (value := _evaluated(src, depth - 1)) is None:
            return None
        values.append(value)
    if isinstance(x.op, ops.Elementwise):
        with np.errstate(all="ignore"):
            result = np.asarray(x.op.reference(*values)).astype(x.dtype.dtype)
        return np.broadcast_to(result, x.shape)
    view, flat = split_view(x)[1], values[0].ravel()
    strides = [stride * flat.itemsize for stride in view.strides]
    return np.ndarray(view.shape, flat.dtype, flat, view.offset * flat.itemsize, strides)


def _faults(indices: Node, bounds: tuple[int, int]) -> Node:
    below, above = compare(ops.LESS, indices, bounds[0]), compare(ops.LESS, bounds[1], indices)
    return where(binary(ops.BITWISE_OR, below, above), indices, 0)


FAULTS = Composite("index faults", _faults)


def _integers(name: str, indices: Indices) -> Node:
    if not indices.size:
        return constant(0, int32, indices.shape)
    if indices.dtype.kind not in "iu":
        raise DTypeError(f"{name}: indices have to be integers, got {indices.dtype}")
    if isinstance(indices, Node):
        return indices
    narrow = indices.astype(np.int32, order="C")
    is_exact = (indices.dtype.kind == "i" and indices.itemsize <= 4) or (narrow == indices).all()
    return stored(narrow if is_exact else indices.astype(indices.dtype.name, order="C"))


def _bounded(indices: Node, low: int, high: int, make_error: Callable[[int], Exception]) -> Node:
    """The indices, checked here if they are known here, or else when they are read."""
    if not indices.size:
        return indices
    if (base := split_view(indices)[0]).op is IOTA and base.size - 1 <= high:
        return indices
    values = known(indices)
    if values is None and not is_recording():
        values = _evaluated(indices, MAX_EVALUATED_DEPTH)
    if values is not None:
        least, most = int(values.min()), int(values.max())
        if low <= least and most <= high:
            return indices
        if not may_not_run():
            raise make_error(most if low <= least <= high else least)
    if high < 0:
        raise make_error(0)
    mask = 0xFFFFFFFF if indices.dtype is uint32 else -1
    faults = apply(FAULTS, (indices,), indices.shape, indices.dtype, (low, high))
    return guard(indices, faults, lambda index: make_error(index & mask))


def _out_of_range(name: str, place: str) -> Callable[[int], Exception]:
    return lambda index: IndexError(f"{name}: index {index} is out of range for {place}")


def boundaries(name: str, indices: Indices, size: int, place: str) -> Node:
    """Indices of the gaps around `size` elements, so that `size` itself is one."""
    return _bounded(_integers(name, indices), -size, size, _out_of_range(name, place))


def checked(name: str, indices: Indices, size: int, place: str, mode: str = "raise") -> Node:
    """Indices in `range(-size, size)`. Others raise `IndexError`, or wrap, or are clipped."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"{name}: mode has to be 'raise', 'wrap' or 'clip', got {mode!r}")
    found = _integers(name, indices)
    if found.size and not size:
        raise IndexError(f"{name}: every index is out of range for {place}")
    if mode == "raise":
        return _bounded(found, -size, size - 1, _out_of_range(name, place))
    wide = cast(found, int32) if found.dtype.itemsize < 4 else found
    return binary(ops.REMAINDER, wide, size) if mode == "wrap" else clip(wide, 0, size - 1)


def within(name: str, indices: Indices, size: int, error: type[Exception] = ValueError) -> Node:
    """Indices in `range(size)`, for the functions that take no negative ones."""

    def invalid(index: int) -> Exception:
        return error(f"{name}: {index} is not in range({size})")

    return _bounded(_integers(name, indices), 0, size - 1, invalid)


def unravel(flat: Node, shape: Shape) -> list[Node]:
    """The coordinates of flat positions that are in range."""
    coordinates = []
    for size in shape[:0:-1]:
        coordinates.append(binary(ops.REMAINDER, flat, size))
        flat = binary(ops.FLOOR_DIVIDE, flat, size)
    return [flat, *reversed(coordinates)][: len(shape)]


def _positions(offset: Node, *rest: Any) -> Node:
    *all_indices, (around, all_dims, trailing) = rest
    low, high = around.span()
    total = view_of(iota((high - low + 1,)), around._replace(offset=-low))
    total = binary(ops.ADD, total, offset + low)
    for indices, dims in zip(all_indices, all_dims, strict=True):
        shape = tuple(size for size, _ in dims)
        flat = cast(reshape(indices, indices.shape + (1,) * trailing), int32)
        flat = where(flat < 0, flat + prod(shape), flat)
        # An index that a guard is going to report must not reach other memory meanwhile.
        coordinates = unravel(clip(flat, 0, prod(shape) - 1), shape)
        for coordinate, (_, stride) in zip(coordinates, dims, strict=True):
            total = binary(ops.ADD, total, coordinate * stride)
    return total


POSITIONS = Composite("positions", _positions)


def positions(around: View, picks: Sequence[Pick], trailing: int = 0) -> Node:
    """The flat positions of `around`, each moved along the picked axes by its indices.

    The indices broadcast to the shape of `around`, less its `trailing` last axes.
    """
    srcs = (constant(around.offset, int32), *(pick.indices for pick in picks))
    arg = (View(around.shape, around.strides), tuple(pick.dims for pick in picks), trailing)
    return apply(POSITIONS, srcs, around.shape, int32, arg)


def inserted(rest: View, at: int, shape: Shape) -> View:
    """The view, repeated over new axes of `shape` that come before its axis `at`."""
    strides = rest.strides[:at] + (0,) * len(shape) + rest.strides[at:]
    return View(rest.shape[:at] + shape + rest.shape[at:], strides, rest.offset)


def flat_positions(name: str, view: View, indices: Indices, mode: str = "raise") -> Node:
    """Where the elements at `indices` of the flattened view are."""
    picked = checked(name, indices, prod(view.shape), f"shape {view.shape}", mode)
    around = inserted(View((), (), view.offset), 0, picked.shape)
    return positions(around, [Pick(picked, view.merged() or ((1, 0),))])


def positions_along(name: str, view: View, indices: Indices, axis: int) -> Node:
    """Where the elements are that `take_along_axis` takes."""
    axis = as_axis(name, axis, view.shape)
    if len(indices.shape) != len(view.shape):
        raise ShapeError(
            f"{name}: indices of shape {indices.shape} need as many axes as shape {view.shape}"
        )
    lines = view._replace(shape=(*view.shape[:axis], 1, *view.shape[axis + 1 :]))
    shape = broadcast_indices(name, lines.shape, indices.shape)
    size = view.shape[axis]
    picked = checked(name, indices, size, f"axis {axis} of shape {view.shape}")
    return positions(lines.broadcast(shape), [Pick(picked, ((size, view.strides[axis]),))])


def broadcast_indices(name: str, *shapes: Shape) -> Shape:
    try:
        return broadcast_shapes(name, *shapes)
    except ShapeError as error:
        raise IndexError(str(error)) from None


def take(x: Node, indices: Indices, axis: int, mode: str = "raise") -> Node:
    axis = as_axis("take", axis, x.shape)
    place = f"axis {axis} of shape {x.shape}"
    return take_unchecked(x, checked("take", indices, x.shape[axis], place, mode), axis)


def take_unchecked(x: Node, indices: Node, axis: int) -> Node:
    """`take`, for indices that are in range and an axis that counts from the front."""
    table, view = underlying(x)
    pick = Pick(indices, ((view.shape[axis], view.strides[axis]),))
    rest = view.permute([other for other in range(len(x.shape)) if other != axis])
    around = inserted(rest, axis, indices.shape)
    return gather(table, positions(around, [pick], len(rest.shape) - axis))


def take_along_axis(x: Node, indices: Indices, axis: int) -> Node:
    table, view = underlying(x)
    return gather(table, positions_along("take_along_axis", view, indices, axis))


def gather(table: Node, positions: Node) -> Node:
    """`table.flat[positions]`, unchecked, in pieces that every device can bind."""
    step = sizes.PORTABLE_CHUNK_BYTES // table.dtype.itemsize
    result = None
    for start in range(0, max(table.size, 1), step):
        count = min(step, table.size - start)
        local = positions
        if count < table.size:
            local = clip(binary(ops.SUBTRACT, positions, start), 0, count - 1)
        part = apply(GATHER, (table, local), positions.shape, table.dtype, (start, count))
        note_reader(part, table)
        result = where(binary(ops.LESS, positions, start), result, part) if result else part
    assert result
    return result
