"""`numpy.lib.stride_tricks`, on the device."""

import typing as _typing

import numpy as _np

import pyweb_tensor.lib.stride_tricks as _ours
from pyweb_tensor._src.graph.errors import ShapeError as _ShapeError
from pyweb_tensor._src.graph.shapes import as_ints as _as_ints, as_shape as _as_shape
from pyweb_tensor._src.graph.view import View as _View, dense as _dense
from pyweb_tensor._src.tensor.handle import base_of as _base_of, layout_of as _layout_of
from pyweb_tensor._src.tensor.tensor import Tensor as _Tensor
from pyweb_tensor._src.tensor.virtual_views import read_only as _read_only
from pyweb_tensor.numpy._arrays import spelled as _spelled
from pyweb_tensor.numpy._names import mirror as _mirror

if _typing.TYPE_CHECKING:
    from numpy.lib.stride_tricks import *  # noqa: F403


def _as_strided(
    x: _typing.Any,
    shape: _typing.Any = None,
    strides: _typing.Any = None,
    subok: bool = False,
    writeable: bool = True,
) -> _typing.Any:
    """A view with any strides, in bytes. Of an array on a device, it is read-only."""
    if not isinstance(x, _Tensor):
        return _np.lib.stride_tricks.as_strided(x, shape, strides, subok, writeable)
    x = x if _layout_of(x).is_dense else x.copy()  # `x.strides` describes that.
    sizes = x.shape if shape is None else _as_shape("as_strided", shape)
    if strides is None:
        strides = [step * x.itemsize for step in _dense(sizes).strides]
    steps = _as_ints("as_strided", strides)
    if len(steps) == len(sizes):  # An axis of one element takes no step.
        steps = tuple(step * (size > 1) for step, size in zip(steps, sizes, strict=True))
    view = _View(sizes, tuple(step // x.itemsize for step in steps), _layout_of(x).offset)
    is_aligned = len(steps) == len(sizes) and not any(step % x.itemsize for step in steps)
    if not is_aligned or not (
        0 in sizes or 0 <= view.span()[0] <= view.span()[1] < _base_of(x)._node.size
    ):
        raise _ShapeError(
            f"as_strided: shape {sizes} with strides {steps} does not fall on the elements of an "
            f"array of {x.dtype} and shape {x.shape}; take the strides from its .strides"
        )
    return _read_only(x, view)


_mirror(globals(), _ours, {"as_strided": lambda: _spelled(_as_strided)})
