"""Joining tensors into new ones, and splitting them into views."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from pyweb_tensor.api.manipulation import atleast_3d, moveaxis
from pyweb_tensor.core.dtypes import optional_dtype
from pyweb_tensor.core.errors import DTypeError, ShapeError
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.shapes import as_axis, as_ints
from pyweb_tensor.graph import views
from pyweb_tensor.graph.elementwise import cast
from pyweb_tensor.handle.pairing import together
from pyweb_tensor.handle.tensor import Tensor, as_tensor, deliver, wrap

__all__ = [
    "append",
    "array_split",
    "block",
    "column_stack",
    "concat",
    "concatenate",
    "dsplit",
    "dstack",
    "hsplit",
    "hstack",
    "split",
    "stack",
    "unstack",
    "vsplit",
    "vstack",
]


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
    arrays: Iterable[Any], /, axis: int | None = 0, out: Any = None, *, dtype: Any = None
) -> Tensor:
    """The tensors joined along an existing axis; with `axis=None`, flattened and joined."""
    parts = _parts("concatenate", arrays, dtype)
    if axis is None:
        parts = [views.flattened(part) for part in parts]
    return deliver(
        "concatenate", views.concatenate("concatenate", parts, axis or 0, settle=True), out
    )


concat = concatenate


def stack(arrays: Iterable[Any], axis: int = 0, out: Any = None, *, dtype: Any = None) -> Tensor:
    """Tensors of one shape, joined along a new axis."""
    return deliver("stack", views.stack(_parts("stack", arrays, dtype), axis), out)


def hstack(tup: Iterable[Any], *, dtype: Any = None) -> Tensor:
    """The tensors joined side by side: along axis 1, or end to end if they are vectors."""
    parts = _parts("hstack", tup, dtype, 1)
    axis = 1 if parts and len(parts[0].shape) > 1 else 0
    return wrap(views.concatenate("hstack", parts, axis, settle=True))


def vstack(tup: Iterable[Any], *, dtype: Any = None) -> Tensor:
    """The tensors joined along axis 0, with vectors as rows."""
    return wrap(views.concatenate("vstack", _parts("vstack", tup, dtype, 2), 0, settle=True))


def dstack(tup: Iterable[Any]) -> Tensor:
    """The tensors joined along axis 2, after `atleast_3d`."""
    return concatenate([atleast_3d(wrap(part)) for part in together(tup)], 2)


def column_stack(tup: Iterable[Any]) -> Tensor:
    """The tensors joined along axis 1, with vectors as columns."""
    parts = [x if len(x.shape) > 1 else views.reshape(x, (x.size, 1)) for x in together(tup)]
    return wrap(views.concatenate("column_stack", parts, 1, settle=True))


def append(arr: Any, values: Any, axis: int | None = None) -> Tensor:
    """A new tensor with `values` after `arr`. Without an axis, both are flattened."""
    return concatenate((arr, values), axis)


def block(arrays: Any) -> Tensor:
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


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """A view for each position along an axis, without that axis."""
    x = as_tensor(x)
    return tuple(moveaxis(x, as_axis("unstack", axis, x.shape), 0))


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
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


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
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


def hsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along axis 1, or along the only axis of a vector."""
    x = as_tensor(ary)
    return split(x, indices_or_sections, 1 if x.ndim > 1 else 0)


def vsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along axis 0 of a tensor with at least two axes."""
    x = as_tensor(ary)
    if x.ndim < 2:
        raise ShapeError(f"vsplit: needs at least two axes, but the shape is {x.shape}")
    return split(x, indices_or_sections, 0)


def dsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along axis 2."""
    return split(ary, indices_or_sections, 2)
