"""Ops that libraries define in Python, and then call through `torch.ops`."""

from collections.abc import Callable
from functools import partial, update_wrapper
from types import SimpleNamespace
from typing import Any

from pyweb_tensor.torch._names import missing, unchanged
from pyweb_tensor.torch.autograd.function import Function

__all__ = ["custom_op", "register_autograd", "register_fake"]

ops = SimpleNamespace()  # It gets a namespace for each library.


class CustomOp:
    """A function, with the gradient that is registered for it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._function = self._call = function
        self.default = self

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self._call(*args, **options)

    def register_autograd(self, backward: Any, /, *, setup_context: Any = None) -> None:
        """Give it a gradient, as `autograd.Function` has one."""
        parts = {
            "forward": self._function,
            "backward": backward,
            "setup_context": setup_context or unchanged,
        }
        members = {name: staticmethod(part) for name, part in parts.items()}
        self._call = type(self._function.__name__, (Function,), members).apply  # type: ignore[attr-defined]

    register_fake = staticmethod(unchanged)


def custom_op(name: str, fn: Any = None, /, **hints: Any) -> Any:
    """Make a function the op `"library::name"`. It is also a decorator."""
    if fn is None:
        return partial(custom_op, name)
    library, _, own = name.partition("::")
    setattr(vars(ops).setdefault(library, SimpleNamespace()), own, op := CustomOp(fn))
    return op


def register_autograd(op: Any, backward: Any, /, *, setup_context: Any = None) -> None:
    """Give a gradient to an op, or to the one with this name."""
    if isinstance(op, str):
        library, _, own = op.partition("::")
        op = getattr(getattr(ops, library), own)
    op.register_autograd(backward, setup_context=setup_context)


def register_fake(op: Any, func: Any = None, /, **hints: Any) -> Any:
    """Nothing needs it: on `"meta"`, an op's own function gives its shapes."""
    return unchanged(func)


__getattr__ = partial(missing, "torch.library")
