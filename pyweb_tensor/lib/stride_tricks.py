"""Views whose elements overlap."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided as as_strided  # NumPy's array, with shared writes.

from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.shapes import as_axis, as_ints, as_shape
from pyweb_tensor._src.graph.view import View
from pyweb_tensor._src.tensor.handle import layout_of
from pyweb_tensor._src.tensor.publishing import published
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor
from pyweb_tensor._src.tensor.typing import ArrayLike, Axes, ShapeLike
from pyweb_tensor._src.tensor.virtual_views import read_only

__all__ = ["sliding_window_view"]


@published
def sliding_window_view(
    x: ArrayLike, window_shape: ShapeLike, axis: Axes = None, *, writeable: bool = False
) -> Tensor:
    """A read-only view of every window along the given axes, or all. The window's axes are last.

    With `writeable`, it is a NumPy array that shares the tensor's elements.
    """
    name = "sliding_window_view"
    if writeable:
        windows: Any = np.lib.stride_tricks.sliding_window_view
        return windows(np.asarray(x), window_shape, axis, writeable=True)  # type: ignore[no-any-return]
    x, window = as_tensor(x), as_shape(name, window_shape)
    axes = (
        range(x.ndim) if axis is None else [as_axis(name, n, x.shape) for n in as_ints(name, axis)]
    )
    if len(axes) != len(window):
        raise ShapeError(f"{name}: cannot pair window {window} with axes {tuple(axes)}")
    _, strides, offset = layout_of(x)
    counts = list(x.shape)
    for at, size in zip(axes, window, strict=True):
        if size > counts[at]:
            raise ShapeError(f"{name}: window {window} does not fit in shape {x.shape}")
        counts[at] -= size - 1
    return read_only(x, View((*counts, *window), (*strides, *(strides[at] for at in axes)), offset))
