"""Sequences that are packed step by step, and where their rows are in a padded batch."""

from typing import Any, NamedTuple, Self

import numpy as np

from pyweb_tensor import torch
from pyweb_tensor.torch._tensors import Tensor


class _Fields(NamedTuple):
    data: Any
    batch_sizes: Any
    sorted_indices: Any
    unsorted_indices: Any


class PackedSequence(_Fields):
    """The first step of every sequence, longest first, then the second steps, and so on."""

    def __new__(
        cls,
        data: Any,
        batch_sizes: Any = None,
        sorted_indices: Any = None,
        unsorted_indices: Any = None,
    ) -> Self:
        if batch_sizes is None:
            data, batch_sizes = data
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **options: Any) -> Self:
        """The same sequences in another dtype or on another device."""
        if (data := self.data.to(*args, **options)) is self.data:
            return self
        orders = (None if order is None else order.to(data.device) for order in self[2:])
        return type(self)(data, self.batch_sizes, *orders)

    def cpu(self) -> Self:
        """The same sequences on `"cpu"`."""
        return self.to("cpu")

    def cuda(self, device: Any = None) -> Self:
        """The same sequences on `"cuda"`."""
        return self.to("cuda" if device is None else device)

    @property
    def is_cuda(self) -> Any:
        """Whether the data is on `"cuda"`."""
        return self.data.is_cuda

    def half(self) -> Self:
        """The same sequences in float16."""
        return self.to(torch.float16)

    def double(self) -> Self:
        """The same sequences in float64."""
        return self.to(torch.float64)

    def long(self) -> Self:
        """The same sequences in int64."""
        return self.to(torch.int64)

    def float(self) -> Self:
        """The same sequences in float32."""
        return self.to(torch.float32)


def invert_permutation(permutation: Tensor | None) -> Any:
    """The order that undoes this one."""
    return None if permutation is None else permutation.argsort()


class Steps:
    """Where the rows of packed data are in a padded `(length, batch, ...)`."""

    def __init__(self, sizes: Any, order: Any) -> None:
        self.times, ranks = np.nonzero(np.arange(len(order)) < np.array(sizes)[:, None])
        self.columns = np.array(order)[ranks]
        self.is_present = np.zeros((len(sizes), len(order)), bool)
        self.is_present[self.times, self.columns] = True

    @classmethod
    def of(cls, packed: PackedSequence) -> Self:
        sizes, order = packed.batch_sizes.tolist(), packed.sorted_indices
        return cls(sizes, range(sizes[0]) if order is None else order.tolist())

    def packed(self, padded: Tensor) -> Any:
        return padded[self.times, self.columns]

    def padded(self, data: Tensor, value: float, length: int | None = None) -> Any:
        rows = np.full((length or len(self.is_present), self.is_present.shape[1]), len(data))
        rows[self.times, self.columns] = np.arange(len(data))
        return rows_of(data, rows, value)


def rows_of(data: Tensor, rows: Any, value: float) -> Any:
    """`data[rows]`, where the row after the last is all `value`."""
    return torch.cat([data, data.new_full((1, *data.shape[1:]), value)])[rows]
