"""The two ways to call a pipeline that waits for the device: blocking, and awaited."""

import inspect
from collections.abc import Callable, Coroutine, Mapping
from functools import wraps
from numbers import Integral
from types import MappingProxyType
from typing import Any, Concatenate, ParamSpec, TypeVar

from pyweb_tensor._src.backends.steps import Steps, run_async, run_blocking

P = ParamSpec("P")
T = TypeVar("T")


class Task:
    """A subclass writes `_run` as steps, and makes `__call__` and `run_async` of it."""

    _defaults: Mapping[str, Any] = MappingProxyType({})  # The options given to `pw.pipeline`.
    _run: Callable[..., Steps[Any]]

    @classmethod
    def _options(cls) -> list[str]:
        parameters = inspect.signature(cls._run).parameters.values()
        return [x.name for x in parameters if x.kind is x.KEYWORD_ONLY]

    def _with_defaults(self, options: Mapping[str, Any]) -> dict[str, Any]:
        if unknown := options.keys() - inspect.signature(self._run).parameters.keys():
            raise TypeError(
                f"{type(self).__name__}: got an unexpected keyword argument {min(unknown)!r}; the "
                f"options are {', '.join(self._options())}"
            )
        return {**self._defaults, **options}


def blocking(method: Callable[Concatenate[Any, P], Steps[T]]) -> Callable[Concatenate[Any, P], T]:
    @wraps(method)
    def call(self: Any, /, *inputs: Any, **options: Any) -> T:
        return run_blocking(method(self, *inputs, **self._with_defaults(options)))

    return call


def awaitable(
    method: Callable[Concatenate[Any, P], Steps[T]],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    @wraps(method)
    def call(self: Any, /, *inputs: Any, **options: Any) -> Coroutine[Any, Any, T]:
        return run_async(method(self, *inputs, **self._with_defaults(options)))

    call.__doc__ = "Await what a call gives. This works on every host."
    return call


def check_counts(task: str, least: int = 1, **options: Any) -> None:
    """Each is None, or an int of at least `least`."""
    for name, value in options.items():
        if value is not None and (not isinstance(value, Integral) or int(value) < least):
            raise ValueError(f"{task}: {name} has to be an int of at least {least}, got {value!r}")
