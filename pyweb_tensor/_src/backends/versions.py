"""Plans with a user's loops whose bounds are run-time values, and so decide how long they take."""

from collections.abc import Callable, Iterable, Mapping
from typing import Generic, TypeVar

from pyweb_tensor._src.compiler.work import Work

MAX_VERSIONS = 64

T = TypeVar("T")


class Versions(Generic[T]):
    """A plan's commands, cut up to suit each size of its bounds. They all use the same shaders."""

    def __init__(self, works: Iterable[Work], link: Callable[[Mapping[int, int]], T]) -> None:
        self.bounds = sorted({record for work in works for record in work.bounds})
        self._link = link
        self._known: dict[tuple[int, ...], T] = {}

    def choose(self, values: Mapping[int, int]) -> T:
        key = tuple([_leading_bits(values[record]) for record in self.bounds])
        if key not in self._known:
            if len(self._known) >= MAX_VERSIONS:
                del self._known[next(iter(self._known))]
            self._known[key] = self._link(values)
        return self._known[key]


def _leading_bits(number: int) -> int:
    """The same only for numbers that are within a quarter of each other."""
    dropped = max(number.bit_length() - 3, 0)
    return number >> dropped << dropped
