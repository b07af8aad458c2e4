"""`FloatStorage` and the like: the storages of one dtype."""

from typing import Any

import pyweb_tensor.torch as torch
from pyweb_tensor.torch._storages import TypedStorage
from pyweb_tensor.torch._tensors import _TYPE_NAMES, Named


class _StorageType(Named):
    dtype: Any

    def __call__(cls, data: Any = 0) -> TypedStorage:
        """A storage of this many elements, or of those in a sequence."""
        make = torch.zeros if isinstance(data, int) else torch.tensor
        return TypedStorage(make(data, dtype=cls.dtype, device="cpu"))

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, TypedStorage) and x.dtype is cls.dtype and x.device.type == "cpu"

    def from_buffer(cls, buffer: Any, byte_order: str = "native") -> TypedStorage:
        """A storage with a copy of these bytes."""
        if byte_order not in ("native", "little", "big"):
            raise ValueError(f"from_buffer: byte_order is {byte_order!r}; use 'little' or 'big'")
        data = torch.frombuffer(bytearray(buffer), dtype=torch.uint8)
        if byte_order == "big":
            data = data.view(-1, cls.dtype.to_real().itemsize).flip(1).flatten()
        return TypedStorage(data.view(cls.dtype).clone())


def _storage_type(dtype: Any) -> Any:
    name = f"{_TYPE_NAMES[dtype]}Storage"
    members = {"_public_name": f"torch.{name}", "dtype": dtype, "__doc__": f"A storage of {dtype}."}
    return _StorageType(name, (), members)


BFloat16Storage = _storage_type(torch.bfloat16)
BoolStorage = _storage_type(torch.bool)
ByteStorage = _storage_type(torch.uint8)
CharStorage = _storage_type(torch.int8)
ComplexDoubleStorage = _storage_type(torch.complex128)
ComplexFloatStorage = _storage_type(torch.complex64)
DoubleStorage = _storage_type(torch.float64)
Storage = FloatStorage = _storage_type(torch.float32)
HalfStorage = _storage_type(torch.float16)
IntStorage = _storage_type(torch.int32)
LongStorage = _storage_type(torch.int64)
ShortStorage = _storage_type(torch.int16)
