"""Indexing a tensor of any shape as if it were a vector."""

from collections.abc import Iterator
from typing import Any

from pyweb_tensor.core.dtypes import Array
from pyweb_tensor.handle.base import layout_of
from pyweb_tensor.handle.reshaping import Reshaping


class Flat:
    """The elements in row-major order. Reads are copies, and writes change the tensor."""

    def __init__(self, base: Reshaping) -> None:
        self.base = base

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Any]:
        return iter(self.base.ravel())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.base.ravel().__array__(dtype, copy)

    def __eq__(self, other: Any) -> Any:
        return self.base.ravel() == other

    def __ne__(self, other: Any) -> Any:
        return self.base.ravel() != other

    def __getitem__(self, key: Any) -> Any:
        return self.base.ravel()[key].copy()

    def __setitem__(self, key: Any, values: Any) -> None:
        elements = self.base.ravel()
        elements[key] = values
        if not layout_of(self.base).is_dense:
            self.base[...] = elements.reshape(self.base.shape)
