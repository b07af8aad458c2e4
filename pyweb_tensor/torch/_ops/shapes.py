"""Views: the same elements in another shape or order."""

# mypy: disable-error-code="override, assignment"

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate
from math import prod
from operator import index
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.graph import shapes
from pyweb_tensor._src.graph.dtypes import DType, DTypeName, as_dtype
from pyweb_tensor._src.graph.errors import AxisError, DTypeError, ShapeError
from pyweb_tensor._src.graph.functions import views
from pyweb_tensor._src.graph.node import binary
from pyweb_tensor._src.graph.primitives.elementwise import COMPLEX
from pyweb_tensor._src.graph.shapes import as_shape, resolve_reshape, with_length
from pyweb_tensor._src.graph.storage import is_unknown
from pyweb_tensor._src.graph.view import View, view_from
from pyweb_tensor._src.tensor.handle import Handle, base_of, layout_of, node_of
from pyweb_tensor._src.tensor.virtual_views import read_only
from pyweb_tensor.torch._base import Size, TensorBase
from pyweb_tensor.torch._names import unpacked
from pyweb_tensor.torch._ops.table import (
    Dims,
    F,
    Tensor,
    as_dim,
    as_dims,
    floats,
    function,
    named,
    op,
    ranked,
    seen,
)

__all__ = [
    "adjoint", "alias_copy", "as_strided", "as_strided_", "as_strided_copy", "as_strided_scatter",
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_shapes", "broadcast_tensors",
    "broadcast_to", "chunk", "clone", "detach", "detach_", "detach_copy", "diagonal",
    "diagonal_copy", "diagonal_scatter", "dsplit", "expand_copy", "flatten", "get_device", "hsplit",
    "imag", "is_complex", "is_conj", "is_floating_point", "is_neg", "is_nonzero", "is_same_size",
    "is_signed", "moveaxis", "movedim", "narrow", "narrow_copy", "numel", "permute", "permute_copy",
    "ravel", "real", "reshape", "resize_as_", "select", "select_copy", "select_scatter",
    "slice_copy", "slice_scatter", "split", "split_copy", "split_with_sizes",
    "split_with_sizes_copy", "squeeze", "squeeze_copy", "swapaxes", "swapdims", "t", "t_copy",
    "tensor_split", "transpose", "transpose_copy", "unbind", "unbind_copy", "unflatten",
    "unfold_copy", "unsafe_chunk", "unsafe_split", "unsafe_split_with_sizes", "unsqueeze",
    "unsqueeze_copy", "view_as_complex", "view_as_complex_copy", "view_as_real",
    "view_as_real_copy", "view_copy", "vsplit",
]  # fmt: skip


def _reshaped(input: Tensor, shape: tuple[int, ...]) -> Tensor:
    found = layout_of(input).reshape(shape)
    return input._viewed(found) if found else views.reshape(node_of(input), shape)


@op
def reshape(input: Tensor, *sizes: Any, shape: Sequence[int] | None = None) -> Tensor:
    """The elements in a new shape, where one size may be -1. A view, if strides allow."""
    wanted = shape if shape is not None else sizes[0] if len(sizes) == 1 else sizes
    return _reshaped(input, resolve_reshape(layout_of(input).shape, wanted))


@op
def view(input: Tensor, *sizes: Any, size: Any = None, dtype: Any = None) -> Tensor:
    """A view in a new shape, or of the bytes in another dtype. It raises where `reshape` copies."""
    wanted = size if size is not None else sizes[0] if len(sizes) == 1 else sizes
    if dtype is not None or isinstance(wanted, (DTypeName, DType)):
        return pw.Tensor.view(input, as_dtype(dtype or wanted))
    layout = layout_of(input)
    shape = resolve_reshape(layout.shape, wanted)
    if (found := layout.reshape(shape)) is None:
        raise ShapeError(
            f"view: size {shape} is not compatible with the tensor's size and stride; "
            "use .reshape()"
        )
    return input._viewed(found)


@op
def view_as(input: Tensor, other: Tensor) -> Tensor:
    """`view`, with the shape of `other`."""
    return view(input, other.shape)


@op
def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """`reshape`, with the shape of `other`."""
    return reshape(input, other.shape)


@op
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """One dimension for those from `start_dim` to `end_dim`. A view, if strides allow."""
    shape = layout_of(input).shape
    first, last = as_dim("flatten", start_dim, len(shape)), as_dim("flatten", end_dim, len(shape))
    if first > last:
        raise ShapeError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    if shape and first == last:
        return input
    return _reshaped(input, (*shape[:first], prod(shape[first : last + 1]), *shape[last + 1 :]))


@op
def ravel(input: Tensor) -> Tensor:
    """The elements along one dimension: a view if they are consecutive, or else a copy."""
    return view(input.contiguous(), input.numel())


@op
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """A view with a dimension split into several."""
    shape = layout_of(input).shape
    at = shapes.as_axis("unflatten", dim, shape)
    parts = resolve_reshape(shape[at : at + 1], sizes)
    return _reshaped(input, (*shape[:at], *parts, *shape[at + 1 :]))


@op
def squeeze(input: Tensor, *dims: Any, dim: Dims = None) -> Tensor:
    """A view without the given dimensions where their size is 1, or without all such."""
    layout = layout_of(input)
    wanted = dim if not dims else dims[0] if len(dims) == 1 else dims
    is_empty = isinstance(wanted, (tuple, list)) and not wanted
    chosen = () if is_empty else as_dims("squeeze", wanted, len(layout.shape))
    kept = [at for at, size in enumerate(layout.shape) if size != 1 or at not in chosen]
    return input._viewed(layout.permute(kept))


@op
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """A view with a new dimension of size 1."""
    shape, strides, offset = layout_of(input)
    at = as_dim("unsqueeze", dim, len(shape) + 1)
    step = shape[at] * strides[at] if at < len(shape) else 1
    shape, strides = (*shape[:at], 1, *shape[at:]), (*strides[:at], step, *strides[at:])
    return input._viewed(view_from((shape, strides, offset)))


@op
def permute(input: Tensor, *order: Any, dims: Sequence[int] | None = None) -> Tensor:
    """A view with the dimensions in the given order."""
    layout = layout_of(input)
    wanted, rank = unpacked(order) if dims is None else dims, len(layout.shape)
    if len(wanted) != rank:
        raise ShapeError(f"permute: {wanted} does not list each dimension of {layout.shape}")
    return input._viewed(layout.permute(as_dims("permute", wanted, rank)))


@op
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """A view with two dimensions swapped."""
    layout = layout_of(input)
    rank = len(layout.shape)
    order, a, b = [*range(rank)], as_dim("transpose", dim0, rank), as_dim("transpose", dim1, rank)
    if rank:
        order[a], order[b] = b, a
    return input._viewed(layout.permute(order))


@op
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """`transpose`."""
    return transpose(input, axis0, axis1)


@op
def t(input: Tensor) -> Tensor:
    """A view of a matrix's transpose."""
    ranked("t", input, 0, 1, 2)
    return transpose(input, 0, -1)


@op
def adjoint(input: Tensor) -> Tensor:
    """The conjugate transpose of each matrix. Of real ones it is a view."""
    return input.mT.conj()


@op
def movedim(input: Tensor, source: Dims, destination: Dims) -> Tensor:
    """A view with some dimensions moved, and the others in their order."""
    layout, rank = layout_of(input), input.ndim
    sources, places = (
        as_dims("movedim", x, rank) if unpacked((x,)) else () for x in (source, destination)
    )
    if len(sources) != len(places):
        raise ShapeError(f"movedim: source {source} and destination {destination} differ in size")
    order = [at for at in range(rank) if at not in sources]
    for place, at in sorted(zip(places, sources, strict=True)):
        order.insert(place, at)
    return input._viewed(layout.permute(order))


def _strided(input: Tensor, layout: View) -> Tensor:
    """A view, which takes no writes if it may hold an element twice."""
    reach = 0
    for stride, size in sorted(zip(layout.strides, layout.shape, strict=True)):
        if size > 1 and stride <= reach and 0 not in layout.shape:
            return read_only(input, layout)
        reach += stride * (size - 1)
    return input._viewed(layout)


@op
def expand(input: Tensor, *sizes: Any, size: Any = None, implicit: bool = False) -> Tensor:
    """A view that repeats dimensions of size 1, and is then read-only. -1 keeps a size."""
    layout = layout_of(input)
    wanted = [*map(index, unpacked(sizes) if size is None else size)]
    extra = len(wanted) - len(layout.shape)
    fits = extra >= 0
    for at, old in enumerate(layout.shape if fits else (), extra):
        wanted[at] = old if wanted[at] == -1 else wanted[at]
        fits = fits and old in (1, wanted[at])
    if not fits or min(wanted, default=0) < 0:
        raise ShapeError(
            f"expand: cannot expand shape {layout.shape} to {tuple(wanted)}; "
            "only a size of 1 can change"
        )
    wide = layout.broadcast(tuple(wanted))
    return read_only(input, wide) if prod(wanted) > prod(layout.shape) else input._viewed(wide)


@op
def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """`expand`, to the shape of `other`."""
    return expand(input, other.shape)


def broadcast_shapes(*sizes: Any) -> Size:
    """The shape that these broadcast to."""
    return _broadcast(*sizes)  # type: ignore[no-any-return]


@function
def _broadcast(*sizes: Any) -> Any:
    name = "broadcast_shapes"
    return Size(shapes.broadcast_shapes(name, (), *[as_shape(name, size) for size in sizes]))


@function
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors with one shape."""
    given = unpacked(tensors)
    shape = broadcast_shapes(*[x.shape for x in given])
    return tuple(expand(x, shape) for x in given)


@op
def sum_to_size(input: Tensor, *size: Any) -> Tensor:
    """The sums over the dimensions along which `size` broadcasts to the tensor's shape."""
    shape = tuple(unpacked(size))
    if broadcast_shapes(shape, input.shape) != input.shape:
        raise ShapeError(f"sum_to_size: {shape} does not expand to {input.shape}")
    full = (1,) * (input.ndim - len(shape)) + shape
    dims = [at for at, n in enumerate(full) if n != input.shape[at] or at < len(full) - len(shape)]
    return input.sum(dims, True).reshape(shape) if dims or not input.ndim else input


def _at_least(rank: int, name: str) -> Callable[..., Any]:
    def define(*tensors: Tensor) -> Any:
        found = []
        for x in map(seen, unpacked(tensors)):
            while x.ndim < rank:
                x = unsqueeze(x, -1 if x.ndim == 2 else 0)
            found.append(x)
        return found[0] if len(tensors) == 1 and isinstance(tensors[0], Handle) else tuple(found)

    return function(named(define, name, f"Views with at least {rank} dimensions."))


atleast_1d, atleast_2d = _at_least(1, "atleast_1d"), _at_least(2, "atleast_2d")
atleast_3d = _at_least(3, "atleast_3d")


# Parts.


def _part(input: Tensor, layout: View, at: int, start: int, length: int) -> Tensor:
    shape, strides, offset = layout
    return input._viewed(
        View(with_length(shape, at, length), strides, offset + start * strides[at])
    )


def _axis(name: str, input: Tensor, dim: int) -> tuple[View, int]:
    layout = layout_of(input)
    if not layout.shape:
        raise ShapeError(f"{name}: a 0-d tensor has no dimension to cut; use .unsqueeze(0)")
    return layout, as_dim(name, dim, len(layout.shape))


@op
def narrow(input: Tensor, dim: int, start: Any, length: int) -> Tensor:
    """A view of `length` positions of a dimension."""
    layout, at = _axis("narrow", input, dim)
    size, length = layout.shape[at], index(length)
    if isinstance(start, pw.Tensor) and is_unknown(node_of(start)):
        return input[(slice(None),) * at + (slice(start, start + length),)]
    start = start if isinstance(start, int) else index(start)
    if not -size <= start <= size:
        raise AxisError(f"narrow: start {start} is not in [{-size}, {size}]")
    first = start + size if start < 0 else start
    if not 0 <= length <= size - first:
        raise ShapeError(f"narrow: start {start} and length {length} exceed size {size}")
    return _part(input, layout, at, first, length)


@op
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """A view of one position of a dimension, without that dimension."""
    return input[(slice(None),) * shapes.as_axis("select", dim, input.shape) + (index,)]


@op
def split(tensor: Tensor, split_size_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of one size, or of the listed sizes."""
    layout, at = _axis("split", tensor, dim)
    total, given = layout.shape[at], split_size_or_sections
    if isinstance(given, (list, tuple)):
        sizes = [*map(index, given)]
    else:
        step = index(given)
        sizes = [min(step, total - start) for start in range(0, total or 1, max(step, 1))]
    if sum(sizes) != total or min(sizes, default=0) < 0:
        raise ShapeError(f"split: cannot cut size {total} into parts of {given}")
    pairs = zip(accumulate(sizes), sizes, strict=True)
    return tuple([_part(tensor, layout, at, end - size, size) for end, size in pairs])


@op
def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Views of the listed sizes."""
    return split(input, list(split_sizes), dim)


@op
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """At most so many views, of one size but for the last."""
    if chunks < 1:
        raise ShapeError(f"chunk: chunks has to be at least 1, got {chunks}")
    layout, at = _axis("chunk", input, dim)
    return split(input, -(-layout.shape[at] // chunks) or [0] * chunks, at)


@op
def tensor_split(input: Tensor, indices_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """So many views of nearly one size, or the views between the listed positions."""
    layout, at = _axis("tensor_split", input, dim)
    cuts = indices_or_sections
    cuts = cuts.tolist() if isinstance(cuts, pw.Tensor) else cuts
    if not isinstance(cuts, (list, tuple)):
        if cuts < 1:
            raise ShapeError(f"tensor_split: needs at least 1 section, got {cuts}")
        size, longer = divmod(layout.shape[at], cuts)
        return split(input, [size + (part < longer) for part in range(cuts)], at)
    bounds = zip((0, *cuts), (*cuts, None), strict=True)
    return tuple(input[(slice(None),) * at + (slice(*pair),)] for pair in bounds)


def _even_split(name: str, dim: int, rank: int) -> Callable[[Tensor, Any], tuple[Tensor, ...]]:
    def define(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
        at, cuts = min(dim, input.ndim - 1), indices_or_sections
        if input.ndim < rank or (isinstance(cuts, int) and (not cuts or input.shape[at] % cuts)):
            raise ShapeError(f"{name}: cannot cut dimension {dim} of {input.shape} evenly: {cuts}")
        return tensor_split(input, cuts, at)

    return op(named(define, name, f"`tensor_split` along dimension {dim}, into equal sections."))


vsplit, hsplit = _even_split("vsplit", 0, 2), _even_split("hsplit", 1, 1)
dsplit = _even_split("dsplit", 2, 3)


@op
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """A view for each position along a dimension."""
    layout = layout_of(input)
    at = shapes.as_axis("unbind", dim, layout.shape)
    shape, strides, offset = layout.permute([n for n in range(len(layout.shape)) if n != at])
    starts = [offset + n * layout.strides[at] for n in range(layout.shape[at])]
    return tuple([input._viewed(View(shape, strides, start)) for start in starts])


@op
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of a diagonal, as the last dimension."""
    layout = layout_of(input)
    rank = len(layout.shape)
    row, column = as_dims("diagonal", (dim1, dim2), rank)
    down, right = max(-offset, 0), max(offset, 0)
    length = max(min(layout.shape[row] - down, layout.shape[column] - right), 0)
    shape, strides, start = layout.permute([at for at in range(rank) if at not in (row, column)])
    start += down * layout.strides[row] + right * layout.strides[column] if length else 0
    step = layout.strides[row] + layout.strides[column]
    return input._viewed(View((*shape, length), (*strides, step), start))


@op
def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A view of the slices of one size that are `step` apart, along a new last dimension."""
    shape, strides, offset = layout_of(input)
    at = as_dim("unfold", dimension, len(shape))
    length, stride = (shape[at], strides[at]) if shape else (1, 1)
    if not 0 <= size <= length or step < 1:
        raise ShapeError(f"unfold: cannot take size {size} with step {step} from {length}")
    if shape:
        shape = with_length(shape, at, (length - size) // step + 1)
        strides = with_length(strides, at, stride * step)
    return _strided(input, View((*shape, size), (*strides, stride), offset))


@op
def as_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """A view of the tensor's storage, in which an op's result is always laid out by row."""
    start = layout_of(input).offset if storage_offset is None else storage_offset
    layout = View(as_shape("as_strided", size), as_shape("as_strided", stride), start)
    room = base_of(input)._node.size
    if len(size) != len(stride) or start < 0 or (0 not in size and layout.span()[1] >= room):
        raise ShapeError(
            f"as_strided: size {size}, stride {stride} and offset {start} do not fit a storage "
            f"of {room} elements"
        )
    return _strided(input, layout)


# Complex numbers and their parts.


@op
def real(input: Tensor) -> Tensor:
    """A view of the real parts."""
    return input.real


@op
def imag(input: Tensor) -> Tensor:
    """A view of the imaginary parts."""
    if input.dtype.kind != "c":
        raise DTypeError(f"imag is not implemented for {input.dtype}, which is not complex")
    return input._part(is_real=False)


@op
def view_as_real(input: Tensor) -> Tensor:
    """The two parts along a new last dimension: a view, unless gradients flow through it."""
    parts = [input.real, imag(input)]
    if input.requires_grad:
        return views.stack([*map(node_of, parts)], -1)
    return view(unsqueeze(input, -1), input.dtype.to_real())


@op
def view_as_complex(input: Tensor) -> Tensor:
    """Complex numbers from the pairs along the last dimension, as `view_as_real` gives them."""
    floats("view_as_complex", input, kinds="f")
    if input.shape[-1:] != (2,) or input.itemsize < 4:
        raise ShapeError(f"view_as_complex: needs pairs of float32 or float64, got {input.shape}")
    if input.requires_grad or layout_of(input).strides[-1] != 1:
        return binary(COMPLEX, *map(node_of, unbind(input, -1)))
    return squeeze(view(input, input.dtype.to_complex()), -1)


# Functions for what a tensor can say or do itself.


@op
def clone(input: Tensor, *, memory_format: Any = None) -> Tensor:
    """A copy, through which gradients flow."""
    return input.clone(memory_format=memory_format)


@op
def detach(input: Tensor) -> Tensor:
    """The same elements, through which no gradient flows."""
    return input.detach()


@op
def numel(input: Tensor) -> int:
    """The number of elements."""
    return prod(input.shape)


@op
def is_floating_point(input: Tensor) -> bool:
    """Whether the dtype is a real float."""
    return bool(input.dtype.is_floating_point)


@op
def is_complex(input: Tensor) -> bool:
    """Whether the dtype is complex."""
    return bool(input.dtype.is_complex)


@op
def is_signed(input: Tensor) -> bool:
    """Whether the dtype has negative values."""
    return bool(input.dtype.is_signed)


@op
def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes are equal."""
    return bool(input.shape == other.shape)


@op
def is_nonzero(input: Tensor) -> bool:
    """Whether the only element is not zero. It waits for the device."""
    return bool(input)


@op
def is_conj(input: Tensor) -> bool:
    """False, since no conjugation or negation is ever left as a flag."""
    return False


def _copying(viewing: Callable[..., Any], name: str) -> Callable[..., Any]:
    def define(input: Tensor, *args: Any, **options: Any) -> Any:
        found = viewing(input, *args, **options)
        return tuple(map(node_of, found)) if isinstance(found, tuple) else node_of(found)

    return op(named(define, f"{name}_copy", f"`{name}`, as a copy."))


def _sliced(input: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    return input[(slice(None),) * as_dim("slice", dim, input.ndim) + (slice(start, end, step),)]


def _embedding(viewing: Callable[..., Any], name: str) -> Callable[..., Tensor]:
    def define(input: Tensor, src: Tensor, *args: Any, **options: Any) -> Tensor:
        result = input.clone()
        part = viewing(result, *args, **options)
        if part.shape != src.shape:
            raise ShapeError(f"{name}_scatter: src has {src.shape}, and its place {part.shape}")
        part.copy_(src)
        return result

    return op(named(define, f"{name}_scatter", f"A copy with `src` in the view of `{name}`."))


broadcast_to, moveaxis, swapdims, is_neg = expand, movedim, transpose, is_conj
unsafe_chunk, unsafe_split, unsafe_split_with_sizes = chunk, split, split_with_sizes
alias_copy, slice_copy = _copying(clone, "alias"), _copying(_sliced, "slice")
as_strided_copy = _copying(as_strided, "as_strided")
detach_copy = _copying(detach, "detach")
diagonal_copy = _copying(diagonal, "diagonal")
expand_copy = _copying(expand, "expand")
narrow_copy = _copying(narrow, "narrow")
permute_copy = _copying(permute, "permute")
select_copy = _copying(select, "select")
split_copy = _copying(split, "split")
split_with_sizes_copy = _copying(split_with_sizes, "split_with_sizes")
squeeze_copy = _copying(squeeze, "squeeze")
t_copy = _copying(t, "t")
transpose_copy = _copying(transpose, "transpose")
unbind_copy = _copying(unbind, "unbind")
unfold_copy = _copying(unfold, "unfold")
unsqueeze_copy = _copying(unsqueeze, "unsqueeze")
view_copy = _copying(view, "view")
view_as_complex_copy = _copying(view_as_complex, "view_as_complex")
view_as_real_copy = _copying(view_as_real, "view_as_real")
slice_scatter = _embedding(_sliced, "slice")
as_strided_scatter = _embedding(as_strided, "as_strided")
diagonal_scatter = _embedding(diagonal, "diagonal")
select_scatter = _embedding(select, "select")


def _reshaping(viewing: F) -> F:
    """The in-place form of a view, which changes the tensor's own shape and strides."""

    def method(self: Tensor, *args: Any, **options: Any) -> Tensor:
        self._become(viewing(self, *args, **options))
        return self

    name = viewing.__name__
    return named(method, f"{name}_", f"`{name}`, in place.")  # type: ignore[return-value]


as_strided_ = _reshaping(as_strided)


def detach_(input: Tensor) -> Tensor:
    """`detach`, in place."""
    return input.detach_()


def resize_as_(input: Tensor, the_template: Tensor, *, memory_format: Any = None) -> Tensor:
    """Give a tensor the shape of another, in place."""
    return input.resize_as_(the_template, memory_format)


def get_device(input: Tensor) -> int:
    """0 on `"cuda"`, or else -1."""
    return int(input.get_device())


class ShapeMethods(TensorBase):
    __slots__ = ()

    adjoint = adjoint
    as_strided = as_strided
    as_strided_ = as_strided_
    as_strided_scatter = as_strided_scatter
    broadcast_to = broadcast_to
    chunk = chunk
    diagonal = diagonal
    diagonal_scatter = diagonal_scatter
    dsplit = dsplit
    expand = expand
    expand_as = expand_as
    flatten = flatten
    hsplit = hsplit
    is_conj = is_conj
    is_neg = is_neg
    is_nonzero = is_nonzero
    is_same_size = is_same_size
    moveaxis = moveaxis
    movedim = movedim
    narrow = narrow
    narrow_copy = narrow_copy
    permute = permute
    ravel = ravel
    reshape = reshape
    reshape_as = reshape_as
    select = select
    select_scatter = select_scatter
    slice_scatter = slice_scatter
    split_with_sizes = split_with_sizes
    squeeze = squeeze
    squeeze_ = _reshaping(squeeze)
    sum_to_size = sum_to_size
    swapaxes = swapaxes
    swapaxes_ = _reshaping(swapaxes)
    swapdims = swapdims
    swapdims_ = _reshaping(swapdims)
    t = t
    t_ = _reshaping(t)
    tensor_split = tensor_split
    transpose = transpose
    transpose_ = _reshaping(transpose)
    unbind = unbind
    unflatten = unflatten
    unfold = unfold
    unsafe_chunk = unsafe_chunk
    unsafe_split = unsafe_split
    unsafe_split_with_sizes = unsafe_split_with_sizes
    unsqueeze = unsqueeze
    unsqueeze_ = _reshaping(unsqueeze)
    view = view
    view_as = view_as
    vsplit = vsplit
