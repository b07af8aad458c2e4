"""Making rotations. They are a few numbers each, so they are worked out on the host."""

import math
from typing import Any

import numpy as np

from pyweb_tensor.blas.operands import Call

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
