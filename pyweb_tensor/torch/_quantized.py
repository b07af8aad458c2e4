"""Quantized tensors, and the rounding that imitates them in training."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import pyweb_tensor.torch as torch
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor.torch import _dtypes
from pyweb_tensor.torch._ops.table import Number, Tensor, as_dim, number, op, ranked

_LEAST_SCALE = 6.1e-5  # About the least normal float16.


class qscheme(_dtypes._Constant):
    """How a quantized tensor's integers stand for real numbers."""


per_tensor_affine, per_channel_affine = qscheme("per_tensor_affine"), qscheme("per_channel_affine")


class _QuantizedDType(_dtypes.dtype):
    """The dtype of a quantized tensor, which no ordinary tensor can have."""

    def __init__(self, name: str, stored: _dtypes.dtype) -> None:
        self.name, self.kind, self.itemsize, self.stored = name, "q", stored.itemsize, stored
        self.is_floating_point = self.is_complex = False

    @property
    def _plain(self) -> DType:  # type: ignore[override]
        raise DTypeError(f"only a quantized tensor has {self}; use torch.quantize_per_tensor")

    __eq__, __hash__ = object.__eq__, object.__hash__


quint8, qint8 = _QuantizedDType("quint8", _dtypes.uint8), _QuantizedDType("qint8", _dtypes.int8)
qint32 = _QuantizedDType("qint32", _dtypes.int32)


class QuantizedTensor:
    """Integers that stand for `(integer - zero_point) * scale`.

    It is no `torch.Tensor`, so an op that it lacks raises.
    """

    is_quantized, is_sparse, requires_grad = True, False, False
    __array_ufunc__ = None

    def __init__(
        self, integers: Tensor, scale: Any, zero_point: Any, dtype: Any, axis: int | None = None
    ) -> None:
        self._integers, self._scale, self._zero_point = integers, scale, zero_point
        self.dtype, self._axis = dtype, axis

    shape = property(lambda self: self._integers.shape)
    device = property(lambda self: self._integers.device)
    ndim = property(lambda self: self._integers.ndim)

    def size(self, dim: int | None = None) -> Any:
        """The shape, or the size of one dimension."""
        return self.shape if dim is None else self.shape[dim]

    def qscheme(self) -> qscheme:
        """Whether it has one scale, or one for each channel."""
        return per_tensor_affine if self._axis is None else per_channel_affine

    def _having(self, name: str, scheme: Any) -> QuantizedTensor:
        if self.qscheme() is not scheme:
            raise RuntimeError(f"{name}: needs a tensor that is {scheme}, got {self.qscheme()}")
        return self

    def _with(self, integers: Tensor) -> QuantizedTensor:
        return QuantizedTensor(integers, self._scale, self._zero_point, self.dtype, self._axis)

    def int_repr(self) -> Tensor:
        """The integers."""
        return self._integers.clone()

    def q_scale(self) -> Any:
        """The one scale."""
        return self._having("q_scale", per_tensor_affine)._scale

    def q_zero_point(self) -> Any:
        """The one integer that stands for zero."""
        return self._having("q_zero_point", per_tensor_affine)._zero_point

    def q_per_channel_scales(self) -> Tensor:
        """Each channel's scale."""
        return self._having("q_per_channel_scales", per_channel_affine)._scale.double()

    def q_per_channel_zero_points(self) -> Tensor:
        """Each channel's integer for zero."""
        return self._having("q_per_channel_zero_points", per_channel_affine)._zero_point.long()

    def q_per_channel_axis(self) -> int | None:
        """The dimension of the channels."""
        return self._having("q_per_channel_axis", per_channel_affine)._axis

    def dequantize(self) -> Tensor:
        """The numbers that it stands for, in float32."""
        scale, zero = _aligned(self._integers, self._scale, self._zero_point, self._axis)
        return (self._integers.float() - zero) * scale

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        raise NotImplementedError("a quantized tensor cannot do this here; call .dequantize()")

    __eq__ = __ne__ = __bool__ = __array__ = _refuse
    __hash__ = object.__hash__

    @classmethod
    def __torch_function__(cls, func: Callable[..., Any], *args: Any) -> NoReturn:
        raise NotImplementedError(f"{func.__name__}: no quantized tensors; call .dequantize()")

    def __repr__(self) -> str:
        parts = [f"size={tuple(self.shape)}", f"dtype={self.dtype}"]
        parts += [f"quantization_scheme={self.qscheme()}", f"scale={self._scale}"]
        parts += [f"zero_point={self._zero_point}"]
        parts += [] if self._axis is None else [f"axis={self._axis}"]
        return f"{self.dequantize().cpu()!r}"[:-1] + f",\n       {', '.join(parts)})"


def _aligned(x: Tensor, scale: Any, zero_point: Any, axis: int | None) -> tuple[Tensor, Tensor]:
    """The scale and the zero point in float32, shaped to broadcast with `x`."""
    count, shape = (1, ()) if axis is None else (x.shape[axis], (-1, *[1] * (x.ndim - axis - 1)))
    scale, zero = (torch.as_tensor(a, dtype=torch.float32).detach() for a in (scale, zero_point))
    if scale.numel() != count or zero.numel() != count:
        raise ShapeError(
            f"quantizing needs {count} scales and zero points for shape {tuple(x.shape)}, got "
            f"{scale.numel()} and {zero.numel()}"
        )
    return scale.reshape(shape), zero.reshape(shape)


def _check_zero_point(name: str, zero_point: Any, low: int, high: int) -> None:
    if low > high or (isinstance(zero_point, int) and not low <= zero_point <= high):
        raise RuntimeError(f"{name}: the zero point {zero_point} is not in [{low}, {high}]")


def _limits(name: str, x: Tensor, dtype: Any) -> tuple[int, int]:
    if x.dtype != torch.float32 or not isinstance(dtype, _QuantizedDType):
        raise DTypeError(
            f"{name}: goes from float32 to quint8, qint8 or qint32, got {x.dtype} and {dtype}"
        )
    limits = torch.iinfo(dtype.stored)
    return limits.min, limits.max


def _quantized(name: str, x: Tensor, scale: Any, zero_point: Any, dtype: Any, axis: Any) -> Any:
    low, high = _limits(name, x, dtype)
    _check_zero_point(name, zero_point, low, high)
    step, zero = _aligned(x, scale, zero_point, axis)
    levels = (x.detach() * step.reciprocal() + zero).round()
    if dtype is qint32:  # float32 cannot hold its limits.
        levels = levels.double()
    integers = levels.clamp(low, high).to(dtype.stored)
    return QuantizedTensor(integers, scale, zero_point, dtype, axis)


def quantize_per_tensor(input: Any, scale: Number, zero_point: Number, dtype: Any) -> Any:
    """A quantized tensor with one scale; or for a list of tensors, one of each."""
    if isinstance(input, (list, tuple)):
        each = zip(input, scale, zero_point, strict=True)
        return tuple(quantize_per_tensor(*arguments, dtype) for arguments in each)
    scale, zero_point = float(scale), int(zero_point)
    return _quantized("quantize_per_tensor", input, scale, zero_point, dtype, None)


def quantize_per_channel(
    input: Tensor, scales: Tensor, zero_points: Tensor, axis: int, dtype: Any
) -> Any:
    """A quantized tensor with a scale for each index along `axis`."""
    name = "quantize_per_channel"
    if zero_points.is_floating_point():
        raise DTypeError(f"{name}: the zero points have to be integers, got {zero_points.dtype}")
    axis = as_dim(name, axis, input.ndim)
    return _quantized(name, input, scales.detach().clone(), zero_points.clone(), dtype, axis)


def _covering(
    least: Tensor, most: Tensor, low: int, high: int, is_symmetric: bool = False
) -> tuple[Tensor, Tensor]:
    """The scales and zero points with which the integers span these ranges, and zero."""
    least, most = least.clamp(max=0), most.clamp(min=0)
    width, half = most - least, (high - low) // 2
    is_centred = (least < 0) & (most > 0) & is_symmetric
    if is_symmetric:
        width = width.where(
            ~is_centred, (-least / (half + 1)).maximum(most / half) * (2 * half + 1)
        )
    scale = (width / (high - low)).where(width > 0, 0.1)
    zero = (low - least / scale).masked_fill(is_centred, (low + high) / 2)
    return scale.clamp(min=_LEAST_SCALE), zero.round().clamp(low, high)


def quantize_per_tensor_dynamic(input: Tensor, dtype: Any, reduce_range: bool) -> Any:
    """`quantize_per_tensor`, with the scale that the values call for. Finding it takes a read."""
    if dtype is torch.float16:
        return input.half()
    low, high = _limits("quantize_per_tensor_dynamic", input, dtype)
    if reduce_range:
        low, high = int(low / 2), int(high / 2)
    least, most = input.detach().aminmax()
    return quantize_per_tensor(input, *_covering(least, most, low, high), dtype)


def dequantize(tensor: Any) -> Any:
    """A tensor, or each of a list, in float32."""
    if isinstance(tensor, (list, tuple)):
        return tuple(map(dequantize, tensor))
    return tensor.dequantize() if tensor.is_quantized else tensor.float()


def _function(name: str) -> Callable[[Any], Any]:
    def function(input: Any) -> Any:
        if not isinstance(input, QuantizedTensor):
            raise NotImplementedError(f"{name}: needs a quantized tensor; use quantize_per_tensor")
        return getattr(input, name)()

    function.__name__, function.__doc__ = name, getattr(QuantizedTensor, name).__doc__
    return function


int_repr, q_scale, q_zero_point = map(_function, ("int_repr", "q_scale", "q_zero_point"))
q_per_channel_axis = _function("q_per_channel_axis")
q_per_channel_scales = _function("q_per_channel_scales")
q_per_channel_zero_points = _function("q_per_channel_zero_points")


def empty_quantized(size: Sequence[int], qtensor: QuantizedTensor) -> QuantizedTensor:
    """A tensor of this size that is quantized as `qtensor` is."""
    return qtensor._with(qtensor._integers.new_empty(size))


def _max_pool(rank: int) -> Callable[..., QuantizedTensor]:
    name = f"quantized_max_pool{rank}d"

    def pool(
        input: QuantizedTensor,
        kernel_size: Any,
        stride: Any = (),
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
    ) -> QuantizedTensor:
        """Max pooling of a quantized tensor, which keeps its scale."""
        integers = input._having(name, per_tensor_affine)._integers
        wide = integers.double() if input.dtype is qint32 else integers.float()
        window = kernel_size, stride or kernel_size, padding, dilation
        found = getattr(torch, f"max_pool{rank}d")(wide, *window, ceil_mode=ceil_mode)
        return input._with(found.to(integers.dtype))

    pool.__name__ = name
    return pool


quantized_max_pool1d, quantized_max_pool2d, quantized_max_pool3d = map(_max_pool, (1, 2, 3))


def quantized_batch_norm(
    input: QuantizedTensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    var: Tensor,
    eps: float,
    output_scale: float,
    output_zero_point: int,
) -> Any:
    """Batch norm of quantized images with known statistics, quantized anew."""
    ranked("quantized_batch_norm", input, 4)
    found = torch.batch_norm(input.dequantize(), weight, bias, mean, var, False, 0, eps, False)
    return quantize_per_tensor(found, output_scale, output_zero_point, input.dtype)


def _faked(
    name: str, x: Tensor, scale: Any, zero_point: Any, axis: Any, low: int, high: int
) -> Any:
    if not x.is_floating_point():
        raise DTypeError(f"{name} is not defined for {x.dtype}; convert with .float()")
    _check_zero_point(name, zero_point, low, high)
    step, zero = _aligned(x, scale, zero_point, axis)
    levels = (x.detach().float() * step.reciprocal()).round() + zero
    rounded = ((levels.clamp(low, high) - zero) * step).to(x.dtype)
    if not x.requires_grad:
        return rounded
    return rounded + (x - x.detach()).where((levels >= low) & (levels <= high), 0)


@op
def fake_quantize_per_tensor_affine(
    input: Tensor, scale: Number, zero_point: Number, quant_min: int, quant_max: int
) -> Tensor:
    """The values after quantizing and back. The gradient passes where none was clamped."""
    name = "fake_quantize_per_tensor_affine"
    return _faked(name, input, scale, zero_point, None, number(quant_min), number(quant_max))


@op
def fake_quantize_per_channel_affine(
    input: Tensor, scale: Tensor, zero_point: Tensor, axis: int, quant_min: int, quant_max: int
) -> Tensor:
    """The same, with a scale for each index along `axis`."""
    name = "fake_quantize_per_channel_affine"
    if zero_point.is_floating_point():
        raise DTypeError(f"{name}: the zero points have to be integers, got {zero_point.dtype}")
    axis = as_dim(name, axis, input.ndim)
    return _faked(name, input, scale, zero_point, axis, quant_min, quant_max)


@op
def fused_moving_avg_obs_fake_quant(
    input: Tensor,
    observer_on: Tensor,
    fake_quant_on: Tensor,
    running_min: Tensor,
    running_max: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    averaging_const: float,
    quant_min: int,
    quant_max: int,
    ch_axis: int,
    per_row_fake_quant: bool = False,
    symmetric_quant: bool = False,
) -> Tensor:
    """Move the running range towards that of `input`, and fake quantizing to it.

    It reads its two flags, and writes the scale and the zero point that it uses.
    """
    name = "fused_moving_avg_obs_fake_quant"
    axis = as_dim(name, ch_axis, input.ndim) if per_row_fake_quant else None
    rows = input.detach().flatten()[None] if axis is None else input.detach().movedim(axis, 0)
    if axis is not None and not running_min.numel():
        running_min.resize_(len(rows)).fill_(torch.inf)
        running_max.resize_(len(rows)).fill_(-torch.inf)
        scale.resize_(len(rows))
        zero_point.resize_(len(rows))
    if observer_on:
        ends = rows.reshape(len(rows), -1).aminmax(dim=1)
        for running, end in zip((running_min, running_max), ends, strict=True):
            moved = running + averaging_const * (end - running)
            running.copy_(end.where(running.isinf(), moved).view(running.shape))
    if not fake_quant_on:
        return input.clone()
    found = _covering(running_min, running_max, quant_min, quant_max, symmetric_quant)
    scale.copy_(found[0])
    zero_point.copy_(found[1])
    return _faked(name, input, scale, zero_point, axis, quant_min, quant_max)
