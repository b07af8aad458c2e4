"""Element types."""

from typing import Any, TypeAlias

import numpy as np

from pyweb_tensor.core.errors import DTypeError
from pyweb_tensor.core.namespace import namespace

Array: TypeAlias = np.ndarray[tuple[Any, ...], np.dtype[Any]]
Scalar: TypeAlias = bool | int | float | complex


class DType:
    """The type of a tensor's elements. It equals the NumPy dtype of the same name.

    Calling it converts, so `pw.float32(3)` is a 0-d tensor.
    """

    __slots__ = ("_register", "_stored", "dtype", "itemsize", "kind", "name")

    def __init__(self, name: str, register: str) -> None:
        is_brain = name == "bfloat16"
        self.name = name
        # What its values are read as. NumPy accepts any object with this attribute as a dtype.
        self.dtype: np.dtype[Any] = np.dtype("float32" if is_brain else name)
        self._stored: np.dtype[Any] = np.dtype("uint16" if is_brain else name)
        self.kind: str = self.dtype.kind
        self.itemsize: int = self._stored.itemsize
        self._register = register  # How a kernel holds it: see `ops.forms`.

    @property
    def type(self) -> "DType":
        """The dtype itself, since NumPy's `dtype.type(3)` makes a scalar."""
        return self

    def __call__(self, value: Any = 0, /) -> Any:
        return +namespace().tensor(value, self)

    def __eq__(self, other: object) -> bool:
        try:
            return self is as_dtype(other)
        except DTypeError:
            return False

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)


bool_ = DType("bool", "b")
int8 = DType("int8", "i")
int16 = DType("int16", "i")
int32 = DType("int32", "i")
int64 = DType("int64", "I")
uint8 = DType("uint8", "u")
uint16 = DType("uint16", "u")
uint32 = DType("uint32", "u")
uint64 = DType("uint64", "U")
float16 = DType("float16", "f")
bfloat16 = DType("bfloat16", "f")
float32 = DType("float32", "f")
float64 = DType("float64", "d")
complex64 = DType("complex64", "c")
complex128 = DType("complex128", "z")

SIGNED = (int8, int16, int32, int64)
UNSIGNED = (uint8, uint16, uint32, uint64)
HALVES = (float16, bfloat16)
ALL = (bool_, *SIGNED, *UNSIGNED, *HALVES, float32, float64, complex64, complex128)

INT_RANGE = {d: (-(1 << 8 * d.itemsize - 1), (1 << 8 * d.itemsize - 1) - 1) for d in SIGNED}
INT_RANGE |= {d: (0, (1 << 8 * d.itemsize) - 1) for d in UNSIGNED}

_BY_NUMPY_CODE = {(dtype.kind, dtype.itemsize): dtype for dtype in ALL if dtype is not bfloat16}
_BY_NAME = {dtype.name: dtype for dtype in ALL}
_BY_NAME |= {"f16": float16, "bf16": bfloat16, "f32": float32, "f64": float64}
_BY_NAME |= {"i32": int32, "i64": int64, "u32": uint32, "u64": uint64}


class Defaults:
    """The dtypes of Python's numbers. `pw.set_default_dtype` changes them."""

    def __init__(self) -> None:
        self.integer = int32
        self.real = float32


defaults = Defaults()


def as_dtype(spec: Any) -> DType:
    """The dtype that a NumPy dtype, a scalar type or a name stands for."""
    if isinstance(spec, DType):
        return spec
    if spec is int:
        return defaults.integer
    if isinstance(spec, str) and spec in _BY_NAME:
        return _BY_NAME[spec]
    try:
        named = None if spec is None else np.dtype(spec)
    except (TypeError, ValueError):
        named = None
    found = None if named is None else _BY_NUMPY_CODE.get((named.kind, named.itemsize))
    if found is None:
        problem = f"{spec!r} is not a dtype" if named is None else f"{named} is not supported"
        raise DTypeError(f"{problem}; use one of {', '.join(dtype.name for dtype in ALL)}")
    return found


def optional_dtype(spec: Any) -> DType | None:
    return None if spec is None else as_dtype(spec)


def real_dtype(dtype: DType) -> DType:
    """The dtype of the real part."""
    return float32 if dtype is complex64 else float64 if dtype is complex128 else dtype


def complex_dtype(dtype: DType) -> DType:
    """The complex dtype whose parts are as precise as `floating(dtype)`."""
    return complex128 if real_dtype(floating(dtype)) is float64 else complex64


def floating(dtype: DType) -> DType:
    """The dtype itself if it is real or complex floating, or else the default float."""
    return dtype if dtype.kind in "fc" else defaults.real


def working(dtype: DType) -> DType:
    """The dtype of intermediate results: float32 for the half types."""
    return float32 if dtype is float16 or dtype is bfloat16 else dtype
