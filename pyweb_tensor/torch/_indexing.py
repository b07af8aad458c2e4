"""PyTorch's ways of picking elements, and of writing to them."""
# mypy: disable-error-code="override, assignment"

from collections.abc import Sequence
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.gather import known
from pyweb_tensor._src.graph.shapes import as_axis
from pyweb_tensor._src.tensor.advanced_indexing import as_indices
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.indexing import is_plain
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor._src.tensor.virtual_views import picked
from pyweb_tensor.torch._shapes import Shapes

_SPANS = (slice, type(None), type(...))
_SHORT_LIST = 32  # PyTorch takes a shorter list that holds more than numbers for a tuple.


class Indexing(Shapes):
    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        return Tensor.__getitem__(*self._indexed(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        Tensor.__setitem__(*self._indexed(key), value)

    def _indexed(self, key: Any) -> tuple[Any, Any]:
        """A tensor and a key that select by NumPy's rules what `key` does by PyTorch's."""
        items = _items(key)
        if is_plain(items):  # With an ellipsis, even one element is a view.
            return self, items if any(item is ... for item in items) else (*items, ...)
        if not any(map(_is_position, items)):
            return self, items
        if all(_is_position(item) or isinstance(item, _SPANS) for item in items):
            return picked(self, items), ...
        # Single positions go first. NumPy would count them among the arrays, and move their axes.
        first: list[Any] = []
        for item in items:
            if _is_position(item) or item is ...:
                first.append(item)
            elif item is not None:
                is_mask = not isinstance(item, slice) and item.dtype.kind == "b"
                first += [slice(None)] * (item.ndim if is_mask else 1)
        return self[tuple(first)], tuple(item for item in items if not _is_position(item))

    def index_select(self, dim: int, index: Tensor) -> Any:
        """The slices at the given positions along a dimension."""
        return pw.take(self, index.reshape(-1), dim)

    def _key(self, name: str, dim: int, index: Tensor) -> tuple[Any, ...]:
        at = as_axis(name, dim, self.shape)
        sizes = enumerate(zip(index.shape, self.shape, strict=False))
        if index.ndim != self.ndim or any(n > room for axis, (n, room) in sizes if axis != at):
            raise ShapeError(f"{name}: an index of {index.shape} does not fit {self.shape}")
        if index.dtype.kind not in "iu":
            raise pw.DTypeError(f"{name}: the index is {index.dtype}; convert it with .long()")
        places = pw.indices(index.shape, sparse=True)
        return (*places[:at], index, *places[at + 1 :])

    def gather(self, dim: int, index: Tensor) -> Any:
        """For each element of `index`, the one that it names along a dimension."""
        return self[self._key("gather", dim, index)]

    def scatter(self, dim: int, index: Tensor, src: Any = None, *, value: Any = None) -> Any:
        """A copy with `src` at the places that `gather` would read."""
        result = self.copy()
        result[self._key("scatter", dim, index)] = _cut(value if src is None else src, index)
        return result

    def scatter_add(self, dim: int, index: Tensor, src: Tensor) -> Any:
        """A copy with `src` added at the places that `gather` would read."""
        result = self.copy()
        pw.add.at(result, self._key("scatter_add", dim, index), _cut(src, index))
        return result

    def masked_fill(self, mask: Tensor, value: Any) -> Any:
        """A copy with `value` where the mask holds."""
        if mask.dtype is not pw.bool:
            raise pw.DTypeError(f"masked_fill: the mask is {mask.dtype}; convert it with .bool()")
        return pw.where(mask, value, self).astype(self.dtype, copy=False)

    def nonzero(self, *, as_tuple: bool = False) -> Any:
        """The coordinates of the nonzero elements: one to a row, or a tensor a dimension."""
        rows: Any = pw.argwhere(self).astype(pw.int64)
        return rows.unbind(1) if as_tuple else rows


def _cut(src: Any, index: Tensor) -> Any:
    return src[tuple(map(slice, index.shape))] if isinstance(src, Tensor) and src.ndim else src


def _items(key: Any) -> tuple[Any, ...]:
    if is_plain(key):
        return key if type(key) is tuple else (key,)
    is_short = isinstance(key, list) and len(key) < _SHORT_LIST
    if is_short and any(isinstance(item, (Tensor, np.ndarray, Sequence, *_SPANS)) for item in key):
        raise IndexError(
            "PyTorch and NumPy differ on this list as an index; use x[tuple(items)] for one item "
            "a dimension, or x[torch.tensor(items)] for the first dimension"
        )
    return tuple(map(_item, key if isinstance(key, tuple) else (key,)))


def _item(item: Any) -> Any:
    """A basic index, or else a tensor or an array. Bytes are a mask."""
    if is_plain((item,)):
        return item
    if hasattr(item, "__index__") and not isinstance(item, (bool, np.ndarray, Tensor)):
        return int(item)
    found = item if isinstance(item, Tensor) else as_indices(item)
    if not isinstance(found, (Tensor, np.ndarray)):
        found = wrap(found)
    if found.dtype == np.uint8:
        return found != 0
    if 0 in found.shape and isinstance(item, Sequence):
        return found.astype(np.int32)
    if _is_position(found):
        value = known(node_of(found)) if isinstance(found, Tensor) else found
        return found if value is None else int(value)
    return found


def _is_position(item: Any) -> bool:
    if isinstance(item, (Tensor, np.ndarray)):
        return not item.ndim and item.dtype.kind in "iu"
    return not isinstance(item, _SPANS)
