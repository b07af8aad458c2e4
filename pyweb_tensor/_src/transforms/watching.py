"""Following the program's lines as a recorded call runs them, beside any debugger or coverage."""

import gc
import sys
from collections.abc import Callable
from functools import partial
from types import CodeType, FrameType
from typing import Any, Protocol

from pyweb_tensor._src.graph.modes import modes
from pyweb_tensor._src.transforms.lines import Line, lines_of
from pyweb_tensor._src.transforms.purity import is_program
from pyweb_tensor._src.transforms.reads import Reads

# These would tell a symbolic scalar from a number.
_NEED_NUMBERS = {"type", "default_rng", "Random"}


class Watched(Protocol):
    reads: Reads

    @property
    def is_watchable(self) -> bool:
        """Whether the Python that runs now is what a replay would leave out."""

    def refuse(self, reason: str) -> None: ...

    def show_types(self, frame: FrameType, line: Line) -> None: ...


def line_of() -> str:
    """The innermost line of the program's own that is running."""
    frame: FrameType | None = sys._getframe()
    while frame and not is_program(frame.f_globals.get("__name__", ""), frame.f_code.co_filename):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""


def _is_unrelated(code: CodeType, module: str) -> bool:
    """Imports, finalizers and the garbage collector's callbacks are no part of the function."""
    return (
        code.co_name == "__del__"
        or module == "weakref"
        or "importlib._bootstrap" in code.co_filename
        or any(getattr(callback, "__code__", None) is code for callback in gc.callbacks)
    )


def _takes_entropy(frame: FrameType) -> bool:
    """Of a call in Python's `random`, which NumPy asks for its seeds too."""
    name = frame.f_code.co_qualname
    return name.startswith("SystemRandom") or (
        name == "Random.seed" and frame.f_locals["a"] is None
    )


class Watch:
    """A trace function, which passes every event on to the one that it has displaced."""

    def __init__(self, recording: Watched) -> None:
        self.has_seen_program = False
        self.is_whole = False  # No debugger has taken over in between.
        self._recording: Watched | None = recording
        self._previous: Any = None
        self._trace = self._on_call
        self._libraries: set[int] = set()  # The ids of the globals of code that is not watched.
        self._lines: dict[int, dict[int | None, Line]] = {}  # By the id of the code.
        self._inner: set[int] = set()  # The ids of the code that is written inside those.
        self._codes: list[CodeType] = []
        self._seen: set[tuple[int, int, int]] = set()
        self._frames: set[int] = set()  # The ids of those that are open and watched.
        self._is_paused = False

    @property
    def is_running(self) -> bool:
        return bool(self._frames)

    def call(self, function: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
        self._previous = sys.gettrace()
        try:
            sys.settrace(self._trace)
            return function(*args, **options)
        finally:
            current, self._recording = sys.gettrace(), None
            if current is self._trace or current is None:
                sys.settrace(self._previous)
            self.is_whole = current is self._trace and not self._frames
            del self._trace

    def name(self, attribute: str) -> None:
        """Count an attribute that our own code reads for the program as one that a line names."""
        if self._recording and not self._is_paused:
            try:
                self._is_paused = True
                self._recording.reads.name([attribute])
            finally:
                self._is_paused = False

    def _on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        theirs = self._previous and self._pass_on(self._previous, frame, event, arg)
        if id(frame.f_globals) in self._libraries or self._is_paused or not self._recording:
            return theirs
        code, module = frame.f_code, frame.f_globals.get("__name__", "")
        if _is_unrelated(code, module):
            self._is_paused = True
            return partial(self._on_unrelated, theirs)
        if module == "random":
            if _takes_entropy(frame) and self._recording.is_watchable:
                self._recording.refuse("it makes a generator with no seed; draw from pw.random")
            return theirs
        if not is_program(module, code.co_filename):
            self._libraries.add(id(frame.f_globals))
            return theirs
        if not self._enter(self._recording, frame):
            return theirs
        self._frames.add(id(frame))
        frame.f_trace_lines = self.has_seen_program = True
        return partial(self._on_event, theirs)

    def _enter(self, recording: Watched, frame: FrameType) -> bool:
        code = frame.f_code
        if not recording.is_watchable:
            return modes.recording is None and id(code) in self._lines
        if id(code) in self._lines:
            return True
        recording.reads.line = f"{code.co_filename}:{code.co_firstlineno}"
        if not (recording.reads.enter(code) or id(code) in self._inner):
            if id(frame.f_back) not in self._frames and "-packages" in code.co_filename:
                return False  # It serves this package, as wgpu does.
            if set(code.co_freevars) - {"__class__"}:
                recording.refuse(
                    f"it calls `{code.co_name}`, whose closure cannot be checked; refer to that "
                    "function by a name"
                )
        self._codes.append(code)
        self._lines[id(code)] = lines_of(code)
        self._inner.update(id(inner) for inner in code.co_consts if type(inner) is CodeType)
        return True

    def _on_event(self, theirs: Any, frame: FrameType, event: str, arg: Any) -> Any:
        if event == "return":
            self._frames.discard(id(frame))
        elif event == "line" and (recording := self._recording):
            self._on_line(recording, frame)
        if theirs is None:
            return None  # The frame keeps its trace function.
        return partial(self._on_event, self._pass_on(theirs, frame, event, arg) or theirs)

    def _on_line(self, recording: Watched, frame: FrameType) -> None:
        code, number = frame.f_code, frame.f_lineno
        line = self._lines[id(code)].get(number)
        if line is None:
            return
        if not (_NEED_NUMBERS.isdisjoint(line.names) and _NEED_NUMBERS.isdisjoint(line.attributes)):
            recording.show_types(frame, line)
        key = id(code), number, id(frame.f_globals)
        if key not in self._seen and recording.is_watchable:
            self._seen.add(key)
            recording.reads.line = f"{code.co_filename}:{number}"
            try:
                recording.reads.run(line, code, frame.f_globals, frame.f_builtins)
            except Exception as error:  # A look-up may raise anything, as on a destroyed proxy.
                recording.refuse(f"what it reads cannot be checked ({error!r}); pass that to it")

    def _on_unrelated(self, theirs: Any, frame: FrameType, event: str, arg: Any) -> Any:
        if event == "return":
            self._is_paused = False
        if theirs is None:
            return None
        return partial(self._on_unrelated, self._pass_on(theirs, frame, event, arg) or theirs)

    def _pass_on(self, theirs: Any, frame: FrameType, event: str, arg: Any) -> Any:
        """Coverage puts itself back whenever it is called, and a debugger may take itself off."""
        before = sys.gettrace()
        local = theirs(frame, event, arg)
        if self._recording and before is self._trace and sys.gettrace() is not before:
            self._previous = sys.gettrace()
            sys.settrace(before)
        return local
