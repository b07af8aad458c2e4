"""Joining, repeating and rearranging elements, into new tensors."""

# mypy: disable-error-code="override, assignment"

from __future__ import annotations

import itertools
from collections.abc import Sequence
from math import prod
from operator import index
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions import views
from pyweb_tensor._src.graph.functions.ranges import lower_triangle
from pyweb_tensor._src.graph.node import Node, where
from pyweb_tensor._src.graph.shapes import as_shape, with_length
from pyweb_tensor._src.graph.view import View, dense
from pyweb_tensor._src.runtime import eager
from pyweb_tensor._src.tensor.handle import Handle, node_of
from pyweb_tensor.torch._base import TensorBase
from pyweb_tensor.torch._names import unpacked
from pyweb_tensor.torch._ops import shapes
from pyweb_tensor.torch._ops.table import (
    Dims,
    Number,
    Tensor,
    as_dim,
    as_dims,
    function,
    in_place,
    op,
    ranked,
    seen,
)

__all__ = [
    "block_diag", "cartesian_prod", "cat", "column_stack", "combinations", "concat", "concatenate",
    "constant_pad_nd", "diag", "diag_embed", "diagflat", "dstack", "fill", "fill_", "flip",
    "fliplr", "flipud", "hstack", "meshgrid", "repeat_interleave", "roll", "rot90", "row_stack",
    "stack", "tile", "tril", "triu", "vander", "vstack", "zero_",
]  # fmt: skip


def _nodes(name: str, tensors: Sequence[Tensor]) -> list[Node]:
    if not isinstance(tensors, (list, tuple)):
        raise TypeError(f"{name}: expected a list of tensors, got a {type(tensors).__name__}")
    for at, x in enumerate(tensors):
        if not isinstance(x, Handle):
            raise TypeError(f"{name}: element {at} is a {type(x).__name__}, and not a tensor")
    return [*map(node_of, tensors)]


@function
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """The tensors joined along a dimension. Any of shape `(0,)` only count towards the dtype."""
    parts = _nodes("cat", tensors)
    sizes = [part.shape for part in parts]
    if not parts:
        raise ShapeError("cat: expected a non-empty list of tensors")
    if () in sizes:
        raise ShapeError("cat: a zero-dimensional tensor cannot be concatenated; use stack")
    if (0,) in sizes:
        shape = next((size for size in sizes if size != (0,)), None)
        if shape is None:
            return eager.concatenate("cat", parts, 0)
        empty = with_length(shape, as_dim("cat", dim, len(shape)), 0)
        parts = [views.reshape(x, empty) if x.shape == (0,) else x for x in parts]
    return eager.concatenate("cat", parts, dim)


@function
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """The tensors joined along a new dimension."""
    return eager.stack(_nodes("stack", tensors), dim)


@function
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """The tensors joined along their columns, or vectors end to end."""
    parts = shapes.atleast_1d(tensors)
    return cat(parts, int(bool(parts) and parts[0].ndim > 1))


@function
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """The tensors joined along their rows."""
    return cat(shapes.atleast_2d(tensors))


@function
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """The tensors joined along their third dimension."""
    return cat(shapes.atleast_3d(tensors), 2)


@function
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """The tensors side by side, with each vector as a column."""
    return cat([x.reshape(x.numel(), 1) if x.ndim < 2 else x for x in map(seen, tensors)], 1)


@function
def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with the given ones along its diagonal."""
    blocks = _nodes("block_diag", shapes.atleast_2d(tensors))
    width, start, rows = sum(block.shape[-1] for block in blocks), 0, []
    for block in blocks:
        ranked("block_diag", block, 2)
        rows.append(views.pad_with_zeros(block, [(0, 0), (start, width - start - block.shape[1])]))
        start += block.shape[1]
    return eager.concatenate("block_diag", rows, 0)


@function
def meshgrid(*tensors: Tensor, indexing: str | None = None) -> tuple[Tensor, ...]:
    """A grid of coordinates for each vector."""
    if indexing not in (None, "ij", "xy"):
        raise ShapeError(f"meshgrid: indexing is {indexing!r}; use 'ij' or 'xy'")
    vectors = [*map(seen, unpacked(tensors))]
    dims = [*range(len(vectors))]
    if indexing == "xy":
        dims[:2] = reversed(dims[:2])
    shape, grids = [vectors[at].numel() for at in dims], []
    for x, at in zip(vectors, dims, strict=True):
        ranked("meshgrid", x, 0, 1)
        grids.append(x.reshape(with_length((1,) * len(dims), at, x.numel())).expand(shape))
    return tuple(grids)


@function
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element of each vector."""
    for x in tensors:
        ranked("cartesian_prod", x, 1)
    return stack(meshgrid(*tensors), -1).flatten(0, -2) if len(tensors) > 1 else tensors[0]


@op
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each choice of `r` elements of a vector."""
    ranked("combinations", input, 1)
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    places = np.array([*choose(range(len(input)), r)], np.int32)
    return input[places.reshape(-1, r)] if r else input[:0].clone()


@op
def repeat(input: Tensor, *sizes: Any, repeats: Sequence[int] | None = None) -> Tensor:
    """The whole tensor repeated so many times along each dimension."""
    x, counts = node_of(input), as_shape("repeat", unpacked(sizes) if repeats is None else repeats)
    if len(counts) < len(x.shape):
        raise ShapeError(f"repeat: needs a count for each dimension of {x.shape}, got {counts}")
    shape, strides, _ = dense((1,) * (len(counts) - len(x.shape)) + x.shape)
    pairs = [*zip(counts, shape, strict=True)]
    wide = View(sum(pairs, ()), tuple([step for stride in strides for step in (0, stride)]))
    return views.reshape(views.view_of(x, wide), tuple(map(prod, pairs)))


@op
def tile(input: Tensor, *counts: Any, dims: Sequence[int] | None = None) -> Tensor:
    """`repeat`, where leading counts of 1 may be left out."""
    given = unpacked(counts) if dims is None else dims
    return repeat(input, (1,) * (input.ndim - len(given)) + tuple(given))


@op
def repeat_interleave(
    input: Tensor, repeats: Any = None, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Each slice along a dimension, or each element, repeated; or each position, as often as
    `input` says."""
    if repeats is None:
        return repeat_interleave(input.new_ones(input.shape).cumsum(0).to(input) - 1, input)
    x, at = (input.reshape(-1), 0) if dim is None else (input, as_dim("repeat", dim, input.ndim))
    if isinstance(repeats, pw.Tensor):
        return pw.repeat(x, repeats, at)
    shape = tuple(x.shape)
    wide = x.unsqueeze(at + 1).expand(
        *shape[: at + 1], *as_shape("repeat", repeats), *shape[at + 1 :]
    )
    return views.reshape(node_of(wide), with_length(shape, at, shape[at] * index(repeats)))


@op
def flip(input: Tensor, *order: Any, dims: Sequence[int] | None = None) -> Tensor:
    """A copy with the elements reversed along the given dimensions."""
    x, given = node_of(input), unpacked(order if dims is None else (dims,))
    for at in as_dims("flip", given, len(x.shape)) if given else ():
        x = views.flipped(x, at)
    return x


@op
def fliplr(input: Tensor) -> Tensor:
    """The columns reversed."""
    if input.ndim < 2:
        raise ShapeError(f"fliplr: needs at least 2 dimensions, got {input.shape}")
    return flip(input, 1)


@op
def flipud(input: Tensor) -> Tensor:
    """The rows reversed."""
    if not input.ndim:
        raise ShapeError("flipud: needs at least 1 dimension, got a 0-d tensor")
    return flip(input, 0)


@op
def roll(input: Tensor, shifts: int | Sequence[int], dims: Dims = None) -> Tensor:
    """The elements moved along dimensions, or along the flattened tensor, in a cycle."""
    steps, along = unpacked((shifts,)), () if dims is None else unpacked((dims,))
    if len(steps) != max(len(along), 1):
        raise ShapeError(f"roll: shifts {shifts} and dims {dims} have to be as many")
    return pw.roll(input, steps, along) if along else pw.roll(input, steps[0])


@op
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """The tensor turned `k` times from the first of two dimensions towards the second."""
    if len(dims) != 2 or input.ndim < 2:
        raise ShapeError(f"rot90: needs two dimensions, got {dims} of {input.shape}")
    return node_of(pw.rot90(input, k, as_dims("rot90", dims, input.ndim)))


def _lower(name: str, x: Node, diagonal: int) -> Node:
    if len(x.shape) < 2:
        raise ShapeError(f"{name}: needs at least 2 dimensions, got {x.shape}")
    return lower_triangle(x.shape[-2], x.shape[-1], index(diagonal), x.device)


@op
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """The matrices with zeros above a diagonal."""
    x = node_of(input)
    return where(_lower("tril", x, diagonal), x, x.like(0))


@op
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """The matrices with zeros below a diagonal."""
    x = node_of(input)
    return where(_lower("triu", x, diagonal - 1), x.like(0), x)


@op
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices with the last dimension's elements on a diagonal."""
    size = input.size(-1) + abs(offset)
    result = input.new_zeros(*input.shape[:-1], size, size)
    result.diagonal(offset, -2, -1).copy_(input)
    return node_of(result.movedim((-2, -1), (dim1, dim2)))


@op
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """A matrix with this vector on a diagonal, or a copy of that diagonal of this matrix."""
    ranked("diag", input, 1, 2)
    return diag_embed(input, diagonal) if input.ndim == 1 else node_of(input.diagonal(diagonal))


@op
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """A matrix with all the elements on a diagonal."""
    return diag_embed(input.reshape(input.numel()), offset)


@op
def fill_diagonal_(input: Tensor, fill_value: Number, wrap: bool = False) -> Tensor:
    """Set the main diagonal. With `wrap`, it starts again further down a tall matrix."""
    if input.ndim < 2 or (input.ndim > 2 and len(set(input.shape)) > 1):
        raise ShapeError(f"fill_diagonal_: needs a matrix or equal sizes, got {input.shape}")
    for start in range(0, len(input) if wrap else 1, input.shape[1] + 1):
        part = input[start:]
        while part.ndim > 1:
            part = part.diagonal()
        part.fill_(fill_value)
    return input


@op
def fill(input: Tensor, value: Number) -> Tensor:
    """A copy with every element set to `value`."""
    return input.clone().fill_(value)


@op
def fill_(input: Tensor, value: Number) -> Tensor:
    """Set every element to `value`."""
    return input.fill_(value)


@op
def zero_(input: Tensor) -> Tensor:
    """Set every element to zero."""
    return input.zero_()


@op
def constant_pad_nd(input: Tensor, pad: Sequence[int], value: Number = 0) -> Tensor:
    """`nn.functional.pad`, with a constant."""
    return pw.nn.functional.pad(input, tuple(pad), "constant", value)


@op
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    """A row of `N` powers for each element of a vector."""
    ranked("vander", x, 1)
    count = len(x) if N is None else N
    powers = cat([x.new_ones(len(x), 1), x[:, None].expand(-1, max(count - 1, 0))], 1).cumprod(1)
    return node_of(powers[:, :count]) if increasing else flip(powers[:, :count], 1)


concat = concatenate = cat
row_stack = vstack


class JoiningMethods(TensorBase):
    __slots__ = ()

    diag = diag
    diag_embed = diag_embed
    diagflat = diagflat
    fill_diagonal_ = fill_diagonal_
    flip = flip
    fliplr = fliplr
    flipud = flipud
    repeat = repeat
    repeat_interleave = repeat_interleave
    roll = roll
    rot90 = rot90
    tile = tile
    tril = tril
    tril_ = in_place(tril)
    triu = triu
    triu_ = in_place(triu)
