"""`Tensor`, the class that users hold.

A method that stands for a public function reaches it through `pw`, whose names load on first use.
What a first result does not need, such as autograd, is imported inside the methods that use it.
"""

import sys
import weakref
from collections.abc import Callable, Coroutine, Iterator, Sequence
from functools import partial
from math import prod
from operator import index
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.steps import run_async, run_blocking
from pyweb_tensor._src.graph import node as graph
from pyweb_tensor._src.graph.dtypes import (
    Array,
    DType,
    as_dtype,
    bfloat16,
    encode,
    optional_dtype,
    real_dtype,
    requested_dtype,
)
from pyweb_tensor._src.graph.errors import DTypeError, GradientError, NotForDevice, ShapeError
from pyweb_tensor._src.graph.functions import reductions, views
from pyweb_tensor._src.graph.functions.elementwise import as_node, compare, relu
from pyweb_tensor._src.graph.functions.power import power
from pyweb_tensor._src.graph.functions.products import matmul
from pyweb_tensor._src.graph.modes import is_tracing, modes, open_recordings
from pyweb_tensor._src.graph.node import Node, Operand, binary, cast, refuse_tracked, unary
from pyweb_tensor._src.graph.notes import notes
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.movement import BUFFER
from pyweb_tensor._src.graph.shapes import as_axes, as_shape, resolve_reshape
from pyweb_tensor._src.graph.view import Detached, View, dense, view_from
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.runtime.reading import read
from pyweb_tensor._src.tensor import readback
from pyweb_tensor._src.tensor.device import Device, backend_for
from pyweb_tensor._src.tensor.handle import (
    Handle,
    Part,
    base_of,
    is_detached,
    is_writable,
    layout_of,
    node,
    node_of,
    operand,
    owned,
    owner_of,
    root_of,
    seen_through,
    tape_of,
    to_node,
    write,
)
from pyweb_tensor._src.tensor.indexing import apply_index, is_plain
from pyweb_tensor._src.tensor.typing import ORDINARY, ArrayLike, Axes, DTypeLike, ShapeLike

if TYPE_CHECKING:
    from pyweb_tensor._src.tensor.layout import Flags, Flat

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from builtins import object as BufferExporter
else:
    from pyweb_tensor._src.tensor.buffer_slot import BufferExporter

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
DLPACK_HOST = (1, 0)
_ANY_CONTIGUOUS = 0x80  # A flag of the buffer protocol.
_USUAL = (Handle, float, int, complex)  # Operands that are always for a device.

# NumPy asks for a buffer first, and ignores a failure, even Ctrl-C. Its next question raises that.
_buffer_errors: dict[int, BaseException] = {}

T = TypeVar("T", bound="Tensor")


def _deferred(name: str, a: Any, b: Any, error: NotForDevice | None = None) -> Any:
    from pyweb_tensor._src.tensor.deferring import operate

    return operate(name, a, b, error)


def _forward(name: str, build: Callable[[Any, Any], Node]) -> Callable[[T, ArrayLike], T]:
    """The method of an operator. What is not for a device goes to NumPy's operator `name`."""

    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, _USUAL) and (result := _deferred(name, self, other)) is not None:
            return result
        try:
            return self._wrap(build(node_of(self), operand(other, self)))
        except NotForDevice as error:
            return _deferred(name, self, other, error)

    return method


def _reflected(name: str, build: Callable[[Any, Any], Node]) -> Callable[[T, ArrayLike], T]:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, _USUAL) and (result := _deferred(name, other, self)) is not None:
            return result
        try:
            return self._wrap(build(operand(other, self), node_of(self)))
        except NotForDevice as error:
            return _deferred(name, other, self, error)

    return method


def _augmented(name: str, build: Callable[[Any, Any], Node]) -> Callable[[T, ArrayLike], T]:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, _USUAL) and (result := _deferred(name, self, other)) is not None:
            return result
        try:
            return self._in_place(build(node_of(self), operand(other, self)))
        except NotForDevice as error:
            return _deferred(name, self, other, error)

    return method


def _given(**options: Any) -> dict[str, Any]:
    """Without those that are `None`, which NumPy would take for a value if the call went there."""
    return {name: value for name, value in options.items() if value is not None}


def _matmul(a: Operand, b: Operand) -> Node:
    return matmul(as_node(a), as_node(b))


class Tensor(Handle, BufferExporter):
    """An n-dimensional array on a device, with NumPy's meanings. Make one with `pw.tensor`.

    Ops are lazy: they check their arguments at once, and run, fused, when a result is read.
    """

    __slots__ = ("__weakref__", "_grad", "_is_array")

    _grad: Any
    # Set in a 0-d tensor that NumPy would make an array. Others stand for its immutable scalars.
    _is_array: bool
    # Set by a subclass whose methods do not have NumPy's meanings, to the class of its results.
    _dialect: ClassVar[Any] = None

    def __init__(self, data: ArrayLike, dtype: DTypeLike | None = None) -> None:
        self._base = None
        self._node = owned(to_node(data, optional_dtype(dtype), devices.default))
        self._is_array = True
        if modes.recording:
            modes.recording.note_made(self)
        if self._node.depth > backlog.max_depth:
            backlog.settle(self._node)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        ORDINARY.add(cls)

    @classmethod
    def _wrap(cls, value: Node) -> Self:
        """A new owner of `value`."""
        tensor = object.__new__(cls)
        tensor._base = None
        if value.tape is not None:
            value = value.tape.claim(value) if modes.tracks_gradients else views.untracked(value)
        tensor._node = value
        if open_recordings and modes.recording:
            modes.recording.note_made(tensor)
        if value.depth > backlog.max_depth:
            if value.op is BUFFER:  # It is pinned, so this tensor needs a snapshot.
                tensor._node = value = views.copy(value)
            backlog.settle(value)
        elif notes.has_news:
            backlog.review(value)
        return tensor

    def _like(self, value: Node) -> Self:
        """A new owner. As in NumPy, that of a 0-d array is one too, and no scalar."""
        tensor = self._wrap(value)
        if not (value.shape or self._is_scalar):
            tensor._is_array = True
        return tensor

    def _viewed(self, view: View) -> Self:
        tensor = object.__new__(type(self))
        if self._base is None:
            tensor._base, tensor._via = self, None
            tape_node = tape_of(self) if open_recordings else self._node.tape
            is_cut = tape_node and not modes.tracks_gradients
        else:
            tensor._base, tensor._via = self._base, getattr(self, "_via", None)
            is_cut = type(self._view) is Detached or (tape_of(self) and not modes.tracks_gradients)
        tensor._view = Detached(*view) if is_cut else view
        return tensor

    def _own(self, value: Node) -> None:
        """Become the owner of another node."""
        if self._base is None:
            owner_of(self)._node = value
            return
        if modes.recording:
            modes.recording.note_made(self)
        self._node, self._base = value, None

    def _receive(self, name: str, result: Node) -> Self:
        """Store an op's result in this tensor, under NumPy's rules for `out`."""
        layout = layout_of(self)
        if result.shape != layout.shape:
            raise ShapeError(
                f"{name}: the result has shape {result.shape}, but its target has {self.shape}"
            )
        dtype = (owner_of if open_recordings else base_of)(self)._node.dtype
        if result.dtype is not dtype and not np.can_cast(
            result.dtype.dtype, dtype.dtype, "same_kind"
        ):
            raise DTypeError(
                f"{name}: cannot store a {result.dtype} result in a tensor of {dtype}; "
                "make a new tensor, or convert with .astype()"
            )
        write(self, layout, result)
        return self

    def _result(self, name: str, result: Node, out: "Tensor | None") -> "Tensor":
        return self._wrap(result) if out is None else deliver(name, result, out)

    # Attributes.

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self._node.shape if self._base is None else self._view.shape

    @shape.setter
    def shape(self, shape: ShapeLike) -> None:
        from pyweb_tensor._src.tensor.layout import set_shape

        set_shape(self, shape)

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        if open_recordings:
            return owner_of(self)._node.dtype
        return (self if self._base is None else self._base)._node.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return prod(self.shape)

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all the elements."""
        return prod(self.shape) * self.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        """Those of the row-major array that a read gives, in bytes. They say nothing of views."""
        return tuple(step * self.dtype.dtype.itemsize for step in dense(self.shape).strides)

    @property
    def base(self) -> "Tensor | None":
        """The tensor whose elements this one is a view of, if any."""
        owner = root_of(self)
        return owner if owner is not self and isinstance(owner, Tensor) else None

    @property
    def flags(self) -> "Flags":
        """NumPy's flags, such as `c_contiguous` and `writeable`."""
        from pyweb_tensor._src.tensor.layout import Flags

        return Flags(self)

    def setflags(self, write: bool | None = None) -> None:
        """Forbid or allow writes to this tensor and its views, as `flags.writeable` does."""
        if write is not None:
            self.flags.writeable = write

    @property
    def device(self) -> Device:
        """Where the tensor is, or is going to be."""
        return Device(owner_of(self)._node.device or run_blocking(devices.open_default()))

    @property
    def _is_scalar(self) -> bool:
        return self._base is None and not self._node.shape and not hasattr(self, "_is_array")

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d tensor has no length and cannot be iterated; use .item()")
        return self.shape[0]

    # Reading the values.

    def data(self, out: Any = None) -> Coroutine[Any, Any, Array]:
        """Await the values as they are at this call, as a NumPy array. This works on every host.

        Args:
            out: An array of the same shape and dtype, to fill and return; or a JS typed array of
                the same size and dtype.
        """
        if out is None:
            return run_async(read(_exportable(node_of(self))))
        if browser.is_js(out):
            return run_async(readback.read_typed(_exportable(node_of(self)), out))
        if not isinstance(out, np.ndarray) or out.dtype != self.dtype.dtype:
            found = getattr(out, "dtype", type(out).__name__)
            raise DTypeError(f"data: out has to be a NumPy array of {self.dtype}, got {found}")
        if out.shape != self.shape:
            raise ShapeError(f"data: out has shape {out.shape}, and the tensor has {self.shape}")
        return run_async(readback.read_into(_exportable(node_of(self)), out))

    def read_bytes_async(self, out: Any, offset: int = 0) -> Coroutine[Any, Any, Any]:
        """Await a range of the bytes that the elements have in row-major order. Returns `out`.

        Args:
            out: What to fill, whose size is that of the range: a JS typed array or `DataView`, or
                a writable buffer such as a `bytearray` or a contiguous NumPy array.
            offset: Where the range starts, in bytes.
        """
        return run_async(readback.read_bytes(_exportable(node_of(self)), out, offset))

    def tolist_async(self) -> Coroutine[Any, Any, Any]:
        """Await the values as nested lists."""
        return run_async(readback.read_list(_exportable(node_of(self))))

    def item_async(self) -> Coroutine[Any, Any, Any]:
        """Await the only element, as a Python number."""
        return run_async(readback.read_item(_exportable(self._single("item_async"))))

    def numpy(self) -> Array:
        """The values as a new NumPy array. Blocks until they are ready."""
        return run_blocking(read(_exportable(node_of(self))))

    def to_numpy(self) -> Array:
        """The same as `numpy`. Matplotlib looks for this name, or else reads element by element."""
        return Tensor.numpy(self)

    def tolist(self) -> Any:
        """The values as nested lists. Blocks until they are ready."""
        return Tensor.numpy(self).tolist()

    def item(self, *position: int | tuple[int, ...]) -> Any:
        """The only element, or that at a flat index or a position, as a Python number. Blocks."""
        if position:
            [key] = position if len(position) == 1 else [position]
            return (self if isinstance(key, tuple) else self.reshape(-1))[key].item()
        return run_blocking(readback.read_item(_exportable(self._single("item"))))

    def tobytes(self, order: str = "C") -> bytes:
        """The bytes of the elements. Blocks until they are ready."""
        return encode(as_tensor(self).ravel(order).numpy(), as_dtype(self.dtype)).tobytes()

    def tofile(self, fid: Any, /, sep: str = "", format: str = "%s") -> None:
        """Write the elements to a file, as bytes or, with `sep`, as text. Blocks."""
        values = self.numpy()
        (values if sep else encode(values, as_dtype(self.dtype))).tofile(fid, sep, format)

    def __hash__(self) -> int:
        """A scalar, such as a reduction's result, hashes as its number does. This reads it."""
        if not self._is_scalar:
            raise TypeError("unhashable type: 'Tensor'; only a scalar, such as t.sum(), is a key")
        return hash(self.item())

    def __bool__(self) -> bool:
        return bool(run_blocking(readback.read_item(self._single("bool", ".any() or .all()"))))

    def __float__(self) -> float:
        return float(run_blocking(readback.read_item(_exportable(self._single("float")))))

    def __complex__(self) -> complex:
        return complex(run_blocking(readback.read_item(_exportable(self._single("complex")))))

    def __int__(self) -> int:
        return int(run_blocking(readback.read_item(self._single("int"))))

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError(
                f"only a 0-d integer tensor is an index, not {self.dtype} of shape {self.shape}"
            )
        return int(self)

    def __round__(self, ndigits: int | None = None) -> float:
        value: float = run_blocking(readback.read_item(self._single("round")))
        return round(value, ndigits)

    def __repr__(self) -> str:
        return readback.to_repr(node_of(self))

    def __str__(self) -> str:
        return readback.to_str(node_of(self))

    def __format__(self, spec: str) -> str:
        if not spec:
            return str(self)
        return format(run_blocking(readback.read_item(self._single(f"format {spec!r}"))), spec)

    def _single(self, name: str, remedy: str = "a reduction or an index") -> Node:
        if prod(self.shape) != 1:
            raise ShapeError(
                f"{name}: needs one element, but the shape is {self.shape}; use {remedy}"
            )
        return node_of(self)

    # Indexing.

    def __getitem__(self, key: Any) -> Self:
        if open_recordings and is_tracing():
            from pyweb_tensor._src.tensor import traced_indexing

            if (traced := traced_indexing.read(self, key)) is not None:
                return traced  # type: ignore[no-any-return]
        if not is_plain(key):
            from pyweb_tensor._src.tensor import advanced_indexing, masked

            key = advanced_indexing.parse(key, self.ndim, is_write=False)
            if any(map(advanced_indexing.is_array, key)):
                if (selected := masked.read(self, key)) is not None:
                    return selected  # type: ignore[no-any-return]
                return self._wrap(advanced_indexing.read(self, key))
        view, is_scalar = apply_index(layout_of(self), key)
        if is_scalar:  # A snapshot, so that `a[0], a[1] = a[1], a[0]` swaps.
            return self._wrap(seen_through(self, view))
        return self._viewed(view)

    def __setitem__(self, key: Any, value: ArrayLike) -> None:
        if open_recordings and is_tracing():
            from pyweb_tensor._src.tensor import traced_indexing

            if traced_indexing.assign(self, key, value):
                return
        if not is_plain(key):
            from pyweb_tensor._src.tensor import advanced_indexing, masked

            key = advanced_indexing.parse(key, self.ndim, is_write=True)
            if any(map(advanced_indexing.is_array, key)):
                if not masked.assign(self, key, value):
                    advanced_indexing.assign(self, key, self._assigned(value))
                return
        view, _ = apply_index(layout_of(self), key)
        if isinstance(value, Handle) and value._base is not None and value._base is base_of(self):
            is_cut = is_detached(value) and modes.tracks_gradients and not is_detached(self)
            if value._view == view and not is_cut:
                return  # `t[key] += x` has already written through the view that it now assigns.
            if type(key) is int:
                from pyweb_tensor._src.tensor.layout import refuse_foreign_shuffle

                refuse_foreign_shuffle()
        write(self, view, self._assigned(value))

    def _assigned(self, value: Any) -> Node:
        if isinstance(value, Handle):
            return node_of(value)
        dtype = (owner_of if open_recordings else base_of)(self)._node.dtype
        if isinstance(value, (int, float, complex)):
            return graph.promoted(value, dtype)
        try:
            return to_node(value, dtype)
        except NotForDevice:  # NumPy converts text, fractions and `None`, or says why not.
            converted = np.empty(np.shape(value), dtype.dtype)
            converted[...] = value
            return to_node(converted, dtype)

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        found = self.__eq__(value)
        return found is not NotImplemented and bool(found.any())

    @property
    def flat(self) -> "Flat":
        """The elements in row-major order, to iterate over, index or assign to."""
        from pyweb_tensor._src.tensor.layout import Flat

        return Flat(self)

    @flat.setter
    def flat(self, values: ArrayLike) -> None:
        self.flat[:] = values

    @property
    def real(self) -> Self:
        """A view of the real parts."""
        return self._part(is_real=True)

    @real.setter
    def real(self, values: ArrayLike) -> None:
        self.real[...] = values

    @property
    def imag(self) -> Self:
        """A view of the imaginary parts, or zeros if the dtype is not complex."""
        return self._part(is_real=False)

    @imag.setter
    def imag(self, values: ArrayLike) -> None:
        if self.dtype.kind != "c":
            raise DTypeError(f"imag: {self.dtype} has no imaginary part; convert it to complex")
        self.imag[...] = values

    def _part(self, is_real: bool) -> Self:
        if self.dtype.kind != "c" and is_real:
            return self
        if self.dtype.kind != "c" or self._is_scalar:
            return self._wrap((graph.real if is_real else graph.imag)(node_of(self)))
        part = self._viewed(layout_of(self))
        part._base = Part(base_of(self), is_real)
        return part

    def fill(self, value: ArrayLike) -> None:
        """Set every element to a scalar."""
        self[...] = value

    def put(self, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
        """`pw.put` into this tensor."""
        pw.put(self, ind, v, mode)

    def take(
        self,
        indices: ArrayLike,
        axis: int | None = None,
        out: "Tensor | None" = None,
        mode: str = "raise",
    ) -> "Tensor":
        """`pw.take` of this tensor."""
        return pw.take(self, indices, axis, out, mode)

    def compress(
        self, condition: ArrayLike, axis: int | None = None, out: "Tensor | None" = None
    ) -> "Tensor":
        """The slices along an axis for which `condition` holds."""
        return pw.compress(condition, self, axis, out)

    def choose(
        self,
        choices: "Sequence[ArrayLike] | Tensor",
        out: "Tensor | None" = None,
        mode: str = "raise",
    ) -> "Tensor":
        """`pw.choose` of this tensor."""
        return pw.choose(self, choices, out, mode)

    def nonzero(self) -> tuple["Tensor", ...]:
        """The coordinates of the nonzero elements, a tensor for each axis."""
        return pw.nonzero(self)

    # Python's operators.

    def _in_place(self, result: Node) -> Self:
        if self._is_scalar:
            return self._wrap(result)
        return self._receive("in-place operator", result)

    __add__ = _forward("add", partial(binary, ops.ADD))
    __radd__ = _reflected("add", partial(binary, ops.ADD))
    __iadd__ = _augmented("iadd", partial(binary, ops.ADD))
    __sub__ = _forward("sub", partial(binary, ops.SUBTRACT))
    __rsub__ = _reflected("sub", partial(binary, ops.SUBTRACT))
    __isub__ = _augmented("isub", partial(binary, ops.SUBTRACT))
    __mul__ = _forward("mul", partial(binary, ops.MULTIPLY))
    __rmul__ = _reflected("mul", partial(binary, ops.MULTIPLY))
    __imul__ = _augmented("imul", partial(binary, ops.MULTIPLY))
    __truediv__ = _forward("truediv", partial(binary, ops.DIVIDE))
    __rtruediv__ = _reflected("truediv", partial(binary, ops.DIVIDE))
    __itruediv__ = _augmented("itruediv", partial(binary, ops.DIVIDE))
    __floordiv__ = _forward("floordiv", partial(binary, ops.FLOOR_DIVIDE))
    __rfloordiv__ = _reflected("floordiv", partial(binary, ops.FLOOR_DIVIDE))
    __ifloordiv__ = _augmented("ifloordiv", partial(binary, ops.FLOOR_DIVIDE))
    __mod__ = _forward("mod", partial(binary, ops.REMAINDER))
    __rmod__ = _reflected("mod", partial(binary, ops.REMAINDER))
    __imod__ = _augmented("imod", partial(binary, ops.REMAINDER))
    __and__ = _forward("and", partial(binary, ops.BITWISE_AND))
    __rand__ = _reflected("and", partial(binary, ops.BITWISE_AND))
    __iand__ = _augmented("iand", partial(binary, ops.BITWISE_AND))
    __or__ = _forward("or", partial(binary, ops.BITWISE_OR))
    __ror__ = _reflected("or", partial(binary, ops.BITWISE_OR))
    __ior__ = _augmented("ior", partial(binary, ops.BITWISE_OR))
    __xor__ = _forward("xor", partial(binary, ops.BITWISE_XOR))
    __rxor__ = _reflected("xor", partial(binary, ops.BITWISE_XOR))
    __ixor__ = _augmented("ixor", partial(binary, ops.BITWISE_XOR))
    __lshift__ = _forward("lshift", partial(binary, ops.LEFT_SHIFT))
    __rlshift__ = _reflected("lshift", partial(binary, ops.LEFT_SHIFT))
    __ilshift__ = _augmented("ilshift", partial(binary, ops.LEFT_SHIFT))
    __rshift__ = _forward("rshift", partial(binary, ops.RIGHT_SHIFT))
    __rrshift__ = _reflected("rshift", partial(binary, ops.RIGHT_SHIFT))
    __irshift__ = _augmented("irshift", partial(binary, ops.RIGHT_SHIFT))
    __pow__ = _forward("pow", power)
    __rpow__ = _reflected("pow", power)
    __ipow__ = _augmented("ipow", power)
    __matmul__ = _forward("matmul", _matmul)
    __rmatmul__ = _reflected("matmul", _matmul)
    __imatmul__ = _augmented("imatmul", _matmul)

    def __divmod__(self, other: ArrayLike) -> tuple[Self, Self]:
        return self // other, self % other

    def __rdivmod__(self, other: ArrayLike) -> tuple[Self, Self]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __neg__(self) -> Self:
        return self._wrap(unary(ops.NEGATIVE, node_of(self)))

    def __pos__(self) -> Self:
        return self._wrap(views.copy(node_of(self)))

    def __abs__(self) -> Self:
        return self._wrap(unary(ops.ABSOLUTE, node_of(self)))

    def __invert__(self) -> Self:
        return self._wrap(unary(ops.INVERT, node_of(self)))

    __eq__ = _forward("eq", partial(compare, ops.EQUAL))  # type: ignore[assignment]
    __ne__ = _forward("ne", partial(compare, ops.NOT_EQUAL))  # type: ignore[assignment]
    __lt__ = _forward("lt", partial(compare, ops.LESS))
    __le__ = _forward("le", partial(compare, ops.LESS_EQUAL))
    __gt__ = _forward("gt", lambda a, b: compare(ops.LESS, b, a))
    __ge__ = _forward("ge", lambda a, b: compare(ops.LESS_EQUAL, b, a))

    # Methods for writing a formula as a chain, such as `a.add(b).relu().softmax()`.

    def add(self, other: ArrayLike) -> Self:
        """`self + other`."""
        return self.__add__(other)

    def sub(self, other: ArrayLike) -> Self:
        """`self - other`."""
        return self.__sub__(other)

    def mul(self, other: ArrayLike) -> Self:
        """`self * other`."""
        return self.__mul__(other)

    def div(self, other: ArrayLike) -> Self:
        """`self / other`."""
        return self.__truediv__(other)

    def pow(self, other: ArrayLike) -> Self:
        """`self ** other`."""
        return self.__pow__(other)

    def matmul(self, other: ArrayLike) -> Self:
        """`self @ other`."""
        return self.__matmul__(other)

    def maximum(self, other: ArrayLike) -> Self:
        """The larger of each pair, or NaN if either is."""
        return self._wrap(binary(ops.MAXIMUM, node_of(self), operand(other, self)))

    def minimum(self, other: ArrayLike) -> Self:
        """The smaller of each pair, or NaN if either is."""
        return self._wrap(binary(ops.MINIMUM, node_of(self), operand(other, self)))

    def neg(self) -> Self:
        """`-self`."""
        return self._wrap(unary(ops.NEGATIVE, node_of(self)))

    def abs(self) -> Self:
        """The absolute values."""
        return self._wrap(unary(ops.ABSOLUTE, node_of(self)))

    def floor(self) -> Self:
        """Each value rounded down."""
        return self._wrap(unary(ops.FLOOR, node_of(self)))

    def ceil(self) -> Self:
        """Each value rounded up."""
        return self._wrap(unary(ops.CEIL, node_of(self)))

    def exp(self) -> Self:
        """The exponential."""
        return self._wrap(unary(ops.EXP, node_of(self)))

    def log(self) -> Self:
        """The natural logarithm."""
        return self._wrap(unary(ops.LOG, node_of(self)))

    def sqrt(self) -> Self:
        """The square root."""
        return self._wrap(unary(ops.SQRT, node_of(self)))

    def sin(self) -> Self:
        """The sine."""
        return self._wrap(unary(ops.SIN, node_of(self)))

    def cos(self) -> Self:
        """The cosine."""
        return self._wrap(unary(ops.COS, node_of(self)))

    def tanh(self) -> Self:
        """The hyperbolic tangent."""
        return self._wrap(unary(ops.TANH, node_of(self)))

    def sigmoid(self) -> Self:
        """`1 / (1 + exp(-self))`."""
        return self._wrap(unary(ops.SIGMOID, node_of(self)))

    def relu(self) -> Self:
        """`maximum(self, 0)`."""
        return self._wrap(relu(node_of(self)))

    def softmax(self, axis: Axes = -1) -> Self:
        """Exponentials that sum to 1 along an axis, computed without overflow."""
        return self._wrap(reductions.softmax(node_of(self), axis))

    def clip(
        self,
        min: ArrayLike | None = None,
        max: ArrayLike | None = None,
        out: "Tensor | None" = None,
        *,
        a_min: ArrayLike | None = None,
        a_max: ArrayLike | None = None,
        **options: Any,
    ) -> "Tensor":
        """`pw.clip` of this tensor."""
        return pw.clip(self, min, max, out, **_given(a_min=a_min, a_max=a_max), **options)

    def round(self, decimals: int = 0, out: "Tensor | None" = None) -> "Tensor":
        """`pw.round` of this tensor."""
        return pw.round(self, decimals, out)

    def conj(self, out: "Tensor | None" = None, **options: Any) -> "Tensor":
        """The complex conjugates. `options` are those of a `pw.ufunc`."""
        if self.dtype.kind == "b" and out is None and not options:  # The ufunc would give int8.
            return self.copy()
        return pw.conj(self, out, **options)

    conjugate = conj

    def dot(self, b: ArrayLike, out: "Tensor | None" = None) -> "Tensor":
        """`pw.dot` of this tensor."""
        return pw.dot(self, b, out)

    # Another shape, dtype or device.

    @property
    def T(self) -> Self:
        """A view with the axes reversed."""
        shape, strides, offset = layout_of(self)
        return self._viewed(view_from((shape[::-1], strides[::-1], offset)))

    @property
    def mT(self) -> Self:
        """A view with the last two axes swapped."""
        if self.ndim < 2:
            raise ShapeError(f"mT: needs at least two axes, but the shape is {self.shape}")
        return self.transpose(*range(self.ndim - 2), -1, -2)

    def reshape(self, *shape: ShapeLike, order: str = "C", copy: bool | None = None) -> Self:
        """The same elements in a new shape, where one size may be -1. A view, if strides allow."""
        new = resolve_reshape(self.shape, shape[0] if len(shape) == 1 else shape)
        if order != "C" or copy is not None:
            return pw.reshape(self, new, order, copy=copy)  # type: ignore[return-value]
        view = layout_of(self).reshape(new)
        return self._viewed(view) if view else self.copy()._viewed(dense(new))

    def resize(self, *shape: ShapeLike, refcheck: bool = True) -> None:
        """Change the shape in place, cutting off the last elements or adding zeros."""
        from pyweb_tensor._src.tensor.layout import resize

        resize(self, as_shape("resize", shape[0] if len(shape) == 1 else shape))

    def view(self, dtype: Any = None, type: Any = None) -> Any:
        """The same bytes as another dtype, with writes shared.

        For one of NumPy's array classes, or a dtype that no device has, it is a NumPy array.
        """
        from pyweb_tensor._src.tensor.reinterpreting import view

        return view(self, dtype, type)

    def byteswap(self, inplace: bool = False) -> Self:
        """The elements, each with its bytes reversed."""
        part = real_dtype(self.dtype).itemsize
        reversed_bytes = self.flatten().view("uint8").reshape(-1, part)[:, ::-1].flatten()
        swapped: Self = reversed_bytes.view(self.dtype).reshape(self.shape).copy()
        return self._receive("byteswap", node_of(swapped)) if inplace else swapped

    def transpose(self, *axes: Axes) -> Self:
        """A view with the axes in the given order, or reversed."""
        wanted = axes[0] if len(axes) == 1 else axes or None
        order = as_axes("transpose", wanted, self.shape)
        if len(order) != self.ndim:
            raise ShapeError(
                f"transpose: axes {wanted} do not list every axis of shape {self.shape}"
            )
        return self._viewed(layout_of(self).permute(order[::-1] if wanted is None else order))

    def swapaxes(self, axis1: int, axis2: int) -> "Tensor":
        """`pw.swapaxes` of this tensor."""
        return pw.swapaxes(self, axis1, axis2)

    def squeeze(self, axis: Axes = None) -> "Tensor":
        """`pw.squeeze` of this tensor."""
        return pw.squeeze(self, axis)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> "Tensor":
        """`pw.diagonal` of this tensor."""
        return pw.diagonal(self, offset, axis1, axis2)

    def ravel(self, order: str = "C") -> Self:
        """The elements along one axis: a view if they are consecutive, or else a copy."""
        if order != "C":
            return pw.ravel(self, order)  # type: ignore[return-value]
        return self.reshape(-1) if layout_of(self).is_dense else self.flatten()

    def flatten(self, order: str = "C") -> Self:
        """A copy of the elements along one axis."""
        if order != "C":
            return self.ravel(order).copy()
        return self._wrap(views.copy(views.reshape(node_of(self), (self.size,))))

    def repeat(self, repeats: ArrayLike, axis: int | None = None) -> "Tensor":
        """`pw.repeat` of this tensor."""
        return pw.repeat(self, repeats, axis)

    def copy(self, order: str = "C") -> Self:
        """A tensor with the same values, which later writes to either do not reach."""
        if order != "C":
            return pw.copy(self, order)  # type: ignore[return-value]
        return self._like(views.copy(node_of(self)))

    def astype(
        self,
        dtype: DTypeLike,
        order: str = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Self:
        """The values in another dtype. With `copy=False`, the tensor itself if it matches."""
        try:
            target = requested_dtype(dtype)
        except NotForDevice:
            from pyweb_tensor._src.tensor.interop import as_numpy_gives

            array = as_numpy_gives("astype", np.ndarray.astype, self, dtype, order, casting)
            return array[()] if self._is_scalar else array  # type: ignore[no-any-return]
        if casting != "unsafe" and not pw.can_cast(self, target, casting):
            raise DTypeError(f"astype: {self.dtype} to {target} breaks the rule {casting!r}")
        if order != "K":
            return pw.array(self.astype(target, copy=copy), order=order, copy=None)  # type: ignore[return-value]
        value = node_of(self)
        if target is value.dtype and not value.is_weak:
            return self.copy() if copy else self
        return self._like(graph.strong(cast(value, target)))

    def to_device(self, device: Device | str, /, *, stream: None = None) -> Self:
        """The tensor itself if it is on `device`, or else a copy there, made by a blocking read."""
        if stream is not None:
            raise ValueError(f"to_device: devices have no streams, got {stream!r}")
        backend = backend_for(device)
        if backend is (owner_of(self)._node.device or devices.default):
            return self
        from pyweb_tensor._src.tensor.moving import moved

        return self._wrap(moved(node_of(self), backend))

    # Reductions, scans and sorts. A plain reduction skips its function, which is slower to call.

    def sum(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: "Tensor | None" = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> "Tensor":
        """The sum over the given axes, or all. Integers and bools sum in 64 bits."""
        if dtype is not None or out is not None or initial is not None or where is not True:
            return pw.sum(self, axis, dtype, out, keepdims, initial, where)
        return self._wrap(reductions.sum_(node_of(self), axis, keepdims, None))

    def prod(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: "Tensor | None" = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> "Tensor":
        """The product over the given axes, or all."""
        if dtype is not None or out is not None or initial is not None or where is not True:
            return pw.prod(self, axis, dtype, out, keepdims, initial, where)
        return self._wrap(reductions.prod_(node_of(self), axis, keepdims, None))

    def mean(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: "Tensor | None" = None,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
    ) -> "Tensor":
        """The mean over the given axes, or all."""
        if dtype is not None or out is not None or where is not True:
            return pw.mean(self, axis, dtype, out, keepdims, where=where)
        return self._wrap(reductions.mean(node_of(self), axis, keepdims, None))

    def var(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: "Tensor | None" = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
        mean: ArrayLike | None = None,
        correction: float | None = None,
    ) -> "Tensor":
        """`pw.var` of this tensor."""
        options = _given(where=where, mean=mean, correction=correction)
        return pw.var(self, axis, dtype, out, ddof, keepdims, **options)

    def std(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: "Tensor | None" = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
        mean: ArrayLike | None = None,
        correction: float | None = None,
    ) -> "Tensor":
        """`pw.std` of this tensor."""
        options = _given(where=where, mean=mean, correction=correction)
        return pw.std(self, axis, dtype, out, ddof, keepdims, **options)

    def max(
        self,
        axis: Axes = None,
        out: "Tensor | None" = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> "Tensor":
        """The largest value over the given axes, or all; NaN if any is."""
        if initial is not None or where is not True:
            return pw.max(self, axis, out, keepdims, initial, where)
        return self._result("max", reductions.max_(node_of(self), axis, keepdims), out)

    def min(
        self,
        axis: Axes = None,
        out: "Tensor | None" = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> "Tensor":
        """The smallest value over the given axes, or all; NaN if any is."""
        if initial is not None or where is not True:
            return pw.min(self, axis, out, keepdims, initial, where)
        return self._result("min", reductions.min_(node_of(self), axis, keepdims), out)

    def all(
        self,
        axis: Axes = None,
        out: "Tensor | None" = None,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
    ) -> "Tensor":
        """Whether every value is nonzero over the given axes, or all."""
        if where is not True:
            return pw.all(self, axis, out, keepdims, where=where)
        return self._result("all", reductions.all_(node_of(self), axis, keepdims), out)

    def any(
        self,
        axis: Axes = None,
        out: "Tensor | None" = None,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
    ) -> "Tensor":
        """Whether some value is nonzero over the given axes, or all."""
        if where is not True:
            return pw.any(self, axis, out, keepdims, where=where)
        return self._result("any", reductions.any_(node_of(self), axis, keepdims), out)

    def argmax(
        self, axis: int | None = None, out: "Tensor | None" = None, keepdims: bool = False
    ) -> "Tensor":
        """The first position of the largest value, or of a NaN."""
        return self._result("argmax", reductions.argmax(node_of(self), axis, keepdims), out)

    def argmin(
        self, axis: int | None = None, out: "Tensor | None" = None, keepdims: bool = False
    ) -> "Tensor":
        """The first position of the smallest value, or of a NaN."""
        return self._result("argmin", reductions.argmin(node_of(self), axis, keepdims), out)

    def trace(
        self,
        offset: int = 0,
        axis1: int = 0,
        axis2: int = 1,
        dtype: DTypeLike | None = None,
        out: "Tensor | None" = None,
    ) -> "Tensor":
        """`pw.trace` of this tensor."""
        return pw.trace(self, offset, axis1, axis2, dtype, out)

    def cumsum(
        self, axis: int | None = None, dtype: DTypeLike | None = None, out: "Tensor | None" = None
    ) -> "Tensor":
        """`pw.cumsum` of this tensor."""
        return pw.cumsum(self, axis, dtype, out)

    def cumprod(
        self, axis: int | None = None, dtype: DTypeLike | None = None, out: "Tensor | None" = None
    ) -> "Tensor":
        """`pw.cumprod` of this tensor."""
        return pw.cumprod(self, axis, dtype, out)

    def sort(
        self,
        axis: int = -1,
        kind: str | None = None,
        order: None = None,
        *,
        descending: bool = False,
        stable: bool | None = True,
    ) -> None:
        """Sort in place along an axis."""
        self[...] = pw.sort(self, index(axis), kind, order, descending=descending, stable=stable)

    def argsort(
        self,
        axis: int | None = -1,
        kind: str | None = None,
        order: None = None,
        *,
        descending: bool = False,
        stable: bool | None = True,
    ) -> "Tensor":
        """`pw.argsort` of this tensor."""
        return pw.argsort(self, axis, kind, order, descending=descending, stable=stable)

    def partition(
        self, kth: ArrayLike, axis: int = -1, kind: str = "introselect", order: None = None
    ) -> None:
        """`pw.partition`, in place."""
        self[...] = pw.partition(self, kth, index(axis), kind, order)

    def argpartition(
        self, kth: ArrayLike, axis: int | None = -1, kind: str = "introselect", order: None = None
    ) -> "Tensor":
        """`pw.argpartition` of this tensor."""
        return pw.argpartition(self, kth, axis, kind, order)

    def searchsorted(
        self, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None
    ) -> "Tensor":
        """`pw.searchsorted` of this tensor."""
        return pw.searchsorted(self, v, side, sorter)

    # Autograd.

    @property
    def requires_grad(self) -> bool:
        """Whether gradients flow through this tensor."""
        if self._base is None and not open_recordings:
            return self._node.tape is not None
        return tape_of(self) is not None and not is_detached(self)

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self.requires_grad_(value)

    @property
    def is_leaf(self) -> bool:
        """Whether it is not the tracked result of an op. Only leaves get a `grad`."""
        if not self.requires_grad:
            return True
        tape_node = tape_of(self) if self._base is None else None
        return tape_node is not None and tape_node.is_leaf and tape_node.owner() is self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Start or stop tracking gradients. A view that starts gets elements of its own."""
        from pyweb_tensor._src.autograd.tape import as_leaf

        if bool(requires_grad) == self.requires_grad:
            return self
        if not self.is_leaf:
            raise GradientError("requires_grad_: this is the result of an op; use .detach()")
        if requires_grad and self.dtype.kind not in "fc":
            raise DTypeError(
                f"requires_grad: {self.dtype} has no gradients; convert with .astype(pw.float32)"
            )
        value = node_of(self)
        self._own(as_leaf(value, self) if requires_grad else views.untracked(value))
        self._is_array = True
        del value
        backlog.publish()
        return self

    @property
    def grad(self) -> Self | Any:  # Not `| None`, which every use would have to rule out.
        """The sum of the gradients that `backward` has left here since this was set to `None`."""
        if open_recordings and modes.recording:
            return modes.recording.grad_of(self)
        return getattr(self, "_grad", None)

    @grad.setter
    def grad(self, value: Self | None) -> None:
        if value is not None:
            if not isinstance(value, Tensor) or (
                value.dtype is not self.dtype and value.dtype != self.dtype
            ):
                found = getattr(value, "dtype", type(value).__name__)
                raise DTypeError(f"grad: has to be None or a tensor of {self.dtype}, got {found}")
            if value.shape != self.shape:
                raise ShapeError(f"grad: has to have shape {self.shape}, got {value.shape}")
            value = value if value._base is None else value.copy()
            value._is_array = True
        if open_recordings and modes.recording:
            modes.recording.set_grad(self, value)
        else:
            self._grad = value

    def detach(self) -> Self:
        """The same values, through which no gradient flows.

        Of a leaf it is a view, so a write to it reaches the leaf. Of any other it is a snapshot.
        """
        tape_node = tape_of(self)
        if tape_node.is_leaf if tape_node else not self._is_scalar:
            return self._viewed(Detached(*layout_of(self)))
        return self._wrap(views.copy(views.untracked(node_of(self))))

    def retain_grad(self) -> None:
        """Have `backward` fill in `grad`, though this is no leaf. A view gets its own elements."""
        from pyweb_tensor._src.autograd.tape import watched

        if not self.requires_grad:
            raise GradientError("retain_grad: this tensor does not require a gradient")
        if self.is_leaf:
            return
        value = node_of(self)
        if self._base is not None or value.tape.owner:
            value = watched(value)
        value.tape.owner = weakref.ref(self)
        self._own(value)

    def backward(
        self,
        gradient: ArrayLike | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
    ) -> None:
        """Add this tensor's gradient by each leaf to that leaf's `grad`, and start the work.

        Args:
            gradient: The gradient of this tensor itself. Needed unless it has one element.
            retain_graph: Keep the saved values, so that `backward` can run again.
            create_graph: Track the gradients too, for higher orders.
        """
        from pyweb_tensor._src.tensor.differentiation import backward

        backward([self], [gradient], retain_graph, create_graph)

    # Protocols: Python's copying, NumPy's dispatch, the Array API, DLPack and WebGPU.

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

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy:
            return np.asarray(Tensor.numpy(self), dtype)
        return np.asarray(self._shared(), dtype, copy=copy)

    def __buffer__(self, flags: int) -> memoryview:
        _buffer_errors.clear()
        try:
            memory = self._shared().data
        except BaseException as error:
            _buffer_errors[id(self)] = error
            raise
        if flags & _ANY_CONTIGUOUS:  # As `np.ndarray(buffer=t)` asks, which holds only the tensor.
            weakref.finalize(self, id, memory.obj)
        if BufferExporter is object:  # Python's own protocol makes a buffer hold its exporter.
            from pyweb_tensor._src.tensor.exporting import lenders

            lenders.add(self, memory)
        return memory

    def __release_buffer__(self, memory: memoryview) -> None:
        """Only for a class that has this does `np.frombuffer` hold on to the buffer."""

    @property
    def __array_interface__(self) -> dict[str, Any]:
        if id(self) in _buffer_errors:
            raise _buffer_errors.pop(id(self))
        # NumPy keeps `data` alive. With `strides`, Pillow asks for `tobytes`, not for a buffer.
        array = self._shared()
        return {**array.__array_interface__, "data": array, "strides": array.strides}

    def _shared(self) -> Array:
        """An array with the same elements, so that a write to either shows in both."""
        from pyweb_tensor._src.tensor.exporting import shared_array

        if modes.is_in_grad:
            _exportable(node_of(self))
        return self.numpy() if self._is_scalar else shared_array(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        from pyweb_tensor._src.tensor.interop import dispatch_ufunc

        return dispatch_ufunc(ufunc, method, inputs, options)

    def __array_function__(
        self, function: Any, types: tuple[type, ...], args: Any, options: dict[str, Any]
    ) -> Any:
        from pyweb_tensor._src.tensor.interop import dispatch_function

        return dispatch_function(function, types, args, options)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(
                f"there is no Array API version {api_version!r}; use one of {API_VERSIONS}"
            )
        return pw

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[Any, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if self.dtype == bfloat16:
            raise BufferError("__dlpack__: cannot export bfloat16; convert it to float32 first")
        host: Any = self._shared() if is_writable(self) and not copy else Tensor.numpy(self)
        # NumPy 2.0 takes only `stream`.
        options = {"stream": stream, "max_version": max_version, "dl_device": dl_device}
        return host.__dlpack__(**{key: x for key, x in options.items() if x is not None})

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_HOST

    def gpu_buffer(self) -> Any:
        """The `GPUBuffer` that holds the elements from now on, in row-major order.

        Every later in-place write is submitted to it at once. It is never destroyed or reused.
        """
        from pyweb_tensor._src.tensor.pinning import export

        return export(self)


wrap = Tensor._wrap
ORDINARY.add(Tensor)


def as_tensor(x: Any) -> Tensor:
    """A tensor with NumPy's meanings: `x` itself, a view of all of it, or a new one."""
    if not isinstance(x, Tensor):
        return wrap(node(x))
    if x._dialect is None:
        return x
    plain = object.__new__(Tensor)
    plain._base, plain._view, plain._via = base_of(x), layout_of(x), getattr(x, "_via", None)
    return plain


def as_any_tensor(x: Any) -> Tensor:
    """As `as_tensor`, but in its own class, whose methods may not have NumPy's meanings."""
    return x if isinstance(x, Tensor) else wrap(node(x))


def new_array(value: Node) -> Tensor:
    """An owner that in-place operators change even when it is 0-d."""
    tensor = wrap(value)
    tensor._is_array = True
    return tensor


def deliver(name: str, result: Node, out: Any) -> Tensor:
    """A function's result: in `out` under NumPy's rules, or else in a new tensor."""
    if out is None:
        return wrap(views.copy(result))
    if isinstance(out, np.ndarray):
        blank = new_array(graph.constant(0, as_dtype(out.dtype), out.shape, result.device))
        out[...] = deliver(name, result, blank).numpy()
        return out  # type: ignore[return-value]
    if not isinstance(out, Tensor):
        raise TypeError(f"{name}: out has to be a Tensor or an array, got a {type(out).__name__}")
    try:
        return out._receive(name, result)
    except DTypeError as error:  # Some of NumPy's functions convert to any `out`.
        raise NotForDevice(*error.args) from None


def lasting(tensor: Tensor) -> Tensor:
    """A new tensor of constants, such as an optimizer's state, that a jitted call may keep."""
    if modes.recording:
        modes.recording.adopt(tensor)
    return tensor


def _exportable(node: Node) -> Node:
    """A node whose values go to code that may compute with them."""
    if modes.is_in_grad:
        refuse_tracked("inside pw.grad, reading values", node)
    return node
