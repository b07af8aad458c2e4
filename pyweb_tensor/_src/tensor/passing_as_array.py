"""Letting tensors pass `isinstance` as NumPy's arrays, in the few places that need only that.

These ask the question to choose a path, and then use the object through NumPy's protocols. Told
no, pandas takes a tensor of group keys for a function, and SciPy takes `output=t` for a dtype and
never writes to it. All other code is told the truth, so that it converts the tensor.

The answer costs a Python call in each `isinstance` that fails, so it is only set up once one of
these libraries has been imported. The same goes for giving pandas and xarray NumPy's own dtypes.
"""

import sys
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import bfloat16
from pyweb_tensor._src.tensor.handle import Handle
from pyweb_tensor._src.tensor.tensor import Tensor

# Who is told so: each is the start of `module.function`.
_ASSERTIONS = tuple(f"numpy.testing._private.utils.assert_{x}" for x in ("almost_equal", "equal"))
_ARRAY_ASKERS = (
    *_ASSERTIONS,
    "pandas.core.algorithms._ensure_arraylike",
    "pandas.core.algorithms.factorize",
    "pandas.core.common.is_bool_indexer",
    "pandas.core.dtypes.common.is_array_like",
    "pandas.core.frame._align_for_op",
    "pandas.core.frame.set_index",
    "pandas.core.groupby.grouper.",
    "scipy.ndimage.",
    "skimage.measure.",
)
_SCALAR_ASKERS = (*_ASSERTIONS, "scipy.sparse.", "xarray.")
_DTYPE_ASKERS = ("pandas.", "xarray.")
_GO_BETWEENS = ("__instancecheck__", "isscalar")  # These ask on behalf of their callers.


def _asker() -> str:
    """The function that wants to know the class, as `module.function`."""
    frame = sys._getframe(1).f_back
    while frame and frame.f_code.co_name in _GO_BETWEENS:
        frame = frame.f_back
    return f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}" if frame else ""


def _class_of_tensor(x: Any) -> type:
    asker = _asker()
    if asker.startswith(_ARRAY_ASKERS) and not x._is_scalar:
        return np.ndarray
    is_number = asker.startswith(_SCALAR_ASKERS) and x._is_scalar and not x.requires_grad
    return x.dtype.type if is_number else type(x)


_own_dtype = vars(Tensor)["dtype"].fget


def _dtype_of_tensor(x: Tensor) -> Any:
    """The type of the elements."""
    dtype = _own_dtype(x)
    is_asked = sys._getframe(1).f_globals.get("__name__", "").startswith(_DTYPE_ASKERS)
    return dtype.dtype if is_asked and dtype is not bfloat16 else dtype


def install(library: str) -> None:
    """A class's `__class__` entry cannot be replaced, so the property that is there is changed."""
    entry = vars(Handle)["__class__"]
    property.__init__(entry, _class_of_tensor, entry.fset)
    if library == "pandas":  # xarray imports it too.
        Tensor.dtype = property(_dtype_of_tensor)  # type: ignore[method-assign, assignment]
