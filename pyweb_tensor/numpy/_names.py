"""What each of NumPy's names stands for here: the library's function, or else NumPy's own."""

import array
import sys
from collections.abc import Callable
from functools import partial, wraps
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from inspect import isfunction
from types import ModuleType
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import int64
from pyweb_tensor._src.graph.pytree import map_leaves
from pyweb_tensor._src.tensor.dialects import call_in
from pyweb_tensor._src.tensor.interop import on_host
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.tensor.typing import DEVICE_CODES
from pyweb_tensor.numpy._arrays import ndarray, spelled, uploaded
from pyweb_tensor.numpy._integers import IS_NARROW, widened
from pyweb_tensor.numpy._trapping import traps, try_in_numpy

_PREFIX = "pyweb_tensor."
_OWN_MODULES = {"fft", "lib", "lib.stride_tricks", "linalg", "random"}
# NumPy needs no array's values for these, or shares them as it does for `numpy.asarray`.
_NUMPYS_OWN = "asmatrix broadcast_shapes can_cast index_exp isdtype promote_types result_type s_"
# `pw` has these names for something else, or they run the user's code.
_ON_HOST = {"fromiter", "load", "save"}
# Given one of NumPy's arrays, these may return a view of it, which has to stay one.
_VIEWING = """
    array array_split asanyarray asarray ascontiguousarray asfortranarray astype atleast_1d
    atleast_2d atleast_3d broadcast_arrays broadcast_to diag diagonal dsplit expand_dims flip fliplr
    flipud from_dlpack hsplit imag matrix_transpose moveaxis permute_dims ravel real reshape
    rollaxis rot90 sliding_window_view split squeeze swapaxes transpose unstack vsplit
"""
_BUFFERS = (array.array, bytearray, memoryview)  # NumPy shares their memory, as it does an array's.


class Ufunc:
    """One of the library's ufuncs under NumPy's spelling. It describes itself as NumPy's does."""

    def __init__(self, ours: Any, numpys: np.ufunc) -> None:
        self._ours, self._numpys = ours, numpys
        self.__name__, self.__doc__ = numpys.__name__, numpys.__doc__

    def __call__(self, *args: Any, **options: Any) -> Any:
        if traps:
            try_in_numpy(self._numpys, args, options)
        return call_in(ndarray, self._ours, *args, **options)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._numpys, name)
        if name not in ("accumulate", "at", "outer", "reduce", "reduceat"):
            return found
        if not hasattr(self._ours, name):
            return hosted(found)
        ours = spelled(getattr(self._ours, name))

        @wraps(ours)
        def method(*args: Any, **options: Any) -> Any:
            if traps:
                try_in_numpy(found, args, options)
            return ours(*args, **options)

        return method

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ufunc

    def __eq__(self, other: object) -> bool:
        """`__array_ufunc__` is given NumPy's, and looks it up among a script's."""
        return other is self or other is self._numpys

    def __hash__(self) -> int:
        return hash(self._numpys)

    def __repr__(self) -> str:
        return repr(self._numpys)

    def __reduce__(self) -> tuple[Any, ...]:
        return _ufunc, (self.__name__,)


def _ufunc(name: str) -> Any:
    return getattr(sys.modules[f"{_PREFIX}numpy"], name)


class Indexer:
    """An object such as `r_` or `mgrid`, which is called with square brackets."""

    def __init__(self, ours: Any) -> None:
        self._ours = ours

    def __getitem__(self, key: Any) -> Any:
        return call_in(ndarray, self._ours.__getitem__, key)


def moved(x: Any, *shared: Any) -> Any:
    """On the device, if it is a plain array of numbers and no view of a `shared` one."""
    if type(x) is not np.ndarray or x.dtype.char not in DEVICE_CODES or not x.dtype.isnative:
        return x
    return x if any(x is y or np.may_share_memory(x, y) for y in shared) else uploaded(x)


def call_numpy(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Call one of NumPy's functions. The new arrays of numbers that it gives go to the device."""
    if IS_NARROW:
        args = tuple([int64.dtype if x is int else x for x in args])
        options = {key: widened(x) if key == "dtype" else x for key, x in options.items()}
    given = (*args, *options.values())
    if any(isinstance(x, Tensor) for x in given):
        name = f"numpy.{getattr(function, '__qualname__', function)}"
        return call_in(ndarray, on_host, name, function, *args, **options)
    arrays = [x for x in given if isinstance(x, np.ndarray)]
    result = function(*args, **options)
    if isinstance(result, (list, tuple)):
        return map_leaves(lambda x: moved(x, *arrays), result)
    return moved(result, *arrays)


def with_wide_integers(result: Any) -> Any:
    """A result of NumPy's in which `int32` is only its default integer, as a desktop gives it."""
    if IS_NARROW and isinstance(result, Tensor) and result.dtype == "int32":
        return result.astype("int64")
    return result


def hosted(function: Callable[..., Any]) -> Callable[..., Any]:
    """One of NumPy's functions, as this namespace has it."""

    @wraps(function, updated=())
    def call(*args: Any, **options: Any) -> Any:
        return call_numpy(function, *args, **options)

    return call


def viewing(ours: Callable[..., Any], numpys: Callable[..., Any]) -> Callable[..., Any]:
    """A function that leaves NumPy's arrays to NumPy, so that writes to its result reach them."""
    takes_many = numpys.__name__.startswith(("atleast", "broadcast_arrays"))

    @wraps(ours, updated=())
    def call(*args: Any, **options: Any) -> Any:
        if args and isinstance(args[0], _BUFFERS):
            args = (np.asarray(args[0]), *args[1:])
        arrays = args if takes_many else args[:1] or [*options.values()][:1]
        is_copy = numpys is np.array and options.get("copy", True)
        if any(isinstance(x, np.ndarray) and not (is_copy and x.dtype.isnative) for x in arrays):
            if takes_many and len(args) > 1 and numpys is not np.broadcast_arrays:
                return tuple(map(call, args))
            return call_numpy(numpys, *args, **options)
        return call_in(ndarray, ours, *args, **options)

    return call


def _member(name: str, numpys: Any, library: ModuleType | None) -> Any:
    is_ours = library is not None and name in library.__all__ and name not in _ON_HOST
    if isinstance(numpys, type) or name in _NUMPYS_OWN.split():
        return numpys
    if not callable(numpys):
        is_indexer = is_ours and hasattr(numpys, "__getitem__")
        return Indexer(getattr(library, name)) if is_indexer else numpys
    if not is_ours:
        return numpys if isinstance(numpys, np.ufunc) else hosted(numpys)
    ours = getattr(library, name)
    if isinstance(numpys, np.ufunc):
        return Ufunc(ours, numpys) if numpys.__name__ == name else _ufunc(numpys.__name__)
    return viewing(ours, numpys) if name in _VIEWING.split() else spelled(ours)


def mirror(
    members: dict[str, Any], library: ModuleType | None, own: dict[str, Callable[[], Any]]
) -> None:
    """Give a module the names of NumPy's at the same path, each made when it is first used.

    Args:
        members: The module's globals.
        library: Its counterpart in `pw`.
        own: What makes each of the functions that are neither that one's nor NumPy's.
    """
    module = members["__name__"]
    numpys = import_module(module.removeprefix(_PREFIX))

    def look_up(name: str) -> Any:
        if f"{module}.{name}".removeprefix(f"{_PREFIX}numpy.") in _OWN_MODULES:
            return import_module(f"{module}.{name}")
        if name == "__path__":  # NumPy's would make this module a package with NumPy's files.
            raise AttributeError(name)
        found = original = getattr(numpys, name)
        if not name.startswith("_"):
            found = own[name]() if name in own else _member(name, original, library)
        if found is not original and isfunction(found):  # Pickle finds it by these.
            found.__module__, found.__name__, found.__qualname__ = module, name, name
        members[name] = found
        return found

    names = getattr(numpys, "__all__", None) or [x for x in dir(numpys) if x[0] != "_"]
    members.update(__all__=[*names], __dir__=partial(dir, numpys), __getattr__=look_up)


class NumpysModules(MetaPathFinder, Loader):
    """Lets `import pyweb_tensor.numpy.testing` and the like give NumPy's own module."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        rest = name.removeprefix(f"{_PREFIX}numpy.")
        if rest == name or rest in _OWN_MODULES or not find_spec(f"numpy.{rest}"):
            return None
        return ModuleSpec(name, self)

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(module.__name__.removeprefix(_PREFIX))
