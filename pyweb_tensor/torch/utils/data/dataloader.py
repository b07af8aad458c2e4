"""`DataLoader`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import partial
from itertools import islice, repeat
from typing import Any, Generic, TypeVar

from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch.utils.data._utils.collate import default_collate, default_convert
from pyweb_tensor.torch.utils.data._utils.worker import Worker, get_worker_info
from pyweb_tensor.torch.utils.data.dataset import Dataset, IterableDataset, batch_of, samples_of
from pyweb_tensor.torch.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    draw_seed,
)

__all__ = [
    "BatchSampler",
    "DataLoader",
    "Dataset",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "default_collate",
    "default_convert",
    "get_worker_info",
]

T_co = TypeVar("T_co", covariant=True)
FIXED = ("batch_size", "batch_sampler", "sampler", "drop_last", "dataset", "persistent_workers")
_END = object()


class _Endless(Sampler[None]):
    """A stream has no indices."""

    def __iter__(self) -> Iterator[None]:
        return repeat(None)


class DataLoader(Generic[T_co]):
    """Batches of a dataset, each with one upload or one gather.

    Workers take turns in this process, so they give PyTorch's batches but add no speed.
    `pin_memory`, `timeout` and the other settings of processes have no effect.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        is_stream, has_order = isinstance(dataset, IterableDataset), shuffle or sampler is not None
        has_batches = batch_sampler is not None
        faults = {
            f"num_workers is {num_workers} and timeout {timeout}; neither may be negative": (
                min(num_workers, timeout) < 0
            ),
            "prefetch_factor and persistent_workers need num_workers > 0": (
                not num_workers and (prefetch_factor is not None or persistent_workers)
            ),
            "an IterableDataset takes no shuffle, sampler or batch_sampler": (
                is_stream and (has_order or has_batches)
            ),
            "sampler is mutually exclusive with shuffle": shuffle and sampler is not None,
            "batch_sampler is mutually exclusive with batch_size, shuffle, sampler and drop_last": (
                has_batches and (batch_size != 1 or has_order or drop_last)
            ),
            "batch_size=None is mutually exclusive with drop_last": batch_size is None
            and drop_last,
        }
        for message in filter(faults.get, faults):
            raise ValueError(f"DataLoader: {message}")
        if is_stream:
            sampler = _Endless()
        elif shuffle:
            sampler = RandomSampler(dataset, generator=generator)
        elif sampler is None:
            sampler = SequentialSampler(dataset)
        if has_batches:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.sampler, self.batch_sampler, self.generator = sampler, batch_sampler, generator
        default = default_convert if batch_sampler is None else default_collate
        self.collate_fn = default if collate_fn is None else collate_fn
        self.num_workers, self.worker_init_fn = num_workers, worker_init_fn
        self.prefetch_factor = prefetch_factor or (2 if num_workers else None)
        self.persistent_workers, self.in_order = persistent_workers, in_order
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self.timeout, self.multiprocessing_context = timeout, multiprocessing_context
        self._kept_workers: list[Worker] = []

    def __setattr__(self, name: str, value: Any) -> None:
        if name in FIXED and "_kept_workers" in vars(self):
            raise ValueError(f"DataLoader: {name} cannot be set afterwards; make a new loader")
        super().__setattr__(name, value)

    @property
    def _index_sampler(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        if not isinstance(self.dataset, IterableDataset):
            return len(self._index_sampler)
        samples = range(len(self.dataset))  # type: ignore[arg-type]
        return len(BatchSampler(samples, self.batch_size or 1, self.drop_last))

    def __iter__(self) -> "_BaseDataLoaderIter":
        return _BaseDataLoaderIter(self)

    def _fetcher(self, dataset: Any) -> Callable[[Any], Any]:
        """A function from indices to a batch, or to `_END` once a stream has ended."""
        if isinstance(dataset, IterableDataset):
            items: Iterator[Any] = iter(dataset)
            if self.batch_size is not None:
                items = iter(BatchSampler(items, self.batch_size, self.drop_last))
            batches = map(self.collate_fn, items)
            return lambda _: next(batches, _END)
        if self.batch_sampler is None:
            return lambda index: self.collate_fn(dataset[index])
        return partial(self._batch, dataset)

    def _batch(self, dataset: Any, indices: Any) -> Any:
        batch = batch_of(dataset, indices) if self.collate_fn is default_collate else None
        return self.collate_fn(samples_of(dataset, indices)) if batch is None else batch

    def _workers(self) -> list[Worker]:
        if self._kept_workers:
            return self._kept_workers
        workers, seed = [], draw_seed(self.generator)
        # A worker may narrow its own dataset to a share.
        is_copied = self.worker_init_fn or isinstance(self.dataset, IterableDataset)
        for number in range(self.num_workers):
            dataset = copy(self.dataset) if is_copied else self.dataset
            workers.append(Worker(number, self.num_workers, seed, dataset))
            if self.worker_init_fn:
                with workers[-1].turn():
                    self.worker_init_fn(number)
        self._kept_workers = workers if self.persistent_workers else []
        return workers


class _BaseDataLoaderIter:
    """One pass of a loader. After an error in one batch, it goes on with the next."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._loader, self._indices = loader, iter(loader._index_sampler)
        self._turns: deque[tuple[Worker, Callable[[Any], Any]]] = deque()
        for worker in loader._workers():
            with worker.turn():
                self._turns.append((worker, loader._fetcher(worker.info.dataset)))
        self._fetch = self._in_turn if self._turns else loader._fetcher(loader.dataset)
        # Workers have their indices ahead of time, which decides when the sampler draws.
        self._ahead = deque(islice(self._indices, len(self._turns) * (loader.prefetch_factor or 0)))

    def __iter__(self) -> "_BaseDataLoaderIter":
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        self._ahead.extend(islice(self._indices, 1))
        if not self._ahead or (batch := self._fetch(self._ahead.popleft())) is _END:
            raise StopIteration
        return batch

    def _in_turn(self, indices: Any) -> Any:
        while self._turns:
            worker, fetch = self._turns[0]
            self._turns.rotate(-1)
            with worker.turn():
                if (batch := fetch(indices)) is not _END:
                    return batch
            self._turns.pop()
        return _END


__getattr__ = partial(missing, "torch.utils.data.dataloader")
