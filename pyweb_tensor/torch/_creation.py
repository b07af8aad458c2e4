"""Making tensors of constants and of ranges.

Each function also takes `dtype`, `device`, `requires_grad`, `layout`, `pin_memory` and `out`.
"""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Sequence
from functools import wraps
from numbers import Integral
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import (
    INT_RANGE,
    DType,
    bool_,
    complex_dtype,
    default_dtype,
    defaults,
    float32,
    float64,
    int32,
    int64,
    optional_dtype,
    working,
)
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions import ranges
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.views import broadcast_to, reshape
from pyweb_tensor._src.graph.node import Node, binary, cast, constant
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import as_shape
from pyweb_tensor._src.graph.view import dense
from pyweb_tensor._src.tensor.handle import operand, to_node
from pyweb_tensor.torch import _dtypes
from pyweb_tensor.torch._base import created
from pyweb_tensor.torch._names import unpacked
from pyweb_tensor.torch._ops.table import (
    Number,
    Tensor,
    deliver,
    named,
    number,
)

__all__ = [
    "arange", "bartlett_window", "blackman_window", "empty", "empty_like", "empty_permuted",
    "empty_strided", "eye", "full", "full_like", "hamming_window", "hann_window", "kaiser_window",
    "linspace", "logspace", "ones", "ones_like", "range", "scalar_tensor", "tril_indices",
    "triu_indices", "zeros", "zeros_like",
]  # fmt: skip

_VECTOR_BYTES = 32
_ONE_THREAD = 32768  # The rounding of a longer range depends on how many threads PyTorch has.


def factory(define: Callable[..., Node]) -> Callable[..., Tensor]:
    """The function for a definition, which takes the engine's `dtype` or None, and gives a node."""

    @wraps(define)
    def call(
        *args: Any,
        dtype: Any = None,
        device: Any = None,
        requires_grad: bool = False,
        layout: Any = None,
        pin_memory: bool | None = False,
        memory_format: Any = None,
        out: Tensor = None,
        **options: Any,
    ) -> Tensor:
        if layout is not None and layout is not _dtypes.strided:
            raise NotImplementedError(
                f"{define.__name__}: only strided tensors exist, not {layout}"
            )
        if out is not None and not isinstance(out, pw.Tensor):
            raise TypeError(f"{define.__name__}: out has to be a tensor, got {out!r}")
        wanted = optional_dtype(out.dtype if dtype is None and out is not None else dtype)
        value = defaults.of_torch.call(define, *args, dtype=wanted, **options)
        if out is not None:
            made = deliver(define.__name__, created(value, out.device), out)
            return made.requires_grad_(requires_grad or made.requires_grad)
        made = created(value, device)
        if memory_format not in (None, _dtypes.preserve_format, _dtypes.contiguous_format):
            made = made.contiguous(memory_format=memory_format)
        return made.requires_grad_() if requires_grad else made

    return call


def _filled(name: str, size: Any, value: Number, dtype: DType | None) -> Node:
    shape, filling = as_shape(name, size), operand(value)
    if isinstance(filling, Node):
        if filling.size != 1:
            raise TypeError(f"{name}: the value has to be a number, got shape {filling.shape}")
        dtype = dtype or default_dtype(filling.dtype.dtype.type(0).item())
        return broadcast_to(cast(reshape(filling, ()), dtype), shape)
    dtype = dtype or default_dtype(filling)
    if dtype.kind == "u" and isinstance(filling, int) and filling < 0:
        filling += INT_RANGE[dtype][1] + 1
    return constant(filling, dtype, shape)


@factory
def full(size: Sequence[int], fill_value: Number, *, dtype: Any = None) -> Node:
    """One value throughout."""
    return _filled("full", size, fill_value, dtype)


def _uniform(name: str, value: float, doc: str) -> Callable[..., Tensor]:
    def define(*sizes: Any, size: Sequence[int] | None = None, dtype: Any = None) -> Node:
        shape = as_shape(name, unpacked(sizes) if size is None else size)
        return constant(value, dtype or defaults.of_torch.real, shape)

    return factory(named(define, name, doc))


zeros, ones = _uniform("zeros", 0, "Zeros."), _uniform("ones", 1, "Ones.")
empty = _uniform("empty", 0, "A tensor whose values are yet to be set. Here they are zeros.")


def empty_strided(size: Sequence[int], stride: Sequence[int], **options: Any) -> Tensor:
    """`empty`, with the given strides."""
    is_tracked = options.pop("requires_grad", False)
    reach = sum((n - 1) * step for n, step in zip(size, stride, strict=False))
    found = empty(reach + 1 if math.prod(size) else 0, **options).as_strided(size, stride)
    return found.requires_grad_(is_tracked)


def empty_permuted(size: Sequence[int], physical_layout: Sequence[int], **options: Any) -> Tensor:
    """`empty`, with the dimensions in memory in the given order."""
    strides = dict(
        zip(physical_layout, dense(tuple(size[at] for at in physical_layout)).strides, strict=True)
    )
    return empty_strided(size, [strides[at] for at in builtins.range(len(size))], **options)


@factory
def scalar_tensor(s: Number, *, dtype: Any = None) -> Node:
    """A 0-d tensor, by default of floats."""
    return _filled("scalar_tensor", (), s, dtype or defaults.of_torch.real)


def _as(input: Tensor, options: dict[str, Any]) -> dict[str, Any]:
    """The options, with the dtype and the device of a tensor for those that are not given."""
    if not isinstance(input, pw.Tensor):
        raise TypeError(f"expected a tensor, got a {type(input).__name__}; use torch.tensor()")
    if options.get("dtype") is None:
        options["dtype"] = input.dtype
    if options.get("device") is None:
        options["device"] = input.device
    return options


def full_like(input: Tensor, fill_value: Number, **options: Any) -> Tensor:
    """`full`, with the shape of `input` and by default its dtype and device."""
    return full(fill_value=fill_value, **_as(input, options), size=input.shape)


def zeros_like(input: Tensor, **options: Any) -> Tensor:
    """`full_like`, of zeros."""
    return full_like(input, 0, **options)


def ones_like(input: Tensor, **options: Any) -> Tensor:
    """`full_like`, of ones."""
    return full_like(input, 1, **options)


def empty_like(input: Tensor, **options: Any) -> Tensor:
    """`empty`, with the shape of `input` and by default its dtype and device."""
    return full_like(input, 0, **options)


def like_self(make: Callable[..., Tensor], name: str) -> Callable[..., Tensor]:
    """The method that makes a new tensor as `make` does."""

    def method(self: Tensor, *args: Any, **options: Any) -> Tensor:
        return make(*args, **_as(self, options))

    return named(method, f"new_{name}", f"`torch.{name}`, by default with this dtype and device.")


@factory
def copied(data: Any, *, dtype: Any = None) -> Node:
    return to_node(data, dtype)


@factory
def eye(n: int, m: int | None = None, *, dtype: Any = None) -> Node:
    """The identity matrix."""
    rows, columns = as_shape("eye", (n, n if m is None else m))
    return ranges.eye(rows, columns, 0, dtype or defaults.of_torch.real, None)


def _spaced(name: str, start: Any, step: Any, count: int, dtype: DType) -> Node:
    if dtype is bool_ or dtype.kind == "c":
        raise NotImplementedError(f"{name} is not implemented for {dtype}")
    if dtype.kind == "f":
        return cast(ranges.floats(start, step, iota((count,)), count, dtype), dtype)
    start, step = int(start), int(step)
    is_narrow = max(abs(start), abs(start + step * count)) <= INT_RANGE[int32][1]
    return cast(ranges.integers(start, step, count, int32 if is_narrow else int64, None), dtype)


def _in_lanes(start: float, step: float, count: int, dtype: DType) -> Node:
    """A range with the rounding of PyTorch's x86 kernel, which decides the sign of a value near 0.

    It rounds the first value of each vector, and steps from that. What is left after the last
    pair of vectors is rounded once.
    """
    lanes, index = _VECTOR_BYTES // dtype.itemsize, np.arange(count)
    lane = np.where(index < count - count % (2 * lanes), index % lanes, 0)
    fraction, exponent = math.frexp(step)
    coarse = math.ldexp(math.trunc(fraction * 2**26), exponent - 26)

    def stepped(origin: Any, steps: Any) -> Any:
        """As a fused multiply-add does it: both parts of the step multiply exactly."""
        return (origin + steps * coarse + steps * (step - coarse)).astype(dtype.dtype)

    with np.errstate(over="ignore"):
        return to_node(stepped(stepped(start, index - lane), lane), dtype)


def _steps(name: str, start: Any, end: Any, step: Any) -> Any:
    """How many steps lead from `start` to `end`."""
    if not step or (end - start) * step < 0 or not (math.isfinite(start) and math.isfinite(end)):
        raise ShapeError(f"{name}: steps of {step} do not lead from {start} to {end}")
    return (end - start) / step


@factory
def arange(start: Number = 0, end: Number = None, step: Number = 1, *, dtype: Any = None) -> Node:
    """Numbers `step` apart, from `start` up to but not including `end`."""
    start, end, step = map(number, (0, start, step) if end is None else (start, end, step))
    if dtype is int64 and math.isfinite(end):
        start, end, step = int(start), int(end), int(step)
    count = math.ceil(_steps("arange", start, end, step))
    if is_whole := all(isinstance(x, Integral) for x in (start, end, step)):
        count = len(builtins.range(start, end, step))
    dtype = dtype or (int64 if is_whole else defaults.real)
    if (start % 1 or step % 1) and dtype in (float32, float64) and 1 < count <= _ONE_THREAD:
        return _in_lanes(float(start), float(step), count, dtype)
    return _spaced("arange", start, step, count, dtype)


@factory
def range(start: Number, end: Number, step: Number = 1, *, dtype: Any = None) -> Node:
    """`arange`, with `end` included."""
    start, end, step = map(number, (start, end, step))
    count = math.floor(_steps("range", start, end, step)) + 1
    return _spaced("range", start, step, count, dtype or defaults.real)


def _evenly(name: str, start: Number, end: Number, steps: int, dtype: DType | None) -> Node:
    """In floats that have all the digits of `dtype`."""
    start, end, (count,) = number(start), number(end), as_shape(name, steps)
    inside = working(dtype or defaults.real) if dtype is None or dtype.kind in "fc" else float64
    parts = [
        ranges.linspace(float(a), float(b), count, True, inside, None)
        for a, b in ((start.real, end.real), (start.imag, end.imag))
    ]
    is_complex = isinstance(start, complex) or isinstance(end, complex)
    return binary(ops.COMPLEX, *parts) if is_complex else parts[0]


@factory
def linspace(start: Number, end: Number, steps: int, *, dtype: Any = None) -> Node:
    """`steps` evenly spaced numbers, both ends included."""
    if dtype is not None and dtype.kind in "iu":
        start, end = int(start), int(end)
    found = _evenly("linspace", start, end, steps, dtype)
    return cast(found, dtype or (found.dtype if found.dtype.kind == "c" else defaults.real))


@factory
def logspace(
    start: Number, end: Number, steps: int, base: float = 10.0, *, dtype: Any = None
) -> Node:
    """`base` to the powers of `linspace`."""
    if dtype is not None and dtype.kind in "iu":
        start, end = int(start), int(end)
    found = binary(ops.POWER, base, _evenly("logspace", start, end, steps, float64))
    is_complex = found.dtype.kind == "c"
    return cast(found, dtype or (complex_dtype(defaults.real) if is_complex else defaults.real))


@factory
def tril_indices(row: int, col: int, offset: int = 0, *, dtype: Any = None) -> Node:
    """The rows and the columns of the elements on and below a diagonal."""
    return to_node(np.stack(np.tril_indices(row, offset, col)), dtype or int64)


@factory
def triu_indices(row: int, col: int, offset: int = 0, *, dtype: Any = None) -> Node:
    """The rows and the columns of the elements on and above a diagonal."""
    return to_node(np.stack(np.triu_indices(row, offset, col)), dtype or int64)


# Windows. A periodic one is the symmetric one that is longer by 1, without its last point.


def _window(name: str, length: int, periodic: bool, dtype: Any, shape: Callable[..., Any]) -> Node:
    """`shape` takes positions from -1 to 1."""
    (count,) = as_shape(name, length)
    if dtype is not None and dtype.kind != "f":
        raise ShapeError(f"{name}: a window has a floating-point dtype, got {dtype}")
    values = np.ones(count) if count < 2 else shape(np.linspace(-1, 1, count, not periodic))
    return to_node(values, dtype or defaults.real)


@factory
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: Any = None,
) -> Node:
    """A raised cosine."""
    return _window(
        "hamming_window", window_length, periodic, dtype, lambda x: alpha + beta * np.cos(np.pi * x)
    )


def hann_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """A raised cosine that starts from zero."""
    return hamming_window(window_length, periodic, 0.5, 0.5, **options)


@factory
def bartlett_window(window_length: int, periodic: bool = True, *, dtype: Any = None) -> Node:
    """A triangle."""
    return _window("bartlett_window", window_length, periodic, dtype, lambda x: 1 - abs(x))


@factory
def blackman_window(window_length: int, periodic: bool = True, *, dtype: Any = None) -> Node:
    """A sum of three cosines."""

    def shape(x: Any) -> Any:
        return 0.42 + 0.5 * np.cos(np.pi * x) + 0.08 * np.cos(2 * np.pi * x)

    return _window("blackman_window", window_length, periodic, dtype, shape)


@factory
def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, *, dtype: Any = None
) -> Node:
    """Kaiser's window, whose `beta` trades the main lobe's width for lower side lobes."""

    def shape(x: Any) -> Any:
        return np.i0(beta * np.sqrt(1 - x * x)) / np.i0(beta)

    return _window("kaiser_window", window_length, periodic, dtype, shape)
