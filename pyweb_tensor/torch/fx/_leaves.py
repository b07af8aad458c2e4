"""Functions that are recorded as one call when a proxy reaches them.

The table of ops asks for `__torch_function__` itself. `nn.functional`, `math` and what `wrap`
names do not, and are stood in for while a graph is being built, so that other calls pay nothing.
"""

import builtins
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import update_wrapper
from typing import Any

from pyweb_tensor.torch.fx.node import map_aggregate
from pyweb_tensor.torch.fx.proxy import Proxy

_wrapped: list[tuple[dict[str, Any], str]] = []


def wrap(fn_or_name: Any) -> Any:
    """Keep a global function of the calling module whole in traces. It can decorate."""
    name = fn_or_name if isinstance(fn_or_name, str) else fn_or_name.__name__
    _wrapped.append((sys._getframe(1).f_globals, name))
    return fn_or_name


class Leaf:
    """Stands in for a function, and equals it."""

    def __init__(self, function: Callable[..., Any], is_wrapped: bool) -> None:
        update_wrapper(self, function)
        self.function, self.is_wrapped = function, is_wrapped

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        kinds: list[Any] = []
        map_aggregate((args, kwargs), lambda x: kinds.append(type(x)))
        for kind in kinds:
            if hasattr(kind, "__torch_function__"):
                result = kind.__torch_function__(self.function, (kind,), args, kwargs)
                # A tracer may have put other nodes in the call's place.
                is_call = isinstance(result, Proxy) and result.node.target is self.function
                if self.is_wrapped and is_call:
                    result.node.meta["is_wrapped"] = True
                return result
        return self.function(*args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return self.function is plain(other)

    def __hash__(self) -> int:
        return hash(self.function)


def plain(target: Any) -> Any:
    """The function that a `Leaf` stands in for, or else the target itself."""
    return target.function if isinstance(target, Leaf) else target


class Patches(ExitStack):
    """Undoes its changes at the end of a `with` block."""

    def __init__(self) -> None:
        super().__init__()
        self._leaves: set[int] = set()

    def leaf(
        self, namespace: dict[str, Any], name: str, function: Any, is_wrapped: bool = False
    ) -> None:
        self._leaves.add(id(plain(function)))
        if isinstance(function, Leaf):
            return
        if name in namespace:
            self.callback(namespace.__setitem__, name, function)
        else:  # A built-in.
            self.callback(namespace.pop, name)
        namespace[name] = Leaf(function, is_wrapped)

    def imports_of(self, function: Any) -> None:
        """Cover the leaves that a function's module has under names of its own."""
        namespace = getattr(function, "__globals__", {})
        for name, value in list(namespace.items()):
            if id(value) in self._leaves:
                self.leaf(namespace, name, value)

    def method(self, owner: type, name: str, replacement: Any) -> None:
        if name in vars(owner):
            self.callback(setattr, owner, name, vars(owner)[name])
        else:
            self.callback(delattr, owner, name)
        setattr(owner, name, replacement)


@contextmanager
def recorded_leaves() -> Iterator[Patches]:
    """A block in which the leaves take proxies."""
    from pyweb_tensor.torch.nn import functional

    with Patches() as patches:
        for module in (functional, math):
            for name in dir(module):
                if not name.startswith("_") and callable(function := getattr(module, name)):
                    patches.leaf(vars(module), name, function)
        for namespace, name in _wrapped:
            if function := namespace.get(name) or getattr(builtins, name, None):
                patches.leaf(namespace, name, function, is_wrapped=True)
        yield patches
