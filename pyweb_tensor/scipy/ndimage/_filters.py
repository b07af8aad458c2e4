"""Linear filters. As in SciPy, each pass of a separable one rounds to the output's dtype."""

from functools import lru_cache, reduce
from numbers import Integral
from operator import add, index
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.functions import views
from pyweb_tensor._src.graph.node import Node, cast, conjugate
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.scipy.ndimage._arguments import (
    Output,
    PerAxis,
    can_be_read,
    checked_axes,
    checked_axis,
    delivered,
    output_dtype,
    per_axes,
    per_axis,
)
from pyweb_tensor.scipy.ndimage._windows import Window, correlated, placed, turned


def _operands(input: ArrayLike, output: Output, cval: Any, kind: str = "f") -> tuple[Node, DType]:
    """The input, and the result's dtype. `kind` is that of the weights."""
    x = node(input)
    if x.dtype.kind != "c" and isinstance(cval, (complex, np.complexfloating)):
        error = ValueError if kind == "c" else TypeError
        raise error(f"cval is {cval}, and the input is real; give a real cval")
    return x, output_dtype(output, x.shape, x.dtype, "c" in (x.dtype.kind, kind))


def _weights(given: ArrayLike) -> Any:
    return given if isinstance(given, Tensor) else np.asarray(given)


def _flat(weights: Any, dtype: DType, turns: bool) -> tuple[Any, ...] | Node:
    """Weights on the device stay there, unless their order of terms can decide an integer."""
    if isinstance(weights, Tensor) and (dtype.kind in "fc" or not can_be_read(weights)):
        flat = views.flattened(node(weights))
        return views.flipped(flat, 0) if turns else conjugate(flat)
    values = weights.numpy() if isinstance(weights, Tensor) else weights
    values = values.ravel().astype(complex if values.dtype.kind == "c" else float)
    return tuple((values[::-1] if turns else values.conj()).tolist())


def _whole_window(
    input: Any, weights: Any, output: Any, mode: str, cval: Any, origin: Any, axes: Any, turns: bool
) -> Any:
    weights = _weights(weights)
    x, dtype = _operands(input, output, cval, weights.dtype.kind)
    ndim = len(x.shape)
    window = placed(weights.shape, origin, checked_axes(axes, ndim), ndim, mode, cval, turns)
    return delivered(correlated(x, window, _flat(weights, dtype, turns), dtype, False), output)


def _one_line(
    input: Any, weights: Any, axis: int, output: Any, mode: str, cval: Any, origin: int, turns: bool
) -> Any:
    weights = _weights(weights)
    x, dtype = _operands(input, output, cval, weights.dtype.kind)
    if weights.ndim != 1 or not weights.size:
        raise RuntimeError(f"the weights have shape {weights.shape}; give a vector of at least 1")
    ndim, origin = len(x.shape), turned(origin, weights.size) if turns else origin
    window = Window.along(checked_axis(axis, ndim), ndim, weights.size, origin, mode, cval)
    return delivered(correlated(x, window, _flat(weights, dtype, turns), dtype), output)


def _along(
    x: Node, axis: int, weights: tuple[Any, ...], dtype: DType, mode: str, cval: Any
) -> Node:
    window = Window.along(axis, len(x.shape), len(weights), 0, mode, cval)
    return correlated(x, window, weights, dtype)


def _as_result(x: Node, dtype: DType, output: Output) -> Any:
    """For a filter that may have had no axis to work on."""
    return delivered(views.copy(cast(x, dtype)), output)


def correlate(
    input: ArrayLike,
    weights: ArrayLike,
    output: Output = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis = None,
) -> Any:
    """The sum of each element's neighbours, times `weights`."""
    return _whole_window(input, weights, output, mode, cval, origin, axes, turns=False)


def convolve(
    input: ArrayLike,
    weights: ArrayLike,
    output: Output = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis = None,
) -> Any:
    """`correlate` with the weights flipped."""
    return _whole_window(input, weights, output, mode, cval, origin, axes, turns=True)


def correlate1d(
    input: ArrayLike,
    weights: ArrayLike,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Any:
    """`correlate` along one axis."""
    return _one_line(input, weights, axis, output, mode, cval, origin, turns=False)


def convolve1d(
    input: ArrayLike,
    weights: ArrayLike,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Any:
    """`convolve` along one axis."""
    return _one_line(input, weights, axis, output, mode, cval, origin, turns=True)


def uniform_filter(
    input: ArrayLike,
    size: PerAxis = 3,
    output: Output = None,
    mode: PerAxis = "reflect",
    cval: Any = 0.0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis = None,
) -> Any:
    """The mean of a box around each element."""
    x, dtype = _operands(input, output, cval)
    axes = checked_axes(axes, len(x.shape))
    settings = per_axes(len(axes), size=size, origin=origin, mode=mode)
    for axis, (length, start, ends) in zip(axes, settings, strict=True):
        if length > 1:
            window = Window.along(axis, len(x.shape), int(length), start, ends, cval)
            x = _mean_along(x, window, dtype)
    return _as_result(x, dtype, output)


def uniform_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Any:
    """`uniform_filter` along one axis."""
    x, dtype = _operands(input, output, cval)
    ndim = len(x.shape)
    window = Window.along(checked_axis(axis, ndim), ndim, size, origin, mode, cval)
    return delivered(_mean_along(x, window, dtype), output)


def _mean_along(x: Node, window: Window, dtype: DType) -> Node:
    size = max(window.shape)
    return correlated(x, window, (1.0,) * size, dtype, divisor=size)


# Gaussians and derivatives.


@lru_cache(maxsize=64)
def _bell(sigma: float, order: int, radius: int) -> tuple[float, ...]:
    """The weights that correlate with a derivative of a Gaussian: a polynomial times that."""
    if order < 0:
        raise ValueError(f"a derivative cannot have order {order}; use 0 or more")
    at, variance = np.arange(radius, -radius - 1, -1), sigma * sigma
    bell = np.exp(-0.5 / variance * at**2)
    factor = np.ones(1)  # The coefficients, from the lowest power.
    for _ in range(order):
        slope = factor[1:] * np.arange(1, len(factor))
        factor = np.append(slope, [0, 0]) + np.append(0, factor) * (1 / -variance)
    polynomial = at[:, None].astype(float) ** np.arange(order + 1) @ factor
    return tuple((polynomial * (bell / bell.sum())).tolist())


def _gaussian_weights(sigma: Any, order: int, truncate: float, radius: Any) -> tuple[float, ...]:
    radius = int(truncate * float(sigma) + 0.5) if radius is None else radius
    if not isinstance(radius, Integral) or radius < 0:
        raise ValueError(f"the radius is {radius!r}; use an integer of 0 or more")
    return _bell(float(sigma), index(order), int(radius))


def _gaussian(
    x: Node,
    dtype: DType,
    axes: list[int],
    sigma: PerAxis,
    order: PerAxis,
    mode: PerAxis,
    cval: Any,
    truncate: float = 4.0,
    radius: PerAxis = None,
) -> Node:
    settings = per_axes(len(axes), sigma=sigma, order=order, radius=radius, mode=mode)
    for axis, (width, degree, reach, ends) in zip(axes, settings, strict=True):
        if width > 1e-15:
            x = _along(
                x, axis, _gaussian_weights(width, degree, truncate, reach), dtype, ends, cval
            )
    return cast(x, dtype)


def gaussian_filter(
    input: ArrayLike,
    sigma: PerAxis,
    order: PerAxis = 0,
    output: Output = None,
    mode: PerAxis = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: PerAxis = None,
    axes: PerAxis = None,
) -> Any:
    """A Gaussian blur, or its derivative of this `order` along each axis."""
    x, dtype = _operands(input, output, cval)
    axes = checked_axes(axes, len(x.shape))
    blurred = _gaussian(x, dtype, axes, sigma, order, mode, cval, truncate, radius)
    return _as_result(blurred, dtype, output)


def gaussian_filter1d(
    input: ArrayLike,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: Output = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Any:
    """`gaussian_filter` along one axis."""
    x, dtype = _operands(input, output, cval)
    weights = _gaussian_weights(sigma, order, truncate, radius)
    return delivered(
        _along(x, checked_axis(axis, len(x.shape)), weights, dtype, mode, cval), output
    )


def _gaussian_derivatives(
    order: int, input: Any, sigma: Any, output: Any, mode: Any, cval: Any, axes: Any, options: Any
) -> tuple[list[Node], Node]:
    """One along each axis, and the input in the result's dtype. Each has its axis's one mode."""
    x, dtype = _operands(input, output, cval)
    axes = checked_axes(axes, len(x.shape))
    every = [*range(len(x.shape))]
    if order == 2:  # For the gradient, SciPy blurs along the other axes too.
        widths = dict(zip(axes, per_axis("sigma", sigma, len(axes)), strict=True))
        sigma = [widths.get(axis, 0) for axis in every]
    derivatives = [
        _gaussian(
            x, dtype, every, sigma, [order * (at == axis) for at in every], ends, cval, **options
        )
        for axis, ends in zip(axes, per_axis("mode", mode, len(axes)), strict=True)
    ]
    return derivatives, views.copy(cast(x, dtype))


def gaussian_laplace(
    input: ArrayLike,
    sigma: PerAxis,
    output: Output = None,
    mode: PerAxis = "reflect",
    cval: Any = 0.0,
    *,
    axes: PerAxis = None,
    **kwargs: Any,
) -> Any:
    """The sum of the second derivatives of a Gaussian blur."""
    parts, x = _gaussian_derivatives(2, input, sigma, output, mode, cval, axes, kwargs)
    return delivered(reduce(add, parts) if parts else x, output)


def gaussian_gradient_magnitude(
    input: ArrayLike,
    sigma: PerAxis,
    output: Output = None,
    mode: PerAxis = "reflect",
    cval: Any = 0.0,
    *,
    axes: PerAxis = None,
    **kwargs: Any,
) -> Any:
    """The length of the gradient of a Gaussian blur."""
    parts, x = _gaussian_derivatives(1, input, sigma, output, mode, cval, axes, kwargs)
    if parts:
        x = cast(node(pw.sqrt(wrap(reduce(add, [part * part for part in parts])))), x.dtype)
    return delivered(x, output)


def laplace(
    input: ArrayLike,
    output: Output = None,
    mode: PerAxis = "reflect",
    cval: Any = 0.0,
    *,
    axes: PerAxis = None,
) -> Any:
    """The sum of the second differences along the axes."""
    x, dtype = _operands(input, output, cval)
    axes = checked_axes(axes, len(x.shape))
    pairs = zip(axes, per_axis("mode", mode, len(axes)), strict=True)
    parts = [_along(x, axis, (1.0, -2.0, 1.0), dtype, ends, cval) for axis, ends in pairs]
    return _as_result(reduce(add, parts) if parts else x, dtype, output)


def _edges(input: Any, axis: int, output: Any, mode: Any, cval: Any, middle: float) -> Any:
    x, dtype = _operands(input, output, cval)
    axis, modes = checked_axis(axis, len(x.shape)), per_axis("mode", mode, len(x.shape))
    # Between passes, SciPy keeps whole bytes in an array of bools, and those can cancel.
    kept = pw.uint8 if dtype is pw.bool else dtype
    x = _along(x, axis, (-1.0, 0.0, 1.0), kept, modes[axis], cval)
    for other, ends in enumerate(modes):
        if other != axis:
            x = _along(x, other, (1.0, middle, 1.0), kept, ends, cval)
    return delivered(cast(x, dtype), output)


def sobel(
    input: ArrayLike,
    axis: int = -1,
    output: Output = None,
    mode: PerAxis = "reflect",
    cval: Any = 0.0,
) -> Any:
    """The central difference along an axis, smoothed by 1, 2, 1 along the others."""
    return _edges(input, axis, output, mode, cval, 2.0)


def prewitt(
    input: ArrayLike,
    axis: int = -1,
    output: Output = None,
    mode: PerAxis = "reflect",
    cval: Any = 0.0,
) -> Any:
    """The central difference along an axis, smoothed by 1, 1, 1 along the others."""
    return _edges(input, axis, output, mode, cval, 1.0)
