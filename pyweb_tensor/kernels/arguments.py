"""A call's arguments: the kind of each, which selects the code, and the values that it runs on."""

from inspect import BoundArguments, Signature
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor.core.dtypes import DType, as_dtype, bool_, complex_dtype, int32
from pyweb_tensor.core.errors import DTypeError
from pyweb_tensor.core.promotion import default_dtype, has_python_dtype
from pyweb_tensor.handle.base import Handle
from pyweb_tensor.kernels.code import current
from pyweb_tensor.kernels.numbers import Number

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
