"""Switching the tracking of gradients on and off."""

from _thread import LockType
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar, overload

from pyweb_tensor._src.graph.modes import GradientMode, modes, tracking

__all__ = ["enable_grad", "inference_mode", "no_grad", "set_grad_enabled"]

F = TypeVar("F", bound=Callable[..., Any])


class set_grad_enabled(GradientMode):
    """Switch tracking at once. As a `with` block or a decorator, only inside that."""

    def __init__(self, mode: bool) -> None:
        super().__init__(bool(mode))
        self._before: bool | None = modes.tracks_gradients
        modes.tracks_gradients = bool(mode)

    def __enter__(self) -> None:
        self._switch_back()
        super().__enter__()

    def __call__(self, function: F) -> F:
        self._switch_back()
        return super().__call__(function)

    def _switch_back(self) -> None:
        if self._before is not None:
            modes.tracks_gradients, self._before = self._before, None


@overload
def no_grad() -> GradientMode: ...
@overload
def no_grad(function: F) -> F: ...
def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """A `with` block or a decorator, with or without brackets, in which ops are not tracked."""
    return GradientMode(False) if function is None else GradientMode(False)(function)


@overload
def enable_grad() -> GradientMode: ...
@overload
def enable_grad(function: F) -> F: ...
def enable_grad(function: Callable[..., Any] | None = None) -> Any:
    """The opposite of `no_grad`."""
    return GradientMode(True) if function is None else GradientMode(True)(function)


# The `inference_mode` blocks that were entered: a lock that is held while each lasts, and its mode.
_blocks: ContextVar[tuple[tuple[LockType, bool], ...]] = ContextVar("inference", default=())


def _open_blocks() -> list[tuple[LockType, bool]]:
    return [(lock, mode) for lock, mode in _blocks.get() if lock.locked()]


class _InferenceMode(GradientMode):
    def _tracking(self, enabled: bool, lock: LockType | None = None) -> LockType:
        block = tracking(enabled, lock=lock)
        _blocks.set((*_open_blocks(), (block, not enabled)))
        return block


def is_inference_mode_enabled() -> bool:
    """Whether the caller is in an `inference_mode` block that is on."""
    return any(mode for _, mode in _open_blocks()[-1:])


@overload
def inference_mode(mode: bool = True) -> GradientMode: ...
@overload
def inference_mode(mode: F) -> F: ...
def inference_mode(mode: Any = True) -> Any:
    """The same as `no_grad`, unless `mode` is false."""
    return _InferenceMode(False)(mode) if callable(mode) else _InferenceMode(not mode)
