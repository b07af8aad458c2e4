"""What a function takes from outside itself. It is compiled in, and checked at every call."""

from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from pyweb_tensor.core.dtypes import as_dtype
from pyweb_tensor.core.live import fixed
from pyweb_tensor.core.promotion import has_python_dtype
from pyweb_tensor.handle.base import Handle
from pyweb_tensor.kernels.code import RefusalError
from pyweb_tensor.kernels.numbers import cast, like
from pyweb_tensor.kernels.vectors import array_of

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
