"""`errstate` and `seterr` with `"raise"`. A GPU has no error flags, so NumPy tries each op."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import scoped_spelling
from pyweb_tensor._src.graph.errors import GradientError
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.graph.pytree import map_leaves
from pyweb_tensor._src.tensor.interop import note_fallback
from pyweb_tensor._src.tensor.tensor import Tensor

_TRAPS = ("raise", "call")

# Those that the script has ever asked for. While there are none, no op looks at NumPy's state.
traps: set[str] = set()


def _note(*settings: Any) -> None:
    traps.update(x for x in settings if x in _TRAPS)


class errstate(np.errstate):
    """`numpy.errstate`. With `"raise"` or `"call"`, operators and ufuncs run in NumPy as well."""

    __slots__ = ()

    def __init__(self, **settings: Any) -> None:
        _note(*settings.values())
        super().__init__(**settings)


@wraps(np.seterr)
def seterr(*args: Any, **settings: Any) -> Any:
    _note(*args, *settings.values())
    return np.seterr(*args, **settings)


def try_in_numpy(function: Callable[..., Any], args: Any, options: dict[str, Any]) -> None:
    """If errors are trapped now, call NumPy's function on copies, for its errors alone."""
    if traps.isdisjoint(np.geterr().values()) or scoped_spelling.get() or is_recording():
        return
    if not any(isinstance(x, (Tensor, np.ndarray, list, tuple)) for x in args):
        return  # Plain numbers go to NumPy anyway.
    note_fallback("arithmetic under errstate or seterr with 'raise'")
    with suppress(TypeError, ValueError, GradientError):  # The op itself judges its arguments.
        args, options = map_leaves(_host_copy, (args, options))
        function(*args, **options)


def _host_copy(x: Any) -> Any:
    if isinstance(x, Tensor):
        return x.numpy()[()] if x._is_scalar else x.numpy()
    return x.copy() if isinstance(x, np.ndarray) else x
