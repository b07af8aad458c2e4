"""Shapes, constants and indexing."""

import math
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.dtypes import as_dtype, working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.gather import take_unchecked
from pyweb_tensor._src.graph.functions.sorting import argsort, swap_last
from pyweb_tensor._src.graph.shapes import as_axis
from pyweb_tensor._src.graph.sizes import ceil_div
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor.onnx._model import DTYPES
from pyweb_tensor.onnx._operators.base import (
    MAX_FOLDED,
    OWN,
    Operator,
    Table,
    along,
    converted,
    ints,
    library,
    number,
    on_device,
    on_host,
)

table = Table()

# Operators that make values, or move them about without looking at them.

BLOCK_ORDERS = ("DCR", "CRD")
OPEN_ENDS = (2**31 - 1, 2**63 - 1)  # To onnxruntime, these end a slice in either direction.

table["Identity"] = Operator(lambda x: x, folds=True)
table["Size"] = Operator(lambda x: np.array(x.size, np.int64), measures=True)


@table.add("Constant", folds=True)
def constant(
    *,
    value: Any = None,
    value_float: Any = None,
    value_floats: Any = None,
    value_int: Any = None,
    value_ints: Any = None,
) -> Any:
    for given, dtype in (
        (value_float, "f4"),
        (value_floats, "f4"),
        (value_int, "i8"),
        (value_ints, "i8"),
    ):
        if given is not None:
            return np.array(given, dtype)
    return value


@table.add("Shape", measures=True)
def shape_of(x: Any, *, start: int = 0, end: int | None = None) -> Any:
    return np.array(x.shape[start:end], np.int64)


@table.add("ConstantOfShape", static="shape", folds=True)
def constant_of_shape(shape: Any, *, value: Any = None) -> Any:
    value = np.zeros((), np.float32) if value is None else value.reshape(())
    return library(value).broadcast_to(value, ints(shape))


@table.add("Range", static="limit delta", stash_type=(1,))
def counted(start: Any, limit: Any, delta: Any, *, stash_type: int = 1) -> Steps[Any]:
    dtype = as_dtype(start.dtype)  # The host would have bfloat16 as float32.
    first, last, step = number((yield from on_host(start))), number(limit), number(delta)
    if not step:
        raise ShapeError("delta is 0")
    if dtype.kind == "f":
        count, wide = math.ceil((last - first) / step), working(dtype)
    else:
        count, wide = ceil_div(last - first, step), dtype
    xp: Any = np if count <= MAX_FOLDED else pw
    return converted(xp.arange(max(count, 0), dtype=wide.dtype) * step + first, dtype)


@table.add("EyeLike")
def eye(x: Tensor, *, dtype: int = 0, k: int = 0) -> Any:
    return pw.eye(x.shape[0], x.shape[1], k=k, dtype=DTYPES.get(dtype, x.dtype))


@table.add("Reshape", static="shape", folds=True)
def reshape(x: Any, shape: Any, *, allowzero: int = 0) -> Any:
    return x.reshape([n if n or allowzero else x.shape[at] for at, n in enumerate(ints(shape))])


@table.add("Flatten", folds=True)
def flatten(x: Any, *, axis: int = 1) -> Any:
    if abs(axis) > x.ndim:
        raise ShapeError(f"axis {axis} is out of range for shape {x.shape}")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@table.add("Squeeze", static="axes", folds=True)
def squeeze(x: Any, axes: Any = None) -> Any:
    return x.squeeze(tuple(ints(axes)) or None)


@table.add("Unsqueeze", static="axes", folds=True)
def unsqueeze(x: Any, axes: Any) -> Any:
    return library(x).expand_dims(x, tuple(ints(axes)))


@table.add("Transpose", folds=True)
def transpose(x: Any, *, perm: list[int] | None = None) -> Any:
    return library(x).transpose(x, perm)


@table.add("Expand", static="shape", folds=True)
def expand(x: Any, shape: Any) -> Any:
    shape = pw.broadcast_shapes(x.shape, tuple(ints(shape)))
    x = on_device(x) if math.prod(shape) > MAX_FOLDED else x
    return library(x).broadcast_to(x, shape)


@table.add("Tile", static="repeats", folds=True, since=6)
def tile(x: Any, repeats: Any) -> Any:
    x = on_device(x) if x.size * math.prod(ints(repeats)) > MAX_FOLDED else x
    return library(x).tile(x, ints(repeats))


@table.add("Concat", folds=True, since=4)
def concatenate(*xs: Any, axis: int) -> Any:
    return library(xs[0]).concatenate(xs, axis=axis)


def part(x: Any, axis: int, key: Any) -> Any:
    return x[(*[slice(None)] * as_axis("axis", axis, x.shape), key, ...)]


def pieces(x: Any, axis: int, sizes: list[int]) -> tuple[Any, ...]:
    if sum(sizes) != x.shape[axis] or min(sizes, default=0) < 0:
        raise ShapeError(f"cannot split axis {axis} of shape {x.shape} into {sizes}")
    return tuple(part(x, axis, slice(*ends)) for ends in pairwise(accumulate(sizes, initial=0)))


@table.add("Split", static="split", folds=True, since=2, results=None)
def split(x: Any, split: Any = None, *, axis: int = 0, num_outputs: int = 0, outputs: int) -> Any:
    count, size = num_outputs or outputs, x.shape[axis]
    each = ceil_div(size, count)
    even = [max(min(each, size - each * at), 0) for at in range(count)]
    return pieces(x, axis, ints(split) or even)


@table.add("Slice", static="starts ends axes steps", folds=True)
def sliced(x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    key, count = [slice(None)] * x.ndim, len(ints(starts))
    for start, end, axis, step in zip(
        ints(starts),
        ints(ends),
        ints(axes) or range(count),
        ints(steps) or [1] * count,
        strict=True,
    ):
        if step < 0 and end in OPEN_ENDS:
            end = -end
        size = x.shape[axis]  # Going back from before the start still takes the first element.
        start, end = min(max(start, -size), size), min(max(end, -size - 1), size)
        key[axis] = slice(start, end, min(max(step, -size - 1), size + 1))
    return x[(*key, ...)]


@table.add(
    "Pad", static="pads axes", folds=True, since=2, mode=("constant", "reflect", "edge", "wrap")
)
def pad(x: Any, pads: Any, value: Any = None, axes: Any = None, *, mode: str = "constant") -> Any:
    widths, pads = [(0, 0)] * x.ndim, ints(pads)
    half = len(pads) // 2
    for axis, before, after in zip(
        ints(axes) or range(x.ndim), pads[:half], pads[half:], strict=True
    ):
        size = x.shape[axis]  # A cut past the far end takes from what is added there.
        widths[axis] = max(before + min(size + after, 0), 0), max(after + min(size + before, 0), 0)
        x = part(x, axis, slice(max(-before, 0), after if after < 0 else None))
    if not x.ndim:
        return x
    xp = library(x)
    padded = xp.pad(x, widths, mode)
    if mode != "constant" or value is None:
        return padded
    value = value if isinstance(value, float) else value.reshape(())
    return xp.where(xp.pad(xp.ones(x.shape, "bool"), widths), padded, value)


@table.add("CenterCropPad", static="shape")
def crop_or_pad(x: Tensor, shape: Any, *, axes: list[int] | None = None) -> Any:
    axes = axes or list(range(x.ndim))
    extras = [size - x.shape[axis] for axis, size in zip(axes, ints(shape), strict=True)]
    befores = [int(extra / 2) for extra in extras]
    return pad(x, befores + [a - b for a, b in zip(extras, befores, strict=True)], None, axes)


@table.add("Trilu", static="k", folds=True)
def trilu(x: Any, k: Any = None, *, upper: int = 1) -> Any:
    reach = sum(x.shape[-2:])
    offset = 0 if k is None else min(max(number(k), -reach), reach)
    return (library(x).triu if upper else library(x).tril)(x, k=offset)


@table.add("DepthToSpace", mode=BLOCK_ORDERS)
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Any:
    if mode == "DCR":  # The place in a block is the channel's slower index.
        x = pw.nn.functional.channel_shuffle(x, blocksize**2)
    return pw.nn.functional.pixel_shuffle(x, blocksize)


@table.add("SpaceToDepth", mode=BLOCK_ORDERS)
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Any:
    result = pw.nn.functional.pixel_unshuffle(x, blocksize)
    return pw.nn.functional.channel_shuffle(result, x.shape[1]) if mode == "DCR" else result


# Operators that pick or place elements by index.

COMBINERS = {"add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}
REDUCTIONS = ("none", *COMBINERS)


@table.add("Gather", passes=True)
def gather(x: Any, indices: Any, *, axis: int = 0) -> Any:
    if isinstance(indices, np.ndarray):
        if isinstance(x, np.ndarray):
            return part(x, axis, indices)
        if not indices.ndim:
            return part(x, axis, indices.item())
    return pw.take(on_device(x), indices, axis=axis)


@table.add(f"{OWN}Gather", static="is_in_range", passes=True)
def look_up(x: Any, indices: Any, is_in_range: Any, *, axis: int = 0) -> Any:
    if isinstance(indices, np.ndarray) or not is_in_range or not x.size:
        return gather(x, indices)
    return wrap(take_unchecked(node(x), node(indices), 0))


def _element_key(x: Tensor, indices: Tensor, axis: int) -> tuple[Any, ...]:
    if indices.ndim != x.ndim:
        raise ShapeError(f"indices of shape {indices.shape} need as many axes as shape {x.shape}")
    key: list[Any] = list(pw.indices(indices.shape, sparse=True))
    key[axis] = indices
    return tuple(key)


@table.add("GatherElements", folds=True)
def gather_elements(x: Any, indices: Any, *, axis: int = 0) -> Any:
    key = [slice(size) for size in indices.shape]
    key[axis] = slice(None)
    return library(x).take_along_axis(x[tuple(key)], indices, axis=axis)


@table.add("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Any:
    batches = pw.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return x[(*batches, *pw.unstack(indices, axis=-1))]


def _scattered(x: Tensor, key: tuple[Any, ...], updates: Tensor, reduction: str) -> Any:
    result = x.copy()
    if reduction == "none":
        result[key] = updates
    else:
        getattr(pw, COMBINERS[reduction]).at(result, key, updates)
    return result


@table.add("Scatter ScatterElements", reduction=REDUCTIONS)
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Any:
    return _scattered(x, _element_key(x, indices, axis), updates, reduction)


@table.add("ScatterND", reduction=REDUCTIONS)
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Any:
    first = pw.zeros(indices.shape[:-1], pw.int32)  # So that an empty index picks all of `x`.
    return _scattered(x[None], (first, *pw.unstack(indices, axis=-1)), updates, reduction)[0]


@table.add("TensorScatter", mode=("linear", "circular"))
def scatter_into_cache(
    cache: Tensor, update: Tensor, starts: Any = None, *, axis: int = -2, mode: str = "linear"
) -> Any:
    places = along(pw.arange(update.shape[axis]), axis, cache.ndim)
    places = places if starts is None else places + along(starts, 0, cache.ndim)
    places = places % cache.shape[axis] if mode == "circular" else places
    return scatter_elements(cache, pw.broadcast_to(places, update.shape), update, axis=axis)


@table.add("OneHot", static="depth")
def one_hot(indices: Tensor, depth: Any, values: Tensor, *, axis: int = -1, opset: int) -> Any:
    count, places = int(number(depth)), pw.expand_dims(converted(indices, pw.int64), axis)
    places = pw.where(places < 0, places + count, places) if opset >= 11 else places
    return pw.where(places == along(pw.arange(count), axis, places.ndim), values[1], values[0])


@table.add("Compress", static="condition")
def compress(x: Tensor, condition: Any, *, axis: int | None = None) -> Any:
    return pw.take(x, np.flatnonzero(condition), axis=axis)


table[f"{OWN}Count"] = Operator(lambda x: (x != 0).sum(), folds=True)


@table.add("NonZero", static="count", folds=True)
def nonzero(x: Any, count: Any = None) -> Any:
    if not x.ndim:
        return np.zeros((0, int(x != 0) if count is None else number(count)), np.int64)
    if isinstance(x, np.ndarray):
        return np.array(np.nonzero(x), np.int64)
    from pyweb_tensor._src.runtime.eager import flatnonzero

    flat = wrap(flatnonzero(node(x), number(count)))
    strides = [math.prod(x.shape[axis + 1 :]) for axis in range(x.ndim)]
    rows = [flat // step % size for step, size in zip(strides, x.shape, strict=True)]
    return pw.stack(rows).astype(pw.int64)


@table.add("Unique", waits=True, results=4)
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> Any:
    values, firsts, inverse, counts = pw.unique(x, True, True, True, axis)
    inverse = inverse.reshape(-1)
    if not sorted:
        order = pw.argsort(firsts)
        values = pw.take(values, order, axis=axis or 0)
        firsts, counts, inverse = firsts[order], counts[order], pw.argsort(order)[inverse]
    return values, *(found.astype(pw.int64) for found in (firsts, inverse, counts))


@table.add("TopK", static="k", results=2)
def top_k(x: Tensor, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> Any:
    if not 0 <= number(k) <= x.shape[axis]:
        raise ShapeError(f"cannot take {number(k)} along axis {axis} of shape {x.shape}")
    axis = as_axis("TopK", axis, x.shape)
    order = wrap(swap_last(argsort(swap_last(node(x), axis), bool(largest), number(k)), axis))
    return pw.take_along_axis(x, order, axis=axis), order.astype(pw.int64)


@table.add("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Any:
    times = along(pw.arange(x.shape[time_axis]), time_axis, x.ndim)
    ends = along(lengths, batch_axis, x.ndim)
    places = pw.broadcast_to(pw.where(times < ends, ends - 1 - times, times), x.shape)
    return pw.take_along_axis(x, places, axis=time_axis)
