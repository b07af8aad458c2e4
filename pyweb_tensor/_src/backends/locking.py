"""Keeping other threads, and Ctrl+C, out of code that must not be left half done.

A signal's handler runs between any two lines of the main thread, and may raise. So it is swapped
for one that only notes the signal, and is called once that code has finished.
"""

import _signal  # type: ignore[import-not-found]  # `signal` adds microseconds to each call.
import os
import sys
import threading
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any, TypeVar

T = TypeVar("T")

# Ctrl+C, and the signals by which time limits and job schedulers stop a program.
_NAMES = ("SIGINT", "SIGBREAK", "SIGTERM", "SIGALRM", "SIGHUP", "SIGUSR1", "SIGUSR2")
HAS_THREADS = sys.platform != "emscripten"
SIGINT = _signal.SIGINT
SIGNALS = [getattr(_signal, n) for n in _NAMES if hasattr(_signal, n)] if HAS_THREADS else [SIGINT]
SECONDS_BETWEEN_LOOKS = 0.1  # For a signal, while another thread has the lock.


class HeldSignals:
    """A re-entrant block of the main thread, at whose end the signals that came are handled.

    Outside a block its handler passes each signal on, so one that is left in place is harmless.
    """

    def __init__(self) -> None:
        self._depth = 0
        self._open_depth = 0  # At which signals get through.
        self._handlers: dict[int, Any] = {}
        self._pending: list[int] = []
        self._own_handler = self._on_signal

    def __enter__(self) -> None:
        for number in () if self._depth else SIGNALS:
            handler = _signal.getsignal(number)
            if callable(handler) and handler is not self._own_handler:
                self._handlers[number] = handler
                try:
                    _signal.signal(number, self._own_handler)
                except ValueError:  # No signal reaches an interpreter other than the main one.
                    del self._handlers[number]
        self._depth += 1

    def __exit__(self, kind: object = None, error: object = None, trace: object = None) -> None:
        self._depth -= 1
        handlers = self._handlers
        if not self._depth:
            for number in handlers:
                _signal.signal(number, handlers[number])
            self._handlers = {}
        if self._pending and self._is_due():
            self._deliver(handlers)

    def interruptible(self, function: Callable[..., T], *args: Any) -> T:
        """Call a function that may take long, and that can be abandoned at any point."""
        if threading.current_thread() is not threading.main_thread():
            return function(*args)
        outer = self._open_depth
        try:
            self._open_depth = self._depth
            self._deliver(self._handlers)
            return function(*args)
        finally:
            self._open_depth = outer

    def _is_due(self) -> bool:
        return self._depth == self._open_depth

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self._depth == self._open_depth:
            self._handlers[number](number, frame)
        elif number not in self._pending:
            self._pending.append(number)

    def _deliver(self, handlers: dict[int, Any]) -> None:
        while self._pending:
            number = self._pending.pop(0)
            handlers[number](number, sys._getframe())


class Lock(HeldSignals):
    """A re-entrant lock that also holds signals back."""

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.RLock()
        self._main_thread = threading.main_thread().ident
        if hasattr(os, "register_at_fork"):  # A child must not start from a half-done change.
            os.register_at_fork(
                before=self._lock.acquire,
                after_in_parent=self._lock.release,
                after_in_child=self._start_in_child,
            )

    def __enter__(self) -> None:
        if threading.get_ident() != self._main_thread:
            self._lock.acquire()
            return
        super().__enter__()
        while not self._lock.acquire(True, SECONDS_BETWEEN_LOOKS):
            super().__exit__()
            super().__enter__()

    def __exit__(self, kind: object = None, error: object = None, trace: object = None) -> None:
        self._lock.release()
        if threading.get_ident() == self._main_thread:
            super().__exit__()

    def _start_in_child(self) -> None:
        self._main_thread = threading.get_ident()
        self._lock._at_fork_reinit()  # type: ignore[attr-defined]


class PyodideLock(HeldSignals):
    """The lock where there are no threads. Swapping handlers is slow there, so its own stays.

    Each handler that it replaces gets a wrapper of its own, so a program can save and restore that.
    """

    def __init__(self) -> None:
        super().__init__()
        self._installed: Any = self  # What `getsignal` gave, the last time that it was wrapped.

    def __enter__(self) -> None:
        if _signal.getsignal(SIGINT) is not self._installed:
            self._wrap_handler()
        self._depth += 1

    def __exit__(self, kind: object = None, error: object = None, trace: object = None) -> None:
        self._depth -= 1
        if self._pending and self._is_due():
            self._deliver(self._handlers)

    def _wrap_handler(self) -> None:
        handler = _signal.getsignal(SIGINT)
        if callable(handler) and getattr(handler, "func", None) != self._on_signal_for:
            handler = partial(self._on_signal_for, handler)
            _signal.signal(SIGINT, handler)
        self._installed = handler

    def _on_signal_for(self, handler: Any, number: int, frame: FrameType | None) -> None:
        self._handlers[number] = handler
        self._on_signal(number, frame)


class Waiting(HeldSignals):
    """A wait for the GPU, which a second Ctrl+C breaks off. Several stacks may be in one.

    Pyodide resumes a suspended stack from its event loop, where an interrupt would go to no caller
    and leave the stack suspended for good. One inside wgpu can leave its own locks held.
    """

    def __enter__(self) -> None:
        if threading.current_thread() is threading.main_thread():
            super().__enter__()

    def __exit__(self, kind: object = None, error: object = None, trace: object = None) -> None:
        if threading.current_thread() is threading.main_thread():
            super().__exit__()

    def _is_due(self) -> bool:
        return True  # The first stack to leave gets the signal.

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if number in self._pending:  # The GPU, or another task, may be stuck in a loop.
            self._deliver(self._handlers)
            return
        if not self._depth:  # Left in place, `PyodideLock` would wrap it, and hide the real one.
            _signal.signal(number, self._handlers[number])
        super()._on_signal(number, frame)


# Held while a thread changes a device's queue, its memory or the graph, and never while it waits.
lock = Lock() if HAS_THREADS else PyodideLock()
waiting = Waiting()
