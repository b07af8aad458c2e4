"""What a tensor is, apart from its ops: its shape, dtype, device and layout."""

# mypy: disable-error-code="override, assignment"

from collections.abc import Coroutine
from math import prod
from typing import Any, Self
from weakref import WeakValueDictionary, ref

from pyweb_tensor._src.backends.meta import META
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.dtypes import Array, DType, as_dtype
from pyweb_tensor._src.graph.functions.views import copy, untracked
from pyweb_tensor._src.graph.modes import is_recording, open_recordings
from pyweb_tensor._src.graph.node import Node, cast, constant, regardless_of, strong
from pyweb_tensor._src.graph.shapes import as_axis
from pyweb_tensor._src.graph.view import Detached
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.tensor.device import Device
from pyweb_tensor._src.tensor.handle import base_of, layout_of, node_of, owner_of, root_of
from pyweb_tensor._src.tensor.tensor import Tensor as PlainTensor
from pyweb_tensor.torch import _devices, _dtypes
from pyweb_tensor.torch._devices import CUDA, ON_META, resolved
from pyweb_tensor.torch._dtypes import NAMED

# What `data` has given out. Assigning to `data` must leave those with the values that they had.
_data_views: WeakValueDictionary[int, "TensorBase"] = WeakValueDictionary()


def _data_views_of(owner: Any) -> list[Any]:
    return [view for view in _data_views.values() if view._base is owner]


class Size(tuple[int, ...]):
    """A tensor's shape."""

    __slots__ = ()

    def numel(self) -> int:
        """The number of elements."""
        return prod(self)

    def __getitem__(self, key: Any) -> Any:
        found = tuple.__getitem__(self, key)
        return Size(found) if type(key) is slice else found

    def __add__(self, other: Any) -> Any:
        return Size((*self, *other)) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return Size((*other, *self)) if isinstance(other, tuple) else NotImplemented

    def __mul__(self, count: Any) -> Any:
        return Size(tuple(self) * count)

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


def _cast(plain: DType) -> Any:
    def method(self: "TensorBase", memory_format: Any = None) -> Any:
        return self._in_dtype(plain)

    method.__doc__ = f"The tensor as {plain}. Itself, if it has that dtype."
    return method


class TensorBase(PlainTensor):
    """The base of the classes that hold `Tensor`'s methods."""

    __slots__ = ("_place",)

    _place: _devices.device  # Unset in the result of an op.
    _is_scalar = False  # In-place operators change a 0-d tensor too.
    __hash__ = object.__hash__

    layout = _dtypes.strided
    is_sparse = is_quantized = is_nested = is_mkldnn = is_mps = is_xpu = is_xla = False

    @property
    def shape(self) -> Size:
        return Size(self._node.shape if self._base is None else self._view.shape)

    @property
    def ndim(self) -> int:
        return len(self._node.shape if self._base is None else self._view.shape)

    def size(self, dim: int | None = None) -> Any:
        """The shape, or the size of one dimension."""
        shape = self._node.shape if self._base is None else self._view.shape
        if dim is None:
            return Size(shape)
        return shape[dim if -len(shape) <= dim < len(shape) else as_axis("size", dim, shape)]

    def dim(self) -> int:
        """The number of dimensions."""
        return len(self._node.shape if self._base is None else self._view.shape)

    def numel(self) -> int:
        """The number of elements."""
        return prod(self._node.shape if self._base is None else self._view.shape)

    ndimension, nelement = dim, numel

    @property
    def dtype(self) -> _dtypes.dtype:
        if open_recordings:
            return NAMED[owner_of(self)._node.dtype]
        return NAMED[(self if self._base is None else self._base)._node.dtype]

    def element_size(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    def is_floating_point(self) -> bool:
        """Whether the dtype is a real float."""
        return self.dtype.is_floating_point

    def is_complex(self) -> bool:
        """Whether the dtype is complex."""
        return self.dtype.is_complex

    def is_signed(self) -> bool:
        """Whether the dtype has negative values."""
        return self.dtype.is_signed

    # Devices.

    @property
    def device(self) -> _devices.device:
        """Where it was made or moved to. Once `"cuda"` is in use, an op's result is there."""
        owner = root_of(self)
        backend = owner._node.device
        if backend is META:
            return ON_META
        if backend is not None and backend is not devices.default and not backend.lost:
            return _devices.device(Device(backend))
        return getattr(owner, "_place", None) or _devices.device._of_results

    @property
    def is_cuda(self) -> bool:
        """Whether its device is `"cuda"`."""
        return self.device.type == "cuda"

    @property
    def is_cpu(self) -> bool:
        """Whether its device is `"cpu"`."""
        return self.device.type == "cpu"

    @property
    def is_meta(self) -> bool:
        """Whether it has no data."""
        return root_of(self)._node.device is META

    def get_device(self) -> int:
        """0 on `"cuda"`, or else -1."""
        return 0 if self.is_cuda else -1

    def _placed(self, place: _devices.device) -> Self:
        """A new owner, which remembers the name of its device."""
        self._place = place
        if place is CUDA:
            _devices.device._of_results = CUDA
        return self

    def _in_dtype(self, plain: DType) -> Any:
        if plain is self.dtype._plain:
            return self
        return self._keeping_place(self._wrap(strong(cast(node_of(self), plain))))

    def _keeping_place(self, result: Any) -> Any:
        if (place := getattr(base_of(self), "_place", None)) is not None:
            result._place = place
        return result

    def to(
        self,
        *targets: Any,
        dtype: Any = None,
        device: Any = None,
        non_blocking: bool = False,
        copy: bool = False,
        memory_format: Any = None,
    ) -> Any:
        """The tensor in a dtype, on a device, or with those of another. Itself, if it matches."""
        flags = [target for target in targets if type(target) is bool]  # non_blocking and copy.
        for target in targets[: len(targets) - len(flags)]:
            if isinstance(target, PlainTensor):
                dtype, device = target.dtype, target.device
            elif isinstance(target, (str, int, Device)):
                device = target
            elif target is not None:
                dtype = target
        result = self if dtype is None else self._in_dtype(as_dtype(dtype))
        if device is not None and (place := resolved(device)) != result.device:
            result = result._wrap(_moved(node_of(result), place))._placed(place)
        if memory_format not in (None, _dtypes.preserve_format):
            result = result.contiguous(memory_format=memory_format)
        return self.clone() if result is self and (copy or flags[1:] == [True]) else result

    def cpu(self, memory_format: Any = None) -> Any:
        """The tensor on `"cpu"`. Its data stays where it is until it is read."""
        return self.to(_devices.CPU, memory_format=memory_format)

    def cuda(
        self, device: Any = None, non_blocking: bool = False, memory_format: Any = None
    ) -> Any:
        """The tensor on `"cuda"`."""
        return self.to("cuda" if device is None else device, memory_format=memory_format)

    def pin_memory(self, device: Any = None) -> Self:
        """The tensor itself: there is no pinned memory."""
        return self

    def is_pinned(self) -> bool:
        """False: there is no pinned memory."""
        return False

    def type_as(self, other: PlainTensor) -> Any:
        """The tensor with the dtype and device of `other`."""
        return self.to(other)

    # Layout, copies and writes.

    def is_contiguous(self, memory_format: Any = None) -> bool:
        """Whether the elements are consecutive, by row."""
        return self._base is None or self._view.is_dense or 0 in self._view.shape

    def contiguous(self, memory_format: Any = None) -> Any:
        """The tensor itself if it is contiguous, or else a copy."""
        return self if self.is_contiguous() else self.clone()

    def clone(self, *, memory_format: Any = None) -> Any:
        """A copy, through which gradients flow."""
        return self._keeping_place(self._wrap(copy(node_of(self))))

    def copy_(self, src: Any, non_blocking: bool = False) -> Self:
        """Write `src`, broadcast and converted, to every element."""
        if not self.is_meta:
            self[...] = src
        return self

    def fill_(self, value: Any) -> Self:
        """Set every element to `value`."""
        return self.copy_(value)

    def zero_(self) -> Self:
        """Set every element to zero."""
        return self.copy_(0)

    def numpy_async(self) -> Coroutine[Any, Any, Array]:
        """Await the values as a NumPy array. This works on every host."""
        return super().data()

    @property
    def data(self) -> Any:
        """A view through which no gradient flows. To await the values, use `numpy_async`."""
        view = self._viewed(Detached(*layout_of(self)))
        _data_views[id(view)] = view
        return view

    @data.setter
    def data(self, value: "TensorBase") -> None:
        from pyweb_tensor._src.transforms.effects import depends_on

        if not isinstance(value, PlainTensor):
            raise TypeError(f"data: has to be a tensor, got a {type(value).__name__}")
        if value._base is base_of(self) and layout_of(value) == layout_of(self):
            return  # `x.data -= y` has already written.
        fits = value.shape == self.shape and value.dtype == self.dtype
        fits = fits and self.is_meta == (root_of(value)._node.device is META)
        if not fits and (is_recording() or not self.is_leaf):
            raise RuntimeError("data: only a leaf, outside jit, can get another shape or dtype")
        if is_recording():  # A replay could not part the tensor from a view taken before the call.
            weak = ref(self)
            depends_on(lambda: not is_recording() and bool(_data_views_of(weak())))
        if earlier := _data_views_of(self):
            before = self.detach().clone()
            for view in earlier:
                view._base = before
        if (place := getattr(base_of(value), "_place", None)) is not None:
            self._place = place
        if fits:
            self.data[...] = value.detach()
            return
        is_tracked = self.requires_grad
        self._base, self._node, self.grad = None, copy(untracked(node_of(value))), None
        self.requires_grad_(is_tracked)

    # Last, since these hide builtins from the annotations above.
    bfloat16, half = _cast(dtypes.bfloat16), _cast(dtypes.float16)
    float, double = _cast(dtypes.float32), _cast(dtypes.float64)
    cfloat, cdouble = _cast(dtypes.complex64), _cast(dtypes.complex128)
    bool, byte, char = _cast(dtypes.bool_), _cast(dtypes.uint8), _cast(dtypes.int8)
    short, int, long = _cast(dtypes.int16), _cast(dtypes.int32), _cast(dtypes.int64)


def _moved(value: Node, place: _devices.device) -> Node:
    if place is ON_META:
        return regardless_of(constant(0, value.dtype, value.shape, META), value)
    if (value.device is None and place._chosen is None) or value.device is place._backend:
        return copy(value)
    from pyweb_tensor._src.tensor.moving import moved

    return moved(value, place._backend)


def wrap(value: Node) -> Any:
    """A new `Tensor` that owns an op's result."""
    return TensorBase._dialect._wrap(copy(value))


def created(value: Node, device: Any = None, requires_grad: bool = False) -> Any:
    """What a function that makes a tensor returns: a leaf, on `device` or the default one."""
    place = resolved(device)
    made = TensorBase._dialect._wrap(_moved(strong(untracked(value)), place))._placed(place)
    return made.requires_grad_() if requires_grad else made
