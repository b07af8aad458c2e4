"""The parts of `ndarray` that describe or change how a tensor's elements are laid out."""

import dis
import gc
import weakref
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import GradientError, JitError, outside_frame
from pyweb_tensor._src.graph.functions import views
from pyweb_tensor._src.graph.modes import refuse_in_jit
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.shapes import Shape, resolve_reshape
from pyweb_tensor._src.graph.view import View
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.tensor.handle import (
    Handle,
    ReadOnly,
    is_writable,
    layout_of,
    locked,
    node_of,
    owner_of,
    to_node,
)


class Flat:
    """The elements in row-major order. Reads are copies, and writes change the tensor."""

    def __init__(self, base: Any) -> None:
        self.base = base
        self.index = 0  # Of the element that `next` gives.

    def __len__(self) -> int:
        return prod(self.base.shape)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if self.index >= len(self):
            raise StopIteration
        element = self.base[self.coords]
        self.index += 1
        return element

    @property
    def coords(self) -> Shape:
        """The position of the element that `next` gives."""
        return tuple(map(int, np.unravel_index(self.index, self.base.shape)))

    def copy(self) -> Any:
        """The elements as a new vector."""
        return self.base.flatten()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.base.ravel(), dtype, copy=copy)

    def __eq__(self, other: Any) -> Any:
        return self.base.ravel() == other

    def __ne__(self, other: Any) -> Any:
        return self.base.ravel() != other

    def __lt__(self, other: Any) -> Any:
        return self.base.ravel() < other

    def __le__(self, other: Any) -> Any:
        return self.base.ravel() <= other

    def __gt__(self, other: Any) -> Any:
        return self.base.ravel() > other

    def __ge__(self, other: Any) -> Any:
        return self.base.ravel() >= other

    def __getitem__(self, key: Any) -> Any:
        # NumPy takes `True` for the first element here, not for a mask.
        return self.base.ravel()[0 if key is True else key].copy()

    def __setitem__(self, key: Any, values: Any) -> None:
        elements, key = self.base.ravel(), 0 if key is True else key
        if np.ndim(values):  # As in NumPy, they are repeated or cut to fit.
            given: Any = elements._wrap(to_node(values, node_of(elements).dtype)).ravel()
            shape = elements[key].shape
            if not given.size:
                return
            if given.size != prod(shape):
                given = given[np.arange(prod(shape)) % given.size]
            values = given.reshape(shape)
        elements[key] = values
        if not layout_of(self.base).is_dense:
            self.base[...] = elements.reshape(self.base.shape)


class _Switched(ReadOnly):
    """The base of a view whose `writeable` was turned off, and so can be turned on again."""

    __slots__ = ()


class Flags:
    """NumPy's `flags`, as attributes or by NumPy's keys. Only `writeable` can be set."""

    __slots__ = ("_flags", "_tensor")

    _SHORT = ("c_contiguous", "f_contiguous", "owndata", "writeable", "aligned")

    def __init__(self, x: Handle) -> None:
        view = layout_of(x)
        is_empty = 0 in view.shape
        by_row = is_empty or view.is_dense
        by_column = is_empty or View(view.shape[::-1], view.strides[::-1]).is_dense
        self._tensor = x
        self._flags = {
            "c_contiguous": by_row,
            "f_contiguous": by_column,
            "owndata": x._base is None,
            "writeable": is_writable(x),
            "aligned": True,
            "writebackifcopy": False,
            "contiguous": by_row,
            "fortran": by_column,
            "forc": by_row or by_column,
            "fnc": by_column and not by_row,
            "behaved": is_writable(x),
            "carray": by_row and is_writable(x),
            "farray": by_column and not by_row and is_writable(x),
        }

    @property
    def writeable(self) -> bool:
        """Whether the tensor takes writes. That of an owner holds for all its views."""
        return is_writable(self._tensor)

    @writeable.setter
    def writeable(self, value: bool) -> None:
        x, base = self._tensor, self._tensor._base
        if value:
            if base is None:
                locked.discard(id(x))
            elif not is_writable(x):
                if not (isinstance(base, _Switched) and is_writable(base.owner)):
                    raise ValueError("flags: this is a view of read-only elements; use a .copy()")
                x._base = base.owner
        elif base is None:
            locked.add(id(x))
            weakref.finalize(x, locked.discard, id(x))
        elif is_writable(x):
            x._base = _Switched(base)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Flags) and self._flags == other._flags

    def __setitem__(self, key: str, value: bool) -> None:
        if key not in ("W", "WRITEABLE"):
            raise KeyError(f"flags: only 'WRITEABLE' can be set, not {key!r}")
        self.writeable = value

    def __getattr__(self, name: str) -> bool:
        if name.startswith("_") or name not in self._flags:
            raise AttributeError(f"flags: there is no flag {name!r}")
        return self._flags[name]

    def __getitem__(self, key: str) -> bool:
        return self._flags[{name[0]: name for name in self._SHORT}.get(key.lower(), key.lower())]

    def __repr__(self) -> str:
        return "".join(f"  {name.upper()} : {self._flags[name]}\n" for name in self._SHORT)


def set_shape(x: Handle, shape: Any) -> None:
    view = layout_of(x)
    new = resolve_reshape(view.shape, shape)
    if x._base is None:
        if new != view.shape:  # Views count elements in row-major order, so they stay right.
            _replace("shape", x, views.copy(views.reshape(node_of(x), new)))
    elif reshaped := view.reshape(new):
        x._view = type(view)(*reshaped)
    else:
        raise AttributeError(
            f"shape: this view of shape {view.shape} cannot become {new} without a copy; "
            "use .reshape()"
        )


def resize(x: Handle, shape: Shape) -> None:
    old, new = prod(layout_of(x).shape), prod(shape)
    if old == new:
        return set_shape(x, shape)
    if x._base is not None or (new < old and _has_views(x)):
        raise ValueError("resize: this tensor is a view, or has views; use pw.resize")
    elements = views.view_of(node_of(x), View((min(old, new),), (1,)))
    padded = views.pad_with_zeros(elements, [(0, max(new - old, 0))])
    return _replace("resize", x, views.copy(views.reshape(padded, shape)))


def _has_views(x: Handle) -> bool:
    return any(isinstance(holder, Handle) for holder in gc.get_referrers(x))


def _replace(name: str, x: Any, value: Node) -> None:
    if x.requires_grad:
        raise GradientError(f"{name}: cannot reshape a tracked tensor in place; use .reshape()")
    if id(owner_of(x)) != id(x):
        refuse_in_jit(f"it sets the {name} of an older tensor; use .reshape()")
    if id(owner_of(x)) != id(x):
        raise JitError(f"{name}: a transform cannot change a tensor from outside; use .reshape()")
    if id(x) in backlog.pinned:
        raise ValueError(f"{name}: this tensor shares a GPU buffer; use .reshape()")
    x._is_array, x._node = True, value


def is_foreign_shuffle() -> bool:
    """Whether the caller is NumPy's `shuffle`, whose swap of two rows would lose one of them.

    It takes a tensor for a list, whose items are no views. Being compiled, it has no frame: its
    caller is found in the middle of a call, where Python's own `x[i] = x[j]` would be in a store.
    """
    frame = outside_frame()
    code = frame.f_code
    return "shuffle" in code.co_names and "CALL" in dis.opname[code.co_code[frame.f_lasti]]


def refuse_foreign_shuffle() -> None:
    if is_foreign_shuffle():
        raise TypeError(
            "NumPy's shuffle cannot swap the rows of a tensor; "
            "use pw.random.shuffle(t), or pass np.asarray(t)"
        )
