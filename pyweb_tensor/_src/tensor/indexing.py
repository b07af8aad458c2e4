"""Basic indexing: ints, slices, `None` and `...`, all of which strides can express."""

from numbers import Integral
from typing import Any

from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.graph.symbolic import SymbolicScalar, derive, specialized
from pyweb_tensor._src.graph.view import View

_PLAIN = frozenset((int, SymbolicScalar, slice, type(None), type(...)))


def is_plain(key: Any) -> bool:
    """Whether `apply_index` can take the key as it is."""
    return _PLAIN.issuperset(map(type, key)) if type(key) is tuple else type(key) in _PLAIN


def apply_index(view: View, key: Any) -> tuple[View, bool]:
    """The part of `view` that `key` selects, and whether NumPy would give a scalar for it."""
    items = key if isinstance(key, tuple) else (key,)
    ellipses = consumed = 0
    for item in items:
        if item is ...:
            ellipses += 1
        elif item is not None:
            consumed += 1
    rank = len(view.shape)
    if ellipses > 1:
        raise IndexError("an index can have only one ellipsis (...)")
    if consumed > rank:
        raise IndexError(f"too many indices: {consumed} for a tensor of shape {view.shape}")

    shape: list[int] = []
    strides: list[int] = []
    offset, axis = view.offset, 0
    for item in items:
        if item is None:
            shape.append(1)
            strides.append(0)
        elif item is ...:
            shape += view.shape[axis : axis + rank - consumed]
            strides += view.strides[axis : axis + rank - consumed]
            axis += rank - consumed
        elif isinstance(item, slice):
            bounds = item.start, item.stop, item.step, view.shape[axis]
            if is_recording():
                start, (length, step) = (
                    derive(_start, *bounds),
                    specialized(_length_and_step, *bounds),
                )
            else:
                picked = range(*item.indices(bounds[-1]))
                start, length, step = picked.start, len(picked), picked.step
            shape.append(length)
            strides.append(view.strides[axis] * step)
            offset += view.strides[axis] * start
            axis += 1
        else:
            offset += view.strides[axis] * _position(item, axis, view)
            axis += 1
    result = View((*shape, *view.shape[axis:]), (*strides, *view.strides[axis:]), offset)
    return result, not result.shape and not ellipses


def _start(start: Any, stop: Any, step: Any, size: int) -> int:
    return slice(start, stop, step).indices(size)[0]


def _length_and_step(start: Any, stop: Any, step: Any, size: int) -> tuple[int, int]:
    picked = range(size)[start:stop:step]
    return len(picked), picked.step


def _position(position: int, axis: int, view: View) -> int:
    size = view.shape[axis]
    if not isinstance(position, int):  # Then it is symbolic.
        if not isinstance(position, Integral):
            raise IndexError(f"cannot index with the float {position!r}; use an int")
        position = derive(int, position)
    if not -size <= position < size:
        raise IndexError(f"index {position} is out of range for axis {axis} of shape {view.shape}")
    return position % size
