"""Reading and writing with square brackets."""

from collections.abc import Iterator
from typing import Any, Self

from pyweb_tensor.core.modes import modes
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.view import Detached, View
from pyweb_tensor.graph.elementwise import cast
from pyweb_tensor.handle.base import (
    Handle,
    base_of,
    is_detached,
    layout_of,
    node_of,
    seen_through,
    tape_of,
    to_node,
    write,
)
from pyweb_tensor.handle.indexing import apply_index, is_plain
from pyweb_tensor.handle.operators import Operators


class Subscripts(Operators):
    __slots__ = ()

    def _viewed(self, view: View) -> Self:
        tensor = object.__new__(type(self))
        tensor._base = base_of(self)
        is_cut = is_detached(self) or (tape_of(self) and not modes.tracks_gradients)
        tensor._view = Detached(*view) if is_cut else view
        return tensor

    def __getitem__(self, key: Any) -> Self:
        if not is_plain(key):
            from pyweb_tensor.handle import selections  # Late, to keep the package's import quick.

            key = selections.parse(key, self.ndim, is_write=False)
            if any(map(selections.is_array, key)):
                return self._wrap(selections.read(self, key))
        view, is_scalar = apply_index(layout_of(self), key)
        if is_scalar:  # A snapshot, so that `a[0], a[1] = a[1], a[0]` swaps.
            return self._wrap(seen_through(self, view))
        return self._viewed(view)

    def __setitem__(self, key: Any, value: Any) -> None:
        if not is_plain(key):
            from pyweb_tensor.handle import selections

            key = selections.parse(key, self.ndim, is_write=True)
            if any(map(selections.is_array, key)):
                selections.assign(self, key, self._assigned(value))
                return
        view, _ = apply_index(layout_of(self), key)
        # `t[key] += x` has already written through the view that it now assigns.
        is_same = isinstance(value, Handle) and value._base is base_of(self) and value._view == view
        if not is_same or (is_detached(value) and modes.tracks_gradients and not is_detached(self)):
            write(self, view, self._assigned(value))

    def _assigned(self, value: Any) -> Node:
        if isinstance(value, Handle):
            return node_of(value)
        if isinstance(value, (int, float, complex)):
            return cast(value, self.dtype)
        return to_node(value, self.dtype)

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))
