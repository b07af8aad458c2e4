"""Reading a pickle through an allow-list, so that it builds data and can run no code.

A pickle can call any name that it is given, and set the state of any object that it holds. So it
gets only names that make plain data, and may set the state only of the kinds that need it.
"""

import pickle
from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping
from io import BytesIO
from types import SimpleNamespace
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import FormatError

_PYTHON_2 = {"builtins.xrange": "builtins.range", "builtins.long": "builtins.int"}
_PYTHON_2 |= {"builtins.unicode": "builtins.str"}


class RefusedError(FormatError, pickle.UnpicklingError):
    """A pickle needs something that is not on the allow-list."""


def full_name(module: str, name: str) -> str:
    """The name that it has today."""
    module = "builtins" if module == "__builtin__" else module.replace("numpy.core", "numpy._core")
    return _PYTHON_2.get(f"{module}.{name}", f"{module}.{name}")


def _latin1(text: str, encoding: str) -> bytes:
    if encoding != "latin1":
        raise RefusedError(f"the codec {encoding!r:.40}")
    return str.encode(text, encoding)


def _bytes(data: str | bytes) -> bytes:
    return data.encode("latin1") if isinstance(data, str) else bytes(memoryview(data))


def _dtype(code: str, *flags: object) -> np.dtype[Any]:
    """NumPy trusts a dtype's state, so none reaches it. Objects and records are left out."""
    if not isinstance(code, str) or (dtype := np.dtype(code)).kind not in "biufcSUMm":
        raise RefusedError(f"a NumPy array of dtype {code!r:.40}")
    return dtype


def _dtype_with(dtype: np.dtype[Any], state: tuple[Any, ...]) -> np.dtype[Any]:
    if dtype.kind in "Mm":
        unit, count = state[8][1][:2]
        dtype = np.dtype(f"{dtype.kind}8[{int(count)}{_bytes(unit).decode()}]")
    return dtype.newbyteorder(">") if state[1] == ">" else dtype


def _array(data: Any, dtype: np.dtype[Any], shape: Any, order: Any) -> Array:
    return np.frombuffer(_bytes(data), dtype).reshape(shape, order=order).copy("K")


def _scalar(dtype: np.dtype[Any], data: Any) -> Any:
    return _array(data, dtype, (), "C")[()] if dtype.itemsize else dtype.type()


_STATEFUL = {OrderedDict, Namespace, SimpleNamespace}
_BUILTINS = bool, bytearray, bytes, complex, dict, float, frozenset, int, list, range, set, slice
PLAIN_DATA: dict[str, Any] = {
    f"{kind.__module__}.{kind.__name__}": kind
    for kind in (*_BUILTINS, str, tuple, Counter, defaultdict, deque, *_STATEFUL)
} | {
    "_codecs.encode": _latin1,
    "numpy.dtype": _dtype,
    "numpy.ndarray": "ndarray",  # It is only ever an argument.
    "numpy._core.multiarray._reconstruct": lambda *_: np.empty(0),
    "numpy._core.multiarray.scalar": _scalar,
    "numpy._core.numeric._frombuffer": _array,
}


class Unpickler(pickle._Unpickler):
    """Its allow-list is `PLAIN_DATA`, `names`, and the classes and functions in `trusted`."""

    dispatch = pickle._Unpickler.dispatch.copy()
    stack: list[Any]
    memo: dict[int, Any]

    def __init__(
        self,
        data: bytes,
        names: Mapping[str, Any],
        persistent_load: Callable[[Any], Any],
        trusted: Mapping[str, Any] = {},
        **options: Any,
    ) -> None:
        options.setdefault("encoding", "utf-8")
        super().__init__(BytesIO(data), **options)
        self._names = {**trusted, **PLAIN_DATA, **names}
        self._stateful = _STATEFUL | {kind for kind in trusted.values() if isinstance(kind, type)}
        self.persistent_load = persistent_load  # type: ignore[method-assign, assignment]

    def find_class(self, module: str, name: str) -> Any:
        path = full_name(module, name)
        if path not in self._names:
            raise RefusedError(f"the global {path!r:.200}")
        return self._names[path]

    def get_extension(self, code: int) -> None:
        raise RefusedError(f"the extension code {code}")

    def _build(self) -> None:
        target, state = self.stack[-2:]
        if type(target) is np.ndarray:
            *_, shape, dtype, is_column_major, data = self.stack.pop()
            target.__setstate__((1, shape, dtype, is_column_major, _bytes(data)))
        elif isinstance(target, np.dtype):
            self.stack[-2:] = [dtype := _dtype_with(target, state)]
            if dtype is not target:
                self.memo[next(key for key in reversed(self.memo) if self.memo[key] is target)] = (
                    dtype
                )
        elif type(target) in self._stateful:
            pickle._Unpickler.dispatch[pickle.BUILD[0]](self)  # type: ignore[arg-type]
        else:
            raise RefusedError(f"a change to a {type(target).__name__}")

    dispatch[pickle.BUILD[0]] = _build  # type: ignore[assignment]


class _Anything:
    """Takes the place of every global, and of whatever is made with one."""

    def __init__(self, *args: Any, **options: Any) -> None:
        """It keeps nothing."""

    __setstate__ = __setitem__ = extend = add = __init__

    def __call__(self, *args: Any) -> "_Anything":
        return self


class Skimmer(pickle.Unpickler):
    """Goes through any pickle without building its objects, and notes what it refers to."""

    def __init__(self, file: BytesIO) -> None:
        super().__init__(file, encoding="latin1")
        self.names: set[str] = set()
        self.persistent_ids: list[Any] = []

    def find_class(self, module: str, name: str) -> Any:
        self.names.add(path := full_name(module, name))
        return type("Anything", (_Anything,), {"path": path})

    def persistent_load(self, pid: Any) -> Any:
        self.persistent_ids.append(pid)
        return _Anything
