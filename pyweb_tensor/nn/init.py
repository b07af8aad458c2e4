"""Starting values for parameters. Each function fills its tensor in place and returns it.

Random ones draw from `generator`, or else from the stream that `pw.random.seed` sets. A tensor of
`pyweb_tensor.torch` draws for itself, and so gets PyTorch's numbers.
"""

import math
from typing import Any, TypeVar

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import as_dtype, working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.modes import tracking
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor
from pyweb_tensor.nn.functional._operands import draw_like

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

T = TypeVar("T", bound=Tensor)

_LINEAR = ["linear", "sigmoid", *(f"conv{k}{n}d" for k in ("", "_transpose") for n in "123")]
_GAINS = dict.fromkeys(_LINEAR, 1.0) | {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's scale that suits an activation. `param` is a leaky ReLU's slope."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"nonlinearity: got {nonlinearity!r}; use 'leaky_relu' or {list(_GAINS)}")
    return _GAINS[nonlinearity]


def constant_(tensor: T, val: Any) -> T:
    """Fill with `val`."""
    with tracking(False):
        if hasattr(tensor, "copy_"):
            tensor.copy_(val)
        else:
            tensor[...] = val
    return tensor


def zeros_(tensor: T) -> T:
    """Fill with zeros."""
    return constant_(tensor, 0)


def ones_(tensor: T) -> T:
    """Fill with ones."""
    return constant_(tensor, 1)


def eye_(tensor: T) -> T:
    """Make a matrix the identity."""
    if tensor.ndim != 2:
        raise ShapeError(f"eye_: needs a matrix, got shape {tensor.shape}")
    rows, columns = tensor.shape
    return constant_(tensor, pw.eye(rows, columns, dtype=tensor.dtype, device=tensor.device))


def dirac_(tensor: T, groups: int = 1) -> T:
    """Make a convolution's weight pass on as many of its input's channels as it can."""
    if tensor.ndim not in (3, 4, 5) or len(tensor) % groups:
        raise ShapeError(
            f"dirac_: needs 3 to 5 axes, the first a multiple of {groups}, got shape {tensor.shape}"
        )
    outputs, inputs, *window = tensor.shape
    values = np.zeros(tensor.shape, bool)
    centers: Any = (..., *(size // 2 for size in window))
    values[centers] = np.tile(np.eye(outputs // groups, inputs), (groups, 1))
    return constant_(tensor, values)


def uniform_(tensor: T, a: float = 0.0, b: float = 1.0, generator: Any = None) -> T:
    """Uniform between `a` and `b`."""
    if hasattr(tensor, "uniform_"):
        with tracking(False):
            tensor.uniform_(a, b, generator=generator)
        return tensor
    if a > b:
        raise ValueError(f"uniform_: a cannot be above b, got {a} and {b}")
    return constant_(tensor, draw_like(tensor, "uniform", generator=generator) * (b - a) + a)


def normal_(tensor: T, mean: float = 0.0, std: float = 1.0, generator: Any = None) -> T:
    """Normal."""
    if hasattr(tensor, "normal_"):
        with tracking(False):
            tensor.normal_(mean, std, generator=generator)
        return tensor
    if std < 0:
        raise ValueError(f"normal_: std cannot be negative, got {std}")
    return constant_(tensor, draw_like(tensor, "normal", generator=generator) * std + mean)


def trunc_normal_(
    tensor: T,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Any = None,
) -> T:
    """Normal, given that it lies between `a` and `b`."""
    if std <= 0 or a > b:
        raise ValueError(f"trunc_normal_: needs std > 0 and a <= b, got {std}, {a} and {b}")
    if hasattr(tensor, "_trunc_normal_"):
        with tracking(False):
            if tensor._trunc_normal_(mean, std, a, b, generator):
                return tensor
    # The distribution's inverse, from a table of the part that has any weight.
    low, high = (a - mean) / std, (b - mean) / std
    peak = min(max(0.0, low), high)
    points = np.linspace(max(low, peak - 6), min(high, peak + 6), 1025)
    middles = (points[1:] + points[:-1]) / 2
    totals = np.append(0, np.exp((peak**2 - middles**2) / 2).cumsum())
    dtype = working(as_dtype(tensor.dtype))
    xp, fp = (pw.tensor(x, dtype, device=tensor.device) for x in (totals / totals[-1], points))
    values = pw.interp(draw_like(tensor, "uniform", generator=generator), xp, fp)
    return constant_(tensor, (values * std + mean).clip(a, b))


def _fans(tensor: Tensor) -> dict[str, int]:
    if tensor.ndim < 2:
        raise ShapeError(f"fan in and fan out need 2 axes or more, got shape {tensor.shape}")
    outputs, inputs, *window = tensor.shape
    return {"fan_in": inputs * math.prod(window), "fan_out": outputs * math.prod(window)}


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / (sum(_fans(tensor).values()) or 1))


def _fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"mode: has to be 'fan_in' or 'fan_out', got {mode!r}")
    return _fans(tensor)[mode.lower()]


def _kaiming_std(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    return calculate_gain(nonlinearity, slope) / math.sqrt(_fan(tensor, mode) or 1)


def xavier_uniform_(tensor: T, gain: float = 1.0, generator: Any = None) -> T:
    """Uniform, with the variance `gain**2 * 2 / (fan_in + fan_out)`."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: T, gain: float = 1.0, generator: Any = None) -> T:
    """Normal, with the variance `gain**2 * 2 / (fan_in + fan_out)`."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def kaiming_uniform_(
    tensor: T,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> T:
    """Uniform, with the variance `gain**2 / fan`. `a` is a leaky ReLU's slope."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: T,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> T:
    """Normal, with the variance `gain**2 / fan`. `a` is a leaky ReLU's slope."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: T, gain: float = 1, generator: Any = None) -> T:
    """Random orthonormal rows, or columns if those are fewer. Later axes count as one."""
    rows, columns = len(tensor), _fans(tensor)["fan_in"]
    if not rows * columns or getattr(tensor, "is_meta", False):
        return tensor
    if hasattr(tensor, "normal_"):
        drawn = normal_(tensor.detach().reshape(rows, columns).copy(), generator=generator)
        noise = as_tensor(drawn).astype(working(as_dtype(tensor.dtype)))
        noise = noise.T if rows < columns else noise
    else:
        noise = draw_like(tensor, "normal", (max(rows, columns), min(rows, columns)), generator)
    q, r = pw.linalg.qr(noise)
    q = q * pw.sign(pw.diagonal(r)) * gain
    return constant_(tensor, (q.T if rows < columns else q).reshape(tensor.shape))
