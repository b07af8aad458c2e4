"""What each of SciPy's names stands for here: a function on the device, or else SciPy's own."""

from collections.abc import Callable
from functools import partial, wraps
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from inspect import isfunction, isroutine
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from pyweb_tensor._src import read_stub
from pyweb_tensor._src.backends.pool import counters
from pyweb_tensor._src.graph.dtypes import NUMPY
from pyweb_tensor._src.graph.errors import NotForDevice
from pyweb_tensor._src.tensor.dialects import call_in, keeps_dialect
from pyweb_tensor._src.tensor.interop import note_fallback, on_host
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.numpy._arrays import ndarray

_PREFIX = "pyweb_tensor."


class OnlyInScipy(NotImplementedError):
    """A function here does not serve these arguments. It says so before it writes anything."""


def in_scipy(path: str) -> ModuleType | None:
    """SciPy's module, such as `"scipy.signal"`, or None if SciPy lacks it or is not installed."""
    try:
        return import_module(path)
    except ModuleNotFoundError as error:
        if not f"{path}.".startswith(f"{error.name}."):
            raise
        return None


def with_scipys_dtypes(function: Callable[..., Any]) -> Callable[..., Any]:
    """It runs under NumPy's spelling, and its results have the class of the tensors that it gets.

    If it gets none, they are arrays of `pyweb_tensor.numpy`.
    """
    for_tensors = keeps_dialect(partial(NUMPY.call, function))

    @wraps(function, updated=())
    def call(*args: Any, **options: Any) -> Any:
        for x in (*args, *options.values()):
            if isinstance(x, Tensor):
                return for_tensors(*args, **options)
        return call_in(ndarray, function, *args, **options)

    return call


def run_in_scipy(name: str, function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """`on_host`, which also hands over our sparse arrays as SciPy's."""

    def converted(x: Any) -> Any:
        if type(x) in (list, tuple) and x and not isinstance(x[0], (int, float)):
            return type(x)(map(converted, x))
        if not hasattr(type(x), "_as_scipys"):
            return x
        sparse.append(x)
        return x._as_scipys()

    sparse: list[Any] = []
    args, options = (*map(converted, args),), {key: converted(x) for key, x in options.items()}
    before = counters.host_fallbacks
    result = on_host(name, function, *args, **options)
    if sparse and counters.host_fallbacks == before:
        note_fallback(name)
    return result


def _published(function: Callable[..., Any], path: str, name: str) -> Callable[..., Any]:
    @wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        try:
            return function(*args, **options)
        except (OnlyInScipy, NotForDevice) as error:
            if (module := in_scipy(path)) is None:
                raise type(error)(f"{path}.{name}: {error}, or install SciPy to run it") from None
        return run_in_scipy(f"{path}.{name}", getattr(module, name), *args, **options)

    return with_scipys_dtypes(call)


def _hosted(path: str, name: str) -> Any:
    """SciPy's object. A function takes and gives tensors, and counts as a host fallback."""
    module = in_scipy(path)
    if module is None:
        raise AttributeError(
            f"{_PREFIX}{path} has no {name!r}; if SciPy has it, install SciPy to run it on the CPU"
        )
    found = getattr(module, name)
    if not (isroutine(found) or isinstance(found, np.ufunc)):
        return found
    on_arrays = partial(run_in_scipy, f"{path}.{name}", found)
    return with_scipys_dtypes(wraps(found, updated=())(on_arrays))


def export(members: dict[str, Any]) -> None:
    """Make a module stand for SciPy's at the same path.

    Its own names are those of its `__all__`. In a package they are those of its `__init__.pyi`,
    and each is imported when it is first used.

    Args:
        members: The module's globals.
    """
    module = members["__name__"]
    path = module.removeprefix(_PREFIX)
    file = members.get("__file__")
    has_stub = file and "__path__" in members and Path(file).with_name("__init__.pyi").exists()
    sources = read_stub(str(file)) if has_stub else {}

    def keep(name: str, found: Any, is_ours: bool) -> Any:
        if is_ours and isfunction(found):
            found = _published(found, path, name)
        if isfunction(found):  # Pickle finds it by these.
            found.__module__, found.__name__, found.__qualname__ = module, name, name
        members[name] = found
        return found

    def look_up(name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        if sources.get(name, module) != module:
            return keep(name, getattr(import_module(sources[name]), name), True)
        if "__path__" in members and find_spec(f"{module}.{name}"):
            return import_module(f"{module}.{name}")
        return keep(name, _hosted(path, name), False)

    for name in members.get("__all__", ()):
        keep(name, members[name], True)
    members.setdefault("__all__", sorted(sources))
    members.update(__getattr__=look_up, __dir__=lambda: [*members["__all__"]])


class ScipysModules(MetaPathFinder, Loader):
    """Makes the modules that have no file here, such as `pyweb_tensor.scipy.optimize`."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if not name.startswith(f"{_PREFIX}scipy."):
            return None
        parent, _, last = name.removeprefix(_PREFIX).rpartition(".")
        package = in_scipy(parent)
        if not hasattr(package, "__path__") or not find_spec(f"{parent}.{last}"):
            return None
        return ModuleSpec(name, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        export(vars(module))
        scipys = import_module(module.__name__.removeprefix(_PREFIX))
        vars(module)["__all__"] = [*getattr(scipys, "__all__", ())]
