"""NumPy's functions and ufuncs on tensors.

Each call goes to its counterpart in `pw`. Where there is none, NumPy runs it on host copies.
"""

from collections.abc import Callable
from functools import cache, partial, reduce, update_wrapper
from inspect import signature
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.backends.pool import counters
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import warn_once
from pyweb_tensor._src.graph.node import refuse_tracked
from pyweb_tensor._src.graph.pytree import map_leaves
from pyweb_tensor._src.graph.symbolic import SymbolicScalar
from pyweb_tensor._src.tensor.handle import (
    Handle,
    default_for,
    layout_of,
    node,
    node_of,
    to_node,
    write,
)
from pyweb_tensor._src.tensor.typing import DEVICE_CODES, ORDINARY

# The modules of NumPy that have a counterpart at the same path here.
_MODULES = {"numpy", "numpy.linalg", "numpy.fft", "numpy.lib.stride_tricks"}
_WRITE_TO_FIRST = {"copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask"}
# The keywords that each method of a ufunc has here.
_OPTIONS = {
    "__call__": {"out", "where", "dtype", "casting"},
    "outer": {"out", "where", "dtype", "casting"},
    "reduce": {"out", "axis", "dtype", "keepdims", "initial", "where"},
    "accumulate": {"out", "axis", "dtype"},
    "reduceat": {"out", "axis", "dtype"},
    "at": set(),
}
_PRODUCT_OPTIONS = {"matmul": {"out"}, "vecdot": {"out", "axis"}}
# What `array @= tensor` passes, which are the axes that a product takes anyway.
_USUAL_AXES = ([(-2, -1), (-2, -1), (-2, -1)], [(-1,), (-2, -1), (-1,)])

_signature = cache(signature)


def note_fallback(name: str) -> None:
    counters.host_fallbacks += 1
    warn_once(
        f"fallback {name}",
        f"{name} has no GPU version for this call, so it runs in NumPy, which waits for the device "
        "and copies the data; keep it out of inner loops",
    )


def has_own_behaviour(x: Any) -> bool:
    """Whether NumPy sees more in it than its elements, as in a table or a masked array."""
    kind = type(x)
    if kind in ORDINARY or kind is SymbolicScalar:
        return False
    if isinstance(x, (pw.Tensor, np.generic, np.memmap, type)):
        return False
    if hasattr(kind, "__array_ufunc__") or hasattr(kind, "__array_function__"):
        return True
    return hasattr(kind, "__array_priority__") and not hasattr(kind, "__array__")  # As in SciPy.


def _call_with_arrays(
    name: str, function: Callable[..., Any], args: Any, options: Any
) -> tuple[Any, list[tuple[pw.Tensor, dtypes.Array]]]:
    """The result, and the array that stood for each tensor. Writes to those reach the tensors."""
    copies: list[tuple[pw.Tensor, dtypes.Array]] = []

    def to_array(value: Any) -> Any:
        if isinstance(value, dtypes.DType):
            return value.dtype
        if not isinstance(value, pw.Tensor):
            return value
        refuse_tracked(f"{name}, which runs in NumPy,", node_of(value))
        copies.append((value, pw.Tensor.numpy(value)))
        return copies[-1][1]

    args, options = map_leaves(to_array, (args, options))
    before = [array.tobytes() for _, array in copies]
    result = function(*args, **options)
    for (tensor, array), old in zip(copies, before, strict=True):
        if array.tobytes() != old:
            write(tensor, layout_of(tensor), to_node(array, node_of(tensor).dtype))
    return result, copies


def as_numpy_gives(name: str, function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Call `function` with arrays for tensors, and leave its result on the host."""
    result, copies = _call_with_arrays(name, function, args, options)
    if copies:
        note_fallback(name)
    return next((tensor for tensor, array in copies if array is result), result)


def on_host(name: str, function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Call `function` with arrays for tensors, and make tensors of the arrays that it gives."""
    given = (*args, *options.values())
    if any(map(has_own_behaviour, given)):
        return as_numpy_gives(name, function, *args, **options)
    result, copies = _call_with_arrays(name, function, args, options)

    # NumPy's 64-bit results are kept only where the caller may have meant them.
    keeps_dtype = not copies or any(map(_is_wide, (*given, *(tensor for tensor, _ in copies))))
    arrays: list[dtypes.Array] = []

    def to_tensor(value: Any) -> Any:
        if type(value) is not np.ndarray or value.dtype.char not in DEVICE_CODES:
            return value
        arrays.append(value)
        passed: list[Any] = [tensor for tensor, array in copies if array is value]
        passed += [array for array in given if array is value]
        if passed:
            return passed[0]
        narrows = not keeps_dtype and dtypes.is_weak_scalar(value)
        return pw.tensor(value, default_for(value) if narrows else None)

    # A tuple with fields beside its items, as in `scipy.stats`, cannot be made again from those.
    if not hasattr(result, "_extra_fields"):
        result = map_leaves(to_tensor, result)
    if copies or arrays:
        note_fallback(name)
    return result


def from_numpy(name: str) -> Any:
    """NumPy's object for a name that `pw` lacks. Functions take tensors."""
    found = None if name.startswith("_") else getattr(np, name, None)
    if found is None:
        raise AttributeError(f"module 'pyweb_tensor' has no attribute {name!r}")
    if isinstance(found, type) or not callable(found):
        return found
    return update_wrapper(partial(on_host, f"numpy.{name}", found), found, updated=())


def _is_wide(value: Any) -> bool:
    if isinstance(value, (pw.Tensor, np.ndarray)):
        value = value.dtype
    if isinstance(value, dtypes.DType):
        return dtypes.real_dtype(value).itemsize == 8
    is_dtype = isinstance(value, (np.dtype, type, str))
    return is_dtype and any(
        wide == value for wide in (dtypes.float64, dtypes.complex128, dtypes.int64)
    )


def dispatch_function(
    function: Any, types: tuple[type, ...], args: Any, options: dict[str, Any]
) -> Any:
    """Call the function here that stands for one of NumPy's, or else run that on the host."""
    if not all(issubclass(kind, (Handle, np.ndarray)) for kind in types):
        return NotImplemented
    # Subclasses such as masked arrays mean more than their elements.
    is_plain = all(kind is np.ndarray or issubclass(kind, Handle) for kind in types)
    if is_plain and (ours := _counterpart(function, args, options)):
        return ours(*args, **options)
    return on_host(f"{function.__module__}.{function.__name__}", function, *args, **options)


def _counterpart(function: Any, args: Any, options: dict[str, Any]) -> Callable[..., Any] | None:
    """This library's version of a NumPy function, if it has one that serves these arguments."""
    name = function.__name__
    if function.__module__ not in _MODULES:
        return None
    module = reduce(getattr, function.__module__.split(".")[1:], pw)
    if name not in module.__all__:
        return None
    ours: Callable[..., Any] = getattr(module, name)
    try:
        bound = _signature(ours).bind(*args, **options).arguments
    except TypeError:
        return None
    target = next(iter(bound.values())) if name in _WRITE_TO_FIRST else bound.get("out")
    return None if isinstance(target, np.ndarray) else ours


def dispatch_ufunc(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """Call the function here that stands for `ufunc`, or else run it on the host.

    This is also how `array + tensor` gets here.
    """
    if any(map(_is_another_library, (*inputs, *options.get("out", ())))):
        return NotImplemented
    name = ufunc.__name__
    is_numpys = getattr(np, name, None) is ufunc
    ours = getattr(pw, name, None) if is_numpys else None
    if hasattr(ours, "nin") and options.keys() <= _OPTIONS[method]:
        return getattr(ours, method)(*inputs, **options)
    if ufunc is np.matmul and options.get("axes") in _USUAL_AXES and np.ndim(inputs[1]) > 1:
        del options["axes"]
    if ours and name in _PRODUCT_OPTIONS and options.keys() <= _PRODUCT_OPTIONS[name]:
        [out] = options.pop("out", (None,))
        product = ours(*inputs, **options)
        if out is None:
            return product
        if isinstance(out, pw.Tensor):
            return out._receive(name, node(product))
        np.copyto(out, product.numpy() if isinstance(product, pw.Tensor) else product)
        return out
    label = f"numpy.{name}" if is_numpys else name
    label += "" if method == "__call__" else f".{method}"
    return on_host(label, getattr(ufunc, method), *inputs, **options)


def _is_another_library(x: Any) -> bool:
    """Whether it has its own way with ufuncs, as a table with labels does."""
    handler = getattr(type(x), "__array_ufunc__", np.ndarray.__array_ufunc__)
    return handler is not np.ndarray.__array_ufunc__ and not isinstance(x, (Handle, SymbolicScalar))
