"""Running a NumPy function that this library lacks, on host copies of the tensors."""

from collections.abc import Callable
from functools import partial, update_wrapper
from importlib import import_module
from typing import Any

import numpy as np

from pyweb_tensor._src.backends.pool import counters
from pyweb_tensor._src.graph.dtypes import (
    Array,
    DType,
    complex128,
    float64,
    has_python_dtype,
    int64,
    real_dtype,
)
from pyweb_tensor._src.graph.errors import warn_once
from pyweb_tensor._src.graph.namespace import namespace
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
from pyweb_tensor._src.tensor.tensor import Operators, Readable


def note_fallback(name: str) -> None:
    counters.host_fallbacks += 1
    warn_once(
        f"fallback {name}",
        f"{name} has no GPU version for this call, so it runs in NumPy, which waits for the device "
        "and copies the data; keep it out of inner loops",
    )


def on_host(name: str, function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Call `function` with arrays for tensors. What it writes to one reaches the tensor."""
    copies: list[tuple[Readable, Array]] = []

    def to_array(value: Any) -> Any:
        if isinstance(value, DType):
            return value.dtype
        if not isinstance(value, Readable):
            return value
        refuse_tracked(f"{name}, which runs in NumPy,", node_of(value))
        copies.append((value, value.numpy()))
        return copies[-1][1]

    given = (*args, *options.values())
    args, options = map_leaves(to_array, (args, options))
    before = [array.tobytes() for _, array in copies]
    result = function(*args, **options)
    for (tensor, array), old in zip(copies, before, strict=True):
        if array.tobytes() != old:
            write(tensor, layout_of(tensor), to_node(array, tensor.dtype))

    # NumPy's 64-bit results are kept only where the caller may have meant them.
    keeps_dtype = not copies or any(map(_is_wide, (*given, *(tensor for tensor, _ in copies))))
    arrays: list[Array] = []

    def to_tensor(value: Any) -> Any:
        if type(value) is not np.ndarray or value.dtype.kind not in "biufc":
            return value
        arrays.append(value)
        passed: list[Any] = [tensor for tensor, array in copies if array is value]
        passed += [array for array in given if array is value]
        if passed:
            return passed[0]
        narrows = not keeps_dtype and has_python_dtype(value)
        return namespace().tensor(value, default_for(value) if narrows else None)

    result = map_leaves(to_tensor, result)
    if copies or arrays:
        note_fallback(name)
    return result


def from_numpy(module: str, name: str) -> Any:
    """NumPy's object for a name that the matching module here lacks. Functions take tensors."""
    found = None if name.startswith("_") else getattr(import_module(module), name, None)
    if found is None:
        ours = module.replace("numpy", "pyweb_tensor")
        raise AttributeError(f"module {ours!r} has no attribute {name!r}")
    if isinstance(found, type) or not callable(found):
        return found
    return update_wrapper(partial(on_host, f"{module}.{name}", found), found, updated=())


def _is_wide(value: Any) -> bool:
    if isinstance(value, (Readable, np.ndarray)):
        value = value.dtype
    if isinstance(value, DType):
        return real_dtype(value).itemsize == 8
    is_dtype = isinstance(value, (np.dtype, type, str))
    return is_dtype and any(wide == value for wide in (float64, complex128, int64))


# NumPy's ufuncs on tensors, which is also how `array + tensor` reaches us.

# The keywords that each method has here.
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


def dispatch(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Call the function here that stands for `ufunc`, or else run it on the host."""
    if any(map(_is_another_library, (*inputs, *options.get("out", ())))):
        return NotImplemented
    name = ufunc.__name__
    is_numpys = getattr(np, name, None) is ufunc
    ours = getattr(namespace(), name, None) if is_numpys else None
    if hasattr(ours, "nin") and options.keys() <= _OPTIONS[method]:
        return getattr(ours, method)(*inputs, **options)
    if ufunc is np.matmul and options.get("axes") in _USUAL_AXES and np.ndim(inputs[1]) > 1:
        del options["axes"]
    if ours and name in _PRODUCT_OPTIONS and options.keys() <= _PRODUCT_OPTIONS[name]:
        [out] = options.pop("out", (None,))
        product = ours(*inputs, **options)
        if out is None:
            return product
        if isinstance(out, Operators):
            return out._receive(name, node(product))
        np.copyto(out, product.numpy())
        return out
    label = f"numpy.{name}" if is_numpys else name
    label += "" if method == "__call__" else f".{method}"
    return on_host(label, getattr(ufunc, method), *inputs, **options)


def _is_another_library(x: Any) -> bool:
    """Whether it has its own way with ufuncs, as a table with labels does."""
    handler = getattr(type(x), "__array_ufunc__", np.ndarray.__array_ufunc__)
    return handler is not np.ndarray.__array_ufunc__ and not isinstance(x, (Handle, SymbolicScalar))
