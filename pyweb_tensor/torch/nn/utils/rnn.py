"""Batches of sequences that differ in length: padded, or packed step by step."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from pyweb_tensor import torch
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor.torch._names import missing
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
        return _rows_of(data, rows, value)


def _rows_of(data: Tensor, rows: Any, value: float) -> Any:
    """`data[rows]`, where the row after the last is all `value`."""
    return torch.cat([data, data.new_full((1, *data.shape[1:]), value)])[rows]


def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Pack the first `lengths` steps. With `enforce_sorted`, the longest has to come first."""
    x = input.transpose(0, 1) if batch_first else input
    listed = lengths.tolist() if isinstance(lengths, Tensor) else lengths
    counts = np.array([int(count) for count in listed])
    if x.ndim < 2 or len(counts) != x.shape[1] or not 0 < counts.min() <= counts.max() <= len(x):
        raise ShapeError(
            f"pack_padded_sequence: needs a length of 1 to {len(x)} for each sequence of "
            f"{input.shape}, with batch_first={batch_first}; got {counts.tolist()}"
        )
    if enforce_sorted and (np.diff(counts) > 0).any():
        raise RuntimeError(
            f"pack_padded_sequence: the lengths {counts.tolist()} are not in decreasing order; "
            "pass enforce_sorted=False"
        )
    order = np.argsort(-counts, kind="stable").tolist()
    sizes = (counts > np.arange(counts.max())[:, None]).sum(1).tolist()
    orders = () if enforce_sorted else (order, np.argsort(order).tolist())
    return PackedSequence(
        Steps(sizes, order).packed(x),
        torch.tensor(sizes, device="cpu"),
        *(torch.tensor(each, device=x.device) for each in orders),
    )


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The padded batch, in its first order, and the lengths."""
    steps = Steps.of(sequence)
    if total_length is not None and total_length < len(steps.is_present):
        raise ValueError(
            f"pad_packed_sequence: total_length={total_length} is less than the longest "
            f"sequence's {len(steps.is_present)}"
        )
    padded = steps.padded(sequence.data, padding_value, total_length)
    lengths = torch.tensor(steps.is_present.sum(0).tolist(), device="cpu")
    return padded.transpose(0, 1) if batch_first else padded, lengths


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Any:
    """Stack sequences, each padded to the longest along its first axis."""
    if padding_side not in ("left", "right"):
        raise ValueError(f"pad_sequence: padding_side is 'left' or 'right', got {padding_side!r}")
    if not (listed := list(sequences)):
        raise RuntimeError("pad_sequence: needs at least one sequence")
    lengths = np.array([len(x) for x in listed])
    data = torch.cat([x.to(listed[0].dtype) for x in listed])
    steps = np.arange(lengths.max())[:, None] - (lengths.max() - lengths) * (padding_side == "left")
    rows = np.where((steps >= 0) & (steps < lengths), steps + lengths.cumsum() - lengths, len(data))
    return _rows_of(data, rows.T if batch_first else rows, padding_value)


def unpad_sequence(padded_sequences: Tensor, lengths: Any, batch_first: bool = False) -> list[Any]:
    """The sequences of a padded batch."""
    batch = padded_sequences if batch_first else padded_sequences.transpose(0, 1)
    return [x[:length].clone() for x, length in zip(batch, lengths.tolist(), strict=True)]


def pack_sequence(sequences: list[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of sequences."""
    lengths = [len(x) for x in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Any]:
    """The list of sequences that was packed."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))


__getattr__ = partial(missing, "torch.nn.utils.rnn")
