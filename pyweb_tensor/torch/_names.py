"""What this layer does alike with names: listing them, missing ones, and keywords."""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from pyweb_tensor._src import read_stub


def missing(owner: str, name: str) -> NoReturn:
    raise AttributeError(f"{owner}.{name} is not in pyweb_tensor.torch")


def list_lazily(package: str) -> None:
    """Give a package the names in its `__init__.pyi`, each imported when it is first used.

    The modules of `from module import *` are imported, in order, for a name that no line has.
    """
    namespace = vars(sys.modules[package])
    modules = read_stub(namespace["__file__"])
    stub = Path(namespace["__file__"]).with_name("__init__.pyi").read_text("utf-8")
    starred = [line.split()[1] for line in stub.splitlines() if line.endswith("import *")]

    def __getattr__(name: str) -> Any:
        if name == "__all__":
            return [each for each in __dir__() if not each.startswith("_")]
        if modules.get(name) == package:
            return import_module(f"{package}.{name}")
        home = modules.get(name)
        if home is None and not name.startswith("_"):
            home = next((each for each in starred if name in import_module(each).__all__), None)
        if home is None:
            missing(package.removeprefix("pyweb_tensor."), name)
        namespace[name] = found = getattr(import_module(home), name)
        return found

    def __dir__() -> list[str]:
        return sorted({*modules, *(name for m in starred for name in import_module(m).__all__)})

    namespace.update(__getattr__=__getattr__, __dir__=__dir__)


def submodule(parent: str, name: str, **members: Any) -> Any:
    """An importable module with a few members, which are too few for a file of their own."""
    path = f"{parent}.{name}"
    module = sys.modules[path] = ModuleType(
        path, f"What there is here of `{path.removeprefix('pyweb_tensor.')}`."
    )
    module.__spec__ = ModuleSpec(path, None)
    missing_here = partial(missing, path.removeprefix("pyweb_tensor."))
    vars(module).update(members, __all__=list(members), __getattr__=missing_here)
    return module


def alias(package: ModuleType, name: str) -> Any:
    """An importable module inside a package, whose members are looked up in that package."""
    module = submodule(package.__name__, name)
    module.__doc__ = f"Another path to names of `{package.__name__}`."
    module.__getattr__, module.__class__ = partial(_member, package), _Alias
    return module


class _Alias(ModuleType):
    """Importing it may put it in the place of a function of the same name, so it calls that."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        package, _, name = self.__name__.rpartition(".")
        return sys.modules[package].__getattr__(name)(*args, **options)


def _member(package: ModuleType, name: str) -> Any:
    return missing(package.__name__, name) if name.startswith("__") else getattr(package, name)


def unpacked(sizes: tuple[Any, ...]) -> Any:
    """Sizes that were given either one by one or in a sequence."""
    return tuple(sizes[0]) if len(sizes) == 1 and isinstance(sizes[0], (tuple, list)) else sizes


def ignored(*args: Any, **options: Any) -> None:
    """A hint or a setting that has no meaning here."""


def unchanged(fn: Any = None, /, *args: Any, **options: Any) -> Any:
    """A decorator, with or without brackets, that has no meaning here."""
    return fn if callable(fn) or isinstance(fn, (property, staticmethod)) else unchanged


def answering(value: Any) -> Callable[..., Any]:
    """A function for a question whose answer here never changes."""

    def answer(*args: Any, **options: Any) -> Any:
        return value

    answer.__doc__ = f"Always `{value!r}` here."
    return answer


def refused(path: str, remedy: str) -> type:
    """For a name that libraries import and seldom use: a class whose call raises."""

    def __new__(cls: type, *args: Any, **options: Any) -> NoReturn:
        raise NotImplementedError(f"{path} cannot work in pyweb_tensor.torch; {remedy}")

    return type(path.rpartition(".")[2], (), {"__new__": __new__, "__doc__": f"Raises; {remedy}."})
