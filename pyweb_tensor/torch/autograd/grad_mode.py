"""Switching the tracking of gradients on and off."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

from pyweb_tensor._src.graph.modes import GradientMode, modes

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


@overload
def inference_mode(mode: bool = True) -> GradientMode: ...
@overload
def inference_mode(mode: F) -> F: ...
def inference_mode(mode: Any = True) -> Any:
    """The same as `no_grad`, unless `mode` is false."""
    return no_grad(mode) if callable(mode) else GradientMode(not mode)
