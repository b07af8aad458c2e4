"""The types of the arguments that public functions convert."""

from collections.abc import Sequence
from typing import Any, Protocol, SupportsIndex, TypeAlias

import numpy as np

from pyweb_tensor._src.graph.dtypes import DType


class _SupportsArray(Protocol):
    """A tensor, a NumPy array or scalar, or another library's array."""

    def __array__(self) -> Any: ...


class _HasArrayInterface(Protocol):
    """A Pillow image, for example."""

    @property
    def __array_interface__(self) -> Any: ...


class _NestedSequence(Protocol):
    """A list, a tuple or a range. `str` and `bytes` do not fit, as their `in` takes no `object`."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...
    def __contains__(self, item: object, /) -> bool: ...
    def count(self, item: Any, /) -> int: ...


ArrayLike: TypeAlias = (
    _SupportsArray | _HasArrayInterface | _NestedSequence | bool | int | float | complex
)
"""A tensor, a NumPy array, a number, or a nested sequence of them."""

DTypeLike: TypeAlias = DType | np.dtype[Any] | type | str
"""A dtype of this package or of NumPy, a scalar type such as `float`, or a name."""

ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
"""A size, or a sequence of sizes."""

Axes: TypeAlias = int | Sequence[int] | None
"""An axis, several, or `None` for all of them."""

DEVICE_CODES = "?bhilqBHILQefdFD"  # Of the NumPy dtypes that a tensor can have.
NUMBERS: frozenset[type] = frozenset(
    (bool, int, float, complex, *(np.dtype(c).type for c in DEVICE_CODES))
)
# The types of arguments that are known to have no NumPy behaviour of their own.
ORDINARY: set[type] = {*NUMBERS, np.ndarray, list, tuple, str, type, type(None), DType}
