"""Running a NumPy function that this library lacks, on host copies of the tensors."""

from collections.abc import Callable
from functools import partial, update_wrapper
from importlib import import_module
from typing import Any

import numpy as np

from pyweb_tensor.backends.counters import counters
from pyweb_tensor.core.dtypes import Array, DType, complex128, float64, int64, real_dtype
from pyweb_tensor.core.errors import warn_once
from pyweb_tensor.core.namespace import namespace
from pyweb_tensor.core.node import refuse_tracked
from pyweb_tensor.core.promotion import has_python_dtype
from pyweb_tensor.core.trees import map_leaves
from pyweb_tensor.handle.base import layout_of, node_of, to_node, write
from pyweb_tensor.handle.readable import Readable
from pyweb_tensor.handle.snapshots import default_for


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
