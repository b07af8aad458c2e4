"""Copying numbers, lists and arrays from the host into a stored node."""

import sys
from typing import Any

import numpy as np

from pyweb_tensor.backends import browser
from pyweb_tensor.backends.base import Backend
from pyweb_tensor.core.dtypes import Array, DType, as_dtype
from pyweb_tensor.core.encoding import encode
from pyweb_tensor.core.errors import DTypeError, ShapeError
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.promotion import default_dtype, has_python_dtype, promote
from pyweb_tensor.graph.creation import constant, stored


def snapshot(data: Any, dtype: DType | None, device: Backend | None) -> Node:
    """Arrays keep their dtype, and Python numbers take the defaults."""
    if browser.is_js(data):
        data = browser.from_js(data)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ShapeError(f"tensor: the rows of the data differ in length ({error})") from None
    is_python = isinstance(_first_item(data), (list, tuple, range, int, float, complex, np.generic))
    is_python &= not isinstance(data, np.generic)
    if is_python and dtype and array.dtype.kind in "fO" and array.size:
        array = _exactly(data, array, dtype)
    if array.dtype.kind not in "biufc" or _is_masked(data):
        raise DTypeError(
            f"tensor: cannot take a {type(data).__name__} of dtype {array.dtype}; "
            "pass numbers of up to 64 bits, in nested lists or a plain array"
        )
    is_weak = is_python or (isinstance(data, np.generic) and has_python_dtype(data))
    if dtype is None:
        is_default = is_weak and (has_python_dtype(array) or array.dtype == np.int_)
        dtype = default_for(array) if is_default else as_dtype(array.dtype)
    if array.dtype.kind == "c" and dtype.kind not in "bc":
        raise DTypeError(f"tensor: cannot store complex data in {dtype}; take its .real first")
    if is_weak and dtype.kind in "iu" and array.size:
        for extreme in (array.min(), array.max()):
            constant(extreme.item(), dtype)  # Raises if it does not fit, as NumPy does.
    return stored(encode(array, dtype), device, dtype)


def _is_masked(data: Any) -> bool:
    """Importing `np.ma` takes a while, and a masked array can only exist after that."""
    return "numpy.ma" in sys.modules and isinstance(data, np.ma.MaskedArray)


def _first_item(data: Any) -> Any:
    while isinstance(data, (list, tuple)) and data:
        data = data[0]
    return data


def default_for(array: Array) -> DType:
    if array.dtype.kind != "i" or not array.size:
        return default_dtype(array.dtype.type(0).item())
    return promote(default_dtype(int(array.min())), default_dtype(int(array.max())))


def _exactly(data: Any, guess: Array, dtype: DType) -> Array:
    """Python numbers again, where NumPy's own choice of dtype may not have held large ints."""
    if dtype.kind in "iu" and dtype.itemsize == 8:
        return np.array(data, dtype.dtype)
    if guess.dtype.kind == "O" and all(isinstance(x, (int, float)) for x in guess.flat):
        return guess.astype(np.float64)
    return guess
