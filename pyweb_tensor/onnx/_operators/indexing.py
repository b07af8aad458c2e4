"""Operators that pick or place elements by index."""

import math
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.gather import take_unchecked
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor.onnx._graph.operator import (
    OWN,
    Operator,
    Table,
    along,
    converted,
    library,
    number,
    on_device,
)
from pyweb_tensor.onnx._operators.shapes import part

table = Table()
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
def gather_slices(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Any:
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
def scatter_slices(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Any:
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
        values, firsts, counts = (
            pw.take(values, order, axis=axis or 0),
            firsts[order],
            counts[order],
        )
        inverse = pw.argsort(order)[inverse]
    return values, *(found.astype(pw.int64) for found in (firsts, inverse, counts))


@table.add("TopK", static="k", results=2)
def top(x: Tensor, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> Any:
    if not 0 <= number(k) <= x.shape[axis]:
        raise ShapeError(f"cannot take {number(k)} along axis {axis} of shape {x.shape}")
    order = pw.argsort(x, axis=axis, descending=bool(largest), stable=True)
    order = part(order, axis, slice(number(k)))
    return pw.take_along_axis(x, order, axis=axis), order.astype(pw.int64)


@table.add("ReverseSequence")
def reverse_each(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Any:
    times = along(pw.arange(x.shape[time_axis]), time_axis, x.ndim)
    ends = along(lengths, batch_axis, x.ndim)
    places = pw.broadcast_to(pw.where(times < ends, ends - 1 - times, times), x.shape)
    return pw.take_along_axis(x, places, axis=time_axis)
