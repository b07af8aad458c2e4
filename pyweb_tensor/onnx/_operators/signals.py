"""Fourier transforms, their windows, and noise."""

import math
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.onnx._graph.model import DTYPES
from pyweb_tensor.onnx._graph.operator import Table, converted, number, widened
from pyweb_tensor.onnx._operators.shapes import part

table = Table()
# `pw.random` makes these on the device. A seed would promise one library's very numbers.
NOISE: dict[str, Any] = {"dtype": (1, 10, 16)}


def _window(size: Any, periodic: int, element: int, terms: list[float]) -> Any:
    angles = np.arange(number(size)) * 2 * math.pi / max(number(size) - (not periodic), 1)
    total = sum(term * np.cos(k * angles) for k, term in enumerate(terms))
    return converted(total, DTYPES[element])


@table.add("HannWindow", static="size")
def hann(size: Any, *, periodic: int = 1, output_datatype: int = 1) -> Any:
    return _window(size, periodic, output_datatype, [0.5, -0.5])


@table.add("BlackmanWindow", static="size")
def blackman(size: Any, *, periodic: int = 1, output_datatype: int = 1) -> Any:
    return _window(size, periodic, output_datatype, [0.42, -0.5, 0.08])


@table.add("HammingWindow", static="size")
def hamming(
    size: Any,
    *,
    alpha: float = 0.54,
    beta: float = 0.46,
    periodic: int = 1,
    output_datatype: int = 1,
    opset: int,
) -> Any:
    terms = [alpha, -beta] if opset >= 29 else [25 / 46, -21 / 46]
    return _window(size, periodic, output_datatype, terms)


@table.add("DFT", static="length axis")
def fourier(
    x: Tensor,
    length: Any = None,
    axis: Any = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    opset: int,
) -> Any:
    """The last axis has the real part, and may have the imaginary one."""
    axis = number(axis) if axis is not None else 1 if opset < 20 else -2
    wide = widened(x)
    signal = wide[..., 0] if x.shape[-1] == 1 else wide[..., 0] + wide[..., 1] * 1j
    name = ("irfft" if onesided else "ifft") if inverse else "fft"
    found = getattr(pw.fft, name)(signal, n=number(length), axis=axis % x.ndim)
    if onesided and inverse:
        return converted(found[..., None], x.dtype)
    found = converted(pw.stack([found.real, found.imag], axis=-1), x.dtype)
    return part(found, axis, slice(found.shape[axis] // 2 + 1)) if onesided else found


@table.add("STFT", static="step length")
def short_fourier(
    signal: Tensor, step: Any, window: Any = None, length: Any = None, *, onesided: int = 1
) -> Any:
    size = number(length) if length is not None else len(window)
    starts = np.arange(0, signal.shape[1] - size + 1, number(step))
    frames = signal.reshape(*signal.shape[:2], -1)[:, starts[:, None] + np.arange(size)]
    frames = frames if window is None else frames * window[:, None]
    return fourier(frames, onesided=onesided, opset=20)


@table.add("RandomNormal", **NOISE)
def normal(*, shape: Any, dtype: int = 1, mean: float = 0.0, scale: float = 1.0) -> Any:
    return converted(pw.random.normal(mean, scale, tuple(shape)), DTYPES[dtype])


@table.add("RandomNormalLike", **NOISE)
def normal_like(x: Tensor, *, dtype: int = 0, mean: float = 0.0, scale: float = 1.0) -> Any:
    return converted(pw.random.normal(mean, scale, x.shape), DTYPES.get(dtype, x.dtype))


@table.add("RandomUniform", **NOISE)
def uniform(*, shape: Any, dtype: int = 1, low: float = 0.0, high: float = 1.0) -> Any:
    return converted(pw.random.uniform(low, high, tuple(shape)), DTYPES[dtype])


@table.add("RandomUniformLike", **NOISE)
def uniform_like(x: Tensor, *, dtype: int = 0, low: float = 0.0, high: float = 1.0) -> Any:
    return converted(pw.random.uniform(low, high, x.shape), DTYPES.get(dtype, x.dtype))
