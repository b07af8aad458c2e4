"""BLAS level 1: vectors."""

import math
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.blas._operands import Call, combined, is_zero

# Level 1: vectors.


def swap(call: Call, n: int, x: Any, incx: int, y: Any, incy: int) -> None:
    """Exchange `x` and `y`."""
    x, y = call.vector("x", x, n, incx), call.vector("y", y, n, incy)
    call.launch(_exchange, x, y)


def scal(call: Call, n: int, alpha: Any, x: Any, incx: int) -> None:
    """`x = alpha * x`. An increment under 1 does nothing."""
    x = _forwards(call, x, n, incx)
    call.store(x, call.scalar("alpha", alpha) * x)


def copy(call: Call, n: int, x: Any, incx: int, y: Any, incy: int) -> None:
    """`y = x`."""
    x, y = call.vector("x", x, n, incx, may_repeat=True), call.vector("y", y, n, incy)
    call.store(y, x)


def axpy(call: Call, n: int, alpha: Any, x: Any, incx: int, y: Any, incy: int) -> None:
    """`y = alpha * x + y`."""
    x, y = call.vector("x", x, n, incx, may_repeat=True), call.vector("y", y, n, incy)
    if not is_zero(alpha := call.scalar("alpha", alpha)):
        call.store(y, combined(alpha, x, 1, y))


def dot(call: Call, n: int, x: Any, incx: int, y: Any, incy: int) -> Any:
    """The sum of `x * y`."""
    x = call.vector("x", x, n, incx, may_repeat=True)
    return call.result(x @ call.vector("y", y, n, incy, may_repeat=True))


def nrm2(call: Call, n: int, x: Any, incx: int) -> Any:
    """The Euclidean norm, which overflows only if the result does."""
    x = call.vector("x", x, n, incx, may_repeat=True)
    largest, limits = abs(x).max(initial=0), pw.finfo(call.dtype)
    # The scale's reciprocal has to be a normal number too.
    scale = pw.clip(pw.nan_to_num(largest), limits.smallest_normal, 1 / limits.smallest_normal)
    return call.result(pw.sqrt(pw.square(x * (1 / scale)).sum()) * scale)


def asum(call: Call, n: int, x: Any, incx: int) -> Any:
    """The sum of the magnitudes. An increment under 1 gives 0."""
    return call.result(abs(_forwards(call, x, n, incx)).sum())


def iamax(call: Call, n: int, x: Any, incx: int) -> Any:
    """The position, from 1, of the first NaN or largest magnitude. With no elements, it is 0."""
    x = _forwards(call, x, n, incx)
    return call.result(abs(x).argmax() + 1 if x.size else pw.zeros((), pw.int32, device=x.device))


def rot(call: Call, n: int, x: Any, incx: int, y: Any, incy: int, c: Any, s: Any) -> None:
    """`x, y = c * x + s * y, c * y - s * x`."""
    x, y = call.vector("x", x, n, incx), call.vector("y", y, n, incy)
    c, s = call.scalar("c", c), call.scalar("s", s)
    call.launch(_mix, x, y, c, s, -s, c)


def rotm(call: Call, n: int, x: Any, incx: int, y: Any, incy: int, param: Any) -> None:
    """Apply the modified rotation `param = [flag, h11, h21, h12, h22]`, read on the host."""
    x, y = call.vector("x", x, n, incx), call.vector("y", y, n, incy)
    if np.shape(param) != (5,):
        raise ShapeError(f"{call.name}: param has shape {np.shape(param)}; it needs 5 numbers")
    flag, h11, h21, h12, h22 = np.asarray(param, float).tolist()
    if flag == -2:
        return
    if flag == 0:
        h11 = h22 = 1.0
    elif flag == 1:
        h21, h12 = -1.0, 1.0
    elif flag != -1:
        raise ValueError(f"{call.name}: the flag param[0] is {flag}; use -2, -1, 0 or 1")
    call.launch(_mix, x, y, h11, h12, h21, h22)


# As two expressions, each of these would need a copy of the vector that the other overwrites.


@pw.kernel
def _exchange(x: Any, y: Any) -> None:
    i = pw.global_id(0)
    if i < x.shape[0]:
        x[i], y[i] = y[i], x[i]


@pw.kernel
def _mix(x: Any, y: Any, h11: float, h12: float, h21: float, h22: float) -> None:
    i = pw.global_id(0)
    if i < x.shape[0]:
        a, b = x[i], y[i]
        x[i], y[i] = h11 * a + h12 * b, h21 * a + h22 * b


def _forwards(call: Call, x: Any, n: int, incx: int) -> Tensor:
    return call.vector("x", x, n if incx > 0 else 0, max(incx, 1))


# Making rotations. They are a few numbers each, so they are worked out on the host.

# `rotmg` keeps each weight between the square of this and its reciprocal.
RESCALE = 4096.0


def rotg(call: Call, a: Any, b: Any) -> tuple[Any, Any, Any, Any]:
    """`(r, z, c, s)` of the rotation that turns `(a, b)` into `(r, 0)`."""
    a, b = _numbers(call, a, b)
    if b == 0:
        r, z, c, s = a, 0.0, 1.0, 0.0
    else:
        r = math.copysign(math.hypot(a, b), a if abs(a) > abs(b) else b)
        c, s = a / r, b / r
        z = s if abs(a) > abs(b) else 1 / c if c else 1.0
    r, z, c, s = np.array([r, z, c, s], call.dtype.dtype)
    return r, z, c, s


def rotmg(call: Call, d1: Any, d2: Any, x1: Any, y1: Any) -> tuple[Any, Any, Any, Any]:
    """`(d1, d2, x1, param)` of the modified rotation that clears `y1` under weights `d1`, `d2`."""
    d1, d2, x1, y1 = _numbers(call, d1, d2, x1, y1)
    along, across = d1 * x1 * x1, d2 * y1 * y1
    flag, rows = -1, [[0.0, 0.0], [0.0, 0.0]]
    if d1 >= 0 and d2 * y1 == 0:
        flag = -2
    elif d1 < 0 or (across < 0 and abs(along) <= abs(across)):
        d1 = d2 = x1 = 0.0
    elif abs(along) > abs(across):
        flag, rows, growth = 0, [[1, d2 * y1 / (d1 * x1)], [-y1 / x1, 1]], 1 + across / along
        d1, d2, x1 = d1 / growth, d2 / growth, x1 * growth
    else:
        flag, rows, growth = 1, [[d1 * x1 / (d2 * y1), 1], [-1, x1 / y1]], 1 + along / across
        d1, d2, x1 = d2 / growth, d1 / growth, y1 * growth

    h, scales = np.array(rows), np.array([_scale(d1), _scale(d2)])
    if flag >= 0 and (scales != 1).any():
        flag, h, x1 = -1, h * scales[:, None], x1 * scales[0]
        d1, d2 = d1 / scales[0] ** 2, d2 / scales[1] ** 2
    elif flag >= 0:
        h[np.eye(2) != flag] = 0  # The flag implies these entries.
    d1, d2, x1 = np.array([d1, d2, x1], call.dtype.dtype)
    return d1, d2, x1, np.array([flag, *h.T.flat], call.dtype.dtype)


def _scale(weight: float) -> float:
    """The power of `RESCALE` whose square brings the weight into range."""
    scale, size = 1.0, abs(weight)
    while 0 < size <= RESCALE**-2:
        scale, size = scale / RESCALE, size * RESCALE**2
    while RESCALE**2 <= size < math.inf:
        scale, size = scale * RESCALE, size / RESCALE**2
    return scale


def _numbers(call: Call, *values: Any) -> list[float]:
    return [float(call.dtype.dtype.type(float(value))) for value in values]
