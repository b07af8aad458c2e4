"""PyTorch's objects for dtypes, layouts and memory formats.

The engine never sees them: `as_dtype` gives its own dtype for one, and `NAMED` goes back.
"""

import builtins
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.dtypes import KIND_RANK, DType, DTypeName, as_dtype, defaults
from pyweb_tensor._src.graph.errors import DTypeError


class _Constant:
    """An object that is known by its name in `torch`, and that copying and pickling keep."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"torch.{self.name}"

    def __reduce__(self) -> str:
        return self.name


class dtype(_Constant, DTypeName):
    """The type of a tensor's elements. It equals that of its name in `pw` and in NumPy."""

    def __init__(self, plain: DType) -> None:
        super().__init__(plain.name)
        self._plain = plain
        self.kind, self.itemsize = plain.kind, plain.itemsize
        self.is_floating_point, self.is_complex = plain.kind == "f", plain.kind == "c"
        self.is_signed = plain.kind in "ifc"

    def __eq__(self, other: object) -> builtins.bool:
        if type(other) is dtype:
            return other is self
        is_numpys = isinstance(other, (DType, np.dtype)) or other is self._plain.dtype.type
        return is_numpys and self._plain == other

    def __hash__(self) -> builtins.int:
        return hash(self._plain)

    def to_real(self) -> "dtype":
        """The dtype of the real part."""
        return NAMED[dtypes.real_dtype(self._plain)]

    def to_complex(self) -> "dtype":
        """The complex dtype whose parts are as precise."""
        return NAMED[dtypes.complex_dtype(self._plain)]


class _Unstored(dtype):
    """A float that libraries name in their tables, but that no tensor here can have."""

    def __init__(self, name: str, **limits: builtins.float) -> None:
        self.name, self.kind, self.itemsize = name, "f", 1
        self._limits = SimpleNamespace(precision=0, **limits)
        self.is_floating_point, self.is_complex, self.is_signed = True, False, True

    @property
    def _plain(self) -> DType:  # type: ignore[override]
        raise DTypeError(f"{self} is not supported; use bfloat16 or float16")

    __eq__, __hash__ = object.__eq__, object.__hash__


class layout(_Constant):
    """How elements are stored. Every `Tensor` here is `strided`."""


class memory_format(_Constant):
    """The order of a tensor's dimensions in memory."""


NAMED = {plain: dtype(plain) for plain in dtypes.ALL}

bool, uint8, int8 = NAMED[dtypes.bool_], NAMED[dtypes.uint8], NAMED[dtypes.int8]
uint16, uint32, uint64 = NAMED[dtypes.uint16], NAMED[dtypes.uint32], NAMED[dtypes.uint64]
short = int16 = NAMED[dtypes.int16]
int = int32 = NAMED[dtypes.int32]
long = int64 = NAMED[dtypes.int64]
half = float16 = NAMED[dtypes.float16]
bfloat16 = NAMED[dtypes.bfloat16]
float = float32 = NAMED[dtypes.float32]
double = float64 = NAMED[dtypes.float64]
cfloat = complex64 = NAMED[dtypes.complex64]
cdouble = complex128 = NAMED[dtypes.complex128]
float8_e4m3fn = _Unstored("float8_e4m3fn", eps=2**-3, max=448, tiny=2**-6)
float8_e5m2 = _Unstored("float8_e5m2", eps=2**-2, max=57344, tiny=2**-14)

strided, sparse_coo = layout("strided"), layout("sparse_coo")
sparse_csr, sparse_csc = layout("sparse_csr"), layout("sparse_csc")
sparse_bsr, sparse_bsc = layout("sparse_bsr"), layout("sparse_bsc")
legacy_contiguous_format = contiguous_format = memory_format("contiguous_format")
preserve_format = memory_format("preserve_format")
channels_last, channels_last_3d = memory_format("channels_last"), memory_format("channels_last_3d")


def get_default_dtype() -> dtype:
    """The dtype of Python's floats."""
    return NAMED[defaults.of_torch.real]


def set_default_dtype(d: Any, /) -> None:
    """Set the dtype of Python's floats. With float32 or float64, that of `pw` follows."""
    chosen = as_dtype(d)
    if chosen.kind != "f":
        raise TypeError(f"set_default_dtype: only a floating-point dtype can be it, got {d}")
    defaults.of_torch = dtypes.torch_spelling(chosen)
    if chosen.itemsize >= 4:
        pw.set_default_dtype(chosen)


def promote_types(type1: Any, type2: Any) -> dtype:
    """The dtype of a sum of two tensors that have these."""
    return NAMED[defaults.of_torch.call(dtypes.promote, as_dtype(type1), as_dtype(type2))]


def can_cast(from_: Any, to: Any) -> builtins.bool:
    """Whether a result of one dtype may be written to a tensor of the other."""
    return KIND_RANK[as_dtype(from_).kind] <= KIND_RANK[as_dtype(to).kind]


class _Limits:
    def __eq__(self, other: object) -> builtins.bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __copy__(self) -> Self:
        return self


class finfo(_Limits):
    """The limits of a floating-point dtype, as Python numbers."""

    def __init__(self, type: Any = None) -> None:
        given = type if isinstance(type, dtype) else NAMED[as_dtype(type or get_default_dtype())]
        if given.kind not in "fc":
            raise TypeError(f"finfo: needs a floating-point dtype, got {type}; use torch.iinfo")
        known: Any = given._limits if isinstance(given, _Unstored) else pw.finfo(given._plain)
        self.bits, self.dtype = (
            8 * given.itemsize,
            (given.to_real() if given.is_complex else given).name,
        )
        self.eps, self.min, self.max = map(builtins.float, (known.eps, -known.max, known.max))
        self.tiny = self.smallest_normal = builtins.float(known.tiny)
        self.resolution = 10.0**-known.precision

    def __repr__(self) -> str:
        names = ("resolution", "min", "max", "eps", "smallest_normal", "tiny")
        numbers = ", ".join(f"{name}={getattr(self, name):g}" for name in names)
        return f"finfo({numbers}, dtype={self.dtype})"


class iinfo(_Limits):
    """The limits of an integer dtype."""

    def __init__(self, type: Any) -> None:
        plain = as_dtype(type)
        if plain not in dtypes.INT_RANGE:
            raise TypeError(f"iinfo: needs an integer dtype, got {type}; use torch.finfo")
        self.bits, self.dtype = 8 * plain.itemsize, plain.name
        self.min, self.max = dtypes.INT_RANGE[plain]

    def __repr__(self) -> str:
        return f"iinfo(min={self.min:g}, max={self.max:g}, dtype={self.dtype})"
