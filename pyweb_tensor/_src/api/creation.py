"""Making tensors. Python floats default to float32, ints to int32, and arrays keep their dtype."""

import math
from collections.abc import Iterable
from operator import index
from typing import Any, TypeAlias

import numpy as np

from pyweb_tensor._src.graph.dtypes import (
    WIDE,
    Array,
    DType,
    as_dtype,
    bfloat16,
    decode,
    default_dtype,
    defaults,
    float64,
    int64,
    optional_dtype,
    promote_all,
    real_dtype,
    requested_dtype,
)
from pyweb_tensor._src.graph.errors import NotForDevice, ShapeError
from pyweb_tensor._src.graph.functions import creation, ranges, views
from pyweb_tensor._src.graph.modes import refuse_in_jit
from pyweb_tensor._src.graph.node import Node, cast, constant, nominal_dtype, refuse_tracked
from pyweb_tensor._src.graph.shapes import as_shape, broadcast_shapes, resolve_reshape
from pyweb_tensor._src.graph.view import dense
from pyweb_tensor._src.tensor.device import Device, backend_for
from pyweb_tensor._src.tensor.handle import layout_of, node_of, operand, owner_of, to_node
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor, new_array, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike, DTypeLike, ShapeLike

Place: TypeAlias = Device | str | None


def tensor(
    data: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    shape: ShapeLike | None = None,
    device: Place = None,
    requires_grad: bool = False,
) -> Tensor:
    """A new tensor with a snapshot of `data`.

    Args:
        data: A number, nested lists, a NumPy array, a JS typed array or a tensor.
        dtype: `pw.float32`, `np.float32`, `"float32"` or `"f32"`, for example.
        shape: A shape to give the elements.
        device: Where to put it, if not on the default device.
        requires_grad: Make it a leaf, in whose `grad` `backward` leaves a gradient.
    """
    if isinstance(data, Tensor) and device is not None:
        data = data.to_device(device)
    made = to_node(data, None if dtype is None else as_dtype(dtype), backend_for(device))
    if shape is not None:
        made = views.reshape(made, resolve_reshape(made.shape, shape))
    return new_array(views.untracked(made)).requires_grad_() if requires_grad else new_array(made)


def asarray(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: Place = None,
    copy: bool | None = None,
) -> Tensor:
    """`a` itself if it is already such a tensor, or else a new one as from `pw.tensor`.

    `order` asks for consecutive elements, by row (`"C"`) or by column (`"F"`). `copy=True` always
    copies. `copy=False` raises instead of copying, and shares the elements of a NumPy array.
    """
    dtype = optional_dtype(dtype)
    is_array = copy is None and hasattr(a, "_stands_for_array")  # In a jitted function.
    if isinstance(a, Tensor) and not copy and not is_array:
        same_dtype = dtype is None or (
            dtype is a.dtype and (copy is False or not node_of(a).is_weak)
        )
        if same_dtype and (device is None or a.device == device) and _has_order(a, order):
            return a
    if copy is False and type(a) is np.ndarray and a.dtype.isnative:
        is_in_order = order not in ("C", "F") or (a.T if order == "F" else a).flags.c_contiguous
        if is_in_order and (dtype is None or dtype == a.dtype):
            return _sharing(a.T, device).T if order == "F" else _sharing(a, device)
    if copy is False:
        raise ValueError("asarray: making this tensor takes a copy, but copy=False")
    return _in_order(tensor(a, dtype, device=device), order)


asanyarray = asarray


def _sharing(array: Array, device: Place = None) -> Tensor:
    """A tensor that is kept in step with an array, or is read-only as that is."""
    from pyweb_tensor._src.tensor.exporting import borrow

    made = tensor(array, device=device)
    if array.flags.writeable:
        refuse_in_jit("it shares a NumPy array's memory; pass the tensor as an argument")
        borrow(made, array)
    else:
        made.flags.writeable = False
    return made


def _has_order(x: Tensor, order: str | None) -> bool:
    if order not in (None, "K", "A", "C", "F"):
        raise ValueError(f"order has to be 'C', 'F', 'A' or 'K', got {order!r}")
    return order not in ("C", "F") or layout_of(x.T if order == "F" else x).is_dense


def _in_order(x: Tensor, order: str | None) -> Tensor:
    """A new row-major tensor, or its values stored by column if that is the order."""
    return x if order == "C" or _has_order(x, order) else tensor(x.T).T


def array(
    object: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    ndmin: int = 0,
) -> Tensor:
    """`pw.asarray`, but a copy by default, and with at least `ndmin` axes."""
    x = asarray(object, dtype, order, copy=copy)
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


def ascontiguousarray(a: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor with at least one axis and consecutive rows: `a` itself, if it is one."""
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor with at least one axis and consecutive columns: `a` itself, if it is one."""
    return array(a, dtype, copy=None, order="F", ndmin=1)


def copy(a: ArrayLike, order: str = "K") -> Tensor:
    """A tensor with the same values, which later writes to either do not reach."""
    return array(a, order=order)


def fromiter(iter: Iterable[Any], dtype: DTypeLike, count: int = -1) -> Tensor:
    """A vector of the first `count` numbers that an iterable gives, or of all."""
    target = requested_dtype(dtype)
    return tensor(np.fromiter(iter, target.dtype, count), target)


def frombuffer(buffer: Any, dtype: DTypeLike = float, count: int = -1, offset: int = 0) -> Tensor:
    """A vector of `count` elements, or all, from `offset` bytes into a buffer.

    It shares a buffer that can be written to. If it has to convert one, it is read-only.
    """
    if isinstance(buffer, Tensor):  # Python 3.11's buffer protocol would lose a read's error.
        buffer = np.asarray(buffer.reshape(-1).view("uint8"))
    target = as_dtype(dtype)
    is_numpys = isinstance(dtype, np.dtype) or (isinstance(dtype, str) and dtype.startswith(">"))
    found = np.frombuffer(buffer, dtype if is_numpys else target._stored, count, offset)
    if found.flags.writeable and found.dtype.isnative and target is not bfloat16:
        return _sharing(found)
    made = tensor(decode(found, target), target)
    made.flags.writeable = not found.flags.writeable
    return made


def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: Place = None,
) -> Tensor:
    """A tensor with `fill_value` in every element."""
    sizes, backend = as_shape("full", shape), backend_for(device)
    if dtype is not None and not isinstance(fill_value, (Tensor, int, float, complex)):
        fill_value = tensor(fill_value, dtype, device=device)
    value = operand(fill_value)
    if isinstance(value, (int, float, complex)):
        made = constant(value, optional_dtype(dtype) or default_dtype(value), sizes, backend)
    elif broadcast_shapes("full", value.shape, sizes) == sizes:
        blank = constant(0, optional_dtype(dtype) or value.dtype, sizes, backend)
        made = views.update(blank, dense(sizes), value)
    else:
        raise ShapeError(f"full: a fill value of shape {value.shape} does not broadcast to {sizes}")
    creation.check_size(sizes, made.dtype.itemsize, backend)
    return _in_order(new_array(made), order)


def zeros(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str = "C", *, device: Place = None
) -> Tensor:
    """A tensor of zeros, float32 by default."""
    dtype = defaults.real if dtype is None else dtype
    return full(as_shape("zeros", shape), 0, dtype, order, device=device)


def ones(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str = "C", *, device: Place = None
) -> Tensor:
    """A tensor of ones, float32 by default."""
    dtype = defaults.real if dtype is None else dtype
    return full(as_shape("ones", shape), 1, dtype, order, device=device)


def empty(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str = "C", *, device: Place = None
) -> Tensor:
    """A tensor to be filled in, float32 by default. It holds zeros, which cost nothing."""
    dtype = defaults.real if dtype is None else dtype
    return full(as_shape("empty", shape), 0, dtype, order, device=device)


def full_like(
    a: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: Place = None,
) -> Tensor:
    """`pw.full` with, by default, the shape, dtype and device of `a`."""
    like = a if isinstance(a, np.ndarray) else as_tensor(a)
    if device is None and isinstance(like, Tensor) and (backend := owner_of(like)._node.device):
        device = Device(backend)
    sizes = like.shape if shape is None else shape
    return full(sizes, fill_value, like.dtype if dtype is None else dtype, order, device=device)


def zeros_like(
    a: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: Place = None,
) -> Tensor:
    """Zeros with, by default, the shape, dtype and device of `a`."""
    return full_like(a, 0, dtype, order, shape=shape, device=device)


def ones_like(
    a: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: Place = None,
) -> Tensor:
    """Ones with, by default, the shape, dtype and device of `a`."""
    return full_like(a, 1, dtype, order, shape=shape, device=device)


def empty_like(
    a: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: Place = None,
) -> Tensor:
    """`pw.empty` with, by default, the shape, dtype and device of `a`."""
    return full_like(a, 0, dtype, order, shape=shape, device=device)


def arange(
    start: ArrayLike | None = None,
    stop: ArrayLike | None = None,
    step: ArrayLike = 1,
    dtype: DTypeLike | None = None,
    *,
    device: Place = None,
) -> Tensor:
    """Values from `start`, `step` apart, up to but not including `stop`; or from 0 to `start`."""
    step = 1 if step is None else step
    bounds = (0, start, step) if stop is None else (0 if start is None else start, stop, step)
    first, end, stride = (_number("arange", bound) for bound in bounds)
    if stride == 0 or not all(map(math.isfinite, (first, end, stride))):
        raise ValueError(
            f"arange: got {first}, {end} and step {stride}; use finite values and a nonzero step"
        )
    exact = all(isinstance(bound, int) for bound in (first, end, stride))
    count = max(-((first - end) // stride) if exact else math.ceil((end - first) / stride), 0)
    count, backend = int(count), backend_for(device)
    ends = (first, first + max(count - 1, 0) * stride) if exact else (float(first), float(end))
    target = optional_dtype(dtype) or promote_all(*map(default_dtype, ends), *_wide_dtypes(bounds))
    creation.check_size((count,), target.itemsize, backend)
    if target.kind in "fc":
        if real_dtype(target) is float64:
            stride = (float(first) + stride) - first  # The step that NumPy takes.
        at = creation.iota((count,), backend)
        return wrap(cast(ranges.floats(float(first), float(stride), at, count - 1, target), target))
    whole_step = int(first + stride) - int(first)  # As NumPy does when it truncates.
    return wrap(ranges.integers(int(first), whole_step, count, target, backend))


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: Place = None,
) -> Tensor:
    """A matrix with ones on the diagonal `k` places above the main one, float32 by default."""
    rows, columns = as_shape("eye", (N, N if M is None else M))
    target, backend = optional_dtype(dtype) or defaults.real, backend_for(device)
    creation.check_size((rows, columns), target.itemsize, backend)
    return wrap(ranges.eye(rows, columns, index(k), target, backend))


def astype(x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: Place = None) -> Tensor:
    """The values in another dtype. Floats become integers by truncation, clamped, with NaN as 0."""
    if not isinstance(x, Tensor):
        is_shared = not copy and type(x) is np.ndarray and as_dtype(dtype) == x.dtype
        return asarray(x, dtype, device=device, copy=not is_shared)
    return (x if device is None else x.to_device(device)).astype(dtype, copy=copy)


def _wide_dtypes(values: Iterable[Any]) -> list[DType]:
    """float64 or int64, for each value that has 64 bits in more than name."""
    given = [operand(value) for value in values if hasattr(value, "dtype")]
    wide = [x.dtype for x in given if isinstance(x, Node) and nominal_dtype(x) in WIDE]
    return [float64 if dtype.kind == "f" else int64 for dtype in wide]


def _number(name: str, value: Any) -> float:
    if isinstance(value, Tensor):
        refuse_tracked(f"{name}, which reads its bounds,", node_of(value))
    number = value.item() if hasattr(value, "item") else value
    if not isinstance(number, (int, float)):
        raise NotForDevice(f"{name}: expected a real number, got {value!r}")
    return number
