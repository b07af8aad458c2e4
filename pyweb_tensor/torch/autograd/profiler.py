"""The marks that programs leave for PyTorch's profiler. `pw.profile` is the one that runs here."""

from contextlib import ContextDecorator
from functools import partial
from typing import Any, Self

from pyweb_tensor.torch._names import missing

__all__ = ["emit_nvtx", "profile", "record_function"]


class record_function(ContextDecorator):
    """A `with` block or a decorator that only names some work."""

    def __init__(self, name: Any = None, /, *args: Any, **options: Any) -> None:
        self.name = name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """Nothing was recorded."""


emit_nvtx = record_function


class profile(record_function):
    """A `with` block that runs its work as usual, and has no results to give."""

    def step(self) -> None:
        """Marks the end of a step."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"profile.{name}: no events are recorded here; use pw.profile")


__getattr__ = partial(missing, "torch.autograd.profiler")
