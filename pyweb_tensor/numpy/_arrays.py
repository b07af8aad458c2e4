"""`ndarray`: a tensor whose methods and operators run under NumPy's spelling."""

# mypy: disable-error-code="override, assignment"

import operator
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial, wraps
from inspect import isfunction
from types import GenericAlias
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import (
    NUMPY,
    DType,
    bfloat16,
    float32,
    float64,
    int64,
    scoped_spelling,
)
from pyweb_tensor._src.graph.modes import is_recording, open_recordings
from pyweb_tensor._src.graph.node import binary
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.tensor import readback
from pyweb_tensor._src.tensor.dialects import Spelled, add_dialect, adopted, call_in
from pyweb_tensor._src.tensor.handle import (
    layout_of,
    node_of,
    owner_of,
    root_of,
    seen_through,
    to_node,
)
from pyweb_tensor._src.tensor.indexing import apply_index, is_plain
from pyweb_tensor._src.tensor.tensor import Tensor, new_array
from pyweb_tensor._src.tensor.virtual_views import read_only
from pyweb_tensor.numpy._conditions import decided
from pyweb_tensor.numpy._integers import IS_NARROW, int64_for
from pyweb_tensor.numpy._trapping import traps, try_in_numpy

READ_AT_ONCE = 1 << 16  # Elements, in a loop over a vector.

_ARITHMETIC = "add and divmod floordiv lshift matmul mod mul or pow rshift sub truediv xor"
_OTHERS = "abs ge gt invert le lt neg pos setitem"
# None of these returns an argument or calls one, so they need no look at their arguments.
_OPERATORS = {f"__{form}{name}__" for name in _ARITHMETIC.split() for form in ("", "r", "i")}
_OPERATORS |= {f"__{name}__" for name in _OTHERS.split()}
_PRIMITIVES = {"add": ops.ADD, "mul": ops.MULTIPLY, "sub": ops.SUBTRACT, "truediv": ops.DIVIDE}
# Those that can set a floating-point error: each one's function, and the order of its operands.
_TRAPPED = {
    f"__{form}{name}__": (getattr(operator, name), -1 if form == "r" else 1)
    for name in ("add", "floordiv", "matmul", "mod", "mul", "pow", "sub", "truediv")
    for form in ("", "r", "i")
}
# These depend on no default, and give no tensor.
_UNSPELLED = {"shape", "ndim", "size", "__len__", "__bool__", "__int__", "__float__", "__index__"}
# These call the user's code, or give tensors that are not the call's own.
_UNSPELLED |= {"__init__", "backward", "base", "grad"}
# Only NumPy's scalars have these.
_OF_SCALARS = "as_integer_ratio bit_count denominator hex is_integer numerator"


class _Subclassed(np.ndarray[Any, Any]):
    """The base of a user's subclass, which needs `__array_finalize__` and the like from NumPy."""

    def view(self, *args: Any, **options: Any) -> Any:
        given = {key: _numpys_class(x) for key, x in options.items()}
        return super().view(*map(_numpys_class, args), **given)


def _numpys_class(x: Any) -> Any:
    return np.ndarray if x is ndarray else x


class _ArrayType(type):
    """Lets the class stand for NumPy's too, since a script meets arrays of both."""

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
        if members.get("__module__") == __name__:
            return super().__new__(cls, name, bases, members)
        return type(name, tuple(_Subclassed if x is ndarray else x for x in bases), members)

    def __instancecheck__(cls, x: Any) -> bool:
        return not x._is_scalar if isinstance(x, Tensor) else isinstance(x, np.ndarray)

    def __subclasscheck__(cls, kind: type) -> bool:
        return kind is cls or issubclass(kind, np.ndarray)

    def __call__(cls, shape: Any, dtype: Any = float, *args: Any, **options: Any) -> Any:
        if cls is not ndarray:
            raise TypeError("this class has no one dtype; to make a scalar, call x.dtype.type")
        if args or options:
            return np.ndarray(shape, dtype, *args, **options)
        return call_in(ndarray, pw.empty, shape, dtype)


class ndarray(Spelled, metaclass=_ArrayType):
    """An array on a device, with NumPy's defaults and promotion."""

    __slots__ = ()

    _spelling = NUMPY

    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    def __new__(cls, *args: Any, **options: Any) -> Any:
        """Only a user's subclass calls this, as `np.ndarray.__new__(cls, shape)`."""
        return np.ndarray.__new__(cls, *args, **options)  # type: ignore[type-var]

    @property
    def dtype(self) -> Any:
        """The type of the elements, as NumPy's own object."""
        dtype = owner_of(self)._node.dtype
        # The library's own code, which runs under the spelling, takes this for any other tensor.
        if scoped_spelling.get() is NUMPY or dtype is bfloat16:
            return dtype
        return int64_for(sys._getframe(1)) if IS_NARROW and dtype is int64 else dtype.dtype

    def __eq__(self, other: object) -> Any:
        return _compared(self, other, _equal, False)

    def __ne__(self, other: object) -> Any:
        return _compared(self, other, _not_equal, True)

    __hash__ = None

    def __getitem__(self, key: Any) -> Any:
        """A plain key needs no spelling."""
        if open_recordings or type(self) is not ndarray or not is_plain(key):
            return _getitem(self, key)
        view, is_scalar = apply_index(layout_of(self), key)
        return scalar._wrap(seen_through(self, view)) if is_scalar else self._viewed(view)

    def __pow__(self, other: Any) -> Any:
        """NumPy takes `** 2` of an array for `square`, which makes `int8` of `bool`."""
        is_square = type(other) is int and other == 2 and not self._is_scalar
        return _power(self.astype("int8") if is_square and self.dtype == bool else self, other)

    def dumps(self) -> bytes:
        """The pickle of the array, which NumPy alone can load."""
        return self.numpy().dumps()

    def dump(self, file: Any) -> None:
        """Write `dumps` to a file."""
        self.numpy().dump(file)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
        """A view of a diagonal. As in NumPy, it is read-only."""
        return frozen(Tensor.diagonal(self, offset, axis1, axis2))

    def astype(self, dtype: Any, *args: Any, **options: Any) -> Any:
        """The values in another dtype. As in NumPy, `None` means float64."""
        dtype = float if dtype is None else dtype
        return call_in(ndarray, Tensor.astype, self, dtype, *args, **options)

    def __iter__(self) -> Iterator[Any]:
        if self.ndim != 1 or self.requires_grad or is_recording():
            return super().__iter__()
        return self._numbers()

    def _numbers(self) -> Iterator[Any]:
        """A vector's elements as NumPy's own scalars, from few reads, until it is written to."""
        root = root_of(self)
        version = owner_of(root)._node.serial
        for at in range(len(self)):
            if owner_of(root)._node.serial != version:
                yield self[at]
                continue
            if at % READ_AT_ONCE == 0:
                numbers = self[at : at + READ_AT_ONCE].numpy()
            yield numbers[at % READ_AT_ONCE]

    def __repr__(self) -> str:
        if self._is_scalar:
            return repr(_read_scalar(self))
        if IS_NARROW and self.size:  # A desktop leaves out its default integer.
            return re.sub(r",\s+dtype=int64\)$", ")", self._text())
        return self._text()

    def _text(self) -> str:
        value = node_of(self)
        if value.size <= np.get_printoptions()["threshold"]:
            return repr(self.numpy())
        # Only the shown elements are read. NumPy words what follows them, for an array of zeros.
        zeros = repr(np.broadcast_to(np.zeros((), value.dtype.dtype), value.shape))
        head = f"array({readback.elements(value, ', ', 'array(')}"
        tail = zeros.rpartition("]")[2].lstrip(", \n")
        if tail == ")":
            return head + tail
        fits = len(head.rpartition("\n")[2]) + len(tail) + 2 <= np.get_printoptions()["linewidth"]
        return f"{head}, {tail}" if fits else f"{head},\n      {tail}"

    def __reduce__(self) -> Any:
        if self._is_scalar:
            return _read_scalar(self).__reduce__()
        _, arguments, state = super().__reduce__()
        return self.__array_namespace__().array, arguments, state

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        is_plain = all(kind is np.ndarray or issubclass(kind, Tensor) for kind in types)
        if function.__module__ == "numpy.linalg" and is_plain:  # It has more than the spelling.
            return getattr(self.__array_namespace__().linalg, function.__name__)(*args, **options)
        dispatch = super().__array_function__
        result = call_in(ndarray, lambda *a, **k: dispatch(function, types, a, k), *args, **options)
        return result.dtype if type(result) is DType else result

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        dispatch = super().__array_ufunc__
        return call_in(
            ndarray, lambda *a, **k: dispatch(ufunc, method, *a, **k), *inputs, **options
        )

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        return super().__array_namespace__(api_version=api_version).numpy


class scalar(ndarray):
    """Stands for one of NumPy's scalars, such as a sum, but stays on the device until read."""

    __slots__ = ()

    def _claimed_class(self) -> type:
        """So that `isinstance(x, float)` and the like answer as they do for NumPy's scalar."""
        is_own = scoped_spelling.get() is not None or is_recording() or self.requires_grad
        return scalar if is_own or not self._is_scalar else self._node.dtype.dtype.type

    __class__ = property(_claimed_class, object.__dict__["__class__"].__set__)

    __hash__ = Tensor.__hash__

    def __bool__(self) -> bool:
        found = decided(self._node) if self._is_scalar and not is_recording() else None
        return Tensor.__bool__(self) if found is None else found

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(_read_scalar(self), ndigits)

    def __trunc__(self) -> int:
        return int(self)


def frozen(x: Any) -> Any:
    """If it is a view on a device, one that cannot be written to."""
    is_view = isinstance(x, Tensor) and x._base is not None
    return adopted(ndarray, read_only(x, layout_of(x))) if is_view else x


def _read_scalar(x: ndarray) -> Any:
    return x.numpy()[()]


def uploaded(array: np.ndarray[Any, Any]) -> ndarray:
    """An array on the device with a copy of one on the host."""
    return adopted(ndarray, new_array(to_node(array)))  # type: ignore[return-value]


def _operator(method: Callable[..., Any], name: str = "") -> Callable[..., Any]:
    """`call_in`, cut down to one Python call."""
    on_host, order = _TRAPPED.get(name, (None, 1))

    @wraps(method)
    def call(*args: Any) -> Any:
        if traps and on_host:
            try_in_numpy(on_host, args[::order], {})
        token = scoped_spelling.set(NUMPY)
        try:
            result = method(*args)
        finally:
            scoped_spelling.reset(token)
        if result is None or (
            type(result) is ndarray and (result._base is not None or result._node.shape)
        ):
            return result
        return adopted(ndarray, result)

    return call


def _arithmetic(name: str, op: ops.Elementwise, is_reflected: bool) -> Callable[..., Any]:
    """An operator that enters the spelling only where there is promotion to look at."""
    general = _operator(getattr(Tensor, name), name)

    @wraps(general)
    def method(self: ndarray, other: Any) -> Any:
        kind = type(other)
        is_number = kind is float or kind is int
        if traps or not (is_number or kind is ndarray or kind is scalar):
            return general(self, other)
        x, y = node_of(self), other if is_number else node_of(other)
        a, b = (y, x) if is_reflected else (x, y)
        is_float = x.dtype is float32 or (x.dtype is float64 and not x.is_weak)
        if is_float and (is_number or (y.dtype is x.dtype and not y.is_weak)):
            value = binary(op, a, b)
        else:
            value = NUMPY.call(binary, op, a, b)
        return (ndarray if value.shape else scalar)._wrap(value)

    return method


def spelled(function: Callable[..., Any]) -> Callable[..., Any]:
    """One of the library's functions, as this namespace has it."""

    @wraps(function, updated=())
    def call(*args: Any, **options: Any) -> Any:
        return call_in(ndarray, function, *args, **options)

    return call


_equal, _not_equal = _operator(Tensor.__eq__), _operator(Tensor.__ne__)
_getitem = _operator(Tensor.__getitem__)
_power = _operator(Tensor.__pow__, "__pow__")


def _compared(x: ndarray, other: object, compare: Callable[..., Any], if_unlike: bool) -> Any:
    """As in NumPy, each element is unequal to `None` or to a string."""
    if other is not None and not isinstance(other, (str, bytes)):
        return compare(x, other)
    return call_in(ndarray, pw.full, x.shape, if_unlike) if x.shape else np.bool(if_unlike)


def _spell_members() -> None:
    for name, member in vars(Tensor).items():
        is_private = name.startswith("_") and not name.endswith("__")
        if is_private or name in _UNSPELLED or name in vars(ndarray):
            continue
        if isinstance(member, property) and member.fget:
            setter = member.fset and spelled(member.fset)
            setattr(ndarray, name, property(_operator(member.fget), setter))
        elif isfunction(member):
            setattr(
                ndarray, name, _operator(member, name) if name in _OPERATORS else spelled(member)
            )
    for name, op in _PRIMITIVES.items():
        for form in ("", "r"):
            setattr(ndarray, f"__{form}{name}__", _arithmetic(f"__{form}{name}__", op, form == "r"))
    for name in _OF_SCALARS.split():
        setattr(scalar, name, property(partial(_of_numpys_scalar, name)))


def _of_numpys_scalar(name: str, x: scalar) -> Any:
    return getattr(_read_scalar(x), name)


_spell_members()
ndarray._scalar = scalar
ndarray.__module__ = "pyweb_tensor.numpy"
add_dialect(ndarray)
