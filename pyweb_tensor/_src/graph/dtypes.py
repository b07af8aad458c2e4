"""Element types: what they are, how they promote, and how their values are stored."""

import math
import struct
import sys
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import cache
from operator import attrgetter
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np

from pyweb_tensor._src.graph.errors import DTypeError, NotForDevice
from pyweb_tensor._src.graph.symbolic import SymbolicScalar, derive, plain

Array: TypeAlias = np.ndarray[tuple[Any, ...], np.dtype[Any]]
Scalar: TypeAlias = bool | int | float | complex
T = TypeVar("T")


def _from_numpy(name: str) -> Any:
    return property(attrgetter(f"dtype.{name}"), doc=f"NumPy's `dtype.{name}`.")


class DType:
    """The type of a tensor's elements. It serves as NumPy's dtype and scalar type of that name.

    Calling it converts: `pw.float32(3)` is NumPy's scalar, and `pw.float32(t)` a tensor.
    """

    # The hash is a slot that holds NumPy's method, so a look-up by dtype runs no Python.
    __slots__ = ("__hash__", "_compute_type", "_stored", "dtype", "itemsize", "kind", "name")

    _make_tensor: ClassVar[Callable[[Any, "DType"], Any]]  # `pw.tensor`, which the package sets.

    def __init__(self, name: str, compute_type: str) -> None:
        is_brain = name == "bfloat16"
        self.name = name
        # What its values are read as. NumPy accepts any object with this attribute as a dtype.
        self.dtype: np.dtype[Any] = np.dtype("float32" if is_brain else name)
        self._stored: np.dtype[Any] = np.dtype("uint16" if is_brain else name)
        self.kind: str = self.dtype.kind
        self.itemsize: int = self._stored.itemsize
        self._compute_type = compute_type  # How a kernel holds it.
        self.__hash__ = hash(name if is_brain else self.dtype).__index__  # type: ignore[method-assign]

    def __call__(self, value: Any = 0, /) -> Any:
        is_number = isinstance(value, (int, float, complex, np.generic, str))
        if is_number and self is not bfloat16:
            return derive(self.dtype.type, value)
        return +DType._make_tensor(value, self)

    def __eq__(self, other: object) -> bool:
        try:
            return self is as_dtype(other) and getattr(other, "isnative", True)
        except DTypeError:
            return False

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __instancecheck__(self, instance: Any) -> bool:
        """True of NumPy's scalars of this dtype, and of the 0-d tensors that stand for them."""
        if getattr(instance, "_is_scalar", False) is True:
            return instance.dtype is self
        return self is not bfloat16 and isinstance(instance, self.dtype.type)

    def __subclasscheck__(self, kind: Any) -> bool:
        return kind is self or (self is not bfloat16 and issubclass(kind, self.dtype.type))

    @property
    def __bases__(self) -> tuple[Any, ...]:
        """What `issubclass(pw.float32, np.floating)` follows."""
        return (np.floating if self is bfloat16 else self.dtype.type,)

    @property
    def __name__(self) -> str:
        return self.name

    def newbyteorder(self, new_order: Any = "S", /) -> np.dtype[Any]:
        """NumPy's dtype with another byte order."""
        return self.dtype.newbyteorder(new_order)

    # Last, since two of these would hide builtins from the annotations above.
    alignment = _from_numpy("alignment")
    base = _from_numpy("base")
    byteorder = _from_numpy("byteorder")
    char = _from_numpy("char")
    descr = _from_numpy("descr")
    fields = _from_numpy("fields")
    flags = _from_numpy("flags")
    hasobject = _from_numpy("hasobject")
    isbuiltin = _from_numpy("isbuiltin")
    isnative = _from_numpy("isnative")
    metadata = _from_numpy("metadata")
    names = _from_numpy("names")
    ndim = _from_numpy("ndim")
    num = _from_numpy("num")
    shape = _from_numpy("shape")
    str = _from_numpy("str")
    subdtype = _from_numpy("subdtype")
    type = _from_numpy("type")


class DTypeName:
    """Another library's object for a dtype, such as `torch.float32`. `as_dtype` takes it."""

    __slots__ = ()

    _plain: DType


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
WIDE = frozenset((int64, uint64, float64, complex128))  # A GPU emulates these.
ALL = (bool_, *SIGNED, *UNSIGNED, *HALVES, float32, float64, complex64, complex128)

INT_RANGE = {d: (-(1 << 8 * d.itemsize - 1), (1 << 8 * d.itemsize - 1) - 1) for d in SIGNED}
INT_RANGE |= {d: (0, (1 << 8 * d.itemsize) - 1) for d in UNSIGNED}

MAX_EXACT_INTEGER = 2**24  # float32 holds every integer up to it.
_FLOAT32_TINY = 2.0**-126  # A GPU may flush what is smaller to zero.
_FLOAT32_LIMIT = 2.0**128 - 2.0**103  # The least that rounds to infinity.

_BY_NUMPY_CODE = {(dtype.kind, dtype.itemsize): dtype for dtype in ALL if dtype is not bfloat16}
_BY_NUMPY_CLASS: dict[type, DType] = {type(dtype.dtype): dtype for dtype in _BY_NUMPY_CODE.values()}
_PYTHONS = frozenset((int64, float64, complex128))
_BY_NAME = {dtype.name: dtype for dtype in ALL}
_BY_NAME |= {"f16": float16, "bf16": bfloat16, "f32": float32, "f64": float64}
_BY_NAME |= {"int": int64, "i32": int32, "i64": int64, "u32": uint32, "u64": uint64}


def as_dtype(spec: Any) -> DType:
    """The dtype that a NumPy dtype, a scalar type or a name stands for."""
    if isinstance(spec, DType):
        return spec
    if known := _BY_NUMPY_CLASS.get(type(spec)):
        return known
    if isinstance(spec, DTypeName):
        return spec._plain
    if spec is int:
        return int64  # Also where NumPy's own `int` has 32 bits.
    if isinstance(spec, str) and spec in _BY_NAME:
        return _BY_NAME[spec]
    try:
        named = None if spec is None else np.dtype(spec)
    except (TypeError, ValueError):
        named = None
    found = None if named is None else _BY_NUMPY_CODE.get((named.kind, named.itemsize))
    if found is None:
        problem = f"{spec!r} is not a dtype" if named is None else f"{named} is not supported"
        kind = DTypeError if named is None else NotForDevice
        raise kind(f"{problem}; use one of {', '.join(dtype.name for dtype in ALL)}")
    return found


def requested_dtype(spec: Any) -> DType:
    """`as_dtype` for a result, whose bytes would be in the wrong order if `spec` is big-endian."""
    found = as_dtype(spec)
    if isinstance(spec, (str, np.dtype)) and spec not in _BY_NAME and not np.dtype(spec).isnative:
        raise NotForDevice(f"a device has no big-endian numbers such as {spec}; use {found}")
    return found


def optional_dtype(spec: Any) -> DType | None:
    return spec if spec is None or type(spec) is DType else requested_dtype(spec)


def real_dtype(dtype: DType) -> DType:
    """The dtype of the real part."""
    return float32 if dtype is complex64 else float64 if dtype is complex128 else dtype


def complex_dtype(dtype: DType) -> DType:
    """The complex dtype whose parts are as precise as `floating(dtype)`."""
    return complex128 if real_dtype(floating(dtype)) is float64 else complex64


def floating(dtype: DType) -> DType:
    """The dtype of a quotient or a mean: the dtype itself, unless it is an integer or bool."""
    return dtype if dtype.kind in "fc" else defaults.spelling.quotients[dtype]


def function_dtype(dtype: DType) -> DType:
    """The dtype in which a function such as `sqrt` is computed."""
    return dtype if dtype.kind in "fc" else defaults.spelling.functions[dtype]


def working(dtype: DType) -> DType:
    """The dtype of intermediate results: float32 for the half types."""
    return float32 if dtype is float16 or dtype is bfloat16 else dtype


KIND_RANK = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


@cache
def numpy_promotion(a: DType, b: DType) -> DType:
    """NumPy 2's common dtype."""
    if bfloat16 in (a, b):
        other = b if a is bfloat16 else a
        return bfloat16 if other.itemsize == 1 else numpy_promotion(float32, other)
    return as_dtype(np.promote_types(a.dtype, b.dtype))


@cache
def _narrow_promotion(a: DType, b: DType) -> DType:
    """NumPy 2's common dtype, but with no 64-bit float unless a 64-bit dtype is given."""
    common = numpy_promotion(a, b)
    if real_dtype(common) is not float64 or a in WIDE or b in WIDE:
        return common
    return complex64 if common.kind == "c" else float32


@cache
def _promotion_by_kind(a: DType, b: DType) -> DType:
    """PyTorch's common dtype, to which an integer beside a float adds nothing."""
    if (a.kind in "fc") != (b.kind in "fc"):
        return a if a.kind in "fc" else b
    return numpy_promotion(a, b)


class Spelling:
    """The defaults and the promotion rule of one namespace, such as `pw` or `pyweb_tensor.numpy`.

    It never changes, and is compared by identity.
    """

    def __init__(
        self,
        *,
        integer: DType,
        real: DType,
        promote: Callable[[DType, DType], DType],
        quotient: Callable[[DType], DType],
        function: Callable[[DType], DType],
        weak_scalars: Iterable[DType],
        weak_nodes: bool = False,
        is_torch: bool = False,
    ) -> None:
        self.integer = integer  # Of Python's ints, and of indices and counts.
        self.real = real  # Of Python's floats.
        self.promote = promote  # The common dtype of two tensors.
        # What each integer dtype becomes in `/` or `mean`, and in a function such as `sqrt`.
        self.quotients = {dtype: quotient(dtype) for dtype in (bool_, *INT_RANGE)}
        self.functions = {dtype: function(dtype) for dtype in (bool_, *INT_RANGE)}
        self.weak_scalars = frozenset(weak_scalars)  # NumPy's scalars that count as Python's.
        self.strong_scalars = not self.weak_scalars
        self.weak_nodes = weak_nodes  # Whether `Node.is_weak` is set and heeded.
        # Whether a 0-d tensor can only raise the kind, and keeps its digits beside a half type.
        self.is_torch = is_torch

    def call(self, function: Callable[..., T], /, *args: Any, **options: Any) -> T:
        """Call a function under these rules. Other threads and tasks keep their own."""
        token = scoped_spelling.set(self)
        try:
            return function(*args, **options)
        finally:
            scoped_spelling.reset(token)


@cache
def pw_spelling(integer: DType, real: DType) -> Spelling:
    """The rules of `pw` itself, with these defaults."""

    def as_float(dtype: DType) -> DType:
        return float64 if dtype in WIDE else real

    return Spelling(
        integer=integer,
        real=real,
        promote=numpy_promotion if real is float64 else _narrow_promotion,
        quotient=as_float,
        function=as_float,
        weak_scalars=(float64, complex128),
        weak_nodes=real is float32,
    )


@cache
def torch_spelling(real: DType) -> Spelling:
    """PyTorch's rules, under which no integer makes a float wider."""
    return Spelling(
        integer=int64,
        real=real,
        promote=_promotion_by_kind,
        quotient=lambda _: real,
        function=lambda _: real,
        weak_scalars=(int64, float64, complex128),
        is_torch=True,
    )


NUMPY = Spelling(
    integer=int64,
    real=float64,
    promote=numpy_promotion,
    quotient=lambda _: float64,
    function=lambda dtype: numpy_promotion(dtype, float16),
    weak_scalars=(),
)

# The spelling of the call in progress, or None for that of `pw`.
scoped_spelling: ContextVar[Spelling | None] = ContextVar("spelling", default=None)


class Defaults:
    """The rules that hold at this point of the program."""

    def __init__(self) -> None:
        self.of_pw = pw_spelling(int32, float32)  # `pw.set_default_dtype` replaces it.
        self.of_torch = torch_spelling(float32)

    @property
    def spelling(self) -> Spelling:
        return scoped_spelling.get() or self.of_pw

    @property
    def integer(self) -> DType:
        return (scoped_spelling.get() or self.of_pw).integer

    @property
    def real(self) -> DType:
        return (scoped_spelling.get() or self.of_pw).real


defaults = Defaults()


def promote(a: DType, b: DType) -> DType:
    """The common dtype of two tensors."""
    return a if a is b else (scoped_spelling.get() or defaults.of_pw).promote(a, b)


def promote_all(first: DType, *others: DType) -> DType:
    for other in others:
        first = promote(first, other)
    return first


def promote_kind(dtype: DType, minor: DType) -> DType:
    """PyTorch's common dtype of a tensor and a 0-d one, which can only raise the kind."""
    if KIND_RANK[minor.kind] <= KIND_RANK[dtype.kind]:
        return dtype
    return complex_dtype(dtype) if dtype.kind == "f" else minor


def default_dtype(value: Scalar) -> DType:
    """The dtype that a Python scalar has on its own. It takes 64 bits if it needs them."""
    if isinstance(value, bool):
        return bool_
    if isinstance(value, int):
        low, high = INT_RANGE[defaults.integer]
        return defaults.integer if low <= value <= high else int64 if value < 2**63 else uint64
    spelling, size = defaults.spelling, abs(plain(value))
    is_beyond = _FLOAT32_LIMIT <= size < math.inf or 0 < size < _FLOAT32_TINY
    real = float64 if is_beyond and spelling.weak_nodes else spelling.real
    return complex_dtype(real) if isinstance(value, complex) else real


def has_python_dtype(x: np.generic | Array) -> bool:
    """Whether it has a dtype that NumPy gives to Python's own numbers, here or on a desktop."""
    return _BY_NUMPY_CODE.get((x.dtype.kind, x.dtype.itemsize)) in _PYTHONS


def is_weak_scalar(x: np.generic | Array) -> bool:
    """Whether a NumPy scalar counts as a Python number."""
    dtype = _BY_NUMPY_CODE.get((x.dtype.kind, x.dtype.itemsize))
    return dtype in defaults.spelling.weak_scalars and not is_in_optimizer()


def is_in_optimizer() -> bool:
    """Whether this is `pw` code that one of SciPy's optimizers has called.

    They find slopes from steps of 1e-8, which float32 would round away, and would then report
    success at the starting point. So NumPy's 64-bit scalars keep their digits there.
    """
    if "scipy.optimize" not in sys.modules or not defaults.spelling.weak_nodes:
        return False
    frame = sys._getframe().f_back
    while frame and frame.f_globals.get("__package__") != "scipy.optimize":
        frame = frame.f_back
    return frame is not None


def promote_weak(dtype: DType, value: Scalar) -> DType:
    """The common dtype of a tensor and a Python scalar, which can only raise the kind."""
    own = default_dtype(value)
    if KIND_RANK[own.kind] <= KIND_RANK[dtype.kind]:
        return dtype
    if own.kind == "f":
        return promote(floating(dtype), own)
    return complex_dtype(dtype) if own.kind == "c" else own


# Values as bits: scalars on their way to a kernel, and arrays on their way to memory.

_unpack_word: Callable[[bytes], tuple[int]] = struct.Struct("<I").unpack
_pack_float = struct.Struct("<f").pack
_pack_double = struct.Struct("<d").pack
# The NumPy dtype whose bits are those of each compute type.
_COMPUTE_DTYPES = {"b": "u4", "u": "u4", "i": "i4", "f": "f4", "U": "u8", "I": "i8", "d": "f8"}
_COMPUTE_DTYPES |= {"c": "c8", "z": "c16"}


def words(dtype: DType) -> int:
    """How many 32-bit words this dtype's compute type has."""
    return max(dtype.itemsize // 4, 1)


def to_bits(value: Any, dtype: DType) -> int:
    """The bits of the compute type that carries a Python scalar to a kernel."""
    kind = type(value)
    if kind is SymbolicScalar:
        bits: int = derive(to_bits, value, dtype)
        return bits
    if (
        kind is not float
        and kind is not int
        and isinstance(value, complex)
        and dtype.kind not in "bc"
    ):
        raise DTypeError(f"cannot store {value} in {dtype}; take its .real, or use a complex dtype")
    if dtype is float32:
        try:
            return _unpack_word(_pack_float(value))[0]
        except (OverflowError, struct.error):
            return to_bits(math.inf if value > 0 else -math.inf, dtype)
    if dtype is float64:
        return int.from_bytes(_pack_double(float(value)), "little")
    if dtype is bool_:
        return int(bool(value))
    if dtype.kind in "fc":
        exact = np.array(complex(value) if dtype.kind == "c" else float(value))
        carried = rounded(exact, dtype).astype(_COMPUTE_DTYPES[dtype._compute_type])
        return int.from_bytes(carried.tobytes(), "little")
    low, high = INT_RANGE[dtype]
    whole = int(value)
    if not low <= whole <= high:
        raise OverflowError(
            f"{value} is out of bounds for {dtype} ({low} to {high}); "
            "convert the tensor with .astype() first"
        )
    return whole if whole >= 0 else whole + (1 << 32 * words(dtype))


def from_bits(bits: int, dtype: DType) -> Array:
    """The 0-d array that `to_bits` packed."""
    carried = np.frombuffer(
        bits.to_bytes(4 * words(dtype), "little"), _COMPUTE_DTYPES[dtype._compute_type]
    )
    return carried.reshape(()).astype(dtype.dtype)


def rounded(values: Array, dtype: DType) -> Array:
    """The nearest values that `dtype` has, as they would be read back."""
    if dtype is bfloat16:
        return decode(encode(values, dtype), dtype)
    with np.errstate(over="ignore"):
        return values.astype(dtype.dtype, copy=False)


def encode(values: Array, dtype: DType) -> Array:
    """A new row-major array with the bytes that a tensor of `dtype` stores."""
    if values.dtype is dtype._stored is dtype.dtype and type(values) is np.ndarray:
        return values.copy()
    with np.errstate(over="ignore"):
        copy = values.astype(dtype.dtype, order="C")
    if dtype is not bfloat16:
        return copy
    bits = copy.reshape(-1).view(np.uint32)
    nearest = (bits + (0x7FFF + (bits >> 16 & 1))) >> 16
    return np.where(np.isnan(copy), 0x7FC0, nearest.reshape(copy.shape)).astype(np.uint16)


def decode(stored: Array, dtype: DType) -> Array:
    """The values of stored elements: the same array, but for bfloat16."""
    if dtype is not bfloat16:
        return stored
    return np.asarray(stored.astype(np.uint32) << np.uint32(16)).view(np.float32)
