"""Datasets, and batches of them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, Generic, TypeVar

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor.torch._conversions import as_tensor, tensor
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch._ops.joining import stack
from pyweb_tensor.torch.random import default_generator

__all__ = ["DataLoader", "Dataset", "Subset", "TensorDataset", "default_collate", "random_split"]

T = TypeVar("T")


class Dataset(Generic[T]):
    """Samples by position. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, index: Any) -> T:
        raise NotImplementedError(f"{type(self).__name__} has to define __getitem__")


class TensorDataset(Dataset[Any]):
    """Each sample is a row of each tensor."""

    def __init__(self, *tensors: Any) -> None:
        if len({len(x) for x in tensors}) != 1:
            sizes = [len(x) for x in tensors]
            raise pw.ShapeError(f"TensorDataset: needs tensors of one length, got {sizes}")
        self.tensors = tuple(map(as_tensor, tensors))

    def __getitem__(self, index: Any) -> Any:
        return tuple(x[index] for x in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset[Any]):
    """The samples of a dataset at `indices`."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices.tolist() if isinstance(indices, pw.Tensor) else indices

    def __getitem__(self, index: Any) -> Any:
        return self.dataset[self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


def _shuffled(count: int, generator: Any) -> Any:
    """An order that is made on the host, so that nothing waits for the device."""
    words = (generator or default_generator).bit_generator._advance()
    return np.random.default_rng(words).permutation(count)


def random_split(dataset: Any, lengths: Sequence[Any], generator: Any = None) -> list[Subset]:
    """Random parts of the given lengths, or fractions."""
    total, sizes = len(dataset), list(lengths)
    if math.isclose(sum(sizes), 1) and min(sizes) >= 0:
        sizes = [math.floor(total * part) for part in sizes]
        for at in range(total - sum(sizes)):
            sizes[at % len(sizes)] += 1
    if sum(sizes) != total or min(sizes) < 0:
        raise ValueError(f"random_split: lengths {lengths} add up to neither {total} nor 1")
    order = _shuffled(total, generator).tolist()
    pairs = zip(accumulate(sizes), sizes, strict=True)
    return [Subset(dataset, order[end - size : end]) for end, size in pairs]


def default_collate(batch: Sequence[Any]) -> Any:
    """One batch from samples: tensors, arrays, numbers, strings, or tuples and dicts of them."""
    first = batch[0]
    if isinstance(first, pw.Tensor):
        return stack(list(batch))
    if isinstance(first, (np.ndarray, np.generic, float)):
        return tensor(np.stack(batch))
    if isinstance(first, int):
        return tensor(list(batch))
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, Mapping):
        return {key: default_collate([sample[key] for sample in batch]) for key in first}
    if isinstance(first, Sequence):
        columns = [default_collate(column) for column in zip(*batch, strict=True)]
        return getattr(first, "_make", list)(columns)
    raise TypeError(f"default_collate: cannot batch a {type(first).__name__}; pass a collate_fn")


class DataLoader:
    """Batches of a dataset. Those of a `TensorDataset`, or of a `Subset` of one, are one gather.

    `num_workers` and `pin_memory` only tune PyTorch's speed; here loading is always in process.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool | None = False,
        *,
        num_workers: int = 0,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        generator: Any = None,
    ) -> None:
        if not isinstance(batch_size, (int, np.integer)) or batch_size < 1:
            raise ValueError(f"DataLoader: batch_size has to be at least 1, got {batch_size!r}")
        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.collate_fn = collate_fn or default_collate
        self.generator, self._shuffles = generator, shuffle

    def __len__(self) -> int:
        whole, rest = divmod(len(self.dataset), self.batch_size)
        return whole + bool(rest and not self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        source, count = self.dataset, len(self.dataset)
        order = _shuffled(count, self.generator) if self._shuffles else np.arange(count)
        while type(source) is Subset:
            source, order = source.dataset, np.asarray(source.indices, int)[order]
        gathers = type(source) is TensorDataset and self.collate_fn is default_collate
        for start in range(0, len(self) * self.batch_size, self.batch_size):
            rows = order[start : start + self.batch_size]
            if gathers:
                yield list(source[rows])
            else:
                yield self.collate_fn([source[row] for row in rows.tolist()])


__getattr__ = partial(missing, "torch.utils.data")
