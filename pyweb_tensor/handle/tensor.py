"""The class that users hold."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from pyweb_tensor.backends.base import Backend
from pyweb_tensor.backends.steps import run_blocking
from pyweb_tensor.core.dtypes import optional_dtype
from pyweb_tensor.core.modes import modes
from pyweb_tensor.core.node import Node
from pyweb_tensor.engine.backlog import backlog
from pyweb_tensor.engine.devices import devices
from pyweb_tensor.engine.reading import read_stored
from pyweb_tensor.graph import reductions, views
from pyweb_tensor.graph.creation import stored
from pyweb_tensor.handle.base import (
    base_of,
    layout_of,
    node,
    node_of,
    owned,
    owner_of,
    to_node,
)
from pyweb_tensor.handle.device import Device, backend_for
from pyweb_tensor.handle.interop import Interop

Axes: TypeAlias = int | Sequence[int] | None


class Tensor(Interop):
    """An n-dimensional array on a device, with NumPy's meanings. Make one with `pw.tensor`.

    Ops are lazy: they check their arguments at once, and run, fused, when a result is read.
    The reductions also take `where` and `initial`, as the functions do.
    """

    __slots__ = ("__weakref__",)

    # Set by a subclass whose methods do not have NumPy's meanings, to the class of its results.
    _dialect: ClassVar[Any] = None

    def __init__(self, data: Any, dtype: Any = None) -> None:
        self._base = None
        self._node = owned(to_node(data, optional_dtype(dtype), devices.default))
        self._is_array = True
        if modes.recording:
            modes.recording.note_made(self)
        if self._node.depth > backlog.max_depth:
            backlog.settle(self._node)

    def _result(self, name: str, result: Node, out: Self | None) -> Self:
        if out is None:
            return self._wrap(result)
        if not isinstance(out, Tensor):
            raise TypeError(f"{name}: out has to be a Tensor, got {out!r}")
        return out._receive(name, result)

    def __contains__(self, value: Any) -> bool:
        found = self.__eq__(value)
        return found is not NotImplemented and bool(found.any())

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        if not (self.requires_grad and self.is_leaf):
            return self.copy()
        twin = self.detach().copy().requires_grad_()
        twin.grad = None if self.grad is None else self.grad.copy()
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        state = (None, {"requires_grad": True}) if self.requires_grad else None
        return type(self), (self.numpy(), self.dtype), state

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        from pyweb_tensor.handle import ufuncs  # Late, to keep the import quick.

        return ufuncs.dispatch(ufunc, method, inputs, options)

    def to_device(self, device: Device | str, /, *, stream: None = None) -> Self:
        """The tensor itself if it is on `device`, or else a copy there, made by a blocking read."""
        if stream is not None:
            raise ValueError(f"to_device: devices have no streams, got {stream!r}")
        backend = backend_for(device)
        if backend is (owner_of(self)._node.device or devices.default):
            return self
        return self._wrap(_moved(node_of(self), backend))

    def gpu_buffer(self) -> Any:
        """The `GPUBuffer` that holds the elements from now on, in row-major order.

        Every later in-place write is submitted to it at once. It is never destroyed or reused.
        """
        from pyweb_tensor.handle.pinning import export  # Late, to keep the import quick.

        return export(self)

    def sum(
        self,
        axis: Axes = None,
        dtype: Any = None,
        out: Self | None = None,
        keepdims: bool = False,
        **rare: Any,
    ) -> Self:
        """The sum over the given axes, or all. bool sums as int32, and uint8 as uint32."""
        if rare:
            return self._call("sum", axis, dtype, out, keepdims, **rare)
        return self._result(
            "sum", reductions.sum_(node_of(self), axis, keepdims, optional_dtype(dtype)), out
        )

    def prod(
        self,
        axis: Axes = None,
        dtype: Any = None,
        out: Self | None = None,
        keepdims: bool = False,
        **rare: Any,
    ) -> Self:
        """The product over the given axes, or all."""
        if rare:
            return self._call("prod", axis, dtype, out, keepdims, **rare)
        return self._result(
            "prod", reductions.prod_(node_of(self), axis, keepdims, optional_dtype(dtype)), out
        )

    def mean(
        self,
        axis: Axes = None,
        dtype: Any = None,
        out: Self | None = None,
        keepdims: bool = False,
        **rare: Any,
    ) -> Self:
        """The mean over the given axes, or all."""
        if rare:
            return self._call("mean", axis, dtype, out, keepdims, **rare)
        return self._result(
            "mean", reductions.mean(node_of(self), axis, keepdims, optional_dtype(dtype)), out
        )

    def max(
        self, axis: Axes = None, out: Self | None = None, keepdims: bool = False, **rare: Any
    ) -> Self:
        """The largest value over the given axes, or all; NaN if any is."""
        if rare:
            return self._call("max", axis, out, keepdims, **rare)
        return self._result("max", reductions.max_(node_of(self), axis, keepdims), out)

    def min(
        self, axis: Axes = None, out: Self | None = None, keepdims: bool = False, **rare: Any
    ) -> Self:
        """The smallest value over the given axes, or all; NaN if any is."""
        if rare:
            return self._call("min", axis, out, keepdims, **rare)
        return self._result("min", reductions.min_(node_of(self), axis, keepdims), out)

    def all(
        self, axis: Axes = None, out: Self | None = None, keepdims: bool = False, **rare: Any
    ) -> Self:
        """Whether every value is nonzero over the given axes, or all."""
        if rare:
            return self._call("all", axis, out, keepdims, **rare)
        return self._result("all", reductions.all_(node_of(self), axis, keepdims), out)

    def any(
        self, axis: Axes = None, out: Self | None = None, keepdims: bool = False, **rare: Any
    ) -> Self:
        """Whether some value is nonzero over the given axes, or all."""
        if rare:
            return self._call("any", axis, out, keepdims, **rare)
        return self._result("any", reductions.any_(node_of(self), axis, keepdims), out)

    def argmax(
        self, axis: int | None = None, out: Self | None = None, keepdims: bool = False
    ) -> Self:
        """The first position of the largest value, or of a NaN."""
        return self._result("argmax", reductions.argmax(node_of(self), axis, keepdims), out)

    def argmin(
        self, axis: int | None = None, out: Self | None = None, keepdims: bool = False
    ) -> Self:
        """The first position of the smallest value, or of a NaN."""
        return self._result("argmin", reductions.argmin(node_of(self), axis, keepdims), out)


wrap = Tensor._wrap


def _moved(x: Node, backend: Backend | None) -> Node:
    result = stored(run_blocking(read_stored(x)), backend, x.dtype)
    if x.tape is None or not modes.tracks_gradients:
        return result
    from pyweb_tensor.autograd.tape import link_to, with_entry  # Late, to keep the import quick.

    return with_entry(result, ((link_to(x), (_moved, x.device or devices.default)),))


def as_tensor(x: Any) -> Tensor:
    """A tensor with NumPy's meanings: `x` itself, a view of all of it, or a new one."""
    if not isinstance(x, Tensor):
        return wrap(node(x))
    if x._dialect is None:
        return x
    plain = object.__new__(Tensor)
    plain._base, plain._view = base_of(x), layout_of(x)
    return plain


def as_any_tensor(x: Any) -> Tensor:
    """As `as_tensor`, but in its own class, whose methods may not have NumPy's meanings."""
    return x if isinstance(x, Tensor) else wrap(node(x))


def deliver(name: str, result: Node, out: Any) -> Tensor:
    """A function's result: in `out` under NumPy's rules, or else in a new tensor."""
    if out is None:
        return wrap(views.copy(result))
    if not isinstance(out, Tensor):
        raise TypeError(f"{name}: out has to be a Tensor, got a {type(out).__name__}")
    return out._receive(name, result)


def lasting(tensor: Tensor) -> Tensor:
    """A new tensor of constants, such as an optimizer's state, that a jitted call may keep."""
    if modes.recording:
        modes.recording.adopt(tensor)
    return tensor


def new_array(value: Node) -> Tensor:
    """An owner that in-place operators change even when it is 0-d."""
    tensor = wrap(value)
    tensor._is_array = True
    return tensor
