"""Where a stored node's data is, and the checks that it is still waiting for."""

from collections.abc import Callable, Iterable

import numpy as np

from pyweb_tensor._src.backends.base import Backend, Range
from pyweb_tensor._src.backends.pool import Buffer
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.node import Node


class Guard:
    """A check made on the device, such as of an index. It fails unless the flag is zero."""

    __slots__ = ("error", "flag", "make_error")

    def __init__(self, flag: Node, make_error: Callable[[int], Exception]) -> None:
        self.flag: Node | None = flag  # A 32-bit scalar; None once it has been read.
        self.make_error = make_error
        self.error: Exception | None = None


class Storage:
    """Data on the host, on a device, or both. With neither, a plan has overwritten it."""

    __slots__ = ("buffer", "guards", "host")

    def __init__(
        self, host: Array | None, buffer: Buffer | None, guards: tuple[Guard, ...] = ()
    ) -> None:
        self.host = host  # Row-major, and never changed.
        self.buffer = buffer
        self.guards = guards


class Placeholder(Storage):
    """An input of a recording. For other threads, `resolve` makes it stand for the real value."""

    __slots__ = ("resolve",)

    def __init__(self, resolve: Callable[[], None]) -> None:
        super().__init__(None, None)
        self.resolve = resolve


def merge_guards(groups: Iterable[tuple[Guard, ...]]) -> tuple[Guard, ...]:
    """The guards that can still matter: those not read yet, up to the first that failed."""
    groups = list({id(group): group for group in groups if group}.values())
    if len(groups) == 1 and groups[0][0].flag:
        return groups[0]  # Sharing it keeps a graph with many guarded nodes cheap.
    kept = []
    for guard in dict.fromkeys(guard for group in groups for guard in group):
        if guard.flag or guard.error:
            kept.append(guard)
        if guard.error:
            break
    return tuple(kept)


def read_guards(backend: Backend, guards: Iterable[Guard]) -> Steps[None]:
    flags = {guard: guard.flag for guard in guards if guard.flag}
    if flags:
        data = yield from backend.read([Range(f.value.buffer, 0, 4) for f in flags.values()])
        for guard, word in zip(flags, data.view(np.int32).tolist(), strict=True):
            guard.error, guard.flag = guard.make_error(word) if word else None, None
