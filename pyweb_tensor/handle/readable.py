"""What a tensor tells about itself, and every way of reading its values."""

from collections.abc import Coroutine
from math import prod
from typing import Any

import numpy as np

from pyweb_tensor.backends import browser
from pyweb_tensor.backends.steps import Steps, run_async, run_blocking
from pyweb_tensor.core.dtypes import Array, DType
from pyweb_tensor.core.errors import DTypeError, ShapeError
from pyweb_tensor.core.modes import modes
from pyweb_tensor.core.node import Node, refuse_tracked
from pyweb_tensor.core.view import dense
from pyweb_tensor.engine.devices import devices
from pyweb_tensor.engine.reading import read
from pyweb_tensor.handle import printing
from pyweb_tensor.handle.base import Handle, node_of, owner_of
from pyweb_tensor.handle.device import Device


class Readable(Handle):
    __slots__ = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self._node.shape if self._base is None else self._view.shape

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return owner_of(self)._node.dtype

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
    def device(self) -> Device:
        """Where the tensor is, or is going to be."""
        return Device(owner_of(self)._node.device or run_blocking(devices.open_default()))

    def data(self, out: Any = None) -> Coroutine[Any, Any, Array]:
        """Await the values as they are at this call, as a NumPy array. This works on every host.

        Args:
            out: An array of the same shape and dtype, to fill and return; or a JS typed array of
                the same size and dtype.
        """
        if out is None:
            return run_async(read(_numbers(node_of(self))))
        if browser.is_js(out):
            from pyweb_tensor.handle.raw_reads import read_typed

            return run_async(read_typed(_numbers(node_of(self)), out))
        if not isinstance(out, np.ndarray) or out.dtype != self.dtype.dtype:
            found = getattr(out, "dtype", type(out).__name__)
            raise DTypeError(f"data: out has to be a NumPy array of {self.dtype}, got {found}")
        if out.shape != self.shape:
            raise ShapeError(f"data: out has shape {out.shape}, and the tensor has {self.shape}")
        return run_async(_read_into(_numbers(node_of(self)), out))

    def read_bytes_async(self, out: Any, offset: int = 0) -> Coroutine[Any, Any, Any]:
        """Await a range of the bytes that the elements have in row-major order. Returns `out`.

        Args:
            out: What to fill, whose size is that of the range: a JS typed array or `DataView`, or
                a writable buffer such as a `bytearray` or a contiguous NumPy array.
            offset: Where the range starts, in bytes.
        """
        from pyweb_tensor.handle.raw_reads import read_bytes

        return run_async(read_bytes(_numbers(node_of(self)), out, offset))

    def tolist_async(self) -> Coroutine[Any, Any, Any]:
        """Await the values as nested lists."""
        return run_async(_read_list(_numbers(node_of(self))))

    def item_async(self) -> Coroutine[Any, Any, Any]:
        """Await the only element, as a Python number."""
        return run_async(_read_item(_numbers(self._single("item_async"))))

    def numpy(self) -> Array:
        """The values as a new NumPy array. Blocks until they are ready."""
        return run_blocking(read(_numbers(node_of(self))))

    def to_numpy(self) -> Array:
        """The same as `numpy`. Matplotlib looks for this name, or else reads element by element."""
        return self.numpy()

    def tolist(self) -> Any:
        """The values as nested lists. Blocks until they are ready."""
        return self.numpy().tolist()

    def item(self) -> Any:
        """The only element, as a Python number. Blocks until it is ready."""
        return run_blocking(_read_item(_numbers(self._single("item"))))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor cannot become a NumPy array without a copy")
        return self.numpy() if dtype is None else self.numpy().astype(dtype, copy=False)

    def __bool__(self) -> bool:
        return bool(run_blocking(_read_item(self._single("bool", ".any() or .all()"))))

    def __float__(self) -> float:
        return float(run_blocking(_read_item(_numbers(self._single("float")))))

    def __complex__(self) -> complex:
        return complex(run_blocking(_read_item(_numbers(self._single("complex")))))

    def __int__(self) -> int:
        return int(run_blocking(_read_item(self._single("int"))))

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError(
                f"only a 0-d integer tensor is an index, not {self.dtype} of shape {self.shape}"
            )
        return int(self)

    def __round__(self, ndigits: int | None = None) -> float:
        value: float = run_blocking(_read_item(self._single("round")))
        return round(value, ndigits)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d tensor has no length and cannot be iterated; use .item()")
        return self.shape[0]

    def __repr__(self) -> str:
        return printing.to_repr(node_of(self))

    def __str__(self) -> str:
        return printing.to_str(node_of(self))

    def __format__(self, spec: str) -> str:
        if not spec:
            return str(self)
        return format(run_blocking(_read_item(self._single(f"format {spec!r}"))), spec)

    def _single(self, name: str, remedy: str = "a reduction or an index") -> Node:
        if prod(self.shape) != 1:
            raise ShapeError(
                f"{name}: needs one element, but the shape is {self.shape}; use {remedy}"
            )
        return node_of(self)


def _numbers(node: Node) -> Node:
    """A node whose values go to code that may compute with them."""
    if modes.is_in_grad:
        refuse_tracked("inside pw.grad, reading values", node)
    return node


def _read_into(node: Node, out: Array) -> Steps[Array]:
    out[...] = yield from read(node)
    return out


def _read_list(node: Node) -> Steps[Any]:
    return (yield from read(node)).tolist()


def _read_item(node: Node) -> Steps[Any]:
    return (yield from read(node)).item()
