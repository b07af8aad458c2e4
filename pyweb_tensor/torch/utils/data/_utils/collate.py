"""Joining samples into a batch, with one upload or one gather however many there are."""

from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from contextlib import suppress
from copy import copy
from operator import attrgetter, countOf
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import defaults, encode, from_bits
from pyweb_tensor._src.graph.functions.composites import Formula
from pyweb_tensor._src.graph.functions.creation import stored
from pyweb_tensor._src.graph.functions.gather import gather
from pyweb_tensor._src.graph.functions.views import reshape, view_of
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.graph.node import Node, apply
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.graph.primitives.movement import BUFFER, CONST, VIEW
from pyweb_tensor._src.graph.storage import host_view, split_view
from pyweb_tensor._src.graph.view import View
from pyweb_tensor._src.runtime.eager import stack
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor as PlainTensor
from pyweb_tensor.torch._base import created, wrap
from pyweb_tensor.torch._conversions import as_tensor, tensor
from pyweb_tensor.torch._devices import CPU

MAX_DEPTH = 12  # Of the ops on each sample that are redone once for the whole batch.

Collators = dict[Any, Callable[..., Any]]


def _on_host(nodes: Sequence[Node]) -> Node | None:
    parts = []
    for node in nodes:
        if node.op is BUFFER and node.value.host is not None:
            parts.append(node.value.host.reshape(node.shape))
            continue
        base, view = split_view(node)
        if base.op is not BUFFER or base.value.host is None:
            return None
        parts.append(host_view(base, view))
    return stored(np.array(parts, order="C"), nodes[0].device, nodes[0].dtype)


def _of_views(nodes: Sequence[Node], depth: int) -> Node | None:
    """Parts of one tensor are a gather. The same view of each of many is a view of their batch."""
    bases, views = zip(*map(split_view, nodes), strict=True)
    base, view = bases[0], views[0]
    if len({each.strides for each in views}) > 1:
        return None
    if len(set(bases)) == 1 and base.op is not CONST:
        places = np.array([each.offset for each in views], np.int32)
        for size, stride in zip(view.shape, view.strides, strict=True):
            places = places[..., None] + np.arange(size, dtype=np.int32) * stride
        return gather(base, stored(places))
    if len(set(views)) > 1 or not _are_alike(bases):
        return None
    spread = View((len(nodes), *view.shape), (base.size, *view.strides), view.offset)
    return view_of(_stacked(bases, depth + 1), spread)


def _of_results(nodes: Sequence[Node], depth: int) -> Node | None:
    """The same elementwise op on each sample is that op on the batch."""
    first = nodes[0]
    columns = list(zip(*map(attrgetter("srcs"), nodes), strict=True))
    if not _share("arg", nodes) or not all(map(_are_alike, columns)):
        return None
    sources = []
    for column in columns:
        one = column[0]
        is_same = len({*column}) == 1 or (
            one.op is CONST and _share("op", column) and _share("value", column)
        )
        shape = len(nodes), *[1] * (len(first.shape) - len(one.shape)), *one.shape
        sources.append(one if is_same else reshape(_stacked(column, depth + 1), shape))
    if all(len(source.shape) <= len(first.shape) for source in sources):
        return None
    return apply(first.op, sources, (len(nodes), *first.shape), first.dtype, first.arg)


def _are_alike(nodes: Sequence[Node]) -> bool:
    return _share("shape", nodes) and _share("dtype", nodes)


def _share(field: str, nodes: Sequence[Node]) -> bool:
    """Whether they agree in it. This makes no Python call for each sample."""
    return countOf(map(attrgetter(field), nodes), getattr(nodes[0], field)) == len(nodes)


def _stacked(nodes: Sequence[Node], depth: int = 0) -> Node:
    """Nodes of one shape and dtype, through which no gradient flows, along a new first axis."""
    found = _on_host(nodes)
    op = nodes[0].op
    if found is None and depth < MAX_DEPTH and _share("op", nodes):
        if op is CONST:
            bits = [_bytes_of(node) for node in nodes]
            values = np.frombuffer(b"".join(bits), nodes[0].dtype._stored)
            rows = np.repeat(values, nodes[0].size).reshape(len(nodes), *nodes[0].shape)
            found = stored(rows, nodes[0].device, nodes[0].dtype)
        elif op is VIEW:
            found = _of_views(nodes, depth)
        elif isinstance(op, (Elementwise, Formula)):
            found = _of_results(nodes, depth)
    return found or stack(nodes, 0)


def _bytes_of(constant: Node) -> bytes:
    return encode(np.asarray(from_bits(constant.value, constant.dtype)), constant.dtype).tobytes()


def _same_shapes(shapes: list[Any]) -> None:
    for at, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise RuntimeError(
                f"default_collate: each tensor has to be of equal size, but sample 0 has "
                f"{list(shapes[0])} and sample {at} has {list(shape)}; pad them in a collate_fn"
            )


def collate_tensor_fn(batch: Sequence[Any], *, collate_fn_map: Collators | None = None) -> Any:
    """The tensors along a new first dimension."""
    if not all(issubclass(kind, PlainTensor) for kind in {*map(type, batch)}):
        kinds = sorted({type(x).__name__ for x in batch})
        raise TypeError(f"default_collate: cannot join tensors with other samples, got {kinds}")
    nodes = [*map(node_of, batch)]
    _same_shapes([node.shape for node in nodes])
    is_simple = _are_alike(nodes) and nodes[0].size > 0 and not is_recording()
    if not is_simple or any(map(attrgetter("tape"), nodes)):
        return wrap(defaults.of_torch.call(stack, nodes, 0))
    return created(_stacked(nodes), as_tensor(batch[0]).device)


def _collate_arrays(batch: Sequence[Any], *, collate_fn_map: Collators | None = None) -> Any:
    if batch[0].dtype.kind not in "biufc":
        raise TypeError(f"default_collate: cannot batch arrays of {batch[0].dtype}")
    _same_shapes([np.shape(x) for x in batch])
    return tensor(np.array(batch), device=CPU)


def _collate_numbers(batch: Sequence[Any], *, collate_fn_map: Collators | None = None) -> Any:
    is_float = isinstance(batch[0], float)
    return tensor(np.array(batch, np.float64) if is_float else list(batch), device=CPU)


def _collate_strings(batch: Sequence[Any], *, collate_fn_map: Collators | None = None) -> Any:
    return batch


default_collate_fn_map: Collators = {
    PlainTensor: collate_tensor_fn,
    (str, bytes): _collate_strings,
    (np.ndarray, np.number, np.bool_): _collate_arrays,
    (int, float): _collate_numbers,
}


def _rebuilt(like: Any, items: Any) -> Any:
    """A dict or a list, in the class of the sample if that can hold it. A tuple gives a list."""
    if isinstance(like, tuple):
        return type(like)(*items) if hasattr(like, "_fields") else items
    if type(like) is type(items):
        return items
    with suppress(TypeError):
        if not isinstance(like, (MutableMapping, MutableSequence)):
            return type(like)(items)
        clone = copy(like)
        for key, item in items.items() if isinstance(items, dict) else enumerate(items):
            clone[key] = item
        return clone
    return items


def collate(batch: Sequence[Any], *, collate_fn_map: Collators | None = None) -> Any:
    """Join samples by the function that `collate_fn_map` has for their type, or else by parts."""
    first, table = batch[0], collate_fn_map or {}
    for kind in (type(first),) if type(first) in table else table:
        if isinstance(first, kind):
            return table[kind](batch, collate_fn_map=table)
    if isinstance(first, Mapping):
        parts = {key: collate([x[key] for x in batch], collate_fn_map=table) for key in first}
        return _rebuilt(first, parts)
    if not isinstance(first, Sequence) or isinstance(first, str):
        raise TypeError(
            "default_collate: batch must contain tensors, arrays, numbers, dicts or lists; found "
            f"{type(first)}. Convert it in a transform, such as ToTensor, or pass a collate_fn"
        )
    if len(lengths := set(map(len, batch))) > 1:
        raise RuntimeError(f"default_collate: samples are not of equal size: {sorted(lengths)}")
    columns = zip(*batch, strict=True)
    return _rebuilt(first, [collate(column, collate_fn_map=table) for column in columns])


def default_collate(batch: Sequence[Any]) -> Any:
    """One batch from samples: tensors, arrays, numbers, strings, or tuples and dicts of them."""
    return collate(batch, collate_fn_map=default_collate_fn_map)


def default_convert(data: Any) -> Any:
    """One sample, with tensors in place of its NumPy arrays."""
    if isinstance(data, (PlainTensor, str, bytes)):
        return data
    if isinstance(data, (np.ndarray, np.generic)):
        return as_tensor(data) if data.dtype.kind in "biufc" else data
    if isinstance(data, Mapping):
        return _rebuilt(data, {key: default_convert(data[key]) for key in data})
    return _rebuilt(data, [*map(default_convert, data)]) if isinstance(data, Sequence) else data
