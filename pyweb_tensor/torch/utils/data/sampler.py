"""Orders in which to take samples. Each draws from its generator as PyTorch's does."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from functools import partial
from itertools import chain, cycle, islice
from typing import Any, Generic, TypeVar

from pyweb_tensor.torch._conversions import as_tensor
from pyweb_tensor.torch._dtypes import float64
from pyweb_tensor.torch._names import missing, submodule
from pyweb_tensor.torch._sampling import multinomial, randint, randperm
from pyweb_tensor.torch.random import Generator, default_generator

T_co = TypeVar("T_co", covariant=True)


def draw_seed(generator: Any) -> int:
    return int((generator or default_generator)._twister.integers(1, 0, 2**63, True)[0])


def _shuffled(count: int, generator: Any) -> list[int]:
    order: list[int] = randperm(count, generator=generator, device="cpu").tolist()
    return order


def _positive(owner: object, name: str, value: Any) -> int:
    if not hasattr(value, "__index__") or isinstance(value, bool) or value < 1:
        raise ValueError(f"{type(owner).__name__}: {name} has to be at least 1, got {value!r}")
    return int(value)


class Sampler(Generic[T_co]):
    """The base of samplers. A subclass defines `__iter__`, and usually `__len__`."""

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__} has to define __iter__")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Indices in a new random order at each pass."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Any = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise TypeError(f"RandomSampler: replacement has to be a bool, got {replacement!r}")
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = num_samples
        _positive(self, "num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """By default, the dataset's length as it is now."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(self._draws())  # No Python runs for a single index.

    def _draws(self) -> Iterator[list[int]]:
        count = len(self.data_source)
        generator = self.generator or Generator().manual_seed(draw_seed(None))
        if self.replacement:
            for start in range(0, self.num_samples, 32):
                size = (min(32, self.num_samples - start),)
                yield randint(count, size, generator=generator, device="cpu").tolist()
            return
        passes, rest = divmod(self.num_samples, count)
        for _ in range(passes):
            yield _shuffled(count, generator)
        if rest or self.generator:  # Even an order that is not used moves that generator on.
            yield _shuffled(count, generator)[:rest]

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a new random order at each pass."""

    def __init__(self, indices: Sequence[int], generator: Any = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        for at in _shuffled(len(self.indices), self.generator):
            yield self.indices[at]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Indices drawn with chances in proportion to their weights."""

    def __init__(
        self, weights: Any, num_samples: int, replacement: bool = True, generator: Any = None
    ) -> None:
        self.weights = as_tensor(weights, float64, "cpu")
        if self.weights.ndim != 1:
            raise ValueError(f"WeightedRandomSampler: weights has shape {self.weights.shape}")
        self.num_samples = _positive(self, "num_samples", num_samples)
        self.replacement, self.generator = replacement, generator

    def __iter__(self) -> Iterator[int]:
        settings = self.weights, self.num_samples, self.replacement
        yield from multinomial(*settings, generator=self.generator).tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Another sampler's indices, in lists of `batch_size`."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        if not isinstance(drop_last, bool):
            raise ValueError(f"BatchSampler: drop_last has to be a bool, got {drop_last!r}")
        self.sampler, self.drop_last = sampler, drop_last
        self.batch_size = _positive(self, "batch_size", batch_size)

    def __iter__(self) -> Iterator[list[int]]:
        indices = iter(self.sampler)
        while batch := [*islice(indices, self.batch_size)]:
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        whole, rest = divmod(len(self.sampler), self.batch_size)  # type: ignore[arg-type]
        return whole + bool(rest and not self.drop_last)


class DistributedSampler(Sampler[T_co]):
    """One rank's share of the indices. There is no process group, so give both numbers."""

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        if num_replicas is None or rank is None:
            raise RuntimeError(
                "DistributedSampler: torch.distributed is not available; give num_replicas and rank"
            )
        if not 0 <= rank < num_replicas:
            raise ValueError(f"DistributedSampler: rank {rank} is not one of {num_replicas}")
        self.dataset, self.num_replicas, self.rank = dataset, num_replicas, rank
        self.shuffle, self.seed, self.drop_last, self.epoch = shuffle, seed, drop_last, 0
        self.num_samples = (len(dataset) + (0 if drop_last else num_replicas - 1)) // num_replicas
        self.total_size = self.num_samples * num_replicas

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next pass."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[Any]:
        count, generator = len(self.dataset), Generator().manual_seed(self.seed + self.epoch)
        order = _shuffled(count, generator) if self.shuffle else range(count)
        return islice(cycle(order), self.rank, self.total_size, self.num_replicas)

    def __len__(self) -> int:
        return self.num_samples


distributed = submodule(__package__, "distributed", DistributedSampler=DistributedSampler)

__getattr__ = partial(missing, "torch.utils.data.sampler")
