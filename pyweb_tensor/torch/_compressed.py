"""Sparse matrices whose rows or columns are compressed, of single values or of blocks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial, partialmethod
from typing import Any

import pyweb_tensor.torch as torch
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor.torch._base import Size
from pyweb_tensor.torch._dtypes import sparse_bsc, sparse_bsr, sparse_csc, sparse_csr
from pyweb_tensor.torch._ops.table import Tensor, ranked
from pyweb_tensor.torch.sparse import Sparse, SparseTensor

_BY_ROWS, _BY_COLUMNS = (sparse_csr, sparse_bsr), (sparse_csc, sparse_bsc)
_OF_BLOCKS = sparse_bsr, sparse_bsc
_TRANSPOSED = dict(zip(_BY_ROWS + _BY_COLUMNS, _BY_COLUMNS + _BY_ROWS, strict=True))


class CompressedTensor(Sparse):
    """Row or column `i` has the values from `starts[i]` to `starts[i + 1]`, at their `places`."""

    is_sparse = False
    is_sparse_csr = property(lambda self: self.layout is sparse_csr)

    def __init__(
        self, starts: Tensor, places: Tensor, values: Tensor, shape: Sequence[int], layout: Any
    ) -> None:
        self._starts, self._places, self._data = starts, places, values
        self.shape, self.layout = Size(shape), layout

    def _part(self, layouts: Any, part: str) -> Tensor:
        if self.layout not in layouts:
            raise RuntimeError(f"these indices belong to the layouts {layouts}, not {self.layout}")
        return getattr(self, part)

    crow_indices = partialmethod(_part, _BY_ROWS, "_starts")
    col_indices = partialmethod(_part, _BY_ROWS, "_places")
    ccol_indices = partialmethod(_part, _BY_COLUMNS, "_starts")
    row_indices = partialmethod(_part, _BY_COLUMNS, "_places")

    def values(self) -> Tensor:
        """The values, or the blocks."""
        return self._data

    @cached_property
    def _at(self) -> Tensor:
        """The row and the column of each single value."""
        count = torch.arange(len(self._data), device=self.device)
        lines = torch.searchsorted(self._starts.long(), count, right=True) - 1
        at = torch.stack([lines, self._places.long()][:: 1 if self.layout in _BY_ROWS else -1])
        if self.layout not in _OF_BLOCKS:
            return at
        block = self._data.shape[1:]
        within = torch.cartesian_prod(*map(torch.arange, block)).t()
        return (at[..., None] * at.new_tensor(block).view(2, 1, 1) + within[:, None]).flatten(1)

    def to_sparse(self) -> SparseTensor:
        """The matrix as a list of coordinates."""
        return SparseTensor(self._at, self._data.flatten(), self.shape, self.is_sparse_csr)

    def _with(self, values: Tensor) -> CompressedTensor:
        indices = self._starts.to(values.device), self._places.to(values.device)
        return CompressedTensor(*indices, values, self.shape, self.layout)

    def t(self) -> CompressedTensor:
        """The transpose, in which rows and columns change parts."""
        values = self._data.mT if self.layout in _OF_BLOCKS else self._data
        layout = _TRANSPOSED[self.layout]
        return CompressedTensor(self._starts, self._places, values, self.shape[::-1], layout)

    def _like(self, other: Any) -> Any:
        return compressed(other, self.layout, self._data.shape[1:])

    def _parts(self) -> dict[str, Tensor]:
        names = ("crow", "col") if self.layout in _BY_ROWS else ("ccol", "row")
        return {f"{names[0]}_indices": self._starts, f"{names[1]}_indices": self._places}


def compressed(input: Any, layout: Any, blocksize: Sequence[int] = ()) -> CompressedTensor:
    """A matrix of any layout in a compressed one. Counting its entries takes a read."""
    name = f"to_{layout.name}"
    ranked(name, input, 2)
    height, width = blocksize or (1, 1)
    if input.shape[0] % height or input.shape[1] % width:
        raise ShapeError(f"{name}: blocks of {blocksize} do not divide {tuple(input.shape)}")
    listed = input.to_sparse()
    if layout in _BY_COLUMNS:
        return compressed(listed.t(), _TRANSPOSED[layout], blocksize[::-1]).t()
    (rows, columns), values = listed._at, listed._data
    across = max(input.shape[1] // width, 1)
    keys, groups = (rows // height * across + columns // width).unique(return_inverse=True)
    blocks = values.new_zeros(len(keys), height, width)
    blocks = blocks.index_put((groups, rows % height, columns % width), values, True)
    firsts = torch.arange(input.shape[0] // height + 1, device=keys.device) * across
    values = blocks if layout in _OF_BLOCKS else blocks.flatten()
    return CompressedTensor(
        torch.searchsorted(keys, firsts), keys % across, values, input.shape, layout
    )


def sparse_compressed_tensor(
    compressed_indices: Any,
    plain_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: Any = None,
    layout: Any = None,
    device: Any = None,
    check_invariants: bool | None = None,
) -> CompressedTensor:
    """A sparse matrix in one of the four compressed layouts. The indices are always checked."""
    if layout not in _TRANSPOSED:
        raise RuntimeError(f"sparse_compressed_tensor: layout {layout} is not in {[*_TRANSPOSED]}")
    name, values = f"{layout.name}_tensor", torch.as_tensor(values, dtype=dtype, device=device)
    starts = torch.as_tensor(compressed_indices, device=values.device)
    places = torch.as_tensor(plain_indices, dtype=starts.dtype, device=values.device)
    rank = 3 if layout in _OF_BLOCKS else 1
    if (starts.ndim, values.ndim) != (1, rank) or places.shape != values.shape[:1]:
        raise ShapeError(
            f"{name}: expected two vectors of indices, and values of {rank} dimensions with one "
            f"for each of the second; got {[tuple(x.shape) for x in (starts, places, values)]}"
        )
    order = 1 if layout in _BY_ROWS else -1
    along, across = (tuple(values.shape[1:]) or (1, 1))[::order]
    least = (len(starts) - 1) * along, (int(places.max()) + 1 if len(places) else 0) * across
    size = least[::order] if size is None else size
    fits = len(size) == 2 and size[::order][0] == least[0] and size[::order][1] >= least[1]
    is_rising = starts[0] == 0 and starts[-1] == len(places) and (starts.diff() >= 0).all()
    if not (fits and is_rising) or (places < 0).any():
        raise ShapeError(f"{name}: the indices do not describe a matrix of size {tuple(size)}")
    return CompressedTensor(starts, places, values, size, layout)


def _constructor(layout: Any, *names: str) -> Callable[..., CompressedTensor]:
    def construct(*args: Any, **options: Any) -> CompressedTensor:
        """`sparse_compressed_tensor`, in the layout of this name."""
        indices = [options.pop(name) for name in names if name in options]
        return sparse_compressed_tensor(*args, *indices, **{"layout": layout} | options)

    construct.__name__ = f"{layout.name}_tensor"
    return construct


sparse_csr_tensor = _constructor(sparse_csr, "crow_indices", "col_indices")
sparse_bsr_tensor = _constructor(sparse_bsr, "crow_indices", "col_indices")
sparse_csc_tensor = _constructor(sparse_csc, "ccol_indices", "row_indices")
sparse_bsc_tensor = _constructor(sparse_bsc, "ccol_indices", "row_indices")


def _copy(part: str, input: Any) -> Tensor:
    if not hasattr(input, part):
        raise RuntimeError(f"{part}_copy: a tensor of layout {input.layout} has no {part}")
    return getattr(input, part)().clone()


crow_indices_copy, col_indices_copy = partial(_copy, "crow_indices"), partial(_copy, "col_indices")
ccol_indices_copy, row_indices_copy = partial(_copy, "ccol_indices"), partial(_copy, "row_indices")
values_copy = partial(_copy, "values")
