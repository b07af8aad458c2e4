"""NumPy on the GPU, in the browser: lazy, fused tensors on WebGPU.

`__init__.pyi` lists the public names, and each is imported when it is first used. A name that NumPy
has and this package lacks gives NumPy's object.
"""

import sys as _sys
from importlib import import_module as _import_module
from typing import Any as _Any

from pyweb_tensor._src import __version__ as __version__, read_stub as _read_stub
from pyweb_tensor._src.graph.dtypes import DType as _DType
from pyweb_tensor._src.runtime.devices import devices as _devices

__array_api_version__ = "2025.12"

_MODULES = _read_stub(__file__)
_PACKAGES = [name for name, module in _MODULES.items() if module == __name__]
__all__ = sorted(_MODULES.keys() - _PACKAGES)


def __getattr__(name: str) -> _Any:
    if name in _PACKAGES:
        return _import_module(f"{__name__}.{name}")
    if name not in _MODULES:
        from pyweb_tensor._src.tensor.interop import from_numpy

        return from_numpy(name)
    from pyweb_tensor._src.tensor.publishing import published

    globals()[name] = found = published(getattr(_import_module(_MODULES[name]), name), name)
    return found


def _make_tensor(value: _Any, dtype: _DType) -> _Any:
    """What calling a dtype does, which its own layer is too low to say."""
    return (globals().get("tensor") or __getattr__("tensor"))(value, dtype)


def __dir__() -> list[str]:
    return [*_MODULES, "__version__"]


class _LibraryWatcher:
    """Sees the import of a library that needs `passing_as_array.py`, and finds no module itself."""

    LIBRARIES = ("numpy.testing", "pandas", "scipy.ndimage", "scipy.sparse")

    def find_spec(self, name: str, path: _Any = None, target: _Any = None) -> None:
        if name in self.LIBRARIES:
            _import_module(f"{__name__}._src.tensor.passing_as_array").install(name)


_sys.meta_path.insert(0, _watcher := _LibraryWatcher())
for _name in _sys.modules.keys() & _watcher.LIBRARIES:
    _watcher.find_spec(_name)
_DType._make_tensor = _make_tensor
_devices.request_early()
