"""The seeded arrays and sizes that the calls name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.calls import images, scientific


@dataclass(frozen=True)
class Size:
    length: int  # Of a vector.
    side: int  # Of a matrix.
    order: int  # Of a matrix that is factored.
    count: int  # Of small matrices, bins and rows of a table.
    batch: int  # Of pictures and sequences.
    is_large: bool = False


SIZES = {"small": Size(2**10, 32, 16, 100, 1), "large": Size(2**22, 2048, 512, 2**16, 32, True)}
Rng = np.random.Generator


def normal(rng: Rng, *shape: int) -> Any:
    return rng.standard_normal(shape, np.float32)


def positive_definite(rng: Rng, *shape: int) -> Any:
    x = normal(rng, *shape, shape[-1])
    return x @ x.swapaxes(-1, -2) / np.float32(shape[-1]) + np.eye(shape[-1], dtype=np.float32)


def complex_matrix(rng: Rng, side: int) -> Any:
    return normal(rng, side, 2 * side).view(np.complex64)


INPUTS: dict[str, Callable[[Rng, Size], Any]] = {
    "n": lambda rng, s: s.length,
    "side": lambda rng, s: s.side,
    "count": lambda rng, s: s.count,
    "x": lambda rng, s: normal(rng, s.length),
    "y": lambda rng, s: normal(rng, s.length),
    "bins": lambda rng, s: rng.integers(0, s.count, s.length, np.int32),
    "order": lambda rng, s: rng.permutation(s.length).astype(np.int32),
    "grid": lambda rng, s: np.linspace(-5, 5, s.count, dtype=np.float32),
    "taps": lambda rng, s: normal(rng, 31),
    "a": lambda rng, s: normal(rng, s.side, s.side),
    "b": lambda rng, s: normal(rng, s.side, s.side),
    "v": lambda rng, s: normal(rng, s.side),
    "labels": lambda rng, s: rng.integers(0, s.side, s.side, np.int64),
    "picks": lambda rng, s: rng.integers(0, s.side, (s.side, s.side), np.int64),
    "z": lambda rng, s: complex_matrix(rng, s.side // 2),
    "table": lambda rng, s: normal(rng, s.count, 256),
    "rows": lambda rng, s: rng.integers(0, s.count, s.count // 4, np.int64),
    "updates": lambda rng, s: normal(rng, s.count // 4, 256),
    "logits": lambda rng, s: normal(rng, 2 * s.count + 500),
    "points": lambda rng, s: normal(rng, s.side, 16),
    "spd": lambda rng, s: positive_definite(rng, s.order),
    "rhs": lambda rng, s: normal(rng, s.order),
    "tall": lambda rng, s: normal(rng, 4 * s.order, s.order // 4),
    "stack": lambda rng, s: positive_definite(rng, s.count, 3),
    "columns": lambda rng, s: normal(rng, s.count, 3, 1),
    "heads": lambda rng, s: normal(rng, s.batch, 8, 128, 64),
    "pictures": lambda rng, s: normal(rng, s.batch, 32, 64, 64),
    "filters": lambda rng, s: normal(rng, 32, 32, 3, 3),
    **images.INPUTS,
    **scientific.INPUTS,
}


def make_input(name: str, size: str) -> Any:
    return INPUTS[name](np.random.default_rng(list(name.encode())), SIZES[size])
