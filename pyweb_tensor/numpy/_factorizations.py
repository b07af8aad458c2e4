"""What `linalg` needs besides the spelling to give NumPy's answers."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np

from pyweb_tensor import linalg
from pyweb_tensor._src.graph.dtypes import complex64, complex128, float32, float64
from pyweb_tensor._src.graph.modes import is_recording, modes
from pyweb_tensor._src.graph.pytree import leaves, map_leaves
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.numpy._arrays import spelled
from pyweb_tensor.numpy._names import call_numpy, hosted

_NARROWER = {float64: float32, complex128: complex64}
_IN_DOUBLE = """
    cholesky cond det eigvalsh inv lstsq pinv qr slogdet solve svdvals tensorinv tensorsolve
"""


def _in_double(function: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy factors single precision in double, and rounds the results."""

    @wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        arrays = [x for x in (*args, *options.values()) if isinstance(x, list) or np.ndim(x)]
        if not any(map(_is_single, arrays)):
            return function(*args, **options)
        result = function(*map(_widened, args), **{key: _widened(x) for key, x in options.items()})
        return map_leaves(_narrowed, result) if all(map(_is_single, arrays)) else result

    return spelled(call)


def _is_single(x: Any) -> bool:
    is_plain = isinstance(x, Tensor) or type(x) is np.ndarray
    return is_plain and x.dtype in (float32, complex64)


def _widened(x: Any) -> Any:
    return x.astype(np.promote_types(x.dtype, np.float64)) if _is_single(x) else x


def _narrowed(x: Any) -> Any:
    return x.astype(_NARROWER[x.dtype]) if isinstance(x, Tensor) and x.dtype in _NARROWER else x


def _with_numpys_signs(name: str) -> Callable[..., Any]:
    """Only NumPy can say which sign it gives each vector, so it runs if the values can be read."""
    ours, numpys = _in_double(getattr(linalg, name)), getattr(np.linalg, name)

    @wraps(ours)
    def call(*args: Any, **options: Any) -> Any:
        is_tracked = modes.tracks_gradients and any(
            isinstance(x, Tensor) and x.requires_grad for x in leaves((args, options))
        )
        if is_tracked or is_recording() or not options.get("compute_uv", True):
            return ours(*args, **options)
        return call_numpy(numpys, *args, **options)

    return call


FACTORIZATIONS: dict[str, Callable[[], Any]] = {
    **{name: partial(_in_double, getattr(linalg, name)) for name in _IN_DOUBLE.split()},
    **{name: partial(_with_numpys_signs, name) for name in ("eigh", "svd")},
    **{name: partial(hosted, getattr(np.linalg, name)) for name in ("eig", "eigvals")},
}
