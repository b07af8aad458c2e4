"""Keeping `int` at 64 bits where NumPy's own has 32, as it does in a browser."""

from collections.abc import Callable
from functools import wraps
from types import FrameType
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import DTypeName, int64

IS_NARROW = np.dtype(int).itemsize < 8


def widened(spec: Any) -> Any:
    """NumPy's `int64` if `spec` names the default integer, or else `spec` itself."""
    is_default = spec is int or spec is DEFAULT_INTEGER or (type(spec) is str and spec == "int")
    return int64.dtype if is_default else spec


class _DefaultInteger(DTypeName):
    """Stands for NumPy's `int64` dtype, and also equals `int`. NumPy's class takes no subclass."""

    __slots__ = ()

    _plain = int64
    dtype = int64.dtype  # NumPy accepts any object with this attribute as a dtype.

    def __getattr__(self, name: str) -> Any:
        return getattr(self.dtype, name)

    def __eq__(self, other: object) -> bool:
        return bool(self.dtype == widened(other))

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __repr__(self) -> str:
        return repr(self.dtype)

    def __str__(self) -> str:
        return str(self.dtype)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.dtype, ("int64",)


DEFAULT_INTEGER = _DefaultInteger()


def int64_for(caller: FrameType) -> Any:
    """An installed library goes by NumPy's own `int`, and may insist on NumPy's own class."""
    return int64.dtype if "site-packages" in caller.f_code.co_filename else DEFAULT_INTEGER


def _widening(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function, updated=())
    def call(*args: Any, **options: Any) -> Any:
        return function(*map(widened, args), **options)

    return call


def _issubdtype(arg1: Any, arg2: Any) -> bool:
    """`numpy.issubdtype`. The integers that SciPy and NumPy's own arrays have are `int` too."""
    return bool(np.issubdtype(arg1, arg2) or np.issubdtype(widened(arg1), widened(arg2)))


def _result_type(*arrays_and_dtypes: Any) -> Any:
    """`numpy.result_type`."""
    found = np.result_type(*map(widened, arrays_and_dtypes))
    is_default = found.kind == "i" and all(type(x) in (bool, int) for x in arrays_and_dtypes)
    return DEFAULT_INTEGER if is_default else found


def _class_like(numpys: type) -> type:
    """Stands for one of NumPy's classes whose first argument is a dtype."""

    class Widening(type):
        def __call__(cls, *args: Any, **options: Any) -> Any:
            made = numpys(*map(widened, args), **options)
            return DEFAULT_INTEGER if made is int64.dtype else made

        def __instancecheck__(cls, x: Any) -> bool:
            return isinstance(x.dtype if x is DEFAULT_INTEGER else x, numpys)

        def __getitem__(cls, item: Any) -> Any:
            return numpys[item]  # type: ignore[index]

    return Widening(numpys.__name__, (), {"__doc__": numpys.__doc__, "__module__": __package__})


# What replaces NumPy's object of each name, where that would mean 32 bits.
REPLACEMENTS: dict[str, Callable[[], Any]] = {
    **dict.fromkeys(("int_", "intp", "long"), lambda: np.int64),
    **dict.fromkeys(("uint", "uintp", "ulong"), lambda: np.uint64),
    "can_cast": lambda: _widening(np.can_cast),
    "dtype": lambda: _class_like(np.dtype),
    "iinfo": lambda: _class_like(np.iinfo),
    "issubdtype": lambda: _issubdtype,
    "promote_types": lambda: _widening(np.promote_types),
    "result_type": lambda: _result_type,
}
