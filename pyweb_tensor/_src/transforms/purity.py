"""Whose code an object is, and whether using it can have an effect that `jit` cannot see.

The *program's* code is watched as it runs. That of this package, of NumPy and of Python's own
library is not: it is known either to depend only on its arguments, or to be unfit for a replay.
"""

import re
import sys
from enum import Enum
from numbers import Number
from operator import attrgetter, itemgetter
from pathlib import PurePosixPath, PureWindowsPath
from types import EllipsisType, NoneType, WrapperDescriptorType
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.tensor.device import Device
from pyweb_tensor._src.tensor.handle import Handle

_LIBRARIES = ("pyweb_tensor", "numpy", "pyodide", "_pyodide")
_PURE_MODULES = frozenset(
    "abc argparse bisect builtins cmath collections collections_abc contextlib copy dataclasses "  # noqa: SIM905
    "decimal enum fractions functools heapq itertools math numbers numpy operator pyweb_tensor re "
    "statistics string textwrap types typing".split()
)
_IMPURE_MODULES = ("numpy.random", "pyweb_tensor.numpy.random", "pyweb_tensor.torch.utils.data")
_IMPURE_NAMES = {
    "builtins": {"breakpoint", "eval", "exec", "globals", "input", "open", "print", "__import__"},
    "pyweb_tensor": {"load", "load_checkpoint", "loadtxt", "genfromtxt", "fromfile", "stats"},
    "numpy": {"fromfile", "genfromtxt", "load", "loadtxt", "memmap", "NpzFile"}
    | {"save", "savetxt", "savez", "savez_compressed"},
}
# A generator that is made from a seed repeats itself. The watch notices one that has none.
_SEEDED = (("numpy", "default_rng"), ("random", "Random"))
# Functions that reach attributes whose names are in no bytecode.
_REFLECTIVE_NAMES = {"getattr", "hasattr", "setattr", "delattr", "vars", "attrgetter", "locals"}
_REFLECTIVE_MODULES = ("copy", "dataclasses")

_IS_HEAP_TYPE = 1 << 9
_VALUES = (NoneType, EllipsisType, str, bytes, range, slice, Number, Enum, np.generic, np.dtype)
_MORE_VALUES = (np.ufunc, re.Pattern, itemgetter, attrgetter, DType, Device)


class Missing(Enum):
    MISSING = 0


MISSING = Missing.MISSING


def is_value(x: Any) -> bool:
    """Whether it cannot change, so that an equal one of its type would do as well."""
    kind = type(x)
    if issubclass(kind, Handle):  # Some pass for numbers.
        return False
    if issubclass(kind, (Number, str)) and getattr(x, "__dict__", None):
        return issubclass(kind, Enum)  # Any other's attributes may change.
    return (issubclass(kind, _VALUES + _MORE_VALUES) and kind is not np.void) or kind in (
        object,
        PurePosixPath,
        PureWindowsPath,
    )


def is_ours(module: str) -> bool:
    return module.partition(".")[0] == "pyweb_tensor"


def is_program(module: str, file: str | None = None) -> bool:
    """Whether the code of this module is watched. A program's may be named as one of Python's."""
    package = module.partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package not in _LIBRARIES and not package.startswith("namedtuple_")
    file = file or getattr(sys.modules.get(module), "__file__", None)
    if file is None or not file.endswith(".py"):
        return False
    return not file.startswith(re.__file__.rpartition("re")[0])


def module_of(x: Any) -> str:
    """Where a class or a callable was defined."""
    found = getattr(getattr(x, "__objclass__", x), "__module__", None)
    if not isinstance(found, str):
        return type(x).__module__
    # A class that was made by `exec` or by a call may claim to be from one of Python's modules.
    is_made = found in ("abc", "builtins", "types") and isinstance(x, type) and not is_native(x)
    if (
        is_made
        and x.__flags__ & _IS_HEAP_TYPE
        and vars(sys.modules[found]).get(x.__name__) is not x
    ):
        return "__main__"
    return found


def is_pure(module: str, name: str) -> bool:
    """Of a function or a class that is not the program's."""
    package = module.partition(".")[0].lstrip("_")
    if (package, name) in _SEEDED:
        return True
    return package.startswith("namedtuple_") or (
        package in _PURE_MODULES
        and not module.startswith(_IMPURE_MODULES)
        and name not in _IMPURE_NAMES.get(package, ())
    )


def is_reflective(module: str, name: str) -> bool:
    return name in _REFLECTIVE_NAMES or module in _REFLECTIVE_MODULES


def is_native(kind: type) -> bool:
    """Whether it is written in C, so that its instances have state that is in no attribute."""
    return any(type(member) is WrapperDescriptorType for member in vars(kind).values())
