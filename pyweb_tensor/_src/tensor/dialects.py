"""Serving subclasses of `Tensor` whose methods have other meanings, such as PyTorch's.

The library's code sees plain views of their tensors, and its results go back in their class.
"""

from collections.abc import Callable
from functools import wraps
from inspect import iscoroutinefunction, isfunction
from typing import Any, TypeVar, cast

from pyweb_tensor._src.graph.pytree import leaves, map_leaves
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

dialects: list[type[Tensor]] = []  # While there are none, no argument is looked at.
_published: dict[Any, Any] = {}


def add_dialect(kind: type[Tensor]) -> None:
    kind._dialect = kind
    dialects.append(kind)


def recast(result: T, kind: Any) -> T:
    """Change the class of the plain tensors in a new result."""
    if type(result) is Tensor:
        result.__class__ = kind
    elif isinstance(result, (list, tuple)):
        for item in leaves(result):
            if type(item) is Tensor:
                item.__class__ = kind
    return result


def in_dialect_of(result: T, *inputs: Any) -> T:
    """A new result, in the dialect of the first input that has one."""
    for x in inputs:
        if isinstance(x, Tensor) and x._dialect:
            return recast(result, x._dialect)
    return result


def keeps_dialect(function: F) -> F:
    """A function that is written for plain tensors, made to serve dialects too."""

    @wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        if not dialects or not any(map(_has_dialect, (*args, *options.values()))):
            return function(*args, **options)
        given: dict[int, tuple[Tensor, Tensor]] = {}  # The plain view, and what it stands for.
        plain_options = {key: _plain(value, given) for key, value in options.items()}
        result = function(*(_plain(value, given) for value in args), **plain_options)
        return _restored(result, given, next(x._dialect for _, x in given.values() if x._dialect))

    return cast("F", call)


def published(member: Any) -> Any:
    """What the package offers for a member of one of its modules."""
    if not isfunction(member) or iscoroutinefunction(member):
        return member
    if member not in _published:  # Two names for one function stay that.
        _published[member] = keeps_dialect(member)
        _published[member].__module__ = "pyweb_tensor"  # Where pickle has to find it.
    return _published[member]


def _holds_tensors(value: Any) -> bool:
    """Only the first item is looked at, since a list of numbers may be long."""
    return type(value) in (list, tuple) and bool(value) and isinstance(value[0], Tensor)


def _has_dialect(value: Any) -> bool:
    if isinstance(value, Tensor):
        return value._dialect is not None
    return _holds_tensors(value) and any(map(_has_dialect, value))


def _plain(value: Any, given: dict[int, tuple[Tensor, Tensor]]) -> Any:
    if isinstance(value, Tensor):
        plain = as_tensor(value)
        given[id(plain)] = plain, value
        return plain
    return map_leaves(lambda x: _plain(x, given), value) if _holds_tensors(value) else value


def _restored(result: Any, given: dict[int, tuple[Tensor, Tensor]], kind: type[Tensor]) -> Any:
    if _holds_tensors(result):
        return map_leaves(lambda item: _restored(item, given, kind), result)
    return given[id(result)][1] if id(result) in given else recast(result, kind)
