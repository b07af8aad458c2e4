"""Methods that give a tensor another shape or dtype."""

from typing import Any, Self

from pyweb_tensor.core.dtypes import as_dtype
from pyweb_tensor.core.errors import ShapeError
from pyweb_tensor.core.namespace import namespace
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.shapes import as_axes, resolve_reshape
from pyweb_tensor.core.view import View, dense
from pyweb_tensor.graph import views
from pyweb_tensor.graph.elementwise import cast
from pyweb_tensor.handle.base import layout_of, node_of
from pyweb_tensor.handle.chaining import Chaining


class Reshaping(Chaining):
    __slots__ = ()

    def _call(self, name: str, *args: Any, **options: Any) -> Self:
        result: Self = getattr(namespace(), name)(self, *args, **options)
        return result

    @property
    def T(self) -> Self:
        """A view with the axes reversed."""
        shape, strides, offset = layout_of(self)
        return self._viewed(View(shape[::-1], strides[::-1], offset))

    @property
    def mT(self) -> Self:
        """A view with the last two axes swapped."""
        if self.ndim < 2:
            raise ShapeError(f"mT: needs at least two axes, but the shape is {self.shape}")
        return self.transpose(*range(self.ndim - 2), -1, -2)

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Self:
        """The same elements in a new shape, where one size may be -1. A view, if strides allow."""
        new = resolve_reshape(self.shape, shape[0] if len(shape) == 1 else shape)
        if order != "C" or copy is not None:
            return self._call("reshape", new, order, copy=copy)
        view = layout_of(self).reshape(new)
        return self._viewed(view) if view else self.copy()._viewed(dense(new))

    def transpose(self, *axes: Any) -> Self:
        """A view with the axes in the given order, or reversed."""
        wanted = axes[0] if len(axes) == 1 else axes or None
        order = as_axes("transpose", wanted, self.shape)
        if len(order) != self.ndim:
            raise ShapeError(
                f"transpose: axes {wanted} do not list every axis of shape {self.shape}"
            )
        return self._viewed(layout_of(self).permute(order[::-1] if wanted is None else order))

    def ravel(self, order: str = "C") -> Self:
        """The elements along one axis: a view if they are consecutive, or else a copy."""
        if order != "C":
            return self._call("ravel", order)
        return self.reshape(-1) if layout_of(self).is_dense else self.flatten()

    def flatten(self, order: str = "C") -> Self:
        """A copy of the elements along one axis."""
        if order != "C":
            return self.ravel(order).copy()
        return self._wrap(views.copy(views.reshape(node_of(self), (self.size,))))

    def copy(self, order: str = "C") -> Self:
        """A tensor with the same values, which later writes to either do not reach."""
        if order != "C":
            return self._call("copy", order)
        return self._like(views.copy(node_of(self)))

    def astype(self, dtype: Any, *, copy: bool = True) -> Self:
        """The values in another dtype. With `copy=False`, the tensor itself if it matches."""
        target = as_dtype(dtype)
        if target is self.dtype:
            return self.copy() if copy else self
        return self._like(cast(node_of(self), target))

    def _like(self, value: Node) -> Self:
        """A new owner. As in NumPy, that of a 0-d array is one too, and no scalar."""
        tensor = self._wrap(value)
        if not (value.shape or self._is_scalar):
            tensor._is_array = True
        return tensor
