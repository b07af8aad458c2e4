"""What the Array API standard asks for so that other libraries can inspect and exchange arrays."""

from typing import Any

import numpy as np

from pyweb_tensor.api.datatypes import isdtype
from pyweb_tensor.api.devices import default_device, devices
from pyweb_tensor.core import dtypes
from pyweb_tensor.core.dtypes import DType, complex_dtype, defaults
from pyweb_tensor.core.namespace import namespace
from pyweb_tensor.handle.device import Device
from pyweb_tensor.handle.interop import DLPACK_HOST
from pyweb_tensor.handle.tensor import Tensor

__all__ = ["__array_namespace_info__", "from_dlpack"]

MAX_DIMENSIONS = 64  # NumPy's, since a read gives a NumPy array.


class Info:
    """Every device has the same capabilities and dtypes."""

    def capabilities(self) -> dict[str, Any]:
        """What the standard leaves optional."""
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": MAX_DIMENSIONS,
        }

    def default_device(self) -> Device:
        """`pw.default_device()`."""
        return default_device()

    def devices(self) -> tuple[Device, ...]:
        """`pw.devices()`, as a tuple."""
        return tuple(devices())

    def default_dtypes(self, *, device: Device | None = None) -> dict[str, DType]:
        """The dtypes that Python's numbers and indices take."""
        return {
            "real floating": defaults.real,
            "complex floating": complex_dtype(defaults.real),
            "integral": defaults.integer,
            "indexing": defaults.integer,
        }

    def dtypes(self, *, device: Device | None = None, kind: Any = None) -> dict[str, DType]:
        """The standard's dtypes by name: all, or those of a `kind` as for `isdtype`."""
        standard = [dtype for dtype in dtypes.ALL if dtype not in dtypes.HALVES]
        return {dtype.name: dtype for dtype in standard if kind is None or isdtype(dtype, kind)}


def __array_namespace_info__() -> Info:
    """The standard's inspection object."""
    return Info()


def from_dlpack(
    x: Any, /, *, device: Device | str | None = None, copy: bool | None = None
) -> Tensor:
    """A tensor with the values of another library's array, copied through the host."""
    if not isinstance(x, Tensor):
        if copy is False:
            raise BufferError("from_dlpack: the data has to be copied to a device, but copy=False")
        is_on_host = x.__dlpack_device__() == DLPACK_HOST  # NumPy 2.0 takes no `device`.
        x = np.from_dlpack(x) if is_on_host else np.from_dlpack(x, device="cpu")
    result: Tensor = namespace().asarray(x, device=device, copy=copy)
    return result
