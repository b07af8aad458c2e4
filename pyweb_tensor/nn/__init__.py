"""Layers and losses, with PyTorch's names, arguments, defaults and `state_dict` keys.

`__init__.pyi` lists the names, and each is imported when it is first used.
"""

from importlib import import_module as _import_module
from typing import Any as _Any

from pyweb_tensor._src import read_stub as _read_stub

_MODULES = _read_stub(__file__)
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> _Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _MODULES[name] == __name__:
        return _import_module(f"{__name__}.{name}")
    globals()[name] = found = getattr(_import_module(_MODULES[name]), name)
    return found


def __dir__() -> list[str]:
    return __all__
