"""A loader's workers. They take turns in this process, each with random streams of its own."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyweb_tensor.torch._twister import Twister
from pyweb_tensor.torch.random import default_generator


@dataclass(frozen=True)
class WorkerInfo:
    """What a dataset or a `worker_init_fn` may know of the worker that runs it."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


_current: ContextVar[WorkerInfo | None] = ContextVar("worker", default=None)


def get_worker_info() -> WorkerInfo | None:
    """The worker whose turn it is, or None outside one."""
    return _current.get()


class Worker:
    """Its streams are seeded as PyTorch seeds a process's, and leave the program's untouched."""

    def __init__(self, number: int, count: int, base_seed: int, dataset: Any) -> None:
        self.info = WorkerInfo(number, count, base_seed + number, dataset)
        seed = self.info.seed
        words = np.random.SeedSequence([number, base_seed % 2**32, base_seed >> 32, 0])
        numpy = np.random.RandomState(words.generate_state(4))
        self._streams: Any = seed, Twister(seed), random.Random(seed).getstate(), numpy.get_state()

    def _swap_streams(self) -> None:
        generator = default_generator
        others = generator._seed, generator._twister, random.getstate(), np.random.get_state()
        generator._seed, generator._twister, python, numpy = self._streams
        random.setstate(python)
        np.random.set_state(numpy)
        self._streams = others

    @contextmanager
    def turn(self) -> Iterator[None]:
        token = _current.set(self.info)
        self._swap_streams()
        try:
            yield
        finally:
            self._swap_streams()
            _current.reset(token)
