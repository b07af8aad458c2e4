"""Functions that run around a module's `forward`."""

from collections.abc import Callable
from typing import Any, Self

from pyweb_tensor.core.edits import edits


class RemovableHandle:
    """A registered hook. `remove()`, or the end of a `with` block, takes it off its module."""

    def __init__(
        self, hooks: list["RemovableHandle"], hook: Callable[..., Any], first: bool, named: bool
    ) -> None:
        self._hooks, self._hook, self._takes_options = hooks, hook, named
        hooks.insert(0 if first else len(hooks), self)
        edits.note()

    def remove(self) -> None:
        """Take the hook off its module, if it is still on."""
        if self in self._hooks:
            self._hooks.remove(self)
            edits.note()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def _before(self, module: Any, args: Any, options: Any) -> Any:
        """The arguments that `forward` is to get."""
        if self._takes_options:
            return self._hook(module, args, options) or (args, options)
        changed = self._hook(module, args)
        if changed is None:
            return args, options
        return changed if isinstance(changed, tuple) else (changed,), options

    def _after(self, module: Any, args: Any, options: Any, result: Any) -> Any:
        """The result that the caller is to get."""
        given = (args, options) if self._takes_options else (args,)
        changed = self._hook(module, *given, result)
        return result if changed is None else changed
