"""Basic indexing: ints, slices, `None` and `...`, all of which strides can express."""

from numbers import Integral
from typing import Any

from pyweb_tensor._src.graph.modes import is_recording, open_recordings
from pyweb_tensor._src.graph.symbolic import SymbolicScalar, derive, specialized
from pyweb_tensor._src.graph.view import View, view_from

_PLAIN = frozenset((int, SymbolicScalar, slice, type(None), type(...)))


def is_plain(key: Any) -> bool:
    """Whether `apply_index` can take the key as it is."""
    if type(key) is not tuple:
        return type(key) in _PLAIN
    for item in key:  # noqa: SIM110  # In Pyodide, this is quicker than `all` or `map`.
        if type(item) not in _PLAIN:
            return False
    return True


def apply_index(view: View, key: Any) -> tuple[View, bool]:
    """The part of `view` that `key` selects, and whether NumPy would give a scalar for it."""
    items = key if isinstance(key, tuple) else (key,)
    sizes, steps, offset = view
    rank = len(sizes)
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    axis, has_ellipsis = 0, False
    for item in items:
        if item is None:
            shape, strides = (*shape, 1), (*strides, 0)
        elif item is ...:
            end = axis + rank - _consumed(items, view)
            shape, strides = shape + sizes[axis:end], strides + steps[axis:end]
            axis, has_ellipsis = end, True
        else:
            if axis == rank:
                _consumed(items, view)
            size, stride = sizes[axis], steps[axis]
            if type(item) is slice:
                if open_recordings and is_recording():
                    bounds = item.start, item.stop, item.step, size
                    start = derive(_start, *bounds)
                    length, step = specialized(_length_and_step, *bounds)
                else:
                    start, stop, step = item.indices(size)
                    is_run = step == 1 and start <= stop
                    length = stop - start if is_run else len(range(start, stop, step))
                shape += (length,)
                strides += (stride * step,)
                offset += stride * start
            elif type(item) is int and 0 <= item < size:
                offset += stride * item
            else:
                offset += stride * _position(item, axis, view)
            axis += 1
    if axis < rank:
        shape, strides = shape + sizes[axis:], strides + steps[axis:]
    return view_from((shape, strides, offset)), not (shape or has_ellipsis)


def _consumed(items: tuple[Any, ...], view: View) -> int:
    """How many axes the items pick from. It raises if they do not fit the view."""
    ellipses = consumed = 0
    for item in items:
        if item is ...:
            ellipses += 1
        elif item is not None:
            consumed += 1
    if ellipses > 1:
        raise IndexError("an index can have only one ellipsis (...)")
    if consumed > len(view.shape):
        raise IndexError(f"too many indices: {consumed} for a tensor of shape {view.shape}")
    return consumed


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
