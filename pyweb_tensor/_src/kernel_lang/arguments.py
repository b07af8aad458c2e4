"""A call's arguments: the kind of each, which selects the code, and the values that it runs on."""

from collections.abc import Callable
from inspect import BoundArguments, Signature
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.graph.dtypes import (
    DType,
    as_dtype,
    bool_,
    complex_dtype,
    default_dtype,
    has_python_dtype,
    int32,
)
from pyweb_tensor._src.graph.errors import DTypeError
from pyweb_tensor._src.graph.symbolic import fixed
from pyweb_tensor._src.kernel_lang.code import RefusalError, current
from pyweb_tensor._src.kernel_lang.numbers import Number, cast, like
from pyweb_tensor._src.kernel_lang.vectors import array_of
from pyweb_tensor._src.tensor.handle import Handle

MAX_TENSORS = 7  # With a flag or a result, what every WebGPU device can bind.
MAX_KNOWN = 256


class Scalar(NamedTuple):
    dtype: DType | type  # `float` or `complex` if that is up to the other arguments.
    is_weak: bool


class Group(NamedTuple):
    """A tuple, a vector or a matrix."""

    kind: type
    items: tuple[Any, ...]


class Fixed(NamedTuple):
    """Something that is compiled in, such as None, a function or a method's `self`."""

    identity: int  # 0 if an equal value will do.
    value: Any

    def __hash__(self) -> int:
        return self.identity or hash(self.value)


FLOAT, COMPLEX = Scalar(float, True), Scalar(complex, True)
INT, BOOL = Scalar(int32, True), Scalar(bool_, True)


def kind_of(x: Any, numbers: list[Any]) -> Any:
    """The kind of anything but a tensor. Its numbers are added to `numbers`."""
    if isinstance(x, np.generic) and not has_python_dtype(x):
        numbers.append(x.item())
        return Scalar(as_dtype(x.dtype), False)
    if isinstance(x, (int, float, complex, np.generic)):
        numbers.append(x := x.item() if isinstance(x, np.generic) else x)
        if isinstance(x, int):
            return BOOL if isinstance(x, bool) else Scalar(default_dtype(x), True)
        return FLOAT if isinstance(x, float) else COMPLEX
    if isinstance(x, (tuple, list)):
        items = tuple([kind_of(item, numbers) for item in x])
        return Group(type(x) if isinstance(x, tuple) else tuple, items)
    if x is None or isinstance(x, (str, MethodType)):
        return Fixed(0, x)
    if not isinstance(x, Handle) and (callable(x) or hasattr(x, "__dict__")):
        return Fixed(id(x), x)
    raise DTypeError(
        f"a kernel cannot take a {type(x).__name__} here; pass each tensor as an argument of its "
        "own, beside numbers, tuples of them, vectors and matrices"
    )


def bound(name: str, declared: Signature, args: Any, options: dict[str, Any]) -> BoundArguments:
    try:
        return declared.bind(*args, **options)
    except TypeError as error:
        raise TypeError(f"{name}: {error}; it takes {declared}") from None


def dtypes_in(kinds: Any) -> list[DType]:
    found = []
    for kind in kinds:
        if isinstance(kind, Group):
            found += dtypes_in(kind.items)
        elif isinstance(dtype := getattr(kind, "dtype", None), DType):
            found.append(dtype)
    return found


def remember(known: dict[Any, Any], key: Any, value: Any) -> Any:
    """Keep what was made for one kind of arguments, in place of the oldest if there are many."""
    if len(known) >= MAX_KNOWN:
        del known[next(iter(known))]
    known[key] = value
    return value


def declare(kind: Any) -> Any:
    """What the function sees of an argument: a parameter for each of its numbers."""
    code = current()
    if isinstance(kind, Fixed):
        return kind.value
    if isinstance(kind, Group):
        return tuple.__new__(kind.kind, map(declare, kind.items))
    dtype = {float: code.real, complex: complex_dtype(code.real)}.get(kind.dtype, kind.dtype)
    return Number(code.parameter(dtype), kind.is_weak)


# What a function takes from outside itself. It is compiled in, and checked at every call.

MAX_TABLE = 1024
_CHANGEABLE = object()


class Captures:
    def __init__(self) -> None:
        # By source: how to get it again, with what; the object if it cannot change; its contents.
        self._taken: dict[Any, tuple[Callable[..., Any], tuple[Any, ...], Any, Any]] = {}

    def watch(self, get: Callable[..., Any], holder: Any, key: Any) -> Any:
        found = get(holder, key)
        kept = _CHANGEABLE if _can_change(found) else found
        self._taken[id(holder), key] = get, (holder, key), kept, _contents(found)
        return found

    def are_current(self) -> bool:
        try:
            for get, where, kept, contents in self._taken.values():
                found = get(*where)
                if found is not kept and _contents(found) != contents:
                    return False
        except (LookupError, AttributeError, ValueError):
            return False
        return True


def _can_change(x: Any) -> bool:
    return isinstance(x, (list, np.ndarray)) or (isinstance(x, tuple) and any(map(_can_change, x)))


def _contents(x: Any) -> Any:
    """Equal only for values that compile alike, so 1 differs from 1.0, and 0.0 from -0.0."""
    if isinstance(x, (np.ndarray, np.generic)):
        return x.dtype, x.shape, x.tobytes()
    if isinstance(x, MethodType):  # A new object at each look.
        return x.__func__, _contents(x.__self__)
    if isinstance(x, (list, tuple)):
        return type(x), [*map(_contents, x)]
    return repr(fixed(x)) if isinstance(x, (int, float, complex, str, range)) else (id(x), [x])


def constant(x: Any) -> Any:
    """An object from outside, as a kernel sees it."""
    if isinstance(x, Handle):
        raise RefusalError("a tensor cannot be captured; pass it to a pw.kernel as an argument")
    if isinstance(x, (np.ndarray, np.generic)) and not x.ndim:
        is_weak = has_python_dtype(x) or x.dtype.kind == "b"
        return x.item() if is_weak else cast(x.item(), as_dtype(x.dtype))
    if isinstance(x, (np.ndarray, list, tuple)):
        if (x.size if isinstance(x, np.ndarray) else len(x)) > MAX_TABLE:
            raise RefusalError(
                f"this is over the limit of {MAX_TABLE} captured numbers; pass it as a tensor"
            )
        if isinstance(x, np.ndarray):
            return array_of(map(constant, x))
        return like(x if isinstance(x, tuple) else (), map(constant, x))
    return next((kind(x) for kind in (bool, int, float) if isinstance(x, kind)), x)
