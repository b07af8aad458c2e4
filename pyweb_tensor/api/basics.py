"""The classes, dtypes, errors and constants."""

from math import e, inf, nan, pi

from pyweb_tensor.core.dtypes import (
    DType,
    bfloat16,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from pyweb_tensor.core.dtypes import bool_ as bool
from pyweb_tensor.core.errors import (
    DeviceError,
    DeviceLostError,
    DTypeError,
    FormatError,
    GradientError,
    JitError,
    KernelError,
    OutOfMemoryError,
    ShapeError,
)
from pyweb_tensor.handle.device import Device
from pyweb_tensor.handle.tensor import Tensor

__all__ = [
    "DType",
    "DTypeError",
    "Device",
    "DeviceError",
    "DeviceLostError",
    "FormatError",
    "GradientError",
    "JitError",
    "KernelError",
    "OutOfMemoryError",
    "ShapeError",
    "Tensor",
    "bfloat16",
    "bool",
    "complex64",
    "complex128",
    "e",
    "float16",
    "float32",
    "float64",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "nan",
    "newaxis",
    "pi",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

newaxis = None
