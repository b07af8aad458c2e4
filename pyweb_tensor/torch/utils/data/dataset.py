"""Datasets, and ways to join and split them."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from operator import index
from typing import Any, Generic, TypeVar

import numpy as np

from pyweb_tensor._src.graph.errors import ShapeError, warn
from pyweb_tensor._src.graph.functions.creation import stored
from pyweb_tensor._src.graph.modes import open_recordings
from pyweb_tensor._src.graph.primitives.movement import BUFFER
from pyweb_tensor._src.graph.sizes import KIB
from pyweb_tensor._src.tensor.handle import exports
from pyweb_tensor._src.tensor.tensor import Tensor as PlainTensor
from pyweb_tensor.torch._conversions import as_tensor
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch._sampling import randperm

T_co = TypeVar("T_co", covariant=True)

MAX_HOST_BATCH_BYTES = 32 * KIB  # A larger one takes longer to upload than to gather.


def samples_of(dataset: Any, indices: Any) -> Any:
    several = getattr(dataset, "__getitems__", None)
    return several(indices) if several else [dataset[at] for at in indices]


def batch_of(dataset: Any, indices: Any) -> Any:
    """What `default_collate` would make of these samples, if the dataset can make it at once.

    A class offers that with `_batch`. It does not hold for a subclass with other samples.
    """
    for kind in type(dataset).__mro__:
        if "_batch" in vars(kind) and issubclass(kind, Dataset) and _is_ours(kind):
            return vars(kind)["_batch"](dataset, indices)
        if "__getitem__" in vars(kind) or "__getitems__" in vars(kind):
            break
    return None


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("pyweb_tensor.")


def rows_of(indices: Any) -> Any:
    """Integer indices as an array, or None for any others."""
    kinds = set(map(type, indices))
    if kinds == {int}:
        return np.array([*indices], np.int64)
    if any(issubclass(kind, PlainTensor) for kind in kinds):
        indices = [x.tolist() if isinstance(x, PlainTensor) else x for x in indices]
        kinds = set(map(type, indices))
    are_integers = all(issubclass(kind, (int, np.integer)) for kind in kinds)
    return np.array([*indices], np.int64) if kinds and are_integers else None


def _picked(x: Any, rows: Any) -> Any:
    """`x[rows]`. A small batch of data that is still on the host takes no kernel."""
    is_plain = x._base is None and id(x) not in exports and not open_recordings
    if is_plain and (node := x._node).op is BUFFER and node.tape is None:
        host = node.value.host
        if host is not None and host.nbytes * len(rows) <= MAX_HOST_BATCH_BYTES * node.shape[0]:
            return x._wrap(stored(host.reshape(node.shape)[rows], node.device, node.dtype))
    return x[rows]


class Dataset(Generic[T_co]):
    """Samples by position. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, index: Any) -> T_co:
        raise NotImplementedError(f"{type(self).__name__} has to define __getitem__")

    def __add__(self, other: Any) -> Any:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[T_co], Iterable[T_co]):
    """A stream of samples. A subclass defines `__iter__`."""

    def __add__(self, other: Any) -> Any:
        return ChainDataset([self, other])


class TensorDataset(Dataset[Any]):
    """Each sample is a row of each tensor. A batch of them is one upload or one gather."""

    def __init__(self, *tensors: Any) -> None:
        if len({len(x) for x in tensors}) != 1:
            sizes = [len(x) for x in tensors]
            raise ShapeError(f"TensorDataset: needs tensors of one length, got {sizes}")
        self.tensors = tuple(map(as_tensor, tensors))

    def __getitem__(self, index: Any) -> Any:
        return tuple(x[index] for x in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])

    def _batch(self, indices: Any) -> Any:
        rows = rows_of(indices)
        return None if rows is None else [_picked(x, rows) for x in self.tensors]


class StackDataset(Dataset[Any]):
    """Each sample is a tuple, or with keywords a dict, of one from each dataset."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError("StackDataset: takes datasets either by position or by keyword")
        self.datasets: Any = args or kwargs
        lengths = [len(each) for each in args or kwargs.values()]
        if len(set(lengths)) > 1:
            raise ValueError(f"StackDataset: needs datasets of one length, got {lengths}")
        self._length = lengths[0]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(self.datasets, dict):
            return {key: each[index] for key, each in self.datasets.items()}
        return tuple(each[index] for each in self.datasets)

    def __len__(self) -> int:
        return self._length


class ConcatDataset(Dataset[T_co]):
    """One dataset after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets or any(isinstance(x, IterableDataset) for x in self.datasets):
            raise ValueError(
                "ConcatDataset: needs datasets with indices; ChainDataset joins streams"
            )
        self.cumulative_sizes = self.cumsum(self.datasets)

    @staticmethod
    def cumsum(sequence: Iterable[Any]) -> list[int]:
        """Where each dataset ends."""
        return list(accumulate(map(len, sequence)))

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]

    def __getitem__(self, idx: Any) -> Any:
        if (at := index(idx)) < 0 and (at := at + len(self)) < 0:
            raise ValueError(f"ConcatDataset: index {idx} is outside its {len(self)} samples")
        part = bisect_right(self.cumulative_sizes, at)
        return self.datasets[part][at - self.cumulative_sizes[part - 1] if part else at]


class ChainDataset(IterableDataset[Any]):
    """One stream after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = datasets

    def __iter__(self) -> Iterator[Any]:
        for each in self.datasets:
            yield from each

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


class Subset(Dataset[T_co]):
    """The samples of a dataset at `indices`."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def _places(self, indices: Any) -> list[Any]:
        if isinstance(self.indices, PlainTensor):
            return list(self.indices.cpu().numpy()[indices].tolist())
        return [self.indices[at] for at in indices]

    def __getitem__(self, idx: Any) -> Any:
        return self.dataset[self._places(idx) if isinstance(idx, list) else self.indices[idx]]

    def __getitems__(self, indices: list[int]) -> Any:
        if type(self).__getitem__ is not Subset.__getitem__:
            return [self[at] for at in indices]
        return samples_of(self.dataset, self._places(indices))

    def __len__(self) -> int:
        return len(self.indices)

    def _batch(self, indices: Any) -> Any:
        return batch_of(self.dataset, self._places(indices))


def random_split(dataset: Any, lengths: Sequence[Any], generator: Any = None) -> list[Subset[Any]]:
    """Random parts of the given lengths, or fractions."""
    total, sizes = len(dataset), list(lengths)
    if math.isclose(sum(sizes), 1) and min(sizes) >= 0:
        sizes = [math.floor(total * part) for part in sizes]
        for at in range(total - sum(sizes)):
            sizes[at % len(sizes)] += 1
        if 0 in sizes:
            warn(f"random_split: part {sizes.index(0)} of {lengths} has no samples")
    if sum(sizes) != total or min(sizes) < 0:
        raise ValueError(f"random_split: lengths {lengths} add up to neither {total} nor 1")
    order = randperm(total, generator=generator, device="cpu").tolist()
    pairs = zip(accumulate(sizes), sizes, strict=True)
    return [Subset(dataset, order[end - size : end]) for end, size in pairs]


__getattr__ = partial(missing, "torch.utils.data.dataset")
