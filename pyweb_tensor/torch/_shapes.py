"""PyTorch's methods that rearrange a tensor."""

# mypy: disable-error-code="override, assignment"

from itertools import accumulate
from math import prod
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.shapes import as_axis, resolve_reshape
from pyweb_tensor._src.tensor.handle import layout_of
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.nn._wrappers import flatten
from pyweb_tensor.torch._names import numpy_keywords, unpacked


class Size(tuple[int, ...]):
    """A tensor's shape."""

    __slots__ = ()

    def numel(self) -> int:
        """The number of elements."""
        return prod(self)

    def __getitem__(self, key: Any) -> Any:
        found = tuple.__getitem__(self, key)
        return Size(found) if type(key) is slice else found

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


class Shapes(Tensor):
    __slots__ = ()

    @property
    def shape(self) -> Size:
        return Size(self._node.shape if self._base is None else self._view.shape)

    def size(self, dim: int | None = None) -> Any:
        """The shape, or the size of one dimension."""
        return self.shape if dim is None else self.shape[as_axis("size", dim, self.shape)]

    def dim(self) -> int:
        """The number of dimensions."""
        return self.ndim

    def numel(self) -> int:
        """The number of elements."""
        return prod(self.shape)

    ndimension, nelement = dim, numel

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

    def is_contiguous(self) -> bool:
        """Whether the elements are consecutive, by row."""
        return layout_of(self).is_dense

    def contiguous(self) -> Any:
        """The tensor itself if it is contiguous, or else a copy."""
        return self if self.is_contiguous() else self.copy()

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
