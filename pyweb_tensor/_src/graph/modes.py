"""What the calling thread or task is in the middle of, which changes what an op does."""

import sys
import threading
from _thread import LockType
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from inspect import isgeneratorfunction
from typing import Any, TypeVar, cast
from weakref import ref

F = TypeVar("F", bound=Callable[..., Any])


class _Scope:
    """A `with` block that sets the gradient mode. It lasts while its `lock` lives and is locked.

    A lock is left without running any Python, so no interrupt can keep the block from ending.
    One that comes just as Python 3.14 has taken the lock skips the exit, but drops the lock.
    """

    __slots__ = ("is_in_grad", "kept", "lock", "outer", "thread", "tracks_gradients")

    def __init__(
        self, outer: "_Scope | None", tracks_gradients: bool, is_in_grad: bool, lock: LockType
    ) -> None:
        self.outer = outer
        self.tracks_gradients = tracks_gradients
        self.is_in_grad = is_in_grad
        self.thread = threading.get_ident()
        self.lock = ref(lock)
        self.kept: LockType | None = None  # The lock, where no `with` statement may be holding it.


class _PerThread(threading.local):
    """The mode outside every block. Each cell of a notebook is a task, and they all share it."""

    def __init__(self) -> None:
        self.scope = _Scope(None, tracks_gradients=True, is_in_grad=False, lock=threading.Lock())


_outermost = _PerThread()
_innermost: ContextVar[_Scope | None] = ContextVar("gradient_scope", default=None)
_recording: ContextVar[Any] = ContextVar("recording", default=None)
# For each `autocast` block that the caller is in, its half type, or None if it switches that off.
autocast_dtypes: ContextVar[tuple[Any, ...]] = ContextVar("autocast_dtypes", default=())

# The recordings of all threads and tasks. Every op looks here first, which is quicker than `modes`.
open_recordings: list[Any] = []


def _scope() -> _Scope:
    """A task inherits the blocks that it was started in, until they end. A thread inherits none."""
    scope = _innermost.get()
    while scope is not None:
        if (lock := scope.lock()) and lock.locked() and scope.thread == threading.get_ident():
            return scope
        scope = scope.outer
    return _outermost.scope


def caller() -> tuple[int, Any]:
    """The running thread and task."""
    asyncio = sys.modules.get("asyncio")  # Importing it would slow the package's own import.
    loop = asyncio and asyncio.events._get_running_loop()
    return threading.get_ident(), asyncio and loop and asyncio.current_task(loop)


class Tracing:
    """A transform's call of a function on tracers, which may be inside another or a recording."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.caller: Any = caller()  # None once it has ended.
        self.outer = modes.recording
        # Integer nodes that tell one sample or turn from another, for their random draws.
        self.streams: tuple[Any, ...] = self.outer.streams if is_tracing() else ()
        self.may_not_run: bool = may_not_run()
        # A tensor, a traced key, and the view that was last taken with those.
        self.last_indexed: tuple[Any, Any, Any] = None, None, None


class Modes:
    leaf_hooks = 0  # How many were ever put on leaves. An older recording would not call them.

    @property
    def tracks_gradients(self) -> bool:
        scope = _innermost.get()  # Every tracked op asks, so the usual answers take no more calls.
        if scope is None:
            return _outermost.scope.tracks_gradients
        if (lock := scope.lock()) and lock.locked() and scope.thread == threading.get_ident():
            return scope.tracks_gradients
        return _scope().tracks_gradients

    @tracks_gradients.setter
    def tracks_gradients(self, enabled: bool) -> None:
        _scope().tracks_gradients = enabled

    @property
    def is_in_grad(self) -> bool:
        """Whether `pw.grad` is calling a function."""
        return _scope().is_in_grad

    @property
    def recording(self) -> Any:
        """The innermost `Recording` of a jitted function or `Tracing` of a transform, or None."""
        recording = _recording.get() if open_recordings else None
        return recording if recording is not None and recording.caller == caller() else None


modes = Modes()


def is_recording() -> bool:
    """Whether `jit` or another transform is building a graph, so that nothing may be flushed."""
    return bool(open_recordings) and modes.recording is not None


def is_tracing() -> bool:
    """Whether a transform other than `jit` is the innermost to be building a graph."""
    return bool(open_recordings) and isinstance(modes.recording, Tracing)


def may_not_run() -> bool:
    """Whether the caller is tracing a branch, whose bad index is no error unless it is taken."""
    return is_tracing() and modes.recording.may_not_run


def jit_recording() -> Any:
    """The `Recording` that the caller is in, behind any other transforms, or None."""
    recording = modes.recording
    while isinstance(recording, Tracing):
        recording = recording.outer
    return recording


def refuse_in_jit(message: str) -> None:
    """For work that a replay could not repeat. The rest of the call runs without `jit`."""
    if open_recordings and (recording := jit_recording()):
        recording.refuse(message)


def tracking(enabled: bool, is_in_grad: bool = False, lock: LockType | None = None) -> LockType:
    """A block in which gradients are tracked or not. Enter it at once, and only once."""
    outer, lock = _scope(), lock or threading.Lock()
    _innermost.set(_Scope(outer, enabled, is_in_grad or outer.is_in_grad, lock))
    return lock


@contextmanager
def recording_into(recording: Any) -> Iterator[None]:
    token = _recording.set(recording)
    try:
        yield
    finally:
        _recording.reset(token)


class _Exit:
    """`with` looks up `__exit__` before it enters, so it can have that of the next block's lock."""

    def __get__(
        self, mode: "GradientMode | None", kind: type["GradientMode"]
    ) -> Callable[..., None]:
        if mode is None:
            return kind._leave
        if mode._open_blocks():  # This may be a call by hand, to end one of them.
            return mode._leave
        lock = mode._next_locks[caller()] = threading.Lock()
        return lock.__exit__


class GradientMode:
    """A `with` block that can be entered again, by any thread or task, or a decorator."""

    __exit__ = _Exit()
    _tracking: Callable[..., LockType] = staticmethod(tracking)

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._blocks: dict[LockType, Any] = {}  # Who entered each, oldest first.
        self._next_locks: dict[Any, LockType] = {}  # By caller.

    def __enter__(self) -> None:
        who = caller()
        block = self._tracking(self._enabled, lock=self._next_locks.pop(who, None))
        try:
            block.acquire()
            self._blocks[block] = who
            _scope().kept = block
        except BaseException:
            block.release()
            raise

    def _open_blocks(self) -> list[LockType]:
        for block in [*self._blocks]:
            if not block.locked():
                self._blocks.pop(block, None)
        return [*self._blocks]

    def _leave(self, *error: object) -> None:
        """A generator may leave the block in another task than the one that entered it."""
        blocks, who = self._open_blocks(), caller()
        own = [block for block in blocks if self._blocks.get(block) == who]
        (own or blocks)[-1].release()

    def __call__(self, function: F) -> F:
        @wraps(function)
        def call(*args: Any, **options: Any) -> Any:
            with self._tracking(self._enabled):
                return function(*args, **options)

        @wraps(function)
        def generate(*args: Any, **options: Any) -> Any:
            """Only the generator's own steps are in the block, and not its caller's between."""
            steps = function(*args, **options)
            resume, given = steps.send, None
            while True:
                try:
                    with self._tracking(self._enabled):
                        item = resume(given)
                except StopIteration as end:
                    return end.value
                try:
                    resume, given = steps.send, (yield item)
                except BaseException as error:
                    resume, given = steps.throw, error

        return cast("F", generate if isgeneratorfunction(function) else call)
