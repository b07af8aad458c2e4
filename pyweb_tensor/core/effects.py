"""Python state that a replay of `jit` has to read or change, such as a step count.

Outside a recording, each function here only calls the one that it is given.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from pyweb_tensor.core.live import Script, derive, is_live, plain
from pyweb_tensor.core.modes import modes, recording_into


def _script() -> Script | None:
    """The script to add to. What an effect calls is part of that effect."""
    recording = modes.recording
    return recording.script if recording and not recording.script.is_in_effect else None


def each_time(function: Callable[..., Any], *args: Any) -> Any:
    """Call a function now and at this point of every replay. It must not touch tensors.

    It returns None, a number or a tuple of numbers. Those can go into ops and arithmetic, but
    Python code cannot branch on them.
    """
    script = _script()
    if script is None:
        return function(*args)
    result = script.effect(function, args)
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
    return value if is_live(value) or _script() is None else each_time(read)


def depends_on(read: Callable[[], Any]) -> Any:
    """What `read` gives. `jit` records again for a call at whose start that differs."""
    script = _script()
    return read() if script is None else plain(script.derive(read, (), is_pinned=True))


def get_flag(owner: Any, name: str) -> Any:
    """An attribute that decides which ops run, such as a module's training mode."""
    script = _script()
    if script is None or (id(owner), name) in script.assigned:
        return getattr(owner, name)
    return depends_on(partial(getattr, owner, name))


def set_flag(owner: Any, name: str, value: Any) -> None:
    """Assign an attribute that `get_flag` reads, now and in every replay."""
    if script := _script():
        script.assigned[id(owner), name] = owner
    each_time(object.__setattr__, owner, name, value)
