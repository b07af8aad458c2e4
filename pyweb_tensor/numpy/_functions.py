"""The few top-level functions for which the spelling alone does not give NumPy's answer."""

from collections.abc import Callable
from functools import partial, wraps
from inspect import signature
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.numpy._arrays import frozen, spelled
from pyweb_tensor.numpy._names import hosted, moved, viewing

_PICKING = ("closest_observation", "higher", "inverted_cdf", "lower", "nearest")
_ODD_DTYPES = {
    "angle": "?",
    "around": "?",
    "histogram": "FD",
    "round": "?",
    "sort_complex": "bBhHef",
    "trapezoid": "?",
    "unwrap": "BHILQ",
}


def _frombuffer(buffer: Any, *args: Any, **options: Any) -> Any:
    """`numpy.frombuffer`. An array that can write to the buffer stays on the host."""
    found = np.frombuffer(buffer, *args, **options)
    if found.flags.writeable:
        return found
    uploaded = moved(found)
    uploaded.flags.writeable = False
    return uploaded


def _never_scalar(function: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy's version gives a 0-d array, which unlike a scalar can be written to."""

    @wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        result = function(*args, **options)
        if isinstance(result, Tensor):
            return pw.array(result) if result._is_scalar else result
        return moved(np.asarray(result)) if isinstance(result, np.generic) else result

    return call


def _widening(
    function: Callable[..., Any], name: str, applies: Callable[[dict[str, Any]], Any]
) -> Callable[..., Any]:
    """NumPy's version computes in double precision if the arguments, by name, are of some kind."""
    bind = signature(function).bind

    @wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        try:
            bound = bind(*args, **options)
        except TypeError:
            return function(*args, **options)
        given = bound.arguments
        x = given.get(name)
        if (isinstance(x, Tensor) or type(x) is np.ndarray) and applies(given):
            given[name] = x.astype(np.promote_types(x.dtype, np.float64), copy=False)
        return function(*bound.args, **bound.kwargs)

    return spelled(call)


def _has_no_dtype(given: dict[str, Any]) -> bool:
    return given.get("dtype") is None


def _averages_integers(given: dict[str, Any]) -> bool:
    return given["a"].dtype.kind in "biu"


def _interpolates_in_double(given: dict[str, Any]) -> bool:
    q = given["q"]
    is_double = type(q) not in (int, float) and getattr(q, "dtype", None) != np.float32
    return is_double and given["a"].dtype.kind == "f" and given.get("method") not in _PICKING


def _except_for(codes: str, name: str) -> Callable[..., Any]:
    """NumPy's version has odd ways with some dtypes, such as adding bools with `or`."""
    ours, numpys = spelled(getattr(pw, name)), hosted(getattr(np, name))

    @wraps(ours)
    def call(*args: Any, **options: Any) -> Any:
        is_odd = args and isinstance(args[0], (Tensor, np.ndarray)) and args[0].dtype.char in codes
        return (numpys if is_odd else ours)(*args, **options)

    return call


def _read_only(name: str) -> Callable[..., Any]:
    function = viewing(getattr(pw, name), getattr(np, name))
    return wraps(function)(lambda *args, **options: frozen(function(*args, **options)))


def _raising_at_once(function: Callable[..., Any]) -> Callable[..., Any]:
    """Scripts catch its error at the call, so the result is read there."""

    @wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        result = function(*args, **options)
        if isinstance(result, Tensor) and not is_recording():
            result.numpy()
        return result

    return spelled(call)


def _trim_zeros(filt: Any, *args: Any, **options: Any) -> Any:
    """`numpy.trim_zeros`, which gives a list for a list."""
    function = pw.trim_zeros if isinstance(filt, Tensor) else np.trim_zeros
    return function(filt, *args, **options)


def _linspace(*args: Any, **options: Any) -> Any:
    result = pw.linspace(*args, **options)
    if type(result) is tuple and type(result[1]) is float:
        return result[0], np.float64(result[1])
    return result


# Each is made when it is first used, since that imports the library's function.
FUNCTIONS: dict[str, Callable[[], Any]] = {
    **{name: partial(_except_for, codes, name) for name, codes in _ODD_DTYPES.items()},
    "asanyarray": lambda: _never_scalar(viewing(pw.asanyarray, np.asanyarray)),
    "asarray": lambda: _never_scalar(viewing(pw.asarray, np.asarray)),
    "average": lambda: _widening(pw.average, "a", _averages_integers),
    "bincount": lambda: _widening(pw.bincount, "weights", bool),
    "corrcoef": lambda: _widening(pw.corrcoef, "x", _has_no_dtype),
    "cov": lambda: _widening(pw.cov, "m", _has_no_dtype),
    "diag": partial(_read_only, "diag"),
    "diagonal": partial(_read_only, "diagonal"),
    "frombuffer": lambda: _frombuffer,
    "linspace": lambda: spelled(wraps(pw.linspace)(_linspace)),
    "nanargmax": lambda: _raising_at_once(pw.nanargmax),
    "nanargmin": lambda: _raising_at_once(pw.nanargmin),
    "nanpercentile": lambda: _widening(pw.nanpercentile, "a", _interpolates_in_double),
    "nanquantile": lambda: _widening(pw.nanquantile, "a", _interpolates_in_double),
    "percentile": lambda: _widening(pw.percentile, "a", _interpolates_in_double),
    "quantile": lambda: _widening(pw.quantile, "a", _interpolates_in_double),
    "tensordot": lambda: _never_scalar(spelled(pw.tensordot)),
    "trim_zeros": lambda: _trim_zeros,
    "where": lambda: _never_scalar(spelled(pw.where)),
}
