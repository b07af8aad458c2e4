"""Fourier transforms of any length along one axis, each as a single node."""

from math import prod
from typing import NamedTuple

from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.functions.creation import check_size, iota
from pyweb_tensor._src.graph.functions.views import pad_with_zeros, view_of
from pyweb_tensor._src.graph.node import (
    Composite,
    Node,
    apply,
    binary,
    cast,
    conjugate,
    constant,
    imag,
    nominal_dtype,
    real,
    regardless_of,
    where,
)
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.fourier import (
    FFT,
    REAL_FFT,
    ROOT,
    AxisTransform,
    Direction,
    small_factors,
)
from pyweb_tensor._src.graph.primitives.routines import Routine
from pyweb_tensor._src.graph.shapes import Shape, with_length
from pyweb_tensor._src.graph.sizes import ceil_div
from pyweb_tensor._src.graph.view import View, dense


class Transform(NamedTuple):
    """`n` is the length of the signal, to which it is cut or padded."""

    axis: int
    n: int
    direction: Direction
    is_real: bool  # The signal is real, and its spectrum has only the first n // 2 + 1 terms.

    def result(self, x: Node) -> tuple[Shape, dtypes.DType]:
        dtype = dtypes.complex_dtype(nominal_dtype(x))
        length = self.n
        if self.is_real and self.direction.inverse:
            dtype = dtypes.real_dtype(dtype)
        elif self.is_real:
            length = self.n // 2 + 1
        return with_length(x.shape, self.axis, length), dtype


def transform(x: Node, setting: Transform) -> Node:
    x = cast(x, dtypes.floating(x.dtype))  # Here, since a definition knows no spelling.
    shape, dtype = setting.result(x)
    check_size(shape, dtype.itemsize, x.device)
    if 0 in x.shape:
        return regardless_of(constant(0, dtype, shape, x.device), x)
    return apply(_TRANSFORM, (x,), shape, dtype, setting)


def _define(x: Node, setting: Transform) -> Node:
    axis, n, direction, is_real = setting
    dtype = dtypes.complex_dtype(nominal_dtype(x))
    along = AxisTransform(axis, direction)
    if not is_real:
        return _complex(_resized(cast(x, dtype), axis, n), along)
    if direction.inverse:
        return _to_real(_resized(cast(x, dtype), axis, n // 2 + 1), n, along)
    return _from_real(_resized(cast(x, dtypes.real_dtype(dtype)), axis, n), along)


def _transposed(g: Node, setting: Transform, length: int) -> Node:
    """The gradient. The matrix of a whole complex transform is its own transpose."""
    axis, n, direction, is_real = setting
    if is_real and direction.inverse:
        half = transform(g, Transform(axis, n, direction._replace(inverse=False), True))
        return _resized(_with_real_ends(conjugate(half), axis, n, 2), axis, length)
    return _resized(transform(g, Transform(axis, n, direction, False)), axis, length)


_TRANSFORM = Composite(
    "fft", _define, lambda node, _: (_transposed, node.arg, node.srcs[0].shape[node.arg.axis])
)


def _positions(x: Node, axis: int, n: int) -> Node:
    """0 to n - 1, along that axis of `x`."""
    return iota(with_length((1,) * len(x.shape), axis, n))


def _resized(x: Node, axis: int, n: int) -> Node:
    """Cut, or padded with zeros."""
    missing = n - x.shape[axis]
    if missing <= 0:
        return view_of(x, View(with_length(x.shape, axis, n), dense(x.shape).strides))
    return pad_with_zeros(x, [(0, missing * (at == axis)) for at in range(len(x.shape))])


def _scaled(x: Node, scale: float) -> Node:
    if scale == 1:
        return x
    if x.dtype.kind != "c":
        return binary(ops.MULTIPLY, x, scale)
    return binary(ops.COMPLEX, _scaled(real(x), scale), _scaled(imag(x), scale))


def _roots(k: Node, n: int, dtype: dtypes.DType) -> Node:
    return binary(ROOT[dtype], cast(k, dtypes.int32), n)


def _call(
    op: Routine, x: Node, n: int, shape: Shape, dtype: dtypes.DType, along: AxisTransform
) -> Node:
    if dtypes.complex_dtype(dtype) is dtypes.complex64:
        return apply(op, (x,), shape, dtype, along)
    axis, (inverse, scale) = along
    table = _roots(iota((n,)), n, dtypes.complex_dtype(dtype))
    return _scaled(
        apply(op, (x, table), shape, dtype, AxisTransform(axis, Direction(inverse))), scale
    )


def _complex(x: Node, along: AxisTransform) -> Node:
    n = x.shape[along.axis]
    if n == 1:
        return x
    if small_factors(n)[1] == 1:
        return _call(FFT, x, n, x.shape, x.dtype, along)
    return _bluestein(x, along)


def _bluestein(x: Node, along: AxisTransform) -> Node:
    """As j k = (j^2 + k^2 - (k - j)^2) / 2, a transform is a convolution with a chirp."""
    axis, direction = along
    n = x.shape[axis]
    padded = min(odd << (ceil_div(2 * n - 1, odd) - 1).bit_length() for odd in (1, 3, 5, 7))

    def chirp(k: Node, inverse: bool) -> Node:
        wide = cast(k, dtypes.uint64)
        turns = binary(ops.REMAINDER, wide * wide, 2 * n)
        roots = _roots(turns, 2 * n, x.dtype)
        return conjugate(roots) if inverse else roots

    def transformed(values: Node, inverse: bool, scale: float = 1.0) -> Node:
        return _complex(
            _resized(values, axis, padded), AxisTransform(axis, Direction(inverse, scale))
        )

    k = _positions(x, axis, padded)
    distance = binary(ops.MINIMUM, k, padded - k)
    taps = where(distance < n, chirp(distance, not direction.inverse), 0)
    response = transformed(taps, False, 1 / padded)
    weights = chirp(_positions(x, axis, n), direction.inverse)
    spectrum = transformed(x * weights, False)
    sums = transformed(spectrum * response, True, direction.scale)
    return _resized(sums, axis, n) * weights


def _has_pairs(x: Node, axis: int, n: int) -> bool:
    """Whether real signals can be taken as complex ones of half the length."""
    return prod(x.shape[axis + 1 :]) == 1 and n > 2 and n % 2 == 0 and small_factors(n)[1] == 1


def _with_real_ends(half: Node, axis: int, n: int, weight: int) -> Node:
    """The terms that are their own mirror images made real, and the others weighted."""
    k = _positions(half, axis, half.shape[axis])
    is_end = binary(ops.REMAINDER, k + k, n).equals(0)
    return where(is_end, real(half), _scaled(half, weight))


def _from_real(x: Node, along: AxisTransform) -> Node:
    axis, dtype = along.axis, dtypes.complex_dtype(nominal_dtype(x))
    n = x.shape[axis]
    if _has_pairs(x, axis, n):
        return _call(REAL_FFT, x, n, with_length(x.shape, axis, n // 2 + 1), dtype, along)
    return _with_real_ends(_resized(_complex(cast(x, dtype), along), axis, n // 2 + 1), axis, n, 1)


def _to_real(half: Node, n: int, along: AxisTransform) -> Node:
    axis = along.axis
    if _has_pairs(half, axis, n):
        shape = with_length(half.shape, axis, n)
        return _call(REAL_FFT, half, n, shape, dtypes.real_dtype(half.dtype), along)
    # A term and its missing mirror image add up to twice the real part of either.
    return real(_complex(_resized(_with_real_ends(half, axis, n, 2), axis, n), along))
