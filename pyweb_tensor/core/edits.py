"""Counting changes to what any model is made of, so that `jit` seldom has to look for one."""

from collections.abc import Callable
from typing import Any


class Edits:
    count = 0

    def note(self) -> None:
        self.count += 1


edits = Edits()


def _counted(change: Callable[..., Any]) -> Any:
    def method(*args: Any, **options: Any) -> Any:
        edits.note()
        return change(*args, **options)

    return method


class Table(dict[str, Any]):
    """A module's parameters, buffers or children."""

    __setitem__ = _counted(dict.__setitem__)
    __delitem__ = _counted(dict.__delitem__)
    clear = _counted(dict.clear)
    pop = _counted(dict.pop)
    popitem = _counted(dict.popitem)
    update = _counted(dict.update)
