"""Python state that a replay of `jit` has to read or change, such as a step count.

Outside a recording, each function here only calls the one that it is given.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from pyweb_tensor._src.graph.modes import modes, recording_into
from pyweb_tensor._src.graph.symbolic import HostProgram, derive, is_symbolic, plain


def _program() -> HostProgram | None:
    """The program to add to. What an effect calls is part of that effect."""
    recording = modes.recording
    return recording.program if recording and not recording.program.is_in_effect else None


def each_time(function: Callable[..., Any], *args: Any) -> Any:
    """Call a function now and at this point of every replay. It must not touch tensors.

    It returns None, a number or a tuple of numbers. Those can go into ops and arithmetic, but
    Python code cannot branch on them.
    """
    program = _program()
    if program is None:
        return function(*args)
    result = program.effect(function, args)
    value = plain(result)
    if isinstance(value, tuple):
        return tuple(derive(operator.getitem, result, at) for at in range(len(value)))
    return None if value is None else result


def just_once(function: Callable[[], Any]) -> Any:
    """Call a function whose effects no replay may repeat, such as the setup of a module."""
    with recording_into(None):
        return function()


def latest(read: Callable[[], Any]) -> Any:
    """A setting, such as a learning rate, that every replay reads anew.

    If the jitted function has set it from an argument, it follows that argument.
    """
    value = read()
    return value if is_symbolic(value) or _program() is None else each_time(read)


def depends_on(read: Callable[[], Any]) -> Any:
    """What `read` gives. `jit` records again for a call at whose start that differs."""
    program = _program()
    return read() if program is None else plain(program.derive(read, (), is_specialized=True))


def get_flag(owner: Any, name: str) -> Any:
    """An attribute that decides which ops run, such as a module's training mode."""
    program = _program()
    if program is None or (id(owner), name) in program.assigned:
        return getattr(owner, name)
    return depends_on(partial(getattr, owner, name))


def set_flag(owner: Any, name: str, value: Any) -> None:
    """Assign an attribute that `get_flag` reads, now and in every replay."""
    if program := _program():
        program.assigned[id(owner), name] = owner
    each_time(object.__setattr__, owner, name, value)


class Edits:
    """Counts changes to what any model is made of, so that `jit` seldom has to look for one."""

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
