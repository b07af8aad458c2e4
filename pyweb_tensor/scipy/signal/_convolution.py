"""Convolution and correlation in any number of dimensions, by sums or by Fourier transforms."""

from functools import reduce
from math import log2, prod
from operator import add, mul
from typing import Any

import numpy as np

from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions import convolution, fourier, views
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.reductions import sum_
from pyweb_tensor._src.graph.node import Node, binary, cast, conjugate, constant
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.fourier import Direction
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.view import View, dense
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.scipy._floats import inexact
from pyweb_tensor.scipy.fft import sizes_and_axes, smooth_length
from pyweb_tensor.scipy.ndimage._windows import MAX_UNROLLED, Window

Part = tuple[tuple[int, int], ...]  # Along each axis of the full convolution: a start, a count.

FOURIER_COST = 12  # Of one element in one halving of the three transforms, in direct terms.
_BOUNDARIES = {
    "fill": "constant", "pad": "constant", "wrap": "wrap", "circular": "wrap", "symm": "reflect",
    "symmetric": "reflect",
}  # fmt: skip


def _part(name: str, first: Shape, second: Shape, mode: str, axes: Any = None) -> Part:
    """What `mode` keeps. The other axes than `axes` only broadcast."""
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"{name}: mode is {mode!r}; use 'full', 'same' or 'valid'")
    part, orders = [], set()
    for axis, (n, k) in enumerate(zip(first, second, strict=True)):
        slides = axes is None or axis in axes
        full = n + k - 1 if slides else max(n, k)
        count = n if mode == "same" else abs(n - k) + 1 if slides and mode == "valid" else full
        part.append(((full - count) // 2, count))
        if slides and n != k:
            orders.add(n < k)
    if mode == "valid" and len(orders) > 1:
        raise ShapeError(
            f"{name}: for 'valid' mode, one of {first} and {second} must be at least as large as "
            "the other in every dimension"
        )
    return tuple(part)


def _cut(x: Node, part: Part) -> Node:
    starts, counts = zip(*part, strict=True)
    strides = dense(x.shape).strides
    return views.view_of(x, View(counts, strides, sum(map(mul, starts, strides))))


def _reversed(x: Node) -> Node:
    return reduce(views.flipped, range(len(x.shape)), x)


@composite(2)
def summed(x: Node, kernel: Node, part: Part, boundary: str = "constant", fill: Any = 0) -> Node:
    """That part of the convolution of two arrays of one dtype, by direct sums."""
    if boundary == "constant" and not fill:
        x, kernel = (kernel, x) if kernel.size > x.size else (x, kernel)
        if len(part) == 1:
            ((start, count),) = part
            return convolution.correlate(x, _reversed(kernel), kernel.size - 1 - start, count)
    dtype, shape = x.dtype, tuple(count for _, count in part)
    inside = dtypes.working(dtype) if dtype.itemsize >= 4 or dtype.kind == "f" else dtypes.int32
    x, taps = cast(x, inside), _reversed(cast(kernel, inside))
    reach = [k - 1 - start for k, (start, _) in zip(taps.shape, part, strict=True)]
    widths = tuple(
        (max(back, 0), max(start + count - n, 0))
        for back, (start, count), n in zip(reach, part, x.shape, strict=True)
    )
    padded = Window(taps.shape, widths, boundary, fill).padded(x)
    strides = dense(padded.shape).strides
    first = sum(max(-back, 0) * stride for back, stride in zip(reach, strides, strict=True))
    if taps.size > MAX_UNROLLED or x.tape or taps.tape:
        windows = views.view_of(padded, View(shape + taps.shape, strides * 2, first))
        inner = tuple(range(len(shape), 2 * len(shape)))
        return cast(sum_(windows * taps, inner, False, inside), dtype)
    terms = [
        views.view_of(padded, View(shape, strides, first + sum(map(mul, tap, strides))))
        * views.view_of(taps, View((), (), at))
        for at, tap in enumerate(np.ndindex(taps.shape))
    ]
    return cast(reduce(add, terms), dtype)


@composite(2)
def _transformed(x: Node, kernel: Node, part: Part, axes: tuple[int, ...]) -> Node:
    """The transforms are just so long that what wraps around misses the part that is kept."""
    is_real, sizes = x.dtype.kind != "c", {}
    for axis in axes:
        (start, count), n, k = part[axis], x.shape[axis], kernel.shape[axis]
        sizes[axis] = 2 * smooth_length(-(-max(n + k - 1 - start, start + count) // 2), (3, 5))

    def along(y: Node, axis: int, inverse: bool = False) -> Node:
        direction = Direction(inverse, 1 / sizes[axis] if inverse else 1.0)
        is_halved = is_real and axis == axes[-1]
        return fourier.transform(y, fourier.Transform(axis, sizes[axis], direction, is_halved))

    y = reduce(along, axes[::-1], x) * reduce(along, axes[::-1], kernel)
    for axis in axes:
        y = along(y, axis, True)
    return views.copy(_cut(y, part))


def _pair(name: str, in1: ArrayLike, in2: ArrayLike) -> tuple[Node, Node]:
    a, b = node(in1), node(in2)
    if len(a.shape) != len(b.shape):
        raise ShapeError(
            f"{name}: the inputs should have the same dimensionality, got {a.shape} and {b.shape}"
        )
    return a, b


def _promoted(a: Node, b: Node) -> tuple[Node, Node]:
    dtype = dtypes.numpy_promotion(a.dtype, b.dtype)
    return cast(a, dtype), cast(b, dtype)


def _by_fourier(name: str, a: Node, b: Node, mode: str, axes: Any = None) -> Node:
    if not a.shape:
        return binary(ops.MULTIPLY, *_promoted(a, b))
    if not a.size or not b.size:
        return constant(0, dtypes.float64, (0,), a.device)
    _, given = sizes_and_axes(name, a.shape, None, axes)
    if not given:
        raise ValueError(f"{name}: when provided, axes cannot be empty")
    both = [axis for axis, sizes in enumerate(zip(a.shape, b.shape, strict=True)) if 1 not in sizes]
    if any(a.shape[axis] != b.shape[axis] for axis in both if axis not in given):
        raise ShapeError(f"{name}: incompatible shapes {a.shape} and {b.shape} beside axes {axes}")
    sliding = tuple(axis for axis in both if axis in given)
    part = _part(name, a.shape, b.shape, mode, sliding)
    a, b = _promoted(inexact(a), inexact(b)) if sliding else _promoted(a, b)
    return _transformed(a, b, part, sliding)


def fftconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: Any = None) -> Tensor:
    """`convolve` by Fourier transforms, along `axes` or all. The others broadcast."""
    return wrap(_by_fourier("fftconvolve", *_pair("fftconvolve", in1, in2), mode, axes))


def _convolved(name: str, a: Node, b: Node, mode: str, method: str) -> Tensor:
    if method not in ("auto", "direct", "fft"):
        raise ValueError(f"{name}: method is {method!r}; use 'auto', 'direct' or 'fft'")
    part, (a, b) = _part(name, a.shape, b.shape, mode), _promoted(a, b)
    if not a.shape:
        return wrap(a * b)
    if method != "fft" and not (a.size and b.size):
        raise ShapeError(f"{name}: cannot take an empty input, of {a.shape} and {b.shape}")
    if method == "auto" and a.dtype.kind in "fc":
        whole, taps = prod(map(add, a.shape, b.shape)), min(a.size, b.size)
        direct = prod(count for _, count in part) * taps
        is_slow = taps > MAX_UNROLLED and direct > FOURIER_COST * whole * log2(whole)
        method = "fft" if is_slow else "direct"
    if method != "fft":
        return wrap(summed(a, b, part, "constant", 0))
    found = _by_fourier(name, a, b, mode)
    if a.dtype.kind in "biu" and found.dtype.kind == "f":
        found = cast(found.apply(ops.RINT), a.dtype if a.dtype.itemsize == 8 else dtypes.int64)
    return wrap(cast(found, a.dtype))


def convolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Tensor:
    """The convolution of two arrays with equally many axes.

    Args:
        in1: The first array.
        in2: The second.
        mode: `"full"` keeps every overlap, `"valid"` the complete ones, and `"same"` the middle of
            the full result, in the shape of `in1`.
        method: `"direct"` sums, `"fft"` transforms, and `"auto"` takes the quicker for floats.
    """
    return _convolved("convolve", *_pair("convolve", in1, in2), mode, method)


def correlate(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Tensor:
    """`convolve`, with `in2` reversed along every axis and conjugated."""
    a, b = _pair("correlate", in1, in2)
    return _convolved("correlate", a, conjugate(_reversed(b)), mode, method)


def _in_a_plane(name: str, in1: Any, in2: Any, mode: str, boundary: str, fillvalue: Any) -> Tensor:
    a, b = _promoted(node(in1), node(in2))
    if len(a.shape) != 2 or len(b.shape) != 2 or not (a.size and b.size):
        raise ShapeError(f"{name}: the inputs must both be 2-D arrays, got {a.shape} and {b.shape}")
    if boundary not in _BOUNDARIES:
        raise ValueError(f"{name}: boundary is {boundary!r}; use 'fill', 'wrap' or 'symm'")
    part, fill = _part(name, a.shape, b.shape, mode), 0
    if _BOUNDARIES[boundary] == "constant" and not (type(fillvalue) is int and fillvalue == 0):
        given = np.asarray(fillvalue)
        if given.size != 1 or (given.dtype.kind == "c" and a.dtype.kind != "c"):
            raise ValueError(f"{name}: fillvalue {fillvalue!r} is not one number of {a.dtype}")

        fill = int(given.item()) if a.dtype.kind in "iu" else given.item()
    if name == "correlate2d":
        b = conjugate(_reversed(b))
        if mode == "same":  # With an even kernel, SciPy's middle is the later one here.
            part = tuple((k // 2, n) for n, k in zip(a.shape, b.shape, strict=True))
        if mode == "valid" and a.size < b.size:  # SciPy conjugates the smaller of the two.
            a, b = conjugate(a), conjugate(b)
    if mode == "valid":
        boundary, fill = "fill", 0
    return wrap(summed(a, b, part, _BOUNDARIES[boundary], fill))


def convolve2d(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Tensor:
    """`convolve` of matrices, with `in1` continued by `fillvalue`, or by `"wrap"` or `"symm"`."""
    return _in_a_plane("convolve2d", in1, in2, mode, boundary, fillvalue)


def correlate2d(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Tensor:
    """`correlate` of matrices, with the boundaries of `convolve2d`."""
    return _in_a_plane("correlate2d", in1, in2, mode, boundary, fillvalue)
