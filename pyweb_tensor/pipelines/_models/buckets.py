"""Rounding sizes up to a few, so that `jit` has a recording for nearly every call."""

from numbers import Integral
from typing import TypeVar

from pyweb_tensor._src.graph.sizes import round_up

SHORTEST = 16
T = TypeVar("T")


def power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


def length_bucket(length: int) -> int:
    """16, 32, 48, 64, 96, 128, 192 and so on."""
    return round_up(length, max(SHORTEST, power_of_two(length) // 4))


def batches(name: str, items: list[T], size: int) -> list[list[T]]:
    if not isinstance(size, Integral) or size < 1:
        raise ValueError(f"{name}: batch_size has to be an int of at least 1, got {size!r}")
    return [items[at : at + size] for at in range(0, len(items), size)]
