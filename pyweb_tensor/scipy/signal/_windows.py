"""The windows that spectral estimates take by name. The host makes them."""

from collections.abc import Callable
from functools import lru_cache, partial
from numbers import Real
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor.scipy._names import in_scipy


def _cosines(weights: tuple[float, ...], t: Array) -> Any:
    return sum(weight * np.cos(np.pi * k * t) for k, weight in enumerate(weights))


def _tukey(t: Array, alpha: float = 0.5) -> Any:
    rise = np.minimum((1 - abs(t)) / min(alpha, 1), 1) if alpha > 0 else np.ones_like(t)
    return 0.5 - 0.5 * np.cos(np.pi * rise)


# Each is a function of points from -1 to 1, and of its parameters.
_SHAPES: dict[str, Callable[..., Any]] = {
    "bartlett": lambda t: 1 - abs(t),
    "blackman": partial(_cosines, (0.42, 0.5, 0.08)),
    "blackmanharris": partial(_cosines, (0.35875, 0.48829, 0.14128, 0.01168)),
    "boxcar": np.ones_like,
    "flattop": partial(_cosines, (0.21557895, 0.41663158, 0.277263158, 0.083578947, 0.006947368)),
    "gaussian": lambda t, std: np.exp(-0.5 * (t * (len(t) - 1) / 2 / std) ** 2),
    "hamming": partial(_cosines, (0.54, 0.46)),
    "hann": partial(_cosines, (0.5, 0.5)),
    "kaiser": lambda t, beta: np.i0(beta * np.sqrt(1 - t * t)) / np.i0(beta),
    "tukey": _tukey,
}


def named_window(window: Any, size: int) -> Any:
    """From a name, a tuple of a name and parameters, or Kaiser's beta. SciPy makes rare ones."""
    given = ("kaiser", window) if isinstance(window, Real) else window
    name, *parameters = given if isinstance(given, tuple) else (given,)
    shape = _SHAPES.get(str(name).removesuffix("_periodic").removesuffix("_symmetric"))
    if shape is None:
        if (scipys := in_scipy("scipy.signal")) is None:
            raise ValueError(f"window {name!r} needs SciPy; or use one of {', '.join(_SHAPES)}")
        return scipys.get_window(window, size)
    try:
        return _sampled(shape, size, name.endswith("_symmetric"), *parameters)
    except TypeError:
        raise ValueError(f"window {name!r} cannot take the parameters {parameters}") from None


@lru_cache(maxsize=16)
def _sampled(shape: Callable[..., Any], size: int, is_symmetric: bool, *parameters: float) -> Any:
    points = np.linspace(-1, 1, size + (not is_symmetric))
    return shape(points, *parameters)[:size] if size > 1 else np.ones(size)
