"""Batches of sequences that differ in length: padded, or packed step by step."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from pyweb_tensor import torch
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch._tensors import Tensor
from pyweb_tensor.torch.nn._packed import (
    PackedSequence as PackedSequence,
    Steps,
    invert_permutation as invert_permutation,
    rows_of,
)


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
    return rows_of(data, rows.T if batch_first else rows, padding_value)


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
