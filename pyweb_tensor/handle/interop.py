"""The protocols through which other libraries take tensors: NumPy's, the Array API's and DLPack."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from inspect import signature
from typing import Any

import numpy as np

from pyweb_tensor.core.dtypes import bfloat16
from pyweb_tensor.core.namespace import namespace
from pyweb_tensor.handle.training import Training

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
DLPACK_HOST = (1, 0)

_MODULES = {
    "numpy": "",
    "numpy.linalg": ".linalg",
    "numpy.fft": ".fft",
    "numpy.lib.stride_tricks": ".lib.stride_tricks",
}
_WRITE_TO_FIRST = {"copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask"}
_signature = cache(signature)


class Interop(Training):
    __slots__ = ()

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(
                f"there is no Array API version {api_version!r}; use one of {API_VERSIONS}"
            )
        return namespace()

    def __array_function__(
        self, function: Any, types: tuple[type, ...], args: Any, options: dict[str, Any]
    ) -> Any:
        if not all(issubclass(kind, (Interop, np.ndarray)) for kind in types):
            return NotImplemented
        # Subclasses such as masked arrays mean more than their elements.
        is_plain = all(kind is np.ndarray or issubclass(kind, Interop) for kind in types)
        if is_plain and (ours := _counterpart(function, args, options)):
            return ours(*args, **options)
        from pyweb_tensor.handle.fallback import on_host  # Late, to keep the import quick.

        return on_host(f"{function.__module__}.{function.__name__}", function, *args, **options)

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[Any, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy is False:
            raise BufferError("__dlpack__: a tensor is exported as a host copy, but copy=False")
        if self.dtype is bfloat16:
            raise BufferError("__dlpack__: cannot export bfloat16; convert it to float32 first")
        host: Any = self.numpy()  # NumPy 2.0 takes only `stream`.
        options = {"stream": stream, "max_version": max_version, "dl_device": dl_device}
        return host.__dlpack__(**{key: x for key, x in options.items() if x is not None})

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_HOST


def _counterpart(function: Any, args: Any, options: dict[str, Any]) -> Callable[..., Any] | None:
    """This library's version of a NumPy function, if it has one that serves these arguments."""
    name = function.__name__
    if function.__module__ not in _MODULES:
        return None
    module = import_module("pyweb_tensor" + _MODULES[function.__module__])
    if name not in module.__all__:
        return None
    ours: Callable[..., Any] = getattr(module, name)
    if name == "broadcast_arrays" and not all(map(_is_numeric, args)):  # As Matplotlib's bar does.
        return None
    try:
        bound = _signature(ours).bind(*args, **options).arguments
    except TypeError:
        return None
    target = next(iter(bound.values())) if name in _WRITE_TO_FIRST else bound.get("out")
    return None if isinstance(target, np.ndarray) else ours


def _is_numeric(x: Any) -> bool:
    return isinstance(x, Interop) or np.asarray(x).dtype.kind in "biufc"
