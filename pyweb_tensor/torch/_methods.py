"""The methods of a tensor that differ from NumPy's: shapes, indexing and reductions."""

# mypy: disable-error-code="override, assignment"

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions.gather import known
from pyweb_tensor._src.graph.shapes import as_axis, resolve_reshape
from pyweb_tensor._src.tensor.advanced_indexing import as_indices
from pyweb_tensor._src.tensor.handle import layout_of, node_of
from pyweb_tensor._src.tensor.indexing import is_plain
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor._src.tensor.virtual_views import picked
from pyweb_tensor.nn._wrappers import flatten
from pyweb_tensor.torch._base import TensorBase
from pyweb_tensor.torch._names import numpy_keywords, unpacked

_SPANS = (slice, type(None), type(...))
_SHORT_LIST = 32  # PyTorch takes a shorter list that holds more than numbers for a tuple.


class Found(NamedTuple):
    """Elements, and where they are along a dimension."""

    values: Any
    indices: Any


class Methods(TensorBase):
    __slots__ = ()

    def _along(self, dim: int, key: Any) -> Any:
        return self[(slice(None),) * as_axis("dim", dim, self.shape) + (key,)]

    def view(self, *shape: Any) -> Any:
        """A view in a new shape. It raises where `reshape` would copy."""
        new = resolve_reshape(self.shape, unpacked(shape))
        if (view := layout_of(self).reshape(new)) is None:
            raise RuntimeError(f"view: the strides do not allow shape {new}; use .reshape()")
        return self._viewed(view)

    def view_as(self, other: Tensor) -> Any:
        """`view`, with the shape of `other`."""
        return self.view(other.shape)

    def reshape_as(self, other: Tensor) -> Any:
        """`reshape`, with the shape of `other`."""
        return self.reshape(other.shape)

    def permute(self, *order: Any, dims: Any = None) -> Any:
        """A view with the dimensions in the given order."""
        return Tensor.transpose(self, unpacked(order) if dims is None else dims)

    def transpose(self, dim0: int, dim1: int) -> Any:
        """A view with two dimensions swapped."""
        return pw.swapaxes(self, dim0, dim1)

    def t(self) -> Any:
        """A view of a matrix's transpose."""
        if self.ndim > 2:
            raise ShapeError(f"t: needs at most 2 dimensions, got {self.shape}; use .transpose()")
        return self.T

    @property
    def T(self) -> Any:
        return Tensor.transpose(self)

    @property
    def mT(self) -> Any:
        return self.transpose(-2, -1)

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Any:
        """One dimension for those from `start_dim` to `end_dim`. A view, if strides allow."""
        return flatten("flatten", self, start_dim, end_dim)

    def ravel(self) -> Any:
        """The elements along one dimension: a view if they are consecutive, or else a copy."""
        return self.contiguous().view(-1)

    def unflatten(self, dim: int, sizes: Any) -> Any:
        """A dimension split into several."""
        at = as_axis("unflatten", dim, self.shape)
        return self.reshape((*self.shape[:at], *sizes, *self.shape[at + 1 :]))

    @numpy_keywords
    def squeeze(self, dim: Any = None) -> Any:
        """A view without the given dimensions where their size is 1, or without all such."""
        if dim is None or not self.ndim:
            return pw.squeeze(self)
        return pw.squeeze(self, tuple(at for at in unpacked((dim,)) if self.size(at) == 1))

    @numpy_keywords
    def unsqueeze(self, dim: int) -> Any:
        """A view with a new dimension of size 1."""
        return pw.expand_dims(self, dim)

    def expand(self, *sizes: Any) -> Any:
        """A view that repeats dimensions of size 1, and is then read-only. -1 keeps a size."""
        new = unpacked(sizes)
        kept = (self.size(at - len(new)) if n == -1 else n for at, n in enumerate(new))
        wide = pw.broadcast_to(self, tuple(kept))
        return self.view(wide.shape) if prod(wide.shape) == self.numel() else wide

    def expand_as(self, other: Tensor) -> Any:
        """`expand`, to the shape of `other`."""
        return self.expand(other.shape)

    def repeat(self, *repeats: Any) -> Any:
        """The whole tensor repeated so many times along each dimension."""
        if len(counts := unpacked(repeats)) < self.ndim:
            raise ShapeError(f"repeat: needs a count for each of {self.shape}, got {counts}")
        return pw.tile(self, counts)

    def tile(self, *counts: Any, dims: Any = None) -> Any:
        """`repeat`, where leading counts of 1 may be left out."""
        return pw.tile(self, unpacked(counts) if dims is None else dims)

    def repeat_interleave(self, repeats: Any, dim: int | None = None) -> Any:
        """Each slice along a dimension, or each element, repeated."""
        return pw.repeat(self, repeats, dim)

    def flip(self, *order: Any, dims: Any = None) -> Any:
        """A copy with the elements reversed along the given dimensions."""
        return pw.flip(self, unpacked(order) if dims is None else dims).copy()

    def __reversed__(self) -> Any:
        return self.flip(0) if self.ndim else self

    def roll(self, shifts: Any, dims: Any = None) -> Any:
        """The elements moved along dimensions, or along the flattened tensor, in a cycle."""
        return pw.roll(self, shifts, dims)

    def diagonal(self, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
        """A view of a diagonal, as the last dimension."""
        return pw.diagonal(self, offset, dim1, dim2)

    def diag(self, diagonal: int = 0) -> Any:
        """A matrix with this vector on a diagonal, or a copy of that diagonal of this matrix."""
        return pw.diag(self, diagonal).copy()

    def tril(self, diagonal: int = 0) -> Any:
        """The matrices with zeros above a diagonal."""
        return pw.tril(self, diagonal)

    def triu(self, diagonal: int = 0) -> Any:
        """The matrices with zeros below a diagonal."""
        return pw.triu(self, diagonal)

    def narrow(self, dim: int, start: int, length: int) -> Any:
        """A view of `length` positions of a dimension."""
        size = self.size(dim)
        first = start + size if start < 0 else start
        if not 0 <= first <= first + length <= size:
            raise ShapeError(f"narrow: start {start} and length {length} exceed size {size}")
        return self._along(dim, slice(first, first + length))

    def split(self, split_size: Any, dim: int = 0) -> tuple[Any, ...]:
        """Views of one size, or of the listed sizes."""
        total, sizes = self.size(dim), split_size
        if not isinstance(sizes, (list, tuple)):
            sizes = [min(sizes, total - at) for at in range(0, total or 1, max(sizes, 1))]
        if sum(sizes) != total:
            raise ShapeError(f"split: cannot cut size {total} into parts of {split_size}")
        pairs = zip(accumulate(sizes), sizes, strict=True)
        return tuple(self.narrow(dim, end - size, size) for end, size in pairs)

    def chunk(self, chunks: int, dim: int = 0) -> tuple[Any, ...]:
        """At most so many views, of one size but for the last."""
        if chunks < 1:
            raise ValueError(f"chunk: chunks has to be at least 1, got {chunks}")
        return self.split(-(-self.size(dim) // chunks) or [0] * chunks, dim)

    def unbind(self, dim: int = 0) -> tuple[Any, ...]:
        """A view for each position along a dimension."""
        return tuple(self._along(dim, at) for at in range(self.size(dim)))

    # Picking elements, and writing to them.

    def __getitem__(self, key: Any) -> Any:
        return Tensor.__getitem__(*self._indexed(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        Tensor.__setitem__(*self._indexed(key), value)

    def _indexed(self, key: Any) -> tuple[Any, Any]:
        """A tensor and a key that select by NumPy's rules what `key` does by PyTorch's."""
        items = _items(key)
        if is_plain(items):  # With an ellipsis, even one element is a view.
            return self, items if any(item is ... for item in items) else (*items, ...)
        if not any(map(_is_position, items)):
            return self, items
        if all(_is_position(item) or isinstance(item, _SPANS) for item in items):
            return picked(self, items), ...
        # Single positions go first. NumPy would count them among the arrays, and move their axes.
        first: list[Any] = []
        for item in items:
            if _is_position(item) or item is ...:
                first.append(item)
            elif item is not None:
                is_mask = not isinstance(item, slice) and item.dtype.kind == "b"
                first += [slice(None)] * (item.ndim if is_mask else 1)
        return self[tuple(first)], tuple(item for item in items if not _is_position(item))

    def index_select(self, dim: int, index: Tensor) -> Any:
        """The slices at the given positions along a dimension."""
        return pw.take(self, index.reshape(-1), dim)

    def _key(self, name: str, dim: int, index: Tensor) -> tuple[Any, ...]:
        at = as_axis(name, dim, self.shape)
        sizes = enumerate(zip(index.shape, self.shape, strict=False))
        if index.ndim != self.ndim or any(n > room for axis, (n, room) in sizes if axis != at):
            raise ShapeError(f"{name}: an index of {index.shape} does not fit {self.shape}")
        if index.dtype.kind not in "iu":
            raise DTypeError(f"{name}: the index is {index.dtype}; convert it with .long()")
        places = pw.indices(index.shape, sparse=True)
        return (*places[:at], index, *places[at + 1 :])

    def gather(self, dim: int, index: Tensor) -> Any:
        """For each element of `index`, the one that it names along a dimension."""
        return self[self._key("gather", dim, index)]

    def scatter(self, dim: int, index: Tensor, src: Any = None, *, value: Any = None) -> Any:
        """A copy with `src` at the places that `gather` would read."""
        result = self.copy()
        result[self._key("scatter", dim, index)] = _cut(value if src is None else src, index)
        return result

    def scatter_add(self, dim: int, index: Tensor, src: Tensor) -> Any:
        """A copy with `src` added at the places that `gather` would read."""
        result = self.copy()
        pw.add.at(result, self._key("scatter_add", dim, index), _cut(src, index))
        return result

    def masked_fill(self, mask: Tensor, value: Any) -> Any:
        """A copy with `value` where the mask holds."""
        if mask.dtype != pw.bool:
            raise DTypeError(f"masked_fill: the mask is {mask.dtype}; convert it with .bool()")
        return pw.where(mask, value, self).astype(self.dtype, copy=False)

    def nonzero(self, *, as_tuple: bool = False) -> Any:
        """The coordinates of the nonzero elements: one to a row, or a tensor a dimension."""
        rows: Any = pw.argwhere(self).astype(pw.int64)
        return rows.unbind(1) if as_tuple else rows

    # Working along dimensions.

    def _truth(self, found: Any) -> Any:
        """PyTorch still takes uint8 for a kind of bool."""
        return found.astype(pw.uint8) if self.dtype == pw.uint8 else found

    def _total_dtype(self, dtype: Any) -> Any:
        return pw.int64 if dtype is None and self.dtype.kind in "biu" else dtype

    @numpy_keywords
    def sum(self, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
        """The sum. Of integers and bools it is int64."""
        return Tensor.sum(self, _dims(dim), self._total_dtype(dtype), keepdims=keepdim)

    @numpy_keywords
    def prod(self, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
        """The product. Of integers and bools it is int64."""
        return Tensor.prod(self, dim, self._total_dtype(dtype), keepdims=keepdim)

    @numpy_keywords
    def mean(self, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
        """The mean."""
        return Tensor.mean(self, _dims(dim), dtype, keepdims=keepdim)

    @numpy_keywords
    def var(
        self,
        dim: Any = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: Any = None,
    ) -> Any:
        """The variance, by default with the count less 1 as its divisor."""
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        lost = int(unbiased) if correction is None else correction
        return pw.var(self, _dims(dim), ddof=lost, keepdims=keepdim)

    def std(self, *args: Any, **options: Any) -> Any:
        """The square root of `var`, which has the same arguments."""
        variance = self.var(*args, **options)
        is_flat = variance == 0  # There the gradient is 0, and not NaN.
        return variance.masked_fill(is_flat, 1).sqrt().masked_fill(is_flat, 0)

    @numpy_keywords
    def all(self, dim: Any = None, keepdim: bool = False) -> Any:
        """Whether every value is nonzero."""
        return self._truth(Tensor.all(self, dim, keepdims=keepdim))

    @numpy_keywords
    def any(self, dim: Any = None, keepdim: bool = False) -> Any:
        """Whether some value is nonzero."""
        return self._truth(Tensor.any(self, dim, keepdims=keepdim))

    @numpy_keywords
    def amax(self, dim: Any = None, keepdim: bool = False) -> Any:
        """The largest values, without their positions."""
        return Tensor.max(self, _dims(dim), keepdims=keepdim)

    @numpy_keywords
    def amin(self, dim: Any = None, keepdim: bool = False) -> Any:
        """The smallest values, without their positions."""
        return Tensor.min(self, _dims(dim), keepdims=keepdim)

    @numpy_keywords
    def argmax(self, dim: int | None = None, keepdim: bool = False) -> Any:
        """The first position of the largest value."""
        return Tensor.argmax(self, dim, keepdims=keepdim).astype(pw.int64)

    @numpy_keywords
    def argmin(self, dim: int | None = None, keepdim: bool = False) -> Any:
        """The first position of the smallest value."""
        return Tensor.argmin(self, dim, keepdims=keepdim).astype(pw.int64)

    def _found(self, dim: int, indices: Any, keepdim: bool = True) -> Found:
        found = Found(pw.take_along_axis(self, indices, dim), indices.astype(pw.int64))
        return found if keepdim else Found(*(x.squeeze(dim).copy() for x in found))

    @numpy_keywords
    def max(self, dim: Any = None, keepdim: bool = False) -> Any:
        """The largest value; along a dimension, with its position; or `maximum` with a tensor."""
        if dim is None or isinstance(dim, Tensor):
            return self.amax(None, keepdim) if dim is None else self.maximum(dim)
        return self._found(dim, Tensor.argmax(self, dim, keepdims=True), keepdim)

    @numpy_keywords
    def min(self, dim: Any = None, keepdim: bool = False) -> Any:
        """As `max`, for the smallest value."""
        if dim is None or isinstance(dim, Tensor):
            return self.amin(None, keepdim) if dim is None else self.minimum(dim)
        return self._found(dim, Tensor.argmin(self, dim, keepdims=True), keepdim)

    @numpy_keywords
    def argsort(self, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Any:
        """The positions that sort the values. It is always stable, and NaN counts as largest."""
        if not descending:
            return pw.argsort(self.detach(), dim).astype(pw.int64)
        backwards = pw.argsort(pw.flip(self.detach(), dim), dim)
        return (self.size(dim) - 1 - pw.flip(backwards, dim)).astype(pw.int64)

    @numpy_keywords
    def sort(self, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Found:
        """The sorted values, and where each was."""
        return self._found(dim, self.argsort(dim, descending), self.ndim > 0)

    @numpy_keywords
    def topk(self, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Found:
        """The `k` largest or smallest values, always in order, and where each is."""
        if not 0 <= k <= self.size(dim):
            raise ShapeError(f"topk: k is {k}, but the dimension has size {self.size(dim)}")
        return self._found(dim, self.argsort(dim, largest).narrow(dim, 0, k))

    @numpy_keywords
    def median(self, dim: int | None = None, keepdim: bool = False) -> Any:
        """The lower middle value; along a dimension, with its position."""
        if dim is None:
            return self.flatten().median(0).values
        middle = self.argsort(dim).narrow(dim, (self.size(dim) - 1) // 2, 1)
        is_nan: Any = self != self
        chosen = pw.where(is_nan.any(dim, True), is_nan.argmax(dim, True), middle)
        return self._found(dim, chosen, keepdim)

    def _running(self, function: Any, dim: int, dtype: Any) -> Any:
        found = function(self, dim, self._total_dtype(dtype))
        return found if self.ndim else found[0].copy()

    @numpy_keywords
    def cumsum(self, dim: int, *, dtype: Any = None) -> Any:
        """The running sum."""
        return self._running(pw.cumsum, dim, dtype)

    @numpy_keywords
    def cumprod(self, dim: int, *, dtype: Any = None) -> Any:
        """The running product."""
        return self._running(pw.cumprod, dim, dtype)

    @numpy_keywords
    def softmax(self, dim: int, dtype: Any = None) -> Any:
        """Exponentials that sum to 1 along a dimension."""
        return Tensor.softmax(self.astype(dtype or self.dtype, copy=False), dim)

    @numpy_keywords
    def log_softmax(self, dim: int, dtype: Any = None) -> Any:
        """`log(softmax(x))`, without underflow."""
        return pw.nn.functional.log_softmax(self.astype(dtype or self.dtype, copy=False), dim)

    @numpy_keywords
    def logsumexp(self, dim: Any, keepdim: bool = False) -> Any:
        """`log(sum(exp(x)))`, without overflow."""
        top = self.detach().amax(dim, True)
        top = top.masked_fill(pw.isinf(top), 0)
        total = (self - top).exp().sum(dim, keepdim)
        return total.log() + top.reshape(total.shape)

    @numpy_keywords
    def norm(self, p: Any = "fro", dim: Any = None, keepdim: bool = False) -> Any:
        """The `p`-norm of the elements along some dimensions, or all."""
        if isinstance(p, str) and p != "fro":
            raise ValueError(f"norm: p is {p!r}; use torch.linalg.matrix_norm")
        order = 2 if p in ("fro", None) else p
        return pw.linalg.vector_norm(self, axis=_dims(dim), keepdims=keepdim, ord=order)

    def unique(
        self,
        sorted: bool = True,
        return_inverse: bool = False,
        return_counts: bool = False,
        dim: int | None = None,
    ) -> Any:
        """The distinct values, always in order. It waits for the device."""
        found = pw.unique(self, False, return_inverse, return_counts, dim, equal_nan=False)
        if not isinstance(found, tuple):
            return found
        return found[0], *(x.astype(pw.int64) for x in found[1:])

    def bincount(self, weights: Any = None, minlength: int = 0) -> Any:
        """How often each integer occurs, or the sum of its weights."""
        counts = pw.bincount(self, weights, minlength)
        return counts.astype(pw.int64) if weights is None else counts


def _dims(dim: Any) -> Any:
    """To PyTorch, no dimensions means all."""
    return (tuple(dim) or None) if isinstance(dim, (list, tuple)) else dim


def _cut(src: Any, index: Tensor) -> Any:
    return src[tuple(map(slice, index.shape))] if isinstance(src, Tensor) and src.ndim else src


def _items(key: Any) -> tuple[Any, ...]:
    if is_plain(key):
        return key if type(key) is tuple else (key,)
    is_short = isinstance(key, list) and len(key) < _SHORT_LIST
    if is_short and any(isinstance(item, (Tensor, np.ndarray, Sequence, *_SPANS)) for item in key):
        raise IndexError(
            "PyTorch and NumPy differ on this list as an index; use x[tuple(items)] for one item "
            "a dimension, or x[torch.tensor(items)] for the first dimension"
        )
    return tuple(map(_item, key if isinstance(key, tuple) else (key,)))


def _item(item: Any) -> Any:
    """A basic index, or else a tensor or an array. Bytes are a mask."""
    if is_plain((item,)):
        return item
    if hasattr(item, "__index__") and not isinstance(item, (bool, np.ndarray, Tensor)):
        return int(item)
    found = item if isinstance(item, Tensor) else as_indices(item)
    if not isinstance(found, (Tensor, np.ndarray)):
        found = wrap(found)
    if pw.uint8 == found.dtype:
        return found != 0
    if 0 in found.shape and isinstance(item, Sequence):
        return found.astype(np.int32)
    if _is_position(found):
        value = known(node_of(found)) if isinstance(found, Tensor) else found
        return found if value is None else int(value)
    return found


def _is_position(item: Any) -> bool:
    if isinstance(item, (Tensor, np.ndarray)):
        return not item.ndim and item.dtype.kind in "iu"
    return not isinstance(item, _SPANS)
