"""Recording a function's work once, and replaying it."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar, cast

from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.graph.errors import warn
from pyweb_tensor._src.graph.modes import is_recording, modes
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.runtime.flush import backend_of
from pyweb_tensor._src.transforms.arguments import Arguments
from pyweb_tensor._src.transforms.bindings import Bindings, Search
from pyweb_tensor._src.transforms.executable import JitExecutable
from pyweb_tensor._src.transforms.recording import Recording

MAX_RECORDINGS = 64
F = TypeVar("F", bound=Callable[..., Any])


def jit(function: F) -> F:
    """Record a function's work at its first call, and replay it in one submit from then on.

    A replay runs none of the function's Python. It takes these as they are at that call: tensors,
    whether passed or reached from outside, and their gradients; int and float arguments, slice
    offsets included; random state; optimizers' settings and schedules. In-place writes take effect.
    Any other Python value that the function reads is frozen.

    It records again for other shapes, dtypes or training modes, for a number that Python code
    branches on or makes a shape of, and when a tensor, layer, hook, optimizer or generator that it
    reaches has been replaced. Reading a tensor's values inside it raises `JitError`.
    """
    jitted = _Jitted(function)

    @wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        return jitted.call(args, options)

    return cast("F", call)


class _Jitted:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._name = getattr(function, "__name__", "the function")
        # By the arguments' key, the newest first.
        self._executables: dict[Hashable, list[tuple[Bindings, JitExecutable]]] = {}
        self._recordings = 0
        self._unreplayable = 0  # Recordings in a row that kept a tensor.

    def call(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if is_recording() or modes.is_in_grad or self._unreplayable > 1:
            return self._function(*args, **options)
        arguments = Arguments(args, options)
        if arguments.is_tracked:
            return self._function(*args, **options)
        roots = [self._function, *arguments.objects]
        for bindings, executable in self._executables.get(arguments.key, ()):
            if bindings.hold(roots) and (fitted := executable.fit(arguments)):
                result = executable.replay(*fitted)
                break
        else:
            result = self._record(arguments, roots)
        arguments.write_back()
        if backlog.pinned:
            backlog.publish()
        backlog.note_flush()
        return result

    def _record(self, arguments: Arguments, roots: list[Any]) -> Any:
        search = Search(roots)
        recording, executable = Recording(arguments, search.owner_ids()), None
        try:
            recording.run(self._function)
            recording.check_aliases()
            bindings = Bindings(search, {id(x.owner) for x in recording.inputs if x.fetch})
            if bindings.hold(roots) and not recording.keeps_tensors():
                executable = _planned(recording)
            _close(recording, is_replayed=executable is not None)
        except BaseException:  # Not `finally`: an interrupt can come just as that begins.
            _close(recording, is_replayed=False)
            arguments.write_back()
            backlog.publish()
            raise
        if executable is None:
            self._note_unreplayable()
            return recording.result
        owners = [given.owner for given in recording.inputs]
        del recording, search
        executable.recorded.forget_graph()
        self._keep(arguments.key, bindings, executable)
        return executable.run_recorded_call(owners)

    def _note_unreplayable(self) -> None:
        """Once is no fault: the function may have made its state on first use."""
        self._unreplayable += 1
        if self._unreplayable > 1:
            warn(
                f"jit: {self._name} stores a tensor outside itself at every call, which a "
                "replay cannot do, so it runs without jit; return that tensor, or write into an "
                "existing one, as in `state[...] = new`"
            )

    def _keep(self, key: Hashable, bindings: Bindings, executable: JitExecutable) -> None:
        self._unreplayable = 0
        older = self._executables.pop(key, [])[: MAX_RECORDINGS - 1]
        self._executables[key] = [(bindings, executable), *older]
        if len(self._executables) > MAX_RECORDINGS:
            del self._executables[next(iter(self._executables))]
        self._recordings += 1
        if self._recordings == MAX_RECORDINGS:
            warn(
                f"jit: {self._name} has been recorded {MAX_RECORDINGS} times, which is slow; keep "
                "shapes the same, pass changing tensors as arguments, and use changing numbers "
                "only in arithmetic and as slice offsets"
            )


def _planned(recording: Recording) -> JitExecutable | None:
    """None if another thread has needed the value of one of its tensors."""
    if backend_of([given.original for given in recording.inputs]) is None:
        run_blocking(devices.open_default())
    with lock:
        return None if recording.is_resolved else JitExecutable(recording)


def _close(recording: Recording, is_replayed: bool) -> None:
    with lock:
        if recording.caller is not None:
            recording.close()
            if not is_replayed:
                recording.keep_effects()
