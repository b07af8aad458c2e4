"""Quantized operators. Stored weights stay narrow, and are widened as they are used."""

import math
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.shapes import as_axis
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.nn import PackedMatrix
from pyweb_tensor.onnx._model import DTYPES
from pyweb_tensor.onnx._operators.base import (
    OWN,
    Table,
    along,
    converted,
    halves,
    one_a_block,
    widened,
)
from pyweb_tensor.onnx._operators.images import PADDINGS, SLIDING, convolve
from pyweb_tensor.onnx._operators.shapes import part

table = Table()


def _laid(setting: Any, x: Tensor, axis: int, block_size: int = 0) -> Any:
    """A scale or zero point, which is for all of `x`, for an axis or for blocks along one."""
    if setting is None:
        return None
    if not block_size:
        return along(setting, axis, x.ndim)
    return part(pw.repeat(setting, block_size, axis=axis), axis, slice(x.shape[axis]))


def _centred(x: Tensor, zero: Any) -> Any:
    return x.astype(pw.int32) if zero is None else x.astype(pw.int32) - zero.astype(pw.int32)


def _saturated(x: Tensor, zero: Any, dtype: Any) -> Any:
    whole, limits = pw.round(widened(x)), pw.iinfo(dtype)
    whole = whole if zero is None else whole + zero.astype(whole.dtype)
    return pw.clip(whole, limits.min, limits.max).astype(dtype)


@table.add("QuantizeLinear", precision=(0, 1, 10, 16))
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Any = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,  # It concerns only the 8-bit floats, which are refused.
) -> Any:
    dtype = DTYPES.get(output_dtype, pw.uint8) if zero is None else zero.dtype
    inside = DTYPES.get(precision, scale.dtype)
    ratio = converted(x, inside) / converted(_laid(scale, x, axis, block_size), inside)
    return _saturated(ratio, _laid(zero, x, axis, block_size), dtype)


@table.add("DequantizeLinear")
def dequantize(
    x: Tensor,
    scale: Tensor,
    zero: Any = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Any:
    centred = _centred(x, _laid(zero, x, axis, block_size)).astype(pw.float32)
    return converted(
        centred * _laid(scale, x, axis, block_size), DTYPES.get(output_dtype, scale.dtype)
    )


@table.add("DynamicQuantizeLinear", results=3)
def dynamic_quantize(x: Tensor) -> Any:
    low, high = pw.minimum(x.min(), 0), pw.maximum(x.max(), 0)
    scale = pw.where(high == low, 1, (high - low) / 255)
    zero = _saturated(-low / scale, None, pw.uint8)
    return _saturated(x / scale, zero, pw.uint8), scale, zero


def _by_row(setting: Any) -> Any:
    return setting if setting is None or setting.ndim != 1 else along(setting, 0, 2)


@table.add("MatMulInteger")
def matmul_integer(a: Tensor, b: Tensor, a_zero: Any = None, b_zero: Any = None) -> Any:
    return _centred(a, _by_row(a_zero)) @ _centred(b, b_zero)


@table.add("ConvInteger", also=f"{SLIDING} group", auto_pad=PADDINGS)
def conv_integer(x: Tensor, w: Tensor, x_zero: Any = None, w_zero: Any = None, **how: Any) -> Any:
    return convolve(_centred(x, x_zero), _centred(w, _laid(w_zero, w, 0)), **how)


@table.add("QLinearMatMul")
def qlinear_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Any:
    factor = widened(_by_row(a_scale)) * widened(b_scale) / widened(scale)
    return _saturated(matmul_integer(a, b, a_zero, b_zero) * factor, zero, zero.dtype)


@table.add("QLinearConv", also=f"{SLIDING} group", auto_pad=PADDINGS)
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Any = None,
    **how: Any,
) -> Any:
    sums = conv_integer(x, w, x_zero, w_zero, bias=bias, **how)
    return _saturated(sums * (x_scale * along(w_scale, 1, x.ndim) / scale), zero, zero.dtype)


@table.add(f"{OWN}Unpack")
def unpack(packed: Tensor, *, shape: list[int], is_signed: bool) -> Any:
    return halves(packed.astype(pw.int8) if is_signed else packed)[: math.prod(shape)].reshape(
        shape
    )


@table.add("com.microsoft.MatMulNBits", bits=(4, 8))
def matmul_nbits(
    x: Tensor,
    packed: Tensor,
    scales: Tensor,
    zeros: Any = None,
    groups: Any = None,
    bias: Any = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,  # The least that is allowed, which float32 meets.
) -> Any:
    codes, scales = packed.reshape(N, -1), scales.reshape(N, -1)
    zeros = zeros if zeros is None else one_a_block(zeros, scales.shape, bits)
    if codes.shape[1] * 8 != scales.shape[1] * block_size * bits:
        raise ShapeError(
            f"weights {packed.shape} and scales {scales.shape} do not make blocks of {block_size}"
        )
    if groups is None:
        result = PackedMatrix(codes, scales, bits, K, zeros=zeros).linear(x)
    else:  # Each column names its block.
        codes, groups = (halves(codes) if bits == 4 else codes)[:, :K], groups[:K]
        centred = codes.astype(x.dtype) - (2 ** (bits - 1) if zeros is None else zeros[:, groups])
        result = x @ converted(centred * scales[:, groups], x.dtype).T
    return result if bias is None else result + bias


@table.add("com.microsoft.GatherBlockQuantized", bits=(4, 8))
def gather_quantized(
    codes: Tensor,
    indices: Tensor,
    scales: Tensor,
    zeros: Any = None,
    *,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    block_size: int = 128,
    bits: int = 4,
    is_unpacked: bool = False,  # Whether the codes were int4 or uint4, and now take a byte each.
) -> Any:
    axis, along_blocks = (as_axis("axis", n, codes.shape) for n in (gather_axis, quantize_axis))
    size = codes.shape[axis]
    is_inside = (indices >= -size) & (indices < size)
    indices = pw.where(indices < 0, indices + size, indices)
    if zeros is not None and not is_unpacked:
        zeros = one_a_block(zeros, scales.shape, bits)
    is_matrix = (codes.ndim, axis, along_blocks) == (2, 0, 1) and not is_unpacked
    if is_matrix and codes.shape[1] * 8 == scales.shape[1] * block_size * bits:
        rows = PackedMatrix(codes, scales, bits, zeros=zeros).take(indices, mode="clip")
    else:
        if not is_unpacked:
            codes = halves(codes) if bits == 4 else codes
            zeros = pw.full(scales.shape, 2 ** (bits - 1), pw.uint8) if zeros is None else zeros
        whole = dequantize(codes, scales, zeros, axis=along_blocks, block_size=block_size)
        rows = pw.take(whole, indices, axis=axis, mode="clip")
    is_inside = is_inside.reshape((*indices.shape, *[1] * (codes.ndim - 1 - axis)))
    return converted(pw.where(is_inside, rows, 0), scales.dtype)
