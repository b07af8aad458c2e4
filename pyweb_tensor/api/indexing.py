"""Reading and writing by index.

An index out of range raises: at the call if the indices are on the host, or else at the next read
that depends on them. Where a write repeats an index, the last value stays.
"""

from math import prod
from typing import Any, Literal

import numpy as np

from pyweb_tensor.core.dtypes import bool_, defaults, int32, int64
from pyweb_tensor.core.errors import DTypeError, ShapeError
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.promotion import promote_weak
from pyweb_tensor.core.shapes import as_shape
from pyweb_tensor.core.view import View
from pyweb_tensor.graph import gather, scans, scatter, views
from pyweb_tensor.graph.creation import constant, iota
from pyweb_tensor.graph.elementwise import binary, cast, where
from pyweb_tensor.graph.views import flattened
from pyweb_tensor.handle import selections
from pyweb_tensor.handle.base import layout_of, node, node_of, operand, to_node, write
from pyweb_tensor.handle.selections import as_indices
from pyweb_tensor.handle.tensor import Tensor, deliver, wrap
from pyweb_tensor.ops import elementwise as ops

__all__ = [
    "compress",
    "copyto",
    "extract",
    "fill_diagonal",
    "index_exp",
    "ix_",
    "place",
    "put",
    "put_along_axis",
    "putmask",
    "ravel_multi_index",
    "s_",
    "take",
    "take_along_axis",
    "unravel_index",
]

# They only spell keys, as in `s_[::2]`, and hold no data.
s_, index_exp = np.s_, np.index_exp


def _flat_unless(axis: int | None, x: Any) -> Node:
    found = node(x)
    return flattened(found) if axis is None or not found.shape else found


def _integers(indices: Any) -> gather.Indices:
    """Indices, for the functions that take bools as 0 and 1."""
    found = as_indices(indices)
    if found.dtype.kind != "b":
        return found
    return cast(found, int32) if isinstance(found, Node) else found.astype(np.int32)


def take(
    x: Any, /, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise"
) -> Tensor:
    """The elements at `indices` along an axis, or of the flattened tensor.

    Negative indices count from the end. `mode` may also be `"wrap"` or `"clip"`.
    """
    taken = gather.take(_flat_unless(axis, x), _integers(indices), axis or 0, mode)
    return deliver("take", taken, out)


def take_along_axis(x: Any, /, indices: Any, axis: int | None = -1) -> Tensor:
    """From each line along an axis, the elements at the matching line of `indices`."""
    return wrap(gather.take_along_axis(_flat_unless(axis, x), as_indices(indices), axis or 0))


def compress(condition: Any, a: Any, axis: int | None = None, out: Any = None) -> Tensor:
    """The slices along an axis, or the elements, for which a 1-D condition holds."""
    mask = node(condition)
    if len(mask.shape) != 1:
        raise ShapeError(f"compress: the condition has to be 1-D, got shape {mask.shape}")
    taken = gather.take(_flat_unless(axis, a), scans.flatnonzero(mask), axis or 0)
    return deliver("compress", taken, out)


def extract(condition: Any, arr: Any) -> Tensor:
    """The elements for which the condition holds, with both flattened."""
    return wrap(gather.take(flattened(node(arr)), scans.flatnonzero(node(condition)), 0))


def _target(name: str, x: Any) -> Tensor:
    if not isinstance(x, Tensor):
        raise TypeError(f"{name}: can only write to a Tensor, got a {type(x).__name__}")
    return x


def _cycled(values: Node, places: Node) -> Node:
    """The flattened values, repeated without end, at the given places."""
    if values.size == 1:
        return views.reshape(values, ())
    return gather.gather(values, binary(ops.REMAINDER, places, values.size))


def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    """Write values, repeated as needed, at indices of the flattened tensor."""
    places = gather.flat_positions("put", layout_of(_target("put", a)), _integers(ind), mode)
    values = to_node(v, a.dtype)
    if values.size:
        selections.put(a, places, _cycled(values, iota(places.shape)))


def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    """Write to the elements that `take_along_axis` would take."""
    name = "put_along_axis"
    view, picks = layout_of(_target(name, arr)), as_indices(indices)
    if axis is not None:
        places = gather.positions_along(name, view, picks, axis)
    elif len(picks.shape) == 1:
        places = gather.flat_positions(name, view, picks)
    else:
        raise ShapeError(f"{name}: with axis=None, indices have to be 1-D, got {picks.shape}")
    selections.put(arr, places, to_node(values, arr.dtype))


def _mask_for(name: str, x: Any, mask: Any) -> Node:
    found = cast(node(mask), bool_)
    if found.size != _target(name, x).size:
        raise ShapeError(f"{name}: the mask has {found.size} elements, and the tensor {x.size}")
    return views.reshape(found, x.shape)


def putmask(a: Any, /, mask: Any, values: Any) -> None:
    """Where the mask holds, write the value with the same flat index, repeating the values."""
    chosen, source = _mask_for("putmask", a, mask), to_node(values, a.dtype)
    if source.size:
        write(a, layout_of(a), where(chosen, _cycled(source, iota(a.shape)), node_of(a)))


def place(arr: Any, mask: Any, vals: Any) -> None:
    """Write the values in turn, repeated as needed, where the mask holds."""
    chosen, source = _mask_for("place", arr, mask), to_node(vals, arr.dtype)
    if source.size:
        turns = binary(ops.SUBTRACT, scans.scan(ops.ADD, flattened(cast(chosen, int32)), 0), 1)
        values = _cycled(source, views.reshape(turns, arr.shape))
        write(arr, layout_of(arr), where(chosen, values, node_of(arr)))
    elif scans.flatnonzero(chosen).size:
        raise ValueError("place: the mask selects elements, but there are no values")


def copyto(
    dst: Any,
    src: Any,
    casting: Literal["no", "equiv", "safe", "same_kind", "unsafe"] = "same_kind",
    where: Any = True,
) -> None:
    """Write `src`, broadcast, to the elements of `dst` where `where` holds."""
    dtype, source = _target("copyto", dst).dtype, operand(src, dst)
    given = source.dtype if isinstance(source, Node) else promote_weak(dtype, source)
    if not np.can_cast(given.dtype, dtype.dtype, casting):
        raise DTypeError(f"copyto: cannot cast {given} to {dtype} under the rule {casting!r}")
    values = cast(source, dtype)
    if where is not True:
        values = _merged(node(where), values, node_of(dst))
    write(dst, layout_of(dst), values)


def _merged(mask: Node, new: Node, old: Node) -> Node:
    if mask.dtype is not bool_:
        raise DTypeError(f"copyto: where has to be bool, got {mask.dtype}")
    return where(scatter.fitted(mask, old.shape), scatter.fitted(new, old.shape), old)


def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    """Write values, repeated as needed, on the main diagonal.

    With `wrap`, the diagonal of a tall matrix starts again after a gap of one row.
    """
    shape, strides, offset = view = layout_of(_target("fill_diagonal", a))
    if len(shape) < 2 or (len(shape) > 2 and len(set(shape)) > 1):
        raise ShapeError(f"fill_diagonal: needs a matrix, or axes of one size, got shape {shape}")
    values = to_node(val, a.dtype)
    if values.size and wrap and len(shape) == 2:
        places = gather.flat_positions("fill_diagonal", view, np.arange(0, a.size, shape[1] + 1))
        selections.put(a, places, _cycled(values, iota(places.shape)), True)
    elif values.size:
        diagonal = View((min(shape),), (sum(strides),), offset)
        write(a, diagonal, _cycled(values, iota(diagonal.shape)))


def ix_(*args: Any) -> tuple[Tensor, ...]:
    """1-D indices or masks, shaped so that indexing with them all selects a block."""
    grids = []
    for axis, given in enumerate(args):
        line = node(given)
        if len(line.shape) != 1:
            raise ShapeError(f"ix_: argument {axis} has to be 1-D, got shape {line.shape}")
        if line.dtype is bool_ or not line.size:
            line = cast(scans.flatnonzero(line), defaults.integer)
        shape = tuple(line.size if other == axis else 1 for other in range(len(args)))
        grids.append(wrap(views.copy(views.reshape(line, shape))))
    return tuple(grids)


def _direction(name: str, order: str) -> int:
    if order not in ("C", "F"):
        raise ValueError(f"{name}: order has to be 'C' or 'F', got {order!r}")
    return 1 if order == "C" else -1


def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Tensor, ...]:
    """The coordinates, one tensor for each axis, of flat indices into `shape`."""
    sizes, step = as_shape("unravel_index", shape), _direction("unravel_index", order)
    dtype = defaults.integer if prod(sizes) < 2**31 else int64
    flat = cast(gather.within("unravel_index", _integers(indices), prod(sizes)), dtype)
    return tuple(map(wrap, gather.unravel(flat, sizes[::step])[::step]))


def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Tensor:
    """The flat indices into a shape of the given coordinates. `mode` may differ by axis."""
    name = "ravel_multi_index"
    sizes, step = as_shape(name, dims), _direction(name, order)
    modes = [mode] * len(sizes) if isinstance(mode, str) else mode
    if not len(multi_index) == len(modes) == len(sizes):
        raise ShapeError(f"{name}: shape {sizes} needs {len(sizes)} coordinates and modes")
    flat = constant(0, defaults.integer if prod(sizes) < 2**31 else int64)
    for given, size, rule in [*zip(multi_index, sizes, modes, strict=True)][::step]:
        if rule == "raise":
            coordinate = gather.within(name, _integers(given), size)
        else:
            coordinate = gather.checked(name, _integers(given), size, f"shape {sizes}", rule)
        flat = binary(ops.ADD, binary(ops.MULTIPLY, flat, size), cast(coordinate, flat.dtype))
    return wrap(flat)
