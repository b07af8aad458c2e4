"""Python state that a replay of `jit` has to read or change, such as a step count.

Outside a recording, each function here only calls the one that it is given.
"""

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import ref

from pyweb_tensor._src.graph.modes import modes, recording_into
from pyweb_tensor._src.graph.symbolic import HostProgram, is_symbolic, plain, specialized


def _program() -> HostProgram | None:
    """The program to add to. What an effect calls is part of that effect."""
    recording = modes.recording
    program: HostProgram | None = recording and recording.program
    return program if program and program.caller and not program.is_in_effect else None


def each_time(function: Callable[..., Any], *args: Any) -> Any:
    """Call a function now and at this point of every replay. It must not touch tensors.

    It returns None, a number or a tuple of numbers, always of one length. Those can go into ops
    and arithmetic, but Python code that branches on them cannot be replayed.
    """
    program = _program()
    return function(*args) if program is None else program.effect(function, args)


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


def weakly(method: Callable[..., Any], owner: Any) -> Callable[..., Any]:
    """`method` bound to `owner`, which no recording keeps alive. A replay needs it to be."""
    program = _program()
    if program is None:
        return partial(method, owner)
    weak = ref(owner)  # The same object each time, whose id is not reused while it is needed.
    if not any(needed is weak for needed in program.needs):
        program.needs.append(weak)
    return program.bound.setdefault((method, id(weak)), lambda *args: method(weak(), *args))


class Model:
    """A module, as `jit` knows it. It keeps its parameters and children in `Table`s."""


class ParameterGroup(dict[str, Any]):
    """An optimizer's "params", and settings that it reads and assigns through this module."""

    def read_setting(self, key: str) -> Any:
        """The learning rate is a run-time value, and so is what the jitted function has set."""
        program = _program()
        is_live = key == "lr" or (program is not None and (id(self), key) in program.assigned)
        return (latest if is_live else depends_on)(partial(weakly(dict.__getitem__, self), key))

    def assign_setting(self, key: str, value: Any) -> None:
        """A setting of zero, such as a momentum, can change what state an optimizer keeps."""
        if (program := _program()) is not None and is_symbolic(value):
            program.assigned.add((id(self), key))
            if key != "lr" and value.is_pure:
                specialized(bool, value)
            elif key != "lr":
                note_unforeseen(self, key)
        each_time(weakly(dict.__setitem__, self), key, value)


def note_unforeseen(group: dict[str, Any], key: str) -> None:
    """From here on, a replay cannot tell at its start whether this setting is going to be zero."""
    if program := _program():
        program.unforeseen.add((id(group), key))


def unforeseen(group: dict[str, Any]) -> list[str]:
    program = _program()
    return [key for key in group if (id(group), key) in program.unforeseen] if program else []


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


class Table(dict[Any, Any]):
    """A module's parameters, buffers, children or hooks."""

    __setitem__ = _counted(dict.__setitem__)
    __delitem__ = _counted(dict.__delitem__)
    clear = _counted(dict.clear)
    pop = _counted(dict.pop)
    popitem = _counted(dict.popitem)
    setdefault = _counted(dict.setdefault)
    update = _counted(dict.update)

    def move_to_end(self, key: Any, last: bool = True) -> None:
        """As in an `OrderedDict`, which is what PyTorch keeps hooks in."""
        self[key] = self.pop(key)
        for other in () if last else list(self)[:-1]:
            self[other] = self.pop(other)
