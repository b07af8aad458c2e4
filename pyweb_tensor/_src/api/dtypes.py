"""NumPy's constants and `ndarray`, questions about dtypes, and the Array API's inspection."""

import builtins
import math
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.api.creation import asarray, empty
from pyweb_tensor._src.api.devices import default_device, devices
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import DTypeError
from pyweb_tensor._src.graph.node import constant, result_dtype
from pyweb_tensor._src.tensor.device import Device
from pyweb_tensor._src.tensor.handle import operand
from pyweb_tensor._src.tensor.tensor import DLPACK_HOST, Tensor
from pyweb_tensor._src.tensor.typing import ArrayLike, DTypeLike

e, inf, nan, pi = math.e, math.inf, math.nan, math.pi
newaxis = None
bool = dtypes.bool_


class _MatchesTensors(type):
    def __instancecheck__(cls, instance: Any) -> builtins.bool:
        return isinstance(instance, Tensor)

    def __call__(cls, shape: Any, dtype: Any = None) -> Tensor:
        return empty(shape, dtype)


class ndarray(metaclass=_MatchesTensors):
    """Every tensor is an instance of it. As in NumPy, calling it takes a shape, like `pw.empty`."""


# Questions about dtypes, and the default ones.

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    tiny: float
    nmant: int
    precision: int
    resolution: float
    dtype: dtypes.DType


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: dtypes.DType


def set_default_dtype(dtype: DTypeLike) -> None:
    """Set the dtype that Python's floats take (float32 or float64) or its ints (int32 or int64).

    With float64, promotion is NumPy's. The integer default is also the dtype of indices.
    """
    chosen, before = dtypes.as_dtype(dtype), dtypes.defaults.of_pw
    if chosen in (dtypes.float32, dtypes.float64):
        dtypes.defaults.of_pw = dtypes.pw_spelling(before.integer, chosen)
    elif chosen in (dtypes.int32, dtypes.int64):
        dtypes.defaults.of_pw = dtypes.pw_spelling(chosen, before.real)
    else:
        raise DTypeError(
            f"set_default_dtype: got {chosen}; use float32 or float64, or int32 or int64"
        )


def finfo(type: DTypeLike | Tensor, /) -> FloatInfo:
    """The limits of a floating dtype, as Python numbers: `eps`, `max`, `min`, `tiny`, `bits`..."""
    dtype = dtypes.real_dtype(_dtype_of(type))
    if dtype.kind != "f":
        raise ValueError(f"finfo: {dtype} is not a floating dtype; use iinfo for integers")
    known = np.finfo(dtype.dtype)
    nmant, precision = (7, 2) if dtype is dtypes.bfloat16 else (known.nmant, known.precision)
    eps, tiny = 2.0**-nmant, float(known.tiny)
    largest = (2 - eps) * 2.0 ** (known.maxexp - 1)
    bits = 8 * dtype.itemsize
    return FloatInfo(
        bits, eps, largest, -largest, tiny, tiny, nmant, precision, 10.0**-precision, dtype
    )


def iinfo(type: DTypeLike | Tensor, /) -> IntegerInfo:
    """The limits of an integer dtype: `max`, `min` and `bits`."""
    dtype = _dtype_of(type)
    if dtype not in dtypes.INT_RANGE:
        raise ValueError(f"iinfo: {dtype} is not an integer dtype; use finfo for floats")
    low, high = dtypes.INT_RANGE[dtype]
    return IntegerInfo(8 * dtype.itemsize, high, low, dtype)


def isdtype(dtype: DTypeLike, kind: DTypeLike | tuple[DTypeLike, ...]) -> builtins.bool:
    """Whether a dtype is another, or of a kind such as `"integral"`, or any of a tuple of these."""
    found = dtypes.as_dtype(dtype)
    if isinstance(kind, tuple):
        return any(isdtype(found, each) for each in kind)
    if not isinstance(kind, str):
        return found is dtypes.as_dtype(kind)
    if kind not in _KINDS:
        raise ValueError(f"isdtype: there is no kind {kind!r}; use one of {tuple(_KINDS)}")
    return found.kind in _KINDS[kind]


def can_cast(from_: DTypeLike | Tensor, to: DTypeLike, /, casting: Any = "safe") -> builtins.bool:
    """Whether NumPy's rule `casting` allows the conversion. By default, no value may change."""
    source, target = _dtype_of(from_), dtypes.as_dtype(to)
    if source is not target and dtypes.bfloat16 in (source, target):
        if casting in ("no", "equiv"):
            return False
        if casting == "safe" and target is dtypes.bfloat16:
            return source.itemsize == 1
    return np.can_cast(source.dtype, target.dtype, casting)


def promote_types(type1: DTypeLike, type2: DTypeLike, /) -> dtypes.DType:
    """The dtype of an arithmetic op on the two dtypes."""
    return dtypes.promote(dtypes.as_dtype(type1), dtypes.as_dtype(type2))


def result_type(*arrays_and_dtypes: ArrayLike | DTypeLike) -> dtypes.DType:
    """The dtype of an arithmetic op on these tensors, dtypes and Python scalars."""
    if not arrays_and_dtypes:
        raise ValueError("result_type: give at least one tensor or dtype")
    given = [
        operand(x)
        if isinstance(x, (np.generic, int, float, complex, Tensor))
        else constant(0, _dtype_of(x))
        for x in arrays_and_dtypes
    ]
    return result_dtype(*given)


def iscomplexobj(x: Any) -> builtins.bool:
    """Whether the dtype is complex."""
    return x.dtype.kind == "c" if isinstance(x, Tensor) else builtins.bool(np.iscomplexobj(x))


def isrealobj(x: Any) -> builtins.bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)


def isscalar(element: object) -> builtins.bool:
    """Whether it is a number, or a 0-d tensor where NumPy would have given a scalar."""
    return element._is_scalar if isinstance(element, Tensor) else np.isscalar(element)


def _dtype_of(x: Any) -> dtypes.DType:
    is_spec = isinstance(x, (dtypes.DType, type)) or not hasattr(x, "dtype")
    return dtypes.as_dtype(x if is_spec else x.dtype)


# What the Array API standard asks for so that other libraries can inspect and exchange arrays.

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

    def default_dtypes(self, *, device: Device | None = None) -> dict[str, dtypes.DType]:
        """The dtypes that Python's numbers and indices take."""
        return {
            "real floating": dtypes.defaults.real,
            "complex floating": dtypes.complex_dtype(dtypes.defaults.real),
            "integral": dtypes.defaults.integer,
            "indexing": dtypes.defaults.integer,
        }

    def dtypes(self, *, device: Device | None = None, kind: Any = None) -> dict[str, dtypes.DType]:
        """The standard's dtypes by name: all, or those of a `kind` as for `isdtype`."""
        standard = [dtype for dtype in dtypes.ALL if dtype not in dtypes.HALVES]
        return {dtype.name: dtype for dtype in standard if kind is None or isdtype(dtype, kind)}


def __array_namespace_info__() -> Info:
    """The standard's inspection object."""
    return Info()


def from_dlpack(
    x: Any, /, *, device: Device | str | None = None, copy: builtins.bool | None = None
) -> Tensor:
    """A tensor with the values of another library's array, copied through the host."""
    if not isinstance(x, Tensor):
        if copy is False:
            raise BufferError("from_dlpack: the data has to be copied to a device, but copy=False")
        is_on_host = x.__dlpack_device__() == DLPACK_HOST  # NumPy 2.0 takes no `device`.
        x = np.from_dlpack(x) if is_on_host else np.from_dlpack(x, device="cpu")
    return asarray(x, device=device, copy=copy)
