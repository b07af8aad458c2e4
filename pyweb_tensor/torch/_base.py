"""What a tensor is, apart from its ops: its shape, dtype, device and layout."""

# mypy: disable-error-code="override, assignment"

from math import prod
from typing import Any, ClassVar, Self
from weakref import ref

from pyweb_tensor._src.backends.meta import META
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.dtypes import DType, as_dtype
from pyweb_tensor._src.graph.errors import GradientError
from pyweb_tensor._src.graph.functions.views import copy, permuted, untracked, view_of
from pyweb_tensor._src.graph.modes import modes, open_recordings, refuse_in_jit, tracking
from pyweb_tensor._src.graph.node import Node, cast, constant, next_serial, regardless_of, strong
from pyweb_tensor._src.graph.shapes import as_axis
from pyweb_tensor._src.graph.view import Detached, View
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.tensor.device import Device
from pyweb_tensor._src.tensor.dialects import is_on_cuda
from pyweb_tensor._src.tensor.handle import (
    layout_of,
    node_of,
    owned,
    owner_of,
    root_of,
    tape_of,
)
from pyweb_tensor._src.tensor.tensor import Tensor as PlainTensor
from pyweb_tensor.torch import _devices, _dtypes
from pyweb_tensor.torch._devices import CUDA, ON_META, resolved
from pyweb_tensor.torch._dtypes import NAMED

_CHANNELS_LAST = {_dtypes.channels_last: (0, 2, 3, 1), _dtypes.channels_last_3d: (0, 2, 3, 4, 1)}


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


class _WrapOnSameDevice:
    """`x._wrap`, which makes a tensor whose device has the name of that of `x`."""

    def __get__(self, x: Any, kind: Any) -> Any:
        if x is None or not _devices.device._is_cuda_used:
            return kind._wrap_on_cpu
        on_cuda = getattr(x, "_on_cuda", False) if x._base is None else is_on_cuda(x)
        return kind._wrap_on_cuda if on_cuda else kind._wrap_on_cpu


class TensorBase(PlainTensor):
    """The base of the classes that hold `Tensor`'s methods."""

    __slots__ = ("_views",)

    _views: set[Any]  # Weak references to them. Unset until it has one.
    _result_class: ClassVar[Any] = None  # That of its views, unless they have its own.
    _is_scalar = False  # In-place operators change a 0-d tensor too.
    __hash__ = object.__hash__

    layout = _dtypes.strided
    is_sparse = is_sparse_csr = is_quantized = is_nested = is_mkldnn = is_mps = is_xpu = is_xla = (
        False
    )

    @property  # type: ignore[misc]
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
        """Where it was made or moved to. An op's result is on `"cuda"` if any input is."""
        owner = root_of(self)
        backend = owner._node.device
        if backend is META:
            return ON_META
        if backend is not None and backend is not devices.default and not backend.lost:
            return _devices.device(Device(backend))
        return CUDA if getattr(owner, "_on_cuda", False) else _devices.CPU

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
        self._on_cuda = place.type == "cuda"
        if self._on_cuda:
            _devices.device._is_cuda_used = True
        return self

    _wrap = _WrapOnSameDevice()
    _wrap_on_cpu = vars(PlainTensor)["_wrap"]

    @classmethod
    def _wrap_on_cuda(cls, value: Node) -> Any:
        made = cls._wrap_on_cpu(value)
        made._on_cuda = True
        return made

    def _in_dtype(self, plain: DType) -> Any:
        if plain is self.dtype._plain:
            return self
        return self._wrap(strong(cast(node_of(self), plain)))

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
        flags = []  # non_blocking and copy.
        for target in targets:
            if type(target) is bool:
                flags.append(target)
            elif isinstance(target, PlainTensor):
                dtype, device = target.dtype, target.device
            elif isinstance(target, (str, int, Device)):
                device = target
            elif target is not None:
                dtype = target
        result = self if dtype is None else self._in_dtype(as_dtype(dtype))
        if device is not None and (place := resolved(device)) != result.device:
            result = result._wrap_on_cpu(_moved(node_of(result), place))._placed(place)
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

    def record_stream(self, stream: Any) -> None:
        """Nothing needs it: there is one stream."""

    def to_dense(self) -> Self:
        """The tensor itself: none is sparse."""
        return self

    def type_as(self, other: PlainTensor) -> Any:
        """The tensor with the dtype and device of `other`."""
        return self.to(other)

    # Layout, copies and writes.

    def stride(self, dim: int | None = None) -> Any:
        """How many elements apart the neighbours along each dimension, or along one, are."""
        shape, strides, _ = layout_of(self)
        return strides if dim is None else strides[as_axis("stride", dim, shape)]

    def dim_order(self) -> tuple[int, ...]:
        """Its dimensions, from the one with the largest stride."""
        return tuple(sorted(range(self.ndim), key=self.stride, reverse=True))

    def storage_offset(self) -> int:
        """Where its first element is among those that it shares."""
        return layout_of(self).offset

    def is_contiguous(self, memory_format: Any = None) -> bool:
        """Whether the elements are consecutive: by row, or with the channels last."""
        if memory_format in _CHANNELS_LAST:
            order = _CHANNELS_LAST[memory_format]
            return self.ndim == len(order) and layout_of(self).permute(order).is_dense
        return self._base is None or self._view.is_dense or 0 in self._view.shape

    def contiguous(self, memory_format: Any = None) -> Any:
        """The tensor itself if it is contiguous, or else a copy that is."""
        if self.is_contiguous(memory_format):
            return self
        return self.clone(memory_format=memory_format)

    def clone(self, *, memory_format: Any = None) -> Any:
        """A copy, through which gradients flow."""
        if memory_format is None or memory_format not in _CHANNELS_LAST:
            return self._wrap(copy(node_of(self)))
        if self.ndim != len(order := _CHANNELS_LAST[memory_format]):
            raise RuntimeError(f"{memory_format} needs {len(order)} dimensions, got {self.shape}")
        owner = self._wrap(copy(permuted(node_of(self), order)))
        return owner._viewed(layout_of(owner).permute([*map(order.index, range(len(order)))]))

    def _viewed(self, view: View) -> Any:
        tensor = object.__new__(self._result_class or type(self))
        tensor._base = base = self if self._base is None else self._base
        if is_ours := isinstance(base, TensorBase):
            if (views := getattr(base, "_views", None)) is None:
                views = base._views = set()
            views.add(ref(tensor, views.discard))
        tape = base._node.tape if is_ours and not open_recordings else tape_of(self)
        if (self._base is not None and type(self._view) is Detached) or (
            tape is not None and not modes.tracks_gradients
        ):
            tensor._view = Detached(*view)
        else:
            tensor._view, tensor._via = view, [getattr(self, "_via", None), next_serial()]
        return tensor

    def _become(self, seen: "TensorBase") -> Self:
        """Take the shape and strides of a view of this tensor, as `unsqueeze_` and `t_` do."""
        if self.requires_grad and self.is_leaf and modes.tracks_gradients:
            raise GradientError("cannot reshape a leaf that requires a gradient in place")
        if self._base is not None:
            self._base, self._view = seen._base, type(self._view)(*layout_of(seen))
            self._via = getattr(seen, "_via", None)
            return self
        if id(owner_of(self)) != id(self):
            refuse_in_jit("it reshapes an older tensor in place; use the op without `_`")
        view, is_leaf = View(*layout_of(seen)), self.requires_grad and self.is_leaf
        if is_leaf:
            self.data = seen.detach().clone()
        elif seen._base is self and view.is_dense and seen.numel() == self.numel():
            with tracking(True):  # Its views count its elements in an order that this keeps.
                self._own(owned(copy(view_of(node_of(self), view))))
        else:
            from pyweb_tensor._src.tensor.tying import hand_over

            hand_over(self, object.__new__(self._dialect)._placed(self.device))
            self._base, self._view, self._via = seen._base, view, [None, next_serial()]
        return self

    def __index__(self) -> int:
        if self.numel() != 1 or self.dtype.kind not in "biu":
            raise TypeError(
                f"only an integer tensor of one element is an index, not {self.dtype} of "
                f"{self.shape}"
            )
        return self.__int__()

    def copy_(self, src: Any, non_blocking: bool = False) -> Self:
        """Write `src`, broadcast and converted, to every element."""
        if not self.is_meta:
            is_elsewhere = isinstance(src, PlainTensor) and root_of(src)._node.device is META
            PlainTensor.__setitem__(self, ..., src.to(self.device) if is_elsewhere else src)
        return self

    def fill_(self, value: Any) -> Self:
        """Set every element to `value`."""
        return self.copy_(value)

    def zero_(self) -> Self:
        """Set every element to zero."""
        return self.copy_(0)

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
    return TensorBase._dialect._wrap_on_cpu(copy(value))


def created(value: Node, device: Any = None, requires_grad: bool = False) -> Any:
    """What a function that makes a tensor returns: a leaf, on `device` or the default one."""
    place = resolved(device)
    made = TensorBase._dialect._wrap_on_cpu(_moved(strong(untracked(value)), place))._placed(place)
    return made.requires_grad_() if requires_grad else made
