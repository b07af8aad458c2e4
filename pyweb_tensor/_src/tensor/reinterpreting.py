"""Views of a tensor's bytes as another dtype, which are computed on the device."""

from typing import Any

import numpy as np

from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.errors import NotForDevice, ShapeError
from pyweb_tensor._src.graph.functions import reductions, views
from pyweb_tensor._src.graph.functions.creation import iota, stored
from pyweb_tensor._src.graph.functions.elementwise import bitcast
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.graph.node import Node, binary, cast, imag, real, refuse_tracked
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.movement import BUFFER
from pyweb_tensor._src.graph.storage import host_view
from pyweb_tensor._src.graph.view import View, dense
from pyweb_tensor._src.tensor.handle import Handle, VirtualOwner, base_of, layout_of, node_of

_UNSIGNED = {dtype.itemsize: dtype for dtype in dtypes.UNSIGNED}


class Reinterpreted(VirtualOwner):
    """A base whose elements are the bytes of a view of its owner, in a row."""

    __slots__ = ("_dtype", "_on_host", "_seen")

    def __init__(self, owner: Handle, seen: View, dtype: DType) -> None:
        super().__init__(owner)
        self._seen, self._dtype = seen, dtype
        self._on_host: tuple[int, Node] | None = None  # The owner's serial, and the node for that.

    @property
    def _node(self) -> Node:  # type: ignore[override]
        whole = views.untracked(node_of(self.owner))
        if self._on_host and self._on_host[0] == whole.serial:
            return self._on_host[1]
        is_on_host = whole.op is BUFFER and whole.value.host is not None and not is_recording()
        if is_on_host and self._seen.is_dense and self._dtype is not dtypes.bool_:
            same = host_view(whole, self._seen).reshape(-1).view(self._dtype._stored)
            self._on_host = whole.serial, stored(same, whole.device, self._dtype)
            return self._on_host[1]
        return _converted(views.flattened(views.view_of(whole, self._seen)), self._dtype)

    def written(self, view: View, values: Node) -> Node:
        whole = node_of(self.owner)
        new = _converted(views.update(self._node, view, values), whole.dtype)
        return views.update(whole, self._seen, views.reshape(new, self._seen.shape))


def view(x: Any, dtype: Any, kind: Any) -> Any:
    """`x.view(dtype, kind)`, where the first argument may be either."""
    if isinstance(dtype, type) and issubclass(dtype, (np.ndarray, Handle)):
        dtype, kind = None, dtype
    if kind is not None and not issubclass(kind, Handle):
        return np.asarray(x).view(type=kind) if dtype is None else np.asarray(x).view(dtype, kind)
    try:
        target = dtypes.optional_dtype(dtype) or node_of(x).dtype
    except NotForDevice:
        return np.asarray(x).view(dtype)
    return _reinterpreted(x, target)


def _reinterpreted(x: Any, dtype: DType) -> Any:
    """If the item size changes, so does the length of the last axis."""
    value, view = node_of(x), layout_of(x)
    if dtype is value.dtype:
        return x._viewed(view)
    refuse_tracked("view, with another dtype,", value)
    shape, old, new = view.shape, value.dtype.itemsize, dtype.itemsize
    if old != new:
        if not shape or (shape[-1] > 1 and view.strides[-1] != 1) or shape[-1] * old % new:
            raise ShapeError(
                f"view: the last axis of {value.dtype} of shape {shape} has to be contiguous, and "
                f"to hold a whole number of {dtype}; use .copy() or .astype()"
            )
        shape = (*shape[:-1], shape[-1] * old // new)
    result = x._viewed(dense(shape))
    result._base = Reinterpreted(base_of(x), View(*view), dtype)
    return result


def _converted(x: Node, dtype: DType) -> Node:
    """The vector of `dtype` with the same bytes as the vector `x`."""
    if x.dtype is dtype:
        return x
    if x.dtype.kind == "c":
        parts = [views.reshape(part(x), (x.size, 1)) for part in (real, imag)]
        return _converted(views.flattened(views.concatenate("view", parts, 1)), dtype)
    if dtype.kind == "c":
        pairs = _converted(x, dtypes.real_dtype(dtype))
        first, second = (views.view_of(pairs, View((pairs.size // 2,), (2,), at)) for at in (0, 1))
        return binary(ops.COMPLEX, first, second)
    bits = _regrouped(_with_same_bits(x, _UNSIGNED[x.dtype.itemsize]), _UNSIGNED[dtype.itemsize])
    return _with_same_bits(bits, dtype)


def _with_same_bits(x: Node, dtype: DType) -> Node:
    return bitcast(x, dtype) if "f" in (x.dtype.kind, dtype.kind) else cast(x, dtype)


def _regrouped(x: Node, dtype: DType) -> Node:
    """Unsigned integers, split or joined with the lowest byte first."""
    if x.dtype is dtype:
        return x
    narrow, wide = sorted((x.dtype, dtype), key=lambda each: each.itemsize)
    count = wide.itemsize // narrow.itemsize
    shifts = cast(iota((count,)) * (8 * narrow.itemsize), wide)
    if dtype is narrow:
        pieces = binary(ops.RIGHT_SHIFT, views.reshape(x, (x.size, 1)), shifts)
        return views.flattened(cast(pieces, dtype))
    pieces = binary(ops.LEFT_SHIFT, views.reshape(cast(x, wide), (x.size // count, count)), shifts)
    return reductions.sum_(pieces, (1,), False, wide)
