"""Recording a function's work, and replaying it while that gives what the function does."""

import sys
from collections.abc import Callable, Hashable
from copy import deepcopy
from functools import update_wrapper
from math import inf
from threading import Lock
from types import MethodType
from typing import Any, TypeVar, cast

from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.graph.errors import warn
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.runtime.flush import backend_of
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.transforms.arguments import Arguments
from pyweb_tensor._src.transforms.bindings import Change, Variable
from pyweb_tensor._src.transforms.effects import Model
from pyweb_tensor._src.transforms.executable import JitExecutable
from pyweb_tensor._src.transforms.lookups import is_variable
from pyweb_tensor._src.transforms.recording import Recording, Refusal
from pyweb_tensor._src.transforms.stand_ins import make_plain
from pyweb_tensor._src.transforms.substitution import Substitution
from pyweb_tensor._src.transforms.watching import line_of

MAX_RECORDINGS = 64  # That are kept, and that are made in a row with no replay between.
MAX_MISSES = 8  # Calls in a row that found Python values changed which cannot be run-time values.
MAX_VARIABLES = 1024
MAX_PAUSE = 1024  # Calls that run without `jit` before it is tried again.

F = TypeVar("F", bound=Callable[..., Any])

# A recording puts symbolic scalars in the program's variables, where no other may meet them.
_variables_lock = Lock()


def jit(function: F) -> F:
    """Make a function or a model fast, by replaying its work as one plan. The results are the same.

    The first two calls record the work, and later ones run none of the function's Python. Each
    checks all that the function read, and records again if that has changed. Tensors, random state,
    optimizers and numbers that keep changing are run-time values, and need no new recording.

    A function that cannot be replayed, such as one that prints or reads a tensor's values, runs as
    it is, with one warning that names the line.
    """
    if isinstance(function, JittedModel | Jitted):
        return function
    if not callable(function):
        raise TypeError(f"jit: expected a function or a model, got a {type(function).__name__}")
    return cast("F", _jitted_model(function) if isinstance(function, Model) else Jitted(function))


class Jitted:
    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function, updated=())
        self.recordings = self.replays = 0
        self._function = function
        self._executables: dict[Hashable, list[JitExecutable]] = {}  # The newest first.
        self._variables: tuple[Variable, ...] = ()
        # These three count since the last replay.
        self._recordings = self._misses = self._refusals = 0
        self._pause: float = 0
        self._has_warned = False

    def __get__(self, instance: Any, kind: type | None = None) -> Any:
        is_bound = instance is not None and hasattr(type(self._function), "__get__")
        is_bound &= not isinstance(self._function, MethodType)
        return MethodType(self, instance) if is_bound else self

    def __deepcopy__(self, memo: dict[int, Any]) -> "Jitted":
        function = deepcopy(self._function, memo)
        return self if function is self._function else Jitted(function)

    def __reduce__(self) -> str | tuple[Any, ...]:
        found: Any = sys.modules.get(self.__module__)
        name: str = getattr(self, "__qualname__", "")
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (Jitted, (self._function,))

    def __repr__(self) -> str:
        return f"jit({self._function!r})"

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        if is_recording():
            return self._function(*args, **options)
        arguments = Arguments(self._function, args, options, self._variables)
        for executable in self._executables.get(arguments.key, ()):
            if executable.bindings.hold(arguments.roots) and (fitted := executable.fit(arguments)):
                if not executable.is_trusted:
                    del fitted
                    return self._run(arguments, executable)
                result = executable.replay(arguments, *fitted)
                self.replays += 1
                self._recordings = self._misses = self._refusals = 0
                _finish(arguments, result)
                return result
        if not self._pause and self._note_miss(arguments):
            arguments = Arguments(self._function, args, options, self._variables)
        return self._run(arguments, None)

    def _run(self, arguments: Arguments, earlier: JitExecutable | None) -> Any:
        """Call the function itself, once."""
        result = None
        try:
            result = self._record_if_due(arguments, earlier)
        finally:
            _finish(arguments, result)
        return result

    def _record_if_due(self, arguments: Arguments, earlier: JitExecutable | None) -> Any:
        if self._pause and earlier is None:
            self._pause -= 1
        elif not arguments.places:
            return self._record(arguments, earlier)
        elif not _variables_lock.locked():
            with _variables_lock:
                return self._record(arguments, earlier)
        return self._run_plain(arguments)

    def _run_plain(self, arguments: Arguments) -> Any:
        if not arguments.copies:
            return self._function(*arguments.args, **arguments.options)
        substitution = Substitution(arguments, None)
        try:
            args, options = substitution.apply()
            arguments.share_copies()
            return self._function(*args, **options)
        finally:
            substitution.undo()

    def _record(self, arguments: Arguments, earlier: JitExecutable | None) -> Any:
        """`earlier` fits the call, and is trusted once this recording has come out the same."""
        self.recordings += 1
        self._recordings += 1
        recording, executable = Recording(arguments), None
        try:
            recording.run(self._function)
            if not recording.refusal:
                recording.settle()
            if not recording.refusal:
                executable = self._planned(recording, earlier)
            if executable is None:
                recording.abandon()
        except BaseException:  # Not `finally`: an interrupt can come just as that begins.
            recording.abandon()
            raise
        self._keep(arguments.key, executable, earlier)
        if executable is None:
            result = recording.unreplayed_result()
            refusal, is_absorbed = recording.refusal, self._add_variables(recording.changes)
            recording.release(is_planned=False)
            if refusal and not (is_absorbed and refusal.is_change):
                self._note_refusal(refusal)
            return result
        owners, numbers = [given.owner for given in recording.inputs], executable.program.values
        recording.release(is_planned=True)
        executable.forget_graph()
        return executable.replay(arguments, owners, numbers, has_effects=False)

    def _planned(self, recording: Recording, earlier: JitExecutable | None) -> JitExecutable | None:
        if backend_of([given.original for given in recording.inputs]) is None:
            run_blocking(devices.open_default())
        with lock:
            if recording.refusal:  # Another thread has needed the value of one of its tensors.
                return None
            executable = JitExecutable(recording)
            if not executable.plan(recording, earlier):
                self._pause = inf
                self._executables.clear()
                recording.refuse(
                    "two calls did different work, though nothing that it was seen to read had "
                    "changed; pass whatever changes as an argument"
                )
            if recording.refusal:
                return None
            recording.close()
            return executable

    def _keep(self, key: Hashable, new: JitExecutable | None, old: JitExecutable | None) -> None:
        others = self._executables.pop(key, [])
        kept = [x for x in others if x is not old and not x.bindings.are_dead()]
        if new or kept:
            self._executables[key] = [new, *kept][:MAX_RECORDINGS] if new else kept
        if len(self._executables) > MAX_RECORDINGS:
            del self._executables[next(iter(self._executables))]

    def _note_miss(self, arguments: Arguments) -> bool:
        """Find why no recording fits. Gives whether that has added variables."""
        line, reason = "", "its shapes or tensors keep changing; keep them the same, or pad them"
        if newest := next(iter(self._executables.get(arguments.key, ())), None):
            changes = newest.bindings.changes(arguments.roots)
            if all(map(_is_run_time_value, changes)) and self._add_variables(changes):
                return True
            needed = None if changes else newest.program.line_that_needs(arguments.numbers)
            if needed is not None:
                self._misses += 1
                line = needed
                reason = (
                    "it needs the value of a number that keeps changing; use that only in "
                    "arithmetic, in NumPy's ufuncs, with tensors and as a slice offset"
                )
            elif changes and not any(change.is_replacement for change in changes):
                self._misses += 1
                step = changes[0].step
                line, reason = step.line, f"`{step.label}` keeps changing; pass it as an argument"
        if self._misses > MAX_MISSES or self._recordings >= MAX_RECORDINGS:
            self._refusals = max(self._refusals, 1)
            # After the pause it has a few calls in which to settle.
            self._misses, self._recordings = MAX_MISSES - 1, MAX_RECORDINGS - 3
            self._note_refusal(Refusal(line, reason))
        return False

    def _add_variables(self, changes: list[Change]) -> bool:
        found = [x.variable for x in changes if x.variable and is_variable(x.value)]
        if not 0 < len(found) == len(changes) <= MAX_VARIABLES - len(self._variables):
            return False
        self._variables += tuple(found)
        self._executables.clear()
        return True

    def _note_refusal(self, refusal: Refusal) -> None:
        self._refusals += 1
        if self._refusals > 1:
            self._pause = max(self._pause, min(4 ** (self._refusals - 1), MAX_PAUSE))
        if not self._has_warned and (self._refusals > 1 or not refusal.may_pass):
            self._has_warned = True
            name = getattr(self, "__name__", type(self._function).__name__)
            warn(f"jit: {name} runs without jit: {refusal.line or self._line()}: {refusal.reason}")

    def _line(self) -> str:
        code = getattr(getattr(self._function, "forward", self._function), "__code__", None)
        return f"{code.co_filename}:{code.co_firstlineno}" if code else line_of()


def _is_run_time_value(change: Change) -> bool:
    def is_changeable(x: Any) -> bool:
        if type(x) is tuple:
            return all(map(is_changeable, x))
        if isinstance(x, Tensor):
            return not (x.requires_grad and x.is_leaf)
        return is_variable(x) and not isinstance(x, bool | str | None)

    return is_changeable(change.value)


def _finish(arguments: Arguments, result: Any) -> None:
    if arguments.copies:
        arguments.write_back()
        make_plain(result)
    if backlog.pinned:
        backlog.publish()
    backlog.note_flush()


class JittedModel:
    """Mixed into the class of a model, for a twin that shares all its attributes."""

    __slots__ = ()

    _jitted: Jitted

    def __new__(cls, *args: Any, **options: Any) -> Any:
        """A model may make another of its own class, as a slice of `Sequential` does."""
        return cls.__bases__[1](*args, **options)

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        return self._jitted(*args, **options)

    def __reduce_ex__(self, _: Any) -> tuple[Any, ...]:
        return jit, (self._jitted._function,)


def _jitted_model(model: Any) -> Any:
    kind: Any = type(model)
    members = {"__slots__": ("_jitted",), "__module__": kind.__module__}
    twin: Any = object.__new__(type(kind)(kind.__name__, (JittedModel, kind), members))
    object.__setattr__(twin, "__dict__", vars(model))
    object.__setattr__(twin, "_jitted", Jitted(model))
    return twin
