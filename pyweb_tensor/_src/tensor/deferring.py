"""Which calls NumPy answers in place of a device, and what it answers.

A path names a function of NumPy's, such as `"sqrt"`, `"add.reduce"` or `"linalg.norm"`.
"""

import math
import operator
from collections.abc import Callable
from functools import cache, partial
from inspect import signature
from numbers import Number
from traceback import walk_tb
from typing import Any

import numpy as np

from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import (
    DTypeError,
    GradientError,
    JitError,
    NotForDevice,
    is_our_module,
)
from pyweb_tensor._src.graph.symbolic import SymbolicScalar, derive
from pyweb_tensor._src.tensor.handle import Handle
from pyweb_tensor._src.tensor.interop import as_numpy_gives, has_own_behaviour, on_host
from pyweb_tensor._src.tensor.typing import DEVICE_CODES, NUMBERS

_SEQUENCES = (list, tuple, range)
_SETTINGS = (str, type, np.dtype, type(None))
# Of a list, these give a tensor, so NumPy need not be asked.
_KEEP_SHAPE = ("cum", "nancum", "clip", "round", "around", "real", "imag", "where", "is", "nan_to")
# These choose a result's class and its layout in memory, and leave its values as they are.
LAYOUT_KEYWORDS = frozenset(("like", "order", "subok"))


def _sigmoid(x: Any) -> Any:
    return np.exp(-np.logaddexp(0, -x))


def _real_function(function: Callable[[float], float], x: Any) -> Any:
    return np.result_type(x, 1.0).type(function(x))


# The elementwise functions that NumPy lacks, for one number.
_ADDED: dict[str, Callable[..., Any]] = {
    "erf": partial(_real_function, math.erf),
    "erfc": partial(_real_function, math.erfc),
    "relu": partial(np.maximum, 0),
    "sigmoid": _sigmoid,
}


@cache
def _in_numpy(path: str) -> Any:
    found: Any = np
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


def answer(path: str, args: tuple[Any, ...], options: dict[str, Any], gives_number: bool) -> Any:
    """NumPy's result if the arguments call for it, or else `NotImplemented`."""
    function = _in_numpy(path)
    if gives_number and args and _are_numbers(path, args, options):
        if function is None and not options and not np.iscomplexobj(args[0]):
            function = _ADDED.get(path)
        result = function and derive(partial(_of_numbers, function, options), *args)
        return NotImplemented if result is None or type(result) is np.ndarray else result
    if function and any(map(_has_foreign, (*args, *options.values()))):
        return as_numpy_gives(f"numpy.{path}", function, *args, **options)
    return NotImplemented


def _are_numbers(path: str, args: tuple[Any, ...], options: dict[str, Any]) -> bool:
    """Whether they are plain numbers, or lists of them for a function such as `prod`."""
    for value in options.values():
        if not (_is_setting(value) or _holds_numbers(value)):
            return False
    takes_lists = not (
        isinstance(_in_numpy(path), np.ufunc) or path in _ADDED or path.startswith(_KEEP_SHAPE)
    )
    return not _is_setting(args[0]) and all(
        type(x) in NUMBERS
        or type(x) is SymbolicScalar
        or _is_setting(x)
        or (takes_lists and _holds_numbers(x))
        for x in args
    )


def _is_setting(x: Any) -> bool:
    return isinstance(x, _SETTINGS) or (type(x) is dtypes.DType and x is not dtypes.bfloat16)


def _holds_numbers(x: Any) -> bool:
    if type(x) not in _SEQUENCES:
        return type(x) in NUMBERS
    return NUMBERS.issuperset(map(type, x)) or all(map(_holds_numbers, x))


def _of_numbers(function: Callable[..., Any], options: dict[str, Any], *args: Any) -> Any:
    """Python's integers take 64 bits, as on a desktop, even where NumPy's default has 32."""
    first, *others = args
    if type(first) in _SEQUENCES:
        first = np.asarray(first)
        first = first.astype(np.int64) if first.dtype == np.int_ else first
    elif type(first) is int and -(2**63) <= first < 2**63:
        is_weak = "dtype" in options or any(isinstance(x, np.generic) for x in others)
        first = first if is_weak else np.int64(first)
    result = function(first, *others, **options)
    return result[()] if type(result) is np.ndarray and not result.shape else result


def _has_foreign(value: Any) -> bool:
    if type(value) in (list, tuple):
        return not NUMBERS.issuperset(map(type, value)) and any(map(_has_foreign, value))
    if isinstance(value, (np.generic, np.ndarray)) and value.dtype.char not in DEVICE_CODES:
        return not isinstance(value, str)
    return has_own_behaviour(value)


def _lacks_dtype(spec: Any) -> bool:
    try:
        dtypes.optional_dtype(spec)
    except DTypeError as error:
        return isinstance(error, NotForDevice)
    return False


def answer_instead(
    error: TypeError | ValueError,
    path: str,
    ours: Callable[..., Any],
    args: tuple[Any, ...],
    options: dict[str, Any],
) -> Any:
    """NumPy's result for a call that `ours` has refused. Raises `error` if NumPy has none either.

    Arguments are bound and converted before anything is written, so no write happens twice. An
    error from the caller's own code, such as a callback, is never followed by a second try.
    """
    function, label = _in_numpy(path), f"numpy.{path}"
    frames = walk_tb(error.__traceback__)
    if function is None or not all(is_our_module(frame.f_globals) for frame, _ in frames):
        raise error
    is_foreign = any(map(_has_foreign, (*args, *options.values())))
    if is_foreign or isinstance(error, NotForDevice) or _lacks_dtype(options.get("dtype")):
        return _tried(error, partial(as_numpy_gives, label, function, *args, **options))
    if type(error) is not TypeError or _takes(ours, args, options):
        raise error
    fewer = {key: value for key, value in options.items() if key not in LAYOUT_KEYWORDS}
    if _takes(ours, args, fewer) and _takes(function, args, options):
        return ours(*args, **fewer)
    return _tried(error, partial(on_host, label, function, *args, **options))


def _takes(function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> bool:
    try:
        signature(function).bind(*args, **options)
    except ValueError:  # Some of NumPy's have no signature.
        return True
    except TypeError:
        return False
    return True


def _tried(error: Exception, call: Callable[[], Any]) -> Any:
    try:
        return call()
    except (TypeError, GradientError, JitError):
        raise error from None


def operate(name: str, a: Any, b: Any, error: NotForDevice | None = None) -> Any:
    """Python's operator `name` as NumPy has it, if one operand calls for that.

    Gives None if both are for a device. `error` is why one could not be converted.
    """
    other = b if isinstance(a, Handle) else a
    tensor = a if other is b else b
    is_count = tensor._is_scalar and tensor.dtype.kind in "iu"
    if name == "mul" and is_count and type(other) in (list, tuple, str):
        return other * int(tensor)  # NumPy's integer scalars repeat these, as ints do.
    if name in ("eq", "ne") and _is_no_data(other):
        return NotImplemented
    if getattr(type(other), "__array_ufunc__", True) is None:  # NumPy's way to ask for the lead.
        return NotImplemented
    function = getattr(operator, f"__{name}__")
    call = partial(as_numpy_gives, f"operator.{name} with {type(other).__name__}", function, a, b)
    if error and (other is None or isinstance(other, str)):
        raise error
    if error:
        return _tried(error, call)
    return call() if has_own_behaviour(other) else None


def _is_no_data(value: object) -> bool:
    """Whether `==` with it is a question about objects, such as `t == None`, and not numbers."""
    return not (
        isinstance(value, (Number, *_SEQUENCES))
        or hasattr(value, "__array__")
        or has_own_behaviour(value)
    )
