"""Picking elements and writing to them: `x[key]`, gathers, scatters and masks."""

# mypy: disable-error-code="override, assignment"

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import INT_RANGE, bool_, int32
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions import gather as reading, scatter as writing, views
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.elementwise import clip
from pyweb_tensor._src.graph.functions.reductions import guard
from pyweb_tensor._src.graph.functions.scans import scan
from pyweb_tensor._src.graph.functions.sorting import search
from pyweb_tensor._src.graph.modes import is_tracing, open_recordings
from pyweb_tensor._src.graph.node import Node, cast, constant, named as with_grad_fn, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import (
    Shape,
    as_shape,
    broadcast_shapes,
    resolve_reshape,
    with_length,
)
from pyweb_tensor._src.graph.view import View, dense
from pyweb_tensor._src.runtime.eager import flatnonzero
from pyweb_tensor._src.tensor import advanced_indexing
from pyweb_tensor._src.tensor.handle import Handle, layout_of, node_of, operand
from pyweb_tensor._src.tensor.indexing import apply_index, is_plain
from pyweb_tensor._src.tensor.virtual_views import picked
from pyweb_tensor.torch._base import TensorBase
from pyweb_tensor.torch._ops.promotion import as_long, converted, narrowed
from pyweb_tensor.torch._ops.table import (
    Number,
    Tensor,
    along,
    in_place,
    op,
    same_dtype,
    wrap,
)

__all__ = [
    "argwhere", "gather", "index_add", "index_copy", "index_fill", "index_put", "index_put_",
    "index_reduce", "index_select", "masked_fill", "masked_scatter", "masked_select", "nonzero",
    "nonzero_static", "put", "scatter", "scatter_add", "scatter_reduce", "take", "take_along_dim",
    "unravel_index",
]  # fmt: skip

_SPANS = (slice, type(None), type(...))
_SHORT_LIST = 32  # A shorter list that holds more than numbers is taken for a tuple.
_COMBINING = {"sum": ops.ADD, "mean": ops.ADD, "prod": ops.MULTIPLY}
_COMBINING |= {"amax": ops.MAXIMUM, "amin": ops.MINIMUM}


def getitem(input: Tensor, key: Any) -> Tensor:
    """`input[key]`. Without a mask or a list of positions it is a view, even of one element."""
    if open_recordings and is_tracing():
        input, key = _without_traced_slices(input, key)
    if is_plain(key):
        return input._viewed(apply_index(layout_of(input), key)[0])
    return pw.Tensor.__getitem__(*_indexed(input, key))


def setitem(input: Tensor, key: Any, value: Tensor | Number) -> None:
    """`input[key] = value`."""
    if input._base is not None and isinstance(value, TensorBase) and value.requires_grad:
        input._track_if_detached()
    if open_recordings and is_tracing():
        input, key = _without_traced_slices(input, key)
    if not is_plain(key):
        input, key = _indexed(input, key)
    pw.Tensor.__setitem__(input, key, value)


def _without_traced_slices(input: Tensor, key: Any) -> tuple[Tensor, Any]:
    from pyweb_tensor._src.tensor.traced_indexing import without_traced_slices

    return without_traced_slices(input, key)


def _indexed(input: Tensor, key: Any) -> tuple[Tensor, Any]:
    """A tensor and a key that select by NumPy's rules what `key` does by PyTorch's."""
    is_short = isinstance(key, list) and len(key) < _SHORT_LIST
    if is_short and any(isinstance(item, (Handle, np.ndarray, Sequence, *_SPANS)) for item in key):
        key = tuple(key)
    items = tuple(map(_item, key if isinstance(key, tuple) else (key,)))
    if is_plain(items):
        return input, items if any(item is ... for item in items) else (*items, ...)
    if not any(map(_is_position, items)):
        return input, items
    if all(_is_position(item) or isinstance(item, _SPANS) for item in items):
        return picked(input, items), ...
    # Single positions go first. NumPy would count them among the arrays, and move their axes.
    first: list[Any] = []
    for item in items:
        if _is_position(item) or item is ...:
            first.append(item)
        elif item is not None:
            is_mask = not isinstance(item, slice) and item.dtype.kind == "b"
            first += [slice(None)] * (item.ndim if is_mask else 1)
    return input[tuple(first)], tuple(item for item in items if not _is_position(item))


def _item(item: Any) -> Any:
    """A basic index, or else a tensor or an array. Bytes are a mask."""
    if is_plain((item,)):
        return item
    if hasattr(item, "__index__") and not isinstance(item, (bool, np.ndarray, Handle)):
        return int(item)
    found: Any = item if isinstance(item, Handle) else advanced_indexing.as_indices(item)
    if isinstance(found, Node):
        found = wrap(found)
    if found.dtype.kind == "u" and found.dtype.itemsize == 1:
        return found != 0
    if 0 in found.shape and isinstance(item, Sequence):
        return np.empty(found.shape, np.int32)
    if _is_position(found):
        value = reading.known(node_of(found)) if isinstance(found, Handle) else found
        return found if value is None else int(value)
    return found


def _is_position(item: Any) -> bool:
    if isinstance(item, (pw.Tensor, np.ndarray)):
        return not item.ndim and item.dtype.kind in "iu"
    return not isinstance(item, _SPANS)


@op
def index_put(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """A copy with `values` written at, or added to, `input[indices]`."""
    same_dtype("index_put", input, values)
    result, key = input.clone(), tuple(slice(None) if x is None else x for x in indices)
    if accumulate:
        advanced_indexing.accumulate(ops.ADD, result, tuple(map(_item, key)), node_of(values))
    else:
        result[key] = values
    return result


# A position for each element.


def _places_along(view: View, index: Node, at: int) -> Node:
    around = View(index.shape, with_length(view.strides, at, 0), view.offset)
    return reading.positions(around, [reading.Pick(index, ((view.shape[at], view.strides[at]),))])


def pick_along(x: Node, index: Node, at: int) -> Node:
    """`gather`, for positions that are in range."""
    table, view = views.underlying(x)
    return reading.gather(table, _places_along(view, narrowed(index), at))


def _element_index(name: str, x: Node, at: int, index: Tensor) -> Node:
    places = views.with_rank(narrowed(node_of(index)), 1)
    if not places.size:
        return constant(
            0, int32, places.shape if len(places.shape) == len(x.shape) else (0,) * len(x.shape)
        )
    sizes = enumerate(zip(places.shape, x.shape, strict=False))
    if len(places.shape) != len(x.shape) or any(n > room for d, (n, room) in sizes if d != at):
        raise ShapeError(f"{name}: an index of shape {places.shape} does not fit {x.shape}")
    return reading.within(name, places, x.shape[at], RuntimeError)


@op
def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    """For each element of `index`, the one that it names along a dimension."""
    x, at = along("gather", input, dim)
    return views.reshape(pick_along(x, _element_index("gather", x, at, index), at), (*index.shape,))


@op
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather`, where the other dimensions broadcast."""
    if dim is None:
        return gather(input.reshape(-1), 0, indices.reshape(-1))
    return reading.take_along_axis(node_of(input), narrowed(node_of(indices)), dim)


def _reduced(
    name: str, base: Node, places: Node, values: Node, how: str, include_self: bool, row: Shape = ()
) -> Node:
    if how not in _COMBINING:
        raise ShapeError(f"{name}: reduce is {how!r}; use one of {[*_COMBINING]}")
    if not include_self:
        low, high = INT_RANGE.get(base.dtype, (-math.inf, math.inf))
        start = {"prod": 1, "amax": 0 if base.dtype is bool_ else low, "amin": high}.get(how, 0)
        base = writing.scatter(base, places, base.like(start), row=row)
    total = writing.accumulate_at(_COMBINING[how], base, places, values, row)
    if how != "mean":
        return total
    ones = constant(int(include_self), int32, base.shape, base.device)
    count = writing.accumulate_at(ops.ADD, ones, places, ones.like(1), row).apply(ops.MAXIMUM, 1)
    divide = ops.DIVIDE if base.dtype.kind in "fc" else ops.FLOOR_DIVIDE
    return cast(total.apply(divide, count), base.dtype)


def _scattered(
    name: str, input: Tensor, dim: int, index: Tensor, src: Any, how: Any, include_self: bool = True
) -> Node:
    x, at = along(name, input, dim)
    index = _element_index(name, x, at, index)
    if not index.size:
        return node_of(input)
    values = operand(src)
    if isinstance(src, Handle) and isinstance(values, Node):
        same_dtype(name, x, values)
        values = views.with_rank(values, 1)
        sizes = zip(index.shape, values.shape, strict=False)
        if len(values.shape) != len(index.shape) or any(n > room for n, room in sizes):
            raise ShapeError(f"{name}: an index of {index.shape} does not fit src {values.shape}")
        values = views.view_of(values, View(index.shape, dense(values.shape).strides))
    places, values = _places_along(dense(x.shape), index, at), cast(values, x.dtype)
    if how is None:
        return views.reshape(writing.scatter(x, places, values), (*input.shape,))
    return views.reshape(_reduced(name, x, places, values, how, include_self), (*input.shape,))


@op
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | Number = None,
    *,
    value: Number = None,
    reduce: str | None = None,
) -> Tensor:
    """A copy with `src` at the places that `gather` would read."""
    if reduce not in (None, "add", "multiply"):
        raise ShapeError(f"scatter: reduce is {reduce!r}; use 'add' or 'multiply'")
    how = reduce and ("sum" if reduce == "add" else "prod")
    return _scattered("scatter", input, dim, index, value if src is None else src, how)


@op
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """A copy with `src` added at the places that `gather` would read."""
    return _scattered("scatter_add", input, dim, index, src, "sum")


@op
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`scatter_add`, for "sum", "prod", "mean", "amax" or "amin"."""
    return _scattered("scatter_reduce", input, dim, index, src, reduce, include_self)


# A position for each slice.


def _slice_index(name: str, x: Node, at: int, index: Tensor, may_be_negative: bool = False) -> Node:
    if len(index.shape) > 1:
        raise IndexError(f"{name}: the index has to be a vector, got shape {index.shape}")
    places = views.flattened(narrowed(node_of(index)))
    if may_be_negative:
        size = x.shape[at]
        found = reading.checked(name, places, size, f"a dimension of size {size}")
        return where(found < 0, found + size, found)
    return reading.within(name, places, x.shape[at], IndexError)


@op
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The slices at the given positions along a dimension."""
    x, at = along("index_select", input, dim)
    found = reading.take_unchecked(x, _slice_index("index_select", x, at, index), at)
    return found if input.shape else views.reshape(found, resolve_reshape(found.shape, ()))


def _into_slices(
    name: str, input: Tensor, dim: int, index: Tensor, source: Any, how: Any, include_self: bool
) -> Node:
    x, at = along(name, input, dim)
    is_filled = name == "index_fill"
    places = cast(_slice_index(name, x, at, index, is_filled), int32)
    shape, values = with_length(x.shape, at, places.size), cast(operand(source), x.dtype)
    if not is_filled:
        same_dtype(name, input, source)
        if (values.shape or (1,)) != shape:
            raise ShapeError(f"{name}: the source has {values.shape}, and its place {shape}")
    elif values.shape:
        raise ShapeError(f"{name}: the value has to be 0-d, got shape {values.shape}")
    row = x.shape[1:] if at == 0 else ()
    if at:
        spread = views.reshape(places, with_length((1,) * len(shape), at, places.size))
        places = _places_along(dense(x.shape), views.broadcast_to(spread, shape), at)
    if how is None:
        return views.reshape(writing.scatter(x, places, values, row=row), (*input.shape,))
    found = _reduced(name, x, places, values, how, include_self, row)
    return views.reshape(found, (*input.shape,))


@op
def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Number = 1
) -> Tensor:
    """A copy with `alpha * source` added to the slices that `index_select` would read."""
    if type(alpha) is not int or alpha != 1:
        source = wrap(node_of(source) * converted(operand(alpha), node_of(source).dtype))
    return _into_slices("index_add", input, dim, index, source, "sum", True)


@op
def index_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    """`index_add`, for "prod", "mean", "amax" or "amin"."""
    return _into_slices("index_reduce", input, dim, index, source, reduce, include_self)


@op
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """A copy with `source` in the slices that `index_select` would read."""
    return _into_slices("index_copy", input, dim, index, source, None, True)


@op
def index_fill(input: Tensor, dim: int, index: Tensor, value: Number) -> Tensor:
    """A copy with `value` throughout the slices that `index_select` would read."""
    return _into_slices("index_fill", input, dim, index, value, None, True)


# Positions in the flattened tensor.


@op
def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at flat positions."""
    return reading.take(views.flattened(node_of(input)), narrowed(node_of(index)), 0)


@op
def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """A copy with `source` written at, or added to, flat positions."""
    if index.numel() != source.numel():
        raise IndexError(f"put: got {index.numel()} positions for {source.numel()} values")
    flat = index_put(input.flatten(), [index.flatten()], source.flatten(), accumulate)
    return views.reshape(node_of(flat), (*input.shape,))


@op
def unravel_index(indices: Tensor, shape: int | Sequence[int]) -> tuple[Tensor, ...]:
    """The coordinates of flat positions."""
    sizes = as_shape("unravel_index", shape)
    return tuple(
        indices.long() // step % size
        for size, step in zip(sizes, dense(sizes).strides, strict=True)
    )


# Masks.


def _mask(name: str, mask: Tensor) -> Node:
    found = node_of(mask)
    if found.dtype is not bool_:
        raise DTypeError(f"{name}: the mask is {found.dtype}; convert it with .bool()")
    return found


@op
def masked_fill(input: Tensor, mask: Tensor, value: Number) -> Tensor:
    """A copy with `value` where the mask holds."""
    x, filling = node_of(input), operand(value)
    if isinstance(filling, Node) and filling.shape:
        raise ShapeError(f"masked_fill: the value has to be 0-d, got shape {filling.shape}")
    filled = where(_mask("masked_fill", mask), cast(filling, x.dtype), x)
    return with_grad_fn(filled, "MaskedFillBackward0")


def _masked(name: str, input: Tensor, mask: Tensor) -> tuple[Node, Node]:
    x, chosen = node_of(input), _mask(name, mask)
    shape = broadcast_shapes(name, x.shape, chosen.shape)
    return views.broadcast_to(x, shape), views.broadcast_to(chosen, shape)


@op
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """The elements where the mask holds. It waits for the device, to know how many they are."""
    x, chosen = _masked("masked_select", input, mask)
    return reading.gather(x, flatnonzero(chosen))


@op
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """A copy with the elements of `source`, in order, where the mask holds."""
    same_dtype("masked_scatter", input, source)
    x, chosen = _masked("masked_scatter", input, mask)
    if not x.size:
        return x
    count, room = scan(ops.ADD, cast(views.flattened(chosen), int32), 0), source.numel()
    error = RuntimeError(f"masked_scatter: the mask holds for more than the {room} of source")
    places = views.reshape(
        guard(clip(count - 1, 0, room - 1), count > room, lambda _: error), x.shape
    )
    if not room:
        return guard(x, chosen, lambda _: error)
    return where(chosen, reading.gather(node_of(source), places), x)


def _coordinates(flat: Node, shape: Shape) -> Node:
    if not shape or not flat.size:
        return constant(0, int32, (flat.size, len(shape)), flat.device)
    return views.stack(reading.unravel(flat, shape), 1)


@op
def argwhere(input: Tensor) -> Tensor:
    """A row of coordinates for each nonzero element. It waits for the device."""
    x = node_of(input)
    return as_long(_coordinates(flatnonzero(x), x.shape))


@op
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """`argwhere`, or a tensor of coordinates for each dimension."""
    return argwhere(input if input.ndim else input[None]).unbind(1) if as_tuple else argwhere(input)


@op
def nonzero_static(input: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    """`argwhere`, cut or filled to `size` rows, with no wait for the device."""
    x = node_of(input)
    if not x.size or not size:
        return as_long(constant(fill_value, int32, (size, len(x.shape)), x.device))
    flat = search(
        scan(ops.ADD, cast(cast(views.flattened(x), bool_), int32), 0), iota((size,)), "right"
    )
    is_found = views.reshape(flat < x.size, (size, 1))
    return as_long(where(is_found, _coordinates(flat, x.shape), fill_value))


# The in-place forms that are functions too.
index_put_ = in_place(index_put)


class IndexingMethods(TensorBase):
    __slots__ = ()

    argwhere = argwhere
    gather = gather
    index_add = index_add
    index_add_ = in_place(index_add)
    index_copy = index_copy
    index_copy_ = in_place(index_copy)
    index_fill = index_fill
    index_fill_ = in_place(index_fill)
    index_put = index_put
    index_put_ = index_put_
    index_reduce = index_reduce
    index_reduce_ = in_place(index_reduce)
    index_select = index_select
    masked_fill = masked_fill
    masked_fill_ = in_place(masked_fill)
    masked_scatter = masked_scatter
    masked_scatter_ = in_place(masked_scatter)
    masked_select = masked_select
    nonzero = nonzero
    nonzero_static = nonzero_static
    put = put
    put_ = in_place(put)
    scatter = scatter
    scatter_ = in_place(scatter)
    scatter_add = scatter_add
    scatter_add_ = in_place(scatter_add)
    scatter_reduce = scatter_reduce
    scatter_reduce_ = in_place(scatter_reduce)
    take = take
    take_along_dim = take_along_dim
